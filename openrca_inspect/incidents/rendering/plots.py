"""The geometry of a finding's plot, whose scales are those of the change that it claims."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import median

from openrca_inspect.evidence.diagnosis import Finding, Suspect
from openrca_inspect.evidence.lookups import between
from openrca_inspect.evidence.plan import MINUTE
from openrca_inspect.evidence.units import unit_of
from openrca_inspect.incidents.rendering.axes import TimeAxis, round_levels

_LEAST_BEFORE, _MOST_BEFORE = 15 * MINUTE, 60 * MINUTE
_LEAST_READINGS_BEFORE = 6
# Readings further apart than this many of their usual steps are not joined.
_GAP = 2.5
# Both are in heights of the change: the widest range that is shown whole, and else how far the
# scale reaches beyond the change's two levels.
_WIDEST, _HEADROOM = 2.5, 0.5


@dataclass(frozen=True)
class Plot:
    title: str
    line: str
    dots: str
    """Both are SVG paths."""
    change: tuple[float, float]
    """A left edge and a width."""
    usual: float
    during: float
    clocks: list[tuple[float, str]]
    levels: list[tuple[float, str]]
    deploys: list[float]
    beyond: list[tuple[float, float]]
    """Where the readings that are off the scale meet its edge."""
    farthest: str
    """The value of the one that is farthest off."""


def plot(finding: Finding, suspect: Suspect) -> Plot:
    steps = [later - earlier for earlier, later in pairwise(finding.series.times)]
    step = median(steps or [MINUTE])
    axis = _time_axis(finding, step, suspect)
    points = between(finding.series, axis.left, axis.right)
    title = finding.measure or finding.series.name
    unit = unit_of(title, max(abs(finding.usual), abs(finding.during)))
    low, high = _value_range(finding, [value for _, value in points])
    levels = [level / unit.factor for level in round_levels(low * unit.factor, high * unit.factor)]
    bottom, top = levels[0], levels[-1]

    def y(value: float) -> float:
        return round(100 * (top - value) / (top - bottom), 1)

    line = dots = ""
    beyond = []
    last_time = -float("inf")
    for time, value in points:
        height = min(max(y(value), 0), 100)
        place = f"{axis.x(time)} {height}"
        line += f"{'L' if time - last_time <= _GAP * step else 'M'}{place}"
        last_time = time
        if height == y(value):
            dots += f"M{place}h0"
        else:
            beyond.append((axis.x(time), height))
    farthest = max((value for _, value in points), key=lambda at: abs(y(at) - 50), default=0)
    deploys = [event.time for event in suspect.events if event.kind == "deploy"]
    return Plot(
        title=title.removesuffix(" (ms)"),
        line=line,
        dots=dots,
        change=axis.band(finding.start, max(finding.end, finding.start) + step / 2),
        usual=y(finding.usual),
        during=y(finding.during),
        clocks=axis.ticks,
        levels=[(y(level), unit.written(level, (levels[1] - bottom) / 10)) for level in levels],
        deploys=[axis.x(time) for time in deploys if axis.left < time < axis.right],
        beyond=beyond,
        farthest=unit_of(title, farthest).written(farthest, top - bottom) if beyond else "",
    )


def _time_axis(finding: Finding, step: float, suspect: Suspect) -> TimeAxis:
    """The change with some calm on either side, however long the window is."""
    before = min(max(finding.end - finding.start, _LEAST_BEFORE), _MOST_BEFORE)
    before = max(before, int(_LEAST_READINGS_BEFORE * step))
    times = [finding.start, finding.end, *finding.series.times]
    left = max(finding.start - before, min(times) - step)
    right = min(finding.end + before * 2 / 3, max(times) + step)
    return TimeAxis(left, right, suspect.time.tzinfo)


def _value_range(finding: Finding, values: list[float]) -> tuple[float, float]:
    """A larger fault nearby goes off the scale, so that it cannot flatten this one."""
    low, high = sorted([finding.usual, finding.during])
    lowest, highest = min([low, *values]), max([high, *values])
    if low == high or highest - lowest <= _WIDEST * (high - low):
        return lowest, highest
    room = _HEADROOM * (high - low)
    return max(lowest, low - room), min(highest, high + room)
