"""Logs in CSV."""

import re

from openrca_inspect.incidents.importing.fields import (
    loki_line,
    with_role,
)
from openrca_inspect.incidents.importing.formats.sheet import Sheet
from openrca_inspect.incidents.importing.labels import fold
from openrca_inspect.incidents.importing.log_reading.entries import EntryWriter
from openrca_inspect.incidents.importing.log_reading.records import Records
from openrca_inspect.incidents.importing.request_fields import request_keys

# What Splunk and Grafana work out from the time and the line.
_DERIVED = re.compile(r"(?i)date_\w+|punct|linecount|time(start|end)pos|tsNs|labelTypes")
_CLIENT = re.compile(r"(client|remote|src|source|c)(ip|addr|address)?|ip|(http)?useragent")


def holds_logs(sheet: Sheet) -> bool:
    """A table of requests needs no message. It names their clients, as one of metrics does not."""
    has_clients = any(_CLIENT.fullmatch(fold(name)) for name in sheet.names)
    is_of_requests = has_clients and request_keys(tuple(sheet.names))
    return text_column(sheet) is not None or bool(is_of_requests and sheet.find("value") is None)


def text_column(sheet: Sheet) -> int | None:
    """That of a table of logs."""
    chosen, value = sheet.intake.options.columns, sheet.find("value")
    line = _loki_column(sheet)
    if line is not None:
        return line
    has_readings = value is not None and sheet.holds_numbers(value)
    is_metrics = has_readings and ("value" in chosen or sheet.find("kpi") is not None)
    named = with_role("text", sheet.names, chosen.get("text"))
    for at in (*map(sheet.names.index, named), value):
        if at is None or sheet.holds_numbers(at):
            continue
        # A table of metrics may have a remark here and there.
        if "text" in chosen or (sheet.is_filled(at) and not is_metrics):
            return at
    return None


def _loki_column(sheet: Sheet) -> int | None:
    is_number = "line" in sheet.names and sheet.holds_numbers(sheet.names.index("line"))
    line = loki_line(sheet.names, sheet.intake.options.columns, is_number)
    return sheet.names.index(line) if line else None


def read(sheet: Sheet) -> None:
    intake = sheet.intake
    records, writer = Records(intake, []), EntryWriter(intake)
    text_at = text_column(sheet)
    is_from_loki = _loki_column(sheet) is not None
    naming = sheet.naming_columns()
    unwanted = {text_at, *sheet.time_columns, *naming}
    if is_from_loki:
        unwanted |= {sheet.names.index(name) for name in with_role("time", sheet.names)}
    others = {
        at: name
        for at, name in enumerate(sheet.names)
        if name and at not in unwanted and not _DERIVED.fullmatch(name)
    }
    request = request_keys(tuple(others.values()))
    for batch in sheet:
        groups, group = sheet.groups(batch, naming)
        lines = batch[text_at].to_pylist() if text_at is not None else [""] * len(group)
        columns = [batch[at].to_pylist() for at in others]
        entries = []
        for number, line, *row in zip(group.tolist(), lines, *columns, strict=True):
            cells = groups[number] | dict(zip(others.values(), row, strict=True))
            text = line if text_at is not None else " ".join(cells[key] for key in request)
            entries.append(records.labelled(text, cells, is_from_loki))
        writer.write(entries, sheet.times(batch))
