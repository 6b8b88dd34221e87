"""Running and timing code in our sandbox, and in one that has only pandas."""

import argparse
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from inspect_ai import Task
from inspect_ai import eval as run_eval
from inspect_ai.solver import TaskState, solver

from openrca_inspect.backends.calls import call_kernel
from openrca_inspect.backends.image import COMPOSE_FOLDER
from openrca_inspect.backends.settings import BASE_IMAGE, CPUS, MEMORY, SANDBOX_DATA_DIR

PANDAS_IMAGE = "openrca-inspect-benchmark:pandas-alone"
_START = "import json, re, time, pandas as pd\n_seconds = 0"
_TIMED = "_began = time.perf_counter()\n{cell}\n_seconds += time.perf_counter() - _began"
_END = r"""
_peak = re.search(r"VmHWM:\s*(\d+)", open("/proc/self/status").read())[1]
print(json.dumps([_seconds, 1024 * int(_peak)]))
"""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int
    printed: str


def run_in_folder(measure: Callable[[Path], None], description: str) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--dir", type=Path, help="Keep the data here, and use it next time.")
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = (arguments.dir or Path(scratch)).absolute()
        # The columnar copy goes there too.
        os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
        measure(folder)


def each_sample(task: Task, work: Callable[[TaskState], Awaitable[Any]], **options: Any) -> list:
    """What `work` returns in each of the task's samples, which run one at a time by default."""
    results = []

    @solver
    def working():
        async def solve(state, generate):
            results.append(await work(state))
            return state

        return solve

    with TemporaryDirectory() as logs:
        options = {"max_samples": 1, "log_dir": logs, "display": "none", "score": False} | options
        (log,) = run_eval(task, "none", solver=working(), log_level="error", **options)
    if log.status != "success":
        raise SystemExit(log.error.message if log.error else log.status)
    return results


async def in_kernel(set_up: str, cells: list[str]) -> Cost:
    """Each cell is a call of the `python` tool."""
    replies = [str(await call_kernel("python", code)) for code in _program(set_up, cells)]
    return _cost("\n".join(reply.rstrip("\n") for reply in replies if reply != "(no output)"))


def with_pandas_alone(data_dir: Path, set_up: str, cells: list[str]) -> Cost:
    mount = f"--mount=type=bind,source={data_dir},target={SANDBOX_DATA_DIR},readonly"
    limits = ["--network=none", f"--memory={MEMORY}", f"--cpus={CPUS}"]
    command = ["docker", "run", "--rm", "--interactive", mount, *limits, PANDAS_IMAGE, "python3"]
    program = "\n".join(_program(set_up, cells))
    return _cost(subprocess.check_output(command, input=program, text=True))


def build_pandas_image() -> None:
    """The same versions as in our image."""
    pins = (COMPOSE_FOLDER / "requirements.txt").read_text("utf-8")
    wanted = " ".join(
        f'"{line}"' for line in re.findall(r"^(?:pandas|numpy|pytz)==.*", pins, re.MULTILINE)
    )
    network = os.environ.get("OPENRCA_BUILD_NETWORK", "default")
    subprocess.check_output(
        ["docker", "build", "--quiet", f"--network={network}", f"--tag={PANDAS_IMAGE}", "-"],
        input=f"FROM {BASE_IMAGE}\nRUN python3 -m pip install --quiet {wanted}".encode(),
    )


def build_copy(data_dir: Path, flag: str = "--toolkit") -> Cost:
    """`openrca pull`. A small parent measures it, since a child inherits its peak."""
    command = [Path(sys.executable).with_name("openrca"), "pull", flag, "--data-dir"]
    parent = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
    )
    systems = ",".join(json.loads((data_dir / "generated.json").read_bytes())["systems"])
    began = time.perf_counter()
    peak = subprocess.check_output(
        [sys.executable, "-c", parent, *command, data_dir, "--systems", systems]
    )
    return Cost(time.perf_counter() - began, int(peak), "")


def _program(set_up: str, cells: list[str]) -> list[str]:
    return [f"{_START}\n{set_up}", *(_TIMED.format(cell=cell) for cell in cells), _END]


def _cost(output: str) -> Cost:
    printed, _, last = output.rstrip("\n").rpartition("\n")
    return Cost(*json.loads(last), printed)
