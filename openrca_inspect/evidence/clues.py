"""Changes as clues: whose they are, and what the system's description says of them."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import pandas as pd

from openrca_inspect.evidence.dependencies import Graph, Names
from openrca_inspect.evidence.excuses import Routine, follows_load
from openrca_inspect.evidence.hearsay import with_hearsay
from openrca_inspect.evidence.kpi_labels import measure_of
from openrca_inspect.evidence.panel import Floats, Ints, Panel
from openrca_inspect.evidence.plan import MINUTE, Section
from openrca_inspect.evidence.topics import RESOURCES, SERVICE, STATES
from openrca_inspect.evidence.topology import Topology
from openrca_inspect.evidence.vocabulary import (
    alert_topic,
    is_better_high,
    reason_topics,
    request_period,
    text_topic,
)

# Two changes are alike if their sizes lie within this factor.
_ALIKE = 3
# A change is outdone by one that has at least this share of its size.
_OUTDONE = 0.9
# A change belongs to a node or a service if this share of its pods show it.
_MOST_OF_A_GROUP = 0.7
# A description's notable change is that of a healthy series, not of one that swings as far anyway.
_CLEAR_SIGMAS = 5
# Sizes are logarithms within this bound, so that slots this far apart cannot overlap.
_LARGEST_SIZE = 300
_SLOT_WIDTH = 1000
_SIZED = ["topic", "usual", "height", "sigmas"]


def as_clues(
    changes: pd.DataFrame, description: Section, graph: Graph, names: Names, routine: Routine
) -> pd.DataFrame:
    """The changes that speak against a candidate, with the columns of `with_hearsay`, those of
    `with_reasons`, and these:

    owner: The candidate: the series' component, or its service or node.
    rises, worsens: Whether the series goes up, and whether that is its bad direction.
    kpi: A number shared by the changes of one series name in one direction.
    alike, outdone: How many others of that `kpi` begin with it and are a third as large or more,
        and how many of those are about as large or larger.
    at_other_times: How many of that `kpi` are a third as large or more, and begin at other times.
    has_edges: Whether anything is known of what its component calls or is called by.
    about: The topic that the text of an error line or an event speaks of, if any.
    is_routine, is_contradicted, follows_load: See `excuses`.
    requests: For a latency or errors, how many requests lie behind each of its readings.
    """
    topology = routine.topology
    clues = changes.assign(rises=changes["height"] > 0)
    is_metric = clues["kind"] == "metric"
    high_is_good = clues["source"].where(is_metric, "").map(is_better_high)
    clues["worsens"] = ~is_metric | (clues["rises"] != high_is_good) | clues["topic"].isin(STATES)
    clues["about"] = pd.Series(_for_each(clues, _about, "kind", "topic", "source"), dtype=str)
    clues["follows_load"] = follows_load(clues)
    clues["requests"] = _requests(clues, routine.panels)
    states = list(clues[clues["topic"].isin(STATES)].itertuples())
    for column, holds in (
        ("is_routine", routine.excuses),
        ("is_contradicted", routine.contradicts),
    ):
        clues[column] = clues.index.isin([clue.Index for clue in states if holds(clue)])
    clues["kpi"] = clues.groupby(["name", "rises"]).ngroup()
    # Less one, since each clue counts itself.
    clues["alike"] = _count_simultaneous(clues, clues["kpi"].to_numpy(), 1 / _ALIKE) - 1
    clues["outdone"] = _count_simultaneous(clues, clues["kpi"].to_numpy(), _OUTDONE) - 1
    clues["at_other_times"] = _count_ever(clues, 1 / _ALIKE) - clues["alike"] - 1
    clues["has_edges"] = clues["component"].map(cache(graph.has_edges)).astype(bool)
    clues["owner"] = clues["component"].map(cache(topology.candidate_for))

    # Pods share only resources with their node. A service has a series of waits of its own.
    nodes = clues["component"].map(topology.node_of).where(clues["topic"].isin(RESOURCES))
    is_wait = clues["topic"].str.endswith("waits")
    services = clues["component"].map(topology.service_of).where(~is_wait)
    _hand_to_groups(clues, nodes, topology.guests, topology)
    _hand_to_groups(clues, services, topology.members, topology)

    clues = with_hearsay(clues, routine.panels, names, topology)
    clues = clues[clues["owner"].notna()].reset_index(drop=True)
    return with_reasons(clues, description, topology)


def _about(kind: str, topic: str, source: str) -> str:
    if kind == "event":
        return alert_topic(source)
    return text_topic(source) if topic in ("error lines", "failed calls") else ""


def _requests(clues: pd.DataFrame, panels: Sequence[Panel]) -> pd.Series:
    """NaN where no KPI counts the component's requests. Of several, the highest counts."""
    counts: dict[str, dict[tuple[str, str], list[Floats]]] = defaultdict(dict)
    for panel in panels:
        for row in np.flatnonzero(panel.rows["topic"] == "traffic"):
            component, name = panel.labels[row]
            key = measure_of(name), request_period(name)
            if request_period(name):
                counts[component].setdefault(key, []).append(panel.values[row])

    requests = pd.Series(np.nan, clues.index)
    felt = clues[clues["topic"].isin(SERVICE) & clues["component"].isin(list(counts))]
    columns = [felt[name].tolist() for name in ("component", "first", "last", "interval")]
    found = []
    for component, first, last, interval in zip(*columns, strict=True):
        periods = {"s": interval * MINUTE, "min": interval, "reading": 1}
        highest = np.nan
        for (_, period), rows in counts[component].items():
            during = np.array(rows)[:, first : last + 1]
            minutes_read = (~np.isnan(during)).any(axis=0).sum()
            if minutes_read:
                highest = np.fmax(highest, np.nansum(during) / minutes_read * periods[period])
        found.append(highest)
    requests[felt.index] = np.array(found, float)
    return requests


def _hand_to_groups(
    clues: pd.DataFrame, group: pd.Series, pods_of: dict[str, list[str]], topology: Topology
) -> None:
    """Make a node or a service the owner of each change that most of its pods show alike.

    `group` names the one that each clue could belong to, if any.
    """
    kpi_in_group = clues.groupby([clues["kpi"], group], dropna=False).ngroup().to_numpy()
    alike = _count_simultaneous(clues, kpi_in_group, 1 / _ALIKE)
    far_larger = _count_simultaneous(clues, kpi_in_group, _ALIKE)
    pod_count = group.map({name: len(pods) for name, pods in pods_of.items()}).astype(float)
    is_shared = (alike >= np.maximum(2, _MOST_OF_A_GROUP * pod_count)) & (far_larger == 0)
    is_shared &= group.isin(topology.level_of)
    clues["owner"] = clues["owner"].mask(is_shared, group)

    # The group's other pods now show the same fault, so they no longer count against the clue.
    other_pods = (alike - 1) * is_shared
    for column in ("alike", "outdone"):
        clues[column] = (clues[column] - other_pods).clip(0)


def _count_ever(clues: pd.DataFrame, factor: float) -> Ints:
    """How many of each clue's `kpi` reach this factor of its size, whenever they begin."""
    return _count_simultaneous(clues[_SIZED].assign(first=0), clues["kpi"].to_numpy(), factor)


def _count_simultaneous(clues: pd.DataFrame, group: Ints, factor: float) -> Ints:
    """How many in each clue's group begin within a minute and reach this factor of its size.

    Comparing all pairs would be slow. So the clues are laid out on one line, where each group has
    a slot for each minute and a clue's size is its place in the slot. Counting is then bisecting.
    """
    heights = clues["height"].abs()
    # A delay is passed on whole, so it is largest beside the usual time where it starts.
    heights = heights.mask(
        (clues["topic"] == "latency") & (clues["usual"] > 0), heights / clues["usual"]
    )
    sizes = (heights * clues["sigmas"].clip(1, 20)).to_numpy()
    size = np.log(sizes).clip(-_LARGEST_SIZE, _LARGEST_SIZE)
    # Two slots stay empty, so that a group's last minute is no neighbour of the next one's first.
    slots_per_group = clues["first"].max() + 3.0
    slot = group * slots_per_group + clues["first"].to_numpy()
    line = np.sort(slot * _SLOT_WIDTH + size)

    counts = np.zeros(len(clues), np.int64)
    for minutes_later in (-1, 0, 1):
        middle = (slot + minutes_later) * _SLOT_WIDTH
        first_large_enough = np.searchsorted(line, middle + size + np.log(factor))
        end_of_slot = np.searchsorted(line, middle + _SLOT_WIDTH / 2)
        counts += end_of_slot - first_large_enough
    return counts


def with_reasons(clues: pd.DataFrame, description: Section, topology: Topology) -> pd.DataFrame:
    """Add what the description says of each clue:

    hinted: The names of the reasons whose `rises`, `falls`, `logs` or `calls` match it.
    is_named: Whether the name of a reason that its owner can have speaks of its topic.
    is_notable, is_slight: Whether it clearly reaches its KPI's entry in `notable_changes`, or
        falls short of it. With no entry it is neither.
    """
    reasons = description["reasons"]
    hinted = _for_each(clues, partial(_hinted_reasons, reasons), "kind", "source", "topic", "rises")
    is_named = _for_each(clues, partial(_is_named, reasons, topology), "owner", "topic")
    thresholds = _for_each(clues, partial(_threshold, description), "kind", "source", "topic")
    threshold = np.array(thresholds, float)
    height = clues["height"].abs()
    return clues.assign(
        hinted=pd.Series(hinted, dtype=object),
        is_named=pd.Series(is_named, dtype=bool),
        is_notable=(height >= threshold) & (clues["sigmas"] >= _CLEAR_SIGMAS),
        is_slight=height < threshold,
    )


def _for_each(clues: pd.DataFrame, function: Callable[..., object], *columns: str) -> list[object]:
    """The function's result for each clue's cells in these columns. Most clues repeat another's."""
    remembered = cache(function)
    cells = [clues[column].tolist() for column in columns]
    return [remembered(*row) for row in zip(*cells, strict=True)]


def _hinted_reasons(
    reasons: list[Section], kind: str, source: str, topic: str, rises: bool
) -> frozenset[str]:
    if kind in ("log", "event"):
        key = "logs"
    elif rises:
        key = "rises"
    else:
        key = "falls"
    names = set()
    for reason in reasons:
        matches_calls = topic == f"{reason['calls']} waits"
        matches_source = source and any(re.search(pattern, source) for pattern in reason[key])
        if matches_calls or matches_source:
            names.add(reason["name"])
    return frozenset(names)


def _is_named(reasons: list[Section], topology: Topology, owner: str, topic: str) -> bool:
    # A draft's reasons are placeholders, and must not count against every clue.
    if not any(reason_topics(reason["name"]) for reason in reasons):
        return True
    possible = [reason for reason in reasons if topology.level_of[owner] in reason["levels"]]
    return any(topic in reason_topics(reason["name"]) for reason in possible)


def _threshold(description: Section, kind: str, source: str, topic: str) -> float:
    """The first of the `notable_changes` that matches the KPI, or NaN."""
    # A balance is a ratio of two KPIs, so it is not in the unit of either.
    if kind == "metric" and topic != "balance":
        for pattern, size in description["notable_changes"].items():
            if re.search(pattern, source):
                return float(size)
    return np.nan
