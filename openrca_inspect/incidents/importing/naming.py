"""Giving staged rows their components and KPIs, and saying what was chosen."""

from collections.abc import Iterable

import pyarrow as pa
from duckdb import DuckDBPyConnection

from openrca_inspect.incidents.importing import rates
from openrca_inspect.incidents.importing.components import Components
from openrca_inspect.incidents.importing.intake import Staging
from openrca_inspect.incidents.importing.kpis import MANY_RISES, Course, Kpi, name_kpis
from openrca_inspect.incidents.importing.ledger import Ledger

_SHOWN = 5


def name_rows(database: DuckDBPyConnection, staging: Staging, ledger: Ledger) -> list[str]:
    """Make the tables `origins` and `services` and the view `new_metrics`. Returns notes."""
    courses = rates.courses(database)
    series = {number: one for one, number in staging.series.items() if number in courses}
    query = """
        SELECT DISTINCT origin FROM staged_spans UNION SELECT origin FROM staged_logs
        UNION SELECT origin FROM staged_events"""
    used = {row[0] for row in database.execute(query).fetchall()}
    used |= {one.origin for one in series.values()}
    origins = {number: origin for origin, number in staging.origins.items() if number in used}
    components = Components(origins.values(), ledger)
    names = {number: components.names[origin] for number, origin in origins.items()}
    places = [origin.pod or origin.node or origin.instance for origin in origins.values()]
    _table(
        database,
        "origins",
        origin=pa.array(names, pa.int32()),
        component=names.values(),
        place=places,
    )
    _table(database, "services", component=ledger.service_of, service=ledger.service_of.values())

    for number, one in series.items():
        if (origin := origins[one.origin]).legend:
            # The legend is kept, so that two headings that name one component stay two series.
            series[number] = one._replace(
                name=components.kpis[origin], incidental=(("legend", origin.legend),)
            )
    kpis = name_kpis(series, courses, names, staging.options, ledger)
    for file, why, count, example in rates.convert(database, kpis):
        staging.accounts[file].skipped[why] += count
        if why != "duplicates":
            staging.accounts[file].examples[why] = example

    guessed = {one.name for one in series.values() if one.kind in ("untyped", "column")}
    counters = {name for name in guessed if ledger.is_counter.get(name)}
    titles = {at.fallback for at in components.kpis if components.names[at] == at.fallback}
    chosen = {
        "Headings are read as the KPIs of {}, after the file. If they are components, name their "
        "values with --kpi. If they are like cart_cpu, pass --split _. To name the one component, "
        "pass --name.": titles,
        "Read as counters, going by their names and values: {}. --gauge overrules that.": counters,
        "Like counters by name or course, but read as they stand: {}. --counter overrules that.": {
            name for name in guessed - counters if name in ledger.is_counter
        },
        "Counters such as {} never rise twice in a row, so their rates alternate with zeros. The "
        "query's step is likely shorter than the scrape interval. Raise it, or --step.": (
            _oversampled(kpis, courses)
        ),
        "There is no mean of {}, which needs _sum and _count in one import.": {
            kpi.name for kpi in kpis if kpi.kind == "counter" and kpi.name.endswith("_sum")
        },
        "Earlier rows of {} are named by pod, and these name none. For one name, import all the "
        "files together with --replace.": components.named_twice,
    }
    notes = [text.format(_some(found)) for text, found in chosen.items() if found]
    if any(account.read["spans"] for account in staging.accounts):
        notes.append("Spans are kept without their attributes, events and links.")
    if any(at.read["logs"] and at.format in ("OTLP", "Loki") for at in staging.accounts):
        notes.append("Log entries of OTLP and Loki are kept without their attributes and labels.")
    if any(kpi.is_histogram for kpi in kpis):
        notes.append("Histograms are kept as a rate and a mean, without their buckets.")
    is_label = staging.options.component not in (None, "service")
    if is_label and not any(origin.chosen for origin in origins.values()):
        notes.append(f"No row has the label {staging.options.component!r} of --component.")
    return notes


def _oversampled(kpis: list[Kpi], courses: dict[int, Course]) -> set[str]:
    counters = {kpi: courses[kpi.series] for kpi in kpis if kpi.kind == "counter"}
    if any(course.rises_twice for course in counters.values()):
        return set()
    return {kpi.name for kpi, course in counters.items() if course.rises >= MANY_RISES}


def _table(database: DuckDBPyConnection, name: str, **columns: Iterable[object]) -> None:
    cells = {
        key: at if isinstance(at, pa.Array) else pa.array([*at], pa.string())
        for key, at in columns.items()
    }
    database.from_arrow(pa.table(cells)).create(name)


def _some(names: set[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(sorted(names)[:_SHOWN]) + more
