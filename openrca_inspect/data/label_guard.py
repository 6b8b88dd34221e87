"""Recognising a stray copy of the labels among telemetry, by its name or by its start."""

import gzip
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from openrca_inspect.cases.cases import LABEL_FILES
from openrca_inspect.cases.criteria import WORDING
from openrca_inspect.cases.records import Failure
from openrca_inspect.systems.description import Table

_HEAD_BYTES = 2**16
_MEMBERS_READ = 100
_NAME = re.compile(r"(?:copy of )?(?:query|record)(?![a-z])", re.IGNORECASE)
# The header of a query.csv or record.csv, or of a file of scored predictions.
_FIRST_LINE = re.compile(
    r"scoring.points|groundtruth|^(?=.*\bcomponent\b)(?=.*\breason\b)(?=.*\bdatetime\b)"
)
_HEADERS = ({"scoring_points"}, {"groundtruth"}, {"component", "reason", "datetime"})
_CELL_BORDER = re.compile(r"[,;|\t\r\n<>]")
_TIME = re.compile(r"(?<![\d.:+-])(?:(\d{9,10})(?:\d{3})?|0?(\d{1,2}:\d\d))(?!\d)")
# A list of failures gives each one's time once or twice. Telemetry has far more times.
_TIMES_PER_FAILURE = 3
_ROW_LENGTH = 200


def sign_of_labels(path: Path, table: Table | None, failures: Sequence[Failure]) -> str | None:
    """What shows that the file holds labels. `table` describes a file of that name."""
    if _NAME.match(path.name) and (table is None or path.name.casefold() in LABEL_FILES):
        return "its name"
    for head in _heads(path):
        # Without its zero bytes, UTF-16 or UTF-32 is as good as UTF-8 for these words.
        text = head.replace(b"\0", b"").decode(errors="ignore").casefold().lstrip()
        first_line = "".join(text[:1000].splitlines()[:1])
        if _FIRST_LINE.search(first_line):
            return "its columns"
        # Below its own header, a described table of logs may say anything.
        if table is None or table.time_column.casefold() not in first_line:
            cells = {cell.strip("\"' ").replace(" ", "_") for cell in _CELL_BORDER.split(text)}
            if any(header <= cells for header in _HEADERS):
                return "its columns"
            if any(wording in text for wording in WORDING.values()):
                return "its scoring points"
        if _lists_failures(text, failures):
            return "the failures that it lists"
    return None


def _heads(path: Path) -> Iterator[bytes]:
    """The start of the file, and of what it packs. A workbook is a zip file too."""
    with path.open("rb") as file:
        yield (head := file.read(_HEAD_BYTES))
    with suppress(gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        if head.startswith(b"\x1f\x8b"):
            with gzip.open(path) as unpacked:
                yield unpacked.read(_HEAD_BYTES)
        elif head.startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                for member in archive.infolist()[:_MEMBERS_READ]:
                    with archive.open(member) as packed:
                        yield packed.read(_HEAD_BYTES)


def _lists_failures(text: str, failures: Sequence[Failure]) -> bool:
    """Whether the text's times are mostly those of failures, beside their component and reason."""
    by_time: dict[str, list[Failure]] = {}
    for failure in failures:
        time = failure.time
        for spelling in (f"{time.timestamp():.0f}", f"{time.hour}:{time:%M}"):
            by_time.setdefault(spelling, []).append(failure)
    times = [*islice(_TIME.finditer(text), _TIMES_PER_FAILURE * len(failures) + 1)]
    listed = {
        failure
        for found in times
        for nearby in [text[max(found.start() - _ROW_LENGTH, 0) : found.end() + _ROW_LENGTH]]
        for failure in by_time.get(found[1] or found[2], ())
        if failure.component.casefold() in nearby and failure.reason.casefold() in nearby
    }
    return 0 < len(times) <= _TIMES_PER_FAILURE * len(listed)
