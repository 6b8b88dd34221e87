"""The geometry of a finding's plot. Positions are percentages, so that it fits any width."""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from statistics import median

from openrca_inspect.evidence.diagnosis import Diagnosis, Finding
from openrca_inspect.evidence.lookups import between
from openrca_inspect.evidence.plain_text import figure
from openrca_inspect.evidence.plan import MINUTE

_BEFORE, _AFTER = 20 * MINUTE, 10 * MINUTE
_TICK_MINUTES, _MOST_TICKS = (10, 15, 30, 60, 120, 180), 6
# Readings further apart than this many of their usual steps are not joined.
_GAP = 2.5


@dataclass(frozen=True)
class Plot:
    line: str
    dots: str
    """Both are SVG paths."""
    window: tuple[float, float]
    change: tuple[float, float]
    """Both are a left edge and a width."""
    usual: float
    ticks: list[tuple[float, str]]
    low: str
    high: str


def plot(finding: Finding, diagnosis: Diagnosis) -> Plot:
    start, end = diagnosis.start.timestamp(), diagnosis.end.timestamp()
    left = min(start - _BEFORE, finding.start - 5 * MINUTE)
    right = max(end + _AFTER, finding.start + 5 * MINUTE)
    points = between(finding.series, left, right)
    values = [finding.usual, *(value for _, value in points)]
    low, high = min(values), max(values)

    def x(time: float) -> float:
        return round(100 * (min(time, right) - left) / (right - left), 2)

    def y(value: float) -> float:
        return round(100 * (high - value) / (high - low), 1) if high > low else 50

    steps = [later - earlier for (earlier, _), (later, _) in pairwise(points)]
    longest = _GAP * median(steps or [0])
    moves = ["M", *("L" if step <= longest else "M" for step in steps)]
    places = [f"{x(time)} {y(value)}" for time, value in points]
    spacings = (MINUTE * minutes for minutes in _TICK_MINUTES)
    spacing = next(seconds for seconds in spacings if seconds * _MOST_TICKS >= right - left)
    offset = diagnosis.start.utcoffset()
    first = left - (left + (offset.total_seconds() if offset else 0)) % spacing
    return Plot(
        line="".join(move + place for move, place in zip(moves, places, strict=False)),
        dots="".join(f"M{place}h0" for place in places),
        window=(x(start), round(x(end) - x(start), 2)),
        change=(x(finding.start), round(max(x(finding.end) - x(finding.start), 0.5), 2)),
        usual=y(finding.usual),
        ticks=[
            (x(time), f"{datetime.fromtimestamp(time, diagnosis.start.tzinfo):%H:%M}")
            for time in range(int(first), int(right), spacing)
            if 5 < x(time) < 95
        ],
        low=figure(low, high - low),
        high=figure(high, high - low),
    )
