"""Kubernetes' events of both API groups, as kubectl and the API list or watch them."""

import re
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Raw, Struct

from openrca_inspect.incidents.importing.documents import Document, decoded, fields_of
from openrca_inspect.incidents.importing.formats.events import Event, add_events
from openrca_inspect.incidents.importing.intake import Intake
from openrca_inspect.incidents.importing.labels import EXACT, origin_of
from openrca_inspect.incidents.importing.options import NotTelemetry

_SUBJECTS = {"involvedObject", "regarding"}
_LABELS = {"pod": "pod", "node": "node"}
# What a Deployment and a CronJob add to their own names.
_GENERATED = {"replicaset": re.compile(r"-[0-9a-z]{5,10}$"), "job": re.compile(r"-\d{8,10}$")}


class _Object(Struct, rename="camel"):
    kind: str = ""
    name: str = ""
    namespace: str = ""
    creation_timestamp: str | None = None


class _Repeats(Struct, rename="camel"):
    count: int = 1
    last_observed_time: str | None = None


class _Event(Struct, rename="camel"):
    """Or a list of them, or a watch's notice of one."""

    items: list[Raw] | None = None
    object: "_Event | None" = None
    metadata: _Object | None = None
    involved_object: _Object | None = None
    regarding: _Object | None = None
    type: str | None = None
    reason: str | None = None
    message: str | None = None
    note: str | None = None
    count: int | None = None
    deprecated_count: int | None = None
    series: _Repeats | None = None
    event_time: str | None = None
    first_timestamp: str | None = None
    last_timestamp: str | None = None
    deprecated_first_timestamp: str | None = None
    deprecated_last_timestamp: str | None = None


def is_answer(fields: Mapping[str, Raw]) -> bool:
    if {"apiVersion", "items"} <= fields.keys():
        return True
    event = fields_of(fields["object"]) if "object" in fields else fields
    return any("kind" in fields_of(event[key]) for key in _SUBJECTS & event.keys())


def read(documents: Iterable[Document], intake: Intake) -> None:
    add_events(intake, _events(decoded(documents, _Event, intake), intake))
    if not intake.account.read["events"]:
        raise NotTelemetry("It has no events. Export them with `kubectl get events -o json`.")


def object_labels(kind: str, name: str) -> dict[str, str]:
    """Those that a metric of the object would have."""
    if generated := _GENERATED.get(kind.lower()):
        name = generated.sub("", name)
    labels = {_LABELS.get(kind.lower(), "service"): name}
    # An exporter's metrics are about others, but its events are its own.
    return labels if any(origin_of(labels, None)) else {EXACT: name}


def _events(found: Iterable[_Event], intake: Intake) -> Iterator[Event]:
    for item in found:
        if item.items is not None:
            yield from _events(decoded(item.items, _Event, intake), intake)
        elif item.object:
            yield from _events([item.object], intake)
        elif subject := item.involved_object or item.regarding:
            yield from _occurrences(item, subject)
        else:
            intake.skip("objects that are no events")


def _occurrences(event: _Event, subject: _Object) -> Iterator[Event]:
    """Of one that repeats, Kubernetes keeps only the first time and the last."""
    metadata, repeats = event.metadata or _Object(), event.series or _Repeats()
    labels = object_labels(subject.kind, subject.name)
    labels["namespace"] = subject.namespace or metadata.namespace
    words = [event.type, event.reason, "on", subject.kind, subject.name]
    text = f"{' '.join(filter(None, words))}: {event.message or event.note or ''}".rstrip(": \n")
    last = repeats.last_observed_time or event.last_timestamp or event.deprecated_last_timestamp
    first = event.first_timestamp or event.deprecated_first_timestamp or event.event_time
    first = first or last or metadata.creation_timestamp or ""
    yield Event(first, labels, "kubernetes", text)
    count = max(repeats.count, event.count or 1, event.deprecated_count or 1)
    if count > 1 and last and last != first:
        yield Event(last, labels, "kubernetes", f"{text} ({count:,} times since {first})")
