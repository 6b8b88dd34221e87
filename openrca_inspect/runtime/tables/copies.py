"""One CSV file's Parquet twin, and whether it is up to date."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import open_to_all
from openrca_inspect.runtime.pull.cache import STATE_FOLDER

# Raise it when the files' contents change. Each format has a folder of its own.
FORMAT = 1
FOLDER = f"columnar/v{FORMAT}"
WITHIN_CACHE = f"{STATE_FOLDER}/{FOLDER}"
# Each summary has this key, set to true. A copy without it may have lost the rows after an unclosed
# quote, and is built again.
HAS_ALL_ROWS = "quotes_checked"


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

    def reading(self) -> dict[str, Any]:
        return {"timezone": self.timezone, "time_column": self.time_column, "numbers": self.numbers}

    def made_from(self) -> dict[str, Any]:
        """Everything that decides the copy's contents."""
        return _version_of(self.csv) | self.reading()

    def summary(self) -> dict[str, Any] | None:
        return summary_of(self.parquet, self.csv, self.reading())


def summary_of(parquet: Path, csv: Path, reading: dict[str, Any]) -> dict[str, Any] | None:
    """The summary, if the copy is whole, was read that way, and its source has not changed."""
    summary_file = parquet.with_suffix(".json")
    try:
        summary: dict[str, Any] = json.loads(summary_file.read_bytes())
        if not is_up_to_date(summary, _version_of(csv) | reading):
            return None
        if summary["bytes"] != parquet.stat().st_size:
            return None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None
    return summary


def is_up_to_date(summary: dict[str, Any], made_from: dict[str, Any]) -> bool:
    """Whether the summary is of a copy that has every row, and was made from these."""
    if not summary.get(HAS_ALL_ROWS):
        return False
    return made_from.items() <= dict(summary.get("made_from", {})).items()


def has_outdated_copies(folder: Path) -> bool:
    """Whether it holds a copy that must be built again, even though its source has not changed."""
    for summary_file in folder.rglob("*.json"):
        with suppress(OSError, ValueError, AttributeError):
            if not json.loads(summary_file.read_bytes()).get(HAS_ALL_ROWS):
                return True
    return False


def column_in_copy(name: str) -> str:
    """A copy keeps the name `time` for a column of its own."""
    return f"{name}_original" if name.casefold() == "time" else name


def _version_of(csv: Path) -> dict[str, Any]:
    status = csv.stat()
    return {"bytes": status.st_size, "modified_ns": status.st_mtime_ns}


def make_folder(top: Path, folder: Path) -> None:
    """Make a folder of the copy that the agent's user can enter, whatever the umask."""
    if folder.is_dir():
        return
    try:
        if folder == top:
            # The copy of a private data folder must not be open to the machine's other users.
            top.mkdir(0o755 if top.match(WITHIN_CACHE) else 0o700, True, exist_ok=True)
        else:
            make_folder(top, folder.parent)
            folder.mkdir(exist_ok=True)
            open_to_all(folder)
    except OSError as error:
        raise cannot_write(top, error.strerror) from None


def cannot_write(top: Path, cause: object) -> OpenRCAError:
    return OpenRCAError(
        f"Cannot write the columnar copy in {top}: {cause}. Make it writable or free some space."
    )
