"""The time that calls lose on the way, and the component that the slow ones have in common."""

import numpy as np
import pandas as pd

from openrca_inspect.evidence.diagnosis import Call
from openrca_inspect.evidence.panel import Floats, Panel, quantile, ratio, tally, unless_began_lower
from openrca_inspect.evidence.plan import MINUTE, Plan
from openrca_inspect.evidence.spans import Traces
from openrca_inspect.evidence.topology import Topology

# An edge seen in fewer minutes may never have been seen healthy.
_ENOUGH_MINUTES = 8
# The number of calls in a minute at which an edge has half of its full say.
_HALF_SAY = 2
_LEAST_NOISE = 0.2
# In logarithms: about a third.
_FAR_LOWER = 1
# A delay adds the same to every call, so most waits lie within this factor of each other.
_STEADY_FACTOR = 2.3


class Waits:
    """A network fault slows every call across a border: that of a pod, a service or a node."""

    def __init__(self, traces: Traces, topology: Topology, plan: Plan) -> None:
        self._plan, self._calls, hosts = plan, traces.calls, traces.hosts
        self._since, until = plan.reach("spans")
        pairs = self._calls["caller"].to_numpy(np.int64) * len(hosts) + self._calls["callee"]
        self._edge, keys = pd.factorize(pairs, sort=True)
        self._ends = [(hosts[key // len(hosts)], hosts[key % len(hosts)]) for key in keys]
        self._minute = self._calls["minute"].to_numpy()
        self._at = self._edge, self._minute, (len(keys), (until - self._since) // MINUTE)
        self._counts = tally(*self._at)
        self._logs = np.log1p(self._calls["wait"].to_numpy())
        self._typical = ratio(tally(*self._at, self._logs), self._counts)
        usual = unless_began_lower(quantile(self._typical, 0.3), self._typical, _FAR_LOWER)
        is_rare = (self._counts > 0).sum(axis=1) < _ENOUGH_MINUTES
        plausible = np.quantile(usual, 0.1) if is_rare.all() else np.quantile(usual[~is_rare], 0.75)
        self._usual = np.where(is_rare, np.minimum(usual, plausible), usual)
        self._excess = np.nan_to_num(self._typical - self._usual[:, None])
        self._say = self._counts / (self._counts + _HALF_SAY)

        self._borders = _borders(self._ends, topology)
        values, weights = np.zeros((2, len(self._borders), self._counts.shape[1]))
        levels = np.zeros(len(self._borders))
        for row, edges in enumerate(self._borders.values()):
            say = self._say[edges]
            weights[row] = say.sum(axis=0)
            excess = ratio((say * self._excess[edges]).sum(axis=0), weights[row])
            levels[row] = np.average(self._usual[edges], weights=say.sum(axis=1))
            values[row] = np.expm1(excess + levels[row]).clip(0)
        rows = pd.DataFrame({"component": list(self._borders), "source": ""}, dtype=str)
        rows = rows.assign(name="wait on calls in and out (ms)", topic="waits")
        self.panel = Panel(
            "trace",
            rows,
            self._since,
            values,
            None,
            weights,
            _LEAST_NOISE,
            1,
            True,
            np.expm1(levels),
        )

    def blame(self, changes: pd.DataFrame) -> pd.DataFrame:
        """Keep the changes that no other explains better, and say how their calls were slow.

        Both ends of a slow call look slow. Only the faulty one is slow with all of its partners.
        """
        left = self._excess.clip(0)
        found = list(changes[["component", "first", "last"]].itertuples(name=None))
        cells = {
            index: (self._borders[component], slice(first, last + 1))
            for index, component, first, last in found
        }

        def fit(index: int) -> float:
            """How much of the squared excess goes away if these cells share one slowdown."""
            say = self._say[cells[index]]
            return round(float((say * left[cells[index]]).sum() ** 2 / say.sum()), 6)

        whole = {index: fit(index) for index in cells}
        topics = {}
        # The sort is stable, and the borders are in the order in which they win a tie.
        for index in sorted(cells, key=lambda index: -whole[index]):
            if fit(index) > whole[index] / 3:
                topics[index] = self._pattern(*cells[index])
                edges, minutes = cells[index]
                left[edges, max(minutes.start - 1, 0) : minutes.stop + 1] = 0
        return changes.loc[list(topics)].assign(topic=list(topics.values()))

    def _pattern(self, edges: list[int], minutes: slice) -> str:
        # The fault covers only part of its first and last minute.
        margin = int(minutes.stop - minutes.start >= 3)
        is_slow = np.zeros(self._counts.shape, bool)
        excess = self._excess[edges, minutes].max(axis=1)
        slowed = np.array(edges)[excess >= excess.max() / 2]
        is_slow[slowed, minutes.start + margin : minutes.stop - margin] = True
        logs = self._logs[is_slow[self._edge, self._minute]]
        spread = np.ptp(np.quantile(logs, [0.25, 0.9])) if len(logs) else 0
        return "steady waits" if spread < np.log(_STEADY_FACTOR) else "erratic waits"

    def call_graph(self) -> tuple[Call, ...]:
        plan = self._plan
        window = slice((plan.start - self._since) // MINUTE, -((self._since - plan.end) // MINUTE))
        counts: Floats = self._counts[:, window].sum(axis=1)
        failed = tally(*self._at, self._calls["failed"].to_numpy())[:, window].sum(axis=1)
        named = [(caller, f"wait on calls to {callee} (ms)") for caller, callee in self._ends]
        rows = pd.DataFrame(named, columns=["component", "name"])
        panel = Panel("trace", rows, self._since, np.expm1(self._typical))
        usual = np.expm1(self._usual).tolist()
        return tuple(
            Call(*ends, int(counts[edge]), int(failed[edge]), usual[edge], panel.series(edge))
            for edge, ends in enumerate(self._ends)
        )


def _borders(ends: list[tuple[str, str]], topology: Topology) -> dict[str, list[int]]:
    """Each host, service and node with the edges that cross its border."""
    crossing: dict[str, list[int]] = {}
    callers = set()
    for edge, pair in enumerate(ends):
        outer, inner = (
            {host, topology.service_of.get(host, host), topology.node_of.get(host, host)}
            for host in pair
        )
        callers |= outer - inner
        for name in outer ^ inner:
            crossing.setdefault(name, []).append(edge)

    def precedence(name: str) -> tuple[bool, int, bool, str]:
        """Of two that cannot be told apart, suspect the smaller, then the one downstream."""
        return name not in topology.level_of, len(topology.within(name)), name in callers, name

    return {name: crossing[name] for name in sorted(crossing, key=precedence)}
