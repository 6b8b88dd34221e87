"""The diagnosis from start to finish."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np
import pandas as pd

from openrca_inspect.evidence.changes import find_changes
from openrca_inspect.evidence.clues import as_clues
from openrca_inspect.evidence.diagnosis import (
    Call,
    Dependency,
    Diagnosis,
    Finding,
    Series,
    Telemetry,
    Template,
)
from openrca_inspect.evidence.features import clue_features
from openrca_inspect.evidence.findings import as_finding, as_suspect
from openrca_inspect.evidence.logs import read_logs
from openrca_inspect.evidence.metrics import read_metrics
from openrca_inspect.evidence.panel import Panel
from openrca_inspect.evidence.plan import MINUTE, Plan
from openrca_inspect.evidence.ranking import Candidate, Weights, fitted_weights, rank
from openrca_inspect.evidence.reading import Reader
from openrca_inspect.evidence.reasons import choose_reason
from openrca_inspect.evidence.spans import read_spans
from openrca_inspect.evidence.topology import Topology
from openrca_inspect.evidence.waits import Waits

MOST_SUSPECTS = 50
_ROLES = ("series", "spans", "entries", "events")


@dataclass(frozen=True)
class Observed:
    """All that the telemetry shows, before anything is weighed."""

    reader: Reader
    topology: Topology
    panels: list[Panel]
    calls: tuple[Call, ...]
    templates: tuple[Template, ...]
    clues: pd.DataFrame | None

    @cached_property
    def features(self) -> pd.DataFrame:
        return pd.DataFrame() if self.clues is None else clue_features(self.clues)

    def ranked(self, weights: Weights) -> list[Candidate]:
        if self.clues is None:
            return []
        scores = self.features.to_numpy() @ [weights[name] for name in self.features.columns]
        self.clues["score"] = scores.round(6)
        edges = ((call.caller, call.callee) for call in self.calls)
        return rank(self.clues, self.topology, edges, self.reader.plan, weights)

    def series_of(self, component: str) -> list[Series]:
        found = (
            panel.series(int(row))
            for panel in self.panels
            if panel.kind != "log"
            for row in np.flatnonzero(panel.rows["component"] == component)
        )
        return [series for series in found if series.times]

    def findings_of(self, component: str) -> list[Finding]:
        if self.clues is None:
            return []
        own = self.clues[(self.clues[["component", "owner"]] == component).any(axis=1)]
        ordered = own.sort_values("score", ascending=False, kind="stable").itertuples()
        return [as_finding(clue, self.panels, self.reader.plan.zone) for clue in ordered]


def examine(plan: Plan) -> Diagnosis:
    return conclude(observe(plan), fitted_weights())


def observe(plan: Plan) -> Observed:
    reader = Reader(plan)
    for table in plan.description["tables"]:
        if not any(table[role] for role in _ROLES):
            reader.unused[table["path"]] = "It is not described as `series`, `spans` or `entries`."
    panels, seen_on = read_metrics(reader)
    traces = read_spans(reader)
    log_panels, templates = read_logs(reader, traces.steps if traces else {})
    panels += log_panels + (traces.panels if traces else [])
    topology = Topology(plan.description, _components(panels), seen_on)
    waits = Waits(traces, topology, plan) if traces and len(traces.calls) else None
    panels += [waits.panel] if waits else []

    parts = []
    for number, panel in enumerate(panels):
        if (changes := find_changes(panel, plan)) is not None:
            changes = waits.blame(changes) if waits and panel is waits.panel else changes
            parts.append(changes.assign(panel=number, kind=panel.kind))
    clues = None
    if parts:
        clues = as_clues(pd.concat(parts, ignore_index=True), plan.description, topology)
    calls = waits.call_graph() if waits else ()
    return Observed(reader, topology, panels, calls, tuple(templates), clues)


def conclude(observed: Observed, weights: Weights) -> Diagnosis:
    reader, topology, plan = observed.reader, observed.topology, observed.reader.plan
    ranked, reasons = observed.ranked(weights), plan.description["reasons"]
    suspects = []
    for candidate in ranked[:MOST_SUSPECTS]:
        level = topology.level_of[candidate.component]
        nodes = set(map(topology.node_of.get, topology.within(candidate.component)))
        nearby = [
            clue
            for other in ranked
            if other.component in nodes - {candidate.component}
            and abs(other.onset - candidate.onset) <= 2 * MINUTE
            for clue in other.clues
        ]
        possible = [reason for reason in reasons if level in reason["levels"]] or reasons
        reason, sign = choose_reason(candidate.clues, nearby, possible)
        suspects.append(as_suspect(candidate, reason, sign, level, observed.panels, plan))
    telemetry = Telemetry(
        topology.level_of,
        topology.service_of,
        topology.node_of,
        _components(observed.panels),
        observed.calls,
        tuple(Dependency(call.caller, call.callee, "spans") for call in observed.calls),
        observed.templates,
        observed.series_of,
        observed.findings_of,
    )
    start, end = (datetime.fromtimestamp(at, plan.zone) for at in (plan.start, plan.end))
    trouble = max((suspect.confidence for suspect in suspects), default=0)
    return Diagnosis(
        start,
        end,
        (*suspects,),
        reader.unused,
        (*reader.notes,),
        telemetry,
        (start, end),
        (),
        trouble,
    )


def _components(panels: list[Panel]) -> tuple[str, ...]:
    return tuple(sorted({name for panel in panels for name, _ in panel.labels} - {""}))
