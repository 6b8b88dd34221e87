"""The failures to inject: drawn at random, or read from a record.csv."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from openrca_inspect.benchmark.cases import QUERY_FILE, read_cases
from openrca_inspect.benchmark.records import WINDOW, Failure, read_failures
from openrca_inspect.benchmark.sheets import read_rows
from openrca_inspect.runtime.errors import OpenRCAError, unknown_choice
from openrca_inspect.synth.profile import SeriesProfile, Site
from openrca_inspect.systems.description import DAY_FORMAT, Reason, System
from openrca_inspect.systems.folders import RECORD_FILE

_CASES_PER_SHARED_WINDOW = 8
# By the number of failures in a half hour, the minutes at which each can start. A fault then ends
# within its half hour and before the next one begins.
_START_MINUTES = {1: [(2, 23)], 2: [(2, 8), (16, 23)]}


def draw_failures(
    site: Site, days: Sequence[str], cases: int, chance: np.random.Generator
) -> list[Failure]:
    """Failures spread evenly over the days, in time order. No reason repeats until all are used."""
    windows = draw_windows(site, days, range(site.profile.hours * 2), cases, chance)
    reasons = site.system.description.reasons
    unused: list[int] = []
    failures = []
    for window, count in windows:
        taken: set[str] = set()
        for earliest, latest in _START_MINUTES[count]:
            unused = unused or list(chance.permutation(len(reasons)))
            reason = reasons[unused.pop()]
            level = reason.levels[chance.integers(len(reason.levels))]
            free = [
                name for name in _suspects(site, reason, level) if site.pool_of(name) not in taken
            ]
            component = free[chance.integers(len(free))]
            taken.add(site.pool_of(component))
            offset = timedelta(
                minutes=int(chance.integers(earliest, latest + 1)),
                seconds=int(chance.integers(60)),
            )
            if not site.profile.labels_have_seconds:
                offset -= offset % timedelta(minutes=1)
            failures.append(Failure(level, component, reason.name, window + offset))
    return sorted(failures, key=lambda failure: failure.time)


def draw_windows(
    site: Site, days: Sequence[str], slots: range, cases: int, chance: np.random.Generator
) -> list[tuple[datetime, int]]:
    """Half hours among these of each day, with the number of failures in each."""
    orders = [slots.start + chance.permutation(len(slots)) for _ in days]
    windows = [
        datetime.strptime(day, DAY_FORMAT).replace(tzinfo=site.system.zone) + int(slot) * WINDOW
        for round_of_slots in zip(*orders, strict=True)
        for day, slot in zip(days, round_of_slots, strict=True)
    ]
    if cases > 2 * len(windows):
        raise OpenRCAError(
            f"{site.system.name} has room for {2 * len(slots)} cases a day, so {cases} cases "
            f"need {-(-cases // (2 * len(slots)))} days. Ask for more days or fewer cases."
        )
    shared = max(round(cases / _CASES_PER_SHARED_WINDOW), cases - len(windows))
    return [
        (window, 2 if index < shared else 1)
        for index, window in enumerate(windows[: cases - shared])
    ]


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


def _suspects(site: Site, reason: Reason, level: str) -> list[str]:
    """The components that have a KPI for the reason: only a Java process has a heap."""
    tables = [table for table in site.profile.tables.values() if isinstance(table, SeriesProfile)]
    able = {
        host
        for table in tables
        for kpi in site.moved_by(reason, table)
        for host in site.hosts_with(kpi, table)
    }
    components = site.system.description.components[level]
    return [name for name in components if not able or able.issuperset(site.members(name))]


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
