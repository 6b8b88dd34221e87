"""How often two simpler methods are right on the incidents that the evidence engine is scored on.

It needs `pip install fse-baro`.
"""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
from baro.root_cause_analysis import robust_scorer

from benchmarks.incidents import OLDER_SETS, Window, folders_from_arguments, print_marks, windows
from openrca_inspect.evidence.observation import Observed, observe

# They need readings from before the failure, and some days start within the window.
LEAST_HISTORY = 5


def metrics_of(window: Window, observed: Observed) -> tuple[pd.DataFrame, list[str], int]:
    """The candidates' metrics from an hour before, whose each is, and where the window starts."""
    panel = observed.panels[0]
    is_candidate = panel.rows["component"].isin(observed.topology.level_of).to_numpy()
    times = panel.since + 60 * np.arange(panel.values.shape[1])
    frame = pd.DataFrame(panel.values[is_candidate].T, times).dropna(how="all").ffill().bfill()
    frame = frame.loc[window.plan.start - 3600 : window.plan.end - 1].dropna(axis=1)
    split = max(int(frame.index.searchsorted(window.plan.start)), LEAST_HISTORY)
    return frame, panel.rows["component"][is_candidate].tolist(), split


def largest_z_score(window: Window, observed: Observed) -> list[tuple]:
    frame, components, split = metrics_of(window, observed)
    before = frame[:split].loc[:, frame[:split].nunique() > 1]
    scores = ((frame[split:][before.columns] - before.mean()) / before.std()).abs()
    times = {}
    for column in scores.max().sort_values(ascending=False).index:
        times.setdefault(components[column], scores[column].idxmax())
    return [(name, "", datetime.fromtimestamp(time, UTC)) for name, time in times.items()]


def baro(window: Window, observed: Observed, is_told: bool = False) -> list[tuple]:
    """Its scorer, which has to be given a time: the window's start, or the first failure's."""
    frame, components, split = metrics_of(window, observed)
    if is_told:
        first = min(failure.time for failure in window.failures).timestamp()
        split = max(int(frame.index.searchsorted(first - 60)), 2)
    ranks = robust_scorer(frame.rename(columns=str), anomalies=[split])["ranks"]
    return [(name, "", None) for name in dict.fromkeys(components[int(rank)] for rank in ranks)]


def main() -> None:
    _, work, _ = folders_from_arguments(__doc__)
    incidents = [
        (window, observe(window.plan))
        for name, system_name in OLDER_SETS.items()
        for window in windows(work / name, system_name)
    ]
    for method, rank in {
        "Largest z-score": largest_z_score,
        "BARO": baro,
        "BARO, told when the first failure began": lambda *example: baro(*example, is_told=True),
    }.items():
        print_marks(method, ((window, rank(window, seen)) for window, seen in incidents))


if __name__ == "__main__":
    main()
