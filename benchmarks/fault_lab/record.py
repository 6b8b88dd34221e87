"""Record outages of real programs on loopback. docs/fault-lab.md says what it needs.

    python -m benchmarks.fault_lab.record RUNS --topology shop

Each run gets a folder with its `exports/`, and a `label.json` once it is whole.
"""

import argparse
import itertools
import json
import random
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from benchmarks.fault_lab.faults import KINDS, Run
from benchmarks.fault_lab.programs import NEEDED
from benchmarks.fault_lab.stack import Interrupted, Stack, as_text
from benchmarks.fault_lab.topologies import TOPOLOGIES, Topology
from benchmarks.fault_lab.traffic import Traffic

# The share of outages that come soon after a harmless deploy of another service.
DECOY_SHARE = 0.25
# After the first pass over the kinds, only those come again that can be in another place.
REPEATED = [name for name, kind in KINDS.items() if kind.place == "service"]


@dataclass(frozen=True)
class Schedule:
    """A run's seconds before the fault, give or take a sixth, and its seconds with it."""

    healthy: float
    faulty: float


def plan_runs(topology: Topology, count: int, kinds: list[str] | None) -> list[tuple[str, str]]:
    """The kind and the target of each run. A kind goes round the services before it repeats one."""
    order = itertools.chain(kinds or KINDS, itertools.cycle(kinds or REPEATED))
    services = topology.services
    runs = []
    for kind in itertools.islice(order, count):
        if KINDS[kind].place == "service":
            earlier = sum(other == kind for other, _ in runs)
            target = services[(REPEATED.index(kind) + earlier - 1) % len(services)]
        else:
            target = getattr(topology, KINDS[kind].place)
        runs.append((kind, target))
    return runs


def record_runs(
    folder: Path, topology: Topology, runs: list[tuple[str, str]], schedule: Schedule, at_once: int
) -> None:
    """Records the runs that the folder lacks."""
    interrupted = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())
    with ThreadPoolExecutor(at_once) as pool:
        recordings = []
        for number, (kind, target) in enumerate(runs, 1):
            # The name says nothing of the fault, since a diagnosis may show it.
            run_folder = folder / f"{topology.name}-{number:02}"
            if not (run_folder / "label.json").exists():
                arguments = run_folder, topology, kind, target, schedule, interrupted
                recordings.append(pool.submit(record, *arguments))
    if interrupted.is_set():
        raise SystemExit("Stopped. The same command records the runs that are missing.")
    if any(recording.exception() for recording in recordings):
        raise SystemExit("Some runs failed. The same command records the runs that are missing.")


def record(
    folder: Path,
    topology: Topology,
    kind: str,
    target: str,
    schedule: Schedule,
    interrupted: threading.Event,
) -> None:
    if interrupted.is_set():
        return
    try:
        with Stack(topology, interrupted) as stack:
            stack.start()
            label = play(stack, kind, target, schedule, random.Random(folder.name))
            # While all still runs, so that the logs show nothing of the lab's own shutdown.
            shutil.copytree(stack.exports, folder / "exports", dirs_exist_ok=True)
    except Interrupted:
        return
    except Exception as error:
        print(f"{folder.name} failed: {type(error).__name__}: {error}", flush=True)
        raise
    (folder / "label.json").write_text(json.dumps(label, indent=2), encoding="utf-8")
    print(f"{folder.name}: {kind} {label['cause'] or ''}", flush=True)


def play(stack: Stack, kind: str, target: str, schedule: Schedule, rng: random.Random) -> dict:
    """Lets the system run, makes the fault happen, and returns the label."""
    topology = stack.topology
    healthy = schedule.healthy * rng.uniform(5 / 6, 7 / 6)
    decoy = None
    if KINDS[kind].is_outage and rng.random() < DECOY_SHARE:
        decoy = rng.choice([name for name in topology.services if name != target])
    with Traffic(topology, stack.ports[topology.nginx]) as traffic:
        began = time.time()
        stack.wait(healthy * 0.85)
        if decoy:
            stack.deploy(decoy)
        stack.wait(healthy * 0.15)
        onset = time.time()
        ends = onset + schedule.faulty
        KINDS[kind].happen(Run(stack, traffic, target, rng, ends))
        stack.wait(ends - time.time())
        export_metrics(stack, began, ends)
    return {
        "topology": topology.name,
        "kind": kind,
        "cause": target if KINDS[kind].is_outage else None,
        "harmless_deploy_of": target if kind == "harmless-deploy" else decoy,
        "data_begins": as_text(began),
        "start": as_text(onset - healthy * rng.uniform(0.2, 0.5)),
        "onset": as_text(onset),
        "end": as_text(ends),
    }


def export_metrics(stack: Stack, start: float, end: float) -> None:
    step = stack.topology.scrape_seconds
    query = urlencode({"query": '{job=~".+"}', "start": int(start), "end": int(end), "step": step})
    url = f"http://127.0.0.1:{stack.ports['prometheus']}/api/v1/query_range?{query}"
    with build_opener(ProxyHandler({})).open(url, timeout=120) as response:
        (stack.exports / "prometheus.json").write_bytes(response.read())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("runs", type=Path, metavar="RUNS")
    parser.add_argument("--topology", choices=TOPOLOGIES, required=True)
    parser.add_argument("--count", type=int, default=30, help="how many runs")
    parser.add_argument("--kind", choices=KINDS, action="append", help="only these kinds")
    parser.add_argument("--at-once", type=int, default=10, help="copies of the system")
    parser.add_argument("--healthy-seconds", type=float, default=360)
    parser.add_argument("--faulty-seconds", type=float, default=150)
    given = parser.parse_args()
    missing = [program for program in NEEDED if not shutil.which(program)]
    if missing:
        raise SystemExit(f"Put these on PATH: {', '.join(missing)}. See docs/fault-lab.md.")
    topology = TOPOLOGIES[given.topology]
    runs = plan_runs(topology, given.count, given.kind)
    schedule = Schedule(given.healthy_seconds, given.faulty_seconds)
    record_runs(given.runs.resolve(), topology, runs, schedule, given.at_once)


if __name__ == "__main__":
    main()
