"""What one component's telemetry says of another: the calls between them, and its error lines."""

from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from openrca_inspect.evidence.candidates import Clue
from openrca_inspect.evidence.dependencies import Names
from openrca_inspect.evidence.kpi_labels import measure_of, other_ends
from openrca_inspect.evidence.panel import Panel
from openrca_inspect.evidence.plan import MINUTE
from openrca_inspect.evidence.topics import FAILURES, SERVICE
from openrca_inspect.evidence.topology import Topology
from openrca_inspect.evidence.vocabulary import is_client_side, is_complaint

_TOGETHER = 2 * MINUTE
# Another caller suffers too if its change reaches this share of the size.
_ALSO = 0.1


def with_hearsay(
    clues: pd.DataFrame, panels: Iterable[Panel], names: Names, topology: Topology
) -> pd.DataFrame:
    """Add a copy for the callee of each clue in which a caller speaks of it, and these columns:

    complains: Whether it is about calls that its owner makes, and not about the owner itself.
    is_hearsay: Whether it is such a copy.
    is_one_sided: Whether it is about the calls of one caller, while most others notice nothing.
    """
    edges = _edges(clues, names)
    is_failure = clues["topic"].isin(FAILURES)
    complains = is_failure & clues["source"].where(is_failure, "").map(is_complaint).astype(bool)
    complains |= clues["topic"].isin(SERVICE) & clues["name"].map(is_client_side).astype(bool)
    complains |= edges["caller"].reindex(clues.index) == clues["component"]
    clues = clues.assign(complains=complains, is_hearsay=False, is_one_sided=False)
    if edges.empty:
        return clues
    clues.loc[edges.index, "is_one_sided"] = _are_one_sided(
        clues.join(edges, how="inner"), panels, names
    )
    outgoing = edges[edges["caller"] == clues["component"][edges.index]]
    copies = clues.loc[outgoing.index].assign(complains=False, is_hearsay=True)
    copies["owner"] = outgoing["callee"].map(topology.candidate_for)
    clues.loc[outgoing.index, "is_one_sided"] = False
    return pd.concat([clues, copies], ignore_index=True)


def _edges(clues: pd.DataFrame, names: Names) -> pd.DataFrame:
    """The `caller` and `callee` of the clues that are about calls between two components."""
    found = {}
    harmful = clues[clues["worsens"] & clues["topic"].isin((*SERVICE, "error lines"))]
    columns = harmful[["component", "name", "topic", "source"]]
    for index, component, name, topic, source in columns.itertuples(name=None):
        if topic == "error lines":
            callee = names.blamed_by(component, source)
            edge = (component, callee) if callee else None
        else:
            edge = names.edge_of(component, name)
        if edge:
            found[index] = edge
    return pd.DataFrame(list(found.values()), pd.Index(found, int), ["caller", "callee"], object)


def _are_one_sided(clues: pd.DataFrame, panels: Iterable[Panel], names: Names) -> list[bool]:
    callers = defaultdict(set)
    for panel in panels:
        for component, name in panel.labels if panel.kind == "metric" else ():
            edge = names.edge_of(component, name) if other_ends(name) else None
            if edge:
                callers[edge[1], measure_of(name)].add(edge[0])
    rows: list[Clue] = list(clues.itertuples())
    alike = defaultdict(list)
    for clue in rows:
        alike[clue.callee, measure_of(clue.name)].append(clue)
    verdicts = []
    for clue in rows:
        key = clue.callee, measure_of(clue.name)
        suffering = {
            other.caller
            for other in alike[key]
            if abs(other.onset - clue.onset) <= _TOGETHER
            and abs(other.height) >= _ALSO * abs(clue.height)
        }
        verdicts.append(len(suffering) <= len(callers[key]) / 2)
    return verdicts
