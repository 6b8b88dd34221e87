"""The real incidents as cases for the evidence engine, and how its answers are counted."""

import argparse
import json
import tarfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import permutations
from pathlib import Path

from openrca_inspect.cases.records import WINDOW, read_failures
from openrca_inspect.data.columnar import copies_of
from openrca_inspect.data.source import open_source
from openrca_inspect.evidence.clues import with_reasons
from openrca_inspect.evidence.observation import Observed, observe
from openrca_inspect.evidence.plan import Plan
from openrca_inspect.incidents.diagnose import plan_for
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.runtime.tables.conversion import build_copies
from openrca_inspect.systems.own_system import systems_in

OLDER_SETS = {"market-pods": "Market/cloudbed-1", "boutique": None, "trainticket": None}
SETS = OLDER_SETS | {"bookinfo": None, "petshop": None}
LAB = "lab"
# Its half hours also hold plain faults that nobody recorded.
PARTLY_LABELLED = ("market-pods",)
# The ends of their recordings bound the onset, so only the component is scored.
UNDATED = ("bookinfo", "petshop")
NO_REASON = "not recorded"
# A half hour is quiet if no recorded failure is this near to it.
_CLEAR_OF = timedelta(minutes=20)
_CLEAR_SECONDS = 90


@dataclass(frozen=True)
class Cause:
    component: str
    reason: str
    time: datetime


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


def folders_from_arguments(purpose: str) -> tuple[Path, Path, Path | None]:
    """The reference data, a folder with its incidents unpacked, and the lab's runs."""
    parser = argparse.ArgumentParser(description=purpose)
    parser.add_argument("reference", type=Path, help="the folder that holds incidents/")
    parser.add_argument("work", type=Path, help="where to unpack them: 700 MB")
    parser.add_argument("--lab", type=Path, help="runs from benchmarks.fault_lab.import_runs")
    arguments = parser.parse_args()
    unpack(arguments.reference, arguments.work)
    return arguments.reference, arguments.work.resolve(), arguments.lab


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


def all_windows(work: Path, lab: Path | None) -> Iterator[Window]:
    """Every window of the open sets and of the lab's imported runs, quiet ones included."""
    for name, system_name in SETS.items():
        failing = list(windows(work / name, system_name))
        yield from failing
        if name in ("boutique", "trainticket"):
            yield from windows(work / name, system_name, quiet=True)
        elif name == "bookinfo":
            yield from map(_lead_up, failing)
        elif name == "petshop":
            # Many failures share one normal period, so each gives another half hour of it.
            for number, window in enumerate(failing):
                start = window.plan.start - 1800 * (1 + number % 4) - 300
                yield Window(name, replace(window.plan, start=start, end=start + 1800), ())
    for path in sorted(lab.glob("*/label.json")) if lab else ():
        label = json.loads(path.read_bytes())
        plan = plan_for(path.parent, label["start"], label["end"], None)
        onset = datetime.fromisoformat(label["onset"]) if label["cause"] else None
        window = Window(LAB, plan, (Cause(label["cause"], NO_REASON, onset),) if onset else ())
        yield window
        if onset:
            yield _lead_up(window)


def _lead_up(window: Window) -> Window:
    """The minutes before a failure, as a quiet window."""
    end = int(window.failures[0].time.timestamp()) - _CLEAR_SECONDS
    return Window(window.set_name, replace(window.plan, start=end - 600, end=end), ())


def observe_all(work: Path, lab: Path | None) -> tuple[list[Example], list[Example]]:
    """All windows with hints, and without them the failures of the sets that have any."""
    with_hints, without = [], []
    for window in all_windows(work, lab):
        seen = observe(window.plan)
        with_hints.append((window, seen))
        if window.set_name in OLDER_SETS and window.failures:
            bare = window.without_hints()
            clues = with_reasons(seen.clues, bare.plan.description, seen.topology)
            reader = replace(seen.reader, plan=bare.plan)
            without.append((bare, replace(seen, reader=reader, clues=clues)))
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


def print_marks(method: str, ranked: Iterable[tuple[Window, list[tuple]]]) -> None:
    totals = defaultdict(Counter)
    for window, ranking in ranked:
        total = totals[window.set_name]
        total.update(marks(window.failures, ranking), failures=len(window.failures))
        total["reasons"] += sum(one.reason != NO_REASON for one in window.failures)
    print(f"\n{method}")
    for name, total in totals.items():
        time = "-" if name in UNDATED else total["time"]
        reasons = f"{total['reason']} of {total['reasons']}" if total["reason"] else "-"
        print(
            f"  {name:12} of {total['failures']:3}: first {total['first']:2}, among five "
            f"{total['five']:2}, time {time:>2}, reason {reasons}",
            flush=True,
        )
