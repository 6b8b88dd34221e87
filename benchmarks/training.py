"""What a trainer pays for an episode, beside bare Docker commands timed in turn with it.

    python benchmarks/training.py [--episodes 1000] [--only latency|memory|soak]

It needs a Docker engine on this machine, whose containers' memory it reads through the API.
"""

import argparse
import asyncio
import gc
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from statistics import median
from tempfile import TemporaryDirectory

import psutil

from openrca_inspect.backends.docker.engine import connect
from openrca_inspect.backends.image import sandbox_image
from openrca_inspect.backends.owners import OWNER_LABEL, this_owner
from openrca_inspect.backends.settings import BASE_IMAGE
from openrca_inspect.synth import synthesize
from openrca_inspect.training import Environment

AT_ONCE = 16
ROUNDS = 15
STEPS = 5
READ_A_DAY = """
import glob
tables = [pd.read_csv(path) for path in glob.glob(f"{DATA_DIR}/*/telemetry/*/*/*.csv")]
sum(map(len, tables)) > 0
"""
_MIB = 2**20


async def docker(*words: str) -> str:
    process = await asyncio.create_subprocess_exec("docker", *words, stdout=subprocess.PIPE)
    printed, _ = await process.communicate()
    assert process.returncode == 0
    return printed.decode().strip()


async def latency(arguments: dict) -> None:
    seconds = defaultdict(list)

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        seconds[name].append(time.perf_counter() - began)

    async def settle() -> None:
        """The last episode's container goes in the background, which would slow the next timing."""
        await asyncio.sleep(0.5)

    bare = ("run", "--rm", "--network=none")
    image = sandbox_image(BASE_IMAGE).name
    async with Environment(warm=0, **arguments) as environment:
        case_id = environment.case_ids[0]
        async with environment.episode(case_id):
            idle = await docker(*bare, "--detach", image, "sleep", "3600")
        try:
            for _ in range(ROUNDS):
                await settle()
                with timed("docker run"):
                    await docker(*bare, image, "true")
                async with AsyncExitStack() as stack:
                    with timed("reset and a first cell at once, with no spare"):
                        with timed("reset, with no spare"):
                            episode = await stack.enter_async_context(environment.episode(case_id))
                        await episode.call("python", code="1")
                    for _ in range(STEPS):
                        with timed("docker exec"):
                            await docker("exec", idle, "true")
                        with timed("step: python"):
                            assert await episode.call("python", code="1 + 1") == "2"
                        with timed("step: bash"):
                            await episode.call("bash", command="true")
                    environment.warm_up([case_id])
                    # While a model writes.
                    await asyncio.sleep(
                        2 * seconds["reset and a first cell at once, with no spare"][-1]
                    )
                async with AsyncExitStack() as stack:
                    with timed("reset and a first cell at once, with a spare"):
                        with timed("reset, with a spare"):
                            episode = await stack.enter_async_context(environment.episode(case_id))
                        await episode.call("python", code="1")
        finally:
            await docker("kill", idle)

    for name, times in sorted(seconds.items()):
        baseline = "docker exec" if name.startswith(("step", "docker exec")) else "docker run"
        ratio = median(times) / median(seconds[baseline])
        print(f"{name:<48}{1000 * median(times):7.0f} ms {ratio:6.2f} x {baseline}")


def containers() -> list[str]:
    with connect() as client:
        label = {"label": f"{OWNER_LABEL}={this_owner()}"}
        return [found["Id"] for found in client.api.containers(all=True, filters=label)]


def memory() -> dict[str, float]:
    """In MiB. Shared pages count once for each process, so this errs on the high side."""
    with connect() as client:
        names = containers()
        stats = [client.api.stats(name, stream=False, one_shot=True) for name in names]
        firsts = [client.api.inspect_container(name)["State"]["Pid"] for name in names]
    this = psutil.Process()
    helpers = [*this.children(), *(psutil.Process(pid).parent() for pid in firsts)]
    return {
        "this process": this.memory_info().rss / _MIB,
        "containers": sum(stat["memory_stats"]["usage"] for stat in stats) / _MIB,
        "Docker's clients and shims": sum(helper.memory_info().rss for helper in helpers) / _MIB,
    }


async def at_once(arguments: dict) -> None:
    async with Environment(**arguments) as environment, AsyncExitStack() as stack:
        starting = (environment.episode(environment.case_ids[0]) for _ in range(AT_ONCE))
        episodes = await asyncio.gather(*map(stack.enter_async_context, starting))
        read = await asyncio.gather(
            *(episode.call("python", code=READ_A_DAY) for episode in episodes)
        )
        assert read == ["True"] * AT_ONCE
        await asyncio.sleep(10)
        parts = memory()
        print(f"\n{AT_ONCE} episodes at once, in {len(containers())} containers with the spares:")
    print(", ".join(f"{name} {size:.0f} MiB" for name, size in parts.items()))
    print(f"{sum(parts.values()) / 1024:.2f} GiB in all")


async def soak(arguments: dict, count: int) -> None:
    print(f"\n{count} episodes, 4 at once with 4 spares:")
    print("episodes  MiB here  files  objects  containers")
    async with Environment(warm=4, **arguments) as environment:
        cases = environment.case_ids

        async def work(numbers: Iterator[int]) -> None:
            for number in numbers:
                async with environment.episode(cases[number % len(cases)]) as episode:
                    assert await episode.call("python", code="'x' in dir()") == "False"
                    await episode.call("python", code="x = 'x' * 10000; x")
                    episode.grade("")

        began, tenth = time.perf_counter(), max(count // 10, 1)
        for done in range(0, count, tenth):
            numbers = iter(range(done, done + tenth))
            await asyncio.gather(*(work(numbers) for _ in range(4)))
            await asyncio.sleep(3)
            gc.collect()
            this = psutil.Process()
            size, objects = this.memory_info().rss / _MIB, len(gc.get_objects())
            counts = f"{this.num_fds():7}{objects:9}{len(containers()):12}"
            print(f"{done + tenth:8}{size:10.1f}{counts}", flush=True)
    print(f"{(time.perf_counter() - began) / count:.2f} s an episode. Left: {len(containers())}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--only", choices=["latency", "memory", "soak"])
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        data_dir = f"{folder}/data"
        synthesize(data_dir, systems="Bank", cases=8, days=2, size="tiny", realism="clean")
        arguments = {"data_dir": data_dir, "systems": "Bank", "telemetry": "day", "cpus": 1}
        arguments["split"] = "all"
        if options.only in {None, "latency"}:
            asyncio.run(latency(arguments))
        if options.only in {None, "memory"}:
            asyncio.run(at_once(arguments))
        if options.only in {None, "soak"}:
            asyncio.run(soak(arguments, options.episodes))


if __name__ == "__main__":
    main()
