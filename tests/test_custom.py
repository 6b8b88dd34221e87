"""A user's own system, `openrca queries` and the splits. The system is the one in the manual."""

import re
import shlex
import shutil
import tomllib
from collections import Counter
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner

from openrca_inspect import OpenRCAError, custom, detector, grade, guess, openrca
from openrca_inspect.cases.cases import read_questions
from openrca_inspect.cli.queries import queries as queries_command
from openrca_inspect.data.own_data import read_own_cases
from openrca_inspect.results.reading.log_files import provenance
from openrca_inspect.systems.description import all_systems
from openrca_inspect.systems.own_system import read_own_systems
from testbed.support import (
    ROOT,
    command,
    logs,
    py,
    results,
    right_answer,
    run,
    score_of,
    scripted,
    sh,
)
from tests import results_support

MANUAL = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/custom.md").read_text("utf-8"), re.S))


@pytest.fixture(scope="session")
def example(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("example")):
        exec(MANUAL["python"], {})
        Path("shop/record.csv").write_text(MANUAL["csv"], encoding="utf-8")
        Path("shop/system.toml").write_text(MANUAL["toml"], encoding="utf-8")
        return Path("shop").resolve()


@pytest.fixture
def shop(example):
    return Path(shutil.copytree(example, "shop"))


def queries(*words, code=0):
    done = CliRunner().invoke(queries_command, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


def samples(folder="shop", **arguments):
    return list(custom(data_dir=str(folder), sandbox="local", **arguments).dataset)


@pytest.mark.docker
def test_the_manuals_example_becomes_a_scored_run_and_a_report(shop):
    *_, report = (command(*shlex.split(line)).stdout for line in MANUAL["sh"].splitlines())
    (log,) = logs()
    assert [score_of(sample).value["strict"] for sample in log.samples] == [1, 1, 1, 1]
    assert re.search(r"detector.*100\.0", report)
    assert provenance(log)["description"]["timezone"] == "America/New_York"


@pytest.mark.slow
def test_the_repeated_hour_is_two_windows_with_their_own_offsets(shop):
    look = "len(load('hosts', '2024-11-03 01:00{}', '01:30')), len(load('hosts', day='2024_11_03'))"
    steps = [py(look.format("-05:00")), py(look.format("")), sh("ls $DATA_DIR/*")]
    task = custom(data_dir="shop", sandbox="local", toolkit=True)
    early, late = run(task, scripted(*steps), sample_id=["shop-001", "shop-002"]).samples
    for sample, hours in ((early, 4), (late, 5)):
        assert f"(UTC-0{hours}:00)" in sample.input
        assert set(re.findall(r"UTC-\d", sample.messages[0].text)) == {f"UTC-{hours}"}
        assert sample.metadata["failures"] == 1
    assert early.metadata["window"] != late.metadata["window"]
    counts, ambiguous, listing = results(late)
    assert (counts, listing) == (f"({30 * 8}, {25 * 60 * 8})", "telemetry")
    assert "Write '2024-11-03 01:00-04:00' or '2024-11-03 01:00-05:00'" in ambiguous
    assert not (shop / "query.csv").exists()


def test_the_floor_runs_on_it(shop):
    log = run(custom(data_dir="shop", sandbox="local", num_examples=1), solver=guess("prior"))
    assert "db-1" in log.samples[0].output.completion


def test_a_draft_runs_as_it_is_and_lists_healthy_components(shop):
    (shop / "system.toml").unlink()
    spans = "span_id,parent_id,host,at,duration\n007,1,web-1,1730556600000,3.5\n"
    (shop / "telemetry/2024_11_02/metric/calls.csv").write_text(spans, encoding="utf-8")
    assert "--draft --timezone" in queries(shop, code=1)
    assert "Did you mean America/New_York" in queries(
        shop, "--draft", "--timezone=new_york", code=1
    )
    queries(shop, "--draft", "--timezone", "America/New_York")
    draft = tomllib.loads((shop / "system.toml").read_text("utf-8"))
    calls, hosts = draft["tables"]
    assert draft["components"] == {"host": ["db-1", "web-1", "web-2", "web-3"]}
    assert (calls["time_column"], calls["time_unit"], calls["numbers"]) == (
        "at",
        "ms",
        ["duration"],
    )
    assert (calls["spans"]["parent"], hosts["series"]["kpi"]) == ("parent_id", "kpi")
    log = run(custom(data_dir="shop", sandbox="local", num_examples=1), solver=detector())
    assert log.status == "success"
    assert "exists. Pass --force" in queries(shop, "--draft", "--timezone=UTC", code=1)


def test_a_draft_finds_the_hosts_of_wide_metrics_or_warns(shop):
    def drafted(column):
        for path in shop.glob("telemetry/*/metric/hosts.csv"):
            time = path.read_text("utf-8").splitlines()[1].rpartition(",")[2]
            path.write_text(f"{column},cpu,timestamp\nweb-9,1,{time}\n", encoding="utf-8")
        printed = queries(shop, "--draft", "--timezone=America/New_York", "--force")
        assert "hosts.csv is not described as `series`" in printed
        return "web-9" in (shop / "system.toml").read_text("utf-8"), "the healthy ones" in printed

    assert drafted("Host") == (True, False)
    assert drafted("box") == (False, True)


def test_a_draft_takes_the_column_that_the_record_names_and_a_duration_unit(shop):
    spans = "span_id,parent_id,pod,service,at,duration\n1,,web-1-x,web-1,1730556600,52000\n"
    (shop / "telemetry/2024_11_02/metric/calls.csv").write_text(spans, encoding="utf-8")
    queries(shop, "--draft", "--timezone=America/New_York", "--force")
    spans = read_own_systems(shop)[0].description.tables[0].spans
    assert (spans.component, spans.duration_unit) == ("service", "us")


def test_a_record_needs_one_time_column_and_is_asked_for_where_it_belongs(shop):
    record = shop / "record.csv"
    record.write_text("component,reason\ndb-1,memory leak\n", encoding="utf-8")
    assert "no timestamp or datetime column" in queries(shop, code=1)
    record.write_text("component,reason,timestamp\ndb-1,memory leak,1730666400\n", encoding="utf-8")
    assert len(samples()) == 1
    record.unlink()
    assert f"{record.resolve()} is missing" in queries(shop, code=1)


def test_the_local_abbreviation_settles_the_repeated_hour(shop):
    by_offset = [(sample.input, sample.target) for sample in samples()]
    edit(shop / "record.csv", "-04:00", " EDT")
    edit(shop / "record.csv", "-05:00", " EST")
    assert [(sample.input, sample.target) for sample in samples()] == by_offset


def test_exported_predictions_are_reported_like_their_log(shop):
    log = run(custom(data_dir="shop", sandbox="local"), solver=guess("first"))
    results_support.openrca("export", log.location)
    (exported,) = results_support.report_of("predictions", "--data-dir", "shop")["runs"]
    (logged,) = results_support.report_of("logs")["runs"]
    for key in ("data", "overall", "floor"):
        assert exported[key] == logged[key]
    assert logged["floor"]["by_strategy"]["prior"] is not None


def test_questions_are_seeded_or_all_and_never_replaced_unasked(shop):
    unwritten = samples()
    queries(shop)
    first = (shop / "query.csv").read_bytes()
    assert [(s.input, s.target) for s in samples()] == [(s.input, s.target) for s in unwritten]
    assert "--force" in queries(shop, "--seed=1", code=1)
    assert "must not be a record.csv" in queries(shop, "--force", "-o", shop / "record.csv", code=1)
    assert (shop / "query.csv").read_bytes() == first
    queries(shop, "--seed=1", "--force")
    assert (shop / "query.csv").read_bytes() != first

    with (shop / "record.csv").open("a", encoding="utf-8") as record:
        record.write("host,web-3,memory leak,,2024-11-02 14:29:59\n")
    queries(shop, "--all", "--force")
    asked = Counter(
        (sample.metadata["task_index"], sample.metadata["failures"]) for sample in samples()
    )
    assert asked == {(f"task_{n}", count): 5 - 2 * count for n in range(1, 8) for count in (1, 2)}
    assert all(grade(right_answer(sample.target), sample.target).score == 1 for sample in samples())

    with (shop / "record.csv").open("a", encoding="utf-8") as record:
        record.write("host,db-1,memory leak,,2024-11-02 14:01:00\n")
    with pytest.raises(OpenRCAError, match=r"asks about 2 .* has 3 in that half hour"):
        samples()
    (shop / "telemetry" / "2024_31_03").mkdir()
    assert "2024_31_03 is not a date" in queries(
        shop, "--draft", "--timezone=UTC", "--force", code=1
    )


def test_queries_warns_of_odd_labels_and_empty_windows(shop):
    edit(
        shop / "record.csv", "web-1,high CPU usage,,2024-11-02", "Web-1,high CPU usage,,2024-11-05"
    )
    (shop / "telemetry/2024_11_03/metric/hosts.csv").write_text(
        "host,kpi,value,timestamp\nweb-1,cpu_percent,1,1730611000\n", encoding="utf-8"
    )
    label, *windows, _ = queries(shop).splitlines()
    assert re.search(r"row 0 .*'Web-1' is not among the candidates.*Did you mean web-1", label)
    assert [re.findall(r"2024_11_\d\d|\d\d:\d\d", line) for line in windows] == [
        ["2024_11_03", "01:00", "15:30"],
        ["2024_11_05", "14:00"],
    ]


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("system.toml", '"America/New_York"', '"EDT"', "timezone: 'EDT' is not a zone's name"),
        ("system.toml", "about =", "abuot =", r"abuot: Unknown key .* Did you mean about"),
        ("system.toml", 'kpi = "kpi",', 'kpis = "kpi",', r"tables\[0\].series.kpis: .* mean kpi"),
        ("system.toml", 'time_unit = "s"\n', "", r"tables\[0\].time_unit: It is missing"),
        ("system.toml", '_unit = "s"', '_unit = "sec"', r"time_unit: .*'s' or 'ms', not 'sec'"),
        ("system.toml", '["host"]', '"host"', r"reasons\[0\].levels: It must be a list"),
        ("system.toml", '["host"]', '["pod"]', r"reasons\[0\].levels: Unknown level 'pod'"),
        ("system.toml", "^cpu_percent$", "(cpu", r"reasons\[0\].rises\[0\]: .* regular expression"),
        ("system.toml", '_column = "timestamp"', '_column = "at"', "time_column: Unknown column"),
        ("system.toml", 'numbers = ["value"]', "", r"tables\[0\].numbers: Add 'value'"),
        ("system.toml", "metric/hosts", "../../record", r"tables\[0\].path: .* within a day's"),
        ("system.toml", "network latency", "memory leak", r"reasons\[2\].name: .* used twice"),
        (
            "system.toml",
            'value = "percent"',
            'value = ""\nzone = ""',
            r"columns.zone, but the first",
        ),
        ("system.toml", "network latency", 'a \\"b\\"', r"reasons\[2\].name: No answer can"),
        ("system.toml", "network latency", "", r"reasons\[2\].name: It is empty"),
        ("system.toml", "network latency", " \u200b", r"reasons\[2\].name: It is empty"),
        ("system.toml", "network latency", "n" * 1001, r"reasons\[2\].name: It is over 1,000"),
        ("system.toml", '"web-3"', '" "', "components.host: It is empty"),
        ("system.toml", '"Shop"', '""', "name: It is empty"),
        ("system.toml", "[components]", '[components]\n"" = ["a"]', r"components\]: It is empty"),
        ("system.toml", "[comp", '[[deployments]]\nid_prefix = ""\n[comp', "prefix: It is empty"),
        ("system.toml", "[comp", f'[[deployments]]\nfolder = "{"a" * 300}"\n[comp', "up to 200"),
        ("system.toml", '"Shop"', "[" * 5000 + "]" * 5000, "too deeply"),
        ("system.toml", '"Shop"', "{a=" * 5000 + "1" + "}" * 5000, "too deeply"),
        ("system.toml", "about =", "a." * 10**5 + "about =", "too deeply"),
        ("system.toml", '"Shop"', "9" * 5000, "not valid TOML"),
        ("system.toml", "^cpu_percent$", "(" * 5000 + ")" * 5000, "not a regular expression"),
        ("system.toml", "^cpu_percent$", "a{99999999999}", "not a regular expression"),
        (
            "record.csv",
            "14:10:00",
            "14:10:00 PDT",
            "row 0 .* PDT is not what America/New_York calls",
        ),
        ("record.csv", "memory leak", '"memory\nleak"', "row 1 .* has a line break"),
        ("system.toml", '"Shop"', "Shop", r"not valid TOML: .*line 1"),
        ("system.toml", "[components]", '[[deployments]]\nfolder = ".."\n[components]', "folder:"),
        ("record.csv", "01:12:00-04:00", "01:12:00", "row 1 .* clocks of America/New_York change"),
        ("record.csv", "2024-11-02 14:10", "2024-03-10 02:10", "row 0 .* clocks of"),
        ("record.csv", ",,2024-11-03 01:12", ",1730614320,2024-11-03 01:12", "Correct one of them"),
        ("telemetry/2024_11_03/metric/hosts.csv", "host,kpi", "host;kpi", "separated by commas"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_place(shop, file, old, new, message):
    edit(shop / file, old, new)
    with pytest.raises(OpenRCAError, match=message):
        read_own_cases(shop, *read_own_systems(shop))


def test_several_deployments_and_a_split_of_ones_own(shop):
    with pytest.raises(OpenRCAError, match="test_days"):
        samples(split="test")
    with pytest.raises(OpenRCAError, match="Run openrca_inspect/custom"):
        openrca(data_dir="shop")
    for name in ("east", "west"):
        shutil.copytree(shop, f"both/{name}", ignore=shutil.ignore_patterns("*.toml"))
    places = "".join(
        f'[[deployments]]\nfolder = "{name}"\ntest_days = ["2024_11_02"]\n'
        for name in ("east", "west")
    )
    Path("both/system.toml").write_text(MANUAL["toml"] + places, encoding="utf-8")
    assert queries("both/west").count("Wrote") == 1
    assert [sample.id for sample in samples("both", split="test")] == ["east-000", "west-000"]
    assert len(samples("both", systems="WEST", split="train")) == 3


@pytest.mark.reference
@pytest.mark.parametrize("system", all_systems(), ids=lambda system: system.name)
def test_queries_reproduces_the_real_scoring_points(reference, system):
    real = reference / "dataset" / system.name / "query.csv"
    queries(real.parent, "--tasks-from", real, "--output", "ours.csv")
    ours, theirs = (
        [(question.task_index, question.scoring_points) for _, question in read_questions(path)]
        for path in (Path("ours.csv"), real)
    )
    assert ours == theirs


@pytest.mark.reference
def test_the_splits_are_fixed_and_share_no_day(reference):
    days, counts = {}, {}
    for split, telemetry in (("train", "day"), ("test", "system")):
        task = openrca(data_dir=str(reference / "dataset"), sandbox="local", split=split)
        assert task.metadata["openrca"]["protocol"]["telemetry"] == telemetry
        days[split] = {
            (sample.metadata["system"], sample.metadata["day"]) for sample in task.dataset
        }
        counts[split] = list(Counter(sample.metadata["system"] for sample in task.dataset).values())
    assert not days["train"] & days["test"]
    assert counts == {"train": [99, 37, 37, 46], "test": [37, 14, 33, 32]}
    assert sorted({day for _, day in days["test"]}) == [
        *("2020_05_28", "2020_05_29", "2020_05_30", "2020_05_31"),
        *("2021_03_09", "2021_03_10", "2022_03_20"),
    ]
