"""System descriptions: the one place that knows a system's tables, candidates and time zone."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, PositiveFloat, model_validator

from openrca_inspect.runtime.errors import OpenRCAError, unknown_choice

TimeUnit = Literal["s", "ms"]
UNITS_PER_SECOND: dict[TimeUnit, int] = {"s": 1, "ms": 1000}
DAY_FORMAT = "%Y_%m_%d"
BUILT_IN = ("bank", "telecom", "market")
MAX_NAME_LENGTH = 1000


def name_problem(name: str) -> str | None:
    """What keeps the text from being a name, as the rest of a sentence about it."""
    if len(name) > MAX_NAME_LENGTH:
        return f"is over {MAX_NAME_LENGTH:,} characters long. Shorten it."
    if not "".join(filter(str.isprintable, name)).strip():
        return "is empty. Fill it in."
    if len(name.splitlines()) > 1:
        return "has a line break. Write it on one line."
    return None


def _pattern_with(groups: int) -> AfterValidator:
    def check(pattern: str) -> str:
        try:
            found = re.compile(pattern).groups
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"{pattern[:200]!r} is not a regular expression: {error}") from None
        if found < groups:
            raise ValueError(f"{pattern[:200]!r} needs a group in round brackets around the name")
        return pattern

    return AfterValidator(check)


_Pattern = Annotated[str, _pattern_with(groups=0)]
_NamePattern = Annotated[str, _pattern_with(groups=1)]


class _Section(BaseModel, frozen=True, extra="forbid"):
    pass


class Series(_Section, frozen=True):
    """The columns of a table that holds one KPI reading per row."""

    component: str
    kpi: str
    value: str
    component_pattern: _NamePattern = "(.*)"
    """A regular expression whose group is the component's name within its column."""
    node_pattern: _NamePattern | None = None
    """The same for the name of the component's node, if that column holds it too."""
    shows_faults: bool = True
    """False spares the detector a table in which no reason has a KPI."""


class Spans(_Section, frozen=True):
    """The columns of a table that holds one span per row."""

    component: str
    """The component that recorded the span."""
    id: str
    parent: str
    """The `id` of the span's parent."""
    duration: str
    duration_unit: Literal["s", "ms", "us", "ns"] = "ms"
    trace: str | None = None
    """The trace's id. Needed if span ids are unique only within a trace."""
    callee: str | None = None
    """The component called, where that records no span of its own, such as a database."""
    status: str | None = None
    """Whether the span, or its call to a `callee`, worked."""
    succeeded: tuple[str, ...] = ("true", "ok", "0", "200")
    """The values of `status` that mean success, in any letter case. So does an empty cell."""
    code: str | None = None
    """The status code of HTTP or gRPC."""
    peer: str | None = None
    """What the span calls, as its own attributes name it."""
    version: str | None = None
    """That of the component's program."""
    message: str | None = None
    """The error's message and exception."""


class Entries(_Section, frozen=True):
    """The columns of a table that holds one log entry per row."""

    component: str
    text: str
    level: str | None = None
    fields: str | None = None
    """The entry's other fields, as one flat JSON object."""


class Events(_Section, frozen=True):
    """The columns of a table that holds one deploy, alert or Kubernetes event per row."""

    component: str
    kind: str
    """Its values are `deploy`, `alert` and `kubernetes`."""
    text: str


class Table(_Section, frozen=True):
    """One CSV file of a day."""

    path: str
    about: str
    columns: dict[str, str]
    """Each column, in the file's order, with its meaning."""
    time_column: str
    time_unit: TimeUnit
    time_unit_on: dict[str, TimeUnit] = {}
    """Days on which the unit differs."""
    series: Series | None = None
    spans: Spans | None = None
    """Lets the detector compare parent and child spans, which is how it finds network faults."""
    entries: Entries | None = None
    """Lets the detector search the table for the reasons' `logs`."""
    events: Events | None = None
    numbers: tuple[str, ...] = ()
    """The columns, besides the time, that hold quantities. All others are text, ids included."""

    @model_validator(mode="after")
    def _check_roles(self) -> Self:
        for section in filter(None, (self.entries, self.spans, self.events)):
            for role, column in section.model_dump(exclude={"duration_unit", "succeeded"}).items():
                if column is not None and column not in self.columns:
                    raise ValueError(f"{role} = {column!r} is none of the columns of {self.path}")
        return self

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2].removesuffix(".csv")

    def unit_on(self, day: str) -> TimeUnit:
        return self.time_unit_on.get(day, self.time_unit)


class Reason(_Section, frozen=True):
    """A candidate reason. Only its name is shown to a model."""

    name: str
    levels: tuple[str, ...]
    rises: tuple[_Pattern, ...] = ()
    """Regular expressions for the KPIs that this fault drives up."""
    falls: tuple[_Pattern, ...] = ()
    """The same for those that it drives down."""
    logs: tuple[_Pattern, ...] = ()
    """Regular expressions for log entries that this fault makes more frequent."""
    calls: Literal["steady", "erratic"] | None = None
    """Marks a network fault, which slows all calls alike (delay) or some by varying time (loss)."""
    shape: Literal["plateau", "peak"] | None = None
    """Tells apart reasons with the same KPIs. A peak climbs slowly or is soon over."""
    side_effects: tuple[str, ...] = ()
    """Other reasons whose signs this fault can also cause, on its component, pods or node."""


class Deployment(_Section, frozen=True):
    """One folder of questions and telemetry."""

    folder: str
    id_prefix: str
    days: tuple[str, ...]
    test_days: tuple[str, ...] = ()
    """The days of the test split. Those of a released description never change."""


class Description(_Section, frozen=True):
    """The contents of a system's TOML file."""

    name: str
    about: str
    timezone: str
    notes: tuple[str, ...] = ()
    deployments: tuple[Deployment, ...]
    components: dict[str, tuple[str, ...]]
    """Candidates by level."""
    service_pattern: _NamePattern | None = None
    """A regular expression whose group is the name of a pod's service within the pod's name."""
    runs_on: dict[str, str] = {}
    """The node of each pod, where the telemetry does not say."""
    depends_on: dict[str, tuple[str, ...]] = {}
    """What each component or service calls, with `*` for any text."""
    reasons: tuple[Reason, ...]
    notable_changes: dict[_Pattern, PositiveFloat] = {}
    """By regular expression, the smallest change of a KPI that is worth calling a fault.

    The first match counts. Where a reason's `rises` or `falls` names the KPI, a change this large
    counts for more and a smaller one for less. A KPI with no match has no such threshold: its
    changes are weighed only against its own level and noise.
    """
    tables: tuple[Table, ...]

    @property
    def component_names(self) -> list[str]:
        """The candidates of all levels, in the order written."""
        return [name for names in self.components.values() for name in names]

    @property
    def service_names(self) -> set[str]:
        """Those that `service_pattern` finds in the candidates' names."""
        pattern, names = self.service_pattern, self.component_names
        matches = (re.search(pattern, name) for name in names) if pattern else ()
        return {match[1] for match in matches if match and match[1]}

    @property
    def reason_names(self) -> list[str]:
        return [reason.name for reason in self.reasons]

    @model_validator(mode="after")
    def _check_dependencies(self) -> Self:
        names = {*self.component_names, *self.service_names} if self.depends_on else set()
        for given in {*self.depends_on}.union(*self.depends_on.values()) - names:
            if not any(fnmatchcase(name, given) for name in names):
                raise ValueError(f"{given[:200]!r} in depends_on is no component or service")
        return self

    @model_validator(mode="after")
    def _check_side_effects(self) -> Self:
        names = {reason.name for reason in self.reasons}
        for reason in self.reasons:
            for effect in reason.side_effects:
                if effect not in names - {reason.name}:
                    raise ValueError(
                        f"the side effect {effect!r} of {reason.name!r} is no other reason's name"
                    )
        return self


@dataclass(frozen=True)
class System:
    """A deployment with its description, such as `Bank` or `Market/cloudbed-1`."""

    description: Description
    deployment: Deployment

    @property
    def name(self) -> str:
        """The name, which is also the system's folder within a data folder."""
        return self.deployment.folder

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.description.timezone)


@cache
def all_systems() -> tuple[System, ...]:
    """The benchmark's four deployments, in the order in which their cases run."""
    folder = files("openrca_inspect.systems")
    families = [
        Description.model_validate(tomllib.loads((folder / f"{name}.toml").read_text("utf-8")))
        for name in BUILT_IN
    ]
    return tuple(System(family, place) for family in families for place in family.deployments)


def as_list(value: object) -> list[str]:
    """The items of an argument given as one value, a list or comma-separated text."""
    items = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [part.strip() for item in items for part in str(item).split(",") if part.strip()]


def select_systems(names: str | Iterable[str] | None = None) -> list[System]:
    """The systems that the names stand for, in any letter case. `None` and `all` mean all."""
    groups: dict[str, list[System]] = {}
    for system in all_systems():
        for name in dict.fromkeys([system.description.name, system.name]):
            groups.setdefault(name, []).append(system)
    by_folded = {name.casefold(): group for name, group in groups.items()}
    by_folded["all"] = list(all_systems())

    chosen: set[str] = set()
    for name in ["all"] if names is None else as_list(names):
        group = by_folded.get(name.casefold().strip("/"))
        if group is None:
            raise unknown_choice("system", name, groups)
        chosen.update(system.name for system in group)
    if not chosen:
        raise OpenRCAError(f"No system is named. Choose from: {', '.join(groups)}.")
    return [system for system in all_systems() if system.name in chosen]
