"""Accuracy against a numeric key. The names of these fields are keys of `--format json`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from openrca_inspect.results.reading.grouping import as_number
from openrca_inspect.results.reading.run_names import differing_keys, spell_out
from openrca_inspect.results.reading.runs import Run
from openrca_inspect.results.statistics.intervals import Estimate
from openrca_inspect.results.statistics.run_scores import scores


@dataclass(frozen=True)
class Point:
    x: float
    run: str
    cases: int
    strict: Estimate
    mean_score: Estimate


@dataclass(frozen=True)
class Curve:
    key: str
    name: str
    """What parts it from the other curves. It is empty if there are none."""
    points: list[Point]
    """By rising `x`."""

    @property
    def is_a_line(self) -> bool:
        """Not if two runs have the same `x`, since nothing then says which point follows which."""
        return len({point.x for point in self.points}) == len(self.points)


def curves(runs: Sequence[Run], group_by: Sequence[str]) -> list[Curve]:
    """Against the first key whose values are all numbers."""
    for key in group_by:
        having = [run for run in runs if key in run.setup.traits]
        places = {run.name: as_number(run.setup.traits[key]) for run in having}
        numbers = {name: x for name, x in places.items() if x is not None}
        if numbers and len(numbers) == len(places):
            return _curves(having, key, numbers, group_by)
    return []


def _curves(
    runs: Sequence[Run], key: str, places: dict[str, float], group_by: Sequence[str]
) -> list[Curve]:
    parting = _parting_traits(runs, key, places, group_by)
    points: dict[str, list[Point]] = {}
    for run in sorted(runs, key=lambda run: places[run.name]):
        name = spell_out(parting[run.name], prefixes=False)
        overall = scores(run.scored_attempts.values())
        point = Point(places[run.name], run.name, overall.cases, overall.strict, overall.mean_score)
        points.setdefault(name, []).append(point)
    unnamed = "the others" if len(points) > 1 else ""
    return [Curve(key, name or unnamed, points[name]) for name in sorted(points)]


def _parting_traits(
    runs: Sequence[Run], key: str, places: dict[str, float], group_by: Sequence[str]
) -> dict[str, dict[str, Any]]:
    """By run, what sets its curve apart.

    A value that is found at one place only, such as a checkpoint's own name, does not.
    """
    traits = {run.name: run.setup.traits for run in runs}
    labels = {label for run in runs for label in run.setup.labels}
    parting: dict[str, dict[str, Any]] = {name: {} for name in traits}
    for trait in differing_keys(list(traits.values())):
        is_chosen = trait in group_by or trait == "data"
        if trait == key or (trait in labels and not is_chosen):
            continue
        places_of: dict[str, set[float]] = {}
        for name, own in traits.items():
            places_of.setdefault(_text(own.get(trait)), set()).add(places[name])
        for name, own in traits.items():
            if is_chosen or len(places_of[_text(own.get(trait))]) > 1:
                parting[name][trait] = own.get(trait)
    return parting


def _text(value: Any) -> str:
    return json.dumps(value, sort_keys=True, default=str)
