"""System descriptions: the one place that knows a system's tables, candidates and time zone."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from openrca_inspect.errors import OpenRCAError, unknown_choice

TimeUnit = Literal["s", "ms"]
UNITS_PER_SECOND: dict[TimeUnit, int] = {"s": 1, "ms": 1000}
DAY_FORMAT = "%Y_%m_%d"
BUILT_IN = ("bank", "telecom", "market")


class _Section(BaseModel, frozen=True, extra="forbid"):
    pass


class Series(_Section, frozen=True):
    """The columns of a table that holds one KPI reading per row."""

    component: str
    kpi: str
    value: str
    component_pattern: str = "(.*)"
    """A regular expression whose group is the component's name within its column."""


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
    numbers: tuple[str, ...] = ()
    """The columns, besides the time, that hold quantities. All others are text, ids included."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2].removesuffix(".csv")

    def unit_on(self, day: str) -> TimeUnit:
        return self.time_unit_on.get(day, self.time_unit)


class Reason(_Section, frozen=True):
    """A candidate reason. Only its name is shown to a model."""

    name: str
    levels: tuple[str, ...]
    rises: tuple[str, ...] = ()
    """Regular expressions for the KPIs that this fault drives up."""
    falls: tuple[str, ...] = ()


class Deployment(_Section, frozen=True):
    """One folder of questions and telemetry."""

    folder: str
    id_prefix: str
    days: tuple[str, ...]


class Description(_Section, frozen=True):
    """The contents of a system's TOML file."""

    name: str
    about: str
    timezone: str
    notes: tuple[str, ...] = ()
    deployments: tuple[Deployment, ...]
    components: dict[str, tuple[str, ...]]
    """Candidates by level."""
    reasons: tuple[Reason, ...]
    tables: tuple[Table, ...]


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
    folder = files("openrca_inspect.benchmark") / "descriptions"
    descriptions = [
        Description.model_validate(tomllib.loads((folder / f"{name}.toml").read_text("utf-8")))
        for name in BUILT_IN
    ]
    return tuple(System(each, place) for each in descriptions for place in each.deployments)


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
