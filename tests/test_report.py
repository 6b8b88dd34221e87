# ruff: noqa: F811
import csv
import io
import json
import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import anyio
import pytest
from inspect_ai import eval as inspect_eval
from inspect_ai import eval_retry, task_with
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import GenerateConfig, ModelConfig, ModelOutput
from inspect_ai.solver import solver

from openrca_inspect import bank, tasks
from openrca_inspect.agents.guess import guess
from openrca_inspect.cases.criteria import parse_criteria
from openrca_inspect.results.reading.log_runs import read_logs
from openrca_inspect.scoring.explain import WHY
from openrca_inspect.synth import synthesize
from openrca_inspect.systems.description import all_systems
from testbed.support import answer_key, cases_of, logs, metrics_of, run, scripted
from tests.report_logs import ODD_TEXT, log, marks, original, recorded, save  # noqa: F401
from tests.results_support import (
    SYSTEMS,
    archive,
    openrca,
    read_csv,
    refusal,
    report_of,
    without_sandbox,
    write_csv,
)


@pytest.mark.reference
def test_the_archived_run(reference):
    words = [*archive(reference), "--data-dir", reference / "dataset"]
    made = report_of(*words)
    (agent,) = made["runs"]
    overall = agent["overall"]
    figures = overall["strict"]["value"], overall["mean_score"]["value"], overall["partial_share"]
    assert [f"{share:.2%}" for share in figures] == ["11.34%", "19.02%", "17.31%"]
    counts = {name: (e["correct"], e["cases"]) for name, e in agent["by_difficulty"].items()}
    assert counts == {"easy": (25, 149), "medium": (13, 143), "hard": (0, 43)}
    assert [agent["by_system"][system]["correct"] for system in SYSTEMS] == [20, 12, 3, 3]
    assert (agent["whole_benchmark"], agent["marks"], len(made["published"])) == (True, [], 7)
    times = agent["time_error"]
    assert round(times["within_1_minute"] * times["answered"]) == agent["by_element"]["time"]["met"]

    floors = agent["floor"]["by_strategy"]
    assert (f"{floors['first']:.2%}", f"{floors['prior']:.2%}") == ("4.18%", "6.57%")
    assert floors["random"] == pytest.approx(0.0346, abs=0.003)
    assert agent["floor"]["strategy"] == "prior"


@pytest.mark.reference
def test_only_the_whole_real_benchmark_stands_beside_published_results(reference, monkeypatch):
    monkeypatch.setattr("openrca_inspect.results.statistics.floor.RANDOM_SEEDS", 1)
    shutil.copytree(reference / "dataset", "data", ignore=shutil.ignore_patterns("telemetry"))

    def outcome(*files):
        made = report_of(*files, "--data-dir", "data")
        return marks(made["runs"][0]), made["published"]

    assert outcome(archive(reference)[0]) == outcome(*archive(reference)[:3]) == (set(), [])
    bank_rows = read_csv(archive(reference)[0])
    gapped = [write_csv("agent-Bank.csv", bank_rows[1:]), "--allow-missing"]
    gapped += [shutil.copy(path, ".") for path in archive(reference)[1:]]
    assert outcome(*gapped) == ({"missing"}, [])
    made = report_of(*gapped, *archive(reference), "--data-dir", "data")
    assert [row["whole_benchmark"] for row in made["runs"]] == [True, False]
    assert made["notes"][-1].startswith("Not ranked beside published results")
    Path("data/generated.json").touch()
    assert outcome(*archive(reference)) == ({"generated"}, [])
    Path("data/generated.json").unlink()
    for path in Path("data/Bank").iterdir():
        path.chmod(0o644)
        path.write_bytes(path.read_bytes().replace(b"Mysql02", b"Mysql01"))
    assert outcome(*archive(reference)) == outcome(archive(reference)[0]) == ({"other_labels"}, [])


@pytest.mark.reference
@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "said"),
    [({}, None), ({"split": "test"}, None), ({"num_examples": 3}, "It has 3 of 51 cases.")],
)
def test_a_whole_system_or_split_is_not_partial(reference, monkeypatch, arguments, said):
    monkeypatch.setattr("openrca_inspect.results.statistics.floor.RANDOM_SEEDS", 1)
    folder = str(reference / "dataset")
    task = tasks.telecom(data_dir=folder, sandbox="local", telemetry="none", **arguments)
    run(task_with(task, setup=without_sandbox(folder)), "none", solver=guess())
    (row,) = report_of("logs")["runs"]
    found = {mark["code"]: mark["text"] for mark in row["marks"]}
    assert (found.get("partial"), "other_labels" in found) == (said, False)


def test_a_log_with_an_error(original):
    (row,) = report_of(original.location)["runs"]
    assert (row["name"], row["solver"]) == ("mockllm/model", "openrca_inspect/analyst")
    assert marks(row) == {"generated", "errors"}
    lost = {"correct": 4, "wrong": 1, "format": 1, "context_overflow": 1, "error": 1}
    assert {name: count for name, count in row["outcomes"].items() if count} == lost
    assert row["overall"]["strict"]["value"] == metrics_of(original)["strict"]["accuracy"] == 0.5
    assert row["overall"]["tolerant_strict"]["value"] == 5 / 8
    assert row["possible_strict"] == {"low": 4 / 8, "high": 5 / 8, "unscored": 1}
    assert row["epochs"] == {
        "count": 2,
        "fewest_scored": 1,
        "most_scored": 2,
        "strict": [3 / 4, 1 / 3],
        "strict_sd": pytest.approx((3 / 4 - 1 / 3) / 2**0.5),
        "pass_at_k": {"1": 0.5, "2": 1},
    }
    usage = row["usage"]
    assert (usage["mean_input_tokens"], usage["mean_output_tokens"]) == (100, 10)
    assert (usage["mean_turns"], usage["total_cost_usd"]) == (1, None)


def test_an_error_is_in_no_figure_but_the_possible_range(log):
    log.samples = [sample for sample in log.samples if sample.epoch == 1]
    log.eval.config.epochs = 1
    save(log, "whole")
    log.eval.model = "other/model"
    log.samples[0].error = next(s.error for s in read_eval_log(log.location).samples if s.error)
    save(log, "faulty")
    made = report_of("logs")
    assert [row["overall"]["strict"]["value"] for row in made["runs"]] == [3 / 4, 2 / 3]
    faulty = made["runs"][1]
    assert faulty["possible_strict"] == {"low": 2 / 4, "high": 3 / 4, "unscored": 1}
    assert faulty["by_system"]["Bank"] == faulty["overall"]
    asked = sum(len(parse_criteria(sample.target)) for sample in log.samples[1:])
    assert sum(element["criteria"] for element in faulty["by_element"].values()) == asked
    assert "50.0 to 75.0" in openrca("report", "logs").stdout
    assert made["runs"][1]["strict_of_scored"] == pytest.approx(2 / 3)
    (pair,) = made["comparisons"]
    difference = pair["difference"]
    assert (difference["cases"], difference["strict"]["value"]) == (3, 0)
    assert difference["within_noise"]


def test_a_run_of_nothing_but_errors_has_no_row(log):
    save(log, "sound")
    log.eval.model = "other/model"
    error = log.samples[-1].error
    for sample in log.samples:
        sample.error, sample.scores = error, None
    save(log, "down")
    made = report_of("logs")
    assert [row["name"] for row in made["runs"]] == ["mockllm/model"]
    assert made["notes"][0].startswith("Left out, as no attempt has a score: other/model.")
    assert "inspect eval-retry" in refusal("report", "logs/down.eval")


def test_an_older_log_s_format_is_kept_only_where_the_tolerant_reading_is_wholly_right(log):
    score = log.samples[3].scores["openrca_score"]
    assert score.metadata["outcome"] == "wrong"
    score.metadata["outcome"], score.value["tolerant_score"] = "format", 0.5
    save(log, "a")
    outcomes = report_of("logs")["runs"][0]["outcomes"]
    assert (outcomes["format"], outcomes["wrong"]) == (1, 1)


def test_the_text_is_short_unless_every_table_is_asked_for(original):
    def titles(*flags):
        lines = openrca("report", original.location, *flags).stdout.splitlines()
        return [line.partition(" (")[0] for line in lines if line.endswith("(generated data)")]

    assert titles() == ["Leaderboard", "Largest causes of loss", "Notes"]
    assert {*titles(), "Against guessing", "Use per attempt"} < set(titles("--full"))


def test_a_run_that_was_started_again_is_not_pulled_down_by_its_first_try(log):
    error = log.samples[-1].error
    log.samples, log.eval.config.epochs = log.samples[:4], 1
    save(log, "again")
    log.samples = log.samples[:3]
    for sample in log.samples:
        sample.error, sample.scores = error, None
    save(log, "first")
    made = report_of("logs")
    (row,) = made["runs"]
    assert (row["overall"]["strict"]["value"], row["overall"]["attempts"]) == (3 / 4, 4)
    assert made["notes"][0].endswith("scored the case: 3 sample errors.")
    assert marks(row) == {"generated"}


def test_a_reply_that_was_cut_off_has_its_own_place_and_reasoning_is_no_prediction(generated):
    key = answer_key(generated, "Bank")
    first, second, *_ = key
    cut = ModelOutput.from_content("mock", key[first][:20], stop_reason="max_tokens")
    replies = {first: cut, second: f"<think>{key[first]}</think>{key[second]}"}
    task = bank(data_dir=str(generated), sandbox="local", num_examples=2)
    model = scripted(*[lambda messages: replies[messages[0].text]] * 3)
    log = run(task_with(task, setup=without_sandbox(str(generated))), model)

    outcomes = report_of("logs")["runs"][0]["outcomes"]
    assert (outcomes["cut_off"], outcomes["correct"], outcomes["limit"]) == (1, 1, 0)
    text = openrca("report", "logs", "--format", "markdown", "--html", "page.html").stdout
    assert "| Limit | Cut off | Sample error |" in text
    assert "Cut off: the length limit" in text
    assert 'title="Cut off: 1 attempt"' in Path("page.html").read_text("utf-8")
    openrca("export", log.location)
    assert read_csv("predictions/Bank.csv")[1]["prediction"] == key[second].strip()


def test_every_outcome_of_the_scorer_has_a_place_and_a_colour(original):
    outcomes = report_of(original.location, "--html", "page.html")["runs"][0]["outcomes"]
    assert outcomes.keys() == {*WHY, "error", "missing"}
    page = Path("page.html").read_text("utf-8")
    assert [name for name in outcomes if not re.search(rf"\.{name}\b.*background", page)] == []


def test_what_the_model_s_server_did_is_marked(log):
    events = [{"prompt_truncated": 9, "tool_call_as_text": 1}, {"prompt_truncated": 1}]
    for sample, counts in zip(log.samples, [*events, {"empty_reply": 1}], strict=False):
        sample.scores["openrca_score"].metadata["model_events"] = counts
    save(log, "a")
    (row,) = report_of("logs")["runs"]
    assert marks(row) == {"generated", "errors", "prompt_truncated", "tool_call_as_text"}
    assert any(mark["text"].startswith("In 2 attempts, the server") for mark in row["marks"])


def test_limits_that_did_not_hold_and_a_context_too_small_are_marked(log):
    recorded(log)["unenforced_limits"] = []
    save(log, "a")
    (sound,) = report_of("logs")["runs"]
    assert "unenforced_limits" not in {*marks(sound), *sound["protocol"]}

    recorded(log)["unenforced_limits"] = ["memory"]
    save(log, "a")
    (row,) = report_of("logs")["runs"]
    assert marks(row) - marks(sound) == {"unenforced_limits"}
    assert "prompt_overflow" in {mark["code"] for mark in row["marks"]}
    assert row["protocol"]["unenforced_limits"] == ["memory"]


def test_a_control_an_invalidated_log_and_a_prediction_file_are_marked(log, generated):
    recorded(log)["protocol"]["telemetry"], log.invalidated = "none", True
    save(log, "a")
    write_csv("Bank.csv", [{"prediction": "None."}] * 4)
    logged, predicted = report_of("logs", "Bank.csv", "--data-dir", generated)["runs"]
    assert marks(logged) == {"generated", "errors", "no_telemetry", "invalidated"}
    assert marks(predicted) == {"generated", "unknown_protocol"}
    assert "no_isolation" in {mark["code"] for mark in logged["marks"]}


def test_an_edited_score_changes_the_outcome(log):
    for sample in log.samples[:4]:
        score = sample.scores["openrca_score"]
        score.value = dict.fromkeys(score.value, 1 - score.value["strict"])
    save(log, "a")
    outcomes = report_of("logs")["runs"][0]["outcomes"]
    assert (outcomes["correct"], outcomes["wrong"]) == (2, 3)


def test_a_sample_that_another_task_took_over_counts_once(log):
    save(log, "a")
    log.eval.task_id = "b"
    save(log, "b", anew=False)
    assert report_of("logs")["runs"][0]["overall"]["attempts"] == 7


@pytest.mark.parametrize(("source", "key"), [("generated", "data_dir"), ("hub", "commit")])
def test_the_same_questions_on_other_telemetry_make_another_row(log, source, key):
    recorded(log)["data"]["source"] = source
    del recorded(log)["data"]["generated_sha256"]
    save(log, "a")
    recorded(log)["data"][key] = "other"
    save(log, "b")
    assert ["other_data" in marks(row) for row in report_of("logs")["runs"]] == [True, True]


def test_generated_data_is_known_by_its_content_and_not_its_folder(log):
    def save_for(name, folder, system="Bank", **settings):
        synthesize(Path(folder), system, cases=4, days=2, **{"size": "tiny"} | settings)
        task = tasks.openrca(data_dir=folder, systems=system, sandbox="local")
        recorded(log)["data"] = task.metadata["openrca"]["data"]
        for sample in log.samples:
            sample.metadata["system"] = system
        save(log, name)
        return sorted(len(row["sources"]) for row in report_of("logs")["runs"])

    save_for("first", "here")
    assert save_for("same", "there") == [2]
    assert save_for("same-questions", "here", size="3mb") == [1, 2]
    assert save_for("other-set", "elsewhere", "Telecom", seed=1) == [1, 1, 2]


@pytest.mark.parametrize(
    ("name", "defaults", "typed"),
    [
        ("analyst", {"compaction": False, "submit": False}, {"submit": False}),
        ("analyst", {"compaction": False, "submit": False}, {"submit": "No", "compaction": "off"}),
        ("analyst", {"compaction": True, "submit": False}, {"compaction": 0.8}),
        ("guess", {"strategy": "random", "seed": 0}, {"strategy": "Random"}),
        ("rca_agent", {"max_steps": 25}, {"max_steps": "25"}),
    ],
)
def test_typing_out_a_default_makes_no_other_row(log, name, defaults, typed):
    step = log.plan.steps[-1]
    step.solver, step.params = f"openrca_inspect/{name}", defaults
    save(log, "a")
    log.eval.solver, log.eval.solver_args, step.params = step.solver, typed, defaults | typed
    save(log, "b")
    (row,) = report_of("logs")["runs"]
    assert row["settings"] == {f"solver.{key}": value for key, value in defaults.items()}


def test_steps_with_an_argument_of_the_same_name_keep_both(log):
    log.plan.steps.append(log.plan.steps[-1].model_copy(deep=True))
    save(log, "a")
    log.plan.steps[-2].params["submit"] = True
    save(log, "b")
    assert len(report_of("logs")["runs"]) == 2


def test_samples_that_were_running_at_ctrl_c_are_unfinished(generated):
    key, waiting = answer_key(generated, "Bank"), []

    @solver
    def interrupted():
        async def solve(state, generate):
            if state.metadata["row"] >= 2:
                waiting.append(state)
                if len(waiting) == 2:
                    signal.raise_signal(signal.SIGINT)
                await anyio.sleep(60)
            state.output = ModelOutput.from_content("mock", key[state.input])
            return state

        return solve

    task = bank(data_dir=str(generated), sandbox="local")
    task = task_with(task, setup=without_sandbox(str(generated)), solver=interrupted())
    # A job in the background starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        inspect_eval(task, model="none", display="none", max_samples=2)
    finally:
        signal.signal(signal.SIGINT, before)
    assert [bool(sample.error) for sample in logs()[0].samples] == [False, False, True, True]
    (row,) = report_of("logs")["runs"]
    assert (row["overall"]["strict"]["value"], row["unfinished"]) == (1, 2)
    assert row["possible_strict"] == {"low": 0.5, "high": 1, "unscored": 2}
    assert marks(row) == {"generated", "partial", "unfinished"}
    assert "sample error" not in openrca("export", "logs").stderr


def test_a_pilot_is_marked_until_a_full_run_joins_it(log, generated):
    task = bank(data_dir=str(generated), sandbox="local", telemetry="day", pilot=2)
    ids = [sample.id for sample in task.dataset]
    pilot = log.model_copy(deep=True)
    pilot.samples = [sample for sample in pilot.samples if sample.id in ids]
    pilot.eval.metadata, pilot.eval.dataset.sample_ids = task.metadata, ids
    pilot.eval.dataset.samples = 2
    save(pilot, "pilot")
    said = {mark["code"]: mark["text"] for mark in report_of("logs")["runs"][0]["marks"]}
    assert ("2 cases" in said["pilot"], said["partial"]) == (True, "It has 2 of 4 cases.")
    save(log, "whole")
    assert "pilot" not in marks(*report_of("logs")["runs"])


def test_redirected_text_is_100_columns_wide_and_cuts_no_figure(log, monkeypatch):
    log.eval.model = "provider/a-model-with-a-very-long-name-2026-01-01"
    save(log, "a")
    figures = Counter(re.findall(r"[\d.]+%", openrca("report", "logs").stdout))
    monkeypatch.delenv("COLUMNS")
    for width in (100, 50):
        text = openrca("report", "logs").stdout
        assert max(map(len, text.splitlines())) <= width
        assert Counter(re.findall(r"[\d.]+%", text)) == figures
        assert " \n" not in text
        monkeypatch.setenv("COLUMNS", "50")


def test_the_viewer_s_columns_exist(original):
    sample = original.samples[0]
    columns = {f"score__{name}__{key}" for name, s in sample.scores.items() for key in s.value}
    shown = {column.id for column in original.eval.viewer.task_samples_view.columns}
    assert {column for column in shown if column.startswith("score__")} == columns
    for sample in original.samples:
        if not sample.error:
            why = sample.scores["openrca_score"].metadata["outcome"]
            labels = {"system": "Bank", "difficulty": sample.metadata["difficulty"], "outcome": why}
            shown = sample.scores["openrca_case"].value
            assert shown.items() >= labels.items()
            assert all(shown.values())
            for point in parse_criteria(sample.target):
                label = point.label[11:] if point.element == "time" else point.label
                assert shown[f"label_{point.element}"].split("; ")[point.failure] == label


def test_a_retried_log_counts_once(log):
    whole = report_of(log.location)["runs"][0]["overall"]
    finished = log.samples
    log.samples, log.status = finished[:3], "cancelled"
    save(log, "first", anew=False)
    assert marks(report_of("logs")["runs"][0]) == {"generated", "partial", "unfinished"}

    log.samples, log.eval.created = finished, "2100-01-01T00:00:00+00:00"
    save(log, "retry", anew=False)
    shutil.copy("logs/retry.eval", "logs/copy.eval")
    log.samples = [finished[0].model_copy(update={"error": finished[-1].error, "scores": None})]
    log.eval.created = "2100-01-02T00:00:00+00:00"
    save(log, "cut-short", anew=False)
    made = report_of("logs", "logs/first.eval")
    (row,) = made["runs"]
    assert (row["overall"], row["unfinished"]) == (whole, 0)
    assert made["notes"][0].startswith("3 logs held an earlier try")


@pytest.mark.usefixtures("instant_kernel")
@pytest.mark.slow
def test_inspect_s_own_retry_counts_once(data):
    day = data / "Bank" / "telemetry" / cases_of(data, "Bank")[-1].day
    away = day.rename("away")
    arguments = {"data_dir": str(data), "sandbox": "local"}
    options = {"task_args": arguments, "solver": guess(), "continue_on_fail": True}
    failed = run("openrca_inspect/bank", "none", **options)
    assert marks(report_of("logs")["runs"][0]) == {"generated", "errors", "partial_data"}
    away.rename(day)
    eval_retry(failed.location, display="none")
    (row,) = report_of("logs")["runs"]
    assert (row["name"], len(row["sources"]), row["overall"]["attempts"]) == ("guess", 2, 4)
    # The samples of the first try did run without that day.
    assert marks(row) == {"generated", "partial_data"}


def test_logs_of_one_setup_share_a_row(log):
    samples = log.samples
    for name, ids in (("a", ["bank-000"]), ("b", ["bank-001", "bank-002"]), ("c", ["bank-000"])):
        log.samples = [sample for sample in samples if sample.id in ids]
        log.eval.dataset.sample_ids = ids
        log.eval.model_generate_config.max_connections = len(ids)
        save(log, name)
    (row,) = report_of("logs")["runs"]
    assert (row["overall"]["cases"], row["overall"]["attempts"]) == (3, 8)
    assert row["overall"]["strict"]["value"] == pytest.approx((1 + 0.5 + 0.5) / 3)
    assert marks(row) == {"generated", "partial", "uneven"}


def as_version_1(log):
    log.eval.task_version = 1
    del recorded(log)["task_version"]


CHANGES = {
    "max_turns=10": lambda log: recorded(log)["protocol"].update(max_turns=10),
    "new_rule=yes": lambda log: recorded(log)["protocol"].update(new_rule="yes"),
    "base_image=mine": lambda log: recorded(log).update(base_image="mine"),
    "token_limit=9": lambda log: setattr(log.eval.config, "token_limit", 9),
    "task_version=1": as_version_1,
    "first_task_version=1": lambda log: recorded(log).pop("task_version"),
    "+ mine": lambda log: setattr(log.eval, "solver", "agents.py@mine"),
    "+ investigator": lambda log: setattr(log.eval, "solver", "openrca_inspect/investigator"),
    "submit=true": lambda log: setattr(log.eval, "solver_args", {"submit": True}),
    "temperature=0.5": lambda log: setattr(log.plan, "config", GenerateConfig(temperature=0.5)),
    "executor=a/b": lambda log: setattr(
        log.eval, "model_roles", {"executor": ModelConfig(model="a/b")}
    ),
    "step=100": lambda log: log.eval.metadata.update(step=100),
    "tags=a,b": lambda log: log.eval.tags.extend("ba"),
    "base_url=gpu:8001": lambda log: setattr(log.eval, "model_base_url", "http://gpu:8001/v1/"),
    "headers=…": lambda log: setattr(log.eval, "model_args", {"default_headers": {"lora": "a"}}),
    "data=openrca": lambda log: recorded(log)["data"].update(source="folder"),
    "#2": lambda log: recorded(log)["data"]["questions_sha256"].update(Bank="0"),
}


@pytest.mark.parametrize("shown", CHANGES)
def test_what_can_change_a_score_makes_another_row(log, shown):
    save(log, "a")
    CHANGES[shown](log)
    save(log, "b")
    made = report_of("logs")
    assert sorted(shown in row["name"] for row in made["runs"]) == [False, True]
    found = set().union(*map(marks, made["runs"]))
    is_protocol = shown.startswith(
        ("max_turns", "new_rule", "base_image", "token_limit", "task", "first")
    )
    assert ("other_protocol" in found) == is_protocol
    assert ("mixed_versions" in found) == shown.startswith("first")
    assert ("other_data" in found) == (shown == "#2")
    assert len(made["comparisons"]) == (shown != "data=openrca")


def test_a_system_of_the_user_s_own(log, generated):
    labels = [point for case in cases_of(generated, "Bank") for point in case.question.criteria]
    only = {point.element: point.label for point in labels[::-1]}
    description = all_systems()[0].description.model_dump(mode="json") | {
        "name": "Shop",
        "deployments": [{"folder": "Shop", "id_prefix": "shop", "days": []}],
        "components": {"pod": [only["component"]]},
        "depends_on": {},
        "reasons": [{"name": only["reason"], "levels": ["pod"]}],
    }
    recorded(log)["description"] = description
    recorded(log)["data"]["source"] = "folder"
    for sample in log.samples:
        sample.metadata["system"] = "Shop"
        sample.target = f"The only predicted root cause reason is {only['reason']}\n"
        sample.metadata["task_index"] = "task_2"
        for score in (sample.scores or {}).values():
            (score.metadata or {}).pop("met", None)
    save(log, "shop")
    made = report_of("logs")
    (row,) = made["runs"]
    assert (row["data"], list(row["by_system"]), made["published"]) == ("custom", ["Shop"], [])
    assert row["floor"]["by_strategy"] == {"random": 1, "first": 1, "prior": None}


def test_the_floor_says_when_it_lacks_the_labels(log, generated):
    recorded(log)["data"]["data_dir"] = "/no/such/folder"
    save(log, "moved")
    assert "leaves out the prior strategy" in report_of("logs")["notes"][0]
    assert report_of("logs", "--data-dir", generated)["notes"] == []


def test_what_a_summary_leaves_out_is_read_from_the_sample(log):
    expected = report_of(log.location)["runs"][0]
    for sample in log.samples:
        if not sample.error:
            sample.scores["openrca_score"].metadata["given"] = ["x" * 2000]
    write_eval_log(log, "long.eval")
    write_eval_log(log, "long.json")
    for path in ("long.eval", "long.json"):
        assert report_of(path)["runs"][0] == expected | {"sources": [path]}


def test_cost_is_given_only_when_it_is_whole(log):
    usages = [usage for sample in log.samples for usage in sample.model_usage.values()]
    for usage in usages:
        usage.total_cost, usage.input_tokens_cache_read = 0.25, 50
    save(log, "a")
    usage = report_of("logs")["runs"][0]["usage"]
    assert (usage["mean_cost_usd"], usage["total_cost_usd"]) == (0.25, 1.75)
    assert usage["mean_input_tokens"] == 150
    usages[0].total_cost = None
    save(log, "a")
    assert report_of("logs")["runs"][0]["usage"]["total_cost_usd"] is None


def test_a_price_can_be_given_for_a_model_that_inspect_does_not_know(original):
    usage = report_of(original.location, "--price", "input=2000,output=8000")["runs"][0]["usage"]
    assert usage["mean_cost_usd"] == pytest.approx(100 * 0.002 + 10 * 0.008)
    Path("prices.yaml").write_text("mockllm/model: {input: 2000, output: 8000}", "utf-8")
    assert (
        "$1.96" in openrca("report", original.location, "--model-cost-config", "prices.yaml").stdout
    )
    assert "an output price" in refusal("report", original.location, "--price", "input=2")


def test_logs_that_cannot_be_reported(log):
    Path("logs").mkdir()
    assert "holds no Inspect log" in refusal("report", "logs")
    Path("cut.eval").write_bytes(Path(log.location).read_bytes()[:5000])
    assert "Cannot read cut.eval" in refusal("report", "cut.eval")
    log.samples[0].scores = None
    save(log, "a")
    assert "Score the log first" in refusal("report", "logs")
    log.samples = []
    save(log, "a")
    assert "no finished sample" in refusal("report", "logs")
    assert "holds no answer" in refusal("export", "logs/a.eval")
    log.eval.metadata = None
    save(log, "a")
    assert "not from an OpenRCA task: a.eval" in refusal("report", "logs")
    assert "not the log of an OpenRCA task" in refusal("export", "logs/a.eval")


def test_each_format_keeps_names_as_text_and_secrets_out(log):
    log.eval.model = "=cmd|[b]x\x1b[0m<i>"
    log.eval.model_args = {"client_secret": "hunter2"}
    log.eval.model_generate_config.extra_headers = {"x-token": "hunter2"}
    save(log, "a")
    forms = ("text", "markdown", "csv", "json")
    out = {form: openrca("report", "logs", "--format", form).stdout for form in forms}
    assert "=cmd|[b]x [0m<i>" in out["text"]
    assert r"| =cmd\|\[b\]x \[0m\<i\> | 4 x1-2 | 50.00% |" in out["markdown"]
    (row,) = csv.DictReader(io.StringIO(out["csv"]))
    assert row["name"].startswith("'=cmd")
    assert (row["strict"], row["outcome_error"], row["pass_at_2"]) == ("0.5", "1", "1.0")
    assert "hunter2" not in "".join(out.values())


def test_the_manual_names_every_key(original):
    pages = (Path(__file__).parents[1] / "docs" / name for name in ("results.md", "why.md"))
    manual = "".join(page.read_text("utf-8") for page in pages)
    open_ended = {"settings", "protocol", "by_system", "by_difficulty", "by_element", "pass_at_k"}
    open_ended.add("labels")

    def keys(value):
        if isinstance(value, list):
            return set().union(*map(keys, value))
        items = value.items() if isinstance(value, dict) else ()
        return set().union(*({k} | (set() if k in open_ended else keys(v)) for k, v in items))

    header = openrca("report", original.location, "--format", "csv").stdout.splitlines()[0]
    families = ("outcome_", "strict_system_", "pass_at_")
    columns = {name for name in header.split(",") if not name.startswith(families)}
    made = json.loads(openrca("report", original.location, "--format", "json").stdout)
    assert {key for key in keys(made) | columns if f"`{key}`" not in manual} == set()


def test_an_export_holds_the_model_s_text_and_gets_the_log_s_scores(original, generated):
    done = openrca("export", original.location, "-o", "out")
    assert done.stdout.split() == ["out/epoch-1/Bank.csv", "out/epoch-2/Bank.csv"]
    for caveat in ("1 sample error: bank-003", "empty for bank-002", "generated data"):
        assert caveat in done.stderr

    for epoch in (1, 2):
        samples = [
            sample for sample in original.samples if sample.epoch == epoch and not sample.error
        ]
        path, query = f"out/epoch-{epoch}/Bank.csv", generated / "Bank/query.csv"
        openrca("score", "-p", path, "-q", query, "-r", "r.csv", "--allow-missing")
        scores = [float(row["score"]) for row in read_csv("r.csv")][: len(samples)]
        assert scores == [sample.scores["openrca_score"].value["score"] for sample in samples]
    first = [sample.output.completion for sample in original.samples if sample.epoch == 1]
    assert first[0].startswith(ODD_TEXT)
    assert [row["prediction"] for row in read_csv("out/epoch-1/Bank.csv")] == first
    assert "lacks row 3" in refusal("score", "-p", path, "-q", query)


def test_an_export_replaces_nothing_unasked(log):
    log.samples, log.eval.config.epochs = log.samples[:1], 1
    save(log, "a")
    assert "only 1 of its task's 4 samples" in openrca("export", "logs/a.eval").stderr
    openrca("export", "logs/a.eval")
    Path("predictions/Bank.csv").write_text("mine", encoding="utf-8")
    assert "--force" in refusal("export", "logs/a.eval")
    openrca("export", "logs/a.eval", "--force")
    assert len(read_csv("predictions/Bank.csv")) == 1


def test_a_folder_of_logs_is_exported_by_run_with_each_retry_once(log):
    log.samples, log.eval.config.epochs = log.samples[:4], 1
    save(log, "a")
    save(log, "a-retried", anew=False)
    assert openrca("export", "logs").stdout.split() == ["predictions/Bank.csv"]
    assert len(read_csv("predictions/Bank.csv")) == 4

    save(log, "again")
    log.eval.model = "../model"
    save(log, "b")
    assert openrca("export", "logs", "-o", "out").stdout.split() == [
        "out/mockllm-model/epoch-1/Bank.csv",
        "out/mockllm-model/epoch-2/Bank.csv",
        "out/model/Bank.csv",
    ]
    lines = openrca("export", "logs", "--format", "chat", "-o", "-").stdout.splitlines()
    assert len(lines) == 12
    Path("empty").mkdir()
    assert "holds no Inspect log" in refusal("export", "empty")
    assert "go in a folder" in refusal("export", "logs", "-o", "predictions/Bank.csv")


@pytest.mark.parametrize("words", [("report", "--html"), ("export", "--format", "chat", "-o")])
def test_an_output_goes_through_a_link_and_into_a_pipe(original, words):
    command, *flags = words
    Path("target").touch(0o600)
    Path("link").symlink_to("target")
    openrca(command, original.location, *flags, "link")
    assert (Path("link").is_symlink(), Path("target").stat().st_mode & 0o777) == (True, 0o600)

    os.mkfifo("pipe")
    with Path("copy").open("wb") as copy, subprocess.Popen(["cat", "pipe"], stdout=copy):
        openrca(command, original.location, *flags, "pipe")
    assert Path("pipe").is_fifo()
    with Path("held").open("wb") as held:
        openrca(command, original.location, *flags, f"/dev/fd/{held.fileno()}")
        assert os.fstat(held.fileno()).st_size > 0
    assert Path("copy").read_bytes() == Path("target").read_bytes() == Path("held").read_bytes()


def test_a_bundle_s_logs_give_the_same_figures_and_it_replaces_only_a_bundle(log):
    save(log, "one/a")
    log.eval.model, log.eval.task_id = "other/model", "other"
    for sample in log.samples:
        sample.uuid += "-other"
    write_eval_log(log, "logs/two/2026-01-01T00-00-00_a.json")
    openrca("report", "logs/one", "--bundle", "site")
    Path("site/CNAME").touch()
    made = report_of("logs", "--bundle", "site")
    assert sorted(path.name for path in Path("site").iterdir()) == ["CNAME", "index.html", "viewer"]
    again = report_of("site/viewer/logs")
    for key in ("name", "overall", "outcomes", "usage"):
        assert [row[key] for row in again["runs"]] == [row[key] for row in made["runs"]]
    assert len(made["runs"]) == 2

    write_csv("mine/index.html", [{"my": "page"}])
    assert "holds other files" in refusal("report", "logs", "--bundle", "mine")
    assert "overlaps" in refusal("report", "logs", "--bundle", "logs/site")
    assert "overlaps" in refusal("report", "site/viewer/logs", "--bundle", "site")


def test_a_page_can_link_to_a_viewer_elsewhere(original):
    words = "report", original.location, "--viewer"
    openrca(*words, "https://example.org/view/#/logs/a.eval", "--html", "page.html")
    assert '"hosted":"https://example.org/view/"' in Path("page.html").read_text("utf-8")
    assert "--html" in refusal(*words, "https://example.org")
    for address in ("javascript:alert(1)", "https://me:pw@example.org", "example.org"):
        assert "http or https" in refusal(*words, address, "--html", "page.html")


def test_an_older_log_still_tells_its_readings_apart(log):
    for sample in log.samples:
        if sample.scores:
            del sample.scores["openrca_score"].metadata["readings"]
    save(log, "a")
    (made,) = read_logs([Path("logs/a.eval")], [])
    (attempt,) = (attempt for attempt in made.all_attempts if attempt.readings)
    assert (attempt.outcome, any(attempt.details["met"])) == ("format", False)
    assert all(attempt.readings["tolerant_met"])
