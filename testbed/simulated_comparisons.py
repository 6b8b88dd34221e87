"""Two simulated models, and how often the sizes planned from their pilots tell them apart.

An attempt is right if its window's ease plus its own luck passes a model's threshold.
"""

from collections import Counter
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist

import numpy as np

from openrca_inspect.results.estimate.power import plan_comparison
from openrca_inspect.results.statistics.intervals import SIGNIFICANCE, paired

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
