"""Intervals and tests. A window is the unit of sampling, since its cases share their failures."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb, sqrt

import numpy as np
from numpy.typing import ArrayLike, NDArray

from openrca_inspect.results.statistics.student_t import critical_value, two_sided_p

SIGNIFICANCE = 0.05
POWER = 0.8
_Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


def share(scores: ArrayLike, windows: ArrayLike) -> Estimate:
    """The mean of cases' scores from 0 to 1, with Wilson's interval at the effective sample size.

    The usual mean ± 2 standard errors covers too little at the low accuracies of this benchmark,
    and has no width at 0 of 43. A variance estimated from a few windows can be near 0 by luck, so
    the size is never taken as more than that of windows whose cases all agree.
    """
    sums, sizes = _by_window(scores, windows)
    if len(sizes) == 1:
        return Estimate(float(sums[0] / sizes[0]), 0.0, 1.0)
    mean, variance = _mean_and_variance(sums, sizes)
    size = _effective_windows(sizes)
    if variance > 1e-15:
        size = min(size, mean * (1 - mean) / variance)
    weight = critical_value(SIGNIFICANCE, _degrees(sizes)) ** 2 / size
    centre = (mean + weight / 2) / (1 + weight)
    margin = sqrt(weight * mean * (1 - mean) + weight**2 / 4) / (1 + weight)
    low = 0.0 if mean == 0 else max(0.0, centre - margin)
    return Estimate(mean, low, 1.0 if mean == 1 else min(1.0, centre + margin))


def paired(differences: ArrayLike, windows: ArrayLike) -> tuple[Estimate, float]:
    """The mean of cases' differences from -1 to 1, and the p-value of its being 0.

    The interval and the test add a made-up window that each side wins. Without them, a few cases
    that all point the same way would look certain.
    """
    sums, sizes = _by_window(differences, windows)
    observed = float(sums.sum() / sizes.sum())
    sums, sizes = _with_a_win_each(sums, sizes)
    centre, variance = _mean_and_variance(sums, sizes)
    degrees, error = _degrees(sizes), sqrt(variance)
    margin = critical_value(SIGNIFICANCE, degrees) * error
    p_value = two_sided_p(centre / error, degrees)
    return Estimate(observed, max(-1.0, centre - margin), min(1.0, centre + margin)), p_value


def smallest_effect(
    differences: ArrayLike, windows: ArrayLike, significance: float = SIGNIFICANCE
) -> float | None:
    """The share of windows that one side must win outright for `paired` to find it with `POWER`.

    They come on top of noise like that of these differences. None if no share is enough.
    """
    sums, sizes = _by_window(differences, windows)
    count = _effective_windows(sizes)
    # What one side wins beyond the other is the effect itself, and no part of the noise.
    noise = 2 * min((sums[sums > 0] ** 2).sum(), (sums[sums < 0] ** 2).sum()) / sizes.sum() ** 2
    degrees = _degrees(_with_a_win_each(sums, sizes)[1])
    needed = critical_value(significance, degrees)
    luck = critical_value(2 * (1 - POWER), degrees)
    shares = np.linspace(0, 1, 1001)[1:]
    spread = noise + shares * (1 - shares) / count
    # As `paired` sees it, with its two made-up windows.
    tested = spread + (2 + 2 * shares**2) / count**2
    enough = shares[shares >= needed * np.sqrt(tested) + luck * np.sqrt(spread)]
    return float(enough[0]) if len(enough) else None


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, raised to allow for how many there are."""
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1)
    adjusted = np.minimum(1, np.maximum.accumulate(scaled))
    return [float(p_value) for p_value in adjusted[np.argsort(order)]]


def pass_at(k: int, attempts: int, correct: int) -> float:
    """The chance that `k` of a case's attempts, drawn without replacement, hold a correct one."""
    return 1 - comb(attempts - correct, k) / comb(attempts, k)


def _by_window(values: ArrayLike, windows: ArrayLike) -> tuple[_Floats, _Floats]:
    _, window_of = np.unique(windows, return_inverse=True)
    sums = np.bincount(window_of, np.asarray(values, dtype=float))
    return sums.astype(float), np.bincount(window_of).astype(float)


def _with_a_win_each(sums: _Floats, sizes: _Floats) -> tuple[_Floats, _Floats]:
    typical = sizes.sum() / _effective_windows(sizes)
    return np.append(sums, [typical, -typical]), np.append(sizes, [typical, typical])


def _effective_windows(sizes: _Floats) -> float:
    """How many windows of equal size would tell as much. It is Kish's formula."""
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def _degrees(sizes: _Floats) -> int:
    return max(1, round(_effective_windows(sizes)) - 1)


def _mean_and_variance(sums: _Floats, sizes: _Floats) -> tuple[float, float]:
    """The mean over the cases of two or more windows, and its cluster-robust variance."""
    cases = sizes.sum()
    mean = float(sums.sum() / cases)
    # A large window pulls the mean to itself, so its distance from the mean is too small.
    squares = (sums - mean * sizes) ** 2 / (1 - sizes / cases)
    return mean, float(squares.sum() / cases**2)
