"""The metrics, spans and events of the reference outages."""

import pytest

from tests.import_support import described, events, imported, metrics, rows

pytestmark = pytest.mark.reference

FAULT = 12 * 60


@pytest.fixture
def outages(reference):
    return reference / "outages"


@pytest.mark.parametrize("order", [1, -1])
def test_only_stagings_database_fails(outages, order):
    for name in ("namespaces-logs.jsonl", "namespaces.json")[::order]:
        imported(outages / name)
    assert {name for name, level in rows("logs", "component", "level") if level == "error"} == {
        "staging/db-0"
    }
    busy = [name for name, values in metrics().items() if max(values.values()) > 50]
    assert busy == ["staging/db-0 cpu_usage_percent"]
    assert "prod/db-0 cpu_usage_percent" in metrics()


def test_two_clusters(outages):
    assert "--cluster" in imported(outages / "two-clusters", code=1)
    imported(outages / "two-clusters", "--cluster={file}")
    assert len(rows("metrics", "value")) == 364


def test_a_gauge_and_a_rate_that_are_named_like_counters(outages):
    assert "--gauge" in imported(outages / "rate-named-total.csv", code=1)
    imported(outages / "gauge-count.json", outages / "rate-named-total.csv", "--gauge=http.*")
    ends = {name: (values[min(values)], values[max(values)]) for name, values in metrics().items()}
    assert ends["postgres pg_stat_activity_count{state=idle in transaction}"] == (5, 100)
    assert ends["cart http_errors_total"] == (0, 40)


def test_hexadecimal_values_are_refused(outages):
    assert "look hexadecimal" in imported(outages / "hexadecimal.csv", code=1)


def test_either_order_gives_the_same_components(outages):
    files = sorted((outages / "order").iterdir())
    for first, second in zip(files, reversed(files), strict=True):
        imported(first, into="one")
        imported(second, into="other")
    assert described("one")["components"] == described("other")["components"]
    assert metrics("one") == metrics("other")


@pytest.mark.parametrize(
    ("name", "found"),
    [
        (
            "kubectl-events.json",
            [(FAULT, "cart", "kubernetes"), (FAULT + 20, "cart-6d5f7b9c8d-x2k4m", "kubernetes")],
        ),
        ("alertmanager.json", [(FAULT, "cart", "alert")]),
        ("alerts.json", [(FAULT, "cart", "alert")]),
        ("deploys.csv", [(FAULT - 40, "cart", "deploy")]),
    ],
)
def test_events(outages, name, found):
    imported(outages / name)
    assert [event[:3] for event in events()] == found


def test_a_real_deploy_shows_in_build_info(outages):
    imported(outages / "live-bad-deploy/prom.json.gz")
    assert [event[1:] for event in events() if event[2] == "deploy"] == [
        ("index", "deploy", "Version 1.0.0 changed to 2.0.0, in app_build_info")
    ]


@pytest.mark.parametrize("name", ["cloudwatch-metrics.json", "datadog-metrics.json"])
def test_a_vendors_metrics(outages, name):
    imported(outages / name)
    assert [*metrics().values()] == [{FAULT: 31.5, FAULT + 60: 97}]


def test_the_tail_shows_in_a_quantile(outages):
    imported(outages / "tail-latency.json")
    tail = metrics()["cart http_request_duration_seconds:p99"]
    assert max(value for second, value in tail.items() if second < FAULT) < 0.5
    assert min(value for second, value in tail.items() if second > FAULT) > 1


def test_a_failed_span_keeps_its_message(outages):
    imported(outages / "span-error-message.json")
    assert set(rows("spans", "status", "code", "version", "message")) == {
        ("ok", "200", "2.0.0", ""),
        ("error", "503", "2.0.0", "coupon has no price"),
    }
