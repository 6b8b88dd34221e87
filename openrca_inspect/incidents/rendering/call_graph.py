"""The call graph as rows and lanes, which stays readable where boxes and arrows would not.

Each component has a row, with callers above their callees. Each caller has a vertical line in
some lane, from which a branch leads to the row of each of its callees.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from openrca_inspect.evidence.diagnosis import Call, Diagnosis, Telemetry
from openrca_inspect.evidence.lookups import between
from openrca_inspect.incidents.rendering.overview import Overview
from openrca_inspect.plurals_and_lists import counted

MOST_ROWS = 60
SLOW_FACTOR, SLOW_MS = 3, 20
_MOST_PATHS = 6
_Ends = tuple[str, str]


@dataclass
class Edge:
    """The calls from one row to another. Only spans give them numbers."""

    source: str
    """That of a `Dependency`, or `runs_on`."""
    count: int = 0
    failed: int = 0
    slowest_ms: float = 0
    """The longest wait of those that count as slow."""
    is_on_path: bool = False
    """Whether it leads from a victim to its cause."""

    @property
    def is_troubled(self) -> bool:
        return bool(self.failed or self.slowest_ms)


@dataclass
class Row:
    name: str
    role: str
    """`cause`, `suspect` where the cause is unclear, `victim`, or none."""
    places: list[int]
    """Those of the suspects that are this component, or pods of it."""
    lane: int | None = None
    """That of its own line, if it calls anything."""
    callers: list[tuple[int, str, Edge]] = field(default_factory=list)
    lines: list[tuple[int, int, int, bool]] = field(default_factory=list)
    """Of each line in the row: its lane, top, bottom, and whether it is part of a path."""

    @property
    def named_callers(self) -> list[tuple[str, Edge]]:
        """Those worth words, the busiest first. For the others, the arrows say enough."""
        is_blamed = self.role in ("cause", "suspect")
        named = [
            (caller, edge)
            for _, caller, edge in self.callers
            if is_blamed or edge.is_troubled or edge.is_on_path
        ]
        return sorted(named, key=lambda item: -item[1].count)


@dataclass(frozen=True)
class CallGraph:
    rows: list[Row]
    lanes: int
    paths: list[list[tuple[str, str]]]
    """The names and roles from a victim to its cause. None is the end of another."""
    left_out: list[tuple[str, list[str]]]
    """A sentence's start, and the components that it is about."""
    joins_pods: bool


def call_graph(overview: Overview) -> CallGraph:
    telemetry = overview.diagnosis.telemetry
    paths = _paths(overview)
    edges = _edges(overview.diagnosis, paths)
    roles = _roles(overview)
    places = defaultdict(list)
    for place, suspect in enumerate(overview.shown, 1):
        places[_row_name(suspect.component, telemetry)].append(place)

    connected = {name for ends in edges for name in ends}
    on_paths = {name for path in paths for name in path}
    near = {name for ends in edges if not roles.keys().isdisjoint(ends) for name in ends}
    blamed = {name for name, role in roles.items() if role != "victim"}
    groups = blamed, on_paths, connected & places.keys(), near, connected
    by_importance = dict.fromkeys(name for group in groups for name in sorted(group))
    kept = set(list(by_importance)[:MOST_ROWS]) if edges else set()
    callees: dict[str, list[str]] = {name: [] for name in sorted(kept)}
    for caller, callee in sorted(edges):
        if {caller, callee} <= kept:
            callees[caller].append(callee)
    order = _callers_first(callees)
    rows = [Row(name, roles.get(name, ""), places.get(name, [])) for name in order]
    return CallGraph(
        rows,
        _draw_lines(rows, callees, edges),
        [[(name, roles.get(name, "")) for name in path] for path in _longest(paths)],
        _left_out(telemetry, connected, kept),
        any(name in telemetry.service_of for name in _named_in_dependencies(telemetry)),
    )


def _row_name(component: str, telemetry: Telemetry) -> str:
    return telemetry.service_of.get(component, component)


def _named_in_dependencies(telemetry: Telemetry) -> set[str]:
    return {name for edge in telemetry.dependencies for name in (edge.caller, edge.callee)}


def _roles(overview: Overview) -> dict[str, str]:
    telemetry = overview.diagnosis.telemetry
    victims = [victim for suspect in overview.blamed for victim in suspect.victims]
    roles = {_row_name(victim.component, telemetry): "victim" for victim in victims}
    role = "cause" if overview.diagnosis.stands_out else "suspect"
    return roles | {_row_name(suspect.component, telemetry): role for suspect in overview.blamed}


def _paths(overview: Overview) -> list[tuple[str, ...]]:
    paths = []
    for suspect in overview.blamed:
        for victim in suspect.victims:
            names = (_row_name(name, overview.diagnosis.telemetry) for name in victim.path)
            paths.append(tuple(name for name, _ in groupby(names)))
    return [path for path in dict.fromkeys(paths) if len(path) > 1]


def _longest(paths: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    endings = {path[start:] for path in paths for start in range(1, len(path))}
    return [path for path in paths if path not in endings][:_MOST_PATHS]


def _edges(diagnosis: Diagnosis, paths: list[tuple[str, ...]]) -> dict[_Ends, Edge]:
    telemetry = diagnosis.telemetry
    edges: dict[_Ends, Edge] = {}

    def edge_between(caller: str, callee: str, source: str) -> Edge:
        ends = _row_name(caller, telemetry), _row_name(callee, telemetry)
        return edges.setdefault(ends, Edge(source))

    for call in telemetry.calls:
        edge = edge_between(call.caller, call.callee, "spans")
        edge.count += call.count
        edge.failed += call.failed
        edge.slowest_ms = max(edge.slowest_ms, _slow_wait(call, diagnosis))
    for dependency in telemetry.dependencies:
        edge_between(dependency.caller, dependency.callee, dependency.source)
    for path in paths:
        for caller, callee in pairwise(path):
            edge_between(caller, callee, "runs_on").is_on_path = True
    return {ends: edge for ends, edge in edges.items() if ends[0] != ends[1]}


def _slow_wait(call: Call, diagnosis: Diagnosis) -> float:
    """The wait that two minutes of the window reach, if it is long. One slow minute is common."""
    points = between(call.waits, diagnosis.start.timestamp(), diagnosis.end.timestamp())
    wait = sorted([0, 0, *(value for _, value in points)])[-2]
    return wait if wait >= max(SLOW_FACTOR * call.usual_ms, call.usual_ms + SLOW_MS) else 0


def _callers_first(callees: dict[str, list[str]]) -> list[str]:
    """Depth first, which keeps a component near what it calls, and copes with cycles."""
    seen: set[str] = set()
    finished: list[str] = []

    def visit(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for callee in reversed(callees[name]):
                visit(callee)
            finished.append(name)

    called = {name for names in callees.values() for name in names}
    for name in sorted(callees, key=lambda name: (name in called, -len(callees[name]))):
        visit(name)
    return finished[::-1]


def _draw_lines(rows: list[Row], callees: dict[str, list[str]], edges: dict[_Ends, Edge]) -> int:
    """Give each caller a lane, and each row its lines. Returns the number of lanes."""
    number_of = {row.name: number for number, row in enumerate(rows)}

    def reach(caller: str, called: list[str]) -> range:
        numbers = [number_of[name] for name in (caller, *called)]
        return range(min(numbers), max(numbers) + 1)

    def draw(lane: int, crossed: range, is_path: bool) -> None:
        for number in crossed:
            top = 50 if number == crossed[0] else 0
            bottom = 50 if number == crossed[-1] else 100
            rows[number].lines.append((lane, top, bottom, is_path))

    reaches = {caller: reach(caller, called) for caller, called in callees.items() if called}
    lanes: list[set[int]] = []
    # Short lines lie next to the names, so that their branches cross few others.
    for caller, crossed in sorted(reaches.items(), key=lambda item: len(item[1])):
        lane = next((at for at, used in enumerate(lanes) if used.isdisjoint(crossed)), len(lanes))
        if lane == len(lanes):
            lanes.append(set())
        lanes[lane].update(crossed)
        rows[number_of[caller]].lane = lane
        for callee in callees[caller]:
            rows[number_of[callee]].callers.append((lane, caller, edges[caller, callee]))
        draw(lane, crossed, is_path=False)
        on_paths = [callee for callee in callees[caller] if edges[caller, callee].is_on_path]
        if on_paths:
            draw(lane, reach(caller, on_paths), is_path=True)
    return len(lanes)


def _left_out(
    telemetry: Telemetry, connected: set[str], kept: set[str]
) -> list[tuple[str, list[str]]]:
    of_level: dict[str, set[str]] = defaultdict(set)
    for component in telemetry.levels:
        name = _row_name(component, telemetry)
        of_level[telemetry.levels.get(name, "service")].add(name)
    left_out = []
    for level, names in of_level.items():
        lonely = sorted(names - connected - kept)
        if lonely:
            share = f"{len(lonely)} of {counted(len(names), level)}"
            left_out.append((f"{share}, with no known call near the window", lonely))
    cut = sorted(connected - kept)
    if cut:
        left_out.append((f"{counted(len(cut), 'component')}, for lack of room", cut))
    return left_out
