"""Sharing a day's bytes among its tables, and writing them."""

import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from openrca_inspect.synth.activity import HostActivity
from openrca_inspect.synth.day import EVENT_SURPLUS, Day
from openrca_inspect.synth.logs import log_chunks
from openrca_inspect.synth.profile import (
    LogsProfile,
    SeriesProfile,
    ServicesProfile,
    TracesProfile,
)
from openrca_inspect.synth.series import SeriesTable
from openrca_inspect.synth.services import service_rows
from openrca_inspect.synth.shrinking import Shrinker
from openrca_inspect.synth.traces import trace_chunks
from openrca_inspect.systems.description import Table

# Of a day that does not shrink, KPIs take up to this share, or more if the questions need it.
_KPI_SHARE = 0.5
# Of one that does, the KPIs that faults move may take this much. Their real share would hold none.
_MAX_KPI_SHARE = 0.8
_KEPT_FOR_EVENTS = 120_000
_MAX_SERVICES_SHARE = 0.03


def write_day(day: Day, folder: Path, size: int, report: Callable[[int], object]) -> int:
    """Write a day's tables, about `size` bytes or the least that it needs, and return the bytes."""
    writer = _DayWriter(day, folder, report)
    if day.realism.shrinks_to_fit:
        writer.write_shrunk_series(size)
        writer.write_services(_MAX_SERVICES_SHARE * size)
        writer.write_events(size - writer.written)
    else:
        # From an estimate: the bytes written so far would carry a trace of the faults.
        estimate = writer.write_all_series(_KPI_SHARE * size)
        writer.write_services(np.inf)
        writer.write_events(size - estimate)
    return writer.written


class _DayWriter:
    def __init__(self, day: Day, folder: Path, report: Callable[[int], object]) -> None:
        self.written = 0
        self._day = day
        self._folder = folder
        self._report = report
        profiles = day.site.profile.tables
        described = day.site.system.description.tables
        self._tables = [(table, profiles[table.name]) for table in described]

    def write_all_series(self, budget: float) -> float:
        """Write every series, in full in the same minutes, and return about what that takes."""
        tables = self._series_tables()
        bytes_per_minute = sum(table.bytes_per_minute for table in tables)
        is_dense = self._day.nearest(int(budget / bytes_per_minute))
        for table in tables:
            is_kept = np.ones(len(table.series), bool)
            by_series = np.broadcast_to(is_dense, (len(is_kept), len(is_dense)))
            self._write(table.table, table.chunks(is_kept, by_series))
        return bytes_per_minute * int(is_dense.sum())

    def write_shrunk_series(self, day_size: int) -> None:
        """Give each table its real share of the day, or more if its faults need it."""
        tables = self._series_tables()
        shrinkers = [Shrinker(table) for table in tables]
        wanted = sum(shrinker.wanted_bytes for shrinker in shrinkers)
        granted = min(1, (_MAX_KPI_SHARE * day_size - _KEPT_FOR_EVENTS) / wanted)
        # Metrics stop growing at their real size, which bounds the series held in memory.
        bytes_per_real_mb = min(day_size / sum(profile.real_mb for _, profile in self._tables), 1e6)
        for table, shrinker in zip(tables, shrinkers, strict=True):
            budget = max(table.profile.real_mb * bytes_per_real_mb, granted * shrinker.wanted_bytes)
            table.add_filler(budget)
            self._write(table.table, table.chunks(*shrinker.fit(budget)))

    def write_services(self, budget: float) -> None:
        for table, profile in self._tables:
            if isinstance(profile, ServicesProfile):
                self._write(table, [service_rows(self._day, table, profile, budget)])

    def write_events(self, budget: float) -> None:
        """Share the budget among the tables of spans and logs, as the real ones share a day."""
        tables = [
            (table, profile)
            for table, profile in self._tables
            if isinstance(profile, TracesProfile | LogsProfile)
        ]
        real_mb_left = sum(profile.real_mb for _, profile in tables)
        for table, profile in tables:
            share = budget * profile.real_mb / real_mb_left
            asked = share / EVENT_SURPLUS
            written_before = self.written
            if isinstance(profile, TracesProfile):
                self._write_groups(table, trace_chunks(self._day, table, profile, asked))
            else:
                self._write(table, log_chunks(self._day, table, profile, asked))
            real_mb_left -= profile.real_mb
            # Only a day that shrinks makes up for a table that took more than its share.
            budget -= self.written - written_before if self._day.realism.shrinks_to_fit else share

    def _series_tables(self) -> list[SeriesTable]:
        activity = HostActivity(self._day)
        return [
            SeriesTable(self._day, activity, table, profile)
            for table, profile in self._tables
            if isinstance(profile, SeriesProfile)
        ]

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
