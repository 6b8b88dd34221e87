"""Generated faults of Market's pods, in the one table that the real incidents of Market have."""

import io
from collections.abc import Iterator

import pandas as pd

from openrca_inspect.cases.records import Failure
from openrca_inspect.synth.activity import HostActivity
from openrca_inspect.synth.day import Day, seeded
from openrca_inspect.synth.failures import draw_failures, with_hardness
from openrca_inspect.synth.realism import REAL
from openrca_inspect.synth.series import SeriesTable
from openrca_inspect.synth.site import Site
from openrca_inspect.systems.description import select_systems

# About as many as the benchmark has. A third of them are a pod's.
FAILURES_PER_DAY = 40


def pod_failures(days: int) -> Iterator[tuple[Failure, pd.DataFrame]]:
    """Each with its day's series that can move: a row per pod and KPI, and a column per minute."""
    (market,) = select_systems("Market/cloudbed-1")
    site = Site(market, REAL)
    (table,) = (table for table in market.description.tables if table.name == "metric_container")
    name = market.deployment.days[0]
    for seed in range(days):
        rng = seeded(seed)
        failures = with_hardness(draw_failures(site, [name], FAILURES_PER_DAY, rng), rng)
        day = Day(site, name, failures, seed)
        written = SeriesTable(day, HostActivity(day), table, site.profile.tables[table.name])
        written.kpis = [kpi for kpi in site.kpis[table.name] if kpi.group.topic]
        text = io.BytesIO(b"".join(written.chunks(day.nearest(0))))
        rows = pd.read_csv(text, names=table.columns, engine="pyarrow")
        rows["minute"] = rows.timestamp // 60
        series = rows.pivot(index=["cmdb_id", "kpi_name"], columns="minute", values="value")
        series = series.rename(index=lambda cell: cell.partition(".")[2], level="cmdb_id")
        for failure in failures:
            if failure.level == "pod":
                yield failure, series
