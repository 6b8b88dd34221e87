"""Diagnosing an incident in a folder of telemetry, with no label, model or sandbox."""

import math
import os
from datetime import datetime
from pathlib import Path

from openrca_inspect.data.derived import derived_folder
from openrca_inspect.evidence.diagnosis import Diagnosis, Suspect
from openrca_inspect.evidence.engine import MOST_SUSPECTS, examine
from openrca_inspect.evidence.plan import Plan
from openrca_inspect.incidents.extent import where_data_lies
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import Cache, Scope
from openrca_inspect.runtime.tables import copies
from openrca_inspect.runtime.tables.instants import read_window
from openrca_inspect.systems.description import System
from openrca_inspect.systems.folders import SYSTEM_FILE
from openrca_inspect.systems.own_system import find_own_root, systems_in

MOST_HOURS = 6


def diagnose(
    data_dir: str | os.PathLike[str],
    start: datetime | str,
    end: datetime | str,
    system: str | None = None,
    top: int = 5,
) -> list[Suspect]:
    """Rank the suspects for failures that began in a window, best first.

    Args:
        data_dir: A folder with a system.toml and telemetry, or one in the benchmark's layout.
        start: The window's start. Text, or a datetime with no zone, is in the system's zone.
        end: Its end, at most six hours later.
        system: Which system, if the folder holds several.
        top: The most suspects to return. Fewer are returned if fewer series change at all.
    """
    if not isinstance(top, int) or not 1 <= top <= MOST_SUSPECTS:
        raise OpenRCAError(f"top must be a whole number from 1 to {MOST_SUSPECTS}, not {top!r}.")
    return list(diagnose_in_full(data_dir, start, end, system, top).suspects)


def diagnose_in_full(
    data_dir: str | os.PathLike[str],
    start: datetime | str,
    end: datetime | str,
    system: str | None = None,
    top: int = MOST_SUSPECTS,
) -> Diagnosis:
    """The same, with all suspects, the tables that went unused, and what was read."""
    plan = plan_for(data_dir, start, end, system)
    diagnosis = examine(plan, top)
    if diagnosis.covered is None:
        causes = "".join(f"\n  {path}: {why}" for path, why in diagnosis.unused.items())
        raise OpenRCAError(
            f"No table has data from {diagnosis.start:%Y-%m-%d %H:%M} to {diagnosis.end:%H:%M} "
            f"({plan.zone}). Check the time and its zone: {where_data_lies(plan)}{causes}"
        )
    return diagnosis


def plan_for(
    data_dir: str | os.PathLike[str], start: datetime | str, end: datetime | str, name: str | None
) -> Plan:
    root, system, telemetry = _locate(Path(data_dir).expanduser().resolve(), name)
    try:
        first, last = (bound / 1e6 for bound in read_window(start, end, system.zone))
    except ValueError as error:
        raise OpenRCAError(str(error)) from None
    if last - first > MOST_HOURS * 3600:
        raise OpenRCAError(f"Give a start and an end that are at most {MOST_HOURS} hours apart.")
    cache = Cache(root) if Cache.can_use(root) else None
    columnar = derived_folder(root, cache, copies.FOLDER) / Scope(system.name).folder
    description = system.description.model_dump(mode="json")
    return Plan(description, str(telemetry), str(columnar), int(first), math.ceil(last))


def _locate(folder: Path, name: str | None) -> tuple[Path, System, Path]:
    """The data folder, its one chosen system, and that system's telemetry."""
    if not folder.is_dir():
        raise OpenRCAError(f"{folder} is not a folder. Name the one that holds the telemetry.")
    root, systems = systems_in(folder, name)
    found = [(root, system, root / Scope(system.name).folder) for system in systems]
    found = [place for place in found if place[2].is_dir()]
    if not found and (root / "telemetry").is_dir():
        # The folder is a system's own. Its path or the caller must then say which system's.
        named = [system for system in systems if root.match(system.name)]
        found = [(root.parents[one.name.count("/")], one, root / "telemetry") for one in named]
        if find_own_root(folder) or (name and not found):
            found = [(root, system, root / "telemetry") for system in systems]
    if not found:
        raise OpenRCAError(
            f"{folder} has neither a {SYSTEM_FILE} with a telemetry folder beside it, nor a folder "
            f"such as {Scope(systems[0].name).folder}. See docs/custom.md."
        )
    if len(found) > 1:
        names = ", ".join(system.name for _, system, _ in found)
        raise OpenRCAError(f"{folder} holds several systems. Name one as the system: {names}.")
    return found[0]
