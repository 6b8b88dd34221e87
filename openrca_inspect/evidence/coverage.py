"""Which part of the window has data."""

from collections.abc import Iterable
from datetime import datetime
from itertools import pairwise

import numpy as np

from openrca_inspect.evidence.panel import Ints
from openrca_inspect.evidence.plan import MINUTE, Plan

Stretch = tuple[int, int]
# A pause of this many usual steps, and of this many seconds, is a gap in the recording.
_STEPS_IN_A_GAP = 2.5
_SHORTEST_GAP = 3 * MINUTE
_LONGEST_STEP = 15 * MINUTE
_MOST_GAPS_NAMED = 3


def stretches_of(times: Ints) -> list[Stretch]:
    """The first and last time of each run of rows. The times are sorted, and none is repeated."""
    steps = np.diff(times)
    gaps = np.flatnonzero(steps > max(_STEPS_IN_A_GAP * _usual_step(times), _SHORTEST_GAP))
    return list(
        zip(times[np.r_[0, gaps + 1]].tolist(), times[np.r_[gaps, -1]].tolist(), strict=True)
    )


def _usual_step(times: Ints) -> int:
    """Between rounds of readings, each of which may take some seconds."""
    minutes = np.diff(np.unique(times // MINUTE)).astype(float)
    return min(MINUTE * int(np.median(minutes)), _LONGEST_STEP) if len(minutes) else MINUTE


def covered_stretches(tables: Iterable[Ints], plan: Plan) -> list[Stretch]:
    """The stretches of the window in which some table has rows. A table is given by its times."""
    found = []
    for times in tables:
        step = _usual_step(times)
        for first, last in stretches_of(times):
            if first < plan.end and last >= plan.start:
                # A reading that is missing at an edge is no gap.
                start = plan.start if first - plan.start < 2 * step else first
                end = plan.end if plan.end - last <= 2 * step else last
                found.append((start, end))
    merged: list[Stretch] = []
    for first, last in sorted(found):
        if merged and first - merged[-1][1] <= _SHORTEST_GAP:
            merged[-1] = merged[-1][0], max(merged[-1][1], last)
        else:
            merged.append((first, last))
    return merged


def coverage_notes(tables: dict[str, Ints], plan: Plan) -> list[str]:
    """What the first and last covered time do not tell: gaps, and tables that miss the window."""
    covered = covered_stretches(tables.values(), plan)
    gaps = [(before[1], after[0]) for before, after in pairwise(covered)]
    notes = [f"No table has data {_written(gaps, plan)}."] if gaps else []
    for path, times in tables.items():
        if covered and not covered_stretches([times], plan):
            notes.append(f"{path} has no rows within the window, only near it.")
    return notes


def _written(stretches: list[Stretch], plan: Plan) -> str:
    def clock(time: int) -> str:
        return f"{datetime.fromtimestamp(time, plan.zone):%H:%M}"

    named = [f"from {clock(first)} to {clock(last)}" for first, last in stretches]
    more = len(named) - _MOST_GAPS_NAMED
    return ", ".join(named[:_MOST_GAPS_NAMED]) + (f" and in {more} more gaps" if more > 0 else "")
