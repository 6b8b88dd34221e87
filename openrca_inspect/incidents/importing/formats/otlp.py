"""Spans, metrics and logs in OTLP JSON.

Exports run to gigabytes, so messages are only gathered here, and read a column at a time.
"""

import base64
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from operator import attrgetter

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from openrca_inspect.incidents.importing.documents import Document, each_decoded
from openrca_inspect.incidents.importing.fields import LEVELS, as_json, level_of
from openrca_inspect.incidents.importing.formats import buckets, span_details
from openrca_inspect.incidents.importing.formats.otlp_messages import (
    Attribute,
    Metric,
    Point,
    Record,
    ScopeIdentity,
    Span,
    export_in,
    labels_of,
    text_in,
    text_of,
)
from openrca_inspect.incidents.importing.intake import Intake, Kind
from openrca_inspect.incidents.importing.labels import OTLP_SCOPE, origin_of

KEYS = {"resourceSpans", "resourceMetrics", "resourceLogs", "batches"}
_DELTA = frozenset((1, "1", "AGGREGATION_TEMPORALITY_DELTA"))
_ERROR = frozenset((2, "2", "STATUS_CODE_ERROR", "ERROR"))
_SERVER = frozenset((2, "2", "SPAN_KIND_SERVER", "SERVER"))
_NO_RECORDED_VALUE = 1
# A collector that reports on others names them on each point.
_ON_POINTS = ("service.name", "service_name", "k8s.pod.name", "k8s.node.name", "pod", "node")
_SCOPES_ON_POINTS = ("k8s.namespace.name", "service.namespace", "k8s.cluster.name", "namespace")
# Few, so that they are still in the processor's cache when their columns are read.
_GATHERED = 4000
_Pairs = tuple[tuple[str, bytes], ...]
"""Attributes' keys, each with its value as JSON."""


class _Source:
    """A resource. Its `series` are by a metric's scope, name and kind and a point's attributes."""

    def __init__(self, resource: bytes, intake: Intake) -> None:
        self._intake, self._labels = intake, labels_of(resource)
        self.is_named = any(origin_of(self._labels, intake.options.component))
        self.origin = intake.origin(self._labels) if self.is_named else None
        self.series: dict[tuple[ScopeIdentity, str, Kind, bytes], int] = {}
        self.version = span_details.version_in(self._labels)

    def origin_with(self, labels: dict[str, str]) -> int:
        wanted = (*_ON_POINTS, self._intake.options.component)
        own = {key: text for key, text in labels.items() if key in wanted or not self.is_named}
        if own:
            own |= {key: labels[key] for key in _SCOPES_ON_POINTS if key in labels}
        return self._intake.origin(self._labels | own)

    def new_series(
        self, scope: ScopeIdentity, name: str, kind: Kind, attributes: bytes, **more: str
    ) -> int:
        labels, intake = labels_of(attributes) | more, self._intake
        origin, name = self.origin_with(labels), name or intake.unnamed_kpi()
        library = labels_of(scope[2]) | {"name": scope[0], "version": scope[1]}
        incidental = self._labels | {
            OTLP_SCOPE + key: text for key, text in library.items() if text
        }
        return intake.series(origin, name, kind, labels, sorted(incidental.items()))


class _Gathering:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self.spans: list[Span] = []
        self.span_origins: list[int] = []
        self.versions: list[str] = []
        self.records: list[Record] = []
        self.record_origins: list[int] = []
        self.points: list[Point] = []
        self.series: list[int] = []

    def add_records(self, records: Sequence[Record], source: _Source) -> None:
        self.records += records
        if source.origin is None:
            described = (labels_of(bytes(record.attributes)) for record in records)
            self.record_origins += map(source.origin_with, described)
        else:
            self.record_origins += [source.origin] * len(records)

    def add_metrics(self, metrics: Sequence[Metric], scope: ScopeIdentity, source: _Source) -> None:
        known = source.series
        kind: Kind
        for metric in metrics:
            counts = metric.histogram or metric.exponential_histogram or metric.summary
            if (data := counts or metric.sum or metric.gauge) is None:
                self._intake.skip("metrics of no known type", example=metric.name)
                continue
            if data.aggregation_temporality in _DELTA:
                kind = "delta"
            else:
                kind = "counter" if counts or data.is_monotonic else "gauge"
            self.points += data.data_points
            for point in data.data_points:
                key = scope, metric.name, kind, bytes(point.attributes)
                if (number := known.get(key)) is None:
                    number = known[key] = source.new_series(*key)
                self.series.append(number)
                if counts:
                    point.as_double = point.count
                    # Protobuf leaves out a summary's sum when it is zero.
                    if point.sum is None and (metric.summary or not point.count):
                        point.sum = 0
                    if point.quantile_values:
                        self._add_quantiles(scope, metric.name, point, source)

    def _add_quantiles(
        self, scope: ScopeIdentity, name: str, point: Point, source: _Source
    ) -> None:
        attributes = bytes(point.attributes)
        for quantile in point.quantile_values:
            share = f"{quantile.quantile:g}"
            key: tuple[ScopeIdentity, str, Kind, bytes] = (
                scope,
                name,
                "gauge",
                attributes + share.encode(),
            )
            if key not in source.series:
                source.series[key] = source.new_series(
                    scope, name, "gauge", attributes, quantile=share
                )
            value = None if point.flags & _NO_RECORDED_VALUE else quantile.value
            self._intake.add("metrics", point.time_unix_nano, source.series[key], value, None, None)

    def flush(self) -> None:
        if self.spans:
            _add_spans(self.spans, self.span_origins, self.versions, self._intake)
        if self.records:
            _add_records(self.records, self.record_origins, self._intake)
        if self.points:
            _add_points(self.points, self.series, self._intake)


def read(documents: Iterable[Document], intake: Intake) -> None:
    @lru_cache(maxsize=4096)
    def source_of(resource: bytes) -> _Source:
        return _Source(resource, intake)

    gathering = _Gathering(intake)
    for answer in each_decoded(documents, export_in, intake):
        if answer.is_partial:
            intake.skip("the rest of traces that Tempo marks PARTIAL", example=answer.message or "")
        export = answer.content
        groups = export.resource_spans + export.resource_metrics + export.resource_logs
        if not (groups := groups or export.batches):
            intake.skip("objects with no OTLP in them")
        for group in groups:
            source = source_of(bytes(group.resource))
            scopes = (group.scope_spans + group.scope_metrics + group.scope_logs) or (
                group.instrumentation_library_spans
                + group.instrumentation_library_metrics
                + group.instrumentation_library_logs
            )
            if not scopes:
                intake.skip("resources with no spans, metrics or logs in them")
            for scope in scopes:
                if scope.spans:
                    gathering.spans += scope.spans
                    origin = source.origin_with({}) if source.origin is None else source.origin
                    gathering.span_origins += [origin] * len(scope.spans)
                    gathering.versions += [source.version] * len(scope.spans)
                elif scope.metrics:
                    gathering.add_metrics(scope.metrics, scope.identity, source)
                else:
                    gathering.add_records(scope.log_records or scope.logs, source)
        if len(gathering.spans) + len(gathering.records) + len(gathering.points) >= _GATHERED:
            gathering.flush()
            gathering = _Gathering(intake)
    gathering.flush()


def _integers(messages: Sequence[object], field: str) -> NDArray[np.int64]:
    return np.fromiter(map(attrgetter(field), messages), np.int64, len(messages))


def _add_spans(spans: list[Span], origins: list[int], versions: list[str], intake: Intake) -> None:
    failed = [span.status is not None and span.status.code in _ERROR for span in spans]
    codes, peers, own_versions, messages = zip(*map(_details, spans, failed), strict=True)
    start, end = _integers(spans, "start_time_unix_nano"), _integers(spans, "end_time_unix_nano")
    intake.add_columns(
        "spans",
        time=start,
        origin=origins,
        trace_id=_hexadecimal([span.trace_id for span in spans]),
        span_id=_hexadecimal([span.span_id for span in spans]),
        parent_id=_hexadecimal([span.parent_span_id for span in spans]),
        operation=[span.name for span in spans],
        duration=pa.array(end - start, mask=end < start),
        failed=failed,
        is_server=[span.kind in _SERVER for span in spans],
        code=codes,
        peer=peers,
        version=[own or version for own, version in zip(own_versions, versions, strict=True)],
        message=messages,
    )


def _details(span: Span, failed: bool) -> span_details.Details:
    said = span.status.message if failed and span.status else ""
    attributes = _wanted(span.attributes, span_details.WANTED)
    events = tuple([_wanted(event.attributes, span_details.THROWN) for event in span.events])
    return _details_of(attributes, span.kind in _SERVER, said, events)


@lru_cache(maxsize=1024)
def _details_of(
    attributes: _Pairs, is_server: bool, said: str, events: tuple[_Pairs, ...]
) -> span_details.Details:
    """Most spans say the same as many others."""
    return span_details.details_of(_texts(attributes), is_server, said, [*map(_texts, events)])


def _wanted(attributes: Iterable[Attribute], keys: Collection[str]) -> _Pairs:
    return tuple([(pair.key, bytes(pair.value)) for pair in attributes if pair.key in keys])


def _texts(pairs: _Pairs) -> dict[str, str]:
    return {key: text_in(value) for key, value in pairs}


def _hexadecimal(written: list[str]) -> pa.Array:
    """Tempo writes ids in base64, where 8 or 16 bytes always end in padding."""

    def converted(text: str) -> str:
        with suppress(ValueError):
            return base64.b64decode(text, "-_").hex() if text.endswith("=") else text
        return text

    ids = pa.array(written, pa.string())
    if pc.any(pc.ends_with(ids, "=")).as_py():
        ids = pa.array(map(converted, written), pa.string())
    return pc.ascii_lower(ids)


def _add_points(points: list[Point], series: list[int], intake: Intake) -> None:
    found = [*map(buckets.of_otlp, points)]
    intake.add_columns(
        "metrics",
        time=_integers(points, "time_unix_nano"),
        series=series,
        value=pa.array(
            [point.as_int if point.as_double is None else point.as_double for point in points],
            pa.float64(),
            mask=np.array([point.flags & _NO_RECORDED_VALUE for point in points], bool),
        ),
        start=_integers(points, "start_time_unix_nano"),
        total=[point.sum for point in points],
        **buckets.columns(found),
    )


def _add_records(records: list[Record], origins: list[int], intake: Intake) -> None:
    texts, fields = zip(*map(_entry, records), strict=True)
    intake.add_columns(
        "logs",
        time=[record.time_unix_nano or record.observed_time_unix_nano for record in records],
        origin=origins,
        level=[*map(_level_of, records, texts)],
        text=texts,
        fields=fields,
    )


def _entry(record: Record) -> tuple[str, str | None]:
    """Its body and what was thrown, or for an event its name and attributes; and its fields."""
    body = record.body
    text = body.get("stringValue") if type(body) is dict else None
    if type(text) is not str:
        text = text_of(body)
    if text:
        thrown, fields = _thrown_and_fields(bytes(record.attributes))
        return text + thrown, fields
    labels = labels_of(bytes(record.attributes))
    parts = [record.event_name, msgspec.json.encode(labels).decode() if labels else ""]
    return " ".join(filter(None, parts)), _thrown_and_fields(bytes(record.attributes))[1]


@lru_cache(maxsize=4096)
def _thrown_and_fields(attributes: bytes) -> tuple[str, str | None]:
    labels = labels_of(attributes)
    kind, message, stack = (
        labels.pop(f"exception.{part}", "") for part in ("type", "message", "stacktrace")
    )
    thrown = "".join(f" {part}" for part in (kind, message) if part)
    thrown += f"\n{stack.rstrip()}" if stack else ""
    return thrown, as_json(labels)


def _level_of(record: Record, text: str) -> str:
    """The number decides. The logger's own word stays only where it says the same."""
    level, written = _level(record.severity_number), record.severity_text
    if not level:
        return level_of(written, text)
    return written if written.upper().startswith(level) else level


@lru_cache(maxsize=128)
def _level(number: int | str) -> str:
    if isinstance(number, str) and not (number.isdecimal() and len(number) < 3):
        return number.removeprefix("SEVERITY_NUMBER_").rstrip("234").replace("UNSPECIFIED", "")
    return LEVELS[(int(number) - 1) // 4] if 1 <= int(number) <= 24 else ""
