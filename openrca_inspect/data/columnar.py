"""The columnar copy: where it lies, and which files it should have."""

import os
from collections.abc import Iterable
from pathlib import Path

from openrca_inspect.data.source import Source
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.runtime.tables.copies import FOLDER, Copy, has_outdated_copies
from openrca_inspect.systems.description import System


def columnar_folder(source: Source) -> Path:
    folder = source.derived_folder(FOLDER)
    if not os.access(folder, os.W_OK) and has_outdated_copies(folder):
        # Those of a read-only cache cannot be built again where they are.
        return source.outside_folder(FOLDER)
    return folder


def readings_of(system: System) -> dict[str, tuple[str, str, list[str]]]:
    """The last fields of a `Copy`, by the table's path within a day."""
    tables = system.description.tables
    return {table.path: (system.zone.key, table.time_column, [*table.numbers]) for table in tables}


def copies_of(source: Source, system: System, scope: Scope) -> list[Copy]:
    """A copy for each of the scope's files that the system's description lists."""
    readings = readings_of(system)
    top, folder = f"{Scope(system.name).folder}/", str(columnar_folder(source))
    copies = []
    for path in source.paths(scope):
        day, _, name = path.removeprefix(top).partition("/")
        if reading := readings.get(name):
            copies.append(Copy(str(source.locate(path)), folder, path, day, *reading))
    return copies


def remove_strays(source: Source, scope: Scope, copies: Iterable[Copy]) -> None:
    """Remove the copies of deleted files, so that the toolkit shows what the CSV files do."""
    wanted = {copy.parquet.with_suffix("") for copy in copies}
    folder = columnar_folder(source) / scope.folder
    for path in [*folder.rglob("*.json"), *folder.rglob("*.parquet")]:
        if path.with_suffix("") not in wanted:
            path.unlink(missing_ok=True)
