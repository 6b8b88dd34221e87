"""The real `vf-eval` against a server on loopback.

The extra `verifiers` needs an older `openai` than the other tests, so .ci/run gives this file an
environment of its own: pytest tests/live_verifiers.py
"""

import asyncio
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest
import verifiers.v1 as vf
from verifiers.v1.clients.eval import EvalClient
from verifiers.v1.serve import EnvClient, EnvServer

from openrca_inspect.training.verifiers import load_environment
from testbed.forking import heed_ctrl_c
from testbed.model_server import OVERFLOW, question_of, results_of
from testbed.support import BIN, answer_key, cases_of, command, containers_of, py, sh, wait_for

pytestmark = pytest.mark.docker


def vf_eval(data_dir, server):
    arguments = {"data-dir": data_dir, "systems": "Bank", "max-turns": "3", "cpus": "1"}
    flags = [word for name, value in arguments.items() for word in (f"--env.taskset.{name}", value)]
    return [
        *(BIN / "vf-eval", "openrca-verifiers", "--no-push", "--no-rich", "-m", "scripted"),
        *("--client.base-url", server.url, "--client.api-key-var", "OPENAI_API_KEY", *flags),
    ]


def test_vf_eval_scores_what_the_model_earns_and_no_fault_of_ours(generated, model_server):
    key = answer_key(generated, "Bank")
    right, endless, too_long, broken = key

    def script(request):
        question, results = question_of(request), results_of(request)
        if not results:
            return py("x = sorted(os.listdir(DATA_DIR)); x")
        if question == too_long:
            return key[question] if request.get("tool_choice") == "none" else OVERFLOW
        if question == broken and len(results) == 1:
            return "bash", {"command": "hostname"}
        if question == broken:
            # The host's name is the container's id.
            subprocess.run(["docker", "kill", results[-1]], check=True)
        if question == right:
            return key[question]
        return "I do not know." if request.get("tool_choice") == "none" else py("x")

    model_server.script = script
    command(*vf_eval(generated, model_server))
    (saved,) = Path("outputs").glob("*/traces.jsonl")
    episodes = map(json.loads, saved.read_text(encoding="utf-8").splitlines())
    traces = {episode["task"]["data"]["prompt"]: episode["traces"][0] for episode in episodes}
    levels = {c.question.instruction: c.question.difficulty_level for c in cases_of(generated)}
    for question, score in ((right, 1), (endless, 0), (too_long, 1)):
        assert traces[question]["rewards"]["openrca_score"]["score"] == score
        expected = {"openrca_score": score, "difficulty_metric": levels[question]}
        assert traces[question]["metrics"] == expected
    assert (traces[broken]["ok"], traces[broken].get("rewards", {})) == (False, {})
    assert "sandbox broke" in traces[broken]["errors"][0]["message"]
    *_, forced = (request for request in model_server.requests if question_of(request) == endless)
    assert results_of(forced) == ["['Bank']"] * 3
    assert not model_server.invalid


def test_ctrl_c_in_vf_eval_leaves_no_container(generated, model_server):
    model_server.script = lambda request: py("import time; time.sleep(250 * ('x' in dir())); x = 1")
    words = vf_eval(generated, model_server)
    with subprocess.Popen(words, start_new_session=True, preexec_fn=heed_ctrl_c) as running:  # noqa: PLW1509
        wait_for(lambda: len(model_server.requests) == 8)
        os.killpg(running.pid, signal.SIGINT)
    assert (running.returncode, containers_of(running.pid)) == (130, [])


def test_a_training_client_gets_no_test_case_unless_a_split_is_named(
    generated, model_server, monkeypatch
):
    key = answer_key(generated, "Bank")
    days = sh("ls $DATA_DIR/Bank/telemetry")
    model_server.script = lambda request: key[question_of(request)] if results_of(request) else days
    # The real one needs a tokenizer and vLLM's own endpoint. The harness sees only its config.
    monkeypatch.setattr("verifiers.v1.clients.train.TrainClient", EvalClient)
    client = vf.TrainClientConfig(base_url=model_server.url, api_key_var="OPENAI_API_KEY")
    context = vf.ModelContext(client=client, model="scripted", sampling=vf.SamplingConfig())

    async def traces(**arguments):
        environment = load_environment(generated, "Bank", cpus=1, warm=0, **arguments)
        first, *_, last = environment.taskset
        async with environment.serving():
            episodes = [await environment.run_episode(task, context) for task in (first, last)]
        return [episode.traces[0] for episode in episodes]

    trained, refused = asyncio.run(traces(reward="strict"))
    assert (trained.reward, refused.ok, refused.rewards) == (1, False, {})
    assert "bank-003 is a test case" in refused.errors[0].message
    assert [results_of(request) for request in model_server.requests] == [[], ["2021_03_04"]]
    assert [trace.reward for trace in asyncio.run(traces(split="all"))] == [1, 1]
    assert not containers_of(os.getpid())


def test_load_environment_gives_one_that_runs_and_is_served(generated, model_server):
    key = answer_key(generated, "Telecom")
    model_server.script = lambda request: key[question_of(request)]
    environment = load_environment(generated, "Telecom", 5, 2, cpus=1, warm=0)
    client = vf.EvalClientConfig(base_url=model_server.url, api_key_var="OPENAI_API_KEY")
    context = vf.ModelContext(client=client, model="scripted", sampling=vf.SamplingConfig())

    async def in_process():
        async with environment.serving():
            return [await environment.run_episode(task, context) for task in environment.taskset]

    async def served():
        """As prime-rl runs it. A task travels as JSON, and the server never loads the taskset."""
        server = EnvServer(environment.config, "tcp://127.0.0.1:0")
        serving, trainer = asyncio.create_task(server.run()), EnvClient(server.address)
        tasks = (task.data.model_dump(mode="json") for task in environment.taskset)
        episodes = [await trainer.run(client, "scripted", context.sampling, task) for task in tasks]
        await trainer.close()
        serving.cancel()
        await serving
        return episodes

    for play in (in_process, served):
        assert [episode.traces[0].reward for episode in asyncio.run(play())] == [1, 1]
        assert not containers_of(os.getpid())
