"""Changing the folder all at once or not at all, and one import at a time."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from openrca_inspect.incidents.importing import journal
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import make_open_folder, open_to_all
from openrca_inspect.systems.folders import SYSTEM_FILE


class Change:
    """It lasts as long as the stack. Nothing in the folder changes before `commit`."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder, self._stack = folder, stack
        self._missing = [path for path in (folder, *folder.parents) if not path.exists()]
        scratch = tempfile.TemporaryDirectory(prefix="openrca-import-")
        self.scratch = Path(stack.enter_context(scratch))
        # In a session of its own, so that what kills this process does not reach it.
        guard = subprocess.Popen(
            [sys.executable, "-I", "-S", journal.__file__, self.scratch, folder, *self._missing],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        stack.callback(guard.communicate, b"ended")
        if not self._missing:
            self._hold()

    def commit(self, files: Mapping[Path, Path | None]) -> None:
        """Put each file in its place, or with None remove what is there."""
        if self._missing:
            make_open_folder(self._folder)
            self._hold()
            if any(self._folder.iterdir()):
                raise OpenRCAError(f"Something else has made {self._folder}. Import again.")
        work = self._folder / journal.WORK
        work.mkdir()
        # The description goes last. So it is never taken back, which could cost the user an edit.
        targets = sorted(files, key=lambda path: (bool(files[path]), path.name == SYSTEM_FILE))
        for number, target in enumerate(targets):
            if source := files[target]:
                shutil.move(source, new := work / f"new{number}")
                open_to_all(new)
                with suppress(OSError):
                    shutil.copymode(target, new)
            if not target.exists():
                (work / f"added{number}").touch()
            elif target.name != SYSTEM_FILE:
                _keep(target, work / f"old{number}")
        names = [str(target.relative_to(self._folder)) for target in targets]
        (work / journal.JOURNAL).write_text(json.dumps(names), encoding="utf-8")
        for number, target in enumerate(targets):
            if files[target]:
                make_open_folder(target.parent)
                place = target.resolve() if target.name == SYSTEM_FILE else target
                shutil.move(work / f"new{number}", place)
            else:
                target.unlink()

    def _hold(self) -> None:
        try:
            self._stack.enter_context(journal.locked(self._folder))
        except BlockingIOError:
            raise OpenRCAError(
                f"Another import is writing {self._folder}. Wait for it to end."
            ) from None
        # An earlier import may have been killed together with its guard.
        journal.settle(self._folder)
        self._stack.callback(journal.settle, self._folder)


def _keep(path: Path, copy: Path) -> None:
    try:
        copy.hardlink_to(path)
    except OSError:
        shutil.copy2(path, copy)
