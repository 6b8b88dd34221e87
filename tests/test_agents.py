import math

import anyio
import pytest
from inspect_ai.agent import as_solver, react
from inspect_ai.model import ModelOutput
from inspect_ai.solver import generate

from openrca_inspect import analyst, bank, openrca, telemetry_tools
from testbed.support import (
    answer_key,
    cases_of,
    command,
    logs,
    metrics_of,
    py,
    results,
    right_answer,
    run,
    score_of,
    scripted,
)

pytestmark = pytest.mark.usefixtures("instant_kernel")


@pytest.fixture
def local(generated):
    return {"data_dir": str(generated), "sandbox": "local"}


@pytest.fixture
def answer(generated):
    return right_answer(cases_of(generated, "bank")[0].question.scoring_points)


def first_case(local, *steps, task=None, **options):
    log = run(bank(num_examples=1, **local | (task or {})), scripted(*steps), **options)
    assert log.status == "success", log.error
    return log.samples[0]


@pytest.mark.real_kernel
def test_the_final_message_is_the_answer(local, answer):
    score = score_of(first_case(local, py("1"), answer, task={"max_turns": 2}))
    assert score.value == {"score": 1, "strict": 1, "tolerant_score": 1, "tolerant_strict": 1}
    assert (score.metadata["outcome"], score.metadata["forced_answer"]) == ("correct", False)
    assert "- passed: " in score.explanation


@pytest.mark.parametrize("solver", [None, as_solver(analyst())], ids=["default", "named"])
def test_the_answer_is_asked_for_once_when_turns_run_out(local, answer, solver):
    sample = first_case(local, py("1"), py("2"), answer, task={"max_turns": 2}, solver=solver)
    assert results(sample) == ["1", "2"]
    assert "final answer now" in sample.messages[-2].text
    calls = [event for event in sample.events if event.event == "model"]
    assert [call.tool_choice for call in calls] == ["auto", "auto", "none"]
    assert score_of(sample).value["score"] == 1
    assert score_of(sample).metadata["forced_answer"]


@pytest.mark.parametrize(
    ("steps", "options", "outcome"),
    [
        (["It is hard to say."], {}, "no_answer"),
        ([py("1")] * 9, {"task": {"max_turns": 1}}, "limit"),
        ([py("1")] * 9, {"token_limit": 200}, "limit"),
        ([py("1")] * 9, {"message_limit": 4}, "limit"),
        ([ModelOutput.from_content("m", "{}", "model_length")], {}, "context_overflow"),
        ([ModelOutput.from_content("m", "No.", "content_filter")], {}, "refusal"),
    ],
)
def test_the_models_own_failures_are_scores_with_a_cause(local, steps, options, outcome):
    sample = first_case(local, *steps, **options)
    assert sample.error is None
    assert set(score_of(sample).value.values()) == {0}
    assert score_of(sample).metadata["outcome"] == outcome


def test_a_score_says_when_format_cost_points(local, answer):
    score = score_of(first_case(local, answer.replace('"', "'")))
    assert score.value == {"score": 0, "strict": 0, "tolerant_score": 1, "tolerant_strict": 1}
    assert (score.metadata["outcome"], score.reason) == ("format", "invalid_response_format")
    assert "Tolerant reading, score 1" in score.explanation


def test_a_limit_that_ends_prepare_case_is_an_error_and_no_score(local, monkeypatch):
    monkeypatch.setattr(
        "openrca_inspect.backends.local.Local.connect", lambda *_: anyio.sleep_forever()
    )
    (sample,) = run(bank(num_examples=1, **local), time_limit=1).samples
    assert "never saw the question" in sample.error.message
    assert not sample.scores


def test_other_solvers_get_the_same_prompt_tools_and_scorer(local, answer):
    prompt = first_case(local, answer).messages[0].text
    own_agent = as_solver(react(prompt=None, tools=telemetry_tools(), submit=False))
    for solver in (generate(), own_agent):
        sample = first_case(local, py("6 * 7"), answer, solver=solver)
        assert (sample.messages[0].text, results(sample)) == (prompt, ["42"])
        assert score_of(sample).value["strict"] == 1


@pytest.mark.slow
def test_metrics_are_right_over_epochs_and_after_rescoring(local, generated):
    key, asked = answer_key(generated, "bank,telecom"), []

    def right_in_bank_and_every_other_time(messages):
        asked.append(messages[1].text)
        is_right = "banking" in messages[0].text or asked.count(asked[-1]) % 2
        return key[asked[-1]] if is_right else "No idea."

    task = openrca(systems="bank,telecom", telemetry="none", **local)
    log = run(task, scripted(right_in_bank_and_every_other_time), epochs=2)
    cases = cases_of(generated, "bank,telecom")
    value = {case.id: 1 if case.system.name == "Bank" else 0.5 for case in cases}
    residual = dict.fromkeys((case.window for case in cases), 0)
    for case in cases:
        residual[case.window] += value[case.id] - 0.75
    windows = len(residual)
    stderr = math.sqrt(sum(r**2 for r in residual.values()) * windows / (windows - 1)) / 8
    expected = {"accuracy": 0.75, "stderr": stderr, "Bank": 1, "Telecom": 0.5}
    for difficulty in {case.question.difficulty for case in cases}:
        alike = [value[case.id] for case in cases if case.question.difficulty == difficulty]
        expected[difficulty] = sum(alike) / len(alike)
    assert metrics_of(log)["strict"] == pytest.approx(expected)
    assert metrics_of(log)["score"] == pytest.approx({"mean": 0.75, "stderr": stderr})
    assert (log.results.headline.score, log.results.headline.metric) == ("strict", "accuracy")

    for scorer, action in (("openrca_score", "overwrite"), ("openrca_case", "append")):
        command(
            *("inspect", "score", log.location, "--scorer", f"openrca_inspect/{scorer}"),
            *("--action", action, "--overwrite"),
        )
    (rescored,) = logs()
    assert metrics_of(rescored) == metrics_of(log)
    assert list(map(score_of, rescored.samples)) == list(map(score_of, log.samples))
