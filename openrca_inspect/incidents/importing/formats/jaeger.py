"""Jaeger's JSON: what its UI downloads and its query API returns, or bare traces or spans."""

from collections.abc import Iterable
from typing import Any

from msgspec import Raw, Struct, field

from openrca_inspect.incidents.importing.documents import Document, decoded, fields_of
from openrca_inspect.incidents.importing.formats.span_details import details_of, version_in
from openrca_inspect.incidents.importing.intake import Intake, nanoseconds

_FAILED = {("error", "true"), ("otel.status_code", "error")}


class _Tag(Struct, gc=False):
    key: str = ""
    value: Any = None


class _Process(Struct, rename="camel", gc=False):
    service_name: str = ""
    tags: list[_Tag] | None = None


class _Reference(Struct, gc=False):
    kind: str = field(default="CHILD_OF", name="refType")
    trace_id: str = field(default="", name="traceID")
    span_id: str = field(default="", name="spanID")


class _Log(Struct, gc=False):
    fields: list[_Tag] | None = None


class _Span(Struct, rename="camel", gc=False):
    trace_id: str = field(default="", name="traceID")
    span_id: str = field(default="", name="spanID")
    parent_id: str | None = field(default=None, name="parentSpanID")
    process_id: str | None = field(default=None, name="processID")
    process: _Process | None = None
    operation_name: str = ""
    references: list[_Reference] | None = None
    start_time: int | float | None = None
    duration: int | float | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None


class _Trace(Struct, gc=False):
    spans: list[_Span]
    processes: dict[str, _Process] | None = None


class _Response(Struct):
    data: list[Raw] | None = None
    errors: Any = None
    span_id: str | None = field(default=None, name="spanID")


def read(documents: Iterable[Document], intake: Intake) -> None:
    for document in documents:
        for response in decoded([document], _Response, intake):
            if response.errors:
                intake.note(f"Jaeger reported: {str(response.errors)[:200]}")
            if response.span_id is not None:
                _add(_Trace([*decoded([document], _Span, intake)]), intake)
                continue
            is_bare = not response.data and "data" not in fields_of(document)
            traces: Iterable[Document] = [document] if is_bare else response.data or []
            for trace in decoded(traces, _Trace, intake):
                _add(trace, intake)


def _add(trace: _Trace, intake: Intake) -> None:
    def describe(process: _Process) -> tuple[int, str]:
        labels = _texts(process.tags)
        return intake.origin(labels | {"service.name": process.service_name}), version_in(labels)

    processes = {name: describe(process) for name, process in (trace.processes or {}).items()}
    for span in trace.spans:
        tags = _texts(span.tags)
        failed = any(tags.get(key, "").lower() == value for key, value in _FAILED)
        is_server = tags.get("span.kind", "").lower() == "server"
        said = tags.get("otel.status_description", "") if failed else ""
        details = details_of(tags, is_server, said, [_texts(log.fields) for log in span.logs or ()])
        # A reference to another trace is a link, and CHILD_OF comes before FOLLOWS_FROM.
        own = "", span.trace_id.lstrip("0")
        same = (ref for ref in span.references or () if ref.trace_id.lstrip("0") in own)
        parent = min(same, key=lambda ref: ref.kind != "CHILD_OF", default=None)
        known = None if span.process else processes.get(span.process_id or "")
        origin, version = known or describe(span.process or _Process())
        intake.add(
            "spans",
            nanoseconds(span.start_time, 1000),
            origin,
            span.trace_id.lower(),
            span.span_id.lower(),
            (parent.span_id if parent else span.parent_id or "").lower(),
            span.operation_name,
            nanoseconds(span.duration, 1000),
            failed,
            is_server,
            *details._replace(version=details.version or version),
        )


def _texts(tags: list[_Tag] | None) -> dict[str, str]:
    return {tag.key: str(tag.value) for tag in tags or () if tag.value is not None}
