"""Zipkin's v2 JSON: a list of spans, or of traces."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from openrca_inspect.incidents.importing.documents import Document, decoded
from openrca_inspect.incidents.importing.formats.span_details import Details, details_of
from openrca_inspect.incidents.importing.intake import BATCH, Intake, nanoseconds
from openrca_inspect.incidents.importing.options import Unreadable

# Where OpenTelemetry's exporter puts a resource's attributes.
_PLACES = (
    *("k8s.pod.name", "k8s.node.name", "k8s.namespace.name", "k8s.cluster.name"),
    *("service.namespace", "deployment.environment", "deployment.environment.name"),
)
_FLAGS = ("true", "false")
_INNERMOST = re.compile(r'\{(?:"(?:[^"\\]|\\.)*+"|[^"{}])*+\}')


class _Endpoint(Struct, rename="camel", frozen=True, gc=False):
    service_name: str | None = None
    ipv4: str | None = None
    ipv6: str | None = None

    @property
    def name(self) -> str:
        return self.service_name or self.ipv4 or self.ipv6 or ""


class _Annotation(Struct, gc=False):
    timestamp: int | float = 0
    value: str = ""


class _Span(Struct, rename="camel", gc=False):
    trace_id: str
    id: str
    parent_id: str | None = None
    name: str | None = None
    kind: str | None = None
    shared: bool | None = None
    timestamp: int | float | None = None
    duration: int | float | None = None
    local_endpoint: _Endpoint | None = None
    remote_endpoint: _Endpoint | None = None
    annotations: list[_Annotation] | None = None
    tags: dict[str, Any] | None = None
    binary_annotations: Any = None

    @property
    def service(self) -> str:
        return (self.local_endpoint or _Endpoint()).name

    @property
    def is_server(self) -> bool:
        return bool(self.shared) or self.kind == "SERVER"


def read(documents: Iterable[Document], intake: Intake) -> None:
    @cache
    def origin(service: str, *places: str) -> int:
        return intake.origin({"service.name": service, **dict(zip(_PLACES, places, strict=True))})

    spans = decoded(documents, _Span, intake)
    while batch := list(islice(spans, BATCH)):
        for span in _joined(batch, intake):
            tags, marks = span.tags or {}, [mark.timestamp for mark in span.annotations or ()]
            intake.add(
                "spans",
                nanoseconds(span.timestamp or min(marks, default=None), 1000),
                origin(span.service, *(str(tags.get(place, "")) for place in _PLACES)),
                span.trace_id.lower(),
                span.id.lower(),
                (span.parent_id or "").lower(),
                span.name or "",
                nanoseconds(span.duration, 1000),
                # The tag marks an error even when it is empty.
                tags.get("error", "false") not in ("false", False),
                span.is_server,
                *_details(span),
            )


def _details(span: _Span) -> Details:
    tags = {key: str(value) for key, value in (span.tags or {}).items()}
    remote = span.remote_endpoint or _Endpoint()
    if remote.name and span.kind != "CONSUMER":
        tags.setdefault("peer.service" if remote.service_name else "peer.address", remote.name)
    said = tags.get("error", "")
    events = [_exception_in(mark.value) for mark in span.annotations or ()]
    return details_of(tags, span.is_server, "" if said.lower() in _FLAGS else said, events)


def _exception_in(annotation: str) -> dict[str, str]:
    """OpenTelemetry's exporters write an event's attributes as JSON, after its name or under it."""
    if "exception." in annotation and (found := _INNERMOST.search(annotation)):
        with suppress(msgspec.DecodeError):
            return {key: str(value) for key, value in msgspec.json.decode(found[0]).items()}
    return {}


def _joined(spans: list[_Span], intake: Intake) -> list[_Span]:
    """What is learnt of a span after it was sent comes as a further part, with no timestamp."""
    timed: dict[tuple[str, str, str], list[_Span]] = {}
    for span in spans:
        if span.binary_annotations is not None:
            raise Unreadable("It is in Zipkin's v1 format. Export it from /api/v2 instead.")
        if span.timestamp:
            timed.setdefault((span.trace_id, span.id, span.service), []).append(span)
    kept = []
    for part in spans:
        sides = [] if part.timestamp else timed.get((part.trace_id, part.id, part.service), [])
        whole = next((s for s in sides if not part.kind or s.is_server == part.is_server), None)
        if whole is None:
            kept.append(part)
            continue
        whole.name, whole.parent_id = whole.name or part.name, whole.parent_id or part.parent_id
        whole.duration = whole.duration or part.duration
        whole.remote_endpoint = whole.remote_endpoint or part.remote_endpoint
        whole.annotations = [*(whole.annotations or ()), *(part.annotations or ())]
        whole.tags = (part.tags or {}) | (whole.tags or {})
        intake.account.read["spans"] += 1
        intake.skip("late parts of spans, which were joined to them")
    return kept
