"""Tables of spans: when traces start, and which call tree each follows."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle

import numpy as np
import pyarrow as pa

from openrca_inspect.synth.call_trees import ANY_HOST, TraceBatch
from openrca_inspect.synth.day import Day
from openrca_inspect.synth.faults import Fault
from openrca_inspect.synth.profile import TracesProfile
from openrca_inspect.synth.rows import Floats, Text, shuffled
from openrca_inspect.synth.span_times import HostConditions, SpanTimes
from openrca_inspect.systems.description import Table

# Every count of hosts that share calls divides it, so that their turns carry on across chunks.
_TRACES_PER_CHUNK = 12_000
_TRIAL_TRACES_PER_TREE = 50
_LEAST_TRACES = 20
_PROBE_SECONDS = 40
# Some come before the fault, or its start could be anywhere since the host's last call.
_PROBE_LEAD_SECONDS = 2 * _PROBE_SECONDS
_LOST_PROBABILITY = 0.002


@dataclass(frozen=True)
class _Probe:
    """A trace that is sent through a host with a network fault, however few others there are."""

    tree: int
    start: float
    host: int


def trace_chunks(
    day: Day, table: Table, profile: TracesProfile, budget: float
) -> Iterator[tuple[str, memoryview]]:
    """The table's rows, each chunk with the group of the file that it belongs in."""
    traces = _Traces(day, table, profile)
    trial_count = _TRIAL_TRACES_PER_TREE * len(profile.trees)
    trial = traces.render(np.zeros(trial_count), [], [])
    bytes_per_trace = sum(map(len, trial.values())) / trial_count
    probes = list(_probes(day, profile)) if day.realism.shrinks_to_fit else []
    total = max(_LEAST_TRACES, budget / bytes_per_trace - len(probes))

    near_rate = day.site.profile.traces_per_minute
    chunks = day.event_times(near_rate, total, _TRACES_PER_CHUNK, traces.rng)
    for starts in chunks:
        # Probes are mixed in with their neighbours, so their place in the file gives nothing away.
        reached = starts[-1] if len(starts) == _TRACES_PER_CHUNK else np.inf
        due = [probe for probe in probes if probe.start <= reached]
        probes = [probe for probe in probes if probe.start > reached]
        yield from traces.render(starts, due, day.faults).items()
    yield from traces.render(np.zeros(0), probes, day.faults).items()


def _probes(day: Day, profile: TracesProfile) -> Iterator[_Probe]:
    rng = day.rng("probes")
    site = day.site
    hosts_by_tree = [
        {host for span in tree.walk() for host in site.select(span.on)} for tree in profile.trees
    ]
    for fault in day.faults:
        if not fault.reason.calls:
            continue
        for host in site.with_guests(fault.hosts):
            trees = [index for index, hosts in enumerate(hosts_by_tree) if host in hosts]
            first = fault.start - _PROBE_LEAD_SECONDS + rng.uniform(1, 20)
            starts = np.arange(first, fault.end, _PROBE_SECONDS)
            starts = starts[starts >= day.minutes[0] * 60]
            for tree, start in zip(cycle(trees), starts.tolist()):
                yield _Probe(tree, start, site.hosts.index(host))


class _Traces:
    def __init__(self, day: Day, table: Table, profile: TracesProfile) -> None:
        self.rng = day.rng(table.path)
        self._fault_rng = day.rng("faulty spans")
        self._day = day
        self._table = table
        self._profile = profile
        self._conditions = HostConditions(day)

    def render(
        self, routine_starts: Floats, probes: list[_Probe], faults: list[Fault]
    ) -> dict[str, memoryview]:
        """The rows of some traces, by their group of the file. Routine ones take trees in turn."""
        day = self._day
        trees = self._profile.trees
        rows: dict[str, list[Text]] = defaultdict(list)
        for index, tree in enumerate(trees):
            routine = routine_starts[index :: len(trees)]
            own_probes = [probe for probe in probes if probe.tree == index]
            starts = np.concatenate([routine, [probe.start for probe in own_probes]])
            if not len(starts):
                continue
            through = np.full(len(starts), ANY_HOST)
            through[len(routine) :] = [probe.host for probe in own_probes]
            times = SpanTimes(day, self._conditions, starts, faults, self.rng, self._fault_rng)
            batch = TraceBatch(day, self._table, self._profile, times, through, self.rng)
            for group, spans in batch.record(tree, starts):
                rows[group].append(spans)
        return {group: shuffled(self._collected(parts), self.rng) for group, parts in rows.items()}

    def _collected(self, parts: list[Text]) -> list[Text]:
        """Restless collectors lose a few spans, which leaves their children without a parent."""
        if not self._day.realism.is_restless:
            return parts
        rows = pa.concat_arrays(parts)
        return [rows.filter(self.rng.random(len(rows)) >= _LOST_PROBABILITY)]
