"""Fitting a table of KPIs into a budget, however small, so that its faults can still be found.

A series is read each minute in some half hours (slots), and once in each of the others. The budget
is spent in this order:

1. For each fault, the series that show it and as many healthy ones, in the fault's own slots.
2. More series, in every slot that has a fault. Leading KPIs come first, then others that move.
3. More slots, for all series.
"""

import numpy as np

from openrca_inspect.synth.day import SLOT_MINUTES
from openrca_inspect.synth.faults import Fault, Push
from openrca_inspect.synth.rows import Flags, quote
from openrca_inspect.synth.series import SeriesTable


class Shrinker:
    """Chooses the readings of one table."""

    def __init__(self, table: SeriesTable) -> None:
        self._table = table
        self._day = table.day
        self._rng = table.day.rng(table.table.path, "shrinking")
        _, self._first_minutes, self._slot_of_minute, self._slot_lengths = np.unique(
            self._day.minutes // SLOT_MINUTES,
            return_index=True,
            return_inverse=True,
            return_counts=True,
        )
        self._has_fault = np.zeros(len(self._slot_lengths), bool)
        for fault in self._day.faults:
            self._has_fault |= self._slots_of(fault)
        self._readings_per_series = int(np.where(self._has_fault, self._slot_lengths, 1).sum())

    @property
    def wanted_bytes(self) -> int:
        """What it takes to read every KPI that a fault could move in every slot with a fault."""
        movable = [series for series in self._table.series if series.kpi.group.topic]
        return sum(series.row_bytes for series in movable) * self._readings_per_series

    def fit(self, budget: float) -> tuple[Flags, Flags]:
        """The series that are kept, and by series and minute, where each is read in full."""
        all_series = self._table.series
        row_bytes = np.array([series.row_bytes for series in all_series])
        is_dense = self._required()
        is_kept: Flags = np.count_nonzero(is_dense, axis=1) > 0
        # Even the smallest file has a name in quotes, to catch readers that split on commas.
        for index, series in enumerate(all_series):
            if quote(series.kpi.name) != series.kpi.name:
                is_kept[index] = True
                break
        readings = np.where(is_dense, self._slot_lengths, 1).sum(axis=1) * is_kept
        budget -= readings @ row_bytes

        is_unmovable = np.array([not series.kpi.group.topic for series in all_series])
        is_follower = np.array([not series.kpi.group.leads for series in all_series])
        order = np.lexsort((self._rng.random(len(all_series)), is_unmovable, is_follower, ~is_kept))
        costs = np.cumsum(((self._readings_per_series - readings) * row_bytes)[order])
        affordable = int(np.searchsorted(costs, budget, "right"))
        added = order[: affordable if is_kept.any() else max(1, affordable)]
        is_kept[added] = True
        is_dense[added] |= self._has_fault

        other_slots = self._rng.permutation(np.flatnonzero(~self._has_fault))
        slot_costs = np.cumsum(self._slot_lengths[other_slots] - 1) * row_bytes.sum()
        is_dense[:, other_slots[slot_costs <= budget - costs[-1]]] = True

        by_minute = is_dense[:, self._slot_of_minute]
        by_minute[:, self._first_minutes] = True
        return is_kept, by_minute

    def _required(self) -> Flags:
        """By series and slot: where a fault shows, and as many healthy series to hide it among."""
        all_series = self._table.series
        required = np.zeros((len(all_series), len(self._slot_lengths)), bool)
        for fault in self._day.faults:
            slots = self._slots_of(fault)
            for push in fault.pushes:
                for index in self._series_showing(push):
                    required[index] |= slots
                    healthy = [
                        at
                        for at, series in enumerate(all_series)
                        if series.kpi is all_series[index].kpi and series.host not in fault.hosts
                    ]
                    if healthy:
                        required[self._rng.choice(healthy)] |= slots
        return required

    def _series_showing(self, push: Push) -> list[int]:
        """The first series that the push raises, and the first that it lowers."""
        first_by_direction: dict[bool, int] = {}
        for index, series in enumerate(self._table.series):
            if series.host == push.host and series.kpi.group.topic == push.topic:
                first_by_direction.setdefault(series.kpi.group.moves[0] > 0, index)
        return list(first_by_direction.values())

    def _slots_of(self, fault: Fault) -> Flags:
        """Those in which it begins or can be read."""
        seconds = self._day.minutes * 60
        slots = np.zeros(len(self._slot_lengths), bool)
        slots[self._slot_of_minute[(seconds > fault.start - 60) & (seconds < fault.end)]] = True
        return slots
