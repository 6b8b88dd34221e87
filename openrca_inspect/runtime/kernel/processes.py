"""Ending processes, and keeping a container below its process limit."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# The container allows 512. The rest is kept free so that the next call can still start.
MAX_TASKS = 384
# Inspect gives 1000 to what it runs, such as a coding agent, which is no background process.
_FIRST_TO_GO = b"999"
_DYING_SECONDS = 5


class _Process(NamedTuple):
    id: int
    parent: int
    is_dead: bool
    threads: int


def signal_group(leader: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def owns_container() -> bool:
    """Whether this is a container's first process, which adopts orphans and cannot be killed."""
    return os.getpid() == 1


def yield_memory_first() -> None:
    """When memory runs out, let the largest of the model's processes go, and not the server."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_bytes(_FIRST_TO_GO)


def reap_orphans(worker: int) -> None:
    """Collect dead orphans, which count against the limit."""
    for process in _processes():
        if process.is_dead and process.parent == 1 and process.id != worker:
            with suppress(ChildProcessError):
                os.waitpid(process.id, os.WNOHANG)


def is_crowded() -> bool:
    return sum(process.threads for process in _processes()) > MAX_TASKS


def end_background(worker: int, from_any_tool: bool = False) -> bool:
    """End what calls to the kernel have left running, and say whether there was any.

    With `from_any_tool`, also what other tools have started, such as another agent's own shell.
    """
    if not owns_container():
        return False

    def background() -> list[int]:
        # A process with no parent is the server, or one that Docker has started.
        living = (p.id for p in _processes() if p.parent and p.id != worker and not p.is_dead)
        return [pid for pid in living if from_any_tool or _yields_memory(pid)]

    # Everything is paused first, so that nothing goes on forking. A fork that was under way can
    # still finish after a listing, and slowly so when memory is short, hence the loop.
    _signal(-1, signal.SIGSTOP)
    living = background()
    found_any = bool(living)
    deadline = time.monotonic() + _DYING_SECONDS
    while living and time.monotonic() < deadline:
        for pid in living:
            _signal(pid, signal.SIGKILL)
        time.sleep(0.02)
        living = background()
    _signal(-1, signal.SIGCONT)
    reap_orphans(worker)
    return found_any


def _signal(pid: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, number)


def _yields_memory(pid: int) -> bool:
    """Children inherit this, so it marks all that came of the worker or of a command."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/oom_score_adj").read_bytes().strip() == _FIRST_TO_GO
    return False


def _processes() -> list[_Process]:
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            stat = (path / "stat").read_bytes().rpartition(b")")[2].split()
            found.append(_Process(int(path.name), int(stat[1]), stat[0] == b"Z", int(stat[17])))
    return found
