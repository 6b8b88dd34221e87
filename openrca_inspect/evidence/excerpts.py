"""The sample of a window that a model with no tools is shown. It looks for no fault."""

import csv
import hashlib
import io
import json
import re
from collections.abc import Iterable
from datetime import datetime, timedelta
from itertools import zip_longest
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal, TypedDict

import pandas as pd
import pyarrow as pa

from openrca_inspect.evidence.plan import MINUTE, Plan, Section
from openrca_inspect.runtime.tables.rows import TableReader

Kind = Literal["series", "traces", "lines"]
_LOG_SECONDS = 12
_LONGEST_CELL = 1_000
_KPIS_WITHOUT_ORACLE = 20
_MICROSECONDS = 10**6


class Excerpt(TypedDict):
    path: str
    kind: Kind
    items: list[str]
    """Each is a series, a trace or a line, as CSV. A cut keeps or drops a whole one."""


def save(plan: str, sampling: str, seed: str) -> str:
    """Write the excerpts to a file, since they are too large for a reply. Names it."""
    excerpts = take(Plan(**json.loads(plan)), sampling, seed)
    with NamedTemporaryFile("w", encoding="ascii", suffix=".json", delete=False) as file:
        json.dump(excerpts, file)
    return json.dumps(file.name)


def take(plan: Plan, sampling: str, seed: str) -> list[Excerpt]:
    """An excerpt of each table that has something to show, in the description's order."""
    readings: dict[str, pd.DataFrame] = {}
    found: dict[str, tuple[Kind, list[str]]] = {}
    for table in plan.description["tables"]:
        path = table["path"]
        if (rows := _read(plan, table)) is None:
            continue
        if table["spans"]:
            found[path] = "traces", _first_traces(plan, table, rows)
        elif table["series"] or (table["numbers"] and not table["entries"]):
            readings[path] = _first_readings(table, rows)
        else:
            first = rows[~(rows["second"] // _LOG_SECONDS).duplicated()]
            found[path] = "lines", _lines(plan, table, first)

    kpis = {path: set(rows["kpi"]) for path, rows in readings.items()}
    chosen = _showing_faults(plan.description, kpis)
    if sampling == "balanced":
        chosen = _drawn(kpis, len(chosen) or _KPIS_WITHOUT_ORACLE, seed)
    for path, rows in readings.items():
        wanted = [kpi for table, kpi in chosen if table == path]
        found[path] = "series", _series(plan, rows[rows["kpi"].isin(wanted)])
    return [
        Excerpt(path=path, kind=found[path][0], items=found[path][1])
        for path in (table["path"] for table in plan.description["tables"])
        if path in found and found[path][1]
    ]


def _read(plan: Plan, table: Section) -> pd.DataFrame | None:
    """In time order. The file's columns are `c0`, `c1`..., and `second` counts from the start."""
    # A trace can reach over either end of the window.
    margin = MINUTE if table["spans"] else 0
    columns = {_key(table, name): name for name in table["columns"]}
    first, last = (datetime.fromtimestamp(at, plan.zone) for at in (plan.start, plan.end - 1))
    pieces: list[pa.Table] = []
    for number in range((last.date() - first.date()).days + 1):
        path = f"{first + timedelta(number):%Y_%m_%d}/{table['path']}"
        file = Path(plan.telemetry, path)
        if file.is_file() and file.stat().st_size:
            copy = Path(plan.columnar, path).with_suffix(".parquet") if plan.columnar else None
            reader = TableReader(file, table["time_column"], table["numbers"], copy)
            pieces += reader.read(columns, plan.start - margin, plan.end + margin)
    if not pieces:
        return None
    # Rows of one instant come in another order from the columnar copy, so their cells decide.
    order = [(key, "ascending") for key in ("time", *columns)]
    rows: pd.DataFrame = pa.concat_tables(pieces).sort_by(order).to_pandas()
    return rows.assign(second=rows["time"] // _MICROSECONDS - plan.start)


def _key(table: Section, column: str) -> str:
    return f"c{list(table['columns']).index(column)}"


def _first_readings(table: Section, rows: pd.DataFrame) -> pd.DataFrame:
    """Each series' first value of each minute."""
    named = pd.DataFrame({"minute": rows["second"] // MINUTE})
    if series := table["series"]:
        for role in ("component", "kpi", "value"):
            named[role] = rows[_key(table, series[role])]
        named["value"] = pd.to_numeric(named["value"], errors="coerce")
    else:
        # Each column of numbers is a KPI, and the other columns say whose.
        texts = [
            rows[_key(table, name)].fillna("")
            for name in table["columns"]
            if name not in {table["time_column"], *table["numbers"]}
        ]
        named["component"] = list(map(" ".join, zip(*texts, strict=True))) if texts else ""
        named = pd.concat(
            named.assign(kpi=name, value=rows[_key(table, name)]) for name in table["numbers"]
        )
    return named.dropna().drop_duplicates(["component", "kpi", "minute"])


def _showing_faults(description: Section, kpis: dict[str, set[str]]) -> list[tuple[str, str]]:
    """The KPIs that any of the reasons moves, each with its table."""
    patterns = [
        pattern
        for reason in description["reasons"]
        for pattern in reason["rises"] + reason["falls"]
    ]
    return [
        (table["path"], kpi)
        for table in description["tables"]
        if not table["series"] or table["series"]["shows_faults"]
        for kpi in kpis.get(table["path"], ())
        if any(re.search(pattern, kpi) for pattern in patterns)
    ]


def _drawn(kpis: dict[str, set[str]], count: int, seed: str) -> list[tuple[str, str]]:
    """From each table in turn. By hash, so a disguise changes the lot only of a KPI it renames."""

    def lot(kpi: str) -> bytes:
        return hashlib.sha256(f"{seed}\n{kpi}".encode()).digest()

    shuffled = ([(path, kpi) for kpi in sorted(names, key=lot)] for path, names in kpis.items())
    return [pick for picks in zip_longest(*shuffled) for pick in picks if pick][:count]


def _series(plan: Plan, readings: pd.DataFrame) -> list[str]:
    minutes = range(-((plan.start - plan.end) // MINUTE))
    grid = readings.pivot(index=["component", "kpi"], columns="minute", values="value")
    rows = grid.sort_index().reindex(columns=minutes).itertuples(name=None)
    return [_csv([*names, *values]) for names, *values in rows]


def _first_traces(plan: Plan, table: Section, rows: pd.DataFrame) -> list[str]:
    """The first to begin in each minute. With no column of trace ids, a span is a trace."""
    spans = table["spans"]
    spelt = (name for name in table["columns"] if name.replace("_", "").casefold() == "traceid")
    key = _key(table, spans["trace"] or next(spelt, spans["id"]))
    starts = rows[rows[key].fillna("") != ""].drop_duplicates(key)
    starts = starts[starts["second"].between(0, plan.end - plan.start - 1)]
    first = starts.loc[~(starts["second"] // MINUTE).duplicated(), key]
    traces = rows[rows[key].isin(first)].groupby(key, sort=False)
    return ["\n".join(_lines(plan, table, trace)) for _, trace in traces]


def _lines(plan: Plan, table: Section, rows: pd.DataFrame) -> list[str]:
    """With the time as a clock shows it, since the model cannot run a conversion."""
    clock = [
        f"{datetime.fromtimestamp(plan.start + second, plan.zone):%H:%M:%S}"
        for second in rows["second"]
    ]
    shown = rows.assign(**{_key(table, table["time_column"]): clock})
    keys = [_key(table, name) for name in table["columns"]]
    return [_csv(cells) for cells in shown[keys].itertuples(index=False, name=None)]


def _csv(cells: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(map(_cell, cells))
    return line.getvalue()


def _cell(value: object) -> str:
    if isinstance(value, str):
        text = " ".join(value.splitlines())
        return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}..."
    if not isinstance(value, int | float) or pd.isna(value):
        return ""
    # A large value keeps all its whole digits, or a step in a counter would not show.
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.5g}"
