"""Paired differences, on the cases that both sides scored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike

from openrca_inspect.cases.criteria import ELEMENTS
from openrca_inspect.results.reading.runs import CaseKey, Run
from openrca_inspect.results.statistics.intervals import SIGNIFICANCE, Estimate, holm, paired


@dataclass(frozen=True)
class Difference:
    """One side's strict accuracy less the other's."""

    cases: int
    strict: Estimate
    p_value: float
    within_noise: bool


@dataclass(frozen=True)
class Gap:
    """Another figure of one side less the other's."""

    cases: int
    difference: Estimate
    p_value: float
    p_value_holm: float
    within_noise: bool


@dataclass(frozen=True)
class Comparison:
    run: str
    other: str
    difference: Difference
    p_value_holm: float
    mean_score: Gap
    by_system: dict[str, Gap]
    """In strict accuracy."""
    by_element: dict[str, Gap]
    """In the share of criteria that are met."""


@dataclass(frozen=True)
class _CaseMeans:
    """One run's means over its scored attempts at a case."""

    system: str
    strict: float
    score: float
    met: dict[str, list[float]]
    """By element, for each of its criteria."""


_Means = dict[CaseKey, _CaseMeans]


def compare_runs(runs: Sequence[Run]) -> list[Comparison]:
    """Each pair of runs that has a case in common.

    Holm's correction is over all pairs for the two scores, and within a pair for its parts.
    """
    means = {run.name: _case_means(run) for run in runs}
    pairs = [
        _compare(run, means[run], other, means[other])
        for run, other in combinations(means, 2)
        if means[run].keys() & means[other].keys()
    ]
    of_strict = holm([pair.difference.p_value for pair in pairs])
    of_score = _corrected([pair.mean_score for pair in pairs])
    return [
        replace(pair, p_value_holm=p_value, mean_score=gap)
        for pair, p_value, gap in zip(pairs, of_strict, of_score, strict=True)
    ]


def compare_with_floor(run: Run, floor: Mapping[CaseKey, float]) -> Difference:
    means = _case_means(run)
    return difference([means[key].strict - floor[key] for key in floor], _windows(list(floor)))


def difference(differences: ArrayLike, windows: ArrayLike) -> Difference:
    estimate, p_value = paired(differences, windows)
    return Difference(np.size(differences), estimate, p_value, p_value >= SIGNIFICANCE)


def _case_means(run: Run) -> _Means:
    means = {}
    for key, attempts in run.scored_attempts.items():
        case = attempts[0].case
        met: dict[str, list[float]] = {}
        for at, criterion in enumerate(case.question.criteria):
            share = fmean([attempt.details["met"][at] for attempt in attempts])
            met.setdefault(criterion.element, []).append(share)
        strict = fmean([attempt.values["strict"] for attempt in attempts])
        score = fmean([attempt.values["score"] for attempt in attempts])
        means[key] = _CaseMeans(case.system.name, strict, score, met)
    return means


def _compare(run: str, ours: _Means, other: str, theirs: _Means) -> Comparison:
    keys = [key for key in ours if key in theirs]
    windows = _windows(keys)
    strict = np.array([ours[key].strict - theirs[key].strict for key in keys])
    score = [ours[key].score - theirs[key].score for key in keys]
    systems = np.array([ours[key].system for key in keys])
    by_system = {}
    for system in sorted(set(systems.tolist())):
        inside = systems == system
        by_system[system] = _gap(int(inside.sum()), strict[inside], windows[inside])
    by_element = _by_element(keys, windows, ours, theirs)
    parts = iter(_corrected([*by_system.values(), *by_element.values()]))
    overall = difference(strict, windows)
    return Comparison(
        run,
        other,
        overall,
        overall.p_value,
        mean_score=_gap(len(keys), score, windows),
        by_system={name: next(parts) for name in by_system},
        by_element={name: next(parts) for name in by_element},
    )


def _by_element(
    keys: list[CaseKey], windows: np.ndarray, ours: _Means, theirs: _Means
) -> dict[str, Gap]:
    gaps: dict[str, Gap] = {}
    for element in ELEMENTS:
        cases = 0
        differences: list[float] = []
        of_criteria: list[int] = []
        for key, window in zip(keys, windows.tolist(), strict=True):
            if element in ours[key].met:
                cases += 1
                criteria = zip(ours[key].met[element], theirs[key].met[element], strict=True)
                differences += [our - their for our, their in criteria]
                of_criteria += [window] * len(ours[key].met[element])
        if cases:
            gaps[element] = _gap(cases, differences, of_criteria)
    return gaps


def _gap(cases: int, differences: ArrayLike, windows: ArrayLike) -> Gap:
    estimate, p_value = paired(differences, windows)
    return Gap(cases, estimate, p_value, p_value, p_value >= SIGNIFICANCE)


def _corrected(gaps: Sequence[Gap]) -> list[Gap]:
    p_values = holm([gap.p_value for gap in gaps])
    return [replace(gap, p_value_holm=p) for gap, p in zip(gaps, p_values, strict=True)]


def _windows(keys: list[CaseKey]) -> np.ndarray:
    return np.unique([window for _, window, *_ in keys], return_inverse=True)[1]
