"""The values of healthy series, with a row for each host and a column for each minute."""

import numpy as np

from openrca_inspect.synth.activity import HostActivity
from openrca_inspect.synth.day import Day, traffic
from openrca_inspect.synth.profile import Kind
from openrca_inspect.synth.rows import Flags, Floats, Ints
from openrca_inspect.synth.site import Kpi

_STEP_PROBABILITY = 0.06
_SPIKE_IN_NOISES = 12
_PERIODS = (5, 14)


class HealthySeries:
    """One KPI on all its hosts. A host's traits are the same on every day."""

    def __init__(self, day: Day, activity: HostActivity, kpi: Kpi) -> None:
        group = kpi.group
        self._day = day
        self._group = group
        self._rng = day.rng("kpi", kpi.name, *kpi.hosts)
        self._shape = (len(kpi.hosts), len(day.minutes))
        self._restarts = np.array([activity.restarts[host] for host in kpi.hosts])

        lasting = day.lasting_rng("kpi", kpi.name, *kpi.hosts)
        column = (len(kpi.hosts), 1)
        odds = np.array(list(group.kinds.values()))
        self._kinds = lasting.choice(list(group.kinds), column, p=odds / odds.sum())
        level = group.usual * lasting.lognormal(0, group.spread, column)
        # A fault needs room below the ceiling.
        room = 1.3 * group.moves[0] if group.leads else 0
        self._level: Floats = np.minimum(level, group.most - room)
        self._noise: Floats = group.noise * lasting.lognormal(0, 0.3, column)
        self._liveliness = lasting.lognormal(0, 0.5, column)
        self._periods = lasting.uniform(*_PERIODS, column)

        load = np.array([activity.load[host] for host in kpi.hosts])
        self._jitter = 0.7 * self._rng.standard_t(5, self._shape).clip(-8, 8) + 0.45 * load

    def draw(self) -> tuple[Floats, Floats]:
        """Each host's resting level, as a column, and its readings."""
        values = np.zeros(self._shape)
        for kind in self._group.kinds:
            values = np.where(self._kinds == kind, self._readings(kind), values)
        # Among sparse series, a constant one is one that never leaves zero.
        is_always_zero = (self._kinds == "constant") & ("sparse" in self._group.kinds)
        rests_at_zero = is_always_zero | (self._kinds == "sparse")
        return np.where(rests_at_zero, 0, self._level), np.where(is_always_zero, 0, values)

    def _readings(self, kind: Kind) -> Floats:
        """What every host would read, if it were of this kind."""
        minutes = self._day.minutes
        midnight = self._day.midnight.timestamp()
        readings: Floats
        match kind:
            case "constant":
                readings = self._level
            case "noisy":
                readings = self._noisy()
            case "spiky":
                height = self._group.spikes[1] or self._level * self._noise * _SPIKE_IN_NOISES
                readings = self._noisy() + self._spikes(height)
            case "sparse":
                readings = self._spikes(self._level)
            case "periodic":
                sawtooth = (minutes / self._periods + self._rng.random(self._level.shape)) % 1 - 0.5
                readings = self._level * (1 + self._noise * (3.3 * sawtooth + 0.1 * self._jitter))
            case "stepwise":
                is_step = self._rng.random(self._shape) < _STEP_PROBABILITY * self._liveliness
                last_step = _latest(is_step | self._restarts)
                readings = np.take_along_axis(self._noisy(), last_step, axis=1)
            case "counter":
                gains = self._group.rate * np.exp(self._noise * self._jitter)
                total = self._level + np.cumsum(gains, axis=1)
                lost = np.take_along_axis(total, _latest(self._restarts), axis=1)
                readings = total - np.where(self._restarts.cumsum(axis=1) > 0, lost, 0)
            case "clock":
                readings = midnight + minutes * 60 - self._rng.integers(20, size=self._shape)
            case "started":
                has_restarted = self._restarts.cumsum(axis=1) > 0
                last_restart = minutes[_latest(self._restarts)] * 60
                readings = midnight + np.where(has_restarted, last_restart, -self._level)
        return readings

    def _noisy(self) -> Floats:
        daily = 1 + np.minimum(self._noise, 0.3) * 2 * (traffic(self._day.minutes) - 1)
        readings: Floats = self._level * daily * np.exp(self._noise * self._jitter)
        return readings

    def _spikes(self, usual_height: Floats | float) -> Floats:
        starts = self._rng.random(self._shape) < self._group.spikes[0] * self._liveliness
        heights = starts * usual_height * self._rng.lognormal(0, 0.6, self._shape)
        # Some fall across two readings.
        spills = self._rng.random(self._shape) < 0.3
        spikes: Floats = heights + np.roll(heights * spills, 1, axis=1)
        return spikes


def _latest(is_marked: Flags) -> Ints:
    """For each cell, the last marked column up to it, or the first."""
    columns = np.where(is_marked, np.arange(is_marked.shape[1]), 0)
    latest: Ints = np.maximum.accumulate(columns, axis=1)
    return latest
