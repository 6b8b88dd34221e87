"""Writing a folder's query.csv from its record.csv."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

from openrca_inspect.cases.cases import QUERY_FILE, read_task_index, recorded_failures
from openrca_inspect.cases.giveaways import (
    every_fair_task,
    fair_tasks,
    telling_names,
    weak_candidates,
)
from openrca_inspect.cases.questions import query_text
from openrca_inspect.cases.records import Failure, read_failures, recorded_candidates
from openrca_inspect.cases.sheets import read_rows
from openrca_inspect.data.coverage import empty_windows
from openrca_inspect.data.own_data import check_headers, unknown_labels, wide_tables
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import write_output
from openrca_inspect.systems.candidates import Candidates
from openrca_inspect.systems.checks import timezone_problem
from openrca_inspect.systems.description import System, all_systems
from openrca_inspect.systems.folders import RECORD_FILE, SYSTEM_FILE, system_folder
from openrca_inspect.systems.own_system import find_own_root, read_own_systems


@dataclass(frozen=True)
class Written:
    path: Path
    text: str
    questions: int
    failures: int
    warnings: list[str]


def candidates_to_draft(folder: Path, timezone: str) -> Candidates:
    """Those of the folder's record.csv, once all of it is known to be readable in that zone."""
    if problem := timezone_problem(timezone):
        raise OpenRCAError(f"--timezone {problem}")
    if not (folder / RECORD_FILE).is_file():
        raise OpenRCAError(
            f"{folder} has no {RECORD_FILE}. Name the folder with it and telemetry/."
        )
    read_failures(folder / RECORD_FILE, ZoneInfo(timezone))
    return recorded_candidates(folder / RECORD_FILE)


def write_queries(
    folder: Path,
    *,
    seed: int,
    every: bool,
    tasks_from: Path | None,
    output: Path | None,
    force: bool,
) -> list[Written]:
    """Write a query.csv for each deployment in the folder, or for none if any has a mistake."""
    found = _systems_by_folder(folder)
    if len(found) > 1 and (tasks_from or output):
        raise OpenRCAError(
            "--tasks-from and --output are for one deployment. Name its folder: "
            f"{', '.join(map(str, found))}."
        )
    planned = []
    for place, (root, system) in found.items():
        path = output or place / QUERY_FILE
        _refuse_to_replace(path, force, "choose another file with --output")
        if path.name.casefold() in {RECORD_FILE, SYSTEM_FILE}:
            raise OpenRCAError(f"--output must not be a {path.name}. Name it {QUERY_FILE}.")
        failures = recorded_failures(root, system)
        if tasks_from:
            asked = _tasks_from(tasks_from, len(failures))
        elif every:
            asked = every_fair_task(system.description, failures)
        else:
            asked = fair_tasks(system.description, failures, seed)
        check_headers(place, system)
        warnings = [*unknown_labels(failures, system), *_uncovered(place, system, failures)]
        if system not in all_systems():
            warnings += weak_candidates(system.description, failures)
            warnings += [*telling_names(system, failures), *wide_tables(system)]
        text = query_text(failures, asked=asked)
        planned.append(Written(path, text, len(asked), len(failures), warnings))
    for file in planned:
        _write(file.path, file.text)
    return planned


def _systems_by_folder(folder: Path) -> dict[Path, tuple[Path, System]]:
    """Each with its data folder. The folder may be one system's or hold several."""
    whole = folder.resolve()
    roots = (whole, *whole.parents[:2])
    described = (root for root in roots if (root / SYSTEM_FILE).is_file())
    if root := find_own_root(whole) or next(described, None):
        places = {system_folder(root, system): (root, system) for system in read_own_systems(root)}
        if inside := {path: own for path, own in places.items() if path.is_relative_to(whole)}:
            return inside
    built_in = {
        path: (root, system)
        for system in all_systems()
        for root in roots
        if (path := root / system.name).is_relative_to(whole) and (path / RECORD_FILE).is_file()
    }
    if not built_in:
        raise OpenRCAError(
            f"{folder} has no {SYSTEM_FILE}. To draft one from its {RECORD_FILE} and telemetry, "
            "add --draft --timezone ZONE."
        )
    return built_in


def _tasks_from(tasks_from: Path, failures: int) -> list[tuple[int, str]]:
    tasks = [read_task_index(row) for row in read_rows(tasks_from, ["task_index"])]
    if len(tasks) != failures:
        raise OpenRCAError(
            f"{tasks_from} has {len(tasks)} rows, and {RECORD_FILE} has {failures}. Give one "
            "task_index for each failure."
        )
    return list(enumerate(tasks))


def _uncovered(folder: Path, system: System, failures: list[Failure]) -> Iterator[str]:
    days: dict[str, list[str]] = {}
    for start in empty_windows(folder, system, (failure.window_start for failure in failures)):
        days.setdefault(f"{start:%Y_%m_%d}", []).append(f"{start:%H:%M}")
    for day, clocks in days.items():
        yield (
            f"{folder / 'telemetry' / day} has no telemetry in the half hour(s) from "
            f"{', '.join(clocks)} ({system.zone}). Add it, or check the zone and the time units."
        )


def _refuse_to_replace(path: Path, force: bool, otherwise: str) -> None:
    if path.exists() and not force:
        raise OpenRCAError(f"{path} exists. Pass --force to replace it, or {otherwise}.")


def _write(path: Path, text: str) -> None:
    try:
        write_output(path, text)
    except OSError as error:
        raise OpenRCAError(f"Cannot write {path}: {error.strerror}.") from None
