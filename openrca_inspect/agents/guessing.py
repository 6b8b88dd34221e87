"""Answers made without telemetry. The `guess` solver and the report's floor both use these."""

import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from heapq import nsmallest
from itertools import cycle, islice
from typing import Generic, TypeVar

from openrca_inspect.cases.criteria import TIME_FORMAT
from openrca_inspect.cases.records import WINDOW, Failure
from openrca_inspect.scoring.answers import Prediction
from openrca_inspect.systems.description import Description

STRATEGIES = ("random", "first", "prior")
_MINUTE = timedelta(minutes=1)
_MINUTES = WINDOW // _MINUTE

_Label = TypeVar("_Label")


@dataclass(frozen=True)
class Blind:
    """All that a question tells someone who does not look at the telemetry."""

    case_id: str
    description: Description
    window_start: datetime
    failures: int


class _Tally(Generic[_Label]):
    """How often each label was seen, and where first, with any one day left out."""

    def __init__(self, seen: Iterable[tuple[date, _Label]]) -> None:
        self._totals: Counter[_Label] = Counter()
        self._by_day: Counter[tuple[date, _Label]] = Counter()
        self._firsts: dict[_Label, list[tuple[int, date]]] = {}
        for at, (day, label) in enumerate(seen):
            if not self._by_day[day, label]:
                self._firsts.setdefault(label, []).append((at, day))
            self._totals[label] += 1
            self._by_day[day, label] += 1

    def commonest(self, count: int, without: date) -> list[_Label]:
        """Of two that tie, the one seen first comes first. With no other day, there are none."""
        ranks = {
            label: (-times, next(at for at, day in self._firsts[label] if day != without))
            for label, total in self._totals.items()
            if (times := total - self._by_day[without, label])
        }
        return list(islice(cycle(nsmallest(count, ranks, key=ranks.__getitem__)), count))


class History:
    """A system's failures, counted once for all its questions."""

    def __init__(self, failures: Iterable[Failure]) -> None:
        dated = [(past.time.date(), past) for past in failures]
        self.minutes = _Tally(
            (day, (past.time - past.window_start) // _MINUTE) for day, past in dated
        )
        self.components = _Tally((day, past.component) for day, past in dated)
        self.reasons = _Tally((day, past.reason) for day, past in dated)


def make_guess(
    strategy: str, asked: Blind, *, seed: int = 0, history: History | None = None
) -> list[Prediction]:
    """One prediction for each failure of the question.

    Args:
        strategy: `random`, `first` or `prior`.
        asked: The question.
        seed: With the case's id, it decides what `random` draws.
        history: The system's failures, for `prior`, which ignores those of the question's day.
    """
    components = asked.description.component_names
    reasons = asked.description.reason_names
    count = asked.failures
    today = asked.window_start.date()

    if strategy == "random":
        chance = random.Random(f"{seed} {asked.case_id}")
        minutes = chance.choices(range(_MINUTES), k=count)
        components, reasons = chance.choices(components, k=count), chance.choices(reasons, k=count)
    elif strategy == "prior" and history and (minutes := history.minutes.commonest(count, today)):
        components = history.components.commonest(count, today)
        reasons = history.reasons.commonest(count, today)
    else:
        minutes = [_MINUTES // 2] * count
        components, reasons = components[:1] * count, reasons[:1] * count
    return [
        {
            "time": (asked.window_start + minute * _MINUTE).strftime(TIME_FORMAT),
            "component": component,
            "reason": reason,
        }
        for minute, component, reason in zip(sorted(minutes), components, reasons, strict=True)
    ]
