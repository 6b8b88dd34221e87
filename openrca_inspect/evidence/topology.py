"""Which pods make up a service, and which node each runs on."""

import re
from collections import defaultdict
from collections.abc import Iterable

from openrca_inspect.evidence.plan import Section


class Topology:
    def __init__(self, description: Section, seen: Iterable[str], seen_on: dict[str, str]) -> None:
        levels = description["components"].items()
        self.level_of: dict[str, str] = {name: level for level, names in levels for name in names}
        self.node_of: dict[str, str] = description["runs_on"] | seen_on
        pattern = description["service_pattern"]
        self.service_of: dict[str, str] = {
            name: match[1]
            for name in sorted({*self.level_of, *seen})
            if pattern and (match := re.search(pattern, name)) and match[1] not in (name, None)
        }
        self.members = _inverse(self.service_of)
        self.guests = _inverse(self.node_of)

    def candidate_for(self, component: str) -> str | None:
        """The component or, if only that can be named, its service."""
        names = (component, self.service_of.get(component))
        return next((name for name in names if name in self.level_of), None)

    def service_or_self(self, component: str) -> str:
        return self.service_of.get(component, component)

    def within(self, component: str) -> set[str]:
        """The component, with the pods of a service or those on a node."""
        return {component, *self.members.get(component, ()), *self.guests.get(component, ())}


def _inverse(owner_of: dict[str, str]) -> dict[str, list[str]]:
    owned = defaultdict(list)
    for name, owner in sorted(owner_of.items()):
        owned[owner].append(name)
    return dict(owned)
