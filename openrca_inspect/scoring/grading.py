"""Grading an answer against a question's scoring points."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Literal
from zoneinfo import ZoneInfo

from openrca_inspect.cases.criteria import (
    TIME_FORMAT,
    Criterion,
    count_failures,
    parse_criteria,
    parse_time,
)
from openrca_inspect.scoring.answers import Prediction
from openrca_inspect.scoring.official import read_official
from openrca_inspect.scoring.pairing import best_order
from openrca_inspect.scoring.tolerant import local_times, plain_name, read_tolerant

BENCHMARK_TIMEZONE = "Asia/Shanghai"
TOLERANCE = timedelta(seconds=60)

Outcome = Literal["correct", "wrong", "count", "format", "no_answer"]


@dataclass(frozen=True)
class Check:
    """A criterion, what the prediction paired with its failure said, and whether that is right."""

    criterion: Criterion
    given: str | None
    passed: bool


@dataclass(frozen=True)
class Grade:
    """The result of grading one answer."""

    score: float
    """Criteria met over criteria, rounded to two places."""
    checks: tuple[Check, ...]
    predictions: tuple[Prediction, ...]
    """The answer as read. The official reading stops at one more than there are failures."""

    @property
    def passed(self) -> tuple[str, ...]:
        """The labels that the answer matched."""
        return tuple(check.criterion.label for check in self.checks if check.passed)

    @property
    def failed(self) -> tuple[str, ...]:
        """The labels that it missed."""
        return tuple(check.criterion.label for check in self.checks if not check.passed)

    @property
    def failures(self) -> int:
        """How many failures the question holds."""
        return count_failures(tuple(check.criterion for check in self.checks))

    def __hash__(self) -> int:
        return hash((self.score, self.checks))


def grade(
    answer: str | None,
    scoring_points: str,
    tolerant: bool = False,
    *,
    timezone: str = BENCHMARK_TIMEZONE,
) -> Grade:
    """Grade an answer. No answer makes it raise, and its time is linear in the answer's length.

    Args:
        answer: The model's reply. Anything but text, such as `None` or NaN, is no answer.
        scoring_points: The question's cell in query.csv.
        tolerant: Read the last answer as a person would, instead of as the authors' scorer does.
        timezone: The zone of the labels, for tolerant times that name another one.

    Raises:
        OpenRCAError: If `scoring_points` is malformed.
    """
    criteria = parse_criteria(scoring_points)
    failures = count_failures(criteria)
    # Inspect's logs refuse lone surrogates.
    text = answer.encode(errors="replace").decode() if isinstance(answer, str) else ""
    predictions = read_tolerant(text, failures) if tolerant else read_official(text, failures + 1)
    return match(predictions, criteria, ZoneInfo(timezone) if tolerant else None)


def match(
    predictions: list[Prediction],
    criteria: tuple[Criterion, ...],
    tolerant_zone: ZoneInfo | None = None,
) -> Grade:
    """Grade predictions that have been read: exactly, or tolerantly if a zone is given."""
    if len(predictions) == count_failures(criteria):
        meets = meets_tolerantly(tolerant_zone) if tolerant_zone else _meets_exactly
        checks = _best_pairing(criteria, predictions, meets)
    else:
        checks = tuple(Check(criterion, None, False) for criterion in criteria)
    score = round(sum(check.passed for check in checks) / len(checks), 2)
    return Grade(score, checks, tuple(predictions))


def outcome(official: Grade, tolerant: Grade) -> Outcome:
    """Why the official score is what it is."""
    if official.score == 1:
        return "correct"
    if tolerant.score == 1:
        return "format"
    if not tolerant.predictions and not any(official.predictions):
        return "no_answer"
    if len(official.predictions) == official.failures and any(official.predictions):
        return "wrong"
    # The official scorer could not pair the answer up. It may have been wrong all the same.
    return "wrong" if len(tolerant.predictions) == tolerant.failures else "count"


def _meets_exactly(criterion: Criterion, given: str) -> bool:
    if criterion.element != "time":
        return given == criterion.label
    time = parse_time(given)
    return time is not None and _is_near(time, criterion)


def meets_tolerantly(zone: ZoneInfo) -> Callable[[Criterion, str], bool]:
    times_in = cache(lambda given: local_times(given, zone))

    def meets(criterion: Criterion, given: str) -> bool:
        if _meets_exactly(criterion, given):
            return True
        if criterion.element != "time":
            return plain_name(given) == plain_name(criterion.label)
        return any(_is_near(time, criterion) for time in times_in(given))

    return meets


def _is_near(time: datetime, criterion: Criterion) -> bool:
    return abs(time - _label_time(criterion.label)) <= TOLERANCE


@lru_cache(maxsize=64)
def _label_time(label: str) -> datetime:
    return datetime.strptime(label, TIME_FORMAT)


def _best_pairing(
    criteria: tuple[Criterion, ...],
    predictions: list[Prediction],
    meets: Callable[[Criterion, str], bool],
) -> tuple[Check, ...]:
    """The checks of the pairing that passes most, and of the earliest such pairing."""
    checks = [
        [_checks(criteria, failure, prediction, meets) for prediction in predictions]
        for failure in range(len(predictions))
    ]
    points = [[sum(check.passed for check in pair) for pair in row] for row in checks]
    order = enumerate(best_order(points))
    return tuple(check for failure, chosen in order for check in checks[failure][chosen])


def _checks(
    criteria: tuple[Criterion, ...],
    failure: int,
    prediction: Prediction,
    meets: Callable[[Criterion, str], bool],
) -> list[Check]:
    asked = (
        (point, prediction.get(point.element)) for point in criteria if point.failure == failure
    )
    return [
        Check(point, given, given is not None and meets(point, given)) for point, given in asked
    ]
