"""Scoring points: the sentences of query.csv that hold a question's labels."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from openrca_inspect.runtime.errors import OpenRCAError

Element = Literal["time", "component", "reason"]
ELEMENTS: tuple[Element, ...] = ("time", "component", "reason")
TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
# Finding the best pairing of predictions and failures doubles in cost with each failure.
MAX_FAILURES = 12

TASK_ELEMENTS: dict[str, tuple[Element, ...]] = {
    "task_1": ("time",),
    "task_2": ("reason",),
    "task_3": ("component",),
    "task_4": ("time", "reason"),
    "task_5": ("time", "component"),
    "task_6": ("component", "reason"),
    "task_7": ELEMENTS,
}

# The benchmark's file format: what stands between "The only" or "The 2-th" and the label.
WORDING: dict[Element, str] = {
    "time": "root cause occurrence time is within 1 minutes (i.e., <=1min) of",
    "component": "predicted root cause component is",
    "reason": "predicted root cause reason is",
}
_ELEMENT_OF = {wording: element for element, wording in WORDING.items()}
_SENTENCE = re.compile(rf"The (?:only|\d+-th) ({'|'.join(map(re.escape, _ELEMENT_OF))}) (.+)")


@dataclass(frozen=True)
class Criterion:
    """One label to be matched: an element of the failure with this 0-based number."""

    failure: int
    element: Element
    label: str


def parse_criteria(scoring_points: str) -> tuple[Criterion, ...]:
    """The criteria of a question, in the order written.

    Raises:
        OpenRCAError: If a line is not a scoring point, or the failures are labelled unevenly.
    """
    criteria: list[Criterion] = []
    seen: dict[Element, int] = {}
    for line in filter(None, map(str.strip, scoring_points.splitlines())):
        sentence = _SENTENCE.fullmatch(line)
        if sentence is None:
            raise OpenRCAError(
                f"{line[:120]!r} is not a scoring point. Write one per line, such as "
                f"'The only {WORDING['component']} Tomcat01'."
            )
        element, label = _ELEMENT_OF[sentence[1]], sentence[2]
        if element == "time" and parse_time(label) is None:
            raise OpenRCAError(f"{label[:120]!r} is not a time. Write YYYY-MM-DD HH:MM:SS.")
        criteria.append(Criterion(seen.get(element, 0), element, label))
        seen[element] = seen.get(element, 0) + 1
        if seen[element] > MAX_FAILURES:
            raise OpenRCAError(f"A question can hold at most {MAX_FAILURES} failures. Split it.")

    if not criteria:
        raise OpenRCAError("There are no scoring points. Give at least one.")
    if len(set(seen.values())) > 1:
        counts = " and ".join(f"{count} for the {element}" for element, count in seen.items())
        raise OpenRCAError(f"The scoring points are {counts}. Give each failure the same ones.")
    return tuple(criteria)


def count_failures(criteria: tuple[Criterion, ...]) -> int:
    return 1 + max(criterion.failure for criterion in criteria)


def parse_time(text: str) -> datetime | None:
    """The time, if it is in the benchmark's own format."""
    try:
        return datetime.strptime(text, TIME_FORMAT)
    except ValueError:
        return None
