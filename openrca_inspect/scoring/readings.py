"""The official and the tolerant reading of one answer side by side, and why they differ."""

import re
from collections.abc import Sequence
from typing import TypedDict
from zoneinfo import ZoneInfo

from openrca_inspect.cases.criteria import Criterion
from openrca_inspect.scoring.grading import Grade, meets_tolerantly

_MAX_SHOWN = 120
_FORM = "JSON in double quotes, with only the three full keys and in their order"


class Readings(TypedDict):
    """Each list has an item for each scoring point."""

    official: list[str | None]
    tolerant: list[str | None]
    tolerant_met: list[bool]
    why: str


def compare_readings(official: Grade, tolerant: Grade) -> Readings | None:
    """`None` if both give each scoring point the same value and the same verdict."""
    if official.checks == tolerant.checks:
        return None
    return {
        "official": [check.given and shorten(check.given) for check in official.checks],
        "tolerant": [check.given and shorten(check.given) for check in tolerant.checks],
        "tolerant_met": [check.passed for check in tolerant.checks],
        "why": why_they_differ(official, tolerant),
    }


def recall_readings(
    criteria: Sequence[Criterion], met: list[bool], given: list[str | None], zone: ZoneInfo
) -> Readings | None:
    """From an older log, which holds the official verdicts but not the values behind them."""
    meets = meets_tolerantly(zone)
    pairs = zip(criteria, given, strict=True)
    tolerant_met = [value is not None and meets(point, value) for point, value in pairs]
    if tolerant_met == met:
        return None
    return {
        "official": [
            point.label if is_met else "(not recorded)"
            for point, is_met in zip(criteria, met, strict=True)
        ],
        "tolerant": given,
        "tolerant_met": tolerant_met,
        "why": f"The official scorer needs exact names and times, as {_FORM}, for each failure "
        "once. Score the log again to see what it read.",
    }


def why_they_differ(official: Grade, tolerant: Grade) -> str:
    found, wanted = len(official.predictions), official.failures
    if found > wanted:
        return (
            "The official scorer counts every answer object in the reply, drafts, repeats and {} "
            f"included. It found more than the {wanted} wanted, which scores 0."
        )
    if found < wanted:
        return (
            f"The official scorer reads only {_FORM}. It found {found} of the {wanted} wanted, "
            "which scores 0."
        )
    if len(tolerant.predictions) != wanted:
        return (
            "The tolerant reading takes only the last answer, and found "
            f"{len(tolerant.predictions)} of the {wanted} wanted there. The official scorer takes "
            "whatever has the exact form."
        )
    theirs, ours = (
        {value.strip() for said in grade.predictions for value in said.values()}
        for grade in (official, tolerant)
    )
    if theirs == ours:
        return (
            "The official scorer needs each name exactly as the label has it, letter case and "
            "spaces included, and each time as YYYY-MM-DD HH:MM:SS in the system's zone."
        )
    return (
        f"The official scorer reads only {_FORM}, wherever it stands, and runs anything else into "
        "a value. The tolerant reading takes the last answer in any form."
    )


def shorten(value: str) -> str:
    line = re.sub(r"[^\S ]", " ", value[:_MAX_SHOWN])
    return f"{line}…" if len(value) > _MAX_SHOWN else line
