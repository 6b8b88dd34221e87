"""Completing the times of a text log that name no year, or no date at all."""

import re
from contextlib import suppress
from datetime import date, timedelta

from openrca_inspect.incidents.importing.intake import Intake
from openrca_inspect.incidents.importing.options import Unreadable

_RECENT = timedelta(31)
_DAY = timedelta(1)
_FULL_DATE = re.compile(r"(20\d\d)[-/](\d\d)[-/](\d\d)")
_SHORT_DATE = re.compile(r"\d\d[-/]\d\d[-/]\d\d\D")
_HOUR = re.compile(r"T(\d+).*?( PM| AM)?")


class Calendar:
    """Follows one file's dates from line to line, across midnight and the new year."""

    def __init__(self, intake: Intake, saved_on: date, first_times: list[str]) -> None:
        self._intake = intake
        self._saved_on = saved_on
        self._day = intake.options.date or _first_full_date(first_times)
        self._month_and_day = ""
        self._hour = 0
        self._is_by_saving = False
        short = next(filter(_SHORT_DATE.match, first_times), None)
        if short and not intake.options.date_order:
            raise Unreadable(
                f"Its times, such as {short!r}, could begin with the year, the month or the day. "
                "Say which with --date-order ymd, mdy or dmy."
            )

    def completed(self, time: str) -> str:
        if time.startswith("--"):
            return self._with_year(time)
        return self._with_date(time) if time.startswith("T") else time

    def check(self) -> None:
        """The day on which a file was saved gives the year only of a log that ends near it."""
        if not (self._is_by_saving and self._day):
            return
        if not -_DAY <= self._saved_on - self._day <= _RECENT:
            raise self._ask("year")
        self._intake.note(
            f"Its times name no year. They end in {self._day.year}, going by when the file was "
            "saved. --date overrules that."
        )

    def _with_year(self, time: str) -> str:
        if time[2:7] != self._month_and_day:
            near = self._day or self._saved_on
            days = []
            for year in range(near.year - 1, near.year + 2):
                with suppress(ValueError):
                    days.append(date(year, int(time[2:4]), int(time[5:7])))
            if not self._day:
                self._is_by_saving = True
                days = [day for day in days if day <= near + _DAY]
                if not days:
                    raise self._ask("year")
            if not days:
                return time[1:]
            self._day = min(days, key=lambda day: abs(day - near))
            self._month_and_day = time[2:7]
        return f"{self._day}{time[7:]}"

    def _with_date(self, time: str) -> str:
        found = _HOUR.fullmatch(time)
        if not (self._day and found):
            raise self._ask("date")
        hour = int(found[1])
        if found[2]:
            hour = hour % 12 + (12 if found[2] == " PM" else 0)
        # Lines around midnight may be slightly out of order.
        if hour == 23 and self._hour == 0 and self._month_and_day:
            return f"{self._day - _DAY} {time[1:]}"
        if hour < self._hour - 1:
            self._day += _DAY
            self._month_and_day = f"{self._day:%m-%d}"
        self._hour = hour
        return f"{self._day} {time[1:]}"

    def _ask(self, missing: str) -> Unreadable:
        zone = "" if self._intake.options.timezone else ", and their zone with --timezone"
        return Unreadable(
            f"Its times name no {missing}. Give the day of its first line with --date "
            f"YYYY-MM-DD{zone}."
        )


def _first_full_date(times: list[str]) -> date | None:
    for found in filter(None, map(_FULL_DATE.match, times)):
        with suppress(ValueError):
            return date(*map(int, found.groups()))
    return None
