"""Clues from the KPIs and the log lines that the description ties to a reason."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from openrca_inspect.agents.detection.episodes import Episode, Signal, find_episodes
from openrca_inspect.agents.detection.plan import MINUTE, Cause, Plan, Source
from openrca_inspect.agents.detection.reading import Reader

_KPI_PIECE, _LOG_PIECE = 240 * MINUTE, 10 * MINUTE
_NOTABLE_LINES_A_MINUTE = 2


@dataclass(frozen=True)
class Clue:
    """An episode, and one reason that it points to."""

    cause: Cause
    episode: Episode


def read_kpis(reader: Reader, plan: Plan) -> tuple[list[Clue], dict[str, str]]:
    """The clues, and the node that each pod is seen on."""
    clues: list[Clue] = []
    seen_on: dict[str, str] = {}
    for source in plan.kpi_tables:
        readings = _telling_readings(reader, plan, source)
        if readings is None:
            continue
        seen_on |= _placement(readings, source, plan)
        ids = readings["component"]
        readings["component"] = ids.map({each: _component(source, each) for each in ids.unique()})
        for (component, kpi), rows in readings.groupby(["component", "kpi"]):
            # Files are unsorted, and a reading near midnight can be in those of two days.
            times, values = rows["time"].to_numpy(), rows["value"].to_numpy()
            order = np.lexsort((values, times))
            times, firsts = np.unique(times[order], return_index=True)
            clues += _kpi_clues(str(component), str(kpi), times, values[order][firsts], plan)
    return clues, seen_on


def read_logs(reader: Reader, plan: Plan) -> list[Clue]:
    """Each pattern's lines in each minute make a series."""
    patterns = [(cause, pattern) for cause in plan.causes for pattern in cause.logs]
    minutes = np.arange(plan.since, plan.until, MINUTE)
    counts: dict[tuple[str, int], np.ndarray] = {}
    for source in plan.log_tables if patterns else ():
        for piece in reader.pieces(source, plan, whole_day=False, seconds_each=_LOG_PIECE):
            lines = piece.to_pandas()
            for number, (_, pattern) in enumerate(patterns):
                for name, found in lines[lines["text"].str.contains(pattern)].groupby("component"):
                    at = (found["time"].to_numpy(int) - plan.since) // MINUTE
                    key = (str(name), number)
                    counts[key] = counts.get(key, 0) + np.bincount(at, minlength=len(minutes))
    clues = []
    for (component, number), values in sorted(counts.items()):
        cause, pattern = patterns[number]
        name = f"log lines a minute with {pattern}"
        signal = Signal(component, name, minutes, 1.0 * values, 1, _NOTABLE_LINES_A_MINUTE)
        clues += [Clue(cause, each) for each in find_episodes(signal, plan.since, plan.until)]
    return clues


def _kpi_clues(
    component: str, kpi: str, times: np.ndarray, values: np.ndarray, plan: Plan
) -> Iterator[Clue]:
    changes = plan.notable_changes.items()
    notable = next((change for pattern, change in changes if re.search(pattern, kpi)), None)
    for direction in (1, -1):
        if causes := _causes_moving(plan, kpi, direction):
            signal = Signal(component, kpi, times, values, direction, notable)
            for episode in find_episodes(signal, plan.since, plan.until):
                yield from (Clue(cause, episode) for cause in causes)


def _causes_moving(plan: Plan, kpi: str, direction: int) -> list[Cause]:
    return [
        cause
        for cause in plan.causes
        if any(re.search(each, kpi) for each in (cause.rises if direction > 0 else cause.falls))
    ]


def _telling_readings(reader: Reader, plan: Plan, source: Source) -> pd.DataFrame | None:
    @cache
    def is_telling(kpi: str) -> bool:
        return bool(_causes_moving(plan, kpi, 1) or _causes_moving(plan, kpi, -1))

    kept = []
    for piece in reader.pieces(source, plan, whole_day=True, seconds_each=_KPI_PIECE):
        if telling := [*filter(is_telling, piece["kpi"].unique().to_pylist())]:
            is_kept = pc.and_(
                pc.is_in(piece["kpi"], pa.array(telling)), pc.is_finite(piece["value"])
            )
            kept.append(piece.filter(is_kept))
    return pa.concat_tables(kept).to_pandas() if kept else None


def _component(source: Source, cell: str) -> str:
    match = re.search(source.component_pattern, cell)
    return match[1] if match else cell


def _placement(readings: pd.DataFrame, source: Source, plan: Plan) -> dict[str, str]:
    """A pod can move, so the sighting nearest to the window counts."""
    if source.node_pattern is None:
        return {}
    distances = (readings["time"] - plan.start).abs().groupby(readings["component"]).min()
    return {
        _component(source, cell): match[1]
        for cell in distances.sort_values(ascending=False, kind="stable").index
        if (match := re.search(source.node_pattern, cell))
    }
