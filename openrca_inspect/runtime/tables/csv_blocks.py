"""Cutting a CSV file into blocks of whole rows, so that an unclosed quote costs only its line.

A value may span lines if its row is valid CSV with as many fields as the header. Any other line
that ends inside quotes is left out, where a CSV parser would swallow the lines after it.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.tables.csv_header import Header, possible_headers, read_head

BLOCK_BYTES = 4 * 2**20
"""Also the longest row that is sure to be read."""
_QUOTE, _CR, _LF = b'"\r\n'

Read = Callable[[int], bytes]
"""Gives the next bytes of a file: as many as are asked for or more, unless the file ends."""


def read_header(path: Path) -> Header:
    """That of a telemetry file: its first row that is not blank. Its `end` counts bytes."""
    try:
        # Latin-1 has one character for each byte, and UTF-8 hides no comma or quote in others.
        with path.open(encoding="latin-1", newline="") as file:
            head = read_head(file)
    except OSError as error:
        raise OpenRCAError(f"Cannot read {path}: {error.strerror}.") from None
    text = head.removeprefix(codecs.BOM_UTF8.decode("latin-1"))
    header = next(possible_headers(text, ",", trim=False), None)
    if header is None:
        return Header([], ",", 0, 0, 0)
    names = [_decode(name.encode("latin-1")) for name in header.names]
    return replace(header, names=names, end=header.end + len(head) - len(text))


def read_blocks(
    path: Path, header: Header, read: Read, on_unclosed: Callable[[int, str], object]
) -> Iterator[bytes]:
    """The rows below the header, as valid UTF-8.

    Args:
        path: The file, for messages.
        header: Its header.
        read: Reads on from the header's end.
        on_unclosed: Takes each line that is left out, with its number.
    """
    sound_row = _sound_row(header)
    first_line = header.last_line
    left_over = b""
    is_last = False
    while not is_last:
        # A block starts with the line end above it, so never with a byte order mark.
        text = left_over + read(max(2 * BLOCK_BYTES - len(left_over), 0))
        is_last = len(text) < 2 * BLOCK_BYTES
        if is_last:
            text += b"\n"
        starts = _line_starts(text)
        lines = len(starts) - 1
        kept = []
        kept_from = 0
        checked_until = 0
        for line in _doubtful_lines(text, starts, header.separator):
            start = starts[line]
            if start < checked_until:
                continue
            row = sound_row.match(text, start, starts[-1])
            if row:
                checked_until = row.end()
            elif start > BLOCK_BYTES and not is_last:
                # Its quote may close in the next block.
                lines = line
                break
            else:
                kept.append(text[kept_from:start])
                kept_from = starts[line + 1]
                on_unclosed(first_line + line, _decode(text[start:kept_from].rstrip(b"\r\n")))
        if lines < 2 and not is_last:
            raise OpenRCAError(
                f"Line {first_line + 1:,} of {path} is over {BLOCK_BYTES >> 20} MB long. "
                "Shorten or remove it."
            )
        block = b"".join([*kept, text[kept_from : starts[lines]]])
        yield block if block.isascii() else _decode(block).encode()
        left_over = text[starts[lines] - 1 :]
        first_line += lines - 1


def _sound_row(header: Header) -> re.Pattern[bytes]:
    """Matches valid CSV that is as wide as the header, or one line that closes all its quotes."""
    between = re.escape(header.separator).encode()
    # Possessive, so that a failed match costs one pass.
    bare = rb'(?!")[^%b\r\n]*+' % between
    field = rb'(?:"[^"]*+(?:""[^"]*+)*+"|%b)' % bare
    within_line = rb'(?:"(?:[^"\r\n]++|"")*+"[^%b\r\n]*+|%b)' % (between, bare)
    further_fields = max(len(header.names) - 1, 0)
    whole_row = rb"%b(?:%b%b){%d}+[\r\n]" % (field, between, field, further_fields)
    closed_line = rb"%b(?:%b%b)*+[\r\n]" % (within_line, between, within_line)
    return re.compile(rb"%b|%b" % (whole_row, closed_line))


def _line_starts(text: bytes) -> NDArray[np.intp]:
    """Where each whole line starts, and then where the last one ends."""
    codes = np.frombuffer(text, np.uint8)
    is_end = codes == _LF
    if _CR in text:
        is_end[:-1] |= (codes[:-1] == _CR) & ~is_end[1:]
    return np.append(0, np.flatnonzero(is_end) + 1)


def _doubtful_lines(text: bytes, starts: NDArray[np.intp], separator: str) -> list[int]:
    """Those whose quotes do not plainly pair up. Matching every line would be 4 times slower."""
    if _QUOTE not in text:
        return []
    codes = np.frombuffer(text, np.uint8, starts[-1])
    quotes = np.flatnonzero(codes == _QUOTE)
    counts = np.diff(np.searchsorted(quotes, starts))
    is_doubtful = counts % 2 == 1
    opening = quotes[np.repeat(~is_doubtful, counts)][::2]
    may_precede_opening = np.isin(np.arange(256), [ord(separator), _QUOTE, _CR, _LF])
    misplaced = opening[~may_precede_opening[codes[opening - 1]]]
    is_doubtful[np.searchsorted(starts, misplaced, "right") - 1] = True
    return [*map(int, np.flatnonzero(is_doubtful))]


def _decode(text: bytes) -> str:
    return text.decode(errors="backslashreplace")
