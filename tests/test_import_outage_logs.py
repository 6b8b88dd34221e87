"""The logs among the reference data's outages, each with the result that its README gives."""

import gzip
import json
from collections import Counter

import pytest

from tests.import_support import T, fields, imported, metrics, request_kpis, rows

pytestmark = pytest.mark.reference


@pytest.fixture
def outages(reference):
    return reference / "outages"


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("splunk.csv", 6),
        ("replicas", 30),
        ("access.log", 90),
        ("kubectl-timestamps.log", 45),
        ("elastic-search.json", 2),
        ("cloudwatch-events.json", 2),
    ],
)
def test_every_line_is_imported_once(outages, name, lines):
    for _ in range(2):
        assert "Warning" not in imported(outages / name)
        assert (len(rows("logs", "text")), metrics()) == (lines, {})


def test_datadogs_status_is_the_level(outages):
    imported(outages / "datadog-logs.csv")
    lines = (outages / "datadog-logs.csv").read_text("utf-8").splitlines()[1:]
    assert rows("logs", "level") == [(line.split(",")[3],) for line in lines]


def test_a_panic_has_the_time_of_the_line_before(outages):
    imported(outages / "json-then-panic.log")
    *_, before, (time, component, text) = rows("logs", "timestamp", "component", "text")
    assert (time, component) == before[:2]
    assert (
        text.splitlines() == (outages / "json-then-panic.log").read_text("utf-8").splitlines()[6:]
    )


def test_a_status_and_a_duration_in_fields_show_the_fault(outages):
    imported(outages / "status-in-field.jsonl")
    found = request_kpis()
    assert {*found["cart log_requests:rate"].values()} == {0.2}
    assert [found["cart log_requests:error_share"][at] for at in (660, 720)] == [0, 1]
    assert [found["cart log_request_seconds:p50"][at] for at in (660, 720)] == [0.012, 9]


def test_a_real_nginxs_two_logs_give_each_request_once(outages):
    folder = outages / "live-payments-killed"
    with gzip.open(folder / "nginx.json.gz") as file:
        requests = [json.loads(line) for line in file]
    imported(folder / "nginx-access.log.gz", folder / "nginx.json.gz")
    assert sum("request_time" in entry and "agent" in entry for entry in fields()) == len(requests)
    assert rows("logs", "component") == [("nginx",)] * len(requests)
    codes = Counter(one["status"][0] for one in requests if ":00:59:" in one["time_local"])
    minute = 1_798_592_340 - T
    found = request_kpis()
    assert found["nginx log_requests:rate"][minute] == pytest.approx(codes.total() / 60)
    assert found["nginx log_requests:error_share"][minute] == pytest.approx(
        codes["5"] / codes.total()
    )
