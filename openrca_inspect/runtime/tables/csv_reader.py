"""The one reader of telemetry CSV: pieces of text in bounded memory, and a note of the defects."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.tables.csv_blocks import Read, read_blocks, read_header
from openrca_inspect.runtime.tables.csv_header import Header
from openrca_inspect.runtime.tables.instants import to_microseconds

_EXAMPLES = 3
_EXAMPLE_LENGTH = 200
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"


class CsvReader:
    """One pass over one file. Without a `header`, that is its first row, split at commas."""

    def __init__(self, path: Path, header: Header | None = None) -> None:
        self.path = path
        self._header = header or read_header(path)
        self.names = self._header.names
        self._defects: dict[str, tuple[int, list[str]]] = {}

    @property
    def defects(self) -> list[str]:
        """For each kind of defect met so far, how many rows have it, and the first few."""
        return [
            f"{count:,} row(s) {kind}, such as {', '.join(examples)}"
            for kind, (count, examples) in self._defects.items()
        ]

    def require(self, columns: Iterable[str]) -> None:
        for name in columns:
            if name not in self.names or len(set(self.names)) < len(self.names):
                raise OpenRCAError(
                    f"The first line of {self.path} must name each column once, `{name}` among "
                    f"them, separated by commas. It is {','.join(self.names)[:_EXAMPLE_LENGTH]!r}."
                )

    def texts(self, columns: Iterable[str]) -> Iterator[pa.RecordBatch]:
        """The columns as they are written, in the file's order of rows."""
        try:
            with self.path.open("rb") as file:
                file.seek(self._header.end)
                yield from self.texts_from(file.read, columns)
        except OSError as error:
            raise OpenRCAError(f"Cannot read {self.path}: {error.strerror}.") from None

    def texts_from(self, read: Read, columns: Iterable[str]) -> Iterator[pa.RecordBatch]:
        """The same for a file that the caller unpacks or decodes, and has read the header of."""
        wanted = [*dict.fromkeys(columns)]
        self.require(wanted)
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._header.separator,
            newlines_in_values=True,
            invalid_row_handler=self._skip,
        )
        as_text = pyarrow.csv.ConvertOptions(
            check_utf8=False,
            include_columns=wanted,
            column_types=dict.fromkeys(wanted, pa.string()),
        )
        for block in read_blocks(self.path, self._header, read, self._note_unclosed):
            whole = pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(block) + 1, column_names=self.names
            )
            table = pyarrow.csv.read_csv(pa.BufferReader(block), whole, parsing, as_text)
            yield from filter(len, table.to_batches())

    def microseconds(self, text: pa.Array) -> pa.Array:
        """Unix times of any unit, with null for whatever is no time."""
        times = to_microseconds(_only_numbers(text).cast(pa.float64()).to_numpy(False))
        timeless = np.isnan(times)
        if timeless.any():
            self._note_cells("have no Unix time, and so are in no window", text.filter(timeless))
        return pa.array(np.nan_to_num(times).astype(np.int64), mask=timeless)

    def numerals(self, text: pa.Array, column: str | None) -> pa.Array:
        """The text, with null for whatever is no number. That is a defect of a named column."""
        numbers = _only_numbers(text)
        if numbers.null_count and column is not None:
            lost = text.filter(pc.and_(numbers.is_null(), pc.not_equal(text, "")))
            if len(lost):
                self._note_cells(f"have text in `{column}`, which is NaN instead", lost)
        return numbers

    def _note(self, kind: str, count: int, examples: list[str]) -> None:
        so_far, shown = self._defects.get(kind, (0, []))
        self._defects[kind] = so_far + count, (shown + examples)[:_EXAMPLES]

    def _note_cells(self, kind: str, cells: pa.Array) -> None:
        self._note(kind, len(cells), [_shown(cell) for cell in cells[:_EXAMPLES].tolist()])

    def _note_unclosed(self, number: int, line: str) -> None:
        kind = "have a quote that is never closed and are left out"
        self._note(kind, 1, [f"line {number}: {_shown(line)}"])

    def _skip(self, row: pyarrow.csv.InvalidRow) -> str:
        self._note(f"do not have {len(self.names)} fields and are left out", 1, [_shown(row.text)])
        return "skip"


def casts(text: pa.Array, kind: pa.DataType) -> bool:
    try:
        text.cast(kind)
    except pa.ArrowInvalid:
        return False
    return True


def _only_numbers(text: pa.Array) -> pa.Array:
    if casts(text, pa.float64()):
        return text
    trimmed = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.match_substring_regex(trimmed, _NUMBER), trimmed, None)


def _shown(text: str) -> str:
    return repr(text[:_EXAMPLE_LENGTH])
