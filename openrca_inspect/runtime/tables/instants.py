"""A file's Unix times, and a window as a person or a model gives it, in microseconds since 1970."""

import numbers
import re
from datetime import date, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from openrca_inspect.runtime.times import UNIT_BOUNDS, UnknownZone, read_times, zone_named_in

# A Unix time from 1973 to 5138 has a size that only one unit explains.
_UNIT_LIMITS = np.array([0, *UNIT_BOUNDS, 1e20], np.float64)
_MICROSECONDS_PER_UNIT = np.array([np.nan, 1e6, 1e3, 1, 1e-3, np.nan])
_STARTS_WITH_CLOCK = re.compile(r"\s*\d{1,2}([:h]\d\d|\s*[ap]m)", re.IGNORECASE)
_END_OF_DAY = re.compile(r"(?<![\d:])24(?=:00(:00)?(?![\d:]))")


def to_microseconds(unix_times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each time, in whichever unit from seconds to nanoseconds. NaN where it is no time."""
    factors = _MICROSECONDS_PER_UNIT[np.searchsorted(_UNIT_LIMITS, unix_times, "right")]
    return np.asarray(np.rint(unix_times * factors))


def read_window(start: Any, end: Any, zone: ZoneInfo) -> tuple[float, float]:
    """The window's bounds, which are infinite where none is given."""
    first = -np.inf if start is None else _microseconds(start, zone)
    if start is not None and isinstance(end, str) and _STARTS_WITH_CLOCK.match(end):
        # It is on the same clock as a start that is typed with a zone.
        clock_zone = zone_named_in(start, zone) if isinstance(start, str) else zone
        end = _next_time_of_day(end, first, clock_zone) or end
    last = np.inf if end is None else _microseconds(end, zone)
    if last <= first:
        raise ValueError(
            f"end ({end}) must be after start ({start}), and is not itself in the window. A window "
            "that ends at midnight ends on the next date."
        )
    return first, last


def as_datetime(microseconds: float, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(microseconds / 1e6, zone)


def _next_time_of_day(clock: str, after: float, zone: tzinfo) -> datetime | None:
    """When a clock first shows that time after the instant. None if it is no time of day alone."""
    day = as_datetime(after, zone).date()
    unknown = None
    for days_later in (-1, 0, 1, 2):
        try:
            times = _read_bound(f"{day + timedelta(days_later)} {clock}", zone)
        except UnknownZone as error:
            # The letters may be right on the next day, if the clocks change in between.
            unknown = error
            continue
        for time in times:
            if time.timestamp() * 1e6 > after:
                return time
    if unknown:
        raise ValueError(f"Cannot read {clock!r}: {unknown}")
    return None


def _microseconds(given: Any, zone: ZoneInfo) -> float:
    if isinstance(given, np.datetime64):
        given = given.astype("datetime64[us]").item()
    try:
        times = _readings(given, zone)
    except UnknownZone as error:
        raise ValueError(f"Cannot read {given!r}: {error}") from None
    if len(times) == 2:
        either = " or ".join(f"'{time.isoformat(' ', 'minutes')}'" for time in times)
        raise ValueError(f"Cannot read {given!r} as one time. Write {either}.")
    if not times or not 1 < times[0].year < 9999:
        raise ValueError(f"Cannot read {given!r} as one time. Write 'YYYY-MM-DD HH:MM' in {zone}.")
    return float(round(times[0].timestamp() * 1e6))


def _readings(given: Any, zone: ZoneInfo) -> list[datetime]:
    if isinstance(given, datetime) and given.tzinfo:
        return [given]
    if isinstance(given, str | date):
        return _read_bound(str(given), zone)
    if not isinstance(given, numbers.Real):
        return []
    if given == 0:
        return [as_datetime(0, zone)]
    return _read_bound(f"{float(given):.6f}".removesuffix(".000000"), zone)


def _read_bound(text: str, zone: tzinfo) -> list[datetime]:
    """A bound may also be 24:00, or a time that the clock skips."""
    text, is_end_of_day = _END_OF_DAY.subn("00", text, count=1)
    times = read_times(text, zone, coarse=True)
    # Only for a time that the clock skips is the earlier reading folded. The later one is meant.
    if len(times) == 2 and times[0].fold:
        times = times[1:]
    return [time + timedelta(1) for time in times] if is_end_of_day else times
