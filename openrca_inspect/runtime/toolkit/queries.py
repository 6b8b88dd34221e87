"""`load`, `sql` and `tables`. A model reads their docstrings through `help`."""

import glob
import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.pandas_compat  # Now, and not during the first `load`.

from openrca_inspect.runtime.sizes import format_size
from openrca_inspect.runtime.tables.instants import read_window
from openrca_inspect.runtime.toolkit.catalog import Catalog, File, columns_of
from openrca_inspect.runtime.toolkit.windows import EVERYTHING, Window

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Toolkit:
    def __init__(self, folder: Path, memory_bytes: int) -> None:
        self.catalog = Catalog(folder)
        self._memory_bytes = memory_bytes
        self._views: set[str] = set()

    def load(
        self,
        table: str,
        start: Any = None,
        end: Any = None,
        columns: str | Iterable[str] | None = None,
        *,
        day: str | None = None,
    ) -> pd.DataFrame:
        """A table's rows in a window, in time order, with a zone-aware `time` column added.

        Args:
            table: A name that `tables()` lists.
            start: The first instant, such as "2012-01-31 14:30", in the system's zone.
            end: The instant after the last. A time of day alone is the next one after `start`.
            columns: The columns wanted besides `time`. The default is all.
            day: Read only the file in this day's folder, such as "2012_01_31".
        """
        files = self.catalog.files_of(table)
        wanted, bounds = _chosen_columns(files, columns), read_window(start, end, files[0].zone)
        of_day = _of_day(files, day)
        used = [file for file in of_day if bounds == EVERYTHING or file.overlaps(*bounds)]
        self.catalog.report_defects(used)

        # An empty window still has its columns and their types.
        windows = [Window(file, *bounds, wanted) for file in used or of_day[:1]]
        if (needed := sum(window.memory_needed() for window in windows)) > self._memory_bytes / 2:
            raise MemoryError(
                f"That is about {format_size(needed)}, over half of the sandbox's memory. Load a "
                "shorter window or fewer columns, or aggregate with sql()."
            )
        frame = _in_time_order([window.read() for window in windows]).reindex(columns=wanted)
        if frame.empty:
            spans = "".join(f"\n  {file.day}: {file.span()}" for file in files)
            print(
                f"No rows are in that window. The table's files cover, in {files[0].zone}:{spans}"
            )
        return frame

    def sql(self, query: str) -> pd.DataFrame:
        """The result of a DuckDB query over the tables of all visible days and your DataFrames.

        Filter on `time`, as in `time >= '2012-01-31 14:30'`. Times are in the system's zone.
        """
        import duckdb

        words = query.casefold()
        named = [name for name in self.catalog.tables if name.casefold() in words]
        # A view costs a read of each day's footer, so it waits until a query may need it.
        for name in named or self.catalog.tables:
            self._add_view(name)
        self.catalog.report_defects(file for name in named for file in self.catalog.tables[name])
        try:
            result = self._database.execute(query).df()
        except duckdb.CatalogException as error:
            if "Table with name" not in str(error):
                raise
            raise ValueError(f"{str(error).splitlines()[0]} {self.catalog.what_exists()}") from None
        if result.empty and named and not re.match(r"\s*(create|drop|set)\b", words):
            for name in named:
                spans = "; ".join(file.span() for file in self.catalog.tables[name])
                print(f"No rows match. In {self.catalog.zone}, {name} covers {spans}.")
        return result

    def tables(self) -> pd.DataFrame:
        """Each table's days, rows, first and last time, and columns."""
        rows = []
        for name, files in self.catalog.tables.items():
            self.catalog.report_defects(files)
            times = [time for file in files for time in (file.first, file.last) if time is not None]
            first, last = (
                pd.Timestamp(pick(times), unit="us", tz=files[0].zone).as_unit("s")
                if times
                else pd.NaT
                for pick in (min, max)
            )
            days, count = ", ".join(file.day for file in files), sum(file.rows for file in files)
            rows.append((name, count, first, last, ", ".join(columns_of(files)), days))
        return pd.DataFrame(rows, columns=["table", "rows", "first", "last", "columns", "days"])

    @cached_property
    def _database(self) -> "DuckDBPyConnection":
        import duckdb

        database = duckdb.connect(
            config={
                "memory_limit": f"{self._memory_bytes // 2}B",
                "threads": os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1,
                "autoinstall_known_extensions": False,
            }
        )
        for setting, value in (
            ("TimeZone", self.catalog.zone.key),
            ("enable_progress_bar", False),
            ("parquet_metadata_cache", True),
            ("python_scan_all_frames", True),
        ):
            database.execute(f"SET {setting} = ?", [value])
        return database

    def _add_view(self, name: str) -> None:
        if name not in self._views:
            paths = [glob.escape(str(file.path)) for file in self.catalog.tables[name]]
            source = self._database.read_parquet(paths, union_by_name=True, hive_partitioning=False)
            source.create_view(name)
            self._views.add(name)


def _chosen_columns(files: list[File], columns: str | Iterable[str] | None) -> list[str]:
    offered = columns_of(files)
    chosen = offered if columns is None else [columns] if isinstance(columns, str) else [*columns]
    for name in chosen:
        if name not in offered:
            raise ValueError(f"There is no column {name!r}. The columns are: {', '.join(offered)}.")
    return [*dict.fromkeys([*chosen, "time"])]


def _of_day(files: list[File], day: str | None) -> list[File]:
    digits = re.sub(r"\D", "", str(day))
    chosen = [file for file in files if day is None or re.sub(r"\D", "", file.day) == digits]
    if not chosen:
        days = ", ".join(file.day for file in files)
        raise ValueError(f"The table has no file for the day {day!r}. Its days are: {days}.")
    return chosen


def _in_time_order(parts: list[pa.Table]) -> pd.DataFrame:
    filled = [part for part in parts if part.num_rows] or parts[:1]
    table = pa.concat_tables(filled, promote_options="permissive")
    # Each part is in order, but rows that spilled into another day's file overlap that day's.
    frame: pd.DataFrame = (table.sort_by("time") if len(filled) > 1 else table).to_pandas()
    return frame
