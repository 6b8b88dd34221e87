"""A live Prometheus, or any server with its query API."""

import base64
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen

import msgspec

from openrca_inspect.incidents.importing.documents import MOST_BYTES, fields_of
from openrca_inspect.incidents.importing.formats import prometheus
from openrca_inspect.incidents.importing.intake import Intake, Kind
from openrca_inspect.incidents.importing.options import Unreadable
from openrca_inspect.runtime.errors import OpenRCAError

TOKEN, USER, PASSWORD, TENANT = (f"PROMETHEUS_{n}" for n in ("TOKEN", "USER", "PASSWORD", "TENANT"))
# Prometheus refuses a query of over 11,000 steps.
_PAGE, _MOST_STEPS = 10_000, 1_000_000
_TIMEOUT = 150
_KINDS: dict[str, Kind] = {"counter": "counter", "gauge": "gauge"}


@dataclass(frozen=True)
class Server:
    url: str
    queries: tuple[str, ...]
    start: str
    end: str
    step: int

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_plain = parts.hostname and parts.port != 0 and not (parts.query or "@" in self.url)
        except ValueError:
            is_plain = False
        if not is_plain or parts.scheme not in ("http", "https"):
            raise OpenRCAError(
                "--prometheus takes an address such as http://localhost:9090, with no password or "
                f"query in it. Set ${TOKEN}, or ${USER} and ${PASSWORD}."
            )


def kinds_of(server: Server) -> dict[str, Kind]:
    """The metrics' types, if the server tells them."""
    try:
        listed = msgspec.json.decode(_get(server, "metadata", {}))["data"]
        types = {name: entries[0]["type"] for name, entries in listed.items()}
        return {name: _KINDS[kind] for name, kind in types.items() if kind in _KINDS}
    except (Unreadable, ValueError, LookupError, TypeError, AttributeError):
        return {}


def read(
    server: Server, query: str, window: tuple[float, float], kinds: dict[str, Kind], intake: Intake
) -> None:
    # On a fixed grid, so that overlapping ranges give the same points.
    first, last = math.ceil(window[0] / server.step), math.floor(window[1] / server.step)
    if last - first > _MOST_STEPS:
        raise Unreadable(f"The range has over {_MOST_STEPS:,} steps. Shorten it, or raise --step.")
    intake.account.format = "Prometheus"
    name = intake.options.kpi if len(server.queries) == 1 else None
    intake.title = urlsplit(server.url).hostname or intake.title
    for start in range(first, last + 1, _PAGE):
        pages = _pages(server, query, start, min(start + _PAGE - 1, last))
        prometheus.read(pages, intake, name or " ".join(query.split()), kinds)


def _pages(server: Server, query: str, first: int, last: int) -> Iterator[bytes]:
    """Halved for as long as the answer is too large for the server or for us."""
    times = {"start": first * server.step, "end": last * server.step, "step": server.step}
    body = _get(server, "query_range", {"query": query, **times})
    if len(body) > MOST_BYTES or b"too many samples" in body[:200]:
        if first == last:
            raise Unreadable("Even one step of it is too large. Ask for fewer series.")
        del body
        yield from _pages(server, query, first, (first + last) // 2)
        yield from _pages(server, query, (first + last) // 2 + 1, last)
    elif "status" not in fields_of(body):
        raise Unreadable(f"{server.url} does not answer as Prometheus does. Check --prometheus.")
    else:
        yield body


def _get(server: Server, path: str, parameters: dict[str, Any]) -> bytes:
    request = Request(f"{server.url.rstrip('/')}/api/v1/{path}?{urlencode(parameters)}")
    token, user, password, tenant = (
        os.environ.get(n, "").strip() for n in (TOKEN, USER, PASSWORD, TENANT)
    )
    basic = base64.b64encode(f"{user}:{password}".encode()).decode() if user else ""
    if not all(text.isascii() and text.isprintable() for text in (token, tenant)):
        raise OpenRCAError(f"${TOKEN} and ${TENANT} must be one line of ASCII.")
    if token or basic:
        # Unredirected, so that it goes to no other host.
        request.add_unredirected_header(
            "Authorization", f"Bearer {token}" if token else f"Basic {basic}"
        )
    if tenant:
        request.add_unredirected_header("X-Scope-OrgID", tenant)
    try:
        with urlopen(request, timeout=_TIMEOUT) as response:
            body: bytes = response.read(MOST_BYTES + 1)
    except HTTPError as error:
        if error.code in (401, 403):
            raise Unreadable(
                f"{server.url} refused it ({error.code}). Set ${TOKEN}, or ${USER} and ${PASSWORD}."
            ) from None
        if "error" not in fields_of(body := error.read(2**16)):
            raise Unreadable(f"{server.url} answered {error.code}. Check --prometheus.") from None
        for secret in filter(None, (token, basic, password)):
            body = body.replace(secret.encode(), b"***")
    except (OSError, HTTPException, UnicodeError) as error:
        cause = getattr(error, "reason", type(error).__name__)
        raise Unreadable(f"Cannot reach {server.url}: {cause}. Check --prometheus.") from None
    return body
