"""Paired differences in strict accuracy, on the cases that both sides scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from openrca_inspect.results.reading.runs import CaseKey, Run
from openrca_inspect.results.statistics.intervals import SIGNIFICANCE, Estimate, holm, paired
from openrca_inspect.results.statistics.run_scores import scored_strict


@dataclass(frozen=True)
class Difference:
    """One side's strict accuracy less the other's."""

    cases: int
    strict: Estimate
    p_value: float
    within_noise: bool


@dataclass(frozen=True)
class Comparison:
    run: str
    other: str
    difference: Difference
    p_value_holm: float


def compare_runs(runs: Sequence[Run]) -> list[Comparison]:
    """Each pair of runs that has a case in common."""
    keys = list(dict.fromkeys(key for run in runs for key in run.attempts))
    windows = _windows(keys)
    strict = {run.name: _strict(run, keys) for run in runs}
    pairs = [
        (first, second, gap)
        for first, second in combinations(strict, 2)
        if (gap := _difference(strict[first] - strict[second], windows))
    ]
    adjusted = holm([gap.p_value for *_, gap in pairs])
    return [Comparison(*pair, p_value) for pair, p_value in zip(pairs, adjusted, strict=True)]


def compare_with_floor(run: Run, floor: Mapping[CaseKey, float]) -> Difference | None:
    keys = list(floor)
    return _difference(_strict(run, keys) - [floor[key] for key in keys], _windows(keys))


def difference(differences: ArrayLike, windows: ArrayLike) -> Difference:
    estimate, p_value = paired(differences, windows)
    return Difference(np.size(differences), estimate, p_value, p_value >= SIGNIFICANCE)


def _strict(run: Run, keys: list[CaseKey]) -> np.ndarray:
    """NaN where the run has no score."""
    return np.array([scored_strict(run.attempts.get(key, ())) for key in keys], dtype=float)


def _windows(keys: list[CaseKey]) -> np.ndarray:
    return np.unique([window for _, window, *_ in keys], return_inverse=True)[1]


def _difference(differences: np.ndarray, windows: np.ndarray) -> Difference | None:
    common = ~np.isnan(differences)
    return difference(differences[common], windows[common]) if common.any() else None
