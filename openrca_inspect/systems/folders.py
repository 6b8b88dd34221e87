"""Where a system's files lie in a data folder."""

import re
from datetime import datetime
from pathlib import Path

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.systems.description import DAY_FORMAT, System

SYSTEM_FILE = "system.toml"
RECORD_FILE = "record.csv"
DAY = re.compile(r"\d{4}_\d\d_\d\d")


def system_folder(data_dir: Path, system: System) -> Path:
    """Where a system's labels and telemetry are. A user's own may lie beside its description."""
    return data_dir if is_flat(data_dir, system.name) else data_dir / system.name


def is_flat(data_dir: Path, folder: str) -> bool:
    """Whether the folder of a system.toml is its system's too, though record.csv may be to come."""
    is_alone = (data_dir / "telemetry").is_dir() and not (data_dir / folder).is_dir()
    return (data_dir / SYSTEM_FILE).is_file() and ((data_dir / RECORD_FILE).is_file() or is_alone)


def days_in(folder: Path) -> list[str]:
    """The days that a system's folder has telemetry for."""
    found = (path for path in folder.glob("telemetry/*") if path.is_dir())
    days = sorted(path.name for path in found if DAY.fullmatch(path.name))
    for day in days:
        try:
            datetime.strptime(day, DAY_FORMAT)
        except ValueError:
            place = folder / "telemetry" / day
            raise OpenRCAError(f"{place} is not a date. Name it as YYYY_MM_DD.") from None
    return days
