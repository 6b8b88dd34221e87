"""What earlier imports into a folder chose, so that a later one names everything alike."""

from pathlib import Path
from typing import Any

import msgspec

from openrca_inspect.runtime.errors import OpenRCAError

LEDGER_FILE = ".import.json"
FORMAT = 2


class Ledger(msgspec.Struct):
    format: int = FORMAT
    timezone: str = ""
    """That of the days' folders."""
    component: str | None = None
    """The flag of that name."""
    levels: dict[str, str] = {}
    """Of each component that has rows."""
    service_of: dict[str, str] = {}
    nodes_of: dict[str, list[str]] = {}
    node_at: dict[str, str] = {}
    """By a scrape's address, with its port and without."""
    legends: dict[str, tuple[str, str]] = {}
    """The component and the KPI that a file's title and a heading stand for."""
    is_counter: dict[str, bool] = {}
    series: dict[str, dict[str, tuple[str, int, int]]] = {}
    """By component and KPI, then by a digest of the other labels: its name, start and end."""
    drafted: dict[str, Any] = {}
    """The last draft. Where system.toml differs from it, the user has edited."""


def read_ledger(folder: Path) -> Ledger:
    path = folder / LEDGER_FILE
    try:
        ledger = msgspec.json.decode(path.read_bytes(), type=Ledger)
    except FileNotFoundError:
        return Ledger()
    except (msgspec.DecodeError, UnicodeError):
        raise OpenRCAError(f"{path} is damaged. Remove it, and import with --replace.") from None
    if ledger.format > FORMAT:
        raise OpenRCAError(f"A newer openrca-inspect wrote {path}. Upgrade to import into it.")
    return ledger
