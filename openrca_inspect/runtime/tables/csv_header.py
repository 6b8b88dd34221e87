"""The one finder of a CSV file's header, for telemetry, exports and labels alike.

It offers each of the first rows, split at each separator. The caller takes the one that it needs:
the first, the first with certain columns, or the one that names a time.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

SEPARATORS = ",;\t|"
_MOST_FILLED_LINES = 50
_LONGEST_LINE = 2**20
_LONGEST_HEAD = 2**23
_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    first_line: int
    last_line: int
    """Both count from 1. They differ if a name in quotes has a line break."""
    end: int
    """How many characters of the file come before the line end that closes it."""


def read_head(file: TextIO) -> str:
    """The lines among which a header is looked for."""
    head = ""
    filled = 0
    while filled < _MOST_FILLED_LINES and len(head) < _LONGEST_HEAD:
        line = file.readline(_LONGEST_LINE)
        if not line:
            break
        head += line
        if not line.isspace():
            filled += 1
    return head


def possible_headers(
    head: str, separators: str = SEPARATORS, *, trim: bool = True
) -> Iterator[Header]:
    """Each row that is not blank, from the top, as each separator would split it.

    Args:
        head: What `read_head` gave.
        separators: Those to try, likeliest first.
        trim: Whether the space around a name is left out. pandas keeps it.
    """
    for number, line in enumerate(_LINE.finditer(head), start=1):
        if not line[1].strip():
            continue
        for separator in separators:
            # Where quotes do not pair up, the row ends with its line.
            whole_row = _row_pattern(separator).match(head, line.start())
            row = whole_row[0] if whole_row else line[1]
            last_line = number + len(re.findall(r"\r\n?|\n", row))
            names = _split(row, separator, trim)
            yield Header(names, separator, number, last_line, line.start() + len(row))


def _row_pattern(separator: str) -> re.Pattern[str]:
    between = re.escape(separator)
    # Possessive, so that a failed match costs one pass.
    field = rf'(?:"[^"]*+(?:""[^"]*+)*+"|(?!")[^{between}\r\n]*+)'
    return re.compile(rf"{field}(?:{between}{field})*+(?![^\r\n])")


def _split(row: str, separator: str, trim: bool) -> list[str]:
    try:
        names = next(csv.reader([row], delimiter=separator, skipinitialspace=trim))
    except csv.Error:
        # A name is too long for the module, so this is hardly a header.
        names = [row]
    return [name.strip() for name in names] if trim else names
