"""Which fields of a log entry hold a request's status and duration, and in which unit."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from openrca_inspect.incidents.drafting.from_tables import duration_unit_in
from openrca_inspect.incidents.importing.labels import fold
from openrca_inspect.incidents.importing.options import Options

# Of folded names, likeliest first. An upstream's status or time is not the component's own.
_GROUP = r"(?:http|req|request|res|resp|response|event|context|data|meta|metadata|server)*"
_STATUS = [
    re.compile(rf"{_GROUP}(?:downstream|elb|sc)?status(?:code)?"),
    re.compile(r"(?:http|res|resp|response|httpresponse)code"),
]
_LENGTH = re.compile(
    rf"{_GROUP}(?P<name>duration|latency|elapsed(?:time)?|took|timetaken|requesttime|responsetime"
    r"|processingtime|processtime|dur|rt|time(?=..))(?:in)?"
    r"(?P<unit>[nuμm]?s|(?:nano|micro|milli|[um])?(?:s|secs?|seconds)|human)?"
)
_USUAL_UNITS = {
    "request_time": "s",  # nginx
    "rt": "s",
    "responseTime": "ms",  # pino, Fastify and Express
    "meta.responseTime": "ms",
    "event.duration": "ns",  # Elastic Common Schema
}
UNITS_BESIDE = {
    "duration": {"response_flags": "ms", "request.proto": "s", "http.status_code": "ns"},
    "Duration": {"DownstreamStatus": "ns"},
    "Elapsed": {"RequestPath": "ms"},
    "latency": {"latency_human": "ns"},
}
"""Envoy, Caddy, Datadog, Traefik, Serilog and Echo name no unit. Another field gives them away."""
_REQUEST_PARTS = [
    re.compile(rf"{_GROUP}(?:{names})") for names in ("method|verb", "request|path|uri|url|route")
]


def status_keys(keys: Iterable[str]) -> list[str]:
    """Likeliest first."""
    names = sorted(keys)
    found = [key for pattern in _STATUS for key in names if pattern.fullmatch(fold(key))]
    return [*found, "code"] if "code" in names and "method" in names else found


def duration_keys(keys: Iterable[str]) -> dict[str, str | None]:
    """Each with the unit that its name gives. Those that have one come first."""
    units = {}
    for key in sorted(keys):
        found = _LENGTH.fullmatch(fold(key))
        if found:
            units[key] = duration_unit_in(found["unit"] or "") or _USUAL_UNITS.get(key)
    return dict(sorted(units.items(), key=lambda pair: pair[1] is None))


@lru_cache(maxsize=1024)
def request_keys(keys: tuple[str, ...]) -> list[str]:
    """Those of the method, the path and the status, or none unless they make a request."""
    method, path = (
        [key for key in sorted(keys) if pattern.fullmatch(fold(key))] for pattern in _REQUEST_PARTS
    )
    status = status_keys(keys)
    return [*method[:1], path[0], status[0]] if path and status else []


def apply_flags(fields: dict[str, Any], options: Options) -> None:
    """Repeat what the flags point at under names that need no flag, for later imports to find."""
    status = options.columns.get("status")
    if status in fields:
        fields["http.status_code"] = fields[status]
    duration = options.columns.get("duration") or _bare_duration(tuple(fields))
    if duration in fields:
        unit = duration_unit_in(duration) if not options.duration_unit else options.duration_unit
        fields[f"duration_{unit}" if unit else "duration"] = fields[duration]


@lru_cache(maxsize=1024)
def _bare_duration(keys: tuple[str, ...]) -> str:
    units = duration_keys(keys)
    return "" if any(units.values()) else next(iter(units), "")
