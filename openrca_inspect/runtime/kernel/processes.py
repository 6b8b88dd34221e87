"""Starting and ending processes, and keeping a container below its process limit."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

# The container allows 512. The rest is kept free so that the next call can still start.
MAX_TASKS = 384
# Inspect gives 1000 to what it runs, such as a coding agent, which is no background process.
_FIRST_TO_GO = b"999"
# When memory runs out, the largest of the model's processes goes, and not the server. A fork of
# the private server may not write this file, so a shell does.
_YIELD_MEMORY_FIRST = b'{ echo %b >/proc/self/oom_score_adj; } 2>&-; exec "$@"' % _FIRST_TO_GO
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


def start_child(
    command: Sequence[str | bytes],
    output: int,
    folder: str | None = None,
    descriptors: Sequence[int] = (),
) -> subprocess.Popen[bytes]:
    """A process for the model's code. It leads a group, and prints both streams to `output`.

    Raises:
        BlockingIOError: If the sandbox is at its limit of processes.
    """
    return subprocess.Popen(
        ["/bin/sh", "-c", _YIELD_MEMORY_FIRST, "sh", *command],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=subprocess.STDOUT,
        pass_fds=descriptors,
        cwd=folder,
        start_new_session=True,
    )


def reap_orphans(worker: int) -> None:
    """Collect dead orphans, which count against the limit."""
    for process in _processes():
        if process.is_dead and process.parent == 1 and process.id != worker:
            with suppress(ChildProcessError):
                os.waitpid(process.id, os.WNOHANG)


def is_crowded() -> bool:
    return sum(process.threads for process in _processes()) > MAX_TASKS


def is_descendant(pid: int) -> bool:
    """Whether a container's process came of its first one. What Docker starts in it does not."""
    parents = {process.id: process.parent for process in _processes()}
    while pid in parents:
        pid = parents.pop(pid)
        if pid == 1:
            return True
    return False


def end_background(worker: int, from_any_tool: bool = False) -> bool:
    """End what calls to the kernel have left running, and say whether there was any.

    With `from_any_tool`, also what other tools have started, such as another agent's own shell.
    """
    if not owns_container():
        return False

    def background() -> list[int]:
        # A process with no parent is the server, or one that Docker has started.
        living = (p.id for p in _processes() if p.parent and p.id != worker and not p.is_dead)
        return [pid for pid in living if _yields_memory(pid) or (from_any_tool and _is_ours(pid))]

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
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)


def _is_ours(pid: int) -> bool:
    """Docker runs the kernel's client as another user."""
    with suppress(ProcessLookupError, PermissionError):
        os.kill(pid, 0)
        return True
    return False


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
