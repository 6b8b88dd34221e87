"""The diagnosis from start to finish."""

from datetime import datetime

from openrca_inspect.evidence.coverage import coverage_notes, covered_stretches
from openrca_inspect.evidence.diagnosis import Diagnosis, Telemetry
from openrca_inspect.evidence.events import BEFORE_ONSET
from openrca_inspect.evidence.observation import Observed, components_of, observe
from openrca_inspect.evidence.plan import Plan
from openrca_inspect.evidence.ranking import Weights, fitted_weights, trouble
from openrca_inspect.evidence.suspects import as_suspect

MOST_SUSPECTS = 50


def examine(plan: Plan, most: int = MOST_SUSPECTS) -> Diagnosis:
    return conclude(observe(plan), fitted_weights(), most)


def conclude(observed: Observed, weights: Weights, most: int) -> Diagnosis:
    reader, topology, plan = observed.reader, observed.topology, observed.reader.plan
    ranked = observed.ranked(weights)
    suspects = tuple(as_suspect(one, ranked, observed) for one in ranked[:most])
    telemetry = Telemetry(
        topology.level_of,
        topology.service_of,
        topology.node_of,
        components_of(observed.panels),
        observed.calls,
        observed.graph.dependencies,
        observed.templates,
        observed.series_of,
        observed.findings_of,
    )

    def dated(time: int) -> datetime:
        return datetime.fromtimestamp(time, plan.zone)

    stretches = covered_stretches(reader.measured.values(), plan)
    # An alert is data too, if there is nothing else. A deploy does not show that all is well.
    if not stretches and any(one.lead.kind == "event" and not one.is_outside for one in ranked):
        stretches = [(plan.start, plan.end)]
    return Diagnosis(
        start=dated(plan.start),
        end=dated(plan.end),
        suspects=suspects,
        unused=reader.unused,
        notes=(*coverage_notes(reader.measured, plan), *reader.notes),
        telemetry=telemetry,
        covered=(dated(stretches[0][0]), dated(stretches[-1][1])) if stretches else None,
        events=tuple(
            event for event in observed.events if plan.start - BEFORE_ONSET <= event.time < plan.end
        ),
        trouble=trouble(ranked),
    )
