"""Logs in CSV."""

import numpy as np

from openrca_inspect.incidents.importing.fields import (
    LOKI_EXCEPTION,
    level_of,
    loki_line,
    loki_text,
    with_role,
)
from openrca_inspect.incidents.importing.formats.sheet import Sheet


def text_column(sheet: Sheet) -> int | None:
    """That of a table of logs."""
    chosen, value = sheet.intake.options.columns, sheet.find("value")
    line = _loki_column(sheet)
    if line is not None:
        return line
    has_readings = value is not None and sheet.holds_numbers(value)
    is_metrics = has_readings and ("value" in chosen or sheet.find("kpi") is not None)
    for at in (sheet.find("text"), value):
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


def read_logs(sheet: Sheet, text: int) -> None:
    label_columns = sheet.naming_columns()
    level = sheet.find("level")
    if level is not None:
        label_columns[level] = "level"
    is_from_loki = _loki_column(sheet) is not None
    if is_from_loki:
        label_columns |= {at: name for at, name in enumerate(sheet.names) if name in LOKI_EXCEPTION}
    sheet.leave_out({*label_columns, text})
    for batch in sheet:
        groups, group = sheet.groups(batch, label_columns)
        written = [next(map(labels.get, with_role("level", labels)), "") for labels in groups]
        numbers = group.tolist()
        lines = batch[text].to_pylist()
        if is_from_loki:
            lines = [loki_text(line, groups[at]) for at, line in zip(numbers, lines, strict=True)]
        levels = [
            level_of(written[at] or "", line) for at, line in zip(numbers, lines, strict=True)
        ]
        sheet.intake.add_columns(
            "logs",
            time=sheet.times(batch),
            origin=np.array([*map(sheet.intake.origin, groups)], np.int32)[group],
            level=levels,
            text=lines if is_from_loki else batch[text],
        )
