"""Where readers put their rows: Parquet files in a scratch folder, and an account of each file."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from openrca_inspect.incidents.importing.fields import ANSWERS, as_json
from openrca_inspect.incidents.importing.labels import (
    Origin,
    Scope,
    clean,
    fold,
    origin_of,
    scope_of,
)
from openrca_inspect.incidents.importing.options import Options, Unreadable
from openrca_inspect.runtime.times import LATEST_SECOND

MOST_SERIES, MOST_ORIGINS = 200_000, 50_000
LONGEST_TEXT = 2**16
LATEST = LATEST_SECOND * 10**9
"""The year 2200, in nanoseconds."""
BATCH = 50_000
_BYTES_OF_A_GROUP, _BYTES_OF_A_PART = 2**22, 2**11
_ID, _TIME, _TEXT, _NUMBER = pa.int32(), pa.int64(), pa.string(), pa.float64()
# Times and durations are nanoseconds. A point with a `total` is a histogram's count and sum. Its
# `counts` are of the values up to each of its `bounds`, the last of which is infinite. A query
# puts a point at a time of its own, and a server can tell when it was `scraped`.
COLUMNS = {
    "metrics": {"time": _TIME, "series": _ID, "value": _NUMBER, "start": _TIME, "total": _NUMBER}
    | dict.fromkeys(("bounds", "counts"), pa.list_(_NUMBER))
    | {"scraped": _TIME},
    "spans": {"time": _TIME, "origin": _ID}
    | dict.fromkeys(("trace_id", "span_id", "parent_id", "operation"), _TEXT)
    | {"duration": _TIME, "failed": pa.bool_(), "is_server": pa.bool_()}
    | dict.fromkeys(("code", "peer", "version", "message"), _TEXT),
    "logs": {"time": _TIME, "origin": _ID, "level": _TEXT, "text": _TEXT, "fields": _TEXT}
    | {"unparsed": _TEXT, "is_fragment": pa.bool_()},
    "events": {"time": _TIME, "origin": _ID, "kind": _TEXT, "text": _TEXT},
}
_MAY_ANSWER = r"(?i)root.?cause|ground.?truth"
# What Grafana, log rotation and browsers add to a name, and its extensions.
_NOT_THE_TITLE = re.compile(
    r"-(data|logs)(-as-\w+)?-\d{4}-\d\d-\d\d.*|"
    r"([-_. ]20\d\d-?\d\d-?\d\d([T _-]\d\d[_.:-]?\d\d[\d_.:-]*Z?)?)?"
    r"( ?\(\d+\))?(\.[a-zA-Z]\w*([.-]\d[\d-]*)?)+$"
)

Kind = Literal["gauge", "counter", "delta", "untyped", "column"]
"""Prometheus's JSON is `untyped`. So is a CSV's `column`, which may be a rate under any name."""


class Series(NamedTuple):
    origin: int
    name: str
    kind: Kind
    labels: tuple[tuple[str, str], ...] = ()
    incidental: tuple[tuple[str, str], ...] = ()
    """Labels that are in the KPI's name only if they tell two series apart."""


@dataclass
class Account:
    """What came from one file or query."""

    name: str
    format: str = ""
    read: Counter[str] = field(default_factory=Counter)
    added: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    warnings: dict[str, None] = field(default_factory=dict)
    """Losses that have no count."""


class Staging:
    def __init__(
        self, folder: Path, options: Options, origins: list[Origin], series: list[Series]
    ) -> None:
        """The origins and series of earlier imports keep their numbers."""
        self.folder, self.options = folder, options
        self.accounts: list[Account] = []
        self.origins = {origin: number for number, origin in enumerate(origins)}
        self.series = {one: number for number, one in enumerate(series)}
        self.named_after: dict[str, Path] = {}
        """The first file that gave its title to a component."""
        self._writers = {
            table: pq.ParquetWriter(
                folder / f"{table}.parquet",
                pa.schema(columns | {"file": _ID}),
                compression="none",
                use_dictionary=False,
                write_statistics=False,
            )
            for table, columns in COLUMNS.items()
        }
        self._waiting: dict[str, list[pa.Table]] = {table: [] for table in COLUMNS}
        self._waiting_bytes = Counter[str]()
        # One group is written while the next is parsed.
        self._thread = ThreadPoolExecutor(1)
        self._writing = self._thread.submit(lambda: None)

    def number_series(
        self,
        origin: int,
        name: str,
        kind: Kind,
        labels: Mapping[str, str],
        incidental: Iterable[tuple[str, str]] = (),
    ) -> int:
        filled = sorted(pair for pair in labels.items() if pair[1])
        series = Series(origin, name, kind, (*filled,), (*incidental,))
        if (number := self.series.setdefault(series, len(self.series))) >= MOST_SERIES:
            raise Unreadable(
                f"The folder would have over {MOST_SERIES:,} series. Export fewer labels."
            )
        return number

    def write(self, table: str, rows: pa.Table) -> None:
        """Small parts are gathered, since each row group costs time and memory whenever read."""
        self._waiting[table].append(rows)
        self._waiting_bytes[table] += rows.get_total_buffer_size() + _BYTES_OF_A_PART
        if self._waiting_bytes[table] >= _BYTES_OF_A_GROUP:
            self._write_waiting(table)

    def close(self) -> None:
        with ExitStack() as stack:
            for resource in (*self._writers.values(), self._thread):
                stack.enter_context(resource)
            for table in COLUMNS:
                self._write_waiting(table)
            self._writing.result()

    def _write_waiting(self, table: str) -> None:
        if parts := self._waiting[table]:
            self._waiting[table], self._waiting_bytes[table] = [], 0
            self._writing.result()
            group = pa.concat_tables(parts)
            self._writing = self._thread.submit(self._writers[table].write_table, group)


class Intake:
    """A reader's side of the staging, for one file or query."""

    def __init__(self, staging: Staging, source: Path | str) -> None:
        self._path, given = source if isinstance(source, Path) else Path(), staging.options.name
        component = {"{folder}": _folder_of(self._path), "{file}": None}.get(given or "", given)
        self.staging, self.options = staging, replace(staging.options, name=component)
        self.title = _NOT_THE_TITLE.sub("", self._path.name) or "system"
        self.series = staging.number_series
        self._given_scope = self._scope_of_flags()
        self.account, self._number = Account(str(source)), len(staging.accounts)
        staging.accounts.append(self.account)
        self._rows: dict[str, list[tuple[Any, ...]]] = {table: [] for table in COLUMNS}

    def skip(self, what: str, count: int = 1, example: object = "") -> None:
        if count:
            self.account.skipped[what] += count
            self.account.examples.setdefault(what, str(example)[:120])

    def note(self, text: str) -> None:
        self.account.notes[text] = None

    def warn(self, text: str) -> None:
        self.account.warnings[text] = None

    def origin(self, labels: Mapping[str, str], legend: str = "") -> int:
        origin = origin_of(labels, self.options.component)
        scope = scope_of(labels, origin) if any(origin) else Scope()
        if not any(origin):
            if not self.staging.options.name:
                self._claim_title()
            name = self.options.name or self.title
            origin = Origin(fallback=name, legend="" if self.options.name else legend)
            if not legend and not self.options.name:
                self.note(
                    f"Rows with no component are those of {name!r}. Give another with --name, or "
                    "the label or column that holds it with --component."
                )
        origin = origin._replace(scope=scope._replace(**self._given_scope))
        number = self.staging.origins.setdefault(origin, len(self.staging.origins))
        if number >= MOST_ORIGINS:
            raise Unreadable(
                f"The folder would have over {MOST_ORIGINS:,} services, pods and hosts. Export "
                "fewer."
            )
        return number

    def _scope_of_flags(self) -> dict[str, str]:
        meanings = {"{folder}": _folder_of(self._path), "{file}": self.title}
        flags = {"cluster": self.options.cluster, "namespace": self.options.namespace}
        parts = {part: clean(meanings.get(at, at)).lower() for part, at in flags.items() if at}
        return parts | {"given": " ".join(parts)}

    def _claim_title(self) -> None:
        """cart/app.log and pay/app.log are two components, unlike monday/ and tuesday/cart.log."""
        first = self.staging.named_after.setdefault(self.title, self._path)
        is_placed = "{folder}" in (self.options.cluster, self.options.namespace)
        if not is_placed and _folder_of(first) != _folder_of(self._path):
            raise Unreadable(
                f"It names no component, and is called like {first}. If their folders are the "
                "components, pass --name '{folder}'. If the files are, pass --name '{file}'. If "
                "the folders are namespaces or clusters, pass --namespace or --cluster '{folder}'."
            )

    def unnamed_kpi(self) -> str:
        if not self.options.kpi:
            self.note(f"Values with no name are called {self.title!r}. Name them with --kpi.")
        return self.options.kpi or self.title

    def add(self, table: str, *cells: Any) -> None:
        """One row, in the order of `COLUMNS`."""
        (rows := self._rows[table]).append(cells)
        if len(rows) >= BATCH // 5:
            self.flush()

    def flush(self) -> None:
        for table, rows in self._rows.items():
            if rows:
                columns = zip(COLUMNS[table], zip(*rows, strict=True), strict=False)
                self.add_columns(table, **dict(columns))
                rows.clear()

    def add_columns(self, table: str, **given: Any) -> None:
        """Many rows. A column that is left out is null."""
        count = len(given["time"])
        cells = {
            name: pa.array(given[name], kind) if name in given else pa.nulls(count, kind)
            for name, kind in COLUMNS[table].items()
        }
        rows = pa.table(cells | {"file": np.full(count, self._number, np.int32)})
        self.account.read[table] += count
        for what, is_fine in _CHECKS[table].items():
            if not pc.all(fine := is_fine(rows).fill_null(False), min_count=0).as_py():
                rows = rows.filter(fine)
                self.skip(what, len(fine) - len(rows))
        if table == "spans" and rows["duration"].null_count:
            self.note("Some spans have no duration that can be read. They are kept without one.")
        if table == "logs":
            text = rows["text"].fill_null("")
            if pc.any(pc.greater(pc.utf8_length(text), LONGEST_TEXT)).as_py():
                self.warn(f"Log entries are cut to {LONGEST_TEXT:,} characters.")
                text = pc.utf8_slice_codeunits(text, 0, LONGEST_TEXT)
            rows = rows.set_column(rows.column_names.index("text"), "text", text)
            fields = self._fit_to_keep(rows["fields"])
            rows = rows.set_column(rows.column_names.index("fields"), "fields", fields)
        self.staging.write(table, rows)

    def _fit_to_keep(self, cells: pa.ChunkedArray) -> pa.ChunkedArray | pa.Array:
        """Log entries' fields, without those that are huge or give a failure's cause away."""
        is_long = pc.greater(pc.binary_length(cells), LONGEST_TEXT)
        is_doubtful = pc.or_(is_long, pc.match_substring_regex(cells, _MAY_ANSWER))
        if not pc.any(is_doubtful).as_py():
            return cells
        kept = cells.to_pylist()
        for row in np.flatnonzero(is_doubtful.fill_null(False)):
            fields = msgspec.json.decode(kept[row])
            for name in [name for name in fields if any(word in fold(name) for word in ANSWERS)]:
                self.warn(f"The field {name[:60]!r} is left out, since a model must not see it.")
                del fields[name]
            size = 0
            for name in sorted(fields, key=lambda name: len(str(fields[name]))):
                size += len(name) + len(str(fields[name]))
                if size > LONGEST_TEXT:
                    self.warn(f"Fields past {LONGEST_TEXT:,} characters an entry are left out.")
                    del fields[name]
            kept[row] = as_json(fields)
        return pa.array(kept, _TEXT)


def nanoseconds(amount: float | None, per_unit: int) -> int | None:
    """None for what is no time or duration. Whole numbers stay exact."""
    if amount is None or not 0 <= amount * per_unit < LATEST:
        return None
    return int(amount) * per_unit + round(amount % 1 * per_unit / 1000) * 1000


def _folder_of(path: Path) -> str:
    return Path(os.path.abspath(path)).parent.name  # noqa: PTH100  Links are not followed.


def _has_time(rows: pa.Table) -> pa.ChunkedArray:
    return pc.and_(pc.greater(rows["time"], 0), pc.less(rows["time"], LATEST))


def _has_ids(rows: pa.Table) -> pa.ChunkedArray:
    return pc.and_(pc.not_equal(rows["trace_id"], ""), pc.not_equal(rows["span_id"], ""))


_CHECKS: dict[str, dict[str, Callable[[pa.Table], pa.ChunkedArray]]] = {
    "metrics": {
        "points with no time that can be read": _has_time,
        "points that are NaN, infinite or stale": lambda rows: pc.is_finite(rows["value"]),
    },
    "spans": {"spans with no time that can be read": _has_time, "spans with no id": _has_ids},
    "logs": {"entries with no time that can be read": _has_time},
    "events": {"events with no time that can be read": _has_time},
}
