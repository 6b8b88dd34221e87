"""Which half hours a system's telemetry has rows for."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from openrca_inspect.cases.records import WINDOW
from openrca_inspect.runtime.tables.rows import TableReader
from openrca_inspect.systems.description import DAY_FORMAT, System


def empty_windows(folder: Path, system: System, starts: Iterable[datetime]) -> list[datetime]:
    """The windows in which no table of their own day has a row, in time order."""
    days: dict[str, dict[float, datetime]] = {}
    for start in starts:
        days.setdefault(start.strftime(DAY_FORMAT), {})[start.timestamp()] = start
    for day, empty in days.items():
        columns = {
            folder / "telemetry" / day / table.path: table.time_column
            for table in system.description.tables
        }
        # Smallest first, since one table of metrics usually settles it.
        for path in sorted(filter(Path.is_file, columns), key=lambda path: path.stat().st_size):
            if empty and path.stat().st_size:
                _strike_off(empty, TableReader(path, columns[path], ()))
    return [start for _, start in sorted(pair for empty in days.values() for pair in empty.items())]


def _strike_off(empty: dict[float, datetime], table: TableReader) -> None:
    for piece in table.read({}):
        seconds = piece["time"].to_numpy() / 1e6
        for start in list(empty):
            if ((start <= seconds) & (seconds < start + WINDOW.total_seconds())).any():
                del empty[start]
        if not empty:
            return
