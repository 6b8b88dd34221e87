"""Tables with one KPI reading per row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from zlib import crc32

import numpy as np

from openrca_inspect.synth.activity import HostActivity
from openrca_inspect.synth.day import SLOT_MINUTES, Day
from openrca_inspect.synth.healthy import HealthySeries
from openrca_inspect.synth.profile import KpiGroup, SeriesProfile
from openrca_inspect.synth.pushed import push_follower, push_leader
from openrca_inspect.synth.rows import Flags, Floats, as_bytes, fill, pick, quote, shuffled
from openrca_inspect.synth.site import STEADY_NOISE, Kpi
from openrca_inspect.systems.description import Table

_MISSED_PROBABILITY = 0.015
# For each host, in a minute.
_OUTAGE_PROBABILITY = 0.002
_OUTAGE_MINUTES = (2, 9)
_MINUTES_PER_CHUNK = 30


@dataclass(frozen=True)
class Series:
    """One KPI of one host."""

    kpi: Kpi
    host: str
    row_bytes: int
    """About what one reading takes."""


class SeriesTable:
    """The KPIs of one table on one day."""

    def __init__(
        self, day: Day, activity: HostActivity, table: Table, profile: SeriesProfile
    ) -> None:
        self.day = day
        self.table = table
        self.profile = profile
        self.series: list[Series] = []
        self._kpis: list[Kpi] = []
        self._activity = activity
        self._template = day.row_template(table, profile.cells)
        self._first_stamp = int(day.stamps(table, day.minutes[:1] * 60)[0])
        for kpi in self._kpis_for_faults():
            self._add(kpi)

    @property
    def bytes_per_minute(self) -> float:
        return sum(series.row_bytes / series.kpi.group.every for series in self.series)

    def add_filler(self, budget: float) -> None:
        """Add numbered KPIs, as many as can be read all day within the budget."""
        hosts = self.day.site.select(self.profile.on)
        taken = {kpi.name for kpi in self._kpis}
        spare_per_minute = budget / len(self.day.minutes) - self.bytes_per_minute
        for number in count():
            name = self.profile.filler.format(number)
            if name in taken:
                continue
            usual = 5 + number * 37 % 60
            group = KpiGroup(names=(name,), kinds={"noisy": 1}, usual=usual, noise=STEADY_NOISE)
            kpi = Kpi(name, group, hosts)
            spare_per_minute -= self._row_bytes(kpi, hosts[0]) * len(hosts)
            if spare_per_minute < 0:
                return
            self._add(kpi)

    def chunks(self, is_kept: Flags, is_dense: Flags) -> Iterator[memoryview]:
        """The rows of the series that are kept.

        `is_dense` has a row for each series and a column for each minute. Where it is false, a
        series is read only once in a half hour.
        """
        day = self.day
        rng = day.rng(self.table.path)
        values = self._all_values(is_kept, is_dense, rng)
        kept = [self.series[index] for index in np.flatnonzero(is_kept)]
        fields = [self._fields(series.kpi, series.host) for series in kept]
        words = {key: [field[key] for field in fields] for key in fields[0]}
        columns = {key: pick(column, np.arange(len(kept))) for key, column in words.items()}
        for first in range(0, len(day.minutes), _MINUTES_PER_CHUNK):
            block = values[:, first : first + _MINUTES_PER_CHUNK].T
            at, series = np.nonzero(~np.isnan(block))
            cells = {key: column.take(series) for key, column in columns.items()}
            cells["time"] = day.stamps(self.table, day.minutes[first + at] * 60)
            cells["value"] = block[at, series]
            rows = fill(self._template, cells, len(series), rng)
            yield as_bytes(rows) if self.profile.is_sorted else shuffled([rows], rng)

    def _kpis_for_faults(self) -> list[Kpi]:
        """The table's KPIs. A given record can blame a host for one that it would not have."""
        site = self.day.site
        lacking = set()
        for fault in self.day.faults:
            for push in fault.pushes:
                if push.is_cause and (push.host, push.topic) not in site.cadences:
                    lacking.add((push.host, push.topic))
        kpis = []
        for kpi in site.kpis[self.table.name]:
            blamed = {pair for pair in lacking if pair[1] == kpi.group.topic}
            lacking -= blamed
            kpis.append(replace(kpi, hosts=kpi.hosts + sorted(host for host, _ in blamed)))
        return kpis

    def _add(self, kpi: Kpi) -> None:
        self._kpis.append(kpi)
        self.series += [Series(kpi, host, self._row_bytes(kpi, host)) for host in kpi.hosts]

    def _all_values(self, is_kept: Flags, is_dense: Flags, rng: np.random.Generator) -> Floats:
        """A row for each series that is kept, with NaN in the minutes in which it is not read."""
        day = self.day
        is_near = day.is_near(day.realism.metrics_lead)
        outages = self._outages(rng) if day.realism.is_restless else {}
        values = np.empty((is_kept.sum(), len(day.minutes)))
        filled = 0
        first = 0
        for kpi in self._kpis:
            rows = slice(first, first + len(kpi.hosts))
            first = rows.stop
            if not is_kept[rows].any():
                continue
            healthy = HealthySeries(day, self._activity, kpi, is_kept[rows])
            turns = day.minutes + rng.uniform(0, kpi.group.every, (len(healthy.hosts), 1))
            is_due = turns // kpi.group.every > (turns - 1) // kpi.group.every
            is_read = np.where(
                is_dense[rows][is_kept[rows]], is_due, day.minutes % SLOT_MINUTES == 0
            )
            if day.realism.is_restless:
                is_lost = rng.random(is_read.shape) < _MISSED_PROBABILITY
                is_lost |= np.array([outages[host] for host in healthy.hosts])
                # A gap in a leading KPI could hide when a fault began.
                is_lost &= ~(is_near & kpi.group.leads)
                is_read &= ~is_lost
            values[filled : filled + len(is_read)] = self._values(kpi, healthy, is_read)
            filled += len(is_read)
        return values

    def _outages(self, rng: np.random.Generator) -> dict[str, Flags]:
        """By host, the minutes in which its collector is down."""
        minutes = len(self.day.minutes)
        outages = {}
        for host in self.day.site.select(self.profile.on):
            outages[host] = np.zeros(minutes, bool)
            for first in np.flatnonzero(rng.random(minutes) < _OUTAGE_PROBABILITY):
                outages[host][first : first + rng.integers(*_OUTAGE_MINUTES)] = True
        return outages

    def _values(self, kpi: Kpi, healthy: HealthySeries, is_read: Flags) -> Floats:
        """A row for each host: its healthy values, moved by whatever pushes its topic."""
        group = kpi.group
        levels, values = healthy.draw()
        if group.topic:
            rng = self.day.rng("pushes", self.table.path, kpi.name)
            add_pushes = push_leader if group.leads else push_follower
            for row, host in enumerate(healthy.hosts):
                at = is_read[row]
                departures = values[row, at] - levels[row]
                pushes = self._activity.pushes.get((host, group.topic), [])
                add_pushes(departures, self.day.minutes[at] * 60, group, pushes, rng)
                values[row, at] = departures + levels[row]
        # Adding zero turns -0 into 0.
        return np.where(is_read, values.clip(0, group.most).round(group.decimals) + 0.0, np.nan)

    def _row_bytes(self, kpi: Kpi, host: str) -> int:
        fields = self._fields(kpi, host)
        value = f"{kpi.group.usual:g}.0"
        return len(self._template.format(**fields, time=self._first_stamp, value=value))

    def _fields(self, kpi: Kpi, host: str) -> dict[str, str]:
        """What a row's template can say of its series."""
        site = self.day.site
        return {
            "host": host,
            "node": site.node_of.get(host, ""),
            "pool": site.pool_of(host),
            "kpi": quote(kpi.name),
            "kpi_number": f"{crc32(kpi.name.encode()) % 1000:03}",
            "item": f"{crc32(f'{host} {kpi.name}'.encode()):010}",
        }
