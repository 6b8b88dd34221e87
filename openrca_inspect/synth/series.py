"""Tables with one KPI reading per row."""

from collections.abc import Iterator
from itertools import count
from zlib import crc32

import numpy as np

from openrca_inspect.synth.activity import HostActivity
from openrca_inspect.synth.day import SLOT_MINUTES, Day
from openrca_inspect.synth.healthy import HealthySeries
from openrca_inspect.synth.profile import KpiGroup, SeriesProfile
from openrca_inspect.synth.pushed import push_follower, push_leader
from openrca_inspect.synth.rows import Flags, Floats, as_bytes, fill, padded, pick, quote, shuffled
from openrca_inspect.synth.site import STEADY_NOISE, Kpi
from openrca_inspect.systems.description import Table

_MISSED_PROBABILITY = 0.015
# For each host, in a minute.
_OUTAGE_PROBABILITY = 0.002
_OUTAGE_MINUTES = (2, 9)
_MINUTES_PER_CHUNK = 30
# How far readings can exceed a KPI's usual value and greatest change.
_HEADROOM = 10


class SeriesTable:
    """The KPIs of one table on one day. It starts with none."""

    def __init__(
        self, day: Day, activity: HostActivity, table: Table, profile: SeriesProfile
    ) -> None:
        self.day = day
        self.table = table
        self.profile = profile
        self.kpis: list[Kpi] = []
        self._activity = activity
        self._template = day.row_template(table, profile.cells)
        self._first_stamp = int(day.stamps(table, day.minutes[:1] * 60)[0])
        self._is_always_read = day.minutes % SLOT_MINUTES == 0
        # Where a day's files reach into the day before, even the smallest do.
        self._is_always_read[0] = True

    def bytes_of(self, kpi: Kpi, is_dense: Flags) -> float:
        """About what a KPI takes, if it is read in full in these minutes."""
        readings = is_dense.sum() / kpi.group.every + (self._is_always_read & ~is_dense).sum()
        value = f"{kpi.group.usual:g}.0".ljust(_width(kpi.group))
        fields = self._fields(kpi, kpi.hosts[0])
        row = self._template.format(**fields, time=self._first_stamp, value=value)
        return float(len(row) * len(kpi.hosts) * readings)

    def total_bytes(self, is_dense: Flags) -> float:
        return sum(self.bytes_of(kpi, is_dense) for kpi in self.kpis)

    def add_filler(self, budget: float) -> None:
        """Add numbered KPIs, as many as can be read all day within the budget."""
        hosts = self.day.site.select(self.profile.on)
        taken = {kpi.name for kpi in self.day.site.kpis[self.table.name]}
        all_day = np.ones(len(self.day.minutes), bool)
        spare = budget - self.total_bytes(all_day)
        for number in count():
            name = self.profile.filler.format(number)
            if name in taken:
                continue
            usual = 5 + number * 37 % 60
            group = KpiGroup(names=(name,), kinds={"noisy": 1}, usual=usual, noise=STEADY_NOISE)
            kpi = Kpi(name, group, hosts)
            spare -= self.bytes_of(kpi, all_day)
            if spare < 0:
                return
            self.kpis.append(kpi)

    def chunks(self, is_dense: Flags) -> Iterator[memoryview]:
        """The table's rows. Outside the dense minutes, a series is read once in a half hour."""
        day = self.day
        rng = day.rng(self.table.path)
        values = self._all_values(is_dense, rng)
        fields = [self._fields(kpi, host) for kpi in self.kpis for host in kpi.hosts]
        widths = np.array([_width(kpi.group) for kpi in self.kpis for _ in kpi.hosts])
        words = {key: [field[key] for field in fields] for key in fields[0]}
        columns = {key: pick(column, np.arange(len(fields))) for key, column in words.items()}
        for first in range(0, len(day.minutes), _MINUTES_PER_CHUNK):
            block = values[:, first : first + _MINUTES_PER_CHUNK].T
            at, series = np.nonzero(~np.isnan(block))
            cells = {key: column.take(series) for key, column in columns.items()}
            cells["time"] = day.stamps(self.table, day.minutes[first + at] * 60)
            cells["value"] = padded(block[at, series], widths[series])
            rows = fill(self._template, cells, len(series), rng)
            yield as_bytes(rows) if self.profile.is_sorted else shuffled([rows], rng)

    def _all_values(self, is_dense: Flags, rng: np.random.Generator) -> Floats:
        """A row for each series, with NaN in the minutes in which it is not read."""
        day = self.day
        is_near = day.is_near(day.realism.metrics_lead)
        outages = self._outages(rng) if day.realism.is_restless else {}
        values = np.empty((sum(len(kpi.hosts) for kpi in self.kpis), len(day.minutes)))
        filled = 0
        for kpi in self.kpis:
            turns = day.minutes + rng.uniform(0, kpi.group.every, (len(kpi.hosts), 1))
            is_due = turns // kpi.group.every > (turns - 1) // kpi.group.every
            is_read = np.where(is_dense, is_due, self._is_always_read)
            if day.realism.is_restless:
                is_lost = rng.random(is_read.shape) < _MISSED_PROBABILITY
                is_lost |= np.array([outages[host] for host in kpi.hosts])
                # A gap in a leading KPI could hide when a fault began.
                is_lost &= ~(is_near & kpi.group.leads)
                is_read &= ~is_lost
            values[filled : filled + len(is_read)] = self._values(kpi, is_read)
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

    def _values(self, kpi: Kpi, is_read: Flags) -> Floats:
        """A row for each host: its healthy values, moved by whatever pushes its topic."""
        group = kpi.group
        levels, values = HealthySeries(self.day, self._activity, kpi).draw()
        if group.topic:
            rng = self.day.rng("pushes", self.table.path, kpi.name)
            add_pushes = push_leader if group.leads else push_follower
            for row, host in enumerate(kpi.hosts):
                at = is_read[row]
                departures = values[row, at] - levels[row]
                pushes = []
                for topic in (group.topic, *group.follows):
                    pushes += self._activity.pushes.get((host, topic), [])
                add_pushes(departures, self.day.minutes[at] * 60, group, pushes, rng)
                values[row, at] = departures + levels[row]
        # Adding zero turns -0 into 0.
        return np.where(is_read, values.clip(0, group.most).round(group.decimals) + 0.0, np.nan)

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


def _width(group: KpiGroup) -> int:
    """The characters of each reading of a KPI that a fault can move, and 0 for any other."""
    if not group.topic:
        return 0
    greatest = min(group.most, _HEADROOM * (group.usual + abs(group.moves[1])))
    return len(f"{greatest:.{max(group.decimals, 1)}f}")
