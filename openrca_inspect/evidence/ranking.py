"""From scored clues to ranked candidates: one for each component and moment, causes first."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from math import exp, log1p
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from openrca_inspect.evidence.boxes import LONGEST
from openrca_inspect.evidence.clues import RESOURCES
from openrca_inspect.evidence.plan import MINUTE, Plan
from openrca_inspect.evidence.topology import Topology

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
Clue = Any
"""A row of the table of clues, as a named tuple."""
Weights = Mapping[str, float]
# Scores are log odds.
_WEAKEST = -9
_NEARLY_AS_STRONG = 2
_MOST_CANDIDATES = 80
_AT_ONCE = 2.5 * MINUTE
# How long after a fault a change may still first show. Metrics are often averages, or read seldom.
_LAG = {"metric": 2 * MINUTE, "trace": MINUTE, "log": MINUTE}
_AFTERMATH = 8 * MINUTE


@cache
def fitted_weights() -> Weights:
    return dict(json.loads(WEIGHTS_FILE.read_bytes()))


@dataclass(eq=False)
class Candidate:
    component: str
    clues: list[Clue]
    """The strongest first."""
    context: dict[str, float] = field(default_factory=dict)
    score: float = 0
    follows: "Candidate | None" = None
    """Another that could be the cause of this one."""
    is_outside: bool = False

    @property
    def lead(self) -> Clue:
        return self.clues[0]

    @cached_property
    def strong(self) -> list[Clue]:
        return [clue for clue in self.clues if clue.score >= self.lead.score - _NEARLY_AS_STRONG]

    @cached_property
    def onset(self) -> float:
        return float(np.quantile([clue.onset for clue in self.strong], 0.25, method="lower"))

    @cached_property
    def end(self) -> float:
        return float(min(self.lead.end, self.lead.onset + LONGEST * MINUTE))


def rank(
    clues: pd.DataFrame,
    topology: Topology,
    edges: Iterable[tuple[str, str]],
    plan: Plan,
    weights: Weights,
) -> list[Candidate]:
    """Each of the clues has a `score`."""
    ordered = clues[clues["score"] > _WEAKEST].sort_values("score", ascending=False, kind="stable")
    candidates = list(_gathered(ordered))
    for candidate in candidates:
        candidate.context = _breadth(candidate)
    _rescore(candidates, weights)
    del candidates[_MOST_CANDIDATES:]
    downstream = _Downstream(edges, topology)
    for candidate in candidates:
        candidate.context |= _among_others(candidate, candidates, topology, downstream)
    _rescore(candidates, weights)
    for candidate in candidates:
        if not plan.start - MINUTE <= candidate.onset < plan.end + MINUTE / 2:
            candidate.is_outside, candidate.score = True, min(candidate.score, 0) - 5
    return sorted(candidates, key=lambda candidate: -candidate.score)


def softplus(score: float) -> float:
    return max(score, 0) + log1p(exp(-abs(score)))


def _rescore(candidates: list[Candidate], weights: Weights) -> None:
    for candidate in candidates:
        added = sum(weights[name] * value for name, value in candidate.context.items())
        candidate.score = candidate.lead.score + added
    candidates.sort(key=lambda candidate: -candidate.score)


def _gathered(ordered: pd.DataFrame) -> Iterator[Candidate]:
    """Each clue joins the strongest of its component that it touches in time."""
    of_owner: dict[str, list[Candidate]] = defaultdict(list)
    for row in ordered.itertuples():
        clue: Clue = row
        for candidate in of_owner[clue.owner]:
            lead = candidate.lead
            leads_up = lead.onset - _AFTERMATH <= clue.onset <= lead.onset <= clue.end + _AT_ONCE
            if leads_up or lead.onset <= clue.onset <= candidate.end + _LAG[clue.kind]:
                candidate.clues.append(clue)
                break
        else:
            of_owner[clue.owner].append(Candidate(clue.owner, [clue]))
    for candidates in of_owner.values():
        yield from candidates


def _breadth(candidate: Candidate) -> dict[str, float]:
    """KPIs of one topic mostly repeat each other. Another topic is another witness."""
    best: dict[str, float] = {}
    for clue in candidate.clues:
        best.setdefault(clue.topic, clue.score)
    others = list(best.values())[1:]
    return {"other_topics": log1p(sum(softplus(score + 2) for score in others))}


class _Downstream:
    def __init__(self, edges: Iterable[tuple[str, str]], topology: Topology) -> None:
        self._topology = topology
        self._callees: dict[str, set[str]] = defaultdict(set)
        for caller, callee in edges:
            self._callees[caller].add(callee)
        self._found: dict[str, set[str]] = {}

    def of(self, component: str) -> set[str]:
        """All that the component's requests can reach."""
        if component not in self._found:
            reached: set[str] = set()
            frontier = self._topology.within(component)
            while frontier := {name for at in frontier for name in self._callees[at]} - reached:
                reached |= frontier
            self._found[component] = reached
        return self._found[component]


def _among_others(
    candidate: Candidate, ranked: list[Candidate], topology: Topology, downstream: _Downstream
) -> dict[str, float]:
    """What the other candidates say of this one. The scores are still those of each alone."""
    name, onset, lead = candidate.component, candidate.onset, candidate.lead
    rivals = [
        other
        for other in ranked
        if other is not candidate and other.score > max(candidate.score - _NEARLY_AS_STRONG, -2)
    ]
    earlier = [
        other
        for other in rivals
        if other.component == name and other.onset < onset <= other.end + _AFTERMATH
    ]
    meanwhile = [
        other
        for other in rivals
        if other.component != name and other.onset - _AT_ONCE <= onset <= other.end + MINUTE
    ]
    is_symptom = lead.topic not in RESOURCES
    causes = [
        other
        for other in meanwhile
        if is_symptom
        and not topology.within(other.component).isdisjoint(downstream.of(name))
        and name not in downstream.of(other.component)
    ]
    wholes = [other for other in meanwhile if _covers(other, candidate, topology)]
    candidate.follows = next(iter(wholes + causes), None)
    strongest = max((other.score for other in meanwhile), default=-np.inf)
    return {
        "aftermath": bool(earlier)
        and lead.kind == "metric"
        and (lead.readings < 3 or not lead.worsens),
        "overshadowed": log1p(softplus(strongest - candidate.score)),
        "calls_a_suspect": bool(causes),
        "is_covered": bool(wholes),
    }


def _covers(other: Candidate, candidate: Candidate, topology: Topology) -> bool:
    """Whether the two are one fault seen at two levels, and the other is the level to name."""
    for outer, inner in ((other, candidate), (candidate, other)):
        if topology.service_of.get(inner.component) == outer.component:
            return (outer.score >= inner.score - 1) == (outer is other)
        if outer.component in map(topology.node_of.get, topology.within(inner.component)):
            # A busy pod shows on its node. A busy node shows on many of its pods, or on none.
            is_shared = any(clue.component != outer.component for clue in outer.strong)
            is_nodes = is_shared or (outer.lead.is_named and inner.lead.topic not in RESOURCES)
            return is_nodes == (outer is other)
    return False
