"""Logs as JSON objects, one a line or in an array, under the field names that loggers use."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec
import pyarrow as pa

from openrca_inspect.data.importing.documents import Document, decoded
from openrca_inspect.data.importing.fields import LEVELS, level_of, refuse_answers, with_role
from openrca_inspect.data.importing.intake import BATCH, Intake
from openrca_inspect.data.importing.labels import EXACT, IDENTIFYING, fold, origin_of
from openrca_inspect.data.importing.options import NotTelemetry
from openrca_inspect.data.importing.times import Clock

# What shippers and stores wrap fields in.
_WRAPPERS = re.compile(
    r"^(?:(?:_source|fields|labels|kubernetes|resources?|attributes|jsonPayload|record|Properties)"
    r"\.)+"
)
_THROWN = re.compile(r"(err|error|exception|thrown)(message|type|class|name)?|excinfo|stacktrace|x")
_HOLE = re.compile(r"\{[@$]?(\w+)(?:[,:][^{}]*)?\}")
_DEEPEST = 5
_MOST_SHOWN = 8


def read(documents: Iterable[Document], intake: Intake) -> None:
    options, clock, left_out = intake.options, Clock(intake.options), dict[str, None]()

    @lru_cache(maxsize=1024)
    def layout(keys: tuple[str, ...]) -> tuple[list[list[str]], dict[str, str], list[str]]:
        """The fields that may be the time, level and text; those of the origin; and the error's."""
        key_of = {_WRAPPERS.sub("", key): key for key in reversed(keys)} | {k: k for k in keys}
        roles = [
            [key_of[name] for name in with_role(role, key_of, options.columns.get(role))]
            for role in ("time", "level", "text")
        ]
        wanted = IDENTIFYING | {fold(options.component or "service")}
        labels = {name: key for name, key in key_of.items() if fold(name) in wanted}
        if {"name", "pid", "hostname"} <= {*keys}:
            # Bunyan and pino call the program `name`.
            labels.setdefault("app", "name")
        if (chosen := options.columns.get("component")) in key_of:
            labels[EXACT] = key_of[chosen]
        thrown = [key for key in keys if _THROWN.fullmatch(fold(key))]
        if not roles[2]:
            if not intake.account.read:
                refuse_answers(keys)
            intake.note("An entry with no message is kept whole. Name one with --column text=NAME.")
        elif len(left_out) <= _MOST_SHOWN:
            used = {*labels.values(), *thrown, *(key for role in roles for key in role)}
            left_out.update({key: None for key in keys if key not in used})
        return roles, labels, thrown

    @lru_cache(maxsize=4096)
    def origin(*labels: tuple[str, str]) -> int:
        found = origin_of(dict(labels), options.component)
        # Most loggers name their host and not their program.
        is_named = not options.name or found.service or found.pod or found.other
        return intake.origin(dict(labels) | ({} if is_named else {"app": options.name or ""}))

    def row(entry: dict[str, Any]) -> tuple[str, int, str, str]:
        cells = _usual(dict(_flattened(entry, "", _DEEPEST)))
        roles, labels, thrown = layout(tuple(cells))
        time, level, text = (cells[keys[0]] if keys else "" for keys in roles)
        if roles[2]:
            text = " ".join([text.rstrip("\r\n"), *(cells[key] for key in thrown)])
        else:
            text = msgspec.json.encode(entry).decode()
        named = origin(*((name, cells[key]) for name, key in labels.items()))
        return time, named, level_of(level, text), text

    rows, has_times = map(row, decoded(documents, dict[str, Any], intake)), False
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
        intake.note(f"Fields left out: {', '.join([*left_out][:_MOST_SHOWN])}{more}.")


def _usual(cells: dict[str, str]) -> dict[str, str]:
    """With what Log4j, Serilog and Datadog write in their own ways put in the usual way."""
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
