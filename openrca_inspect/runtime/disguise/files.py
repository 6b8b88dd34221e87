"""Writing the disguised twins of CSV files, each once however many processes try.

As a program, it takes the twins as JSON on standard input, and prints its progress.
"""

import filecmp
import hashlib
import json
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import make_open_folder, open_to_all, write_atomically
from openrca_inspect.runtime.lease import with_lease
from openrca_inspect.runtime.pull.cache import STATE_FOLDER, Scope
from openrca_inspect.runtime.sizes import format_size

FOLDER = "disguised/v1"
# Raise it when the rules change what a file holds. Each stamp records it, from 2 on.
RULES_VERSION = 2
_PROGRESS_SECONDS = 15
_DAY_FORMAT = "%Y_%m_%d"


@dataclass(frozen=True)
class Twin:
    """One file under other names and dates, and a stamp that is written last and vouches for it."""

    source: str
    folder: str
    path: str
    """Its path within the sandbox's data folder."""
    day: str
    """That of the source."""
    names: Mapping[str, str]
    weeks: int
    time_column: str
    numbers: list[str]
    kpi_and_value: list[str]
    """Those two columns, if each row is one reading."""

    @property
    def file(self) -> Path:
        return Path(self.folder, self.path)

    @property
    def date(self) -> date:
        return datetime.strptime(self.day, _DAY_FORMAT).date()

    @property
    def stamp(self) -> Path:
        return Path(self.folder, STATE_FOLDER, "stamps", f"{self.path}.json")

    def made_from(self) -> dict[str, Any]:
        status = Path(self.source).stat()
        rules = json.dumps(asdict(self) | {"source": "", "folder": ""}, sort_keys=True)
        digest = hashlib.sha256(rules.encode()).hexdigest()
        return {
            "bytes": status.st_size,
            "modified_ns": status.st_mtime_ns,
            "rules": digest,
            "rules_version": RULES_VERSION,
        }

    def size(self) -> int | None:
        """Its bytes, if it is whole and its source has not changed."""
        with suppress(OSError, ValueError):
            size = self.file.stat().st_size
            if json.loads(self.stamp.read_bytes()) == [size, self.made_from()]:
                return size
        return None


@dataclass(frozen=True)
class Recipe:
    """How one system's files are disguised. It travels as JSON to the Job that fills a volume."""

    system: str
    names: Mapping[str, str]
    weeks: int
    tables: Mapping[str, tuple[str, str, list[str], list[str]]]
    """By a table's path within a day: its new path, and the last fields of a `Twin`."""

    def twin(self, source: Path, folder: Path, path: str) -> Twin | None:
        """For the file with that path within a data folder, unless no table describes it."""
        day, _, name = path.removeprefix(f"{Scope(self.system).folder}/").partition("/")
        with suppress(KeyError, ValueError):
            new_name, *reading = self.tables[name]
            new_path = f"{Scope(self.system, move_day(day, self.weeks)).folder}/{new_name}"
            rules: list[Any] = [self.names, self.weeks, *reading]
            return Twin(str(source), str(folder), new_path, day, *rules)
        return None


def move_day(day: str, weeks: int) -> str:
    return f"{datetime.strptime(day, _DAY_FORMAT) + timedelta(weeks=weeks):{_DAY_FORMAT}}"


def write_twins(twins: Iterable[Twin], say: Callable[[str], object]) -> None:
    for twin in twins:
        if twin.size() is None:
            try:
                make_open_folder(twin.file.parent)
                with_lease(Path(twin.folder, STATE_FOLDER, "lease"), partial(_write, twin, say))
            except OSError as error:
                if error.filename == twin.source:
                    raise OpenRCAError(f"Cannot read {twin.source}: {error.strerror}.") from None
                raise cannot_write(twin.folder, error.strerror or error) from None


def has_older_twins(folder: Path) -> bool:
    """Whether it holds files that older rules wrote, each of which must be written again."""
    for stamp in (folder / STATE_FOLDER / "stamps").rglob("*.json"):
        with suppress(OSError, ValueError):
            _, made_from = json.loads(stamp.read_bytes())
            if made_from.get("rules_version") != RULES_VERSION:
                return True
    return False


def cannot_write(folder: object, cause: object) -> OpenRCAError:
    return OpenRCAError(
        f"Cannot write the disguised telemetry in {folder}: {cause}. Make it writable or free "
        "some space."
    )


def _write(twin: Twin, say: Callable[[str], object], held: Path) -> None:
    if twin.size() is not None:
        return
    from openrca_inspect.runtime.disguise.rows import disguised_blocks
    from openrca_inspect.runtime.disguise.text import TextMask
    from openrca_inspect.runtime.tables.csv_reader import CsvReader

    made_from, draft = twin.made_from(), held / "draft.csv"
    total = made_from["bytes"]
    if (free := shutil.disk_usage(held).free) < total:
        needed = f"{twin.path} needs {format_size(total)}, and {format_size(free)} is free"
        raise cannot_write(twin.folder, needed)
    say(f"Disguising {twin.path} ({format_size(total)})")
    reader, said_at = CsvReader(Path(twin.source)), monotonic()
    mask = TextMask(twin.names, twin.weeks, twin.date)
    try:
        with draft.open("wb") as file:
            for block in disguised_blocks(reader, mask, twin):
                file.write(block)
                if monotonic() - said_at >= _PROGRESS_SECONDS:
                    say(f"Disguising {twin.path}: {min(file.tell() / total, 1):.0%}")
                    said_at = monotonic()
        size = draft.stat().st_size
        # A file that older rules wrote just the same keeps its time, and so its columnar copy.
        if not (twin.file.is_file() and filecmp.cmp(draft, twin.file, shallow=False)):
            open_to_all(draft)
            draft.replace(twin.file)
    finally:
        draft.unlink(missing_ok=True)
    write_atomically(twin.stamp, json.dumps([size, made_from]), 0o644)
    for defect in reader.defects:
        say(f"In {twin.source}, {defect}.")


def main() -> None:
    try:
        twins = [Twin(**fields) for fields in json.load(sys.stdin)]
        write_twins(twins, lambda line: print(line, flush=True))
    except OpenRCAError as error:
        sys.exit(error.message)


if __name__ == "__main__":
    main()
