"""The one reader of a time, in whatever way a person, a model or a program spelt it.

A zone is never guessed. An offset or a name such as Europe/Paris is followed. Letters such as CST
can mean several zones, so they are taken only if they are the local zone's own.
"""

import re
import unicodedata
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from dateutil import parser

UNIT_BOUNDS = (10**11, 10**14, 10**17)
"""From these on, a Unix time is in milliseconds, microseconds and nanoseconds."""
LATEST_SECOND = 7_258_118_400
"""The start of the year 2200. A larger number is no Unix time."""

# An import applies these patterns to whole columns, so they must suit RE2 as well as `re`.
UNIX_TIME = r"^(?P<whole>[1-8]\d{18}|\d{9,18})(?:[.,](?P<fraction>\d{0,9})\d*)?$"
_COMPACT_DATE = r"((?:19|20)\d\d)-?([01]\d)-?([0-3]\d)"
_DAY_NUMBER = r"\d\d?(?:st|nd|rd|th)?"
_DAY_AND_MONTH = rf"(?:{_DAY_NUMBER}[ -][A-Za-z]{{3,9}}|[A-Za-z]{{3,9}}\.? {_DAY_NUMBER})"
SPELLINGS = (
    # Go's monotonic clock, and Kibana's "Mar 2, 2026 @ 14:00".
    (r" m=[+-].*| @", ""),
    # Apache's 02/Mar/2026:14:00:00.
    (r"(/\d{4}):", r"\1 "),
    # 14:00:00:250.
    (r"(\d:\d\d:\d\d):(\d)", r"\1.\2"),
    # 20260302140000 and 20260302T1400.
    (rf"^{_COMPACT_DATE}[T _-]?([0-2]\d)([0-5]\d)([0-5]\d)(\D|$)", r"\1-\2-\3 \4:\5:\6\7"),
    (rf"^{_COMPACT_DATE}[T _]?([0-2]\d)([0-5]\d)(\D|$)", r"\1-\2-\3 \4:\5\6"),
    # 14h30.
    (r"(\d)h([0-5]\d)m?\b", r"\1:\2"),
    # A Unix time with a spreadsheet's digit groups.
    (r"^(\d{1,3}),(\d{3}),(\d{3}),(\d{3})(?:,(\d{3}))?(\.\d*)?$", r"\1\2\3\4\5\6"),
)
"""Each pattern with its replacement, which has a clock with colons or is a plain Unix time."""
COARSE_SPELLINGS = (
    # 2pm, and 2026-03-02 14.
    (r"(^|[^\d:.])(\d\d?)(\s*[aApP][mM]\b)", r"\1\2:00\3"),
    (r"^(\d{4}[-/_]\d\d?[-/_]\d\d?)[T ](\d\d?)$", r"\1 \2:00"),
    # A date alone.
    (rf"^{_COMPACT_DATE}$", r"\1-\2-\3"),
    (r"^(\d{1,4}[-/._]\d\d?[-/._]\d{1,4})$", r"\1 00:00"),
    (rf"^((?:[A-Za-z]+,? )?{_DAY_AND_MONTH},?[ -]\d{{4}})$", r"\1 00:00"),
)
"""The same for those that name only an hour or a day, and stand for its start."""

_MAX_LENGTH = 100
_CLOCK = r"\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s*[ap]\.?m\b\.?)?"
_DATE_AROUND_CLOCK = re.compile(rf"([^:]*?)({_CLOCK})(.*)", re.IGNORECASE | re.DOTALL)
# Read here, because dateutil takes "UTC+8" to mean eight hours behind UTC.
_OFFSET = re.compile(
    r"(?:UTC|GMT)?\s*(?P<sign>[+-])(?P<hours>0?\d|1[0-4])(?::?(?P<minutes>00|30|45))?(?![\d:])"
    r"|(?<![a-z])(?:UTC|GMT|Z)\b",
    re.IGNORECASE,
)
# MSK+1 is an hour after Moscow, and EST+5 is five hours behind UTC. Neither is an offset from UTC.
_SHIFTED_LETTERS = re.compile(r"(?<![\w/])(?!UTC|GMT)[A-Z]{2,5}[+-]\d\d?(?![\d:])")
_ZONE_NAME = re.compile(r"Etc/GMT[+-]\d\d?|[A-Za-z]+/[A-Za-z_/]+(?:-[A-Za-z]+)*")
# The benchmark's zone calls itself CST, and models also use the names of its neighbours.
_UTC_PLUS_8 = re.compile(r"\b(?:BJT|HKT|SGT)\b")
_BEIJING = re.compile(r"(?:beijing|china standard)(?: time)?|(?:北京|中国标准)时间", re.IGNORECASE)
_ASIDES = re.compile(rf"[()\[\]]|local(?: time)?|{_BEIJING.pattern}", re.IGNORECASE)
# Chinese, Japanese and Korean name each unit, and put the half of the day before the clock.
_EASTERN_DATE = re.compile(r"(\d{4})\s*[年년]\s*(\d\d?)\s*[月월]\s*(\d\d?)\s*[日号號일]?")
_EASTERN_CLOCK = re.compile(r"(\d\d?)[时時点點시]\s*(\d\d?)[分분]?(?:\s*(\d\d?)[秒초])?")
_EASTERN_HALF = re.compile(
    r"(?:(?P<am>上午|早上|凌晨|午前|오전)|下午|晚上|傍晚|午後|오후)\s*(?P<clock>[\d:]+)"
)
_EASTERN_ASIDE = re.compile(
    r"\(?(?:(?:北京|中国标准|当地|本地)时间|(?:星期|周)[一二三四五六日天])\)?|[。、]"
)


class UnknownZone(ValueError):
    """A time is followed by letters or words that are not the local zone's."""

    def __init__(self, name: str, local: tzinfo) -> None:
        super().__init__(
            f"{name} is not what {local} calls its time on that date. Write the offset instead, "
            "such as +03:00, or the zone's name, such as Europe/Paris."
        )
        self.name = name


def read_times(text: str, zone: tzinfo, *, coarse: bool = False) -> list[datetime]:
    """The instants that the text can mean, in `zone`: two where day and month could be swapped.

    A time that the clock shows twice, as it goes back, is two as well. Text without a full date,
    or without exactly one time of day, means none.

    Args:
        text: A date with a time of day, or a Unix time in any unit from seconds to nanoseconds.
        zone: That of a time which names none.
        coarse: Whether a date or an hour alone will do, for its start.

    Raises:
        UnknownZone: If it is a time, but its zone is not known.
    """
    if len(text) > _MAX_LENGTH:
        return []
    text = _respelt(text, coarse)
    unix_time = re.match(UNIX_TIME, text, re.ASCII)
    if unix_time:
        return _from_unix(int(unix_time["whole"]), unix_time["fraction"] or "0", zone)
    try:
        return _from_date_and_clock(text, zone)
    except UnknownZone:
        raise
    except (ValueError, OverflowError):
        return []


def zone_named_in(text: str, local: tzinfo) -> tzinfo:
    """The offset or the named zone that follows the text's clock, or else the local zone."""
    parts = _DATE_AROUND_CLOCK.fullmatch(_respelt(text, coarse=True))
    named = _take_zone(parts[3])[0] if parts else None
    return named or local


def westernised(text: str) -> str:
    """The text with a Chinese, Japanese or Korean date and clock in the usual order and signs."""
    if text.isascii():
        return text
    text = unicodedata.normalize("NFKC", text)
    zone_words = " Beijing time" if _BEIJING.search(text) else ""
    text = _EASTERN_ASIDE.sub(" ", text)
    text = _EASTERN_DATE.sub(r"\1-\2-\3 ", text)
    text = _EASTERN_CLOCK.sub(lambda at: f"{at[1]}:{at[2]:0>2}:{at[3] or '':0>2}", text)
    text = _EASTERN_HALF.sub(lambda at: f"{at['clock']} {'AM' if at['am'] else 'PM'}", text)
    return text.strip() + zone_words


def _respelt(text: str, coarse: bool) -> str:
    text = westernised(text.strip())
    for pattern, replacement in (*SPELLINGS, *COARSE_SPELLINGS) if coarse else SPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


def _from_unix(whole: int, fraction: str, zone: tzinfo) -> list[datetime]:
    per_second = 1000 ** sum(whole >= bound for bound in UNIT_BOUNDS)
    seconds, rest = divmod(whole, per_second)
    if seconds >= LATEST_SECOND:
        return []
    part = timedelta(seconds=(rest + float(f"0.{fraction}")) / per_second)
    return [(datetime.fromtimestamp(seconds, UTC) + part).astimezone(zone)]


def _from_date_and_clock(text: str, local: tzinfo) -> list[datetime]:
    parts = _DATE_AROUND_CLOCK.fullmatch(text)
    if parts is None:
        return []
    before, clock, after = parts.groups()
    shifted_letters = _SHIFTED_LETTERS.search(after)
    if shifted_letters:
        raise UnknownZone(shifted_letters[0], local)
    named_zone, rest = _take_zone(after)
    if ":" in rest:
        return []
    readings = _parse(f"{before.replace('_', '-').rstrip('-')} {clock} {rest}")
    # By timestamp, because two times of one zone are equal whenever their clocks agree.
    distinct = {}
    for reading in readings:
        for fold in (1, 0):
            time = reading.replace(tzinfo=named_zone or local, fold=fold).astimezone(local)
            distinct[time.timestamp()] = time
    times = [distinct[timestamp] for timestamp in sorted(distinct)]
    if named_zone or not times:
        return times
    return _only_local(times, readings[0].tzname(), after, local)


def _only_local(
    times: list[datetime], letters: str | None, words: str, local: tzinfo
) -> list[datetime]:
    """Those at which the local zone goes by the letters or the words that follow the clock."""
    if letters:
        times = [time for time in times if time.tzname() == letters]
        if not times:
            raise UnknownZone(letters, local)
    if _BEIJING.search(words):
        times = [time for time in times if time.utcoffset() == timedelta(hours=8)]
        if not times:
            raise UnknownZone("Beijing time", local)
    return times


def _parse(text: str) -> list[datetime]:
    """Each reading of a full date. Its `tzname` is any letters that stand for a zone."""
    starts_with_year = re.match(r"\W*\d{4}", text)
    readings = []
    for day_first in [False] if starts_with_year else [False, True]:
        # dateutil fills what is missing from its default, so two defaults expose a partial date.
        first, second = (
            parser.parse(text, default=default, dayfirst=day_first, tzinfos=_keep_letters)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
        )
        if first == second:
            readings.append(first)
    return readings


def _keep_letters(letters: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        raise ValueError("Every offset that a zone can have was taken out before.")
    return timezone(timedelta(0), letters) if letters else None


def _take_zone(text: str) -> tuple[tzinfo | None, str]:
    """The offset or the zone that the text names, and the text without it."""
    zone: tzinfo | None = None
    text = _UTC_PLUS_8.sub("UTC+8", text)
    name = _ZONE_NAME.search(text)
    if name and name[0] in _zone_names():
        zone = ZoneInfo(name[0])
        text = text.replace(name[0], " ")
    offset = _OFFSET.search(text)
    if offset:
        shift = timedelta(hours=int(offset["hours"] or 0), minutes=int(offset["minutes"] or 0))
        zone = timezone(-shift if offset["sign"] == "-" else shift)
    return zone, _ASIDES.sub(" ", _OFFSET.sub(" ", text))


@cache
def _zone_names() -> set[str]:
    return available_timezones()
