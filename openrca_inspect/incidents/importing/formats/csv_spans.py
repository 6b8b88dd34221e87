"""Spans in CSV."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from openrca_inspect.incidents.drafting.from_tables import duration_unit_in
from openrca_inspect.incidents.importing.formats import span_details
from openrca_inspect.incidents.importing.formats.sheet import Batch, Sheet
from openrca_inspect.incidents.importing.intake import LATEST
from openrca_inspect.incidents.importing.labels import fold
from openrca_inspect.incidents.importing.log_reading.sheets import text_column
from openrca_inspect.incidents.importing.migration import columns_of_format_1
from openrca_inspect.incidents.importing.numbers import SECONDS, read_numbers
from openrca_inspect.incidents.importing.options import NotTelemetry, Unreadable
from openrca_inspect.incidents.importing.tables import TABLES

# OpenTelemetry's, gRPC's and HTTP's. Failures have too many names to list.
_SUCCEEDED = (
    r"(?i)^(status_?code[_.])?(|ok|unset|succe\w+|completed?|done|true|yes|null|none|nan|-|"
    r"([01]|[1-4]\d\d)(\.0| .*)?)$"
)
_SHOWN = 5
_NO_PARENT = pa.array(["root", "null", "none", "nan", "-1", "-"])
_SAID = "status message"
# By its folded name, the attribute that a column holds.
_ATTRIBUTES = (
    {fold(key): key for key in span_details.WANTED}
    | dict.fromkeys(("code", "httpstatus", "httpcode", "responsecode"), "http.status_code")
    | dict.fromkeys(("peer", "remoteservice", "remoteendpoint", "callee"), "peer.service")
    | {"version": "service.version", "exception": "exception.message"}
    | dict.fromkeys(("message", "statusmessage", "statusdescription"), _SAID)
    | dict.fromkeys(("otelstatusdescription", "otelstatusmessage"), _SAID)
    | dict.fromkeys(("kind", "spankind"), "span.kind")
)
_GROUP = re.compile(r"^(@|(span|resource)?_?(attributes|tags)\.)", re.IGNORECASE)
_HTTP_CODE = re.compile(r"([1-5]\d\d)(\.0| .*)?")
_FLAG = re.compile(r"(?i)|[01](\.0)?|true|false|yes|no|none|null|nan|-")


def holds_spans(sheet: Sheet) -> bool:
    has_length = sheet.find("duration") is not None or sheet.find("end") is not None
    # A log may name the span that it was written in, and how long something took.
    is_log = text_column(sheet) is not None and not _has_parents(sheet)
    if not has_length or is_log or sheet.find("trace_id") is None:
        return False
    if sheet.find("span_id") is None:
        raise NotTelemetry(
            "It lists traces, but not their spans. Export the spans, or name the column of their "
            "ids with --column span_id=NAME."
        )
    return True


def _has_parents(sheet: Sheet) -> bool:
    """Beside a level, `pid` is a process, unless --column says otherwise."""
    if (at := sheet.find("parent_id")) is None:
        return False
    is_process = fold(sheet.names[at]) == "pid" and sheet.find("level") is not None
    return not is_process or "parent_id" in sheet.intake.options.columns


def read_spans(sheet: Sheet) -> None:
    roles = ("trace_id", "span_id", "parent_id", "operation", "status", "duration", "end")
    at, naming = {role: sheet.find(role) for role in roles}, sheet.naming_columns()
    attributes = _attribute_columns(sheet)
    sheet.leave_out({*naming, *at.values(), *attributes})
    unit = None
    for batch in sheet:
        cells = {role: batch[column] for role, column in at.items() if column is not None}
        start, (groups, group) = sheet.times(batch), sheet.groups(batch, naming)
        end = sheet.clock.read(cells["end"]) if "end" in cells else np.zeros_like(start)
        lengths = np.where((end >= start) & (start > 0), end - start, np.nan)
        if (column := at["duration"]) is not None:
            written = read_numbers(batch[column], sheet.mark([column]))
            unit = unit or _unit(sheet, column, written, lengths)
            lengths = np.where(np.isnan(written), lengths, np.rint(written * SECONDS[unit] * 1e9))
        is_length = (lengths >= 0) & (lengths < LATEST)
        if "parent_id" in cells:
            is_root = pc.is_in(pc.utf8_lower(cells["parent_id"]), _NO_PARENT)
            cells["parent_id"] = pc.if_else(is_root, "", cells["parent_id"])
            cells["parent_id"] = _as_ids(cells["parent_id"])
        sheet.intake.add_columns(
            "spans",
            time=start,
            origin=np.array([*map(sheet.intake.origin, groups)], np.int32)[group],
            duration=pa.array(np.where(is_length, lengths, 0).astype(np.int64), mask=~is_length),
            failed=_failed(sheet, batch, at["status"]),
            **_details(sheet, batch, attributes, at["status"]),
            **{role: cells[role] for role in roles[:4] if role in cells},
        )


def _attribute_columns(sheet: Sheet) -> dict[int, str]:
    names = {at: fold(_GROUP.sub("", name)) for at, name in enumerate(sheet.names)}
    return {at: _ATTRIBUTES[name] for at, name in names.items() if name in _ATTRIBUTES}


def _details(
    sheet: Sheet, batch: Batch, attributes: dict[int, str], status: int | None
) -> dict[str, pa.Array]:
    """The column of the status may hold a code, or if it is called `error` a message."""
    columns = attributes if status is None else {status: "status"} | attributes
    is_of_errors = status is not None and "error" in fold(sheet.names[status])
    groups, group = sheet.groups(batch, columns)
    found = []
    for cells in groups:
        said, written = cells.get(_SAID, ""), cells.get("status", "")
        if code := _HTTP_CODE.fullmatch(written):
            cells["http.status_code"] = cells.get("http.status_code") or code[1]
        elif is_of_errors and not _FLAG.fullmatch(written):
            said = said or written
        is_server = cells.get("span.kind", "").lower().endswith("server")
        found.append(span_details.details_of(cells, is_server, said, ()))
    details = zip(span_details.Details._fields, zip(*found, strict=True), strict=False)
    return {name: pa.array(cells, pa.string()).take(group) for name, cells in details}


def _as_ids(cells: pa.Array) -> pa.Array:
    """pandas writes a column of whole numbers as floats if it has gaps, as parents' ids do."""
    if (is_rounded := pc.match_substring_regex(cells, r"^\d[.,]\d+[eE]\+\d+$")).true_count:
        raise Unreadable(
            f"Its parents' ids were rounded, as in {cells.filter(is_rounded)[0].as_py()[:40]!r}. "
            "Export it again with ids as text."
        )
    is_float = pc.all(pc.match_substring_regex(cells, r"^(\d+[.,]0)?$")).as_py()
    return pc.utf8_slice_codeunits(cells, 0, -2) if is_float else cells


def _unit(sheet: Sheet, at: int, written: NDArray[np.float64], lengths: NDArray[np.float64]) -> str:
    if any(re.search(r"\d\s*[nuµμm]?s$|\d:\d\d:", cell) for cell in sheet.samples[at]):
        return "s"
    if unit := duration_unit_in(sheet.names[at]):
        return unit
    if (is_known := (written > 0) & (lengths > 0)).any():
        seconds = lengths[is_known].sum() / written[is_known].sum() / 1e9
        return min(SECONDS, key=lambda unit: abs(np.log(seconds / SECONDS[unit])))
    if unit := sheet.intake.options.duration_unit:
        return unit
    if sheet.names in ([*TABLES["spans"]["columns"]], columns_of_format_1("spans")):
        return "us"
    raise Unreadable(
        f"Its column {sheet.names[at]!r} has no unit. Give it with --duration-unit s, ms, us or ns."
    )


def _failed(sheet: Sheet, batch: Batch, at: int | None) -> pa.Array:
    if at is None:
        return pa.repeat(False, len(batch[0]))
    if "error" in (name := fold(sheet.names[at])):
        fine = r"(?i)^(|0|0\.0|false|no|none|null|nan|-)$"
    else:
        fine = r"(?i)^(|1|1\.0|true|yes)$" if name == "success" else _SUCCEEDED
    failed = pc.invert(pc.match_substring_regex(batch[at], fine))
    if values := batch[at].filter(failed).unique()[:_SHOWN].to_pylist():
        shown = ", ".join(sorted(value[:40] for value in values))
        sheet.intake.note(f"Spans are errors where {sheet.names[at]} is such as: {shown}.")
    return failed
