"""A log entry as every reader of logs makes it, and its way into the intake."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from openrca_inspect.incidents.importing.fields import as_json
from openrca_inspect.incidents.importing.intake import BATCH, Intake
from openrca_inspect.incidents.importing.labels import origin_of
from openrca_inspect.incidents.importing.options import NotTelemetry
from openrca_inspect.incidents.importing.request_fields import apply_flags
from openrca_inspect.incidents.importing.times import Clock

Fields = dict[str, Any]
Labels = tuple[tuple[str, str], ...]
_BATCH_CHARACTERS = 2**24
_SERVER_ERRORS = frozenset(range(500, 600))


class Entry(Struct, gc=False):
    time: str
    """As it is written."""
    level: str
    text: str
    fields: Fields
    labels: Labels = ()
    """What says where it comes from."""
    unparsed: str | None = None
    """The JSON that the text was taken from. A folder of format 1 has this as the text."""
    is_fragment: bool = False
    """The file begins or ends within it."""


class EntryWriter:
    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._place = lru_cache(maxsize=4096)(self._find_place)

    def write_all(self, entries: Iterable[Entry]) -> None:
        """Entries whose times are still to be read."""
        clock = Clock(self._intake.options)
        has_times = False
        remaining = iter(entries)
        while batch := _next_batch(remaining):
            # Neighbours often share their second, which is then read once.
            runs = pc.run_end_encode(pa.array([entry.time for entry in batch], pa.string()))
            times = np.repeat(clock.read(runs.values), np.diff(runs.run_ends, prepend=0))
            has_times = has_times or bool(times.any())
            if not has_times:
                raise NotTelemetry(
                    "It is of no known format. If it is a log in JSON, name the field that holds "
                    "the time with --column time=NAME."
                )
            self.write(batch, times)

    def write(self, entries: Sequence[Entry], times: NDArray[np.int64] | list[int | None]) -> None:
        options = self._intake.options
        has_flags = options.duration_unit or options.columns.keys() & {"status", "duration"}
        origins = []
        for entry in entries:
            origin, spare_labels = self._place(entry.labels)
            origins.append(origin)
            if spare_labels:
                entry.fields.update(spare_labels)
            if not entry.level and entry.fields.get("status") in _SERVER_ERRORS:
                entry.level = "ERROR"
            if has_flags:
                apply_flags(entry.fields, options)
        self._intake.add_columns(
            "logs",
            time=times,
            origin=origins,
            level=[entry.level for entry in entries],
            text=[entry.text for entry in entries],
            fields=[as_json(entry.fields) for entry in entries],
            unparsed=[entry.unparsed for entry in entries],
            is_fragment=[entry.is_fragment for entry in entries],
        )

    def _find_place(self, labels: Labels) -> tuple[int, Labels]:
        """Its origin, and the labels that name only a part of that, such as a container."""
        options = self._intake.options
        found = origin_of(dict(labels), options.component)
        if options.name and not (found.service or found.pod or found.other):
            # Most loggers name their host and not their program.
            labels = (*labels, ("app", options.name))
        is_part = found.other not in ("", found.service, found.chosen)
        has_spare = is_part and bool(found.service or found.pod)
        spare = [(name, value) for name, value in labels if has_spare and value == found.other]
        return self._intake.origin(dict(labels)), tuple(spare)


def _next_batch(entries: Iterable[Entry]) -> list[Entry]:
    batch = []
    size = 0
    for entry in islice(entries, BATCH // 5):
        batch.append(entry)
        size += len(entry.text)
        if size > _BATCH_CHARACTERS:
            break
    return batch
