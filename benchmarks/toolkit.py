"""The toolkit and the sandbox beside what they replace, on a generated day of real size.

It needs Docker, Linux, 8 GB of memory and 7 GB of disk.
"""

import re
import shutil
import statistics
import time
from itertools import pairwise
from pathlib import Path

import yaml
from inspect_ai import Task
from inspect_ai.dataset import Sample
from inspect_ai.util import sandbox

from benchmarks import diagnosis
from benchmarks.sandboxes import (
    Cost,
    build_copy,
    build_pandas_image,
    each_sample,
    in_kernel,
    run_in_folder,
    with_pandas_alone,
)
from openrca_inspect import bank
from openrca_inspect.backends.calls import call_kernel
from openrca_inspect.backends.settings import BASE_IMAGE, SANDBOX_DATA_DIR
from openrca_inspect.cases.cases import Case, read_cases
from openrca_inspect.runtime.sizes import format_size
from openrca_inspect.synth import synthesize
from openrca_inspect.systems.description import select_systems

# A day of this size has a trace file of 1.3 GB.
DAY_SIZE = "1570mb"
TRACES = "trace/trace_span.csv"
REPEATS, CALLS, SAMPLES = 3, 50, 10

LOAD = 'print(len(load("trace_span", START, END)))'
READ_CSV = f"""
spans = pd.read_csv(f"{{FOLDER}}/{TRACES}")
print(len(spans[spans.timestamp.between(START * 1000, END * 1000, inclusive="left")]))
"""
DUCKDB_READY = "import duckdb; _ = duckdb.execute('SET enable_progress_bar = false')"
DUCKDB = f"""
ids = {{"span_id": "VARCHAR", "parent_id": "VARCHAR"}}
spans = duckdb.read_csv(f"{{FOLDER}}/{TRACES}", dtype=ids)
print(len(spans.filter(f"timestamp >= {{START * 1000}} AND timestamp < {{END * 1000}}").df()))
"""


def facts_of(case: Case) -> str:
    start = int(case.window_start.timestamp())
    midnight = int(case.window_start.replace(hour=0, minute=0).timestamp())
    folder = f"{SANDBOX_DATA_DIR}/Bank/telemetry/{case.day}"
    return f"START, END, MIDNIGHT, FOLDER = {start}, {start + 1800}, {midnight}, {folder!r}\n"


def middle(costs: list[Cost]) -> Cost:
    return sorted(costs)[len(costs) // 2]


def in_sandbox(data: Path, case: Case, set_up: str, cells: list[str], toolkit: bool = True) -> Cost:
    """Each repeat has a new sandbox, so nothing is remembered between them."""
    task, set_up = bank(data_dir=str(data), toolkit=toolkit), facts_of(case) + set_up
    return middle(
        each_sample(task, lambda _: in_kernel(set_up, cells), sample_id=case.id, epochs=REPEATS)
    )


def in_other_harness(data: Path, case: Case, set_up: str, cells: list[str]) -> Cost:
    return middle([with_pandas_alone(data, facts_of(case) + set_up, cells) for _ in range(REPEATS)])


def write_thinner(data: Path, thin: Path, case: Case) -> None:
    """The same rows in the window, and every tenth of the others."""
    shutil.copytree(data, thin, ignore=shutil.ignore_patterns("trace_span.csv"))
    name, start = f"Bank/telemetry/{case.day}/{TRACES}", case.window_start.timestamp() * 1000
    with (data / name).open("rb") as source, (thin / name).open("wb") as target:
        target.write(next(source))
        target.writelines(
            line
            for number, line in enumerate(source)
            if number % 10 == 0 or 0 <= int(line.partition(b",")[0]) - start < 1_800_000
        )


def write_lettered(data: Path, lettered: Path, case: Case) -> None:
    """The same spans, with ids that pandas takes for text and not for huge integers."""
    shutil.copytree(data, lettered, ignore=shutil.ignore_patterns("trace_span.csv"))
    name = f"Bank/telemetry/{case.day}/{TRACES}"
    with (data / name).open("rb") as source, (lettered / name).open("wb") as target:
        while lines := source.readlines(2**24):
            target.write(re.sub(rb",\d(?=\d{19},)", b",s", b"".join(lines)))


async def time_calls(_: object) -> list[float]:
    seconds: list[list[float]] = [[], []]
    for _ in range(CALLS):
        calls = (lambda: call_kernel("python", "1"), lambda: sandbox().exec(["true"]))
        for call, taken in zip(calls, seconds, strict=True):
            began = time.perf_counter()
            await call()
            taken.append(time.perf_counter() - began)
    return [statistics.median(repeats) for repeats in seconds]


def time_samples(task: Task, first_call: bool) -> float:
    """From one sample's turn to the next one's: a clean-up, a start-up and the set-up."""

    async def note_time(_: object) -> float:
        if first_call:
            await call_kernel("python", "1")
        return time.perf_counter()

    times = each_sample(task, note_time, limit=1, epochs=SAMPLES + 1)
    return statistics.median(later - earlier for earlier, later in pairwise(times))


def bare_task(folder: Path) -> Task:
    """Inspect's default compose file, with an image that is on this machine."""
    service = {"image": BASE_IMAGE, "x-local": True, "command": "tail -f /dev/null", "init": True}
    service |= {"network_mode": "none", "stop_grace_period": "1s"}
    path = folder / "compose.yaml"
    path.write_text(yaml.safe_dump({"services": {"default": service}}), encoding="utf-8")
    return Task([Sample("")], sandbox=("docker", str(path)))


def print_faster(work: str, ours: Cost, theirs: Cost) -> None:
    assert ours.printed == theirs.printed, f"The findings differ:\n{ours.printed}\n{theirs.printed}"
    print(
        f"{work}: {theirs.seconds / ours.seconds:.1f} times faster ({ours.seconds:.3f} s against "
        f"{theirs.seconds:.2f} s), {ours.peak_bytes / theirs.peak_bytes:.2f} of the memory "
        f"({format_size(ours.peak_bytes)} against {format_size(theirs.peak_bytes)})"
    )


def print_overhead(work: str, ours: float, theirs: float) -> None:
    print(f"{work}: {ours / theirs:.2f} times as long ({ours:.3f} s against {theirs:.3f} s)")


def measure(folder: Path) -> None:
    data, thin, lettered = (folder / name for name in ("data", "thin", "lettered"))
    if not data.exists():
        synthesize(data, "Bank", days=1, size=DAY_SIZE, realism="clean")
    case = read_cases(data, select_systems("Bank")[0])[0]
    for variant, write in ((thin, write_thinner), (lettered, write_lettered)):
        if not variant.exists():
            write(data, variant, case)
    build_pandas_image()

    shutil.rmtree(folder / "cache", ignore_errors=True)
    built = build_copy(data)
    csv, parquet = (
        sum(path.stat().st_size for path in folder.glob(pattern))
        for pattern in ("data/Bank/telemetry/*/*/*.csv", "cache/**/*.parquet")
    )
    print(
        f"The copy of {format_size(csv)}: {built.seconds:.0f} s, at most "
        f"{format_size(built.peak_bytes)} of memory, and {parquet / csv:.0%} of the size"
    )

    loaded, plain = in_sandbox(data, case, "", [LOAD]), in_other_harness(data, case, "", [READ_CSV])
    size = format_size((data / f"Bank/telemetry/{case.day}/{TRACES}").stat().st_size)
    print(f"The window is {int(loaded.printed):,} spans in a file of {size}")
    print_faster("load against pandas alone", loaded, plain)
    print_faster("load against DuckDB", loaded, in_sandbox(data, case, DUCKDB_READY, [DUCKDB]))
    print_faster("read_csv in our image", in_sandbox(data, case, "", [READ_CSV], False), plain)
    print_faster(
        "read_csv in our image, with letters in the ids",
        in_sandbox(lettered, case, "", [READ_CSV], False),
        in_other_harness(lettered, case, "", [READ_CSV]),
    )
    print_faster(
        "A diagnosis in 10 steps",
        in_sandbox(data, case, diagnosis.WITH_TOOLKIT, diagnosis.STEPS),
        in_other_harness(data, case, diagnosis.WITH_CSV, diagnosis.STEPS),
    )
    smaller = in_sandbox(thin, case, "", [LOAD])
    assert smaller.printed == loaded.printed
    print_overhead("load with ten times the rows outside", loaded.seconds, smaller.seconds)

    (calls,) = each_sample(bank(data_dir=str(data)), time_calls, limit=1)
    print_overhead("A warm python call", *calls)
    bare = time_samples(bare_task(folder), first_call=False)
    for name, toolkit in (("A sample", False), ("A sample with the toolkit", True)):
        print_overhead(name, time_samples(bank(data_dir=str(data), toolkit=toolkit), True), bare)


if __name__ == "__main__":
    run_in_folder(measure, __doc__)
