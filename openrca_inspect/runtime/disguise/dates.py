"""Moving the dates in text by whole weeks, each in the spelling that it had."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

from openrca_inspect.runtime.disguise import contexts

WEEK_SECONDS = 7 * 86400
ESCAPED_SPACE = r"\\[nrt]"
"""As JSON writes a line break or a tab. Its letter is no part of the word after it."""
# Digits alone are taken for a time only this near to the file's day.
_NEAR_DAYS = 3
# So are three numbers with dots between, which are more often a version.
_NEAR_DAYS_WITH_DOTS = 31
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July", "August", "September"),
    *("October", "November", "December"),
)
_MONTH = "|".join(f"{month[:3]}(?:{month[3:]})?|{month[:3].upper()}" for month in _MONTHS)
_CLOCK = r"\d\d:\d\d:\d\d"


class Rule(NamedTuple):
    gate: str
    """An RE2 pattern that is quick to rule the others out."""
    pattern: str
    """What to replace. It has no capturing group."""
    replace: Callable[[str], str]
    applies: Callable[[str, str], bool] | None = None
    """Decides by the text before and after a match, where the pattern alone cannot."""


def date_rules(day: date, weeks: int) -> list[Rule]:
    """For the text of one day's files. No rule matches what an earlier one has written."""
    mover = _Mover(day, timedelta(weeks=weeks))
    near = [day + timedelta(days) for days in range(-_NEAR_DAYS, _NEAR_DAYS + 1)]
    packed = "|".join(f"{one:%y%m%d}" for one in near)
    short = "|".join(f"{one:%m}[-/]?{one:%d}" for one in near)
    heads = "|".join(dict.fromkeys(str(midnight(one))[:4] for one in near))
    year_first = r"\d\d(?:-\d\d?-|/\d\d?/|_\d\d?_|年\d\d?月)\d\d?"
    not_a_version = r"(?<![Vv]ersion[= ]20)(?<!\b[vV]20)"
    # These lack their head. A scan is several times faster if it looks behind only after that.
    year_last = r"\d?(?:-\d\d?-|/\d\d?/)20\d\d"
    dotted = r"(?:0\d\d\.\d\d?\.\d\d?|\d?\.\d\d?\.20\d\d)"
    day_first = rf"\d?[-/ ](?:{_MONTH})[-/ ]20\d\d"
    month_first = rf" +\d\d?(?:,? 20\d\d| {_CLOCK}(?: [A-Z]+)? 20\d\d| {_CLOCK})"
    begins_word = f"(?:(?<![A-Za-z].)|(?<={ESCAPED_SPACE}.))"
    month = re.sub(r"(?<![^|])[A-Z]", lambda initial: initial[0] + begins_word, _MONTH)
    return [
        Rule(
            f"20{year_first}",
            rf"20(?<!\d20){not_a_version}{year_first}(?!\d)",
            mover.year_first,
        ),
        Rule(
            rf"\d{dotted}",
            rf"\d(?<!\d.)(?<!\d\..){dotted}(?!\.?\d)",
            mover.dotted,
            contexts.is_date,
        ),
        Rule(rf"\d{year_last}", rf"\d(?<![\d.].){year_last}(?!\d)", mover.year_last),
        Rule(rf"\d{day_first}", rf"\d(?<!\d.){day_first}", mover.with_month_name),
        Rule(f"(?:{_MONTH}){month_first}", f"(?:{month}){month_first}", mover.with_month_name),
        Rule(f"(?:{short}) {_CLOCK}", rf"(?<![\d/-])(?:{short})(?= {_CLOCK})", mover.yearless),
        Rule(
            rf"(?:^|\D)(?:{heads})\d{{6}}(?:\d{{3}}){{0,3}}(?:\D|$)",
            rf"(?:{heads})(?<![\d.]\d{{4}})\d{{6}}(?=(?:\d{{3}}){{0,3}}(?!\d))",
            mover.unix_seconds,
            contexts.is_unix_time,
        ),
        # As ids hold them: after the century, or at the head of a long number.
        Rule(
            packed,
            rf"(?:{packed})(?:(?<=20\d{{6}})|(?<!\d{{7}})(?=\d{{6}}))",
            mover.packed,
            contexts.is_packed_date,
        ),
    ]


def midnight(day: date) -> int:
    return int(datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp())


class _Mover:
    def __init__(self, day: date, shift: timedelta) -> None:
        self._day, self._shift = day, shift

    def year_first(self, text: str) -> str:
        return self._numbers(text, ["year", "month", "day"]) or text

    def year_last(self, text: str) -> str:
        """Day first or month first, whichever is nearer to the file's day."""
        orders = (["day", "month", "year"], ["month", "day", "year"])
        readings = [(read, order) for order in orders if (read := _read(text, order))]
        if not readings:
            return text
        _, order = min(readings, key=lambda reading: abs(reading[0] - self._day))
        return self._numbers(text, order) or text

    def dotted(self, text: str) -> str:
        orders = (["year", "month", "day"], ["day", "month", "year"], ["month", "day", "year"])
        readings = filter(None, (_read(text, order) for order in orders))
        if all(abs(read - self._day).days > _NEAR_DAYS_WITH_DOTS for read in readings):
            return text
        return self.year_first(text) if text[:4].isdecimal() else self.year_last(text)

    def with_month_name(self, text: str) -> str:
        name = re.findall(_MONTH, text)[0]
        month = [one[:3] for one in _MONTHS].index(name[:3].title()) + 1
        day, year = re.findall(r"\d+", text)[0], re.search(r"20\d\d$", text)
        if not (read := self._nearest(month, int(day), int(year[0]) if year else None)):
            return text
        moved = read + self._shift
        new_name = _MONTHS[moved.month - 1][: 3 if len(name) == 3 else None]
        text = text.replace(day, str(moved.day).zfill(len(day)), 1)
        text = text.replace(name, new_name.upper() if name.isupper() else new_name, 1)
        return f"{text[:-4]}{moved.year}" if year else text

    def yearless(self, text: str) -> str:
        read = self._nearest(int(text[:2]), int(text[-2:]), None)
        return f"{read + self._shift:%m{text[2:-2]}%d}" if read else text

    def unix_seconds(self, text: str) -> str:
        is_near = abs(int(text) - midnight(self._day)) <= _NEAR_DAYS * 86400
        return str(int(text) + int(self._shift.total_seconds())) if is_near else text

    def packed(self, text: str) -> str:
        return f"{datetime.strptime(text, '%y%m%d') + self._shift:%y%m%d}"

    def _numbers(self, text: str, order: list[str]) -> str | None:
        if not (read := _read(text, order)):
            return None
        parts, moved = iter(order), read + self._shift
        width = min(map(len, re.findall(r"\d+", text)))
        return re.sub(r"\d+", lambda _: str(getattr(moved, next(parts))).zfill(width), text)

    def _nearest(self, month: int, day: int, year: int | None) -> date | None:
        readings = []
        for guess in [year] if year else range(self._day.year - 1, self._day.year + 2):
            with suppress(ValueError):
                readings.append(date(guess, month, day))
        return min(readings, key=lambda read: abs(read - self._day), default=None)


def _read(text: str, order: list[str]) -> date | None:
    with suppress(ValueError):
        return date(**dict(zip(order, map(int, re.findall(r"\d+", text)), strict=True)))
    return None
