"""Taking back what an unfinished import did to its folder.

Files wait in a work folder as new0, new1 and so on, each beside a link old0 to the file that it
replaces or a mark added0. The journal says where each goes. An import is done once none is left.

As a script, this is the guard: it outlives an import and clears up however that ended. It imports
only the standard library, so that it starts at once.
"""

import fcntl
import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

WORK, JOURNAL = ".importing", "journal.json"


@contextmanager
def locked(folder: Path, wait: bool = False) -> Iterator[None]:
    """Unless it is to wait, it raises BlockingIOError if another process has the folder."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise
        except OSError:
            pass  # Some network file systems have no locks.
        yield
    finally:
        os.close(descriptor)


def settle(folder: Path) -> None:
    """Undo an import that is not done, and remove its work folder. The caller holds the lock."""
    work = folder / WORK
    try:
        names = json.loads((work / JOURNAL).read_bytes())
    except (FileNotFoundError, ValueError):
        # No file moves before the journal is whole.
        names = []
    is_done = not any(work.glob("new*"))
    for number, name in enumerate(names):
        if (path := Path(name)).is_absolute() or ".." in path.parts:
            continue
        if not is_done and (old := work / f"old{number}").exists():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(old, folder / path)
        elif not is_done and (work / f"added{number}").exists():
            (folder / path).unlink(missing_ok=True)
        for parent in path.parents[:-1]:
            _remove_if_empty(folder / parent)
    (work / JOURNAL).unlink(missing_ok=True)
    shutil.rmtree(work, ignore_errors=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _clear_up(scratch: Path, folder: Path, *made: Path) -> None:
    # The pipe closes when the import ends. One that was killed may hold its lock a little longer.
    was_killed = not sys.stdin.read()
    with suppress(OSError), locked(folder, wait=was_killed):
        settle(folder)
        for path in made:
            _remove_if_empty(path)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    _clear_up(*map(Path, sys.argv[1:]))
