"""Accuracy against a numeric key, as a table that holds a plot for the terminal."""

from dataclasses import replace
from math import ceil

from openrca_inspect.results.rendering.difference_tables import strict_gap, verdict
from openrca_inspect.results.rendering.tables import ABSENT, Table, interval, percent
from openrca_inspect.results.statistics.comparisons import Gap
from openrca_inspect.results.statistics.intervals import Estimate
from openrca_inspect.results.statistics.report import Report

_PLOT_WIDTH = 26


def curve(report: Report) -> Table:
    if not report.curves:
        return Table("", [], [])
    key = report.curves[0].key
    top = axis_top(report)
    is_one_line = len(report.curves) == 1 and report.curves[0].is_a_line
    rows = []
    for line in report.curves:
        previous: str | None = None
        for point in line.points:
            gap = _gap(report, point.run, previous) if previous and line.is_a_line else None
            row = [
                number(point.x),
                percent(point.strict.value),
                interval(point.strict),
                _bar(point.strict, top),
                f"{100 * gap.difference.value:+z.1f}" if gap else ABSENT,
                verdict(gap) if gap else ABSENT,
            ]
            rows.append(row if is_one_line else [point.run, *row])
            previous = point.run
    header = [key, "Strict accuracy", "95% interval", f"0 to {top:.0%}", "Change", "Verdict"]
    if not is_one_line:
        header.insert(0, "Run")
    notes = ["The change is from the point before, paired on the cases that both scored."]
    if len({point.cases for line in report.curves for point in line.points}) > 1:
        notes.append("The points are of different cases, so go by the changes.")
    if not all(line.is_a_line for line in report.curves):
        notes.append(f"Some runs have the same {key}. Add the key that parts them to --group-by.")
    words = (3, 5) if is_one_line else (0, 4, 6)
    return Table(f"Strict accuracy by {key}", header, rows, notes, words, plot_column=words[-2])


def axis_top(report: Report) -> float:
    """The first fifth that no interval goes beyond."""
    highest = max(point.strict.high for line in report.curves for point in line.points)
    return ceil(5 * highest) / 5


def number(x: float) -> str:
    return f"{x:.12g}"


def _gap(report: Report, run: str, other: str) -> Gap | None:
    for pair in report.comparisons:
        if {pair.run, pair.other} == {run, other}:
            gap = strict_gap(pair)
            if pair.run == run:
                return gap
            found = gap.difference
            return replace(gap, difference=Estimate(-found.value, -found.high, -found.low))
    return None


def _bar(strict: Estimate, top: float) -> str:
    """Such as `...[--o---].....`. Spaces would be wrapped, and not every terminal has more."""

    def place(value: float) -> int:
        return round(value / top * (_PLOT_WIDTH - 1))

    cells = ["."] * _PLOT_WIDTH
    for at in range(place(strict.low), place(strict.high)):
        cells[at] = "-"
    cells[place(strict.low)] = "["
    cells[place(strict.high)] = "]"
    cells[place(strict.value)] = "o"
    return "".join(cells)
