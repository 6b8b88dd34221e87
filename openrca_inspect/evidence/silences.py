"""Components that stop reporting while others go on."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from openrca_inspect.evidence.diagnosis import Kind
from openrca_inspect.evidence.panel import Floats, Panel
from openrca_inspect.evidence.plan import MINUTE
from openrca_inspect.evidence.states import State, runs_of

_NAMES = {"metric": "series that report", "log": "log lines a minute", "trace": "spans a minute"}
_LEAST_READINGS = 3
# The readings that must be missed. The last minute of an export is often incomplete.
_LEAST_MISSED = 2
# So many lines or spans cannot fail to come by chance.
_LEAST_EXPECTED = 20
# If more than this many components and most of all fall silent at once, the recording has a gap.
_MOST_AT_ONCE = 2


def activity(kind: Kind, since: int, components: Sequence[str], counts: Floats) -> Panel:
    """How much each component reports in each minute, from counts with a row for each series.

    A minute in which nobody reports was not recorded.
    """
    sums = (
        pd.DataFrame(counts).groupby(np.array(components, object)).sum().drop("", errors="ignore")
    )
    rows = pd.DataFrame({"component": sums.index, "name": _NAMES[kind]}, dtype=str)
    values = sums.to_numpy(float)
    values = np.where(values.any(axis=0), values, np.nan)
    return Panel(kind, rows.assign(topic="silent", source=""), since, values, is_activity=True)


def silences(panel: Panel, activities: Sequence[Panel]) -> list[State]:
    """Those of one table's components that report to no other table meanwhile."""
    found = [
        state
        for row in np.flatnonzero((panel.values == 0).any(axis=1))
        for state in _pauses(panel, int(row))
    ]
    kept = []
    for state in found:
        at_once = sum(abs(other.first - state.first) <= state.interval for other in found)
        reporting = (panel.values[:, max(state.first - int(state.interval), 0)] > 0).sum()
        is_gap = at_once > max(_MOST_AT_ONCE, reporting / 2)
        component = panel.labels[state.row][0]
        since, until = (panel.since + MINUTE * at for at in (state.first + 1, state.last + 1))
        if not is_gap and not any(goes_on(other, component, since, until) for other in activities):
            kept.append(state)
    return kept


def goes_on(panel: Panel, component: str, since: float, until: float, share: float = 0) -> bool:
    """Whether the component reports between these times, at over this share of its usual rate."""
    first, after = (max(int(at - panel.since) // MINUTE, 0) for at in (since, until))
    for values in panel.values[panel.rows["component"] == component]:
        during = values[first:after]
        if (during > 0).any():
            return bool(np.nanmean(during) > share * values[values > 0].mean())
    return False


def _pauses(panel: Panel, row: int) -> Iterator[State]:
    minutes = np.flatnonzero(~np.isnan(panel.values[row]))
    values = panel.values[row, minutes]
    heard = np.flatnonzero(values)
    if len(heard) < _LEAST_READINGS:
        return
    runs = [run for run in runs_of(values == 0) if run[0] > heard[0]]
    for first, last in runs:
        before = heard[heard < first]
        if len(before) < _LEAST_READINGS:
            continue
        # In recorded minutes, so that a gap of all is nobody's.
        longest_step = np.quantile(np.diff(before), 0.9, method="higher")
        missed = int((last - first + 1) // longest_step)
        usual = float(np.median(values[before]))
        is_due = panel.kind == "metric" or usual * missed >= _LEAST_EXPECTED
        if missed >= _LEAST_MISSED and is_due:
            interval = float(np.median(np.diff(minutes[before])))
            last_heard = minutes[first - 1]
            # Little in the last minute means that it stopped early in it.
            share = 1 if panel.kind == "metric" else min(values[first - 1] / usual, 1)
            onset = panel.since + MINUTE * (last_heard + share + (interval - 1) / 2)
            stretch = int(last_heard + interval), int(minutes[last]), onset
            is_ongoing = last == len(minutes) - 1
            yield State(row, "silent", *stretch, usual, -usual, missed, is_ongoing, interval)
