"""What a telemetry folder really holds, checked for anything that would give labels away."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from openrca_inspect.cases.records import read_failures
from openrca_inspect.data.label_guard import sign_of_labels
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.systems.description import System
from openrca_inspect.systems.folders import RECORD_FILE

_MAX_DEPTH = 8
_LFS_POINTER = b"version https://git-lfs"


@dataclass(frozen=True)
class Survey:
    """A system's telemetry on the host."""

    folder: Path
    sizes: dict[str, int]
    """Each file that has content, by its path within the sandbox's data folder."""
    has_links: bool
    """Links would dangle in a container, so such files are mounted one by one."""


def survey(folder: Path, system: System) -> Survey:
    """Look through the telemetry in a system's folder.

    Raises:
        OpenRCAError: If a label file lies in it, or it cannot be read.
    """
    top = folder / "telemetry"
    tables = {f"{table.name}.csv": table for table in system.description.tables}
    failures = []
    # Whatever needs the cases says what is wrong with their files.
    with suppress(OpenRCAError):
        failures = read_failures(folder / RECORD_FILE, system.zone)
    sizes, has_links = {}, False
    try:
        for path in _walk(top, _MAX_DEPTH) if top.is_dir() else []:
            has_links |= path.is_symlink()
            if not path.is_file():
                continue
            if sign := sign_of_labels(path, tables.get(path.name), failures):
                raise OpenRCAError(
                    f"{path} looks like a label file, going by {sign}, and the model can read all "
                    f"of {top}. Move it out of the telemetry folder. If it is telemetry, describe "
                    "it as a table, or rename it or one of the columns component, reason and "
                    "datetime."
                )
            with path.open("rb") as file:
                start = file.read(len(_LFS_POINTER))
            if start not in {b"", _LFS_POINTER} and path.name[0] != ".":
                sizes[f"{system.name}/{path.relative_to(folder).as_posix()}"] = path.stat().st_size
    except OSError as error:
        raise OpenRCAError(f"Cannot read {error.filename}: {error.strerror}.") from None
    return Survey(folder, sizes, has_links)


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    if depth == 0:
        raise OpenRCAError(f"{folder} is nested too deeply. Remove the link that loops back.")
    with os.scandir(folder) as listing:
        # Files first, so that a link to a parent folder is reported by the labels it reaches.
        entries = sorted(listing, key=lambda entry: (entry.is_dir(), entry.name))
    for entry in entries:
        yield Path(entry.path)
        if entry.is_dir():
            yield from _walk(Path(entry.path), depth - 1)
