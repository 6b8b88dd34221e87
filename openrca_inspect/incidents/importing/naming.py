"""Giving rows their components and KPIs, those of earlier imports too, and saying what was chosen.

Names follow from all the origins and series that a folder has seen, whatever their order. So an
import may rename rows that are there: db-0 becomes prod/db-0 when staging's arrives.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
from duckdb import DuckDBPyConnection

from openrca_inspect.incidents.importing import rates
from openrca_inspect.incidents.importing.changes import ALERT_SERIES, implied_events, is_firing
from openrca_inspect.incidents.importing.components import Components
from openrca_inspect.incidents.importing.counters import Typing, said_by_flags, type_series
from openrca_inspect.incidents.importing.intake import Series, Staging
from openrca_inspect.incidents.importing.kpis import Kpi, name_kpis
from openrca_inspect.incidents.importing.labels import Origin
from openrca_inspect.incidents.importing.ledger import Ledger
from openrca_inspect.incidents.importing.points import (
    POINTS_FOLDER,
    SPAN_VERSION,
    Points,
    kept_files,
)
from openrca_inspect.incidents.importing.sql import create_table
from openrca_inspect.runtime.errors import OpenRCAError

_SHOWN = 5
_TABLES_OF_ORIGINS = ("spans", "logs", "events")
# A row that earlier points give now, and did not give before, has `file` -1 like the folder's own.
_REVISED_METRICS = """
CREATE TABLE later_metrics AS {rows};
CREATE TABLE outdated_metrics AS
    FROM earlier_metrics ANTI JOIN later_metrics USING (timestamp, component, kpi, value);
CREATE TABLE revised_metrics AS
    SELECT DISTINCT * REPLACE (-1 AS file) FROM later_metrics
    ANTI JOIN (FROM earlier_metrics ANTI JOIN outdated_metrics USING (timestamp, component, kpi))
        USING (timestamp, component, kpi)
    WHERE file < 0 QUALIFY rank() OVER (PARTITION BY timestamp, component, kpi ORDER BY file) = 1;
CREATE VIEW new_metrics AS FROM later_metrics WHERE file >= 0
"""
_FIRST_METRICS = """
CREATE VIEW new_metrics AS {rows};
CREATE TABLE outdated_metrics AS FROM earlier_metrics;
CREATE TABLE revised_metrics AS FROM earlier_metrics
"""


@dataclass
class Naming:
    notes: list[str] = field(default_factory=list)
    revised: set[str] = field(default_factory=set)
    """The tables in which rows of earlier imports change."""
    implies_events: bool = False
    files: dict[Path, Path | None] = field(default_factory=dict)
    """For the folder: each file of points, or None if it goes."""


def name_rows(
    database: DuckDBPyConnection, staging: Staging, ledger: Ledger, folder: Path
) -> Naming:
    """Bring the ledger up to date, and make the tables that `Merger` reads.

    They are `origins`, `services`, `renamed`, `new_metrics`, `earlier_metrics`, `implied_events`,
    and for metrics and events `outdated_` and `revised_`.
    """
    naming = Naming()
    if not ledger.sources:
        naming.files = dict.fromkeys(kept_files(folder))
    points = Points(database, staging, kept_files(folder) if ledger.sources else [], ledger.sources)
    courses = points.courses()
    series = {number: one for one, number in staging.series.items() if number in courses}
    components, names = _name_components(database, staging, ledger, series)
    renamed = _rename(database, ledger, names, naming)
    of_origin = {number: name for found in names.values() for number, name in found.items()}
    readings = _readings(series, [*staging.origins], components)
    new = points.new_series()
    ledger.is_counter |= said_by_flags({one.name for one in readings.values()}, staging.options)
    typing = type_series(readings, courses, ledger.is_counter)
    kpis = name_kpis(
        readings, courses, typing.kinds, of_origin, ledger.service_of, ledger.inherited.series
    )
    points.refuse_conflicts(kpis, series.keys() - readings.keys())
    _convert(database, staging, ledger.kpis, kpis, new, naming)
    _imply_events(database, ledger, series, of_origin, naming)
    if kept := points.keep():
        naming.files[folder / POINTS_FOLDER / kept.name] = kept
        ledger.sources += len(staging.accounts)
    ledger.origins, ledger.all_series = [*staging.origins], [*staging.series]
    ledger.names, ledger.kpis = names, kpis
    new_names = {readings[number].name for number in new & readings.keys()}
    naming.notes = _notes(staging, components, typing, new_names, renamed)
    return naming


def _name_components(
    database: DuckDBPyConnection, staging: Staging, ledger: Ledger, series: Mapping[int, Series]
) -> tuple[Components, dict[str, dict[int, str]]]:
    """With them, by table, the component of each origin that has rows in it."""
    used = {table: {*ledger.names.get(table, ())} for table in _TABLES_OF_ORIGINS}
    for table, numbers in used.items():
        found = database.execute(f"SELECT DISTINCT origin FROM staged_{table}").fetchall()
        numbers.update(number for (number,) in found)
    used["metrics"] = {one.origin for one in series.values() if one.name not in ALERT_SERIES}
    used["alerts"] = {one.origin for one in series.values() if is_firing(one)}
    origins: list[Origin] = [*staging.origins]
    measured = {origins[n] for table in ("metrics", "spans", "logs") for n in used[table]}
    every = sorted(set().union(*used.values()))
    components = Components(
        [origins[number] for number in every], measured, ledger.inherited, ledger.component
    )
    ledger.levels, ledger.nodes_of = components.levels, components.nodes_of
    ledger.service_of = components.service_of
    create_table(
        database,
        "origins",
        origin=pa.array(every, pa.int32()),
        component=(components.names[origins[number]] for number in every),
        place=(origins[n].pod or origins[n].node or origins[n].instance for n in every),
    )
    services = ledger.service_of
    create_table(database, "services", component=services, service=services.values())
    return components, {
        table: {number: components.names[origins[number]] for number in sorted(numbers)}
        for table, numbers in used.items()
    }


def _readings(
    series: Mapping[int, Series], origins: list[Origin], components: Components
) -> dict[int, Series]:
    """Those that become KPIs. A legend stays, so that two that name one component are two."""
    readings = {}
    for number, one in series.items():
        if one.name in (*ALERT_SERIES, SPAN_VERSION):
            continue
        readings[number] = one
        if (origin := origins[one.origin]).legend:
            incidental = (("legend", origin.legend),)
            readings[number] = one._replace(name=components.kpis[origin], incidental=incidental)
    return readings


def _rename(
    database: DuckDBPyConnection, ledger: Ledger, names: dict[str, dict[int, str]], naming: Naming
) -> set[str]:
    """Make the table `renamed`, and say what becomes what."""
    successors = defaultdict(set)
    for table, earlier in ledger.names.items():
        for number in earlier.keys() & names[table].keys():
            successors[table, earlier[number]].add(names[table][number])
    rows, said = [], set()
    for (table, old), new in sorted(successors.items()):
        said |= {f"{old} to {name}" for name in new - {old}}
        if table not in _TABLES_OF_ORIGINS or new == {old}:
            continue
        if len(new) > 1:
            raise OpenRCAError(
                f"Nothing was imported. With these files, the {table} that the folder has of "
                f"{old} turn out to be of {_some(new)}, and cannot be told apart any more. Import "
                "all the files together, with --replace."
            )
        rows.append((table, old, *new))
        naming.revised.add(table)
    columns = {name: [row[n] for row in rows] for n, name in enumerate(("signal", "old", "new"))}
    create_table(database, "renamed", **columns)
    return said


def _convert(
    database: DuckDBPyConnection,
    staging: Staging,
    earlier: list[Kpi],
    kpis: list[Kpi],
    new: set[int],
    naming: Naming,
) -> None:
    """The rows of each component that has new points or names, before this import and after it."""
    unchanged = {*earlier}
    touched = {kpi.component for kpi in kpis if kpi.series in new or kpi not in unchanged}
    kpis = [kpi for kpi in kpis if kpi.component in touched]
    numbers = {kpi.series for kpi in kpis}
    earlier = [kpi for kpi in earlier if kpi.series in numbers]
    origins = [one.origin for one in staging.series]
    rows = rates.rows_of(database, "kept_points", earlier, origins)
    database.execute(f"CREATE TABLE earlier_metrics AS {rows}")
    rows = rates.rows_of(database, "points", kpis, origins)
    database.execute((_REVISED_METRICS if earlier else _FIRST_METRICS).format(rows=rows))
    if database.execute("FROM outdated_metrics UNION ALL FROM revised_metrics LIMIT 1").fetchall():
        naming.revised.add("metrics")
    for file, why, count, example in rates.skipped(database):
        staging.accounts[file].skipped[why] += count
        if why != "duplicates":
            staging.accounts[file].examples[why] = example
    for file, seconds in rates.scrape_intervals(database):
        note = f"It repeats scrapes that are {seconds} s apart. Counters' rates are by scrape."
        staging.accounts[file].notes[note] = None


def _imply_events(
    database: DuckDBPyConnection,
    ledger: Ledger,
    series: Mapping[int, Series],
    components: Mapping[int, str],
    naming: Naming,
) -> None:
    events = implied_events(database, series, components, ledger.service_of)
    earlier = {*ledger.derived_events}
    is_revised = "events" in naming.revised or bool(earlier - events.keys())
    is_revised |= any(file < 0 and event not in earlier for event, file in events.items())
    new = {event: file for event, file in events.items() if file >= 0 and event not in earlier}
    tables = {
        "implied_events": new,
        "outdated_events": dict.fromkeys(earlier if is_revised else (), -1),
        "revised_events": dict.fromkeys(
            sorted(events.keys() - new.keys()) if is_revised else (), -1
        ),
    }
    for name, rows in tables.items():
        create_table(
            database,
            name,
            file=pa.array([*rows.values()], pa.int32()),
            position=pa.array(range(len(rows)), pa.int64()),
            timestamp=pa.array([row[0] for row in rows], pa.int64()),
            component=(row[1] for row in rows),
            kind=(row[2] for row in rows),
            text=(row[3] for row in rows),
        )
    naming.revised |= {"events"} if is_revised else set()
    naming.implies_events = bool(new)
    ledger.derived_events = sorted(events)


def _notes(
    staging: Staging, components: Components, typing: Typing, metrics: set[str], renamed: set[str]
) -> list[str]:
    guesses = {name: typing.guesses[name] for name in metrics & typing.guesses.keys()}
    chosen = {
        "Renamed in the folder, as if all its files had come together: {}.": renamed,
        "{} is in several namespaces or clusters. Rows that do not say which keep the bare name. "
        "To place them, import them with --namespace or --cluster, and all with --replace.": (
            components.unplaced
        ),
        "Headings are read as the KPIs of {}, after the file. If they are components, name their "
        "values with --kpi. If they are like cart_cpu, pass --split _. To name the one component, "
        "pass --name.": {
            at.fallback for at in components.kpis if components.names[at] == at.fallback
        },
        "Read as counters, going by their names and values: {}. --gauge overrules that.": {
            name for name, is_counter in guesses.items() if is_counter
        },
        "Like counters by name or course, but read as they stand: {}. --counter overrules that.": {
            name for name, is_counter in guesses.items() if not is_counter
        },
        "An earlier version imported rows of {}, and they keep their names. For one name, import "
        "all the files together with --replace.": components.named_twice,
    }
    notes = [text.format(_some(found)) for text, found in chosen.items() if found]
    is_label = staging.options.component not in (None, "service")
    if is_label and not any(origin.chosen for origin in components.names):
        notes.append(f"No row has the label {staging.options.component!r} of --component.")
    return notes


def _some(names: set[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(sorted(names)[:_SHOWN]) + more
