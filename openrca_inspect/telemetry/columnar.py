"""The columnar copy: where each CSV file's Parquet twin lies, and whether it is up to date."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openrca_inspect.benchmark.systems import System
from openrca_inspect.errors import OpenRCAError
from openrca_inspect.telemetry.cache import Scope
from openrca_inspect.telemetry.source import Source, own_folder

# Raise it when the files' contents change. Each format has a folder of its own.
FORMAT = 1


@dataclass(frozen=True)
class Copy:
    """One file's copy: a Parquet file, and a summary that is written last and vouches for it."""

    source: str
    folder: str
    path: str
    """The CSV file's path within the sandbox's data folder."""
    day: str
    timezone: str
    time_column: str
    numbers: list[str]

    @property
    def csv(self) -> Path:
        return Path(self.source)

    @property
    def parquet(self) -> Path:
        return Path(self.folder, self.path).with_suffix(".parquet")

    @property
    def summary_file(self) -> Path:
        return self.parquet.with_suffix(".json")

    def made_from(self) -> dict[str, Any]:
        """Everything that decides the copy's contents."""
        status = self.csv.stat()
        return {
            "bytes": status.st_size,
            "modified_ns": status.st_mtime_ns,
            "timezone": self.timezone,
            "time_column": self.time_column,
            "numbers": self.numbers,
        }

    def summary(self) -> dict[str, Any] | None:
        """The summary, if the copy is whole and its source has not changed."""
        try:
            summary: dict[str, Any] = json.loads(self.summary_file.read_bytes())
            is_whole = summary["bytes"] == self.parquet.stat().st_size
            return summary if is_whole and summary["made_from"] == self.made_from() else None
        except (OSError, ValueError, KeyError):
            return None


def columnar_folder(source: Source) -> Path:
    """Inside a cache that can take it. A user's own folder is never written to."""
    name = Path("columnar", f"v{FORMAT}")
    if source.cache:
        inside = source.cache.state / name
        if inside.exists() or os.access(source.cache.state, os.W_OK):
            return inside
    return own_folder() / name / hashlib.sha256(bytes(source.root)).hexdigest()[:16]


def copies_of(source: Source, system: System, scope: Scope) -> list[Copy]:
    """A copy for each of the scope's files that the system's description lists."""
    tables = {table.path: table for table in system.description.tables}
    top, folder = f"{Scope(system.name).folder}/", str(columnar_folder(source))
    copies = []
    for path in source.sizes(scope):
        day, _, name = path.removeprefix(top).partition("/")
        if table := tables.get(name):
            reading = system.zone.key, table.time_column, [*table.numbers]
            copies.append(Copy(str(source.locate(path)), folder, path, day, *reading))
    return copies


def make_folder(top: Path, folder: Path) -> None:
    """Make a folder of the copy that the agent's user can enter, whatever the umask."""
    if folder.is_dir():
        return
    try:
        if folder == top:
            # The copy of a private data folder must not be open to the machine's other users.
            top.mkdir(0o700 if top.is_relative_to(own_folder()) else 0o755, True, exist_ok=True)
        else:
            make_folder(top, folder.parent)
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
    except OSError as error:
        raise cannot_write(top, error.strerror) from None


def cannot_write(top: Path, cause: object) -> OpenRCAError:
    return OpenRCAError(
        f"Cannot write the columnar copy in {top}: {cause}. Make it writable or free some space."
    )


def remove_strays(source: Source, scope: Scope, copies: Iterable[Copy]) -> None:
    """Remove the copies of deleted files, so that the toolkit shows what the CSV files do."""
    wanted = {copy.parquet.with_suffix("") for copy in copies}
    folder = columnar_folder(source) / scope.folder
    for path in [*folder.rglob("*.json"), *folder.rglob("*.parquet")]:
        if path.with_suffix("") not in wanted:
            path.unlink(missing_ok=True)
