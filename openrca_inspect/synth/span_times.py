"""How long spans and calls take: on uneven hosts, with stalls and hiccups, and under faults."""

from dataclasses import dataclass

import numpy as np

from openrca_inspect.synth.day import Day, wander
from openrca_inspect.synth.faults import Fault
from openrca_inspect.synth.rows import Flags, Floats, Ints

_USUAL_GAP_MS = 2
_DELAYS_MS = (30, 800)
_TIMEOUT_MS = 200
# The timeout doubles each time that a packet is sent again.
_RETRY_WAITS = (1, 3, 7, 15)
_RETRY_PROBABILITIES = (0.55, 0.25, 0.13, 0.07)
# For each span.
_STALL_PROBABILITY = 0.004
_FAILURE_PROBABILITY = 0.001
# For each host, in a minute.
_HICCUP_PROBABILITY = 0.002
_SLOW_SPELL_PROBABILITY = 0.003
# Every call this early in a fault shows it.
_SURE_SECONDS = 45
# No call this close to a fault's start has a mishap that could pass for it.
_CLEAR_SECONDS = 200


@dataclass(frozen=True)
class Elapsed:
    """The milliseconds that something takes in each trace."""

    usual: Floats
    """Without any fault or mishap."""
    actual: Floats

    def __add__(self, other: "Elapsed") -> "Elapsed":
        return Elapsed(self.usual + other.usual, self.actual + other.actual)


class HostConditions:
    """By host and minute, how slow its work is and what its network adds, with no fault."""

    def __init__(self, day: Day) -> None:
        rng = day.rng("weather")
        hosts = day.site.hosts
        noise = day.realism.noise
        unrest = day.site.profile.unrest * day.realism.is_restless
        shape = (len(hosts), len(day.minutes))

        speeds = day.lasting_rng("speeds").lognormal(0, 0.2 * noise, (len(hosts), 1))
        drift = np.array([wander(rng, len(day.minutes), 5) for _ in hosts])
        self.slowness = speeds * np.exp(0.15 * noise * drift)
        for host, first in np.argwhere(rng.random(shape) < _SLOW_SPELL_PROBABILITY * unrest):
            self.slowness[host, first : first + rng.integers(1, 7)] *= rng.uniform(1.5, 5)

        is_hiccup = rng.random(shape) < _HICCUP_PROBABILITY * unrest
        # Two minutes on end, even of different hosts, could pass for a fault.
        is_hiccup &= np.convolve(is_hiccup.sum(axis=0), np.ones(7), "same") == 1
        self.hiccup_ms = is_hiccup * rng.uniform(*_DELAYS_MS, shape)


class SpanTimes:
    """The times within some traces. Each array has an item per trace, and hosts are indices."""

    def __init__(
        self,
        day: Day,
        conditions: HostConditions,
        starts: Floats,
        faults: list[Fault],
        rng: np.random.Generator,
        fault_rng: np.random.Generator,
    ) -> None:
        self._day = day
        self._conditions = conditions
        self._starts = starts
        self._rng = rng
        self._fault_rng = fault_rng
        self._minute = np.searchsorted(day.minutes, starts // 60).clip(max=len(day.minutes) - 1)
        self._faults = [fault for fault in faults if fault.covers(starts).any()]
        self._is_clear = np.zeros(len(starts), bool)
        if day.realism.is_restless:
            for fault in faults:
                self._is_clear |= np.abs(starts - fault.start) < _CLEAR_SECONDS

    def work(self, usual_ms: float, host: Ints, target: Ints) -> tuple[Elapsed, Flags]:
        """What a span takes without its calls, and whether it fails."""
        count = len(host)
        usual = usual_ms * self._conditions.slowness[target, self._minute]
        usual *= self._rng.lognormal(0, 0.5 * self._day.realism.noise, count)
        elapsed = usual.copy()
        failed = np.zeros(count, bool)
        if self._day.realism.is_restless:
            elapsed += self._stalls()
            failed |= self._rng.random(count) < _FAILURE_PROBABILITY
        for fault in self._faults:
            during = fault.covers(self._starts)
            is_hit = during & self._either_in(fault.hosts, host, target)
            slowdown = 1 + (fault.effect.slows_spans - 1) * (0.1 + fault.strength)
            elapsed[is_hit] *= slowdown
            if fault.effect.fails_spans:
                failed |= is_hit & (self._fault_rng.random(count) < 0.3 + 0.7 * fault.strength)
            if fault.queueing and (slowdown > 1 or fault.reason.calls):
                is_late = during & (self._starts > fault.start + _SURE_SECONDS)
                elapsed[is_late & self._either_in(fault.queueing, host, host)] *= 1 + slowdown
        return Elapsed(usual, elapsed), failed

    def gap(self, caller: Ints, callee: Ints) -> Elapsed:
        """By how much a caller's span outlasts its callee's."""
        usual = _USUAL_GAP_MS * self._rng.lognormal(0, 0.45 * self._day.realism.noise, len(caller))
        gap = usual.copy()
        if self._day.realism.is_restless:
            hiccups = self._conditions.hiccup_ms
            mishaps = self._stalls() + hiccups[caller, self._minute] + hiccups[callee, self._minute]
            gap += mishaps * ~self._is_clear
        for fault in self._faults:
            if fault.reason.calls:
                cut_off = self._day.site.with_guests(fault.hosts)
                is_hit = fault.covers(self._starts) & self._either_in(cut_off, caller, callee)
                gap += is_hit * self._network_delay(fault, is_hit)
        return Elapsed(usual, gap)

    def _network_delay(self, fault: Fault, is_hit: Flags) -> Floats:
        count = len(is_hit)
        if fault.reason.calls == "steady":
            least, most = _DELAYS_MS
            usual: float = least * (most / least) ** fault.strength
            return usual * self._fault_rng.lognormal(0, 0.05, count)
        if self._day.realism.has_hardness and not self._day.site.is_thin:
            # Evenly spread, so that even a quiet host loses some packets in every minute.
            share = 0.4 + 0.3 * fault.strength
            is_lost = (is_hit.cumsum() * share + self._fault_rng.random()) % 1 < share
            is_lost |= self._starts < fault.start + _SURE_SECONDS
            waits = is_lost * self._fault_rng.choice(_RETRY_WAITS, count, p=_RETRY_PROBABILITIES)
        else:
            # Every call loses packets, and short and long waits take turns.
            turns = is_hit.cumsum() + self._fault_rng.integers(len(_RETRY_WAITS))
            waits = np.take(_RETRY_WAITS, turns, mode="wrap")
        return np.asarray(_TIMEOUT_MS * waits, np.float64)

    def _stalls(self) -> Floats:
        is_stalled = self._rng.random(len(self._starts)) < _STALL_PROBABILITY
        return is_stalled * self._rng.lognormal(np.log(80), 1, len(self._starts))

    def _either_in(self, hosts: list[str], one: Ints, other: Ints) -> Flags:
        is_among = np.array([host in hosts for host in self._day.site.hosts])
        either: Flags = is_among[one] | is_among[other]
        return either
