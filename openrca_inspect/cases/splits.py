"""The train and test splits. They divide days, because a day's files hold all its failures."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from openrca_inspect.cases.cases import Case, Side
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.systems.description import System

SPLITS = ("all", "train", "test")
_GENERATED_TEST_SHARE = 0.25


def side_of(case: Case) -> Side:
    return case.plain.side or _side(case, case.system.deployment.test_days)


def generated_test_days(system: System, days: set[str]) -> set[str]:
    """Of the days of a system's generated cases, those of the test split.

    They are the benchmark's test days if those leave a day on each side, and else the last ones.
    """
    described = days.intersection(system.deployment.test_days)
    if described and described != days:
        return described
    if len(days) < 2:
        return set()
    return set(sorted(days)[-math.ceil(_GENERATED_TEST_SHARE * len(days)) :])


def with_generated_sides(system: System, cases: list[Case], split: str) -> list[Case]:
    """All of a system's generated cases, each with its side."""
    test_days = generated_test_days(system, {case.day for case in cases})
    if split == "test" and not test_days:
        raise OpenRCAError(
            f"The generated cases of {system.name} lie on one day, so none is in the test split. "
            "Use split=all, or generate at least 2 cases with --days 2 or more."
        )
    return [replace(case, side=_side(case, test_days)) for case in cases]


def has_split(systems: Iterable[System]) -> bool:
    """If one of them names test days, those that name none are all on the train side."""
    return any(system.deployment.test_days for system in systems)


def check_split(split: str, systems: Sequence[System]) -> None:
    if split != "all" and not has_split(systems):
        raise OpenRCAError(
            f"{systems[0].name} has no split. Name its test days in its description, under "
            '[[deployments]]: test_days = ["YYYY_MM_DD"].'
        )


def _side(case: Case, test_days: Collection[str]) -> Side:
    return "test" if case.day in test_days else "train"
