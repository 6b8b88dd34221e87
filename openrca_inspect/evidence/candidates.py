"""Scored clues gathered into candidates: one for each component and moment."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from openrca_inspect.evidence.boxes import LONGEST
from openrca_inspect.evidence.diagnosis import Event
from openrca_inspect.evidence.plan import MINUTE
from openrca_inspect.evidence.topics import ALERTS, DEAD, LASTING, RESOURCES

Clue = Any
"""A row of the table of clues, as a named tuple. Its `score` is in log odds."""
NEARLY_AS_STRONG = 2
AFTERMATH = 8 * MINUTE
_AT_ONCE = 2.5 * MINUTE
# How long after a fault a change may still first show. Metrics are often averages, or read seldom.
_LAG = {"metric": 2 * MINUTE, "trace": MINUTE, "log": MINUTE, "event": 5 * MINUTE}


@dataclass(eq=False)
class Candidate:
    component: str
    clues: list[Clue]
    """The strongest first."""
    alone: float = 0
    """The log odds that it is in trouble, through its own fault or another's."""
    score: float = 0
    """The log odds that it is in trouble, and is the cause."""
    context: dict[str, float] = field(default_factory=dict)
    """The features that are added to the lead's score, to give `score`."""
    deploy: Event | None = None
    follows: "Candidate | None" = None
    """Another that could be the cause of this one."""
    victims: list["Candidate"] = field(default_factory=list)
    is_outside: bool = False

    @property
    def lead(self) -> Clue:
        return self.clues[0]

    @cached_property
    def strong(self) -> list[Clue]:
        return [clue for clue in self.clues if clue.score >= self.lead.score - NEARLY_AS_STRONG]

    @cached_property
    def onset(self) -> float:
        # An alert waits before it fires.
        measured = [clue for clue in self.clues if clue.topic not in ALERTS and clue.score > 0]
        dating = [clue for clue in self.strong if clue.topic not in ALERTS] or measured
        onsets = sorted(clue.onset for clue in dating or self.strong)
        return float(onsets[(len(onsets) - 1) // 4])

    @cached_property
    def end(self) -> float:
        """A level that stays changed, such as that of memory, need not mean that a fault lasts."""
        if self.lead.topic in ALERTS:
            return float(self.lead.end + AFTERMATH)
        if self.lead.topic in LASTING:
            return float(self.lead.end)
        return float(min(self.lead.end, self.lead.onset + LONGEST * MINUTE))

    @cached_property
    def slack(self) -> float:
        """How much later than its effects the cause may seem to begin."""
        return float(max(_AT_ONCE, 1.1 * MINUTE * self.lead.interval))

    @cached_property
    def plain(self) -> list[Clue]:
        """The lead, and the clues that would mean trouble by themselves."""
        return [self.lead, *(clue for clue in self.clues[1:] if clue.score > 0)]

    @cached_property
    def is_dead(self) -> bool:
        return any(clue.topic in DEAD for clue in self.plain)

    @cached_property
    def has_own_fault(self) -> bool:
        """Whether it shows more than what a fault elsewhere would cause in it."""
        return any(clue.topic in RESOURCES for clue in self.plain)

    @cached_property
    def complains(self) -> bool:
        return any(
            clue.complains for clue in self.clues if clue.score > min(self.lead.score - 1, -1)
        )

    def is_during(self, other: "Candidate") -> bool:
        """Whether it begins with the other, or while that lasts."""
        slack = max(self.slack, other.slack)
        return other.onset - slack <= self.onset <= max(other.end + MINUTE, other.onset + slack)


def gathered(ordered: pd.DataFrame) -> Iterator[Candidate]:
    """Each clue joins the strongest of its component that it touches in time."""
    of_owner: dict[str, list[Candidate]] = defaultdict(list)
    for row in ordered.itertuples():
        clue: Clue = row
        for candidate in of_owner[clue.owner]:
            lead = candidate.lead
            leads_up = lead.onset - AFTERMATH <= clue.onset <= lead.onset <= clue.end + _AT_ONCE
            if leads_up or lead.onset <= clue.onset <= candidate.end + _LAG[clue.kind]:
                candidate.clues.append(clue)
                break
        else:
            of_owner[clue.owner].append(Candidate(clue.owner, [clue]))
    for candidates in of_owner.values():
        yield from candidates
