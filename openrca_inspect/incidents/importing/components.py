"""One name for each component across all signals, and its service and node."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from openrca_inspect.incidents.importing.labels import Origin, clean, service_of_pod
from openrca_inspect.incidents.importing.ledger import Inherited, Ledger
from openrca_inspect.incidents.importing.scopes import Place, Scopes

_ADDRESS = re.compile(r"[\d.]+|\[.*|localhost|host\.docker\.internal|.*/.*|[0-9a-f-]{36}")
# After the name of a known service, less than Kubernetes' own suffixes is enough.
_REPLICA = re.compile(r"-(\d+|[0-9a-f]{5,10}-[0-9a-z]{5})$")
_HOST_AND_PORT = re.compile(r"[\w.-]+:\d{2,5}")


class Components:
    """A service's rows are named by their pods if all of them say which, and else by the service.

    The order of the origins makes no difference. Those that are not `measured` have only events,
    and follow the others. `label` is --component.
    """

    def __init__(
        self,
        origins: Iterable[Origin],
        measured: Collection[Origin],
        inherited: Inherited,
        label: str | None,
    ) -> None:
        origins = sorted(origins)
        self._inherited, self._earlier, self._label = inherited, {*inherited.levels}, label
        named = (name for at in origins for name in (at.chosen, at.service, at.pod))
        self._services = {*self._earlier, *inherited.service_of.values(), *named} - {""}
        self._services |= {service_of_pod(name) for name in self._services} - {""}
        others = {name for at in origins for name in (at.node, at.job, at.other)} - {""}
        # Zipkin writes every name in lower case.
        spellings = [*sorted(self._services | others, reverse=True), *self._earlier]
        self._spelling = {name.casefold(): name for name in spellings}
        self._service_of_pod = dict(inherited.service_of)
        for at in origins:
            if at.pod and at.service:
                self._service_of_pod.setdefault(at.pod, self._spelt(at.service))
        self._node_at_address = _nodes_by_address(origins) | inherited.node_at

        self.kpis: dict[Origin, str] = {}
        """For an origin with a legend: what is left of that without the component."""
        self.names: dict[Origin, str] = {}
        self.levels = dict(inherited.levels)
        self.service_of = dict(inherited.service_of)
        self.nodes_of = dict(inherited.nodes_of)
        bare = {at: Place(*self._place(self._without_legend(at))) for at in origins}
        scopes = Scopes(bare, self._earlier)
        places = {at: scopes.place(at, place) for at, place in bare.items()}
        deciding = {at for at in origins if at in measured and not at.is_of_all_pods}
        self._replicas: dict[str, set[str]] = defaultdict(set)
        for at in deciding:
            self._replicas[places[at].name].add(places[at].replica)
        self._with_pods = {places[at].name for at in deciding if places[at].level == "pod"}
        self._earlier_by_pod = {inherited.service_of.get(name) for name in self._earlier}
        for at in sorted(origins, key=lambda at: at not in deciding):
            self._name(at, places[at], scopes.node(at))
        self.unplaced = scopes.unplaced
        self.presumed = {self.names[at] for at in origins if at.scope} & self._earlier
        """Inherited components that are taken to be in the scope of their new rows."""
        own = {self.names[at] for at in deciding}
        qualified = {bare[at].replica or bare[at].name for at in origins if bare[at] != places[at]}
        self.named_twice = (own & self._earlier_by_pod) - self._earlier
        self.named_twice |= qualified & self._earlier
        """Those whose inherited rows have another name than their new ones."""

    def _name(self, at: Origin, place: Place, node: str) -> None:
        service, replica, level = place
        is_replica = bool(replica) and (replica in self._earlier or not self._is_whole(place))
        self.names[at] = name = replica if is_replica else service
        self.levels.setdefault(name, "pod" if is_replica else "service" if replica else level)
        if is_replica or (level == "pod" and replica):
            self.service_of.setdefault(replica, service)
        elif level == "pod" and (tie := self._service_of(name.rpartition("/")[2])):
            self.service_of.setdefault(name, "".join(name.rpartition("/")[:2]) + tie)
        if at.node and node != name:
            self.nodes_of[name] = sorted({*self.nodes_of.get(name, ()), node})

    def _is_whole(self, place: Place) -> bool:
        replicas = self._replicas[place.name]
        was_whole = place.name in self._earlier and place.name not in self._earlier_by_pod
        if was_whole or self._label == "service" or "" in replicas:
            return True
        if place.level == "pod":
            return bool(replicas) and place.name not in self._with_pods
        # An address says less than the service's name, unless there are several.
        return len(replicas) < 2 or place.replica not in replicas

    def _node_at(self, instance: str) -> str:
        addresses, known = (instance, _host(instance)), self._node_at_address
        earlier = (name for name in addresses if name in self._earlier)
        return next(earlier, "") or known.get(instance) or known.get(_host(instance), "")

    def _spelt(self, name: str) -> str:
        return self._spelling.get(name.casefold(), name)

    def _place(self, at: Origin) -> tuple[str, str, str]:
        """Its name; that of its replica, if it has one that can be tied to the name; its level."""
        if at.chosen and self._label not in (None, "service"):
            name = self._spelt(at.chosen)
            is_pod = self._service_of(name) or name == at.pod
            return name, "", "pod" if is_pod else "node" if name == at.node else "service"
        if at.chosen:
            at = Origin(other=at.chosen)
        host = _host(at.instance)
        host = "" if _ADDRESS.fullmatch(host) else host
        known = [name for name in (at.other, at.job, host) if self._spelt(name) in self._services]
        # A scrape has an instance. Without one, a job is only how logs were shipped.
        usual = (at.job, at.other) if at.instance else (at.other,)
        pod = at.pod or next(filter(self._service_of, (at.other, host, at.node)), "")
        service = self._service_of(pod) if pod and not at.service else ""
        service = self._spelt(next(filter(None, (at.service, service, *known, *usual)), ""))
        if pod and not (at.service and not at.pod):
            if service in ("", pod) or not (
                at.service or self._service_of(pod) or f"{service}-" in pod
            ):
                return pod, "", "pod"
            return service, *((pod, "pod") if f"-{service}-" in f"-{pod}" else ("", "service"))
        if service and at.instance and host != service:
            return service, host or f"{service}@{at.instance}", "service"
        if service:
            return service, "", "service"
        if node := at.node or self._node_at(at.instance) or host or at.instance:
            return self._spelt(node), "", "node"
        return clean(at.job or at.fallback) or "system", "", "service"

    def _service_of(self, pod: str) -> str:
        stem = _REPLICA.sub("", pod)
        numbered = stem if stem != pod and stem in self._services else ""
        return self._service_of_pod.get(pod) or service_of_pod(pod) or numbered

    def _without_legend(self, at: Origin) -> Origin:
        """A heading is a KPI of the file's component, unless it names a component."""
        if not at.legend:
            return at
        key = f"{at.fallback}\n{at.legend}"
        component, kpi = self._inherited.legends.get(key) or self._read_legend(at)
        self.kpis[at] = kpi
        if _HOST_AND_PORT.fullmatch(component):
            return Origin(instance=component)
        return Origin(other=component) if component else Origin(fallback=at.fallback)

    def _read_legend(self, at: Origin) -> tuple[str, str]:
        legend = clean(at.legend)
        if _HOST_AND_PORT.fullmatch(legend):
            return legend, at.fallback
        words = re.split(r"([\s_:/|,()]+)", legend)
        for first, last in [(0, len(words)), *((n, n + 1) for n in range(0, len(words), 2))]:
            name = "".join(words[first:last])
            if name.casefold() in self._spelling or service_of_pod(name):
                rest = "".join(words[: max(first - 1, 0)] + words[last:]).strip(" _:/|,-")
                return name, rest or at.fallback
        return "", at.legend


def _nodes_by_address(origins: Iterable[Origin]) -> dict[str, str]:
    """node_exporter's series give only an address, and a few others say whose it is."""
    nodes = defaultdict(set)
    for at in origins:
        if at.instance and at.node:
            nodes[at.instance].add(at.node)
            nodes[_host(at.instance)].add(at.node)
    return {address: node for address, (node, *others) in nodes.items() if not others}


def _host(instance: str) -> str:
    return re.sub(r":\d+$", "", instance)


def service_pattern(ledger: Ledger) -> str | None:
    """A regular expression that finds each pod's service in its name, and none in any other."""
    ties = {pod: service for pod, service in ledger.service_of.items() if pod in ledger.levels}
    services = sorted({service for pod, service in ties.items() if service in pod})
    if not services:
        return None
    leads = "-/" if any("/" in pod for pod in ties) else "-"
    lead = f"[{leads}]" if len(leads) > 1 else leads
    pattern = f"(?:.*?{lead})??({_any_of(sorted(services, key=len, reverse=True))})[-@]"
    known = {*services}
    found = {name: _service_within(name, known, leads) for name in sorted({*ledger.levels, *known})}
    wrong = [name for name, service in found.items() if service not in (None, ties.get(name))]
    return f"^(?!(?:{_any_of(wrong)})$){pattern}" if wrong else f"^{pattern}"


def _service_within(name: str, services: set[str], leads: str) -> str | None:
    """What the pattern finds, without trying each service in turn."""
    starts = [0, *(at + 1 for at, letter in enumerate(name) if letter in leads)]
    ends = [at for at, letter in enumerate(name) if letter in "-@"]
    parts = (name[start:end] for start in starts for end in reversed(ends))
    return next((part for part in parts if part in services), None)


def _any_of(names: list[str]) -> str:
    return "|".join(re.escape(name).replace("\\-", "-") for name in names)
