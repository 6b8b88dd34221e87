"""The analysis from start to finish."""

from openrca_inspect.agents.detection.calls import find_slowdowns
from openrca_inspect.agents.detection.findings import Finding
from openrca_inspect.agents.detection.metrics import read_kpis, read_logs
from openrca_inspect.agents.detection.plan import MINUTE, Plan
from openrca_inspect.agents.detection.ranking import rank
from openrca_inspect.agents.detection.reading import Reader
from openrca_inspect.agents.detection.topology import Topology


def investigate(reader: Reader, plan: Plan) -> list[Finding]:
    """Every possible failure, best first."""
    clues, seen_on = read_kpis(reader, plan)
    clues += read_logs(reader, plan)
    topology = Topology(plan, seen_on)
    return rank(clues, find_slowdowns(reader, plan, topology), topology, plan)


def name_failures(ranked: list[Finding], plan: Plan) -> list[tuple[int, str, str]]:
    """The time, component and reason of as many as the question states, or of all there are."""
    return [
        (min(max(each.onset, plan.start), plan.end - MINUTE), each.component, each.cause.name)
        for each in ranked[: plan.failures]
    ]
