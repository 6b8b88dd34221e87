"""What was written against a release's docs keeps working, and what it stored still opens.

tests/released/ holds what each release really wrote. Only public names are used here.
"""

import asyncio
import csv
import io
import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import entry_points
from pathlib import Path
from unittest.mock import ANY

import pytest
import yaml
from click.testing import CliRunner
from inspect_ai import eval as inspect_eval
from inspect_ai.log import read_eval_log
from inspect_ai.model import get_model
from inspect_ai.util import registry_create, registry_info

import openrca_inspect
from openrca_inspect.training import Environment
from testbed.hub_server import Hub
from testbed.model_server import results_of
from testbed.support import command
from tests.import_support import described, matrix, saved
from tests.released.interface import describe_commands, describe_name

RELEASED = Path(__file__).parent / "released"
FIRST = "0.1.0"
SECOND = "0.2.0"
(SCRIPT,) = entry_points(group="console_scripts", name="openrca")
DAY = "Telecom/telemetry/2020_04_11"
# The changelog gives the step from this module of 0.1.0 to `openrca_inspect.synth`.
WITHDRAWN = "openrca_inspect.telemetry."
# The changelog gives the steps to the old defaults: `--realism clean` and `--days 1`.
NEW_DEFAULTS = {
    ("openrca_inspect.synth.synthesize", "realism"),
    ("openrca_inspect.synth.synthesize", "days"),
    ("openrca synth", "--realism"),
}
WINDOW = "--start 2026-03-02T14:00 --end 14:30"

only_first = pytest.mark.parametrize("release", [FIRST])
since_second = pytest.mark.parametrize("release", [SECOND])


@pytest.fixture(params=[FIRST, SECOND])
def release(request):
    return request.param


@pytest.fixture
def interface(release):
    return json.loads((RELEASED / release / "interface.json").read_bytes())


@pytest.fixture(autouse=True)
def stored(release, tmp_path):
    """The release's files in the working folder, as if they had been written there."""
    with tarfile.open(RELEASED / release / "stored.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for log in Path("runs").iterdir():
        move_log(log, tmp_path)
    for path in Path("home").rglob("compose.yaml"):
        path.write_bytes(path.read_bytes().replace(b"/released", bytes(tmp_path)))
    # A columnar copy knows its CSV file by the nanosecond, which an archive does not keep.
    for columnar in Path("cache").rglob(".openrca/columnar/v1"):
        for summary in columnar.rglob("*.json"):
            modified = json.loads(summary.read_bytes())["made_from"]["modified_ns"]
            table = columnar.parents[2] / summary.relative_to(columnar).with_suffix(".csv")
            os.utime(table, ns=(modified, modified))


@pytest.fixture
def released_hub(monkeypatch):
    server = Hub(Path("generated").absolute())
    monkeypatch.delenv("HF_HUB_OFFLINE")
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    yield server
    server.close()


def move_log(path, folder):
    with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as old, zipfile.ZipFile(path, "w") as new:
        for name in dict.fromkeys(old.namelist()):
            new.writestr(name, old.read(name).replace(b"/released", bytes(folder)))


def openrca(line):
    done = CliRunner().invoke(SCRIPT.load(), line.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def assert_holds(now, then, where="it"):
    """`now` has all that `then` has. Only keys may have been added."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{where} has lost {key}"
            assert_holds(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), where
        for at, value in enumerate(then):
            assert_holds(now[at], value, f"{where}[{at}]")
    else:
        assert now == (pytest.approx(then) if isinstance(then, float) else then), where


def rows(text):
    def parse(cell):
        return float(cell) if re.fullmatch(r"\d+\.\d+", cell) else cell

    return [
        {column: parse(cell) for column, cell in row.items()}
        for row in csv.DictReader(io.StringIO(text))
    ]


def written(name):
    return Path("written", name).read_text("utf-8")


def released_report(name):
    report = json.loads(written(name))
    del report["package_version"]
    # Sentences for people may be improved. Programs read a mark's code.
    report["notes"] = [ANY] * len(report["notes"])
    for rule in report.get("why_rules", {}).values():
        rule["misses"] = ANY
    for run in report["runs"]:
        for mark in run["marks"]:
            del mark["text"]
    # Version 2 leaves sample errors out of the scores. These logs have none.
    return report | {"schema_version": 2}


def assert_gives_the_samples_of(name, log):
    then = read_eval_log(f"runs/{log}.eval")
    task = registry_create("task", f"openrca_inspect/{name}", **then.eval.task_args)
    for new, old in zip(task.dataset, then.samples, strict=True):
        assert (new.id, new.input, new.target) == (old.id, old.input, old.target)
        assert_holds(new.metadata, old.metadata)
    assert_holds(task.metadata["openrca"]["data"], then.eval.metadata["openrca"]["data"])


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*.csv")}


def snapshot(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in files}


def scores_of(log):
    return {
        sample.id: {name: given.value for name, given in sample.scores.items()}
        for sample in log.samples
    }


def metrics_of(log):
    return {
        f"{result.scorer} {result.name} {name}": metric.value
        for result in log.results.scores
        for name, metric in result.metrics.items()
    }


def test_functions_take_the_same_arguments_with_the_same_defaults(interface):
    for name, then in interface["names"].items():
        if name.startswith(WITHDRAWN):
            continue
        now = describe_name(name)
        if "attributes" in then:
            assert set(now["attributes"]) >= set(then["attributes"]), name
            continue
        parameters = {parameter["name"]: parameter for parameter in now["parameters"]}
        for at, old in enumerate(then["parameters"]):
            new = parameters.pop(old["name"], None)
            assert new, f"{name} has lost {old['name']}"
            if (name, old["name"]) not in NEW_DEFAULTS:
                assert old["default"] in {new["default"], "required"}, (name, new)
            if old["kind"] == "POSITIONAL_OR_KEYWORD":
                assert (now["parameters"][at], new["kind"]) == (new, old["kind"]), name
        added = [new for new in parameters.values() if not new["kind"].startswith("VAR_")]
        assert all(new["default"] != "required" for new in added), name
    top = {name.split(".")[1] for name in interface["names"] if name.count(".") == 1}
    assert top <= set(openrca_inspect.__all__)


def test_commands_take_the_same_flags_with_the_same_defaults(interface):
    commands = describe_commands(SCRIPT.load())
    for words, flags in interface["commands"].items():
        for flag, now in commands[words].items():
            assert not now["required"] or flags.get(flag, {}).get("required"), (words, flag)
        for flag, then in flags.items():
            now = commands[words][flag]
            assert not now["choices"] or set(then["choices"]) <= set(now["choices"]), (words, flag)
            assert now["takes_many"] or not then["takes_many"], (words, flag)
            assert now["takes_a_value"] == then["takes_a_value"], (words, flag)
            if (words, flag) not in NEW_DEFAULTS:
                assert now["default"] == then["default"], (words, flag)


@since_second
def test_inspect_finds_the_same_names():
    for name in ("analyst", "rca_agent"):
        assert callable(registry_create("agent", f"openrca_inspect/{name}"))
    for name in ("coding_agent", "investigator", "prompted"):
        assert registry_info(getattr(openrca_inspect, name)).name == f"openrca_inspect/{name}"
    for name in ("detector", "guess"):
        assert callable(registry_create("solver", f"openrca_inspect/{name}"))
    for name in ("openrca_score", "openrca_case", "openrca_reward"):
        assert callable(registry_create("scorer", f"openrca_inspect/{name}"))


@since_second
def test_each_task_gives_the_same_sample_ids():
    synthesize = pkgutil.resolve_name("openrca_inspect.synth.synthesize")
    summary = synthesize(Path("all"), cases=1, size="tiny")
    assert summary.bytes > 0 < len(summary.systems[0].days)
    ids = {"bank": ["bank-000"], "telecom": ["telecom-000"]}
    ids["market"] = ["market-1-000", "market-2-000"]
    ids["openrca"] = [sample_id for some in ids.values() for sample_id in some]
    for name, expected in ids.items():
        task = registry_create("task", f"openrca_inspect/{name}", data_dir="all", sandbox="local")
        assert [sample.id for sample in task.dataset] == expected


@since_second
def test_the_documented_grade():
    result = openrca_inspect.grade(
        '{"1": {"root cause component": "Tomcat01", "root cause reason": "high CPU usage"}}',
        "The only predicted root cause component is Tomcat01\n"
        "The only predicted root cause reason is network latency\n",
    )
    assert isinstance(result, openrca_inspect.Grade)
    assert (result.score, result.passed, result.failed) == (
        0.5,
        ("Tomcat01",),
        ("network latency",),
    )
    with pytest.raises(openrca_inspect.OpenRCAError):
        openrca_inspect.grade("", "No scoring point.")


def test_logs_give_the_same_report():
    report = "report runs/finished.eval runs/custom.eval"
    then = released_report("report.json")
    assert_holds(json.loads(openrca(f"{report} --format json --html page.html")), then)
    assert_holds(rows(openrca(f"{report} --format csv")), rows(written("report.csv")))
    assert "telecom-002" in Path("page.html").read_text("utf-8")


def test_a_log_gives_the_same_exports_and_they_the_same_scores():
    openrca("export runs/finished.eval -o now")
    assert Path("now/Telecom.csv").read_bytes() == Path("written/Telecom.csv").read_bytes()
    openrca("score -p written/Telecom.csv -q generated/Telecom/query.csv -r now/score.csv")
    assert_holds(rows(Path("now/score.csv").read_text("utf-8")), rows(written("score.csv")))
    now, then = openrca("export runs/finished.eval --format chat -o -"), written("chat.jsonl")
    now = now.replace(str(Path.cwd()), "/released")
    assert_holds(*([json.loads(line) for line in text.splitlines()] for text in (now, then)))


@pytest.mark.slow
@pytest.mark.parametrize(
    "passes",
    [
        ["--action overwrite"],
        [
            "--scorer openrca_inspect/openrca_score --action overwrite",
            "--scorer openrca_inspect/openrca_case --action append",
        ],
    ],
    ids=["plain", "named"],
)
def test_inspect_score_gives_a_log_its_scores_and_metrics_again(model_server, passes):
    then = read_eval_log("runs/finished.eval")
    for flags in passes:
        command("inspect", "score", "runs/finished.eval", "--overwrite", *flags.split())
    now = read_eval_log("runs/finished.eval")
    assert_holds(scores_of(now), scores_of(then))
    assert_holds(metrics_of(now), metrics_of(then))
    for new, old in zip(now.samples, then.samples, strict=True):
        assert_holds(new.scores["openrca_score"].metadata, old.scores["openrca_score"].metadata)


def test_a_generated_folder_and_a_system_toml_give_the_same_samples():
    assert_gives_the_samples_of("telecom", "finished")
    assert_gives_the_samples_of("custom", "custom")


@since_second
def test_logs_of_disguised_and_imported_cases_give_the_same_report():
    now = json.loads(openrca("report runs/disguised.eval runs/imported.eval --format json"))
    assert_holds(now, released_report("more.json"))


@since_second
def test_an_imported_folder_gives_the_same_sample_and_the_same_first_suspect():
    assert_gives_the_samples_of("custom", "imported")
    then = json.loads(written("diagnosis.json"))
    now = json.loads(openrca(f"diagnose incident {WINDOW} --format json"))
    assert now.keys() >= then.keys()
    assert now["suspects"][0].keys() >= then["suspects"][0].keys()
    (first,) = openrca_inspect.diagnose("incident", "2026-03-02 14:00", "14:30", top=1)
    for fact in ("component", "reason", "time"):
        assert now["suspects"][0][fact] == then["suspects"][0][fact]
    assert first.component == then["suspects"][0]["component"]


@since_second
def test_an_imported_folder_takes_its_exports_again_and_new_ones():
    old_tables, old_description = contents("incident"), described("incident")
    openrca("import incident exports")
    tables = contents("incident")
    for path, table in old_tables.items():
        now = [row for row in rows(tables[path].decode()) if "_request" not in row.get("kpi", "")]
        assert_holds(now, rows(table.decode()), path.name)
    assert_holds(described("incident"), old_description)

    labels = {"__name__": "cpu_percent", "service": "cart", "pod": "cart-0", "node": "node-1"}
    openrca(f"import incident {saved('later.json', matrix((labels, [55]), start=1800))}")
    metrics = Path("incident/telemetry/2026_03_02/metric/metrics.csv")
    old_lines = set(tables[metrics].splitlines())
    new_lines = set(metrics.read_bytes().splitlines())
    assert new_lines == old_lines | {b"1772461800000,cart,cpu_percent,55.0"}


@since_second
def test_a_seed_gives_the_same_disguise():
    assert_gives_the_samples_of("telecom", "disguised")


@since_second
@pytest.mark.slow
def test_a_disguised_copy_is_brought_up_to_date_where_it_lies():
    folder = "cache/.openrca/disguised"
    pull = "pull --data-dir cache --systems Telecom --toolkit --disguise 7"
    then = contents(folder)
    openrca(pull)
    migrated = contents(folder)
    assert migrated.keys() == then.keys()
    for path, table in then.items():
        assert migrated[path].count(b"\n") == table.count(b"\n"), path
    shutil.rmtree(folder)
    openrca(pull)
    assert contents(folder) == migrated


@since_second
@pytest.mark.slow
def test_the_documented_training_loop_earns_its_reward():
    sample = read_eval_log("runs/finished.eval").samples[0]
    function = {"name": "python", "arguments": json.dumps({"code": "6 * 7"})}
    call = {"id": "first", "type": "function", "function": function}
    replies = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "assistant", "content": sample.output.completion},
    ]

    async def play():
        async with (
            Environment(data_dir="generated", systems="Telecom", sandbox="local", warm=0) as world,
            world.episode(world.case_ids[0]) as episode,
        ):
            assert episode.tools
            assert await episode.call("python", code="1 + 1") == "2"
            while not episode.done:
                reply = replies.pop(0)
                episode.messages += [reply, *await episode.step(reply)]
            assert episode.messages[-2]["content"] == "42"
            assert not episode.out_of_turns
            assert not episode.events
            return episode.grade(episode.answer).score

    assert asyncio.run(play()) == 1


@pytest.mark.slow
def test_the_detector_still_solves_the_cases_of_a_system_toml():
    task = openrca_inspect.custom(data_dir="shop", sandbox="local")
    (now,) = inspect_eval(task, solver=openrca_inspect.detector(), model="none", display="none")
    then = read_eval_log("runs/custom.eval")
    assert metrics_of(now).keys() >= metrics_of(then).keys()
    strict = "openrca_score strict accuracy"
    assert metrics_of(now)[strict] >= metrics_of(then)[strict] > 0


@pytest.mark.slow
def test_a_cache_and_its_columnar_copy_are_used_offline(model_server):
    tables = snapshot("cache/Telecom")
    assert openrca_inspect.pull("cache", "Telecom", toolkit=True) == Path("cache").absolute()
    count = ("python", {"code": "print(len(sql('select * from metric_app')))"})
    model_server.script = lambda request: "Done." if results_of(request) else count
    task = openrca_inspect.telecom(data_dir="cache", sandbox="local", toolkit=True, num_examples=1)
    model = get_model("openai/scripted", responses_api=False, memoize=False)
    inspect_eval(task, model=model, display="none")
    lines = Path("cache", DAY, "metric/metric_app.csv").read_bytes().splitlines()
    assert results_of(model_server.requests[-1])[0].strip() == str(len(lines) - 1)
    assert snapshot("cache/Telecom") == tables


@since_second
def test_a_columnar_copy_is_not_built_again():
    before = snapshot("cache")
    openrca("pull --data-dir cache --systems Telecom --toolkit")
    assert snapshot("cache") == before


@only_first
@pytest.mark.parametrize("is_writable", [True, False])
def test_a_columnar_copy_that_may_lack_rows_is_built_again(is_writable, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("elsewhere").absolute()))
    if not is_writable:
        # Root may write anywhere, whatever the modes.
        monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)
    kept = "cache/Telecom" if is_writable else "cache/.openrca/columnar"
    before = snapshot(kept)
    openrca("pull --data-dir cache --systems Telecom --toolkit")
    assert snapshot(kept) == before
    folder = Path("cache" if is_writable else "elsewhere")
    for table in Path("cache", DAY).rglob("*.csv"):
        (path,) = folder.rglob(f"{table.stem}.json")
        summary = json.loads(path.read_bytes())
        assert summary["quotes_checked"]
        assert summary["rows"] == len(table.read_bytes().splitlines()) - 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "sandbox"),
    [(FIRST, "local"), (SECOND, "local"), pytest.param(FIRST, "docker", marks=pytest.mark.docker)],
)
def test_eval_retry_finishes_a_run(sandbox, model_server, released_hub):
    path = Path(f"runs/{sandbox}.eval")
    then = read_eval_log(path)
    assert [bool(sample.error) for sample in then.samples] == [False, True]
    # The Docker run pulled into a cache of its own, and its compose file has the pull service.
    Path("cache").rename("pulled")
    call = ("python", {"code": "import os; print(os.listdir(f'{DATA_DIR}/Telecom/telemetry'))"})
    model_server.script = lambda request: "Done." if results_of(request) else call

    command("inspect", "eval-retry", path, "--log-dir", "retried")
    now = read_eval_log(next(Path("retried").glob("*.eval")))
    assert now.status == "success", now.error
    assert [sample.error for sample in now.samples] == [None, None]
    assert now.samples[0].scores == then.samples[0].scores
    assert "['2020_04_11']" in results_of(model_server.requests[-1])[0]
    assert len(model_server.requests) == 2
    (run,) = json.loads(openrca(f"report {path} retried --format json"))["runs"]
    assert (run["overall"]["attempts"], run["overall"]["correct"]) == (2, 1)
    # The new log holds a sample of the old task version, and says so without the old log too.
    (run,) = json.loads(openrca("report retried --format json"))["runs"]
    is_mixed = "mixed_versions" in {mark["code"] for mark in run["marks"]}
    assert is_mixed == (now.eval.task_version != then.eval.task_version)


@since_second
@pytest.mark.slow
def test_a_stored_job_fills_a_volume(released_hub):
    (container,) = yaml.safe_load(written("job.yaml"))["spec"]["template"]["spec"]["containers"]
    Path("volume").mkdir()
    words = ["volume" if word == "/volume" else word for word in container["command"][1:]]
    subprocess.run([sys.executable, *words], check=True)
    for table in Path("generated", DAY).rglob("*.csv"):
        pulled = "volume" / table.relative_to("generated")
        assert pulled.read_bytes() == table.read_bytes()
        assert list(Path("volume").rglob(f"{table.stem}.parquet"))
