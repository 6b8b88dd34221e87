"""Starting only as many samples as the machine's memory holds.

Each kernel reports what its sandbox holds and what the machine has free, which together give the
capacity. A sample starts if the peaks expected of it and of those that are running fit in that.
"""

import itertools
import math
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from openrca_inspect.runtime.memory_counters import held_bytes, limit_bytes
from openrca_inspect.runtime.protocol import Reply

# A kernel with pandas and a few small frames.
_IDLE_BYTES = 300 * 2**20
# pandas peaks at about this many times the size of a CSV file that it reads whole.
_READ_FACTOR = 2.4
# A stored frame takes none of a sample's own memory, but what the model makes of it does.
_SERVED_FACTOR = 0.4
# Until the first kernel reports.
_ASSUMED_CAPACITY = 2**30
_USABLE_SHARE = 0.95
_READING_SECONDS = 60
_SAMPLES_REMEMBERED = 20
_QUIET_ENDS_PER_RAISE = 10
_RECHECK_SECONDS = 1


def whole_read_bytes(largest_file_bytes: int, is_served: bool = False) -> int:
    """The peak of a sample that reads its largest file whole, as most models do."""
    return _IDLE_BYTES + int((_SERVED_FACTOR if is_served else _READ_FACTOR) * largest_file_bytes)


class Habits:
    """How much memory one model takes on one task, as shares of each case's whole read."""

    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self._shares: deque[float] = deque(maxlen=_SAMPLES_REMEMBERED)
        self._ended = 0

    def learn(self, place: "Place") -> None:
        self._shares.append(place.share)
        self._ended += 1

    def expected_bytes(self, places: list["Place"]) -> float:
        """The sum of their peaks, if they turn out like the heaviest of the latest samples."""
        # Light samples end first, so the guess of a whole read fades instead of vanishing.
        guess = 0.5**self._ended
        shares = sorted(self._shares, reverse=True) or [guess]
        largest_first = sorted(places, key=lambda place: place.whole_read_bytes, reverse=True)
        total = 0.0
        for place, share in zip(largest_first, itertools.cycle(shares)):
            expected = max(share, guess, place.least_share) * place.whole_read_bytes
            total += min(max(expected, place.peak_bytes), self.limit_bytes)
        return total


@dataclass(eq=False)
class Place:
    """One try at a sample, from when it asks to start until its sandbox is gone."""

    gate: "Gate"
    habits: Habits
    whole_read_bytes: int
    most_at_once: float = math.inf
    earlier_kills: int = 0
    least_share: float = 0
    """1 while a whole read is sure to come, for the CSV cache."""
    has_ended: Callable[[], bool] = lambda: False
    weigh: Callable[[], None] = lambda: None
    """Brings what is expected of it up to date, since frames come and go while it waits."""
    enclosing_cgroups: list[Path] = field(default_factory=list)
    held_bytes: int = 0
    """What its sandbox surely holds now, which is 0 while a call runs and once it is scored."""
    peak_bytes: int = 0
    admitted: anyio.Event = field(default_factory=anyio.Event)

    @property
    def share(self) -> float:
        return self.peak_bytes / self.whole_read_bytes

    def report(self, reply: Reply) -> None:
        self.held_bytes = reply.held_bytes
        self.peak_bytes = max(self.peak_bytes, reply.peak_bytes)
        rooms = [limit_bytes(cgroup) - held_bytes(cgroup) for cgroup in self.enclosing_cgroups]
        # A machine that does not say what is free holds nothing back.
        self.gate.note_free(min([reply.free_bytes or math.inf, *rooms]))

    def note_kill(self, peak_bytes: int) -> None:
        self.peak_bytes = max(self.peak_bytes, peak_bytes)
        self.gate.note_kill()


PLACE: ContextVar[Place | None] = ContextVar("openrca_place", default=None)
"""That of the current sample, unless its back end finds room by itself."""


class Gate:
    """All the tasks of one run share it. Samples start in the order in which they asked."""

    def __init__(self) -> None:
        self.running: list[Place] = []
        self.waiting: deque[Place] = deque()
        self._capacities: deque[tuple[float, float]] = deque()
        self._safe_count = math.inf
        self._quiet_ends = 0

    @property
    def capacity_bytes(self) -> float:
        """A reading taken during another sample's call is too low, so the best recent one holds."""
        return max((capacity for _, capacity in self._capacities), default=_ASSUMED_CAPACITY)

    async def enter(self, place: Place) -> None:
        self.waiting.append(place)
        try:
            while not place.admitted.is_set():
                if self.waiting[0] is place:
                    self.admit_waiting()
                with anyio.move_on_after(_RECHECK_SECONDS):
                    await place.admitted.wait()
        finally:
            if not place.admitted.is_set():
                self.waiting.remove(place)

    def note_free(self, free_bytes: float) -> None:
        now = time.monotonic()
        self._capacities.append((now, free_bytes + sum(one.held_bytes for one in self.running)))
        while now - self._capacities[0][0] > _READING_SECONDS:
            self._capacities.popleft()
        self.admit_waiting()

    def note_kill(self) -> None:
        """The measurements missed something, so fewer run for a while."""
        self._safe_count = max(1, min(self._safe_count, len(self.running) - 1))
        self._quiet_ends = 0

    def note_quiet_end(self) -> None:
        self._quiet_ends += 1
        if self._quiet_ends % _QUIET_ENDS_PER_RAISE == 0:
            self._safe_count += 1

    def admit_waiting(self) -> None:
        self.running = [place for place in self.running if not place.has_ended()]
        while self.waiting and self._fits(self.waiting[0]):
            place = self.waiting.popleft()
            self.running.append(place)
            place.admitted.set()

    def _fits(self, newcomer: Place) -> bool:
        newcomer.weigh()
        if not self.running:
            return True
        places = [*self.running, newcomer]
        if len(places) > min(newcomer.most_at_once, self._safe_count):
            return False
        kills = max(place.earlier_kills for place in places)
        if kills > 1:
            return False
        if kills == 1:
            # Then none can take another's memory, whatever their models do.
            needed: float = sum(place.habits.limit_bytes for place in places)
        else:
            needed = _expected_bytes(places)
        return needed <= _USABLE_SHARE * self.capacity_bytes


def _expected_bytes(places: list[Place]) -> float:
    total = 0.0
    for habits in {place.habits for place in places}:
        total += habits.expected_bytes([place for place in places if place.habits is habits])
    return total
