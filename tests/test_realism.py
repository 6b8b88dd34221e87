"""The default realism, `real`, read back from its files."""

import asyncio
import fnmatch
import hashlib
import json
import math
import re
from datetime import datetime, timedelta
from itertools import groupby, product

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from openrca_inspect import OpenRCAError, telecom
from openrca_inspect.cases.cases import read_cases
from openrca_inspect.cli.synth import synth
from openrca_inspect.synth import synthesize
from openrca_inspect.training import Environment
from testbed.first_mover import FirstMover, read_series, solves
from testbed.generated_pods import pod_failures
from testbed.support import run, score_of
from testbed.z_scores import z_scores
from tests.test_synth import BANK, MARKET, TELECOM, contents, failures_of, load, write_record

# Of the `generated` fixture's labels, questions and marker as version 0.1.0 writes them.
RELEASED_DIGEST = "cfa21902d2f949f57d4d07cf1aef41aaa2939c04e39bc131d52db3fc35314ce6"
SYSTEMS = [BANK, TELECOM, pytest.param(MARKET, marks=pytest.mark.slow)]


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    out = tmp_path_factory.mktemp("real")
    synthesize(out, "bank,telecom", cases=8, days=1)
    return out


def with_failures(folder, system, failures, **options):
    """Generate from (component, reason, time, hardness)."""
    folder.mkdir(exist_ok=True)
    rows = pd.DataFrame(failures, columns=["component", "reason", "datetime", "hardness"])
    rows.assign(level="", timestamp="").to_csv(folder / "given.csv", index=False)
    synthesize(folder / "out", system.name, record=folder / "given.csv", **options)
    return folder / "out"


def series_of(out, system, table_name):
    """A column for each host and KPI, and a row for each time."""
    (table,) = (table for table in system.description.tables if table.name == table_name)
    frame = read_series(out, system, table, system.deployment.days[0])
    return frame.pivot_table("value", "at", ["host", "kpi"])


def assert_solvable(out, system, size="small"):
    mover = FirstMover(out, system, system.deployment.days[0], is_thin=size == "tiny")
    for _, together in groupby(failures_of(out, system), lambda failure: failure.window_start):
        failures = list(together)
        assert solves(mover, failures), (failures, mover.answer(failures[0].window_start))


def test_clean_labels_and_questions_are_written_as_the_first_release_wrote_them(generated):
    files = sorted(
        (path.as_posix(), data)
        for path, data in contents(generated).items()
        if "telemetry" not in path.parts
    )
    digest = hashlib.sha256(b"".join(name.encode() + data for name, data in files))
    assert digest.hexdigest() == RELEASED_DIGEST


@pytest.mark.parametrize("system", [BANK, TELECOM], ids=["Bank", "Telecom"])
def test_clean_and_real_are_the_same_system(real, tmp_path, system):
    """Each clean series is also a real one."""
    synthesize(tmp_path, system.name, cases=1, realism="clean")
    for table in system.description.tables:
        if table.series:
            clean, restless = (series_of(out, system, table.name) for out in (tmp_path, real))
            assert set(clean.columns) <= set(restless.columns), table.name


@pytest.mark.parametrize("system", [BANK, TELECOM], ids=["Bank", "Telecom"])
def test_every_drawn_case_can_be_solved(real, system):
    assert {case.question.failures for case in read_cases(real, system)} == {1, 2}
    assert_solvable(real, system)


@pytest.mark.parametrize("system", SYSTEMS, ids=["Bank", "Telecom", "Market"])
def test_every_drawn_case_of_a_tiny_day_can_be_solved(tmp_path, system):
    synthesize(tmp_path, system.name, cases=15, days=1, size="tiny")
    assert_solvable(tmp_path, system, "tiny")


@pytest.mark.parametrize("system", SYSTEMS, ids=["Bank", "Telecom", "Market"])
@pytest.mark.parametrize("size", ["tiny", "small"])
def test_every_reason_can_be_solved_at_the_greatest_hardness(tmp_path, system, size):
    description = system.description
    start = datetime.strptime(system.deployment.days[0], "%Y_%m_%d") + timedelta(minutes=67)
    failures = []
    for number, reason in enumerate(description.reasons):
        names = description.components[reason.levels[number % len(reason.levels)]]
        names = [name for name in names if "JVM" not in reason.name or re.match("IG|MG", name)]
        time = start + number * timedelta(minutes=23)
        failures.append((names[number % len(names)], reason.name, time, 100))
    assert_solvable(with_failures(tmp_path, system, failures, size=size), system, size)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_largest_z_score_names_about_as_many_pods_as_in_real_data():
    """It names 32 of the 57 real ones."""
    hits = []
    for failure, series in pod_failures(days=6):
        pod, _ = z_scores(series, math.ceil(failure.time.timestamp() / 60)).robust.idxmax()
        hits.append(pod == failure.component)
    assert len(hits) > 60
    # Two standard errors of the difference.
    assert np.mean(hits) == pytest.approx(32 / 57, abs=0.175)


def test_a_harder_fault_is_fainter_and_shorter(tmp_path):
    times = [datetime(2020, 4, 11, hour, 10, tzinfo=TELECOM.zone) for hour in (1, 2, 3, 4)]
    given = [
        (f"db_00{number + 1}", "db connection limit", f"{time:%F %T}", 100 * (number % 2))
        for number, time in enumerate(times)
    ]
    series = series_of(with_failures(tmp_path, TELECOM, given), TELECOM, "metric_service")
    rises = []
    for (host, *_), time in zip(given, times, strict=True):
        sessions, at = series[host, "Sess_Connect"], time.timestamp()
        rises.append((sessions.loc[at : at + 600] - sessions.median()).clip(lower=0).sum())
    assert min(rises[::2]) > 3 * max(rises[1::2]) > 0


def test_healthy_series_are_of_many_kinds(real):
    start = failures_of(real, BANK)[0].window_start.timestamp()
    series = series_of(real, BANK, "metric_container")
    hour = series.loc[start - 3600 : start - 60]
    steps = hour.apply(lambda column: column.dropna().diff())
    is_constant = hour.nunique() == 1
    assert 0.3 < is_constant.mean() < 0.7
    assert (~is_constant & (hour.median() == 0)).any(), "sparse"
    assert (~is_constant & (hour.median() > 0) & (steps.abs().median() == 0)).any(), "stepwise"
    assert (hour.max() > 5 * hour.median())[hour.median() > 0].any(), "spiky"
    uptimes = series.xs("OSLinux-OSLinux_ZABBIX_Host_Uptime", axis=1, level="kpi")
    assert (uptimes.diff().median() == 60).all(), "counters"
    assert (uptimes.diff() < 0).any(axis=None), "restarts"
    assert uptimes.loc[hour.index].isna().any(axis=None), "gaps"


@pytest.mark.parametrize("fixture", ["generated", "real"])
def test_telecoms_calls_run_in_the_real_lanes_which_its_description_lists(request, fixture):
    lanes = [
        ("os_021", ["docker_003", "docker_004"], ["docker_007", "docker_008"]),
        ("os_022", ["docker_001", "docker_002"], ["docker_005", "docker_006"]),
    ]
    expected = set()
    for gateway, front, back in lanes:
        expected.update(product([gateway], front), product(back, ["db_003"]))
        expected.update(product(front, [*back, "db_007", "db_009"]))

    spans = load(request.getfixturevalue(fixture), TELECOM, "trace_span")
    joined = spans.merge(spans, left_on="id", right_on="pid", suffixes=("", "_child"))
    remote, queries = joined[joined.cmdb_id != joined.cmdb_id_child], spans[spans.dsName != ""]
    calls = set(zip(remote.cmdb_id, remote.cmdb_id_child, strict=True))
    assert calls | set(zip(queries.cmdb_id, queries.dsName, strict=True)) == expected

    names, described = TELECOM.description.component_names, set()
    for callers, callees in TELECOM.description.depends_on.items():
        for callee in callees:
            described.update(product(fnmatch.filter(names, callers), fnmatch.filter(names, callee)))
    assert described == expected


def test_banks_spans_have_the_real_quirks(real):
    spans = load(real, BANK, "trace_span")
    assert spans.span_id.is_unique
    assert 0.2 < spans.span_id.str.isdecimal().mean() < 0.8
    roots = spans[spans.span_id == spans.parent_id]
    assert len(roots) > 0.99 * spans.trace_id.nunique()
    assert 0 < len({*spans.parent_id.tolist()} - {*spans.span_id.tolist()}) < len(spans) / 100


def test_the_layout_is_the_described_one_and_names_no_label(real):
    for system in (BANK, TELECOM):
        files = contents(real / system.name / "telemetry" / system.deployment.days[0])
        headers = {path.as_posix(): data.splitlines()[0].decode() for path, data in files.items()}
        assert headers == {one.path: ",".join(one.columns) for one in system.description.tables}
        text = b"".join(files.values()).lower()
        for word in ("hardness", *system.description.reason_names):
            assert word.lower().encode() not in text


def test_a_folder_is_written_again_from_its_record_and_seed(real, tmp_path):
    synthesize(tmp_path, record=real / "Telecom/record.csv", realism=" Real ")
    assert contents(tmp_path / "Telecom") == contents(real / "Telecom")
    marker = json.loads((tmp_path / "generated.json").read_bytes())
    assert marker["systems"]["Telecom"]["realism"] == "real"


def test_a_case_is_as_hard_as_its_hardest_failure(real, generated):
    record = pd.read_csv(real / "Telecom/record.csv")
    hardest = record.groupby(record.timestamp // 1800).hardness.transform("max")
    assert hardest.tolist() != record.hardness.tolist()
    samples = telecom(data_dir=str(real), sandbox="local").dataset
    assert [sample.metadata["hardness"] for sample in samples] == hardest.tolist()
    assert "hardness" not in telecom(data_dir=str(generated), sandbox="local").dataset[0].metadata


@pytest.mark.usefixtures("instant_kernel")
def test_the_model_is_not_told_the_hardness(real):
    task = telecom(data_dir=str(real), sandbox="local", num_examples=1)
    (sample,) = run(task).samples
    assert "hardness" in sample.metadata
    assert score_of(sample).value
    assert not any("hardness" in message.text.lower() for message in sample.messages)


def test_a_trainer_is_told_the_hardness_and_its_policy_is_not(tmp_path):
    async def opening(hardness):
        given = [("db_001", "db close", "2020-04-11 01:10:00", hardness)]
        out = with_failures(tmp_path, TELECOM, given)
        async with Environment(data_dir=out, systems="Telecom", sandbox="local", warm=0) as opened:
            assert opened.metadata("telecom-000")["hardness"] == hardness
            return opened.opening("telecom-000")

    assert asyncio.run(opening(0)) == asyncio.run(opening(100))


def test_a_given_hardness_is_kept_and_a_missing_one_drawn(tmp_path):
    cells = {"db_001": "7", "db_002": " 70.0", "db_003": ""}
    given = [(name, "db close", "2020-04-11 01:10:00", cell) for name, cell in cells.items()]
    *kept, drawn = failures_of(with_failures(tmp_path, TELECOM, given), TELECOM)
    assert [failure.hardness for failure in kept] == [7, 70]
    assert drawn.hardness in range(101)


@pytest.mark.parametrize("cell", ["101", "-1", "0.5", "hard"])
def test_a_hardness_that_cannot_be_used_is_refused(tmp_path, cell):
    with pytest.raises(OpenRCAError, match=r"row 0.*whole number from 0 to 100"):
        with_failures(tmp_path, TELECOM, [("db_001", "db close", "2020-04-11 01:10:00", cell)])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("realism", ["clean", "real"])
def test_a_failure_that_could_not_show_is_refused(tmp_path, realism):
    record = write_record(tmp_path, "pod,Redis01,high JVM CPU load,2021-03-04 10:00:00")
    with pytest.raises(OpenRCAError, match=r"Redis01 has no KPI.*Name one of .*IG01"):
        synthesize(tmp_path / "out", record=record, realism=realism)
    with pytest.raises(OpenRCAError, match="Did you mean real"):
        synthesize(tmp_path / "out", realism="rael")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "printed"),
    [
        (
            "--cases 1 --size 20mb",
            r"1 case, 1 day, (19|20|21)\.\d MB\. There is no test split.*\nWrote",
        ),
        ("--cases 1 --size 300kb", "below the minimum"),
        ("--cases 19 --size tiny", r"19 cases, 3 days, .* The test split has [5-8] cases\.\nWrote"),
    ],
)
def test_the_command_says_what_it_wrote_or_why_not(tmp_path, options, printed):
    arguments = [str(tmp_path), "--systems", "telecom", "--realism", "REAL", *options.split()]
    assert re.search(printed, CliRunner().invoke(synth, arguments).output)
