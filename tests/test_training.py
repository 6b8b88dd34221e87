"""Episodes outside an eval, held against evaluated samples."""

import asyncio
import inspect
import json
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from inspect_ai import task_with
from inspect_ai.dataset import Sample
from inspect_ai.model import get_model
from openai import AsyncOpenAI, BadRequestError

from openrca_inspect import OpenRCAError, bank, guess
from openrca_inspect.training import Environment, MissingTelemetry, SandboxFault, openrca_reward
from openrca_inspect.training.trl import EnvironmentFactory, openrca_score
from testbed.model_server import OVERFLOW, Said
from testbed.support import (
    answer_key,
    containers_of,
    ls,
    py,
    run,
    score_of,
    scripted,
    sh,
    wait_for,
)

SMALL = {"memory": "512m", "cpus": 1}
SANDBOXES = ["local", pytest.param("docker", marks=pytest.mark.docker)]
CASE = "bank-000"


def environment(data_dir, **arguments):
    usual = {"data_dir": data_dir, "systems": "Bank", "split": "all", "warm": 0}
    return Environment(**usual | SMALL | arguments)


def play(opened, body, case_id=CASE):
    async def main():
        async with opened, opened.episode(case_id) as episode:
            return await body(episode)

    return asyncio.run(main())


def kernels():
    """The local kernels and `docker run` commands that this process has started."""
    found = psutil.Process().children()
    alive = (child for child in found if child.status() != psutil.STATUS_ZOMBIE)
    return [child for child in alive if "-" in child.cmdline()]


def as_heard(messages):
    """Without the model's own turns, which each client words in its own way, or local folders."""
    heard = json.dumps([message for message in messages if message["role"] != "assistant"])
    return json.loads(re.sub(r"/[\w/.-]+/data\b(?!/openrca)", "DATA", heard))


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_an_episode_is_told_and_graded_as_an_evaluated_sample(sandbox, generated, model_server):
    arguments = {"sandbox": sandbox, "max_turns": 5, "telemetry": "day"}
    answer = next(iter(answer_key(generated, "Bank").values()))
    mistakes = [("submit", {}), ("python", {"cod": "1"}), ("bash", {"command": 1}), ls("/etc")]
    steps = [
        Said(calls=[py("x = 'é<'; x"), py("x * 9000"), py("1 / 0"), py("y = 1"), py("exit()")]),
        Said(calls=[sh("cd $DATA_DIR; find -L . -type f | sort; exit 3"), ls("$DATA_DIR/Bank")]),
        Said(calls=mistakes),
        '<tool_call>{"name": "python", "arguments": {}}</tool_call>',
        sh("kill -9 $$"),
        f"<think>Or {answer.replace('2021', '2020')}?</think>{answer}",
    ]
    model_server.script = lambda request: steps[
        sum(message["role"] == "assistant" for message in request["messages"])
    ]
    model = get_model("openai-api/openai/scripted", strict_tools=False, memoize=False)
    task = bank(data_dir=str(generated), num_examples=1, **SMALL, **arguments)
    (sample,) = run(task, model).samples
    first, *_, last = model_server.requests
    for tool in first["tools"]:
        del tool["function"]["strict"]

    async def converse(episode):
        assert (episode.messages, episode.tools) == (first["messages"], first["tools"])
        async with AsyncOpenAI() as client:
            while not episode.done:
                reply = await client.chat.completions.create(model="m", messages=episode.messages)
                message = reply.choices[0].message
                episode.messages += [message.to_dict(), *await episode.step(message)]
        return episode

    opened = environment(generated, **arguments)
    episode = play(opened, converse)
    assert as_heard(episode.messages) == as_heard(last["messages"])
    assert len(as_heard(episode.messages)) == 16
    score = score_of(sample)
    assert episode.grade(steps[-1]).score == score.value["score"] == 1
    assert episode.grade(episode.answer).score == 1
    assert episode.events == score.metadata["kernel_events"] != {}
    assert episode.out_of_turns == score.metadata["forced_answer"] is True
    assert opened.metadata(CASE) == sample.metadata
    assert not kernels()


@pytest.mark.parametrize(("window", "score"), [(40_000, 1), (25_000, 1), (100, 0)])
@pytest.mark.usefixtures("instant_kernel")
def test_a_full_context_ends_an_episode_as_it_ends_a_sample(window, score, generated, model_server):
    answer = next(iter(answer_key(generated, "Bank").values()))

    def script(request):
        if len(json.dumps(request["messages"])) > window:
            return OVERFLOW
        is_asked = "Give your final answer now" in request["messages"][-1]["content"]
        return answer if is_asked else py("print('x' * 9000)")

    model_server.script = script
    model = get_model("openai-api/openai/scripted", strict_tools=False, memoize=False)
    (sample,) = run(bank(data_dir=str(generated), num_examples=1, sandbox="local"), model).samples
    evaluated = [as_heard(request["messages"])[1:] for request in model_server.requests]
    model_server.requests.clear()

    async def converse(episode):
        async with AsyncOpenAI() as client:
            while not episode.done:
                try:
                    reply = await client.chat.completions.create(
                        model="m", messages=episode.messages
                    )
                except BadRequestError:
                    episode.make_room()
                    continue
                message = reply.choices[0].message
                # The client takes back its own objects as well as dictionaries.
                kept = message.to_dict() if len(episode.messages) % 4 else message
                episode.messages += [kept, *await episode.step(message)]
        return episode.reward(episode.answer)

    assert play(environment(generated, sandbox="local"), converse) == score
    assert score_of(sample).value["score"] == score
    assert [as_heard(request["messages"])[1:] for request in model_server.requests] == evaluated
    assert not model_server.invalid


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_episodes_of_one_case_share_nothing(sandbox, generated):
    folder = "/tmp" if sandbox == "docker" else "."

    async def attempt(opened, mark, both):
        async with opened.episode(CASE) as episode:
            before = await episode.call("python", code="'mark' in dir(), hasattr(pd, 'mark')")
            await episode.call("python", code=f"mark = pd.mark = {mark}")
            await episode.call("bash", command=f"touch {folder}/mark{mark}")
            await both.wait()
            calls = (
                episode.call("python", code="mark"),
                episode.call("bash", command=f"cd {folder}; ls mark*"),
            )
            return [before, *await asyncio.gather(*calls)]

    async def main():
        async with environment(generated, sandbox=sandbox, warm=1) as opened:
            both = asyncio.Barrier(2)
            together = await asyncio.gather(attempt(opened, 1, both), attempt(opened, 2, both))
            return [*together, await attempt(opened, 3, asyncio.Barrier(1))]

    assert asyncio.run(main()) == [["(False, False)", f"{n}", f"mark{n}"] for n in (1, 2, 3)]
    assert not kernels()


def test_a_broken_sandbox_gives_no_reward_even_if_its_error_is_caught(generated):
    async def body(episode):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(episode.call("bash", command="sleep 0.5; echo late"), 0.2)
        assert await episode.call("python", code=f"len('{'x' * 300_000}')") == "300000"
        (kernel,) = kernels()
        kernel.kill()
        with pytest.raises(SandboxFault, match="The sandbox has ended"):
            await episode.call("python", code="1")
        return episode

    episode = play(environment(generated, sandbox="local"), body)
    with pytest.raises(SandboxFault, match="has no reward"):
        episode.grade("")
    with pytest.raises(OpenRCAError, match="This episode is over"):
        asyncio.run(episode.call("python", code="1"))


def test_mistakes_of_the_trainer_are_named(data, monkeypatch):
    with pytest.raises(TypeError, match="Did you mean split"):
        Environment(data_dir=data, splt="train")
    with pytest.raises(OpenRCAError, match="warm"):
        Environment(data_dir=data, warm=-1)
    assert Environment(data_dir=data, cloudbed=2, num_examples=1).case_ids == ["market-2-002"]
    days = sorted((data / "Bank" / "telemetry").iterdir())
    days[0].rename(data / "gone")
    opened = environment(data, sandbox="local", telemetry="day")
    with pytest.raises(OpenRCAError, match="Open it first"):
        opened.opening(CASE)

    async def body(episode):
        with pytest.raises(MissingTelemetry, match=f"the day of {CASE}"):
            await opened.episode(CASE).__aenter__()
        with pytest.raises(OpenRCAError, match="none of this environment's 4 case_ids"):
            await opened.episode("bank-46").__aenter__()
        for wrong in ("text", {"role": "user", "content": "?"}, {"choices": []}):
            with pytest.raises(OpenRCAError, match="step takes the model's message"):
                await episode.step(wrong)
        thought = [{"type": "text", "text": "<think>Hm.</think>"}]
        (reminder,) = await episode.step({"role": "assistant", "content": thought})
        assert reminder["content"].startswith("Your reply held no text")
        given = ({"code": "6 * 7"}, '{"code": ', "[1]", "[" * 100_000)
        calls = [{"function": {"name": "python", "arguments": written}} for written in given]
        return await episode.step({"role": "assistant", "tool_calls": calls})

    # Verifiers holds it below the version that Inspect's converters ask for.
    monkeypatch.setattr("inspect_ai._util.version.version", lambda package: "2.54.0")
    answered, *refused = play(opened, body, opened.case_ids[-1])
    assert answered == {"role": "tool", "tool_call_id": "call_0", "content": "42"}
    assert ["arguments cannot be read" in result["content"] for result in refused] == [True] * 3


@pytest.mark.usefixtures("instant_kernel")
def test_renumbered_samples_are_found_by_their_metadata(generated):
    def task():
        return bank(data_dir=str(generated), sandbox="local")

    def renumbered(ids, keeps_metadata=True, task=task):
        copies = [
            Sample(old.input, id=new, target=old.target, metadata=keeps_metadata and old.metadata)
            for new, old in zip(ids, task().dataset, strict=False)
        ]
        return task_with(task(), dataset=copies)

    key = answer_key(generated, "Bank")
    model = scripted(lambda messages: key[messages[1].text])
    samples = run(task_with(renumbered([*"012", CASE]), scorer=openrca_reward()), model).samples
    assert [sample.scores["openrca_reward"].value for sample in samples] == [1] * 4
    assert samples[-1].store["OpenRCA:case_id"] == "bank-003"

    def guesses(chosen):
        return [sample.output.completion for sample in run(chosen, solver=guess("random")).samples]

    assert guesses(renumbered("0123")) == guesses(task())
    assert "must keep its metadata" in run(renumbered("0", None)).samples[0].error.message

    by_day = bank(data_dir=str(generated), telemetry="day")
    sandboxes = [sample.sandbox for sample in by_day.dataset]
    assert sandboxes[0] != sandboxes[-1]
    assert [
        sample.sandbox for sample in renumbered("0123", task=lambda: by_day).dataset
    ] == sandboxes


def test_trl_gets_the_tools_the_reward_and_our_faults(generated):
    """It drives the factory as GRPOTrainer does. examples/grpo_step.py runs the real one."""
    answer = next(iter(answer_key(generated, "Bank").values()))
    completion = [{"role": "tool", "content": "?"}, {"role": "assistant", "content": answer}]
    with EnvironmentFactory(data_dir=generated, systems="Bank", sandbox="local") as factory:
        rollout = factory()
        methods = inspect.getmembers(type(rollout), inspect.isfunction)
        public = [name for name, _ in methods if not name.startswith("_")]
        assert public == ["bash", "list_directory", "python", "reset"]
        assert "Args:\n    code: The code to run." in rollout.python.__doc__
        rollout.reset(case_id=CASE, prompt=[])
        assert asyncio.run(rollout.python(code="6 * 7")) == "42"
        assert openrca_score([completion] * 2, [rollout, object()], prompts=[]) == [1, None]
        wait_for(lambda: not kernels())

        rollout.reset(case_id=CASE)
        with pytest.raises(SandboxFault):
            asyncio.run(rollout.bash(command="kill -9 $PPID"))
        with pytest.raises(SandboxFault, match="has no reward"):
            openrca_score([completion], [rollout])
        rollout.reset(case_id=CASE)
    assert not kernels()


def roll_out_in_a_child(factory, columns, answer):
    """As AsyncGRPOTrainer does. tests/live_trl.py runs the real one."""
    completions = [[{"role": "assistant", "content": answer}]] * 2
    rollout = factory()
    rollout.reset(case_id=CASE)
    assert asyncio.run(rollout.python(code="6 * 7")) == "42"
    assert openrca_score(completions=completions, prompts=[], **columns) == [1, None]
    with pytest.raises(OpenRCAError, match="Train on the factory's dataset"):
        openrca_score(completions=completions, prompts=[])
    with pytest.raises(SandboxFault):
        asyncio.run(rollout.bash(command="kill -9 $PPID"))
    rollout.reset(case_id=CASE)
    with pytest.raises(SandboxFault, match="has no reward"):
        openrca_score(completions=completions, **columns)
    Path("folder").write_text(asyncio.run(rollout.bash(command="pwd")), encoding="utf-8")


@pytest.mark.slow
def test_a_pickled_factory_works_in_another_process_and_closes_with_it(generated, monkeypatch):
    answer = next(iter(answer_key(generated, "Bank").values()))
    datasets = SimpleNamespace(Dataset=SimpleNamespace(from_list=list))
    monkeypatch.setitem(sys.modules, "datasets", datasets)
    with EnvironmentFactory(data_dir=generated, systems="Bank", sandbox="local") as factory:
        columns = {name: [value, None] for name, value in factory.dataset()[0].items()}
        child = multiprocessing.get_context("spawn").Process(
            target=roll_out_in_a_child, args=(factory, columns, answer), daemon=True
        )
        child.start()
        child.join()
    assert child.exitcode == 0
    assert not Path(Path("folder").read_text(encoding="utf-8")).exists()


@pytest.mark.slow
def test_the_toolkit_works_on_what_an_episode_pulls(hub, waits, tmp_path):
    async def body(episode):
        code = "import matplotlib.pyplot as plt; plt.plot([1, 2]); len(load('trace_span')) > 0"
        call = {"id": "a", "function": {"name": "python", "arguments": {"code": code}}}
        return await episode.step({"role": "assistant", "tool_calls": [call]}), episode.figures

    opened = environment(tmp_path / "cache", sandbox="local", toolkit=True, telemetry="day")
    (result, shown), figures = play(opened, body)
    assert result["content"] == "True"
    assert [part["image_url"]["url"] for part in shown["content"]] == figures
    assert figures[0].startswith("data:image/png;base64,iVBOR")
    assert len(list(tmp_path.glob("cache/Bank/telemetry/*"))) == 1


def describe(container):
    (found,) = json.loads(subprocess.check_output(["docker", "inspect", container]))
    config = {key: found["Config"][key] for key in ("User", "Image", "WorkingDir", "StopSignal")}
    mounts = [(mount["Source"], mount["Destination"], mount["RW"]) for mount in found["Mounts"]]
    host = found["HostConfig"] | {"Mounts": mounts, "Env": sorted(found["Config"]["Env"])}
    return {key: value for key, value in (host | config).items() if value}


@pytest.mark.docker
def test_a_container_has_the_limits_of_an_evaluated_one(data, image):
    data = data.rename(data.with_name('a, "$b" c'))
    config = bank(data_dir=str(data), **SMALL).sandbox.config
    compose = ["docker", "compose", "--project-name", f"openrca-test-{os.getpid()}", "-f", config]
    try:
        subprocess.run([*compose, "create"], check=True)
        evaluated = describe(subprocess.check_output([*compose, "ps", "-aq"], text=True).strip())
    finally:
        subprocess.run([*compose, "down"], check=True)

    async def main():
        async with environment(data) as opened:
            (spare,) = containers_of(os.getpid())
            subprocess.run(["docker", "kill", spare], check=True)
            async with opened.episode(CASE) as episode:
                hoard = await episode.call("python", code="[np.ones(10**7) for _ in range(99)]")
                assert "ran out of memory" in hoard
                return describe(containers_of(os.getpid())[0])

    ours = asyncio.run(main())
    differing = {key for key in ours | evaluated if ours.get(key) != evaluated.get(key)}
    assert differing <= {"AutoRemove", "LogConfig", "RestartPolicy", "MemorySwappiness"}
    assert (ours["Memory"], ours["NetworkMode"], ours["CapDrop"]) == (2**29, "none", ["ALL"])
    assert not containers_of(os.getpid())


async def cancel_while_starting(opened, turns_of_the_loop):
    async def hold():
        async with opened.episode(CASE):
            await asyncio.Event().wait()

    holding = asyncio.create_task(hold())
    for _ in range(turns_of_the_loop):
        await asyncio.sleep(0)
    holding.cancel()
    await asyncio.sleep(0)
    # As on a busy machine, `docker run` gets on while the loop does not.
    time.sleep(0.08)
    await asyncio.wait([holding])


@pytest.mark.docker
def test_an_episode_that_is_cancelled_as_it_starts_leaves_no_container(generated, image):
    async def main():
        async with environment(generated) as opened:
            async with opened.episode(CASE):
                pass
            for turns_of_the_loop in range(1, 9):
                await cancel_while_starting(opened, turns_of_the_loop)
            # While the environment is still open, as it is for all of a training run.
            await asyncio.to_thread(wait_for, lambda: not (kernels() or containers_of(os.getpid())))

    asyncio.run(main())


@pytest.mark.docker
def test_closing_removes_a_container_that_outlived_its_command(generated, image):
    async def main():
        async with environment(generated):
            (spare,) = containers_of(os.getpid())
            (found,) = json.loads(subprocess.check_output(["docker", "inspect", spare]))
            labels = [f"--label={key}={value}" for key, value in found["Config"]["Labels"].items()]
            name = f"--name={found['Name'][1:]}-late"
            subprocess.run(["docker", "create", name, *labels, image, "true"], check=True)

    asyncio.run(main())
    assert not containers_of(os.getpid())


TRAINER = """
import asyncio, signal, sys
from openrca_inspect.training import Environment

# A test run in a shell's background inherits it as ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)

async def main():
    async with Environment(data_dir=sys.argv[1], systems="Bank", cpus=1, memory="512m") as opened:
        async with opened.episode("bank-000") as episode:
            await episode.call("python", code="import time")
            asyncio.get_running_loop().call_later(0.2, lambda: print("busy", flush=True))
            await episode.call("python", code="time.sleep(250)")

asyncio.run(main())
"""


@pytest.mark.docker
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_container_outlasts_its_trainer(ending, generated, image):
    command = [sys.executable, "-c", TRAINER, generated]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as trainer:
        assert trainer.stdout.readline() == b"busy\n"
        wait_for(lambda: len(containers_of(trainer.pid)) == 2)
        os.killpg(trainer.pid, ending)
    if ending == signal.SIGKILL:
        # The spare goes by itself, and the busy one at the next start.
        wait_for(lambda: len(containers_of(trainer.pid)) < 2)
        play(environment(generated), lambda episode: asyncio.sleep(0))
    assert not containers_of(trainer.pid)
