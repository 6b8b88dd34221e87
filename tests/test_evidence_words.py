"""The evidence's sentences, units and real log lines."""

import json

import pandas as pd
import pytest

from openrca_inspect.evidence.engine import examine
from openrca_inspect.evidence.log_text import gist, whole_line
from openrca_inspect.evidence.plan import Plan
from openrca_inspect.evidence.units import unit_of
from openrca_inspect.systems.description import Description

NOON = 1_700_049_600
FRAMES = '\n  File "/app/store.py", line 41, in save\n    rows[key].append(row)' * 20
JAVA = (
    "16:49:52.433 ERROR o.a.c.c.C.[dispatcherServlet]#175 TraceID: b4d9817b44406034b45c569aeed7b "
    "Servlet.service() for servlet [dispatcherServlet] in context with path [] threw exception "
    "[Request processing failed; nested exception is java.lang.IllegalStateException: No seats]"
)


def in_docker(text):
    return json.dumps({"log": f"{text}\n", "stream": "stdout", "time": "x"}, separators=(",", ":"))


def diagnosed(folder, lines):
    """Each line is a second after noon, a component, a level, a text and fields."""
    columns = ["time", "host", "grade", "text", "more"]
    served = [(at, "cart", "INFO", "served", "") for at in range(-1200, 2100, 5)]
    rows = pd.DataFrame([*served, *lines], columns=columns)
    (folder / "2023_11_15").mkdir()
    rows.assign(time=rows["time"] + NOON).to_csv(folder / "2023_11_15/logs.csv", index=False)
    table = {"path": "logs.csv", "about": "", "time_column": "time", "time_unit": "s"}
    table["columns"] = dict.fromkeys(columns, "")
    table["entries"] = {"component": "host", "text": "text", "level": "grade", "fields": "more"}
    description = Description(
        name="Shop",
        about="a shop",
        timezone="UTC",
        deployments=[],
        components={"service": ["cart", "web"]},
        reasons=[{"name": "exception", "levels": ["service"]}],
        tables=[table],
    )
    return examine(Plan(description.model_dump(mode="json"), str(folder), None, NOON, NOON + 1800))


@pytest.mark.parametrize(
    ("name", "value", "written"),
    [
        ('http_request_duration_seconds:p99{path="/a_bytes"}', 0.0125, "12.5 ms"),
        ("http_request_duration_seconds:rate", 3, "3/s"),
        ("response_size_bytes:rate", 3000, "3,000/s"),
        ("network_receive_bytes_total:rate", 3000, "3 kB/s"),
        ("container_memory_working_set_bytes", 1.5e9, "1.5 GB"),
        ("log_requests:error_share", 0.4, "40%"),
        ("CpuUsageRate(%)", 0.4, "0.4%"),
        ("wait on calls in and out (ms)", 9000, "9 s"),
        ("process_start_time_seconds", 1.7e9, "1,700,000,000"),
        ("container_fs_reads_MBytes", 2000, "2,000"),
        ("sent_bytes for each packet received", 2000, "2,000"),
        ("latency", 0.5, "0.5"),
    ],
)
def test_a_number_has_the_unit_that_its_name_states_and_no_other(name, value, written):
    assert unit_of(name, value).written(value, value) == written


@pytest.mark.parametrize(
    ("text", "fields", "whole", "short"),
    [
        (in_docker(JAVA), "", JAVA, "IllegalStateException: No seats]"),
        (
            "call failed",
            '{"id": 7, "error": "no route", "peer": "db"}',
            'ERROR call failed error="no route" peer=db id=7',
            'call failed error="no route" peer=db id=7',
        ),
        ('{"n": 1, "msg": "full"}', "", "ERROR full n=1", "full n=1"),
        (
            f"save failed{FRAMES}\nKeyError: 'sku'",
            "",
            f"ERROR save failed{FRAMES}\nKeyError: 'sku'",
            "KeyError: 'sku'",
        ),
        (
            "\x1b[31m500 from db\x1b[0m",
            "not JSON",
            "ERROR 500 from db not JSON",
            "500 from db not JSON",
        ),
        ("", "", "ERROR", "ERROR"),
        ("db-0 is gone", "", "ERROR db-0 is gone", "db-0 is gone"),
        (
            "[Thread-4 (serve)] Error 111, port=80",
            '{"port": 80}',
            "ERROR [Thread-4 (serve)] Error 111, port=80",
            "Error 111, port=80",
        ),
        ("cut", '{"name": "\\ud83d"}', "ERROR cut name=?", "cut name=?"),
        ("cut", '{"name": "a', 'ERROR cut {"name": "a', 'cut {"name": "a'),
    ],
)
def test_a_line_is_whole_and_its_gist_names_the_exception(text, fields, whole, short):
    assert whole_line("ERROR", text, fields) == whole
    assert gist(whole) == short


def test_a_huge_line_keeps_both_ends_and_says_what_it_lost():
    line = whole_line("", f"save failed{FRAMES * 100}\nKeyError: 'sku'", "")
    assert len(line) < 8100
    assert "characters are left out]" in line
    assert gist(line) == "KeyError: 'sku'"


def test_a_finding_quotes_the_first_real_error_with_its_time(tmp_path):
    text = f"order {{}} failed\nTraceback (most recent call last):{FRAMES}\nKeyError: 'sku'"
    errors = [(at, "cart", "ERROR", text.format(at), "") for at in range(657, 900, 2)]
    finding = diagnosed(tmp_path, errors).suspects[0].findings[0]
    assert finding.line.time == NOON + 657
    assert finding.line.text == f"ERROR {text.format(657)}"
    assert finding.text.startswith("cart: error lines rise from 0 to 30 a minute at 12:1")
    assert finding.text.endswith(" min: KeyError: 'sku'")


def test_errors_differ_by_exception_and_peer_and_not_by_other_fields(tmp_path):
    lines = [
        (600, "cart", "ERROR", f"failed{FRAMES}\n{name}: no", "")
        for name in ("KeyError", "OSError")
    ]
    for peer in ("db", "mail"):
        for user in ("ann", 'bob", "peer": "x'):
            fields = json.dumps({"user": user, "peer": peer, "tries": 3})
            lines.append((600, "web", "ERROR", "call failed", fields))
    templates = diagnosed(tmp_path, lines).telemetry.templates
    assert {one.text: one.count for one in templates if one.is_error} == {
        "ERROR failed KeyError: no": 1,
        "ERROR failed OSError: no": 1,
        "ERROR call failed peer db": 2,
        "ERROR call failed peer mail": 2,
    }


def test_the_level_says_what_is_an_error_and_the_words_only_where_there_is_none(tmp_path):
    lines = {
        ("INFO", "GET /error served"): False,
        ("WARN", "TimeoutException, trying again"): False,
        ("crit", "disk gone"): True,
        ("", "TimeoutException"): True,
        ("", '{"msg": "done", "error": null}'): False,
    }
    rows = [(600, "web", *line, "") for line in lines]
    templates = diagnosed(tmp_path, rows).telemetry.templates
    errors = {one.text for one in templates if one.is_error}
    assert errors == {" ".join(line).strip() for line, is_error in lines.items() if is_error}
