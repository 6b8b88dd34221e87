"""Onsets, deploys and alerts in the order in which they happened."""

from collections import defaultdict
from dataclasses import dataclass

from openrca_inspect.evidence.diagnosis import Event, Suspect
from openrca_inspect.evidence.plain_text import chance, clipped
from openrca_inspect.incidents.rendering.overview import (
    EVENT_LENGTH,
    Overview,
    deploy_of,
    end_of,
    reason_of,
)
from openrca_inspect.plurals_and_lists import counted

MOST_EVENTS = 15
_MOST_VICTIMS = 8


@dataclass(frozen=True)
class Moment:
    time: float
    end: float
    kind: str
    """`cause`, `suspect` or `victim` for an onset, and else the kind of the event."""
    component: str
    text: str


@dataclass(frozen=True)
class Timeline:
    moments: list[Moment]
    note: str
    """Sentences on a misleading order and on the events that are left out, if there are any."""


def timeline(overview: Overview) -> Timeline:
    repeats: dict[tuple[str, str, str], list[Event]] = defaultdict(list)
    for event in overview.diagnosis.events:
        # Each deploy is news, even with the words of an earlier one.
        text = f"{event.time}{event.text}" if event.kind == "deploy" else event.text
        repeats[event.component, event.kind, text].append(event)
    ordered = sorted(repeats.values(), key=lambda events: _remoteness(events, overview))
    moments = [_of_events(events, overview) for events in ordered[:MOST_EVENTS]]
    moments += _onsets(overview)
    moments.sort(key=lambda moment: moment.time)
    more = sum(map(len, ordered[MOST_EVENTS:]))
    notes = []
    if _seems_out_of_order(overview):
        notes.append("Times are known only to a minute or so, and close rows may be out of order.")
    if more:
        notes.append(f"Left out: {counted(more, 'more event')}, which --format json lists.")
    return Timeline(moments, " ".join(notes))


def _seems_out_of_order(overview: Overview) -> bool:
    """Whether a victim stands before its cause, or a cause before the deploy that it is tied to."""
    for suspect in overview.diagnosis.suspects:
        cause = overview.cause_of(suspect)
        if cause and suspect.time < cause.time:
            return True
    for cause in overview.blamed:
        deploy = deploy_of(cause)
        if deploy and deploy.time > cause.time.timestamp():
            return True
    return False


def _onsets(overview: Overview) -> list[Moment]:
    kind = "cause" if overview.diagnosis.stands_out else "suspect"
    causes = [_onset(suspect, kind) for suspect in overview.blamed]
    victims: dict[tuple[str, str], Moment] = {}
    for suspect in overview.diagnosis.suspects:
        cause = overview.cause_of(suspect)
        if cause:
            text = overview.what_happened(suspect)
            moment = Moment(
                suspect.time.timestamp(), end_of(suspect), "victim", suspect.component, text
            )
            victims.setdefault((suspect.component, cause.component), moment)
    rivals = [
        _onset(suspect, "suspect")
        for suspect in overview.shown[len(causes) :]
        if causes and not overview.is_faint(suspect) and not overview.cause_of(suspect)
    ]
    return [*causes, *list(victims.values())[:_MOST_VICTIMS], *rivals]


def _onset(suspect: Suspect, kind: str) -> Moment:
    text = f"{reason_of(suspect)} ({chance(suspect.confidence)})"
    return Moment(suspect.time.timestamp(), end_of(suspect), kind, suspect.component, text)


def _of_events(events: list[Event], overview: Overview) -> Moment:
    first, last = events[0], events[-1]
    text = clipped(first.text, EVENT_LENGTH)
    if len(events) > 1:
        text += f" ({len(events)} times, until {overview.clock(last.time)})"
    return Moment(first.time, last.time, first.kind, first.component, text)


def _remoteness(events: list[Event], overview: Overview) -> tuple[bool, bool, float]:
    """The blamed suspects' own come first, then deploys and alerts, the nearest to an onset."""
    first = events[0]
    is_own = any(first in suspect.events for suspect in overview.blamed)
    onsets = [suspect.time for suspect in overview.blamed] or [overview.diagnosis.start]
    distance = min(abs(first.time - onset.timestamp()) for onset in onsets)
    return not is_own, first.kind not in ("deploy", "alert"), distance
