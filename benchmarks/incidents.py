"""The real incidents as cases for the evidence engine, and how its answers are counted."""

import argparse
import tarfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import permutations
from pathlib import Path

from openrca_inspect.cases.records import WINDOW, read_failures
from openrca_inspect.data.columnar import copies_of
from openrca_inspect.data.source import open_source
from openrca_inspect.evidence.clues import with_reasons
from openrca_inspect.evidence.engine import Observed, observe
from openrca_inspect.evidence.plan import Plan
from openrca_inspect.evidence.reading import Reader
from openrca_inspect.incidents.diagnose import plan_for
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.runtime.tables.conversion import build_copies
from openrca_inspect.systems.own_system import systems_in

SETS = {"market-pods": "Market/cloudbed-1", "boutique": None, "trainticket": None}
NO_REASON = "not recorded"
# A half hour is quiet if no recorded failure is this near to it.
_CLEAR_OF = timedelta(minutes=20)


@dataclass(frozen=True)
class Window:
    set_name: str
    plan: Plan
    failures: tuple

    def without_hints(self) -> "Window":
        """Only tables, components and the names of reasons are left."""
        description = self.plan.description
        blank = {"rises": [], "falls": [], "logs": [], "side_effects": []}
        blank |= {"calls": None, "shape": None}
        reasons = [reason | blank for reason in description["reasons"]]
        bare = description | {"reasons": reasons, "notable_changes": {}}
        return replace(self, plan=replace(self.plan, description=bare))


Example = tuple[Window, Observed]


def unpack(reference: Path, work: Path) -> None:
    for name in [*SETS, "telecom"]:
        if not (work / name).exists():
            with tarfile.open(reference / "incidents" / f"{name}.tar.xz") as archive:
                archive.extractall(work, filter="data")


def folders_from_arguments(purpose: str) -> tuple[Path, Path]:
    """The reference data, and a folder with its incidents unpacked."""
    parser = argparse.ArgumentParser(description=purpose)
    parser.add_argument("reference", type=Path, help="the folder that holds incidents/")
    parser.add_argument("work", type=Path, help="where to unpack them: 700 MB")
    arguments = parser.parse_args()
    unpack(arguments.reference, arguments.work)
    return arguments.reference, arguments.work.resolve()


def make_copy(folder: Path, system_name: str | None) -> None:
    """The columnar copy of the tables that the engine reads."""
    root, (system,) = systems_in(folder, system_name)
    read = tuple(
        table.path
        for table in system.description.tables
        if table.spans or table.entries or (table.series and table.series.shows_faults)
    )
    copies = copies_of(open_source(root, [system], "", ""), system, Scope(system.name))
    build_copies([copy for copy in copies if copy.path.endswith(read)], lambda line: None)


def observe_all(work: Path) -> tuple[list[Example], list[Example]]:
    """Every half hour of the open sets, quiet ones included, with hints and without."""
    with_hints, without = [], []
    for name, system_name in SETS.items():
        # Each day of market-pods holds only the half hour around its failure.
        for quiet in [False] if name == "market-pods" else [False, True]:
            for window in windows(work / name, system_name, quiet):
                # From the CSV files, as a user who has built no columnar copy gets them.
                seen = observe(replace(window.plan, columnar=None))
                bare = window.without_hints()
                clues = with_reasons(seen.clues, bare.plan.description, seen.topology)
                with_hints.append((window, seen))
                without.append((bare, replace(seen, reader=Reader(bare.plan), clues=clues)))
    return with_hints, without


def windows(folder: Path, system_name: str | None, quiet: bool = False) -> Iterator[Window]:
    """The half hours with failures or, with `quiet`, the later ones of those days with none."""
    _, (system,) = systems_in(folder, system_name)
    record = folder / (system_name or "") / "record.csv"
    failures = list(read_failures(record, system.zone))
    by_start = defaultdict(list)
    for failure in failures:
        by_start[failure.window_start].append(failure)
    starts = sorted(by_start)
    if quiet:
        later = (starts[0] + number * WINDOW for number in range(48))
        starts = [
            start
            for start in later
            if start.date() == starts[0].date()
            and not any(-_CLEAR_OF < one.time - start < WINDOW + _CLEAR_OF for one in failures)
        ]
    for start in starts:
        plan = plan_for(folder, start, start + WINDOW, system_name)
        yield Window(folder.name, plan, tuple(by_start[start]))


def marks(failures: Sequence, ranked: Sequence[tuple[str, str, datetime | None]]) -> dict[str, int]:
    """Count a ranking of (component, reason, time) against a half hour's failures.

    As many suspects are answers as there are failures. A time or a reason counts only with its
    component.
    """

    def best(suspects: Sequence) -> tuple[int, int, int]:
        padded = [*suspects, *[("", "", None)] * (len(failures) - len(suspects))]
        return max(counted(order) for order in permutations(padded, len(failures)))

    def counted(order: Sequence) -> tuple[int, int, int]:
        pairs = zip(failures, order, strict=True)
        found = [
            (one, reason, time) for one, (name, reason, time) in pairs if name == one.component
        ]
        return (
            len(found),
            sum(abs((time - one.time).total_seconds()) <= 60 for one, _, time in found if time),
            sum(reason == one.reason for one, reason, _ in found),
        )

    first, timed, reasoned = best(ranked[: len(failures)])
    among_five = best(ranked[: max(5, len(failures))])[0]
    return {"first": first, "five": among_five, "time": timed, "reason": reasoned}
