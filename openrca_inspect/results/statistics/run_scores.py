"""One run's figures. The names of these fields are the keys of `--format json`.

A sample error or a missing row is never the model's doing, so it is in no figure but the range.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median, quantiles, stdev

from openrca_inspect.cases.cases import DIFFICULTIES, Case
from openrca_inspect.cases.criteria import ELEMENTS
from openrca_inspect.results.reading.runs import OUTCOMES, Attempt, Run
from openrca_inspect.results.statistics.intervals import Estimate, pass_at, share
from openrca_inspect.scoring.tolerant import plain_name

NO_REASON, OTHER_REASON = "(none)", "(not a candidate)"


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
    """A case's attempts share one weight."""
    cases: int


@dataclass(frozen=True)
class Range:
    """Strict accuracy if every attempt without a score were wrong, and if every one were right."""

    low: float
    high: float
    unscored: int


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
    """The number of attempts that every case has, with its sample errors."""
    fewest_scored: int
    most_scored: int
    strict: list[float]
    strict_sd: float | None
    pass_at_k: dict[str, float]


@dataclass(frozen=True)
class Confusion:
    system: str
    label: str
    answered: str
    count: int
    met_officially: int
    """How many of them the official scorer accepted."""


def scores(cases: Collection[Sequence[Attempt]]) -> Scores:
    """The scores of some cases, from the scored attempts at each."""
    windows = [attempts[0].case.window for attempts in cases]
    values = [[attempt.values for attempt in attempts] for attempts in cases]

    def estimate(key: str) -> Estimate:
        return share([fmean([value[key] for value in case]) for case in values], windows)

    return Scores(
        cases=len(cases),
        attempts=sum(map(len, cases)),
        correct=sum(value["strict"] == 1 for case in values for value in case),
        strict=estimate("strict"),
        mean_score=estimate("score"),
        partial_share=fmean(fmean([0 < value["score"] < 1 for value in case]) for case in values),
        tolerant_strict=estimate("tolerant_strict"),
        tolerant_mean_score=estimate("tolerant_score"),
    )


def scored_strict(attempts: Iterable[Attempt]) -> float | None:
    """A case's strict score without its sample errors, if it has any other attempt."""
    return _mean(attempt.values["strict"] for attempt in attempts if attempt.is_scored)


def possible_strict(run: Run) -> Range:
    """Over every case that was planned, with those that did not finish."""
    not_begun = run.unfinished.copy()
    lows = []
    highs = []
    unscored = 0
    for attempts in run.attempts.values():
        planned = len(attempts) + not_begun.pop(attempts[0].case.id, 0)
        known = [attempt.values["strict"] for attempt in attempts if attempt.is_scored]
        unscored += planned - len(known)
        lows.append(sum(known) / planned)
        highs.append((sum(known) + planned - len(known)) / planned)
    lows += [0] * len(not_begun)
    highs += [1] * len(not_begun)
    return Range(fmean(lows), fmean(highs), unscored + not_begun.total())


def by_system(run: Run) -> dict[str, Scores]:
    return _grouped(run, lambda case: case.system.name, sorted(run.origins))


def by_difficulty(run: Run) -> dict[str, Scores]:
    return _grouped(run, lambda case: case.question.difficulty, DIFFICULTIES)


def by_element(run: Run) -> dict[str, ElementScore]:
    verdicts: dict[str, list[list[bool]]] = {element: [] for element in ELEMENTS}
    cases: Counter[str] = Counter()
    for attempts in run.scored_attempts.values():
        criteria = attempts[0].case.question.criteria
        cases.update({criterion.element for criterion in criteria})
        for at, criterion in enumerate(criteria):
            verdicts[criterion.element].append([one.details["met"][at] for one in attempts])
    return {
        element: ElementScore(
            criteria=sum(map(len, asked)),
            met=sum(map(sum, asked)),
            accuracy=fmean(map(fmean, asked)),
            cases=cases[element],
        )
        for element, asked in verdicts.items()
        if asked
    }


def time_error(run: Run) -> TimeError:
    scored = [attempt for attempt in run.all_attempts if attempt.is_scored]
    criteria = (point for attempt in scored for point in attempt.case.question.criteria)
    asked = sum(point.element == "time" for point in criteria)
    errors = [seconds for attempt in scored for seconds in attempt.details["time_errors"]]
    if not errors:
        return TimeError(asked, 0)
    sizes = [abs(seconds) for seconds in errors]
    percentiles = quantiles(sizes, n=10, method="inclusive") if len(sizes) > 1 else sizes
    return TimeError(
        asked=asked,
        answered=len(errors),
        median_seconds=median(errors),
        median_absolute_seconds=median(sizes),
        p90_absolute_seconds=percentiles[-1],
        within_1_minute=fmean(size <= 60 for size in sizes),
        within_5_minutes=fmean(size <= 300 for size in sizes),
    )


def outcomes(run: Run) -> dict[str, int]:
    return dict.fromkeys(OUTCOMES, 0) | Counter(attempt.outcome for attempt in run.all_attempts)


def usage(run: Run) -> UsageFigures:
    """Means are over scored attempts, as an error can come early. The total is over all."""
    used = [attempt.usage for attempt in run.all_attempts if attempt.is_scored]
    costs = [attempt.usage.cost for attempt in run.all_attempts]
    is_priced = None not in costs and any(costs)
    return UsageFigures(
        mean_input_tokens=_mean(use.input_tokens for use in used),
        mean_output_tokens=_mean(use.output_tokens for use in used),
        mean_turns=_mean(use.turns for use in used),
        mean_seconds=_mean(use.seconds for use in used),
        mean_cost_usd=_mean(use.cost for use in used) if is_priced else None,
        total_cost_usd=sum(filter(None, costs)) if is_priced else None,
        forced_answer_share=_mean(use.forced_answer for use in used),
    )


def epochs(run: Run) -> Epochs:
    """pass@k is over the cases that have k scored attempts."""
    by_epoch = list(zip(*run.attempts.values(), strict=False))
    strict = [mean for mean in map(scored_strict, by_epoch) if mean is not None]
    solved = [[one.values["strict"] for one in tries] for tries in run.scored_attempts.values()]
    sizes = list(map(len, solved))
    pass_at_k = {
        str(k): fmean(pass_at(k, len(case), case.count(1)) for case in solved if len(case) >= k)
        for k in range(1, min(len(by_epoch), max(sizes)) + 1)
    }
    spread = stdev(strict) if len(strict) > 1 else None
    return Epochs(len(by_epoch), min(sizes), max(sizes), strict, spread, pass_at_k)


def reason_confusion(run: Run) -> list[Confusion]:
    """How often each reason was answered for each label. It holds none of a model's own words."""
    return [
        Confusion(*key, len(answers), sum(is_met for _, is_met in answers))
        for key, answers in sorted(reason_answers(run).items())
    ]


def reason_answers(run: Run) -> dict[tuple[str, str, str], list[tuple[Attempt, bool]]]:
    """By system, label and tolerant reading: each attempt, and its official verdict."""
    systems = {case.system.name: case.system.description for case in run.cases}
    candidates = {
        name: {plain_name(reason.name): reason.name for reason in description.reasons}
        for name, description in systems.items()
    }
    answers: dict[tuple[str, str, str], list[tuple[Attempt, bool]]] = {}
    for attempt in run.all_attempts:
        case, details = attempt.case, attempt.details
        for point, given, met in zip(
            case.question.criteria, details["given"], details["met"], strict=True
        ):
            if point.element == "reason" and attempt.is_scored:
                known = candidates[case.system.name] | {plain_name(point.label): point.label}
                answered = known.get(plain_name(given), OTHER_REASON) if given else NO_REASON
                key = case.system.description.name, point.label, answered
                answers.setdefault(key, []).append((attempt, met and answered == point.label))
    return answers


def _grouped(run: Run, group_of: Callable[[Case], str], names: Iterable[str]) -> dict[str, Scores]:
    groups: dict[str, list[list[Attempt]]] = {name: [] for name in names}
    for attempts in run.scored_attempts.values():
        groups[group_of(attempts[0].case)].append(attempts)
    return {name: scores(cases) for name, cases in groups.items() if cases}


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
