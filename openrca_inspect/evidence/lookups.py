"""What the investigator's tools return. A model's mistake is a reply, never an exception."""

from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from statistics import fmean, median
from typing import NamedTuple

from openrca_inspect.evidence.diagnosis import Call, Diagnosis, Series, Template
from openrca_inspect.evidence.plain_text import clipped, figure, fitted
from openrca_inspect.evidence.plan import MINUTE
from openrca_inspect.evidence.spelling import Unclear, meant

ROOM = 3_600
_AROUND = 10 * MINUTE
_MOST_FINDINGS, _MOST_PEERS, _LINE = 6, 40, 300


class _NoSeries(Exception):
    """The component is known, and its text says that there is nothing to show."""


class LookUp(NamedTuple):
    text: str
    """Unless it is unclear, it repeats none of the model's words, so it can be cited."""
    is_unclear: bool
    """Whether no single name fitted, so that the text only says what to ask instead."""
    title: str = ""
    """What the text is of, such as "the logs of cart", since a single line may not say."""


def look_up(diagnosis: Diagnosis, topic: str, component: str, detail: str = "") -> LookUp:
    """`detail` is a series' name or, for logs, a word that the lines must hold."""
    known = all_components(diagnosis)
    lines: list[str] = []
    try:
        # A card gives the level after the name.
        asked = component if component in known else component.partition(" (")[0]
        name = meant(asked, known, "component")
        lines += [f"Taking that name to mean {name}."] if name != component else []
        subject = _Subject(diagnosis, name)
        views: dict[str, Callable[[str], Iterator[str]]] = {
            "series": subject.series,
            "calls": subject.calls,
            "logs": subject.logs,
            "peers": subject.peers,
        }
        lines += views[topic](detail.strip())
    except _NoSeries as reply:
        lines.append(str(reply))
    except Unclear as reply:
        return LookUp(fitted([*lines, str(reply)], ROOM), is_unclear=True)
    title = f"the {topic} of {name}" + (f" ({subject.kpi})" if subject.kpi else "")
    return LookUp(fitted(lines, ROOM), is_unclear=False, title=title)


def all_components(diagnosis: Diagnosis) -> list[str]:
    """The candidates, and then the others that the telemetry names."""
    return list(dict.fromkeys([*diagnosis.telemetry.levels, *diagnosis.telemetry.components]))


def between(series: Series, start: float, end: float) -> list[tuple[int, float]]:
    points = zip(series.times, series.values, strict=True)
    return [(time, value) for time, value in points if start <= time < end]


class _Subject:
    """A component, which for a service includes its pods."""

    def __init__(self, diagnosis: Diagnosis, name: str) -> None:
        self._name, self._telemetry, self._zone = name, diagnosis.telemetry, diagnosis.start.tzinfo
        self._start, self._end = diagnosis.start.timestamp(), diagnosis.end.timestamp()
        pods = [pod for pod, service in self._telemetry.service_of.items() if service == name]
        self._own = [name, *pods]
        self.kpi = ""
        """The series that was shown, if one was."""

    def series(self, kpi: str) -> Iterator[str]:
        own = self._series()
        if not kpi:
            findings = self._telemetry.findings_of(self._name)[:_MOST_FINDINGS]
            yield "Strongest changes:" if findings else f"No series of {self._name} changes."
            yield from (f"- {clipped(finding.text, _LINE)}" for finding in findings)
            yield f"Its {len(own)} series. Give one as kpi to see its values:"
            changed = (finding.series.name for finding in findings if finding.series.name in own)
            # An exporter has hundreds that never move, and the list's end may be cut.
            moving = (name for name in own if any(len(set(one.values)) > 1 for one in own[name]))
            yield from dict.fromkeys([*changed, *moving, *own])
            return
        self.kpi = meant(kpi, own, f"series of {self._name}")
        for series in own[self.kpi]:
            points = between(series, self._start - _AROUND, self._end + _AROUND)
            spread = max(series.values) - min(series.values)
            usual = self._usual(series)
            level = "no reading" if usual is None else f"median {figure(usual, spread)}"
            yield f"{series.component}: {series.name}. Before the window: {level}."
            # Several short lines, since a long one would lose its middle.
            runs = groupby([(at, figure(value, spread)) for at, value in points], itemgetter(1))
            readings = [f"{self._stretch([at for at, _ in run])} {value}" for value, run in runs]
            yield from (", ".join(readings[at : at + 10]) for at in range(0, len(readings), 10))
            yield from [] if readings else ["It has no reading in or near the window."]

    def calls(self, _: str) -> Iterator[str]:
        telemetry = self._telemetry
        guests = [pod for pod, node in telemetry.node_of.items() if node == self._name]
        inside = {*self._own, *guests}
        if node := telemetry.node_of.get(self._name):
            yield f"{self._name} runs on {node}."
        if guests:
            yield f"On {self._name} run: {', '.join(guests)}."
        for edge in telemetry.dependencies:
            # Not `depends_on`, which is a hint for the engine, and no telemetry.
            if edge.source in {"metrics", "logs"} and {edge.caller, edge.callee} & inside:
                yield f"{edge.caller} calls {edge.callee}, going by its {edge.source}."
        calls = [call for call in telemetry.calls if {call.caller, call.callee} & inside]
        if not calls:
            yield (
                f"The traces hold no call to or from {self._name}."
                if telemetry.calls
                else ("There are no traces of calls for this window.")
            )
            return
        incoming = sum(call.callee in inside for call in calls)
        yield (
            f"Caller -> callee ({incoming} in, {len(calls) - incoming} out), the worst first. A "
            "wait is the time that a typical call loses outside the callee's own spans."
        )
        for call in sorted(calls, key=self._harm, reverse=True):
            line = f"{call.caller} -> {call.callee}: {call.count} calls, {call.failed} failed"
            if peak := self._peak(call.waits):
                line += f"; wait usually {figure(call.usual_ms)} ms, at most {figure(peak[1])} ms"
                line += f" at {self._clock(peak[0])}"
            yield line

    def logs(self, word: str) -> Iterator[str]:
        everyones = self._telemetry.templates
        if not (own := [template for template in everyones if template.component in self._own]):
            writers = ", ".join(sorted({template.component for template in everyones}))
            yield f"{self._name} has no logs near the window. Components with logs: " + (
                f"{writers or 'none'}."
            )
            return
        chosen = [one for one in own if word.casefold() in f"{one.text} {one.example}".casefold()]
        if not chosen:
            yield "No template holds that text, so all are shown."
        yield "Templates, in which # is a number or an id. Errors first, then the most changed."
        for template in sorted(chosen or own, key=self._news, reverse=True):
            line = f"{template.component}{' ERROR' if template.is_error else ''}: "
            line += f"{template.count} lines in the window"
            if template.count and (peak := self._peak(template.lines)):
                within = between(template.lines, self._start, self._end)
                first = next((at for at, lines in within if lines), peak[0])
                line += f", from {self._clock(first)}, most at {self._clock(peak[0])}"
                line += f" ({figure(peak[1])} a minute)"
            if (before := self._rate_before(template)) is not None:
                line += f"; before it {figure(before)} a minute"
            yield f"{line}: {clipped(template.text, _LINE)}"
            if word and chosen:
                yield f"Example: {clipped(template.example, 2 * _LINE)}"

    def peers(self, kpi: str) -> Iterator[str]:
        own = self._series()
        changes = [
            one
            for one in self._telemetry.findings_of(self._name)
            if one.series.name in own and one.end > self._start and one.start < self._end
        ]
        if not kpi and changes:
            kpi = changes[0].series.name
        kpi = self.kpi = meant(kpi, own, f"series of {self._name}")
        stretches = ((one.start, one.end) for one in changes if one.series.name == kpi)
        start, end = next(stretches, (self._start, self._end))
        yield (
            f"{kpi}: the median before the window -> the mean from {self._clock(start)} to "
            f"{self._clock(end)}."
        )
        rows = []
        for peer, tie in self._peers(own[kpi]):
            for series in self._telemetry.series_of(peer):
                if series.name != kpi:
                    continue
                during = [value for _, value in between(series, start, max(end, start + MINUTE))]
                usual, now = self._usual(series), fmean(during) if during else None
                gap = 0 if usual is None or now is None else abs(now - usual)
                both = ("no reading" if one is None else figure(one) for one in (usual, now))
                rows.append((peer in self._own, gap, f"{peer}{tie}: {' -> '.join(both)}"))
        yield from (row[2] for row in sorted(rows, key=lambda row: row[:2], reverse=True))
        if all(is_own for is_own, _, _ in rows):
            yield "No other component of its level has this series."

    def _peers(self, own: list[Series]) -> list[tuple[str, str]]:
        """The subject and others of its level, the closest first, each with how it is related."""
        telemetry, first = self._telemetry, own[0].component
        ties = {series.component: "" for series in own}
        for tie, owner_of in (("service", telemetry.service_of), ("node", telemetry.node_of)):
            for name, owner in owner_of.items():
                if owner == owner_of.get(first) and name not in self._own:
                    ties.setdefault(name, f" (same {tie})")
        for name in telemetry.components:
            if telemetry.levels.get(name) == telemetry.levels.get(first):
                ties.setdefault(name, "")
        return list(ties.items())[:_MOST_PEERS]

    def _series(self) -> dict[str, list[Series]]:
        by_name: dict[str, list[Series]] = {}
        for component in self._own:
            for series in self._telemetry.series_of(component):
                by_name.setdefault(series.name, []).append(series)
        if not by_name:
            raise _NoSeries(f"{self._name} has no series near the window. Try its calls or logs.")
        return by_name

    def _usual(self, series: Series) -> float | None:
        before = [value for _, value in between(series, 0, self._start)]
        return median(before) if before else None

    def _rate_before(self, template: Template) -> float | None:
        before = [lines for _, lines in between(template.lines, 0, self._start)]
        return fmean(before) if before else None

    def _peak(self, series: Series) -> tuple[int, float] | None:
        return max(between(series, self._start, self._end), key=lambda at: at[1], default=None)

    def _harm(self, call: Call) -> tuple[bool, float]:
        peak = self._peak(call.waits)
        return call.failed > 0, peak[1] - call.usual_ms if peak else 0

    def _news(self, template: Template) -> tuple[bool, float]:
        before = self._rate_before(template) or 0
        within = [lines for _, lines in between(template.lines, self._start, self._end)] or [0]
        return template.is_error and template.count > 0, abs(fmean(within) - before) / (before + 1)

    def _stretch(self, times: list[int]) -> str:
        return "-".join(map(self._clock, sorted({times[0], times[-1]})))

    def _clock(self, time: float) -> str:
        return f"{datetime.fromtimestamp(time, self._zone):%H:%M:%S}".removesuffix(":00")
