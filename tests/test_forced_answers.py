"""A model that would work for ever is asked for its answer before a limit ends the case."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from inspect_ai.model import (
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageTool,
    ChatMessageUser,
    ModelCost,
    ModelInfo,
    get_model,
    set_model_info,
)
from inspect_ai.tool import ToolCall

from openrca_inspect import analyst, rca_agent
from openrca_inspect.agents.prompting import read_prompt
from openrca_inspect.agents.served.histories import estimated_tokens
from openrca_inspect.agents.shortening import cut_to, shorten
from testbed.model_server import OVERFLOW, Said, results_of, served
from testbed.support import py, score_of
from tests.agent_support import cell, first_answer, first_sample, step

pytestmark = pytest.mark.usefixtures("instant_kernel")

LONG = "print('1614836061 ' * 1200)"


@pytest.fixture
def tireless(generated, model_server):
    """Runs the first case with a model that answers only when it is asked to."""
    answer = first_answer(generated)

    def tireless(solver=None, code=LONG, window=10**6, model=None, ignores_once=False, **limits):
        ignored = []

        def script(request):
            # Digits take more tokens than the estimate allows for.
            tokens = len(json.dumps(request)) // 3
            if tokens > window:
                return OVERFLOW
            last = str(request["messages"][-1]["content"])
            if read_prompt("out_of_room") in last and ignores_once and not ignored:
                ignored.append(request)
                return Said(calls=[py(code)], input_tokens=tokens)
            if read_prompt("out_of_room") in last or '"root cause component"' in last:
                return Said(answer, input_tokens=tokens)
            if read_prompt("out_of_turns") in last:
                return Said(answer, input_tokens=tokens)
            if "tools" in request:
                return Said(calls=[py(code)], input_tokens=tokens)
            return Said(cell(code) if "fenced" in last else step("Look."), input_tokens=tokens)

        model_server.script = script
        sample = first_sample(generated, solver or analyst(), model or served(), **limits)
        assert model_server.invalid == []
        assert (sample.error, sample.limit, score_of(sample).value["strict"]) == (None, None, 1)
        return sample

    return tireless


def forced_by(sample):
    return score_of(sample).metadata["forced_by"]


def tokens_of(sample):
    return sum(usage.total_tokens for usage in sample.model_usage.values())


@pytest.mark.parametrize("solver", [analyst, rca_agent])
@pytest.mark.parametrize("limit", [25_000, 70_000, 400_000])
def test_a_token_limit(tireless, solver, limit):
    sample = tireless(solver(), token_limit=limit)
    assert forced_by(sample) == "tokens"
    assert limit * 0.35 < tokens_of(sample) <= limit
    assert "Its token limit was near" in score_of(sample).explanation


def test_a_result_that_the_limit_cannot_pay_for_is_cut(tireless, model_server):
    tireless(token_limit=7_000)
    assert "left out here" in results_of(model_server.requests[-1])[0]


@pytest.mark.parametrize("limit", [70_000, 95_000])
def test_a_second_request_for_the_answer_is_cut_to_what_is_left(tireless, model_server, limit):
    tireless(token_limit=limit, ignores_once=True)
    first, second = (json.dumps(request) for request in model_server.requests[-2:])
    assert ("left out here" in first, "left out here" in second) == (False, True)


def test_a_cost_limit(tireless):
    price = ModelCost(input=2, output=8, input_cache_write=0, input_cache_read=0.5)
    set_model_info("openai-api/openai/priced", ModelInfo(cost=price))
    model = get_model("openai-api/openai/priced", strict_tools=False, memoize=False)
    sample = tireless(model=model, cost_limit=0.5)
    assert forced_by(sample) == "cost"
    assert 0.25 < sum(usage.total_cost for usage in sample.model_usage.values()) <= 0.5


@pytest.mark.parametrize(
    ("limit", "cause"), [("message_limit", "messages"), ("turn_limit", "turns")]
)
def test_a_limit_on_messages_or_turns(tireless, model_server, limit, cause):
    assert forced_by(tireless(**{limit: 9})) == cause
    assert len(model_server.requests) == (3 if cause == "messages" else 9)


@pytest.mark.slow
@pytest.mark.real_kernel
@pytest.mark.parametrize("solver", [analyst, rca_agent])
def test_a_cell_that_would_outlast_the_time_limit(tireless, solver):
    sample = tireless(solver(), code="import time; time.sleep(200)", time_limit=20)
    assert forced_by(sample) == "time"


def test_a_full_context_keeps_the_latest_results_and_the_whole_record(tireless, model_server):
    sample = tireless(window=32_000)
    assert forced_by(sample) == "context"
    sent = results_of(model_server.requests[-1])
    assert ("left out here" in sent[0], "left out here" in sent[-1]) == (True, False)
    assert not any("left out here" in message.text for message in sample.messages)
    assert [message.role for message in sample.messages[-3:]] == ["tool", "user", "assistant"]


@pytest.mark.parametrize("solver", [analyst, rca_agent])
def test_a_context_that_holds_hardly_more_than_the_prompt(tireless, solver):
    assert forced_by(tireless(solver(), window=7_000)) == "context"


def test_without_limits_only_the_turns_count(tireless, model_server):
    assert forced_by(tireless(task={"max_turns": 6})) == "turns"
    assert len(model_server.requests) == 7


@given(st.lists(st.lists(st.integers(0, 9_000), max_size=3), max_size=8), st.integers(0, 20_000))
def test_a_cut_history_is_one_that_providers_take(turns, tokens):
    opening = [ChatMessageSystem(content="Rules"), ChatMessageUser(content="Why?")]
    messages = list(opening)
    for turn, sizes in enumerate(turns):
        calls = [ToolCall(f"{turn}-{n}", "python", {}) for n in range(len(sizes))]
        messages.append(ChatMessageAssistant(content="Next.", tool_calls=calls))
        for call, size in zip(calls, sizes, strict=True):
            messages.append(ChatMessageTool(content="x" * size, tool_call_id=call.id))
    messages.append(ChatMessageUser(content="Answer."))

    cut = cut_to(messages, tokens)
    assert (cut[:2], cut[-1]) == (opening, messages[-1])
    replies = [message for message in cut if message.role == "assistant"]
    called = [call.id for reply in replies for call in reply.tool_calls]
    assert called == [message.tool_call_id for message in cut if message.role == "tool"]
    assert len(replies) <= 1 or estimated_tokens(cut) <= tokens + len(messages)
    assert cut == messages or estimated_tokens(messages) > tokens


@pytest.mark.parametrize("length", [0, 1_001, 1_071, 14_000, 2_000_000])
def test_no_text_grows_by_being_shortened_or_is_shortened_twice(length):
    brief = shorten("x" * length)
    assert len(brief) <= min(length, 1_070)
    assert shorten(brief) == brief
