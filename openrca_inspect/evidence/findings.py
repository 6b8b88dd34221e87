"""Clues and candidates as a reader gets them: in plain words, and with a time."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pandas as pd

from openrca_inspect.evidence.candidates import Candidate, Clue
from openrca_inspect.evidence.diagnosis import Finding, LogLine
from openrca_inspect.evidence.log_text import gist
from openrca_inspect.evidence.panel import Panel
from openrca_inspect.evidence.plain_text import clipped, one_line
from openrca_inspect.evidence.plan import MINUTE
from openrca_inspect.evidence.units import unit_of

_MOST_FINDINGS, _MOST_OF_A_TOPIC = 5, 2
# A clue this far below the best, in log odds, is not worth a sentence.
_FAR_WEAKER = 5
# An error that comes with a clue of these topics says more than the clue.
_VAGUE = ("lines", "missing lines", "missing spans")
_LONGEST_EVENT = 200
_TOGETHER = 2 * MINUTE
_PATTERNS = {
    "steady waits": " Nearly all calls lose about the same time.",
    "erratic waits": " Some calls lose far more time than others.",
}
_OUTAGES = {"down": "it is down", "silent": "it goes silent"}
# The KPIs that the import derives.
_PLAIN_NAMES = {
    f"{table}_{kpi}": f"{words} in its {table}s"
    for table in ("log", "span")
    for kpi, words in {
        "requests:rate": "the rate of requests",
        "requests:error_share": "the share of failed requests",
        "request_seconds:p50": "the median time of a request",
        "request_seconds:p99": "the p99 time of a request",
    }.items()
}


def as_finding(clue: Clue, panels: list[Panel], zone: ZoneInfo) -> Finding:
    """The sentence about a log's lines ends in the gist of a real one."""
    panel = panels[clue.panel]
    series, labels = panel.series(clue.row), panel.rows.iloc[clue.row]
    line: LogLine | None = None
    if "line_from" in labels:
        # The first lines of a surge may be too few to count as its first minute.
        line = labels["line_from"](clue.onset - MINUTE * (clue.usual == 0))
    clock = f"{datetime.fromtimestamp(clue.onset, zone):%H:%M:%S}"
    length = f"{'at least ' if clue.is_ongoing else ''}{clue.last - clue.first + 1} min"
    when = f"at {clock}, for {length}"
    if clue.alike:
        when += f", as on {clue.alike} other component{'' if clue.alike == 1 else 's'}"

    measure = _measure(clue, labels)
    if clue.kind == "event":
        claim = _of_event(clue, clock)
    elif clue.is_from_start:
        claim = _of_beginning(clue, measure or series.name, clock)
    elif "step" in labels:
        claim = _of_lapse(clue, labels["step"], when)
    elif line and clue.kind == "log":
        usual, during = _levels(clue, measure)
        claim = f"{measure.removesuffix(' a minute')} rise from {usual} to {during} a minute {when}"
    else:
        claim = _of_series(clue, series.name, when)
    ending = f": {gist(line.text)}" if line else f".{_PATTERNS.get(clue.topic, '')}"
    text = f"{series.component}: {claim}{ending}"
    stretch = int(clue.onset), int(clue.end)
    return Finding(text, series, *stretch, clue.usual, clue.usual + clue.height, line, measure)


def chosen_clues(candidate: Candidate, sign: Clue | None, panels: list[Panel]) -> list[Clue]:
    """The clues worth a sentence: the one that shows the reason, then errors, then the rest."""
    lead: Clue = next((clue for clue in candidate.clues if clue is sign), candidate.lead)
    errors = [clue for clue in candidate.clues if clue.topic == "error lines"]
    strong = [clue for clue in candidate.clues if clue.score > candidate.lead.score - _FAR_WEAKER]
    strong.sort(key=lambda clue: clue.topic != "error lines")
    first = [lead, *errors[:1]]
    if lead.topic in _VAGUE and abs(first[-1].onset - lead.onset) <= _TOGETHER:
        first.reverse()
    shown: dict[tuple[str, str], Clue] = {}
    for clue in [*first, *strong]:
        # A step that stops shows in two series.
        subject = panels[clue.panel].rows.get("step", {}).get(clue.row, clue.name)
        if sum(topic == clue.topic for topic, _ in shown) < _MOST_OF_A_TOPIC:
            shown.setdefault((clue.topic, subject), clue)
        if len(shown) == _MOST_FINDINGS:
            break
    return list(shown.values())


def _measure(clue: Clue, labels: pd.Series) -> str:
    """What the values are, for a series whose name holds a template or a step."""
    if clue.kind == "event":
        return "times a minute"
    if "step" in labels:
        steps, companion = ("lines" if clue.kind == "log" else "spans"), labels["companion"]
        if not companion:
            return f"share of all its {steps}"
        if companion.startswith("spans"):
            return f"such {steps} for each {companion.replace('spans', 'span', 1)}"
        return "such lines for each line that usually comes with them"
    if clue.kind == "log" and "line_from" in labels:
        return f"{'error' if clue.topic == 'error lines' else 'log'} lines a minute"
    return ""


def _of_event(clue: Clue, clock: str) -> str:
    what = "an alert fires" if clue.name.startswith("alert") else "Kubernetes reports"
    return f"{what} at {clock}: {clipped(one_line(clue.source), _LONGEST_EVENT).rstrip('.')}"


def _of_beginning(clue: Clue, name: str, clock: str) -> str:
    """Nothing is known of the time before, so it is not called a change."""
    later, first = _levels(clue, name)
    subject = _PLAIN_NAMES.get(name, name)
    verb = "are" if name.startswith(("such ", "error lines", "log lines")) else "is"
    return f"{subject} {verb} {first} where its data begins, at {clock}, and {later} later"


def _of_series(clue: Clue, name: str, when: str) -> str:
    usual, during = _levels(clue, name)
    if clue.topic == "restart":
        times = "" if clue.readings == 1 else f" {clue.readings:.0f} times or more, first"
        return f"it restarts{times} {when.partition(',')[0]}, going by {name}"
    if clue.topic in _OUTAGES and not clue.rises:
        return f"{_OUTAGES[clue.topic]} {when} ({name}: {usual}, then {during})"
    subject = _PLAIN_NAMES.get(name, name.removesuffix(" (ms)"))
    return f"{subject} {'rises' if clue.rises else 'falls'} from {usual} to {during} {when}"


def _of_lapse(clue: Clue, step: str, when: str) -> str:
    lost = min(round(-100 * clue.height / clue.usual), 100)
    if clue.kind == "log":
        claim = "a log line stops" if lost == 100 else f"a log line gets {lost}% rarer"
    else:
        claim = f"{step} stop" if lost == 100 else f"{step} get {lost}% rarer"
    return f"{claim} {when}, while other work goes on"


def _levels(clue: Clue, name: str) -> tuple[str, str]:
    """The usual level and the changed one, each in the unit that suits it: 12 ms and 9 s."""

    def written(value: float) -> str:
        is_nothing = abs(value) < 1e-4 * abs(clue.height)
        return unit_of(name, clue.height if is_nothing else value).written(value, clue.height)

    return written(clue.usual), written(clue.usual + clue.height)
