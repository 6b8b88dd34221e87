"""One cause for each lost attempt. The names of these fields are keys of `--format json`."""

from collections import Counter
from dataclasses import dataclass

from openrca_inspect.results.reading.runs import Attempt, Run

# With the wrong component, the reason and the time are mostly those of something else.
_ELEMENTS_BY_BLAME = ("component", "reason", "time")
_DETAILS = {
    "wrong_component": ("victim", "sibling", "parent", "child"),
    "wrong_time": ("minutes_off", "time_zone", "other_time"),
}


@dataclass(frozen=True)
class Loss:
    cause: str
    attempts: int
    share: float
    """The strict accuracy that it cost. A run's shares and its strict accuracy add up to 1."""
    finding: str | None
    """The rule that holds for most of these attempts, if one does."""


def cause_of_loss(attempt: Attempt) -> str | None:
    """Its outcome or, for a wrong answer, the first element that is wrong by either reading."""
    if not attempt.is_scored or attempt.outcome == "correct":
        return None
    if attempt.outcome != "wrong":
        return attempt.outcome
    verdicts = attempt.readings["tolerant_met"] if attempt.readings else attempt.details["met"]
    criteria = zip(attempt.case.question.criteria, verdicts, strict=True)
    missed = {criterion.element for criterion, is_met in criteria if not is_met}
    for element in _ELEMENTS_BY_BLAME:
        if element in missed:
            return f"wrong_{element}"
    return "wrong"


def losses(run: Run) -> list[Loss]:
    """The largest first."""
    cases = run.scored_attempts
    lost: dict[str, list[Attempt]] = {}
    shares: dict[str, float] = {}
    for attempts in cases.values():
        for attempt in attempts:
            if cause := cause_of_loss(attempt):
                lost.setdefault(cause, []).append(attempt)
                shares[cause] = shares.get(cause, 0) + 1 / len(attempts) / len(cases)
    largest_first = sorted(lost, key=lambda cause: (-round(shares[cause], 9), cause))
    return [
        Loss(cause, len(lost[cause]), shares[cause], _usual_finding(cause, lost[cause]))
        for cause in largest_first
    ]


def _usual_finding(cause: str, attempts: list[Attempt]) -> str | None:
    counts = Counter(rule for attempt in attempts for rule in attempt.findings)
    usual = (rule for rule in _DETAILS.get(cause, ()) if 2 * counts[rule] > len(attempts))
    return next(usual, None)
