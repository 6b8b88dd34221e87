"""All that the telemetry shows, before anything is weighed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from openrca_inspect.evidence.candidates import Candidate
from openrca_inspect.evidence.changes import find_changes
from openrca_inspect.evidence.clues import as_clues
from openrca_inspect.evidence.dependencies import Graph, Names, find_dependencies
from openrca_inspect.evidence.diagnosis import Call, Event, Finding, Series, Template
from openrca_inspect.evidence.events import read_events
from openrca_inspect.evidence.excuses import Routine
from openrca_inspect.evidence.features import clue_features
from openrca_inspect.evidence.findings import as_finding
from openrca_inspect.evidence.logs import read_logs
from openrca_inspect.evidence.metrics import read_metrics
from openrca_inspect.evidence.panel import Panel
from openrca_inspect.evidence.plan import ROLES, Plan
from openrca_inspect.evidence.programs import Programs
from openrca_inspect.evidence.ranking import Weights, rank
from openrca_inspect.evidence.reading import Reader
from openrca_inspect.evidence.silences import silences
from openrca_inspect.evidence.spans import read_spans
from openrca_inspect.evidence.states import alarms, as_changes, downs, restarts
from openrca_inspect.evidence.topology import Topology
from openrca_inspect.evidence.waits import Waits

# The highest score of a change that is already there where its series begins, and may be none.
_WITHOUT_HISTORY = -2.5


@dataclass(frozen=True)
class Observed:
    reader: Reader
    topology: Topology
    graph: Graph
    panels: list[Panel]
    calls: tuple[Call, ...]
    templates: tuple[Template, ...]
    events: tuple[Event, ...]
    clues: pd.DataFrame | None

    @cached_property
    def features(self) -> pd.DataFrame:
        return pd.DataFrame() if self.clues is None else clue_features(self.clues)

    def ranked(self, weights: Weights) -> list[Candidate]:
        if self.clues is None:
            return []
        scores = self.features.to_numpy() @ [weights[name] for name in self.features.columns]
        doubted = _WITHOUT_HISTORY - np.logaddexp(0, -scores)
        self.clues["score"] = np.where(self.clues["is_from_start"], doubted, scores).round(6)
        return rank(self.clues, self.topology, self.graph, self.events, self.reader.plan, weights)

    def series_of(self, component: str) -> list[Series]:
        found = (
            panel.series(int(row))
            for panel in self.panels
            if panel.kind in ("metric", "trace") and not panel.is_activity
            for row in np.flatnonzero(panel.rows["component"] == component)
        )
        return [series for series in found if series.times]

    def findings_of(self, component: str) -> list[Finding]:
        if self.clues is None:
            return []
        is_own = (self.clues["component"] == component) & ~self.clues["is_hearsay"]
        own = self.clues[is_own | (self.clues["owner"] == component)]
        ordered = own.sort_values("score", ascending=False, kind="stable").itertuples()
        return [as_finding(clue, self.panels, self.reader.plan.zone) for clue in ordered]


def observe(plan: Plan) -> Observed:
    reader = Reader(plan)
    for table in plan.description["tables"]:
        if not any(table[role] for role in ROLES):
            reader.unused[table["path"]] = "It is not described as `series`, `spans` or `entries`."
    panels, seen_on = read_metrics(reader)
    traces = read_spans(reader)
    log_panels, templates = read_logs(reader, traces.steps if traces else {})
    events = read_events(reader)
    panels += log_panels + (traces.panels if traces else [])
    seen = components_of(panels)
    topology = Topology(plan.description, seen, seen_on)
    waits = Waits(traces, topology, plan) if traces and len(traces.calls) else None
    panels += [waits.panel] if waits else []
    calls = waits.call_graph() if waits else ()
    programs = Programs(panels)
    names = Names(topology, seen, programs)
    depends_on = plan.description["depends_on"]
    dependencies = find_dependencies(calls, depends_on, panels, templates, topology, names)
    graph = Graph(dependencies, topology, programs)

    activities = [panel for panel in panels if panel.is_activity]
    found = [
        changes.assign(panel=number, kind=panel.kind)
        for number, panel in enumerate(panels)
        for changes in _changes(panel, plan, activities, waits)
        if changes is not None
    ]
    alarm_panel, states = alarms(events, plan)
    if (alarming := as_changes(alarm_panel, states, plan)) is not None:
        found.append(alarming.assign(panel=len(panels), kind=alarm_panel.kind))
        panels.append(alarm_panel)
    clues = None
    if found:
        routine = Routine(events, topology, panels, activities)
        clues = as_clues(
            pd.concat(found, ignore_index=True), plan.description, graph, names, routine
        )
    return Observed(reader, topology, graph, panels, calls, tuple(templates), events, clues)


def _changes(
    panel: Panel, plan: Plan, activities: list[Panel], waits: Waits | None
) -> Iterator[pd.DataFrame | None]:
    if panel.is_activity:
        yield as_changes(panel, silences(panel, activities), plan)
        return
    changes = find_changes(panel, plan)
    if changes is not None and waits and panel is waits.panel:
        changes = waits.blame(changes)
    yield changes
    if panel.kind == "metric":
        yield as_changes(panel, [*downs(panel), *restarts(panel)], plan)


def components_of(panels: list[Panel]) -> tuple[str, ...]:
    return tuple(sorted({name for panel in panels for name, _ in panel.labels} - {""}))
