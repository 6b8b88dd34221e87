"""Logs as JSON objects, one a line or in an array, under the field names that loggers use."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, islice
from typing import Any

import msgspec
import pyarrow as pa

from openrca_inspect.incidents.importing.documents import Document, decoded
from openrca_inspect.incidents.importing.fields import (
    LEVELS,
    LOKI_EXCEPTION,
    level_of,
    loki_line,
    refuse_answers,
    with_role,
)
from openrca_inspect.incidents.importing.intake import BATCH, Intake
from openrca_inspect.incidents.importing.labels import EXACT, IDENTIFYING, fold, origin_of
from openrca_inspect.incidents.importing.options import NotTelemetry
from openrca_inspect.incidents.importing.times import Clock

# What shippers and stores wrap fields in.
_WRAPPERS = re.compile(
    r"^(?:(?:_source|fields|labels|kubernetes|resources?|attributes|jsonPayload|record|extra|"
    r"Properties)\.)+"
)
_THROWN = re.compile(
    r"(err|error|exception|thrown)(message|type|class|name|value)?|excinfo|stacktrace|x"
)
_AMOUNT = re.compile(r"-?\d{1,8}(\.\d+)?")
_HOLE = re.compile(r"\{[@$]?(\w+)(?:[,:][^{}]*)?\}")
_DEEPEST = 5
_MOST_SHOWN = 20
_SAMPLED = 1000


def read(documents: Iterable[Document], intake: Intake) -> None:
    options, clock, left_out = intake.options, Clock(intake.options), dict[str, None]()
    entries = decoded(documents, dict[str, Any], intake)
    head = list(islice(entries, _SAMPLED))
    # The logger writes these. A field that few entries have was passed by the code that logs, so
    # its `host` may be a peer, and its `body` an email's.
    counts = Counter(chain.from_iterable(map(_cells, head)))
    regular = {key for key, count in counts.items() if 2 * count > len(head)}

    @lru_cache(maxsize=1024)
    def layout(
        keys: tuple[str, ...], has_line_number: bool
    ) -> tuple[list[list[str]], dict[str, str], list[str]]:
        """The fields that may be the time, level and text; those of the origin; and the error's."""
        key_of = {_WRAPPERS.sub("", key): key for key in reversed(keys)} | {k: k for k in keys}
        roles = []
        for role in ("time", "level", "text"):
            found = (key_of[name] for name in with_role(role, key_of, options.columns.get(role)))
            roles.append(sorted(found, key=lambda key: key not in regular))
        labels = {name: key for name, key in key_of.items() if fold(name) in IDENTIFYING}
        if {"name", "pid", "hostname"} <= {*keys}:
            # Bunyan and pino call the program `name`.
            labels.setdefault("app", "name")
        if labels.get("component") not in regular:
            # Go's loggers name a part of the program in this way.
            labels.pop("component", None)
        usual = {name: key for name, key in labels.items() if key in regular}
        if (said := origin_of(dict.fromkeys(usual, "x"), None)).service or said.pod:
            labels = usual
        wanted = fold(options.component or "")
        labels |= {name: key for name, key in key_of.items() if wanted and fold(name) == wanted}
        if (chosen := options.columns.get("component")) in key_of:
            labels[EXACT] = key_of[chosen]
        thrown = [key for key in keys if _THROWN.fullmatch(fold(_WRAPPERS.sub("", key)))]
        line = loki_line(keys, options.columns, has_line_number)
        if line:
            roles[2] = [line]
            thrown = [key_of[name] for name in LOKI_EXCEPTION if name in key_of]
        if options.columns.get("text") == "*":
            refuse_answers(keys)
            roles[2] = []
        elif not roles[2]:
            if not intake.account.read:
                refuse_answers(keys)
            intake.note("An entry with no message is kept whole. Name one with --column text=NAME.")
        elif len(left_out) <= _MOST_SHOWN:
            used = {*labels.values(), *thrown, *(role[0] for role in roles if role)}
            left_out.update({key: None for key in keys if key not in used})
        return roles, labels, thrown

    @lru_cache(maxsize=4096)
    def origin(*labels: tuple[str, str]) -> int:
        found = origin_of(dict(labels), options.component)
        # Most loggers name their host and not their program.
        is_named = not options.name or found.service or found.pod or found.other
        return intake.origin(dict(labels) | ({} if is_named else {"app": options.name or ""}))

    def row(entry: dict[str, Any]) -> tuple[str, int, str, str]:
        cells = _cells(entry)
        has_line_number = "line" in cells and bool(_AMOUNT.fullmatch(cells["line"]))
        roles, labels, thrown = layout(tuple(cells), has_line_number)
        time, text = _likeliest(cells, roles[0]), _likeliest(cells, roles[2])
        level = cells[roles[1][0]] if roles[1] else ""
        if roles[2]:
            text = " ".join([text.rstrip("\r\n"), *(cells[key] for key in thrown)])
        else:
            text = msgspec.json.encode(entry).decode()
        named = origin(*((name, cells[key]) for name, key in labels.items()))
        return time, named, level_of(level, text), text

    rows, has_times = map(row, chain(head, entries)), False
    while batch := list(islice(rows, BATCH // 5)):
        written, origins, levels, texts = zip(*batch, strict=True)
        times = clock.read(pa.array(written, pa.string()))
        if not (has_times := has_times or bool(times.any())):
            raise NotTelemetry(
                "It is JSON of no known format. If it is a log, name the field that holds the "
                "time with --column time=NAME."
            )
        intake.add_columns("logs", time=times, origin=origins, level=levels, text=texts)
    if left_out:
        more = " and more" if len(left_out) > _MOST_SHOWN else ""
        shown = ", ".join([*left_out][:_MOST_SHOWN])
        intake.note(f"Fields left out: {shown}{more}. --column 'text=*' keeps entries whole.")


def _likeliest(cells: dict[str, str], keys: list[str]) -> str:
    """A `time` of 30.2 is how long something took, and a `line` of 42 is where it was logged."""
    for key in keys[:-1]:
        if not _AMOUNT.fullmatch(cells[key]):
            return cells[key]
    return cells[keys[-1]] if keys else ""


def _cells(entry: dict[str, Any]) -> dict[str, str]:
    """With what Log4j, Serilog and Datadog write in their own ways put in the usual way."""
    cells = dict(_flattened(entry, "", _DEEPEST))
    if second := cells.pop("instant.epochSecond", None):
        cells.setdefault("timestamp", f"{second}.{cells.pop('instant.nanoOfSecond', ''):0>9}")
    if "@t" in cells:
        cells.setdefault("@l", "Information")
    if (template := cells.pop("@mt", None)) and "@m" not in cells:
        cells["@m"] = _HOLE.sub(lambda hole: cells.get(hole[1], hole[0]), template)
    if cells.get("status", "").upper().removesuffix("ING") in LEVELS and "level" not in cells:
        cells["level"] = cells.pop("status")
    return cells


def _flattened(entry: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, str]]:
    for key, value in entry.items():
        if isinstance(value, str):
            if value:
                yield prefix + key, value
        elif isinstance(value, dict) and depth and key not in ("message", "msg", "body"):
            yield from _flattened(value, f"{prefix}{key}.", depth - 1)
        elif value is not None and value is not False:
            yield prefix + key, msgspec.json.encode(value).decode()
