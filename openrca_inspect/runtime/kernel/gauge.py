"""Measuring the sandbox's memory and the machine's, by which the host starts more samples."""

import math
from contextlib import suppress
from pathlib import Path
from time import monotonic

from openrca_inspect.runtime.kernel.processes import owns_container
from openrca_inspect.runtime.memory_counters import CGROUPS, held_bytes, memory_folder, read_counter

# earlyoom begins to kill when a tenth of the memory is left.
_SHORT_SHARE = 0.12
# The kill that a shortage leads to also ends it, so it is remembered for this long.
_SHORT_SECONDS = 2
_KIB = 1024


class Gauge:
    def __init__(self, cgroup: Path | None, meminfo: Path, note: Path | None) -> None:
        """
        Args:
            cgroup: The sandbox's own. With none, only the Python worker is measured.
            meminfo: The machine's `/proc/meminfo`.
            note: A file that exists while the machine is short of memory. In a pod it outlasts
                the container, so the next kernel can tell why that was killed.
        """
        self.worker_pid = 0
        self.held_bytes = self.peak_bytes = self.free_bytes = 0
        self.restarted_in_shortage = note is not None and note.exists()
        self._cgroup = cgroup
        self._meminfo = meminfo
        self._note = note
        self._total_bytes = _KIB * read_counter(meminfo, "MemTotal:")
        self._short_at = -math.inf
        self._is_noted = False

    @property
    def machine_is_short(self) -> bool:
        return monotonic() - self._short_at < _SHORT_SECONDS

    def measure(self) -> None:
        if self._cgroup:
            self.held_bytes = held_bytes(self._cgroup)
        else:
            status = Path(f"/proc/{self.worker_pid}/status")
            self.held_bytes = _KIB * read_counter(status, "RssAnon:")
        self.peak_bytes = max(self.peak_bytes, self.held_bytes)
        self.free_bytes = _KIB * read_counter(self._meminfo, "MemAvailable:")
        if self.free_bytes < _SHORT_SHARE * self._total_bytes:
            self._short_at = monotonic()
        self._update_note()

    def _update_note(self) -> None:
        # gVisor has no counters, and presents the sandbox's own limit as the machine's memory.
        if not (self._note and self.held_bytes) or self._is_noted == self.machine_is_short:
            return
        self._is_noted = not self._is_noted
        with suppress(OSError):
            if self._is_noted:
                self._note.touch()
            else:
                self._note.unlink()


if owns_container():
    GAUGE = Gauge(memory_folder(CGROUPS), Path("/proc/meminfo"), Path("/var/tmp/.short-of-memory"))
else:
    GAUGE = Gauge(None, Path("/proc/meminfo"), None)
