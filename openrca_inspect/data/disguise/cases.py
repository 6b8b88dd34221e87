"""One system's disguise, and its description, failures and cases in it."""

import random
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Self
from zoneinfo import ZoneInfo

from openrca_inspect.cases.cases import Case
from openrca_inspect.cases.criteria import TIME_FORMAT, Criterion
from openrca_inspect.cases.questions import word_question
from openrca_inspect.cases.records import Failure
from openrca_inspect.data.disguise.names import fresh_names
from openrca_inspect.runtime.disguise.files import Recipe, move_day
from openrca_inspect.runtime.disguise.text import TextMask
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.systems.description import DAY_FORMAT, Description, System

_WEEKS_BACK = range(60, 260)
# What the description's reader acts on, and what labels and folders are named by.
_KEPT_KEYS = {
    *("name", "timezone", "levels", "side_effects", "calls", "shape", "folder", "id_prefix"),
    *("time_unit", "duration_unit", "succeeded"),
}
_MAPPINGS_OF_TEXT = {"columns", "notable_changes", "runs_on"}


@dataclass(frozen=True)
class Disguise:
    """A log records these two, so reading it does not depend on how they were drawn."""

    description: Description
    """The original."""
    names: Mapping[str, str]
    weeks: int

    @classmethod
    def draw(cls, description: Description, seed: int) -> Self:
        names = fresh_names(description, random.Random(f"{seed} {description.name} names"))
        weeks = _draw_weeks(description, random.Random(f"{seed} {description.name} weeks"))
        return cls(description, names, weeks)

    def recipe(self, system: System) -> Recipe:
        tables = {
            table.path: (
                self._mask.text(table.path),
                table.time_column,
                [*table.numbers],
                [table.series.kpi, table.series.value] if table.series else [],
            )
            for table in self.description.tables
        }
        return Recipe(system.name, self.names, self.weeks, tables)

    def system(self, system: System) -> System:
        places = {place.folder: place for place in self._disguised.deployments}
        return System(self._disguised, places[system.name])

    def failure(self, failure: Failure) -> Failure:
        component = self.names.get(failure.component, failure.component)
        return replace(failure, component=component, time=_moved(failure.time, self.weeks))

    def case(self, case: Case) -> Case:
        """The question is worded anew, since the original's words may be known too."""
        twin = _twin(case, self.system(case.system), self.names, self.weeks)
        return replace(twin, original=case)

    def with_original(self, case: Case) -> Case:
        """A disguised case from a log, which has all of the original but for its wording."""
        place = next(one for one in self.description.deployments if one.folder == case.system.name)
        original = _twin(case, System(self.description, place), self._old_names, -self.weeks)
        return replace(case, original=original)

    @cached_property
    def _old_names(self) -> dict[str, str]:
        return {new: old for old, new in self.names.items()}

    @cached_property
    def _mask(self) -> TextMask:
        return TextMask(self.names, self.weeks, min(_days(self.description), default=date.today()))

    @cached_property
    def _disguised(self) -> Description:
        old = self.description
        fields = self._masked(old.model_dump(mode="json", exclude={"components", "depends_on"}))
        # In the order of the new names, which has nothing to do with the old one.
        fields["components"] = {
            level: sorted(self.names[name] for name in names)
            for level, names in old.components.items()
        }
        services = {self.names.get(name, name) for name in old.service_names}
        if lost := services - Description.model_validate(fields).service_names:
            raise OpenRCAError(
                f"service_pattern does not find the service {min(lost)!r} in the disguised names. "
                "Make it less strict: numbers may get longer, so write \\d+ for \\d."
            )
        callees: dict[str, list[str]] = {}
        for callers, called in old.depends_on.items():
            for caller in self._matching([callers]):
                callees.setdefault(caller, []).extend(self._matching(called))
        return Description.model_validate(fields | {"depends_on": callees})

    def _matching(self, patterns: Iterable[str]) -> list[str]:
        # A service whose name is only a kind, such as mysql, keeps it.
        names = {name: name for name in self.description.service_names} | dict(self.names)
        return sorted(
            new
            for pattern in patterns
            for old, new in names.items()
            if old == pattern or fnmatchcase(old, pattern)
        )

    def _masked(self, value: Any, key: str = "") -> Any:
        if key in _KEPT_KEYS:
            return value
        if key == "time_unit_on":
            return {move_day(day, self.weeks): unit for day, unit in value.items()}
        if key in _MAPPINGS_OF_TEXT:
            return {self._mask.text(name): self._masked(item) for name, item in value.items()}
        if isinstance(value, dict):
            return {name: self._masked(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self._masked(item) for item in value]
        return self._mask.text(value) if isinstance(value, str) else value


def _twin(case: Case, system: System, names: Mapping[str, str], weeks: int) -> Case:
    def twin(point: Criterion) -> Criterion:
        if point.element == "time":
            moved = _moved(datetime.strptime(point.label, TIME_FORMAT), weeks)
            return replace(point, label=f"{moved:{TIME_FORMAT}}")
        is_name = point.element == "component"
        return replace(point, label=names.get(point.label, point.label)) if is_name else point

    start, criteria = _moved(case.window_start, weeks), tuple(map(twin, case.question.criteria))
    question = word_question(case.question.row, case.question.task_index, start, criteria)
    return Case(system, question, start, case.hardness)


def _moved(moment: datetime, weeks: int) -> datetime:
    return (moment + timedelta(weeks=weeks)).replace(fold=moment.fold)


def _days(description: Description) -> set[date]:
    days = (day for place in description.deployments for day in place.days)
    return {datetime.strptime(day, DAY_FORMAT).date() for day in days}


def _draw_weeks(description: Description, chance: random.Random) -> int:
    """Back past all the old days, to where the zone's offsets are theirs."""
    days, zone = _days(description), ZoneInfo(description.timezone)
    span = (max(days) - min(days)).days // 7 if days else 0
    midnights = {
        datetime.combine(day + timedelta(at), time(), zone) for day in days for at in (0, 1)
    }
    drawn = [-span - weeks for weeks in chance.sample(_WEEKS_BACK, len(_WEEKS_BACK))]
    # After whole years, a date that is written without its year would look much the same.
    for weeks in sorted(drawn, key=lambda weeks: (30 - 7 * weeks) % 365.25 < 60):
        if all(_moved(one, weeks).utcoffset() == one.utcoffset() for one in midnights):
            return weeks
    raise OpenRCAError(
        f"No shift by whole weeks keeps the times of day in {zone} on all of these days, as its "
        "clocks change. Disguise fewer days, in a folder of their own."
    )
