"""Both grades of one answer, and what a report needs to know of them."""

from dataclasses import dataclass
from datetime import datetime
from typing import TypedDict
from zoneinfo import ZoneInfo

from openrca_inspect.cases.criteria import TIME_FORMAT
from openrca_inspect.scoring.grading import BENCHMARK_TIMEZONE, Grade, grade
from openrca_inspect.scoring.readings import Readings, compare_readings, shorten
from openrca_inspect.scoring.tolerant import local_times

SCORE_KEYS = ("strict", "score", "tolerant_strict", "tolerant_score")


class Details(TypedDict):
    met: list[bool]
    """For each scoring point, whether the official reading meets it."""
    given: list[str | None]
    """For each scoring point, what the answer says."""
    time_errors: list[int]
    """Seconds by which each predicted time is late. Empty unless each failure has a time."""


@dataclass(frozen=True)
class Verdict:
    official: Grade
    tolerant: Grade
    zone: ZoneInfo

    @property
    def values(self) -> dict[str, float]:
        official, tolerant = self.official.score, self.tolerant.score
        figures = (float(official == 1), official, float(tolerant == 1), tolerant)
        return dict(zip(SCORE_KEYS, figures, strict=True))

    @property
    def reading(self) -> Grade:
        """The reading to show. The official one can run several fields together."""
        is_better = self.official.score > self.tolerant.score or not self.tolerant.predictions
        return self.official if is_better else self.tolerant

    @property
    def readings(self) -> Readings | None:
        return compare_readings(self.official, self.tolerant)

    @property
    def details(self) -> Details:
        return {
            "met": [check.passed for check in self.official.checks],
            "given": [check.given and shorten(check.given) for check in self.reading.checks],
            "time_errors": self._time_errors(),
        }

    def _time_errors(self) -> list[int]:
        checks = [check for check in self.reading.checks if check.criterion.element == "time"]
        pairs: dict[bool, list[tuple[datetime, datetime]]] = {True: [], False: []}
        for check in checks:
            label = datetime.strptime(check.criterion.label, TIME_FORMAT)
            readings = local_times(check.given or "", self.zone)
            if not readings:
                return []
            pairs[check.passed].append((min(readings, key=lambda time: abs(time - label)), label))
        # The best pairing is arbitrary among wrong times, so those are paired in time order.
        wrong = zip(*map(sorted, zip(*pairs[False], strict=True)), strict=True)
        return [round((time - label).total_seconds()) for time, label in [*pairs[True], *wrong]]


def judge(answer: str, scoring_points: str, timezone: str = BENCHMARK_TIMEZONE) -> Verdict:
    tolerant = grade(answer, scoring_points, tolerant=True, timezone=timezone)
    return Verdict(grade(answer, scoring_points), tolerant, ZoneInfo(timezone))
