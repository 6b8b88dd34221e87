"""Staged points as rows of the metrics table: counters as rates, histograms as rates and means."""

import pyarrow as pa
from duckdb import DuckDBPyConnection

from openrca_inspect.incidents.importing.kpis import Course, Kpi

_KPIS = pa.schema(
    dict.fromkeys(("series", "count"), pa.int32())
    | dict.fromkeys(("component", "name", "labels", "kind"), pa.string())
    | {"is_histogram": pa.bool_()}
)
_COURSES = """
SELECT series, min(time), max(time), count(total) > 0, count(*) FILTER (value > before),
    count(*) FILTER (value < before), count(*) FILTER (value < before AND value > before / 2),
    count(*) FILTER (value > before AND before > earlier) > 0
FROM (
    SELECT *, lag(value) OVER run AS before, lag(value, 2) OVER run AS earlier
    FROM staged_metrics WINDOW run AS (PARTITION BY series ORDER BY time))
GROUP BY series
"""
# A range query repeats the last scrape at times of its own, so a rate from one export's point to
# another's is wrong. A file carries on from the one before only if it starts a step after its end.
_LANES = """
CREATE TABLE lanes AS
SELECT series, file, count(*) FILTER (began <= reached + 0.9 * step)
    OVER (PARTITION BY series ORDER BY began, file) AS lane
FROM (
    SELECT series, file, min(time) AS began,
        (max(time) - began) / greatest(count(*) - 1, 1) AS step,
        max(max(time)) OVER (PARTITION BY series ORDER BY min(time), file
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reached
    FROM staged_metrics GROUP BY series, file)
"""
# `since` is when the point's `rise` began. OTLP says so after a restart, and Prometheus does not.
# A point whose start is its own time has an unknown start, and the next ones repeat that start.
# After a restart a histogram's count may have passed its old value, while its sum has not.
_STEPS = """
CREATE TABLE steps AS
WITH points AS (
    SELECT *, row_number() OVER same AS copy, value <> first(value) OVER same AS differs
    FROM staged_metrics JOIN kpis USING (series) JOIN lanes USING (series, file)
    WHERE kind <> 'gauge' OR is_histogram
    WINDOW same AS (PARTITION BY series, lane, time ORDER BY position)
), sums AS (
    SELECT "count", time, arg_min(value, position) AS value
    FROM staged_metrics JOIN kpis USING (series) WHERE kind = 'sum' GROUP BY ALL
), paired AS (
    SELECT p.file, p.series, p.lane, p.time, p.value, p.kind, p.copy, p.differs,
        nullif(p.start, 0) AS start,
        coalesce(p.total, sums.value) AS total, p.kind IN ('delta', 'gauge') AS is_delta
    FROM points p LEFT JOIN sums ON sums."count" = p.series AND sums.time = p.time
), lagged AS (
    SELECT *, lag(time) OVER run AS before, lead(time) OVER run AS after,
        lag(value) OVER run AS old_value, lag(total) OVER run AS old_total,
        lag(start) OVER run AS old_start
    FROM paired WINDOW run AS (PARTITION BY series, lane, copy ORDER BY time)
), risen AS (
    SELECT *, start >= before AND start IS DISTINCT FROM old_start AS is_new,
        is_delta OR before IS NULL OR value < old_value OR is_new
            OR (total >= 0 AND total < 0.999 * old_total) AS restarts
    FROM lagged
)
SELECT file, series, time, kind, copy, differs,
    CASE WHEN restarts THEN value ELSE value - old_value END AS rise,
    CASE WHEN restarts THEN total ELSE total - old_total END AS total,
    CASE WHEN is_delta THEN if(start < time, start, before)
        WHEN before IS NULL THEN
            if(start < time AND coalesce(time - start <= 2 * (after - time), true), start, NULL)
        WHEN is_new THEN if(start < time, start, NULL)
        ELSE before END AS since,
    before IS NULL AND after IS NULL AS is_alone
FROM risen
"""
_ROWS = """
CREATE VIEW new_metrics AS
WITH counted AS (
    FROM steps JOIN (SELECT * EXCLUDE (kind) FROM kpis) USING (series)
    WHERE copy = 1 AND kind NOT IN ('sum', 'bucket')
)
SELECT file, 2 * series + (suffix = ':mean')::INTEGER AS position, time // 1000000 AS timestamp,
    component, name || suffix || labels AS kpi, value
FROM (
    SELECT file, series, time, component, name, '' AS suffix, labels, value
    FROM staged_metrics JOIN kpis USING (series) WHERE kind = 'gauge' AND NOT is_histogram
    UNION ALL SELECT file, series, time, component, name, ':rate', labels,
        if(kind = 'gauge', rise, rise / ((time - since) / 1e9)) FROM counted
    UNION ALL SELECT file, series, time, component, name, ':mean', labels, total / rise
    FROM counted WHERE rise > 0 AND (since IS NOT NULL OR is_alone OR kind <> 'counter')
    UNION ALL SELECT file, series, time, component, name, ':count', labels, rise
    FROM counted WHERE kind = 'delta' AND since IS NULL AND is_alone
) WHERE isfinite(value)
"""
_SKIPPED = """
SELECT file, CASE
    WHEN kind = 'bucket' THEN 'points of buckets, whose histograms have a rate and a mean'
    WHEN differs THEN 'values at times for which their series has another value'
    WHEN copy > 1 THEN 'duplicates'
    WHEN since IS NULL AND (kind = 'counter' OR kind = 'delta' AND NOT is_alone)
        THEN 'first points of counters, which give no rate'
    END AS why, count(*), min(name)
FROM steps JOIN (SELECT series, name FROM kpis) USING (series)
GROUP BY ALL HAVING why IS NOT NULL ORDER BY ALL
"""


def courses(database: DuckDBPyConnection) -> dict[int, Course]:
    return {number: Course(*rest) for number, *rest in database.execute(_COURSES).fetchall()}


def convert(database: DuckDBPyConnection, kpis: list[Kpi]) -> list[tuple[int, str, int, str]]:
    """Make the view `new_metrics`, and say of each file which points gave no row."""
    database.from_arrow(pa.Table.from_pylist([*map(vars, kpis)], _KPIS)).create("kpis")
    database.execute(_LANES)
    database.execute(_STEPS)
    database.execute(_ROWS)
    return database.execute(_SKIPPED).fetchall()
