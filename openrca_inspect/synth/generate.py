"""From the user's choices to a data set on disk."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from openrca_inspect.cases.cases import QUERY_FILE
from openrca_inspect.cases.questions import query_text, record_text
from openrca_inspect.cases.records import HARDNESS, Failure
from openrca_inspect.cases.splits import generated_test_days
from openrca_inspect.plurals_and_lists import counted
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.sizes import format_size
from openrca_inspect.synth.day import Day, least_bytes, seeded
from openrca_inspect.synth.failures import draw_failures, usable_slots, with_hardness
from openrca_inspect.synth.folder import claim, open_to_all
from openrca_inspect.synth.given_record import (
    check_can_inject,
    given_failures,
    questions_beside,
    system_of,
)
from openrca_inspect.synth.realism import CLEAN, realism_named
from openrca_inspect.synth.site import Site
from openrca_inspect.synth.tables import write_day
from openrca_inspect.systems.description import DAY_FORMAT, System, as_list, select_systems
from openrca_inspect.systems.folders import RECORD_FILE

_DEFAULT_CASES = 8
_MAX_DAYS = 3660
_BYTE_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?")
_SIZE_TOLERANCE = 1.1


@dataclass(frozen=True)
class Generated:
    """What was written for one system. Sizes count telemetry only."""

    system: str
    cases: int
    days: tuple[str, ...]
    bytes: int
    asked_day_bytes: int
    largest_day_bytes: int
    kept_questions: bool
    test_cases: int

    @property
    def oversized(self) -> bool:
        """Whether a day needed more than the size asked for to keep its faults findable."""
        return self.largest_day_bytes > self.asked_day_bytes * _SIZE_TOLERANCE

    def __str__(self) -> str:
        text = (
            f"{self.system}: {counted(self.cases, 'case')}, {counted(len(self.days), 'day')}, "
            f"{format_size(self.bytes)}."
        )
        if self.test_cases:
            text += f" The test split has {counted(self.test_cases, 'case')}."
        else:
            text += " There is no test split, which needs cases on two days."
        if self.kept_questions:
            text += f" The questions are those of the given {QUERY_FILE}."
        if self.oversized:
            text += (
                f" {format_size(self.asked_day_bytes)} a day is below the minimum for these "
                f"failures; the largest day took {format_size(self.largest_day_bytes)}."
            )
        return text


@dataclass(frozen=True)
class Summary:
    """What `synthesize` wrote. As text, it is a line per system."""

    out: Path
    systems: tuple[Generated, ...]

    @property
    def bytes(self) -> int:
        return sum(system.bytes for system in self.systems)

    def __str__(self) -> str:
        total = f"Wrote {format_size(self.bytes)} of generated telemetry to {self.out}."
        return "\n".join([*map(str, self.systems), total])


@dataclass(frozen=True)
class _Plan:
    site: Site
    failures: list[Failure]
    days: list[str]
    day_bytes: int
    """0 asks for the least that a day takes."""
    query: bytes
    kept_questions: bool

    @property
    def expected_bytes(self) -> int:
        least = (least_bytes(self.site, self.failures, day) for day in self.days)
        return sum(max(self.day_bytes, needed) for needed in least)


def synthesize(
    out: Path,
    systems: str | list[str] | None = None,
    *,
    seed: int = 0,
    cases: int = _DEFAULT_CASES,
    days: int | str | Sequence[str] | None = None,
    size: str | int = "small",
    record: Path | None = None,
    realism: str = "real",
) -> Summary:
    """Write a data set in OpenRCA's layout, with faults that can be found.

    Args:
        out: A new or empty folder, or one written by this function. In the last case, the chosen
            systems are replaced and the others are kept.
        systems: The systems to write. The default is all, or the one that `record` is about.
        seed: The same seed gives the same bytes.
        cases: Failures, and so questions, per system.
        days: How many of the system's days to write, or their names as `YYYY_MM_DD`. The
            default is as many as the cases need, and two at least, so that both splits have some.
        size: The size of one day of one system: `tiny`, `small`, `real`, a number of bytes, or
            text such as `50mb`. `tiny` is the least in which every fault shows, and `small` is the
            least with every KPI.
        record: A record.csv whose failures replace `cases` and `days`. A query.csv beside it is
            kept.
        realism: `real` for faults that vary and spread among restless series, or `clean` for plain
            faults in calm telemetry. With `real`, record.csv gives each one's hardness.

    Raises:
        OpenRCAError: If an argument is wrong, before anything is written, or if writing fails.
    """
    out = Path(out)
    chosen = select_systems(systems)
    preset = realism_named(realism)
    if cases < 1:
        raise OpenRCAError(f"Cannot write {cases} cases. Ask for 1 or more.")
    if record is not None:
        if cases != _DEFAULT_CASES or days is not None:
            raise OpenRCAError("A record decides the cases and the days. Leave those options out.")
        record = Path(record)
        chosen = [system_of(record, chosen)]

    try:
        plans = [_plan(Site(system, preset), seed, cases, days, size, record) for system in chosen]
        total = sum(plan.expected_bytes for plan in plans)
        shared: dict[str, object] = {"seed": seed, "size": size}
        if preset != CLEAN:
            shared["realism"] = preset.name
        claim(out, {plan.site.system.name: shared | {"days": plan.days} for plan in plans}, total)
        console = Console(stderr=True)
        with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
            advance = partial(bars.advance, bars.add_task("Generating", total=total))
            return Summary(out, tuple(_write(out, plan, seed, advance) for plan in plans))
    except OSError as error:
        raise OpenRCAError(
            f"Cannot use {error.filename or out}: {error.strerror or error}. Fix that, or name "
            "another folder."
        ) from None


def _plan(
    site: Site,
    seed: int,
    cases: int,
    days: int | str | Sequence[str] | None,
    size: str | int,
    record: Path | None,
) -> _Plan:
    system = site.system
    kept = None
    if record is None:
        names = _day_names(system, _days_for(site, cases) if days is None else days)
        failures = draw_failures(site, names, cases, seeded(seed, system.name))
    else:
        failures = given_failures(record, system)
        names = sorted({failure.day for failure in failures})
        kept = questions_beside(record, system)
        check_can_inject(site, record, failures)
    if site.realism.has_hardness:
        failures = with_hardness(failures, seeded(seed, system.name, HARDNESS))
    query = kept or query_text(failures, f"{seed} {system.name}").encode()
    size = str(size).strip().casefold()
    day_bytes = _day_bytes(site, size)
    full_bytes = max(least_bytes(site, failures, day) for day in names)
    site = replace(site, is_thin=size != "small" and day_bytes < full_bytes)
    return _Plan(site, failures, names, day_bytes, query, kept is not None)


def _write(out: Path, plan: _Plan, seed: int, report: Callable[[int], object]) -> Generated:
    site = plan.site
    name = site.system.name
    size = plan.day_bytes
    sizes = []
    for day in plan.days:
        folder = out / name / "telemetry" / day
        sizes.append(write_day(Day(site, day, plan.failures, seed), folder, size, report))
    style = site.profile.record
    if site.realism.has_hardness:
        style = replace(style, columns=(*style.columns, HARDNESS))
    # Last, so that a system that was interrupted has no questions to run.
    (out / name / RECORD_FILE).write_bytes(record_text(plan.failures, style).encode())
    (out / name / QUERY_FILE).write_bytes(plan.query)
    open_to_all(out, name)
    test_days = generated_test_days(site.system, {failure.day for failure in plan.failures})
    return Generated(
        system=name,
        cases=len(plan.failures),
        days=tuple(plan.days),
        bytes=sum(sizes),
        asked_day_bytes=size or max(sizes),
        largest_day_bytes=max(sizes),
        kept_questions=plan.kept_questions,
        test_cases=sum(failure.day in test_days for failure in plan.failures),
    )


def _days_for(site: Site, cases: int) -> int:
    """A day for each side of the split, and a half hour for each case."""
    return max(min(cases, 2), math.ceil(cases / len(usable_slots(site))))


def _day_names(system: System, days: int | str | Sequence[str]) -> list[str]:
    count = days if isinstance(days, int) else len(as_list(days))
    if not 1 <= count <= _MAX_DAYS:
        raise OpenRCAError(f"Cannot write {count} days. Ask for 1 to {_MAX_DAYS}.")
    if not isinstance(days, int):
        return sorted({_read_day(day).strftime(DAY_FORMAT) for day in as_list(days)})
    known = system.deployment.days
    later = (_read_day(known[-1]) + timedelta(days=past + 1) for past in range(days - len(known)))
    return [*known[:days], *(day.strftime(DAY_FORMAT) for day in later)]


def _read_day(text: str) -> datetime:
    try:
        day = datetime.strptime(text.replace("-", "_"), DAY_FORMAT)
    except ValueError:
        raise OpenRCAError(f"{text!r} is not a day. Write YYYY_MM_DD, like 2021_03_23.") from None
    # A record.csv's timestamps have nine or ten digits.
    if not 1974 <= day.year <= 2285:
        raise OpenRCAError(f"{text} is out of range. Name a day in the years 1974 to 2285.")
    return day


def _day_bytes(site: Site, size: str) -> int:
    named_sizes = {"tiny": 0, "small": 0, "real": site.profile.real_bytes}
    if size in named_sizes:
        return named_sizes[size]
    parts = _BYTE_SIZE.fullmatch(size)
    if parts:
        number, prefix, binary = parts.groups()
        scale: int = (1024 if binary else 1000) ** " kmgt".index(prefix or " ")
        day_bytes = round(float(number) * scale)
        if day_bytes:
            return day_bytes
    raise OpenRCAError(
        f"{size!r} is not a size. Write tiny, small, real, or bytes such as 200kb, 50mb or 2gb."
    )
