"""Where the page draws each point of the curves, in percent of the plot's width and height."""

from dataclasses import dataclass

from openrca_inspect.results.rendering.curve_tables import axis_top, number
from openrca_inspect.results.statistics.curves import Point
from openrca_inspect.results.statistics.report import Report

_MARGIN = 4
# Curves are moved apart by this much, so that their intervals do not hide each other.
_SHIFT = 0.8
# Enough for a label on a phone.
_LABEL_GAP = 14
_Y_TICKS = 4


@dataclass(frozen=True)
class PlacedPoint:
    point: Point
    x: float
    y: float
    low: float
    high: float
    lacks_scores: bool


@dataclass(frozen=True)
class PlacedCurve:
    name: str
    is_a_line: bool
    points: list[PlacedPoint]


@dataclass(frozen=True)
class Plot:
    key: str
    curves: list[PlacedCurve]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    floor: float | None
    """Only if the runs that lack no score have the same one."""


def curve_plot(report: Report) -> Plot | None:
    if not report.curves:
        return None
    top = axis_top(report)
    points = [point for curve in report.curves for point in curve.points]
    places = sorted({point.x for point in points})
    span = places[-1] - places[0]

    def across(x: float) -> float:
        return _MARGIN + (100 - 2 * _MARGIN) * (x - places[0]) / span if span else 50

    def down(share: float) -> float:
        return round(100 - 100 * share / top, 2)

    gapped = {run.name for run in report.runs if run.possible_strict.unscored}
    curves = []
    for at, curve in enumerate(report.curves):
        shift = _SHIFT * (at - (len(report.curves) - 1) / 2)
        placed = [
            PlacedPoint(
                point,
                x=round(across(point.x) + shift, 2),
                y=down(point.strict.value),
                low=down(point.strict.low),
                high=down(point.strict.high),
                lacks_scores=point.run in gapped,
            )
            for point in curve.points
        ]
        curves.append(PlacedCurve(curve.name, curve.is_a_line, placed))

    x_ticks: list[tuple[float, str]] = []
    for x in places:
        if not x_ticks or across(x) - x_ticks[-1][0] >= _LABEL_GAP:
            x_ticks.append((round(across(x), 2), number(x)))
    shares = [top * step / _Y_TICKS for step in range(_Y_TICKS + 1)]
    y_ticks = [(down(share), f"{share:.0%}") for share in shares]
    drawn = {point.run for point in points}
    floors = {round(run.floor.strict, 6) for run in report.runs if run.name in drawn - gapped}
    floor = down(max(floors)) if len(floors) == 1 and max(floors) <= top else None
    return Plot(report.curves[0].key, curves, x_ticks, y_ticks, floor)
