import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from inspect_ai.model import ModelInfo, ModelUsage, get_model, set_model_info

from openrca_inspect import OpenRCAError, analyst, grade
from openrca_inspect.agents.compaction import read_threshold
from openrca_inspect.agents.submission import find_problems
from openrca_inspect.cases.criteria import ELEMENTS, TASK_ELEMENTS, WORDING
from openrca_inspect.scoring.answers import KEYS, write_answer
from openrca_inspect.systems.description import select_systems
from testbed.model_server import OVERFLOW, results_of
from testbed.support import (
    ROOT,
    cases_of,
    command,
    logs,
    py,
    results,
    right_answer,
    score_of,
)
from tests.agent_support import first_answer, first_sample, in_turn, stopped

pytestmark = pytest.mark.usefixtures("instant_kernel")

BANK = select_systems("bank")[0].description
GOOD = {"time": "2021-03-04 14:57:00", "component": "Mysql02", "reason": "high memory usage"}
LONG = py("print('x' * 13_000)")
NOTES_REQUEST = "about to be replaced by notes"


@pytest.fixture
def answer(generated):
    return first_answer(generated)


@pytest.fixture(autouse=True)
def _no_tokenizer(monkeypatch):
    def count_tokens(*_):
        raise AssertionError("Counting tokens downloads a tokenizer.")

    monkeypatch.setattr("inspect_ai.model.Model.count_tokens", count_tokens)


def submit(answer):
    return "submit", {"answer": answer}


def test_both_options_are_off_by_default(generated):
    model = in_turn(*[LONG] * 3, "Mysql02, I think.")
    sample = first_sample(generated, None, model)
    calls = [event for event in sample.events if event.event == "model"]
    assert {tool.name for tool in calls[-1].tools} == {"python", "bash", "list_directory"}
    assert "submit" not in sample.messages[0].text
    assert [message.text for message in model.heard[-1]] == [
        message.text for message in sample.messages[:-1]
    ]


@pytest.mark.parametrize(
    ("given", "threshold"),
    [(False, None), (None, None), ("False", None), (True, 0.8), (0.5, 0.5), ("1e5", 100_000)],
)
def test_compaction_is_read_from_yaml(given, threshold):
    assert read_threshold(given) == threshold


@pytest.mark.parametrize(
    "arguments",
    [{"compaction": value} for value in (1, 80, -0.5, "summary", "nan", "inf", ["100", "000"])]
    + [{"submit": value} for value in ("maybe", 2)],
)
def test_a_bad_option_is_refused(arguments):
    with pytest.raises(OpenRCAError, match=f"{next(iter(arguments))} must be true"):
        analyst(**arguments)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Mysql02", "states 1 failure, and 0 could be read"),
        (write_answer([GOOD, GOOD]), "more than 1 could be read"),
        (write_answer([GOOD]) + " {}", "more than 1 could be read"),
        (write_answer([GOOD]).replace('"', "'"), "0 could be read"),
        (
            json.dumps({KEYS[element]: GOOD[element] for element in ELEMENTS} | {"why": "x"}),
            "was read as",
        ),
        (write_answer([GOOD | {"time": "2021-03-04T14:57:00"}]), "Write it as YYYY-MM-DD"),
        (write_answer([GOOD | {"time": "2021-02-30 14:57:00"}]), "Write it as YYYY-MM-DD"),
        (write_answer([GOOD | {"component": "mysql02"}]), "Spelt alike: Mysql02, Mysql01."),
        (write_answer([GOOD | {"component": "\ud800" * 10**5}]), "not a candidate"),
        (write_answer([GOOD | {"reason": "Mysql02"}]), "not a candidate"),
        (write_answer([GOOD | {"reason": ""}]), '"root cause reason" is missing'),
    ],
    ids=range(11),
)
def test_submit_names_the_problem(text, problem):
    found = find_problems(text, BANK, 1, list(ELEMENTS))
    assert problem in found[0]
    assert len(found[0]) < 500


def test_submit_ignores_what_the_scorer_ignores():
    text = write_answer([GOOD | {"time": "unknown", "component": "?"}])
    assert find_problems(text, BANK, 1, ["reason"]) == []


@given(
    st.permutations([KEYS[element] for element in ELEMENTS] + ["note"]),
    st.integers(1, 4),
    st.sampled_from([None, 2]),
    st.sampled_from(["{}", "{{}} {}", "{0} {0}", "```json\n{}\n```", "[{}]"]),
    st.sampled_from(list(TASK_ELEMENTS.values())),
)
def test_right_values_are_accepted_just_when_they_score(keys, count, indent, frame, asked):
    values = {KEYS[element]: GOOD[element] for element in ELEMENTS} | {"note": "x"}
    text = frame.format(json.dumps({"1": {k: values[k] for k in keys[:count]}}, indent=indent))
    points = "\n".join(f"The only {WORDING[element]} {GOOD[element]}" for element in asked)
    assert (not find_problems(text, BANK, 1, list(asked))) == (grade(text, points).score == 1)


@pytest.mark.reference
def test_submit_accepts_the_right_answer_to_every_real_question(reference):
    cases = cases_of(reference / "dataset")
    refused = [
        case.id
        for case in cases
        if find_problems(
            right_answer(case.question.scoring_points),
            case.system.description,
            case.question.failures,
            list(TASK_ELEMENTS[case.question.task_index]),
        )
    ]
    assert (len(cases), refused) == (335, [])


def test_the_model_corrects_its_submission_and_only_that_is_scored(generated, answer):
    def with_prose(_):
        output = stopped("tool_calls", f"My draft was {answer} {{}}")
        call = output.for_tool_call("mock", *submit(answer)).message.tool_calls
        output.message.tool_calls = call
        return output

    model = in_turn(submit(answer * 2), submit({"1": {}}), answer.replace('"', "'"), with_prose)
    sample = first_sample(generated, analyst(submit=True), model)
    twice, not_text, taken = results(sample)
    assert "more than" in twice
    assert not_text.startswith("refused: ")
    assert "0 could be read" in model.heard[-1][-1].text
    assert "`submit` tool" in sample.messages[0].text
    assert (taken, sample.output.completion) == (answer, answer)
    assert score_of(sample).value["strict"] == 1


def test_a_wrong_answer_is_taken_like_a_right_one(generated):
    question = cases_of(generated, "bank")[0].question
    labels = {criterion.label for criterion in question.criteria}
    wrong = {
        "time": "1999-01-01 00:00:00",
        "component": next(pod for pod in BANK.components["pod"] if pod not in labels),
        "reason": next(reason.name for reason in BANK.reasons if reason.name not in labels),
    }
    text = write_answer([wrong] * question.failures)
    sample = first_sample(generated, analyst(submit=True), in_turn(submit(text)))
    assert (results(sample), score_of(sample).metadata["outcome"]) == ([text], "wrong")


@pytest.mark.parametrize(
    ("replies", "outcome", "forced"),
    [
        (["?", "right"], "correct", False),
        ([submit("?"), "?", "right"], "correct", True),
        ([stopped("content_filter", "No.")], "refusal", False),
    ],
)
def test_a_case_with_submit_can_end_without_it(generated, answer, replies, outcome, forced):
    model = in_turn(*(answer if reply == "right" else reply for reply in replies))
    score = score_of(first_sample(generated, analyst(submit=True), model, {"max_turns": 2}))
    assert (score.metadata["outcome"], score.metadata["forced_answer"]) == (outcome, forced)


def is_asked_for_notes(messages):
    return NOTES_REQUEST in messages[-1].text


def test_notes_replace_old_turns_and_cost_no_turn(generated, answer):
    notes = iter(["First notes.", "", "", "Third notes.", "Fourth notes."])
    turns = iter([[py("kept = 42"), LONG, LONG], *[[LONG, LONG]] * 3, py("kept"), answer])

    def reply(messages):
        return next(notes if is_asked_for_notes(messages) else turns)

    model = in_turn(*[reply] * 20)
    sample = first_sample(generated, analyst(compaction=8000), model, {"max_turns": 5})
    sent = [messages for messages in model.heard if not is_asked_for_notes(messages)]
    assert len(sent) == 6
    for system, question, *rest in sent[2:5]:
        assert (system.text, question.text[: len(sample.input)]) == (sent[0][0].text, sample.input)
        assert [message.role for message in rest[:2]] == ["assistant", "tool"]
        assert sum("x" * 13_000 in message.text for message in rest) == 2
    carried = [messages[1].text.rpartition("\n")[2] for messages in sent[2:5]]
    assert carried == ["First notes.", "First notes.", "Third notes."]
    assert results(sample)[1:] == ["x" * 13_000] * 8 + ["42"]
    assert score_of(sample).value["strict"] == 1
    assert score_of(sample).metadata["forced_answer"]


def test_reported_usage_triggers_compaction_at_a_share_of_the_window(generated, answer):
    set_model_info("mockllm/small", ModelInfo(context_length=20_000))
    cached, asked = iter([0, 9_000, 10_000, 0, 0]), []

    def reply(messages, *_):
        asked.append(is_asked_for_notes(messages))
        output = stopped("stop", answer)
        output = output.for_tool_call("mock", *py("1")) if len(asked) < 4 else output
        output.usage = ModelUsage(input_tokens=1, input_tokens_cache_read=next(cached))
        return output

    model = get_model("mockllm/small", custom_outputs=reply, memoize=False)
    sample = first_sample(generated, analyst(compaction=0.5), model)
    assert asked == [False, False, False, True, False]
    assert score_of(sample).value["strict"] == 1


def test_an_overflow_that_compaction_cannot_cure_is_a_score(generated):
    model = in_turn(LONG, LONG, *[stopped("model_length")] * 6)
    sample = first_sample(generated, analyst(compaction=True), model)
    assert len(model.heard) == 8
    assert score_of(sample).metadata["outcome"] == "context_overflow"


def test_both_options_with_a_served_model_whose_window_is_small(model_server, generated, answer):
    turns = iter([LONG, LONG, submit("Mysql02"), submit(answer)])

    def script(request):
        if sum(map(len, results_of(request))) > 20_000:
            return OVERFLOW
        return "My notes." if NOTES_REQUEST in request["messages"][-1]["content"] else next(turns)

    model_server.script = script
    model = get_model("openai/gpt-4.1-mini", memoize=False)
    sample = first_sample(generated, analyst(compaction=True, submit=True), model, {"max_turns": 4})
    assert model_server.requests[-1]["messages"][1]["content"].endswith("My notes.")
    assert score_of(sample).value["strict"] == 1
    assert not score_of(sample).metadata["forced_answer"]


@pytest.mark.slow
def test_the_documented_agent_runs(model_server, generated, answer, tmp_path):
    page = (ROOT / "docs" / "agents.md").read_text("utf-8").partition("## Bring your own agent")[2]
    code = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    (tmp_path / "my_agent.py").write_text(code, encoding="utf-8")
    turns = iter([("think", {"thought": "Metrics first."}), py("6 * 7"), submit(answer)])
    model_server.script = lambda _: next(turns)

    flags = re.search(r"--solver .*", page.partition("```sh")[2])[0].split()
    command(
        *("inspect", "eval", "openrca_inspect/bank", "--model", "openai/gpt-4.1-mini", *flags),
        *("-T", f"data_dir={generated}", "-T", "sandbox=local", "--limit", "1"),
    )
    (sample,) = logs()[0].samples
    assert results(sample)[1] == "42"
    prompts = "".join(message.text for message in sample.messages if message.role == "system")
    assert "Tomcat01" in prompts
    assert score_of(sample).value["strict"] == 1
