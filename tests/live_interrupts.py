"""Trainers stopped at many moments, on a real engine.

Other tests count the containers that killed runs leave, and this file leaves and removes many. So
.ci/run runs it after them: pytest -n 3 tests/live_interrupts.py
"""

import asyncio
import multiprocessing
import os
import signal
import time
from itertools import cycle

import pytest

from openrca_inspect.training import Environment
from openrca_inspect.training.trl import EnvironmentFactory, openrca_score
from testbed.forking import heed_ctrl_c
from testbed.support import containers_of, wait_for

pytestmark = pytest.mark.docker

ARGUMENTS = {"systems": "Bank", "memory": "512m", "cpus": 1, "warm": 1}
ENDINGS = {
    "ctrl-c": [signal.SIGINT],
    "ctrl-c twice": [signal.SIGINT, signal.SIGINT],
    "kill": [signal.SIGKILL],
}
# From the check of the engine, through the first start, to episodes that start, work and end.
SECONDS = (0.1, 0.3, 0.6, 1, 2, 3, 4.5, 6)


def own_loop(data_dir):
    async def work(environment, command):
        for case_id in cycle(environment.case_ids):
            async with environment.episode(case_id) as episode:
                await episode.call("bash", command=command)

    async def main():
        async with Environment(data_dir=data_dir, **ARGUMENTS) as environment:
            await asyncio.gather(work(environment, "true"), work(environment, "sleep 250"))

    asyncio.run(main())


def like_trl(data_dir):
    with EnvironmentFactory(data_dir=data_dir, **ARGUMENTS) as factory:
        rollouts = [factory(), factory()]
        for command in ("true", "sleep 250"):
            for rollout in rollouts:
                rollout.reset(case_id="bank-000")
            asyncio.run(rollouts[0].bash(command))
            openrca_score([[], []], rollouts)


@pytest.mark.parametrize("seconds", SECONDS)
@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("train", [own_loop, like_trl])
def test_no_container_is_left(train, ending, seconds, generated, image):
    heed_ctrl_c()
    trainer = multiprocessing.get_context("fork").Process(target=train, args=[generated])
    trainer.start()
    try:
        time.sleep(seconds)
        assert trainer.is_alive(), "It failed before it was stopped."
        for number in ENDINGS[ending]:
            os.kill(trainer.pid, number)
            time.sleep(0.05)
        trainer.join(40)
        assert trainer.exitcode is not None
    finally:
        trainer.kill()

    async def start_again():
        async with Environment(data_dir=generated, **ARGUMENTS):
            pass

    if ending == "ctrl-c":
        assert not containers_of(trainer.pid)
    elif containers_of(trainer.pid):
        asyncio.run(start_again())
        wait_for(lambda: not containers_of(trainer.pid), 10)
