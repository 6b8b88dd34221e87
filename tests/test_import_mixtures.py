"""Exports that are right one by one, and easy to misread together or beside their extras."""

import json
from pathlib import Path

import pytest

from tests.import_support import T, described, fields, imported, matrix, metrics, rows, saved


def scraped(name, times):
    """A range query of a counter that rises by 10 a second, and is scraped every 30."""
    found = matrix(({"__name__": "hits_total", "job": "a"}, []))
    found["data"]["result"][0]["values"] = [[T + at, str(at // 30 * 300)] for at in times]
    return saved(name, found)


@pytest.mark.parametrize("second", [7, 307, 547, 600, 900])
@pytest.mark.parametrize("order", [1, -1])
def test_exports_on_different_grids_give_the_true_rate(second, order):
    files = scraped("a", range(0, 600, 60)), scraped("b", range(second, 1200, 60))
    said = imported(*files[::order])
    rates = metrics()["a hits_total:rate"]
    assert {*rates.values()} == {10}
    assert (second in rates) == (second >= 600)
    assert "repeats scrapes" not in said


@pytest.mark.parametrize("step", [5, 15, 20, 24])
def test_a_step_below_the_scrape_interval_gives_the_true_rate(step):
    assert "scrapes that are 30 s apart" in imported(scraped("a", range(0, 900, step)))
    rates = metrics()["a hits_total:rate"]
    assert [*rates.values()] == [10] * 29


def test_the_kernels_counters_need_no_ending():
    names = ("node_netstat_Tcp_RetransSegs", "node_netstat_Tcp_CurrEstab", "leak")
    series = (({"__name__": name, "job": "a"}, range(12)) for name in names)
    said = imported(saved("a", matrix(*series)))
    assert {*metrics()} == {f"a {names[0]}:rate", f"a {names[1]}", "a leak"}
    assert f"as they stand: leak, {names[1]}. --counter" in said


def test_an_exporters_series_belong_to_what_it_reports_on():
    def exporter(name, **labels):
        own = {"service": f"kps-{name}", "pod": f"kps-{name}-x4k4p"}
        return {"job": name, "container": name, **own, **labels}, [1]

    kubelet = {"__name__": "pods", "job": "kubelet", "instance": "10.0.0.1:10250", "node": "n0"}
    series = [
        (kubelet, [1]),
        ({"__name__": "up", "service": "cart", "pod": "cart-0"}, [1]),
        exporter("node-exporter", __name__="load", instance="10.0.0.1:9100"),
        exporter("kube-state-metrics", __name__="ready", instance="10.9.9.9:80", deployment="cart"),
        ({"__name__": "uname", "job": "node", "instance": "10.0.0.2:9100", "nodename": "vm"}, [1]),
    ]
    imported(saved("a", matrix(*series)))
    imported(saved("b", matrix(({"__name__": "load", "instance": "10.0.0.2:9100"}, [1]))))
    assert described()["components"] == {
        "node": ["n0", "vm"],
        "pod": ["cart-0"],
        "service": ["cart"],
    }
    assert {name.partition("{")[0] for name in metrics()} == {
        *("n0 pods", "n0 load", "cart ready", "cart-0 up", "vm uname", "vm load")
    }


def test_files_of_one_name_in_two_folders_are_not_merged_unasked():
    for folder in ("cart", "pay"):
        Path("in", folder).mkdir(parents=True)
        saved(f"in/{folder}/app.log", {"ts": T, "msg": "up"})
    assert "--name '{folder}'" in imported("in", code=1)
    imported("in", "--name={folder}")
    assert rows("logs", "component") == [("cart",), ("pay",)]
    imported("in", "--name={file}", "--replace")
    assert rows("logs", "component") == [("app",)]


@pytest.mark.parametrize(
    ("name", "component"),
    [
        ("cart.log.1", "cart"),
        ("cart.log.2.gz", "cart"),
        ("cart.log-20260302", "cart"),
        ("cart-2026-03-02T05-14-15.000.log", "cart"),
        ("cart (1).json", "cart"),
        ("cart-1.log", "cart-1"),
        ("10.0.0.1.log", "10.0.0.1"),
        ("a_20260302_cart.log", "a_20260302_cart"),
    ],
)
def test_a_rotated_or_copied_file_keeps_its_component(name, component):
    imported(saved(name, {"ts": T, "msg": "up"}))
    assert rows("logs", "component") == [(component,)]


def test_what_the_logging_code_passed_overrules_nothing():
    usual = {"asctime": "2026-03-02 14:00:00Z", "service": "cart", "event": "hi"}
    extras = [
        {"body": "Dear customer"},
        {"line": 42},
        {"time": 30.2},
        {"timestamp": T - 86400},
        {"service_name": "pay", "host": "db.internal"},
    ]
    imported(saved("a.log", *["Starting"] * 99, *(usual | extra for extra in extras)))
    assert rows("logs", "timestamp", "component", "text")[1:] == [(f"{T}000", "cart", "hi")] * 5
    assert "runs_on" not in described()
    assert fields()[1:] == extras
    imported(saved("a.log", usual | {"time": 30.2, "line": 42}), "--replace")
    assert rows("logs", "timestamp", "text") == [(f"{T}000", "hi")]
    imported("a.log", "--replace", "--column=text=*")
    assert '"line":42' in rows("logs", "text")[0][0]


def test_loguru_keeps_its_exception_and_service():
    record = {"time": {"timestamp": T}, "message": "no", "extra": {"service": "cart"}}
    thrown = {"type": "OSError", "value": "refused", "traceback": True}
    imported(saved("a.log", {"record": record | {"exception": thrown}}))
    assert rows("logs", "component", "text") == [("cart", "no OSError refused")]


def test_tables_as_pandas_writes_them():
    header = "time,trace_id,span_id,parent_id,duration"
    imported(saved("a.csv", header, f"{T},a,10,,0 days 00:00:01.5", f"{T},a,11,10.0,0:00:01"))
    assert rows("spans", "parent_id", "duration") == [("", "1500000"), ("10", "1000000")]
    assert "ids as text" in imported(saved("a.csv", header, f"{T},a,1,1.2e+18,1 s"), code=1)

    lines = (f"{T + n},a,1 days 00:01:0{n},{'' if n else 'deployed'}" for n in range(3))
    assert "left out: event" in imported(saved("b.csv", "ts,host,age,event", *lines))
    imported(saved("c.csv", "ts,host,metric,value,event", f"{T},a,misses,7,cache"))
    assert metrics() == {"a age": {0: 86460, 1: 86461, 2: 86462}, "a misses{event=cache}": {0: 7}}
    assert "--split _" in imported(saved("d.csv", ",cpu,cpu", ",cart,pay", f"{T},1,2"), code=1)


def test_a_line_from_loki_is_one_entry_however_it_was_saved():
    line, at = "level=error msg=refused err=EOF peer=db", f"{T}000000000"
    labels = {"app": "cart", "level": "error", "msg": "refused", "err": "EOF"}
    said = imported(
        saved("logcli", {"labels": labels, "line": line, "timestamp": "2026-03-02T14:00:00Z"}),
        saved("explore.json", [{"line": line, "timestamp": at, "fields": labels}]),
        saved("explore.csv", "Line,tsNs,app,msg", f"{line},{at},cart,refused"),
        saved("api.json", {"streams": [{"stream": labels, "values": [[at, line]]}]}),
    )
    assert rows("logs", "component", "level", "text") == [("cart", "error", line)]
    assert said.count("duplicates: 1") == 3


def test_loki_keeps_the_component_and_exception_beside_a_line():
    labels = {"component": "cart", "exception_message": "no pool", "exception_type": "Timeout"}
    at = f"{T}000000000"
    in_one_cell = json.dumps(labels).replace('"', '""')
    said = imported(
        saved("explore.json", [{"line": "Failed", "timestamp": at, "fields": labels}]),
        saved("api.json", {"streams": [{"stream": labels, "values": [[at, "Failed"]]}]}),
        saved("columns.csv", f"Line,tsNs,{','.join(labels)}", f"Failed,{at},cart,no pool,Timeout"),
        saved("labels.csv", "labels,Line,tsNs", f'"{in_one_cell}",Failed,{at}'),
    )
    assert rows("logs", "component", "text") == [("cart", "Failed Timeout no pool")]
    assert said.count("duplicates: 1") == 3


@pytest.mark.parametrize(("group", "line"), [("fields", 42), ("labels", "42")])
def test_the_number_of_a_line_of_code_is_no_line_from_loki(group, line):
    entry = {"timestamp": T, "line": line, group: {"message": "hi", "error": "EOF"}}
    imported(saved("cart.log", entry))
    assert rows("logs", "text") == [("hi EOF",)]
    assert fields() == [{"line": line}]


def test_a_line_from_loki_may_be_a_number():
    imported(saved("logcli", {"timestamp": T, "line": "42", "labels": {"app": "a"}}))
    assert rows("logs", "text") == [("42",)]


def test_a_process_id_makes_no_span_of_a_log():
    header = "time,level,pid,trace_id,span_id,duration_ms,message"
    imported(saved("cart.csv", header, f"{T},INFO,7,a,b,12,served"))
    assert (rows("logs", "text"), rows("spans", "span_id")) == ([("served",)], [])
    imported("cart.csv", "--replace", "--column=parent_id=pid")
    assert rows("spans", "span_id", "parent_id") == [("b", "7")]


def test_grafanas_labels_to_fields_names_a_kpi_once():
    imported(saved("a.csv", "Time,wait,__name__,service", f"{T},5,wait,cart"))
    assert metrics() == {"cart wait": {0: 5}}


def test_a_go_programs_parts_and_banner_are_not_misread():
    entries = [{"ts": T, "msg": "up"}] * 2 + [{"ts": T, "msg": "full", "component": "tsdb"}]
    imported(saved("store.log", "2026/03/02 14:00:00 starting", *entries))
    assert rows("logs", "component") == [("store",)] * 4
    assert rows("logs", "timestamp", "text")[0] == (f"{T}000", "2026/03/02 14:00:00 starting")
    imported("store.log", "--replace", "--component=component")
    assert ("tsdb",) in rows("logs", "component")
