"""Each format that `openrca import` reads."""

import base64
import gzip
import json
from pathlib import Path

import pyarrow as pa
import pytest

from openrca_inspect.incidents.importing import documents
from openrca_inspect.incidents.importing.numbers import decimal_mark, read_numbers
from openrca_inspect.incidents.importing.options import Options, Unreadable
from openrca_inspect.incidents.importing.times import Clock
from tests.import_support import NANO, T, imported, matrix, metrics, otlp, rows, saved, span

HALF = "2026-03-02T14:00:00.5Z"
SPAN = ("timestamp", "component", "trace_id", "span_id", "parent_id", "operation", "duration")


def test_prometheus_counters_histograms_and_gaps():
    def named(name, **labels):
        return {"__name__": name, "job": "cart", "instance": "10.0.0.1:80", **labels}

    native = matrix((named("size"), []))
    native["data"]["result"][0]["histograms"] = [
        [T + 10 * n, {"count": str(5 * n), "sum": str(40 * n)}] for n in range(2)
    ]
    untyped = matrix(
        (named("hits_total", code="200"), [100, 160, 30, "NaN", 70]),
        (named("heap"), [1, "NaN", "+Inf", 2]),
        (named("thread_count"), [50, 48, 51, 49, 47]),
        (named("wait_count"), [10, 14, 14, 2]),
        (named("wait_sum"), [1, 3, 3, 5]),
        (named("wait_bucket", le="1"), [9, 10, 10, 0]),
    )
    nameless = saved("errors.json", matrix(({"job": "cart"}, [1, 2])))
    said = imported(saved("range.json", untyped, native), nameless)
    assert metrics() == {
        "cart hits_total:rate{code=200}": {10: 6, 20: 3, 40: 2},
        "cart heap": {0: 1, 30: 2},
        "cart thread_count": {0: 50, 10: 48, 20: 51, 30: 49, 40: 47},
        "cart wait:rate": {10: 0.4, 20: 0, 30: 0.2},
        "cart wait:mean": {10: 0.5, 30: 2.5},
        "cart wait_bucket:rate{le=1}": {10: 0.1, 20: 0, 30: 0},
        "cart size:rate": {10: 0.5},
        "cart size:mean": {10: 8},
        "cart errors": {0: 1, 10: 2},
    }
    for words in ("infinite or stale: 3", "no rate: 4", "--kpi", "thread_count. --co"):
        assert words in said
    imported("range.json", nameless, "--replace", "--gauge=hits.*", "--kpi=5xx")
    assert {"cart hits_total{code=200}", "cart 5xx"} < {*metrics()}
    assert "cart errors" not in metrics()


def test_a_restart_may_show_only_in_a_histograms_sum():
    counts, sums = ({"__name__": f"wait_{part}", "job": "a"} for part in ("count", "sum"))
    imported(saved("range.json", matrix((counts, [1, 2, 5]), (sums, [100, 200, 10]))))
    assert metrics() == {"a wait:rate": {10: 0.1, 20: 0.5}, "a wait:mean": {10: 100, 20: 2}}


def test_a_restarted_container_keeps_its_kpi():
    labels = {"__name__": "rss", "pod": "db-0", "container": "pg", "image": "pg:17"}
    runs = [matrix((labels | {"name": f"c0ffee{n}"}, [n]), start=10 * n) for n in range(2)]
    imported(saved("range.json", *runs))
    assert metrics() == {"db-0 rss{container=pg}": {0: 0, 10: 1}}


def test_otlp_metrics_by_their_temporality():
    def metric(name, kind, *points, **more):
        listed = [
            {
                "startTimeUnixNano": (T + start) * NANO,
                "timeUnixNano": str((T + end) * NANO),
                **cells,
            }
            for start, end, cells in points
        ]
        return {"name": name, kind: {"dataPoints": listed, **more}}

    rising = {"isMonotonic": True, "aggregationTemporality": 2}
    delta = {"aggregationTemporality": "AGGREGATION_TEMPORALITY_DELTA"}
    counts = [(-900, 0, 10), (-900, 10, 30), (15, 20, 40)]
    summary = {"count": "4", "sum": 2, "quantileValues": [{"quantile": 0.5, "value": 7}]}
    listed = [
        metric("sent", "sum", *((a, b, {"asInt": str(n)}) for a, b, n in counts), **rising),
        metric("open", "sum", (0, 0, {"asInt": "-3"}), (0, 10, {"asInt": 0, "flags": 1})),
        metric("heat", "gauge", (0, 0, {"asDouble": "NaN"}), (0, 10, {"asDouble": 1.5})),
        metric("wait", "histogram", (0, 10, {"count": "4", "sum": 6}), (10, 20, {}), **delta),
        metric(
            "size", "exponentialHistogram", (0, 10, {"count": 2, "sum": 8, "scale": 1}), **delta
        ),
        metric("jobs", "sum", (0, 10, {"asInt": "5"}), (10, 20, {"asInt": "3"}), **rising | delta),
        metric("gc", "summary", (0, 10, summary)),
    ]
    imported(saved("m.json", otlp("Metrics", listed, service_name="cart")))
    assert metrics() == {
        "cart sent:rate": {10: 2, 20: 8},
        "cart open": {0: -3},
        "cart heat": {10: 1.5},
        "cart wait:rate": {10: 0.4, 20: 0},
        "cart wait:mean": {10: 1.5},
        "cart size:rate": {10: 0.2},
        "cart size:mean": {10: 4},
        "cart jobs:rate": {10: 0.5, 20: 0.3},
        "cart gc:rate": {10: 0.4},
        "cart gc:mean": {10: 0.5},
        "cart gc{quantile=0.5}": {10: 7},
    }


def test_one_span_in_every_format_is_one_span():
    ids = {"traceId": "ab" * 16, "spanId": "0c" * 8, "parentSpanId": "0d" * 8}
    plain = otlp(
        "Spans", [span("0C" * 8, "0d" * 8, name="get", status={"code": 2})], service_name="cart"
    )
    packed = {key: base64.b64encode(bytes.fromhex(text)).decode() for key, text in ids.items()}
    old = span("", name="get", status={"code": "STATUS_CODE_ERROR"}) | packed
    resource = plain["resourceSpans"][0]["resource"]
    links = [
        ("CHILD_OF", "ee", "01"),
        ("FOLLOWS_FROM", "ab" * 16, "02"),
        ("CHILD_OF", "ab" * 16, "0d" * 8),
    ]
    jaeger = {
        "traceID": "ab" * 16,
        "spanID": "0c" * 8,
        "operationName": "get",
        "startTime": T * 10**6,
        "duration": 2500,
        "references": [
            dict(zip(("refType", "traceID", "spanID"), link, strict=True)) for link in links
        ],
        "tags": [{"key": "error", "value": True}],
        "processID": "p1",
    }
    zipkin = {"traceId": "ab" * 16, "id": "0c" * 8, "localEndpoint": {"serviceName": "cart"}}
    timed = zipkin | {"parentId": "0d" * 8, "timestamp": T * 10**6, "duration": 2500}
    Path("pretty.gz").write_bytes(gzip.compress(json.dumps(plain, indent=1).encode("utf-8-sig")))
    files = [
        "pretty.gz",
        saved(
            "tempo",
            {
                "batches": [
                    {"resource": resource, "instrumentationLibrarySpans": [{"spans": [old]}]}
                ]
            },
        ),
        saved("v2", {"trace": plain}),
        saved(
            "jaeger", {"data": [{"spans": [jaeger], "processes": {"p1": {"serviceName": "cart"}}}]}
        ),
        saved("zipkin", [[timed, zipkin | {"name": "get", "tags": {"error": ""}}]]),
        saved(
            "table",
            "Start Time;Service;Trace ID;Span ID;Parent Span ID;Name;Duration (ms);Status",
            f"2026-03-02T15:00:00+01:00;cart;{';'.join(ids.values())};get;2,5;ERROR",
        ),
    ]
    for file in files:
        imported(file, "--replace")
        assert rows("spans", *SPAN, "status") == [
            (f"{T}000", "cart", *ids.values(), "get", "2500", "error")
        ]
    assert imported(*files).count("duplicates: 1") == len(files)


@pytest.mark.parametrize("parts", [["abc"], ["bc", "a"], ["ac", "abc"]])
def test_a_shared_span_keeps_both_sides_in_any_order(parts):
    def side(service, number, parent, late, **more):
        ids = {"traceId": "f", "id": number, "parentId": parent, "timestamp": T * 10**6 + late}
        return ids | {"localEndpoint": {"serviceName": service}, **more}

    spans = {
        "a": side("web", "2", "1", 0, kind="CLIENT", duration=900),
        "b": side("db", "2", "1", 100, kind="SERVER", shared=True, duration=700),
        "c": side("db", "3", "2", 200, duration=5),
    }
    for part in parts:
        imported(saved("z.json", [spans[key] for key in part]))
    assert sorted(rows("spans", "span_id", "parent_id", "component", "duration")) == [
        ("2", "1", "web", "900"),
        ("2~2", "2", "db", "700"),
        ("3", "2~2", "db", "5"),
    ]


def test_logs_in_every_format():
    record = {
        "observedTimeUnixNano": str(T * NANO),
        "severityNumber": 17,
        "body": {"stringValue": 'a,"b"\nc'},
    }
    stream = {
        "stream": {"app": "cart", "job": "shop/cart"},
        "values": [[str((T + 1) * NANO), "level=warn slow"]] * 2,
    }
    files = [
        saved("otlp.json", otlp("Logs", [record], service_name="cart")),
        saved(
            "loki.json",
            {"status": "success", "data": {"resultType": "streams", "result": [stream]}},
        ),
        saved(
            "cart.log",
            "Starting up",
            {
                "time": (T + 2) * 1000,
                "level": 50,
                "msg": "lost",
                "err": {"message": "EOF"},
                "pid": 1,
            },
            {
                "@timestamp": "2026-03-02T14:00:03Z",
                "log": {"level": "info"},
                "service": {"name": "db"},
                "message": "up",
            },
            {"msg": "when?"},
            '{"time": 1',
        ),
        saved("logs.csv", "Date,Time,Host,Severity,Message", "2026-03-02,15:00:04,db,,[INFO] ok"),
    ]
    said = imported(*files, "--timezone=Europe/Paris")
    assert rows("logs", "timestamp", "component", "level", "text") == [
        (f"{T}000", "cart", "ERROR", 'a,"b"\nc'),
        *[(f"{T + 1}000", "cart", "warn", "level=warn slow")] * 2,
        (f"{T + 2}000", "cart", "", "Starting up"),
        (f"{T + 2}000", "cart", "ERROR", "lost EOF"),
        (f"{T + 3}000", "db", "info", "up"),
        (f"{T + 3}000", "cart", "", "when?"),
        (f"{T + 4}000", "db", "INFO", "[INFO] ok"),
    ]
    first, second, *_ = said.splitlines()
    assert first == "Warning: cart.log: Some entries have no time, and take that of the one before."
    assert second.endswith('cut short or damaged: 1, such as {"time": 1')
    assert "duplicates: 2" in imported(*files, "--timezone=Europe/Paris")
    assert len(rows("logs", "text")) == 8


def test_csv_long_wide_and_from_grafana():
    panel = "Load-data-as-joinbyfield-2026-03-02 15_00_00.csv"
    headings = 'Time\tcart\t"rss{pod=""db-0"",kind=""a,b""}"\tx\tx\n'
    Path(panel).write_text(
        f"{headings}{T}000\t120 ms\t1.5 KiB\t1\t\n{T + 10}000\t1.2 s\t900 B\t2\t3\n", "utf-16"
    )
    said = imported(
        panel,
        saved(
            "long.csv",
            "My report",
            "",
            "Metric,Host,TS,Code,Value",
            f"up,web,{T},200,1",
            ",,,,",
            f"up,web,{T},500,0",
            "a,b",
        ),
        saved(
            "wide.csv",
            "time;service;cpu;sent_total",
            f"{T};cart;0,5;10",
            f"{T + 10};cart;1.000,5;30",
            f"{T + 20};cart;oops;",
        ),
    )
    assert metrics() == {
        "cart Load": {0: 0.12, 10: 1.2},
        "db-0 rss{kind=a,b}": {0: 1536, 10: 900},
        "Load x{column=1}": {0: 1, 10: 2},
        "Load x{column=2}": {10: 3},
        "web up{Code=200}": {0: 1},
        "web up{Code=500}": {0: 0},
        "cart cpu": {0: 0.5, 10: 1000.5},
        "cart sent_total:rate": {10: 2},
    }
    assert "do not have 5 fields" in said
    assert "such as 'oops' in cpu" in said
    imported(
        saved("old.csv", "sep=;", "Series;Time;Value", f"a;{T};1", f"b;{T};null"),
        "--kpi=cpu",
        "--replace",
    )
    assert metrics() == {"a cpu": {0: 1}}


@pytest.mark.parametrize(
    ("lines", "flag"),
    [
        (["time,cpu", "2026-03-02 14:00:00,1"], "--timezone=UTC"),
        (["time,cpu", "03/02/2026 14:00Z,1"], "--date-order=mdy"),
        (["time,cpu", f'{T},"1,234"'], "--decimal=,"),
        (["time,trace_id,span_id,duration", f"{T},a,b,12"], "--duration-unit=ms"),
        ([{"when": T, "msg": "hi"}], "--column=time=when"),
        (["time,payload", f"{T},hi"], "--column=text=payload"),
    ],
)
def test_an_ambiguous_file_names_its_flag(lines, flag):
    assert flag.partition("=")[0] in imported(saved("file", *lines), code=1)
    assert not Path("out").exists()
    imported("file", flag)
    assert {row for table in ("metrics", "spans", "logs") for row in rows(table, "timestamp")} == {
        (f"{T}000",)
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"a":' * 10**5, "nested too deeply"),
        (b'{\n"data": [' + b"{}," * 10**6, "over 1 MB"),
        (b'{\n"resourceSpans": [', "not valid JSON"),
        (gzip.compress(b'{"a": 1}\n' * 99)[:-9], "cannot be unpacked"),
        (b"time,host,cpu\n1772460000,caf\xe9,1\n", "Save it as UTF-8"),
        (b"time,cpu\n1.77246E+09,1\n", "has rounded its times"),
        (b"1772460000,1\n1772460060,2\n", "no header"),
        (b'{"status": "error", "errorType": "bad_data", "error": "parse error"}', "parse error"),
        (b"level,component,reason,timestamp\npod,a,cpu,1772460000\n", "lists failures"),
        (b'{"time": 1772460000, "root_cause": "cart"}', "lists failures"),
        (b"2026-03-02 14:00:00,123 INFO up\n", "name no zone"),
        (b"time,cpu\n2026-03-02 14:00 CET,1\n", "in CET, which is no offset. Give their zone"),
        (b"Trace ID,Start time,Duration\na,1772460000,1 ms\n", "not their spans"),
        (b"[" * 20 + b"{}" + b"]" * 20, "over 8 arrays"),
        (gzip.compress(b" " * 2**25), "over 1 MB"),
        (gzip.compress((b" " * 2**19 + b"\n") * 64), "over 250 times its size"),
        ('{"time": 1772460000}'.encode("utf-16"), "JSON in UTF-16"),
        (b"\x89PNG\0\0\xff", "not UTF-8 text"),
        (b"# HELP up Up.\n# TYPE up gauge\nup 1\n", "Prometheus's text format"),
        (b"time,cpu\n2026-03-02 14:07:09,1\n", "'2026-03-02 14:07:09', name no zone"),
        (b'// saved today\n{\n "data": []\n}', "text above its JSON"),
        (b"time,level,message\n1772460000,INFO,\n", "no number in message"),
        (b"", "It is empty."),
        (b"hello", "neither JSON nor a table"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(monkeypatch, content, message):
    monkeypatch.setattr(documents, "MOST_BYTES", 2**20)
    Path("bad").write_bytes(content)
    assert message in imported("bad", code=1)
    assert not Path("out").exists()


def test_times_in_any_unit_or_spelling():
    def read(*cells, zone="America/New_York"):
        return (Clock(Options(timezone=zone)).read(pa.array(cells)) - T * NANO).tolist()

    spellings = [
        *(f"{T}{zeros}" for zeros in ("", ".0", "000", "000000", "000000000")),
        *("1.772460000e9", "1,772,460,000", "20260302090000", "2026-03-02T14:00:00Z"),
        *("Mar 2, 2026 @ 09:00:00.000", "02/Mar/2026:15:00:00 +0100", "2.3.2026 9:00 AM"),
        "2026-03-02 14:00:00 +0000 UTC m=+0.27",
    ]
    assert read(*spellings) == [0] * len(spellings)
    assert read(f"{T}999999999", "2026-03-02 09:00:01,25") == [NANO - 1, 1.25 * NANO]
    assert read("", "12", "soon", "9" * 30, "9999-01-01 00:00") == [-T * NANO] * 5
    assert read("03/02/2026 09:00", "03/13/2026 09:00")[0] == 0
    first, *later = read(*(f"2026-11-01 {clock}" for clock in ("01:00", "01:30", "01:00", "02:00")))
    assert [(time - first) / 60 / NANO for time in later] == [30, 60, 120]
    with pytest.raises(Unreadable, match="clocks of America/New_York change"):
        read("2026-11-01 01:30")


@pytest.mark.parametrize(
    "cells",
    [
        {"45%": 45, "-1,200.5": -1200.5, "TRUE": 1},
        {"1.5 K": 1500, "2 Mil": 2e6, "1.1B": 1.1e9, "500m": 0.5},
        {"2 mins": 120, "7 µs": 7e-6, "1 s": 1},
        {"3 req/s": 3, "1.2K req/s": 1200},
        {"2 MB/s": 2e6, "1 KiB/s": 1024, "9 B/s": 9},
        {"500 mcores": 0.5, "2 cores": 2},
        {"3 messages": 3},
    ],
)
def test_numbers_with_units(cells):
    assert read_numbers(pa.array([*cells]), decimal_mark(cells, ",")).tolist() == [*cells.values()]


def test_a_nul_in_a_label_moves_no_other():
    imported(saved("a.csv", "time,host,metric,value", f"{T},a\0,cpu,5"))
    assert metrics() == {"a cpu": {0: 5}}


def test_each_series_of_a_long_table_has_its_own_unit():
    lines = ["time,host,metric,value", f"{T},a,cpu,5%", f"{T},a,wait,5 ms"]
    imported(saved("a.csv", *lines))
    assert metrics() == {"a cpu": {0: 5}, "a wait": {0: 0.005}}
    assert "mixes the units" in imported(saved("a.csv", *lines, f"{T + 1},a,cpu,1 B"), code=1)


@pytest.mark.parametrize(
    ("entry", "level", "text"),
    [
        ({"ts": T + 0.5, "level": "error", "msg": "no", "error": "EOF"}, "error", "no EOF"),
        ({"@t": HALF, "@mt": "Hi {User:l} {x}", "User": "Al"}, "Information", "Hi Al {x}"),
        (
            {
                "instant": {"epochSecond": T, "nanoOfSecond": 500_000_000},
                "level": "WARN",
                "message": "no",
                "thrown": {"name": "IOException"},
            },
            "WARN",
            "no IOException",
        ),
        (
            {
                "text": "14:00 | INFO | hi",
                "record": {
                    "level": {"name": "INFO"},
                    "message": "hi",
                    "time": {"timestamp": T + 0.5},
                },
            },
            "INFO",
            "hi",
        ),
        ({"datetime": HALF, "level": 400, "level_name": "ERROR", "message": "no"}, "ERROR", "no"),
        ({"date": HALF, "status": "warning", "message": "hm"}, "warning", "hm"),
        ({"timestamp": HALF, "traceId": "a", "id": "b", "text": "hi"}, "", "hi"),
        ({"timestamp": HALF, "level": "info", "event": "hi"}, "info", "hi"),
        ({"time": HALF, "log": "ERROR no\n", "stream": "stderr"}, "ERROR", "ERROR no"),
        ({"__REALTIME_TIMESTAMP": f"{T}500000", "PRIORITY": "3", "MESSAGE": "no"}, "ERROR", "no"),
        ({"timestamp": HALF, "severity": "INFO", "jsonPayload": {"message": "hi"}}, "INFO", "hi"),
    ],
)
def test_the_lines_of_common_loggers(entry, level, text):
    imported(saved("cart.log", entry))
    found = rows("logs", "timestamp", "component", "level", "text")
    assert found == [(f"{T}500", "cart", level, text)]


def test_a_csv_span_has_failed_unless_its_status_is_a_known_success():
    fine, failed = ["", "0", "OK", "STATUS_CODE_UNSET", "404"], ["2", "14", "503", "timeout"]
    lines = (f"{T},a,{n + 1},1,{status}" for n, status in enumerate(fine + failed))
    said = imported(saved("a.csv", "time,trace_id,span_id,duration_ms,status", *lines))
    assert rows("spans", "status") == [("ok",)] * len(fine) + [("error",)] * len(failed)
    assert "such as: 14, 2, 503, timeout" in said


def test_a_parent_of_zero_is_none_unless_a_span_has_that_id():
    lines = (f"{T},{ids},1" for ids in ("a,0,0", "a,1,0", "b,1,0", "c,0,-1", "c,1,"))
    imported(saved("a.csv", "time,trace_id,span_id,parent_id,duration_ms", *lines))
    assert rows("spans", "parent_id") == [("",), ("0",), ("",), ("",), ("",)]


def test_a_log_that_names_its_span_is_still_a_log():
    imported(saved("a.csv", "time,trace_id,span_id,duration,message", f"{T},a,b,3,hi"))
    assert rows("logs", "text") == [("hi",)]


def test_an_instant_query_and_one_that_matched_nothing():
    def answer(*result):
        return {"status": "success", "data": {"resultType": "vector", "result": result}}

    up, size = ({"__name__": name, "job": "cart"} for name in ("up", "size"))
    said = imported(
        saved(
            "now.json",
            answer({"metric": up, "value": [T + 0.25, "1"]}),
            answer({"metric": up, "value": [str((T + 10) * NANO), "0"]}),
            answer({"metric": size, "histogram": [T, {"count": "4", "sum": "2"}]}),
        ),
        saved("none.json", answer()),
    )
    assert metrics() == {"cart up": {0.25: 1, 10: 0}, "cart size:mean": {0: 0.5}}
    assert "matched nothing" in said


def test_values_that_share_a_time_are_never_passed_over_in_silence():
    lines = [f"{T + 10 * (n // 2)},a,{n},{n + 1}" for n in range(4)]
    file = saved("a.csv", "time,host,cpu,sent_total", *lines)
    assert "2 of its values differ from those that the same file has" in imported(file, code=1)
    said = imported(file, "--keep-first")
    assert len(rows("metrics", "value")) == 5
    assert "several values of one KPI, such as cpu" in said
    assert "as --keep-first asks: 2" in said


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("intake.MOST_SERIES", "over 2 series"),
        ("intake.MOST_ORIGINS", "over 2 services, pods and hosts"),
        ("merging.MOST_DAYS", "over 2 days"),
        ("formats.sheet.MOST_COLUMNS", "over 2 columns"),
    ],
)
def test_an_import_past_a_limit_is_refused(monkeypatch, limit, message):
    monkeypatch.setattr(f"openrca_inspect.incidents.importing.{limit}", 2)
    lines = (f"{T + 86400 * n},host{n},1" for n in range(3))
    assert message in imported(saved("a.csv", "time,host,cpu", *lines), code=1)
    assert not Path("out").exists()


def test_a_long_log_entry_is_cut_with_a_note():
    assert "cut to 65,536 characters" in imported(saved("a.log", {"ts": T, "msg": "é" * 70_000}))
    assert rows("logs", "text") == [("é" * 65_536,)]
