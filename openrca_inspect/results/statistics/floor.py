"""What the `guess` solver scores on a run's cases."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from statistics import fmean

from openrca_inspect.agents.guessing import STRATEGIES, Blind, History, make_guess
from openrca_inspect.cases.cases import Case, read_cases, recorded_failures
from openrca_inspect.cases.criteria import TIME_FORMAT, Criterion
from openrca_inspect.data.own_data import own_cases
from openrca_inspect.results.reading.runs import CaseKey, Run
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.scoring.answers import Prediction
from openrca_inspect.scoring.grading import TOLERANCE, match
from openrca_inspect.systems.description import System
from openrca_inspect.systems.folders import SYSTEM_FILE

RANDOM_SEEDS = 50


@dataclass(frozen=True)
class Floor:
    """Strict accuracy without telemetry: that of the best strategy, and of each."""

    strict: float
    strategy: str
    by_strategy: dict[str, float | None]


@dataclass(frozen=True)
class _Labels:
    scoring_points: dict[int, str]
    history: History


class Guesser:
    """Guesses at each case once, however many runs hold it."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._labels: dict[tuple[Path, str], _Labels | None] = {}
        self._scores: dict[tuple[str, CaseKey, Path | None], float] = {}

    def floor(self, run: Run, keys: Collection[CaseKey]) -> tuple[Floor, dict[CaseKey, float]]:
        """The floor on some of a run's cases, and the best strategy's strict score on each."""
        scores = self.by_case(run, keys)
        means = {strategy: fmean(by_case.values()) for strategy, by_case in scores.items()}
        best = max(means, key=means.__getitem__)
        by_strategy = {strategy: means.get(strategy) for strategy in STRATEGIES}
        return Floor(means[best], best, by_strategy), scores[best]

    def by_case(self, run: Run, keys: Collection[CaseKey]) -> dict[str, dict[CaseKey, float]]:
        """Each strategy's strict scores. `prior` is left out if the labels are not at hand."""
        folders = {name: self._labels_folder(run, name) for name in run.origins}
        cases = {key: run.attempts[key][0].case.plain for key in keys}
        return {
            strategy: {
                key: self._score(strategy, key, case, folders[case.system.name])
                for key, case in cases.items()
            }
            for strategy in STRATEGIES
            if strategy != "prior" or all(folders.values())
        }

    def _score(self, strategy: str, key: CaseKey, case: Case, folder: Path | None) -> float:
        folder = folder if strategy == "prior" else None
        if (strategy, key, folder) not in self._scores:
            question = case.question
            asked = Blind(case.id, case.system.description, case.window_start, question.failures)
            labels = self._read_labels(folder, case.system) if folder else None
            guesses = (
                make_guess(strategy, asked, seed=seed, history=labels.history if labels else None)
                for seed in range(RANDOM_SEEDS if strategy == "random" else 1)
            )
            solved = (_solves(guess, question.criteria) for guess in guesses)
            self._scores[strategy, key, folder] = fmean(solved)
        return self._scores[strategy, key, folder]

    def _labels_folder(self, run: Run, system: str) -> Path | None:
        """A data folder with the run's questions in it. A log holds no labels of other cases."""
        cases = [case.plain for case in run.cases if case.system.name == system]
        for folder in (run.origins[system].folder, self._data_dir):
            labels = self._read_labels(folder, cases[0].system)
            if labels and all(
                labels.scoring_points.get(case.question.row) == case.question.scoring_points
                for case in cases
            ):
                return folder
        return None

    def _read_labels(self, folder: Path, system: System) -> _Labels | None:
        place = (folder, system.name)
        if place not in self._labels:
            try:
                read = own_cases if (folder / SYSTEM_FILE).exists() else read_cases
                questions = [case.question for case in read(folder, system)]
                failures = recorded_failures(folder, system)
            except (OpenRCAError, OSError):
                self._labels[place] = None
            else:
                points = {question.row: question.scoring_points for question in questions}
                self._labels[place] = _Labels(points, History(failures))
        return self._labels[place]


def _solves(guess: list[Prediction], criteria: tuple[Criterion, ...]) -> bool:
    # Most guesses lack a name or a time, which is far quicker to see than the best pairing.
    given = {value for prediction in guess for value in prediction.values()}
    if not all(point.label in given for point in criteria if point.element != "time"):
        return False
    labels = sorted(_read_time(point.label) for point in criteria if point.element == "time")
    times = sorted(_read_time(prediction["time"]) for prediction in guess) if labels else []
    # If any order puts every time near its label, the order of the clock does.
    is_near = all(abs(time - label) <= TOLERANCE for time, label in zip(times, labels, strict=True))
    return is_near and match(guess, criteria).score == 1


@lru_cache(maxsize=256)
def _read_time(text: str) -> datetime:
    return datetime.strptime(text, TIME_FORMAT)
