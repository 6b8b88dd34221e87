"""Failed requests: their share of those counted by status, and counts that first appear."""

import re

import numpy as np
import pandas as pd

from openrca_inspect.evidence.kpi_labels import counts_failures, other_ends, split
from openrca_inspect.evidence.panel import Floats, Panel, ratio
from openrca_inspect.evidence.vocabulary import is_better_high, is_share

_COUNT = re.compile(r"(:rate|:count|total|count|requests|responses|calls)$")
# A series is new, and not merely exported from a later time on, if its component's came this early.
_MINUTES_OF_HISTORY = 2


def error_shares(panel: Panel) -> list[Panel]:
    """A series for each count of requests and each peer, summed over all other labels."""
    groups: dict[tuple[str, str], list[int]] = {}
    sources = panel.rows["source"]
    statuses = {name for name in sources.unique() if counts_failures(name) is not None}
    for row in np.flatnonzero(sources.isin(statuses)):
        source = sources.iloc[row]
        if _COUNT.search(split(source)[0]):
            groups.setdefault((panel.labels[row][0], _share_name(source)), []).append(int(row))

    found, values, seconds = [], [], []
    assert panel.seconds is not None
    for (component, name), rows in groups.items():
        failing = [row for row in rows if counts_failures(sources.iloc[row])]
        if len(failing) == len(rows):
            continue
        # The share says all that the counts of failures do, and is of a known scale.
        panel.rows.loc[failing, "topic"] = "bookkeeping"
        counts = np.nan_to_num(panel.values)
        commonest = max(failing or rows, key=lambda row: counts[row].sum())
        found.append((component, name, sources.iloc[commonest], "errors"))
        values.append(ratio(counts[failing].sum(axis=0), counts[rows].sum(axis=0)))
        seconds.append(np.fmax.reduce(panel.seconds[rows]))
    if not found:
        return []
    labels = pd.DataFrame(found, columns=["component", "name", "source", "topic"])
    return [Panel("metric", labels, panel.since, np.array(values), np.array(seconds))]


def _share_name(source: str) -> str:
    base, labels = split(source)
    ends = {end.text for end in other_ends(source)}
    kept = ",".join(f"{key}={value}" for key, value in labels.items() if value in ends)
    return f"{base.partition(':')[0]}:error_share" + (f"{{{kept}}}" if kept else "")


def fill_unborn_errors(panel: Panel) -> None:
    """A count of errors often exists only from the first error on. Until then, it is zero."""
    rows, is_read = panel.rows, ~np.isnan(panel.values)
    births = is_read.argmax(axis=1)
    is_error = (rows["topic"] == "errors").to_numpy()
    assert panel.seconds is not None
    for row in np.flatnonzero(is_error & (births > births.min() + _MINUTES_OF_HISTORY)):
        source = rows["source"].iloc[row]
        own = np.flatnonzero((rows["component"] == rows["component"].iloc[row]) & ~is_error)
        if is_better_high(source) or is_share(source) or not len(own):
            continue
        # Many series that begin at once are another export.
        if (np.abs(births[own] - births[row]) <= 1).mean() >= 1 / 3:
            continue
        elder = own[births[own].argmin()]
        is_unborn = is_read[elder] & (np.arange(is_read.shape[1]) < births[row])
        seconds: Floats = panel.seconds[elder, is_unborn]
        panel.values[row, is_unborn] = 0
        panel.seconds[row, is_unborn] = seconds
