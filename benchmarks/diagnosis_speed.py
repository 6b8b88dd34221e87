"""The time and memory of a diagnosis: on the largest generated days, and as a system grows.

It needs Linux and, the first time, 15 GB of disk.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.incidents import make_copy, windows
from openrca_inspect.synth import synthesize

# The Bank day has a trace file of 4 GB, larger than any in the data set.
SIZES = {"Bank": "4820mb", "Market/cloudbed-1": "real"}
NOON, MINUTES = 1_700_049_600, 210
KPIS, CALLS_A_MINUTE, LINES_A_MINUTE = 40, 20, 10
# In a process of its own, for its peak memory. Imports are not timed.
TIMED = """
import json, re, sys, time
from openrca_inspect import diagnose
wall, cpu = time.perf_counter(), time.process_time()
best = diagnose(*json.loads(sys.argv[1]))[0].component
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu, int(peak) / 1e3, best]))
"""
ROLES = {
    "metrics": 'series = { component = "host", kpi = "kpi", value = "value" }',
    "spans": 'spans = { component = "host", id = "id", parent = "parent", duration = "value" }',
    "logs": 'entries = { component = "host", text = "text" }',
}


def timed(folder: Path, start: int, system: str | None) -> list:
    arguments = json.dumps([str(folder), start, start + 1800, system])
    return json.loads(subprocess.check_output([sys.executable, "-c", TIMED, arguments]))


def write_system(folder: Path, count: int) -> None:
    """A tree of services that are all alike, but for a CPU fault of s7."""
    chance, hosts = np.random.default_rng(0), np.array([f"s{number}" for number in range(count)])

    def rows(a_minute: int, minutes: range) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        minute, host, number = np.indices((len(minutes), count, a_minute)).reshape(3, -1)
        time = NOON + 60 * (minute + minutes.start)
        return pd.DataFrame({"time": time, "host": hosts[host]}), host, number

    metrics, _, kpi = rows(KPIS, range(-120, MINUTES - 120))
    metrics["kpi"] = np.array(["cpu", *(f"gauge{number}" for number in range(1, KPIS))])[kpi]
    is_hit = (
        (metrics["host"] == "s7") & (kpi == 0) & metrics["time"].between(NOON + 600, NOON + 840)
    )
    metrics["value"] = chance.normal(20, 1, len(kpi)) + 70 * is_hit
    served, host, _ = rows(CALLS_A_MINUTE, range(-25, 40))
    calls = served.assign(host=hosts[host // 3], id=-1 - served.index, parent="", value=9)
    served = served.assign(
        id=served.index, parent=calls["id"], value=chance.uniform(4, 6, len(host))
    )
    logs, _, line = rows(LINES_A_MINUTE, range(-25, 40))
    logs["text"] = [
        f"took step {'x' * (1 + kind % 5)} for user {at}" for at, kind in enumerate(line)
    ]

    text = 'name = "Tree"\nabout = "a tree"\ntimezone = "UTC"\n'
    text += f"[components]\nservice = {hosts.tolist()}\n"
    text += '[[reasons]]\nname = "CPU load"\nlevels = ["service"]\n'
    (day := folder / "telemetry" / "2023_11_15").mkdir(parents=True)
    for name, table in {
        "metrics": metrics,
        "spans": pd.concat([calls, served]),
        "logs": logs,
    }.items():
        table.to_csv(day / f"{name}.csv", index=False)
        columns = ", ".join(f'{column} = ""' for column in table)
        text += f'[[tables]]\npath = "{name}.csv"\nabout = ""\ntime_column = "time"\n'
        text += f'time_unit = "s"\nnumbers = {["value"] if "value" in table else []}\n'
        text += f"columns = {{ {columns} }}\n{ROLES[name]}\n"
    (folder / "system.toml").write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where to keep the data for the next time")
    work = parser.parse_args().work.resolve()
    for system, size in SIZES.items():
        if not (work / "big" / system).exists():
            synthesize(work / "big", system, cases=3, days=1, size=size, realism="clean")
        make_copy(work / "big", system)
        costs = [
            timed(work / "big", one.plan.start, system) for one in windows(work / "big", system)
        ]
        wall, cpu, peak = np.max([cost[:3] for cost in costs], axis=0)
        print(f"{system}: at most {wall:.1f} s, {cpu:.1f} s of CPU and {peak:.0f} MB", flush=True)

    costs = []
    for count in (50, 500):
        if not (folder := work / f"tree-{count}").exists():
            write_system(folder, count)
        make_copy(folder, None)
        _, cpu, peak, best = timed(folder, NOON, None)
        print(
            f"{count} components: {cpu:.1f} s of CPU and {peak:.0f} MB; the first suspect is {best}"
        )
        costs.append(np.array([cpu, peak]))
    print("Ten times the components: x{:.1f} CPU time, x{:.1f} memory".format(*costs[1] / costs[0]))


if __name__ == "__main__":
    main()
