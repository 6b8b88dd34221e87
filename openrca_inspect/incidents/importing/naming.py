"""Giving rows their components and KPIs, those of earlier imports too, and saying what was chosen.

Names follow from all the origins and series that a folder has seen, whatever their order. So an
import may rename rows that are there: db-0 becomes prod/db-0 when staging's arrives.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from duckdb import DuckDBPyConnection

from openrca_inspect.incidents.importing.changes import ALERT_SERIES, implied_events, is_firing
from openrca_inspect.incidents.importing.components import Components
from openrca_inspect.incidents.importing.counters import said_by_flags, type_series
from openrca_inspect.incidents.importing.intake import Series, Staging
from openrca_inspect.incidents.importing.kpis import name_kpis
from openrca_inspect.incidents.importing.labels import Origin
from openrca_inspect.incidents.importing.ledger import Ledger
from openrca_inspect.incidents.importing.points import POINTS_FOLDER, SPAN_VERSION, Points
from openrca_inspect.incidents.importing.revisions import TABLES_OF_ORIGINS, Revision
from openrca_inspect.incidents.importing.sql import create_table

_SHOWN = 5


@dataclass
class Naming:
    notes: list[str]
    revised: set[str]
    """The tables in which rows of earlier imports change."""
    implies_events: bool
    files: dict[Path, Path | None]
    """For the folder: each file of points, or None if it goes."""


def name_rows(
    database: DuckDBPyConnection, staging: Staging, ledger: Ledger, folder: Path
) -> Naming:
    """Bring the ledger up to date, and make `origins`, `services` and the tables of `Revision`."""
    points = Points(database, staging, folder, ledger.point_files, ledger.sources)
    courses = points.courses()
    series = {number: one for one, number in staging.series.items() if number in courses}
    components, names = _name_components(database, staging, ledger, series)
    component_of = {origin: name for found in names.values() for origin, name in found.items()}
    revision = Revision(database)
    renamed = revision.rename(ledger.names, names)

    readings, new_series = _readings(series, [*staging.origins], components), points.new_series()
    said = said_by_flags({one.name for one in readings.values()}, staging.options)
    ledger.is_counter |= said
    typing = type_series(readings, courses, ledger.is_counter)
    kpis = name_kpis(
        readings, courses, typing.kinds, component_of, ledger.service_of, ledger.inherited.series
    )
    if new_series:
        points.refuse_conflicts(kpis, courses)
    revision.convert_points(ledger.kpis, kpis, new_series, staging)
    events = implied_events(database, series, component_of, ledger.service_of)
    revision.imply_events(ledger.implied_events, events)

    files = points.files_to_drop()
    if new_series and (kept := points.keep()):
        files[folder / POINTS_FOLDER / kept.name] = kept
        ledger.point_files.append(kept.name)
        ledger.sources += len(staging.accounts)
    ledger.origins, ledger.all_series = [*staging.origins], [*staging.series]
    ledger.names, ledger.kpis, ledger.implied_events = names, kpis, sorted(events)
    new_metrics = {readings[number].name for number in new_series & readings.keys()}
    choices = ledger.is_counter | typing.guesses
    guesses = {name: choices[name] for name in (new_metrics - said.keys()) & choices.keys()}
    notes = _notes(staging, components, guesses, renamed)
    has_events = "events" in revision.tables or any(file >= 0 for file in events.values())
    return Naming(notes, revision.tables, has_events, files)


def _name_components(
    database: DuckDBPyConnection, staging: Staging, ledger: Ledger, series: Mapping[int, Series]
) -> tuple[Components, dict[str, dict[int, str]]]:
    """With them, by table, the component of each origin that has rows in it."""
    used = {table: {*ledger.names.get(table, ())} for table in TABLES_OF_ORIGINS}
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


def _notes(
    staging: Staging, components: Components, guesses: dict[str, bool], renamed: set[str]
) -> list[str]:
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
        "An earlier version did not record the namespace and cluster of {}. If the new rows are of "
        "another, import them with --namespace or --cluster.": components.presumed,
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
