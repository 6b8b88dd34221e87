"""Joining new rows to those that a folder has, each once, and writing the days that change.

Rows that may be duplicates are found by a hash, and only those take the slow way through windows.
The folder's own rows have `file` -1.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection

from openrca_inspect.incidents.importing.intake import Staging
from openrca_inspect.incidents.importing.log_reading.duplicates import Extent, merge_lines
from openrca_inspect.incidents.importing.migration import columns_of_format_1
from openrca_inspect.incidents.importing.points import refuse_conflicts_with_inherited
from openrca_inspect.incidents.importing.request_kpis import RequestKpis
from openrca_inspect.incidents.importing.sql import parquet_rows, quoted
from openrca_inspect.incidents.importing.tables import TABLES
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.tables.csv_reader import CsvReader
from openrca_inspect.systems.description import DAY_FORMAT

MOST_DAYS = 1000
# Every zone's days begin on a quarter of an hour.
_QUARTER = 900_000
# A parent of zeros marks a root, except in a trace whose spans are counted from 0.
_NEW = {
    "spans": """
        SELECT file, position, time // 1000000 AS timestamp, component, trace_id, span_id,
            CASE WHEN ltrim(parent_id, '0') <> '' OR (parent_id NOT IN ('', span_id)
                AND trace_id IN (FROM counted_from_zero)) THEN parent_id END AS parent_id,
            operation, duration // 1000 AS duration, if(failed, 'error', 'ok') AS status,
            code, peer, version, message, time // 1000 AS exact, is_server
        FROM staged_spans JOIN origins USING (origin)""",
    "logs": """
        SELECT file, position, time // 1000000 AS timestamp, component, level, text, unparsed,
            if(place = '' OR ends_with(component, place), fields, with_writer(fields, place))
                AS fields,
            coalesce(is_fragment, false) AS is_fragment, place
        FROM staged_logs JOIN origins USING (origin)""",
    "events": """
        SELECT file, position, time // 1000000 AS timestamp, component, kind, text
        FROM staged_events JOIN origins USING (origin) UNION ALL BY NAME FROM implied_events""",
}
# The folder's own rows under the names that they have now.
_RENAMED = """
    SELECT -1 AS file, o.* REPLACE (coalesce(new, component) AS component) FROM {rows} o
    LEFT JOIN (FROM renamed WHERE signal = '{table}') ON old = component"""
# Lines that pass from a pod to its service go on saying whose they are.
_WITH_WRITERS = """(
    SELECT o.* REPLACE (if(place IS NULL, fields, with_writer(fields, place)) AS fields)
    FROM old_file o LEFT JOIN (
        SELECT DISTINCT old, place FROM renamed JOIN origins ON new = component
        WHERE signal = 'logs' AND place = split_part(old, '/', -1) AND NOT ends_with(new, place)
    ) ON old = component)"""
_REVISION_KEYS = {
    "metrics": "timestamp, component, kpi",
    "events": "timestamp, component, kind, text",
}
_TYPES = {"timestamp": "BIGINT", "value": "DOUBLE", "duration": "BIGINT"}
# Jaeger leaves out an id's leading zeros. A second span with some id is written as id~2.
_MACROS = r"""
CREATE MACRO base(id) AS if(contains(id, '~'), regexp_replace(id, '~\d+$', ''), id);
CREATE MACRO bare(id) AS ltrim(base(id), '0');
CREATE MACRO with_writer(fields, place) AS if(contains(fields, '"written_by":'), fields,
    '{"written_by":' || to_json(place) || coalesce(',' || nullif(fields, '')[2:], '}'));
"""
# What duplicates have in common, and the rows that are judged together with them.
_KEYS = {
    "metrics": ("hash(timestamp, component, kpi)",) * 2,
    "events": ("hash(timestamp, component, text)",) * 2,
    "spans": ("hash(bare(trace_id), bare(span_id))", "hash(bare(trace_id))"),
}
_VERDICTS = {
    # Points that disagree have stopped the import. Rates may still differ, by their exports' steps.
    "metrics": """
        SELECT *, CASE WHEN file < 0 THEN NULL
            WHEN row_number() OVER (PARTITION BY timestamp, component, kpi, value ORDER BY file) > 1
                OR file > min(file) OVER (PARTITION BY timestamp, component, kpi)
                THEN 'duplicates' END AS why
        FROM clashing""",
    "events": """
        SELECT *, if(file >= 0 AND row_number() OVER (
            PARTITION BY timestamp, component, kind, text ORDER BY file, position) > 1,
            'duplicates', NULL) AS why
        FROM clashing""",
    "spans": """
        WITH keyed AS (
            SELECT *, bare(trace_id) AS t, bare(span_id) AS s, coalesce(is_server,
                bool_or(is_server) OVER (PARTITION BY span_id, exact, component)) AS serves
            FROM clashing LEFT JOIN services USING (component))
        SELECT * EXCLUDE (t, s, service, serves), if(file >= 0 AND (
            row_number() OVER (PARTITION BY t, s, exact, component, serves
                ORDER BY duration IS NULL, status, file, position) > 1
            OR dense_rank() OVER (alike ORDER BY file < 0, serves, exact, component)
                <= count(*) FILTER (file < 0) OVER alike), 'duplicates', NULL) AS why
        FROM keyed WINDOW alike AS (PARTITION BY t, s, timestamp, coalesce(service, component))""",
}
_SEVERAL = """
SELECT file, min(kpi) FROM (
    SELECT file, kpi FROM judged WHERE file >= 0 AND why IS NULL
    GROUP BY file, timestamp, component, kpi HAVING count(*) > 1)
GROUP BY file
"""
# Where a client and a server share an id, the server's side gets its own, under the client's.
# What the server then does hangs under the server's side.
_SIDES = """
WITH sided AS (
    SELECT *, bare(trace_id) AS t, bare(span_id) AS s,
        CASE WHEN is_server OR (span_id <> base(span_id) AND parent_id = base(span_id)) THEN 2
            WHEN NOT is_server THEN 0 ELSE 1 END AS side
    FROM judged WHERE why IS NULL
), numbered AS (
    SELECT *, row_number() OVER alike AS nth, first(base(span_id)) OVER alike AS id,
        side > first(side) OVER alike
            OR (side = 1 AND component <> first(component) OVER alike) AS is_half
    FROM sided WINDOW alike AS (
        PARTITION BY t, s ORDER BY side, timestamp, duration DESC, component, exact, position)
), halves AS (
    SELECT t AS half_t, s AS half_s, component AS half_of, timestamp AS began,
        id || '~' || nth AS half
    FROM numbered WHERE is_half
), firsts AS (
    SELECT half_t, half_s, half_of, arg_min(half, (began, half)) AS first_half
    FROM halves GROUP BY ALL
), latest AS (
    SELECT half_t, half_s, half_of, began, min(half) AS half FROM halves GROUP BY ALL
)
SELECT n.* REPLACE (if(nth = 1, id, id || '~' || nth) AS span_id,
    if(is_half, id, coalesce(half, first_half, base(parent_id))) AS parent_id)
FROM (SELECT *, bare(parent_id) AS p FROM numbered) n
LEFT JOIN firsts f ON (f.half_t, f.half_s, f.half_of) = (t, p, component)
ASOF LEFT JOIN latest l
    ON l.half_t = t AND l.half_s = p AND l.half_of = component AND timestamp >= began
"""


class Merger:
    def __init__(
        self, database: DuckDBPyConnection, scratch: Path, zone: ZoneInfo, log_extents: list[Extent]
    ) -> None:
        self._database, self._scratch, self._zone = database, scratch, zone
        self.first, self.last = float("inf"), float("-inf")
        """The times of the new rows, in milliseconds."""
        self._log_extents = log_extents
        self.requests = RequestKpis(database)
        database.execute(_MACROS)
        for table in TABLES:
            self._view(f"staged_{table}", scratch / f"{table}.parquet")
        database.execute("""
            CREATE TABLE counted_from_zero AS
            SELECT trace_id FROM staged_spans WHERE span_id = '0'""")

    def merge(
        self, table: str, old: dict[str, Path], rewrite_all: bool, staging: Staging
    ) -> dict[str, Path]:
        """The new file of each day that changes, or with `rewrite_all` of every day."""
        run, accounts = self._database.execute, staging.accounts
        if table in _NEW:
            run(f"CREATE VIEW new_{table} AS {_NEW[table]}")
        found = run(
            f"SELECT file, count(*), min(timestamp), max(timestamp) FROM new_{table} GROUP BY 1"
        )
        added = {}
        for file, count, first, last in found.fetchall():
            added[file], self.first, self.last = count, min(self.first, first), max(self.last, last)
        days = self._days(f"new_{table}") | (self.requests.days if table == "metrics" else {})
        self._load(table, [path for day, path in old.items() if rewrite_all or day in days])
        run(f"CREATE OR REPLACE VIEW every AS FROM new_{table} UNION ALL BY NAME FROM old_rows")
        is_changed = rewrite_all
        if table == "logs":
            paths = [account.name for account in accounts]
            lines = merge_lines(self._database, self._log_extents, paths)
            merged = lines.rows
            is_changed |= lines.changes_old_rows
            for file, count in lines.duplicates.items():
                accounts[file].skipped["duplicates"] += count
                added[file] -= count
            for file, original in lines.copies.items():
                accounts[file].warnings[
                    f"Its lines are all in {accounts[original].name}, so it is taken for a copy. "
                    "If it is another replica's, import with --replace --cluster '{file}'."
                ] = None
        else:
            merged = self._each_once(table, staging, added)
        for file, count in added.items():
            accounts[file].added[table] = count
        if rewrite_all:
            days = self._days("every") | days
        if table == "metrics":
            merged = self.requests.within(merged)
            is_changed |= bool(self.requests.days)
        if not (is_changed or any(added.values())):
            return {}
        self.requests.derive(table, merged, days)
        return self._write(table, merged, days)

    def _each_once(self, table: str, staging: Staging, added: dict[int, int]) -> str:
        """The rows to keep. The others are taken off `added`, and go in the accounts."""
        run = self._database.execute
        accounts = staging.accounts
        key, together = _KEYS[table]
        run(f"""
            CREATE OR REPLACE TABLE clashes AS SELECT DISTINCT any_value({together}) AS clash
                FROM every GROUP BY {key} HAVING count(*) > 1;
            CREATE OR REPLACE VIEW clashing AS FROM every WHERE {together} IN (FROM clashes)""")
        merged = "every"
        if run("FROM clashes LIMIT 1").fetchall():
            run(f"CREATE OR REPLACE TABLE judged AS {_VERDICTS[table]}")
            if table == "metrics":
                refuse_conflicts_with_inherited(self._database, staging)
            rejected = run(
                "SELECT file, why, count(*) FROM judged WHERE why <> '' GROUP BY ALL ORDER BY ALL"
            )
            for file, why, count in rejected.fetchall():
                accounts[file].skipped[why] += count
                added[file] -= count
            for file, example in run(_SEVERAL).fetchall() if table == "metrics" else ():
                accounts[file].notes[
                    f"Some times have several values of one KPI, such as {example[:120]}. All are "
                    "kept. If they are of several components, name the column with --component."
                ] = None
            kept = _SIDES if table == "spans" else "FROM judged WHERE why IS NULL"
            plain = f"FROM every WHERE {together} NOT IN (FROM clashes)"
            merged = f"({plain} UNION ALL BY NAME FROM ({kept}))"
        return merged

    def _view(self, name: str, parquet: Path) -> None:
        self._database.execute(f"""
            CREATE OR REPLACE VIEW {name} AS SELECT * RENAME (file_row_number AS position)
            FROM {parquet_rows([parquet], numbered=True)}""")

    def _days(self, view: str) -> dict[str, tuple[int, int]]:
        """Each local day that has rows, with bounds that hold them."""
        days: dict[str, tuple[int, int]] = {}
        query = f"SELECT DISTINCT timestamp // {_QUARTER} * {_QUARTER} FROM {view} ORDER BY 1"
        for (start,) in self._database.execute(query).fetchall():
            time = datetime.fromtimestamp(start // 1000, self._zone)
            if (day := time.strftime(DAY_FORMAT)) not in days:
                midnight = time.replace(hour=0, minute=0, fold=0)
                bounds = midnight, midnight + timedelta(1)
                days[day] = int(bounds[0].timestamp()) * 1000, int(bounds[1].timestamp()) * 1000
            if len(days) > MOST_DAYS:
                raise OpenRCAError(
                    f"The files cover over {MOST_DAYS:,} days. Export a shorter range."
                )
        return days

    def _load(self, table: str, paths: Iterable[Path]) -> None:
        """Make the view `old_rows`. A file that would not be written back whole is refused."""
        columns, parquet = [*TABLES[table]["columns"]], self._scratch / f"old_{table}.parquet"
        types = {"BIGINT": pa.int64(), "DOUBLE": pa.float64(), "": pa.string()}
        schema = pa.schema({name: types[_TYPES.get(name, "")] for name in columns})
        with pq.ParquetWriter(parquet, schema, compression="none", use_dictionary=False) as writer:
            for path in paths:
                reader = CsvReader(path)
                is_ours = reader.names in (columns, columns_of_format_1(table))
                try:
                    for batch in reader.texts(reader.names) if is_ours else ():
                        writer.write_table(_typed(batch, schema))
                    is_ours = is_ours and not reader.defects
                except pa.ArrowInvalid:
                    is_ours = False
                if not is_ours:
                    raise OpenRCAError(
                        f"{path} is not as `openrca import` writes it, so nothing can be added to "
                        "it. Import into another folder, or pass --replace to discard it."
                    )
        self._view("old_file", parquet)
        rows = _RENAMED.format(rows=_WITH_WRITERS if table == "logs" else "old_file", table=table)
        if key := _REVISION_KEYS.get(table):
            current = f"(FROM old_file ANTI JOIN outdated_{table} USING ({key}))"
            revised = f"FROM revised_{table} ANTI JOIN {current} USING ({key})"
            rows = f"{_RENAMED.format(rows=current, table=table)} UNION ALL BY NAME {revised}"
        self._database.execute(f"CREATE OR REPLACE VIEW old_rows AS {rows}")

    def _write(self, table: str, rows: str, days: dict[str, tuple[int, int]]) -> dict[str, Path]:
        run, order = self._database.execute, "ORDER BY timestamp, file, position"
        if len(days) > 1:
            run(f"CREATE OR REPLACE TABLE ordered AS FROM {rows} {order}")
            rows, order = "ordered", ""
        names = TABLES[table]["columns"]
        cells = ", ".join(
            name if name in _TYPES else f"nullif({name}, '') AS {name}" for name in names
        )
        written = {}
        for day, (start, end) in days.items():
            written[day] = self._scratch / f"{table}_{day}.csv"
            run(f"""
                COPY (SELECT {cells} FROM {rows}
                    WHERE timestamp >= {start} AND timestamp < {end} {order})
                TO {quoted(str(written[day]))} (HEADER)""")
        return written


def _typed(texts: pa.RecordBatch, schema: pa.Schema) -> pa.Table:
    """An empty number is null, and so is a column that the file lacks."""
    cells = {name: pa.nulls(len(texts)) for name in schema.names}
    for name, column in zip(texts.column_names, texts.columns, strict=True):
        cells[name] = pc.if_else(pc.equal(column, ""), None, column) if name in _TYPES else column
    return pa.table(cells).cast(schema)
