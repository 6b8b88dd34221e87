"""Turning one CSV file into Parquet that is sorted by time, in bounded memory."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.tables.copies import (
    HAS_ALL_ROWS,
    Copy,
    cannot_write,
    column_in_copy,
)
from openrca_inspect.runtime.tables.csv_reader import CsvReader, casts

# A window is read in whole groups, and every read parses the footer that lists them.
ROWS_PER_GROUP = 2**15
_SORT_MEMORY = "900MB"
_MAX_THREADS = 4
# A column gets a dictionary if each of its values appears about this often.
_REPEATS = 8


class _Batches:
    """The file's columns as text, then the time in microseconds and a row number."""

    def __init__(self, copy: Copy) -> None:
        self._time_column = copy.time_column
        self.reader = CsvReader(copy.csv)
        self.reader.require([copy.time_column])
        numeric = {copy.time_column, *copy.numbers}
        self.types = {
            name: pa.int64() if name in numeric else pa.large_string() for name in self.reader.names
        }
        """Final once every batch is read, since any fraction makes a column a float."""
        # Numbered, because the file's own names could clash with ours or with each other in SQL.
        texts = [(f"c{number}", pa.string()) for number in range(len(self.types))]
        self.schema = pa.schema([*texts, ("time", pa.int64()), ("row", pa.int64())])
        self.error: OpenRCAError | None = None
        """Why reading stopped. The consumer would wrap an exception in one of its own."""

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        rows = 0
        try:
            for batch in self.reader.texts(self.types):
                time = self.reader.microseconds(batch[self._time_column])
                columns = [self._checked(name, batch[name]) for name in self.types]
                row = np.arange(rows, rows := rows + batch.num_rows)
                yield pa.record_batch([*columns, time, row], schema=self.schema)
        except OpenRCAError as error:
            self.error = error

    def _checked(self, name: str, text: pa.Array) -> pa.Array:
        if self.types[name] == pa.large_string():
            return text
        numerals = self.reader.numerals(text, None if name == self._time_column else name)
        if self.types[name] == pa.int64() and not casts(numerals, pa.int64()):
            self.types[name] = pa.float64()
        return numerals


def write_parquet(copy: Copy, target: Path) -> dict[str, Any]:
    """Write the copy, spilling into the target's folder, and return its summary."""
    batches = _Batches(copy)
    settings: dict[str, Any] = {
        "memory_limit": _SORT_MEMORY,
        "threads": min(os.cpu_count() or 1, _MAX_THREADS),
        "temp_directory": str(target.with_suffix(".spill")),
    }
    try:
        with duckdb.connect(config=settings) as database:
            database.execute("SET enable_progress_bar = false")
            reader = pa.RecordBatchReader.from_batches(batches.schema, batches)
            # Given the reader itself, DuckDB has pyarrow read ahead without limit.
            rows = database.from_arrow(reader.__arrow_c_stream__())
            ordered = rows.order("time NULLS LAST, row").select("* EXCLUDE (row)")
            # Scout allows DuckDB 1.4, which lacks `to_arrow_reader`.
            summary = _write(ordered.arrow(ROWS_PER_GROUP), batches, copy, target)
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        raise cannot_write(Path(copy.folder), str(error).splitlines()[0]) from None
    if batches.error:
        raise batches.error
    return summary | {HAS_ALL_ROWS: True, "defects": batches.reader.defects}


def _write(
    ordered: pa.RecordBatchReader, batches: _Batches, copy: Copy, target: Path
) -> dict[str, Any]:
    # A sort yields nothing until it has read everything, so the types are final after this.
    batch = next(ordered, None) or pa.RecordBatch.from_pylist([], ordered.schema)
    fields = [(column_in_copy(name), kind) for name, kind in batches.types.items()]
    schema = pa.schema([*fields, ("time", pa.timestamp("us", copy.timezone))])
    rows, memory, times = 0, Counter[str](), []
    with pq.ParquetWriter(target, schema, **_encodings(batch, schema)) as writer:
        while batch:
            typed = batch.rename_columns(schema.names).cast(schema)
            writer.write_batch(typed)
            rows += typed.num_rows
            memory.update({name: typed[name].nbytes for name in schema.names})
            times += [time.as_py() for time in pc.min_max(batch["time"]).values() if time.is_valid]
            batch = next(ordered, None)
    return {
        "rows": rows,
        "memory_of_columns": {name: memory[name] for name in schema.names},
        "first": min(times, default=None),
        "last": max(times, default=None),
    }


def _encodings(sample: pa.RecordBatch, schema: pa.Schema) -> dict[str, Any]:
    repetitive = [
        name
        for name, column in zip(schema.names, sample.columns, strict=True)
        if name != "time" and len(column.unique()) * _REPEATS <= len(column)
    ]
    whole = [field.name for field in schema if field.type == pa.int64() or field.name == "time"]
    return {
        "compression": "zstd",
        "use_dictionary": repetitive,
        "column_encoding": {
            name: "DELTA_BINARY_PACKED" for name in whole if name not in repetitive
        },
    }
