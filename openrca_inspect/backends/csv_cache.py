"""Having the large files of a day stored, before a sandbox reads them.

Nothing here can fail a sample. A file that is not stored is simply read by pandas.
"""

import json
import logging
import subprocess
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from pathlib import Path

import anyio

from openrca_inspect.backends.interface import Backend, Making
from openrca_inspect.data import csv_cache
from openrca_inspect.data.source import Source
from openrca_inspect.runtime.csv_cache.entries import FRAME_SUFFIX, Entry, version_of
from openrca_inspect.runtime.files import make_open_folder, open_to_all
from openrca_inspect.runtime.lease import with_lease
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.runtime.sizes import format_size

logger = logging.getLogger(__name__)

# A frame is seldom larger, for each byte of its CSV file.
_FRAME_BYTES_PER_BYTE = 1.4
_MAKING_SECONDS = 1800
# Named like a frame, so that one which a killed run left gives way to a pull too.
_DRAFT = f"draft{FRAME_SUFFIX}"
_IN_USE: dict[Hashable, list[Path]] = {}
"""The frames that this process must not delete, by who needs them."""


class _NoRoom(OSError):
    """There may be room once another day is released."""


class CsvCache:
    def __init__(self, backend: Backend, source: Source, scopes: Iterable[Scope]) -> None:
        """`scopes` are all that the run's sandboxes will see, whose pulls must keep their room."""
        self._backend = backend
        self._source = source
        self._scopes = set(scopes)
        self._given_up: set[Entry] = set()
        self._without_room: set[Entry] = set()

    def remove_outdated(self) -> None:
        """No sandbox may find in a frame what has since been taken out of the data folder."""
        for scope in self._scopes:
            folder = self._backend.csv_cache_folder(
                self._source, self._source.expected_sizes(scope)
            )
            if folder is None:
                continue
            for frame_file in (folder / scope.folder).rglob(f"*{FRAME_SUFFIX}"):
                path = frame_file.relative_to(folder).with_suffix("").as_posix()
                if not Entry(self._source.locate(path), frame_file).is_ready():
                    csv_cache.remove(frame_file)

    def entries(self, day: Scope) -> list[Entry]:
        """One for each large file, largest first. It is ready or not."""
        sizes = self._source.expected_sizes(day)
        folder = self._backend.csv_cache_folder(self._source, sizes)
        if folder is None:
            return []
        paths = csv_cache.large_files(sizes)
        return [Entry.within(folder, path, self._source.locate(path)) for path in paths]

    def has_work(self, day: Scope) -> bool:
        return any(map(self._is_wanted, self.entries(day)))

    async def prepare(self, day: Scope, user: Hashable, say: Callable[[str], object]) -> None:
        """Store the day's large files, and keep them until `release(user)`."""
        entries = self.entries(day)
        _IN_USE[user] = [entry.frame_file for entry in entries]
        for entry in entries:
            # A pull may have failed, and may yet work for a later sample.
            if entry.csv.exists() and self._is_wanted(entry):
                # Outside the shared pool of threads, which the samples that wait could fill.
                await anyio.to_thread.run_sync(
                    partial(self._make_in_turn, entry, say),
                    abandon_on_cancel=True,
                    limiter=anyio.CapacityLimiter(1),
                )
            csv_cache.note_use(entry.frame_file)

    def release(self, user: Hashable) -> None:
        if _IN_USE.pop(user, None):
            self._without_room.clear()

    def _is_wanted(self, entry: Entry) -> bool:
        return not (entry in self._given_up or entry in self._without_room or entry.is_ready())

    def _make_in_turn(self, entry: Entry, say: Callable[[str], object]) -> None:
        """One at a time on the whole machine, since each takes the memory of a whole read."""

        def make(work: Path) -> None:
            if not self._is_wanted(entry):
                return
            try:
                self._make(entry, work / _DRAFT, say)
            except _NoRoom as error:
                self._without_room.add(entry)
                say(f"For now, each sample will parse {entry.csv} for itself. {error}")
            except (OSError, subprocess.TimeoutExpired) as error:
                self._given_up.add(entry)
                say(f"Each sample will parse {entry.csv} for itself. {error}")
            finally:
                (work / _DRAFT).unlink(missing_ok=True)

        try:
            with_lease(csv_cache.top_folder() / "lease", make)
        except OSError as error:
            self._given_up.add(entry)
            logger.info(f"The CSV cache cannot be written: {error}")

    def _make(self, entry: Entry, draft: Path, say: Callable[[str], object]) -> None:
        # A build that was killed may have left its draft, and may still be writing to it.
        draft.unlink(missing_ok=True)
        csv_cache.remove(entry.frame_file)
        version = version_of(entry.csv)
        csv_bytes = entry.csv.stat().st_size
        room = self._make_room(int(_FRAME_BYTES_PER_BYTE * csv_bytes))

        say(f"Reading {entry.csv} ({format_size(csv_bytes)}) once, for all samples.")
        draft.touch()
        # A container's user must write it. The folder keeps the machine's other users out.
        draft.chmod(0o666)
        making = Making(entry.csv, json.dumps(version), draft, room)
        command = self._backend.making_command(self._source, making)
        made = subprocess.run(
            command,
            # `docker run` would take the user's keys, and stop a run that is in the background.
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_MAKING_SECONDS,
            check=False,
        )
        if made.returncode:
            last_line = made.stderr.strip().rpartition("\n")[2]
            raise OSError(last_line or "Reading it was stopped, perhaps for want of memory.")
        open_to_all(draft)
        make_open_folder(entry.frame_file.parent)
        draft.rename(entry.frame_file)
        entry.seal(version)

    def _make_room(self, wanted_bytes: int) -> int:
        room = csv_cache.make_room(
            wanted_bytes,
            self._backend.settings.csv_cache_bytes,
            self._bytes_to_come(),
            in_use={frame for frames in list(_IN_USE.values()) for frame in frames},
        )
        if room < wanted_bytes:
            raise _NoRoom(
                f"Storing it needs {format_size(wanted_bytes - room)} more of the disk, or of "
                "-T csv_cache."
            )
        return room

    def _bytes_to_come(self) -> int:
        """What the run has yet to pull, and to write in disguise."""
        source = self._source
        total = csv_cache.bytes_to_pull(source.plain.cache, map(source.plain_scope, self._scopes))
        for scope in self._scopes:
            expected = source.expected_sizes(scope)
            total += sum(expected[twin.path] for twin in source.twins(scope) if twin.size() is None)
        return total
