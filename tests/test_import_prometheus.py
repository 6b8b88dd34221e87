"""`openrca import` with a real Prometheus on loopback."""

import base64
import json
import random
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from testbed.support import ROOT, command, logs, wait_for
from tests.import_support import T, imported, metrics, rows, saved, snapshot

pytestmark = pytest.mark.prometheus

PASSWORD, BCRYPT = "s3cret", "$2b$04$u4fukk7.5gBJ/gJn/hbPq.xlrq2TETAAf/Jel./aF1nJ77/cw4Xoy"
# A counter that rises by 2 a second and restarts every hour. It needs no stored samples.
TICKS = 'label_replace(vector(time() % 3600 * 2), "__name__", "ticks_total", "", "")'
STEPS = 4 * 3600
RANGE = "--start=2026-03-02 14:00", "--end=18:00", "--step=1", "--name=clock"
BOUNDS = "0.05", "0.1", "0.25", "1", "2.5", "5", "+Inf"
HISTORY = "--start=2026-03-02 14:01", "--end=14:19"


def ask(url, path, **parameters):
    return httpx.get(url + path, params=parameters, auth=("me", PASSWORD), trust_env=False)


@pytest.fixture
def history():
    """Twenty minutes of a histogram, scraped every 15 s, whose 10 requests a second slow down."""
    chance, waits = random.Random(0), []
    lines = {"bucket": [], "count": [], "sum": []}
    for second in range(3, 1200, 15):
        waits += [chance.expovariate(10 if second < 600 else 0.7) for _ in range(150)]
        for bound in BOUNDS:
            below = sum(wait <= float(bound) for wait in waits)
            lines["bucket"].append((second, f'wait_bucket{{job="a",le="{bound}"}} {below}'))
        lines["count"].append((second, f'wait_count{{job="a"}} {len(waits)}'))
        lines["sum"].append((second, f'wait_sum{{job="a"}} {sum(waits)}'))
    samples = sorted((sample for part in lines.values() for sample in part), key=lambda at: at[0])
    saved("history.txt", *(f"{line} {T + second}" for second, line in samples), "# EOF")
    command("promtool", "tsdb", "create-blocks-from", "openmetrics", "history.txt", "prometheus")


@pytest.fixture
def prometheus(request):
    """Its address. It wants a password, and the parameter is its limit on a query's samples."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    Path("prometheus.yml").write_text("{}", encoding="utf-8")
    Path("web.yml").write_text(json.dumps({"basic_auth_users": {"me": BCRYPT}}), encoding="utf-8")
    flags = {
        "config.file": "prometheus.yml",
        "web.config.file": "web.yml",
        "web.listen-address": address,
        "storage.tsdb.path": "prometheus",
        "storage.tsdb.retention.time": "100y",
        "query.max-samples": getattr(request, "param", 10**6),
    }

    def is_ready():
        assert server.poll() is None
        with suppress(httpx.TransportError):
            return ask(f"http://{address}", "/-/ready").is_success

    with subprocess.Popen(["prometheus", *(f"--{k}={v}" for k, v in flags.items())]) as server:
        try:
            wait_for(is_ready)
            yield f"http://{address}"
        finally:
            server.kill()


@pytest.fixture
def credentials(monkeypatch):
    monkeypatch.setenv("PROMETHEUS_USER", "me")
    monkeypatch.setenv("PROMETHEUS_PASSWORD", PASSWORD)


@pytest.mark.parametrize(
    ("prometheus", "steps", "refusal"),
    [(10**6, STEPS, "11,000 points"), (5000, 10_000, "too many samples")],
    indirect=["prometheus"],
)
def test_a_range_that_the_server_refuses_is_read_in_pages(prometheus, credentials, steps, refusal):
    whole = ask(prometheus, "/api/v1/query_range", query=TICKS, start=0, end=steps, step=1)
    assert refusal in whole.json()["error"]
    imported("--prometheus", prometheus, "--query", TICKS, *RANGE)
    rates = {second: 2 if second % 3600 else 0 for second in range(1, STEPS + 1)}
    assert metrics() == {"clock ticks_total:rate": rates}


def test_quantiles_are_those_of_histogram_quantile(history, prometheus, credentials):
    imported("--prometheus", prometheus, '--query={job="a"}', *HISTORY)
    window = {"start": T + 90, "end": T + 1140, "step": 30}
    for percent in (50, 90, 99):
        query = f"histogram_quantile({percent / 100}, wait_bucket - wait_bucket offset 30s)"
        answer = ask(prometheus, "/api/v1/query_range", query=query, **window).json()
        (series,) = answer["data"]["result"]
        theirs = {time - T: float(value) for time, value in series["values"]}
        assert len(set(theirs.values())) > 10
        assert metrics()[f"a wait:p{percent}"] == pytest.approx(theirs)


def test_rates_do_not_depend_on_the_step(history, prometheus, credentials):
    for step, query in ((7, "wait_count"), (20, '{job="a"}'), (40, '{__name__=~"wait_.*",}')):
        words = f"--query={query}", f"--step={step}", "--replace"
        imported("--prometheus", prometheus, *words, *HISTORY)
        (rates,) = (values for name, values in metrics().items() if name.endswith(":rate"))
        assert set(rates.values()) == {10}


def test_the_password_is_neither_stored_nor_printed(prometheus, credentials, monkeypatch):
    server = "--prometheus", prometheus, *RANGE
    said = imported(*server, "--query=vector(1)")
    said += (mistyped := imported(*server, "--query=vector(", code=1))
    assert "parse error" in mistyped
    monkeypatch.setenv("PROMETHEUS_PASSWORD", f"{PASSWORD}?")
    said += (refused := imported(*server, "--query=vector(1)", code=1))
    assert "refused it (401)" in refused
    for secret in (PASSWORD, base64.b64encode(f"me:{PASSWORD}".encode()).decode()):
        assert secret not in said + str(snapshot())


def test_the_example_finds_the_service_that_it_slowed():
    printed = command(sys.executable, ROOT / "examples/slow_service.py", "outage").stdout
    assert "\n1. stock (service): slow responses" in printed
    for table in ("metrics", "spans", "logs"):
        found = {name for (name,) in rows(table, "component", folder="outage/incident")}
        assert found == {"frontend", "catalog", "cart", "stock"}
    assert "stock http_server_request_duration_seconds:mean" in metrics("outage/incident")
    (log,) = logs("outage/logs")
    assert (log.status, log.eval.task) == ("success", "openrca_inspect/custom")
    assert "stock" in log.samples[0].output.completion
