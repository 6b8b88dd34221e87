"""Real exports, held against what the standard library's parsers find in them."""

import csv
import json
import re
from datetime import datetime

import pytest

from tests.import_support import imported, rows

pytestmark = pytest.mark.reference

SPAN = ("timestamp", "component", "trace_id", "span_id", "parent_id", "operation", "duration")


@pytest.fixture
def exports(reference):
    return reference / "exports"


def table(path):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines()))[1:]


def test_every_file_is_read_and_a_second_import_adds_nothing(exports):
    files = [path for path in exports.rglob("*") if path.is_file()]
    first, second = (imported(exports, "--timezone=UTC") for _ in range(2))
    for path in files:
        assert re.search(rf"(?m)^(CSV|OTLP|Jaeger|Zipkin) +[1-9].*{re.escape(str(path))}$", first)
        assert f" 0  {path}\n" in second


@pytest.mark.parametrize(
    ("pattern", "seconds", "first"),
    [
        ("grafana/*", lambda row: datetime.fromisoformat(f"{row[0]}Z").timestamp(), 1),
        ("wide/*_metric.csv", lambda row: int(row[1]), 3),
    ],
)
def test_each_filled_cell_is_one_point(exports, pattern, seconds, first):
    (path,) = exports.glob(pattern)
    imported(path, "--timezone=UTC")
    points = rows("metrics", "timestamp", "value")
    assert sorted((int(time) / 1000, float(value)) for time, value in points) == sorted(
        (seconds(row), float(cell))
        for row in table(path)
        for cell in row[first:]
        if cell not in ("", "NaN")
    )


def test_each_row_is_one_span(exports):
    imported(path := exports / "wide/05_29_trace.csv")
    assert sorted(rows("spans", *SPAN)) == sorted(
        (start[:-6], pod, trace, span, parent.replace("root", ""), operation, duration)
        for trace, span, parent, pod, operation, start, _, duration in table(path)
    )


@pytest.mark.parametrize(
    "name", ["messaging-kafka", "skew", "smartthings-oauth-authorization", "yelp"]
)
def test_a_zipkin_trace_keeps_each_side_and_is_one_tree(exports, name):
    imported(path := exports / f"zipkin/{name}.json")
    assert sorted(rows("spans", "timestamp", "component", "duration")) == sorted(
        (
            str(span["timestamp"] // 1000),
            span["localEndpoint"]["serviceName"],
            str(span.get("duration", "")),
        )
        for span in json.loads(path.read_bytes())
    )
    parents = dict(links := rows("spans", "span_id", "parent_id"))
    assert len(parents) == len(links)
    assert sum(parent not in parents for parent in parents.values()) == 1


def test_the_protocols_own_examples(exports):
    imported(*(exports / f"otlp/{name}.json" for name in ("trace", "logs", "metrics")))
    assert rows("spans", "component", "duration") == [("my.service", "1000000")]
    assert rows("logs", "level", "text") == [("Information", "Example log record")]
    points = [row for row in rows("metrics", "kpi", "value") if row[0].startswith("my.")]
    assert {kpi.partition("{")[0]: float(value) for kpi, value in points} == {
        "my.counter:count": 5,
        "my.gauge": 10,
        "my.histogram:count": 2,
        "my.histogram:mean": 1,
        **{f"my.histogram:p{share}": 1 for share in (50, 90, 99)},
        "my.exponential.histogram:p50": 5,
        "my.exponential.histogram:p90": pytest.approx(7.4),
        "my.exponential.histogram:p99": pytest.approx(7.94),
        "my.exponential.histogram:count": 3,
        "my.exponential.histogram:mean": 10 / 3,
    }


@pytest.mark.parametrize(
    ("otlp", "jaeger"), [("one-span.json", "one-span.json"), ("lines.json.txt", "lines.json")]
)
def test_the_twins_give_the_same_spans(exports, otlp, jaeger):
    imported(exports / "otlp" / otlp, into="otlp")
    imported(path := exports / "jaeger" / jaeger, into="jaeger")
    ours, twin = (sorted(rows("spans", *SPAN, "status", folder=at)) for at in ("otlp", "jaeger"))
    assert ours == twin
    traces = json.loads(path.read_bytes())["data"]
    assert {(*row[2:4], int(row[6])) for row in ours} == {
        (span["traceID"], span["spanID"], span["duration"])
        for trace in traces
        for span in trace["spans"]
    }
    assert len(ours) == len({row[2:4] for row in ours})
