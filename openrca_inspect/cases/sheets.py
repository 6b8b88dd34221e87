"""Reading a small CSV file as people and spreadsheets save it."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import SMALL_FILE_BYTES, read_small_file
from openrca_inspect.runtime.tables.csv_header import Header, possible_headers, read_head

MAX_ROWS = 100_000
_MAX_CELLS = 5_000_000


@dataclass(frozen=True)
class Row:
    """A row's cells by column, and where it stands for error messages."""

    path: Path
    number: int
    """0-based, counting neither the header nor the empty rows that were skipped."""
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells[column]

    @property
    def place(self) -> str:
        return f"{self.path}, row {self.number} (line {self.line})"

    def error(self, problem: str) -> OpenRCAError:
        return OpenRCAError(f"{self.place}: {problem}")


def read_rows(
    path: Path, columns: Sequence[str], *, verbatim: str | None = None, content: bytes | None = None
) -> list[Row]:
    """The rows below the header that names all of `columns`, in any order and letter case.

    Args:
        path: The file.
        columns: The columns that it must have. The rows hold its others too.
        verbatim: A column of a model's text. Its cells keep their white space and line ends, and
            empty rows are kept too, since one may be an empty reply.
        content: The file's bytes, if they have been read.
    """
    file = io.BytesIO(read_small_file(path) if content is None else content)
    # The limit is the process's, and the default is shorter than some replies.
    csv.field_size_limit(max(csv.field_size_limit(), SMALL_FILE_BYTES))
    try:
        lines = io.TextIOWrapper(file, "utf-8-sig", newline="" if verbatim else None)
        rows = _rows(path, lines, columns, verbatim)
    except UnicodeDecodeError:
        raise OpenRCAError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    if not rows:
        raise OpenRCAError(f"{path} has no rows below its header. Restore the whole file.")
    return rows


def _rows(path: Path, lines: TextIO, columns: Sequence[str], verbatim: str | None) -> list[Row]:
    found = _header_with(columns, path, read_head(lines))
    header = found.names
    header_line = found.last_line
    separator = found.separator
    lines.seek(0)
    for _ in range(header_line):
        lines.readline()
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    kept_at = header.index(verbatim) if verbatim else None
    empty = dict.fromkeys(header, "")
    most_rows = min(MAX_ROWS, _MAX_CELLS // len(empty))
    rows: list[Row] = []
    lines_read = 0
    try:
        for raw in reader:
            if (raw and "".join(raw).strip()) or (verbatim and len(rows) < most_rows):
                cells = (cell if at == kept_at else cell.strip() for at, cell in enumerate(raw))
                by_column = empty | dict(zip(header, cells, strict=False))
                row = Row(path, len(rows), header_line + lines_read + 1, by_column)
                if any(cells):
                    raise row.error(
                        f"it has {len(raw)} cells and the header has {len(header)}. "
                        f"Put quotes around any cell that holds {separator!r}."
                    )
                if len(rows) == most_rows:
                    raise row.error(f"the file has over {most_rows:,} rows. Is it the right one?")
                rows.append(row)
            lines_read = reader.line_num
    except csv.Error as error:
        problem = f"it is not valid CSV ({error}). Check that its quotes are paired."
        raise Row(path, len(rows), header_line + lines_read + 1, {}).error(problem) from None
    return rows


def _header_with(columns: Sequence[str], path: Path, head: str) -> Header:
    missing = list(columns)
    for header in possible_headers(head):
        names = [_column_name(name) for name in header.names]
        absent = [column for column in columns if column not in names]
        if not absent:
            if repeated := [column for column in columns if names.count(column) > 1]:
                raise OpenRCAError(f"{path} has two {repeated[0]} columns. Remove one.")
            return replace(header, names=names)
        missing = min(missing, absent, key=len)
    raise OpenRCAError(
        f"{path} has no {' or '.join(missing)} column. Its header must name "
        f"{', '.join(columns)}, separated by commas, semicolons or tabs."
    )


def _column_name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", cell.casefold())
