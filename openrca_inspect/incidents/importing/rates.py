"""Points as rows of the metrics table: counters as rates, histograms as means and quantiles too."""

import pyarrow as pa
from duckdb import DuckDBPyConnection

from openrca_inspect.incidents.importing.intake import Account
from openrca_inspect.incidents.importing.kpis import Kpi
from openrca_inspect.incidents.importing.quantiles import quantile_rows
from openrca_inspect.incidents.importing.sql import create_table

_TYPES = dict.fromkeys(("series", "stream", "head"), pa.int32()) | {"is_histogram": pa.bool_()}
# A range query repeats the last scrape at times of its own, so a rate from one export's point to
# another's is wrong. A file carries on from the one before only if it starts a step after its end.
_LANES = """
CREATE OR REPLACE TABLE lanes AS
SELECT stream, file, count(*) FILTER (began <= reached + 0.9 * step)
    OVER (PARTITION BY stream ORDER BY began, file) AS lane
FROM (
    SELECT stream, file, min(time) AS began,
        (max(time) - began) / greatest(count(*) - 1, 1) AS step,
        max(max(time)) OVER (PARTITION BY stream ORDER BY min(time), file
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS reached
    FROM counted_points GROUP BY stream, file)
"""
# `since` is when the point's `rise` began. OTLP says so after a restart, and Prometheus does not.
# A point whose start is its own time has an unknown start, and the next ones repeat that start.
# After a restart a histogram's count may have passed its old value, while its sum has not.
_STEPS = """
CREATE OR REPLACE TABLE steps AS
WITH sums AS (
    SELECT head, time, arg_min(value, (file, position)) AS value, max(file) AS file
    FROM counted_points WHERE part = 'sum' GROUP BY ALL
), paired AS (
    SELECT p.file, stream, p.head, lane, p.time, p.value, kind, part = '' AS is_head, bounds,
        counts, bound::DOUBLE AS bound, nullif(start, 0) AS start, scraped,
        coalesce(total, sums.value) AS total, kind <> 'counter' AS is_delta,
        greatest(p.file, sums.file) AS file_of_mean,
        row_number() OVER (PARTITION BY stream, lane, p.time ORDER BY p.file, position) AS copy
    FROM counted_points p JOIN lanes USING (stream, file)
    LEFT JOIN sums ON sums.head = stream AND sums.time = p.time
    WHERE part <> 'sum'
), lagged AS (
    SELECT *, lag(time) OVER run AS before, lead(time) OVER run AS after,
        lag(value) OVER run AS old_value, lag(total) OVER run AS old_total,
        lag(start) OVER run AS old_start, lag(bounds) OVER run AS old_bounds,
        lag(counts) OVER run AS old_counts, scraped - lag(scraped) OVER run AS between_scrapes
    FROM paired WINDOW run AS (PARTITION BY stream, lane, copy ORDER BY time)
), risen AS (
    SELECT *, start >= before AND start IS DISTINCT FROM old_start AS is_new,
        coalesce(is_delta OR before IS NULL OR value < old_value OR is_new
            OR (total >= 0 AND total < 0.999 * old_total), false) AS restarts
    FROM lagged
)
SELECT file, head, time, kind, is_head, copy, restarts, value, old_value, bound, bounds, counts,
    old_bounds, old_counts, file_of_mean, between_scrapes,
    kind = 'counter' AND start IS NULL AND scraped IS NULL AS is_polled,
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
# A query whose step is below the scrape interval repeats scrapes. A file does not say so, but a
# target's counters then stand still together and like clockwork. Each rise took one interval.
_SCRAPES = """
CREATE OR REPLACE TABLE scrapes AS
WITH moments AS (
    SELECT target, file, time, bool_or(rise <> 0) AS moves, min(time - since) AS step
    FROM steps JOIN heads USING (head) WHERE is_polled AND is_head AND since NOT NULL GROUP BY ALL
), moves AS (
    SELECT target, file, step, time - lag(time) OVER run AS gap,
        time - lag(time, 6) OVER run AS six_gaps
    FROM moments WHERE moves WINDOW run AS (PARTITION BY target, file ORDER BY time)
), judged AS (
    SELECT *, abs(six_gaps - median(six_gaps) OVER (PARTITION BY target, file)) <= step
        AND abs(gap - six_gaps / 6) < step AS is_regular
    FROM moves WHERE six_gaps NOT NULL
), intervals AS (
    SELECT target, file, (round(avg(six_gaps) FILTER (is_regular) / 6e9) * 1e9)::BIGINT AS scrape
    FROM judged GROUP BY ALL
    HAVING count(*) >= 6 AND avg(is_regular::INTEGER) >= 0.85 AND scrape >= 1.24 * median(step)
)
SELECT target, file, time, scrape, NOT moves AND coalesce(time - max(time) FILTER (moves)
    OVER (PARTITION BY target, file ORDER BY time) < scrape, true) AS is_repeat
FROM moments JOIN intervals USING (target, file)
"""
_COUNTED = """
CREATE OR REPLACE VIEW counted AS
SELECT steps.*,
    coalesce(between_scrapes, if(is_polled AND time - since < scrape, scrape, time - since)) AS took
FROM steps JOIN heads USING (head) LEFT JOIN scrapes USING (target, file, time)
WHERE copy = 1 AND took IS DISTINCT FROM 0 AND NOT (is_polled AND coalesce(is_repeat, false))
"""
_MEASURED = "(FROM counted WHERE since NOT NULL OR is_alone OR kind <> 'counter')"
_ROWS = f"""
SELECT file, 8 * head::BIGINT
        + coalesce(list_position([':mean', ':p50', ':p90', ':p99'], suffix), 0) AS position,
    time // 1000000 AS timestamp, component, name || suffix || labels AS kpi, value
FROM (
    SELECT head, time, file, '' AS suffix, value
    FROM named_points WHERE kind = 'gauge' AND part = '' AND NOT is_histogram
    UNION ALL SELECT head, time, file, ':rate', if(kind = 'gauge', rise, rise / (took / 1e9))
    FROM counted WHERE is_head AND (kind <> 'gauge' OR bound IS NULL)
    UNION ALL SELECT head, time, file_of_mean, ':mean', total / rise
    FROM {_MEASURED} WHERE is_head AND rise > 0
    UNION ALL SELECT head, time, file, ':count', rise
    FROM counted WHERE is_head AND kind = 'delta' AND since IS NULL AND is_alone
    {{quantiles}}
) JOIN heads USING (head) WHERE isfinite(value)
"""
_SKIPPED = """
SELECT file, CASE
    WHEN copy > 1 THEN 'duplicates'
    WHEN since IS NULL AND (kind = 'counter' OR kind = 'delta' AND NOT is_alone)
        THEN 'first points of counters, which give no rate'
    END AS why, count(*), min(name)
FROM steps JOIN heads USING (head) WHERE file >= 0 AND is_head
GROUP BY ALL HAVING why IS NOT NULL ORDER BY ALL
"""


def convert(database: DuckDBPyConnection, points: str, kpis: list[Kpi], origins: list[int]) -> str:
    """A query of the rows that the KPIs' points give. It holds until the next call.

    `origins` has that of each series.
    """
    columns = {
        name: pa.array([getattr(kpi, name) for kpi in kpis], _TYPES.get(name, pa.string()))
        for name in Kpi._fields
    }
    targets = pa.array([origins[kpi.series] for kpi in kpis], pa.int32())
    create_table(database, "kpis", target=targets, **columns)
    database.execute(f"""
        CREATE OR REPLACE VIEW heads AS
            SELECT head, target, component, name, labels FROM kpis WHERE series = head;
        CREATE OR REPLACE VIEW named_points AS FROM {points} JOIN kpis USING (series);
        CREATE OR REPLACE VIEW counted_points AS
            FROM named_points WHERE kind <> 'gauge' OR is_histogram OR bound NOT NULL""")
    for statement in (_LANES, _STEPS, _SCRAPES, _COUNTED):
        database.execute(statement)
    has_buckets = any(kpi.bound or kpi.is_histogram for kpi in kpis)
    quantiles = f"UNION ALL FROM ({quantile_rows(_MEASURED)})"
    return _ROWS.format(quantiles=quantiles if has_buckets else "")


def account_for(database: DuckDBPyConnection, accounts: list[Account]) -> None:
    """Say of each new file which points gave no row in the last conversion."""
    for file, why, count, example in database.execute(_SKIPPED).fetchall():
        accounts[file].skipped[why] += count
        if why != "duplicates":
            accounts[file].examples[why] = example
    query = "SELECT file, min(scrape) // 1000000000 FROM scrapes WHERE file >= 0 GROUP BY file"
    for file, seconds in database.execute(query).fetchall():
        note = f"It repeats scrapes that are {seconds} s apart. Counters' rates are by scrape."
        accounts[file].notes[note] = None
