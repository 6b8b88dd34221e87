"""What can be wrong with a user's description although every value has the right type."""

import re
from collections.abc import Iterator
from pathlib import Path
from zoneinfo import available_timezones

from openrca_inspect.runtime.errors import suggestion, unknown_choice
from openrca_inspect.systems.description import Description, System, Table, name_problem
from openrca_inspect.systems.folders import DAY, RECORD_FILE, system_folder

# JSON escapes these characters, and the official reading does not undo that.
UNMATCHABLE = re.compile(r'["\\\x00-\x1f]')
# These become paths on the host, in containers and in pods.
PATH = re.compile(r"(?=.{,200}$)\w[\w .-]*(/\w[\w .-]*)*")


def timezone_problem(name: str) -> str | None:
    zones = available_timezones()
    if name in zones:
        return None
    hint = suggestion(name.replace(" ", "_"), sorted(zones))
    return f"{name[:60]!r} is not a zone's name. Write one such as America/New_York or UTC.{hint}"


def contradictions(description: Description, root: Path) -> Iterator[tuple[str, str]]:
    """Each key whose value cannot work, with the fix."""
    if problem := timezone_problem(description.timezone):
        yield "timezone", problem
    for key in ("deployments", "components", "reasons", "tables"):
        if not getattr(description, key):
            yield key, "It is empty. Give at least one."
    for level, names in description.components.items():
        if not names:
            yield f"components.{level}", "It is empty. List its components, or remove it."
    for number, reason in enumerate(description.reasons):
        if not reason.levels:
            yield f"reasons[{number}].levels", "It is empty. Name a key of [components]."
        for level in set(reason.levels) - set(description.components):
            fix = unknown_choice("level", level, description.components).message
            yield f"reasons[{number}].levels", fix
    yield from _in_names(description)
    for number, table in enumerate(description.tables):
        yield from ((f"tables[{number}].{key}", fix) for key, fix in _in_table(table))
    yield from _repeats("reasons", "name", description.reason_names)
    yield from _repeats("tables", "path", [table.name for table in description.tables])
    yield from _in_deployments(description, root)


def _in_names(description: Description) -> Iterator[tuple[str, str]]:
    candidates = [(f"reasons[{n}].name", kind.name) for n, kind in enumerate(description.reasons)]
    others = [("name", description.name)]
    for level, names in description.components.items():
        candidates += [(f"components.{level}", name) for name in names]
        others.append(("a key of [components]", level))
    for number, deployment in enumerate(description.deployments):
        others.append((f"deployments[{number}].id_prefix", deployment.id_prefix))
    for key, name in candidates + others:
        if problem := name_problem(name):
            yield key, f"It {problem}"
    for key, name in candidates:
        if UNMATCHABLE.search(name):
            yield key, f"No answer can match {name[:60]!r}. Leave out quotes and backslashes."


def _in_table(table: Table) -> Iterator[tuple[str, str]]:
    if not (PATH.fullmatch(table.path) and table.path.endswith(".csv")):
        yield "path", "It must be a path within a day's folder, like metric/cpu.csv."
    series = table.series.model_dump(include={"component", "kpi", "value"}) if table.series else {}
    named = [("time_column", table.time_column), *(("numbers", name) for name in table.numbers)]
    for key, column in [*named, *((f"series.{role}", name) for role, name in series.items())]:
        if column not in table.columns:
            yield key, unknown_choice("column", column, table.columns).message
    for key, section, role in (
        ("series", table.series, "value"),
        ("spans", table.spans, "duration"),
    ):
        if section and getattr(section, role) not in table.numbers:
            yield "numbers", f"Add {getattr(section, role)!r}, which is {key}.{role}."


def _in_deployments(description: Description, root: Path) -> Iterator[tuple[str, str]]:
    deployments = description.deployments
    yield from _repeats("deployments", "folder", [place.folder for place in deployments])
    yield from _repeats("deployments", "id_prefix", [place.id_prefix for place in deployments])
    for number, deployment in enumerate(deployments):
        key = f"deployments[{number}]"
        if not PATH.fullmatch(deployment.folder):
            yield (
                f"{key}.folder",
                "Use up to 200 letters, digits, spaces and any of . - /",
            )
        elif number and system_folder(root, System(description, deployment)) == root:
            yield key, f"Several need a folder each. Move {RECORD_FILE} and telemetry into one."
        for name in ("days", "test_days"):
            for day in getattr(deployment, name):
                if not DAY.fullmatch(day):
                    yield f"{key}.{name}", f"Write {day!r} as YYYY_MM_DD, like its folder."


def _repeats(section: str, key: str, names: list[str]) -> Iterator[tuple[str, str]]:
    seen = set()
    for number, name in enumerate(names):
        if name.casefold() in seen:
            yield f"{section}[{number}].{key}", f"{name!r} is used twice. Rename one."
        seen.add(name.casefold())
