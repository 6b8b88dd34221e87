"""A live Prometheus, or any server with its query API."""

import base64
import json
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlencode, urlsplit
from urllib.request import Request, urlopen

import msgspec
from msgspec import Struct

from openrca_inspect.incidents.importing.counters import is_named_like_counter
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
_PARTS = {"histogram": ("_count", "_sum", "_bucket"), "summary": ("_count", "_sum")}
_SELECTOR = re.compile(
    r"""\s*(?:[a-zA-Z_:][\w:]*)?\s*"""
    r"""(?:\{(?P<matchers>(?:"(?:[^"\\]|\\.)*+"|'[^']*+'|[^"'}])*+)\}\s*)?"""
)

_TimesByLabels = dict[frozenset[tuple[str, str]], list[tuple[float, float]]]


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
        kinds = {name: _KINDS[kind] for name, kind in types.items() if kind in _KINDS}
        for name, kind in types.items():
            kinds |= {name + part: "counter" for part in _PARTS.get(kind, ())}
        return kinds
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
        steps = start, min(start + _PAGE - 1, last)
        scrapes = _Scrapes(server, query, steps, kinds)
        asked = prometheus.Asked(name or " ".join(query.split()), kinds, scrapes.times)
        prometheus.read(_pages(server, query, *steps), intake, asked)


class _Scrapes:
    """A step may hold one scrape or two, so a counter's rate needs the scrapes' own times."""

    def __init__(
        self, server: Server, query: str, steps: tuple[int, int], kinds: dict[str, Kind]
    ) -> None:
        self._server, self._steps, self._kinds = server, steps, kinds
        self._selector = _SELECTOR.fullmatch(query)
        # An answer has a metric's series one after another.
        self._ask = lru_cache(maxsize=1)(self._ask_server)

    def times(self, name: str, labels: Mapping[str, str]) -> Mapping[float, float]:
        if name not in self._kinds and not is_named_like_counter(name):
            return {}
        return dict(self._ask(name).get(frozenset(labels.items()), ()))

    def _ask_server(self, name: str) -> _TimesByLabels:
        if not self._selector:
            return {}
        # One metric at a time, since timestamp() drops the name that tells their series apart.
        query = f"timestamp({{__name__={json.dumps(name)},{self._selector['matchers'] or ''}}})"
        found: _TimesByLabels = defaultdict(list)
        for page in _pages(self._server, query, *self._steps):
            with suppress(msgspec.ValidationError):
                for series in msgspec.json.decode(page, type=_Times, strict=False).data.result:
                    found[frozenset(series.metric.items())] += series.values
        return found


class _TimesOfSeries(Struct):
    metric: dict[str, str]
    values: list[tuple[float, float]]


class _Matrix(Struct):
    result: list[_TimesOfSeries]


class _Times(Struct):
    data: _Matrix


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
