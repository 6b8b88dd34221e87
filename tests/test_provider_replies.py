"""Replies and refusals that are particular to one provider, through its real client."""

import json

import pytest
from inspect_ai.model import get_model
from inspect_ai.solver import generate

from openrca_inspect import analyst
from openrca_inspect.agents.turn_policy import GO_ON
from openrca_inspect.scoring.answers import write_answer
from testbed.model_server import Raw, refusal
from testbed.support import py, score_of
from tests.agent_support import first_answer, first_sample

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("instant_kernel")]

GEMINI, GROQ, RESPONSES = "google/gemini-2.5-flash", "groq/llama-3.3-70b-versatile", "openai/gpt-5"
DRAFT = write_answer([{"component": "a draft"}])


@pytest.fixture
def answer(generated):
    return first_answer(generated)


@pytest.fixture
def play(generated, model_server):
    """The sample of a model that gives these replies in turn. The last one repeats."""

    def play(name, *replies, solver=None):
        def script(request):
            # Inspect first probes a reasoning model with a request of its own.
            asked = [one for one in model_server.requests if "root cause" in json.dumps(one)]
            return replies[min(len(asked), len(replies)) - 1]

        model_server.script = script
        url = model_server.url.removesuffix("/v1") if name in {GEMINI, GROQ} else model_server.url
        options = {"streaming": False} if name == GEMINI else {}
        model = get_model(name, base_url=url, api_key="scripted", memoize=False, **options)
        sample = first_sample(generated, solver or analyst(), model, retry_on_error=0)
        assert not sample.error, sample.error.message
        return sample

    return play


def outcome_and_events(sample):
    facts = score_of(sample).metadata
    return facts["outcome"], facts["model_events"]


def gemini(part=None, **candidate):
    content = {"content": {"role": "model", "parts": [part]}} if part else {}
    usage = {"promptTokenCount": 900, "candidatesTokenCount": 9, "totalTokenCount": 909}
    candidates = [{"finishReason": "STOP", "index": 0} | content | candidate]
    return Raw(200, {"candidates": candidates, "usageMetadata": usage})


def responses(*phases_and_texts):
    output = [
        {
            "type": "message",
            "id": f"msg_{number}",
            "role": "assistant",
            "status": "completed",
            "phase": phase,
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        }
        for number, (phase, text) in enumerate(phases_and_texts)
    ]
    usage = {
        "input_tokens": 900,
        "output_tokens": 9,
        "total_tokens": 909,
        "input_tokens_details": {"cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    head = {"id": "resp_1", "object": "response", "created_at": 0, "model": "gpt-5"}
    return Raw(200, head | {"status": "completed", "output": output, "usage": usage, "tools": []})


def test_inspects_apology_for_gemini_is_no_answer(play, answer, model_server):
    malformed = gemini(finishReason="MALFORMED_FUNCTION_CALL", finishMessage=f"print({DRAFT})")
    sample = play(GEMINI, malformed, malformed, malformed, gemini({"text": answer}))
    assert outcome_and_events(sample) == ("correct", {"malformed_tool_call": 1})
    assert GO_ON["malformed_tool_call"] in json.dumps(model_server.requests[-1])


@pytest.mark.parametrize("name", [GROQ, "openai-api/groq/llama"])
def test_a_call_that_groq_cannot_read_is_the_models_slip(play, answer, name):
    failed = refusal("Failed to call a function.", code="tool_use_failed", failed_generation=DRAFT)
    sample = play(name, failed, py("1"), failed, answer)
    assert outcome_and_events(sample) == ("correct", {"malformed_tool_call": 2})


def test_a_model_that_only_ever_slips_gets_a_score(play):
    sample = play(GROQ, refusal("Failed to call a function.", code="tool_use_failed"))
    assert outcome_and_events(sample)[0] == "limit"


def test_commentary_is_never_the_answer(play, answer, model_server):
    alone = responses(("commentary", answer))
    sample = play(RESPONSES, alone, responses(("commentary", DRAFT), ("final_answer", answer)))
    assert outcome_and_events(sample) == ("correct", {"commentary_only": 1})
    assert '"phase": "commentary"' in json.dumps(model_server.requests[-1])


def test_nor_is_it_with_another_solver(play, answer):
    both = responses(("commentary", DRAFT), ("final_answer", answer))
    assert score_of(play(RESPONSES, both, solver=generate())).value["strict"] == 1
    alone = responses(("commentary", answer))
    assert score_of(play(RESPONSES, alone, solver=generate())).value["score"] == 0


@pytest.mark.parametrize("name", [GEMINI, "openai-api/gemini/flash"])
@pytest.mark.parametrize(
    "message",
    [
        "The input token count (40000) exceeds the maximum number of tokens allowed (32768).",
        "Unable to submit request because the input token count is 40000 but model only supports "
        "up to 32768.",
    ],
)
def test_geminis_words_for_an_overflow(play, name, message):
    body = {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}
    # Its OpenAI endpoint wraps the error in a list.
    sample = play(name, Raw(400, body if name == GEMINI else [body]))
    assert outcome_and_events(sample)[0] == "context_overflow"
