"""`openrca diagnose`, and the cards and look-ups, on one hand-made incident with hostile text."""

import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from openrca_inspect.agents.prompting import fill, read_prompt
from openrca_inspect.cli import main
from openrca_inspect.evidence.cards import cards
from openrca_inspect.evidence.diagnosis import Call
from openrca_inspect.evidence.lookups import ROOM, look_up
from openrca_inspect.systems.description import select_systems
from testbed.support import command
from tests.scenes import Scene

MARKUP = "</svg><img src=x onerror=alert()>\x1b[2J\u202e"
KPI = "OSLinux-CPU_CPU_CPUCpuUtil"


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    made = Scene(tmp_path_factory.mktemp("data") / "Bank/telemetry", select_systems("Bank")[0])
    made.kpi("Tomcat01", KPI, 20, 0.5, (12, 6, 70))
    made.kpi("Tomcat01", f"CPU {MARKUP}", 20, 0.5, (12, 6, 70))
    made.kpi("Tomcat02", KPI, 20, 0)
    made.log("Tomcat01", f"ERROR {MARKUP}", np.linspace(12, 17, 60))
    made.traffic([["IG01"], ["Tomcat01", "Tomcat02"], ["MG01"]])
    made.write()
    return made


@pytest.fixture(scope="module")
def diagnosis(scene):
    return scene.diagnosis()


def words(scene, *more):
    start = f"{scene.window:%Y-%m-%d}", "14:00"
    return ["diagnose", str(scene.folder.parents[1]), "--start", *start, "--end", "14:30", *more]


def with_calls(diagnosis, pairs):
    waits = diagnosis.telemetry.calls[0].waits
    calls = tuple(Call(caller, callee, 5, 0, 1e9, waits) for caller, callee in pairs)
    return replace(diagnosis, telemetry=replace(diagnosis.telemetry, calls=calls))


def test_text_and_json_name_the_failure_and_the_unused_table(scene):
    text = CliRunner().invoke(main, words(scene), color=True).stdout
    assert text.startswith("The likely cause is Tomcat01 (")
    assert "1. Tomcat01 (pod): high CPU usage" in text
    assert "Tables not used:\n- metric/metric_app.csv" in text
    assert "onerror" in text
    assert text.replace("\n", "").isprintable()
    found = json.loads(CliRunner().invoke(main, words(scene, "--format=JSON", "--top=1")).stdout)
    (suspect,) = found["suspects"]
    assert (found["stands_out"], suspect["component"]) == (True, "Tomcat01")
    assert found["end"] == f"{scene.window:%Y-%m-%d}T14:30:00+08:00"
    assert suspect["findings"][0]["during"] == pytest.approx(90, abs=3)


def test_the_cards_say_when_nothing_stands_out(diagnosis):
    for suspects in ((), (replace(diagnosis.suspects[0], confidence=0.1),)):
        assert "Nothing stands out" in cards(replace(diagnosis, suspects=suspects, trouble=0.1))


@pytest.mark.parametrize(
    ("more", "said"),
    [
        (["--top", "0"], "--top must be from 1"),
        (["--start", "04/03/2021 14:00"], "'2021-03-04 14:00+08:00' or '2021-04-03 14:00+08:00'"),
        (["--start", "14:00"], "YYYY-MM-DD HH:MM"),
        (["--start", "9999-12-31 23:50"], "YYYY-MM-DD HH:MM"),
        (["--start", "2001-01-01 14:00"], "Check the time and its zone"),
        (["--end", "13:00"], "hours apart"),
        (["--system", "bnak"], "Bank"),
    ],
)
def test_bad_input_names_the_fix(scene, more, said):
    result = CliRunner().invoke(main, words(scene, *more))
    assert (result.exit_code, result.stdout) == (1, "")
    assert said in result.stderr


def test_the_page_never_replaces_telemetry(scene):
    table = next(scene.folder.rglob("*.csv"))
    result = CliRunner().invoke(main, words(scene, "--html", str(table)))
    assert "is one of the inputs" in result.stderr


@pytest.mark.slow
def test_the_command_does_not_import_inspect(scene):
    code = "import sys; sys.modules['inspect_ai'] = None; import openrca_inspect.cli as c; c.main()"
    assert "Wrote" in command(sys.executable, "-c", code, *words(scene, "--html", "a.html")).stdout


@pytest.mark.parametrize("filler", ["x", "9 ", "故", "🔥", '"', "\n```\n"])
def test_the_cards_have_fewer_than_6000_bytes_and_so_tokens(diagnosis, filler):
    long = filler * 900
    suspect = replace(diagnosis.suspects[0], component=long, reason=long, evidence=(long,) * 8)
    text = cards(replace(diagnosis, suspects=(suspect,) * 50, notes=(f"In {long}",) * 20))
    assert len(fill(read_prompt("investigator/cards"), {"cards": text}).encode()) < 6000
    assert "\n10. " in text
    assert text.count("\n- ") >= 10
    assert "\n```" not in text


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        (("series", "Tomcat01"), f"- Tomcat01: {KPI} rises"),
        (("series", "tomcat_2", "cpuutil"), "13:50-14:39 20"),
        (("series", "Tomcat01 (pod)", "cpu"), "More than one series of Tomcat01 fits"),
        (("series", "Tomcta01"), "to mean Tomcat01"),
        (("series", "Tomcat09"), "No component fits 'Tomcat09'"),
        (("series", ""), "Call again with one name"),
        (("series", "Redis01"), "Redis01 has no series"),
        (("peers", "Tomcat01", KPI), "\nTomcat02: 20 -> 20"),
        (("calls", "MG01"), "(2 in, 0 out)"),
        (("logs", "Tomcat01", "error"), "ERROR: 60 lines in the window, from 14:12"),
        (("logs", "MG01"), "Components with logs: Tomcat01."),
    ],
)
def test_a_look_up_answers_or_says_what_to_ask(diagnosis, asked, said):
    reply = look_up(diagnosis, *asked).text
    assert said in reply
    assert reply.replace("\n", "").isprintable()


def test_a_long_reply_is_cut_and_says_so(diagnosis):
    many = with_calls(diagnosis, [("MG01", f"故{at}") for at in range(500)])
    reply = look_up(many, "calls", "MG01").text
    assert len(json.dumps(reply)) <= ROOM
    assert reply.endswith("more lines are left out.]")
