"""How large a run must be for the report's paired test to tell two models apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from statistics import NormalDist, fmean, variance

from openrca_inspect.results.statistics.intervals import POWER, SIGNIFICANCE

ASSUMED_REPEATABILITY = 0.5
_STANDARD_ERRORS = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2) + NormalDist().inv_cdf(POWER)
# The paired test adds two made-up wins and uses Student's t, which costs about this many cases.
_TEST_OVERHEAD = 8


@dataclass(frozen=True)
class Need:
    """What it takes to find a difference in strict accuracy."""

    difference: float
    cases: int
    """At one epoch. It can be more than the task has."""
    epochs: int | None
    """Over the whole task. None if no number is enough."""


@dataclass(frozen=True)
class Power:
    strict: float
    """The pilot's strict accuracy, drawn in from 0 and 1."""
    repeatability: float
    """The share of the variance in being right that lies with the case, which epochs leave."""
    repeatability_measured: bool
    needs: list[Need]


def plan_comparison(
    solved: Sequence[Sequence[float]], differences: Sequence[float], cases: int, per_window: float
) -> Power:
    """`solved` holds each piloted case's strict scores. The task has `cases`, of which a case's
    window holds `per_window` on average.

    It errs towards more: the models are taken to find different cases hard, and the questions of
    one window to be equally hard.
    """
    strict = (sum(map(fmean, solved)) + 1) / (len(solved) + 2)
    measured = _repeatability(solved)
    fixed = ASSUMED_REPEATABILITY if measured is None else measured
    needs = []
    for difference in differences:
        # The other model is on the side where scores vary more.
        other = strict + difference if strict < 0.5 else strict - difference
        spread = strict * (1 - strict) + other * (1 - other)
        unit = spread * (_STANDARD_ERRORS / difference) ** 2
        lasting, passing = unit * fixed * per_window + _TEST_OVERHEAD, unit * (1 - fixed)
        epochs = max(1, ceil(passing / (cases - lasting))) if cases > lasting else None
        needs.append(Need(difference, ceil(lasting + passing), epochs))
    return Power(strict, fixed, measured is not None, needs)


def _repeatability(solved: Sequence[Sequence[float]]) -> float | None:
    repeated = [case for case in solved if len(case) > 1]
    mean = fmean(map(fmean, repeated)) if len(repeated) > 1 else 0
    if mean in {0, 1}:
        return None
    return max(0.0, 1 - fmean(map(variance, repeated)) / (mean * (1 - mean)))
