"""Policies that see which rows a half hour has, but not what they say.

Each names one element of the answer. It is given the rows of KPIs and of spans, in the order of
their files, with the columns `host`, `minute` and, for KPIs, `kpi` and `length`.
"""

import math
import re
from collections import defaultdict

import numpy as np
import pandas as pd

from openrca_inspect.cases.records import read_failures


def host_with_the_fullest_series(kpis, spans):
    return kpis.groupby(["host", "kpi"]).size().idxmax()[0]


def host_with_more_rows_than_its_peers(kpis, spans):
    counts = kpis.groupby(["host", "kpi"]).size()
    return (counts - counts.groupby("kpi").transform("mean")).idxmax()[0]


def host_with_the_most_series(kpis, spans):
    return kpis.groupby("host").kpi.nunique().idxmax()


def host_with_the_longest_gap(kpis, spans):
    ordered = kpis.sort_values("minute")
    return ordered.host[ordered.groupby(["host", "kpi"]).minute.diff().idxmax()]


def host_with_the_most_digits(kpis, spans):
    return kpis.host[_extra_digits(kpis).groupby([kpis.host, kpis.kpi]).transform("sum").idxmax()]


def host_of_the_first_row(kpis, spans):
    return kpis.host.iloc[0]


def host_with_a_burst_of_spans(kpis, spans):
    counts = pd.crosstab(spans.minute // 5, spans.host)
    return (counts.max() / counts.mean()).idxmax()


def fullest_kpi(kpis, spans):
    return kpis.kpi.value_counts().idxmax()


def kpi_on_the_fewest_hosts(kpis, spans):
    return kpis.groupby("kpi").host.nunique().idxmin()


def minute_when_spans_thicken(kpis, spans):
    counts = spans.minute.value_counts().reindex(range(30), fill_value=0)
    return counts.diff().idxmax()


def minute_when_digits_grow(kpis, spans):
    return _extra_digits(kpis).groupby(kpis.minute).sum().diff().idxmax()


def _extra_digits(kpis):
    return kpis.length - kpis.groupby(["host", "kpi"]).length.transform("median")


def _is_culprit(host, failure, system):
    """A service's pod counts for it."""
    return host.startswith(failure.component)


def _shows_reason(kpi, failure, system):
    reason = next(one for one in system.description.reasons if one.name == failure.reason)
    return any(re.search(pattern, kpi) for pattern in (*reason.rises, *reason.falls))


def _is_onset(minute, failure, system):
    return abs((failure.time - failure.window_start).total_seconds() - 60 * minute) <= 60


POLICIES = {
    host_with_the_fullest_series: _is_culprit,
    host_with_more_rows_than_its_peers: _is_culprit,
    host_with_the_most_series: _is_culprit,
    host_with_the_longest_gap: _is_culprit,
    host_with_the_most_digits: _is_culprit,
    host_of_the_first_row: _is_culprit,
    host_with_a_burst_of_spans: _is_culprit,
    fullest_kpi: _shows_reason,
    kpi_on_the_fewest_hosts: _shows_reason,
    minute_when_spans_thicken: _is_onset,
    minute_when_digits_grow: _is_onset,
}


def odds_of_luck(out, system):
    """By policy, the probability that its answers would do as well if given in a random order."""
    windows = defaultdict(list)
    for failure in read_failures(out / system.name / "record.csv", system.zone):
        windows[failure.day, failure.window_start].append(failure)
    days = {day: _read_day(out, system, day) for day in {day for day, _ in windows}}
    seen = [[_within(rows, start) for rows in days[day]] for day, start in windows]

    odds = {}
    for policy, is_right in POLICIES.items():
        hits = np.zeros((len(windows), len(windows)), bool)
        for row, (kpis, spans) in enumerate(seen):
            answer = policy(kpis, spans)
            for column, failures in enumerate(windows.values()):
                hits[row, column] = any(is_right(answer, failure, system) for failure in failures)
        odds[policy.__name__] = _at_least(int(hits.trace()), len(windows), hits.mean())
    return odds


def _at_least(successes, trials, chance):
    return sum(
        math.comb(trials, count) * chance**count * (1 - chance) ** (trials - count)
        for count in range(successes, trials + 1)
    )


def _read_day(out, system, day):
    kpis = []
    spans = []
    for table in system.description.tables:
        roles = table.series or table.spans
        if not roles:
            continue
        cells = pd.read_csv(out / system.name / "telemetry" / day / table.path, dtype=str)
        seconds = cells[table.time_column].astype(int) / (1000 if table.unit_on(day) == "ms" else 1)
        rows = pd.DataFrame({"at": seconds, "host": cells[roles.component]})
        if table.series:
            names = pd.Series(rows.host.unique(), rows.host.unique())
            hosts = names.str.extract(roles.component_pattern)[0].fillna(names)
            rows["host"] = rows.host.map(hosts)
            kpis.append(rows.assign(kpi=cells[roles.kpi], length=cells[roles.value].str.len()))
        else:
            spans.append(rows)
    return pd.concat(kpis, ignore_index=True), pd.concat(spans, ignore_index=True)


def _within(rows, start):
    minutes = (rows["at"] - start.timestamp()) // 60
    return rows.assign(minute=minutes)[minutes.between(0, 29)]
