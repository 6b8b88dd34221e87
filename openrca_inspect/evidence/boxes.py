"""The search for changes. A box is a stretch of minutes with one height above or below the usual.

Every start and length is tried on every series at once. A box's strength is its height times the
root of its observations, so a long, low change can be as strong as a short, high one.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from openrca_inspect.evidence.panel import (
    Floats,
    Ints,
    Panel,
    quantile,
    ratio,
    steps,
    unless_began_lower,
)
from openrca_inspect.evidence.plan import MINUTE, Plan

LONGEST = 12
"""The minutes over which a change is measured. It may last longer."""
_LENGTHS = np.array([1, 2, 3, 4, 5, 6, 8, 10, LONGEST])
# A metric's usual level is the median of these minutes before a box, if they hold enough readings.
_BASELINE_MINUTES = 30
_LEAST_BASELINE_READINGS = 2
_LEAST_SIGMAS = 3
# A box must hold this share of the readings that its series has in as many minutes.
_LEAST_DENSITY = 0.7
# A series of few calls may have been seen only during its fault.
_NOISIEST_DURATION = 0.5
# Turns the median step between neighbours into the standard deviation of normal noise.
_SIGMAS_PER_MEDIAN_STEP = 1.05


class SeriesBlock:
    """Some series of a panel. Each array has a row or an item for each of them."""

    def __init__(self, panel: Panel, rows: Ints) -> None:
        self.panel = panel
        self.rows = rows
        self.values = panel.values[rows]
        self.minutes = np.arange(self.values.shape[1])
        self.is_read = ~np.isnan(self.values)
        weights = 1.0 if panel.weights is None else panel.weights[rows]
        self.weights = np.where(self.is_read, weights, 0)
        self.steps, minutes_between = steps(self.values)
        self.interval = quantile(minutes_between, 0.5)
        """The usual minutes from one reading to the next."""
        self.noise = self._noise()

    def _noise(self) -> Floats:
        # Differences of neighbours measure noise whatever the level does.
        median_step = quantile(np.abs(self.steps) * np.sqrt(self.weights), 0.5)
        least = np.broadcast_to(self.panel.least_noise, len(self.panel.values))[self.rows]
        noise: Floats = np.fmax(_SIGMAS_PER_MEDIAN_STEP * median_step, least)
        if self.panel.is_duration:
            return noise.clip(max=_NOISIEST_DURATION)
        return noise


@dataclass(frozen=True)
class Boxes:
    """One box for each of some series of a block."""

    series: Ints
    """Their rows within the block."""
    start: Ints
    end: Ints
    """The first minute after the box, or the end of the series."""
    length: Ints
    usual: Floats
    height: Floats
    strength: Floats


class BoxSearch:
    """All boxes of a block, in arrays whose axes are the series, the length and the start."""

    def __init__(self, block: SeriesBlock, plan: Plan) -> None:
        self._block = block
        self.starts = np.arange(*((at - block.panel.since) // MINUTE for at in plan.searched))
        self._ends = np.minimum(self.starts + _LENGTHS[:, None], len(block.minutes))
        self._usual = _usual_levels(block, self.starts)
        observations = self._sum_in_boxes(block.weights)
        self._heights = self._measure_heights(observations)
        self._strengths = self._measure_strengths(observations)

    def strongest(self) -> Boxes:
        """The strongest box left of each series, where it stands clear of the noise."""
        block = self._block
        series = np.arange(len(block.rows))
        best = self._strengths.reshape(len(series), -1).argmax(axis=1)
        length_index, start_index = np.divmod(best, len(self.starts))
        strength = self._strengths[series, length_index, start_index]
        height = self._heights[series, length_index, start_index]
        usual = self._usual[series, start_index]

        largest_value = np.fmax.reduce(np.abs(block.values), axis=1)
        is_beyond_rounding = np.abs(height) > 1e-6 * np.abs(usual)
        is_beyond_rounding &= np.abs(height) > 1e-9 * largest_value
        is_clear = (strength > _LEAST_SIGMAS * block.noise) & is_beyond_rounding
        return Boxes(
            series=series[is_clear],
            start=self.starts[start_index[is_clear]],
            end=self._ends[length_index[is_clear], start_index[is_clear]],
            length=_LENGTHS[length_index[is_clear]],
            usual=usual[is_clear],
            height=height[is_clear],
            strength=strength[is_clear],
        )

    def rule_out(self, series: Ints, first: Ints, last: Ints) -> None:
        """Drop the boxes of these series that start by `last` and do not end before `first`."""
        overlaps = (self.starts <= last[:, None, None]) & (self._ends >= first[:, None, None])
        self._strengths[series] *= ~overlaps

    def _measure_heights(self, observations: Floats) -> Floats:
        # The sums are of departures from one level, since those of large values would lose digits.
        level = self._usual[:, :1]
        departures = np.nan_to_num(self._block.values - level) * self._block.weights
        heights = ratio(self._sum_in_boxes(departures), observations)
        heights -= (self._usual - level)[:, None]
        return heights

    def _measure_strengths(self, observations: Floats) -> Floats:
        block = self._block
        direction = block.panel.direction
        sizes = self._heights * direction if direction else np.abs(self._heights)
        minutes_covered = self._sum_in_boxes(1.0 * block.is_read) * block.interval[:, None, None]
        is_dense = minutes_covered >= _LEAST_DENSITY * _LENGTHS[:, None]
        starts_at_reading = block.is_read[:, None, self.starts]
        strengths = np.where(is_dense & starts_at_reading, sizes * np.sqrt(observations), 0)
        return np.asarray(strengths, np.float32)

    def _sum_in_boxes(self, cells: Floats) -> Floats:
        sums = sums_before(cells)
        return np.asarray(sums[:, self._ends] - sums[:, None, self.starts])


def sums_before(cells: Floats) -> Floats:
    """Column n holds the sum of each row's first n cells."""
    return np.pad(np.cumsum(cells, axis=1), ((0, 0), (1, 0)))


def _usual_levels(block: SeriesBlock, starts: Ints) -> Floats:
    """What each series is expected to be at each start."""
    panel = block.panel
    if panel.usual is None:
        # Spans and logs may be recorded for so few minutes that faults fill half of them.
        overall = quantile(block.values, 0.5 - 0.15 * panel.direction)[:, None]
        if panel.direction == 1:
            far = _LEAST_SIGMAS * block.noise
            overall = unless_began_lower(overall[:, 0], block.values, far)[:, None]
    else:
        overall = panel.usual[block.rows, None]
    if panel.kind != "metric":
        return np.repeat(overall, len(starts), axis=1)
    stretches = sliding_window_view(block.values, _BASELINE_MINUTES, axis=1)
    baselines = stretches[:, starts - _BASELINE_MINUTES]
    has_history = (~np.isnan(baselines)).sum(axis=2) >= _LEAST_BASELINE_READINGS
    usual = np.where(has_history, quantile(baselines, 0.5), overall)
    # Requests may have been failing since long before the window.
    is_error = (panel.rows["topic"] == "errors").to_numpy()[block.rows]
    is_early = np.cumsum(block.is_read[is_error], axis=1) <= _BASELINE_MINUTES // 3
    usual[is_error, 0] = quantile(np.where(is_early, block.values[is_error], np.nan), 0.5)
    return usual
