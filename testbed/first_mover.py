"""Solves cases of real realism from their files, to show that each can be solved.

It never sees a label. It knows the system's description, and of the generator only which KPIs lead
and their least change, and whether the day is thin. A fault is the first thing in ten minutes that
lasts and is no habit.
"""

import re
from datetime import datetime

import numpy as np
import pandas as pd

from openrca_inspect.synth.realism import REAL
from openrca_inspect.synth.site import Site

MINUTE = 60
SLOW_MS = 20


def read_table(folder, system, table, day, columns):
    """Some columns under new names, and the time in Unix seconds as `at`."""
    numbers = dict.fromkeys([table.time_column, *table.numbers], float)
    frame = pd.read_csv(
        folder / system.name / "telemetry" / day / table.path,
        usecols=[table.time_column, *columns.values()],
        dtype=dict.fromkeys(columns.values(), str) | numbers,
        engine="pyarrow" if not table.spans else "c",
    )
    frame["at"] = frame.pop(table.time_column) / (1000 if table.unit_on(day) == "ms" else 1)
    return frame.rename(columns={column: name for name, column in columns.items()})


def read_series(folder, system, table, day):
    roles = table.series
    columns = {"host": roles.component, "kpi": roles.kpi, "value": roles.value}
    frame = read_table(folder, system, table, day, columns)
    found = {cell: re.search(roles.component_pattern, cell) for cell in frame.host.unique()}
    hosts = {cell: match[1] if match else cell for cell, match in found.items()}
    return frame.assign(host=frame.host.map(hosts))


class FirstMover:
    def __init__(self, folder, system, day, is_thin=False):
        self.system, self.site = system, Site(system, REAL, is_thin)
        self.runs = pd.DataFrame(self._runs(folder, day), columns=["at", "host", "kpi", "length"])
        self.calls = self._calls(folder, day)

    def answer(self, window_start):
        """The failures of a half hour, as (time, component, reason)."""
        start = window_start.timestamp()
        runs = self.runs[self.runs["at"].between(start - 60 * MINUTE, start + 40 * MINUTE)]
        runs = runs[runs.groupby(["host", "kpi"]).length.transform("size") < 4]
        runs = runs[runs["at"] >= start - 25 * MINUTE].sort_values("at")
        events = [(at, None) for at in runs["at"]] + [*self._slow_spells(start)]
        failures, quiet_from = [], 0
        for at, spell in sorted(events, key=lambda event: event[0]):
            if at >= quiet_from:
                quiet_from = at + 8 * MINUTE
                component, reason = self._explain(at, spell, runs, events)
                failures.append((datetime.fromtimestamp(at, self.system.zone), component, reason))
        return failures

    def _explain(self, at, spell, runs, events):
        reasons = self.system.description.reasons
        spells = (one for when, one in events if one and abs(when - at) <= MINUTE)
        if spell := spell or next(spells, None):
            component, calls = spell
            fitting = [reason for reason in reasons if reason.calls == calls]
            own = runs[
                (runs["at"] - at).abs().le(MINUTE) & (runs.host.isin(self._hosts(component)))
            ]
            shown = [reason for reason in fitting if any(_shows(reason, kpi) for kpi in own.kpi)]
            return component, (shown or sorted(fitting, key=lambda one: len(one.rises)))[0].name
        first = runs[runs["at"] == at]
        run = first.iloc[0]
        component = self.site.pool_of(run.host) if len(first) > 1 else run.host
        shape = "plateau" if run.length >= 6 else "peak"
        fitting = [one for one in reasons if _shows(one, run.kpi) and one.shape in (None, shape)]
        # Of two reasons that move this KPI, the other would have moved one of its own first.
        return component, min(fitting, key=lambda one: len(one.rises)).name

    def _hosts(self, component):
        return self.site.with_guests(self.site.members(component))

    def _runs(self, folder, day):
        """Three or more readings on end, well away from where the series rests."""
        for table in (table for table in self.system.description.tables if table.series):
            kpis = self.site.kpis[table.name]
            least = {kpi.name: kpi.group.moves[0] for kpi in kpis if kpi.group.leads}
            if not least:
                continue
            frame = read_series(folder, self.system, table, day)
            frame = frame[frame.kpi.isin(least)].sort_values("at")
            for (host, kpi), series in frame.groupby(["host", "kpi"]):
                values, times = series.value.to_numpy() / least[kpi], series["at"].to_numpy()
                is_high = values - np.quantile(values, 0.35) > 0.75
                edges = np.flatnonzero(np.diff(np.r_[False, is_high, False]))
                for first, stop in edges.reshape(-1, 2):
                    if stop - first >= 3:
                        yield times[first], host, kpi, stop - first

    def _calls(self, folder, day):
        (table,) = (table for table in self.system.description.tables if table.spans)
        roles = table.spans
        columns = {"host": roles.component, "id": roles.id, "parent": roles.parent}
        spans = read_table(folder, self.system, table, day, columns | {"took": roles.duration})
        calls = spans.merge(spans, left_on="id", right_on="parent", suffixes=("", "_below"))
        calls = calls[calls.host != calls.host_below].sort_values("at")
        gaps = (calls.took - calls.took_below) / (1000 if roles.duration_unit == "us" else 1)
        return calls[["at", "host", "host_below"]].assign(gap=gaps, is_slow=gaps > SLOW_MS)

    def _slow_spells(self, start):
        """When the calls of one component stay slow, and whether all are slow alike."""
        calls = self.calls[self.calls["at"].between(start - 25 * MINUTE, start + 40 * MINUTE)]
        times, gaps, is_slow = (calls[column].to_numpy() for column in ("at", "gap", "is_slow"))
        touches = {
            name: (calls.host.isin(hosts) | calls.host_below.isin(hosts)).to_numpy()
            for name in self.system.description.component_names
            for hosts in [self._hosts(name)]
        }
        names, touch = np.array(list(touches)), np.array(list(touches.values()))
        quiet_from = 0
        for first in np.flatnonzero(is_slow):
            at = times[first]
            early, late = (slice(*np.searchsorted(times, [at + a, at + b])) for a, b in _SPELL)
            if at < quiet_from or is_slow[late].sum() < 2:
                continue
            # The suspect is the least busy component that takes part in every slow call.
            spell = slice(early.start, late.stop)
            unexplained = (~touch[:, spell] & is_slow[spell]).sum(axis=1)
            best = np.lexsort((touch[:, spell].sum(axis=1), unexplained))[0]
            own, lasting = gaps[spell][touch[best, spell]], is_slow[late][touch[best, late]]
            begins = not unexplained[best] and is_slow[early][touch[best, early]].mean() > 0.5
            if self.site.is_thin:
                # Among few calls, two mishaps could pass for a fault, but a fault slows them all.
                sure = slice(early.start, np.searchsorted(times, at + _THIN_SURE_SECONDS))
                begins = begins and is_slow[sure][touch[best, sure]].all()
            if begins and lasting.mean() >= 0.2:
                quiet_from = at + 9 * MINUTE
                is_steady = own.min() > SLOW_MS and own.max() < 2 * own.min()
                yield at, (str(names[best]), "steady" if is_steady else "erratic")


# Seconds after a slow call: while a fault is sure to show, and once a hiccup would be over.
_SPELL = ((0, 15), (62, 165))
_THIN_SURE_SECONDS = 120


def _shows(reason, kpi):
    return any(re.search(pattern, kpi) for pattern in (*reason.rises, *reason.falls))


def solves(mover, failures):
    """Whether it finds exactly the failures of one half hour, each within 60 s."""
    start = failures[0].window_start
    # A fault is seen a little after it begins, which can be in the next half hour.
    found = [one for one in mover.answer(start) if 0 <= (one[0] - start).total_seconds() <= 1860]
    return all(
        any(
            (component, reason) == (failure.component, failure.reason)
            and abs((time - failure.time).total_seconds()) <= 60
            for time, component, reason in found
        )
        for failure in failures
    ) and len([one for one in found if 60 < (one[0] - start).total_seconds() < 1800]) <= len(
        failures
    )
