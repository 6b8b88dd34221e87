"""How hard generated cases are, beside real ones.

    python -m benchmarks.realism REFERENCE WORK [--cases 100] [--seed 0] [--realism real clean]

The z-scores are told the onset. They compare each KPI's next 5 minutes with the 20 before: `peak`
by the furthest reading, and `sustained` by the median. `robust` compares the furthest reading with
the median and median deviation of the 15 before. Series that never change are left out.
"""

import argparse
import os
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.incidents import NO_REASON, OLDER_SETS, Window, make_copy, marks, unpack, windows
from openrca_inspect.evidence.engine import examine
from openrca_inspect.synth import synthesize
from openrca_inspect.systems.description import System
from openrca_inspect.systems.own_system import systems_in
from testbed.first_mover import FirstMover, read_series, solves
from testbed.generated_pods import pod_failures
from testbed.z_scores import AFTER, BEFORE, SCORES, z_scores

SYSTEMS = ("Bank", "Telecom", "Market/cloudbed-1")
FLAGGED_FROM = 5
KINDS = ("constant", "noisy", "spiky", "sparse", "stepwise", "counter", "periodic")
# The one table of which there is real data for each system.
COMPARED_TABLE = "metric_container"
# About as many failures a day as the benchmark has.
CASES_PER_DAY = {"Bank": 14, "Telecom": 5, "Market/cloudbed-1": 34}


@dataclass
class Tally:
    counts: Counter = field(default_factory=Counter)
    kinds: Counter = field(default_factory=Counter)

    def share(self, name: str, of: str, decimals: int = 0) -> str:
        return f"{self.counts[name] / self.counts[of]:.{decimals}%}" if self.counts[of] else "-"


@lru_cache(maxsize=1)
def readings(folder: Path, system_name: str | None, day: str) -> pd.DataFrame:
    """A row for each candidate's series, by table, host and KPI, and a column for each minute."""
    root, (system,) = systems_in(folder, system_name)
    if system_name is None:
        system = replace(system, deployment=system.deployment.model_copy(update={"folder": "."}))
    frame = pd.concat(
        read_series(root, system, table, day).assign(table=table.name)
        for table in system.description.tables
        if table.series and table.series.shows_faults
        if (root / system.name / "telemetry" / day / table.path).exists()
    )
    frame = frame[frame.host.isin(system.description.component_names)]
    frame["minute"] = np.ceil(frame["at"] / 60).astype(int)
    return frame.pivot_table("value", ["table", "host", "kpi"], "minute")


def kind_of(values: np.ndarray) -> str | None:
    values = values[~np.isnan(values)]
    if len(values) < 5:
        return None
    steps, departures = np.diff(values), np.abs(values - np.median(values))
    if not steps.any():
        return "constant"
    if (steps >= 0).all() and (steps > 0).mean() > 0.5:
        return "counter"
    if (values == 0).mean() > 0.5:
        return "sparse"
    if (steps == 0).mean() > 0.5:
        return "stepwise"
    if departures.max() > 10 * np.median(departures):
        return "spiky"
    line = np.polyval(np.polyfit(range(len(values)), values, 1), range(len(values)))
    power = np.abs(np.fft.rfft(values - line))[1:] ** 2
    return "periodic" if len(values) >= 12 and power[1:].max() > power.sum() / 2 else "noisy"


def count_z_scores(tally: Tally, series: pd.DataFrame, onset: int, culprits: set[str]) -> None:
    scores = z_scores(series, onset)
    is_innocent = ~scores.index.get_level_values("host").isin(culprits)
    tally.counts.update(innocent=is_innocent.sum(), onsets=bool(culprits))
    for name in SCORES:
        tally.counts[f"{name} finds"] += scores[name].idxmax()[1] in culprits
        tally.counts[f"{name} flags"] += (scores[name][is_innocent] > FLAGGED_FROM).sum()


def count_detector(tally: Tally, window: Window) -> None:
    suspects = examine(window.plan).suspects
    ranked = [(suspect.component, suspect.reason, suspect.time) for suspect in suspects]
    tally.counts.update(marks(window.failures, ranked), failures=len(window.failures))
    tally.counts["reasons"] += sum(one.reason != NO_REASON for one in window.failures)


def culprits_of(system: System, component: str) -> set[str]:
    """A service's pods stand for it."""
    names = system.description.component_names
    is_service = component in system.description.components.get("service", ())
    return {component, *(name for name in names if is_service and name.startswith(component))}


def measure(folder: Path, system_name: str | None, tallies: dict[str, Tally], label: str) -> None:
    _, (system,) = systems_in(folder, system_name)
    movers = {}
    for window in windows(folder, system_name):
        first = window.failures[0]
        if not Path(window.plan.telemetry, first.day).exists():
            continue
        series, start = readings(folder, system_name, first.day), window.plan.start // 60
        if not len(series.loc[:, start + 1 : start + 29].columns):
            continue
        found, compared = Tally(), series[series.index.get_level_values(0) == COMPARED_TABLE]
        for failure in window.failures:
            onset = int(np.ceil(failure.time.timestamp() / 60))
            count_z_scores(found, series, onset, culprits_of(system, failure.component))
        count_detector(found, window)
        if tallies[label].counts["failures"] < 20:
            half_hour = compared.loc[:, start : start + 29].to_numpy()
            tallies[label].kinds.update(filter(None, map(kind_of, half_hour)))
        if first.hardness is not None:
            movers = {first.day: movers.get(first.day) or FirstMover(folder, system, first.day)}
            found.counts["solved"] = len(window.failures) * solves(
                movers[first.day], window.failures
            )
            found.counts["tried"] = len(window.failures)
            third = min(max(one.hardness for one in window.failures) // 34, 2)
            tallies[f"hardness {('0-33', '34-67', '68-100')[third]}"].counts.update(found.counts)
        tallies[label].counts.update(found.counts)


def measure_generated_pods(tally: Tally, days: int) -> None:
    """As in market-pods: only faults of pods, and only their own table."""
    for failure, series in pod_failures(days):
        onset = int(np.ceil(failure.time.timestamp() / 60))
        named = pd.concat({COMPARED_TABLE: series}, names=["table", "host", "kpi"])
        count_z_scores(tally, named, onset, {failure.component})


def count_quiet_minutes(tally: Tally, series: pd.DataFrame) -> None:
    """Where there are only one or two real failures, every fifth minute stands in for an onset."""
    for onset in series.columns[BEFORE:-AFTER:AFTER]:
        count_z_scores(tally, series, onset, set())


def print_tables(tallies: dict[str, Tally]) -> None:
    rows = {
        label: {
            "failures": tally.counts["onsets"],
            **{f"{name} z finds": tally.share(f"{name} finds", "onsets") for name in SCORES},
            **{f"{name} z flags": tally.share(f"{name} flags", "innocent", 1) for name in SCORES},
            "detector first": tally.share("first", "failures"),
            "among five": tally.share("five", "failures"),
            "time": tally.share("time", "failures"),
            "reason": tally.share("reason", "reasons"),
            "solvable": tally.share("solved", "tried"),
        }
        for label, tally in sorted(tallies.items(), key=lambda item: item[0].startswith("hardness"))
    }
    print(pd.DataFrame(rows).T.to_string())
    kinds = {
        label: {kind: f"{tally.kinds[kind] / tally.kinds.total():.1%}" for kind in KINDS}
        for label, tally in tallies.items()
        if tally.kinds
    }
    print(f"\nThe series of {COMPARED_TABLE}, by how they behave in a half hour")
    print(pd.DataFrame(kinds).T.to_string())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("reference", type=Path, help="the folder that holds incidents/")
    parser.add_argument("work", type=Path, help="where to unpack them and generate: 1.5 GB")
    parser.add_argument("--cases", type=int, default=100)
    parser.add_argument("--pod-days", type=int, default=6, help="days of Market's pods alone")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--systems", nargs="*", default=SYSTEMS, choices=SYSTEMS)
    parser.add_argument("--realism", nargs="+", default=["real"], choices=["real", "clean"])
    parser.add_argument("--no-reference", action="store_true", help="skip the real sets")
    arguments = parser.parse_args()
    # Series with no readings in some minutes are expected.
    warnings.simplefilter("ignore", RuntimeWarning)
    work, tallies = arguments.work.resolve(), defaultdict(Tally)

    work.mkdir(parents=True, exist_ok=True)
    if not arguments.no_reference:
        unpack(arguments.reference, work)
        for name, system_name in OLDER_SETS.items():
            measure(work / name, system_name, tallies, f"{name} (real data)")
        for folder, name, day in (
            (arguments.reference.resolve() / "dataset", "Bank", "2021_03_04"),
            (work / "telecom", "Telecom", "2020_05_22"),
        ):
            measure(folder, name, tallies, f"{name} (real data)")
            count_quiet_minutes(tallies[f"{name} (real data)"], readings(folder, name, day))
    measure_generated_pods(tallies["generated, as market-pods"], arguments.pod_days)
    for realism in arguments.realism:
        for name in arguments.systems:
            with TemporaryDirectory(dir=work) as folder:
                days = -(-arguments.cases // CASES_PER_DAY[name])
                # At its default size, a clean day has too few minutes before a half hour.
                size = "60mb" if realism == "clean" else "small"
                options = {"seed": arguments.seed, "cases": arguments.cases, "days": days}
                out = Path(folder, "data")
                synthesize(out, name, size=size, realism=realism, **options)
                # So that the columnar copy goes when the folder does.
                os.environ["XDG_CACHE_HOME"] = folder
                make_copy(out, name)
                measure(out, name, tallies, f"{name} --realism {realism}")
    print_tables(tallies)


if __name__ == "__main__":
    main()
