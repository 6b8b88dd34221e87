"""Several pilots projected together. The names of these fields are the keys of the JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from openrca_inspect.results.estimate.pilot_log import Pilot
from openrca_inspect.results.estimate.power import Power, plan_comparison
from openrca_inspect.results.estimate.projection import SCHEMA_VERSION, Projection
from openrca_inspect.results.statistics.intervals import Estimate


@dataclass(frozen=True)
class PairPlan:
    run: str
    other: str
    common_cases: int
    """Of the two pilots."""
    cases: int
    """Of the smaller of their tasks."""
    comparison: Power


@dataclass(frozen=True)
class Total:
    input_tokens: Estimate
    output_tokens: Estimate
    cost_usd: Estimate | None
    """Unknown if that of any run that uses tokens is."""
    wall_seconds: Estimate
    """Of the runs, one after another."""


@dataclass(frozen=True)
class SeveralRuns:
    schema_version: int
    runs: list[Projection]
    total: Total
    pairs: list[PairPlan]
    """Each two runs whose pilots have a case in common."""
    notes: list[str]


def combine(
    pilots: Sequence[Pilot],
    projections: list[Projection],
    differences: Sequence[float],
    notes: list[str],
) -> SeveralRuns:
    pairs = []
    for first, second in combinations(pilots, 2):
        if first.cases.keys() & second.cases.keys():
            pairs.append(_plan(first, second, differences))
    return SeveralRuns(SCHEMA_VERSION, projections, _total(projections), pairs, notes)


def _plan(first: Pilot, second: Pilot, differences: Sequence[float]) -> PairPlan:
    common = [key for key in first.cases if key in second.cases]

    def solved(pilot: Pilot) -> list[list[float]]:
        return [[attempt.strict for attempt in pilot.cases[key]] for key in common]

    whole = min(first.whole, second.whole, key=lambda task: task.cases)
    power = plan_comparison(
        solved(first), differences, whole.cases, whole.cases_per_window, solved(second)
    )
    return PairPlan(first.name, second.name, len(common), whole.cases, power)


def _total(runs: Sequence[Projection]) -> Total:
    costs = [run.cost_usd for run in runs if run.cost_usd]
    is_priced = all(run.cost_usd or not run.total_tokens.value for run in runs)
    return Total(
        input_tokens=_sum([run.input_tokens for run in runs]),
        output_tokens=_sum([run.output_tokens for run in runs]),
        cost_usd=_sum(costs) if costs and is_priced else None,
        wall_seconds=_sum([run.wall_seconds for run in runs]),
    )


def _sum(figures: Sequence[Estimate]) -> Estimate:
    """The ends are added too: pilots run the same cases, so they miss the same dear ones."""
    return Estimate(
        sum(figure.value for figure in figures),
        sum(figure.low for figure in figures),
        sum(figure.high for figure in figures),
    )
