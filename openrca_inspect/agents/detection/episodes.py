"""Finding sustained departures of one series from its own baseline."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from openrca_inspect.agents.detection.plan import MINUTE

# The baseline is the median of this many earlier readings. It follows daily cycles and lasting
# shifts, and a fault moves it only after outlasting half of them.
_BASELINE_READINGS = 31
# In median absolute deviations. A change of one unit has the strength 0.5.
_NOISE_TO_ENTER, _NOISE_PER_UNIT = 3, 4
_NOTABLE_TO_ENTER = 0.25
_DEFAULT_NOTABLE = 0.25
_LONGEST_DIP, _LONGEST_SILENCE = 3 * MINUTE, 15 * MINUTE
_EDGE_OF_HEIGHT, _PLATEAU_OF_HEIGHT, _RIVAL_OF_HEIGHT = 0.2, 0.8, 0.6
_SUSTAINED = 4 * MINUTE
_TRUST_IN_READINGS = {1: 0.6, 2: 0.9}
_HALF_HOUR = 30 * MINUTE


@dataclass(frozen=True, eq=False)
class Signal:
    """One series of one component, in time order."""

    component: str
    name: str
    times: np.ndarray
    values: np.ndarray
    direction: int = 1
    notable: float | None = None
    """The smallest change that is worth calling a fault."""


@dataclass(frozen=True, eq=False)
class Episode:
    """A run of readings away from the baseline. It began after `calm` and by `first`."""

    signal: Signal
    calm: int
    first: int
    last: int
    usual: float
    during: float
    is_peak: bool
    """It climbed slowly, or did not stay at its height."""
    strength: float
    """From 0 to 1: how large, how sustained and how unusual for the day it is."""


def find_episodes(signal: Signal, since: int, until: int) -> list[Episode]:
    """The episodes that begin in a range of time, judged against the whole series."""
    times, values = signal.times, signal.direction * signal.values
    if len(values) < 3 or np.ptp(values) == 0:
        return []
    excess = values - _baseline(values)
    # A counter, or any series that keeps growing, is always ahead of its past.
    excess -= np.median(excess)
    noise = _noise(excess)
    notable = signal.notable or _DEFAULT_NOTABLE * max(abs(np.median(values)), np.ptp(values))
    unit = max(_NOISE_PER_UNIT * noise, notable)
    runs = _runs(times, excess > max(_NOISE_TO_ENTER * noise, _NOTABLE_TO_ENTER * notable))
    heights = np.array([_height(excess[run]) for run in runs])
    lengths = np.array([len(run) for run in runs])

    episodes = []
    for run, height in zip(runs, heights, strict=True):
        if times[run[-1]] < since or times[run[0]] >= until:
            continue
        core = _core(run, excess / height)
        first, last = core[0], core[-1]
        if not since <= times[first] < until:
            continue
        usual = values[first] - excess[first]
        rivals = (heights >= _RIVAL_OF_HEIGHT * height) & (2 * lengths >= min(len(core), 6))
        elsewhere = np.delete(values, run)
        strength = (
            height
            / (height + unit)
            * _persistence(times, core)
            * _rarity(max(rivals.sum() - 1, 0), times)
            # Coming back up from a dip is no fault.
            * (1 - np.mean(elsewhere >= usual + _PLATEAU_OF_HEIGHT * height))
        )
        plateau = times[core[excess[core] >= _PLATEAU_OF_HEIGHT * height]]
        episodes.append(
            Episode(
                signal,
                calm=int(times[first - 1] if first else times[first] - MINUTE),
                first=int(times[first]),
                last=int(times[last]),
                usual=float(signal.direction * usual),
                during=float(signal.direction * (usual + height)),
                is_peak=bool(plateau[0] - times[first] >= 3 * MINUTE or len(plateau) <= 3),
                strength=float(strength),
            )
        )
    return episodes


def _baseline(values: np.ndarray) -> np.ndarray:
    # The first readings of a day have no past, so they are held against what follows them.
    lead_in = np.full(_BASELINE_READINGS, np.median(values[: 2 * _BASELINE_READINGS]))
    medians = pd.Series(np.r_[lead_in, values]).rolling(_BASELINE_READINGS).median()
    return medians.to_numpy()[_BASELINE_READINGS - 1 : -1]


def _noise(excess: np.ndarray) -> float:
    """The median absolute deviation, or less where the series has a ceiling, as a heap does."""
    # For normal noise the two are equal.
    return float(min(np.median(np.abs(excess)), np.quantile(excess, 0.95) / 2.44))


def _runs(times: np.ndarray, is_high: np.ndarray) -> list[np.ndarray]:
    """The indices of each run of high readings. One calm reading does not end a run."""
    high = np.flatnonzero(is_high)
    steps, waits = np.diff(high), np.diff(times[high])
    goes_on = ((steps == 1) & (waits <= _LONGEST_SILENCE)) | (
        (steps == 2) & (waits <= _LONGEST_DIP)
    )
    return np.split(high, np.flatnonzero(~goes_on) + 1) if len(high) else []


def _height(excess: np.ndarray) -> float:
    """The second highest reading, so that a spike within a run does not speak for it."""
    ordered = np.sort(excess)
    return float(ordered[-2] if len(ordered) > 2 else ordered.mean())


def _core(run: np.ndarray, shares_of_height: np.ndarray) -> np.ndarray:
    """The run without the lesser blips that happen to lie just before and after it."""
    raised = run[shares_of_height[run] >= _EDGE_OF_HEIGHT]
    stretches = np.split(raised, np.flatnonzero(np.diff(raised) > 1) + 1)
    tall = [at for at, each in enumerate(stretches) if shares_of_height[each].max() >= 0.6]
    return np.concatenate(stretches[tall[0] : tall[-1] + 1])


def _persistence(times: np.ndarray, run: np.ndarray) -> float:
    """A reading stands for the time around it, so a sparse series needs fewer of them."""
    first, last = run[0], run[-1]
    before = times[first] - times[first - 1] if first else MINUTE
    # Where the data ends, the fault may well go on.
    after = times[last + 1] - times[last] if last + 1 < len(times) else _SUSTAINED
    covered = (times[last] - times[first] + (before + after) / 2) * len(run) / (last - first + 1)
    return float(min(covered / _SUSTAINED, 1) * _TRUST_IN_READINGS.get(len(run), 1))


def _rarity(rivals: int, times: np.ndarray) -> float:
    """A component can fail the same way a few times a day. What comes every hour is a job."""
    # The extra half hours keep a short series from making one earlier fault look periodic.
    share = rivals / (np.ptp(times) / _HALF_HOUR + 4)
    return float(1 / (1 + (share / 0.25) ** 2))
