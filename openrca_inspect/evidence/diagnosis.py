"""What the engine returns. Apart from `Suspect.time`, times are Unix seconds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

Kind = Literal["metric", "trace", "log", "event"]
STANDS_OUT = 0.5
"""The confidence from which a suspect is more likely a failure than not."""
UNKNOWN = "unknown"
"""The reason of a suspect whose evidence fits none of the system's."""


@dataclass(frozen=True)
class Series:
    """At most one value a minute. Minutes without one are left out."""

    component: str
    name: str
    kind: Kind
    times: tuple[int, ...] = field(repr=False)
    values: tuple[float, ...] = field(repr=False)


@dataclass(frozen=True)
class LogLine:
    """A real entry, unmasked. A stack follows on lines of its own."""

    time: int
    text: str


@dataclass(frozen=True)
class Finding:
    """A stretch in which one series departs from its usual level."""

    text: str
    series: Series
    start: int
    end: int
    usual: float
    during: float
    line: LogLine | None = None
    """One of the entries that it counts."""
    measure: str = ""
    """What the series' values are, where its name is too long to say so on a plot."""


@dataclass(frozen=True)
class Event:
    """Something that was recorded as it happened, and is no measurement."""

    time: int
    component: str
    """Empty if it names none."""
    kind: str
    """`deploy`, `alert` or `kubernetes`."""
    text: str


@dataclass(frozen=True)
class Victim:
    """A component that suffers at the same time as a suspect, and depends on it."""

    component: str
    path: tuple[str, ...]
    """From the victim to the suspect, both included. Each calls the next, or runs on it."""


@dataclass(frozen=True)
class Suspect:
    """A possible failure. A component that fails twice is two suspects."""

    component: str
    reason: str
    time: datetime
    """The onset, in the system's zone. It may lie before the window."""
    confidence: float
    """The estimated chance, from 0 to 1, that something broke then and that this is the cause."""
    evidence: tuple[str, ...]
    """Plain sentences: the text of each finding, then how it relates to other suspects."""
    level: str = ""
    findings: tuple[Finding, ...] = field(default=(), repr=False)
    """The strongest first, with what a plot needs."""
    events: tuple[Event, ...] = field(default=(), repr=False)
    """Its own deploys, alerts and the like, from shortly before the onset until it is over."""
    victims: tuple[Victim, ...] = field(default=(), repr=False)
    follows: str | None = field(default=None, repr=False)
    """The component of another suspect, if this one may be only its effect."""
    nearest_reason: str = field(default="", repr=False)
    """The system's reason that fits best, even if so badly that `reason` is `UNKNOWN`."""
    possible_victims: tuple[str, ...] = field(default=(), repr=False)
    """Components that suffer with it and are taken to need it, though no call to it is known."""


@dataclass(frozen=True)
class Dependency:
    """One component needs another."""

    caller: str
    callee: str
    source: Literal["spans", "depends_on", "metrics", "logs"]
    """The first of these that shows it. Metrics and logs do so by naming the callee."""


@dataclass(frozen=True)
class Call:
    """An edge of the call graph."""

    caller: str
    callee: str
    count: int
    failed: int
    """Both count the calls within the window."""
    usual_ms: float
    waits: Series
    """The milliseconds of a typical call that the callee's own spans do not account for."""


@dataclass(frozen=True)
class Template:
    """Log lines of one component that differ only in numbers and ids."""

    component: str
    text: str
    example: str
    is_error: bool
    count: int
    """The lines within the window."""
    lines: Series
    """The lines in each minute."""


@dataclass(frozen=True)
class Telemetry:
    """What was read in and around the window."""

    levels: dict[str, str]
    """The level of each candidate."""
    service_of: dict[str, str]
    node_of: dict[str, str]
    components: tuple[str, ...]
    """All that the telemetry names, candidates or not."""
    calls: tuple[Call, ...]
    dependencies: tuple[Dependency, ...]
    """Every known edge. Those from spans are also among the `calls`."""
    templates: tuple[Template, ...]
    series_of: Callable[[str], list[Series]]
    """A component's metrics, and the series made from its spans."""
    findings_of: Callable[[str], list[Finding]]
    """Every departure of a component's series and logs, strongest first, however weak."""


@dataclass(frozen=True)
class Diagnosis:
    start: datetime
    end: datetime
    suspects: tuple[Suspect, ...]
    """Best first."""
    unused: dict[str, str]
    """Why, by its path, each table of the description gave nothing."""
    notes: tuple[str, ...]
    """Defects of the tables that were used."""
    telemetry: Telemetry = field(repr=False)
    covered: tuple[datetime, datetime] | None
    """The part of the window from its first data to its last, or None if it has none.

    It is exactly `(start, end)` if no more than a reading or two is missing at either end.
    """
    events: tuple[Event, ...]
    """Those in the window and shortly before it, oldest first."""
    trouble: float
    """The estimated chance that something broke in the window, whoever caused it."""

    @property
    def is_broken(self) -> bool:
        return self.trouble >= STANDS_OUT

    @property
    def stands_out(self) -> bool:
        return any(suspect.confidence >= STANDS_OUT for suspect in self.suspects)
