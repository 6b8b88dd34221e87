"""Times a whole read of one large file in Docker, with the CSV cache and without.

    python -m benchmarks.csv_cache DATA_DIR SYSTEM

It takes the system's largest file, such as that of a day from `openrca synth --size real`. Each
read runs in a new sandbox. Storing is timed from the host, with its container's start.
"""

import argparse
import asyncio
import json
import os
import shutil
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from openrca_inspect.data.csv_cache import top_folder
from openrca_inspect.training import Environment

# `filtered` adds what most models do next. Its rows lie all over the file, as real ones do.
CELL = """
import time
def private_mb():
    return int(re.search(r'RssAnon:\\s+(\\d+)', open('/proc/self/status').read())[1]) / 1000
began = time.perf_counter()
frame = pd.read_csv(DATA_DIR + {path!r}, usecols={usecols!r})
figures = dict(read=time.perf_counter() - began, private_mb=private_mb())
window = frame[frame['timestamp'] % 48 == 0]
figures['filtered'] = time.perf_counter() - began
print(json.dumps(figures))
"""


async def read_once(data: Path, system: str, file: Path, csv_cache: bool, usecols=None) -> dict:
    arguments = {"systems": system, "split": "all", "telemetry": "day", "csv_cache": csv_cache}
    async with Environment(data_dir=data, warm=1, **arguments) as cases:
        day = file.parts[-3]
        case = next(one for one in cases.case_ids if cases.metadata(one)["day"] == day)
        began = time.perf_counter()
        async with cases.episode(case) as episode:
            starting = time.perf_counter() - began
            cell = CELL.format(path=f"/{file.relative_to(data)}", usecols=usecols)
            printed = await episode.call("python", code=cell)
            assert episode.served_reads == csv_cache, printed
    return json.loads(printed.splitlines()[-1]) | {"start": starting}


def alone(data: Path, system: str, folder: Path) -> Path:
    """Link the system's largest file into a folder that holds no other."""
    largest = max((data / system / "telemetry").rglob("*.csv"), key=lambda f: f.stat().st_size)
    link = folder / largest.relative_to(data)
    link.parent.mkdir(parents=True)
    link.hardlink_to(largest)
    for name in ("query.csv", "record.csv"):
        shutil.copy(data / system / name, folder / system)
    return link


async def compare(data: Path, system: str, file: Path, rounds: int) -> None:
    ways: dict[str, list[dict]] = {}
    for _ in range(rounds):
        shutil.rmtree(top_folder(), ignore_errors=True)
        for name, csv_cache, usecols in (
            ("pandas", False, None),
            ("first", True, None),
            ("served", True, None),
            ("pandas, 2 columns", False, ["timestamp", "cmdb_id"]),
            ("served, 2 columns", True, ["timestamp", "cmdb_id"]),
        ):
            ways.setdefault(name, []).append(
                await read_once(data, system, file, csv_cache, usecols)
            )
    middle = {
        name: {key: round(median(run[key] for run in runs), 3) for key in runs[0]}
        for name, runs in ways.items()
    }
    for name, figures in middle.items():
        print(name, figures)
    plain, served = middle["pandas"], middle["served"]
    stored = sum(frame.stat().st_size for frame in top_folder().rglob("*.frame"))
    storing = middle["first"]["start"] - served["start"]
    print(f"{file.name}: {file.stat().st_size / 1e9:.2f} GB, stored as {stored / 1e9:.2f} GB")
    print(f"A read is {plain['read'] / served['read']:.0f} times faster")
    print(f"With a filter, {plain['filtered'] / served['filtered']:.1f} times")
    print(f"It takes {served['private_mb'] / plain['private_mb']:.1%} of the private memory")
    print(f"Storing costs {storing / plain['read']:.2f} plain reads")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("system")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    source = arguments.data.resolve()
    with TemporaryDirectory(dir=source.parent) as work:
        os.environ["XDG_CACHE_HOME"] = f"{work}/own"
        data = Path(work, "data")
        file = alone(source, arguments.system, data)
        asyncio.run(compare(data, arguments.system, file, arguments.rounds))


if __name__ == "__main__":
    main()
