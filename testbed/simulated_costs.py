"""Simulated costs and scores, and how often an estimate from their pilot holds."""

from collections import Counter

import numpy as np

from openrca_inspect.cases.pilots import choose_pilot
from openrca_inspect.results.estimate.totals import project_total
from openrca_inspect.results.statistics.intervals import SIGNIFICANCE, paired


def tokens(turns, chance):
    """Each turn sends the whole conversation again."""
    return 3000 * turns + 600 * turns**2 * chance.lognormal(0, 0.3, len(turns))


def fixed_prompt(hard, chance):
    return np.exp(0.2 * hard + chance.normal(0, 0.2, len(hard)))


def any_length(hard, chance):
    turns = 12 * np.exp(0.4 * hard + chance.normal(0, 0.4, len(hard)))
    return tokens(turns.round().clip(1, 31), chance)


def mostly_all_turns(hard, chance):
    ran_out = hard + chance.normal(size=len(hard)) > -0.75
    return tokens(np.where(ran_out, 31, chance.integers(3, 31, len(hard))), chance)


def heavy_tail(hard, chance):
    return np.exp(0.7 * hard + chance.normal(0, 0.7, len(hard)))


def rare_runaways(hard, chance):
    ran_out = hard + chance.normal(size=len(hard)) > 1.8
    return tokens(np.where(ran_out, 31, chance.integers(3, 12, len(hard))), chance)


AGENTS = (fixed_prompt, any_length, mostly_all_turns, heavy_tail, rare_runaways)


def coverage(cases, size, agent, trials, seed=1):
    """The share of whole runs within the pilot's interval, and its median high over its low."""
    chance, chosen = np.random.default_rng(seed), {case.id for case in choose_pilot(cases, size)}
    piloted = [(at, case.system.name) for at, case in enumerate(cases) if case.id in chosen]
    sizes = Counter(case.system.name for case in cases)
    _, windows = np.unique([case.window for case in cases], return_inverse=True)
    _, systems = np.unique([case.system.name for case in cases], return_inverse=True)
    levels = np.array([case.question.difficulty_level for case in cases])
    covered, widths = 0, []
    for _ in range(trials):
        hard = chance.normal(size=windows.max() + 1)[windows]
        scale = chance.lognormal(0, 0.4, len(sizes))[systems] * (1 + 0.15 * levels)
        used, measured = scale * agent(hard, chance), {}
        for at, system in piloted:
            measured.setdefault(system, []).append([float(used[at])])
        total = project_total(measured, sizes, epochs=1)
        covered += total.low <= (scale * agent(hard, chance)).sum() <= total.high
        widths.append(total.high / total.low)
    return covered / trials, float(np.median(widths))


def power(strict, difference, cases, epochs, trials, seed=1):
    """How often the report's test finds the gap, when half the variance lies with the case."""
    chance = np.random.default_rng(seed)

    def solved(mean):
        return chance.binomial(epochs, chance.beta(mean, 1 - mean, cases)) / epochs

    gaps = (solved(strict + difference) - solved(strict) for _ in range(trials))
    return np.mean([paired(gap, np.arange(cases))[1] < SIGNIFICANCE for gap in gaps])
