"""A column of times as nanoseconds: `read_times` for a whole file, at the speed of Arrow."""

import re
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from openrca_inspect.incidents.importing.intake import LATEST
from openrca_inspect.incidents.importing.options import Options, Unreadable
from openrca_inspect.runtime.times import (
    COARSE_SPELLINGS,
    SPELLINGS,
    UNIT_BOUNDS,
    UNIX_TIME,
    UnknownZone,
    read_times,
    westernised,
)

_SECOND = 10**9
_TEXT = (
    r"^(?P<hour>[^:]*\d):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d)"
    r"(?:[.,](?P<fraction>\d{1,9})\d*)?)?(?P<rest>(?:\D.*)?)$"
)
_ISO = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[+-][\d:]+)?$"
# 202603021400 would be a time in 1976, as Unix milliseconds.
_LENGTH_OF_DATE_AND_MINUTE = 12
_EXPONENT = re.compile(r"\d[.,](\d*)[eE]\+?\d\d?")
_YEAR_LAST = re.compile(r"(?<![\d/.-])(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
# Text that means the same instant in both of these names its own zone.
_PROBES = ZoneInfo("Etc/GMT+7"), ZoneInfo("Etc/GMT-7")


class Clock:
    """Reads one file's times. What is no time is 0."""

    def __init__(self, options: Options) -> None:
        self._zone = ZoneInfo(options.timezone) if options.timezone else None
        self._order = options.date_order
        self._hours: dict[str, tuple[int, int]] = {}

    def read(self, cells: pa.Array) -> NDArray[np.int64]:
        cells = pc.utf8_trim_whitespace(cells.fill_null(""))
        times = _unix(cells)
        is_doubtful = np.array(pc.equal(pc.binary_length(cells), _LENGTH_OF_DATE_AND_MINUTE))
        rest = np.flatnonzero((times == 0) | is_doubtful)
        if len(rest):
            text = _respelt(cells.take(rest))
            times[rest] = np.maximum(_unix(_written_out(text)), self._text(text))
        return times

    def _text(self, cells: pa.Array) -> NDArray[np.int64]:
        """Dates are read slowly, so each hour is read once and its minutes are added."""
        parts = pc.extract_regex(cells, _TEXT)
        hour, minute, second, fraction, rest = parts.flatten()
        hours = pc.binary_join_element_wise(hour, rest, ":00:00").fill_null("").dictionary_encode()
        texts = hours.dictionary.to_pylist()
        self._order = self._order or _order_of(texts)
        _, firsts = np.unique(hours.indices.to_numpy(), return_index=True)
        for text, example in zip(texts, cells.take(firsts).to_pylist(), strict=True):
            if text not in self._hours:
                self._hours[text] = self._readings(text, example)
        early, late = np.array([self._hours[text] for text in texts])[hours.indices.to_numpy()].T
        within = (_integers(minute) * 60 + _integers(second)) * _SECOND + _fraction(fraction)
        if len(twice := np.flatnonzero(early != late)):
            # In a file that runs forward, the repeated hour shows as one step back.
            steps_back = np.flatnonzero(np.diff((early + within)[twice]) < 0)
            if len(steps_back) != 1 or (np.diff(early[early > 0]) < 0).any():
                raise Unreadable(
                    f"The clocks of {self._zone} change at {cells[twice[0]].as_py()!r}. Export it "
                    "in UTC, or give --timezone a fixed zone, such as Etc/GMT+5 for UTC-5."
                )
            early[twice[steps_back[0] + 1 :]] = late[twice[steps_back[0] + 1 :]]
        return np.where(early > 0, early + within, 0)

    def _readings(self, hour: str, example: str) -> tuple[int, int]:
        text = _YEAR_LAST.sub(self._year_first, hour)
        try:
            found = _timestamps(text, self._zone or _PROBES[0])
        except UnknownZone as error:
            problem = f"is not what {self._zone} calls its time" if self._zone else "is no offset"
            raise Unreadable(
                f"Its times, such as {example!r}, are in {error.name}, which {problem}. Give "
                "their zone with --timezone, such as Europe/Paris for CET. If that zone does not "
                "go by these letters, remove them from the file or write the offset instead."
            ) from None
        if not self._zone and found != _timestamps(text, _PROBES[1]):
            raise Unreadable(
                f"Its times, such as {example!r}, name no zone. Give theirs with --timezone, such "
                "as UTC or Europe/Paris."
            )
        if not found or not 0 < found[0] < LATEST / _SECOND:
            return 0, 0
        return int(found[0]) * _SECOND, int(found[-1]) * _SECOND

    def _year_first(self, date: re.Match[str]) -> str:
        first, _, second, year = date.groups()
        if self._order == "ymd" and len(year) == 2:
            return f"20{first}-{second}-{year}"
        if self._order in (None, "ymd") and int(first) != int(second):
            raise Unreadable(
                f"The date {date[0]!r} could be day first or month first. Say which with "
                "--date-order dmy or mdy."
            )
        day, month = (first, second) if self._order == "dmy" else (second, first)
        return f"{year if len(year) == 4 else '20' + year}-{month:0>2}-{day:0>2}"


def _timestamps(text: str, zone: ZoneInfo) -> list[float]:
    return [time.timestamp() for time in read_times(text, zone)]


def _respelt(cells: pa.Array) -> pa.Array:
    if pc.match_substring_regex(cells, _ISO).false_count == 0:
        return cells
    if pc.string_is_ascii(cells).false_count:
        cells = pa.array(map(westernised, cells.to_pylist()), pa.string())
    for pattern, replacement in (*SPELLINGS, *COARSE_SPELLINGS):
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def _order_of(texts: list[str]) -> str | None:
    for date in filter(None, map(_YEAR_LAST.search, texts)):
        if int(date[3]) > 12:
            return "mdy"
        if int(date[1]) > 12 or date[2] == ".":
            return "dmy"
    return None


def _written_out(cells: pa.Array) -> pa.Array:
    """Unix times such as 1.661140279e9."""
    if _all_have_clocks(cells):
        return cells
    if not pc.any(pc.match_substring_regex(cells, f"^{_EXPONENT.pattern}$")).as_py():
        return cells
    found = [_EXPONENT.fullmatch(cell) for cell in cells.to_pylist()]
    if max((len(match[1]) for match in found if match), default=9) < 7:
        raise Unreadable(
            f"A spreadsheet has rounded its times, as in {next(filter(None, found))[0]!r}. Import "
            "the file as it was exported, or name another column with --column time=NAME."
        )
    full = [match and f"{float(match[0].replace(',', '.')):.6f}" for match in found]
    return pc.coalesce(pa.array(full, pa.string()), cells)


def _unix(cells: pa.Array) -> NDArray[np.int64]:
    """In whole numbers, since a float would move a nanosecond time across a millisecond."""
    if _all_have_clocks(cells):
        return np.zeros(len(cells), np.int64)
    digits, fraction = pc.extract_regex(cells, UNIX_TIME).flatten()
    whole = _integers(digits)
    per_unit = 1000 ** (3 - np.searchsorted(UNIT_BOUNDS, whole, "right"))
    times = whole * per_unit + _fraction(fraction) // (_SECOND // per_unit)
    return np.where(whole < LATEST // per_unit, times, 0)


def _all_have_clocks(cells: pa.Array) -> bool:
    """Then none is a Unix time, and this is far quicker to tell."""
    return bool(pc.match_substring(cells, ":").false_count == 0)


def _integers(digits: pa.Array) -> NDArray[np.int64]:
    return np.array(pc.utf8_lpad(digits.fill_null(""), 1, "0").cast(pa.int64()))


def _fraction(digits: pa.Array) -> NDArray[np.int64]:
    return _integers(pc.utf8_rpad(digits, 9, "0"))
