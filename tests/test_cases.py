import csv
import re
import tracemalloc
from collections import Counter
from datetime import datetime

import pytest

from openrca_inspect import OpenRCAError
from openrca_inspect.cases import records, sheets
from openrca_inspect.cases.sheets import read_rows
from openrca_inspect.systems.description import select_systems
from testbed.support import cases_of

QUERY = [
    ["task_index", "instruction", "scoring_points"],
    [
        "task_5",
        "When, and where; say.",
        "The only root cause occurrence time is within 1 minutes (i.e., <=1min) of "
        "2021-03-04 00:05:30\nThe only predicted root cause component is MG01\n",
    ],
    ["task_2", "Why?", "The only predicted root cause reason is network latency\n"],
]
RECORD = [
    ["level", "component", "timestamp", "datetime", "reason"],
    ["pod", "MG01", "1614787530.0", "2021-03-04 00:05:30", "high CPU usage"],
    ["pod", "IG02", "1616515140.0", "2021-03-23 23:59:00", "network latency"],
]


@pytest.fixture
def read(tmp_path):
    def save_and_read(query=QUERY, record=RECORD, edit=str, encoding="utf-8", **dialect):
        (tmp_path / "Bank").mkdir(exist_ok=True)
        for name, rows in (("query.csv", query), ("record.csv", record)):
            path = tmp_path / "Bank" / name
            with path.open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, lineterminator="\n", **dialect).writerows(rows)
            path.write_bytes(edit(path.read_text("utf-8")).encode(encoding))
        return cases_of(tmp_path, "bank")

    return save_and_read


def changed(rows, row, **cells):
    new = [cells.get(name, cell) for name, cell in zip(rows[0], rows[row + 1], strict=True)]
    return [*rows[: row + 1], new, *rows[row + 2 :]]


@pytest.mark.reference
def test_the_real_cases(reference):
    cases = cases_of(reference / "dataset")
    assert list(Counter(case.system.name for case in cases).values()) == [136, 51, 70, 78]
    difficulties = Counter(case.question.difficulty for case in cases)
    assert difficulties == {"easy": 149, "medium": 143, "hard": 43}
    assert len({case.window for case in cases}) == 298
    assert sum(case.question.failures == 2 for case in cases) == 74
    for case in cases:
        description = case.system.description
        candidates = {name for names in description.components.values() for name in names}
        candidates |= {reason.name for reason in description.reasons}
        assert f"{case.window_start:%H:%M}" in case.question.instruction
        assert case.day in case.system.deployment.days
        for criterion in case.question.criteria:
            assert criterion.element == "time" or criterion.label in candidates


@pytest.mark.reference
def test_descriptions_name_exactly_the_released_files(reference):
    with (reference / "file-sizes.csv").open(encoding="utf-8") as file:
        released = {row["path"] for row in csv.DictReader(file) if "/telemetry/" in row["path"]}
    assert released == {
        f"{system.name}/telemetry/{day}/{table.path}"
        for system in select_systems()
        for day in system.deployment.days
        for table in system.description.tables
    }


def test_days_and_windows_are_in_the_systems_zone(read):
    assert [(case.id, case.day, case.window) for case in read()] == [
        ("bank-000", "2021_03_04", "Bank 2021-03-04 00:00"),
        ("bank-001", "2021_03_23", "Bank 2021-03-23 23:30"),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        {"encoding": "utf-8-sig"},
        {"delimiter": ";"},
        {"delimiter": "\t"},
        {"quoting": csv.QUOTE_ALL},
        {"edit": lambda text: text.replace("\n", "\r\n")},
        {"edit": lambda text: f"sep=,\nOpenRCA, Bank\n\n{text}\n,,\n"},
        {"edit": lambda text: re.sub(r"\n(task_2|pod,IG)", r"\n,,\n\n\1", text)},
        {
            "edit": lambda text: re.sub(
                r".*", lambda h: h[0].title().replace("_", " "), text, count=1
            )
        },
        {"edit": lambda text: " \n" * 100 + text + "\n \n\t\n"},
        {"record": [row[::-1] for row in RECORD]},
        {"record": changed(RECORD, 0, timestamp="1,614,787,530.00")},
        {"record": changed(RECORD, 0, timestamp="1614787530,0"), "delimiter": ";"},
        {"record": changed(RECORD, 0, timestamp="1.61E+09")},
        {"record": changed(RECORD, 1, timestamp="1.62E+09", datetime="3/23/21 23:59")},
    ],
)
def test_files_as_spreadsheets_save_them(read, saved):
    assert read(**saved) == read()


@pytest.mark.parametrize("spelling", ["%m/%d/%Y %H:%M", "%d.%m.%y %H:%M", "%b %d, %Y %I:%M %p"])
def test_respelt_dates(read, spelling):
    written = datetime(2021, 3, 4, 0, 5, 30).strftime(spelling)
    assert read(record=changed(RECORD, 0, datetime=written)) == read()


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ({"query": changed(QUERY, 1, task_index="task_9")}, r"query.csv, row 1 \(line 5\).*task_1"),
        ({"query": changed(QUERY, 1, task_index="task_3")}, "row 1.*task_3 needs"),
        ({"query": changed(QUERY, 1, instruction="")}, "row 1.*instruction is empty"),
        ({"query": changed(QUERY, 1, scoring_points="latency")}, "row 1.*not a scoring point"),
        ({"query": [*QUERY[:2], [*QUERY[2], "more"]]}, "row 1.*4 cells"),
        ({"query": [row[:2] for row in QUERY]}, "query.csv has no scoring_points column"),
        ({"query": QUERY[:1]}, "query.csv has no rows"),
        ({"query": QUERY[:2]}, "has 1 rows and .*record.csv has 2"),
        ({"edit": lambda text: text.rstrip('"\n')}, "row 1.*quotes"),
        ({"query": changed(QUERY, 1, instruction="\u200b")}, "row 1.*instruction is empty"),
        ({"record": changed(RECORD, 1, reason=" ")}, "row 1.*reason is empty"),
        ({"record": changed(RECORD, 1, component="\u200b")}, "row 1.*component is empty"),
        ({"edit": lambda text: text.replace("pod,IG02", "\n\npod,")}, r"row 1 \(line 5\)"),
        ({"encoding": "utf-16"}, "Save it as 'CSV UTF-8'"),
        ({"record": [RECORD[0], RECORD[2], RECORD[1]]}, "row 0.*same order"),
        ({"record": changed(RECORD, 1, timestamp="soon")}, "record.csv, row 1.*Unix seconds"),
        ({"record": changed(RECORD, 1, timestamp="1616520000")}, "row 1.*Correct one"),
        (
            {"record": changed(RECORD, 0, timestamp="1.61E+09", datetime="3/4/2021 0:05")},
            "row 0.*month first or day first",
        ),
    ],
)
def test_a_bad_file_is_reported_with_its_row_and_the_fix(read, saved, message):
    with pytest.raises(OpenRCAError, match=message):
        read(**saved)


@pytest.mark.parametrize(
    ("file", "column"),
    [
        *(("query", column) for column in ("task_index", "scoring_points")),
        *(("record", column) for column in ("component", "reason", "timestamp")),
    ],
)
def test_a_huge_cell_gets_a_short_message(read, file, column):
    rows = changed({"query": QUERY, "record": RECORD}[file], 1, **{column: "9" * 10**6})
    with pytest.raises(OpenRCAError, match="row 1") as caught:
        read(**{file: rows})
    assert len(caught.value.message) < 1000


@pytest.mark.parametrize("verbatim", [None, "a"])
def test_blank_lines_take_no_memory_and_rows_are_limited(tmp_path, monkeypatch, verbatim):
    monkeypatch.setattr(sheets, "MAX_ROWS", 100)
    content = b"\n" * 20_000 + b"a\n1\n" + b"\n" * 20_000
    tracemalloc.start()
    rows = read_rows(tmp_path, ["a"], verbatim=verbatim, content=content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [row["a"] for row in rows if row["a"]] == ["1"]
    assert peak < 5 * len(content)
    with pytest.raises(OpenRCAError, match="over 100 rows"):
        read_rows(tmp_path, ["a"], verbatim=verbatim, content=b"a\n" + b"1\n" * 101)


def test_the_failures_are_parsed_once_until_their_file_changes(read, monkeypatch):
    read()
    with monkeypatch.context() as patch:
        patch.delattr(records, "read_rows")
        assert len(read()) == 2
    with pytest.raises(OpenRCAError, match="do not describe the failure"):
        read(record=changed(RECORD, 0, component="MG02"))
