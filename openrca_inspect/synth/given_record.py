"""The failures of a record.csv that the user gives, checked against the system."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from openrca_inspect.cases.cases import QUERY_FILE, read_cases
from openrca_inspect.cases.records import (
    HARDNESS,
    MAX_HARDNESS,
    Failure,
    read_failures,
)
from openrca_inspect.cases.sheets import read_rows
from openrca_inspect.runtime.errors import OpenRCAError, unknown_choice
from openrca_inspect.synth.site import Site
from openrca_inspect.systems.description import System
from openrca_inspect.systems.folders import RECORD_FILE


def system_of(record: Path, choices: list[System]) -> System:
    """The one system that a record.csv is about, going by its folder or else its components."""
    folder = record.absolute().parent.as_posix().casefold()
    fitting = [system for system in choices if folder.endswith(f"/{system.name.casefold()}")]
    if not fitting:
        named = {row["component"].casefold() for row in read_rows(record, ["component"])}
        fitting = [system for system in choices if named & _levels(system).keys()] or choices
    if len(fitting) > 1:
        raise OpenRCAError(
            f"Cannot tell which system {record} is about. Name one with --systems: "
            f"{', '.join(system.name for system in fitting)}."
        )
    return fitting[0]


def given_failures(record: Path, system: System) -> list[Failure]:
    """The failures of a record.csv, spelt as the system's candidates are."""
    rows: dict[Failure, int] = {}
    for row, given in enumerate(read_failures(record, system.zone)):
        try:
            first = rows.setdefault(_as_candidate(given, system), row)
        except OpenRCAError as error:
            raise OpenRCAError(f"{given.place}: {error.message}") from None
        if first != row:
            raise OpenRCAError(f"{given.place}: it repeats row {first}. Remove one of them.")
    return list(rows)


def questions_beside(record: Path, system: System) -> bytes | None:
    """The query.csv that belongs to a record.csv, once the two are known to agree."""
    query = record.with_name(QUERY_FILE)
    if record.name != RECORD_FILE or not query.is_file():
        return None
    in_place = replace(system, deployment=system.deployment.model_copy(update={"folder": "."}))
    read_cases(record.parent, in_place)
    return query.read_bytes()


def check_can_inject(site: Site, record: Path, failures: Sequence[Failure]) -> None:
    """Refuse a hardness that could not be read, and a failure that no telemetry could show."""
    for row, failure in zip(read_rows(record, ["component"]), failures, strict=True):
        is_unread = row.cells.get(HARDNESS) and failure.hardness is None
        if is_unread and site.realism.has_hardness:
            raise row.error(
                f"write the hardness as a whole number from 0 to {MAX_HARDNESS}, or leave it empty."
            )
        if not site.can_show(failure.reason, failure.component):
            components = site.system.description.components[failure.level]
            able = (name for name in components if site.can_show(failure.reason, name))
            raise row.error(
                f"{failure.component} has no KPI that shows {failure.reason!r}. "
                f"Name one of {', '.join(able)}."
            )


def _levels(system: System) -> dict[str, tuple[str, str]]:
    levels = system.description.components.items()
    return {name.casefold(): (level, name) for level, names in levels for name in names}


def _as_candidate(failure: Failure, system: System) -> Failure:
    levels = _levels(system)
    reasons = {reason.name.casefold(): reason for reason in system.description.reasons}
    if failure.component.casefold() not in levels:
        names = (name for _, name in levels.values())
        raise unknown_choice(f"{system.name} component", failure.component, names)
    if failure.reason.casefold() not in reasons:
        names = (reason.name for reason in reasons.values())
        raise unknown_choice(f"{system.name} reason", failure.reason, names)
    level, component = levels[failure.component.casefold()]
    reason = reasons[failure.reason.casefold()]
    if failure.level.casefold() not in ("", level):
        raise OpenRCAError(f"{component} is a {level}, not {failure.level!r}. Correct the level.")
    if level not in reason.levels:
        raise OpenRCAError(
            f"{reason.name!r} happens to a {' or '.join(reason.levels)}, and {component} is a "
            f"{level}. Correct the component or the reason."
        )
    return replace(failure, level=level, component=component, reason=reason.name)
