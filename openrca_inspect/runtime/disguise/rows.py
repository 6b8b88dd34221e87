"""A table's rows with their times moved and their text masked. Quantities stay as written."""

import re
from collections.abc import Iterator
from decimal import Decimal, InvalidOperation

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from openrca_inspect.runtime.disguise.dates import WEEK_SECONDS, midnight
from openrca_inspect.runtime.disguise.files import Twin
from openrca_inspect.runtime.disguise.text import TextMask
from openrca_inspect.runtime.tables.csv_reader import CsvReader

# Such as a container's start time, which would give the old date away.
_HOLDS_A_TIME = (
    r"(?i)(start|end|boot|save|login|completion|creat\w*?)[ _.-]?time|time[ _.-]?(stamp|seconds)"
    r"|last[ _]?seen|created"
)
_OLDEST_SECONDS, _NEWEST_SECONDS = 1000 * 86400, 3 * 86400
# A Unix time from 1973 to 5138 has a size that only one unit explains.
_UNIT_LIMITS = np.array([10**8, 10**11, 10**14, 10**17])
_UNITS_PER_SECOND = np.array([0, 1, 10**3, 10**6, 10**9])


def disguised_blocks(reader: CsvReader, mask: TextMask, twin: Twin) -> Iterator[pa.Buffer]:
    """The CSV file, header first."""
    reader.require([twin.time_column, *twin.kpi_and_value])
    yield _lines([_quoted(pa.array([mask.text(name)])) for name in reader.names])
    for rows in reader.texts(reader.names):
        yield _lines([_column(rows, name, mask, twin) for name in reader.names])


def _column(rows: pa.RecordBatch, name: str, mask: TextMask, twin: Twin) -> pa.Array:
    cells = rows[name]
    if name == twin.time_column and (moved := _move_whole_times(cells, twin.weeks)) is not None:
        return moved
    if name in twin.kpi_and_value[1:]:
        kpis = rows[twin.kpi_and_value[0]].dictionary_encode()
        is_time = pc.match_substring_regex(kpis.dictionary, _HOLDS_A_TIME).take(kpis.indices)
        moved = _move_each(cells.filter(is_time), twin, only_recent=True)
        return _quoted(pc.replace_with_mask(cells, is_time, moved))
    if name in twin.numbers:
        holds_times = re.search(_HOLDS_A_TIME, name)
        return _quoted(_move_each(cells, twin, only_recent=True) if holds_times else cells)
    distinct = cells.dictionary_encode()
    if name == twin.time_column:
        values = _move_each(distinct.dictionary, twin, only_recent=False, mask=mask)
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


def _move_each(
    cells: pa.Array, twin: Twin, only_recent: bool, mask: TextMask | None = None
) -> pa.Array:
    day = midnight(twin.date)

    def move(cell: str) -> str:
        try:
            time = Decimal(cell)
            unit = int(_UNITS_PER_SECOND[sum(time >= int(limit) for limit in _UNIT_LIMITS)])
        except InvalidOperation:
            return mask.text(cell) if mask else cell
        if not unit or time >= 10**20:
            return cell
        if only_recent and not -_OLDEST_SECONDS <= time / unit - day <= _NEWEST_SECONDS:
            return cell
        return f"{time + twin.weeks * WEEK_SECONDS * unit:f}"

    return pa.array(map(move, cells.tolist()), pa.string())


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
