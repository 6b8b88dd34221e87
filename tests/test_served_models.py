"""What model servers send, through the real clients. The sandbox is left out, for speed."""

import json
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from inspect_ai import Task
from inspect_ai.agent import as_solver, react
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessageSystem,
    ContentImage,
    ContentText,
    GenerateConfig,
    ModelOutput,
    get_model,
)
from inspect_ai.solver import solver

from openrca_inspect import analyst, grade, openrca_score, rca_agent
from openrca_inspect.agents.served.refusals import is_overflow
from openrca_inspect.agents.served.stalls import stall_in
from openrca_inspect.sample_store import OpenRCA
from openrca_inspect.scoring.answers import write_answer
from openrca_inspect.scoring.reasoning import split_reasoning
from testbed.model_server import NO_CHOICES, Raw, Said, question_of, refusal
from testbed.support import py, run, score_of
from tests.agent_support import cell, step

POINTS = "The only predicted root cause component is Redis01\n"
RIGHT, WRONG = (write_answer([{"component": name}]) for name in ("Redis01", "Redis02"))
DONE = step("", completed=True)
CALL_AS_TEXT = '<tool_call>{"name": "python", "arguments": {"code": "seen = {}"}}</tool_call>'
PIXEL = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgAB"
    "SK+kcQAAAABJRU5ErkJggg=="
)
OPENAI, SELF_HOSTED, OPENROUTER = "openai/gpt-4.1-mini", "openai-api/own/qwen", "openrouter/a/qwen"
CLAUDE = "anthropic/claude-sonnet-4-5"
BEDROCK = "bedrock/anthropic.claude-sonnet-4-5-20250929-v1:0"
NOVA = "bedrock/amazon.nova-pro-v1:0"


def _clients(*others):
    return [SELF_HOSTED, *(pytest.param(name, marks=pytest.mark.slow) for name in others)]


VLLM = "This model's maximum context length is 4096 tokens. However, you requested 5000 tokens."
SGLANG = "The input (5000 tokens) is longer than the model's context length (4096 tokens)."
LLAMA_CPP = "request (5000 tokens) exceeds the available context size (4096 tokens), try more"


@solver
def _without_a_sandbox(max_turns):
    async def solve(state, generate):
        sample = state.store_as(OpenRCA)
        sample.system, sample.failures, sample.asked = "Bank", 1, ["component"]
        sample.max_turns, sample.telemetry = max_turns, "system"
        state.messages.insert(0, ChatMessageSystem(content="Find the cause."))
        return state

    return solve


@pytest.fixture
def play(model_server, monkeypatch):
    """Run one sample per script. A script's last step repeats."""

    async def call_kernel(tool, text):
        if text == "plot":
            return [ContentText(text="drawn"), ContentImage(image=PIXEL)]
        return f"ran {text}"

    monkeypatch.setattr("openrca_inspect.backends.tools.call_kernel", call_kernel)
    monkeypatch.setattr("openrca_inspect.agents.served.model.RETRY_SECONDS", (0, 0))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "scripted")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")

    def play(name, agent, scripts, max_turns=4, **config):
        heard = defaultdict(list)

        def script(request):
            case = question_of(request).split("#")[1]
            heard[case].append(request)
            reply = scripts[case][min(len(heard[case]), len(scripts[case])) - 1]
            return reply(request) if callable(reply) else reply

        model_server.script = script
        options = {"base_url": model_server.url, "api_key": "scripted"}
        if name in {CLAUDE, BEDROCK, NOVA}:
            options = {"base_url": model_server.url.removesuffix("/v1"), "streaming": False}
            options |= {"api_key": "scripted"} if name == CLAUDE else {}
        model = get_model(
            name, config=GenerateConfig(max_tokens=4096, **config), memoize=False, **options
        )
        labels = {"system": "Bank", "difficulty": "easy", "window": "one"}
        task = Task(
            [Sample(f"#{case}#", target=POINTS, id=case, metadata=labels) for case in scripts],
            setup=_without_a_sandbox(max_turns),
            solver=as_solver(agent),
            scorer=openrca_score(),
        )
        samples = {sample.id: sample for sample in run(task, model, fail_on_error=False).samples}
        assert model_server.invalid == []
        return samples, heard

    return play


def outcomes(samples):
    return {
        case: "error" if sample.error else score_of(sample).metadata["outcome"]
        for case, sample in samples.items()
    }


def events(sample):
    return score_of(sample).metadata["model_events"]


def warnings(samples):
    found = (event for sample in samples.values() for event in sample.events)
    return [event.message.message for event in found if event.event == "logger"]


def reasoning_in(sample):
    parts = (part for message in sample.messages for part in message.content_list)
    return "".join(part.reasoning for part in parts if part.type == "reasoning")


def answers_only_without_tools(request):
    may_call = request.get("toolConfig") or (
        request.get("tools") and request.get("tool_choice") not in ["none", {"type": "none"}]
    )
    return Said(reasoning="One more look.", calls=[py("1")]) if may_call else RIGHT


@pytest.mark.parametrize("name", _clients(OPENAI, OPENROUTER, CLAUDE, BEDROCK))
def test_the_analyst_gets_the_score_that_it_earned(play, name):
    expected = {
        "empty": ("correct", [None, " \n", RIGHT]),
        "always empty": ("limit", [None]),
        "reasoning": ("correct", [Said(reasoning=WRONG), RIGHT]),
        "right reasoning": ("wrong", [Said(reasoning=RIGHT), WRONG]),
        "text call": ("correct", [CALL_AS_TEXT, py("1"), RIGHT]),
        "another text call": ("correct", [CALL_AS_TEXT, RIGHT]),
        "draft": ("correct", [Said("a</think>", calls=[py("1")]), f"{WRONG}</think>{RIGHT}"]),
        "cut thought": ("cut_off", [Said(f"<think>{RIGHT}", cut_off=True)]),
        "cut unopened": ("cut_off", ["a</think>", Said(RIGHT, cut_off=True)]),
        "cut answer": ("cut_off", [Said(RIGHT[:-8], cut_off=True)]),
        "cut afterword": ("correct", [Said(f"{RIGHT} That is bec", cut_off=True)]),
        "cut after wrong": ("wrong", [Said(f"{WRONG} That is bec", cut_off=True)]),
        "figure": ("correct", [Said(calls=[py("plot"), py("2")]), RIGHT]),
        "forced": ("correct", [Said(calls=[py("plot")]), answers_only_without_tools]),
        "vllm": ("context_overflow", [py("1"), refusal(VLLM, code=400)]),
        "sglang": ("context_overflow", [py("1"), refusal(SGLANG, code=400)]),
        "llama.cpp": ("context_overflow", [py("1"), refusal(LLAMA_CPP, code=400)]),
        "other 400": ("error", [py(repr(VLLM)), refusal("temperature must be at most 2")]),
    }
    scripts = {case: script for case, (_, script) in expected.items()}
    samples, heard = play(name, analyst(), scripts)
    assert outcomes(samples) == {case: outcome for case, (outcome, _) in expected.items()}
    assert events(samples["empty"]) == {"empty_reply": 2}
    assert len(heard["always empty"]) <= 4 + 2
    assert events(samples["text call"]) == {"tool_call_as_text": 1}
    (warning,) = (text for text in warnings(samples) if "open-models" in text)
    assert "tool parser" in warning
    assert WRONG in reasoning_in(samples["draft"])
    assert samples["draft"].messages[-1].text == RIGHT
    assert "a</think>" in json.dumps(heard["draft"][-1])
    assert "No answer was given" in score_of(samples["cut thought"]).explanation
    assert "cut off" in score_of(samples["cut answer"]).explanation
    assert PIXEL.rpartition(",")[2] in json.dumps(heard["figure"][-1])
    assert "ran 1" in json.dumps(heard["forced"][-1])
    assert "temperature must be" in samples["other 400"].error.message[:400]


@pytest.mark.parametrize("name", _clients(OPENAI, OPENROUTER, CLAUDE, BEDROCK))
def test_rca_agent_gets_the_score_that_it_earned(play, name):
    drafts = [
        f"{DONE}</think>{step('#draft#')}",
        f"{cell('draft')}</think>{cell('meant')}",
        "Hmm.</think>It ran.",
        DONE,
        f"```json\n{WRONG}\n```</think>```json\n{RIGHT}\n```",
    ]
    as_text = [CALL_AS_TEXT, step("#text call#"), CALL_AS_TEXT, cell("1"), "It ran.", DONE]
    expected = {
        "empty": ("correct", [None, DONE, Said(reasoning=WRONG), None, RIGHT]),
        "text call": ("correct", [*as_text, CALL_AS_TEXT, RIGHT]),
        "draft": ("correct", drafts),
        "cut thought": ("cut_off", [DONE, Said(f"<think>{RIGHT}", cut_off=True)]),
        "cut answer": ("cut_off", [DONE, Said(RIGHT[:20], cut_off=True)]),
        "overflow": ("context_overflow", ["Hmm.", refusal(SGLANG, code=400)]),
        "other 400": ("error", [refusal("temperature must be at most 2")]),
    }
    samples, _ = play(name, rca_agent(), {case: script for case, (_, script) in expected.items()})
    assert outcomes(samples) == {case: outcome for case, (outcome, _) in expected.items()}
    assert events(samples["empty"]) == {"empty_reply": 3}
    assert events(samples["text call"]) == {"tool_call_as_text": 3}
    for case, cells in {"draft": ["meant"], "text call": ["1"]}.items():
        calls = (event for event in samples[case].events if event.event == "tool")
        assert [call.arguments["code"] for call in calls] == cells
    assert DONE in reasoning_in(samples["draft"])


@pytest.mark.parametrize("agent", [analyst, rca_agent])
@pytest.mark.parametrize("name", _clients(OPENAI, OPENROUTER))
def test_a_servers_fault_is_retried_or_named(play, name, agent):
    lead_in = [DONE] if agent is rca_agent else []
    scripts = {
        "once": [*lead_in, NO_CHOICES, NO_CHOICES, RIGHT],
        "lasting": [NO_CHOICES],
        "no key": [*lead_in, Raw(200, {"id": "none", "model": "m"}), RIGHT],
        "no room": [refusal(f"'max_tokens' is too large: 8000. {VLLM}", code=400)],
        "prompt": [refusal(VLLM, code=400)],
    }
    samples, _ = play(name, agent(), scripts, max_turns=1)
    assert (outcomes(samples)["once"], events(samples["once"])) == ("correct", {"no_choices": 2})
    assert not score_of(samples["once"]).metadata["forced_answer"]
    assert '3 times with no message at all ("choices"' in samples["lasting"].error.message
    assert outcomes(samples)["no key"] == "correct"
    assert "--max-tokens leaves no room" in samples["no room"].error.message
    assert "alone did not fit" in score_of(samples["prompt"]).explanation


def test_openrouter_passes_on_its_providers_overflow(play):
    error = {"code": 400, "message": "Provider returned error", "metadata": {"raw": VLLM}}
    scripts = {str(status): [Raw(status, {"error": error})] for status in (200, 400)}
    samples, _ = play(OPENROUTER, analyst(), scripts)
    assert set(outcomes(samples).values()) == {"context_overflow"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "config"),
    [(CLAUDE, {"reasoning_tokens": 1024}), (BEDROCK, {}), (NOVA, {}), (SELF_HOSTED, {})],
)
def test_notes_and_the_forced_answer_are_given_without_tools(play, name, config):
    def script(request):
        sent = json.dumps(request["messages"])
        if sent.count("ran 1") > 2:
            return refusal(LLAMA_CPP)
        reply = answers_only_without_tools(request)
        return "My notes." if reply == RIGHT and "replaced by notes" in sent else reply

    samples, heard = play(name, analyst(compaction=True), {"long": [script]}, 6, **config)
    (sample,) = samples.values()
    assert outcomes(samples) == {"long": "correct"}
    assert sum(message.role == "tool" for message in sample.messages) == 6
    assert "My notes." in json.dumps(heard["long"][-1])


def test_a_proxy_that_wants_tools_with_their_history_gets_one_without(play):
    def script(request):
        if "tool_calls" in json.dumps(request["messages"]) and not request.get("tools"):
            return refusal("The toolConfig field must be defined.")
        return answers_only_without_tools(request)

    samples, _ = play(SELF_HOSTED, analyst(), {"proxied": [script]}, max_turns=1)
    assert outcomes(samples) == {"proxied": "correct"}


def test_a_server_that_cuts_the_prompt_in_silence_gets_one_warning(play):
    def script(*counts):
        return [*(Said(calls=[py("x" * 3000)], input_tokens=count) for count in counts), RIGHT]

    scripts = {
        "flat": script(4096, 4096, 4096),
        "drops old turns": script(3000, 3900, 3100, 3800),
        "whole": script(3000, 3200, 3400, 3600),
    }
    samples, _ = play(SELF_HOSTED, analyst(), scripts, max_turns=9)
    cut = {case for case, sample in samples.items() if "prompt_truncated" in events(sample)}
    assert cut == {"flat", "drops old turns"}
    assert ["OLLAMA_CONTEXT_LENGTH" in text for text in warnings(samples)] == [True]


def test_reasoning_is_not_scored_for_a_users_own_agent_but_grade_stays_official(play):
    scripts = {"draft": [f"{WRONG}</think>{RIGHT}"], "cut": [Said(f"<think>{RIGHT}", cut_off=True)]}
    samples, _ = play(SELF_HOSTED, react(prompt=None, submit=False), scripts)
    assert outcomes(samples) == {"draft": "correct", "cut": "cut_off"}
    assert [grade(text, POINTS).score for text in (scripts["draft"][0], f"<think>{RIGHT}")] == [
        0,
        1,
    ]


@pytest.mark.parametrize(
    ("text", "reasoning", "reply"),
    [
        (" plain ", "", " plain "),
        ("a</think>b", "a", "b"),
        ("a</think>b</think>c", "a\nb", "c"),
        ("b<think>a</think>", "a", "b"),
        ("<think>a</think>b<think>c</think>d", "a\nc", "bd"),
        ("<think>a<think>b</think>c", "a<think>b", "c"),
        ("b\n<think>a", "a", "b"),
        ("[THINK]a[/THINK]b", "a", "b"),
        ("<thinking>a</thinking>b", "a", "b"),
        ("```\na\n```</think>```\nb\n```", "```\na\n```", "```\nb\n```"),
        ("A log says <think> here.", "", "A log says <think> here."),
        ('It wrote `</think>` and "</think>".', "", 'It wrote `</think>` and "</think>".'),
    ],
)
def test_reasoning_is_told_from_the_reply(text, reasoning, reply):
    assert split_reasoning(text) == (reasoning, reply)


@given(st.lists(st.sampled_from(["<think>", "</think>", "\n", "a"])))
def test_splitting_loses_no_text_and_leaves_no_closing_tag(pieces):
    reasoning, reply = split_reasoning("".join(pieces))
    assert (reasoning + reply).count("a") == pieces.count("a")
    assert "</think>" not in reply


@pytest.mark.parametrize(
    "text",
    [
        '[TOOL_CALLS]python[ARGS]{"code": "1"}',
        "<|python_tag|>print(1)",
        "<function=python><parameter=code>1</parameter></function>",
        "<｜tool▁calls▁begin｜>python",
        "<minimax:tool_call>",
        "analysis to=functions.python",
        '```json\n{\n "name": "bash",\n "arguments": {"command": "ls"}\n}\n```',
        '[python(code="1")]',
        f"A draft: {WRONG} {CALL_AS_TEXT}",
    ],
)
def test_a_call_is_known_in_any_familys_markup_unless_an_answer_follows(text):
    assert stall_in(ModelOutput.from_content("m", text)) == "tool_call_as_text"
    assert stall_in(ModelOutput.from_content("m", f"{text}\n{RIGHT}")) is None


@pytest.mark.parametrize(
    ("said", "overflows"),
    [
        ("The decoder prompt (length 9000) is longer than the maximum model length of 8192.", True),
        (f"'max_tokens' is too large: 2000. {VLLM}", True),
        ("max_tokens must be at least 1, got -904.", True),
        ("Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens).", True),
        ("Requested token count exceeds the model's maximum context length of 8192 tokens.", True),
        ("input (9000 tokens) is larger than the max context size (8192 tokens)", True),
        ("The number of tokens to keep is greater than the context length.", True),
        ("Your input exceeds the context window of this model.", True),
        ("max_tokens must be at least 1, got 0.", False),
        ("max_tokens is too large: 99999. This model supports at most 16384 tokens.", False),
        ("String too long: expected a tool name with maximum length 64.", False),
        ("Image exceeds the maximum allowed size.", False),
        (f"Bad field. You sent: {'x' * 600} {VLLM}", False),
    ],
    ids=range(13),
)
def test_only_a_refusal_for_length_is_an_overflow(said, overflows):
    assert is_overflow(said) == overflows
