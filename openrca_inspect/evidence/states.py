"""Changes of state, which are read by rule: a component is down or restarts, or an alert fires."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from openrca_inspect.evidence.diagnosis import Event
from openrca_inspect.evidence.panel import Flags, Ints, Panel, steps
from openrca_inspect.evidence.plan import MINUTE, Plan
from openrca_inspect.evidence.vocabulary import event_topic, words

# Restarts this many minutes apart are one loop.
_IN_A_LOOP = 10
# A start time wavers by a few seconds when it is worked out from the uptime.
_LEAST_LATER_START = 10
# What is measured of other changes, in values that speak neither for nor against a state.
_UNMEASURED = {
    "sigmas": 10.0,
    "recurrence": 0.05,
    "precedent": 0.3,
    "holds": 1.0,
    "zeros": 0.0,
    "peers": 0,
    "peer_swing": np.nan,
    "peer_level": np.nan,
    "of_its_topic": 1,
    "largest": np.nan,
    "is_gradual": False,
    "is_from_start": False,
}


@dataclass(frozen=True)
class State:
    """`changes.find_changes` explains the fields."""

    row: int
    topic: str
    first: int
    last: int
    onset: float
    usual: float
    height: float
    readings: float
    """A minute in which half of the checks fail is half of one. For restarts, their number."""
    is_ongoing: bool
    interval: float = 1


def as_changes(panel: Panel, states: Iterable[State], plan: Plan) -> pd.DataFrame | None:
    """With the columns of `find_changes`. States far from the window are left out."""
    changes = pd.DataFrame([vars(state) for state in states])
    if changes.empty:
        return None
    changes["end"] = np.maximum(panel.since + MINUTE * (changes["last"] + 0.5), changes["onset"])
    since, until = plan.searched
    changes = changes[(changes["end"] >= since) & (changes["onset"] < until)]
    labels = panel.rows[["component", "name", "source"]]
    return changes.assign(**_UNMEASURED).join(labels, on="row") if len(changes) else None


def runs_of(is_marked: Flags) -> list[tuple[int, int]]:
    """The first and last place of each run of marks."""
    edges = np.flatnonzero(np.diff(np.r_[False, is_marked, False]))
    return list(zip(edges[::2].tolist(), (edges[1::2] - 1).tolist(), strict=True))


def downs(panel: Panel) -> Iterator[State]:
    """A check of health, such as Prometheus's `up`, that had passed and fails."""
    for row in np.flatnonzero(panel.rows["topic"] == "down").tolist():
        minutes = np.flatnonzero(~np.isnan(panel.values[row]))
        values, times = panel.values[row, minutes], panel.times(row)[minutes]
        usual = values.max()
        interval = float(np.median(np.diff(minutes))) if len(minutes) > 1 else 1
        # One ready replica is enough. A value below that is the mean of a minute's checks.
        for first, last in runs_of(values < min(usual, 1)):
            lowest = values[first : last + 1].min()
            if lowest > 0.5 or (first == 0 and values[0] == 0):
                continue
            if values[first] > 0:
                onset = times[first] // MINUTE * MINUTE + MINUTE * values[first]
            else:
                onset = times[first] // MINUTE * MINUTE - (interval - 1) * MINUTE / 2
            failed = (1 - values[first : last + 1]).sum()
            stretch = int(minutes[first]), int(minutes[last]), onset
            is_ongoing = last == len(minutes) - 1
            yield State(row, "down", *stretch, usual, lowest - usual, failed, is_ongoing, interval)


def restarts(panel: Panel) -> Iterator[State]:
    """A later start time, a shorter uptime, or a higher count of restarts."""
    rows = np.flatnonzero(panel.rows["topic"] == "restart")
    changes, minutes_between = steps(panel.values[rows])
    for place in np.flatnonzero((np.abs(changes) > 0).any(axis=1)):
        row, change = int(rows[place]), changes[place]
        values, name = panel.values[row], words(panel.labels[row][1])
        if "uptime" in name:
            is_restart = (change < 0) & (values < -change * 4)
        elif "restart" not in name:
            is_restart = change > _LEAST_LATER_START
        elif re.search(r"\b(rate|increase)\b", name):
            is_restart = (values > 0) & (change > 0)
        else:
            is_restart = change > 0
        for loop in _loops(np.flatnonzero(is_restart)):
            first, last = int(loop[0]), int(loop[-1])
            interval = minutes_between[place, first]
            # The mean of a minute's readings spreads one restart over two minutes.
            count = max(int((np.diff(loop) > 1).sum()) + 1, (len(loop) + 1) // 2)
            usual = values[first] - change[first]
            onset = panel.times(row)[first] - interval * MINUTE / 2 * (interval > 1)
            height = values[last] - usual or change[first]
            yield State(row, "restart", first, last, onset, usual, height, count, False, interval)


def _loops(minutes: Ints) -> list[Ints]:
    loops = np.split(minutes, np.flatnonzero(np.diff(minutes) > _IN_A_LOOP) + 1)
    return [loop for loop in loops if len(loop)]


def alarms(events: Iterable[Event], plan: Plan) -> tuple[Panel, list[State]]:
    """A series for each alert or warning of a component, which counts its events in each minute."""
    times = defaultdict(list)
    for event in events:
        if event.component and event_topic(event.kind, event.text):
            times[event.component, event.kind, event.text].append(event.time)
    since, until = plan.reach("events")
    counts = np.zeros((len(times), (until - since) // MINUTE))
    labels, states = [], []
    for row, ((component, kind, text), own) in enumerate(times.items()):
        topic = event_topic(kind, text)
        labels.append((component, f"{kind}: {text}", topic, text))
        minutes = (np.array(own) - since) // MINUTE
        np.add.at(counts[row], minutes, 1)
        for loop in _loops(minutes):
            first, last = int(loop[0]), int(loop[-1])
            onset = own[int(np.argmax(minutes == first))]
            states.append(State(row, topic, first, last, onset, 0, 1, len(loop), False))
    rows = pd.DataFrame(labels, columns=["component", "name", "topic", "source"], dtype=str)
    return Panel("event", rows, since, counts), states
