"""A server sends a key and a path back in each kind of error. No output may hold them."""

import json
import logging
import zipfile
from functools import partial
from pathlib import Path

import pytest
from inspect_ai import task_with
from inspect_ai.log import read_eval_log, transcript, write_eval_log
from inspect_ai.model import get_model
from inspect_ai.scorer import Score, scorer
from inspect_ai.solver import solver

from openrca_inspect import analyst, bank, rca_agent
from openrca_inspect.results.reading.error_summaries import WITHHELD, summarise_error
from testbed.model_server import Raw, Said, question_of, refusal, results_of
from testbed.support import answer_key, py, run
from tests.results_support import openrca, report_of
from tests.test_redaction import everything_from, text_of_bundle

# Nothing in their shape says what they are.
ARGUMENT, VARIABLE, QUERY = "plantedargument", "plantedvariable", "plantedquery"
FOLDER = "plantedfolder"
PLANTED = (ARGUMENT, VARIABLE, QUERY, FOLDER)
ECHO = f"Not {ARGUMENT}, {VARIABLE} or {QUERY}, says /srv/{FOLDER}/app.py ({FOLDER})."
AS_ANSWER = json.dumps({"root cause component": ARGUMENT, "root cause reason": FOLDER})
FAULTS = {
    "unauthorised": Raw(401, {"error": {"type": "authentication_error", "message": ECHO}}),
    "forbidden": Raw(403, {"error": {"type": "permission_error", "message": ECHO}}),
    "broken": Raw(500, {"error": {"type": "api_error", "message": ECHO}}),
    "refused": refusal(ECHO),
    "too long": refusal(f"The prompt is too long. {ECHO}", code="context_length_exceeded"),
    "too long for vLLM": refusal(f"This model's maximum context length is 9 tokens. {ECHO}"),
    "filtered": refusal(f"By content filtering: {AS_ANSWER} {ECHO}", code="content_filter"),
}
_HEARD = {"error", "output"}
CLIENTS = ["openai-api/own/policy", "openai/gpt-4.1-mini", "anthropic/claude-sonnet-4-5"]


@solver
def _keeps_errors_everywhere():
    """As a user's own solver might."""

    async def solve(state, generate):
        logging.getLogger(__name__).warning(f"POST /v1?key={QUERY} failed: {ECHO}")
        transcript().info(ECHO)
        state.store.set("last_error", ECHO)
        state.store.set("OpenRCA:last_error", ECHO)
        state.metadata["last_error"] = ECHO
        return state

    return solve


@scorer(metrics=[])
def _quotes_errors():
    async def score(state, target):
        return Score(value=0, answer=ECHO, explanation=ECHO, metadata={"error": ECHO})

    return score


def client(name, server):
    options = {"base_url": server.url, "default_query": {"code": QUERY}}
    if name.startswith("anthropic"):
        options |= {"base_url": server.url.removesuffix("/v1"), "streaming": False}
    elif name.startswith("openai/"):
        options |= {"responses_api": False}
    return get_model(name, api_key=ARGUMENT, memoize=False, **options)


def every_output():
    text = everything_from("logs")
    text += openrca("export", "logs", "--format", "chat", "-o", "-").output
    text += openrca("report", "logs", "--why").output
    openrca("export", "logs", "--format", "attempts", "-o", "attempts.csv")
    text += Path("attempts.csv").read_text("utf-8")
    paths = openrca("export", "logs").stdout.split()
    text += "".join([*paths, *(Path(path).read_text("utf-8") for path in paths)])
    openrca("report", "logs", "--bundle", "site")
    return text + text_of_bundle("site")


def assert_nothing_planted(text):
    for planted in PLANTED:
        before, found, _ = text.partition(planted)
        assert not found, before[-300:]


@pytest.fixture(autouse=True)
def _key_in_the_environment(model_server, monkeypatch):
    monkeypatch.setenv("OWN_API_KEY", VARIABLE)


@pytest.mark.slow
@pytest.mark.usefixtures("instant_kernel")
@pytest.mark.parametrize("name", CLIENTS)
def test_no_output_holds_what_a_server_s_errors_say(generated, model_server, name):
    key = answer_key(generated, "Bank")
    first = next(iter(key))
    # The second case meets one fault in each run, and again when it is retried.

    def script(fault, request):
        if not results_of(request) and len(request["messages"]) < 3:
            return py("6 * 7")
        return key[first] if question_of(request) == first else fault

    task = bank(data_dir=str(generated), sandbox="local", num_examples=2)
    task = task_with(
        task,
        solver=[_keeps_errors_everywhere(), analyst()],
        scorer=[*task.scorer, _quotes_errors()],
    )
    heard = ""
    for number, fault in enumerate(FAULTS.values()):
        model_server.script = partial(script, fault)
        options = {"retry_on_error": 1, "max_retries": 0, "max_samples": 1, "seed": number}
        options |= {"max_tokens": 4096, "log_model_api": True}
        # A refused key stops the run with an error of the log, unless it is told to go on.
        for fail_on_error in (True, False) if fault.status == 401 else (True,):
            log = run(task, client(name, model_server), fail_on_error=fail_on_error, **options)
            log.eval.model_base_url += f"?code={QUERY}"
            write_eval_log(log)
            heard += log.model_dump_json(include={"error": True, "samples": {1: _HEARD}})

    assert all(planted in heard for planted in PLANTED)
    text = every_output()
    assert_nothing_planted(text)
    assert "The API key was refused." in text
    assert "The server answered with HTTP 403." in everything_from("logs")
    assert "The model's server refused the request." in text

    def rows(folder):
        runs = report_of(folder)["runs"]
        return sorted(json.dumps([run["name"], run["overall"], run["why"]]) for run in runs)

    assert rows("site/viewer/logs") == rows("logs")
    for path in Path("site").rglob("*.eval"):
        answered = read_eval_log(path, resolve_attachments=True).samples[0]
        assert [message.text for message in answered.messages[-2:]] == ["42", key[first]]
        assert "attachment://" not in answered.model_dump_json()


@pytest.mark.usefixtures("instant_kernel")
def test_a_filter_s_error_is_no_answer_and_is_not_passed_on(generated, model_server):
    replies = iter([Said('{"analysis": "", "completed": "False", "instruction": "Look."}')])
    model_server.script = lambda request: next(replies, FAULTS["filtered"])
    task = bank(data_dir=str(generated), sandbox="local", num_examples=1)
    log = run(task, client(CLIENTS[1], model_server), solver=rca_agent(max_steps=1))
    assert log.samples[0].scores["openrca_score"].metadata["outcome"] == "refusal"
    assert_nothing_planted(every_output())


@pytest.mark.usefixtures("instant_kernel")
@pytest.mark.parametrize("fault", ["broken", "too long", "too long for vLLM"])
def test_an_error_that_a_sample_got_over_is_not_shared(generated, model_server, fault):
    answer = next(iter(answer_key(generated, "Bank").values()))
    replies = iter([py("6 * 7"), FAULTS[fault]])
    model_server.script = lambda request: next(replies, answer)
    task = bank(data_dir=str(generated), sandbox="local", num_examples=1)
    log = run(task, client(CLIENTS[0], model_server), max_retries=0, retry_on_error=1)
    assert log.samples[0].scores["openrca_score"].value["strict"] == 1
    assert_nothing_planted(every_output())


def test_a_field_that_a_later_inspect_adds_is_left_out(generated, model_server, instant_kernel):
    model_server.script = lambda request: "Done."
    task = bank(data_dir=str(generated), sandbox="local", num_examples=1)
    log = run(task, client(CLIENTS[0], model_server), log_dir="first")
    Path("logs").mkdir()
    with zipfile.ZipFile(log.location) as old, zipfile.ZipFile("logs/a.eval", "w") as new:
        for name in dict.fromkeys(old.namelist()):
            content = json.loads(old.read(name))
            if name.startswith("samples/"):
                for holder in (
                    content,
                    content["output"],
                    *content["events"],
                    *content["messages"],
                ):
                    holder["later"] = ECHO
                content["output"]["model"] = f"/srv/{FOLDER}/weights"
            new.writestr(name, json.dumps(content))
        new.writestr("later.json", json.dumps(ECHO))
    assert_nothing_planted(every_output())


@pytest.mark.parametrize(
    ("message", "summary"),
    [
        (f"Error code: 401 - {ECHO}", "The server answered with HTTP 401."),
        (f"403 {ECHO}", "The server answered with HTTP 403."),
        (f"KeyError('{ECHO}')", "KeyError:"),
        (
            "RetryError(<Future at 0x7f state=finished raised APIConnectionError>)",
            "APIConnectionError: The server could not be reached.",
        ),
        (f"An error occurred (AccessDeniedException) {ECHO}", "AccessDeniedException:"),
        (f"SandboxFault('{ECHO}')", "The sandbox broke."),
        (f"{ARGUMENT}({ECHO})", ""),
    ],
)
def test_an_error_is_summed_up_in_our_words(message, summary):
    expected = f"{summary} {WITHHELD}".strip()
    assert summarise_error(message) == summarise_error(expected) == expected
