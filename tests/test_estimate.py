import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from inspect_ai import task_with
from inspect_ai.log import EvalError, read_eval_log, write_eval_log
from inspect_ai.model import ModelCost, ModelOutput, ModelUsage, compute_model_cost, get_model

from openrca_inspect import OpenRCAError, bank, pull
from openrca_inspect import openrca as whole_task
from openrca_inspect.cases.pilots import choose_pilot
from openrca_inspect.results.estimate.power import plan_comparison
from openrca_inspect.results.estimate.totals import project_total
from testbed import simulated_comparisons
from testbed.simulated_costs import any_length, coverage, fixed_prompt, mostly_all_turns, power
from testbed.support import cases_of, run
from tests.bucket import bucket  # noqa: F401
from tests.report_logs import save
from tests.results_support import lines_of, openrca, refusal, without_sandbox

PRICE = "input=2,output=8,input_cache_read=0.5,input_cache_write=2.5"
RATES = {"input": 2, "output": 8, "input_cache_read": 0.5, "input_cache_write": 2.5}
USED = ModelUsage(
    input_tokens=1_000_000,
    output_tokens=100_000,
    input_tokens_cache_read=4_000_000,
    input_tokens_cache_write=200_000,
)


@pytest.fixture(scope="module")
def original(generated, tmp_path_factory):
    task = whole_task(data_dir=str(generated), sandbox="local", pilot=8)
    task = task_with(task, setup=without_sandbox(str(generated)))
    return run(task, log_dir=str(tmp_path_factory.mktemp("logs")))


@pytest.fixture
def log(original):
    """Eight of sixteen cases, which each took ten minutes, two at a time."""
    log = read_eval_log(original.location)
    for at, sample in enumerate(log.samples):
        sample.model_usage, sample.total_time = {"lab/big": USED.model_copy()}, 600
        sample.started_at = f"2026-01-01T00:{at // 2}0:00+00:00"
        sample.completed_at = f"2026-01-01T00:{at // 2 + 1}0:00+00:00"
    return log


def estimate_of(*words):
    return json.loads(openrca("estimate", *words, "--format", "json").stdout)


def estimate(log, *words):
    write_eval_log(log, "pilot.eval")
    return estimate_of("pilot.eval", *words)


def save_model(log, name, solved):
    """As the pilot of another model, with a case for each of `solved`."""
    own = log.model_copy(deep=True)
    own.eval.model, own.samples = f"lab/{name}", []
    for at, is_solved in enumerate(solved):
        sample = log.samples[at % len(log.samples)].model_copy(deep=True, update={"id": f"c{at}"})
        sample.metadata["row"] = at
        sample.scores["openrca_score"].value["strict"] = is_solved
        own.samples.append(sample)
    own.eval.dataset.sample_ids = [sample.id for sample in own.samples]
    save(own, name)


@pytest.mark.reference
@pytest.mark.parametrize("systems", ["all", "Bank", "Telecom"])
def test_pilots_nest_keep_proportion_and_take_each_window_once(reference, systems):
    cases, smaller = cases_of(reference / "dataset", systems), set()
    windows = len({case.window for case in cases})
    for size in [*range(1, min(windows, 70)), windows, len(cases)]:
        pilot = choose_pilot(cases, size)
        ids = {case.id for case in pilot}
        assert len(ids) == size and ids >= smaller
        assert len({case.window for case in pilot}) == min(size, windows)
        smaller = ids
        for group in (lambda case: case.system.name, lambda case: case.question.difficulty):
            has = Counter(map(group, pilot))
            for name, count in Counter(map(group, cases)).items():
                assert size > windows * 0.8 or abs(has[name] - size * count / len(cases)) < 1.2


def test_a_pilot_is_the_same_every_time_and_is_recorded(original, generated):
    assert original.eval.dataset.sample_ids == [
        *("bank-001", "bank-003", "telecom-000", "telecom-001"),
        *("market-1-000", "market-1-001", "market-2-000", "market-2-002"),
    ]
    assert (original.eval.task_args["pilot"], "pilot" in original.eval.tags) == (8, True)
    recorded = original.eval.metadata["openrca"]
    assert (recorded["pilot"], recorded["whole_task"]["cases"]) == (8, 16)

    local = {"data_dir": str(generated), "sandbox": "local"}
    assert len(bank(pilot="99999999999999999999", **local).dataset) == 4
    assert "pilot" not in bank(**local).metadata["openrca"]
    for bad in (0, -1, 2.5, True, "many"):
        with pytest.raises(OpenRCAError, match="pilot must be a whole number from 1 up"):
            bank(pilot=bad, **local)


def test_tokens_money_and_time_of_the_whole_task(log):
    made = estimate(log, "--price", PRICE, "--epochs", 3)
    values = {key: figure["value"] for key, figure in made.items() if "_tokens" in key}
    assert values == {
        "input_tokens": 48 * 5_200_000,
        "cache_read_tokens": 48 * 4_000_000,
        "cache_write_tokens": 48 * 200_000,
        "output_tokens": 48 * 100_000,
        "total_tokens": 48 * 5_300_000,
    }
    assert made["cost_usd"]["value"] == pytest.approx(48 * (2 + 0.8 + 2 + 0.5))
    assert (made["parallel"], made["wall_seconds"]["value"]) == (2, 48 * 600 / 2)
    assert estimate(log, "--parallel", 99)["wall_seconds"]["value"] == 600
    lines = lines_of(openrca("estimate", ".", "--price", "Input = $2, output=8"))
    assert (lines["Cost"][0], lines["Time, 2 at a time"][0]) == ("$179", "80 min")
    assert any("charged as input" in line for line in lines)


def test_prices_come_from_the_user_or_the_log_and_are_never_partial(log):
    assert estimate(log)["cost_usd"] is None
    for sample in log.samples:
        sample.model_usage["lab/big"].total_cost = 1
    assert estimate(log)["cost_usd"]["value"] == 16
    for sample in log.samples:
        sample.model_usage["lab/executor"] = USED
    made = estimate(log)
    assert made["cost_usd"] is None and "no price for lab/executor" in made["notes"][-1]
    Path("prices.json").write_text(json.dumps({"lab/executor": RATES}, indent="\t"), "utf-16")
    cost = estimate(log, "--model-cost-config", "prices.json")["cost_usd"]["value"]
    assert cost == pytest.approx(16 * (1 + compute_model_cost(ModelCost(**RATES), USED)))


def test_a_local_model_s_path_is_not_shown(log):
    log.eval.model = name = "vllm//home/ada/weights"
    for sample in log.samples:
        sample.model_usage = {name: USED}
    made = json.dumps(estimate(log))
    assert "no price for vllm/" in made and "/home/ada" not in made


def test_what_weakens_an_estimate_is_said(log):
    log.samples[0].error = EvalError(message="down", traceback="", traceback_ansi="")
    log.samples[0].model_usage, log.samples = {}, log.samples[:4]
    log.eval.dataset.sample_ids = [*(sample.id for sample in log.samples), "telecom-000"]
    made = estimate(log)
    assert (made["pilot_cases"], made["output_tokens"]["value"]) == (3, 16 * 100_000)
    for words in ("generated", "--limit", "no case of Tele", "2 samples with", "3 cases can"):
        assert words in " ".join(made["notes"])
    del log.eval.metadata["openrca"]["whole_task"]
    assert estimate(log)["download_bytes"] is None


def test_bad_input_names_the_fix(log):
    write_eval_log(log, "pilot.eval")
    Path("flat.yaml").write_text("input: 2", "utf-8")
    for words, message in (
        (("--price", "2,8"), "as in input=2"),
        (("--price", "input=2"), "needs an input and an output"),
        (("--price", "input=nan,output=1"), "must be dollars per million"),
        (("--price", "inptu=2"), "Did you mean input?"),
        (("--model-cost-config", "flat.yaml"), "each model's prices"),
    ):
        assert message in refusal("estimate", "pilot.eval", *words)
    assert "Cannot read" in refusal("estimate", "flat.yaml")
    log.samples = log.samples[:1]
    write_eval_log(log, "one.eval")
    assert "1 finished case" in refusal("estimate", "one.eval")
    assert "does not exist" in refusal("estimate", "nowhere")
    Path("empty").mkdir()
    assert "-T pilot=30" in refusal("estimate", "empty")
    log.eval.metadata = None
    write_eval_log(log, "foreign.eval")
    assert "not from an OpenRCA task" in refusal("estimate", "foreign.eval")


def test_the_download_is_that_of_the_whole_task_less_what_the_cache_has(log, waits, generated):
    task = bank(data_dir="cache", sandbox="local", telemetry="day", pilot=2)
    days = sorted((generated / "Bank/telemetry").iterdir())
    sizes = [sum(path.stat().st_size for path in day.rglob("*.csv")) for day in days]
    pull("cache", "Bank", days=days[0].name)
    log.eval.metadata = task.metadata
    made = estimate(log)
    assert made["download_bytes"]["value"] == sum(sizes)
    assert made["download_left_bytes"]["value"] == sizes[1]


@pytest.mark.reference
@pytest.mark.parametrize("agent", [fixed_prompt, any_length, mostly_all_turns])
def test_the_interval_covers_the_whole_run(reference, agent):
    share, width = coverage(cases_of(reference / "dataset"), 30, agent, trials=500)
    assert 0.92 <= share <= 0.98 and width < 3


def test_systems_are_weighed_by_their_size_and_epochs_are_not_further_cases():
    measured = {"a": [[1], [3]], "b": [[10], [30]]}
    once = project_total(measured, {"a": 100, "b": 10}, epochs=1)
    assert once.low < once.value == 400 < once.high
    twice = {name: [case * 2 for case in cases] for name, cases in measured.items()}
    assert project_total(twice, {"a": 100, "b": 10}, epochs=1) == once


def test_the_planned_cases_or_epochs_find_the_difference():
    plan = plan_comparison([[1]] * 29 + [[0]] * 69, [0.03, 0.09, 0.2], 335, 1)
    too_fine, fine, coarse = plan.needs
    assert (too_fine.epochs, fine.epochs, coarse.epochs) == (None, 2, 1)
    assert 0.75 < power(0.3, 0.2, coarse.cases, 1, trials=500) < 0.87
    assert power(0.3, 0.09, 335, 1, trials=500) < 0.75 < power(0.3, 0.09, 335, 2, trials=500)
    assert plan_comparison([[1, 1], [0, 0]], [0.1], 335, 1).repeatability == 1


def test_one_pilot_gives_the_range_from_related_to_unrelated_models(log):
    (need,) = plan_comparison([[1]] * 24 + [[0]] * 74, [0.05], 335, 1.3).needs
    assert (need.fewest_epochs, need.most_epochs) == (3, None)
    windows = np.arange(335) * 6 // 7
    related, unrelated = (
        simulated_comparisons.Models(0.05, 1),
        simulated_comparisons.Models(0.05, 0),
    )
    assert simulated_comparisons.power(related, windows, 3, trials=200) > 0.8
    assert simulated_comparisons.power(unrelated, windows, 50, trials=200) < 0.6

    write_eval_log(log, "pilot.eval")
    lines = lines_of(openrca("estimate", "pilot.eval", "--difference", 30))
    assert lines["30 points"][0] == "related" and lines["30 points"][2].isdecimal()
    assert lines["unrelated"][1] == "no number is enough"


def test_epochs_planned_from_two_pilots_find_the_difference():
    windows = np.arange(335)
    related, unrelated = (
        simulated_comparisons.Models(0.05, 0.9),
        simulated_comparisons.Models(0.05, 0),
    )
    epochs, named, found = simulated_comparisons.try_plans(related, windows, windows < 100, 2, 150)
    assert 3 <= epochs <= 4 and named > 0.9 and 0.75 < found < 0.93
    assert simulated_comparisons.try_plans(unrelated, windows, windows < 100, 2, 50)[1] < 0.1


@pytest.mark.parametrize("other", [[[0]] * 12, [[1], [0]] * 6, [[0], [1]] * 6, [[1, 0]] * 12])
def test_pilots_that_agree_wholly_or_never_still_give_an_ordered_range(other):
    plan = plan_comparison([[1], [0]] * 6, [0.01, 0.1, 0.5], 335, 1.3, other)
    shared = plan.shared_difficulty
    assert 0 <= shared.low <= shared.value <= shared.high <= 1
    for need in plan.needs:
        assert need.fewest_cases <= need.cases <= need.most_cases
        epochs = [count or np.inf for count in (need.fewest_epochs, need.epochs, need.most_epochs)]
        assert epochs == sorted(epochs)


def test_a_folder_gives_each_run_their_total_and_what_each_pair_shares(log):
    save_model(log, "a", [1, 0, 0, 0] * 6)
    save_model(log, "b", [1, 0, 0, 0] * 6)
    save_model(log, "c", [0, 1, 0, 0] * 6)
    save_model(log, "d", [1])
    made = estimate_of("logs", "--price", PRICE)
    assert [run["name"] for run in made["runs"]] == ["lab/a", "lab/b", "lab/c"]
    assert made["runs"][0] == estimate_of("logs/a.eval", "--price", PRICE)
    assert made["total"]["cost_usd"]["value"] == pytest.approx(3 * 16 * 5.3)
    assert "lab/d has 1 finished case" in made["notes"][0]
    alike, unlike, _ = (pair["comparison"] for pair in made["pairs"])
    assert (alike["shared_difficulty"]["value"], unlike["shared_difficulty"]["value"]) == (1, 0)
    assert alike["needs"][1]["cases"] < unlike["needs"][1]["cases"] / 2

    text = openrca("estimate", "logs/a.eval", "logs/c.eval", "--price", PRICE)
    assert lines_of(text)["Total"][2] == "$170"
    assert "Shared difficulty" in text.stdout
    assert estimate_of("logs")["total"]["cost_usd"] is None


def test_only_pilots_of_one_set_up_and_task_are_pooled(log):
    save(log, "1")
    save(log, "2")
    assert estimate_of("logs")["pilot_attempts"] == 16
    log.eval.metadata["openrca"]["whole_task"]["by_system"]["Bank"] += 1
    save(log, "3")
    made = estimate_of("logs")
    assert [(run["cases"], run["pilot_attempts"]) for run in made["runs"]] == [(16, 16), (17, 8)]
    assert made["runs"][0]["name"] != made["runs"][1]["name"]
    log.eval.model_base_url = "http://127.0.0.1:8001/v1"
    save(log, "4")
    assert len({run["name"] for run in estimate_of("logs")["runs"]}) == 3


def test_calls_that_the_cache_replayed_are_neither_free_nor_new(generated, tmp_path, monkeypatch):
    def reply(messages, tools, tool_choice, config):
        output = ModelOutput.from_content("mock", "No idea.")
        output.usage = ModelUsage(input_tokens=100 * len(messages[-1].text), output_tokens=900)
        return output

    def pilot(size, folder, **options):
        task = whole_task(data_dir=str(generated), sandbox="local", pilot=size)
        task = task_with(task, setup=without_sandbox(str(generated)))
        return run(task, model, log_dir=folder, **options)

    monkeypatch.setenv("INSPECT_CACHE_DIR", str(tmp_path / "cache"))
    model = get_model("mockllm/model", custom_outputs=reply, memoize=False)
    pilot(4, "cached/first", cache=True)
    second = pilot(6, "cached/second", cache=True)
    assert sum(not sample.model_usage for sample in second.samples) == 4
    pilot(6, "fresh")
    fresh = estimate_of("fresh", "--price", PRICE)
    for logs in ("cached/second", "cached"):
        made = estimate_of(logs, "--price", PRICE)
        assert made["cost_usd"] == pytest.approx(fresh["cost_usd"])
        assert made["pilot_attempts"] == 6

    before = estimate_of(second.location)["sample_seconds"]["value"]
    for sample in second.samples:
        for event in sample.events:
            if event.event == "model" and event.cache == "read":
                assert event.output.time is not None
                event.output.time += 600
    assert estimate(second)["sample_seconds"]["value"] == pytest.approx(before + 16 * 600 * 4 / 6)


@pytest.mark.minio
def test_pilots_in_a_bucket(log, bucket):  # noqa: F811
    save_model(log, "a", [1, 0] * 6)
    save_model(log, "b", [1, 1, 0] * 4)
    folder = bucket.upload("logs", "pilots")
    assert estimate_of(folder) == estimate_of("logs")
    assert estimate_of(f"{folder}/a.eval") == estimate_of("logs/a.eval")
    assert "Cannot read" in refusal("estimate", f"{folder}/missing.eval")
