"""What an import changes in the rows of earlier ones, as tables that `Merger` reads.

`renamed` has components' old and new names. Rows of metrics and events that no longer hold are in
`outdated_`, and those that earlier points give only now are in `revised_`, with `file` -1.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping

import pyarrow as pa
from duckdb import DuckDBPyConnection

from openrca_inspect.incidents.importing import rates
from openrca_inspect.incidents.importing.changes import ImpliedEvent
from openrca_inspect.incidents.importing.intake import Staging
from openrca_inspect.incidents.importing.kpis import Kpi
from openrca_inspect.incidents.importing.sql import create_table
from openrca_inspect.plurals_and_lists import listed
from openrca_inspect.runtime.errors import OpenRCAError

TABLES_OF_ORIGINS = ("spans", "logs", "events")
"""Their rows are kept only under their components' names."""
_KEY = "timestamp, component, kpi"
_NO_METRICS = """
SELECT 0 AS file, 0::BIGINT AS position, 0::BIGINT AS timestamp, '' AS component, '' AS kpi,
    0::DOUBLE AS value LIMIT 0
"""
_REVISED_METRICS = f"""
CREATE TABLE outdated_metrics AS FROM earlier_metrics ANTI JOIN later_metrics USING ({_KEY}, value);
CREATE TABLE revised_metrics AS
    SELECT DISTINCT * REPLACE (-1 AS file) FROM later_metrics
    ANTI JOIN (FROM earlier_metrics ANTI JOIN outdated_metrics USING ({_KEY})) USING ({_KEY})
    WHERE file < 0 QUALIFY rank() OVER (PARTITION BY {_KEY} ORDER BY file) = 1
"""
_NONE_REVISED = f"""
CREATE TABLE outdated_metrics AS {_NO_METRICS};
CREATE TABLE revised_metrics AS {_NO_METRICS}
"""

Names = Mapping[str, Mapping[int, str]]
"""By table, the component of each origin that has rows in it."""


class Revision:
    def __init__(self, database: DuckDBPyConnection) -> None:
        self._database = database
        self.tables: set[str] = set()
        """Those in which rows of earlier imports change."""

    def rename(self, earlier: Names, names: Names) -> set[str]:
        """Returns what becomes what, in words."""
        successors = defaultdict(set)
        for table, known in earlier.items():
            for origin in known.keys() & names[table].keys():
                successors[table, known[origin]].add(names[table][origin])
        renamed, said = {}, set()
        for (table, old), new in sorted(successors.items()):
            said |= {f"{old} to {name}" for name in new - {old}}
            if table not in TABLES_OF_ORIGINS or new == {old}:
                continue
            if len(new) > 1:
                raise OpenRCAError(
                    f"Nothing was imported. With these files, the {table} that the folder has of "
                    f"{old} turn out to be of {listed(sorted(new))}, and cannot be told apart any "
                    "more. Import all the files together, with --replace."
                )
            renamed[table, old] = new.pop()
            self.tables.add(table)
        create_table(
            self._database,
            "renamed",
            signal=(table for table, _ in renamed),
            old=(old for _, old in renamed),
            new=renamed.values(),
        )
        return said

    def convert_points(
        self, earlier: list[Kpi], kpis: list[Kpi], new_series: Collection[int], staging: Staging
    ) -> None:
        """Make `earlier_metrics` and `new_metrics`, of the components that change."""
        run, known = self._database.execute, {*earlier}
        touched = {kpi.component for kpi in kpis if kpi.series in new_series or kpi not in known}
        kpis = [kpi for kpi in kpis if kpi.component in touched]
        numbers = {kpi.series for kpi in kpis}
        earlier = [kpi for kpi in earlier if kpi.series in numbers]
        origins = [one.origin for one in staging.series]
        rows = rates.convert(self._database, "kept_points", earlier, origins) if earlier else None
        run(f"CREATE TABLE earlier_metrics AS {rows or _NO_METRICS}")
        rows = rates.convert(self._database, "points", kpis, origins) if kpis else None
        run(f"CREATE TABLE later_metrics AS {rows or _NO_METRICS}")
        if rows:
            rates.account_for(self._database, staging.accounts)
        run("CREATE VIEW new_metrics AS FROM later_metrics WHERE file >= 0")
        run(_REVISED_METRICS if earlier else _NONE_REVISED)
        if run("FROM outdated_metrics UNION ALL FROM revised_metrics LIMIT 1").fetchall():
            self.tables.add("metrics")

    def imply_events(
        self, earlier: Collection[tuple[int, str, str, str]], events: Mapping[ImpliedEvent, int]
    ) -> None:
        """Make `implied_events`, of those that a new file has. It follows `rename`."""
        known = {*earlier}
        of_old_points = {event for event, file in events.items() if file < 0}
        if known - events.keys() or of_old_points - known:
            self.tables.add("events")
        is_revised = "events" in self.tables
        lasting = sorted(of_old_points | (known & events.keys()))
        self._events("implied_events", {event: at for event, at in events.items() if at >= 0})
        self._events("outdated_events", dict.fromkeys(known if is_revised else (), -1))
        self._events("revised_events", dict.fromkeys(lasting if is_revised else (), -1))

    def _events(self, name: str, files: Mapping[tuple[int, str, str, str], int]) -> None:
        create_table(
            self._database,
            name,
            file=pa.array([*files.values()], pa.int32()),
            position=pa.array(range(len(files)), pa.int64()),
            timestamp=pa.array([event[0] for event in files], pa.int64()),
            component=(event[1] for event in files),
            kind=(event[2] for event in files),
            text=(event[3] for event in files),
        )
