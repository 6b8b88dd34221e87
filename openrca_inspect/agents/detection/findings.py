"""Gathering clues into findings, and rolling those of pods up to services and nodes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from openrca_inspect.agents.detection.episodes import Episode
from openrca_inspect.agents.detection.metrics import Clue
from openrca_inspect.agents.detection.plan import MINUTE, Cause, Plan
from openrca_inspect.agents.detection.topology import Topology

# Collectors are not in step: one fault's KPIs begin and end minutes apart.
TOGETHER = 3 * MINUTE
_LONGEST_FAULT = 10 * MINUTE
_COMPARABLE = 0.6
_OTHER_SHAPE = 0.8


@dataclass(eq=False)
class Finding:
    """A possible failure. The first of its episodes is the strongest."""

    component: str
    cause: Cause
    strength: float
    episodes: list[Episode]
    notes: list[str] = field(default_factory=list)
    has_slow_calls: bool = False

    @property
    def bracket(self) -> tuple[int, int]:
        """It began after the first of these times, and by the second."""
        lead = self.episodes[0]
        telling = [
            each
            for each in self.episodes
            if each.strength >= _COMPARABLE * lead.strength
            and each.first >= min(lead.calm, lead.first - TOGETHER)
        ]
        first = min(each.first for each in telling)
        return max(each.calm for each in telling if each.calm < first), first

    @property
    def first(self) -> int:
        return self.bracket[1]

    @property
    def onset(self) -> int:
        """The middle of the bracket, in whole minutes before the first high reading."""
        calm, first = self.bracket
        return first - min(first - calm, _LONGEST_FAULT) // (2 * MINUTE) * MINUTE

    def lasts_through(self, time: int) -> bool:
        last = min(max(each.last for each in self.episodes), self.first + _LONGEST_FAULT)
        return self.onset - TOGETHER <= time <= last + TOGETHER

    def begins_with(self, time: int) -> bool:
        return self.onset - TOGETHER <= time <= self.first + TOGETHER

    def support(self, strength: float) -> None:
        """Further evidence closes part of the distance to certainty."""
        self.strength += (1 - self.strength) * strength / 4

    def discount(self, factor: float, note: str) -> None:
        self.strength *= factor
        self.notes.append(note)


def gather(clues: list[Clue], topology: Topology, plan: Plan) -> list[Finding]:
    """A finding for each candidate, reason and time that the clues point to."""
    found: list[Finding] = []
    alike: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for clue in sorted(clues, key=lambda each: -each.episode.strength):
        episode, component = clue.episode, clue.episode.signal.component
        earlier = alike[component, clue.cause.name]
        if same := next((each for each in earlier if each.lasts_through(episode.first)), None):
            same.support(episode.strength / len(same.episodes))
            same.episodes.append(episode)
        else:
            earlier.append(Finding(component, clue.cause, episode.strength, [episode]))
            found.append(earlier[-1])
    for finding in found:
        if finding.cause.shape not in (None, "peak" if finding.episodes[0].is_peak else "plateau"):
            finding.discount(_OTHER_SHAPE, f"not a {finding.cause.shape}")

    found += list(_on_nodes(found, topology, plan))
    found = _on_services(found, topology)
    found = [each for each in found if topology.level_of.get(each.component) in each.cause.levels]
    _discount_common(found)
    return found


def strongest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: -each.strength)


def _crowds(findings: list[Finding], pods: list[str]) -> Iterator[list[Finding]]:
    """Findings of one reason that begin together on several of the pods, and on half of them."""
    waiting = strongest_first(each for each in findings if each.component in pods)
    while waiting:
        crowd = [waiting[0], *(each for each in waiting[1:] if _is_echo(each, waiting[0]))]
        waiting = [each for each in waiting if each not in crowd]
        if len({each.component for each in crowd}) >= max(2, len(pods) / 2):
            yield crowd


def _is_echo(finding: Finding, of: Finding) -> bool:
    return (
        finding.cause is of.cause
        and finding.component != of.component
        and finding.strength >= _COMPARABLE * of.strength
        and of.begins_with(finding.onset)
    )


def _rolled_up(component: str, cause: Cause, crowd: list[Finding]) -> Finding:
    episodes = [episode for each in crowd for episode in each.episodes]
    episodes.sort(key=lambda each: -each.strength)
    note = f"on {len({each.component for each in crowd})} of its pods"
    return Finding(component, cause, crowd[0].strength, episodes, [note])


def _on_services(findings: list[Finding], topology: Topology) -> list[Finding]:
    for service, pods in topology.members.items():
        for crowd in list(_crowds(findings, pods)):
            if topology.level_of[service] in crowd[0].cause.levels:
                whole = _rolled_up(service, crowd[0].cause, crowd)
                whole.support(crowd[1].strength)
                findings = [*(each for each in findings if each not in crowd), whole]
    return findings


def _on_nodes(findings: list[Finding], topology: Topology, plan: Plan) -> Iterator[Finding]:
    """When pods of different services suffer alike on one node, the node is at fault."""
    for node, pods in topology.guests.items():
        for crowd in _crowds(findings, pods):
            services = {topology.service_of.get(each.component, each.component) for each in crowd}
            causes = [
                cause
                for name in (crowd[0].cause.name, *crowd[0].cause.side_effects)
                for cause in plan.causes
                if cause.name == name and topology.level_of.get(node) in cause.levels
            ]
            if causes and len(services) > 1:
                whole = _rolled_up(node, causes[0], crowd)
                # Below the pods' own strength, so that the node's own KPIs name the reason.
                whole.strength = 0.8 * float(np.median([each.strength for each in crowd]))
                yield whole


def _discount_common(findings: list[Finding]) -> None:
    """What unrelated components do at the same moment is a job, the traffic or a shared host."""
    by_cause = defaultdict(list)
    for finding in findings:
        by_cause[finding.cause.name].append(finding)
    echoes = [
        len({other.component for other in by_cause[each.cause.name] if _is_echo(other, each)})
        for each in findings
    ]
    for finding, others in zip(findings, echoes, strict=True):
        if others:
            finding.discount(1 / (1 + others / 3), f"also on {others} more")
