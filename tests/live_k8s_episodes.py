"""Training episodes on a cluster with a node. It is not part of the suite.

python -m tests.live_cluster pytest tests/live_k8s_episodes.py
"""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from openrca_inspect.training import Environment, SandboxFault
from testbed.support import answer_key, command, wait_for
from tests import live_cluster
from tests.cluster import kubectl, with_readable_helm
from tests.live_k8s import (
    ARGUMENTS,
    REPOSITORY,
    create_volume,
    enforce_policies,
    kill_agent_container,
)
from tests.test_isolation import LOOK_AROUND, tables_in

CASE = "bank-000"
TRAINER = """
import asyncio, json, sys
from openrca_inspect.training import Environment

async def main():
    async with Environment(**json.loads(sys.argv[1]) | {"warm": 1}) as environment:
        async with environment.episode("bank-000") as episode:
            print("busy", flush=True)
            await episode.call("bash", command="sleep 250")

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def arguments(generated, tmp_path_factory):
    assert os.environ.get("OPENRCA_LIVE_CLUSTER"), "run it through tests/live_cluster.py"
    folder = tmp_path_factory.mktemp("cluster")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", with_readable_helm(folder))
        kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
        create_volume(folder / "volume")
        shutil.copytree(generated / "Bank/telemetry", folder / "volume/Bank/telemetry")
        image = command("openrca", "k8s", "image", REPOSITORY).stdout.splitlines()[-1]
        live_cluster.load_image(image)
        enforce_policies()
        chosen = {"data_dir": str(generated), "systems": "Bank", "telemetry": "day"}
        yield ARGUMENTS | chosen | {"cpus": 0.4, "warm": 0}


def left():
    return kubectl("get", "statefulsets,networkpolicies", "--output=name").stdout.split()


def channels():
    return [child for child in psutil.Process().children() if child.name() == "kubectl"]


def test_episodes_share_nothing_and_a_lost_container_gives_no_reward(arguments, generated):
    answer = next(iter(answer_key(generated, "Bank").values()))

    async def attempt(environment, mark, both):
        async with environment.episode(CASE) as episode:
            seen = json.loads(await episode.call("python", code=LOOK_AROUND))
            day = environment.metadata(CASE)["day"]
            assert seen["tables"] == tables_in(generated, f"Bank/telemetry/{day}")
            assert (seen["labels"], seen["writable"], seen["is_root"]) == ([], [], False)
            await episode.call("python", code=f"mark = {mark}")
            if await both.wait() == 0:
                # As when a cluster drops idle streams.
                dropped = channels()
                assert len(dropped) == 2
                for channel in dropped:
                    channel.kill()
            await both.wait()
            marks = [await episode.call("python", code="mark") for _ in range(2)]
            return marks, episode.grade(answer).score

    async def main():
        async with Environment(**arguments) as environment:
            both = asyncio.Barrier(2)
            results = await asyncio.gather(*(attempt(environment, mark, both) for mark in "12"))
            assert results == [(["1", "1"], 1), (["2", "2"], 1)]
            pods = ("get", "pods", "--selector=inspect/service", "--output=name")
            await asyncio.to_thread(wait_for, lambda: not kubectl(*pods).stdout)
            async with environment.episode(CASE) as episode:
                assert await episode.call("python", code="'mark' in dir()") == "False"
                kill_agent_container()
                with pytest.raises(Exception, match="restarted"):
                    await episode.call("python", code="1")
                with pytest.raises(SandboxFault, match="has no reward"):
                    episode.grade(answer)

    asyncio.run(main())
    assert not left()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_pod_outlasts_its_trainer(ending, arguments):
    words = [sys.executable, "-c", TRAINER, json.dumps(arguments)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, start_new_session=True) as trainer:
        assert b"busy\n" in trainer.stdout
        # The spare is still being installed.
        wait_for(lambda: sum("statefulset" in name for name in left()) == 2)
        os.killpg(trainer.pid, ending)

    async def start_again():
        async with Environment(**arguments):
            pass

    if ending == signal.SIGKILL:
        assert left()
        asyncio.run(start_again())
    assert not left()
