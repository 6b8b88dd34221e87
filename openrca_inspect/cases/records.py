"""record.csv: the failures behind the questions."""

import re
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo

from openrca_inspect.cases.criteria import TIME_FORMAT
from openrca_inspect.cases.sheets import Row, read_rows
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import read_small_file
from openrca_inspect.runtime.times import UnknownZone, read_times
from openrca_inspect.systems.candidates import Candidates
from openrca_inspect.systems.description import DAY_FORMAT, name_problem

RECORD_COLUMNS = ("level", "component", "reason", "timestamp", "datetime")
# An optional column, which `openrca synth` writes with its default realism.
HARDNESS, MAX_HARDNESS = "hardness", 100
WINDOW = timedelta(minutes=30)

# More than any time that can be read, and little enough to quote.
_LONGEST_TIME = 120
_MILLISECONDS = re.compile(r"(\d{10})\d{3}")
# Whole seconds, perhaps with a spreadsheet's digit groups and zero decimals.
_EXACT_SECONDS = re.compile(r"(\d{9,10}|\d{1,3}(?:\D\d{3}){2,3})(?:[.,]0+)?")
# A spreadsheet rounds a long number to this form, which loses the time.
_ROUNDED_SECONDS = re.compile(r"\d(?:[.,]\d+)?[eE]\+?0?9")
_HARDNESS = re.compile(r"(\d{1,3})(?:[.,]0+)?")


@dataclass(frozen=True)
class Failure:
    """One injected fault. `time` is in the system's zone."""

    level: str
    component: str
    reason: str
    time: datetime
    place: str = field(default="", compare=False)
    """Its file, row and line, for messages."""
    hardness: int | None = field(default=None, compare=False)
    """How well a generated fault is hidden, from 0 to 100."""

    @property
    def window_start(self) -> datetime:
        """The start of the half hour that a question about this failure covers."""
        return self.time.replace(minute=self.time.minute // 30 * 30, second=0, microsecond=0)

    @property
    def day(self) -> str:
        return self.time.strftime(DAY_FORMAT)


def read_failures(path: Path, zone: ZoneInfo) -> list[Failure]:
    """The failures of a record.csv. It is parsed once, however many parts of a run ask."""
    return [*_parse(path, read_small_file(path), zone)]


def recorded_candidates(path: Path) -> Candidates:
    """The components and reasons that a record.csv names, for a draft of a description."""
    rows = read_rows(path, ("component", "reason"))
    components = {}
    for row in rows:
        components[row["component"]] = row.cells.get("level", "").casefold() or "component"
    return Candidates(components, frozenset(row["reason"] for row in rows))


@lru_cache(maxsize=16)
def _parse(path: Path, content: bytes, zone: ZoneInfo) -> list[Failure]:
    header = read_rows(path, ("component", "reason"), content=content)[0].cells
    if not header.keys() & {"timestamp", "datetime"}:
        raise OpenRCAError(f"{path} has no timestamp or datetime column. Add one of the two.")
    # Again, so that an optional column that is there twice is refused.
    rows = read_rows(path, [name for name in RECORD_COLUMNS if name in header], content=content)
    absent = dict.fromkeys(RECORD_COLUMNS, "")
    return [_failure(replace(row, cells=absent | row.cells), zone) for row in rows]


def _failure(row: Row, zone: ZoneInfo) -> Failure:
    for column in ("component", "reason"):
        if problem := name_problem(row[column]):
            raise row.error(f"the {column} {problem}")
    labels = row["level"], row["component"], row["reason"], _time(row, zone)
    return Failure(*labels, row.place, _hardness(row))


def _hardness(row: Row) -> int | None:
    """Users' records may have any further columns, so one of this name can mean something else."""
    whole = _HARDNESS.fullmatch(row.cells.get(HARDNESS, ""))
    return int(whole[1]) if whole and int(whole[1]) <= MAX_HARDNESS else None


def _time(row: Row, zone: ZoneInfo) -> datetime:
    """The timestamp, checked against the datetime, which stands in if the timestamp is lost."""
    stamp, written = row["timestamp"][:_LONGEST_TIME], row["datetime"][:_LONGEST_TIME]
    exact = _EXACT_SECONDS.fullmatch(stamp) or _MILLISECONDS.fullmatch(stamp)
    try:
        readings = read_times(written, zone)
    except UnknownZone as error:
        if not exact:
            raise row.error(f"the datetime is {written!r}, and {error}") from None
        readings = []
    if exact:
        time = datetime.fromtimestamp(int(re.sub(r"\D", "", exact[1])), zone)
        # Spreadsheets drop the seconds from a datetime.
        if readings and all(abs(time.timestamp() - read.timestamp()) >= 60 for read in readings):
            raise row.error(
                f"the timestamp {stamp} is {time:{TIME_FORMAT}} in {zone}, but the datetime is "
                f"{written!r}. Correct one of them."
            )
        return time
    if stamp and not _ROUNDED_SECONDS.fullmatch(stamp):
        raise row.error(f"the timestamp {stamp!r} is not whole Unix seconds, such as 1614841020.")
    if len(readings) != 1:
        problem = "could be month first or day first" if readings else f"is not a time in {zone}"
        if len(set(readings)) == 1:
            raise row.error(
                f"the clocks of {zone} change at {written!r}. Give the timestamp, or add the "
                f"offset, as in {readings[-1]:{TIME_FORMAT}%z}."
            )
        raise row.error(
            f"the timestamp {stamp!r} is empty or was rounded by a spreadsheet, and the datetime "
            f"{written!r} {problem}. Write the datetime as YYYY-MM-DD HH:MM:SS, with an "
            "offset such as -08:00 if it is in another zone."
        )
    return readings[0]
