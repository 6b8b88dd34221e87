"""What a policy earns that reads no telemetry. Only a reward above these shows learning."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from statistics import fmean

from openrca_inspect.agents.guessing import STRATEGIES, Blind, History, make_guess
from openrca_inspect.cases.cases import Case, recorded_failures
from openrca_inspect.cases.criteria import TIME_FORMAT, Criterion, Element
from openrca_inspect.cases.records import WINDOW
from openrca_inspect.scoring.answers import Prediction
from openrca_inspect.scoring.grading import TOLERANCE, match
from openrca_inspect.scoring.rewards import REWARDS, reward_for

# With this many, the standard error of their mean is at most 0.007.
_RANDOM_GUESSES = 5_000
_MAX_SEEDS = 50
_MINUTES = [timedelta(minutes=minute) for minute in range(WINDOW // timedelta(minutes=1))]


def blind_rewards(data_dir: Path, cases: Iterable[Case]) -> dict[str, dict[str, float]]:
    """For each kind of reward, the mean of each of `guess`'s strategies, and of `constant`."""
    by_system: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        by_system[case.system.name].append(case)
    count = sum(map(len, by_system.values()))
    seeds = min(_MAX_SEEDS, _RANDOM_GUESSES // count + 1)

    scores: dict[str, list[float]] = defaultdict(list)
    for own_cases in by_system.values():
        history = History(recorded_failures(data_dir, own_cases[0].plain.system))
        for strategy in STRATEGIES:
            for seed in range(seeds if strategy == "random" else 1):
                scores[strategy] += _guess_scores(own_cases, strategy, seed, history)
        scores["constant"] += _constant_scores(own_cases)

    means: dict[str, dict[str, float]] = {reward: {} for reward in REWARDS}
    for reward in REWARDS:
        for strategy, earned in scores.items():
            means[reward][strategy] = fmean(reward_for(score, reward) for score in earned)
    return means


def _guess_scores(cases: list[Case], strategy: str, seed: int, history: History) -> Iterator[float]:
    for shown in cases:
        # The history holds the names that are not disguised.
        case = shown.plain if strategy == "prior" else shown
        asked = Blind(case.id, case.system.description, case.window_start, case.question.failures)
        guess = make_guess(strategy, asked, seed=seed, history=history)
        yield match(guess, case.question.criteria).score


def _constant_scores(cases: list[Case]) -> Iterator[float]:
    """Those of the one component, reason and minute that earn most on these cases of a system.

    A policy finds this answer by heeding its rewards alone.
    """
    earnings: dict[Element, dict[str | timedelta, float]] = defaultdict(lambda: defaultdict(float))
    for case in cases:
        for criterion in case.question.criteria:
            for value in _values_that_meet(criterion, case):
                earnings[criterion.element][value] += 1 / len(case.question.criteria)
    best = {element: max(earned, key=earned.__getitem__) for element, earned in earnings.items()}
    for case in cases:
        prediction = {element: _written(value, case) for element, value in best.items()}
        guess: list[Prediction] = [prediction] * case.question.failures
        yield match(guess, case.question.criteria).score


def _values_that_meet(criterion: Criterion, case: Case) -> list[str | timedelta]:
    """A time is given by its distance from the start of the window."""
    if criterion.element != "time":
        return [criterion.label]
    time = datetime.strptime(criterion.label, TIME_FORMAT)
    offset = time - case.window_start.replace(tzinfo=None)
    return [minute for minute in _MINUTES if abs(minute - offset) <= TOLERANCE]


def _written(value: str | timedelta, case: Case) -> str:
    return value if isinstance(value, str) else (case.window_start + value).strftime(TIME_FORMAT)
