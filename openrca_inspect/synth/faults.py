"""How a failure unfolds: on its own hosts, then on their nodes, callers and neighbours.

The harder it is, the fainter, slower and shorter its own signs, the fewer KPIs show them, and the
more and louder its echoes. Its leading KPI, or else its calls, always move before any echo's.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from openrca_inspect.cases.records import MAX_HARDNESS, Failure
from openrca_inspect.synth.profile import Effect
from openrca_inspect.synth.rows import Flags, Floats, Ints
from openrca_inspect.synth.site import Site
from openrca_inspect.systems.description import Reason

# A fault holds its leading KPI for this many readings on end. A blip never does.
RUN = 3
_PLATEAU_MINUTES = 6
_MOST_SIDE_EFFECTS = 2


@dataclass(frozen=True)
class Push:
    """Something that moves a topic of a host. Times are seconds after the day's midnight."""

    host: str
    topic: str
    start: float
    minutes: int
    strength: float
    """From 0 for a KPI's least change to 1 for its greatest."""
    share: float = 0.7
    """The probability that it shows in each of the topic's other KPIs."""
    ramp: int = 0
    """The minutes that it takes to reach its strength."""
    is_run: bool = False
    """Whether it holds the leading KPI as a fault does."""
    is_cause: bool = False

    def covers(self, seconds: Floats | Ints) -> Flags:
        return (seconds >= self.start) & (seconds < self.start + self.minutes * 60)

    def muffled(self, by: float) -> "Push":
        return replace(self, strength=self.strength - by)


@dataclass(frozen=True)
class Fault:
    """A failure as the telemetry feels it. Times are seconds after the day's midnight."""

    reason: Reason
    effect: Effect
    hosts: list[str]
    start: float
    end: float
    strength: float
    pushes: tuple[Push, ...]
    queueing: list[str]
    """The callers whose own work slows down as requests pile up."""

    def covers(self, seconds: Floats | Ints) -> Flags:
        return (seconds >= self.start) & (seconds < self.end)


def unfold(site: Site, failure: Failure, start: float, rng: np.random.Generator) -> Fault:
    return _FaultBuilder(site, failure, start, rng).build()


class _FaultBuilder:
    """Draws the traits of one fault."""

    def __init__(
        self, site: Site, failure: Failure, start: float, rng: np.random.Generator
    ) -> None:
        self._site = site
        self._level = failure.level
        self._start = start
        self._rng = rng
        self._hardness = (failure.hardness or 0) / MAX_HARDNESS
        self._reason = site.reason(failure.reason)
        self._effect = site.profile.effects[failure.reason]
        self._hosts = site.members(failure.component)
        self._cadence = site.cadences.get((self._hosts[0], self._effect.topic), 1)

    def build(self) -> Fault:
        cause = self._cause()
        pushes = [replace(cause, host=host) for host in self._hosts if cause.topic]
        queueing = []
        if self._site.realism.has_hardness:
            pushes += self._side_effect_echoes(cause)
            pushes += self._neighbour_echoes(cause)
            callers = self._site.callers(self._hosts)
            queueing = [host for host in callers if self._rng.random() < 0.6 * self._hardness]
        else:
            for topic in self._effect.also:
                for host in self._hosts:
                    pushes.append(replace(cause, host=host, topic=topic, is_cause=False))
        return Fault(
            reason=self._reason,
            effect=self._effect,
            hosts=self._hosts,
            start=self._start,
            end=self._start + cause.minutes * 60,
            strength=cause.strength,
            pushes=tuple(pushes),
            queueing=queueing,
        )

    def _ease(self) -> float:
        """From 0 for the hardest to 1 for the plainest. Each trait strays a little from it."""
        if not self._site.realism.has_hardness:
            return 1
        return float(np.clip(1 - self._hardness + self._rng.normal(0, 0.12), 0, 1))

    def _cause(self) -> Push:
        """What the fault does to its own topic, on the first of its hosts."""
        shortest, longest = self._site.realism.fault_minutes
        if self._reason.shape == "plateau":
            shortest = _PLATEAU_MINUTES
        shortest = max(shortest, math.ceil(RUN * self._cadence))
        spare = max(0, longest - shortest)
        minutes = shortest + round(spare * self._ease() * self._rng.uniform(0.5, 1))
        has_hardness = self._site.realism.has_hardness
        may_spare_kpis = has_hardness and self._calls_suffice()
        return Push(
            host=self._hosts[0],
            topic=self._effect.topic,
            start=self._start,
            minutes=RUN if self._reason.shape == "peak" else minutes,
            strength=self._ease(),
            share=0.25 + 0.7 * self._ease() if has_hardness else 1,
            ramp=round(3 * (1 - self._ease()) * self._rng.random()),
            is_run=not may_spare_kpis or self._rng.random() < self._ease() / 2,
            is_cause=True,
        )

    def _calls_suffice(self) -> bool:
        """Whether spans alone tell this fault from every other."""
        calls = self._reason.calls
        alike = [other for other in self._site.system.description.reasons if other.calls == calls]
        is_traced = not self._site.traced.isdisjoint(self._site.with_guests(self._hosts))
        has_enough_calls = is_traced and not self._site.is_thin
        return calls is not None and alike == [self._reason] and has_enough_calls

    def _side_effect_echoes(self, cause: Push) -> list[Push]:
        """Other topics of the faulty hosts, or of their nodes."""
        echoes = []
        for topic in self._effect.also:
            echoes += self._maybe_echo(cause, self._hosts, topic)
        for name in self._rng.permutation(self._reason.side_effects)[:_MOST_SIDE_EFFECTS]:
            hosts = self._hosts
            if self._level not in self._site.reason(name).levels:
                hosts = sorted({self._site.node_of[host] for host in hosts})
            echoes += self._maybe_echo(cause, hosts, self._site.profile.effects[name].topic)
        return echoes

    def _maybe_echo(self, cause: Push, hosts: list[str], topic: str) -> list[Push]:
        if self._rng.random() >= 0.8 - 0.4 * self._ease():
            return []
        is_run = self._rng.random() < 0.5
        return [self._echo(cause, host, topic, is_run) for host in hosts]

    def _neighbour_echoes(self, cause: Push) -> list[Push]:
        neighbours = [host for host in self._site.neighbours(self._hosts) if self._strains(host)]
        order = self._rng.permutation(neighbours)
        count = round(4 * (1 - self._ease()) + self._rng.random())
        muffle = self._site.profile.muffle
        echoes = []
        for host in order[:count]:
            topic = self._rng.choice(self._strains(host))
            is_run = self._rng.random() < (0.5 - 0.4 * self._ease()) * (1 - muffle)
            echo = self._echo(cause, str(host), str(topic), is_run)
            echoes.append(echo.muffled(muffle))
        return echoes

    def _echo(self, cause: Push, host: str, topic: str, is_run: bool) -> Push:
        late = int(self._rng.integers(2))
        if is_run:
            # It comes after the first reading that can show the cause.
            late += math.ceil(self._cadence)
        strength = self._rng.random() * (1 - 0.6 * self._ease())
        minutes = max(1, cause.minutes - late)
        return Push(host, topic, cause.start + 60 * late, minutes, strength, is_run=is_run)

    def _strains(self, host: str) -> list[str]:
        return [topic for topic in self._site.profile.strains if topic in self._site.topics[host]]
