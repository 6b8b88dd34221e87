"""A ranked candidate as a suspect: with its reason, its onset, its evidence and its victims."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np

from openrca_inspect.evidence.candidates import Candidate, Clue
from openrca_inspect.evidence.diagnosis import UNKNOWN, Finding, Series, Suspect, Victim
from openrca_inspect.evidence.events import events_of
from openrca_inspect.evidence.findings import as_finding, chosen_clues
from openrca_inspect.evidence.observation import Observed
from openrca_inspect.evidence.plan import MINUTE
from openrca_inspect.evidence.ranking import chance_of
from openrca_inspect.evidence.reasons import Choice, choose_reason
from openrca_inspect.evidence.topics import RESOURCES, STATES
from openrca_inspect.evidence.vocabulary import is_level

# In log odds. A fainter change is not called suffering.
_SUFFERS = -1


def as_suspect(candidate: Candidate, ranked: Sequence[Candidate], observed: Observed) -> Suspect:
    plan, topology, component = observed.reader.plan, observed.topology, candidate.component
    choice = _reason_of(candidate, ranked, observed)
    # A resource that is used less is no evidence of a fault, unless there is nothing else.
    telling = [clue for clue in candidate.clues if clue is choice.sign or not _eases(clue)]
    shown = chosen_clues(
        replace(candidate, clues=telling or candidate.clues), choice.sign, observed.panels
    )
    findings = tuple(as_finding(clue, observed.panels, plan.zone) for clue in shown)
    onset = _onset(candidate, shown[0], findings)
    time = datetime.fromtimestamp(int(onset), plan.zone)

    sentences = [finding.text for finding in findings]
    pods = topology.within(component) & {clue.component for clue in candidate.strong} - {component}
    if len(pods) > 1:
        sentences.append(f"It shows on {len(pods)} of its pods: {', '.join(sorted(pods))}.")
    if candidate.follows:
        sentences.append(f"It may be an effect of {candidate.follows.component}.")
    if candidate.is_outside:
        sentences.append(f"It began outside the window, at {time:%H:%M:%S}.")
    elif onset < plan.start - MINUTE:
        sentences.append(f"It began before the window, at {time:%H:%M:%S}.")
    return Suspect(
        component,
        choice.name if choice.fits else UNKNOWN,
        time,
        chance_of(candidate.score),
        tuple(sentences),
        topology.level_of[component],
        findings,
        tuple(events_of(component, observed.events, topology, onset, candidate.end)),
        _victims(candidate, observed),
        candidate.follows.component if candidate.follows else None,
        choice.name,
        _possible_victims(candidate, observed),
    )


def _eases(clue: Clue) -> bool:
    return clue.topic in RESOURCES and not clue.worsens and not clue.hinted


def _reason_of(candidate: Candidate, ranked: Sequence[Candidate], observed: Observed) -> Choice:
    topology, reasons = observed.topology, observed.reader.plan.description["reasons"]
    nodes = set(map(topology.node_of.get, topology.within(candidate.component)))
    nearby = [
        clue
        for other in ranked
        if other.component in nodes - {candidate.component}
        and abs(other.onset - candidate.onset) <= 2 * MINUTE
        for clue in other.clues
    ]
    level = topology.level_of[candidate.component]
    possible = [reason for reason in reasons if level in reason["levels"]] or reasons
    return choose_reason(candidate.clues, nearby, possible)


def _victims(cause: Candidate, observed: Observed) -> tuple[Victim, ...]:
    """Only those that are known to need it, the nearest first."""
    paths = set()
    for victim in cause.victims:
        if victim.alone > _SUFFERS:
            paths.add(observed.graph.path(victim.component, cause.component))
            if victim.component in observed.topology.guests.get(cause.component, ()):
                paths.add((victim.component, cause.component))
    ordered = sorted(filter(None, paths), key=lambda path: (len(path), path))
    nearest = {path[0]: path for path in reversed(ordered)}
    return tuple(Victim(path[0], path) for path in ordered if nearest[path[0]] == path)


def _possible_victims(cause: Candidate, observed: Observed) -> tuple[str, ...]:
    suffering = {
        victim.component
        for victim in cause.victims
        if victim.alone > _SUFFERS
        and not victim.context["is_covered"]
        and not observed.graph.path(cause.component, victim.component)
    }
    known = {victim.component for victim in _victims(cause, observed)}
    return tuple(sorted(suffering - known - {cause.component}))


def _onset(candidate: Candidate, first: Clue, findings: Sequence[Finding]) -> float:
    """The sign of the reason may come before its side effects, which are often stronger."""
    onset = min(candidate.onset, first.onset, _foot_of_climb(first, findings[0].series))
    # A line that was never written before dates its minute to the second.
    times = [one.line.time for one in findings if one.line and one.usual == 0]
    near = [time for time in times if abs(time - onset) < MINUTE]
    return float(min(near if findings[0].line and near else [onset, *near]))


def _foot_of_climb(clue: Clue, series: Series) -> float:
    """A rate that takes several readings to arrive is an average, and lags its cause."""
    if series.kind != "metric" or clue.topic in STATES or is_level(clue.source):
        return np.inf
    times, scaled = np.array(series.times), (np.array(series.values) - clue.usual) / clue.height
    top = foot = int(np.argmax((times >= clue.onset) & (scaled >= 0.8)))
    while foot and scaled[foot - 1] <= scaled[foot] and times[top] - times[foot] < 5 * MINUTE:
        foot -= 1
    climb = scaled[foot:top]
    on_the_way = int((climb > scaled[foot] + 0.15 * (scaled[top] - scaled[foot])).sum())
    if on_the_way < 2:
        return np.inf
    return float(times[top - on_the_way - 1] // MINUTE * MINUTE)
