"""How often the sizes that `openrca estimate` plans find a difference, on simulated scores.

    python -m benchmarks.comparison_plans DATASET

DATASET holds the questions, whose windows are used. An attempt is right if its window's ease plus
its own luck passes a model's threshold. Each trial runs two models' pilots and plans from them.
Then it runs the whole task anew for the planned epochs, and applies the report's paired test.
"""

import argparse
from collections import Counter
from dataclasses import dataclass
from math import sqrt
from pathlib import Path
from statistics import NormalDist

import numpy as np

from openrca_inspect.benchmark.cases import read_cases
from openrca_inspect.benchmark.pilots import choose_pilot
from openrca_inspect.results.estimate.power import plan_comparison
from openrca_inspect.results.statistics.intervals import SIGNIFICANCE, paired
from openrca_inspect.systems.description import all_systems

STRICT = 0.25
# With this weight on ease, half the variance in being right lies with the case.
HALF = 0.73


@dataclass(frozen=True)
class Models:
    difference: float
    related: float
    """The correlation of the two models' ease."""
    ease_weight: float = HALF

    def run(self, windows, epochs, rng):
        """For each model, an array of strict scores by case and epoch."""
        common = rng.normal(size=windows.max() + 1)
        scores = []
        for strict in (STRICT, STRICT + self.difference):
            own = rng.normal(size=len(common))
            ease = sqrt(self.related) * common + sqrt(1 - self.related) * own
            luck = rng.normal(size=(len(windows), epochs))
            drawn = sqrt(self.ease_weight) * ease[windows, None] + sqrt(1 - self.ease_weight) * luck
            scores.append((drawn > NormalDist().inv_cdf(1 - strict)).astype(float))
        return scores

    def are_told_apart(self, windows, epochs, rng):
        worse, better = self.run(windows, epochs, rng)
        return paired(better.mean(1) - worse.mean(1), windows)[1] < SIGNIFICANCE


def power(models, windows, epochs, trials, seed=1):
    rng = np.random.default_rng(seed)
    return np.mean([models.are_told_apart(windows, epochs, rng) for _ in range(trials)])


def cases_per_window(windows):
    return float(np.bincount(windows)[windows].mean())


def try_plans(models, windows, piloted, pilot_epochs, trials, seed=1):
    """The median planned epochs, the share of plans that name a number, and how often it works."""
    rng = np.random.default_rng(seed)
    task = (len(windows), cases_per_window(windows))
    planned, tally = [], Counter()
    for _ in range(trials):
        worse, better = (scores[piloted] for scores in models.run(windows, pilot_epochs, rng))
        (need,) = plan_comparison(worse.tolist(), [models.difference], *task, better.tolist()).needs
        planned.append(need.epochs or np.inf)
        if need.epochs:
            tally["named"] += 1
            tally["found"] += models.are_told_apart(windows, min(need.epochs, 200), rng)
    return np.median(planned), tally["named"] / trials, tally["found"] / max(1, tally["named"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--trials", type=int, default=1000)
    arguments = parser.parse_args()
    cases = [case for system in all_systems() for case in read_cases(arguments.dataset, system)]
    _, windows = np.unique([case.window for case in cases], return_inverse=True)
    one_pilot = [[1]] * 24 + [[0]] * 74
    for need in plan_comparison(one_pilot, [0.05, 0.1], 335, cases_per_window(windows)).needs:
        print(
            f"One pilot, {need.difference:.0%}: {need.fewest_epochs} to {need.most_epochs} epochs"
        )
    for models in (
        *(Models(0.05, 1), Models(0.05, 0.9), Models(0.05, 0), Models(0.1, 0)),
        *(Models(0.05, 0.9, ease_weight=0.5), Models(0.05, 0.9, ease_weight=0.93)),
    ):
        found = {k: power(models, windows, k, arguments.trials) for k in (1, 2, 3, 4, 5, 10, 100)}
        print(models, *(f"x{epochs}: {share:.0%}" for epochs, share in found.items()), sep="  ")
        for size, epochs in ((30, 1), (30, 2), (100, 2)):
            chosen = {case.id for case in choose_pilot(cases, size)}
            piloted = np.array([case.id in chosen for case in cases])
            median, named, works = try_plans(models, windows, piloted, epochs, arguments.trials)
            print(f"  pilots of {size} x{epochs}: {median:g} epochs, {named=:.0%}, {works=:.0%}")


if __name__ == "__main__":
    main()
