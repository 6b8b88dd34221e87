"""The call graph as rows and lanes, which stays readable where boxes and arrows would not.

Each component has a row, with callers above their callees. Each caller has a vertical line in
some lane, from which a branch leads to the row of each of its callees.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from openrca_inspect.evidence.diagnosis import Call, Diagnosis
from openrca_inspect.evidence.lookups import between

MOST_ROWS = 80
SLOW_FACTOR, SLOW_MS = 3, 20


@dataclass
class Edge:
    """The calls from one row to another."""

    count: int = 0
    failed: int = 0
    slowest_ms: float = 0
    """The longest wait of those that count as slow."""

    @property
    def is_troubled(self) -> bool:
        return bool(self.failed or self.slowest_ms)


@dataclass
class Row:
    name: str
    places: list[int]
    """Those of the suspects that are this component, or pods of it."""
    lane: int | None = None
    """That of its own line, if it calls anything."""
    callers: list[tuple[int, str, Edge]] = field(default_factory=list)
    lines: list[tuple[int, int, int, bool]] = field(default_factory=list)
    """Of each line that crosses the row: its lane, top, bottom, and whether it is a suspect's."""


@dataclass(frozen=True)
class CallGraph:
    rows: list[Row]
    lanes: int
    left_out: int
    joins_pods: bool


def call_graph(diagnosis: Diagnosis) -> CallGraph:
    service_of, calls = diagnosis.telemetry.service_of, diagnosis.telemetry.calls
    edges: dict[tuple[str, str], Edge] = defaultdict(Edge)
    for call in calls:
        caller, callee = (service_of.get(name, name) for name in (call.caller, call.callee))
        if caller != callee:
            edge = edges[caller, callee]
            edge.count += call.count
            edge.failed += call.failed
            edge.slowest_ms = max(edge.slowest_ms, _slow_wait(call, diagnosis))
    places = defaultdict(list)
    for place, suspect in enumerate(diagnosis.suspects, 1):
        places[service_of.get(suspect.component, suspect.component)].append(place)

    names = {name for ends in edges for name in ends}
    near = {name for ends in edges if not places.keys().isdisjoint(ends) for name in ends}
    kept = set(sorted(names, key=lambda at: (at not in places, at not in near, at))[:MOST_ROWS])
    callees: dict[str, list[str]] = {name: [] for name in sorted(kept)}
    for caller, callee in sorted(edges):
        if {caller, callee} <= kept:
            callees[caller].append(callee)
    order = {name: number for number, name in enumerate(_callers_first(callees))}
    rows = [Row(name, places.get(name, [])) for name in order]

    reaches = {
        caller: sorted(order[name] for name in (caller, *called))
        for caller, called in callees.items()
        if called
    }
    lanes: list[set[int]] = []
    # Short lines lie next to the names, so that their branches cross few others.
    for caller, (top, *_, bottom) in sorted(reaches.items(), key=lambda at: at[1][-1] - at[1][0]):
        crossed = range(top, bottom + 1)
        lane = next((at for at, used in enumerate(lanes) if used.isdisjoint(crossed)), len(lanes))
        if lane == len(lanes):
            lanes.append(set())
        lanes[lane].update(crossed)
        rows[order[caller]].lane = lane
        for callee in callees[caller]:
            rows[order[callee]].callers.append((lane, caller, edges[caller, callee]))
        for at in crossed:
            ends = 50 if at == top else 0, 50 if at == bottom else 100
            rows[at].lines.append((lane, *ends, caller in places))
    joins_pods = any(call.callee in service_of for call in calls)
    return CallGraph(rows, len(lanes), len(names - kept), joins_pods)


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
