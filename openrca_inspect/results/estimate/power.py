"""How large a run must be for the report's paired test to tell two models apart.

Whether an attempt is right varies partly with the case and partly by luck. Epochs average the
luck away, and pairing removes what the two models share of the rest.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import atanh, inf, sqrt, tanh
from statistics import NormalDist, correlation, fmean, variance

from openrca_inspect.results.statistics.intervals import POWER, SIGNIFICANCE, Estimate
from openrca_inspect.results.statistics.student_t import critical_value

ASSUMED_REPEATABILITY = 0.5
FEWEST_COMMON_CASES = 10
_MOST = 1_000_000
# Beyond this, Student's t hardly changes and is slow to find.
_MOST_DEGREES = 1000
_ANY_SHARE = Estimate(0.0, 0.0, 1.0)

Solved = Sequence[Sequence[float]]
"""For each piloted case, the strict score of each attempt."""


@dataclass(frozen=True)
class Need:
    """What it takes to find a difference in strict accuracy."""

    difference: float
    cases: int
    """At one epoch. It can be more than the task has."""
    epochs: int | None
    """Over the whole task. None if no number is enough."""
    fewest_cases: int
    fewest_epochs: int | None
    """If the models share as much as they may."""
    most_cases: int
    most_epochs: int | None
    """If they share as little as they may."""


@dataclass(frozen=True)
class Power:
    strict: float
    """The pilots' strict accuracy, drawn in from 0 and 1."""
    repeatability: float
    """The share of the variance in being right that lies with the case, which epochs leave."""
    repeatability_measured: bool
    shared_difficulty: Estimate
    """How much of that share the models have in common. Unmeasured, it is 0, and at most 1."""
    shared_difficulty_measured: bool
    needs: list[Need]


@dataclass(frozen=True)
class _Task:
    cases: int
    per_window: float


@dataclass(frozen=True)
class _Variance:
    repeatability: float
    shared: float


def plan_comparison(
    solved: Solved,
    differences: Sequence[float],
    cases: int,
    per_window: float,
    other: Solved | None = None,
) -> Power:
    """The task has `cases`, of which a case's window holds `per_window` on average.

    `other` is a second model's pilot on the same cases, in the same order.
    """
    pilots = [solved] if other is None else [solved, other]
    strict = fmean((sum(map(fmean, pilot)) + 1) / (len(pilot) + 2) for pilot in pilots)
    measured = _repeatability(pilots)
    agreement = None if other is None else _agreement(solved, other)
    repeatability = ASSUMED_REPEATABILITY if measured is None else measured
    if agreement is None:
        shared = _ANY_SHARE
        best, worst = _Variance(repeatability, 1), _Variance(repeatability, 0)
    elif measured is None:
        # One epoch shows how far the models agree, but not how much of the rest is luck.
        repeatability = max(repeatability, agreement.value)
        shared = _without_luck(agreement, pilots, repeatability)
        best = _Variance(max(0.0, agreement.high), 1)
        worst = _Variance(1, max(0.0, agreement.low))
    else:
        shared = _without_luck(agreement, pilots, repeatability)
        best, worst = _Variance(repeatability, shared.high), _Variance(repeatability, shared.low)
    likely = _Variance(repeatability, shared.value)
    task = _Task(cases, per_window)
    needs = []
    for difference in differences:
        sizes = [_sizes(task, strict, difference, parts) for parts in (likely, best, worst)]
        needs.append(_need(difference, sizes))
    return Power(strict, repeatability, measured is not None, shared, agreement is not None, needs)


def _need(difference: float, sizes: Sequence[tuple[int, int | None]]) -> Need:
    """From the sizes that different assumptions give, the likeliest first."""
    cases = sorted(count for count, _ in sizes)
    epochs = sorted((count for _, count in sizes), key=lambda count: count or inf)
    return Need(difference, *sizes[0], cases[0], epochs[0], cases[-1], epochs[-1])


def _repeatability(pilots: Sequence[Solved]) -> float | None:
    luck = total = 0.0
    for solved in pilots:
        repeated = [case for case in solved if len(case) > 1]
        if len(repeated) > 1:
            mean = fmean(map(fmean, repeated))
            luck += sum(map(variance, repeated))
            total += len(repeated) * mean * (1 - mean)
    return max(0.0, 1 - luck / total) if total else None


def _agreement(solved: Solved, other: Solved) -> Estimate | None:
    """The correlation of two pilots' scores by case, with Fisher's interval."""
    ours = list(map(fmean, solved))
    theirs = list(map(fmean, other))
    if len(ours) < FEWEST_COMMON_CASES or len(set(ours)) == 1 or len(set(theirs)) == 1:
        return None
    # A few cases can agree wholly by luck, so one is counted as if it were unrelated.
    value = correlation(ours, theirs) * len(ours) / (len(ours) + 1)
    margin = critical_value(SIGNIFICANCE, len(ours) - 3) / sqrt(len(ours) - 3)
    return Estimate(value, tanh(atanh(value) - margin), tanh(atanh(value) + margin))


def _without_luck(agreement: Estimate, pilots: Sequence[Solved], repeatability: float) -> Estimate:
    """What the correlation would be after endless epochs. It is Spearman's correction."""
    if not repeatability:
        return _ANY_SHARE
    ceiling = 1.0
    for solved in pilots:
        luck = (1 - repeatability) * fmean(1 / len(case) for case in solved)
        ceiling *= sqrt(repeatability / (repeatability + luck))
    figures = (agreement.value, agreement.low, agreement.high)
    return Estimate(*(min(1.0, max(0.0, figure / ceiling)) for figure in figures))


def _sizes(
    task: _Task, strict: float, difference: float, parts: _Variance
) -> tuple[int, int | None]:
    """The cases at one epoch, and the epochs of the whole task."""
    # The other model is on the side where scores vary more.
    other = strict + difference if strict < 0.5 else strict - difference
    ours = strict * (1 - strict)
    theirs = other * (1 - other)
    luck = (1 - parts.repeatability) * (ours + theirs)
    lasting = parts.repeatability * (ours + theirs - 2 * parts.shared * sqrt(ours * theirs))
    # Models of different accuracy cannot be right on just the same cases.
    lasting = max(lasting, difference * (1 - difference) - luck)

    def is_enough(cases: int, epochs: int) -> bool:
        # The questions of one window are taken to be equally hard, which errs towards more.
        noise = cases * (lasting * task.per_window + luck / epochs)
        # `paired` adds a made-up window that each side wins.
        tested = noise + 2 * task.per_window**2
        degrees = min(round(cases / task.per_window) + 1, _MOST_DEGREES)
        threshold = critical_value(SIGNIFICANCE, degrees) * sqrt(tested)
        return cases * difference >= threshold + NormalDist().inv_cdf(POWER) * sqrt(noise)

    cases = _smallest(lambda count: is_enough(count, 1))
    return cases or _MOST, _smallest(lambda count: is_enough(task.cases, count))


def _smallest(is_enough: Callable[[int], bool]) -> int | None:
    count = 1 + bisect_left(range(1, _MOST + 1), True, key=is_enough)
    return count if count <= _MOST else None
