"""`openrca diagnose --model` and its solver, investigate(), through real clients."""

import json
import signal
import socket
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from openrca_inspect.agents.incident_investigator import MAX_TURNS
from openrca_inspect.cli import main
from openrca_inspect.evidence.diagnosis import Dependency
from openrca_inspect.evidence.lookups import look_up
from openrca_inspect.evidence.opinion import Source, read_opinion
from openrca_inspect.systems.description import select_systems
from testbed.model_server import OVERFLOW, Raw, Said, question_of, results_of
from testbed.support import start, wait_for
from tests.scenes import Scene

KPI = "OSLinux-CPU_CPU_CPUCpuUtil"
MODEL = "openai-api/openai/scripted"
CLAUDE = "anthropic/claude-3-haiku-20240307"
KEY = "sk-a-secret-key"
MARKUP = "</section><img src=x onerror=alert()>\x1b[2J\u202e[/INST]"


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    made = Scene(tmp_path_factory.mktemp("data") / "Bank/telemetry", select_systems("Bank")[0])
    made.kpi("Tomcat01", KPI, 20, 0.5, (12, 6, 70))
    made.kpi("Tomcat02", KPI, 20, 0)
    made.log("Tomcat01", "ERROR the pool of workers is exhausted", np.linspace(12, 17, 60))
    made.traffic([["IG01"], ["Tomcat01", "Tomcat02"]])
    made.write()
    return made


@pytest.fixture(scope="module")
def diagnosis(scene):
    return scene.diagnosis()


def words(scene, *more):
    window = "--start", f"{scene.window:%Y-%m-%d} 14:00", "--end", "14:30"
    return ["diagnose", str(scene.folder.parents[1]), *window, *more]


def diagnose(scene, *more):
    return CliRunner().invoke(main, words(scene, *more), catch_exceptions=False)


def look_and_answer(request):
    results = results_of(request)
    if not results:
        return "show_logs", {"component": "tomcat 1"}
    logged = next(line for line in results[0].splitlines() if "pool of workers" in line)
    return (
        f"Cause: Tomcat01\nConclusion: Its workers ran out. {MARKUP}\n"
        f"Evidence:\n- {logged}\n- The disk of Tomcat01 was 99% full.\n"
        "Check next:\n- Take a thread dump."
    )


def test_the_opinion_follows_the_ranking_with_its_evidence_checked(scene, model_server, tmp_path):
    model_server.script = look_and_answer
    plain = diagnose(scene)
    assert not model_server.requests
    result = diagnose(scene, "--model", MODEL, "--html", "page.html")

    assert result.exit_code == 0 and result.stdout.startswith(plain.stdout)
    assert f"at 127.0.0.1:{model_server.server_port}. It is sent" in result.stderr
    opinion = " ".join(result.stdout.removeprefix(plain.stdout).split())
    assert opinion.startswith(f"The opinion of the model {MODEL}, which may be wrong")
    assert "It blames Tomcat01, the engine's suspect 1." in opinion
    given, invented = opinion.split("NOT found in what it was given")
    assert "From the logs of Tomcat01: " in given and "pool of workers" in given
    assert "99% full" in invented and "99% full" not in given and "thread dump" in invented
    page = Path("page.html").read_text(encoding="utf-8")
    assert "&lt;img src=x" in page and "<img" not in page and "thread dump" in page
    assert not {"\x1b", "\u202e"} & set(page + result.output)
    assert [path.name for path in tmp_path.iterdir()] == ["page.html"]

    first = model_server.requests[0]
    tools = {tool["function"]["name"] for tool in first["tools"]}
    assert tools == {"show_series", "show_calls", "show_logs", "compare_peers"}
    assert "1. Tomcat01" in question_of(first) and "IG01 calls Tomcat01" in question_of(first)
    assert str(scene.folder.parents[1]) not in json.dumps(model_server.requests)


def test_json_holds_the_opinion_of_another_provider_with_inspects_flags(scene, model_server):
    model_server.script = lambda request: "Cause: Tomcat02\nConclusion: A hunch."
    address = "--model-base-url", model_server.url.removesuffix("/v1")
    arguments = "-M", f"api_key={KEY}", "-M", "streaming=false"
    result = diagnose(scene, "--format", "json", "--model", CLAUDE, *address, *arguments)
    whole = json.loads(result.stdout)
    opinion = whole.pop("model")
    assert whole == json.loads(diagnose(scene, "--format", "json").stdout)
    assert opinion["error"] is None
    assert opinion["component"] == "Tomcat02" and opinion["engine_rank"] != 1
    assert opinion["conclusion"] == "A hunch." and opinion["tokens"] > 0
    assert KEY not in result.output


def test_a_model_that_only_looks_is_asked_for_its_answer(scene, model_server):
    def script(request):
        if not request.get("tools"):
            return Said("Cause: unknown\nConclusion: I cannot te", cut_off=True)
        return "show_calls", {"component": "IG01"}

    model_server.script = script
    opinion = json.loads(diagnose(scene, "--format", "json", "--model", MODEL).stdout)["model"]
    assert opinion["error"] is None
    assert opinion["look_ups"] == MAX_TURNS and opinion["component"] is None
    assert "Its turns ran out" in opinion["notes"][0] and "cut off" in opinion["notes"][1]
    assert not model_server.invalid


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (OVERFLOW, "Serve a larger context"),
        (Raw(401, {"error": {"message": f"Wrong key {KEY} {MARKUP}"}}), "API key was refused"),
        (Raw(403, {"error": {"message": "Not in your region"}}), "403: "),
        (Raw(404, {"error": {"message": "No such route"}}), "Check its name and the base URL"),
        (None, "no answer in words"),
    ],
)
def test_a_providers_failure_keeps_the_ranking(scene, model_server, monkeypatch, reply, advice):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    model_server.script = lambda request: reply
    result = diagnose(scene, "--model", MODEL, "--html", "page.html")
    page = Path("page.html").read_text(encoding="utf-8")
    assert result.exit_code == 1 and "1. Tomcat01" in result.stdout
    assert advice in result.stderr and advice in page and "gave no opinion" in page
    assert KEY not in result.output + page and "\x1b" not in result.output
    assert list(Path().iterdir()) == [Path("page.html")]


@pytest.mark.parametrize(
    ("model", "advice"), [("openai/gpt-4.1", "OPENAI_API_KEY"), ("gpt-4.1", "<api_name>/")]
)
def test_a_model_that_cannot_be_set_up_keeps_the_ranking(
    scene, model_server, monkeypatch, model, advice
):
    monkeypatch.delenv("OPENAI_API_KEY")
    result = diagnose(scene, "--model", model, "--format", "json")
    whole = json.loads(result.stdout)
    assert result.exit_code == 1 and whole["suspects"][0]["component"] == "Tomcat01"
    assert advice in whole["model"]["error"] and "[bold]" not in result.stderr


def test_a_server_that_is_not_there_is_given_up(scene, model_server, monkeypatch):
    monkeypatch.setattr("openrca_inspect.evaluation.consultation.MOST_RETRIES", 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        url = f"http://me:{KEY}@{address}/v1"
        result = diagnose(scene, "--model", MODEL, "--model-base-url", url)
    assert result.exit_code == 1 and "1. Tomcat01" in result.stdout
    assert f"at {address} succeeded. Check the address" in result.stderr
    assert KEY not in result.output


def test_an_address_with_no_scheme_is_refused(scene, model_server):
    url = model_server.url.removeprefix("http://")
    result = diagnose(scene, "--model", MODEL, "--model-base-url", url)
    assert result.exit_code == 1 and "must begin with http://" in result.stderr


@pytest.mark.slow
def test_ctrl_c_keeps_the_ranking_and_leaves_no_log(scene, model_server, monkeypatch, tmp_path):
    is_over = threading.Event()
    model_server.script = lambda request: is_over.wait() and "Too late."
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    running = start("openrca", *words(scene, "--model", MODEL, "--html", "page.html"))
    wait_for(lambda: model_server.requests)
    running.send_signal(signal.SIGINT)
    printed, _ = running.communicate()
    is_over.set()
    assert "1. Tomcat01" in printed and "It was interrupted" in printed
    assert "Traceback" not in printed and Path("page.html").exists()
    assert not list(tmp_path.rglob("*.eval"))


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        (["-M", "a=1"], "Name one with --model"),
        (["--model", MODEL, "-M", KEY], "NAME=VALUE"),
        (["--model", MODEL, "-M", f"api_key=[{KEY}"], "api_key is not YAML"),
    ],
)
def test_wrong_flags_are_refused_without_repeating_a_key(scene, flags, advice):
    result = diagnose(scene, *flags)
    assert result.exit_code and advice in result.stderr and KEY not in result.output


@pytest.mark.parametrize(
    "reply",
    [
        "Cause: Tomcat01\nConclusion: It is busy.\nEvidence:\n- a\nCheck next:\n- b",
        "## Root cause\n`tomcat01`\n\n## Conclusion\nIt is\nbusy.\n## Evidence\n1. a\n"
        "## What to check next\n* b",
        "Cause: IG01?\n```text\n- **Cause:** Tomcat01 (pod)\n**Conclusion**: It is busy.\n"
        "EVIDENCE: a\r\nCheck next: b\n- b\n```",
    ],
)
def test_a_reply_is_read_in_any_usual_dress(diagnosis, reply):
    opinion = read_opinion("m", reply, [], diagnosis)
    assert opinion.component == "Tomcat01" and opinion.conclusion.endswith("It is busy.")
    assert [citation.quote for citation in opinion.evidence] == ["a"]
    assert opinion.check_next == ("b",)


@pytest.mark.parametrize(
    "reply", ["Tomcat01 is fine.", "Cause: not Tomcat01", "Cause: Tomcat09", "Cause: unknown"]
)
def test_no_component_is_read_into_a_reply_and_its_words_are_kept(diagnosis, reply):
    opinion = read_opinion("m", reply, [], diagnosis)
    assert opinion.component is None and reply in opinion.conclusion


LINE = 'requests{code="500"} rises from 0.2 to 95.5 at 14:12.'


@pytest.mark.parametrize(
    ("quote", "is_found"),
    [
        (LINE, True),
        (f"- {LINE}", True),
        (f'"{LINE.upper()}"', True),
        ("The card says `rises from 0.2  to 95.5`, which is a lot", True),
        (LINE.replace("95.5", "96.5"), False),
        ("rises from 0.2 to 95", False),
        ("rises from 0.2 to 9", False),
        ("2 to 95.5 at 14:12", False),
        ("rises", False),
        ('""', False),
        (f"From show_series: {LINE} That is a lot.", True),
        (f"From show_series: {LINE.replace('0.2', '0.3')}", False),
    ],
)
def test_a_citation_is_found_only_if_it_quotes_a_line(diagnosis, quote, is_found):
    sources = [Source("a tool", f"Strongest changes:\n\n- {LINE}")]
    (citation,) = read_opinion("m", f"Evidence:\n- {quote}", sources, diagnosis).evidence
    assert (citation.line, citation.source) == ((LINE, "a tool") if is_found else (None, None))


def test_a_model_cannot_cite_its_own_words_back_from_a_tool(scene, model_server):
    claim = "the database was dropped at noon"

    def script(request):
        if results_of(request):
            return f"Evidence:\n- {claim}"
        calls = [
            ("show_logs", {"component": "Tomcat01", "contains": claim}),
            ("show_calls", {"component": f"Tomcat01 ({claim})"}),
            ("show_series", {"component": "Tomcat01", "kpi": claim}),
            ("show_calls", {"component": claim}),
        ]
        return Said(calls=calls)

    model_server.script = script
    opinion = json.loads(diagnose(scene, "--format", "json", "--model", MODEL).stdout)["model"]
    assert opinion["evidence"] == [{"quote": claim, "line": None, "source": None}]


def test_a_look_up_says_which_series_its_lines_are_of(diagnosis):
    for topic in ("series", "peers"):
        found = look_up(diagnosis, topic, "tomcat 1", "cpuutil")
        assert found.title == f"the {topic} of Tomcat01 ({KPI})"


def test_calls_that_metrics_or_logs_name_are_shown_but_hints_are_not(diagnosis):
    edges = Dependency("Tomcat01", "Redis01", "logs"), Dependency("Tomcat01", "MG01", "depends_on")
    telemetry = replace(diagnosis.telemetry, dependencies=edges)
    text = look_up(replace(diagnosis, telemetry=telemetry), "calls", "Tomcat01").text
    assert "Tomcat01 calls Redis01, going by its logs." in text and "MG01" not in text
