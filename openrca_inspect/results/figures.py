"""One run's figures. The names of these fields are the keys of `--format json`."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median, quantiles, stdev

from openrca_inspect.benchmark.cases import DIFFICULTIES, Case
from openrca_inspect.benchmark.criteria import ELEMENTS
from openrca_inspect.results.attempts import OUTCOMES, Attempt, Run
from openrca_inspect.results.statistics import Estimate, pass_at, share
from openrca_inspect.scoring.tolerant import plain_name

NO_REASON, OTHER_REASON = "(none)", "(not a candidate)"

Attempts = Sequence[Sequence[Attempt]]
"""For each of some cases, its attempts."""


@dataclass(frozen=True)
class Scores:
    """Means over cases, of each case's mean over its attempts."""

    cases: int
    attempts: int
    correct: int
    strict: Estimate
    mean_score: Estimate
    partial_share: float
    tolerant_strict: Estimate
    tolerant_mean_score: Estimate


@dataclass(frozen=True)
class ElementScore:
    criteria: int
    met: int
    accuracy: float


@dataclass(frozen=True)
class TimeError:
    asked: int
    answered: int
    median_seconds: float | None = None
    median_absolute_seconds: float | None = None
    p90_absolute_seconds: float | None = None
    within_1_minute: float | None = None
    within_5_minutes: float | None = None


@dataclass(frozen=True)
class UsageFigures:
    mean_input_tokens: float | None
    mean_output_tokens: float | None
    mean_turns: float | None
    mean_seconds: float | None
    mean_cost_usd: float | None
    total_cost_usd: float | None
    forced_answer_share: float | None


@dataclass(frozen=True)
class Epochs:
    count: int
    """The number of attempts that every case has."""
    strict: list[float]
    strict_sd: float | None
    pass_at_k: dict[str, float]


@dataclass(frozen=True)
class Confusion:
    system: str
    label: str
    answered: str
    count: int


def scores(cases: Attempts) -> Scores:
    windows = [attempts[0].case.window for attempts in cases]

    def estimate(key: str) -> Estimate:
        return share([fmean([each.values[key] for each in tries]) for tries in cases], windows)

    return Scores(
        cases=len(cases),
        attempts=sum(map(len, cases)),
        correct=sum(each.values["strict"] == 1 for tries in cases for each in tries),
        strict=estimate("strict"),
        mean_score=estimate("score"),
        partial_share=fmean(
            fmean([0 < each.values["score"] < 1 for each in tries]) for tries in cases
        ),
        tolerant_strict=estimate("tolerant_strict"),
        tolerant_mean_score=estimate("tolerant_score"),
    )


def scored_strict(attempts: Iterable[Attempt]) -> float | None:
    """A case's strict score without its sample errors, if it has any other attempt."""
    return _mean(each.values["strict"] for each in attempts if each.is_scored)


def strict_of_scored(run: Run) -> float | None:
    return _mean(map(scored_strict, run.attempts.values()))


def by_system(run: Run) -> dict[str, Scores]:
    return _grouped(run, lambda case: case.system.name, sorted(run.origins))


def by_difficulty(run: Run) -> dict[str, Scores]:
    return _grouped(run, lambda case: case.question.difficulty, DIFFICULTIES)


def by_element(run: Run) -> dict[str, ElementScore]:
    tally = Counter(
        (criterion.element, met)
        for attempt in run.all_attempts
        for criterion, met in zip(
            attempt.case.question.criteria, attempt.details["met"], strict=True
        )
    )
    return {
        element: ElementScore(asked, tally[element, True], tally[element, True] / asked)
        for element in ELEMENTS
        if (asked := tally[element, True] + tally[element, False])
    }


def time_error(run: Run) -> TimeError:
    attempts = run.all_attempts
    asked = sum(each.element == "time" for one in attempts for each in one.case.question.criteria)
    errors = [seconds for each in attempts for seconds in each.details["time_errors"]]
    if not errors:
        return TimeError(asked, 0)
    sizes = [abs(seconds) for seconds in errors]
    return TimeError(
        asked=asked,
        answered=len(errors),
        median_seconds=median(errors),
        median_absolute_seconds=median(sizes),
        p90_absolute_seconds=quantiles(sizes, n=10, method="inclusive")[-1]
        if len(sizes) > 1
        else sizes[0],
        within_1_minute=fmean(size <= 60 for size in sizes),
        within_5_minutes=fmean(size <= 300 for size in sizes),
    )


def outcomes(run: Run) -> dict[str, int]:
    return dict.fromkeys(OUTCOMES, 0) | Counter(each.outcome for each in run.all_attempts)


def usage(run: Run) -> UsageFigures:
    """Means are over scored attempts, as an error can come early. The total is over all."""
    used = [each.usage for each in run.all_attempts if each.is_scored]
    costs = [each.usage.cost for each in run.all_attempts]
    is_priced = None not in costs and any(costs)
    return UsageFigures(
        mean_input_tokens=_mean(each.input_tokens for each in used),
        mean_output_tokens=_mean(each.output_tokens for each in used),
        mean_turns=_mean(each.turns for each in used),
        mean_seconds=_mean(each.seconds for each in used),
        mean_cost_usd=_mean(each.cost for each in used) if is_priced else None,
        total_cost_usd=sum(filter(None, costs)) if is_priced else None,
        forced_answer_share=_mean(each.forced_answer for each in used),
    )


def epochs(run: Run) -> Epochs:
    solved = [[each.values["strict"] for each in tries] for tries in run.attempts.values()]
    strict = [fmean(epoch) for epoch in zip(*solved, strict=False)]
    pass_at_k = {
        str(k): fmean(pass_at(k, len(each), each.count(1)) for each in solved)
        for k in range(1, len(strict) + 1)
    }
    return Epochs(len(strict), strict, stdev(strict) if len(strict) > 1 else None, pass_at_k)


def reason_confusion(run: Run) -> list[Confusion]:
    """How often each reason was answered for each label. It holds none of a model's own words."""
    candidates = {
        case.system.name: {plain_name(r.name): r.name for r in case.system.description.reasons}
        for case in {case.system.name: case for case in run.cases}.values()
    }
    tally: Counter[tuple[str, str, str]] = Counter()
    for attempt in filter(lambda each: each.is_scored, run.all_attempts):
        system, criteria = attempt.case.system, attempt.case.question.criteria
        for criterion, given in zip(criteria, attempt.details["given"], strict=True):
            if criterion.element == "reason":
                known = candidates[system.name] | {plain_name(criterion.label): criterion.label}
                answered = known.get(plain_name(given), OTHER_REASON) if given else NO_REASON
                tally[system.description.name, criterion.label, answered] += 1
    return [Confusion(*key, count) for key, count in sorted(tally.items())]


def _grouped(run: Run, group_of: Callable[[Case], str], names: Iterable[str]) -> dict[str, Scores]:
    groups: dict[str, list[list[Attempt]]] = {name: [] for name in names}
    for attempts in run.attempts.values():
        groups[group_of(attempts[0].case)].append(attempts)
    return {name: scores(cases) for name, cases in groups.items() if cases}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
