"""Scales with round ticks. Positions are percentages, so that a drawing fits any width."""

import math
from dataclasses import dataclass
from datetime import datetime, tzinfo

from openrca_inspect.evidence.plan import MINUTE

_TICK_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360)
_MOST_CLOCKS = 7
_MOST_STEPS = 3


@dataclass(frozen=True)
class TimeAxis:
    left: float
    right: float
    zone: tzinfo | None

    def x(self, time: float) -> float:
        share = (time - self.left) / (self.right - self.left)
        return round(100 * min(max(share, 0), 1), 2)

    def band(self, start: float, end: float) -> tuple[float, float]:
        """Its left edge and width."""
        return self.x(start), round(self.x(end) - self.x(start), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        least = (self.right - self.left) / _MOST_CLOCKS / MINUTE
        spacing = MINUTE * next((step for step in _TICK_MINUTES if step >= least), 24 * 60)
        offset = datetime.fromtimestamp(self.left, self.zone).utcoffset()
        first = self.left - (self.left + (offset.total_seconds() if offset else 0)) % spacing
        return [
            (self.x(time), f"{datetime.fromtimestamp(time, self.zone):%H:%M}")
            for time in range(int(first), int(self.right), spacing)
            if 4 < self.x(time) < 96
        ]


def round_levels(low: float, high: float) -> list[float]:
    """Two to five evenly spaced round numbers that enclose both."""
    least = (high - low or abs(high) or 1) / _MOST_STEPS
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10) if power * factor >= least * 0.999)
    first = math.floor(low / step + 1e-6)
    last = max(math.ceil(high / step - 1e-6), first + 1)
    return [number * step for number in range(first, last + 1)]
