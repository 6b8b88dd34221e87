"""Putting values, columns and files into DuckDB's queries."""

import glob
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
from duckdb import DuckDBPyConnection


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def parquet_rows(paths: Iterable[Path], numbered: bool = False) -> str:
    """With `numbered`, they have the column `file_row_number`."""
    names = ", ".join(quoted(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{names}], file_row_number = {numbered}, hive_partitioning = false)"


def create_table(database: DuckDBPyConnection, name: str, /, **columns: Iterable[object]) -> None:
    """A column that is no Arrow array is text."""
    cells = {
        key: column if isinstance(column, pa.Array) else pa.array([*column], pa.string())
        for key, column in columns.items()
    }
    database.execute(f"DROP TABLE IF EXISTS {name}")
    database.from_arrow(pa.table(cells)).create(name)
