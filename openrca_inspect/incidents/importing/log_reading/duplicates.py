"""Which of the new log lines the folder has already.

Two replicas may write the same words in the same second, so one line alone proves little. A line
is a duplicate if it has a twin, and its file is another export of the twin's log: where the two
overlap in time, one has all the lines of the other. A pod's name or a line's id is proof enough.

The views `new_logs` and `old_rows` hold the lines. The folder's own have `file` -1.
"""

import re
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from openrca_inspect.incidents.importing.labels import service_of_pod


class Extent(NamedTuple):
    """One component's lines in one file that was imported."""

    component: str
    first: int
    last: int
    lines: int
    """-1 for the rows of a folder of format 1."""
    checksum: int
    at_first: int
    at_last: int
    """How many lines have the first time, and how many the last."""


class Merged(NamedTuple):
    rows: str
    """As SQL."""
    duplicates: dict[int, int]
    """By file."""
    changes_old_rows: bool
    copies: dict[int, int]
    """Each new file that may as well be a replica's, with the new file that it is a copy of."""


_EXTENT_COLUMNS = pa.schema(
    {name: pa.string() if name == "component" else pa.int64() for name in Extent._fields}
)
_HAS_ID = r'"(_id|_cd|__CURSOR|(event|insert|req|request|trace|span)[_.]?(id|Id|ID))":'
_FIRST_LINE = "hash(split_part(text, chr(10), 1))"
# It is stored, and `hash` may differ in another version of DuckDB.
_CHECKSUM = "coalesce(sum(md5_number_lower(split_part(text, chr(10), 1)) % 1000003) {}, 0)::BIGINT"

_NEW_EXTENTS = f"""
CREATE TABLE new_extents AS
WITH ends AS (
    SELECT file, component, min(timestamp) AS first, max(timestamp) AS last
    FROM new_logs GROUP BY ALL)
SELECT file, component, first, last, count(*) FILTER (NOT is_fragment) AS lines,
    {_CHECKSUM.format("FILTER (NOT is_fragment)")} AS checksum,
    count(*) FILTER (NOT is_fragment AND timestamp = first) AS at_first,
    count(*) FILTER (NOT is_fragment AND timestamp = last) AS at_last
FROM new_logs JOIN ends USING (file, component) GROUP BY ALL;
CREATE VIEW extents AS SELECT -1 AS file, * FROM known_extents UNION ALL BY NAME FROM new_extents;
CREATE VIEW unrecorded AS FROM known_extents WHERE lines < 0
"""
# Format 1 did not record its files, so any twin among its rows makes a duplicate.
_UNRECORDED_EXTENTS = """
SELECT component, min(timestamp), max(timestamp), -1, 0, 0, 0 FROM old_rows GROUP BY 1
"""
# Format 1 kept no fields, no namespace and no JSON within JSON. Such a row is first made what the
# same line gives now, and so becomes its twin.
_UPGRADES = f"""
CREATE TABLE upgrades AS
WITH bare AS MATERIALIZED (
    SELECT position, timestamp, component, hash(text) AS whole, {_FIRST_LINE} AS line
    FROM old_rows SEMI JOIN unrecorded USING (component)
    WHERE coalesce(fields, '') = ''
), names AS (
    SELECT own, component AS former
    FROM (SELECT DISTINCT component AS own FROM new_extents), (SELECT DISTINCT component FROM bare)
    WHERE own = component OR ends_with(own, '/' || component)
), unseen AS MATERIALIZED (
    SELECT file, position, timestamp, component, unparsed, text, fields
    FROM new_logs SEMI JOIN bare USING (timestamp)
    WHERE hash(timestamp, component, text, coalesce(fields, ''))
        NOT IN (SELECT hash(timestamp, component, text, coalesce(fields, '')) FROM old_rows)
), fuller AS (
    SELECT file, position, timestamp, hash(unparsed) AS written FROM unseen
    WHERE unparsed IS NOT NULL
    UNION ALL SELECT file, position, timestamp, hash(former, {_FIRST_LINE})
    FROM unseen JOIN names ON own = component
    WHERE unparsed IS NULL AND (fields IS NOT NULL OR own <> former)
), plainer AS (
    SELECT position, timestamp, unnest([whole, hash(component, line)]) AS written FROM bare
), pairs AS (
    SELECT old.position AS old_position, new.file, new.position
    FROM (SELECT *, row_number() OVER (PARTITION BY timestamp, written ORDER BY position) AS nth
        FROM plainer) old
    JOIN (SELECT *, row_number() OVER (PARTITION BY timestamp, written ORDER BY file, position)
        AS nth FROM fuller) new USING (timestamp, written, nth)
    QUALIFY row_number() OVER (PARTITION BY old.position ORDER BY new.file, new.position) = 1
)
SELECT -1 AS file, old_position AS position, timestamp, component, level, text, fields
FROM pairs JOIN new_logs USING (file, position)
"""
# Format 1 had a row for each line of a stack in Docker's json-file. Its first row now has them all.
_ABSORBED = """
CREATE TABLE absorbed AS
WITH below AS (
    SELECT old.component, old.timestamp // 60000 AS minute,
        unnest(string_split(new.text, chr(10))[2:]) AS line
    FROM upgrades new JOIN old_rows old USING (position) WHERE NOT contains(old.text, chr(10))
), wanted AS (
    SELECT component, minute, trim(line) AS line, count(*) AS times FROM below GROUP BY ALL
)
SELECT position FROM (FROM old_rows ANTI JOIN upgrades USING (position)) old
JOIN wanted ON (old.component, timestamp // 60000, trim(text)) = (wanted.component, minute, line)
WHERE coalesce(fields, '') = ''
QUALIFY row_number() OVER (PARTITION BY old.component, minute, line ORDER BY position) <= times
"""
_NO_UPGRADES = """
CREATE TABLE upgrades AS FROM old_rows LIMIT 0; CREATE TABLE absorbed AS FROM upgrades
"""
_SHARED = f"""
CREATE VIEW all_lines AS SELECT *, hash(timestamp, component, {_FIRST_LINE}) AS words FROM (
    FROM new_logs UNION ALL BY NAME FROM upgrades
    UNION ALL BY NAME FROM old_rows ANTI JOIN upgrades USING (position)
        ANTI JOIN absorbed USING (position));
CREATE TABLE shared_words AS SELECT words FROM all_lines GROUP BY 1 HAVING min(file) < max(file)
"""
# A line that a file repeats was written that often, so each repeat needs a twin of its own. Fields
# must agree, unless they have other names altogether, as where two tools exported the line.
_TWINS = f"""
CREATE TABLE alike AS
SELECT file, position, timestamp, component, words, hash(coalesce(fields, '')) AS field_values,
    hash(json_keys(try_cast(fields AS JSON))) AS field_names, hash(text) AS whole,
    coalesce(regexp_matches(fields, '{_HAS_ID}'), false) AS has_id
FROM all_lines WHERE words IN (FROM shared_words);
CREATE TABLE incomparable AS
SELECT words FROM (
    SELECT words, min(file) AS earliest, max(file) AS latest FROM alike GROUP BY words, field_names)
GROUP BY words HAVING min(earliest) < coalesce(min(earliest) FILTER (earliest < latest), 1e9);
CREATE TABLE twins AS
WITH marked AS (
    SELECT *, hash(words, if(is_comparable, field_values, 0)) AS mark
    FROM (SELECT *, words NOT IN (FROM incomparable) AS is_comparable FROM alike)
), numbered AS (
    SELECT *, row_number() OVER (PARTITION BY mark, file ORDER BY position) AS nth FROM marked
)
SELECT file, position, timestamp, component,
    (has_id AND is_comparable) OR component IN (SELECT component FROM services) AS is_proof,
    first(file) OVER copies AS twin_file, first(position) OVER copies AS twin_position,
    (whole, field_values) <> first((whole, field_values)) OVER copies AS differs
FROM numbered WINDOW copies AS (PARTITION BY mark, nth ORDER BY file) QUALIFY file > twin_file
"""
# A file is of an earlier one's log if it has all of that one's lines, or none of its own between
# that one's first and last. Lines that agree in their milliseconds time after time are no chance.
_SAME_LOG = f"""
CREATE TABLE same_log AS
WITH moments AS (
    SELECT file, component, timestamp, count(*) FILTER (NOT is_fragment) AS own,
        count(twin_file) AS twinned,
        {_CHECKSUM.format("FILTER (twin_file IS NOT NULL)")} AS twinned_checksum,
        count(*) FILTER (NOT is_fragment AND twin_file IS NULL) AS alone
    FROM new_logs LEFT JOIN (SELECT file, position, twin_file FROM twins) USING (file, position)
    WHERE (file, component) IN (SELECT DISTINCT (file, component) FROM twins) GROUP BY ALL
), wholly AS (
    SELECT file, component, min(timestamp) - 1 AS first, max(timestamp) AS last
    FROM moments GROUP BY ALL HAVING sum(alone) = 0
)
FROM wholly UNION ALL SELECT file, component, first, last FROM (
SELECT m.file, m.component, e.first, e.last,
    count(DISTINCT timestamp % 1000) FILTER (twinned > 0) > 2 AS is_precise,
    NOT bool_or(alone > 0 AND e.first < timestamp AND timestamp < e.last) AS is_within,
    n.first > e.first OR e.at_first = 0
        OR bool_or(timestamp = e.first AND twinned >= least(e.at_first, own)) AS has_its_first,
    n.last < e.last OR e.at_last = 0
        OR bool_or(timestamp = e.last AND twinned >= least(e.at_last, own)) AS has_its_last
FROM (FROM moments ANTI JOIN wholly USING (file, component)) m
JOIN new_extents n USING (file, component)
JOIN extents e ON e.component = m.component AND e.file < m.file
    AND e.lines >= 0 AND timestamp BETWEEN e.first AND e.last
GROUP BY m.file, m.component, n.first, n.last,
    e.file, e.first, e.last, e.lines, e.checksum, e.at_first, e.at_last
HAVING sum(twinned) > 0 AND (
    sum(twinned_checksum) = e.checksum OR (is_precise AND sum(twinned) >= e.lines)
    OR (is_within AND (is_precise OR (has_its_first AND has_its_last)))))
"""
# An export that begins within a stack repeats the end of an entry that the earlier one has whole.
_DUPLICATES = """
CREATE TABLE duplicate_lines AS
SELECT file, position, twin_file, twin_position, differs FROM twins t
WHERE is_proof OR (twin_file < 0 AND (twin_position IN (SELECT position FROM upgrades) OR EXISTS (
    FROM unrecorded u WHERE u.component = t.component AND t.timestamp BETWEEN u.first AND u.last)))
OR EXISTS (FROM same_log s WHERE (s.file, s.component) = (t.file, t.component)
    AND t.timestamp BETWEEN s.first AND s.last)
UNION ALL
SELECT file, position, NULL, NULL, false
FROM (FROM new_logs WHERE is_fragment) n ANTI JOIN twins USING (file, position)
WHERE EXISTS (FROM same_log s WHERE (s.file, s.component) = (n.file, n.component)
    AND s.first < n.timestamp AND n.timestamp < s.last)
"""
# A duplicate may have more fields than its twin, or the rest of a stack that an export ended in.
_COMPLETED = """
CREATE TABLE completed AS
WITH fuller AS (
    SELECT twin_file AS file, twin_position AS position, arg_max(text, length(text)) AS more_text,
        arg_max(fields, length(fields)) AS more_fields
    FROM new_logs JOIN (FROM duplicate_lines WHERE differs) USING (file, position) GROUP BY ALL
)
SELECT file, position, if(was_last AND starts_with(more_text, text), more_text, text) AS new_text,
    coalesce(json_merge_patch(more_fields, try_cast(fields AS JSON))::TEXT, more_fields)
        AS merged_fields,
    if(list_has_all(json_keys(try_cast(fields AS JSON)), coalesce(json_keys(more_fields), [])),
        fields, merged_fields) AS new_fields
FROM (SELECT *, (component, timestamp) IN (SELECT (component, last) FROM extents) AS was_last
    FROM all_lines JOIN fuller USING (file, position))
WHERE new_text <> text OR coalesce(new_fields, '') <> coalesce(fields, '')
"""
_COPIES = """
SELECT file, min(twin_file), component FROM twins JOIN (FROM new_extents) USING (file, component)
GROUP BY file, component, lines
HAVING count(*) FILTER (twin_file >= 0 AND timestamp % 1000 = 0 AND NOT (is_proof OR differs))
    >= greatest(lines, 1)
ORDER BY ALL
"""
_NO_DUPLICATES = """
DELETE FROM duplicate_lines WHERE (file, position) IN (
    SELECT (file, position) FROM twins WHERE file = ? AND component = ?)
"""
_KEPT = """(
SELECT * REPLACE (coalesce(new_text, text) AS text, coalesce(new_fields, fields) AS fields)
FROM all_lines ANTI JOIN duplicate_lines USING (file, position)
LEFT JOIN completed USING (file, position))"""


def merge_lines(database: DuckDBPyConnection, extents: list[Extent], paths: list[str]) -> Merged:
    """Each line once. The new files, which have these `paths`, are added to the `extents`."""
    run = database.execute
    renamed = dict(run("SELECT old, new FROM renamed WHERE signal = 'logs'").fetchall())
    extents[:] = [at._replace(component=renamed.get(at.component, at.component)) for at in extents]
    recorded = {extent.component for extent in extents}
    of_old_rows = (Extent(*row) for row in run(_UNRECORDED_EXTENTS).fetchall())
    extents += [extent for extent in of_old_rows if extent.component not in recorded]
    known = pa.Table.from_pylist([extent._asdict() for extent in extents], _EXTENT_COLUMNS)
    database.from_arrow(known).create("known_extents")
    run(_NEW_EXTENTS)
    new = run("SELECT * EXCLUDE (file) FROM new_extents").fetchall()
    extents[:] = sorted({*extents, *(Extent(*row) for row in new)})

    run(
        f"{_UPGRADES}; {_ABSORBED}" if any(extent.lines < 0 for extent in extents) else _NO_UPGRADES
    )
    run(_SHARED)
    if not run("FROM shared_words LIMIT 1").fetchall():
        return Merged("all_lines", {}, changes_old_rows=False, copies={})
    for statement in (_TWINS, _SAME_LOG, _DUPLICATES):
        run(statement)
    copies = _copies_but_replicas(database, paths)
    run(_COMPLETED)
    duplicates = dict(run("SELECT file, count(*) FROM duplicate_lines GROUP BY 1").fetchall())
    changed = run("SELECT file FROM upgrades UNION ALL SELECT file FROM completed LIMIT 1")
    changes_old_rows = bool(changed.fetchall())
    return Merged(_KEPT, duplicates, changes_old_rows, copies)


def _copies_but_replicas(database: DuckDBPyConnection, paths: list[str]) -> dict[int, int]:
    """Where the lines cannot tell, the files' names may. A replica's lines are no duplicates."""
    replicas: dict[tuple[str, str], int] = {}
    copies = {}
    for file, original, component in database.execute(_COPIES).fetchall():
        own, other = (_replica_in(paths[number], component) for number in (file, original))
        if own and other and own != other and replicas.setdefault((component, own), file) == file:
            database.execute(_NO_DUPLICATES, [file, component])
        else:
            copies[file] = original
    return copies


def _replica_in(path: str, component: str) -> str:
    """A name such as cart-b or replica-2, of the file or else of its folder."""
    stem = re.escape(component.rpartition("/")[2])
    for name in Path(path).name.partition(".")[0], Path(path).parent.name:
        if re.fullmatch(rf"(?:{stem}|replica|pod|instance)[-_]?(?:[a-z]|\d\d?)", name):
            return name
        if service_of_pod(name):
            return name
    return ""
