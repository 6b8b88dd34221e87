"""Fitting a day's KPIs into a budget, however small.

A KPI is kept for all its hosts or for none, and the choice never looks at a fault. The leading KPIs
are always kept, so that every fault can be found.
"""

from openrca_inspect.synth.rows import Flags, quote
from openrca_inspect.synth.series import SeriesTable
from openrca_inspect.synth.site import Kpi


def choose_kpis(tables: list[SeriesTable], is_dense: Flags, budget: float) -> None:
    """Give each table the KPIs that it needs, and then those that fit, the movable ones first."""
    optional = []
    for table in tables:
        offered = table.day.site.kpis[table.table.name]
        table.kpis = _needed(offered)
        budget -= table.total_bytes(is_dense)
        optional += [(table, kpi) for kpi in offered if kpi not in table.kpis]

    for table, kpi in sorted(optional, key=lambda pair: not pair[1].group.topic):
        cost = table.bytes_of(kpi, is_dense)
        if cost <= budget:
            table.kpis.append(kpi)
            budget -= cost


def _needed(kpis: list[Kpi]) -> list[Kpi]:
    leading = [kpi for kpi in kpis if kpi.group.leads]
    # Even the smallest file has a name in quotes, to catch readers that split on commas.
    quoted = [kpi for kpi in kpis if quote(kpi.name) != kpi.name]
    return leading + quoted[:1] or kpis[:1]
