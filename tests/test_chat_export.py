import json
import sysconfig
from pathlib import Path

import pytest
from inspect_ai import task_with
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import (
    ChatMessageAssistant,
    ContentReasoning,
    ContentText,
    ModelOutput,
    get_model,
)
from openai.types.chat import ChatCompletionMessageParam, ChatCompletionToolParam
from pydantic import TypeAdapter

from openrca_inspect import analyst, bank, detector, grade, market, rca_agent
from testbed.model_server import Said, question_of, results_of
from testbed.support import answer_key, cases_of, command, logs, ls, py, run, scripted
from tests.results_support import openrca, refusal, without_sandbox

MESSAGES = TypeAdapter(list[ChatCompletionMessageParam])
TOOLS = TypeAdapter(list[ChatCompletionToolParam])
LIBRARIES = sysconfig.get_path("purelib").removesuffix("/site-packages")
PLOT = "import matplotlib.pyplot as plt; plt.plot([1, 2]);"


def as_validated(adapter, items):
    """Validation drops unknown keys, and checks an inner list only when it is read."""
    return json.loads(json.dumps(adapter.validate_python(items), default=list))


def exported(log, *words):
    path = log.location.removeprefix("file://")
    done = openrca("export", path, "--format", "chat", "-o", "-", *words)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    for line in lines:
        plain = [
            {key: value for key, value in message.items() if key != "reasoning_content"}
            for message in line["messages"]
        ]
        assert as_validated(MESSAGES, plain) == plain
        assert as_validated(TOOLS, line.get("tools", [])) == line.get("tools", [])
        calls = [
            call["id"] for message in line["messages"] for call in message.get("tool_calls", [])
        ]
        assert calls == [
            message["tool_call_id"] for message in line["messages"] if message["role"] == "tool"
        ]
    return lines, done.stderr


def one_case(data, *steps, task_args=None, **options):
    task = bank(data_dir=str(data), sandbox="local", num_examples=1, **(task_args or {}))
    return run(task, scripted(*steps), **options)


def without_tools(task, data, *steps, **options):
    return run(task_with(task, setup=without_sandbox(str(data))), scripted(*steps), **options)


def roles(line):
    return " ".join(message["role"] for message in line["messages"])


@pytest.mark.slow
def test_a_line_is_what_the_provider_was_sent_with_its_reply_and_reward(generated, model_server):
    key = answer_key(generated, "Bank")
    steps = [py("print('é \u2028' * 500)"), ls("/etc")]

    def script(request):
        done, question = len(results_of(request)), question_of(request)
        if done < len(steps):
            return steps[done]
        return key[question] if question == next(iter(key)) else "I cannot tell."

    model_server.script = script
    arguments = ["-T", f"data_dir={generated}", "-T", "sandbox=local", "--limit", 2]
    command("inspect", "eval", "openrca_inspect/bank", "--model", "openai/gpt-4.1-mini", *arguments)
    (log,) = logs()
    lines, _ = exported(log)
    assert [line["reward"] for line in lines] == [1, 0]
    for line, case in zip(lines, cases_of(generated, "Bank"), strict=False):
        *before, answer = line["messages"]
        sent = [r for r in model_server.requests if question_of(r) == case.question.instruction][-1]
        for message in sent["messages"]:
            for function in (call["function"] for call in message.get("tool_calls", [])):
                # Escapes would teach a model to write them.
                arguments = json.loads(function["arguments"])
                function["arguments"] = json.dumps(arguments, ensure_ascii=False)
        (sample,) = (sample for sample in log.samples if sample.id == case.id)
        shared = json.dumps(sent["messages"]).replace(LIBRARIES, "…")
        shared = shared.replace(sample.store["OpenRCA:data_dir"], "/data/openrca")
        assert before == json.loads(shared)
        assert line["tools"] == sent["tools"]
        assert line["reward"] == grade(answer["content"], case.question.scoring_points).score
        assert line["metadata"]["id"] == case.id
        assert "predicted root cause" not in json.dumps(line)
    assert exported(log, "--min-score", 0.5)[0] == lines[:1]


@pytest.mark.slow
@pytest.mark.parametrize("log_images", [True, False])
def test_figures_follow_the_results_of_their_turn(generated, log_images):
    steps = [py(PLOT), py("1")], "Done."
    log = one_case(generated, *steps, task_args={"toolkit": True}, log_images=log_images)
    ((line,), _) = exported(log)
    assert roles(line) == f"system user assistant tool tool {'user ' * log_images}assistant"
    assert ("data:image/png;base64,iVBOR" in json.dumps(line["messages"][5])) == log_images


def test_reasoning_is_kept_apart_from_the_reply(generated):
    answer = ContentText(text="It is db-1.")
    sealed = ContentReasoning(reasoning="sealed", signature="abc", redacted=True)
    readable = ContentReasoning(reasoning="Not web-1.", signature="abc")
    contents = [[sealed, answer], [readable, answer], "<think>Not web-1.</think>\nIt is db-1."]
    replies = (ModelOutput.from_message(ChatMessageAssistant(content=parts)) for parts in contents)
    task = bank(data_dir=str(generated), sandbox="local", num_examples=3)
    lines, _ = exported(without_tools(task, generated, lambda _: next(replies), max_samples=1))
    plain = {"role": "assistant", "content": "It is db-1."}
    reasoned = plain | {"reasoning_content": "Not web-1."}
    assert [line["messages"][1] for line in lines] == [plain, reasoned, reasoned]


@pytest.mark.slow
def test_claude_s_thinking_is_kept_without_its_signature(generated, model_server):
    model_server.script = lambda request: Said("It is db-1.", reasoning="Not web-1.")
    options = {"base_url": model_server.url.removesuffix("/v1"), "api_key": "scripted"}
    claude = get_model("anthropic/claude-sonnet-4-5", streaming=False, memoize=False, **options)
    task = bank(data_dir=str(generated), sandbox="local", num_examples=1)
    log = run(task_with(task, setup=without_sandbox(str(generated))), claude, max_tokens=4096)
    ((line,), _) = exported(log)
    assert line["messages"][-1]["reasoning_content"] == "Not web-1."


@pytest.mark.usefixtures("instant_kernel")
def test_the_provider_s_error_is_no_message(generated):
    overflow = ModelOutput.from_content("mock", "Too long.", stop_reason="model_length")
    ((line,), _) = exported(one_case(generated, py("1"), overflow))
    assert (roles(line), line["metadata"]["outcome"]) == (
        "system user assistant tool user",
        "context_overflow",
    )


@pytest.mark.usefixtures("instant_kernel")
def test_a_call_without_a_result_is_left_out(generated):
    ((line,), _) = exported(one_case(generated, py("1"), py("2"), task_args={"max_turns": 1}))
    assert roles(line) == "system user assistant tool user"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("solver", "tools"),
    [
        (detector, []),
        (lambda: rca_agent(max_steps=1), []),
        (lambda: analyst(submit=True), ["python", "bash", "list_directory", "submit"]),
    ],
)
def test_each_solver_s_lines_define_its_tools(generated, solver, tools):
    ((line,), _) = exported(one_case(generated, solver=solver(), task_args={"max_turns": 1}))
    assert [tool["function"]["name"] for tool in line.get("tools", [])] == tools
    assert line["messages"][-1]["role"] == "assistant"


def test_what_would_spoil_a_test_is_warned_of(data):
    (data / "generated.json").unlink()

    def warnings(**arguments):
        task = market(cloudbed=1, data_dir=str(data), sandbox="local", num_examples=1, **arguments)
        return exported(without_tools(task, data))[1]

    assert "Warning: this includes 1 test case: market-1-000" in warnings()
    assert "test" not in warnings(split="train")
    assert "telemetry=system" in warnings(split="train", telemetry="system")


def test_nothing_is_replaced_or_half_written(generated):
    task = bank(data_dir=str(generated), sandbox="local", num_examples=1)
    log = without_tools(task, generated, epochs=2)
    chat = ("export", log.location, "--format", "chat")
    assert "The best scores 0" in refusal(*chat, "--min-score", 1)
    assert "needs --format chat" in refusal("export", log.location, "--min-score", 1)
    assert "one of the inputs" in refusal(*chat, "-o", log.location, "--force")
    assert not Path("chat.jsonl").exists()
    assert openrca(*chat).stdout == "Wrote 2 of 2 trajectories to chat.jsonl\n"
    assert "--force" in refusal(*chat)
    whole = Path("chat.jsonl").read_bytes()

    unscored = read_eval_log(log.location)
    unscored.samples[1].scores = None
    write_eval_log(unscored, "unscored.eval")
    assert "Score the log first" in refusal("export", "unscored.eval", *chat[2:], "--force")
    assert Path("chat.jsonl").read_bytes() == whole
