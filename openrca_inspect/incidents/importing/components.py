"""One name for each component across metrics, traces and logs, and its service and node."""

import re
from collections import defaultdict
from collections.abc import Collection

from openrca_inspect.incidents.importing.labels import Origin, clean, service_of_pod
from openrca_inspect.incidents.importing.ledger import Ledger

_ADDRESS = re.compile(r"[\d.]+|\[.*|localhost|host\.docker\.internal|.*/.*|[0-9a-f-]{36}")
# After the name of a known service, less than Kubernetes' own suffixes is enough.
_REPLICA = re.compile(r"-(\d+|[0-9a-f]{5,10}-[0-9a-z]{5})$")
_HOST_AND_PORT = re.compile(r"[\w.-]+:\d{2,5}")


class Components:
    """A service's rows are named by their pods if all of them say which, and else by the service.

    A name that the folder has keeps its meaning. The ledger is brought up to date.
    """

    def __init__(self, origins: Collection[Origin], ledger: Ledger) -> None:
        self._ledger, self._earlier = ledger, {*ledger.levels}
        named = (name for at in origins for name in (at.chosen, at.service, at.pod))
        self._services = {*self._earlier, *ledger.service_of.values(), *named} - {""}
        self._services |= {service_of_pod(name) for name in self._services} - {""}
        others = {name for at in origins for name in (at.node, at.job, at.other)} - {""}
        # Zipkin writes every name in lower case.
        spellings = [*sorted(self._services | others, reverse=True), *self._earlier]
        self._spelling = {name.casefold(): name for name in spellings}
        for at in origins:
            if at.pod and at.service:
                ledger.service_of.setdefault(at.pod, self._spelt(at.service))
        self._learn_addresses(origins)

        self.kpis: dict[Origin, str] = {}
        """For an origin with a legend: what is left of that without the component."""
        places = {at: self._place(self._without_legend(at)) for at in origins}
        replicas = defaultdict(set)
        for at, (service, replica, _) in places.items():
            if not at.is_of_all_pods:
                replicas[service].add(replica)
        by_pod = {ledger.service_of.get(name) for name in self._earlier}
        self.names: dict[Origin, str] = {}
        for at, (service, replica, level) in places.items():
            # An address says less than the service's name, unless there are several.
            is_worth_it = level == "pod" or len(replicas[service]) > 1
            is_whole = not replica or "" in replicas[service] or not is_worth_it
            is_whole |= service in self._earlier and service not in by_pod
            is_whole |= ledger.component == "service"
            name = service if is_whole and replica not in self._earlier else replica
            self.names[at] = name
            is_replica = name == replica
            ledger.levels.setdefault(
                name, "pod" if is_replica else level if not replica else "service"
            )
            if is_replica:
                ledger.service_of.setdefault(name, service)
            if at.node and at.node != name:
                ledger.nodes_of[name] = sorted({*ledger.nodes_of.get(name, ()), at.node})
        own = {name for at, name in self.names.items() if not at.is_of_all_pods}
        self.named_twice = (own & by_pod) - self._earlier
        """Services that now have rows under their own name, and had them under their pods'."""

    def _learn_addresses(self, origins: Collection[Origin]) -> None:
        """node_exporter's series give only an address, and a few others say whose it is."""
        nodes = defaultdict(set)
        for at in origins:
            if at.instance and at.node:
                nodes[at.instance].add(at.node)
                nodes[_host(at.instance)].add(at.node)
        for address, (node, *others) in nodes.items():
            if not others:
                self._ledger.node_at.setdefault(address, node)

    def _node_at(self, instance: str) -> str:
        addresses, known = (instance, _host(instance)), self._ledger.node_at
        earlier = (name for name in addresses if name in self._earlier)
        return next(earlier, "") or known.get(instance) or known.get(_host(instance), "")

    def _spelt(self, name: str) -> str:
        return self._spelling.get(name.casefold(), name)

    def _place(self, at: Origin) -> tuple[str, str, str]:
        """Its name; that of its replica, if it has one that can be tied to the name; its level."""
        if at.chosen and self._ledger.component not in (None, "service"):
            name = self._spelt(at.chosen)
            if service := self._service_of(name):
                self._ledger.service_of[name] = service
            return (
                name,
                "",
                "pod" if service or name == at.pod else "node" if name == at.node else "service",
            )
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
        return self._ledger.service_of.get(pod) or service_of_pod(pod) or numbered

    def _without_legend(self, at: Origin) -> Origin:
        """A heading is a KPI of the file's component, unless it names a component."""
        if not at.legend:
            return at
        key = f"{at.fallback}\n{at.legend}"
        component, kpi = self._ledger.legends.setdefault(key, self._read_legend(at))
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


def _host(instance: str) -> str:
    return re.sub(r":\d+$", "", instance)


def service_pattern(ledger: Ledger) -> str | None:
    """A regular expression that finds each pod's service in its name, and none in any other."""
    ties = {pod: service for pod, service in ledger.service_of.items() if pod in ledger.levels}
    services = sorted({service for pod, service in ties.items() if service in pod})
    if not services:
        return None
    pattern = f"(?:.*?-)??({_any_of(sorted(services, key=len, reverse=True))})[-@]"
    names = sorted({*ledger.levels, *services})
    wrong = [name for name in names if (at := re.match(pattern, name)) and at[1] != ties.get(name)]
    return f"^(?!(?:{_any_of(wrong)})$){pattern}" if wrong else f"^{pattern}"


def _any_of(names: list[str]) -> str:
    return "|".join(re.escape(name).replace("\\-", "-") for name in names)
