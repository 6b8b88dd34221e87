"""The train and test splits. They divide days, because a day's files hold all its failures."""

from collections.abc import Iterable
from typing import Literal

from openrca_inspect.cases.cases import Case
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.systems.description import System

Side = Literal["train", "test"]
SPLITS = ("all", "train", "test")


def side_of(case: Case) -> Side:
    return "test" if case.day in case.system.deployment.test_days else "train"


def check_split(split: str, systems: Iterable[System]) -> None:
    for system in systems:
        if split != "all" and not system.deployment.test_days:
            raise OpenRCAError(
                f"{system.name} has no split. Name its test days in its description, under "
                '[[deployments]]: test_days = ["YYYY_MM_DD"].'
            )
