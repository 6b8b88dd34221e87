"""The generator, checked by reading its files with pandas and no knowledge of its profiles."""

import json
import os
import re
from collections import Counter
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from openrca_inspect.cases.cases import read_cases
from openrca_inspect.cases.records import Failure, read_failures
from openrca_inspect.cli.synth import synth
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.synth import generate, synthesize
from openrca_inspect.systems.description import System, all_systems

BANK, TELECOM, MARKET, _ = all_systems()
each_system = pytest.mark.parametrize("system", all_systems(), ids=lambda system: system.name)
each_description = pytest.mark.parametrize(
    "system", [BANK, TELECOM, MARKET], ids=lambda system: system.name
)
MINUTE = 60
# A span's id, its parent's, its duration, and the duration's units per millisecond.
SPAN_COLUMNS = {
    "Bank": ("span_id", "parent_id", "duration", 1),
    "Telecom": ("id", "pid", "elapsedTime", 1),
    "Market": ("span_id", "parent_span", "duration", 1000),
}
synthesize_clean = partial(synthesize, realism="clean")


@pytest.fixture(scope="module")
def small(tmp_path_factory) -> Path:
    """Every reason of every system. Market's days are tiny, since its small ones are large."""
    out = tmp_path_factory.mktemp("small")
    for system in all_systems():
        cases = len(system.description.reasons)
        size = "tiny" if system.description.name == "Market" else "small"
        synthesize_clean(out, system.name, cases=cases, days=1, size=size)
    return out


def failures_of(out: Path, system: System) -> list[Failure]:
    return read_failures(out / system.name / "record.csv", system.zone)


def path_of(out: Path, system: System, table: str, day: str | None = None) -> Path:
    folder = out / system.name / "telemetry" / (day or system.deployment.days[0])
    return next(folder.glob(f"*/{table}.csv"))


def load(out: Path, system: System, name: str, day: str | None = None) -> pd.DataFrame:
    """A table as text, with its time as Unix seconds in the column `at`."""
    table = next(table for table in system.description.tables if table.name == name)
    frame = pd.read_csv(path_of(out, system, name, day), dtype=str, keep_default_na=False)
    scale = 1000 if table.unit_on(day or system.deployment.days[0]) == "ms" else 1
    return frame.assign(at=frame[table.time_column].astype("int64") / scale)


def outliers(out: Path, system: System, day: str) -> pd.DataFrame:
    """Readings far from their series' median, with `lone` where no neighbour is one too."""
    readings = pd.concat(
        pd.DataFrame(
            {
                "host": frame[series.component].str.extract(series.component_pattern)[0],
                "kpi": frame[series.kpi],
                "value": frame[series.value].astype(float),
                "at": frame["at"],
            }
        )
        for table in system.description.tables
        if (series := table.series)
        for frame in [load(out, system, table.name, day)]
    ).reset_index(drop=True)
    median = readings.groupby(["host", "kpi"]).value.transform("median")
    far = readings.assign(rose=readings.value > median)[
        (readings.value - median).abs() > median / 4
    ]
    far = far.sort_values("at")
    times = far.groupby(["host", "kpi"])["at"]
    follows, leads = times.diff() == MINUTE, times.diff(-1) == -MINUTE
    return far.assign(lone=~follows & ~leads, first=leads & ~follows)


def calls(out: Path, system: System, day: str) -> pd.DataFrame:
    """Each call from one host to another, with the parent's lead over the child in ms."""
    span, parent, duration, per_ms = SPAN_COLUMNS[system.description.name]
    spans = load(out, system, "trace_span", day)
    pairs = spans.merge(spans, left_on=parent, right_on=span, suffixes=("", "_up"))
    pairs["gap"] = (pairs[f"{duration}_up"].astype(int) - pairs[duration].astype(int)) / per_ms
    assert len(pairs) == (~spans[parent].isin(["", "None"])).sum()
    assert (pairs.gap >= 0).all()
    return pairs[pairs.cmdb_id != pairs.cmdb_id_up]


def hosts_of(failure: Failure, system: System) -> set[str]:
    if failure.level == "service" and system.description.name == "Market":
        return {failure.component + suffix for suffix in ("-0", "-1", "-2", "2-0")}
    return {failure.component}


def assert_findable(out: Path, system: System, most_days: int | None = None) -> None:
    """Each failure starts a run in its KPIs, or a gap in calls, and no other run starts."""
    failures = failures_of(out, system)
    reasons = {reason.name: reason for reason in system.description.reasons}
    for day in sorted({failure.day for failure in failures})[:most_days]:
        far, edges = outliers(out, system, day), calls(out, system, day)
        starts = far[far["first"]]
        explained = pd.Series(False, starts.index)
        for failure in failures:
            at, hosts, reason = (
                failure.time.timestamp(),
                hosts_of(failure, system),
                reasons[failure.reason],
            )
            is_near = starts.host.isin(hosts) & (starts["at"] - at).between(-MINUTE, 5 * MINUTE)
            explained |= is_near
            if failure.day != day:
                continue
            near = starts[is_near & (starts["at"] <= at + MINUTE)]
            moved = set()
            for rose, patterns in ((True, reason.rises), (False, reason.falls)):
                if patterns:
                    moved.update(
                        near[near.kpi.str.contains("|".join(patterns)) & (near.rose == rose)].host
                    )
            if reason.rises or reason.falls:
                assert moved == hosts, failure
            if re.search("network|packet", reason.name):
                touches = edges.cmdb_id.isin(hosts) | edges.cmdb_id_up.isin(hosts)
                if touches.any() or not reason.rises:
                    slow = edges[touches & (edges.gap > 60) & (edges["at"] >= at)]
                    assert slow["at"].min() - at <= MINUTE, failure
                    assert hosts <= {*slow.cmdb_id, *slow.cmdb_id_up}, failure
        assert explained.all()
        times = [failure.time.timestamp() for failure in failures]
        for slow_at in edges[edges.gap > 60]["at"]:
            assert any(0 <= slow_at - at <= 6 * MINUTE for at in times)


def write_record(folder: Path, *rows: str) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["level,component,reason,datetime,timestamp", *(f"{row}," for row in rows)]
    (folder / "record.csv").write_text("\n".join(lines), encoding="utf-8")
    return folder / "record.csv"


def contents(folder: Path) -> dict[Path, bytes]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


@each_system
def test_every_reason_can_be_found(small, system):
    assert {failure.reason for failure in failures_of(small, system)} == {
        reason.name for reason in system.description.reasons
    }
    assert_findable(small, system)


@pytest.mark.parametrize(
    ("system", "size"),
    [(BANK, "tiny"), (TELECOM, "tiny"), pytest.param(MARKET, "small", marks=pytest.mark.slow)],
    ids=["Bank", "Telecom", "Market"],
)
def test_every_reason_can_be_found_at_another_size(tmp_path, system, size):
    synthesize_clean(tmp_path, system.name, seed=1, cases=15, size=size)
    assert_findable(tmp_path, system)


@each_system
def test_the_layout_is_the_described_one_and_has_distractors(small, system):
    day = system.deployment.days[0]
    files = contents(small / system.name / "telemetry" / day)
    assert set(files) == {Path(table.path) for table in system.description.tables}
    midnight = pd.Timestamp(day.replace("_", "-"), tz=system.zone).timestamp()
    for table in system.description.tables:
        frame = load(small, system, table.name)
        assert list(frame.columns) == [*table.columns, "at"]
        assert len(frame) > 0
        assert (frame["at"] - midnight).between(-5 * MINUTE, 1445 * MINUTE).all()
    for reason in system.description.reasons:
        assert not any(reason.name.lower().encode() in text.lower() for text in files.values())
    assert {case.question.failures for case in read_cases(small, system)} == {1, 2}
    assert outliers(small, system, day).lone.sum() >= 5


def test_bank_has_its_quirks(small):
    kpis, spans = load(small, BANK, "metric_container"), load(small, BANK, "trace_span")
    logs = load(small, BANK, "log_service")
    midnight = pd.Timestamp("2021-03-04", tz=BANK.zone).timestamp()
    assert not kpis["at"].is_monotonic_increasing
    assert kpis["at"].min() < midnight < midnight + 1440 * MINUTE <= kpis["at"].max()
    assert kpis.kpi_name.str.contains('"').any()
    assert min(map(int, spans.span_id)) > 2**63
    assert "dockerA2" in set(spans.cmdb_id)
    assert not spans.cmdb_id.str.match("Redis|Mysql|apache").any()
    assert logs.value.str.contains("\n").any()
    assert logs["at"].max() <= midnight + (19 * 60 + 6) * MINUTE
    header, first = (small / "Bank/record.csv").read_text("utf-8").splitlines()[:2]
    assert header == "level,component,timestamp,datetime,reason"
    assert first.split(",")[2].endswith(".0")


def test_telecom_has_its_quirks(small):
    spans = load(small, TELECOM, "trace_span")
    text = path_of(small, TELECOM, "trace_span").read_bytes()
    assert text.count(b"\r\n") == text.count(b"\n")
    assert {"True", "TRUE"} <= set(spans.success)
    assert set(spans[spans.pid == "None"].callType) == {"OSB"}
    assert (spans.callType != spans.callType.shift()).sum() == spans.callType.nunique()
    assert spans[spans.callType == "JDBC"].dsName.str.match("db_").all()
    midnight = pd.Timestamp("2020-04-11", tz=TELECOM.zone).timestamp()
    assert (spans["at"] - midnight).between(0, 361 * MINUTE).all()
    assert (small / "Telecom/record.csv").read_bytes().endswith(b"\r\n\r\n")


def test_market_has_its_quirks(small):
    spans = load(small, MARKET, "trace_span")
    assert {"0", "Ok", "OK", "200"} <= set(spans.status_code)
    assert (spans.type == "").any()
    assert 1_000 < spans.duration.astype(int).median() < 20_000
    assert load(small, MARKET, "metric_mesh").kpi_name.str.contains(",").any()
    assert load(small, MARKET, "log_service").value.str.contains("\x1b[", regex=False).any()
    assert load(small, MARKET, "metric_node")["at"].is_monotonic_increasing
    kpis = load(small, MARKET, "metric_container")
    assert not kpis["at"].is_monotonic_increasing
    assert kpis.cmdb_id.str.fullmatch(r"node-[1-6]\.[a-z]+2?-[012]").all()


def test_named_days_keep_their_time_unit(tmp_path):
    synthesize_clean(tmp_path, "bank", days=["2021_03_23", "2021-03-04"], size="tiny")
    for day, digits in (("2021_03_04", 13), ("2021_03_23", 10)):
        assert set(load(tmp_path, BANK, "trace_span", day).timestamp.str.len()) == {digits}
    assert_findable(tmp_path, BANK)


def test_days_go_on_past_the_described_ones_and_share_the_cases(tmp_path):
    (made,) = synthesize(tmp_path, MARKET.name, days=3, cases=3, size="tiny").systems
    assert made.days == ("2022_03_20", "2022_03_21", "2022_03_22")
    assert Counter(case.day for case in read_cases(tmp_path, MARKET)) == Counter(made.days)


@each_description
@pytest.mark.parametrize(
    ("size", "expected"),
    [("6.5 MiB", 6.5 * 2**20), pytest.param(4e7, 4e7, marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("realism", ["clean", "real"])
def test_a_day_has_the_size_asked_for(tmp_path, system, size, expected, realism):
    (made,) = synthesize(tmp_path, system.name, cases=1, size=size, realism=realism).systems
    files = (tmp_path / system.name / "telemetry").rglob("*.csv")
    assert made.bytes == sum(path.stat().st_size for path in files)
    assert made.bytes == pytest.approx(expected, rel=0.1)
    assert not made.oversized


def test_bytes_depend_on_the_seed_and_not_on_the_other_systems(tmp_path):
    synthesize(tmp_path / "all", cases=1, size="tiny")
    synthesize(tmp_path / "one", MARKET.name, cases=1, size="tiny")
    synthesize(tmp_path / "other", MARKET.name, cases=1, size="tiny", seed=-1)
    together, alone, other = (
        contents(tmp_path / name / MARKET.name) for name in ("all", "one", "other")
    )
    assert together == alone
    assert all(alone[path] != other[path] for path in alone)
    assert alone != contents(tmp_path / "all/Market/cloudbed-2")


def test_writing_again_replaces_only_the_chosen_systems(tmp_path):
    synthesize_clean(tmp_path, "bank,telecom", cases=2, size="tiny")
    telecom = contents(tmp_path / "Telecom")
    synthesize_clean(tmp_path, "bank", seed=5, cases=1, size="tiny")
    assert contents(tmp_path / "Telecom") == telecom
    assert [path.name for path in (tmp_path / "Bank/telemetry").iterdir()] == ["2021_03_04"]
    assert json.loads((tmp_path / "generated.json").read_bytes()) == {
        "format": 1,
        "systems": {
            "Bank": {"seed": 5, "size": "tiny", "days": ["2021_03_04"]},
            "Telecom": {"seed": 0, "size": "tiny", "days": ["2020_04_11", "2020_04_20"]},
        },
    }


@pytest.mark.parametrize(
    "marker",
    [
        None,
        "{",
        "[]",
        pytest.param("[" * 10**5, id="deep"),
        '{"format": 1, "systems": {"Telecom": {}}}',
    ],
)
def test_data_that_was_not_generated_is_never_touched(tmp_path, marker):
    write_record(tmp_path / "Bank", "precious")
    if marker:
        (tmp_path / "generated.json").write_text(marker, encoding="utf-8")
    before = contents(tmp_path)
    with pytest.raises(OpenRCAError, match="empty folder"):
        synthesize(tmp_path, "bank", size="tiny")
    assert contents(tmp_path) == before


def test_an_interrupted_run_is_marked_and_has_no_questions(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(generate, "write_day", interrupt)
    with pytest.raises(KeyboardInterrupt):
        synthesize(tmp_path, "bank")
    assert list(contents(tmp_path)) == [Path("generated.json")]


def test_everyone_can_read_the_output_whatever_the_umask(tmp_path):
    umask = os.umask(0o077)
    try:
        synthesize(tmp_path, MARKET.name, cases=1, size="tiny")
    finally:
        os.umask(umask)
    for path in [tmp_path, *tmp_path.rglob("*")]:
        wanted = 0o555 if path.is_dir() else 0o444
        assert path.stat().st_mode & wanted == wanted


@pytest.mark.parametrize(
    ("system", "rows"),
    [
        (BANK, ["pod,mg01,HIGH JVM CPU load,2024-02-29 00:00:00"]),
        (TELECOM, ["node,os_021,network delay,2020-04-11 14:29:00"]),
        (
            MARKET,
            [
                "service,adservice,container network latency,2022-03-20 23:59:30",
                "node,node-2,node CPU spike,2022-03-20 23:59:59",
                ",frontend-0,container CPU load,2022-03-21 00:10:10",
            ],
        ),
    ],
)
def test_a_record_gets_its_own_failures_even_at_the_edges(tmp_path, system, rows):
    record = write_record(tmp_path / system.name, *rows)
    (made,) = synthesize_clean(tmp_path / "out", record=record, size="tiny").systems
    given, written = failures_of(tmp_path, system), failures_of(tmp_path / "out", system)
    assert made.system == system.name
    assert made.days == tuple(sorted({failure.day for failure in given}))
    assert [(failure.time, failure.component.lower()) for failure in written] == [
        (failure.time, failure.component.lower()) for failure in given
    ]
    assert len(read_cases(tmp_path / "out", system)) == len(rows)
    assert_findable(tmp_path / "out", system)


def test_a_folder_can_be_written_again_from_its_own_record(tmp_path):
    synthesize_clean(tmp_path, "telecom", size="tiny")
    labels = [tmp_path / "Telecom" / name for name in ("query.csv", "record.csv")]
    before = [path.read_bytes() for path in labels]
    summary = synthesize_clean(tmp_path, record=labels[1], seed=9, size="tiny")
    assert summary.systems[0].kept_questions
    assert [path.read_bytes() for path in labels] == before

    labels[1].write_bytes(
        before[1].replace(b"\r\n", b"\r\nnode,network loss,os_001,1586534400,\r\n", 1)
    )
    with pytest.raises(OpenRCAError, match=r"query\.csv has 8 rows"):
        synthesize(tmp_path, record=labels[1])


@pytest.mark.parametrize(
    ("row", "systems", "message"),
    [
        ("node,node-9,node CPU load", MARKET.name, r"row 1 \(line 3\).*component 'node-9'"),
        ("node,node-1,node CPU lod", MARKET.name, "row 1.*Did you mean node CPU load"),
        ("pod,node-1,node CPU load", MARKET.name, "row 1.*node-1 is a node, not 'pod'"),
        ("pod,adservice-0,node CPU load", MARKET.name, "row 1.*happens to a node"),
        ("node,node-2,node CPU load", MARKET.name, "row 1.*repeats row 0"),
        ("node,node-1,node CPU load", None, "--systems: Market/cloudbed-1, Market/cloudbed-2"),
    ],
)
def test_a_bad_record_names_the_fix_and_writes_nothing(tmp_path, row, systems, message):
    rows = (f"{cells},2022-03-20 10:00:00" for cells in ("node,node-2,node CPU load", row))
    with pytest.raises(OpenRCAError, match=message):
        synthesize(tmp_path / "out", systems, record=write_record(tmp_path, *rows))
    assert not (tmp_path / "out").exists()


@pytest.mark.reference
@each_description
@pytest.mark.slow
def test_the_real_questions_run_over_generated_telemetry(tmp_path, reference, system):
    real = reference / "dataset"
    synthesize_clean(tmp_path, record=real / system.name / "record.csv", size="tiny")
    for name in ("query.csv", "record.csv"):
        assert (tmp_path / system.name / name).read_bytes() == (
            real / system.name / name
        ).read_bytes()
    assert_findable(tmp_path, system, most_days=1)


def test_the_command_says_what_it_wrote(tmp_path):
    record = write_record(tmp_path, "pod,docker_001,CPU fault,2020-04-11 01:00:00")
    arguments = [str(tmp_path / "out"), "--record", str(record), "--size", "2mb"]
    result = CliRunner().invoke(synth, arguments)
    assert result.exit_code == 0
    assert re.match(r"Telecom: 1 case, 1 day, (1\.9|2\.[01]) MB\. There is no test", result.stdout)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--size big", "such as 200kb"),
        ("--size 0", "such as 200kb"),
        ("--size 900000tb", "has room for"),
        ("--cases 0", "1 or more"),
        ("--cases 19 --days 1", "Telecom has room for 18 cases a day, so 19 cases need 2 days"),
        ("--days 0", "1 to"),
        ("--day 2021_02_30", "YYYY_MM_DD"),
        ("--day 1900_01_01", "out of range"),
        ("--days 1 --day 2021_03_04", "only one"),
        ("--systems bnak", "Did you mean Bank"),
        ("--record missing.csv", "Cannot read"),
        ("--record missing.csv --cases 3", "Leave those options out"),
    ],
)
def test_the_command_refuses_bad_options_and_writes_nothing(tmp_path, options, message):
    result = CliRunner().invoke(synth, [str(tmp_path), *options.split()])
    assert result.exit_code == 1
    assert message in result.output
    assert not any(tmp_path.iterdir())
