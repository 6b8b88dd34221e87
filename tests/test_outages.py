"""Outages and harmless changes, from their exports through `openrca import` to the diagnosis."""

import numpy as np
import pytest

from openrca_inspect import OpenRCAError
from openrca_inspect.evidence.diagnosis import Victim
from openrca_inspect.evidence.remote import leading
from tests.outage_support import (
    ONSET,
    START,
    Site,
    after,
    before,
    between,
    blamed,
    onset_of,
)

CRASH, ERRORS = "crash or restart", "application errors"
# Seconds between readings, and the minute at which the data begins and ends.
RECORDINGS = [(5, 8, 16), (60, -40, 30), (300, -30, 30)]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize(("seconds", "first", "last"), RECORDINGS)
def test_a_dead_service_outranks_all_that_complain(tmp_path, seconds, first, last):
    site = Site(tmp_path, seconds, first, last)
    site.service("ledger", alive=before)
    for caller in ("billing", "orders", "storefront"):
        site.service(caller, fails=0.9 * after(site.at), code=503)
        site.log(caller, "served")
        site.log(caller, "could not finish the order", after, "error")
    diagnosis = site.diagnosis()
    assert blamed(diagnosis) == [("ledger", CRASH)]
    assert onset_of(diagnosis) == pytest.approx(ONSET, abs=max(seconds / 60, 0.5))
    assert {one.follows for one in diagnosis.suspects[1:4]} == {"ledger"}


@pytest.mark.parametrize(("seconds", "first", "last"), RECORDINGS)
@pytest.mark.parametrize("fault", ["errors", "silence", "cpu", "delay"])
def test_confidence_holds_at_any_step_and_with_little_history(
    tmp_path, seconds, first, last, fault
):
    site = Site(tmp_path, seconds, first, last)
    site.service("mail")
    site.gauge("mail", "cpu_percent", site.noisy(6))
    site.gauge(
        "thumbs",
        "cpu_percent",
        site.noisy(6) + 82 * after(site.at) * (fault == "cpu"),
        before if fault == "silence" else np.isfinite,
    )
    site.service(
        "thumbs",
        fails=0.3 * after(site.at) * (fault == "errors"),
        scraped=before if fault == "silence" else np.isfinite,
        seconds=0.04 + after(site.at) * (fault == "delay"),
    )
    reason = {
        "errors": ERRORS,
        "silence": CRASH,
        "cpu": "high CPU usage",
        "delay": "slow responses",
    }
    diagnosis = site.diagnosis()
    assert blamed(diagnosis) == [("thumbs", reason[fault])]
    assert diagnosis.suspects[0].confidence > 0.6


def test_depends_on_leads_from_the_victims_to_the_cause(site):
    for name, share in (("edge", 0.6), ("orders", 0.5), ("stock", 0.3), ("mail", 0)):
        site.service(name, fails=share * after(site.at))
    diagnosis = site.diagnosis(depends_on='edge = ["orders", "mail"]\norders = ["sto*"]')
    assert blamed(diagnosis) == [("stock", ERRORS)]
    assert diagnosis.suspects[0].victims == (
        Victim("orders", ("orders", "stock")),
        Victim("edge", ("edge", "orders", "stock")),
    )


def test_with_no_edge_something_broke_but_nobody_stands_out(site):
    for name in ("north", "east", "south"):
        site.service(name, fails=0.4 * after(site.at))
    diagnosis = site.diagnosis()
    assert diagnosis.is_broken
    assert not diagnosis.stands_out


def test_a_label_names_a_slow_database_that_shows_nothing_itself(site):
    site.gauge("pgmain", "pg_up", 1)
    for caller in ("orders", "reports"):
        site.service(caller, seconds=0.04 + after(site.at))
        waits = site.noisy(0.01) + after(site.at)
        site.gauge(caller, "query_duration_seconds", waits, peer="pgmain.prod.svc:5432")
    diagnosis = site.diagnosis()
    assert blamed(diagnosis) == [("pgmain", "slow responses")]
    assert {victim.component for victim in diagnosis.suspects[0].victims} == {"orders", "reports"}
    assert {edge.source for edge in diagnosis.telemetry.dependencies} == {"metrics"}


def test_an_error_line_names_the_callee_and_a_path_does_not(site):
    for name, share in (("orders", 0.6), ("stock", 0.3), ("search", 0)):
        site.service(name, fails=share * after(site.at))
    site.log("orders", "served")
    site.log("orders", "GET /search failed: call to http://stock:8080/ gave 500", after, "error")
    diagnosis = site.diagnosis()
    assert blamed(diagnosis) == [("stock", ERRORS)]
    assert [(edge.caller, edge.callee) for edge in diagnosis.telemetry.dependencies] == [
        ("orders", "stock")
    ]


def site_with_programs(site, error):
    """No name says which program a component is, and only orders logs the error."""
    site.gauge("front", "nginx_up", 1)
    site.gauge("ledger", "mysql_up", 1)
    for name in ("front", "orders"):
        site.service(name, fails=0.6 * after(site.at))
    site.log("orders", "served")
    site.log("orders", error, after, "error")


def test_a_clients_error_names_the_only_store_of_its_kind(site):
    site_with_programs(site, "pymysql.err.OperationalError: (1040, 'Too many connections')")
    diagnosis = site.diagnosis()
    assert [component for component, _ in blamed(diagnosis)] == ["ledger"]
    assert diagnosis.suspects[0].victims == (Victim("orders", ("orders", "ledger")),)
    assert diagnosis.suspects[0].possible_victims == ("front",)


def test_a_store_is_not_blamed_for_its_callers_mistake_nor_a_proxy_for_passing_it_on(site):
    site_with_programs(site, "pymysql.err.IntegrityError: (1062, 'Duplicate entry')")
    assert blamed(site.diagnosis()) == [("orders", ERRORS)]


def test_a_timeout_in_a_stores_log_is_its_own(site):
    site_with_programs(site, "could not finish the order")
    site.gauge("spare", "mysql_up", 1)
    site.log("ledger", "Lock wait timeout exceeded", after, "error")
    assert [component for component, _ in blamed(site.diagnosis())] == ["ledger"]


def test_a_caller_that_was_just_deployed_is_blamed_and_not_its_healthy_callee(site):
    site.service("stock")
    site.service("orders", fails=0.9 * after(site.at), code=503)
    site.log("orders", "served")
    site.log("orders", "cannot connect to stock:8081", after, "error")
    site.deploy("orders", ONSET - 0.5)
    assert blamed(site.diagnosis()) == [("orders", ERRORS)]


def test_a_bad_deploy_is_told_from_its_callers_and_from_a_harmless_one(site):
    site.service("nginx", fails=0.4 * after(site.at), code=502)
    site.service("orders", fails=0.4 * after(site.at), code=503)
    site.service("stock", fails=0.4 * after(site.at))
    for name, minute in (("stock", ONSET - 0.5), ("orders", ONSET - 4)):
        site.deploy(name, minute)
        site.restart(name, minute)
    diagnosis = site.diagnosis()
    assert blamed(diagnosis) == [("stock", ERRORS)]
    assert [event.component for event in diagnosis.events] == ["orders", "stock"]
    assert diagnosis.suspects[0].events == diagnosis.events[1:]


def test_a_callee_that_gets_no_more_requests_is_not_the_cause(site):
    site.log("clock", "tick")
    site.log("stock", "served", before)
    site.log("orders", "served", before)
    site.log("orders", "KeyError: 'price'", after, "error")
    assert blamed(site.diagnosis(depends_on='orders = ["stock"]')) == [("orders", ERRORS)]


def test_logs_alone_show_a_service_that_is_gone(site):
    site.log("stock", "served", before)
    site.log("orders", "served")
    site.log("orders", "dial tcp 10.0.0.7:80: connection refused", after, "error")
    assert blamed(site.diagnosis()) == [("stock", CRASH)]


def test_errors_that_fill_most_of_a_short_log(tmp_path):
    site = Site(tmp_path, first=7)
    site.log("orders", "served")
    site.log("orders", "FATAL: sorry, too many clients already", after, "error")
    assert blamed(site.diagnosis()) == [("orders", "connections exhausted")]


def test_a_count_of_errors_that_first_appears(site):
    site.service("worker")
    site.counter("worker", "jobs_failed_total", 3 * after(site.at))
    assert blamed(site.diagnosis()) == [("worker", ERRORS)]


def test_grpc_codes_count_as_failures_and_a_clients_mistakes_do_not(site):
    for job, code in (("quotes", "Unavailable"), ("users", "NotFound")):
        site.counter(job, "grpc_server_handled_total", 10, grpc_code="OK")
        site.counter(job, "grpc_server_handled_total", 5 * after(site.at), grpc_code=code)
    assert blamed(site.diagnosis()) == [("quotes", ERRORS)]


@pytest.mark.parametrize(("minutes", "deployed"), [((12,), False), ((12, 14, 17, 21), True)])
def test_a_restart_without_a_deploy_and_a_crash_loop_after_one(site, minutes, deployed):
    site.service("worker")
    site.restart("worker", *minutes)
    if deployed:
        site.deploy("worker", 11.5)
    assert blamed(site.diagnosis()) == [("worker", CRASH)]


def test_two_services_that_die_at_once_both_stand_out(site):
    site.service("mail")
    site.service("ledger", alive=before)
    site.gauge("cache", "up", 1)
    site.gauge("cache", "redis_up", before(site.at) * 1)
    assert sorted(blamed(site.diagnosis())) == [("cache", CRASH), ("ledger", CRASH)]


def harmless_deploy(site):
    site.service("orders", alive=lambda at: ~between(12, 13)(at))
    site.restart("orders", 13)
    site.deploy("orders", 11.8)


def scale_down(site):
    site.service("orders", pod="orders-0")
    site.service("orders", pod="orders-1", scraped=before)


def scale_to_zero(site):
    site.service("orders", scraped=before)
    site.gauge(
        "kube-state-metrics",
        "kube_deployment_spec_replicas",
        before(site.at) * 2,
        deployment="orders",
    )
    site.gauge(
        "kube-state-metrics",
        "kube_deployment_status_replicas_available",
        before(site.at) * 2,
        deployment="orders",
    )


def rollout(site):
    site.service("orders", pod="orders-7d9f8b6c5-x2x4z", alive=before, scraped=between(-99, 13))
    site.service(
        "orders", pod="orders-5c6b7d8f9-k8wq2", alive=between(12, 99), scraped=between(11, 99)
    )


def gap_of_all(site):
    for name in ("orders", "stock", "users"):
        site.service(name, scraped=lambda at: ~between(12, 20)(at))


def more_load(site):
    site.counter("orders", "http_requests_total", 10 + 40 * after(site.at), code="200")
    site.gauge("orders", "cpu_percent", site.noisy(8 + 32 * after(site.at)))


def steady_errors_in_a_later_export(site):
    site.service("orders", fails=0.05)
    site.log("orders", "served", after)
    site.log("orders", "card declined", after, "error")


def dead_exporter(site):
    site.service("orders", alive=before)
    site.log("orders", "served")


@pytest.mark.parametrize(
    "change",
    [
        harmless_deploy,
        scale_down,
        scale_to_zero,
        rollout,
        gap_of_all,
        more_load,
        steady_errors_in_a_later_export,
        dead_exporter,
    ],
)
def test_what_is_no_outage(site, change):
    site.service("mail")
    change(site)
    assert not site.diagnosis().is_broken


def test_a_gap_in_all_data_is_named(site):
    gap_of_all(site)
    assert site.diagnosis().notes[0].startswith("No table has data from 14:11 to 14:2")


def test_a_window_without_data_is_refused_and_a_part_is_named(tmp_path):
    site = Site(tmp_path, last=20)
    site.service("orders")
    site.deploy("orders", 40)
    assert [f"{time:%H:%M}" for time in site.diagnosis().covered] == ["14:00", "14:20"]
    whole = site.diagnosis("13:45", "14:15")
    assert whole.covered == (whole.start, whole.end)
    for start, end in (("14:30", "15:00"), ("22:00", "22:30")):
        with pytest.raises(OpenRCAError, match="data is from 2026-03-02 13:20 to 2026-03-02 14:20"):
            site.diagnosis(start, end)


@pytest.mark.parametrize("fault", ["down", "errors"])
def test_an_outage_that_began_before_the_window_keeps_its_onset(tmp_path, fault):
    site = Site(tmp_path, last=70)
    site.service("mail")
    if fault == "down":
        site.service("orders", alive=before)
    else:
        site.service("orders", fails=0.3 * after(site.at))
    diagnosis = site.diagnosis("14:50", "15:10")
    assert [name for name, _ in blamed(diagnosis)] == ["orders"]
    assert onset_of(diagnosis) == pytest.approx(ONSET, abs=1)
    assert leading(diagnosis, 1)[0][0] == START + 50 * 60


def test_no_change_is_invented_where_the_data_begins(tmp_path):
    site = Site(tmp_path, first=0)
    site.gauge("orders", "cpu_percent", site.noisy(np.where(site.at < 5, 90, 6)))
    diagnosis = site.diagnosis()
    assert not diagnosis.is_broken
    assert not any("rises" in text for one in diagnosis.suspects for text in one.evidence)


def test_a_change_that_fits_no_reason_is_unknown_and_the_detector_still_names_one(site):
    site.gauge("orders", "basket_size", site.noisy(5 + 50 * after(site.at)))
    site.gauge("stock", "cpu_percent", site.noisy(60 - 55 * after(site.at)))
    diagnosis = site.diagnosis()
    assert {one.component: one.reason for one in diagnosis.suspects[:2]} == {
        "orders": "unknown",
        "stock": "unknown",
    }
    assert leading(diagnosis, 1)[0][2] != "unknown"
