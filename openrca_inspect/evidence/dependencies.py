"""Who needs whom: by spans, by the description, and by the names in KPIs and error lines."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from openrca_inspect.evidence.diagnosis import Call, Dependency, Template
from openrca_inspect.evidence.kpi_labels import other_ends
from openrca_inspect.evidence.panel import Panel
from openrca_inspect.evidence.programs import Programs
from openrca_inspect.evidence.topology import Topology
from openrca_inspect.evidence.vocabulary import is_complaint, text_topic

# Not the step of a path, and not the value of a field that says who asked.
_WORD = re.compile(r"(?:(?<=//)|(?<![\w/-]))[A-Za-z][\w-]*")
_WHO_ASKED = re.compile(r"(?i)\b(client|caller|source|user|application)\w*\"?[=:] ?\S+")
_FRAME = re.compile(r"\n[ \t][^\n]*")
_LONGEST_LINE = 2000


class Names:
    """Finds the components that a text names."""

    def __init__(self, topology: Topology, seen: Iterable[str], programs: Programs) -> None:
        self._topology = topology
        self._programs = programs
        names = sorted({*topology.level_of, *topology.members, *seen})
        self._by_folded = {name.casefold(): name for name in names}

    def edge_of(self, component: str, kpi: str) -> tuple[str, str] | None:
        """The caller and the callee, if the KPI measures calls between two known components."""
        for end in other_ends(kpi):
            host = re.split(r"[.:/]", end.text.rpartition("//")[2])[0]
            other = self._other(end.text, component) or self._other(host, component)
            if other:
                return (other, component) if end.is_caller else (component, other)
        return None

    def blamed_by(self, component: str, line: str) -> str | None:
        """The first other component that an error line names as one that it called."""
        text = _WHO_ASKED.sub("", _FRAME.sub("", line))[:_LONGEST_LINE]
        for word in _WORD.findall(text):
            other = self._other(word, component)
            # A name such as `index` is also a plain word.
            if other and (not other.isalpha() or is_complaint(text)):
                return other
        store = self._programs.store_named_by(text)
        # A client also raises its caller's own mistakes, such as a duplicate key.
        if store and (is_complaint(text) or text_topic(text)):
            return self._other(store, component)
        return None

    def _other(self, text: str, component: str) -> str | None:
        name = self._by_folded.get(text.casefold())
        service = self._topology.service_or_self
        if name is None or service(name) == service(component):
            return None
        return None if name in self._topology.guests else name


def find_dependencies(
    calls: Iterable[Call],
    depends_on: dict[str, list[str]],
    panels: Iterable[Panel],
    templates: Iterable[Template],
    topology: Topology,
    names: Names,
) -> tuple[Dependency, ...]:
    found = [Dependency(call.caller, call.callee, "spans") for call in calls]
    found += _described(depends_on, topology)
    for panel in panels:
        if panel.kind == "metric":
            edges = (names.edge_of(*label) for label in panel.labels if other_ends(label[1]))
            found += [Dependency(*edge, "metrics") for edge in edges if edge]
    for template in templates:
        callee = template.is_error and names.blamed_by(template.component, template.example)
        if callee:
            found.append(Dependency(template.component, callee, "logs"))

    first: dict[tuple[str, str], Dependency] = {}
    for edge in found:
        # A line may also name the one who called.
        reverse = first.get((edge.callee, edge.caller))
        if not (reverse and edge.source == "logs" and reverse.source != "logs"):
            first.setdefault((edge.caller, edge.callee), edge)
    return tuple(first.values())


def _described(depends_on: dict[str, list[str]], topology: Topology) -> Iterator[Dependency]:
    names = sorted({*topology.level_of, *topology.members})

    def matches(pattern: str) -> list[str]:
        if pattern in names:
            return [pattern]
        return [name for name in names if fnmatchcase(name, pattern)]

    for callers, callees in depends_on.items():
        called = [name for pattern in callees for name in matches(pattern)]
        for caller in matches(callers):
            yield from (Dependency(caller, name, "depends_on") for name in called if name != caller)


class Graph:
    """Paths along the dependencies. An edge of a service is one of each of its pods."""

    def __init__(
        self, dependencies: tuple[Dependency, ...], topology: Topology, programs: Programs
    ) -> None:
        self.dependencies = dependencies
        self.programs = programs
        self._topology = topology
        self._callees: dict[str, list[str]] = defaultdict(list)
        for edge in dependencies:
            self._callees[edge.caller].append(edge.callee)
        self._paths: dict[str, dict[str, tuple[str, ...]]] = {}

    def path(self, start: str, goal: str) -> tuple[str, ...]:
        """The shortest from one component to the other, both included. Empty if there is none."""
        if start not in self._paths:
            self._paths[start] = self._search(start)
        return self._paths[start].get(goal, ())

    def is_mapped(self, component: str) -> bool:
        """Whether spans or the description list its edges, so that a missing one means much."""
        return not self._mapped.isdisjoint(self._aliases(component))

    def has_edges(self, component: str) -> bool:
        return not self._ends.isdisjoint(self._aliases(component))

    @cached_property
    def _ends(self) -> set[str]:
        return {name for edge in self.dependencies for name in (edge.caller, edge.callee)}

    @cached_property
    def _mapped(self) -> set[str]:
        listed = [edge for edge in self.dependencies if edge.source in ("spans", "depends_on")]
        return {edge.caller for edge in listed} | {edge.callee for edge in listed}

    def _aliases(self, name: str) -> list[str]:
        service = self._topology.service_of.get(name)
        return sorted(self._topology.within(name) | ({service} if service else set()))

    def _search(self, start: str) -> dict[str, tuple[str, ...]]:
        node_of = self._topology.node_of
        queue: list[tuple[str, tuple[str, ...]]] = [(start, (start,))]
        reached: dict[str, tuple[str, ...]] = {}
        for name, path in queue:
            for alias in self._aliases(name):
                for callee in self._callees.get(alias, ()):
                    if callee != start and callee not in reached:
                        reached[callee] = (*path, callee)
                        queue.append((callee, reached[callee]))
        # To need a pod or a service is to need the other, and the pod's node.
        for name, path in list(reached.items()):
            for alias in self._aliases(name):
                reached.setdefault(alias, (*path[:-1], alias))
                if alias in node_of:
                    reached.setdefault(node_of[alias], (*reached[alias], node_of[alias]))
        return reached
