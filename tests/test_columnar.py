"""The columnar copy, and `load` and `sql` over it, against Python's own CSV reader."""

import csv
import io
import math
import os
import tempfile
from datetime import UTC, date, datetime
from fractions import Fraction
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from openrca_inspect import OpenRCAError, pull
from openrca_inspect.data.columnar import columnar_folder, copies_of
from openrca_inspect.data.source import open_source
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.runtime.tables import csv_blocks, parquet
from openrca_inspect.runtime.tables.conversion import build_copies
from openrca_inspect.runtime.tables.instants import read_window
from openrca_inspect.runtime.toolkit.queries import Toolkit
from openrca_inspect.synth import synthesize
from openrca_inspect.systems.description import all_systems, select_systems
from testbed.support import start

ZONE = ZoneInfo("Asia/Shanghai")
MIDNIGHT = int(datetime(2021, 3, 5, tzinfo=ZONE).timestamp())
(BANK,) = select_systems("bank")
TRACES = "Bank/telemetry/2021_03_04/trace/trace_span.csv"
HEADER = "timestamp,cmdb_id,parent_id,span_id,trace_id,duration\n"
TABLES = [(system, table) for system in all_systems()[:3] for table in system.description.tables]


def copies(root, system=BANK):
    source = open_source(Path(root), [system], "", "")
    return columnar_folder(source), copies_of(source, system, Scope(system.name))


def toolkit_of(root, system=BANK, memory=2**30):
    folder, wanted = copies(root, system)
    build_copies(wanted, lambda line: None)
    return Toolkit(folder / system.name, memory)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def plain_rows(root, system, table, first, after):
    """The window's rows as `csv` reads them, in time order, with their time in seconds last."""
    found = []
    for path in sorted(Path(root, system.name, "telemetry").glob(f"*/{table.path}")):
        per_second = 1000 if table.unit_on(path.parts[-3]) == "ms" else 1
        with path.open(newline="", encoding="utf-8") as file:
            for row in csv.DictReader(file):
                time = Fraction(row[table.time_column]) / per_second
                if first <= time < after:
                    for name in (table.time_column, *table.numbers):
                        row[name] = float(row[name]) if row[name] else None
                    found.append((*row.values(), time))
    return sorted(found, key=lambda row: row[-1])


def rows_of(frame):
    assert str(frame["time"].dt.tz) == "Asia/Shanghai"
    seconds = [Fraction(time.value, 10**9) for time in frame["time"]]
    cells = frame.drop(columns="time").astype(object)
    return [
        (*(None if pd.isna(cell) else cell for cell in row), time)
        for row, time in zip(cells.to_numpy(), seconds, strict=True)
    ]


def assert_same_rows(toolkit, root, system, table, first, after):
    expected = plain_rows(root, system, table, first, after)
    since, until = (f"{datetime.fromtimestamp(bound, ZONE):%F %T}" for bound in (first, after))
    loaded = toolkit.load(table.name, since, until)
    assert list(loaded) == [*table.columns, "time"]
    assert rows_of(loaded) == expected
    queried = toolkit.sql(f"FROM {table.name} WHERE time >= '{since}' AND time < '{until}'")
    assert sorted(map(_comparable, rows_of(queried))) == sorted(map(_comparable, expected))
    return len(expected)


def _comparable(row):
    return repr([float(cell) if isinstance(cell, int | float) else cell for cell in row])


TEXTS = st.sampled_from(
    [
        *("", "None", "NA", "null", "True", "TRUE", "007", "1e5", "21030400016232062871", " a "),
        *('7441-"http-nio-8003"', "a,b", "two\nlines", "two\r\nlines", "\x1b[31mred", "\\", "数"),
    ]
) | st.text(st.characters(codec="utf-8"), max_size=8)
NUMBERS = st.just("") | st.integers(0, 2**53).map(str) | st.floats(allow_nan=False).map(repr)
NEAR_MIDNIGHT = st.integers(-4, 4)


@pytest.mark.parametrize(("system", "table"), TABLES, ids=lambda item: item.name)
# Shrinking a failure would convert thousands of files.
@settings(max_examples=6, phases=[Phase.generate])
@given(data=st.data())
def test_load_and_sql_return_the_rows_that_a_csv_reader_finds(system, table, data):
    # Bank's span times change unit between these two days.
    midnight = int(datetime(2021, 3, 23, tzinfo=ZONE).timestamp())
    with tempfile.TemporaryDirectory() as root, pytest.MonkeyPatch.context() as patch:
        patch.setattr(parquet, "ROWS_PER_GROUP", 3)
        patch.setattr(csv_blocks, "BLOCK_BYTES", 1024)
        for day in ("2021_03_22", "2021_03_23"):
            times = NEAR_MIDNIGHT.map(lambda shift: midnight + shift)
            if table.unit_on(day) == "ms":
                times = st.builds(lambda s, ms: s * 1000 + ms, times, st.sampled_from([0, 1, 999]))
            kinds = dict.fromkeys(table.numbers, NUMBERS) | {table.time_column: times}
            rows = st.tuples(*(kinds.get(name, TEXTS) for name in table.columns))
            text = io.StringIO()
            ending = data.draw(st.sampled_from(["\n", "\r\n"]))
            quoting = csv.QUOTE_ALL if ending == "\n" else csv.QUOTE_MINIMAL
            writer = csv.writer(text, lineterminator=ending, quoting=quoting)
            writer.writerows([table.columns, *data.draw(st.lists(rows, min_size=8, max_size=25))])
            write(Path(root, system.name, "telemetry", day, table.path), text.getvalue())
        toolkit = toolkit_of(root, system)
        assert assert_same_rows(toolkit, root, system, table, midnight - 9, midnight + 9) >= 16
        first = midnight + data.draw(NEAR_MIDNIGHT)
        assert_same_rows(toolkit, root, system, table, first, first + data.draw(st.integers(1, 5)))


@pytest.mark.parametrize("system", all_systems()[:3], ids=lambda item: item.name)
def test_generated_days_with_every_quirk_read_the_same(system, tmp_path):
    days = ["2021_03_22", "2021_03_23"]
    synthesize(tmp_path / "data", system.name, cases=2, days=days, size="tiny", realism="clean")
    toolkit = toolkit_of(tmp_path / "data", system)
    midnight = int(datetime(2021, 3, 23, tzinfo=ZONE).timestamp())
    for table in system.description.tables:
        window = midnight - 86400, midnight + 86400
        assert assert_same_rows(toolkit, tmp_path / "data", system, table, *window)


@pytest.mark.reference
def test_the_real_telemetry_reads_the_same(reference):
    root = reference / "dataset"
    toolkit, first = toolkit_of(root), int(datetime(2021, 3, 4, 13, 30, tzinfo=ZONE).timestamp())
    for table in (table for table in BANK.description.tables if table.name != "trace_span"):
        assert assert_same_rows(toolkit, root, BANK, table, first, first + 1800) > 10
        assert_same_rows(toolkit, root, BANK, table, first - 86400, first + 86400)
    assert not any(file.defects for files in toolkit.catalog.tables.values() for file in files)


def test_a_line_end_within_quotes_survives_wherever_a_block_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", 256)
    ids = [f"{'€' * (number % 7)}\r\n\r\n\r\nx" for number in range(500)]
    write(tmp_path / TRACES, HEADER + "".join(f'{MIDNIGHT},a,p,"{span}",t,5\r\n' for span in ids))
    assert toolkit_of(tmp_path).load("trace_span")["span_id"].tolist() == ids


def test_malformed_rows_are_reported_once(tmp_path, capsys):
    lines = [
        f"{MIDNIGHT}000,a,p,1,t,5",
        "too,short",
        f"{MIDNIGHT}000,a,p,2,t,5,extra",
        "",
        f"{MIDNIGHT}.5,a,p,3,t,slow",
        "yesterday,a,p,4,t, 7 ",
        f'{MIDNIGHT}000000,say "hi",p,5,t,1',
    ]
    broken = f"\r\n{MIDNIGHT + 1},caf".encode() + b"\xe9,p,6,t,2"
    write(tmp_path / TRACES, ("\ufeff" + HEADER + "\n".join(lines)).encode() + broken)
    toolkit = toolkit_of(tmp_path)
    everything = toolkit.load("trace_span")
    assert everything["span_id"].tolist() == ["1", "5", "3", "6", "4"]
    assert everything["cmdb_id"].tolist() == ["a", 'say "hi"', "a", "caf\\xe9", "a"]
    assert everything["duration"].fillna(-1).tolist() == [5, 1, -1, 2, 7]
    assert sorted(capsys.readouterr().out.splitlines()) == [
        "Note: in trace_span of 2021_03_04, 1 row(s) have no Unix time, and so are in no window, "
        "such as 'yesterday'.",
        "Note: in trace_span of 2021_03_04, 1 row(s) have text in `duration`, which is NaN "
        "instead, such as 'slow'.",
        "Note: in trace_span of 2021_03_04, 2 row(s) do not have 6 fields and are left out, such "
        f"as 'too,short', '{MIDNIGHT}000,a,p,2,t,5,extra'.",
    ]
    assert len(toolkit.load("trace_span", "2021-03-05")) == 4
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEADER.replace(",", ";"), "separated by commas"),
        ("Spans of March\n" + HEADER, "It is 'Spans of March'"),
        (HEADER + "1,a," + "x" * 2**23, "Line 2 of .* is over 4 MB long"),
    ],
    ids=["semicolons", "title", "long line"],
)
def test_a_file_that_cannot_be_read_is_named_and_leaves_no_copy(tmp_path, content, cause):
    write(tmp_path / TRACES, content)
    with pytest.raises(OpenRCAError, match=cause) as caught:
        toolkit_of(tmp_path)
    assert TRACES in caught.value.message
    assert not list(copies(tmp_path)[0].rglob("*.parquet"))


def test_replies_say_what_exists(tmp_path, capsys):
    write(tmp_path / TRACES, HEADER + f"{MIDNIGHT - 60}000,a,p,1,t,5\n")
    write(tmp_path / TRACES.replace("_04", "_05"), HEADER)
    toolkit = toolkit_of(tmp_path)
    for call, reply in [
        (lambda: toolkit.load("spans"), "The tables are: trace_span."),
        (lambda: toolkit.sql("FROM spans"), "The tables are: trace_span."),
        (lambda: toolkit.load("trace_span", columns=["pod"]), "columns are: timestamp, cmdb_id"),
        (lambda: toolkit.load("trace_span", day="2021_03_09"), "2021_03_04, 2021_03_05"),
        (lambda: toolkit.load("trace_span", "2021-03-04 23:30", "2021-03-04"), "next date"),
        (lambda: toolkit.load("trace_span", "03/04/2021 10:00"), "Write '2021-03-04 10:00"),
        (lambda: toolkit.load("trace_span", "14:30"), "Write 'YYYY-MM-DD HH:MM'"),
    ]:
        with pytest.raises(ValueError, match=reply):
            call()

    empty = toolkit.load("trace/Trace_Span.csv", "2021-03-04 10:00", "10:30", "duration")
    assert (len(empty), empty.dtypes.astype(str).to_dict()) == (
        0,
        {"duration": "int64", "time": "datetime64[us, Asia/Shanghai]"},
    )
    assert toolkit.sql("FROM trace_span WHERE time < '2021-03-04'").empty
    assert capsys.readouterr().out.count("2021-03-04 23:59:00 to 2021-03-04 23:59:00") == 2
    (listed,) = toolkit.tables().to_dict("records")
    assert (listed["rows"], str(listed["last"])) == (1, "2021-03-04 23:59:00+08:00")
    with pytest.raises(MemoryError, match="shorter window"):
        toolkit_of(tmp_path, memory=100).load("trace_span")


@pytest.mark.parametrize(
    ("first", "after"),
    [
        ("2021-03-04 23:30", "2021-03-05 00:00"),
        ("March 4, 2021, 23:30", "00:00"),
        ("2021_03_04 23:30:00", "2021-03-04 24:00"),
        ("4 March 2021 11:30 PM UTC+8", "24:00"),
        ("2021-03-04T15:30:00Z", "2021_03_05"),
        ("2021-03-04T15:30Z", "16:00"),
        ("2021-03-04 23:30", "16:00 UTC"),
        ("2021-03-04 23h30", "12am"),
        ("20210304T233000", "12:00 AM"),
        ("2021年3月4日 23点30分", "2021年3月5日 00:00"),
        ("2021-03-04 2330", "2021-03-05 12am"),
        (datetime(2021, 3, 4, 23, 30), date(2021, 3, 5)),
        (datetime(2021, 3, 4, 15, 30, tzinfo=UTC), pd.Timestamp("2021-03-05")),
        (np.datetime64("2021-03-04T23:30"), np.int64(MIDNIGHT * 1000)),
        (MIDNIGHT - 1800.0, str(MIDNIGHT)),
    ],
)
def test_a_window_can_be_spelt_in_many_ways(first, after):
    assert read_window(first, after, ZONE) == ((MIDNIGHT - 1800) * 1e6, MIDNIGHT * 1e6)


def test_a_window_can_end_at_the_time_that_the_clock_skips():
    first, after = read_window("2024-03-10 01:30", "2024-03-10 02:00", ZoneInfo("America/New_York"))
    assert after - first == 1800e6


def test_an_open_window_has_no_bound():
    assert read_window(None, date(2021, 3, 5), ZONE) == (-math.inf, MIDNIGHT * 1e6)


def test_a_copy_is_built_once_and_again_when_it_is_stale(tmp_path):
    write(tmp_path / TRACES, HEADER + f"{MIDNIGHT},a,p,1,t,5\n")
    (copy,), said = copies(tmp_path)[1], []

    def builds():
        said.clear()
        build_copies([copy], said.append)
        return len(said)

    assert (builds(), builds()) == (1, 0)
    write(copy.csv, HEADER + f"{MIDNIGHT},b,p,1,t,5\n")
    os.utime(copy.csv, ns=(0, 1))
    assert (builds(), builds()) == (1, 0)
    write(copy.parquet, copy.parquet.read_bytes()[:100])
    assert builds() == 1
    write(copy.summary_file, "{")
    assert builds() == 1
    assert toolkit_of(tmp_path).load("trace_span")["cmdb_id"].tolist() == ["b"]


@pytest.mark.slow
def test_processes_that_pull_together_convert_each_file_once(hub, tmp_path):
    pulls = [start("openrca", "pull", "--systems", "bank", "--toolkit") for _ in range(3)]
    output = "".join(process.communicate()[0] for process in pulls)
    assert [process.returncode for process in pulls] == [0, 0, 0], output
    files = list((tmp_path / "cache/Bank").rglob("telemetry/*/*/*.csv"))
    assert output.count("Converting") == len(files) == 8
    assert len(list((tmp_path / "cache/.openrca/columnar/v1").rglob("*.parquet"))) == 8


def test_a_users_folder_is_never_written_to(data):
    before = {path: path.stat().st_mtime_ns for path in [data, *data.rglob("*")]}
    pull(data, "bank", days="2021-03-05", toolkit=True)
    assert {path: path.stat().st_mtime_ns for path in [data, *data.rglob("*")]} == before
    folder = copies(data)[0]
    assert {path.parts[-3] for path in folder.rglob("*.parquet")} == {"2021_03_05"}
    assert folder.stat().st_mode & 0o077 == 0
