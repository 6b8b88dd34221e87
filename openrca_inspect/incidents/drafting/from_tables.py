"""What a folder's own tables say of their system: its components, columns and units."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from openrca_inspect.incidents.drafting.draft import Outline, draft_text
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import write_output
from openrca_inspect.runtime.tables.csv_reader import CsvReader
from openrca_inspect.systems.candidates import Candidates
from openrca_inspect.systems.description import DAY_FORMAT, UNITS_PER_SECOND, name_problem
from openrca_inspect.systems.folders import SYSTEM_FILE, days_in

_SAMPLE_ROWS = 10_000
# A day's file may hold rows of its neighbours, and the day is in an unknown zone.
_SLACK_SECONDS = 3 * 86400
_MAX_COMPONENTS = 500
_ID = re.compile(r"(?i:(^|[_ ])p?(id|code|parent\w*)$)|[a-z]I[dD]$")
# The usual names of a column with each role, likeliest first.
_NAMES = {
    "component": ("cmdb_id", "component", "pod", "host", "instance", "node", "service"),
    "kpi": ("kpi_name", "kpi", "metric_name", "metric", "name"),
    "value": ("value",),
    "id": ("span_id", "spanid", "id"),
    "parent": ("parent_id", "parent_span", "parent_span_id", "parentid", "pid"),
    "duration": (
        "duration",
        *(f"duration_{unit}" for unit in ("s", "ms", "us", "ns")),
        "elapsedtime",
    ),
    "text": ("value", "message", "text", "line"),
}
_SECTIONS = {
    "spans": ("component", "id", "parent", "duration"),
    "series": ("component", "kpi", "value"),
    "entries": ("component", "text"),
}
_UNITS = {
    "ns": "ns|nano(s|secs?|seconds)?",
    "us": "[uμ]s|usecs?|micro(s|secs?|seconds)?",
    "ms": "ms|msecs?|milli(s|secs?|seconds)?",
    "s": "s|sec",
}
_QUANTITIES = {"value", "duration"}


def write_draft(folder: Path, candidates: Candidates, timezone: str, force: bool) -> Path:
    path = folder / SYSTEM_FILE
    if path.exists() and not force:
        raise OpenRCAError(
            f"{path} exists. Pass --force to replace it, or leave out --draft to keep it."
        )
    outline = _outline(folder.resolve(), candidates.components)
    text = draft_text(folder.resolve().name, timezone, outline, candidates.reasons)
    try:
        write_output(path, text)
    except OSError as error:
        raise OpenRCAError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def _outline(folder: Path, required: dict[str, str]) -> Outline:
    """`required` gives the level of each component that must be among the candidates."""
    files: dict[str, dict[str, Path]] = {}
    for day in days_in(folder):
        for path in sorted((folder / "telemetry" / day).rglob("[!.]*.csv")):
            name = path.relative_to(folder / "telemetry" / day).as_posix()
            files.setdefault(name, {})[day] = path
    if not files:
        raise OpenRCAError(f"{folder} has no telemetry/YYYY_MM_DD/metric/*.csv to draft from.")
    tables = []
    seen: set[str] = set()
    for name, by_day in files.items():
        table, components = _table(name, by_day, set(required))
        tables.append(table)
        seen |= components
    return Outline(_components(required, seen), tables)


def _component_column(
    sample: pd.DataFrame, paths: list[Path], required: set[str]
) -> tuple[str | None, set[str]]:
    """The column that names most of the required, such as services and not pods, and its names."""
    by_folded = {str(column).casefold(): str(column) for column in sample.columns}
    usual = [by_folded[name] for name in _NAMES["component"] if name in by_folded]
    others = [str(column) for column in sample.columns if sample[column].isin(required).any()]
    names = {column: _distinct(paths, column) for column in dict.fromkeys(usual + others)}
    best = max(names, key=lambda column: len(names[column] & required), default=None)
    return best, names[best] if best else set()


def duration_unit_in(column: str) -> str | None:
    """That of `duration_ms`, `Duration (µs)` or `durationNano`."""
    folded = re.sub(r"durations?|[\W_]+", "", column.casefold())
    return next((unit for unit, names in _UNITS.items() if re.search(f"({names})$", folded)), None)


def _components(level_of: dict[str, str], seen: set[str]) -> dict[str, list[str]]:
    """A list of only the components that failed would give the answers away."""
    level_of_shape = {_shape(name): level for name, level in level_of.items()}
    commonest = max(level_of.values(), key=[*level_of.values()].count)
    levels: dict[str, list[str]] = {level: [] for level in sorted(level_of.values())}
    for name in sorted({*level_of, *(seen if len(seen) <= _MAX_COMPONENTS else ())}):
        levels[level_of.get(name) or level_of_shape.get(_shape(name), commonest)].append(name)
    return levels


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _table(
    name: str, by_day: dict[str, Path], required: set[str]
) -> tuple[dict[str, Any], set[str]]:
    """Its description and, if it holds metrics in rows or in columns, their components."""
    samples = {day: sample for day, path in by_day.items() if len(sample := _sample(path))}
    if not samples:
        raise OpenRCAError(f"{next(iter(by_day.values()))} has no rows. Fill or remove it.")
    day, sample = next(iter(samples.items()))
    time_column = next(
        (column for column in sample.columns if _time_unit(sample[column], day)), None
    )
    if time_column is None:
        raise OpenRCAError(
            f"{by_day[day]} has no column of Unix seconds or milliseconds on that day. Add one. "
            f"Its first line, which must name the columns with commas between, is "
            f"{','.join(sample.columns)[:200]!r}."
        )
    unit = _time_unit(sample[time_column], day)
    units = {
        day: _time_unit(rows.get(time_column, pd.Series()), day) for day, rows in samples.items()
    }
    numbers = [
        column
        for column in sample.columns
        if column != time_column and not _ID.search(column) and _holds_numbers(sample[column])
    ]
    others = {day: other for day, other in units.items() if other not in {unit, None}}
    component, names = _component_column(sample, [by_day[day] for day in samples], required)
    section = _section(list(sample.columns), numbers, component)
    if spans := section.get("spans"):
        spans["duration_unit"] = _duration_unit(sample[spans["duration"]])
    return {
        "path": name,
        "about": "",
        "time_column": time_column,
        "time_unit": unit,
        **({"time_unit_on": others} if others else {}),
        "numbers": numbers,
        **section,
        "columns": dict.fromkeys(sample, ""),
    }, set() if section.keys() - {"series"} else names


def _duration_unit(column: "pd.Series[str]") -> str:
    """That of the column's name, or else the one in which slow spans take nearest to 100 ms."""
    slow = pd.to_numeric(column, errors="coerce").quantile(0.9)
    guess = "s" if slow < 1 else "ms" if slow < 3e3 else "us" if slow < 3e6 else "ns"
    return duration_unit_in(str(column.name)) or guess


def _sample(path: Path) -> pd.DataFrame:
    reader = CsvReader(path)
    if len(set(reader.names)) < len(reader.names):
        raise OpenRCAError(f"The first line of {path} names a column twice. Rename one.")
    first = next(reader.texts(reader.names), None) if reader.names else None
    return pd.DataFrame(first[:_SAMPLE_ROWS].to_pydict() if first else {}, dtype=str)


def _time_unit(column: "pd.Series[str]", day: str) -> str | None:
    midnight = datetime.strptime(day, DAY_FORMAT).replace(tzinfo=UTC).timestamp()
    middle = pd.to_numeric(column, errors="coerce").median()
    for unit, per_second in UNITS_PER_SECOND.items():
        if abs(middle / per_second - midnight) < _SLACK_SECONDS:
            return unit
    return None


def _holds_numbers(column: "pd.Series[str]") -> bool:
    filled = column[column != ""]
    return bool(pd.to_numeric(filled, errors="coerce").notna().mean() > 0.9)


def _section(
    columns: list[str], numbers: list[str], component: str | None
) -> dict[str, dict[str, str]]:
    """What kind of table it is, if its columns have the usual names."""
    by_folded = {column.casefold(): column for column in columns}
    for section, roles in _SECTIONS.items():
        found = {"component": component} if component else {}
        found |= {
            role: by_folded[name]
            for role in roles[1:]
            for name in reversed(_NAMES[role])
            if name in by_folded and (by_folded[name] in numbers) == (role in _QUANTITIES)
        }
        if len(found) == len(roles):
            return {section: found}
    return {}


def _distinct(paths: Iterable[Path], column: str) -> set[str]:
    readers = (reader for reader in map(CsvReader, paths) if column in reader.names)
    batches = (batch for reader in readers for batch in reader.texts([column]))
    names = {name for batch in batches for name in batch[column].unique().tolist()}
    return {name for name in names if not name_problem(name)}
