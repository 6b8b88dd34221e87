"""How a wrongly named component stands to the culprit, by the system's description."""

import re
from fnmatch import fnmatchcase

from openrca_inspect.evidence.topology import Topology
from openrca_inspect.scoring.tolerant import plain_name
from openrca_inspect.systems.description import Description

RELATIONS = ("parent", "child", "victim", "sibling", "other_component")
"""The first that holds is the relation."""


class Relatives:
    def __init__(self, description: Description) -> None:
        self._topology = Topology(description.model_dump(), (), {})
        self._names = {plain_name(name): name for name in description.component_names}
        self._depends_on = description.depends_on
        self._victims: dict[str, set[str]] = {}
        unknowable = set()
        if not (self._topology.service_of or self._topology.node_of):
            unknowable |= {"parent", "child"}
        if not description.depends_on:
            unknowable.add("victim")
        self.knowable = [relation for relation in RELATIONS if relation not in unknowable]

    def relation(self, answered: str, culprit: str) -> str:
        """Both are plain names."""
        if answered not in self._names or culprit not in self._names:
            return "other_component"
        named = self._names[answered]
        cause = self._names[culprit]
        if cause in self._topology.within(named):
            return "parent"
        if named in self._topology.within(cause):
            return "child"
        if self._service_or_self(named) in self._victims_of(cause):
            return "victim"
        return "sibling" if self._kind(named) == self._kind(cause) else "other_component"

    def _service_or_self(self, name: str) -> str:
        return self._topology.service_of.get(name, name)

    def _kind(self, name: str) -> tuple[str, str]:
        stem = self._topology.service_of.get(name) or re.sub(r"\d+", "", name)
        return self._topology.level_of[name], stem

    def _victims_of(self, culprit: str) -> set[str]:
        """What depends on the culprit, directly or not. A pod stands as its service."""
        if culprit not in self._victims:
            faulty = {self._service_or_self(name) for name in self._topology.within(culprit)}
            reached = set(faulty)
            newest = faulty
            while newest:
                newest = self._callers_of(newest) - reached
                reached |= newest
            self._victims[culprit] = reached - faulty
        return self._victims[culprit]

    def _callers_of(self, names: set[str]) -> set[str]:
        """Both sides of the description's `depends_on` are patterns."""
        candidates = {self._service_or_self(name) for name in self._names.values()}
        callers: set[str] = set()
        for caller, callees in self._depends_on.items():
            if any(fnmatchcase(name, callee) for name in names for callee in callees):
                callers.update(name for name in candidates if fnmatchcase(name, caller))
        return callers
