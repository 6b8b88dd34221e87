"""The points of metrics as they were exported, which the folder keeps beside its tables.

With them, a rate, a mean, a name and a conflict are the same whichever import brought which point.
In the view `points`, those of earlier imports have a `file` below 0.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from openrca_inspect.incidents.importing.counters import Course
from openrca_inspect.incidents.importing.intake import Staging
from openrca_inspect.incidents.importing.kpis import Kpi
from openrca_inspect.incidents.importing.sql import create_table, parquet_rows, quoted
from openrca_inspect.runtime.errors import OpenRCAError

POINTS_FOLDER = ".import-points"
SPAN_VERSION = "the version in spans"
"""The name of a series with a point in each minute in which a span has its label `version`."""
_CONFLICTS = "values at times for which an earlier one differs, as --keep-first asks"
_EARLIER = "an earlier import"
# Servers add floats in different orders, and some keep fewer digits.
_MACROS = """
CREATE MACRO differ(a, b) AS coalesce(abs(a - b) > 1e-6 * greatest(abs(a), abs(b)) + 1e-12, false);
"""
_VERSIONS = """
SELECT file, origin, version, min(time) AS time FROM staged_spans WHERE version <> ''
GROUP BY file, origin, version, time // 60000000000 ORDER BY ALL
"""
# Where files take turns, a step is from the file's own last point.
_COURSES = """
WITH lagged AS (
    SELECT series, time, file, total, value, lag(time) OVER run AS before,
        lag(value) OVER run AS previous, lag(value) OVER own AS own_previous,
        file <> lag(file) OVER run AND before < time AND own_previous NOT NULL AS takes_turns,
        if(before < time, coalesce(own_previous, previous), NULL) AS old
    FROM points WINDOW run AS (PARTITION BY series ORDER BY time, file, position),
        own AS (PARTITION BY series, file ORDER BY time, position))
SELECT series, min(time), max(time), min(file), count(total) > 0, bool_or(value <> round(value)),
    count(old), count(*) FILTER (value > old), count(*) FILTER (value < old),
    count(*) FILTER (value < old AND value > old / 2), min(before) FILTER (value > old),
    max(time) FILTER (value > old),
    count(*) FILTER (takes_turns AND differ(value, previous)) >= 10
        AND sum(abs(value - previous)) FILTER (takes_turns)
            > 3 * sum(abs(value - old)) FILTER (takes_turns)
FROM lagged GROUP BY series
"""
# A table may well have several readings of a gauge at one time. A server's answer has not.
# Series that are no KPIs have no `is_strict`, and no conflicts.
_REPEATS = """
CREATE TABLE repeats AS
WITH keyed AS NOT MATERIALIZED (
    SELECT file, position, series, stream, time, value, total, is_strict
    FROM points JOIN streams USING (series)
), judged AS (
    SELECT *, first(file) OVER same AS first_file, first(value) OVER same AS first_value,
        first(total) OVER same AS first_total,
        file > min(file) OVER (PARTITION BY stream, time, value, total) AS is_copy
    FROM keyed SEMI JOIN (
        SELECT stream, time FROM keyed GROUP BY ALL HAVING count(*) > 1) USING (stream, time)
    WINDOW same AS (PARTITION BY stream, time ORDER BY file, position)
)
SELECT *, is_strict NOT NULL AND NOT is_copy
    AND (differ(value, first_value) OR differ(total, first_total)) AS is_conflict
FROM judged WHERE file >= 0 AND (file > first_file OR (is_strict AND is_conflict))
"""
# Two clusters' exports may be on different grids. Then no time has two values, but all disagree.
_ZIGZAGS = """
INSERT INTO repeats BY NAME
WITH theirs AS (FROM points SEMI JOIN zigzags USING (series)), firsts AS (
    SELECT series, time, file AS first_file, value AS first_value,
        max(time) OVER (PARTITION BY series, file) AS ended FROM theirs
), later AS (
    SELECT theirs.*, first_file
    FROM theirs ANTI JOIN repeats USING (file, position)
    JOIN (SELECT DISTINCT series, first_file FROM firsts) USING (series)
    WHERE file >= 0 AND file > first_file
)
SELECT file, position, series, later.time, value, first_file, first_value, true AS is_conflict
FROM later ASOF JOIN firsts USING (series, first_file, time) WHERE later.time <= ended
QUALIFY first_file = min(first_file) OVER (PARTITION BY file, position)
"""
_FIRST_CONFLICTS = """
SELECT file, count(*), arg_min((series, first_file, first_value, value), (time, series))
FROM repeats WHERE is_conflict GROUP BY file ORDER BY file
"""
_WITHOUT_CONFLICTS = """
CREATE OR REPLACE VIEW new_points AS
FROM read_points ANTI JOIN (FROM repeats WHERE is_conflict) USING (file, position)
"""
_CONFLICTS_WITH_INHERITED = """
SELECT n.file, count(*), arg_min((component, kpi, o.value, n.value), (timestamp, component, kpi))
FROM (FROM judged WHERE file >= 0) n JOIN (
    FROM judged ANTI JOIN earlier_metrics USING (timestamp, component, kpi) WHERE file < 0
) o USING (timestamp, component, kpi)
WHERE differ(n.value, o.value) AND (timestamp, component, kpi, n.value) NOT IN (
    SELECT (timestamp, component, kpi, value) FROM judged WHERE file < 0)
GROUP BY n.file ORDER BY n.file
"""
# A series that a file only repeats is not kept twice.
_FRESH = """
CREATE TABLE fresh AS
SELECT DISTINCT series, file FROM new_points ANTI JOIN repeats USING (file, position)
UNION SELECT series, min(file) FROM new_points ANTI JOIN kept_points USING (series) GROUP BY series
"""


class _Conflict(NamedTuple):
    file: int
    points: int
    what: str
    value: float
    other_source: str
    other_value: float


class Points:
    def __init__(
        self,
        database: DuckDBPyConnection,
        staging: Staging,
        folder: Path,
        names: list[str],
        sources: int,
    ) -> None:
        """`names` are those of the kept files, whose points are of that many `sources`."""
        self._database, self._staging, self._sources = database, staging, sources
        self._folder = folder / POINTS_FOLDER
        self._kept = kept = [self._folder / Path(name).name for name in names]
        for path in kept:
            _check(path)
        database.execute(_MACROS)
        self._add_versions()
        earlier = "FROM staged_metrics LIMIT 0"
        if kept:
            earlier = f"SELECT * REPLACE (file - {sources} AS file) FROM {parquet_rows(kept)}"
        database.execute(f"""
            CREATE VIEW kept_points AS {earlier};
            CREATE VIEW read_points AS FROM staged_metrics UNION ALL BY NAME FROM versions;
            CREATE VIEW new_points AS FROM read_points;
            CREATE VIEW points AS FROM new_points UNION ALL BY NAME FROM kept_points""")

    def courses(self) -> dict[int, Course]:
        found = self._database.execute(_COURSES).fetchall()
        return {number: Course(*rest) for number, *rest in found}

    def new_series(self) -> set[int]:
        found = self._database.execute("SELECT DISTINCT series FROM new_points").fetchall()
        return {number for (number,) in found}

    def refuse_conflicts(self, kpis: list[Kpi], courses: Mapping[int, Course]) -> None:
        """Or with --keep-first, leave them out."""
        others = courses.keys() - {kpi.series for kpi in kpis}
        series, accounts = [*self._staging.series], self._staging.accounts
        is_strict = [kpi.kind != "gauge" or series[kpi.series].kind == "untyped" for kpi in kpis]
        create_table(
            self._database,
            "streams",
            series=pa.array([*(kpi.series for kpi in kpis), *others], pa.int32()),
            stream=pa.array([*(kpi.stream for kpi in kpis), *others], pa.int32()),
            is_strict=pa.array(is_strict + [None] * len(others), pa.bool_()),
        )
        self._database.execute(_REPEATS)
        if zigzags := [kpi.series for kpi in kpis if courses[kpi.series].zigzags]:
            create_table(self._database, "zigzags", series=pa.array(zigzags, pa.int32()))
            self._database.execute(_ZIGZAGS)
        components = {kpi.series: kpi.component for kpi in kpis}
        for file, count, example in self._database.execute(_FIRST_CONFLICTS).fetchall():
            number, first_file, first_value, value = example
            other = _EARLIER if first_file < 0 else accounts[first_file].name
            where = "the same file" if first_file == file else other
            what = f"{series[number].name} of {components[number]}"
            _report(self._staging, _Conflict(file, count, what, value, where, first_value))
        if self._staging.options.keep_first:
            self._database.execute(_WITHOUT_CONFLICTS)

    def files_to_drop(self) -> dict[Path, Path | None]:
        """Those that the ledger does not list, as after --replace."""
        return dict.fromkeys({*self._folder.glob("*.parquet")} - {*self._kept})

    def keep(self) -> Path | None:
        """A file in the scratch folder with the points that are new, if there are any."""
        run, path = self._database.execute, self._staging.folder / f"{self._sources}.parquet"
        run(_FRESH)
        if not run("FROM fresh LIMIT 1").fetchall():
            return None
        run(f"""
            COPY (SELECT * REPLACE (file + {self._sources} AS file)
                FROM new_points SEMI JOIN fresh USING (series, file))
            TO {quoted(str(path))} (FORMAT parquet, COMPRESSION zstd)""")
        return path

    def _add_versions(self) -> None:
        found = self._database.execute(_VERSIONS).fetchall()
        numbers = [
            self._staging.number_series(origin, SPAN_VERSION, "gauge", {"version": version})
            for _, origin, version, _ in found
        ]
        create_table(
            self._database,
            "versions",
            file=pa.array([row[0] for row in found], pa.int32()),
            series=pa.array(numbers, pa.int32()),
            time=pa.array([row[3] for row in found], pa.int64()),
            value=pa.array([1.0] * len(found), pa.float64()),
            position=pa.array(range(-len(found), 0), pa.int64()),
        )


def _check(path: Path) -> None:
    try:
        pq.read_metadata(path)
    except (FileNotFoundError, pa.ArrowInvalid):
        raise OpenRCAError(
            f"{path} is missing or damaged, and later imports need it. Restore it, or import all "
            "the files again with --replace."
        ) from None


def refuse_conflicts_with_inherited(database: DuckDBPyConnection, staging: Staging) -> None:
    """Among the `judged` rows of metrics. The folder has no points of those from format 1."""
    for file, count, example in database.execute(_CONFLICTS_WITH_INHERITED).fetchall():
        component, kpi, old, new = example
        _report(staging, _Conflict(file, count, f"{kpi} of {component}", new, _EARLIER, old))


def _report(staging: Staging, conflict: _Conflict) -> None:
    account = staging.accounts[conflict.file]
    if not staging.options.keep_first:
        raise OpenRCAError(
            f"Nothing was imported.\n  {account.name}: {conflict.points:,} of its values differ "
            f"from those that {conflict.other_source} has for the same series and time, such as "
            f"{conflict.value:.10g} from {conflict.other_value:.10g} in {conflict.what[:200]!r}. "
            "If the files are of different clusters, name each with --cluster NAME, or pass "
            "--cluster '{file}' or '{folder}'. If they are of different components or metrics, "
            "name those with --name or --kpi. If they are two readings of one thing, pass "
            "--keep-first."
        )
    account.skipped[_CONFLICTS] += conflict.points
    account.examples.setdefault(_CONFLICTS, conflict.what[:120])
