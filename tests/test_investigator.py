"""The `investigator` solver in a run. test_cards.py tests what it is shown."""

import json
import re

import pytest
from inspect_ai.log import resolve_sample_attachments

from openrca_inspect import bank, detector, investigator
from testbed.support import cases_of, command, results, run, score_of, scripted
from tests.agent_support import first_answer, first_sample

TOOLS = ["show_series", "show_calls", "show_logs", "compare_peers"]
pytestmark = pytest.mark.slow


def requests_of(sample):
    events = resolve_sample_attachments(sample, "full").events
    return [event for event in events if event.event == "model"]


def first_card(messages):
    """Answers as the first card does."""
    heading = re.search(r"\n1\. (\S+) .*reason: (.*); onset: (.*);", messages[1].text)
    keys = ("occurrence datetime", "component", "reason")
    named = zip(keys, heading.group(3, 1, 2), strict=True)
    return json.dumps({"1": {f"root cause {key}": value for key, value in named}}, indent=1)


def test_it_reads_cards_looks_closer_and_is_its_own_set_up(generated):
    code = '\'); import os; os._exit(1) #\n"""\\'
    calls = [(tool, {"component": "tomcat 1"}) for tool in TOOLS]
    slips = [
        ("show_series", {"component": code * 1000, "kpi": None}),
        ("show_series", {}),
        ("python", {"code": "1"}),
    ]
    sample = first_sample(
        generated, investigator(), scripted(calls, slips, first_answer(generated))
    )
    assert score_of(sample).value["strict"] == 1

    first = requests_of(sample)[0]
    assert [tool.name for tool in first.tools] == TOOLS
    system, question = first.input
    assert not re.search(r"(?i)python|pandas|DATA_DIR|csv|\{\{", system.text)
    assert question.text.startswith(cases_of(generated, "bank")[0].question.instruction)
    assert "\n1. " in question.text
    *found, unknown, missing, python = results(sample)
    assert all(text.startswith("Taking that name to mean Tomcat01.") for text in found)
    assert "-> Tomcat01: " in found[1]
    assert unknown.startswith("No component fits")
    assert "'component' is a required property" in missing
    assert "python not found" in python

    first_sample(generated, detector(), scripted())
    report = json.loads(command("openrca", "report", "logs", "--format", "json").stdout)
    names = sorted("investigator" in row["name"] for row in report["runs"])
    assert names == [False, True]


def test_what_it_is_shown_does_not_depend_on_the_labels(data):
    def shown():
        model = scripted([(tool, {"component": "MG01"}) for tool in TOOLS])
        sample = first_sample(data, investigator(), model)
        return [message.text for message in requests_of(sample)[-1].input], sample.target

    before, target = shown()
    components = ("MG01", "MG02", "IG01", "IG02", "Mysql0.", "Redis0.", "Tomcat0.", "apache0.")
    for name in ("query.csv", "record.csv"):
        path = data / "Bank" / name
        text = re.sub("|".join(components), "Redis02", path.read_text("utf-8"))
        path.write_text(text, "utf-8")
    after, other_target = shown()
    assert other_target != target
    assert after == before


def test_it_takes_the_tasks_prompt_and_turns(generated, tmp_path):
    (prompt := tmp_path / "prompt.md").write_text("Mine.\n{{telemetry}}\n{{method}}", "utf-8")
    model = scripted(("show_calls", {"component": "MG01"}), first_answer(generated))
    task = {"system_prompt": str(prompt), "max_turns": 1}
    sample = first_sample(generated, investigator(), model, task)
    system = requests_of(sample)[0].input[0].text
    assert system.startswith("Mine.\n# Your evidence")
    assert "at most 1 rounds" in system
    assert "Python" not in system
    assert score_of(sample).metadata["forced_answer"]
    assert score_of(sample).value["strict"] == 1


def test_without_telemetry_it_has_no_cards_and_no_tools(generated):
    model = scripted(first_answer(generated))
    sample = first_sample(generated, investigator(), model, {"telemetry": "none"})
    (request,) = requests_of(sample)
    assert not request.tools
    assert "No telemetry is available" in request.input[0].text
    assert request.input[1].text == cases_of(generated, "bank")[0].question.instruction
    assert score_of(sample).value["strict"] == 1


def test_a_limit_keeps_the_turns_in_the_log(generated):
    model = scripted(*[("show_calls", {"component": "MG01"})] * 9)
    sample = first_sample(generated, investigator(), model, token_limit=250)
    assert sample.limit.type == "token"
    # After one turn it is asked for the answer, and its calls from then on are not run.
    assert len(results(sample)) == 1
    assert score_of(sample).value["strict"] == 0


@pytest.mark.docker
@pytest.mark.reference
def test_the_real_case_in_docker(reference):
    calls = [
        ("show_series", {"component": "mg02", "kpi": "jvm cpu load"}),
        ("compare_peers", {"component": "MG02", "kpi": "JVM_CPULoad"}),
        ("show_logs", {"component": "Tomcat01"}),
    ]
    task = bank(data_dir=str(reference / "dataset"))
    log = run(task, scripted(calls, first_card), solver=investigator(), sample_id="bank-046")
    series, peers, lines = results(resolve_sample_attachments(log.samples[0], "full"))
    assert "13:45 0.885, 13:46 29.3" in series
    assert re.search(r"\nMG02: 0\.\d+ -> \d\d.*\nMG01: 0\.\d+ -> 0\.\d+", peers)
    assert "lines in the window" in lines
    assert score_of(log.samples[0]).value["strict"] == 1
