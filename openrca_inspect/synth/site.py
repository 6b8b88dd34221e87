"""A system as the generator sees it: its hosts, their KPIs, and who can feel whose fault."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, product

from openrca_inspect.synth.profile import (
    KpiGroup,
    Profile,
    SeriesProfile,
    Span,
    TracesProfile,
    Volume,
    load_profile,
)
from openrca_inspect.synth.realism import Realism
from openrca_inspect.systems.description import Reason, System

# A steady KPI's greatest `noise` and `spread`.
STEADY_NOISE = 0.02
_STEADY_SPREAD = 0.05
_EVER_RISING = {"counter", "clock", "started"}


@dataclass(frozen=True)
class Kpi:
    """One KPI of a table, and the hosts that report it."""

    name: str
    group: KpiGroup
    hosts: list[str]


@dataclass(frozen=True)
class Site:
    """A system with its profile and a realism, and the topology that follows from them."""

    system: System
    realism: Realism
    is_thin: bool = False
    """Whether its days have few traces and may lack KPIs, the same ones on every host."""

    @cached_property
    def profile(self) -> Profile:
        return load_profile(self.system.description.name.casefold())

    @property
    def volume(self) -> Volume:
        return self.profile.thin if self.is_thin else self.profile.full

    @cached_property
    def pools(self) -> tuple[str, ...]:
        return self.system.description.components.get(self.profile.pool_level or "", ())

    @cached_property
    def hosts(self) -> list[str]:
        levels = self.system.description.components.values()
        candidates = [name for names in levels for name in names if name not in self.pools]
        return [*candidates, *self.profile.other_hosts]

    @cached_property
    def node_of(self) -> dict[str, str]:
        node_of: dict[str, str] = {}
        for guests, nodes in self.profile.placement.items():
            node_of.update(zip(self.select(guests), cycle(self.select(nodes))))
        return node_of

    @cached_property
    def kpis(self) -> dict[str, list[Kpi]]:
        """By the name of their table."""
        kpis: dict[str, list[Kpi]] = {}
        for table_name, table in self.profile.tables.items():
            if not isinstance(table, SeriesProfile):
                continue
            kpis[table_name] = []
            for group in table.kpis:
                hosts = [host for host in self.select(table.on) if re.match(group.on, host)]
                if self.realism.is_restless:
                    kpis[table_name] += [Kpi(name, group, hosts) for name in group.names]
                else:
                    kpis[table_name] += self._steady_kpis(group, hosts)
        return kpis

    @cached_property
    def topics(self) -> dict[str, set[str]]:
        """Those of each host."""
        topics: dict[str, set[str]] = {host: set() for host in self.hosts}
        for kpi in self._all_kpis:
            for host in kpi.hosts:
                topics[host].add(kpi.group.topic)
        return topics

    @cached_property
    def cadences(self) -> dict[tuple[str, str], float]:
        """By host and topic, the minutes between readings of the leading KPI."""
        cadences = {}
        for kpi in self._all_kpis:
            if kpi.group.leads:
                for host in kpi.hosts:
                    cadences[host, kpi.group.topic] = kpi.group.every
        return cadences

    @cached_property
    def traced(self) -> set[str]:
        """The hosts that record spans."""
        return {host for span in self._spans for host in self.select(span.on)}

    def select(self, on: str) -> list[str]:
        level = self.system.description.components.get(on)
        return list(level or (host for host in self.hosts if re.match(on, host)))

    def members(self, component: str) -> list[str]:
        return self.select(re.escape(component)) if component in self.pools else [component]

    def pool_of(self, host: str) -> str:
        return next((pool for pool in self.pools if host.startswith(pool)), host)

    def with_guests(self, hosts: list[str]) -> list[str]:
        """The hosts, and the guests that share their network."""
        return [*hosts, *(guest for guest, node in self.node_of.items() if node in hosts)]

    def callers(self, hosts: list[str]) -> list[str]:
        cut_off = set(self.with_guests(hosts))
        return sorted({caller for caller, callee in self._calls if callee in cut_off} - cut_off)

    def neighbours(self, hosts: list[str]) -> list[str]:
        """Callers, guests, hosts on the same node, and those that take over the same calls."""
        nodes = {self.node_of.get(host, host) for host in hosts}
        stems = {self._stem(host) for host in hosts}
        near = {host for host, node in self.node_of.items() if node in nodes}
        near |= {host for host in self.hosts if self._stem(host) in stems}
        return sorted(near.union(self.callers(hosts)) - set(hosts))

    def reason(self, name: str) -> Reason:
        return next(reason for reason in self.system.description.reasons if reason.name == name)

    def can_show(self, reason: str, component: str) -> bool:
        """Only a Java process has a heap, and only a traced host shows slow calls."""
        topic = self.profile.effects[reason].topic
        if not topic:
            return self.traced.issuperset(self.members(component))
        return all((host, topic) in self.cadences for host in self.members(component))

    def _steady_kpis(self, group: KpiGroup, hosts: list[str]) -> list[Kpi]:
        """A group's KPIs without their restlessness.

        Only those that the description names for a reason keep their topic, and they are read every
        minute. If it names none, the first stands for the group, and nothing moves it.
        """
        if _EVER_RISING & group.kinds.keys():
            return []
        named = [name for name in group.names if self._shows_a_reason(name)]
        is_constant = list(group.kinds) == ["constant"]
        steady = KpiGroup(
            names=group.names,
            kinds={"constant": 1} if is_constant else {"noisy": 1},
            usual=group.usual,
            spread=min(group.spread, _STEADY_SPREAD),
            noise=min(group.noise, STEADY_NOISE),
            most=group.most,
            # Rounding would make a small number jump.
            decimals=group.decimals if is_constant else 3,
            every=1 if named else group.every,
            topic=group.topic if named else "",
            moves=group.moves,
            leads=group.leads,
        )
        return [Kpi(name, steady, hosts) for name in named or group.names[:1]]

    def _shows_a_reason(self, kpi_name: str) -> bool:
        for reason in self.system.description.reasons:
            if any(re.search(pattern, kpi_name) for pattern in (*reason.rises, *reason.falls)):
                return True
        return False

    @cached_property
    def _all_kpis(self) -> list[Kpi]:
        return [kpi for kpis in self.kpis.values() for kpi in kpis]

    @cached_property
    def _spans(self) -> list[Span]:
        spans: list[Span] = []
        for table in self.profile.tables.values():
            if isinstance(table, TracesProfile):
                for tree in table.trees:
                    spans += tree.walk()
        return spans

    @cached_property
    def _calls(self) -> set[tuple[str, str]]:
        """Each host with each host that it calls."""
        selectors = set(self.profile.untraced_calls.items())
        for span in self._spans:
            selectors.update((span.on, call.on) for call in span.calls if call.on != span.on)
            if span.target:
                selectors.add((span.on, span.target))
        calls: set[tuple[str, str]] = set()
        for callers, callees in selectors:
            calls.update(product(self.select(callers), self.select(callees)))
        return calls

    def _stem(self, host: str) -> str:
        return self.pool_of(host).rstrip("0123456789")
