"""Writing a disguised day of each system, against building its columnar copy.

The disguise should need under 1 GB, and run at a third of the copy's speed or more. It needs Linux
and 6 GB of disk. Run it with `python -m benchmarks.disguise`.
"""

import resource
import shutil
from pathlib import Path

from benchmarks.sandboxes import Cost, build_copy, run_in_folder
from openrca_inspect.runtime.sizes import format_size
from openrca_inspect.synth import synthesize

SYSTEMS = ["Bank", "Telecom", "Market/cloudbed-1"]
DAY = "700mb"


def cost_of(folder: Path, data: Path, flag: str) -> tuple[Cost, float]:
    """Also its seconds of CPU, which other work on the machine changes less."""
    shutil.rmtree(folder / "cache", ignore_errors=True)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    cost = build_copy(data, flag)
    return cost, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(folder: Path) -> None:
    for system in SYSTEMS:
        data = folder / system.replace("/", "-")
        if not data.exists():
            synthesize(data, system, cases=2, days=1, size=DAY, realism="real")
        size = sum(path.stat().st_size for path in data.glob("**/telemetry/**/*.csv"))
        copy, copy_cpu = cost_of(folder, data, "--toolkit")
        twin, twin_cpu = cost_of(folder, data, "--disguise=1")
        print(
            f"{system}, {format_size(size)}: {twin.seconds:.0f} s ({twin_cpu:.0f} s of CPU) and "
            f"{format_size(twin.peak_bytes)}; the copy {copy.seconds:.0f} s ({copy_cpu:.0f} s). "
            f"{copy.seconds / twin.seconds:.2f} of its speed ({copy_cpu / twin_cpu:.2f} by CPU)",
            flush=True,
        )


if __name__ == "__main__":
    run_in_folder(measure, __doc__)
