"""A table as CSV or Parquet."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from openrca_inspect.results.output_files import csv_text, inert, save
from openrca_inspect.runtime.errors import OpenRCAError

Rows = Sequence[Mapping[str, object]]
_ARROW_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64()}
# UTF-8 has no lone surrogates, pandas ends a cell at NUL, and a terminal obeys ESC.
_UNWRITABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")


def check_table_name(path: Path) -> None:
    if path.suffix.casefold() not in {"", ".csv", ".parquet"}:
        raise OpenRCAError(f"Cannot tell the format of {path}. End its name in .csv or .parquet.")


def as_csv(columns: Mapping[str, type], rows: Rows) -> str:
    cells = ([_writable(row.get(name)) for name in columns] for row in rows)
    return csv_text([inert(map(_writable, columns)), *map(inert, cells)])


def save_table(path: Path, columns: Mapping[str, type], rows: Rows, inputs: Iterable[Path]) -> None:
    if path.suffix.casefold() != ".parquet":
        save(path, as_csv(columns, rows), inputs)
        return
    arrays = {
        _writable(name): pa.array([_writable(row.get(name)) for row in rows], _ARROW_TYPES[kind])
        for name, kind in columns.items()
    }
    content = pa.BufferOutputStream()
    pq.write_table(pa.table(arrays), content)
    save(path, content.getvalue().to_pybytes(), inputs)


def _writable(cell: object) -> object:
    return _UNWRITABLE.sub("\ufffd", cell) if isinstance(cell, str) else cell
