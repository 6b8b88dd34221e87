"""Putting right what the model's code has broken, so that its next call works, and telling it."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from openrca_inspect.runtime.kernel import processes
from openrca_inspect.runtime.kernel.drafts import Draft
from openrca_inspect.runtime.kernel.memory import KILLS, Count
from openrca_inspect.runtime.kernel.session import Session

_SCRATCH_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_LOW_SPACE_BYTES = 2**20


def enter_work_dir(folder: Path) -> bool:
    """Make it if need be, and say whether it was there and usable."""
    # Path.is_dir raises for a link into a folder that may not be read.
    is_folder = os.path.isdir(folder)  # noqa: PTH112
    was_usable = is_folder and os.access(folder, os.R_OK | os.W_OK | os.X_OK)
    # This fails while the scratch space is full, which has a note of its own.
    with suppress(OSError):
        if not was_usable:
            if folder.is_symlink() or not is_folder:
                folder.unlink(missing_ok=True)
            folder.mkdir(parents=True, exist_ok=True)
            folder.chmod(stat.S_IRWXU)
        os.chdir(folder)
    return was_usable


def note_full_scratch(draft: Draft) -> None:
    for folder in _SCRATCH_FOLDERS:
        if os.access(folder, os.W_OK):
            space = os.statvfs(folder)
            has_inodes = space.f_favail or not space.f_files
            if space.f_bavail * space.f_frsize < _LOW_SPACE_BYTES or not has_inodes:
                draft.tell(f"{folder} is full. Delete files there to write more.", "disk_full")


class ContainerUpkeep:
    """Keeps memory and processes free for the next call."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._kills = Count()

    def run(self, draft: Draft) -> None:
        earlier, self._kills = self._kills, KILLS.count()
        KILLS.blame_machine_since(earlier)
        worker = self._session.pid
        processes.reap_orphans(worker)
        if self._kills.by_limit > earlier.by_limit:
            if "out_of_memory" not in draft.events:
                note = "The sandbox ran out of memory, and a process was killed."
                draft.tell(note, "out_of_memory")
            if draft.status != "timeout":
                draft.status = "out_of_memory"
            # One that grows again, or is started again, would go on to starve Python.
            if processes.end_background(worker):
                draft.tell("The background processes were ended to free memory.")
        if processes.is_crowded() and processes.end_background(worker, from_any_tool=True):
            note = "Too many processes were running, so the background ones were ended."
            draft.tell(note, "too_many_processes")
        if processes.is_crowded():
            cause = f"Python had over {processes.MAX_TASKS} threads and child processes"
            self._session.restart(draft, cause, "too_many_processes")
            processes.reap_orphans(self._session.pid)
