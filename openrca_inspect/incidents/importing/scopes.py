"""One name in two namespaces, clusters or environments is two components, such as prod/db-0."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from openrca_inspect.incidents.importing.labels import Origin, Scope

# In the order in which they are tried, as few as tell the scopes apart.
_PARTS = ("namespace", "cluster", "environment", "group")
_WRITTEN = ("cluster", "environment", "namespace", "group")
# One system's tools often spell these differently.
_SAME_ENVIRONMENT = (
    ("production", "prod", "prd"),
    ("staging", "stage", "stg"),
    ("development", "dev"),
)
_OTHER = "\0"
"""A value that is not known, but differs from those that are. A name leaves it out."""


class Place(NamedTuple):
    name: str
    replica: str
    """Its name, if it can be tied to the other."""
    level: str


class Scopes:
    """The prefix of each name, which is empty unless the name is in several scopes."""

    def __init__(self, places: dict[Origin, Place], inherited: Collection[str]) -> None:
        """The folder has rows of the `inherited` names, whose scopes are not known."""
        self._of_origin = _own_scopes(places)
        found = defaultdict(set)
        for at, place in places.items():
            for name in filter(None, (place.name, place.replica)):
                found[name].add(self._of_origin[at])
                if at.scope.given and name in inherited:
                    found[name].add(
                        Scope()._replace(**dict.fromkeys(at.scope.given.split(), _OTHER))
                    )
            if at.node and at.node != place.name:
                found[at.node].add(self._of_node(at))
        self._of_name = {name: _ScopesOfName(scopes) for name, scopes in found.items()}
        self.unplaced: set[str] = set()
        """Names in several scopes, some of whose rows do not say which."""

    def place(self, at: Origin, place: Place) -> Place:
        scope = self._of_origin[at]
        if not place.replica:
            return place._replace(name=self._prefix(place.name, scope) + place.name)
        scope = self._of_name[place.replica].completed(scope)
        prefix = self._prefix(place.name, scope)
        own_prefix = prefix or self._prefix(place.replica, scope)
        return Place(prefix + place.name, own_prefix + place.replica, place.level)

    def node(self, at: Origin) -> str:
        return self._prefix(at.node, self._of_node(at)) + at.node if at.node else ""

    def _of_node(self, at: Origin) -> Scope:
        return Scope(cluster=self._of_origin[at].cluster)

    def _prefix(self, name: str, scope: Scope) -> str:
        scopes = self._of_name[name]
        if not scopes.telling:
            return ""
        scope = scopes.completed(scope)
        values = [getattr(scope, part) for part in _WRITTEN if part in scopes.telling]
        if not any(values):
            self.unplaced.add(name)
        return "".join(f"{value}/" for value in dict.fromkeys(values) if value not in ("", _OTHER))


class _ScopesOfName:
    def __init__(self, scopes: set[Scope]) -> None:
        self._scopes = scopes
        self._parts = [part for part in _PARTS if any(getattr(scope, part) for scope in scopes)]
        self.telling: list[str] = []
        whole = {*map(self.completed, scopes)}
        for part in self._parts:
            values = defaultdict(set)
            for scope in whole:
                told = tuple(getattr(scope, other) for other in self.telling)
                values[told].add(getattr(scope, part))
            if any(len(found - {""}) > 1 for found in values.values()):
                self.telling.append(part)

    def completed(self, scope: Scope) -> Scope:
        """With each missing part on which all the scopes that it could be agree."""
        found = {}
        for part in self._parts:
            if not getattr(scope, part):
                values = {getattr(one, part) for one in self._scopes if _could_be(scope, one)}
                if len(values := values - {""}) == 1:
                    found[part] = values.pop()
        return scope._replace(**found)


def _own_scopes(places: dict[Origin, Place]) -> dict[Origin, Scope]:
    """Without the labels that are about what the origin reports on."""
    twins = defaultdict(list)
    names_of_pod = defaultdict(set)
    for at, place in places.items():
        twins[at._replace(scope=Scope())].append(at)
        names_of_pod[at.pod].add(place.name)
    scopes = {}
    environments = {at.scope.environment for at in places}
    spellings = {
        word: next(one for one in words if one in environments)
        for words in _SAME_ENVIRONMENT
        for word in environments.intersection(words)
    }
    for origin, alike in twins.items():
        given = {part for at in alike for part in at.scope.given.split()}
        place = places[alike[0]]
        void = {"given"}
        if place.level == "node":
            void |= {"namespace", "group"}
        elif origin.pod and not place.replica and len(names_of_pod[origin.pod]) > 1:
            # It is that of a collector.
            void.add("namespace")
        if origin.instance:
            void |= {part for part in _PARTS if _is_of_some_series(part, alike)}
        for at in alike:
            environment = spellings.get(at.scope.environment, at.scope.environment)
            scope = at.scope._replace(environment=environment)
            scope = scope._replace(**dict.fromkeys(void - given, ""))
            # A flag that sets some rows apart from their like says that those are elsewhere.
            scopes[at] = scope._replace(**{part: getattr(scope, part) or _OTHER for part in given})
    return scopes


def _is_of_some_series(part: str, origins: Iterable[Origin]) -> bool:
    """As a proxy's `cluster` is. All of a target's series have the labels that say where it is."""
    values = {getattr(at.scope, part) for at in origins}
    return "" in values and len(values) > 2


def _could_be(scope: Scope, other: Scope) -> bool:
    return all(one == two or not (one and two) for one, two in zip(scope, other, strict=True))
