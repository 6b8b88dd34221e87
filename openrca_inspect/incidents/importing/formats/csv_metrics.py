"""Metrics in CSV: long, wide, or as Grafana downloads them, with a legend over each column."""

import re
from collections import Counter
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from openrca_inspect.incidents.importing.fields import ROLES, with_role
from openrca_inspect.incidents.importing.formats.headings import LEGEND, series_of_heading
from openrca_inspect.incidents.importing.formats.sheet import Sheet
from openrca_inspect.incidents.importing.labels import EXACT, fold
from openrca_inspect.incidents.importing.numbers import (
    GAPS,
    has_known_unit,
    has_unit,
    is_hexadecimal,
    read_numbers,
)
from openrca_inspect.incidents.importing.options import NotTelemetry

# Beside a column called `value`, these hold labels even though they are numbers.
_NUMERIC_LABEL = re.compile(r"le|quantile|cpu|core|port|partition|shard|table|.*(code|status|id)")
_INDEX = re.compile(r"|index|unnamed\d+")


def read(sheet: Sheet) -> None:
    intake, names = sheet.intake, sheet.names
    labels, values = _columns(sheet)
    sheet.leave_out({*labels, *values})
    mark, seen = sheet.mark(values), Counter[str]()
    headings = {}
    for at in values:
        seen[names[at]] += 1
        is_unnamed = at == sheet.find("value") or re.fullmatch(r"Value #\w+", names[at])
        headings[at] = (
            names[at][6:] if is_unnamed and "#" in names[at] else "" if is_unnamed else names[at],
            seen[names[at]],
        )
    if max(seen.values()) > 1:
        intake.note("Columns with the same name are numbered in their order, as in {column=2}.")
    if with_units := {at for at in values if any(map(has_unit, sheet.samples[at]))}:
        intake.note("Values with a unit are in its plain form: 5 ms is 0.005, and 1 KiB is 1024.")
    if extra := [names[at] for at in labels.keys() - {*sheet.naming_columns(), sheet.find("kpi")}]:
        intake.note(f"Columns read as labels of the KPIs: {', '.join(sorted(extra))[:300]}.")

    @cache
    def series(at: int, *cells: tuple[str, str]) -> int:
        heading, number = headings[at]
        repeat = {"column": str(number)} if seen[names[at]] > 1 else {}
        return series_of_heading(intake, heading, dict(cells) | repeat, "column")

    for batch in sheet:
        times, (groups, group) = sheet.times(batch), sheet.groups(batch, labels)
        for at in values:
            numbers = _numbers(batch[at], mark, group if at in with_units else None)
            is_gap = pc.is_in(pc.utf8_lower(batch[at]), pa.array(GAPS)).to_numpy(False)
            if (is_text := np.isnan(numbers) & ~is_gap).any():
                example = f"{batch[at].filter(is_text)[0].as_py()!r} in {names[at]}"
                intake.skip("cells that hold no number", int(is_text.sum()), example)
            rows = np.flatnonzero(pc.not_equal(batch[at], "").to_numpy(False) & ~is_text)
            used, place = np.unique(group[rows], return_inverse=True)
            numbered = np.array([series(at, *groups[key].items()) for key in used], np.int32)
            intake.add_columns(
                "metrics", time=times[rows], series=numbered[place], value=numbers[rows]
            )
    if not intake.account.read["metrics"]:
        intake.note(f"It has no number in {', '.join(names[at] for at in values)[:300]}.")


def _numbers(cells: pa.Array, mark: str, group: NDArray[np.intp] | None) -> NDArray[np.float64]:
    """A group at a time, since each series in a long table has a unit of its own."""
    if group is None:
        return read_numbers(cells, mark)
    numbers, order = np.empty(len(cells)), np.argsort(group)
    for rows in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        numbers[rows] = read_numbers(cells.take(rows), mark)
    return numbers


def _columns(sheet: Sheet) -> tuple[dict[int, str], list[int]]:
    """Those that hold labels, each with its label, and those that hold values."""
    times = with_role("time", sheet.names) + with_role("end", sheet.names)
    is_long, kpi = sheet.find("value") is not None, sheet.find("kpi")
    labels, values, remarks = sheet.naming_columns(), [], sheet.find("text")
    # In a wide table, a column of numbers that is headed `app` is the series of that name.
    for at in [
        at for at in labels if not is_long and labels[at] != EXACT and sheet.holds_numbers(at)
    ]:
        if fold(sheet.names[at]) != fold(sheet.intake.options.component or ""):
            del labels[at]
    if kpi is not None and (is_long or not sheet.holds_numbers(kpi)):
        # Grafana's "Series to rows" calls the legend `Metric`.
        labels[kpi] = LEGEND if sheet.names == ["Time", "Metric", "Value"] else "__name__"
    for at, name in enumerate(sheet.names):
        is_time = name in times and _holds_times(sheet, at)
        if at in labels or at in sheet.time_columns or is_time or _INDEX.fullmatch(fold(name)):
            continue
        if at == remarks and not (sheet.holds_numbers(at) or sheet.is_filled(at)):
            continue
        if _holds_labels(sheet, at, is_long):
            labels[at] = LEGEND if fold(name) == LEGEND else name
        else:
            values.append(at)
    if not values:
        raise NotTelemetry(
            "It has no column of numbers, and none called "
            f"{' or '.join(ROLES['text'][:3])}. If it is a log, pass --column text=NAME."
        )
    return labels, values


def _holds_labels(sheet: Sheet, at: int, is_long: bool) -> bool:
    """Values that cannot be read are still values, so that they are refused and not hidden."""
    sample, is_named_so = sheet.samples[at], _NUMERIC_LABEL.fullmatch(fold(sheet.names[at]))
    if is_long and at != sheet.find("value"):
        # Such as 2xx, or the zone 1a.
        is_readable = all(map(has_known_unit, sample)) and not is_hexadecimal(sample)
        return bool(is_named_so) or not (sheet.holds_numbers(at) and is_readable)
    if is_hexadecimal(sample):
        return bool(is_named_so)
    return not sheet.holds_numbers(at)


def _holds_times(sheet: Sheet, at: int) -> bool:
    return not sheet.holds_numbers(at) or all(
        len(cell) > 8 or ":" in cell for cell in sheet.samples[at]
    )
