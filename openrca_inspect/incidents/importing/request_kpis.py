"""Each component's requests a minute, their share of errors and their latency, from logs and spans.

They are worked out from a day's whole table whenever that changes, so a later import that adds
rows for the same minutes corrects them.
"""

from duckdb import DuckDBPyConnection

from openrca_inspect.incidents.importing.numbers import SECONDS
from openrca_inspect.incidents.importing.request_fields import (
    UNITS_BESIDE,
    duration_keys,
    status_keys,
)
from openrca_inspect.incidents.importing.sql import quoted

Days = dict[str, tuple[int, int]]
"""Each day's bounds, in milliseconds."""
_PREFIXES = {"logs": "log", "spans": "span"}
_MINUTE = 60_000
_LONGEST_PAUSE = 15 * _MINUTE
"""A longer time without requests is a gap between exports, and no rate of 0."""
_SHORTEST_COVER = 10_000
"""Fewer milliseconds of a minute give no rate."""
_MOST_KEYS = 50

_UNIT = " ".join(f"WHEN {quoted(unit)} THEN {size}" for unit, size in SECONDS.items())
# Go writes 1m30.5s, and .NET 00:01:30.5. What is not plausible is a Unix time.
_SETUP = rf"""
CREATE TABLE request_kpis (timestamp BIGINT, component TEXT, kpi TEXT, value DOUBLE);
CREATE TABLE request_days (prefix TEXT, since BIGINT, until BIGINT);
CREATE MACRO plausible(seconds) AS if(seconds BETWEEN 0 AND 1e6, seconds, NULL);
CREATE MACRO seconds_of(parts) AS coalesce(try_cast(parts.h AS DOUBLE), 0) * 3600
    + coalesce(try_cast(parts.m AS DOUBLE), 0) * 60
    + try_cast(parts.amount AS DOUBLE) * CASE parts.unit {_UNIT} END;
CREATE MACRO written_seconds(cell) AS CASE
    WHEN contains(cell, ':') THEN epoch(try_cast(cell AS INTERVAL))
    WHEN ends_with(cell, 's') THEN seconds_of(regexp_extract(cell,
        '^(?:(\d+)h)?(?:(\d+)m)?([\d.]+) ?([nuµμm]?s)$', ['h', 'm', 'amount', 'unit'])) END;
"""
# A span is a request to its component unless its parent is that component's too.
_OF_SPANS = """
WITH hashed AS MATERIALIZED (
    SELECT timestamp, component, status = 'error' AS failed, duration / 1e6 AS seconds,
        hash(component, bare(trace_id), ltrim(span_id, '0')) AS own,
        if(parent_id <> '', hash(component, bare(trace_id), ltrim(parent_id, '0')), NULL) AS parent
    FROM {rows})
SELECT timestamp, component, failed, seconds, NULL::DOUBLE AS amount
FROM hashed h ANTI JOIN hashed above ON h.parent = above.own
"""
# Where a component logs its requests' status, a line with only a duration times a part of one.
_OF_LOGS = """
WITH found AS MATERIALIZED (
    SELECT timestamp, component, timestamp // 86400000 AS day, coalesce({status}) AS code,
        plausible(coalesce({seconds})) AS seconds, coalesce({amount}) AS amount
    FROM (SELECT timestamp, component, json_extract_string(fields, [{paths}]) AS cells
        FROM {rows} WHERE fields <> '' AND json_valid(fields))
    WHERE coalesce(code, seconds, amount) IS NOT NULL
), with_codes AS (
    SELECT component, day, bool_or(code < 500) AS has_all FROM found GROUP BY ALL
)
SELECT timestamp, component, if(has_all IS NULL, NULL, coalesce(code >= 500, false)) AS failed,
    seconds, amount
FROM found JOIN with_codes USING (component, day) WHERE code IS NOT NULL OR has_all IS NOT true
"""
_KEYS = """
SELECT DISTINCT unnest(names) FROM (
    SELECT DISTINCT json_keys(fields) AS names FROM {rows}
    WHERE fields <> '' AND json_valid(fields))
"""
# A run's first and last minutes are seldom whole. It is taken to begin one usual pause before its
# first request, and to end one after its last.
_BY_MINUTE = f"""
INSERT INTO request_kpis
WITH minutes AS (
    SELECT component, timestamp // {_MINUTE} * {_MINUTE} AS minute, count(*) AS served,
        min(timestamp) AS first, max(timestamp) AS last, avg(failed::INTEGER) AS error_share,
        quantile_cont(seconds, [0.5, 0.99]) AS seconds,
        quantile_cont(amount, [0.5, 0.99]) FILTER (amount >= 0 AND amount < 1e12) AS amount
    FROM requests WHERE timestamp >= $since AND timestamp < $until GROUP BY ALL
), paused AS (
    SELECT *, minute - lag(minute) OVER (PARTITION BY component ORDER BY minute) AS pause
    FROM minutes
), runs AS (
    SELECT component, min(minute) AS opening, max(minute) AS closing,
        (max(last) - min(first)) / greatest(sum(served) - 1, 1) AS usual,
        min(first) - usual AS began,
        max(last) + greatest(usual, if(max(last % 1000) = 0, 1000, 0)) AS ended
    FROM (SELECT *, count(*) FILTER (pause > {_LONGEST_PAUSE})
        OVER (PARTITION BY component ORDER BY minute) AS run FROM paused)
    GROUP BY component, run
), filled AS (
    SELECT *, if(opening = closing, {_MINUTE},
        least(minute + {_MINUTE}, ended) - greatest(minute, began)) AS covered
    FROM (SELECT *, unnest(generate_series(opening, closing, {_MINUTE})) AS minute FROM runs)
)
SELECT minute, component, $prefix || name, round(value, 9) FROM (
    UNPIVOT (
        SELECT minute, component,
            if(covered < {_SHORTEST_COVER}, NULL, coalesce(served, 0) * 1000 / covered)
                AS "_requests:rate",
            error_share AS "_requests:error_share",
            seconds[1] AS "_request_seconds:p50", seconds[2] AS "_request_seconds:p99",
            amount[1] AS "_request_duration:p50", amount[2] AS "_request_duration:p99"
        FROM filled LEFT JOIN minutes USING (component, minute))
    ON COLUMNS(* EXCLUDE (minute, component)) INTO NAME name VALUE value)
"""
# They come last among the rows of their time.
_IN_METRICS = """(
FROM {rows} m WHERE NOT (regexp_matches(kpi, '^(log|span)_request(s|_seconds|_duration):\\w+$')
    AND EXISTS (FROM request_days WHERE starts_with(m.kpi, prefix)
        AND m.timestamp >= since AND m.timestamp < until))
UNION ALL BY NAME
SELECT 2147483647 AS file, row_number() OVER (ORDER BY component, kpi) AS position, *
FROM request_kpis)"""


class RequestKpis:
    def __init__(self, database: DuckDBPyConnection) -> None:
        self._run = database.execute
        self._run(_SETUP)
        self.days: Days = {}
        """Those whose metrics change."""

    def derive(self, table: str, rows: str, days: Days) -> None:
        """From all the rows of these days, if the table is one of requests."""
        if table not in _PREFIXES:
            return
        requests = _OF_SPANS.format(rows=rows) if table == "spans" else self._of_logs(rows)
        if not requests:
            return
        self._run(f"CREATE OR REPLACE TABLE requests AS {requests}")
        for day, (since, until) in days.items():
            given = {"prefix": _PREFIXES[table], "since": since, "until": until}
            if self._run(_BY_MINUTE, given).fetchall() != [(0,)]:
                self._run("INSERT INTO request_days VALUES ($prefix, $since, $until)", given)
                self.days[day] = since, until
        self._run("DROP TABLE requests")

    def within(self, metrics: str) -> str:
        """The rows of metrics, with these in place of those that were worked out before."""
        return _IN_METRICS.format(rows=metrics) if self.days else metrics

    def notes(self) -> list[str]:
        query = "SELECT min(component) FROM request_kpis WHERE contains(kpi, '_duration:')"
        ((example,),) = self._run(query).fetchall()
        if not example:
            return []
        return [
            f"Logs such as those of {example} give durations with no unit, which "
            "log_request_duration keeps as they are. For seconds, pass --duration-unit."
        ]

    def _of_logs(self, rows: str) -> str | None:
        keys = {key for (key,) in self._run(_KEYS.format(rows=rows)).fetchall()}
        statuses = status_keys(keys)[:_MOST_KEYS]
        durations = dict([*duration_keys(keys).items()][:_MOST_KEYS])
        if not (statuses or durations):
            return None
        signs = [sign for key in durations for sign in UNITS_BESIDE.get(key, ())]
        wanted = [*dict.fromkeys([*statuses, *durations, *signs])]
        cell = {key: f"cells[{number}]" for number, key in enumerate(wanted, start=1)}
        status = [
            f"try_cast(regexp_extract({cell[key]}, '^([1-5]\\d\\d)( |$)', 1) AS INTEGER)"
            for key in statuses
        ]
        seconds, amounts = [], []
        for key, unit in durations.items():
            number = f"try_cast({cell[key]} AS DOUBLE)"
            seconds.append(f"written_seconds({cell[key]})")
            if unit:
                seconds.append(f"{number} * {SECONDS[unit]}")
                continue
            for sign, its_unit in UNITS_BESIDE.get(key, {}).items():
                seconds.append(f"if({cell[sign]} IS NULL, NULL, {number} * {SECONDS[its_unit]})")
            amounts.append(number)
        return _OF_LOGS.format(
            rows=rows,
            paths=", ".join(quoted(_pointer(key)) for key in wanted),
            status=", ".join([*status, "NULL::INTEGER"]),
            seconds=", ".join([*seconds, "NULL::DOUBLE"]),
            amount=f"if(seconds IS NULL, coalesce({', '.join([*amounts, 'NULL'])}), NULL)::DOUBLE",
        )


def _pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")
