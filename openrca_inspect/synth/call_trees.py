"""Call trees as rows of spans. A parent lasts as long as its children and its own work.

A span starts when it would if nothing were slow, so that only its duration can show a fault.
"""

import math

import numpy as np
import pyarrow.compute as pc

from openrca_inspect.synth.day import Day
from openrca_inspect.synth.profile import Span, TracesProfile, UntidyIds
from openrca_inspect.synth.rows import Flags, Floats, Ints, Text, fill, pick
from openrca_inspect.synth.span_times import Elapsed, SpanTimes
from openrca_inspect.systems.description import Table


class TraceBatch:
    """Traces of one shape. Each array has an item per trace, and hosts are indices."""

    def __init__(
        self,
        day: Day,
        table: Table,
        profile: TracesProfile,
        times: SpanTimes,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        self._day = day
        self._table = table
        self._profile = profile
        self._times = times
        self._rng = rng
        self._count = count
        self._untidy = profile.untidy_ids if day.realism.is_restless else UntidyIds()
        self._chosen: dict[str, Ints] = {}
        self._rows: list[tuple[str, Text]] = []
        self._trace_id = self._fill(profile.trace_id)

    def record(self, tree: Span, starts: Floats) -> list[tuple[str, Text]]:
        """The rows of each span of the tree, with their group of the file."""
        if self._untidy.root_is_own_parent:
            self._serve(tree, self._trace_id, self._trace_id, starts)
        else:
            root_id = self._fill(self._profile.span_id)
            self._serve(tree, root_id, self._profile.root_parent, starts)
        return self._rows

    def _host(self, on: str) -> Ints:
        """One of the hosts selected, which stays the same within a trace.

        They take turns, as behind a load balancer, so that no host goes long without a call.
        """
        if on not in self._chosen:
            site = self._day.site
            choices = [site.hosts.index(host) for host in site.select(on)]
            rounds = np.tile(choices, (math.ceil(self._count / len(choices)), 1))
            self._chosen[on] = self._rng.permuted(rounds, axis=1).ravel()[: self._count]
        return self._chosen[on]

    def _serve(self, span: Span, span_id: Text, parent: Text, start: Floats) -> Elapsed:
        """Record a span and all below it."""
        host = self._host(span.on)
        target = self._host(span.target) if span.target else host
        elapsed, failed = self._times.work(span.ms, host, target)
        for call in span.calls:
            begins = start + elapsed.usual / 1000
            if call.on == span.on:
                elapsed += self._serve(call, self._fill(self._profile.span_id), span_id, begins)
            else:
                elapsed += self._call(host, call, span_id, begins)
        ids = {"id": span_id, "parent": parent}
        ids["target"] = pick(self._day.site.hosts, target) if span.target else ""
        self._add(span.cells, ids, host, start, elapsed, failed)
        return elapsed

    def _call(self, caller: Ints, span: Span, parent: Text, start: Floats) -> Elapsed:
        """Record a call to another host."""
        span_id = self._fill(self._untidy.client_span_id or self._profile.span_id)
        gap = self._times.gap(caller, self._host(span.on))
        callee_id = self._fill(self._profile.span_id)
        elapsed = gap + self._serve(span, callee_id, span_id, start + gap.usual / 2000)
        cells = span.cells | self._profile.client_cells
        ids = {"id": span_id, "parent": parent, "target": ""}
        self._add(cells, ids, caller, start, elapsed, np.zeros(self._count, bool))
        return elapsed

    def _add(
        self,
        cells: dict[str, str],
        ids: dict[str, Text],
        host: Ints,
        start: Floats,
        elapsed: Elapsed,
        failed: Flags,
    ) -> None:
        profile = self._profile
        fields = ids | {
            "trace_id": self._trace_id,
            "host": pick(self._day.site.hosts, host),
            "time": self._day.stamps(self._table, start),
            "duration": (elapsed.actual * profile.units_per_ms).round().astype(np.int64),
            "status": pc.if_else(failed, profile.failed, self._fill(profile.succeeded)),
        }
        template = self._day.row_template(self._table, profile.cells | cells)
        group = cells[profile.grouped_by] if profile.grouped_by else ""
        self._rows.append((group, fill(template, fields, self._count, self._rng)))

    def _fill(self, template: str) -> Text:
        date = {"date": f"{self._day.midnight:%y%m%d}"}
        return fill(template, date, self._count, self._rng)
