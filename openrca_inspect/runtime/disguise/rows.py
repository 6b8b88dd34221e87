"""A table's rows with their times moved and their text masked. Quantities stay as written."""

from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from openrca_inspect.runtime.disguise.dates import WEEK_SECONDS, midnight
from openrca_inspect.runtime.disguise.files import Twin
from openrca_inspect.runtime.disguise.readings import holds_times, stated_unit
from openrca_inspect.runtime.disguise.text import TextMask
from openrca_inspect.runtime.tables.csv_reader import CsvReader

_OLDEST_SECONDS, _NEWEST_SECONDS = 1000 * 86400, 3 * 86400
# A Unix time from 1973 to 5138 has a size that only one unit explains.
_UNIT_LIMITS = np.array([10**8, 10**11, 10**14, 10**17])
_UNITS_PER_SECOND = np.array([0, 1, 10**3, 10**6, 10**9])


def disguised_blocks(reader: CsvReader, mask: TextMask, twin: Twin) -> Iterator[pa.Buffer]:
    """The CSV file, header first."""
    reader.require([twin.time_column, *twin.kpi_and_value])
    yield _lines([_quoted(pa.array([mask.text(name)])) for name in reader.names])

    @cache
    def kpi_names() -> set[str]:
        kpi = twin.kpi_and_value[0]
        batches = CsvReader(reader.path).texts([kpi])
        return {name for batch in batches for name in batch[kpi].unique().tolist()}

    is_time_kpi = cache(lambda name: holds_times(name, kpi_names))
    for rows in reader.texts(reader.names):
        yield _lines([_column(rows, name, mask, twin, is_time_kpi) for name in reader.names])


def _column(
    rows: pa.RecordBatch, name: str, mask: TextMask, twin: Twin, is_time_kpi: Callable[[str], bool]
) -> pa.Array:
    cells = rows[name]
    if name == twin.time_column and (moved := _move_whole_times(cells, twin.weeks)) is not None:
        return moved
    if name in twin.kpi_and_value[1:]:
        kpis = rows[twin.kpi_and_value[0]].dictionary_encode()
        is_time = pa.array(map(is_time_kpi, kpis.dictionary.tolist()), pa.bool_())
        is_time = is_time.take(kpis.indices)
        moved = _move_readings(cells.filter(is_time), kpis.filter(is_time).tolist(), twin)
        return _quoted(pc.replace_with_mask(cells, is_time, moved))
    if name in twin.numbers:
        if holds_times(name, lambda: rows.schema.names):
            cells = _move_readings(cells, [name] * len(cells), twin)
        return _quoted(cells)
    distinct = cells.dictionary_encode()
    if name == twin.time_column:
        values = _move_times(distinct.dictionary, twin.weeks, mask)
    else:
        values = mask.column(distinct.dictionary)
    return _quoted(values).take(distinct.indices)


def _move_whole_times(cells: pa.Array, weeks: int) -> pa.Array | None:
    try:
        times = cells.cast(pa.int64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    units = _UNITS_PER_SECOND[np.searchsorted(_UNIT_LIMITS, times, "right")]
    return pa.array(times + units * (weeks * WEEK_SECONDS)).cast(pa.string())


def _move_times(cells: pa.Array, weeks: int, mask: TextMask) -> pa.Array:
    """A time column that holds fractions, or text."""

    def move(cell: str) -> str:
        unit = _unit_of(cell)
        return _moved(cell, unit, weeks) if unit else mask.text(cell)

    return pa.array(map(move, cells.tolist()), pa.string())


def _move_readings(cells: pa.Array, names: list[str], twin: Twin) -> pa.Array:
    """Those that are recent times, in the unit that their KPI's name states."""
    day = midnight(twin.date)

    def move(cell: str, name: str) -> str:
        unit = _unit_of(cell)
        if not unit or stated_unit(name) not in {None, unit}:
            return cell
        is_recent = -_OLDEST_SECONDS <= Decimal(cell) / unit - day <= _NEWEST_SECONDS
        return _moved(cell, unit, twin.weeks) if is_recent else cell

    return pa.array(map(move, cells.tolist(), names), pa.string())


def _unit_of(cell: str) -> int:
    """How many of a Unix time's units make a second. 0 if the text is no such time."""
    try:
        time = Decimal(cell)
        size = sum(time >= int(limit) for limit in _UNIT_LIMITS)
    except InvalidOperation:
        return 0
    return int(_UNITS_PER_SECOND[size]) if time < 10**20 else 0


def _moved(cell: str, unit: int, weeks: int) -> str:
    return f"{Decimal(cell) + weeks * WEEK_SECONDS * unit:f}"


def _quoted(cells: pa.Array) -> pa.Array:
    """Only where CSV needs it, as in the original. Arrow's writer quotes all text."""
    text = (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes()
    if not any(special in text for special in (b",", b'"', b"\n", b"\r")):
        return cells
    escaped = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, r'[,"\r\n]'), escaped, cells)


def _lines(columns: list[pa.Array]) -> pa.Buffer:
    last = pc.binary_join_element_wise(columns[-1], "\n", "")
    lines = pc.binary_join_element_wise(*columns[:-1], last, ",")
    _, offsets, text = lines.buffers()
    return text[: np.frombuffer(offsets, np.int32)[len(lines)]]
