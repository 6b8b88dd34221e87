"""The cache's layout on disk: the data set's own, with our records in `.openrca/`."""

import hashlib
import json
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import write_atomically

FORMAT = 1
STATE_FOLDER = ".openrca"
XET_FALLBACK = "The Hub's Xet hosts do not deliver, so the pull goes on over HTTP."
_XET_NOTE = "failures/xet"
_XET_PAUSE_SECONDS = 3600
_CLUTTER = {STATE_FOLDER, ".DS_Store", ".gitkeep", "Thumbs.db", "desktop.ini", "lost+found"}


def size_on_disk(path: Path) -> int:
    """The bytes of a file, or of all in a folder, that others may be moving or deleting."""
    total = 0
    with suppress(OSError):
        total = sum(map(size_on_disk, path.iterdir())) if path.is_dir() else path.stat().st_size
    return total


@dataclass(frozen=True)
class Origin:
    """Where a cache's files come from. `commit` is what `revision` meant at the first pull."""

    dataset: str
    revision: str
    commit: str


@dataclass(frozen=True)
class RemoteFile:
    """A file as the Hub lists it: large ones with a SHA-256, small ones with Git's hash."""

    path: str
    size: int
    sha256: str | None
    git_sha1: str

    def has_size_of(self, local: Path) -> bool:
        try:
            return local.stat().st_size == self.size
        except OSError:
            return False

    def matches(self, local: Path) -> bool:
        if not self.has_size_of(local):
            return False
        digest = hashlib.sha256() if self.sha256 else hashlib.sha1(b"blob %d\0" % self.size)
        with local.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
        return digest.hexdigest() == (self.sha256 or self.git_sha1)


@dataclass(frozen=True)
class Scope:
    """The telemetry that one sandbox sees: a system's day, or every day."""

    system: str
    day: str | None = None

    @property
    def folder(self) -> str:
        return "/".join(filter(None, [self.system, "telemetry", self.day]))

    def __str__(self) -> str:
        return f"{self.system} {self.day}" if self.day else self.system


class Cache:
    """A data folder that this package fills. Reading it needs no network and no write access."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.state = root / STATE_FOLDER
        self._listings: dict[str, list[RemoteFile]] = {}

    @staticmethod
    def can_use(root: Path) -> bool:
        """Whether the folder is absent, empty or a cache already."""
        is_empty = not root.exists() or all(entry.name in _CLUTTER for entry in root.iterdir())
        return is_empty or (root / STATE_FOLDER / "cache.json").exists()

    def origin(self) -> Origin | None:
        record = self._read("cache.json")
        if record is None:
            return None
        if record["format"] > FORMAT:
            raise OpenRCAError(f"{self.root} was filled by a later openrca-inspect. Upgrade it.")
        return Origin(record["dataset"], record["revision"], record["commit"])

    def save_origin(self, origin: Origin) -> None:
        self._write("cache.json", {"format": FORMAT, **asdict(origin)})

    def listing(self, system: str) -> list[RemoteFile]:
        """The system's files on the Hub, or none if it has not been listed yet."""
        if not self._listings.get(system):
            entries = self._read(f"listings/{system}.json") or []
            self._listings[system] = [RemoteFile(**entry) for entry in entries]
        return self._listings[system]

    def save_listing(self, system: str, files: Iterable[RemoteFile]) -> None:
        self._write(f"listings/{system}.json", [asdict(file) for file in files])

    def files(self, scope: Scope) -> list[RemoteFile]:
        prefix = f"{scope.folder}/"
        return [file for file in self.listing(scope.system) if file.path.startswith(prefix)]

    def days(self, scope: Scope) -> list[Scope]:
        """The days of the scope that the Hub has."""
        names = {file.path.split("/")[-3] for file in self.files(scope)}
        return [Scope(scope.system, name) for name in sorted(names)]

    def mark(self, day: Scope) -> Path:
        """The file whose presence says that the day was pulled and checked."""
        return self.state / "complete" / day.folder

    def lease(self, name: str) -> Path:
        """Held by whoever is pulling the named part. Files wait in it until all are there."""
        return self.state / "leases" / name

    def avoid_xet(self) -> None:
        write_atomically(self.state / _XET_NOTE, "")

    def avoids_xet(self) -> bool:
        """Whether Xet failed lately, so that each sample's pull need not find that out."""
        with suppress(OSError):
            return time.time() - (self.state / _XET_NOTE).stat().st_mtime < _XET_PAUSE_SECONDS
        return False

    def failure_note(self, scope: Scope) -> Path:
        return self.state / "failures" / scope.system / f"{scope.day or 'all'}.txt"

    def is_complete(self, scope: Scope) -> bool:
        marked = all(self.mark(day).exists() for day in self.days(scope))
        return marked and all(file.has_size_of(self.root / file.path) for file in self.files(scope))

    def size(self, scope: Scope) -> int:
        return sum(file.size for file in self.files(scope))

    def bytes_present(self, scope: Scope) -> int:
        """How much of the scope is on disk, running downloads included."""
        return sum(min(self._bytes_of_day(day), self.size(day)) for day in self.days(scope))

    def _bytes_of_day(self, day: Scope) -> int:
        in_place = (file for file in self.files(day) if file.has_size_of(self.root / file.path))
        return sum(file.size for file in in_place) + size_on_disk(self.lease(day.folder))

    def _read(self, name: str) -> Any:
        path = self.state / name
        try:
            return json.loads(path.read_text(encoding="utf-8"))
        except FileNotFoundError:
            return None
        except ValueError:
            raise OpenRCAError(f"{path} is damaged. Restore it, or use a new data_dir.") from None

    def _write(self, name: str, record: object) -> None:
        write_atomically(self.state / name, json.dumps(record, indent=1))
