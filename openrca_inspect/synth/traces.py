"""Tables of spans: when traces start, and which call tree each follows."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from openrca_inspect.synth.call_trees import TraceBatch
from openrca_inspect.synth.day import EVENT_SURPLUS, Day
from openrca_inspect.synth.faults import Fault
from openrca_inspect.synth.profile import TracesProfile
from openrca_inspect.synth.rows import Floats, Text, shuffled
from openrca_inspect.synth.span_times import HostConditions, SpanTimes
from openrca_inspect.systems.description import Table

# Every count of hosts that share calls divides it, so that their turns carry on across chunks.
_TRACES_PER_CHUNK = 12_000
_TRIAL_TRACES_PER_TREE = 50
_LOST_PROBABILITY = 0.002


class TraceTable:
    """One table of spans on one day."""

    def __init__(self, day: Day, table: Table, profile: TracesProfile) -> None:
        self.table = table
        self.profile = profile
        self._day = day
        self._rng = day.rng(table.path)
        self._fault_rng = day.rng("faulty spans")
        self._conditions = HostConditions(day)
        trial_count = _TRIAL_TRACES_PER_TREE * len(profile.trees)
        trial = self._render(np.zeros(trial_count), [])
        self._trace_bytes = EVENT_SURPLUS * sum(map(len, trial.values())) / trial_count

    @property
    def least_bytes(self) -> float:
        rates = self._day.event_rates(self._day.site.volume.traces)
        return float(rates.sum()) * self._trace_bytes

    def chunks(self, extra_bytes: float) -> Iterator[tuple[str, memoryview]]:
        """The table's rows, each chunk with the group of the file that it belongs in."""
        day = self._day
        rates = day.event_rates(day.site.volume.traces, extra_bytes / self._trace_bytes)
        for starts in day.event_times(rates, _TRACES_PER_CHUNK, self._rng):
            yield from self._render(starts, day.faults).items()

    def _render(self, all_starts: Floats, faults: list[Fault]) -> dict[str, memoryview]:
        """The rows of some traces, by their group of the file. They take the trees in turn."""
        day = self._day
        trees = self.profile.trees
        rows: dict[str, list[Text]] = defaultdict(list)
        for index, tree in enumerate(trees):
            starts = all_starts[index :: len(trees)]
            if not len(starts):
                continue
            times = SpanTimes(day, self._conditions, starts, faults, self._rng, self._fault_rng)
            batch = TraceBatch(day, self.table, self.profile, times, len(starts), self._rng)
            for group, spans in batch.record(tree, starts):
                rows[group].append(spans)
        return {group: shuffled(self._collected(parts), self._rng) for group, parts in rows.items()}

    def _collected(self, parts: list[Text]) -> list[Text]:
        """Restless collectors lose a few spans, which leaves their children without a parent."""
        # In a thin day, one lost call could hide when a fault began.
        if self._day.site.is_thin or not self._day.realism.is_restless:
            return parts
        rows = pa.concat_arrays(parts)
        return [rows.filter(self._rng.random(len(rows)) >= _LOST_PROBABILITY)]
