"""Sharing a day's bytes among its tables, and writing them."""

import math
import shutil
from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from openrca_inspect.synth.activity import HostActivity
from openrca_inspect.synth.day import Day
from openrca_inspect.synth.logs import LogTable
from openrca_inspect.synth.profile import (
    LogsProfile,
    SeriesProfile,
    ServicesProfile,
    TracesProfile,
)
from openrca_inspect.synth.series import SeriesTable
from openrca_inspect.synth.services import service_bytes, service_rows
from openrca_inspect.synth.shrinking import choose_kpis
from openrca_inspect.synth.traces import TraceTable
from openrca_inspect.systems.description import Table

# KPIs take up to this share of a day, or more if the questions need it.
_KPI_SHARE = 0.5


def write_day(day: Day, folder: Path, size: int, report: Callable[[int], object]) -> int:
    """Write a day's tables, about `size` bytes or the least that it needs, and return the bytes.

    Shares come from estimates, since the bytes written so far would carry a trace of the faults.
    """
    writer = _DayWriter(day, folder, report)
    spare = size - writer.least_event_bytes
    spare -= writer.write_services()
    spare -= writer.write_series(size, spare)
    writer.write_events(max(spare, 0))
    return writer.written


class _DayWriter:
    def __init__(self, day: Day, folder: Path, report: Callable[[int], object]) -> None:
        self.written = 0
        self._day = day
        self._folder = folder
        self._report = report
        self._series: list[SeriesTable] = []
        self._services: list[tuple[Table, ServicesProfile]] = []
        self._events: list[TraceTable | LogTable] = []
        activity = HostActivity(day)
        for table in day.site.system.description.tables:
            match profile := day.site.profile.tables[table.name]:
                case SeriesProfile():
                    self._series.append(SeriesTable(day, activity, table, profile))
                case ServicesProfile():
                    self._services.append((table, profile))
                case TracesProfile():
                    self._events.append(TraceTable(day, table, profile))
                case LogsProfile():
                    self._events.append(LogTable(day, table, profile))

    @property
    def least_event_bytes(self) -> float:
        return sum(events.least_bytes for events in self._events)

    def write_services(self) -> float:
        """Write the tables of services, and return about what that takes."""
        for table, profile in self._services:
            self._write(table, [service_rows(self._day, table, profile)])
        return sum(service_bytes(self._day, profile) for _, profile in self._services)

    def write_series(self, day_size: int, budget: float) -> float:
        """Write the tables of KPIs, in full in the same minutes, and return about what it takes."""
        day = self._day
        choose_kpis(self._series, day.nearest(0), budget if day.site.is_thin else math.inf)
        # Metrics stop growing at their real size, which bounds the series held in memory.
        share_of_real = min(day_size / day.site.profile.real_bytes, 1)
        for series in self._series:
            series.add_filler(series.profile.real_mb * 1e6 * share_of_real)

        def bytes_with(dense_minutes: int) -> float:
            is_dense = day.nearest(dense_minutes)
            return sum(series.total_bytes(is_dense) for series in self._series)

        most = min(budget, _KPI_SHARE * day_size)
        dense_minutes = bisect_right(range(1, len(day.minutes) + 1), most, key=bytes_with)
        for series in self._series:
            self._write(series.table, series.chunks(day.nearest(dense_minutes)))
        return bytes_with(dense_minutes)

    def write_events(self, extra_bytes: float) -> None:
        """Write spans and logs. They share what is beyond their least as real ones share a day."""
        real_mb = sum(events.profile.real_mb for events in self._events)
        for events in self._events:
            share = extra_bytes * events.profile.real_mb / real_mb
            self._write_groups(events.table, events.chunks(share))

    def _write(self, table: Table, chunks: Iterable[memoryview]) -> None:
        self._write_groups(table, (("", chunk) for chunk in chunks))

    def _write_groups(self, table: Table, chunks: Iterable[tuple[str, memoryview]]) -> None:
        """Write each group's chunks together. Named groups wait on disk, not in memory."""
        path = self._folder / table.path
        path.parent.mkdir(parents=True, exist_ok=True)
        header = ",".join(table.columns) + self._day.site.profile.newline
        with path.open("wb") as file, ExitStack() as stack:
            file.write(header.encode())
            waiting: dict[str, IO[bytes]] = {}
            for group, chunk in chunks:
                if group and group not in waiting:
                    waiting[group] = stack.enter_context(TemporaryFile(dir=path.parent))
                self._report(waiting.get(group, file).write(chunk))
            for _, part in sorted(waiting.items()):
                part.seek(0)
                shutil.copyfileobj(part, file)
                part.close()
            self.written += file.tell()
