"""Telling a sandbox that used up its own memory from a machine that ran out beneath it."""

import math
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from openrca_inspect.runtime.kernel.gauge import GAUGE
from openrca_inspect.runtime.kernel.processes import owns_container
from openrca_inspect.runtime.memory_counters import CGROUPS, read_counter

_LOOK_SECONDS = 0.1
# The limit is counted a moment before the kill that it leads to.
_CAUSE_SECONDS = 2


class MachineOutOfMemory(Exception):
    """Not the model's doing, so the sample must not be scored."""

    def __str__(self) -> str:
        return (
            "The machine ran out of memory and killed a process of this sandbox, which had not "
            "reached a limit of its own. Close other programs, or give the machine or Docker's "
            "virtual machine more memory."
        )


class Count(NamedTuple):
    by_limit: int = 0
    by_machine: int = 0


class Kills:
    """Processes killed for want of memory. One is the limit's if that was reached just before.

    A cgroup counts every such kill of its processes, but only its own limit's being reached.
    Version 1 also counts a limit that was met by dropping cached files, hence "just before".
    """

    def __init__(self, cgroup: Path | None) -> None:
        """With no cgroup there is no limit, and the kills are those of the whole machine."""
        self._cgroup = cgroup
        self._count = Count()
        self._kills, self._limits_reached = self._read()
        self._looked_at = self._reached_at = -math.inf

    def watch(self) -> None:
        """Call this often, so that the order of events is known."""
        if monotonic() - self._looked_at > _LOOK_SECONDS:
            GAUGE.measure()
            self.count()

    def count(self) -> Count:
        kills, limits_reached = self._read()
        self._looked_at = monotonic()
        if limits_reached > self._limits_reached:
            self._reached_at = self._looked_at
        by_limit, by_machine = self._count
        if self._looked_at - self._reached_at < _CAUSE_SECONDS:
            by_limit += kills - self._kills
        else:
            by_machine += kills - self._kills
        self._count = Count(by_limit, by_machine)
        self._kills, self._limits_reached = kills, limits_reached
        return self._count

    def blame_machine_since(self, earlier: Count) -> None:
        if self.count().by_machine > earlier.by_machine:
            raise MachineOutOfMemory

    def _read(self) -> tuple[int, int]:
        """How many processes were killed, and how often the limit was reached."""
        if self._cgroup is None:
            return read_counter(Path("/proc/vmstat"), "oom_kill "), 0
        if (events := self._cgroup / "memory.events").exists():
            return read_counter(events, "oom_kill "), read_counter(events, "oom ")
        folder = self._cgroup / "memory"
        kills = read_counter(folder / "memory.oom_control", "oom_kill ")
        return kills, read_counter(folder / "memory.failcnt") + read_counter(
            folder / "memory.memsw.failcnt"
        )


KILLS = Kills(CGROUPS if owns_container() else None)
