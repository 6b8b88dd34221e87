"""What may make a change harmless: a deploy, a rollout, scaling, or the load."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from openrca_inspect.evidence.candidates import Clue
from openrca_inspect.evidence.diagnosis import Event
from openrca_inspect.evidence.events import deploy_before, events_of
from openrca_inspect.evidence.panel import Panel
from openrca_inspect.evidence.plan import MINUTE
from openrca_inspect.evidence.silences import goes_on
from openrca_inspect.evidence.topics import DEAD
from openrca_inspect.evidence.topology import Topology
from openrca_inspect.evidence.vocabulary import words

# What tells replicas apart: a number, an address, or the suffixes that Kubernetes gives pods.
_REPLICA = re.compile(r"([-_.:]?\d+|-[a-z]*\d[a-z\d]*|-[bcdfghj-np-tv-xz]{5,10})+$")
_REMOVED = re.compile(r"(?i)scal(ed?|ing) (down|in|to)|SuccessfulDelete|Completed|decommission")
_WANTED_REPLICAS = re.compile(r"spec replicas|desired")
# A rollout may take this many minutes to bring a component back.
_BRIEF = 2


@dataclass(frozen=True)
class Routine:
    """Tells the states that are planned, or are only a fault of the monitoring, from outages."""

    events: tuple[Event, ...]
    topology: Topology
    panels: Sequence[Panel]
    activities: Sequence[Panel]

    def excuses(self, clue: Clue) -> bool:
        is_deployed = bool(deploy_before(clue.component, self.events, self.topology, clue.onset))
        if clue.topic == "restart":
            return is_deployed and clue.readings == 1 and clue.kind != "event"
        if clue.topic not in DEAD:
            return clue.topic == "mild alert" and is_deployed
        is_brief = clue.readings * clue.interval <= _BRIEF
        if is_brief and is_deployed and not clue.is_ongoing:
            return True
        near = events_of(clue.component, self.events, self.topology, clue.onset, clue.onset)
        if any(_REMOVED.search(event.text) for event in near) or self._is_unwanted(clue):
            return True
        # A target that is taken away may fail a last check or two.
        is_gone = clue.topic == "silent" or (is_brief and not self._reports_later(clue))
        return is_gone and clue.is_ongoing and self._has_stand_in(clue)

    def contradicts(self, clue: Clue) -> bool:
        """Whether a component that is said to be down goes on with its work."""
        others = [panel for panel in self.activities if panel.kind != "metric"]
        since, until = clue.onset + MINUTE, clue.end + MINUTE / 2
        return clue.topic == "down" and any(
            goes_on(panel, clue.component, since, until, share=0.5) for panel in others
        )

    def _reports_later(self, clue: Clue) -> bool:
        """Or whether the data ends with it, so that nothing is known of later."""
        panel = self.panels[clue.panel]
        return bool(np.isnan(panel.values[:, clue.last + 2 :]).all())

    def _has_stand_in(self, clue: Clue) -> bool:
        """Whether another replica goes on."""
        return any(
            goes_on(panel, name, clue.onset + MINUTE, clue.end + 3 * MINUTE)
            for panel in self.activities
            for name, _ in panel.labels
            if name != clue.component and self._family(name) == self._family(clue.component)
        )

    def _family(self, name: str) -> str:
        return self.topology.service_of.get(name) or _REPLICA.sub("", name)

    def _is_unwanted(self, clue: Clue) -> bool:
        """Whether it was scaled to no replicas."""
        names = {clue.component, self.topology.service_or_self(clue.component)}
        for panel in self.panels:
            first = max(int(clue.onset - panel.since) // MINUTE, 0)
            for row in np.flatnonzero(panel.rows["component"].isin(names)):
                is_zero = panel.values[row, first : first + 3] == 0
                if is_zero.any() and _WANTED_REPLICAS.search(words(panel.labels[row][1])):
                    return True
        return False


def follows_load(clues: pd.DataFrame) -> pd.Series:
    """Whether a rise comes with one of its component's requests that is at least half as steep."""
    factor = (1 + clues["height"] / clues["usual"]).where(clues["rises"] & (clues["usual"] > 0))
    rises = clues[["component", "onset", "topic"]].assign(factor=factor).dropna()
    loads = rises[rises["topic"] == "traffic"]
    pairs = rises.reset_index().merge(loads, on="component", suffixes=("", "_of_load"))
    is_together = (pairs["onset"] - pairs["onset_of_load"]).abs() <= 2 * MINUTE
    is_in_step = pairs["factor_of_load"] - 1 >= (pairs["factor"] - 1) / 2
    return pd.Series(clues.index.isin(pairs["index"][is_together & is_in_step]), clues.index)
