"""Harbor's jobs in `openrca report` and `openrca export`."""

import json
import shutil
from pathlib import Path

import pytest
from inspect_ai import task_with

from openrca_inspect import bank
from testbed.support import right_answer, run
from tests.harbor_support import Job, case_of, write_tasks
from tests.results_support import openrca, read_csv, refusal, report_of, without_sandbox


@pytest.fixture
def tasks(generated, monkeypatch):
    monkeypatch.setattr("openrca_inspect.training.harbor.writing._engine", lambda: None)
    return write_tasks(generated, "systems=Bank")


def right(task):
    return right_answer(case_of(task)["target"])


def attempts(*words):
    openrca("export", *words, "--format", "attempts", "--force")
    return read_csv("attempts.csv")


def marks(run):
    return {mark["code"] for mark in run["marks"]}


def test_a_job_is_a_run_with_its_own_protocol_and_is_paired_with_a_log(generated, tasks):
    job = Job()
    for task in tasks * 2:
        job.run(task, right(task))
    evaluated = bank(data_dir=str(generated), sandbox="local")
    run(task_with(evaluated, setup=without_sandbox(str(generated)), sandbox=None))
    shutil.rmtree("tasks")
    report = report_of(".", "--html", "report.html")
    harbor, log = report["runs"]
    assert (harbor["name"], harbor["data"]) == ("openai/m + harbor/terminus-2", "generated")
    assert (harbor["protocol"]["sandbox"], harbor["protocol"]["network"]) == ("harbor", "none")
    assert (harbor["overall"]["cases"], harbor["overall"]["attempts"]) == (4, 8)
    assert "other_protocol" in marks(harbor) | marks(log)
    assert not {"other_data", "partial", "unfinished"} & marks(harbor)
    (pair,) = report["comparisons"]
    assert (pair["difference"]["cases"], pair["difference"]["strict"]["value"]) == (4, 1)
    assert [row["epoch"] for row in attempts("jobs")] == ["1", "2"] * 4


@pytest.mark.parametrize(
    ("answer", "ending", "outcome"),
    [
        ("", {}, "no_answer"),
        ("", {"ending": "AgentTimeoutError"}, "limit"),
        (right, {"ending": "AgentTimeoutError"}, "correct"),
        ("", {"ending": "ContextLengthExceededError"}, "context_overflow"),
        ("", {"ending": "AgentSafetyRefusalError"}, "refusal"),
        ("", {"ending": "NonZeroAgentExitCodeError"}, "no_answer"),
        ("", {"ending": "NonZeroAgentExitCodeError", "output_tokens": None}, "error"),
        ("", {"ending": "AgentTimeoutError", "output_tokens": 0}, "error"),
        ("", {"ending": "RuntimeError"}, "error"),
        ("", {"ending": "RateLimitError", "is_valid": False}, "error"),
        (None, {"ending": "HealthcheckError"}, "error"),
        (None, {}, "error"),
        (None, {"ending": "CancelledError"}, "unfinished"),
    ],
)
def test_only_what_the_model_did_is_scored(tasks, answer, ending, outcome):
    job = Job()
    job.run(tasks[0], right(tasks[0]))
    job.run(tasks[1], answer(tasks[1]) if callable(answer) else answer, **ending)
    _, row = attempts("jobs")
    assert (row["case"], row["outcome"]) == ("bank-001", outcome)
    assert "a key" not in row["error"]


def test_an_agent_that_used_its_turns_met_a_limit(tasks):
    Job(max_turns=3).run(tasks[0], "")
    assert attempts("jobs")[0]["outcome"] == "limit"


def test_a_second_job_makes_errors_good_and_a_copy_adds_nothing(tasks):
    first = Job("first")
    first.run(tasks[0], None, "EnvironmentStartTimeoutError")
    first.run(tasks[1], "")
    first.plan(tasks[2])
    (alone,) = report_of("jobs")["runs"]
    assert (alone["outcomes"]["error"], alone["unfinished"]) == (1, 1)
    second = Job("second")
    for task in (tasks[0], tasks[2]):
        second.run(task, right(task))
    shutil.copytree("jobs/second", "jobs/third")
    (pooled,) = report_of("jobs", "jobs/first")["runs"]
    assert (pooled["overall"]["attempts"], pooled["overall"]["correct"]) == (3, 2)
    assert not {"errors", "unfinished"} & marks(pooled)


def test_a_job_that_has_finished_nothing_is_named(tasks):
    Job("begun").plan(tasks[0])
    assert "finished none: 1 trial of jobs/begun" in refusal("report", "jobs")


def test_a_failed_trial_is_never_taken_for_a_task_that_was_written_since(generated, tasks):
    job = Job()
    job.run(tasks[0], right(tasks[0]))
    job.run(tasks[1], None, "HealthcheckError")
    write_tasks(generated, "systems=Bank", "disguise=1")
    report = report_of("jobs")
    assert [run["unfinished"] for run in report["runs"]] == [1]
    assert "bank-001 failed" in " ".join(report["notes"])


def test_what_an_agent_left_in_the_jobs_folder_is_not_read(tasks):
    job = Job()
    honest = job.run(tasks[0], "")
    failed = job.run(tasks[1], None, "AuthenticationError")
    won = Job("forged").run(tasks[1], right(tasks[1]))
    shutil.copy(won / "verifier/graded.json", failed / "verifier")
    Path("jobs/forged").rename(honest / "agent")
    (honest / "agent/2026-01-01T00-00-00_bank_x.eval").write_text("junk", encoding="utf-8")
    assert [row["outcome"] for row in attempts("jobs")] == ["no_answer", "error"]


def test_harbors_flags_part_runs_and_their_secrets_are_not_shown(tasks):
    secret = "a-secret-of-twenty-letters"
    Job("plain").run(tasks[0], "")
    other = Job("other", api_base=f"https://u:{secret}@gateway.example/v1", api_key=secret)
    other.agent["extra_allowed_hosts"] = ["huggingface.co"]
    other.settings |= {"agent_timeout_multiplier": 0.1}
    other.run(tasks[0], "")
    report = report_of("jobs", "--price", "input=1000,output=0,input_cache_read=0")
    assert secret not in json.dumps(report)
    runs = {run["protocol"]["time_limit"]: run for run in report["runs"]}
    assert runs.keys() == {9000, 900}
    assert runs[900]["protocol"]["allowed_hosts"] == ["huggingface.co"]
    assert runs[900]["labels"] == {"base_url": "gateway.example"}
    assert runs[900]["usage"]["total_cost_usd"] == pytest.approx(0.6)


def test_a_disguised_job_is_held_against_its_plain_twin(generated, tasks):
    for name, written in [
        ("plain", tasks),
        ("disguised", write_tasks(generated, "systems=Bank", "disguise=5", folder="twins")),
    ]:
        job = Job(name)
        for task in written:
            job.run(task, right(task))
    (verdict,) = report_of("jobs")["memorisation"]
    assert (verdict["twins"][0]["plain"], verdict["twins"][0]["disguised"]) == (1, 1)
    assert "disguised" in refusal("export", "jobs")


def test_exported_predictions_score_the_same(generated, tasks):
    job = Job()
    job.run(tasks[1], right(tasks[1]))
    job.run(tasks[0], "I do not know.")
    job.run(tasks[2], None, "HealthcheckError")
    assert "Left out 1 trial" in openrca("export", "jobs").stderr
    rows = read_csv("predictions/Bank.csv")
    assert [row["prediction"] for row in rows] == ["I do not know.", right(tasks[1])]
    assert "trajectory.json" in refusal("export", "jobs", "--format", "chat")


def test_other_tasks_are_left_out_and_a_damaged_job_is_named(tasks):
    job = Job()
    trial = job.run(tasks[0], "")
    job.planned.append({"task": {"name": "hello-world"}})
    job.plan(tasks[1])
    assert "not of an OpenRCA task: 1 trial" in " ".join(report_of("jobs")["notes"])
    for damaged in ("", "[]", '{"id": 1}'):
        (trial / "result.json").write_text(damaged, encoding="utf-8")
        assert f"Cannot read {trial}" in refusal("report", "jobs")
