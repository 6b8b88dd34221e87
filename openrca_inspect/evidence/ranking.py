"""From scored clues to ranked candidates, causes first, and to the chance that anything broke."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from math import exp, log, log1p
from pathlib import Path

import pandas as pd

from openrca_inspect.evidence.candidates import AFTERMATH, NEARLY_AS_STRONG, Candidate, gathered
from openrca_inspect.evidence.causes import covers, link
from openrca_inspect.evidence.dependencies import Graph
from openrca_inspect.evidence.diagnosis import Event
from openrca_inspect.evidence.events import deploy_before
from openrca_inspect.evidence.plan import MINUTE, Plan
from openrca_inspect.evidence.topics import LASTING
from openrca_inspect.evidence.topology import Topology

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
Weights = Mapping[str, float]
# Scores are log odds.
_WEAKEST = -9
_MOST_CANDIDATES = 80


@cache
def fitted_weights() -> Weights:
    return dict(json.loads(WEIGHTS_FILE.read_bytes()))


def rank(
    clues: pd.DataFrame,
    topology: Topology,
    graph: Graph,
    events: Sequence[Event],
    plan: Plan,
    weights: Weights,
) -> list[Candidate]:
    """Each of the clues has a `score`. Each step adds features, and weighs the candidates anew."""
    ordered = clues[clues["score"] > _WEAKEST].sort_values("score", ascending=False, kind="stable")
    candidates = list(gathered(ordered))
    _add(candidates, [_breadth(candidate) for candidate in candidates], weights)
    del candidates[_MOST_CANDIDATES:]
    _add(candidates, [_in_its_past(one, candidates) for one in candidates], weights)
    for candidate in candidates:
        candidate.alone = candidate.score
        candidate.deploy = deploy_before(candidate.component, events, topology, candidate.onset)

    link(candidates, graph, topology)
    _add(candidates, [_as_cause(one, graph, topology) for one in candidates], weights)
    _add(candidates, [_among_rivals(one, candidates) for one in candidates], weights)
    for candidate in candidates:
        if _is_outside(candidate, plan):
            candidate.is_outside = True
            candidate.score = min(candidate.score, 0) - 5
    return sorted(candidates, key=lambda candidate: -candidate.score)


def trouble(candidates: Iterable[Candidate]) -> float:
    """The chance that something broke: that the plainest candidate is a cause or a victim."""
    odds = [max(one.alone, one.score) for one in candidates if not one.is_outside]
    return chance_of(max(odds)) if odds else 0


def chance_of(score: float) -> float:
    """Telemetry is never proof, so the chance stays below 1."""
    return min(round(1 / (1 + exp(-score)), 4), 0.99)


def softplus(score: float) -> float:
    return max(score, 0) + log1p(exp(-abs(score)))


def _add(candidates: list[Candidate], features: list[dict[str, float]], weights: Weights) -> None:
    for candidate, own in zip(candidates, features, strict=True):
        candidate.context |= own
        added = sum(weights[name] * value for name, value in candidate.context.items())
        candidate.score = candidate.lead.score + added
    candidates.sort(key=lambda candidate: -candidate.score)


def _breadth(candidate: Candidate) -> dict[str, float]:
    """KPIs of one topic mostly repeat each other. Another topic is another witness."""
    best: dict[str, float] = {}
    for clue in candidate.clues:
        best.setdefault(clue.topic, clue.score)
    others = list(best.values())[1:]
    return {"other_topics": log1p(sum(softplus(score + 2) for score in others))}


def _in_its_past(candidate: Candidate, ranked: list[Candidate]) -> dict[str, float]:
    """A component may take a while to settle after a fault."""
    lead = candidate.lead
    has_failed = any(
        other.component == candidate.component
        and other.score > max(candidate.score - NEARLY_AS_STRONG, -2)
        and other.onset < candidate.onset <= other.end + AFTERMATH
        for other in ranked
    )
    is_slight = lead.kind == "metric" and (lead.readings < 3 or not lead.worsens)
    return {"aftermath": has_failed and is_slight}


def _as_cause(candidate: Candidate, graph: Graph, topology: Topology) -> dict[str, float]:
    """A victim passes what speaks for it on to its cause."""
    cause, victims = candidate.follows, candidate.victims
    worst = max((victim.alone for victim in victims), default=candidate.alone)
    callers = [one for one in victims if graph.path(one.component, candidate.component)]
    is_covered = cause is not None and covers(cause, candidate, topology)
    return {
        "is_covered": is_covered,
        "is_victim": cause is not None and not is_covered,
        "worse_victim": max(worst - candidate.alone, 0),
        "victims": log1p(sum(chance_of(caller.alone + 2) for caller in callers)),
        # A deploy says who caused the trouble, and not that there is any.
        "after_deploy": bool(candidate.deploy) * chance_of(2 * max(worst, candidate.alone) - 2),
    }


def _among_rivals(candidate: Candidate, ranked: list[Candidate]) -> dict[str, float]:
    """One incident has one cause, so those in trouble at once share its chance.

    A fault of a component's own may also be a second incident, and two that are dead both count.
    """
    rivals = [
        other
        for other in ranked
        if other.component != candidate.component
        and candidate.is_during(other)
        and (other is candidate.follows or not (candidate.is_dead and other.is_dead))
    ]
    odds = log(1 + sum(exp(rival.score) for rival in rivals))
    is_apart = candidate.has_own_fault and not candidate.follows
    return {"rivals": odds * (not is_apart), "rivals_of_own_fault": odds * is_apart}


def _is_outside(candidate: Candidate, plan: Plan) -> bool:
    """An outage that began earlier still counts if it lasts through the window."""
    lead = candidate.lead
    if candidate.onset >= plan.end + MINUTE / 2:
        return True
    goes_on = lead.end >= plan.end - MINUTE or (lead.is_ongoing and lead.end > plan.start + MINUTE)
    return candidate.onset < plan.start - MINUTE and not (goes_on and lead.topic in LASTING)
