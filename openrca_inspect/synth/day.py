"""One day of one system: its clock, its faults and its random numbers.

Unless the day shrinks to fit, which rows it has depends on the half hours that the questions name,
and on nothing else about the failures. So what decides rows draws from other random numbers than
what a fault does.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

import numpy as np

from openrca_inspect.cases.records import Failure
from openrca_inspect.synth.faults import Fault, unfold
from openrca_inspect.synth.rows import Flags, Floats, Ints, quote
from openrca_inspect.synth.site import Site
from openrca_inspect.systems.description import DAY_FORMAT, UNITS_PER_SECOND, Table

# A slot is a half hour, counted from midnight.
SLOT_MINUTES = 30
DAY_MINUTES = 24 * 60
# `Day.event_times` gives about this many times the events that it is asked for.
EVENT_SURPLUS = 1.05
# No fault lasts this long.
_FAULT_REACH_MINUTES = 10


def seeded(*key: object) -> np.random.Generator:
    """Random numbers that depend on the key alone, not on what else is generated."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(repr(key).encode()).digest()))


def least_bytes(site: Site, failures: Sequence[Failure]) -> int:
    """About what the days of these failures take, if they do not shrink to fit."""
    windows = {int(failure.window_start.timestamp()) // 60 for failure in failures}
    minutes = _around(windows, site.realism.metrics_lead, site.realism.tail)
    return 1000 * site.profile.kb_per_minute * len(minutes)


class Day:
    """What the tables of a day share. Minutes and seconds count from its midnight."""

    def __init__(self, site: Site, name: str, failures: Sequence[Failure], seed: int) -> None:
        self.site = site
        self.realism = site.realism
        self.name = name
        self.seed = seed
        self.midnight = datetime.strptime(name, DAY_FORMAT).replace(tzinfo=site.system.zone)
        starts = [failure.window_start for failure in failures if failure.day == name]
        self._windows = {int(self._seconds_to(start)) // 60 for start in starts}

        spill = site.profile.spill_minutes
        minutes = set(range(-spill, site.profile.hours * 60 + spill))
        minutes.update(_around(self._windows, self.realism.metrics_lead, self.realism.tail))
        earliest = (min(minutes) - _FAULT_REACH_MINUTES) * 60
        latest = max(minutes) * 60

        self.faults: list[Fault] = []
        for failure in failures:
            start = self._seconds_to(failure.time)
            if failure.day == name or earliest <= start <= latest:
                # Seeded by the time, so that a fault is the same on both sides of midnight.
                fault = unfold(site, failure, start, self.lasting_rng("fault", str(failure.time)))
                self.faults.append(fault)
                if failure.day == name:
                    minutes.update(range(int(start // 60), math.ceil(fault.end / 60)))
        self.minutes: Ints = np.array(sorted(minutes))

    def rng(self, *purpose: str) -> np.random.Generator:
        return seeded(self.seed, self.site.system.name, self.name, *purpose)

    def lasting_rng(self, *purpose: str) -> np.random.Generator:
        """Random numbers that are the same on every day."""
        return seeded(self.seed, self.site.system.name, *purpose)

    def stamps(self, table: Table, seconds: Floats | Ints) -> Ints:
        scale = UNITS_PER_SECOND[table.unit_on(self.name)]
        return ((self.midnight.timestamp() + seconds) * scale).astype(np.int64)

    def row_template(self, table: Table, cells: dict[str, str]) -> str:
        cells = {table.time_column: "{time}"} | cells
        row = (quote(cells.get(column, f"{{{column}}}")) for column in table.columns)
        return ",".join(row) + self.site.profile.newline

    def is_near(self, lead: int) -> Flags:
        """By minute, whether it is in or near a half hour that is asked about."""
        return np.isin(self.minutes, _around(self._windows, lead, self.realism.tail))

    def nearest(self, count: int) -> Flags:
        """At least this many minutes: all that the questions need, and then those beside them."""
        is_near = self.is_near(self.realism.metrics_lead)
        needed = self.minutes[is_near] if is_near.any() else self.minutes[:1]
        distance = np.abs(self.minutes[:, None] - needed).min(axis=1)
        rank = np.argsort(np.argsort(distance, kind="stable"))
        is_kept: Flags = is_near | (rank < count)
        return is_kept

    def event_rates(self, near_rate: float, total: float) -> Floats:
        """By minute, how many of `total` events fall in it.

        Near a question there are at least `near_rate` in a minute, and elsewhere about as many in
        a half hour. If that makes more than `total`, a day that shrinks to fit lowers the rate.
        """
        is_near = self.is_near(self.realism.events_lead)
        slots = len(self.minutes) / SLOT_MINUTES
        if self.realism.shrinks_to_fit:
            near_rate = min(near_rate, total / (is_near.sum() + slots))
        needed = is_near * near_rate
        spare = max(total - needed.sum(), near_rate * slots)
        load = traffic(self.minutes)
        rates: Floats = needed + load / load.sum() * spare
        return rates

    def event_times(
        self, near_rate: float, total: float, chunk_size: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """The seconds of about `total` events, in chunks."""
        rates = self.event_rates(near_rate, total)
        # Days differ in volume by more than a fault's longer numbers add to a file.
        rates *= rng.uniform(1, 1.06) * rng.uniform(1, 1.04, len(rates))

        passed = np.concatenate([[0], np.cumsum(rates)])
        count = int(passed[-1])
        for first in range(0, count, chunk_size):
            numbers = np.arange(first, min(first + chunk_size, count))
            place = np.interp(numbers + rng.random(len(numbers)), passed, range(len(passed)))
            index = np.minimum(place.astype(np.int64), len(self.minutes) - 1)
            yield (self.minutes[index] + place - index) * 60

    def _seconds_to(self, time: datetime) -> float:
        return time.timestamp() - self.midnight.timestamp()


def traffic(minutes: Ints) -> Floats:
    """The load against its daily mean: lowest at midnight, highest at noon."""
    load: Floats = 1 - 0.3 * np.cos(2 * np.pi * minutes / DAY_MINUTES)
    return load


def wander(rng: np.random.Generator, length: int, memory: int) -> Floats:
    """Noise of deviation 1 that remembers about this many steps."""
    steps = rng.normal(size=length + memory - 1)
    smoothed: Floats = np.convolve(steps, np.ones(memory), "valid") / np.sqrt(memory)
    return smoothed


def _around(windows: Iterable[int], lead: int, tail: int) -> list[int]:
    minutes: set[int] = set()
    for window in windows:
        minutes.update(range(window - lead, window + SLOT_MINUTES + tail))
    return sorted(minutes)
