"""What a sample's error does to a run that has no flags."""

import os
import pty
import shlex
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import anyio
import pytest
from inspect_ai.solver import solver
from inspect_ai.util import SandboxEnvironmentSpec

from openrca_inspect import bank
from openrca_inspect.evaluation.supervisor import ERRORS_IN_A_ROW
from testbed.model_server import Raw, question_of, refusal, served
from testbed.support import BIN, answer_key, cases_of, command, logs, run

pytestmark = pytest.mark.usefixtures("instant_kernel")

WHOLE_SCREEN = b"\x1b[?1049h"
TOO_LARGE = (
    "Request too large for gpt-4.1 in organization org-a on tokens per min (TPM): Limit 30000, "
    "Requested 37313. The input or output tokens must be reduced in order to run successfully."
)


def error(status, message, code):
    return Raw(status, {"error": {"message": message, "code": code}})


def local_bank(data_dir, **arguments):
    return bank(data_dir=str(data_dir), sandbox="local", **arguments)


@pytest.fixture
def fail_second_case(generated, model_server):
    key = answer_key(generated, "bank")
    second = cases_of(generated, "bank")[1].question.instruction

    def fail_with(failure):
        model_server.script = lambda request: (
            failure if failure and question_of(request) == second else key[question_of(request)]
        )
        model_server.requests.clear()

    return fail_with


def flags(generated):
    return "--model", "openai/gpt-4.1-mini", "-T", f"data_dir={generated}", "-T", "sandbox=local"


@pytest.mark.slow
def test_the_rest_finish_and_the_last_line_retries_only_the_one(
    generated, model_server, fail_second_case
):
    fail_second_case(refusal("Odd \x1b[2J request"))
    words = ("inspect", "eval", "openrca_inspect/bank", *flags(generated), "--max-samples", "1")
    headline, cause, advice = command(*words, check=False).stdout.splitlines()[-3:]
    assert headline.startswith("INCOMPLETE: 1 of 4 samples have no score")
    assert cause.startswith("  bank-001: The server of openai/gpt-4.1-mini refused")
    assert "\x1b" not in cause
    (log,) = logs()
    assert (log.status, log.results.completed_samples) == ("error", 3)

    fail_second_case(None)
    assert "INCOMPLETE" not in command(*shlex.split(advice.partition(": ")[2])).stdout
    assert (logs()[-1].status, len(model_server.requests)) == ("success", 1)


@pytest.mark.slow
def test_they_are_last_on_a_terminal_too(generated, fail_second_case, monkeypatch):
    """There, Inspect's default display takes the whole screen and captures what is printed."""
    fail_second_case(refusal("Odd request"))
    monkeypatch.delenv("INSPECT_DISPLAY")
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    words = [BIN / "inspect", "eval", "openrca_inspect/bank", *flags(generated), "--limit", "2"]
    shown = b""
    with subprocess.Popen(words, stdin=terminal, stdout=terminal, stderr=terminal):
        os.close(terminal)
        # Linux reports a closed terminal as an error.
        with suppress(OSError):
            while chunk := os.read(screen, 2**16):
                shown += chunk
    os.close(screen)
    assert WHOLE_SCREEN in shown
    headline, _, advice = shown.decode(errors="replace").splitlines()[-3:]
    assert "INCOMPLETE: 1 of 2 samples" in headline
    assert advice.startswith("To retry only those: inspect eval-retry ")


@pytest.mark.slow
def test_an_eval_set_does_not_take_it_for_complete(generated, fail_second_case):
    fail_second_case(refusal("Odd request"))
    words = ("inspect", "eval-set", "openrca_inspect/bank", *flags(generated), "--log-dir", "logs")
    ended = command(*words, "--retry-attempts", "1", check=False)
    assert ended.returncode == 1
    assert ended.stdout.count("INCOMPLETE: 1 of 4") == 1
    assert "the same eval-set command" in ended.stdout


def test_a_passing_fault_is_retried_unless_the_user_says_otherwise(generated, model_server):
    for options, status in (({}, "success"), ({"retry_on_error": 0}, "error")):
        replies = [refusal("Odd request"), "An answer."]
        model_server.script = lambda request, replies=replies: replies.pop(0)
        assert run(local_bank(generated, num_examples=1), served(), **options).status == status


def test_a_request_over_the_accounts_rate_limit_is_not_sent_again(
    generated, model_server, fail_second_case
):
    fail_second_case(error(429, TOO_LARGE, "rate_limit_exceeded"))
    model = served()
    # The client's own two quick retries are no concern of ours.
    model.api.client.max_retries = 0
    log = run(local_bank(generated), model)
    (failed,) = (sample for sample in log.samples if sample.error)
    assert "allows 30000 tokens a minute" in failed.error.message
    assert "-S compaction=15000" in failed.error.message
    assert (log.results.completed_samples, len(model_server.requests)) == (3, 4)


def test_a_rate_limit_that_passes_is_waited_for(generated, model_server):
    passing = "Rate limit reached on tokens per min (TPM): Limit 30000, Used 9, Requested 29999."
    replies = [error(429, passing, "rate_limit_exceeded"), "An answer."]
    model_server.script = lambda request: replies.pop(0)
    model = served()
    model.api.client.max_retries = 0
    (sample,) = run(local_bank(generated, num_examples=1), model).samples
    assert (sample.error, sample.error_retries) == (None, [])


@pytest.mark.parametrize(
    ("failure", "fix"),
    [
        (error(401, "Incorrect API key provided.", "invalid_api_key"), "key was refused"),
        (error(404, "The model does not exist.", "model_not_found"), "Check its name"),
        (error(429, "You exceeded your current quota.", "insufficient_quota"), "no credit"),
    ],
)
def test_what_will_hit_every_sample_stops_the_run(generated, model_server, capsys, failure, fix):
    model_server.script = lambda request: failure
    model = served()
    model.api.client.max_retries = 0
    log = run(local_bank(generated), model, epochs=5, max_samples=2)
    assert (log.status, len(model_server.requests) <= 2) == ("error", True)
    assert fix in log.error.message
    assert fix in log.samples[0].error.message
    assert "20 of 20 samples have no score" in capsys.readouterr().err


@pytest.mark.slow
def test_a_run_that_was_stopped_is_retried_whole(generated, model_server):
    model_server.script = lambda request: error(401, "Incorrect API key.", "invalid_api_key")
    words = ("inspect", "eval", "openrca_inspect/bank", *flags(generated), "--max-samples", "1")
    advice = command(*words, check=False).stdout.splitlines()[-1]
    model_server.script = lambda request: "An answer."
    command(*shlex.split(advice.partition(": ")[2]))
    assert (logs()[-1].status, logs()[-1].results.completed_samples) == ("success", 4)


def test_a_404_for_one_request_does_not(generated, fail_second_case):
    fail_second_case(error(404, "No endpoints found that support image input", 404))
    log = run(local_bank(generated), served(), max_samples=1)
    assert (log.error, log.results.completed_samples) == (None, 3)


@pytest.mark.slow
def test_an_eval_set_does_not_send_a_wrong_key_again(generated, model_server):
    model_server.script = lambda request: error(401, "Incorrect API key.", "invalid_api_key")
    words = ("inspect", "eval-set", "openrca_inspect/bank", *flags(generated), "--log-dir", "logs")
    ended = command(*words, "--retry-attempts", "3", "--max-samples", "1", check=False)
    assert (ended.returncode, len(model_server.requests)) == (1, 1)
    assert "key was refused" in ended.stdout


def test_a_run_that_logs_no_samples_is_supervised_too(
    generated, model_server, fail_second_case, capsys
):
    fail_second_case(refusal("Odd request"))
    run(local_bank(generated), served(), log_samples=False)
    assert "1 of 4 samples have no score" in capsys.readouterr().err
    fail_second_case(error(401, "Incorrect API key.", "invalid_api_key"))
    run(local_bank(generated), served(), log_samples=False, max_samples=1)
    assert len(model_server.requests) == 2


def test_one_outage_under_many_samples_at_once_only_costs_retries(generated):
    begun = []

    @solver
    def outage():
        async def solve(state, generate):
            begun.append(state.sample_id)
            if len(begun) <= ERRORS_IN_A_ROW:
                while len(begun) < ERRORS_IN_A_ROW:
                    await anyio.sleep(0.01)
                raise ConnectionError("a passing outage")
            return state

        return solve

    log = run(local_bank(generated), solver=outage(), epochs=3, max_samples=ERRORS_IN_A_ROW)
    assert (log.status, log.results.completed_samples) == ("success", 12)


def test_any_error_that_keeps_coming_stops_the_run(generated):
    tries = []

    @solver
    def faulty():
        async def solve(state, generate):
            tries.append(state.sample_id)
            raise KeyError("a fault of the user's")

        return solve

    log = run(local_bank(generated), solver=faulty(), epochs=5, max_samples=1)
    assert "a fault of the user's" in log.error.message
    assert len(tries) == ERRORS_IN_A_ROW


def test_a_missing_day_does_not_stop_the_other_days(data):
    shutil.rmtree(data / "Bank" / "telemetry" / cases_of(data, "bank")[0].day)
    task = local_bank(data)
    missing = task.dataset[0].metadata["day"]
    ids = [sample.id for sample in task.dataset if sample.metadata["day"] == missing]
    log = run(task, sample_id=ids, epochs=ERRORS_IN_A_ROW, max_samples=1)
    assert (log.error, len(log.samples)) == (None, len(ids) * ERRORS_IN_A_ROW)


@pytest.mark.docker
def test_a_sandbox_that_fails_to_start_gives_up_its_place(generated, tmp_path):
    task = bank(data_dir=str(generated), num_examples=2, cpus=1)
    broken = tmp_path / "compose.yaml"
    whole = Path(task.sandbox.config).read_text(encoding="utf-8")
    broken.write_text(whole.replace("python3", "no-such-program"), encoding="utf-8")
    task.dataset[0].sandbox = SandboxEnvironmentSpec("docker", str(broken))
    log = run(task, max_sandboxes=1, max_samples=1)
    assert [bool(sample.error) for sample in log.samples] == [True, False]
