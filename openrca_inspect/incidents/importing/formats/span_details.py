"""What a span's attributes and events say of its outcome, its peer and its program's version."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

# OpenTelemetry's names, old and new, and OpenTracing's, Brave's and Envoy's. Likeliest first.
# gRPC runs over HTTP, which answers 200 whatever the call's own outcome.
CODES = (
    *("rpc.grpc.status_code", "rpc.response.status_code", "grpc.status_code"),
    *("http.response.status_code", "http.status_code"),
)
PEERS = (
    *("peer.service", "service.peer.name", "server.address", "net.peer.name", "peer.hostname"),
    *("http.host", "url.full", "http.url", "db.system.name", "db.system", "db.type"),
    *("messaging.system", "network.peer.address", "net.sock.peer.addr", "net.peer.ip"),
    "peer.address",
)
VERSIONS = ("service.version", "app.version", "application.version", "istio.canonical_revision")
_TYPES = ("exception.type", "error.kind", "error.type")
_MESSAGES = ("exception.message", "error.message", "error.msg", "error.object")
_STACKS = ("exception.stacktrace", "error.stack")
THROWN = frozenset((*_TYPES, *_MESSAGES, *_STACKS))
WANTED = frozenset((*CODES, *PEERS, *VERSIONS, *THROWN))
_LONGEST_MESSAGE = 2000
_GRPC_CODES = (
    "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS "
    "PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED "
    "INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED"
)
_GRPC_NUMBERS = {name: str(number) for number, name in enumerate(_GRPC_CODES.split())}
# Only the host, since the rest of a URL may hold a password.
_HOST_IN_URL = re.compile(r"[\w+.-]+://(?:[^/?#]*@)?(\[[^\]]*\]|[^/?#:]*)")


class Details(NamedTuple):
    code: str
    peer: str
    version: str
    message: str


def details_of(
    attributes: Mapping[str, str], is_server: bool, said: str, events: Iterable[Mapping[str, str]]
) -> Details:
    """`said` is the message of its status. A server's addresses are its own or its caller's."""
    code = _first(attributes, CODES).removesuffix(".0")
    peer = "" if is_server else _peer(attributes)
    has_more = said or events or not THROWN.isdisjoint(attributes)
    message = _message(said, [*events, attributes]) if has_more else ""
    return Details(_GRPC_NUMBERS.get(code, code), peer, _first(attributes, VERSIONS), message)


def version_in(resource: Mapping[str, str]) -> str:
    return _first(resource, (*VERSIONS, "version", "container.image.tag"))


def _first(attributes: Mapping[str, str], keys: tuple[str, ...]) -> str:
    for key in keys:
        if attributes.get(key):
            return attributes[key]
    return ""


def _peer(attributes: Mapping[str, str]) -> str:
    peer = _first(attributes, PEERS)
    if "/" not in peer:
        return peer
    url = _HOST_IN_URL.match(peer)
    return url[1] if url else "" if peer.startswith("/") else peer


def _message(said: str, events: Iterable[Mapping[str, str]]) -> str:
    """Each thing once, since a status often repeats its exception."""
    parts = [said.strip()] if said.strip() else []
    for thrown in filter(None, map(_thrown, events)):
        if not any(thrown in part for part in parts):
            parts = [*(part for part in parts if part not in thrown), thrown]
    return "; ".join(parts)[:_LONGEST_MESSAGE]


def _thrown(fields: Mapping[str, str]) -> str:
    kind, message = _first(fields, _TYPES), _first(fields, _MESSAGES)
    # OpenTracing logs an error as an event of that name, or as a logger would.
    if fields.get("event") == "error" or fields.get("level") == "error":
        event = "" if fields.get("event") == "error" else fields.get("event", "")
        message = message or _first(fields, ("message", "error")) or event
    if kind.isdigit():
        # It is the status code again.
        kind = ""
    if not (kind or message):
        lines = _first(fields, _STACKS).strip().splitlines() or [""]
        return lines[-1 if lines[0].startswith("Traceback") else 0]
    return ": ".join(filter(None, (kind, message.strip())))
