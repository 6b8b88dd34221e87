"""One CSV file's stored frame, and whether that is whole and up to date."""

import json
from dataclasses import dataclass
from pathlib import Path

from openrca_inspect.runtime.files import write_atomically

SANDBOX_FOLDER = "/opt/openrca/csv-cache"
FOLDER_VARIABLE = "CSV_CACHE_DIR"
"""Names another folder, for a kernel outside a container."""
FRAME_SUFFIX = ".frame"
_SEAL_SUFFIX = ".seal"


def version_of(file: Path) -> list[int]:
    """Every write changes it, since no program can set the last of these."""
    status = file.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


@dataclass(frozen=True)
class Entry:
    csv: Path
    frame_file: Path

    @classmethod
    def within(cls, folder: Path, path: str, csv: Path) -> "Entry":
        """`path` is that of the CSV file within the sandbox's data folder."""
        return cls(csv, folder / f"{path}{FRAME_SUFFIX}")

    @property
    def seal_file(self) -> Path:
        return seal_of(self.frame_file)

    def seal(self, csv_version: list[int]) -> None:
        """Vouch for the frame, which was made from that version of the CSV file."""
        versions = [csv_version, version_of(self.frame_file)]
        write_atomically(self.seal_file, json.dumps(versions), mode=0o644)

    def is_ready(self) -> bool:
        try:
            sealed: object = json.loads(self.seal_file.read_bytes())
            return sealed == [version_of(self.csv), version_of(self.frame_file)]
        except (OSError, ValueError):
            return False


def file_names(path: str) -> list[str]:
    """Those of the entry of a CSV file."""
    return [path + FRAME_SUFFIX, path + _SEAL_SUFFIX]


def seal_of(frame_file: Path) -> Path:
    return frame_file.with_suffix(_SEAL_SUFFIX)
