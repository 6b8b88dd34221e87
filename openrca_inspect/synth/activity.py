"""What happens to each host in a day, with or without a fault. All its KPIs feel the same."""

from collections.abc import Iterator

import numpy as np

from openrca_inspect.synth.day import Day, wander
from openrca_inspect.synth.faults import RUN, Push
from openrca_inspect.synth.rows import Flags

# Probabilities in a minute: for each host, and for each of its topics.
_RESTART_PROBABILITY = 0.0004
_BLIP_PROBABILITY = 0.004
_SURGE_PROBABILITY = 0.002
_SURGE_MINUTES = (RUN, 15)
# For each topic of a host that a recurring job can move.
_CHORE_PROBABILITY = 0.04
_CHORE_PERIODS = (14, 23)


class HostActivity:
    """The load, restarts and pushes of a day's hosts."""

    def __init__(self, day: Day) -> None:
        self._day = day
        minutes = len(day.minutes)
        self.load = {host: wander(day.rng("load", host), minutes, 4) for host in day.site.hosts}
        """By host and minute, how far its load is from the usual, in deviations."""
        self.restarts = self._restarts()
        """By host, the minutes in which it starts again."""
        self.pushes = self._pushes()
        """By host and topic, in time order, all that moves it."""

    def _restarts(self) -> dict[str, Flags]:
        day = self._day
        rng = day.rng("restarts")
        probability = _RESTART_PROBABILITY * day.site.profile.unrest * day.realism.is_restless
        restarts = {host: rng.random(len(day.minutes)) < probability for host in day.site.hosts}
        for fault in day.faults:
            if fault.effect.restarts:
                first_minute = np.flatnonzero(fault.covers(day.minutes * 60))[:1]
                for host in fault.hosts:
                    restarts[host][first_minute] = True
        return restarts

    def _pushes(self) -> dict[tuple[str, str], list[Push]]:
        of_faults = [push for fault in self._day.faults for push in fault.pushes]
        everything = list(self._blips_and_surges())
        if self._day.realism.is_restless:
            causes = {(push.host, push.topic) for push in of_faults if push.is_cause}
            # A fault could not be told from a job in the same KPI.
            everything += [push for push in self._chores() if (push.host, push.topic) not in causes]
            everything = [push.muffled(self._day.site.profile.muffle) for push in everything]
        everything += of_faults

        pushes: dict[tuple[str, str], list[Push]] = {}
        for push in sorted(everything, key=lambda push: push.start):
            pushes.setdefault((push.host, push.topic), []).append(push)
        return pushes

    def _blips_and_surges(self) -> Iterator[Push]:
        """Blips are as high as any fault. Surges are longer, but spare the leading KPI."""
        day = self._day
        rng = day.rng("unrelated")
        profile = day.site.profile
        if day.realism.is_restless:
            kinds = [(_BLIP_PROBABILITY, (1, RUN)), (_SURGE_PROBABILITY, _SURGE_MINUTES)]
            starts = day.minutes
        else:
            # Lone spikes: one reading each, and never two on end.
            kinds = [(_BLIP_PROBABILITY, (1, 2))]
            starts = day.minutes[day.minutes % 2 == 1]
        for host, topics in day.site.topics.items():
            for topic in sorted(topics & {*profile.strains, *profile.chores}):
                restlessness = profile.unrest * rng.lognormal(-0.5, 1)
                for probability, lengths in kinds:
                    is_start = rng.random(len(starts)) < probability * restlessness
                    for minute in starts[is_start].tolist():
                        length = int(rng.integers(*lengths))
                        yield Push(host, topic, minute * 60, length, rng.uniform(-0.5, 0.8))

    def _chores(self) -> Iterator[Push]:
        """Jobs that look like faults, but come several times an hour."""
        day = self._day
        rng = day.rng("chores")
        profile = day.site.profile
        for (host, topic), cadence in day.site.cadences.items():
            if topic in profile.chores and rng.random() < _CHORE_PROBABILITY * profile.unrest:
                period = int(rng.integers(*_CHORE_PERIODS))
                strength = 0.6 * rng.random()
                length = int(np.ceil(RUN * cadence))
                is_start = day.minutes % period == rng.integers(period)
                for minute in day.minutes[is_start].tolist():
                    yield Push(host, topic, minute * 60, length, strength, is_run=True)
