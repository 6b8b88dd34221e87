"""The toolkit at the data set's largest: a file of 4 GB, and eight small sandboxes at once.

It needs Docker, Linux, 10 GB of memory and 25 GB of disk.
"""

import shutil
import time
from datetime import datetime
from pathlib import Path

import anyio
from inspect_ai.solver import TaskState
from inspect_ai.util import store_as

from benchmarks.sandboxes import build_copy, each_sample, in_kernel, run_in_folder
from openrca_inspect import detector, openrca
from openrca_inspect.runtime.sizes import format_size
from openrca_inspect.sample_store import OpenRCA
from openrca_inspect.synth import synthesize

SANDBOXES = 8
SYSTEMS = ["Bank", "Telecom", "Market/cloudbed-1"]
# A day of this size has a trace file of 4 GB.
LARGEST_DAY = "4820mb"
EVERY_TABLE = """
for name in tables().table:
    assert len(load(name, START, START + 1800)) > 0
    assert sql(f"SELECT count(DISTINCT date_trunc('minute', time)) FROM {name}").iat[0, 0] > 0
print("done")
"""


def run_together(data: Path) -> None:
    arrived = []

    async def work(state: TaskState) -> tuple[int, dict[str, int]]:
        arrived.append(state.sample_id)
        while len(arrived) < SANDBOXES:
            await anyio.sleep(0.1)
        await detector()(state, None)
        start = datetime.fromisoformat(state.metadata["window_start"]).timestamp()
        cost = await in_kernel(f"START = {start}", [EVERY_TABLE])
        assert cost.printed == "done", cost.printed
        return cost.peak_bytes, store_as(OpenRCA).kernel_events

    task = openrca(data_dir=str(data), systems=SYSTEMS, toolkit=True, memory="1g", cpus=1)
    began = time.perf_counter()
    peaks, events = zip(
        *each_sample(task, work, max_samples=SANDBOXES, max_sandboxes=SANDBOXES), strict=True
    )
    print(
        f"{len(peaks)} cases, {SANDBOXES} at a time in 1 GB each: "
        f"{time.perf_counter() - began:.0f} s, at most {format_size(max(peaks))}, "
        f"{sum(map(len, events))} kernel events"
    )


def measure(folder: Path) -> None:
    data = folder / "data"
    if not data.exists():
        for system in SYSTEMS:
            size = LARGEST_DAY if system == "Bank" else "real"
            synthesize(data, system, cases=3, days=1, size=size, realism="clean")
    shutil.rmtree(folder / "cache", ignore_errors=True)
    sizes = [path.stat().st_size for path in data.glob("**/telemetry/**/*.csv")]
    built = build_copy(data)
    copied = sum(path.stat().st_size for path in folder.glob("cache/**/*.parquet"))
    print(
        f"The copy of {format_size(sum(sizes))}, with a file of {format_size(max(sizes))}: "
        f"{built.seconds:.0f} s, at most {format_size(built.peak_bytes)} of memory, and "
        f"{copied / sum(sizes):.0%} of the size"
    )
    run_together(data)


if __name__ == "__main__":
    run_in_folder(measure, __doc__)
