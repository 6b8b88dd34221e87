"""Many series of one sort, as matrices with a row for each series and a column for each minute."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from openrca_inspect.evidence.diagnosis import Kind, Series
from openrca_inspect.evidence.plan import MINUTE

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
_FIRST_FEW = 4


@dataclass(frozen=True)
class Panel:
    kind: Kind
    rows: pd.DataFrame
    """Each series' `component`, `name` and `topic`, and the `source` text that hints can match."""
    since: int
    values: Floats
    """NaN where nothing was recorded."""
    seconds: Floats | None = None
    """When within its minute each value was read. By default, in the middle."""
    weights: Floats | None = None
    """How many observations each value rests on. By default, one."""
    least_noise: Floats | float = 0
    """The spread that chance alone gives a value of weight 1, for each series."""
    direction: int = 0
    """1 if only a rise is a sign of trouble, -1 if only a fall."""
    is_duration: bool = False
    """Durations vary by factors, so changes are sought, and noise given, in log(1 + value)."""
    usual: Floats | None = None
    """Each series' usual level, where more is known of it than the series itself shows."""
    is_activity: bool = False
    """Whether it only counts what each component reports. See `silences`."""

    def times(self, rows: Ints | int) -> Floats:
        within = MINUTE / 2 if self.seconds is None else self.seconds[rows]
        minutes = self.since + MINUTE * np.arange(self.values.shape[1])
        return np.asarray(minutes + within + 0 * self.values[rows])

    @cached_property
    def labels(self) -> list[tuple[str, str]]:
        return list(zip(self.rows["component"].tolist(), self.rows["name"].tolist(), strict=True))

    def series(self, row: int) -> Series:
        known = ~np.isnan(self.values[row])
        times, values = self.times(row)[known].astype(int), self.values[row, known]
        return Series(*self.labels[row], self.kind, tuple(times.tolist()), tuple(values.tolist()))


def tally(rows: Ints, minutes: Ints, shape: tuple[int, int], of: Floats | None = None) -> Floats:
    """The number of events in each cell, or the sum of a quantity."""
    cells = rows.astype(np.int64) * shape[1] + minutes
    return np.bincount(cells, of, shape[0] * shape[1]).reshape(shape).astype(float)


def ratio(above: Floats, below: Floats) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.asarray(above / np.where(below > 0, below, np.nan))


def quantile(values: Floats, share: float) -> Floats:
    """Along the last axis, passing over NaN. `np.nanquantile` would loop over the rows."""
    ordered = np.sort(values, axis=-1)
    place = share * (np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True) - 1).clip(0)
    low, high = (
        np.take_along_axis(ordered, bound(place).astype(int), -1) for bound in (np.floor, np.ceil)
    )
    return np.asarray(low + (high - low) * (place % 1))[..., 0]


def unless_began_lower(usual: Floats, values: Floats, far: Floats | float) -> Floats:
    """Each row's usual level, or the highest of its first few values if that is far lower.

    A fault may fill most of a short recording, and then passes for the usual.
    """
    is_early = np.cumsum(~np.isnan(values), axis=1) <= _FIRST_FEW
    early = np.fmax.reduce(np.where(is_early, values, np.nan), axis=1)
    return np.where(early < usual - far, early, usual)


def previous(is_marked: Flags) -> Ints:
    """For each cell, the nearest marked column before it, or -1."""
    columns = np.where(is_marked, np.arange(is_marked.shape[1]), -1)
    latest = np.maximum.accumulate(columns, axis=1)
    return np.pad(latest[:, :-1], ((0, 0), (1, 0)), constant_values=-1)


def steps(values: Floats) -> tuple[Floats, Floats]:
    """Each value less the one before it, and the minutes between the two."""
    before = previous(~np.isnan(values))
    change = np.where(before < 0, np.nan, values - np.take_along_axis(values, before, 1))
    return change, np.arange(values.shape[1]) - before + 0 * change
