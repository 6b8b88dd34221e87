"""Times as a file holds them and as a model gives them, in microseconds since 1970."""

import numbers
import re
from datetime import date, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from openrca_inspect.runtime.times import read_dates

# A Unix time from 1973 to 5138 has a size that only one unit explains.
_UNIT_LIMITS = np.array([0, 1e11, 1e14, 1e17, 1e20])
_MICROSECONDS_PER_UNIT = np.array([np.nan, 1e6, 1e3, 1, 1e-3, np.nan])
_CLOCK_ALONE = re.compile(
    r"\s*\d{1,2}((:\d\d){1,2}|(?=\s*[ap]m))(\s*[ap]m)?\s*(?P<zone>Z|UTC\S*|[+-][\d:]+)?\s*", re.I
)
_WHOLE_HOUR = re.compile(r"(?<![\d:.])(\d{1,2})(?=\s*[ap]m\b)", re.I)
_ZONE_AT_END = re.compile(r":\d\d(?:\.\d+)?(?:\s*[ap]m)?\s*(Z|UTC\S*|[+-][\d:]+)\s*$", re.I)
_END_OF_DAY = re.compile(r"(?<![\d:])24(?=:00(:00)?(?![\d:]))")


def to_microseconds(unix_times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each time, in whichever unit from seconds to nanoseconds. NaN where it is no time."""
    factors = _MICROSECONDS_PER_UNIT[np.searchsorted(_UNIT_LIMITS, unix_times, "right")]
    return np.asarray(np.rint(unix_times * factors))


def read_window(start: Any, end: Any, zone: ZoneInfo) -> tuple[float, float]:
    """The window's bounds, which are infinite where none is given."""
    first = -np.inf if start is None else _microseconds(start, zone)
    if start is not None and isinstance(end, str) and (clock := _CLOCK_ALONE.fullmatch(end)):
        # It is on the same clock as a start that is typed with a zone.
        typed = isinstance(start, str) and not clock["zone"] and _ZONE_AT_END.search(start)
        text, day = f"{end} {typed[1] if typed else ''}", as_datetime(first, zone).date()
        days = (day + timedelta(n) for n in (-1, 0, 1, 2))
        ends = (time for near in days for time in _read_text(f"{near} {text}", zone))
        end = next((time for time in ends if time.timestamp() * 1e6 > first), end)
    last = np.inf if end is None else _microseconds(end, zone)
    if last <= first:
        raise ValueError(
            f"end ({end}) must be after start ({start}), and is not itself in the window. A window "
            "that ends at midnight ends on the next date."
        )
    return first, last


def as_datetime(microseconds: float, zone: ZoneInfo) -> datetime:
    return datetime.fromtimestamp(microseconds / 1e6, zone)


def _microseconds(given: Any, zone: ZoneInfo) -> float:
    if isinstance(given, np.datetime64):
        given = given.astype("datetime64[us]").item()
    if isinstance(given, str) and re.fullmatch(r"\d{9,}(\.\d*)?", given):
        given = float(given)
    if isinstance(given, numbers.Real):
        found = to_microseconds(np.array([float(given)]))
        readings = found[~np.isnan(found)].tolist()
    elif isinstance(given, datetime) and given.tzinfo:
        readings = [round(given.timestamp() * 1e6)]
    else:
        times = _read_text(str(given), zone) if isinstance(given, str | date) else []
        readings = [round(time.timestamp() * 1e6) for time in times]
    if len(readings) == 2:
        either = " or ".join(
            f"'{as_datetime(at, zone).isoformat(' ', 'minutes')}'" for at in readings
        )
        raise ValueError(f"Cannot read {given!r} as one time. Write {either}.")
    if not readings or not 1 < as_datetime(readings[0], zone).year < 9999:
        raise ValueError(f"Cannot read {given!r} as one time. Write 'YYYY-MM-DD HH:MM' in {zone}.")
    return float(readings[0])


def _clock_without_colon(text: str) -> str:
    """That of "20120131T1330" or "2012-01-31 13h30". A date alone means its midnight."""
    try:
        return f"{parser.parse(text.replace('_', '-'), ignoretz=True):%H:%M:%S}"
    except (ValueError, OverflowError):
        return "00:00"


def _read_text(text: str, zone: ZoneInfo) -> list[datetime]:
    text, days_later = _END_OF_DAY.subn("00", _WHOLE_HOUR.sub(r"\1:00", text.strip()), count=1)
    times = read_dates(text, zone)
    if not times and ":" not in text:
        times = read_dates(f"{text} {_clock_without_colon(text)}", zone)
    # Only for a time that the clock skips is the earlier reading folded. The later one is meant.
    if len(times) == 2 and times[0].fold:
        times = times[1:]
    return [time + timedelta(1) for time in times] if days_later else times
