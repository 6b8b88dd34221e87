"""Reading a table in pieces of bounded size: the same rows from the CSV and the columnar copy."""

import io
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from openrca_inspect.agents.detection.plan import Plan, Source

_BLOCK_BYTES = 4 * 2**20
_NUMERIC_ROLES = ("value", "duration")
# A Unix time has a size that only one unit explains, whatever a description says of that day.
_UNIT_STARTS = np.array([0, 1e11, 1e14, 1e17, 1e20])
_UNITS_PER_SECOND = np.array([np.nan, 1, 1e3, 1e6, 1e9, np.nan])


@dataclass(frozen=True)
class Reader:
    """A system's telemetry folder, and the toolkit's `load` if there is one."""

    folder: Path
    load: Callable[..., pd.DataFrame] | None = None

    def pieces(
        self, source: Source, plan: Plan, *, whole_day: bool, seconds_each: int
    ) -> Iterator[pa.Table]:
        """The rows around the window, or of the whole day. Columns are named by their role."""
        for day, (since, until) in plan.days.items():
            path = self.folder / day / source.path
            if not path.is_file() or not path.stat().st_size:
                print(f"{day} has no {source.path}.")
                continue
            bounds = (since, until) if whole_day else (plan.since, plan.until)
            if self.load is None:
                try:
                    yield from _from_csv(path, source, *bounds)
                except pa.ArrowException as error:
                    raise ValueError(f"{path} cannot be read as described: {error}") from None
                continue
            for first in range(*bounds, seconds_each):
                after = min(first + seconds_each, bounds[1])
                yield from _from_copy(self.load, source, day, first, after)


def _from_csv(path: Path, source: Source, since: int, until: int) -> Iterator[pa.Table]:
    names = list(dict.fromkeys(source.columns.values()))
    with pyarrow.csv.open_csv(
        path,
        pyarrow.csv.ReadOptions(block_size=_BLOCK_BYTES),
        pyarrow.csv.ParseOptions(newlines_in_values=True, invalid_row_handler=lambda _: "skip"),
        pyarrow.csv.ConvertOptions(
            include_columns=names, column_types=dict.fromkeys(names, pa.binary())
        ),
    ) as batches:
        for batch in batches:
            seconds = _in_seconds(_as_numbers(_as_text(batch[source.columns["time"]])))
            is_wanted = (seconds >= since) & (seconds < until)
            if not is_wanted.any():
                continue
            kept = batch.filter(is_wanted)
            columns = {role: _as_text(kept[name]) for role, name in source.columns.items()}
            numbers = {role: _as_numbers(columns[role]) for role in _NUMERIC_ROLES & columns.keys()}
            yield pa.table(columns | numbers | {"time": seconds[is_wanted]})


def _from_copy(
    load: Callable[..., pd.DataFrame], source: Source, day: str, since: int, until: int
) -> Iterator[pa.Table]:
    # The copy keeps the name `time` for a column of its own.
    names = {
        role: f"{name}_original" if name.casefold() == "time" else name
        for role, name in source.columns.items()
    }
    bounds = (pd.Timestamp(each, unit="s", tz="UTC") for each in (since, until))
    with redirect_stdout(io.StringIO()) as remarks:
        frame = load(source.name, *bounds, list(names.values()), day=day)
    if frame.empty:
        return
    print(remarks.getvalue(), end="")
    columns = {role: pa.chunked_array(pa.array(frame[name])) for role, name in names.items()}
    numbers = {role: _as_numbers(columns[role]) for role in _NUMERIC_ROLES & columns.keys()}
    yield pa.table(columns | numbers | {"time": _in_seconds(_as_numbers(columns["time"]))})


def _as_text(raw: pa.Array) -> pa.Array:
    try:
        return raw.cast(pa.string())
    except pa.ArrowInvalid:
        return pa.array([each.decode(errors="backslashreplace") for each in raw.to_pylist()])


def _as_numbers(cells: pa.Array) -> np.ndarray:
    """NaN stands for whatever is not a number."""
    try:
        numbers = cells.cast(pa.float64(), safe=False)
    except pa.ArrowInvalid:
        trimmed = pc.utf8_trim_whitespace(cells)
        is_number = pc.match_substring_regex(trimmed, r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$")
        numbers = pc.if_else(is_number, trimmed, None).cast(pa.float64())
    return np.asarray(numbers.to_numpy(zero_copy_only=False))


def _in_seconds(unix_times: np.ndarray) -> np.ndarray:
    units = _UNITS_PER_SECOND[np.searchsorted(_UNIT_STARTS, unix_times, "right")]
    return np.asarray(np.floor(unix_times / units))
