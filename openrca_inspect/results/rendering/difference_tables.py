"""The tables of paired differences."""

from itertools import pairwise

from openrca_inspect.plurals_and_lists import counted
from openrca_inspect.results.rendering.tables import Table, interval
from openrca_inspect.results.statistics.comparisons import Comparison, Gap
from openrca_inspect.results.statistics.intervals import SIGNIFICANCE
from openrca_inspect.results.statistics.report import Report

_MAX_PAIRS_SHOWN = 15
_MAX_PAIRS_IN_PARTS = 3
_FIGURES = ("Cases", "Difference", "95% interval", "Verdict")
_NEIGHBOURS = "Only neighbours are shown. --format json has every pair."


def overall(report: Report) -> Table:
    gaps = [strict_gap(pair) for pair in report.comparisons]
    return _of_pairs("Paired differences", "strict accuracy", report, gaps)


def in_mean_score(report: Report) -> Table:
    gaps = [pair.mean_score for pair in report.comparisons]
    return _of_pairs("Paired differences in mean score", "mean score", report, gaps)


def by_part(report: Report) -> Table:
    pairs = _shown(report, _MAX_PAIRS_IN_PARTS)
    rows = []
    for pair in pairs:
        # One system would repeat the overall difference.
        systems = pair.by_system if len(pair.by_system) > 1 else {}
        for part, gap in (*systems.items(), *pair.by_element.items()):
            rows.append([pair.run, pair.other, part, *_figures(gap)])
    notes = [
        "In points of strict accuracy for a system, and of criteria met for an element. Holm's "
        "correction is within each pair."
    ]
    if len(pairs) < len(report.comparisons):
        notes.append(_NEIGHBOURS)
    header = ["Run", "Against", "Part", *_FIGURES]
    return Table("Paired differences by system and element", header, rows, notes, (0, 1, 2, 6))


def strict_gap(pair: Comparison) -> Gap:
    found = pair.difference
    return Gap(found.cases, found.strict, found.p_value, pair.p_value_holm, found.within_noise)


def verdict(gap: Gap) -> str:
    if gap.within_noise:
        return "within noise"
    side = "better" if gap.difference.value > 0 else "worse"
    return side if gap.p_value_holm < SIGNIFICANCE else f"{side}, but not after Holm's correction"


def _of_pairs(title: str, figure: str, report: Report, gaps: list[Gap]) -> Table:
    shown = {(pair.run, pair.other) for pair in _shown(report, _MAX_PAIRS_SHOWN)}
    rows = [
        [pair.run, pair.other, *_figures(gap)]
        for pair, gap in zip(report.comparisons, gaps, strict=True)
        if (pair.run, pair.other) in shown
    ]
    notes = [f"In points of {figure}, on the cases that both runs scored."]
    if len(shown) < len(gaps):
        notes.append(_NEIGHBOURS)
    within = sum(gap.within_noise for gap in gaps)
    notes.append(f"Within noise: {within} of {counted(len(gaps), 'difference')}.")
    return Table(title, ["Run", "Against", *_FIGURES], rows, notes, (0, 1, 5))


def _shown(report: Report, most: int) -> list[Comparison]:
    """All pairs or, of too many, those next to each other on a curve or in the leaderboard."""
    if len(report.comparisons) <= most:
        return report.comparisons
    orders = [[point.run for point in curve.points] for curve in report.curves]
    if not any(len(order) > 1 for order in orders):
        orders = [[run.name for run in report.runs]]
    neighbours = {frozenset(pair) for order in orders for pair in pairwise(order)}
    return [pair for pair in report.comparisons if {pair.run, pair.other} in neighbours]


def _figures(gap: Gap) -> list[str]:
    found = gap.difference
    return [str(gap.cases), f"{100 * found.value:+z.1f}", interval(found, "+z"), verdict(gap)]
