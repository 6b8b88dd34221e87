"""Profiles: what the generator knows about a system beyond its description.

A field named `on` selects hosts: it is a level of the description, or a regular expression for
the start of their names. Templates are explained in `rows.fill`.

A topic, such as `cpu`, groups the KPIs of a host that move together. Its leading KPI is the one in
which a fault is sure to show, and in which nothing else looks quite like one.
"""

import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from openrca_inspect.cases.questions import RecordStyle

Kind = Literal[
    "constant", "noisy", "spiky", "periodic", "stepwise", "sparse", "counter", "clock", "started"
]


class Section(BaseModel, frozen=True, extra="forbid"):
    pass


class KpiGroup(Section, frozen=True):
    """KPIs that behave alike."""

    names: tuple[str, ...]
    kinds: dict[Kind, float] = Field(default={"constant": 1})
    """The odds of each way in which a host's healthy series can behave."""
    usual: float = 0
    """The usual value or, for a sparse series, the usual one of those above zero."""
    spread: float = 0
    """How much hosts differ, as the deviation of the logarithm."""
    noise: float = 0.1
    """The same for one host's readings."""
    spikes: tuple[float, float] = (0.05, 0)
    """The chance of a spike in a minute, and its height. 0 stands for twelve times the noise."""
    rate: float = 0
    """What a counter gains in a minute."""
    most: float = float("inf")
    decimals: int = 3
    every: float = 1
    """Minutes between readings. For a leading KPI, at most 2."""
    on: str = ""
    topic: str = ""
    follows: tuple[str, ...] = ()
    """Further topics that move it, if it does not lead."""
    moves: tuple[float, float] = (0, 0)
    """The change that the faintest and the strongest fault make."""
    leads: bool = False


class Effect(Section, frozen=True):
    """How a reason shows, besides the calls and side effects that its description names."""

    topic: str = ""
    also: tuple[str, ...] = ()
    """Further topics that it moves on the same hosts."""
    restarts: bool = False
    slows_spans: float = 1
    fails_spans: bool = False


class Span(Section, frozen=True):
    """A node of a call tree. `ms` leaves out the time spent in `calls`."""

    on: str
    ms: float
    target: str | None = None
    """Selects hosts that are called and record no span of their own, such as databases."""
    cells: dict[str, str] = {}
    calls: tuple["Span", ...] = ()

    def walk(self) -> Iterator["Span"]:
        yield self
        for call in self.calls:
            yield from call.walk()


class Line(Section, frozen=True):
    """A kind of log entry. One with `during` is written only by hosts with those faults."""

    on: str
    log: str
    text: str
    weight: float = 1
    during: tuple[str, ...] = ()


class TableProfile(Section, frozen=True):
    """What every kind of table has."""

    real_mb: float
    """The mean size of one day in the real data."""
    cells: dict[str, str] = {}
    """A template per column. Without one, a column takes the field of its own name."""


class SeriesProfile(TableProfile, frozen=True):
    """A table with one KPI reading per row."""

    kind: Literal["series"]
    on: str
    kpis: tuple[KpiGroup, ...]
    filler: str
    """Names the numbered KPIs that bring the table up to a large size."""
    is_sorted: bool = False


class ServicesProfile(TableProfile, frozen=True):
    """A table with a row per service and minute."""

    kind: Literal["services"]
    services: dict[str, str]
    """Each service with the hosts that serve it."""
    response_time: float


class UntidyIds(Section, frozen=True):
    """The oddities of a system's real span ids, which only restless telemetry has."""

    client_span_id: str | None = None
    root_is_own_parent: bool = False
    """Then its id and its parent's are both the trace's."""


class TracesProfile(TableProfile, frozen=True):
    """A table of spans."""

    kind: Literal["traces"]
    trees: tuple[Span, ...]
    trace_id: str
    span_id: str
    untidy_ids: UntidyIds = UntidyIds()
    root_parent: str = ""
    client_cells: dict[str, str] = {}
    """For the span that a caller records around each call to another host."""
    succeeded: str = ""
    failed: str = ""
    units_per_ms: int = 1
    grouped_by: str | None = None


class LogsProfile(TableProfile, frozen=True):
    """A table of log entries."""

    kind: Literal["logs"]
    lines: tuple[Line, ...]
    last_minute_on: dict[str, int] = {}


class Volume(Section, frozen=True):
    """What is written in a minute near a question."""

    kb: int
    """About what it takes, in all tables."""
    traces: int
    lines: int
    """In each log."""


class Profile(Section, frozen=True):
    """The contents of a profile's TOML file."""

    hours: int = 24
    spill_minutes: int = 0
    """How far a day's files reach into the neighbouring days."""
    newline: str = "\n"
    labels_have_seconds: bool = False
    record: RecordStyle
    other_hosts: tuple[str, ...] = ()
    pool_level: str | None = None
    """The level whose components stand for all the hosts that start with their name."""
    placement: dict[str, str] = {}
    """Guests, and the nodes that they are dealt out to."""
    full: Volume
    """Its traces must bring every traced host a call in each half minute."""
    thin: Volume
    """The least in which every fault shows: each traced host has a call in every 60 seconds."""
    unrest: float = 1
    """Scales how often a host has a blip, surge, job, hiccup or restart that no fault caused."""
    muffle: float = 0
    """From 0 to 1, how much fainter surges, jobs, restless blips and neighbours' echoes are."""
    strains: tuple[str, ...]
    """The topics that move on a host because another is faulty, or for no reason at all."""
    chores: tuple[str, ...]
    """The topics that a recurring job can move."""
    untraced_calls: dict[str, str] = {}
    """Callers and their callees, where no span shows it."""
    effects: dict[str, Effect]
    tables: dict[
        str,
        Annotated[
            SeriesProfile | ServicesProfile | TracesProfile | LogsProfile,
            Field(discriminator="kind"),
        ],
    ]

    @property
    def real_bytes(self) -> int:
        """The mean size of a real day."""
        return round(1e6 * sum(table.real_mb for table in self.tables.values()))


@cache
def load_profile(name: str) -> Profile:
    path = files("openrca_inspect.synth") / "profiles" / f"{name}.toml"
    return Profile.model_validate(tomllib.loads(path.read_text("utf-8")))
