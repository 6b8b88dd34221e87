"""Runs the README's command at real size, on an engine held to a laptop's memory.

    python -m benchmarks.laptop DATASET FOLDER [--gib 12 7.5] [--script whole|chunks]
    python -m benchmarks.laptop DATASET FOLDER --gib 12 --compare-csv-cache

DATASET holds Bank's query.csv and record.csv. The cases are those of 2021_03_04 and 2021_03_07.
Their days are generated at the real sizes, and kept in FOLDER. Each run pulls them from the tests'
stand-in for the Hub into an empty cache. The only flag is the choice of cases.

To compare, the model takes ten turns of 5 s, and there are two runs with `--max-sandboxes 16`: one
with the CSV cache, which starts empty, and one without.

It needs root, and an idle engine with the cgroupfs driver, whose cgroup it limits for a while.
"""

import argparse
import csv
import hashlib
import json
import mmap
import os
import shutil
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from inspect_ai.log import list_eval_logs, read_eval_log

from openrca_inspect.runtime.memory_counters import CGROUPS, held_bytes, memory_folder
from openrca_inspect.synth import synthesize
from testbed.hub_server import Hub
from testbed.model_server import ModelServer, question_of, results_of
from testbed.small_machines import most_at_once, spans_of
from testbed.support import BIN, cases_of, containers_of, ls, py, results, right_answer

GIB = 2**30
REAL_DAY_BYTES = {"2021_03_04": 1_557_000_000, "2021_03_07": 2_977_000_000}
UNLABELLED_DAY = "2021_03_05"
TABLES = ("metric/metric_container", "trace/trace_span", "log/log_service")
READS = {
    "whole": "{name} = pd.read_csv({path}); print('rows', len({name}))",
    "chunks": "print('rows', sum(map(len, pd.read_csv({path}, chunksize=200_000))))",
}
# What a model does next. With the listing, the three reads and the answer, that is ten turns.
ANALYSIS = (
    "trace.info(); print(trace.head(), metric.describe())",
    "print(metric.groupby('cmdb_id')['value'].max(), log['log_name'].value_counts())",
    "start = trace['timestamp'].median(); "
    "window = trace[trace['timestamp'].between(start, start + 1_800_000)]; print(window)",
    "print(window.groupby('cmdb_id')['duration'].describe())",
    "calls = window.merge(window, left_on='parent_id', right_on='span_id'); "
    "print(calls.groupby(['cmdb_id_y', 'cmdb_id_x'])['duration_x'].mean())",
)
TURN_SECONDS = 5


class LargeFileHub(Hub):
    def __init__(self, root):
        super().__init__(root)
        self.entry = cache(self.entry)

    def body(self, path):
        with (self.root / path).open("rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def generate(dataset: Path, served: Path) -> None:
    """Every day is there, so that the run is not partial. Only two are large."""
    record = dataset / "Bank" / "record.csv"
    synthesize(served, "Bank", record=record, size="tiny", realism="clean")
    with TemporaryDirectory(dir=served.parent) as work:
        synthesize(Path(work), "Bank", days=[UNLABELLED_DAY], cases=1, size="tiny", realism="clean")
        move_day(UNLABELLED_DAY, Path(work), served)
    with record.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    for day, size in REAL_DAY_BYTES.items():
        with TemporaryDirectory(dir=served.parent) as work:
            days_record = Path(work) / "record.csv"
            with days_record.open("w", encoding="utf-8", newline="") as file:
                writer = csv.DictWriter(file, rows[0])
                writer.writeheader()
                writer.writerows(row for row in rows if day.replace("_", "-") in row["datetime"])
            synthesize(Path(work) / "data", "Bank", record=days_record, size=size, realism="real")
            move_day(day, Path(work) / "data", served)


def move_day(day: str, source: Path, served: Path) -> None:
    shutil.rmtree(served / "Bank" / "telemetry" / day, ignore_errors=True)
    (source / "Bank" / "telemetry" / day).rename(served / "Bank" / "telemetry" / day)


def script_for(cases, read: str, analyses: bool):
    """It keeps each table that it reads, and answers rightly only if every read worked."""
    by_question = {case.question.instruction: case for case in cases}

    def script(request):
        case, given = by_question[question_of(request)], results_of(request)
        steps = [ls(f"Bank/telemetry/{case.day}")]
        for table in TABLES:
            path = f"DATA_DIR + '/Bank/telemetry/{case.day}/{table}.csv'"
            steps.append(py(read.format(name=table.partition("/")[0], path=path)))
        if analyses:
            steps += map(py, ANALYSIS)
            time.sleep(TURN_SECONDS)
        if len(given) < len(steps):
            return steps[len(given)]
        if all(result.startswith("rows ") for result in given[1 : 1 + len(TABLES)]):
            return right_answer(case.question.scoring_points)
        return "A read failed."

    return script


@contextmanager
def engine_held_to(size: int):
    cgroup = memory_folder(CGROUPS) / "docker"
    cgroup.mkdir(exist_ok=True)
    limit = cgroup / "memory.max"
    if not limit.exists():
        limit = cgroup / "memory.limit_in_bytes"
    before = limit.read_text(encoding="ascii")
    limit.write_text(str(size), encoding="ascii")
    try:
        yield cgroup
    finally:
        limit.write_text(before, encoding="ascii")


def measure(served: Path, work: Path, gib: float, read: str, flags: list[str]) -> dict:
    cases = [case for case in cases_of(served, "Bank") if case.day in REAL_DAY_BYTES]
    hub, model = LargeFileHub(served), ModelServer()
    model.script = script_for(cases, read, analyses=bool(flags))
    environment = os.environ | {
        "HF_ENDPOINT": hub.url,
        "OPENRCA_DATA_DIR": str(work / "cache" / "data"),
        "XDG_CACHE_HOME": str(work / "cache" / "own"),
        "OPENAI_BASE_URL": model.url,
        "OPENAI_API_KEY": "scripted",
    }
    words = [BIN / "inspect", "eval", "openrca_inspect/bank", "--model", "openai/gpt-4.1-mini"]
    words += ["--sample-id", ",".join(case.id for case in cases), *flags]
    started, peak = time.monotonic(), 0
    with engine_held_to(int(gib * GIB)) as cgroup, (work / "output.txt").open("wb") as output:
        run = subprocess.Popen(words, cwd=work, env=environment, stdout=output, stderr=output)
        while run.poll() is None:
            peak = max(peak, held_bytes(cgroup))
            time.sleep(0.05)
    minutes = (time.monotonic() - started) / 60
    hub.close()
    model.close()
    shutil.rmtree(work / "cache")

    log = read_eval_log(list_eval_logs(str(work / "logs"))[0])
    scored = [sample for sample in log.samples if sample.scores]
    outcomes = Counter(sample.scores["openrca_score"].metadata["outcome"] for sample in scored)
    shown = repr([(sample.id, results(sample)) for sample in log.samples])
    return {
        "GiB for the containers": gib,
        "flags": " ".join(flags),
        "served reads": sum(sample.store.get("OpenRCA:served_reads", 0) for sample in log.samples),
        "tool results": hashlib.sha256(shown.encode()).hexdigest()[:16],
        "status": log.status,
        "cases": len(cases),
        "outcomes": outcomes,
        "retries": sum(len(sample.error_retries) for sample in log.samples),
        "minutes": round(minutes, 1),
        "peak GiB": round(peak / GIB, 1),
        "most samples at once": most_at_once(spans_of(scored)),
        "containers left": len(containers_of(run.pid)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--gib", nargs="*", type=float, default=[12, 7.5])
    parser.add_argument("--script", choices=READS, default="whole")
    parser.add_argument("--compare-csv-cache", action="store_true")
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    served = folder / "hub"
    if not served.exists():
        folder.mkdir(parents=True, exist_ok=True)
        generate(arguments.dataset, served)
    for day in REAL_DAY_BYTES:
        files = sorted((served / "Bank" / "telemetry" / day).rglob("*.csv"))
        print(day, {file.stem: f"{file.stat().st_size / 1e6:.0f} MB" for file in files})
    runs = {"default": []}
    if arguments.compare_csv_cache:
        many = ["--max-sandboxes", "16"]
        runs = {"with": many, "without": [*many, "-T", "csv_cache=false"]}
    for gib in arguments.gib:
        for name, flags in runs.items():
            work = folder / f"{arguments.script}-{gib:g}-{name}"
            work.mkdir(exist_ok=True)
            figures = measure(served, work, gib, READS[arguments.script], flags)
            print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
