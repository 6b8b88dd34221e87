import json
from inspect import signature

import pytest
from hypothesis import given
from hypothesis import strategies as st

from openrca_inspect import OpenRCAError
from openrca_inspect.agents.rca_agent import DEFAULT_MAX_TURNS, rca_agent
from openrca_inspect.agents.replies import (
    MalformedStep,
    Step,
    read_code,
    read_final_answer,
    read_step,
)
from openrca_inspect.backends.interface import SandboxFault
from openrca_inspect.tasks import bank
from testbed.model_server import OVERFLOW
from testbed.support import answer_key, command, logs, metrics_of, py, score_of
from tests.agent_support import cell, first_answer, first_sample, in_turn, step, stopped

pytestmark = pytest.mark.usefixtures("instant_kernel")

DONE = step("It is clear.", completed=True)


@pytest.fixture
def answer(generated):
    return first_answer(generated)


@pytest.fixture
def diagnose(generated):
    def diagnose(controller, executor=None, task=None, solver=None, **options):
        roles = {"executor": executor} if executor else None
        solver = solver or rca_agent()
        return first_sample(generated, solver, controller, task, model_roles=roles, **options)

    return diagnose


def reports(sample):
    return [message.text for message in sample.messages if message.role == "user"][1:]


def cells_run(sample):
    return [event.arguments["code"] for event in sample.events if event.event == "tool"]


def assert_any_provider_takes(inputs):
    for system, *turns in inputs:
        assert system.role == "system"
        assert [message.role for message in turns] == ["user", "assistant"] * (len(turns) // 2) + [
            "user"
        ]
        assert all(
            message.text.strip() and not getattr(message, "tool_calls", None) for message in turns
        )


@pytest.mark.parametrize(
    "reply",
    [
        step("Look."),
        f"```json\n{step('Look.')}\n```",
        f'Of {{a, b}} and {{"a": 1}}, I choose:\r\n~~~JSON\r\n{step("Look.")}',
        f"{step('Look.')}\n{step('Then this.')}",
        '{"Completed": "False", "Instruction": "Look.", "analysis": "raw\nline {"}',
        f'{{"step": {step("Look.")}}}',
    ],
)
def test_a_step_is_read_whatever_is_around_it(reply):
    assert read_step(reply) == Step(False, "Look.")


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        (" \n", "empty"),
        ("Let me look.", "no JSON"),
        (step("Look.")[:-3], "not valid"),
        ('{"a":' * 100_000, "not valid"),
        ('{"instruction": "Look."}', '"completed" must'),
        (step("Look.", "perhaps"), '"completed" must'),
        (step(""), '"instruction" must'),
        (step(["a", "b"]), '"instruction" must'),
    ],
    ids=range(8),
)
def test_a_malformed_step_is_explained(reply, problem):
    with pytest.raises(MalformedStep, match=problem):
        read_step(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "```python\nif a:\n    b\n```",
        "Here:\r\n``` Python3 \r\nif a:\r\n    b\r\n```\r\nDone.",
        "Here: ```py\nif a:\n    b``` ",
        "~~~ipython\nif a:\n    b\n~~~",
        "````\nif a:\n    b\n````\nIt prints:\n```\n1\n```",
        "1. Run:\n   ```python\n   if a:\n       b\n   ```",
        "```text\nplan\n```\n```python\nif a:\n    b",
        "Here is the ```python block:\n```python\nif a:\n    b\n```",
        "if a:\n    b\n",
    ],
)
def test_code_is_read_from_any_fence(reply):
    assert read_code(reply) == "if a:\n    b"


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("```python a = 1```", "a = 1"),
        (f"{cell('a = 1')}\nand\n{cell('a')}", "a = 1\n\na"),
        (cell("print('```', '~~~')"), "print('```', '~~~')"),
        ("```python\na = 1\n```python\na\n```", "a = 1\n\na"),
        ("```bash\nls\n```", ""),
        (cell(""), ""),
    ],
)
def test_only_python_is_taken_for_code(reply, code):
    assert read_code(reply) == code


@given(
    st.lists(st.sampled_from([*'{}":,\n `~', "```", "python", '"completed"', "true", "\\ud800"]))
)
def test_no_reply_breaks_a_reader(pieces):
    reply = "".join(pieces)
    assert len(read_code(reply)) <= len(reply)
    assert read_final_answer(reply) in reply
    try:
        assert read_step(reply).completed
    except MalformedStep as problem:
        assert str(problem)


@pytest.mark.real_kernel
def test_the_two_conversations_are_separate_and_share_a_kernel(diagnose, answer):
    final = f"Of the set {{}} of suspects, one is left.\n```json\n{answer}\n```\nThat is all."
    controller = in_turn(step("Set x."), step("Show x."), step("Found.", "True"), final)
    executor = in_turn(cell("x = 6"), "It is set.", cell("x * 7"), "It is the product.")
    sample = diagnose(controller, executor)

    assert cells_run(sample) == ["x = 6", "x * 7"]
    assert "It is the product." in reports(sample)[1]
    assert "```text\n42\n```" in reports(sample)[1]
    assert all(part in reports(sample)[2] for part in (sample.input, "Tomcat01", "high CPU usage"))
    assert (sample.output.completion, sample.messages[-1].text) == (answer, final)
    assert score_of(sample).value["strict"] == 1
    assert not score_of(sample).metadata["forced_answer"]

    seen_by_controller, seen_by_executor = (
        "\n".join(message.text for message in model.heard[-1]) for model in (controller, executor)
    )
    assert "x * 7" not in seen_by_controller
    assert "A method that works" in controller.heard[0][0].text
    assert "root cause occurrence datetime" not in controller.heard[0][0].text
    assert all(part in seen_by_executor for part in ("metric_container", "Set x.", "It is set."))
    assert not any(part in seen_by_executor for part in (sample.input, "So far.", "A method"))
    calls = [event for event in sample.events if event.event == "model"]
    assert [call.role for call in calls[:4]] == [None, "executor", "executor", None]
    assert not any(call.tools for call in calls)
    spans = [event.name for event in sample.events if event.event == "span_begin"]
    assert {"step 1", "step 3", "executor, step 2", "answer"} <= set(spans)


@pytest.mark.slow
@pytest.mark.real_kernel
def test_bad_replies_cost_a_step_or_a_try_and_never_the_case(diagnose, answer):
    controller = in_turn(
        *("", "Let me think.", stopped("content_filter", "No."), py("1"), " "),
        *(step(name) for name in ("Retry.", "Fail.", "Chat.", "Die.", "Flood.", "Log.")),
        *(DONE, "", answer),
    )
    executor = in_turn(
        *(cell("1 / 0"), cell("'mended'"), ""),
        *("", cell("def broken(:")),
        *(stopped("max_tokens", "```python\nhalf = 1"), "I would rather not do that."),
        *(cell("os._exit(3)"), cell("import time; time.sleep(60)")),
        *(cell("print('x' * 10**7)"), stopped("content_filter", "Blocked.")),
        *(cell("print('ZeroDivisionError: in a log')"), "One error."),
    )
    sample = diagnose(controller, executor, {"cell_timeout": 1})

    *malformed, retry, fail, chat, die, flood, log, _, again = reports(sample)
    assert ["is not a step" in report for report in malformed] == [True] * 5
    assert "ZeroDivisionError" in executor.heard[1][-1].text
    assert "summary: (none)" in retry
    assert "mended" in retry
    for report, cause in ((fail, "SyntaxError"), (chat, "SyntaxError"), (die, "interrupted")):
        assert "could not do that" in report
        assert cause in report
    assert "half = 1" not in cells_run(sample)
    assert len(flood) < 16_000
    assert "Blocked." not in flood
    assert "One error." in log
    assert "holds no answer" in again
    assert score_of(sample).value["strict"] == 1
    assert_any_provider_takes(controller.heard + executor.heard)


@pytest.mark.parametrize(
    ("max_steps", "max_turns", "steps", "advice"),
    [
        (25, DEFAULT_MAX_TURNS, 25, None),
        (25, 0, 0, None),
        (25, 40, 25, "Add -S max_steps=40"),
        ("3", 2, 2, "Add -T max_turns=3"),
    ],
)
def test_the_lower_limit_ends_the_steps(diagnose, answer, max_steps, max_turns, steps, advice):
    assert signature(bank).parameters["max_turns"].default == DEFAULT_MAX_TURNS
    model = in_turn(*["Hmm."] * steps, answer)
    sample = diagnose(model, task={"max_turns": max_turns}, solver=rca_agent(max_steps))
    assert f"at most {steps} steps" in sample.messages[0].text
    assert (len(model.heard), score_of(sample).value["strict"]) == (steps + 1, 1)
    assert score_of(sample).metadata["forced_answer"]
    warnings = [event.message.message for event in sample.events if event.event == "logger"]
    assert [advice in warning for warning in warnings if "rca_agent" in warning] == [True] * bool(
        advice
    )


@pytest.mark.parametrize("given", [-1, 2.5, True, None, "many", ["1", "000"]])
def test_a_bad_step_limit_is_refused(given):
    with pytest.raises(OpenRCAError, match="max_steps must be a whole number"):
        rca_agent(given)


@pytest.mark.parametrize("limit", [{"token_limit": 250}, {"message_limit": 4}])
def test_no_step_or_report_is_scored_when_a_limit_ends_the_sample(diagnose, answer, limit):
    draft = f"{step('Check.')}\n{answer}"
    sample = diagnose(in_turn(draft, cell(f"print({answer!r})"), answer, draft, draft), **limit)
    assert sample.error is None
    assert set(score_of(sample).value.values()) == {0}
    assert score_of(sample).metadata["outcome"] == "limit"


@pytest.mark.parametrize(
    ("replies", "outcome"),
    [
        ([stopped("model_length")], "context_overflow"),
        ([DONE, *[stopped("model_length")] * 2], "context_overflow"),
        ([DONE, *[stopped("content_filter", "No.")] * 2], "refusal"),
        ([DONE, "Hmm.", "No idea."], "no_answer"),
    ],
)
def test_a_case_without_an_answer_has_its_cause(diagnose, replies, outcome):
    assert score_of(diagnose(in_turn(*replies))).metadata["outcome"] == outcome


def test_a_misspelt_answer_gets_no_second_chance(diagnose, answer):
    sample = diagnose(in_turn(DONE, answer.replace('"', "'"), answer))
    assert score_of(sample).metadata["outcome"] == "format"


def test_a_full_context_is_shortened_and_the_case_goes_on(diagnose, answer):
    full, long = stopped("model_length"), cell("print('x' * 9000)")
    controller = in_turn(step("A."), step("B."), full, step("C."), DONE, full, answer)
    executor = in_turn(long, "First.", long, full, full, "Second.", full, full)
    sample = diagnose(controller, executor)

    def lengths(messages):
        return [len(message.text) > 9000 for message in messages if "xxx" in message.text]

    assert [lengths(sent) for sent in controller.heard[2:4]] == [[True, True], [False, True]]
    assert [lengths(sent) for sent in executor.heard[4:6]] == [[False, True], [False, False]]
    assert "First." in controller.heard[-1][3].text
    assert "Tomcat01" in controller.heard[-1][-1].text
    assert lengths(sample.messages) == [True, True]
    assert "ran out of context" in reports(sample)[2]
    assert score_of(sample).value["strict"] == 1
    assert_any_provider_takes(controller.heard + executor.heard)


def test_a_result_is_passed_on_when_there_is_no_room_for_its_summary(diagnose, answer):
    executor = in_turn(cell("6 * 7"), stopped("model_length"), cell("1"), "One.")
    sample = diagnose(in_turn(step("A."), step("B."), DONE, answer), executor)
    assert all(part in reports(sample)[0] for part in ("42", "has forgotten"))
    assert [message.role for message in executor.heard[2]] == ["system", "user"]


def test_a_users_prompt_briefs_the_controller(diagnose, answer, tmp_path):
    file = tmp_path / "prompt.md"
    file.write_text("Be terse on {{system}}.\n{{answer_format}}", encoding="utf-8")
    model = in_turn(step("A."), cell("1"), "One.", DONE, answer)
    sample = diagnose(model, task={"system_prompt": str(file)})
    assert model.heard[0][0].text.startswith("Be terse on Bank.\n\n# How you work")
    assert "Be terse" not in model.heard[1][0].text
    assert score_of(sample).value["strict"] == 1


@pytest.mark.slow
@pytest.mark.real_kernel
def test_the_toolkit_is_described_and_its_plots_are_left_out(diagnose, answer):
    plot = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show(); callable(load)"
    model = in_turn(step("A."), cell(plot), "Drawn.", DONE, answer)
    sample = diagnose(model, task={"toolkit": True, "telemetry": "day"})
    assert all(part in model.heard[1][0].text for part in ("load(", "Plots cannot be shown"))
    assert "True" in reports(sample)[0]
    assert "data:image" not in sample.model_dump_json()


def test_a_broken_sandbox_is_an_error_and_no_score(diagnose, monkeypatch):
    async def broken(*_):
        raise SandboxFault("The sandbox stopped answering")

    monkeypatch.setattr("openrca_inspect.backends.tools.call_kernel", broken)
    sample = diagnose(in_turn(step("A."), cell("1")), retry_on_error=0)
    assert "stopped answering" in sample.error.message
    assert not sample.scores


@pytest.mark.docker
def test_cases_complete_in_docker_with_two_served_models(model_server, generated):
    key = answer_key(generated)
    count = "n = len(pd.read_csv(next(Path(DATA_DIR).rglob('metric_app.csv'))))\nn > 0"
    steps = [None, '{"analysis": "cut', f"Next:\n```JSON\n{step('Count.')}", step("Flood."), DONE]
    cells = [f"~~~py\n{count}\n~~~", f"Sorry. ```\nfrom pathlib import Path\n{count}```", None]
    cells += [cell("print('y' * 10**6 * (n > 0))"), "Many."]

    def script(request):
        messages = request["messages"]
        turn = sum(message["role"] == "assistant" for message in messages)
        if request["model"] == "gpt-4.1-nano":
            return cells[turn]
        if "y" * 2000 in json.dumps(messages):
            return OVERFLOW
        return steps[turn] if turn < len(steps) else f"```json\n{key[messages[1]['content']]}\n```"

    model_server.script = script
    command(
        *("inspect", "eval", "openrca_inspect/openrca", "--solver", "openrca_inspect/rca_agent"),
        *("--model", "openai/gpt-4.1-mini", "--model-role", "executor=openai/gpt-4.1-nano"),
        *("-T", f"data_dir={generated}", "-S", "max_steps=6"),
        *("--sample-id", "bank-000,telecom-001"),
    )
    (log,) = logs()
    assert (log.status, log.results.completed_samples) == ("success", 2)
    assert metrics_of(log)["strict"]["accuracy"] == 1
    assert set(log.stats.model_usage) == {"openai/gpt-4.1-mini", "openai/gpt-4.1-nano"}
    for sample in log.samples:
        empty, cut, counted, flooded, _ = reports(sample)
        assert ("it is empty" in empty, "not valid" in cut) == (True, True)
        assert "```text\nTrue\n```" in counted
        assert "Only its start and end are shown" in flooded
    assert all(message["content"] for sent in model_server.requests for message in sent["messages"])
