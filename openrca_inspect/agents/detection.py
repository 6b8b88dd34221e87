"""The detector's analysis. Its source is sent to the `python` tool as a cell."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

THRESHOLD = 5  # in robust standard deviations
MIN_POINTS = 2
FULL_POINTS = 5


def find_deviations(folder: Path, spec: dict[str, Any]) -> pd.DataFrame:
    """Each sustained deviation of a telling KPI that begins in the window, strongest first."""
    found = [
        deviation
        for table in spec["tables"]
        if (folder / table["path"]).exists()
        for deviation in _in_table(folder / table["path"], table, spec)
    ]
    columns = ["strength", "onset", "component", "reason", "kpi", "usual", "during"]
    return pd.DataFrame(found, columns=columns).sort_values("strength", ascending=False)


def name_failures(deviations: pd.DataFrame, spec: dict[str, Any]) -> list[dict[str, Any]]:
    """The strongest deviation of each component, a service standing in for all of its pods."""
    ranked = deviations.copy()
    for service, pods in spec["pods_of"].items():
        for _, alike in ranked[ranked["component"].isin(pods)].groupby("reason"):
            if alike["component"].nunique() == len(pods):
                ranked.loc[alike.index, "component"] = service
    best = ranked.drop_duplicates("component").head(spec["failures"])
    return [
        {"onset": int(onset), "component": component, "reason": reason}
        for onset, component, reason in best[["onset", "component", "reason"]].to_numpy()
    ]


def _in_table(path: Path, table: dict[str, Any], spec: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    names = {table[role]: role for role in ("time", "component", "kpi", "value")}
    rows = pd.read_csv(path, usecols=list(names)).rename(columns=names)
    kpis = rows["kpi"].dropna().unique()
    for sign in spec["signs"]:
        telling = rows[rows["kpi"].isin([kpi for kpi in kpis if re.search(sign["kpi"], kpi)])]
        telling = telling.assign(
            component=telling["component"].str.extract(table["component_pattern"], expand=False),
            time=telling["time"] / table["per_second"],
            value=pd.to_numeric(telling["value"], errors="coerce"),
        )
        candidates = [name for level in sign["levels"] for name in spec["components"][level]]
        telling = telling[telling["component"].isin(candidates)].dropna().sort_values("time")
        for (component, kpi), series in telling.groupby(["component", "kpi"]):
            for strength, onset, usual, during in _runs(series, sign["direction"], spec):
                yield strength, onset, component, sign["reason"], kpi, usual, during


def _runs(
    series: pd.DataFrame, direction: int, spec: dict[str, Any]
) -> Iterator[tuple[float, ...]]:
    times, values = series["time"].to_numpy(), series["value"].to_numpy()
    usual = np.median(values)
    # A flat series has no spread, and would make any change look infinite.
    spread = max(1.4826 * np.median(abs(values - usual)), 0.01 * abs(values).max(), 1e-9)
    scores = direction * (values - usual) / spread
    edges = np.flatnonzero(np.diff(np.r_[0, scores > THRESHOLD, 0]))
    for first, end in zip(edges[::2], edges[1::2], strict=True):
        # A fault late in the window first shows in the reading after it.
        if end - first >= MIN_POINTS and spec["start"] <= times[first] <= spec["end"]:
            strength = np.median(scores[first:end]) * min(end - first, FULL_POINTS) / FULL_POINTS
            yield round(strength, 1), times[first], usual, np.median(values[first:end])
