"""Quantiles, the types of metrics, formatted numbers, and the metrics of CloudWatch and Datadog."""

import math
import random

import numpy as np
import pyarrow as pa
import pytest

from openrca_inspect.incidents.importing.numbers import read_numbers
from tests.import_support import NANO, T, imported, matrix, metrics, otlp, rows, saved

RAMP = [0] * 20 + [*range(4, 41, 4)] + [40] * 10
STEADY = [*range(100, 4100, 100)]


def quantiles(name, second):
    return [metrics()[f"{name}:p{percent}"][second] for percent in (50, 90, 99)]


def histogram(kind, *points, temporality=2):
    listed = [
        {"startTimeUnixNano": (T - 900) * NANO, "timeUnixNano": (T + 10 * n) * NANO, **point}
        for n, point in enumerate(points)
    ]
    if temporality == 1:
        listed = [one | {"startTimeUnixNano": one["timeUnixNano"] - 10 * NANO} for one in listed]
    data = {"dataPoints": listed, "aggregationTemporality": temporality}
    return otlp("Metrics", [{"name": "wait", kind: data}], service_name="a")


def test_buckets_give_the_same_quantiles_in_every_format():
    def explicit(counts):
        point = {"bucketCounts": [*map(str, counts)], "explicitBounds": [1, 2]}
        return point | {"count": sum(counts), "sum": 1}

    def buckets(name, *columns):
        bounds = zip(("1", "2.0", "+Inf"), columns, strict=True)
        return matrix(*(({"__name__": name, "job": "a", "le": le}, at) for le, at in bounds))

    exports = [
        buckets("wait_bucket", [5, 85], [10, 105], [10, 110]),
        buckets("", [1, 8], [1, 9.5], [1, 10]),
        histogram("histogram", explicit([5, 5, 0]), explicit([85, 20, 5])),
        histogram("histogram", explicit([5, 5, 0]), explicit([80, 15, 5]), temporality=1),
    ]
    for export in exports:
        imported(saved("wait.json", export), "--replace")
        assert quantiles("a wait", 10) == pytest.approx([0.625, 1 + 10 / 15, 2])


def test_a_restart_in_one_bucket_is_one_in_all_and_no_requests_give_no_quantile():
    columns = {"1": [2, 4, 4], "2": [50, 8, 8], "+Inf": [50, 8, 8]}
    labels = {"__name__": "wait_bucket", "job": "a"}
    imported(saved("a", matrix(*((labels | {"le": le}, at) for le, at in columns.items()))))
    assert metrics()["a wait:p50"] == {10: 1}
    assert metrics()["a wait:rate"] == {10: 0.8, 20: 0}


def test_an_exponential_histogram_may_change_its_scale():
    def point(values, scale):
        places = [math.ceil(math.log2(value) * 2**scale) - 1 for value in values]
        counts = np.bincount(np.array(places) - min(places)).tolist()
        positive = {"offset": min(places), "bucketCounts": counts}
        return {"count": len(values), "sum": sum(values), "scale": scale, "positive": positive}

    chance = random.Random(0)
    fast, slow = ([chance.expovariate(rate) for _ in range(3000)] for rate in (50, 0.5))
    imported(saved("a", histogram("exponentialHistogram", point(fast, 5), point(fast + slow, 4))))
    assert quantiles("a wait", 10) == pytest.approx(np.percentile(slow, [50, 90, 99]), rel=0.045)


def test_a_native_histogram_has_quantiles():
    native = matrix(({"__name__": "wait", "job": "a"}, []))
    native["data"]["result"][0]["histograms"] = [
        [T, {"count": "10", "sum": "1", "buckets": [[0, "1", "2", "10"]]}],
        [
            T + 10,
            {"count": "30", "sum": "9", "buckets": [[0, "1", "2", "20"], [0, "4", "8", "10"]]},
        ],
    ]
    imported(saved("a", native))
    assert quantiles("a wait", 10) == [2, 7.2, 7.92]


def test_two_scopes_may_use_one_name():
    def scope(name, values):
        points = [{"timeUnixNano": (T + 10 * n) * NANO, "asInt": at} for n, at in enumerate(values)]
        metric = {"name": "calls", "sum": {"dataPoints": points, "isMonotonic": True}}
        return {"scope": {"name": name}, "metrics": [metric]}

    export = otlp("Metrics", [], service_name="a")
    export["resourceMetrics"][0]["scopeMetrics"] = [scope("http", [0, 10]), scope("grpc", [0, 50])]
    imported(saved("a", export))
    assert metrics() == {
        "a calls:rate{otel_scope_name=http}": {10: 1},
        "a calls:rate{otel_scope_name=grpc}": {10: 5},
    }


@pytest.mark.parametrize(
    ("name", "values", "in_json", "in_csv"),
    [
        ("pg_stat_activity_count", [5] * 20 + [100] * 20, "gauge", "gauge"),
        ("widget_count", RAMP, "gauge", "gauge"),
        ("open_connections_count", STEADY, "gauge", "gauge"),
        ("system_cpu_count", [8] * 20, "gauge", "gauge"),
        ("widget_count", RAMP[19:] + [40] * 20, "gauge", "gauge"),
        ("errors_total", RAMP[19:], "counter", "refused"),
        ("job:errors_total", RAMP, "refused", "refused"),
        ("job:errors:rate5m_total", RAMP, "gauge", "gauge"),
        ("request_count", STEADY, "counter", "counter"),
        ("wait_seconds_count", RAMP, "counter", "refused"),
        ("errors_total", STEADY[:20] + STEADY[:20], "counter", "counter"),
        ("errors_total", RAMP, "counter", "refused"),
        ("errors_total", [value / 7 for value in RAMP], "gauge", "gauge"),
        ("errors_total", [5, 6, 5, 7, 6, 40, 38, 41], "gauge", "gauge"),
        ("cpu_seconds_total", [value / 7 for value in STEADY], "counter", "counter"),
    ],
)
def test_only_a_counter_is_differentiated(name, values, in_json, in_csv):
    lines = (f"{T + 10 * n},{value}" for n, value in enumerate(values))
    files = {
        saved("a.json", matrix(({"__name__": name, "job": "a"}, values))): in_json,
        saved("a.csv", f"Time,{name}{{job=a}}", *lines): in_csv,
    }
    for file, kind in files.items():
        if kind == "refused":
            assert f"--gauge '{name}'" in imported(file, "--replace", code=1)
        imported(file, "--replace", *([f"--gauge={name}"] if kind == "refused" else []))
        assert [*metrics()] == [f"a {name}:rate" if kind == "counter" else f"a {name}"]


def test_a_table_with_one_plain_counter_has_the_others_as_they_are():
    lines = (f"{T + 10 * n},a,{RAMP[n]},{STEADY[n]}" for n in range(40))
    imported(saved("a.csv", "time,host,errors_total,requests_total", *lines))
    assert {*metrics()} == {"a errors_total:rate", "a requests_total:rate"}


@pytest.mark.parametrize(
    "cells",
    [
        {"01h:02m:03s": 3723, "02m:03s:004ms": 123.004, "003ms": 0.003},
        {"1 hour, 5 minutes": 3900, "2 days": 172800, "1 second, 5 milliseconds": 1.005},
        {"1h2m3.5s": 3723.5, "30s": 30, "0": 0, "-00:01:30": -90},
        {"$950": 950, "$1.2K": 1200, "$3M": 3e6, "$1.5B": 1.5e9, "-$2T": -2e12, "$-4": -4},
        {"¥1.2K": 1200, "¥5": 5},
        {"1.5K₽": 1500, "20₽": 20},
        {"R$2M": 2e6},
        {"0x1F": 31, "0x0": 0, "0x1E5": 485},
        {"1.0E5": 1e5, "1E+5": 1e5, "1e5": 1e5},
        {"21.5 °C": 21.5},
        {"1.5 Mil ops/s": 1.5e6, "3 ops/s": 3},
        {"2 krps": 2000},
        {"2 msg/s": 2, "1.5 Kmsg/s": 1500},
        {"900B": 900, "1.5KB": 1500},
    ],
)
def test_a_formatted_number_has_its_whole_value(cells):
    assert read_numbers(pa.array([*cells]), ".").tolist() == [*cells.values()]


@pytest.mark.parametrize(
    "cells",
    [
        ["10", "1E5"],
        ["10", "1A"],
        ["64", "1B"],
        ["9", "A0", "FF", "C8"],
        ["10", "1a", "2f"],
        ["5 lakh", "2 lakh"],
        ["3 dozen"],
        ["3 km/h"],
        ["$5", "€5"],
        ["5 ms", "7"],
        ["5m", "30s"],
        ["1", "2", "3", "12:30"],
        ["5 minutes ago"],
        ["1", "2", "<0.01"],
    ],
    ids=" ".join,
)
def test_a_number_in_an_unknown_form_is_refused(cells):
    lines = (f"{T + n},{n},{cell}" for n, cell in enumerate(cells))
    assert "Formatted data" in imported(saved("a.csv", "Time,fine,cart", *lines), code=1)


def test_a_label_that_begins_with_a_digit_is_no_value():
    imported(saved("a.csv", "time,host,class,zone,value", f"{T},a,5xx,1a,7"), "--kpi=n")
    assert metrics() == {"a n{class=5xx,zone=1a}": {0: 7}}


def test_cloudwatchs_metric_data():
    def result(label, times, status="Complete", name="m1"):
        found = {"Id": name, "Label": label, "Timestamps": times, "StatusCode": status}
        return found | {"Values": [7, 5.5][: len(times)]}

    times = ["2026-03-02T15:01:00+01:00", "2026-03-02 14:00:00+00:00"]
    results = [
        result("CPUUtilization", times),
        result("AWS/EC2 i-0a1 NetworkIn", [float(T)]),
        result("errors_total", [T], "PartialData"),
        *(result("Latency", [T], name=name) for name in "ab"),
        result("Idle", []),
    ]
    said = imported(saved("db.json", {"MetricDataResults": results, "Messages": []}))
    assert metrics() == {
        "db CPUUtilization": {0: 5.5, 60: 7},
        "i-0a1 NetworkIn": {0: 7},
        "db errors_total": {0: 7},
        **{f"db Latency{{query={name}}}": {0: 7} for name in "ab"},
    }
    assert "marks PartialData: 1, such as errors_total" in said


def test_cloudwatchs_statistics():
    point = {"Timestamp": "2026-03-02T14:00:00Z", "Average": 3, "Maximum": 9.5, "Unit": "Percent"}
    points = [point | {"ExtendedStatistics": {"p99": 8}}]
    imported(saved("a.json", {"Label": "CPU", "Datapoints": points}), "--name=db")
    values = {"Average": 3, "Maximum": 9.5, "p99": 8}
    assert metrics() == {f"db CPU{{statistic={name}}}": {0: at} for name, at in values.items()}


def test_datadogs_two_apis():
    def series(aggr, value):
        tags = {"scope": "env:prod,host:web-1,!role:db,zone:eu-*", "tag_set": ["host:web-1"]}
        points = [[T * 1000.0, value], [T * 1000.0 + 10_000, None]]
        return {"metric": "hits.count", "aggr": aggr, "pointlist": points, **tags}

    first = {
        "status": "ok",
        "res_type": "time_series",
        "series": [series("avg", 1), series("max", 2)],
    }
    table = {
        "series": [
            {
                "group_tags": [f"kube_namespace:{name}", "service:cart"],
                "query_index": 0,
                "unit": None,
            }
            for name in "ab"
        ],
        "times": [T * 1000, T * 1000 + 10_000],
        "values": [[1, None], [2, 3]],
    }
    second = {"data": {"id": "0", "type": "timeseries_response", "attributes": table}}
    imported(saved("first.json", first), saved("wait.json", second))
    assert metrics() == {
        "web-1 hits.count{aggr=avg}": {0: 1},
        "web-1 hits.count{aggr=max}": {0: 2},
        "a/cart wait": {0: 1},
        "b/cart wait": {0: 2, 10: 3},
    }
    failed = {"status": "error", "error": "Rule 'scope' failed", "series": [], "res_type": ""}
    assert "Rule 'scope' failed" in imported(saved("a", failed), code=1)
    assert len(rows("metrics", "value")) == 5
