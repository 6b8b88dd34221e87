"""The plainest way to name a culprit: the series that strays furthest just after a known onset."""

import numpy as np
import pandas as pd

BEFORE = 20
AFTER = 5
ROBUST_BEFORE = 15
SCORES = ("peak", "sustained", "robust")
# With normal noise, this makes the median deviation equal the standard one.
_MAD_TO_STD = 1.4826


def z_scores(series: pd.DataFrame, onset: int) -> pd.DataFrame:
    """Each score of each series that changes. `series` has a column for each minute."""
    before = series.loc[:, onset - BEFORE : onset - 1].to_numpy()
    after = series.loc[:, onset : onset + AFTER - 1].to_numpy()
    mean = np.nanmean(before, axis=1)
    # Without a floor, the rounding errors of a flat series would win.
    spread = np.maximum(np.nanstd(before, axis=1, ddof=1), 0.01 * np.abs(mean)) + 0.001
    scores = {
        "peak": np.nanmax(np.abs(after - mean[:, None]), axis=1) / spread,
        "sustained": np.abs(np.nanmedian(after, axis=1) - mean) / spread,
        "robust": _robust(series.loc[:, onset - ROBUST_BEFORE : onset - 1].to_numpy(), after),
    }
    both = np.c_[before, after]
    changes = np.nanmax(both, axis=1) > np.nanmin(both, axis=1)
    return pd.DataFrame(scores, series.index)[changes].dropna()


def _robust(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """By the median and the median deviation from it. A series with none scores 0."""
    median = np.nanmedian(before, axis=1, keepdims=True)
    spread = _MAD_TO_STD * np.nanmedian(np.abs(before - median), axis=1)
    return np.nanmax(np.abs(after - median), axis=1) / np.where(spread > 1e-9, spread, np.inf)
