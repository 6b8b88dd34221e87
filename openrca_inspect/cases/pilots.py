"""Pilots: a few cases that stand for a whole task."""

import hashlib
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import islice

from openrca_inspect.cases.cases import Case

_Group = tuple[str, ...]


def choose_pilot(cases: Sequence[Case], size: int) -> list[Case]:
    """The first cases of one fixed draw, so a larger pilot holds a smaller. They keep their order.

    Changing the draw would change the samples of a stored eval-set.
    """
    chosen = {case.id for case in islice(_draw(cases), min(size, len(cases)))}
    return [case for case in cases if case.id in chosen]


def _draw(cases: Sequence[Case]) -> Iterator[Case]:
    """Each next case is from the stratum that is furthest behind. Every window comes up before
    any comes up again."""
    sizes = Counter(group for case in cases for group in _groups(case))
    drawn: Counter[_Group] = Counter()
    count = 0

    def lag(queue: deque[Case]) -> int:
        return sum(
            sizes[group] * (count + 1) - drawn[group] * len(cases) for group in _groups(queue[0])
        )

    waiting = sorted(cases, key=lambda case: hashlib.sha256(case.id.encode()).digest())
    while waiting:
        strata: dict[_Group, deque[Case]] = {}
        for case in waiting:
            strata.setdefault(_groups(case)[0], deque()).append(case)
        waiting, windows = [], set()
        while queues := [queue for queue in strata.values() if queue]:
            case = max(queues, key=lag).popleft()
            if case.window in windows:
                waiting.append(case)
                continue
            windows.add(case.window)
            drawn.update(_groups(case))
            count += 1
            yield case


def _groups(case: Case) -> tuple[_Group, ...]:
    """Its stratum, and then the wider groups that are kept in proportion too."""
    system, difficulty = ("system", case.system.name), ("difficulty", case.question.difficulty)
    return system + difficulty, system, difficulty
