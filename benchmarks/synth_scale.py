"""Time and peak memory of the generator at two sizes, each in a process of its own."""

import argparse
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from openrca_inspect.runtime.sizes import format_size
from openrca_inspect.synth import synthesize


def measure(system: str, size: str) -> tuple[int, float, int]:
    """The bytes written, the seconds taken and the process's peak resident bytes."""
    with TemporaryDirectory() as folder:
        start = time.perf_counter()
        written = synthesize(Path(folder), system, days=1, size=size).bytes
        seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return written, seconds, peak * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", nargs="+", default=["Bank", "Telecom", "Market/cloudbed-1"])
    parser.add_argument("--sizes", nargs=2, default=["100mb", "1gb"])
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for system in arguments.systems:
            runs = [pool.submit(measure, system, size).result() for size in arguments.sizes]
            for written, seconds, peak in runs:
                print(
                    f"{system}: {format_size(written)}, {seconds:.1f} s, {format_size(peak)} peak"
                )
            size, duration, memory = (large / small for small, large in zip(*runs, strict=True))
            print(f"{system}: bytes x{size:.1f}, time x{duration:.1f}, memory x{memory:.2f}")


if __name__ == "__main__":
    main()
