"""One day of one system: its clock, its faults and its random numbers.

Which rows it has depends on the half hours that the questions name, and on nothing else about the
failures. So what decides rows draws from other random numbers than what a fault does.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property

import numpy as np

from openrca_inspect.cases.records import Failure
from openrca_inspect.synth.faults import Fault, unfold
from openrca_inspect.synth.rows import Flags, Floats, Ints, quote
from openrca_inspect.synth.site import Site
from openrca_inspect.systems.description import DAY_FORMAT, UNITS_PER_SECOND, Table

# A slot is a half hour, counted from midnight.
SLOT_MINUTES = 30
DAY_MINUTES = 24 * 60
# On average, `Day.event_times` gives this many times the events that its rates ask for.
EVENT_SURPLUS = 1.05
# No fault lasts this long.
_FAULT_REACH_MINUTES = 10


def seeded(*key: object) -> np.random.Generator:
    """Random numbers that depend on the key alone, not on what else is generated."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(repr(key).encode()).digest()))


def least_bytes(site: Site, failures: Sequence[Failure], day: str) -> int:
    """About the least that a day takes."""
    starts = [failure.window_start for failure in failures if failure.day == day]
    windows = {int(start.timestamp()) // 60 for start in starts}
    near_minutes = len(_around(windows, site.realism.metrics_lead, site.realism.tail))
    # Far from a question, a half hour takes about as much as a minute near one.
    slots = site.profile.hours * 60 // SLOT_MINUTES
    return 1000 * site.volume.kb * (near_minutes + slots)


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
        self.minutes: Ints = np.array(sorted(minutes))
        earliest = (min(minutes) - _FAULT_REACH_MINUTES) * 60
        latest = max(minutes) * 60

        self.faults: list[Fault] = []
        for failure in failures:
            start = self._seconds_to(failure.time)
            if earliest <= start <= latest:
                # Seeded by the time, so that a fault is the same on both sides of midnight.
                fault = unfold(site, failure, start, self.lasting_rng("fault", str(failure.time)))
                self.faults.append(fault)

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
        is_kept: Flags = self.is_near(self.realism.metrics_lead) | (self._nearness < count)
        return is_kept

    def event_rates(self, near_rate: float, extra: float = 0) -> Floats:
        """By minute, how many events fall in it, with `extra` ones spread over the day.

        Near a question there are at least `near_rate` in a minute. Elsewhere there are as many in
        a half hour, or just one if the day is thin.
        """
        per_slot = 1 if self.site.is_thin else near_rate
        spread = per_slot * len(self.minutes) / SLOT_MINUTES + extra
        load = traffic(self.minutes)
        near = self.is_near(self.realism.events_lead) * near_rate
        rates: Floats = near + load / load.sum() * spread
        return rates

    def event_times(
        self, rates: Floats, chunk_size: int, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """The seconds of events at about these rates, in chunks."""
        # Days differ in volume by more than a fault's longer numbers add to a file.
        rates = rates * rng.uniform(1, 1.06) * rng.uniform(1, 1.04, len(rates))

        passed = np.concatenate([[0], np.cumsum(rates)])
        count = int(passed[-1])
        for first in range(0, count, chunk_size):
            numbers = np.arange(first, min(first + chunk_size, count))
            place = np.interp(numbers + rng.random(len(numbers)), passed, range(len(passed)))
            index = np.minimum(place.astype(np.int64), len(self.minutes) - 1)
            yield (self.minutes[index] + place - index) * 60

    @cached_property
    def _nearness(self) -> Ints:
        """Each minute's rank by its distance from those that the questions need."""
        is_near = self.is_near(self.realism.metrics_lead)
        needed = self.minutes[is_near] if is_near.any() else self.minutes[:1]
        distance = np.abs(self.minutes[:, None] - needed).min(axis=1)
        return np.argsort(np.argsort(distance, kind="stable"))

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
