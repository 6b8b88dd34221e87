"""Telling causes from their symptoms, and choosing as many as the question states."""

from collections import defaultdict

from openrca_inspect.agents.detection.calls import Slowdown
from openrca_inspect.agents.detection.findings import Finding, gather, strongest_first
from openrca_inspect.agents.detection.metrics import Clue
from openrca_inspect.agents.detection.plan import MINUTE, Cause, Plan
from openrca_inspect.agents.detection.topology import Topology

# About a sustained change of the notable size. Anything weaker explains nothing else.
_CREDIBLE = 0.45
_CAUSE_OF_SYMPTOM = 0.6
_WEIGHT_OF_PATTERN = 0.6
# What is left of a finding's strength when it is probably, or possibly, not a failure of its own.
_SYMPTOM, _SUSPECT = 0.15, 0.6


def rank(
    clues: list[Clue], slowdowns: list[Slowdown], topology: Topology, plan: Plan
) -> list[Finding]:
    """All findings, best first. Each is weighed on the assumption that those before it are true."""
    findings = gather(clues, topology, plan)
    _explain_side_effects(findings, topology)
    for slowdown in slowdowns:
        findings = _with_slowdown(findings, slowdown, clues, topology, plan)
    for finding in findings:
        _weigh_timing(finding, plan)

    ranked = []
    while findings:
        best, *findings = strongest_first(findings)
        ranked.append(best)
        for other in findings if len(ranked) <= plan.failures else ():
            overlaps = best.lasts_through(other.onset) or other.lasts_through(best.onset)
            if overlaps and topology.are_related(best.component, other.component):
                other.discount(_SYMPTOM, f"part of {best.component}'s failure")
            elif best.begins_with(other.onset):
                other.discount(_SUSPECT, f"begins with {best.component}'s failure")
    return ranked


def _explain_side_effects(findings: list[Finding], topology: Topology) -> None:
    """A disk fault also costs CPU time, and the CPU's change can be the larger of the two."""
    pairs = [
        (cause, symptom)
        for cause in findings
        if cause.strength >= _CREDIBLE
        for symptom in findings
        if symptom.cause.name in cause.cause.side_effects
        and cause.strength >= _CAUSE_OF_SYMPTOM * symptom.strength
        and symptom.component in topology.reach(cause.component)
        and cause.lasts_through(symptom.onset)
    ]
    before = {finding: finding.strength for finding in findings}
    for cause, symptom in pairs:
        cause.strength = max(cause.strength, before[symptom])
    for symptom, cause in {symptom: cause for cause, symptom in pairs}.items():
        symptom.discount(_SYMPTOM, f"side effect of {cause.cause.name}")


def _with_slowdown(
    findings: list[Finding], slowdown: Slowdown, clues: list[Clue], topology: Topology, plan: Plan
) -> list[Finding]:
    """Slow calls back a busy component's finding. Where nothing is busy, they are the network."""
    episode = slowdown.episode
    suspect = episode.signal.component
    at_once = strongest_first(each for each in findings if each.lasts_through(episode.first))
    at_once = [each for each in at_once if each.strength >= _CREDIBLE]
    nearby = [
        each
        for each in at_once
        if suspect in topology.within(each.component) or each.component in topology.within(suspect)
    ]
    # Slowdowns come clearest first, and a lesser one must not rename what is established.
    if nearby and (episode.strength < _CREDIBLE or nearby[0].has_slow_calls):
        return findings
    if nearby and not nearby[0].cause.calls:
        nearby[0].has_slow_calls = True
        nearby[0].support(episode.strength)
        nearby[0].episodes.append(episode)
        return findings

    component = suspect
    if nearby and suspect not in topology.members:
        component = nearby[0].component
    elif not _network_causes(suspect, topology, plan):
        component = topology.node_of.get(suspect, suspect)
    causes = _network_causes(component, topology, plan)
    finding = _network_finding(component, causes, slowdown, clues, topology) if causes else None
    if finding is None:
        level = topology.level_of.get(suspect)
        causes = [each for each in plan.causes if level in each.levels]
        if not causes:
            return findings
        finding = Finding(suspect, causes[0], episode.strength, [episode])
    if not nearby and (component != suspect or not finding.cause.calls):
        finding.discount(_SUSPECT, f"only {suspect}'s calls show it")
    if not nearby and (rival := next((e for e in at_once if e.begins_with(episode.first)), None)):
        finding.discount(_SUSPECT, f"may be waiting for {rival.component}")

    finding.has_slow_calls = True
    merged = [each for each in nearby if each.cause.calls]
    if merged:
        finding.strength = max(finding.strength, merged[0].strength)
        finding.support(min(episode.strength, merged[0].strength))
        finding.episodes += merged[0].episodes
        finding.episodes.sort(key=lambda each: -each.strength)
    return [*(each for each in findings if each not in merged), finding]


def _network_causes(component: str, topology: Topology, plan: Plan) -> list[Cause]:
    level = topology.level_of.get(component)
    return [cause for cause in plan.causes if cause.calls and level in cause.levels]


def _network_finding(
    component: str, causes: list[Cause], slowdown: Slowdown, clues: list[Clue], topology: Topology
) -> Finding:
    """The calls' pattern and the KPIs, those of the pods' nodes included, vote on the reason."""
    episode = slowdown.episode
    finding = Finding(component, causes[0], episode.strength, [episode])
    reach = topology.reach(component)
    votes: dict[str, dict[str, float]] = defaultdict(dict)
    for clue in clues:
        sign, cast = clue.episode, votes[clue.cause.name]
        is_there = sign.signal.component in reach and finding.begins_with(sign.first)
        if is_there and sign.strength >= _CREDIBLE:
            cast[sign.signal.name] = max(sign.strength, cast.get(sign.signal.name, 0))

    def fit(cause: Cause) -> tuple[float, int]:
        by_pattern = _WEIGHT_OF_PATTERN * (cause.calls == slowdown.pattern)
        # Between equals, the one that predicts fewer signs that are not there.
        return by_pattern + sum(votes[cause.name].values()), -len(cause.rises + cause.falls)

    finding.cause = max(causes, key=fit)
    finding.notes.append(f"calls are {slowdown.pattern}")
    return finding


def _weigh_timing(finding: Finding, plan: Plan) -> None:
    """A failure of the neighbouring half hour is no answer, but a reading can be late."""
    calm, first = finding.bracket
    if first < plan.start:
        finding.discount(_SUSPECT if first >= plan.start - MINUTE else 0.05, "began too early")
    elif calm >= plan.end:
        finding.discount(0.4 if calm < plan.end + MINUTE else 0.05, "began too late")
    elif first >= plan.end:
        finding.discount(0.8, "first shows after the window")
