"""Loki's streams, as its query API returns them and its push API takes them."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from openrca_inspect.incidents.importing.documents import Document, decoded
from openrca_inspect.incidents.importing.intake import BATCH, Intake, nanoseconds
from openrca_inspect.incidents.importing.log_reading.entries import EntryWriter
from openrca_inspect.incidents.importing.log_reading.records import Records


class _Entry(Struct, array_like=True, gc=False):
    time: int
    line: str
    metadata: dict[str, Any] | None = None


class _Stream(Struct, gc=False):
    stream: dict[str, str]
    values: list[_Entry]


def read(streams: Iterable[Document], intake: Intake) -> None:
    intake.account.format = "Loki"
    records, writer = Records(intake, []), EntryWriter(intake)
    entries, times = [], []
    for stream in decoded(streams, _Stream, intake):
        for entry in stream.values:
            entries.append(records.labelled(entry.line, _labels(stream, entry), is_from_loki=True))
            times.append(nanoseconds(entry.time, 1))
            if len(entries) >= BATCH // 5:
                writer.write(entries, times)
                entries, times = [], []
    writer.write(entries, times)


def _labels(stream: _Stream, entry: _Entry) -> dict[str, str]:
    labels = stream.stream
    for key, value in (entry.metadata or {}).items():
        # Asked to categorize labels, Loki groups them as structuredMetadata and parsed.
        more = value if isinstance(value, dict) else {key: value}
        labels = {name: str(text) for name, text in more.items()} | labels
    return labels
