"""The rate, share of errors and latency that logs and spans give."""

import json

import pytest

from tests.import_support import T, imported, otlp, request_kpis, saved, span

AT = "2026-03-02T14:00:00Z"
REQUEST = '10.0.0.9 - - [02/Mar/2026:14:00:00 +0000] "GET /a HTTP/1.1" 503 157 "-" "curl"'


def served(name, seconds, status=200, milliseconds=10):
    entry = {"service": "cart", "msg": "done", "status": status, "duration_ms": milliseconds}
    return saved(name, *(entry | {"ts": T + second} for second in seconds))


def record(**more):
    return json.dumps({"time": AT, "msg": "done", **more})


REQUESTS = [
    f"{REQUEST} 0.250",
    f"{REQUEST} rt=0.250 urt=0.100",
    f"{REQUEST} 85 0.250 [shop-cart-80] [] 10.0.0.1:80 157 0.100 502 abc",
    f'{REQUEST} 7 "router" "http://10.0.0.1" 250ms',
    f'[{AT}] "GET /a HTTP/1.1" 503 UH 0 19 250 - "-" "curl"',
    f'{AT} 10.0.0.9:5 [x] web cart/a 0/0/1/9/250 503 19 - - ---- 1/1/0/0/0 0/0 "GET /a HTTP/1.1"',
    '[GIN] 2026/03/02 - 14:00:00 | 503 |     250ms |  10.0.0.9 | GET      "/a"',
    f"{AT} INFO GET /a 503 250ms",
    f"{AT} Completed 503 Service Unavailable in 250ms (Views: 1ms)",
    f"time={AT} msg=done status=503 duration=0.25s",
    f'{AT}\tinfo\tdone\t{{"status": 503, "latency": "250ms"}}',
    record(res={"statusCode": 503}, responseTime=250),
    record(status="503", request_time="0.250", upstream_status="200"),
    record(status=503, duration=0.25, request={"proto": "HTTP/2.0"}),
    record(response_code=503, duration=250, response_flags="UH"),
    record(DownstreamStatus=503, Duration=250_000_000),
    record(http={"response": {"status_code": 503}}, event={"duration": 250_000_000}),
    record(httpRequest={"status": 503, "latency": "0.250s"}),
    record(StatusCode=503, ElapsedMilliseconds=250),
]


def test_the_ways_to_log_a_request():
    imported(*(saved(f"c{n}.log", line) for n, line in enumerate(REQUESTS)), "--timezone=UTC")
    found = request_kpis()
    for n, line in enumerate(REQUESTS):
        kpis = ("requests:rate", "requests:error_share", "request_seconds:p50")
        values = [found.get(f"c{n} log_{kpi}") for kpi in kpis]
        assert values == [{0: round(1 / 60, 9)}, {0: 1}, {0: 0.25}], line


def test_a_later_import_corrects_the_minutes_that_it_adds_to():
    files = served("a", range(0, 120, 2)), served("b", range(61, 120, 2), 500, 9000)
    imported(*files, into="together")
    for name in (*files, *files):
        imported(name)
    assert request_kpis() == request_kpis("together")
    assert request_kpis()["cart log_requests:rate"] == {0: 0.5, 60: 1}
    assert request_kpis()["cart log_requests:error_share"] == {0: 0, 60: 0.5}
    assert request_kpis()["cart log_request_seconds:p99"] == {0: 0.01, 60: 9}


def test_a_partial_minute_is_no_dip_and_a_gap_between_exports_no_silence():
    imported(served("a", [*range(40, 120), *range(180, 270), *range(3600, 3725)]))
    rates = request_kpis()["cart log_requests:rate"]
    assert rates == pytest.approx({0: 1, 60: 1, 120: 0, 180: 1, 240: 1, 3600: 1, 3660: 1}, abs=0.07)


def test_only_a_servers_failures_are_errors_and_a_step_is_no_request():
    lines = (record(status=404), record(status=500), record(duration_ms=5), record(status="done"))
    imported(saved("cart.log", *lines))
    assert request_kpis()["cart log_requests:error_share"] == {0: 0.5}


def test_a_duration_with_no_unit_is_not_passed_off_as_seconds():
    assert "--duration-unit" in imported(saved("cart.log", record(duration=250)))
    assert {*request_kpis()} == {
        *("cart log_requests:rate", "cart log_request_duration:p50"),
        "cart log_request_duration:p99",
    }
    imported("cart.log", "--duration-unit=ms")
    assert request_kpis()["cart log_request_seconds:p50"] == {0: 0.25}
    assert request_kpis()["cart log_requests:rate"] == {0: round(1 / 60, 9)}
    assert "cart log_request_duration:p50" not in request_kpis()


def test_flags_name_a_status_and_a_duration():
    flags = "--column=status=rc", "--column=duration=wait_us"
    imported(saved("cart.log", record(rc=500, wait_us=250)), *flags)
    assert request_kpis()["cart log_requests:error_share"] == {0: 1}
    assert request_kpis()["cart log_request_seconds:p50"] == {0: 0.00025}


def test_a_span_is_a_request_where_it_enters_a_component():
    inner = saved("a", otlp("Spans", [span("2", "1"), span("3", "2")], service_name="web"))
    imported(inner, saved("b", otlp("Spans", [span("4", "3")], service_name="db")))
    imported(saved("c", otlp("Spans", [span("1", status={"code": 2})], service_name="web")))
    found = request_kpis()
    for component, share in ("web", 1), ("db", 0):
        assert found[f"{component} span_requests:rate"] == {0: round(1 / 60, 9)}
        assert found[f"{component} span_requests:error_share"] == {0: share}
        assert found[f"{component} span_request_seconds:p99"] == {0: 0.0025}
