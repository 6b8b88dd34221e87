"""A user's own telemetry, linked into a folder whose path says nothing.

A container can read the host's path of each mount in /proc/self/mountinfo, and people name an
incident's folder after what went wrong. A symbolic link would not help: Linux shows its target.
"""

import logging
import shutil
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from openrca_inspect.data.source import Source
from openrca_inspect.data.survey import Survey
from openrca_inspect.plurals_and_lists import listed
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import make_open_folder, open_to_all, remove_all_but
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.systems.description import System
from openrca_inspect.systems.folders import DAY

logger = logging.getLogger(__name__)

FOLDER = "linked"
_FILES_SHOWN = 3


@dataclass(frozen=True)
class LinkedSource(Source):
    """Its labels are where they were. Its telemetry is only what the description names."""

    @property
    def mounted_root(self) -> Path:
        return self.derived_folder(FOLDER)


def linked_source(original: Source, systems: Sequence[System]) -> LinkedSource:
    """Bring the links up to date. Where a hard link cannot be made, the file is copied."""
    top = original.derived_folder(FOLDER)
    surveys = {}
    try:
        # The user's own folder may be closed to the machine's other users.
        top.mkdir(0o700, parents=True, exist_ok=True)
        for system in systems:
            sizes = _described_files(original, system)
            for path in sizes:
                _link(original.locate(path), top / path, top)
            remove_all_but(top / Scope(system.name).folder, [top / path for path in sizes])
            surveys[system.name] = Survey(top / system.name, sizes, has_links=False)
    except OSError as error:
        raise OpenRCAError(
            f"Cannot link or copy the telemetry into {top}: {error.strerror}. Free some space, or "
            f"set XDG_CACHE_HOME to a folder on the same file system as {original.root}."
        ) from None
    return LinkedSource(original.root, None, surveys)


def _described_files(source: Source, system: System) -> dict[str, int]:
    """The sizes of the description's tables, and of any other file that its notes name."""
    scope = Scope(system.name)
    tables = {table.path for table in system.description.tables}
    described, left_out = {}, []
    for path, size in source.sizes(scope).items():
        name = path.removeprefix(f"{scope.folder}/")
        day, _, within_day = name.partition("/")
        if DAY.fullmatch(day):
            name = within_day
        is_table = name in tables and name == within_day
        if is_table or any(name in note for note in system.description.notes):
            described[path] = size
        else:
            left_out.append(path.removeprefix(f"{system.name}/"))
    if left_out:
        logger.warning(
            f"The model will not see {listed(left_out, _FILES_SHOWN)}, since a name can "
            "give an answer away. To show a file, describe it as a table or name it in `notes`."
        )
    return described


def _link(source: Path, link: Path, scratch: Path) -> None:
    with suppress(FileNotFoundError):
        if _version(link) == _version(source):
            return
    make_open_folder(link.parent)
    # Another process may be doing the same, and a sandbox may be reading the old file.
    draft = scratch / f".{uuid.uuid4().hex}"
    try:
        try:
            draft.hardlink_to(source.resolve())
        except OSError:
            shutil.copy2(source, draft)
            open_to_all(draft)
        draft.replace(link)
    finally:
        draft.unlink(missing_ok=True)


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
