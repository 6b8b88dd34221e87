"""One name in two namespaces, clusters or environments is two components, such as prod/db-0."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from openrca_inspect.incidents.importing.labels import Origin, Scope

# In the order in which they are tried, as few as tell the scopes apart.
_PARTS = ("namespace", "cluster", "environment", "group")
_WRITTEN = ("cluster", "environment", "namespace", "group")
_OTHER = "\0"
"""A value that is not known, but differs from those that are. A name leaves it out."""


class Place(NamedTuple):
    name: str
    replica: str
    """Its name, if it can be tied to the other."""
    level: str


class Scopes:
    """The prefix of each name, which is empty unless the name is in several scopes."""

    def __init__(self, places: dict[Origin, Place]) -> None:
        self._of_origin = _own_scopes(places)
        self._of_name: dict[str, set[Scope]] = defaultdict(set)
        for at, place in places.items():
            for name in filter(None, (place.name, place.replica)):
                self._of_name[name].add(self._of_origin[at])
            if at.node and at.node != place.name:
                self._of_name[at.node].add(self._of_node(at))
        self._telling = {name: _telling_parts(found) for name, found in self._of_name.items()}
        self.unplaced: set[str] = set()
        """Names in several scopes, some of whose rows do not say which."""

    def place(self, at: Origin, place: Place) -> Place:
        scope = self._of_origin[at]
        if place.replica:
            scope = _completed(scope, self._of_name[place.replica])
        prefix = self._prefix(place.name, scope)
        if not place.replica:
            return place._replace(name=prefix + place.name)
        own_prefix = prefix or self._prefix(place.replica, scope)
        return Place(prefix + place.name, own_prefix + place.replica, place.level)

    def node(self, at: Origin) -> str:
        return self._prefix(at.node, self._of_node(at)) + at.node

    def _of_node(self, at: Origin) -> Scope:
        return Scope(cluster=self._of_origin[at].cluster)

    def _prefix(self, name: str, scope: Scope) -> str:
        if not (parts := self._telling.get(name)):
            return ""
        scope = _completed(scope, self._of_name[name])
        values = [getattr(scope, part) for part in _WRITTEN if part in parts]
        if not any(values):
            self.unplaced.add(name)
        return "".join(f"{value}/" for value in dict.fromkeys(values) if value not in ("", _OTHER))


def _own_scopes(places: dict[Origin, Place]) -> dict[Origin, Scope]:
    """Without the labels that are about what the origin reports on."""
    twins = defaultdict(list)
    names_of_pod = defaultdict(set)
    for at, place in places.items():
        twins[at._replace(scope=Scope())].append(at.scope)
        names_of_pod[at.pod].add(place.name)
    scopes = {}
    for at, place in places.items():
        scope, others = at.scope._replace(given=""), twins[at._replace(scope=Scope())]
        is_collector = at.pod and not place.replica and len(names_of_pod[at.pod]) > 1
        if place.level == "node":
            scope = scope._replace(namespace="", group="")
        elif is_collector:
            scope = scope._replace(namespace="")
        if len(others) > 1:
            for part in _PARTS:
                is_given = any(part in other.given for other in others)
                if is_given and not getattr(scope, part):
                    scope = scope._replace(**{part: _OTHER})
                elif not is_given and at.instance and _is_of_some_series(part, others):
                    scope = scope._replace(**{part: ""})
        scopes[at] = scope
    return scopes


def _is_of_some_series(part: str, scopes: Iterable[Scope]) -> bool:
    """As a proxy's `cluster` is. All of a target's series have the labels that say where it is."""
    values = {getattr(scope, part) for scope in scopes}
    return "" in values and len(values) > 2


def _telling_parts(scopes: Collection[Scope]) -> list[str]:
    if len(scopes) == 1:
        return []
    whole = {_completed(scope, scopes) for scope in scopes}
    chosen: list[str] = []
    for part in _PARTS:
        values = defaultdict(set)
        for scope in whole:
            if getattr(scope, part):
                values[tuple(getattr(scope, other) for other in chosen)].add(getattr(scope, part))
        if any(len(found) > 1 for found in values.values()):
            chosen.append(part)
    return chosen


def _completed(scope: Scope, others: Collection[Scope]) -> Scope:
    """With each missing part on which all the scopes that it could be agree."""
    fitting = [other for other in others if _could_be(scope, other)]
    found = {}
    for part in _PARTS:
        values = {getattr(other, part) for other in fitting} - {""}
        if not getattr(scope, part) and len(values) == 1:
            found[part] = values.pop()
    return scope._replace(**found)


def _could_be(scope: Scope, other: Scope) -> bool:
    return all(one == two or not (one and two) for one, two in zip(scope, other, strict=True))
