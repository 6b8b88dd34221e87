"""The reasons that a draft offers."""

from collections.abc import Iterable
from typing import Any

from openrca_inspect.evidence.vocabulary import reason_topics
from openrca_inspect.systems.checks import UNMATCHABLE
from openrca_inspect.systems.description import name_problem

# The engine knows from a reason's words in which KPIs it shows. These keys tell it the rest.
_COMMON: dict[str, dict[str, Any]] = {
    "high CPU usage": {},
    "high memory usage": {},
    "high disk I/O": {},
    "disk full": {},
    "slow responses": {},
    "network delay": {"calls": "steady"},
    "packet loss": {"calls": "erratic"},
    "connections exhausted": {},
    "crash or restart": {},
    "application errors": {},
}


def draft_reasons(required: Iterable[str], levels: list[str]) -> list[dict[str, Any]]:
    """The required reasons among common ones, with nothing that tells the two apart.

    They are sorted, and all have every level. A common reason is left out if a required one says
    the same in other words, since an answer that chose it would be right and score nothing.
    """
    names = {name for name in required if not name_problem(name) and not UNMATCHABLE.search(name)}
    own_words = names - _COMMON.keys()
    for common in _COMMON:
        if not any(_mean_the_same(common, name) for name in own_words):
            names.add(common)
    reasons = []
    for name in sorted(names, key=lambda name: (name.casefold(), name)):
        reasons.append({"name": name, "levels": levels, **_COMMON.get(name, {})})
    return reasons


def _mean_the_same(common: str, other: str) -> bool:
    """Whether one is a kind of the other, going by the signs that their words stand for."""
    if common.casefold() == other.casefold():
        return True
    signs = set(reason_topics(common))
    other_signs = set(reason_topics(other))
    return bool(other_signs) and (signs <= other_signs or other_signs <= signs)
