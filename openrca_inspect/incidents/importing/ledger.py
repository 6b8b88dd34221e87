"""What earlier imports into a folder saw and chose. Each import names all of it anew."""

from pathlib import Path
from typing import Any

import msgspec

from openrca_inspect.incidents.importing.intake import Series
from openrca_inspect.incidents.importing.kpis import InheritedKpis, Kpi
from openrca_inspect.incidents.importing.labels import Origin
from openrca_inspect.incidents.importing.log_reading.duplicates import Extent
from openrca_inspect.runtime.errors import OpenRCAError

LEDGER_FILE = ".import.json"
FORMAT = 2


class Inherited(msgspec.Struct):
    """The names in a folder of format 1. They stay, since it did not record their origins."""

    levels: dict[str, str] = {}
    service_of: dict[str, str] = {}
    nodes_of: dict[str, list[str]] = {}
    node_at: dict[str, str] = {}
    """By a scrape's address, with its port and without."""
    legends: dict[str, tuple[str, str]] = {}
    """The component and the KPI that a file's title and a heading stand for."""
    series: InheritedKpis = {}


class Ledger(msgspec.Struct):
    format: int = FORMAT
    timezone: str = ""
    """That of the days' folders."""
    component: str | None = None
    """The flag of that name."""
    is_counter: dict[str, bool] = {}
    """What --counter and --gauge have said of each metric."""
    inherited: Inherited = msgspec.field(default_factory=Inherited)
    origins: list[Origin] = []
    all_series: list[Series] = []
    point_files: list[str] = []
    sources: int = 0
    """How many files and queries the kept points are numbered by."""
    names: dict[str, dict[int, str]] = {}
    """By table, the component of each origin that has rows in it."""
    kpis: list[Kpi] = []
    implied_events: list[tuple[int, str, str, str]] = []
    """The rows of the events table that the kept points gave."""
    levels: dict[str, str] = {}
    """Of each component that has rows."""
    service_of: dict[str, str] = {}
    nodes_of: dict[str, list[str]] = {}
    log_extents: list[Extent] = []
    drafted: dict[str, Any] = {}
    """The last draft. Where system.toml differs from it, the user has edited."""


class _Format(msgspec.Struct):
    format: int = FORMAT


def read_ledger(folder: Path) -> Ledger:
    path = folder / LEDGER_FILE
    try:
        written = path.read_bytes()
        if msgspec.json.decode(written, type=_Format).format > FORMAT:
            raise OpenRCAError(f"A newer openrca-inspect wrote {path}. Upgrade to import into it.")
        ledger = msgspec.json.decode(written, type=Ledger)
        if ledger.format == 1:
            ledger.inherited = msgspec.json.decode(written, type=Inherited)
    except FileNotFoundError:
        return Ledger()
    except (msgspec.DecodeError, UnicodeError):
        raise OpenRCAError(f"{path} is damaged. Remove it, and import with --replace.") from None
    return ledger
