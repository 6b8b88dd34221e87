"""Which pods make up a service, and which node each runs on."""

import re
from collections import defaultdict

from openrca_inspect.agents.detection.plan import Plan


class Topology:
    def __init__(self, plan: Plan, seen_on: dict[str, str]) -> None:
        self.level_of = {name: level for level, names in plan.components.items() for name in names}
        self.node_of = plan.runs_on | seen_on
        self.service_of: dict[str, str] = {}
        for name in self.level_of if plan.service_pattern else ():
            match = re.search(plan.service_pattern or "", name)
            if match and match[1] != name and match[1] in self.level_of:
                self.service_of[name] = match[1]
        self.members = _inverse(self.service_of)
        self.guests = _inverse(self.node_of)

    def within(self, component: str) -> set[str]:
        """The component, with the pods of a service or those on a node."""
        return {component, *self.members.get(component, ()), *self.guests.get(component, ())}

    def reach(self, component: str) -> set[str]:
        """Where a fault of the component can show: within it, and on the nodes of its pods."""
        inside = self.within(component)
        return inside | {self.node_of[each] for each in inside if each in self.node_of}

    def are_related(self, one: str, other: str) -> bool:
        return one in self.reach(other) or other in self.reach(one)


def _inverse(owner_of: dict[str, str]) -> dict[str, list[str]]:
    owned = defaultdict(list)
    for name, owner in sorted(owner_of.items()):
        owned[owner].append(name)
    return dict(owned)
