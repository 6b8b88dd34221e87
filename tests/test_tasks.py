import hashlib
import re
import shutil
from pathlib import Path

import click
import pytest

from openrca_inspect import OpenRCAError, bank, custom, grade, market, openrca, telecom
from openrca_inspect.evaluation.arguments import Arguments, read_arguments
from openrca_inspect.switches import parse_switch, yes_or_no
from openrca_inspect.systems.description import select_systems
from testbed.support import cases_of, command, results, run, scripted, sh
from tests.test_grading import FIRST, points


def ids(task):
    return [sample.id for sample in task.dataset]


def prompt_of(task):
    return run(task, limit=1).samples[0].messages[0].text


@pytest.fixture
def local(generated):
    return {"data_dir": str(generated), "sandbox": "local"}


@pytest.mark.reference
def test_the_real_tasks(reference):
    options = {"data_dir": str(reference / "dataset"), "sandbox": "local"}
    sizes = [len(task(**options).dataset) for task in (bank, telecom, market, openrca)]
    assert sizes == [136, 51, 148, 335]
    sample = bank(**options).dataset[46]
    assert (sample.id, sample.metadata) == (
        "bank-046",
        {
            "system": "Bank",
            "row": 46,
            "task_index": "task_2",
            "difficulty": "easy",
            "difficulty_level": 0,
            "day": "2021_03_04",
            "split": "train",
            "window": "Bank 2021-03-04 13:30",
            "window_start": "2021-03-04T13:30:00+08:00",
            "timezone": "Asia/Shanghai",
            "failures": 1,
        },
    )


def test_choosing_cases(local, generated):
    assert ids(market(cloudbed=2, num_examples=2, **local)) == ["market-2-000", "market-2-001"]
    assert ids(openrca(systems="MARKET/cloudbed-1", **local)) == ids(market(cloudbed="1", **local))
    both = ids(bank(**local)) + ids(telecom(**local))
    assert ids(openrca(systems=["telecom", "Bank", "bank"], **local)) == both
    assert ids(openrca(systems="telecom, bank", **local)) == both
    harder = [case.id for case in cases_of(generated) if case.question.difficulty != "easy"]
    assert ids(openrca(difficulty=["Hard", "middle"], **local)) == harder
    assert ids(openrca(difficulty="medium,hard", num_examples=2, **local)) == harder[:2]


def test_data_dir_defaults_to_the_environment(generated, monkeypatch):
    monkeypatch.setenv("OPENRCA_DATA_DIR", str(generated))
    assert len(bank(sandbox="local").dataset) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"systems": "Markt"}, "Did you mean Market"),
        ({"systems": "Bank"}, "openrca_inspect/openrca"),
        ({"cloudbed": 3}, "Choose from: 1, 2"),
        ({"difficulty": "tricky"}, "easy, medium, hard"),
        ({"telemetry": "days"}, "Did you mean day"),
        ({"sandbox": "podman"}, "docker, k8s, local"),
        ({"max_turns": -1}, "max_turns must be"),
        ({"num_examples": 1.5}, "num_examples must be"),
        ({"num_examples": 0}, "No case is left"),
        ({"memory": 8}, "like 8g"),
        ({"toolkit": "maybe"}, "toolkit must be true or false"),
        ({"sandbox_data_dir": "/opt"}, "that the image does not use"),
        ({"cpus": 0}, "cpus must be"),
        ({"cell_timeout": "long"}, "cell_timeout must be"),
        ({"sandbox_data_dir": "data"}, "absolute path"),
        ({"sandbox_data_dir": "/usr/data"}, "absolute path"),
        ({"system_prompt": "Be brief."}, "must name a text file"),
        ({"data_dir": __file__}, "must be a folder"),
    ],
)
def test_a_bad_argument_names_the_fix(local, arguments, message):
    with pytest.raises(OpenRCAError, match=message):
        market(**local | arguments)


def test_a_misspelt_argument_is_refused_in_python_and_warned_of_by_inspect(local, monkeypatch):
    with pytest.raises(TypeError, match=r"bank\(\) .* 'max_turn'. Did you mean max_turns"):
        bank(max_turn=3, **local)
    for task, name in ((bank, "cloudbed"), (custom, "revision")):
        with pytest.raises(TypeError, match=name):
            task(**local | {name: 1})
    given = {"max_turn": 3, "telemetry": "none", "toolkit": "OFF", "cloudbed": 2} | local
    warnings = []
    monkeypatch.setattr("logging.Logger.warning", lambda _, text: warnings.append(text))
    log = run("openrca_inspect/market", task_args=given, limit=1)
    assert "param 'max_turn' not used by task 'openrca_inspect/market'" in warnings
    assert (log.eval.task_args["max_turns"], log.eval.task_version) == (30, 3)
    # An eval-set's identity depends on this order.
    assert list(log.eval.task_args_passed) == [
        *("cloudbed", "data_dir", "telemetry", "sandbox", "toolkit")
    ]


def test_a_switch_in_any_spelling():
    words = {True: True, " Yes": True, "on": True, False: False, "NO": False, "off": False}
    others = {"1": True, "0": False, None: False}
    assert {word: parse_switch("plots", word) for word in words | others} == words | others
    assert {word: yes_or_no(word) for word in words | others} == words | dict.fromkeys(others)


@pytest.mark.slow
def test_bad_input_stops_inspect_before_any_model_call_with_no_traceback(data, model_server):
    (data / "Telecom" / "record.csv").unlink()
    for systems, message in (("Bnak", "Did you mean Bank?"), ("Telecom", "record.csv is missing")):
        done = command(
            *("inspect", "eval", "openrca_inspect/openrca", "--model", "openai/gpt-4.1-mini"),
            *("-T", f"data_dir={data}", "-T", f"systems={systems}"),
            check=False,
        )
        assert done.returncode == 1
        assert message in done.stdout
        assert "Traceback" not in done.stdout
    assert model_server.requests == []


@pytest.mark.parametrize("system", select_systems(), ids=lambda system: system.name)
def test_the_prompt_has_the_schema_and_candidates_and_no_hints(local, system):
    prompt, description = prompt_of(openrca(systems=system.name, **local)), system.description
    expected = [f"DATA_DIR/{system.name}/telemetry/", "UTC+8"]
    expected += [reason.name for reason in description.reasons]
    expected += [name for names in description.components.values() for name in names]
    expected += [
        f"`{name}`" for table in description.tables for name in (table.path, *table.columns)
    ]
    assert [text for text in expected if text not in prompt] == []
    assert "{{" not in prompt
    assert not any(re.search(kpi, prompt) for reason in description.reasons for kpi in reason.rises)


def test_banks_prompt_names_the_days_in_seconds_and_its_template_scores_1(local):
    prompt = prompt_of(bank(**local))
    assert "milliseconds, but **seconds** on 2021_03_23, 2021_03_24, 2021_03_25" in prompt
    answer = re.search(r"```json.*?```", prompt, re.DOTALL)[0]
    for blank, value in zip(
        ("YYYY-MM-DD HH:MM:SS", "COMPONENT", "REASON"), FIRST.values(), strict=True
    ):
        answer = answer.replace(blank, value)
    for asked in (FIRST, {"reason": FIRST["reason"]}):
        assert grade(answer, points(asked)).score == 1


def test_a_file_replaces_the_system_prompt(local):
    Path("own.md").write_text('Say {"1": {}} for $X.\r\n{{ system }}\r\n', encoding="utf-8-sig")
    assert prompt_of(bank(system_prompt="own.md", **local)) == 'Say {"1": {}} for $X.\nBank'
    Path("own.md").write_text("{{candidate}}", encoding="utf-8")
    with pytest.raises(OpenRCAError, match="Did you mean candidates"):
        bank(system_prompt="own.md", **local)


@pytest.mark.parametrize(("telemetry", "days"), [("system", 2), ("day", 1), ("none", 0)])
def test_the_local_sandbox_shows_only_its_scope(local, telemetry, days):
    log = run(
        bank(telemetry=telemetry, **local), scripted(sh("find -L $DATA_DIR -type f")), limit=1
    )
    found = results(log.samples[0])[0]
    assert len(set(re.findall(r"Bank/telemetry/(\w+)", found))) == days
    assert found.count(".csv") == 4 * days


def test_the_log_records_the_data_and_the_protocol(local, generated):
    log = run(bank(max_turns=7, telemetry="day", **local), limit=1)
    recorded = log.eval.metadata["openrca"]
    digest = hashlib.sha256((generated / "Bank" / "query.csv").read_bytes()).hexdigest()
    assert recorded["data"]["questions_sha256"] == {"Bank": digest}
    assert (recorded["data"]["source"], recorded["data"]["partial"]) == ("generated", False)
    assert recorded["protocol"].items() >= {"max_turns": 7, "telemetry": "day"}.items()
    assert log.eval.tags == ["generated-data"]


def test_a_missing_day_is_a_sample_error_and_other_gaps_mark_the_run(data):
    cases = cases_of(data, "bank")
    gone, kept = sorted({case.day for case in cases})
    shutil.rmtree(data / "Bank" / "telemetry" / gone)
    pointer = data / "Bank" / "telemetry" / kept / "trace" / "trace_span.csv"
    pointer.write_text("version https://git-lfs.github.com/spec/v1\n", encoding="utf-8")

    log = run(bank(data_dir=str(data), sandbox="local"), fail_on_error=False)
    assert log.eval.metadata["openrca"]["data"]["gaps"] == [
        f"Bank/telemetry/{gone}",
        f"Bank/telemetry/{kept}/trace/trace_span.csv",
    ]
    assert "partial-data" in log.eval.tags
    for sample in log.samples:
        if sample.metadata["day"] == gone:
            assert "has no telemetry" in sample.error.message
            assert not sample.scores
            assert not sample.model_usage
        else:
            assert sample.scores


@pytest.mark.parametrize("name", ["record.csv", "metric/Query (1).CSV", "notes.txt", "link", "up"])
def test_a_label_file_in_the_telemetry_stops_the_run(data, name):
    day = next((data / "Bank" / "telemetry").iterdir())
    if name in {"link", "up"}:
        (day / name).symlink_to(data / "Bank" / ("query.csv" if name == "link" else ""))
    else:
        shutil.copy(data / "Bank" / "record.csv", day / name)
    with pytest.raises(OpenRCAError, match="looks like a label file"):
        bank(data_dir=str(data), sandbox="local")


ODD_VALUES = [None, "", True, -7, 1.5, 20210304, "a b", ["a", 1], {"a": 1}, Path("p"), b"x"]


@pytest.mark.parametrize("name", Arguments.model_fields)
def test_a_value_of_any_type_is_read_or_gets_our_own_error(name):
    for value in ODD_VALUES:
        try:
            read = read_arguments("task", [name], {name: value})
        except OpenRCAError as error:
            assert name.partition("_")[0] in error.message
        else:
            assert read.model_fields_set == {name}


def test_a_task_is_built_without_docker_and_refuses_only_to_run(generated, monkeypatch):
    monkeypatch.setenv("PATH", "")
    # Inside a command or outside one.
    with click.Context(click.Command("look")):
        task = bank(data_dir=str(generated))
    assert len(task.dataset) == len(bank(data_dir=str(generated)).dataset) == 4
    with pytest.raises(OpenRCAError, match="Docker is not installed"):
        run(task)
