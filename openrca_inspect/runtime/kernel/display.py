"""How the model sees NumPy's and pandas' values: with no padding, and as much as fits in a result.

pandas pads every name to the length of the longest, which doubles the size of a list of KPIs. No
option turns that off, so its `__repr__` methods are replaced, which serves `print` as well.
"""

import sys
from collections.abc import Callable, Iterable
from functools import cache, partialmethod
from typing import Any

import numpy as np
import pandas as pd

from openrca_inspect.runtime.kernel.output import MAX_BYTES

# The rest is for a footer, and for a heading that the cell prints.
_ROOM_BYTES = MAX_BYTES - 400
# A wide table loses columns until it has room for this many rows.
_ROWS_OF_A_WIDE_TABLE = 10
_ESCAPES = str.maketrans({"\t": "\\t", "\n": "\\n", "\r": "\\r"})
_OPTIONS: dict[str, Any] = {
    "expand_frame_repr": False,
    "max_columns": None,
    "max_colwidth": 200,
    # Anything longer is raw data, of which `min_rows` show the form. Up to here it was asked for.
    "max_rows": 500,
    "min_rows": 20,
    "max_seq_items": 1000,
}


def install_display() -> None:
    for name, value in _OPTIONS.items():
        pd.set_option(f"display.{name}", value)
    pd.set_option("display.float_format", _format_float)
    # In the style of NumPy 1, a number in a list is 3 and not np.int64(3).
    np.set_printoptions(
        formatter={"float_kind": _format_float, "int": str, "bool": str},
        linewidth=sys.maxsize,
        legacy="1.25",
    )
    _replace(pd.DataFrame, "__repr__", _frame_text)
    _replace(pd.Series, "__repr__", _series_text)
    for kind in (pd.Index, pd.api.extensions.ExtensionArray, pd.Categorical):
        _replace(kind, "__repr__", _sequence_text)
    for table in (pd.DataFrame, pd.Series):
        _replace(table, "to_string", _whole_text)
    to_markdown = partialmethod(pd.DataFrame.to_markdown, floatfmt=".15g")
    pd.DataFrame.to_markdown = to_markdown  # type: ignore[method-assign, assignment]


def _replace(kind: type, name: str, write: Callable[..., str | None]) -> None:
    """pandas' own method still does whatever `write` declines by returning `None`."""
    original = getattr(kind, name)

    def method(value: Any, *args: Any, **kwargs: Any) -> Any:
        text = write(value, *args, **kwargs) if value.size else None
        return original(value, *args, **kwargs) if text is None else text

    setattr(kind, name, method)


class _Table:
    """A frame as tab-separated lines. Only the cells that are asked for are put into text."""

    def __init__(self, frame: pd.DataFrame, cell_width: int | None, with_index: bool = True):
        self._frame = frame
        self._cell_width = cell_width
        self._with_index = with_index
        self._write_float = _float_writer()
        self._values_of = cache(lambda column: frame.iloc[:, column].array)

    def header(self, columns: Iterable[int | None]) -> list[str]:
        """A line for each level of the columns. `None` stands for those that are left out."""
        depth = self._frame.columns.nlevels
        labels = [
            ["..."] * depth if column is None else self._label(self._frame.columns, column)
            for column in columns
        ]
        index_names = self.index_names()
        lines = []
        for level in range(depth):
            corner = index_names if level == depth - 1 else [""] * len(index_names)
            lines.append("\t".join(corner + [label[level] for label in labels]))
        return lines

    def index_names(self) -> list[str]:
        names = self._frame.index.names if self._with_index else []
        return ["" if name is None else self._text(name) for name in names]

    def line(self, row: int, columns: Iterable[int | None]) -> str:
        label = self._label(self._frame.index, row) if self._with_index else []
        cells = ["..." if column is None else self._cell(row, column) for column in columns]
        return "\t".join(label + cells)

    def fitting_columns(self) -> tuple[list[int | None], range]:
        """Those to show, and those that are left out."""
        height, width = self._frame.shape
        half = _ROWS_OF_A_WIDE_TABLE // 2
        rows = {*range(height)[:half], *range(height)[-half:]}

        def column_text(column: int) -> str:
            label = self._label(self._frame.columns, column)
            return "\t".join(label + [self._cell(row, column) for row in rows])

        margin = self.header([None]) + [self.line(row, [None]) for row in rows]
        room = _ROOM_BYTES - sum(map(_size, margin))
        most = pd.get_option("display.max_columns") or width
        first, gap, last = _fit(width, column_text, room, most)
        columns: list[int | None] = list(range(len(first)))
        if gap:
            columns.append(None)
        columns += range(width - len(last), width)
        return columns, gap

    def fitting_lines(self, header: list[str], columns: list[int | None]) -> tuple[list[str], bool]:
        """The header and the rows to show, and whether any row is left out."""
        height = len(self._frame)
        room = _ROOM_BYTES - sum(map(_size, header))
        most = _most_shown(height, "display.max_rows")
        first, gap, last = _fit(height, lambda row: self.line(row, columns), room, most)
        note = [f"[{len(gap)} rows are left out: .iloc[{gap.start}:{gap.stop}]]"] if gap else []
        return header + first + note + last, bool(gap)

    def _cell(self, row: int, column: int) -> str:
        return self._text(self._values_of(column)[row])

    def _label(self, axis: "pd.Index[Any]", position: int) -> list[str]:
        parts = axis[position] if isinstance(axis, pd.MultiIndex) else [axis[position]]
        return [self._text(part) for part in parts]

    def _text(self, value: object) -> str:
        text = self._write_float(value) if _is_float(value) else str(value).translate(_ESCAPES)
        if self._cell_width and len(text) > self._cell_width:
            return f"{text[: self._cell_width]}..."
        return text


def _frame_text(frame: pd.DataFrame) -> str:
    table = _Table(frame, pd.get_option("display.max_colwidth"))
    columns, gap = table.fitting_columns()
    lines, lacks_rows = table.fitting_lines(table.header(columns), columns)
    if gap:
        lines.append(f"[{len(gap)} columns are left out: .iloc[:, {gap.start}:{gap.stop}]]")
    if gap or lacks_rows:
        lines.append(f"[{len(frame)} rows x {len(frame.columns)} columns]")
    return "\n".join(lines)


def _series_text(series: "pd.Series[Any]") -> str:
    table = _Table(series.to_frame(), pd.get_option("display.max_colwidth"))
    lines, lacks_rows = table.fitting_lines(_series_header(table), [0])
    facts = [] if series.name is None else [f"Name: {series.name}"]
    if lacks_rows:
        facts.append(f"Length: {len(series)}")
    facts.append(f"dtype: {series.dtype}")
    return "\n".join([*lines, ", ".join(facts)])


def _series_header(table: _Table) -> list[str]:
    names = table.index_names()
    return ["\t".join(names)] if any(names) else []


def _whole_text(
    value: "pd.DataFrame | pd.Series[Any]", *args: Any, index: bool = True, **layout: Any
) -> str | None:
    """`to_string()`, unless it is asked for a layout."""
    if args or layout:
        return None
    frame = value.to_frame() if isinstance(value, pd.Series) else value
    table = _Table(frame, cell_width=None, with_index=index)
    columns = range(len(frame.columns))
    header = _series_header(table) if isinstance(value, pd.Series) else table.header(columns)
    return "\n".join(header + [table.line(row, columns) for row in range(len(frame))])


def _sequence_text(values: Any) -> str | None:
    """An Index, or an array such as `unique()` returns."""
    if isinstance(values, pd.RangeIndex) or values.ndim != 1:
        return None
    write_float = _float_writer()

    def item_text(position: int) -> str:
        item = values[position]
        if isinstance(item, pd.Timestamp | pd.Timedelta):
            item = str(item)
        return (write_float(item) if _is_float(item) else repr(item)) + ","

    most = _most_shown(len(values), "display.max_seq_items")
    first, gap, last = _fit(len(values), item_text, _ROOM_BYTES, most)
    note = [f"[{len(gap)} items are left out: [{gap.start}:{gap.stop}]]"] if gap else []
    items = " ".join(first + note + last).removesuffix(",")
    facts = f"dtype='{values.dtype}', length={len(values)}"
    if isinstance(values, pd.MultiIndex):
        facts += f", names={list(values.names)}"
    elif isinstance(values, pd.Index) and values.name is not None:
        facts += f", name={values.name!r}"
    return f"{type(values).__name__}([{items}], {facts})"


def _most_shown(count: int, option: str) -> int:
    limit: int | None = pd.get_option(option)
    if not limit or count <= limit:
        return count
    return min(limit, pd.get_option("display.min_rows") or limit)


def _fit(
    count: int, text_of: Callable[[int], str], room: int, most: int
) -> tuple[list[str], range, list[str]]:
    """Take items from the start and the end in turn, while there is room, and one in any case.

    Returns the texts of the first, the positions that are left out, and the texts of the last.
    """
    first: list[str] = []
    last: list[str] = []
    while len(first) + len(last) < min(count, most):
        from_start = len(first) == len(last)
        text = text_of(len(first) if from_start else count - 1 - len(last))
        room -= _size(text)
        if room < 0 and first:
            break
        (first if from_start else last).append(text)
    return first, range(len(first), count - len(last)), last[::-1]


def _size(text: str) -> int:
    """Its bytes, with the separator that follows it."""
    return len(text.encode(errors="backslashreplace")) + 1


def _is_float(value: object) -> bool:
    return isinstance(value, float | np.floating)


def _float_writer() -> Callable[[Any], str]:
    """A cell may have set a format of its own."""
    write = pd.get_option("display.float_format") or _format_float
    return lambda number: "NaN" if np.isnan(number) else write(number)


def _format_float(number: Any) -> str:
    """Seven digits, but all of a number that may be a Unix time: 1.614836e+09 spans 17 minutes."""
    return f"{number:.7}" if abs(number) < 1e6 else f"{number:.16}"
