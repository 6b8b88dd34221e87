"""The real Claude Code and Codex CLI in Docker, with a scripted model on loopback."""

import json
import re
import shlex

import pytest
from inspect_ai import Task
from inspect_ai.model import ChatMessageTool, ChatMessageUser, GenerateConfig, get_model
from inspect_ai.solver import solver
from inspect_ai.util import Store

from openrca_inspect import OpenRCAError, bank, coding_agent
from openrca_inspect.agents.coding.requests import MOST_CUT_OFF_IN_A_ROW, Requests
from openrca_inspect.agents.prompting import read_prompt
from openrca_inspect.agents.turn_policy import GO_ON
from openrca_inspect.results.reading.transcripts import facts_of
from openrca_inspect.results.why.call_errors import error_of
from openrca_inspect.sample_store import OpenRCA
from testbed.model_server import NO_CHOICES, OVERFLOW, Raw, Said, refusal, results_of, served
from testbed.support import cases_of, results, right_answer, run, score_of, scripted, sh
from tests.agent_support import first_answer, first_sample

SHELLS = {"claude_code": ("Bash", "command"), "codex_cli": ("exec_command", "cmd")}
_REFUSED = {"finish_reason": "content_filter", "message": {"role": "assistant", "content": "No."}}
FILTERED = Raw(200, NO_CHOICES.body | {"choices": [_REFUSED | {"index": 0}]})
BUSIEST_JVM = """
import glob, os, pandas
(file,) = glob.glob(os.environ["DATA_DIR"] + "/**/metric_container.csv", recursive=True)
rows = pandas.read_csv(file).query("kpi_name.str.endswith('JVM_CPULoad')")
print("busiest:", rows.cmdb_id[rows.value.idxmax()])
"""
# The model's own code can reach the bridge, and ask it for what the agent does not.
ASK_BRIDGE_TO_SEARCH = """
import json, os, urllib.request
base = os.environ.get("ANTHROPIC_BASE_URL") or os.environ["OPENAI_BASE_URL"].removesuffix("/v1")
said = [{"role": "user", "content": "Look it up."}]
search = {"type": "web_search_20250305", "name": "web_search"}
for path, body in (
    ("messages", {"messages": said, "max_tokens": 9, "tools": [search]}),
    ("responses", {"input": said, "tools": [{"type": "web_search"}]}),
):
    sent = json.dumps(body | {"model": "inspect"}).encode()
    headers = {"Content-Type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(f"{base}/v1/{path}", sent, headers)).read()
"""


@pytest.fixture(autouse=True)
def _no_catalog_from_github(monkeypatch):
    async def no_catalog(version):
        """inspect-swe would ask GitHub for Codex's list of models. It has a copy of its own."""

    monkeypatch.setattr("inspect_swe._codex_cli.agentbinary._fetch_models_catalog", no_catalog)


def shell(agent, line):
    tool, argument = SHELLS[agent]
    waits = {"yield_time_ms": 30_000} if agent == "codex_cli" else {}
    return tool, {argument: line} | waits


def python(code):
    return f"python3 -c {shlex.quote(code)}"


def assert_the_answer_was_forced(sample, answer):
    assert score_of(sample).value["strict"] == 1
    assert score_of(sample).metadata["forced_answer"]
    ending = [message.text.strip() for message in sample.messages[-2:]]
    assert ending == [read_prompt("out_of_turns").strip(), answer]


def sample_of(generated, agent, task=None, model=None, **options):
    task = {"sandbox": "docker"} | (task or {})
    return first_sample(generated, coding_agent(agent), model or served(), task, **options)


@pytest.mark.docker
@pytest.mark.reference
@pytest.mark.parametrize("agent", SHELLS)
def test_it_solves_the_real_case_with_no_network_and_no_search(reference, model_server, agent):
    data = reference / "dataset"
    (case,) = (case for case in cases_of(data, "Bank") if case.id == "bank-046")
    isolation = "ls /sys/class/net; id -u; grep -E 'CapBnd|NoNewPrivs' /proc/self/status"
    steps = [
        shell(agent, f"{python(BUSIEST_JVM)}; {isolation}"),
        shell(agent, python(ASK_BRIDGE_TO_SEARCH)),
        '<tool_call>{"name": "shell", "arguments": {}}</tool_call>',
        right_answer(case.question.scoring_points),
    ]
    model_server.script = lambda request: steps.pop(0) if request.get("tools") else "I cannot."
    log = run(bank(data_dir=str(data)), served(), solver=coding_agent(agent), sample_id=case.id)
    (sample,) = log.samples
    assert not sample.error, sample.error.traceback
    assert (score_of(sample).value["strict"], score_of(sample).metadata["outcome"]) == (
        1,
        "correct",
    )
    assert re.search(
        r"busiest: MG02\s+lo\s+65534\s+CapBnd:\s+0+\s+NoNewPrivs:\s+1",
        str(results_of(model_server.requests[-1])[0]),
    )
    asked = [json.dumps(request["messages"]) for request in model_server.requests]
    assert sum(len(text) < 200 and "Look it up." in text for text in asked) == 2
    assert GO_ON["tool_call_as_text"] in asked[-1]
    assert asked[-1].count("Mysql02") == asked[0].count("Mysql02") > 0
    for request in model_server.requests:
        offered = [tool["function"]["name"] for tool in request.get("tools", [])]
        assert not re.search("web|fetch|brows", str([*offered, *request]), re.IGNORECASE)
    assert re.search(r"\d+\.\d+\.\d+", sample.metadata["agent_version"])


@pytest.mark.docker
@pytest.mark.parametrize("agent", SHELLS)
def test_after_its_turns_it_is_asked_for_the_answer(generated, model_server, agent):
    answer = first_answer(generated)
    steps = [shell(agent, python("{}[1]")), shell(agent, "grep x /dev/null"), ("Absent", {})]
    model_server.script = lambda request: steps.pop(0) if "tools" in request else answer
    sample = sample_of(generated, agent, {"max_turns": 3})
    facts = facts_of(sample.model_dump())
    assert [error_of(step) for step in facts.steps] == ["KeyError", None, "Bad call"]
    assert sample.input in facts.briefing
    assert "Mysql02" not in facts.briefing
    assert_the_answer_was_forced(sample, answer)
    assert len(model_server.requests) == 4


@pytest.mark.docker
def test_a_fault_of_the_server_is_no_score(generated, model_server):
    model_server.script = lambda request: refusal("The key has expired.")
    sample = sample_of(generated, "claude_code", retry_on_error=0)
    assert "The key has expired." in sample.error.message
    assert not sample.scores


@pytest.mark.docker
@pytest.mark.parametrize(
    ("agent", "reply", "outcome"),
    [
        ("claude_code", Said("The cause is", cut_off=True), "cut_off"),
        ("claude_code", FILTERED, "refusal"),
        ("codex_cli", OVERFLOW, "context_overflow"),
    ],
    ids=["cut_off", "refusal", "overflow"],
)
def test_it_ends_as_the_analyst_would(generated, model_server, agent, reply, outcome):
    model_server.script = lambda request: reply
    sample = sample_of(generated, agent)
    assert not sample.error, sample.error.traceback
    assert score_of(sample).metadata["outcome"] == outcome


@pytest.mark.parametrize(
    ("reply", "turns", "stop_reason"),
    [
        (Said("The cause is", cut_off=True), MOST_CUT_OFF_IN_A_ROW, "max_tokens"),
        (FILTERED, 1, "content_filter"),
    ],
)
def test_a_refusal_and_cut_off_replies_stop_the_program(model_server, reply, turns, stop_reason):
    model_server.script = lambda request: reply

    requests = play_the_program()
    assert (requests.error, requests.turns) == (None, turns)
    assert requests.ending[1].stop_reason == stop_reason


@pytest.mark.parametrize(("limits", "cause"), [({}, "context"), ({"token_limit": 7000}, "tokens")])
def test_the_answer_is_asked_for_while_there_is_room(model_server, limits, cause):
    def script(request):
        if len(json.dumps(request)) > 30_000 and not limits:
            return OVERFLOW
        is_asked = read_prompt("out_of_room") in str(request["messages"][-1]["content"])
        return "The answer." if is_asked else ("Bash", {"command": "cat long"})

    model_server.script = script
    sample = OpenRCA(store=Store(), max_turns=9)
    requests = play_the_program(sample, **limits)
    assert (requests.error, requests.ending, sample.forced_by) == (None, None, cause)
    assert read_prompt("out_of_room") in str(model_server.requests[-1]["messages"][-1]["content"])


def play_the_program(sample=None, **limits):
    """Make requests as a coding agent would, until one is stopped. Each result is long."""
    made = []

    @solver
    def program():
        async def solve(state, generate):
            requests = Requests(sample or OpenRCA(store=Store(), max_turns=9), set())
            made.append(requests)
            history = [ChatMessageUser(content="Why?")]
            with requests.scope:
                while True:
                    output = await requests.answer(served(), history, [], None, GenerateConfig())
                    history.append(output.message)
                    for call in output.message.tool_calls or ():
                        history.append(ChatMessageTool(content="x" * 6000, tool_call_id=call.id))
            return state

        return solve

    (logged,) = run(Task(solver=program()), **limits).samples
    assert (logged.error, logged.limit) == (None, None)
    return made[0]


@pytest.mark.docker
def test_codex_runs_the_scripts_of_newer_models_until_a_limit(generated, model_server):
    script = 'text((await tools.exec_command({cmd: "echo $((6 * 7))nd"})).output)'
    model_server.script = lambda request: ("exec", {"input": script})
    model = get_model("openai/gpt-5.6", responses_api=False, memoize=False)
    sample = sample_of(generated, "codex_cli", model=model, turn_limit=2)
    assert "42nd" in str(results_of(model_server.requests[1]))
    assert score_of(sample).metadata["outcome"] == "limit"


@pytest.mark.docker
def test_it_outlives_its_own_commands(generated, model_server):
    agent = "claude_code"
    steps = [
        shell(agent, python("x = [b'x' * 10**8 for _ in range(99)]") + "; sleep 1; echo alive"),
        shell(agent, "for n in $(seq 400); do sleep 20 & done; wait"),
    ]
    answer = first_answer(generated)
    model_server.script = lambda request: steps.pop(0) if steps else answer
    sample = sample_of(generated, agent, {"memory": "1g"})
    assert not sample.error, sample.error.traceback
    assert "alive" in str(results_of(model_server.requests[1]))
    assert "had too many processes" in str(model_server.requests[2])
    assert score_of(sample).value["strict"] == 1
    # The flood may or may not take the idle kernel with it.
    events = {*score_of(sample).metadata["kernel_events"]} - {"restart"}
    assert events == {"out_of_memory", "too_many_processes"}


def test_it_refuses_to_run_outside_a_container(generated):
    sample = first_sample(generated, coding_agent(), scripted())
    assert "Use -T sandbox=docker" in sample.error.message


@pytest.mark.docker
def test_an_image_without_the_program_names_the_fix(generated, monkeypatch):
    monkeypatch.setenv("OPENRCA_CODING_AGENTS", "false")
    sample = first_sample(generated, coding_agent(), scripted(), {"sandbox": "docker"})
    assert "OPENRCA_CODING_AGENTS=true" in sample.error.message


@pytest.mark.docker
def test_the_image_follows_each_eval_s_solver(generated, model_server):
    task = bank(data_dir=str(generated), num_examples=1)
    plain_image = task.metadata["openrca"]["image"]
    model_server.script = lambda request: "No idea."
    coding = run(task, served(), solver=coding_agent())
    assert "Claude Code" in coding.samples[0].metadata["agent_version"]
    assert coding.eval.metadata["openrca"]["image"] != plain_image

    plain = run(task, scripted(sh("command -v claude codex || echo neither")))
    assert results(plain.samples[0]) == ["neither"]
    assert plain.eval.metadata["openrca"]["image"] == plain_image


def test_an_unknown_agent_and_a_missing_extra_are_refused(monkeypatch):
    with pytest.raises(OpenRCAError, match="claude_code"):
        coding_agent("aider")
    monkeypatch.setattr("openrca_inspect.agents.coding.programs.find_spec", lambda name: None)
    with pytest.raises(OpenRCAError, match=r"openrca-inspect\[coding-agents\]"):
        coding_agent()
