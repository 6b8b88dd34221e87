"""Logs as records: their fields, the answers that wrap them, and which of them are duplicates."""

import csv
import json
import random
from pathlib import Path

import pytest

from tests.import_support import T, fields, imported, metrics, rows, saved

AT = "2026-03-02T14:00:00Z"
RECORD = {"timestamp": AT, "service": "cart", "level": "error", "message": "no"}


def table(name, *lines):
    with open(name, "w", encoding="utf-8", newline="") as file:  # noqa: PTH123
        csv.writer(file).writerows(lines)
    return name


def test_a_line_keeps_its_other_fields_and_its_stack():
    more = {"peer": "db", "res": {"code": 7, "tags": ["a"]}, "cached": False, "error": False}
    imported(saved("a.log", RECORD | more | {"err": {"message": "EOF", "stack": "at a\nat b"}}))
    assert rows("logs", "text") == [("no EOF\nat a\nat b",)]
    assert fields() == [
        {"peer": "db", "res.code": 7, "res.tags": '["a"]', "cached": False, "error": False}
    ]


def test_pairs_in_text_are_fields():
    imported(saved("a.log", f'{AT} call failed peer=db, version=1.10 tries=3 why="no route"'))
    assert fields() == [{"peer": "db", "version": "1.10", "tries": 3, "why": "no route"}]


def test_a_field_that_names_the_cause_is_left_out_with_a_warning():
    said = imported(saved("a.log", RECORD | {"label": {"root_cause": "db"}, "peer": "pay"}))
    assert fields() == [{"peer": "pay"}]
    assert said.startswith("Warning: a.log: The field 'label.root_cause' is left out")


def test_a_huge_field_is_left_out_with_a_warning():
    assert "Fields past 65,536" in imported(saved("a.log", RECORD | {"a": "x" * 70_000, "b": 1}))
    assert fields() == [{"b": 1}]


def test_one_letter_is_a_level():
    imported(saved("a.log", *({"t": {"$date": AT}, "s": letter, "msg": "a"} for letter in "IWEF")))
    assert rows("logs", "level") == [("INFO",), ("WARN",), ("ERROR",), ("FATAL",)]


def test_splunks_csv_is_logs():
    header = ["_raw", "_time", "date_hour", "host", "linecount", "sourcetype"]
    imported(table("a.csv", header, ["ERROR no", "2026-03-02T14:00:00.000+0000", 14, "vm", 1, "a"]))
    assert rows("logs", "component", "level", "text") == [("vm", "ERROR", "ERROR no")]
    assert (fields(), metrics()) == ([{"sourcetype": "a"}], {})


def test_datadogs_status_is_the_level_unless_it_is_a_code():
    lines = ([AT, "cart", status, "a"] for status in ("error", "notice", 503))
    imported(table("a.csv", ["Date", "Service", "Status", "Content"], *lines))
    assert rows("logs", "level") == [("error",), ("notice",), ("",)]
    assert fields() == [{}, {}, {"Status": 503}]


def test_a_cell_of_json_gives_its_own_pod_and_text():
    inner = json.dumps({"level": "error", "msg": "no", "peer": "db"})
    shipped = json.dumps({"log": f"{inner}\n", "kubernetes": {"pod_name": "cart-0"}})
    imported(table("a.csv", ["@timestamp", "@message"], [AT, shipped]))
    assert rows("logs", "component", "level", "text") == [("cart-0", "error", "no")]
    assert fields() == [{"peer": "db"}]


def test_a_table_of_requests_needs_no_message():
    header = ["time", "client_ip", "method", "path", "status"]
    imported(table("web.csv", header, [AT, "10.0.0.9", "GET", "/a", 503]))
    assert rows("logs", "text") == [("GET /a 503",)]


PAIRS = [{"field": f"@{name}", "value": value} for name, value in RECORD.items()]
WRAPPED = {
    "Elasticsearch": {
        "_shards": {"total": 5},
        "hits": {"hits": [{"_id": n, "_source": RECORD} for n in "ab"]},
    },
    "its fields": {"hits": {"hits": [{"fields": {k: [v] for k, v in RECORD.items()}}] * 2}},
    "Splunk": {
        "messages": [{"type": "INFO", "text": "done"}],
        "results": [{"_time": AT, "_raw": "no", "service": "cart", "level": "error"}] * 2,
    },
    "Splunk's rows": {"fields": [*RECORD], "rows": [[*RECORD.values()]] * 2},
    "CloudWatch": {"events": [{"timestamp": T * 1000, "message": json.dumps(RECORD)}] * 2},
    "its subscription": {
        "logGroup": "/ecs/cart",
        "logEvents": [{"timestamp": T * 1000, "message": '{"level":"error","msg":"no"}'}] * 2,
    },
    "its Insights": {"results": [PAIRS] * 2, "status": "Complete"},
    "Datadog": {"data": [{"type": "log", "attributes": RECORD}] * 2},
    "Graylog": {"time": 12, "messages": [{"message": RECORD, "index": "a"}] * 2},
    "Azure": {
        "tables": [{"columns": [{"name": n} for n in RECORD], "rows": [[*RECORD.values()]] * 2}]
    },
}


@pytest.mark.parametrize("indent", [None, 1])
def test_one_rule_finds_wrapped_records(indent):
    files = (saved(store, json.dumps(answer, indent=indent)) for store, answer in WRAPPED.items())
    said = imported(*files, "--cluster={file}")
    assert said.count(" 2 log lines ") == len(WRAPPED)
    found = rows("logs", "timestamp", "level", "text")
    assert found == [(f"{T}000", "error", "no")] * 2 * len(WRAPPED)
    assert all(name.endswith("/cart") for (name,) in rows("logs", "component"))
    assert "Warning" not in said


def test_a_record_may_be_wrapped_alone_and_a_list_may_be_a_field():
    imported(saved("a", {"preview": False, "result": RECORD}, RECORD | {"tries": [RECORD] * 3}))
    assert rows("logs", "component", "text") == [("cart", "no")] * 2


def test_an_answer_may_have_text_around_it():
    imported(saved("a", "$ curl", WRAPPED["Elasticsearch"], "done"))
    assert rows("logs", "text") == [("$ curl",), ("no",), ("no",), ("done",)]


def test_an_answer_that_is_one_page_of_more_is_warned_of():
    answer = {"hits": {"total": {"value": 90}, "hits": [{"_source": RECORD}] * 2}}
    assert imported(saved("a", answer)).startswith("Warning: a: It says that its query has more")


def test_wrapped_readings_are_no_logs():
    said = imported(saved("a", {"points": [{"timestamp": AT, "value": 1}]}), code=1)
    assert "no known format" in said


def log(name, seconds, *own):
    """A line that every replica writes at each of the seconds, and its own with their seconds."""
    lines = sorted([*((at, "store timed out") for at in seconds), *own], key=lambda line: line[0])
    return saved(name, *({"ts": T + at, "service": "cart", "msg": text} for at, text in lines))


def count():
    return len(rows("logs", "text"))


@pytest.mark.parametrize(
    ("together", "own_second"), [(True, -1), (False, 0), (True, 4), (True, 9), (False, 12)]
)
def test_replicas_that_agree_in_second_and_text_are_no_duplicates(together, own_second):
    files = [log(name, range(10), (own_second, f"I am {name}")) for name in "abc"]
    for batch in [files] if together else [[name] for name in files]:
        imported(*batch)
    assert count() == 33
    imported(*files)
    assert count() == 33


@pytest.mark.parametrize("field", ["request_id", "pid", "pod"])
def test_replicas_may_differ_only_in_a_field(field):
    files = [saved(name, *[RECORD | {field: name}] * 10) for name in "abc"]
    imported(files[0])
    assert "duplicates: 10" in imported(*files)
    assert count() == 30


def test_files_that_may_be_copies_or_replicas_are_warned_of():
    files = log("a", range(3)), log("b", range(3))
    assert imported(*files).startswith("Warning: b: Its lines are all in a")
    assert count() == 3
    imported(*files, "--replace", "--cluster={file}")
    assert count() == 6


def test_a_longer_export_of_one_replica_adds_only_what_is_new():
    imported(log("a", range(10), (3, "a")), log("b", range(20), (5, "b")))
    imported(log("a", range(20), (3, "a"), (15, "a")))
    assert count() == 43


def test_a_filtered_export_and_the_whole_are_one_log():
    files = log("errors", range(0, 9, 2)), log("all", range(0, 9, 2), (-1, "a"), (3, "b"), (9, "c"))
    for order in (1, -1):
        imported(*files[::order], "--replace")
        assert count() == 8


@pytest.mark.parametrize("seed", range(3))
def test_overlapping_cuts_of_a_log_give_it_whole_and_once(seed):
    chance = random.Random(seed)
    lines = []
    for second in sorted(chance.choices(range(30), k=60)):
        lines.append(f"2026-03-02T14:00:{second:02}Z ERROR {chance.choice('ab')}")
        lines += ["  at a", "  at b"][: chance.choice([0, 0, 2])]
    imported(saved("whole", *lines), "--name=cart", into="whole-out")
    first_end, second_start = chance.randrange(55, 70), chance.randrange(10, 40)
    imported(saved("a", *lines[:first_end]), "--name=cart")
    imported(saved("b", *lines[second_start:]), "--name=cart")
    imported("a", "b", "whole", "--name=cart")
    columns = "timestamp", "text"
    assert sorted(rows("logs", *columns)) == sorted(rows("logs", *columns, folder="whole-out"))


def test_a_line_that_two_tools_exported_is_one_with_the_fields_of_both():
    files = saved("a", RECORD | {"peer": "db"}), saved("b", RECORD | {"index": "main"})
    for words in (files[:1], files[1:], files):
        imported(*words)
    assert fields() == [{"peer": "db", "index": "main"}]


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        (["cart-a.log", "cart-b.log", "cart-c.log"], 3),
        (["cart-0.log", "cart-1.log", "cart-1.log.bak"], 2),
        (["replica-1/app.log", "replica-2/app.log"], 2),
        (["cart-7d9f8b6c5-x2k4p.log", "cart-7d9f8b6c5-q7w2z.log"], 2),
        (["cart.log", "cart-2.log", "cart (1).log", "export-1.log", "export-2.log"], 1),
    ],
)
def test_files_that_are_named_as_replicas_are_no_copies(names, kept):
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        saved(name, RECORD, RECORD | {"timestamp": T + 1})
    for _ in range(2):
        imported(*names)
        assert len(rows("logs", "text")) == 2 * kept


def test_datadogs_tags_tell_environments_apart():
    records = [RECORD | {"tags": ["team:a", f"env:{env}"]} for env in ("prod", "staging")]
    imported(saved("a.json", {"data": [{"attributes": record} for record in records]}))
    lines = ([AT, "cart", "no", f"team:a,env:{env}"] for env in ("prod", "staging"))
    imported(table("a.csv", ["Date", "Service", "Message", "Tags"], *lines), into="csv")
    for folder in "out", "csv":
        assert rows("logs", "component", folder=folder) == [("prod/cart",), ("staging/cart",)]


@pytest.mark.parametrize("flags", [[], ["--timezone=Europe/Paris"]])
def test_cloudwatch_insights_answers_in_utc(flags):
    cells = {"@timestamp": "2026-03-02 14:00:00.000", "@message": "no", "@ptr": "Cm"}
    result = [{"field": name, "value": value} for name, value in cells.items()]
    imported(saved("a.json", {"results": [result], "status": "Complete"}), *flags)
    assert rows("logs", "timestamp") == [(f"{T}000",)]
