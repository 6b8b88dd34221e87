"""The events that series imply: an alert that begins to fire, and a version that is new."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from openrca_inspect.incidents.importing.event_texts import alert_text
from openrca_inspect.incidents.importing.intake import Series
from openrca_inspect.incidents.importing.labels import fold
from openrca_inspect.incidents.importing.points import SPAN_VERSION
from openrca_inspect.incidents.importing.sql import create_table

ALERT_SERIES = ("ALERTS", "ALERTS_FOR_STATE", "GRAFANA_ALERTS")
_INFO = re.compile(r".*(info|version|build)")
# The first that a series has counts, with a commit if it has that too.
_VERSIONS = ("version", "appversion", "serviceversion", "buildversion", "gitversion", "release")
_IMAGES = ("imagespec", "image", "imagetag", "tag")
_COMMITS = ("revision", "commit", "gitcommit", "gitsha", "sha", "commithash")
_MINUTE = 60 * 10**9
_OVERLAP = 6 * _MINUTE
"""Prometheus goes on answering with a series for five minutes after its end."""
# A run ends where a series misses a step.
_RUNS = """
WITH gaps AS (
    SELECT series, time, file, time - lag(time) OVER (PARTITION BY series ORDER BY time) AS gap
    FROM (SELECT series, time, coalesce(min(file) FILTER (file >= 0), -1) AS file
        FROM points SEMI JOIN watched USING (series) WHERE value <> 0 GROUP BY ALL)
), numbered AS (
    SELECT *, count(*) FILTER (gap > 1.9 * step) OVER (PARTITION BY series ORDER BY time) AS run
    FROM (SELECT *, median(gap) OVER (PARTITION BY series) AS step FROM gaps)
)
SELECT min(time), max(time), series, arg_min(file, time) FROM numbered
GROUP BY series, run ORDER BY ALL
"""


class ImpliedEvent(NamedTuple):
    timestamp: int
    component: str
    kind: str
    text: str


class _Run(NamedTuple):
    first: int
    last: int
    file: int
    version: str
    component: str


def implied_events(
    database: DuckDBPyConnection,
    series: Mapping[int, Series],
    components: Mapping[int, str],
    service_of: Mapping[str, str],
) -> dict[ImpliedEvent, int]:
    """Each with the first new file that shows it, or -1. `components` are by origin."""
    watched = [number for number, one in series.items() if is_firing(one) or _version(one)]
    if not watched:
        return {}
    create_table(database, "watched", series=pa.array(watched, pa.int32()))
    events: dict[ImpliedEvent, int] = {}
    programs = defaultdict(list)
    for first, last, number, file in database.execute(_RUNS).fetchall():
        one = series[number]
        component, labels = components[one.origin], dict(one.labels)
        if is_firing(one):
            events.setdefault(
                ImpliedEvent(first // 10**6, component, "alert", alert_text(labels)), file
            )
        else:
            program = service_of.get(component, component), one.name, labels.get("container")
            programs[program].append(_Run(first, last, file, _version(one), component))
    for (service, name, _), runs in programs.items():
        for old, new in _changes(runs):
            takers = {run.component for run in runs if run.version == new.version}
            component = new.component if len(takers) == 1 else service
            source = "spans" if name == SPAN_VERSION else name
            text = f"Version {old.version} changed to {new.version}, in {source}"
            events.setdefault(ImpliedEvent(new.first // 10**6, component, "deploy", text), new.file)
    return events


def is_firing(one: Series) -> bool:
    state = dict(one.labels).get("alertstate", "firing")
    return one.name in ALERT_SERIES and one.name != "ALERTS_FOR_STATE" and state == "firing"


def _version(one: Series) -> str:
    if one.name != SPAN_VERSION and not _INFO.fullmatch(one.name):
        return ""
    labels = {fold(label): value for label, value in (*one.incidental, *one.labels)}
    # cAdvisor and OTLP give every series an image.
    images = _IMAGES if "container" in one.name or "build" in one.name else ()
    version = next(filter(None, map(labels.get, (*_VERSIONS, *images))), "")
    commit = next(filter(None, map(labels.get, _COMMITS)), "")
    return f"{version} ({commit})" if version and commit else version or commit


def _changes(runs: list[_Run]) -> Iterator[tuple[_Run, _Run]]:
    """Each version that follows another, with that one. The runs are in the order of their starts.

    Two versions may run side by side throughout, with either seen only now and then.
    """
    periods: list[_Run] = []
    latest: dict[str, int] = {}
    ends = {run.version: run.last for run in sorted(runs, key=lambda run: run.last)}
    for run in runs:
        place = latest.get(run.version)
        if place is not None and not _is_rollback(periods[place], run, periods[-1], ends):
            periods[place] = periods[place]._replace(last=max(periods[place].last, run.last))
        else:
            latest[run.version] = len(periods)
            periods.append(run)
    for old, new in pairwise(periods):
        is_late = new.first - periods[0].first > _OVERLAP
        replaces = old.last < new.last - _MINUTE or old.last < new.first
        if new.first > old.first and (is_late or replaces):
            yield old, new


def _is_rollback(before: _Run, run: _Run, newest: _Run, ends: Mapping[str, int]) -> bool:
    """The version had given way to another, and now outlasts it."""
    has_paused = newest.version != run.version and before.last < run.first
    return has_paused and ends[newest.version] < min(run.first + _OVERLAP, ends[run.version])
