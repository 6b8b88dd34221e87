"""A table's rows around the window, and a record of what could not be read."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from openrca_inspect.evidence.panel import Ints
from openrca_inspect.evidence.plan import Plan, Section
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.tables.rows import TableReader

_QUANTITIES = ("value", "duration")


@dataclass
class Reader:
    plan: Plan
    unused: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    measured: dict[str, Ints] = field(default_factory=dict)
    """By its path, the seconds at which a table of series, spans or entries has rows."""

    def tables(self, role: str) -> list[Section]:
        return [table for table in self.plan.description["tables"] if table[role]]

    def batches(self, table: Section, role: str, **columns: str | None) -> Iterator[pa.Table]:
        """Columns are named by their keyword, and `second` counts from the start of the reach."""
        plan, (since, until) = self.plan, self.plan.reach(role)
        named = {key: name for key, name in columns.items() if name}
        first, last = (datetime.fromtimestamp(at, plan.zone).date() for at in (since, until - 1))
        why_unused: str | None = "It has no file for that day."
        has_rows = np.zeros(until - since, bool)
        for number in range((last - first).days + 1):
            path = f"{first + timedelta(number):%Y_%m_%d}/{table['path']}"
            csv = Path(plan.telemetry, path)
            if not csv.is_file() or not csv.stat().st_size:
                continue
            why_unused = why_unused and "It has no rows near the window."
            copy = Path(plan.columnar, path).with_suffix(".parquet") if plan.columnar else None
            reader = TableReader(csv, table["time_column"], table["numbers"], copy)
            try:
                for rows in reader.read(named, since, until):
                    why_unused = None
                    cells = {key: _typed(key, rows[key]) for key in named}
                    seconds = rows["time"].to_numpy() // 10**6 - since
                    has_rows[seconds] = True
                    yield pa.table(cells | {"second": seconds})
            except OpenRCAError as error:
                if plan.is_strict:
                    raise
                why_unused = why_unused and error.message
                self.notes += [] if why_unused else [error.message]
            self.notes += [f"In {path}, {defect}." for defect in reader.defects]
        if why_unused:
            self.unused[table["path"]] = why_unused
        elif role != "events":
            self.measured[table["path"]] = since + np.flatnonzero(has_rows)


def _typed(key: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells if key in _QUANTITIES else cells.cast(pa.large_string()).fill_null("")


def numbered(cells: pa.ChunkedArray, numbers: dict[str, int]) -> Ints:
    """Each cell's number. Text not met before gets the next free one."""
    encoded = pc.dictionary_encode(cells.combine_chunks())
    known = [numbers.setdefault(text, len(numbers)) for text in encoded.dictionary.to_pylist()]
    return np.asarray(np.array(known, np.int32)[encoded.indices.to_numpy()])
