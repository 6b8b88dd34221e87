"""OTLP's messages, and the envelopes that Tempo and Jaeger's API put around them.

Only the fields that are used are declared. The decoder passes over the others without building
them, which is why this is faster than parsing alone.
"""

import re
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from openrca_inspect.incidents.importing.documents import Document

_NOTHING = Raw(b"null")
_Time = Annotated[int, Meta(ge=0, le=2**63 - 1)]
ScopeIdentity = tuple[str, str, bytes]
"""Its name, version and attributes."""


class _Message(Struct, rename="camel", gc=False):
    pass


class _Status(_Message):
    code: int | str = 0
    message: str = ""


class Attribute(_Message):
    key: str = ""
    value: Raw = _NOTHING


class _SpanEvent(_Message):
    attributes: tuple[Attribute, ...] = ()


class Span(_Message):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str = ""
    name: str = ""
    kind: int | str = 0
    start_time_unix_nano: _Time = 0
    end_time_unix_nano: _Time = 0
    status: _Status | None = None
    attributes: tuple[Attribute, ...] = ()
    events: tuple[_SpanEvent, ...] = ()


class Record(_Message):
    time_unix_nano: _Time = 0
    observed_time_unix_nano: _Time = 0
    severity_number: int | str = 0
    severity_text: str = ""
    event_name: str = ""
    body: Any = None
    attributes: Raw = _NOTHING


class _Quantile(_Message):
    quantile: float = 0
    value: float | None = 0


class Buckets(_Message):
    offset: Annotated[int, Meta(ge=-(2**31), lt=2**31)] = 0
    bucket_counts: tuple[float, ...] = ()


class Point(_Message):
    time_unix_nano: _Time = 0
    start_time_unix_nano: _Time = 0
    attributes: Raw = _NOTHING
    flags: int = 0
    # The decoder also takes numbers that are written as text, NaN among them.
    as_double: float | None = None
    as_int: float | None = None
    count: float = 0
    sum: float | None = None
    quantile_values: tuple[_Quantile, ...] = ()
    bucket_counts: tuple[float, ...] = ()
    explicit_bounds: tuple[float, ...] = ()
    scale: int = 0
    zero_count: float = 0
    positive: Buckets | None = None
    negative: Buckets | None = None


class _Data(_Message):
    data_points: tuple[Point, ...] = ()
    aggregation_temporality: int | str = 0
    is_monotonic: bool = False


class Metric(_Message):
    name: str = ""
    gauge: _Data | None = None
    sum: _Data | None = None
    histogram: _Data | None = None
    exponential_histogram: _Data | None = None
    summary: _Data | None = None


class _Library(_Message):
    name: str = ""
    version: str = ""
    attributes: Raw = _NOTHING


class _Scope(_Message):
    scope: _Library | None = None
    instrumentation_library: _Library | None = None
    spans: tuple[Span, ...] = ()
    metrics: tuple[Metric, ...] = ()
    log_records: tuple[Record, ...] = ()
    logs: tuple[Record, ...] = ()
    """Their name before version 0.12."""

    @property
    def identity(self) -> ScopeIdentity:
        library = self.scope or self.instrumentation_library or _Library()
        return library.name, library.version, bytes(library.attributes)


class Resource(_Message):
    resource: Raw = _NOTHING
    scope_spans: tuple[_Scope, ...] = ()
    scope_metrics: tuple[_Scope, ...] = ()
    scope_logs: tuple[_Scope, ...] = ()
    # Their names before version 0.15, which Grafana's downloads still use.
    instrumentation_library_spans: tuple[_Scope, ...] = ()
    instrumentation_library_metrics: tuple[_Scope, ...] = ()
    instrumentation_library_logs: tuple[_Scope, ...] = ()


class Export(_Message):
    resource_spans: tuple[Resource, ...] = ()
    resource_metrics: tuple[Resource, ...] = ()
    resource_logs: tuple[Resource, ...] = ()
    batches: tuple[Resource, ...] = ()
    trace: "Export | None" = None
    result: "Export | None" = None
    status: Any = None
    message: Any = None

    @property
    def content(self) -> "Export":
        """Without any envelope."""
        return self.trace or self.result or self

    @property
    def is_partial(self) -> bool:
        """Tempo cuts a trace that is over its limit."""
        return self.status in ("PARTIAL", 1)


_decode = msgspec.json.Decoder(Export, strict=False).decode


def export_in(document: Document) -> Export:
    """Protobuf's JSON allows more than OTLP's does. That is rare, and takes a slower way."""
    try:
        export = _decode(document)
        found = export.content
        if found.resource_spans or found.resource_metrics or found.resource_logs or found.batches:
            return export
    except msgspec.ValidationError:
        pass
    return _decode(msgspec.json.encode(_canonical(msgspec.json.decode(document))))


def _canonical(value: Any) -> Any:
    """With names in camel case, no nulls, and times as whole numbers."""
    if isinstance(value, list):
        return [*map(_canonical, value)]
    if not isinstance(value, dict):
        return int(value) if isinstance(value, float) and 2**53 <= value < 2**63 else value
    if isinstance(value.get("low"), int) and isinstance(value.get("high"), int):
        # JavaScript's SDK has written 64 bits as two halves.
        return value["high"] << 32 | value["low"] & 0xFFFFFFFF
    return {camel_case(key): _canonical(item) for key, item in value.items() if item is not None}


@lru_cache(maxsize=1024)
def camel_case(key: str) -> str:
    return re.sub(r"_([a-z])", lambda letter: letter[1].upper(), key)


def labels_of(raw: bytes) -> dict[str, str]:
    """Those of a resource, or of a list of attributes."""
    found = msgspec.json.decode(raw.decode(errors="replace"))
    pairs = _pairs(found.get("attributes") if isinstance(found, dict) else found)
    return {key: _text(value) for key, value in pairs.items()}


@lru_cache(maxsize=4096)
def text_in(raw: bytes) -> str:
    """That of an attribute's value."""
    return text_of(msgspec.json.decode(raw.decode(errors="replace")))


def text_of(any_value: Any) -> str:
    """What is no string is written as JSON."""
    return _text(_value(any_value))


def _pairs(listed: Any) -> dict[str, Any]:
    pairs = (pair for pair in listed if isinstance(pair, dict)) if isinstance(listed, list) else ()
    return {str(pair.get("key")): _value(pair.get("value")) for pair in pairs}


def _value(wrapped: Any) -> Any:
    match wrapped:
        case {"kvlistValue": dict(inner)}:
            return _pairs(inner.get("values"))
        case {"arrayValue": {"values": list(items)}}:
            return [*map(_value, items)]
        case dict():
            return _value(next((value for value in wrapped.values() if value is not None), None))
    return wrapped


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return msgspec.json.encode(value).decode()
