"""Loki's streams, as its query API returns them and its push API takes them."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from openrca_inspect.incidents.importing.documents import Document, decoded
from openrca_inspect.incidents.importing.fields import level_of, loki_text, with_role
from openrca_inspect.incidents.importing.intake import Intake, nanoseconds


class _Entry(Struct, array_like=True, gc=False):
    time: int
    line: str
    metadata: dict[str, Any] | None = None


class _Stream(Struct, gc=False):
    stream: dict[str, str]
    values: list[_Entry]


def read(streams: Iterable[Document], intake: Intake) -> None:
    intake.account.format = "Loki"
    for stream in decoded(streams, _Stream, intake):
        known, described = None, None
        for entry in stream.values:
            if described is None or entry.metadata != known:
                known, described = entry.metadata, _describe(stream, entry, intake)
            origin, level, labels = described
            text = loki_text(entry.line, labels)
            intake.add("logs", nanoseconds(entry.time, 1), origin, level_of(level, text), text)


def _describe(stream: _Stream, entry: _Entry, intake: Intake) -> tuple[int, str, dict[str, str]]:
    labels = dict(stream.stream)
    for key, value in (entry.metadata or {}).items():
        # Asked to categorize labels, Loki groups them as structuredMetadata and parsed.
        more = value if isinstance(value, dict) else {key: value}
        labels = {name: str(text) for name, text in more.items()} | labels
    levels = with_role("level", labels, intake.options.columns.get("level"))
    return intake.origin(labels), labels[levels[0]] if levels else "", labels
