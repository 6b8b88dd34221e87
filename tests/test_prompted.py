"""The prompting baselines: what the sample holds, and how it is cut."""

import csv
import re
from datetime import datetime
from pathlib import Path

import pytest

from openrca_inspect import OpenRCAError, bank, openrca, prompted
from openrca_inspect.agents import excerpt_text
from openrca_inspect.evidence.excerpts import take
from openrca_inspect.evidence.plan import Plan
from openrca_inspect.results.reading.inputs import read_runs
from openrca_inspect.results.reading.prediction_files import Leniency
from openrca_inspect.results.statistics import published
from openrca_inspect.results.statistics.published import published_beside
from openrca_inspect.systems.description import select_systems
from testbed.model_server import OVERFLOW, Said, served
from testbed.support import cases_of, right_answer, run, score_of, scripted
from tests.agent_support import first_answer, first_sample, in_turn, stopped

(BANK,) = select_systems("Bank")
START = datetime(2021, 3, 4, 13, 30, tzinfo=BANK.zone)
AT = int(START.timestamp())
METRICS, TRACES, LOGS = "metric/metric_container.csv", "trace/trace_span.csv", "log/log_service.csv"
APP = "metric/metric_app.csv"


@pytest.fixture(autouse=True)
def _generated_telemetry(instant_kernel, generated, monkeypatch):
    monkeypatch.setenv("DATA_DIR", str(generated))


def sample_of(folder, tables, sampling="oracle", seed="bank-000"):
    headers = {table.path: table.columns for table in BANK.description.tables}
    for path, rows in tables.items():
        (file := folder / "2021_03_04" / path).parent.mkdir(parents=True, exist_ok=True)
        with file.open("w", encoding="utf-8", newline="") as out:
            csv.writer(out).writerows([headers[path], *rows])
    plan = Plan(BANK.description.model_dump(mode="json"), str(folder), None, AT, AT + 1800)
    return {excerpt["path"]: excerpt["items"] for excerpt in take(plan, sampling, seed)}


def test_a_series_is_the_first_reading_of_each_minute_of_the_window(tmp_path):
    readings = [(90, 9), (61, 2.123456), (-1, 9), (0, 1), (180, 1234567.8), (1800, 9), (1799, 4)]
    rows = [(AT + second, "MG01", "a,CPU_CPUCpuUtil", value) for second, value in readings]
    rows += [(AT, "MG01", "shows_no_fault", 5), (AT + 120, "MG01", "a,CPU_CPUCpuUtil", "")]
    assert sample_of(tmp_path, {METRICS: rows}) == {
        METRICS: [f'MG01,"a,CPU_CPUCpuUtil",1,2.1235,,1234568{"," * 26}4']
    }


def test_traces_are_whole_and_the_first_to_begin_in_a_minute(tmp_path):
    spans = [("late", 5), ("a", 70), ("a", 2), ("early", -1), ("early", 1), ("b", 75)]
    spans += [("z", 1799), ("z", 1801), ("after", 1800)]
    long_id = "21030400016232062871"
    rows = [((AT + second) * 1000, "IG01", "p", long_id, trace, 7) for trace, second in spans]
    line = f"{{}},IG01,p,{long_id},{{}},7".format
    assert sample_of(tmp_path, {TRACES: rows})[TRACES] == [
        f"{line('13:30:02', 'a')}\n{line('13:31:10', 'a')}",
        line("13:31:15", "b"),
        f"{line('13:59:59', 'z')}\n{line('14:00:01', 'z')}",
    ]


def test_a_log_gives_the_first_entry_of_every_twelve_seconds_on_one_line(tmp_path):
    entries = [(11, "no"), (0, "two\nlines"), (12, "x" * 5000), (23, "no")]
    rows = [("id", AT + second, "IG01", "gc", text) for second, text in entries]
    assert sample_of(tmp_path, {LOGS: rows})[LOGS] == [
        "id,13:30:00,IG01,gc,two lines",
        f"id,13:30:12,IG01,gc,{'x' * 1000}...",
    ]


def test_balanced_draws_as_many_kpis_as_the_oracle_has_from_each_table_in_turn(tmp_path):
    kpis = [f"{n}_CPU_CPUCpuUtil" for n in range(6)] + [f"other{n}" for n in range(200)]
    tables = {METRICS: [(AT, "MG01", kpi, 1) for kpi in kpis], APP: [(AT, 1, 2, 3, 4, "Service1")]}
    one, again, other = (sample_of(tmp_path, tables, "balanced", seed) for seed in "aab")
    assert (len(one[APP]), len(one[METRICS])) == (3, 3)
    assert all(re.match(r"Service1,(rr,1|sr,2|cnt,3|mrt,4),", line) for line in one[APP])
    assert one == again != other


def test_a_cut_takes_the_same_share_of_each_table_from_all_over_it():
    whole = [
        {"path": METRICS, "kind": "series", "items": [f"{n:04}" for n in range(1000)]},
        {"path": LOGS, "kind": "lines", "items": ["```é" * 20] * 100},
    ]
    shown = excerpt_text.fit(whole, BANK.description, START, 4000)
    text = excerpt_text.write(shown, BANK.description, START)
    series, lines = (excerpt["items"] for excerpt in shown)
    assert 3850 < len(text.encode()) <= 4000
    assert len(series) / 10 == pytest.approx(len(lines), abs=1)
    for group in (lambda n: n // 100, lambda n: n % 10):
        counts = [sum(group(int(item)) == each for item in series) for each in range(10)]
        assert max(counts) - min(counts) <= 4
    assert text.count("````") == 2


@pytest.mark.reference
@pytest.mark.parametrize("reasoning", ["direct", "cot"])
@pytest.mark.parametrize("sampling", ["oracle", "balanced"])
def test_each_variant_makes_one_call_on_the_real_case(
    reference, model_server, monkeypatch, sampling, reasoning
):
    monkeypatch.setenv("DATA_DIR", str(reference / "dataset"))
    question = cases_of(reference / "dataset", "bank")[46].question
    answer = right_answer(question.scoring_points)
    model_server.script = lambda request: Said(answer, input_tokens=len(str(request)) // 3)
    task = bank(data_dir=str(reference / "dataset"), sandbox="local")
    solver = prompted(sampling, reasoning)
    log = run(task, served(), solver=solver, sample_id="bank-046")
    (sample,), (request,) = log.samples, model_server.requests
    shown = request["messages"][-1]["content"]
    assert (score_of(sample).value["strict"], score_of(sample).metadata["model_events"]) == (1, {})
    assert not request.get("tools")
    assert BANK.description.notes[-1] in request["messages"][0]["content"]
    assert shown.startswith(question.instruction)
    assert ("step by step" in shown) == (reasoning == "cot")
    assert ("## metric_app" in shown) == (sampling == "balanced")
    assert sampling == "balanced" or re.search(r"(?m)^MG02,[^,]+JVM_CPULoad,", shown)

    (logged,) = read_runs([Path(log.location)], None, Leniency(), [])
    notes, figure = [], {"oracle": "7.16%", "balanced": "6.27%"}[sampling]
    assert published_beside([logged], notes) == []
    assert f"{sampling} sampling, the paper gives {figure} for Gemini 1.5 Pro" in notes[0]
    monkeypatch.setattr(published, "is_whole_benchmark", lambda run: True)
    beside = published_beside([logged], notes)
    assert (len(beside), len(notes), f"{beside[7].strict:.2%}") == (10, 1, figure)


@pytest.mark.slow
@pytest.mark.real_kernel
def test_every_system_gives_the_same_sample_with_the_toolkit(data):
    def prompts(**arguments):
        task = openrca(data_dir=str(data), sandbox="local", **arguments)
        ids = ["telecom-001", "market-1-002"]
        return [s.messages[1].text for s in run(task, solver=prompted(), sample_id=ids).samples]

    plain = prompts()
    assert plain == prompts(toolkit=True)
    for text in plain:
        traces = re.search(r"(?s)## trace_span.*?csv\n(.*?)\n```", text)[1].split("\n\n")
        assert len({re.search(r"(\d\d:\d\d):", trace)[1] for trace in traces}) == len(traces) > 3
        assert max(trace.count("\n") for trace in traces) > 1


@pytest.mark.slow
@pytest.mark.real_kernel
def test_a_disguised_case_shows_no_old_name_or_date(data):
    sample = first_sample(data, prompted("oracle"), scripted(), {"disguise": 7})
    plain = first_sample(data, prompted("oracle"), scripted())
    shown = "".join(message.text for message in sample.messages)
    assert not re.search("|".join([*BANK.description.component_names, "2021.03"]), shown)
    assert sample.metadata["excerpt"]["tables"] == plain.metadata["excerpt"]["tables"]


def test_the_log_says_how_much_was_cut_to_the_budget(generated):
    sample = first_sample(generated, prompted("oracle", budget=5000), scripted())
    record = sample.metadata["excerpt"]
    assert 9000 < sum(len(message.text.encode()) for message in sample.messages[:2]) <= 10_000
    assert (record["budget"], record["refusals"]) == (5000, 0)
    assert record["bytes_shown"] < record["bytes_sampled"] / 2
    assert 0 < record["tables"][METRICS]["shown"] < record["tables"][METRICS]["sampled"]
    assert "sample_cut" in score_of(sample).metadata["model_events"]


def test_a_prompt_that_is_refused_as_too_long_is_halved(generated, model_server):
    answer = first_answer(generated)
    model_server.script = lambda request: OVERFLOW if len(str(request)) > 9000 else answer
    sample = first_sample(generated, prompted(), served(), turn_limit=1)
    assert score_of(sample).value["strict"] == 1
    assert score_of(sample).metadata["model_events"] == {"sample_cut": 1}
    assert sample.metadata["excerpt"]["refusals"] == len(model_server.requests) - 1 > 0
    assert sample.metadata["excerpt"]["bytes_shown"] > 2000


def test_a_context_too_small_for_the_question_is_an_overflow(generated):
    sample = first_sample(generated, prompted(), in_turn(*[stopped("model_length", "No.")] * 20))
    assert score_of(sample).metadata["outcome"] == "context_overflow"
    assert "prompt_overflow" in score_of(sample).metadata["model_events"]


def test_a_server_that_cuts_the_prompt_in_silence_is_noticed(generated, model_server):
    model_server.script = lambda request: Said("Unsure.", input_tokens=len(str(request)) // 6)
    sample = first_sample(generated, prompted("oracle"), served())
    assert score_of(sample).metadata["model_events"] == {"prompt_truncated": 1}


def test_the_control_shows_only_the_question(generated):
    sample = first_sample(generated, prompted(), scripted(), {"telemetry": "none"})
    assert "No telemetry is available" in sample.messages[0].text
    assert sample.messages[1].text.startswith(f"{sample.input}\n\nReply with the JSON alone")


def test_bad_arguments_name_the_fix(generated):
    for given, said in [
        ({"sampling": "orcale"}, "Did you mean oracle"),
        ({"reasoning": True}, "Choose from: direct, cot"),
        ({"budget": "8k"}, "budget must be a whole number"),
    ]:
        with pytest.raises(OpenRCAError, match=said):
            prompted(**given)
    sample = first_sample(generated, prompted(budget=10), scripted())
    assert "budget=10 leaves no room" in sample.error.message
