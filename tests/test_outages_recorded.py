"""The reference data's small outages, each with the result that its README expects."""

import pytest

from openrca_inspect import OpenRCAError
from openrca_inspect.incidents.diagnose import diagnose_in_full
from tests.import_support import imported
from tests.outage_support import blamed

pytestmark = pytest.mark.reference
CRASH, ERRORS = "crash or restart", "application errors"


@pytest.fixture
def diagnosis_of(reference, tmp_path):
    def diagnose(*names):
        imported(*(reference / "outages" / name for name in names), into=str(tmp_path / "incident"))
        if names[0].startswith("live"):
            return diagnose_in_full(tmp_path / "incident", "2026-12-30 00:50", "01:06")
        return diagnose_in_full(tmp_path / "incident", "2026-03-02 14:00", "14:30")

    return diagnose


@pytest.mark.parametrize(
    ("name", "component", "reason", "words"),
    [
        ("live-payments-killed", "payments", CRASH, "it is down at 01:00:00"),
        ("up-zero.json", "cart", CRASH, "it is down at 14:12"),
        ("vanishes.json", "cart", CRASH, "it goes silent at 14:12"),
        ("alerts.json", "cart", CRASH, "an alert fires at 14:12:00: CartDown"),
        ("born-5xx.json", "cart", ERRORS, "rises from 0% to"),
        ("status-in-field.jsonl", "cart", "slow responses", "failed requests"),
        ("cpu-5min.csv", "web-1", "high CPU usage", "to 98.9%"),
        ("span-error-message.json", "cart", ERRORS, "coupon has no price"),
    ],
)
def test_only_the_cause_stands_out(diagnosis_of, name, component, reason, words):
    diagnosis = diagnosis_of(name)
    assert blamed(diagnosis) == [(component, reason)]
    assert words in " ".join(diagnosis.suspects[0].evidence)


@pytest.mark.parametrize(
    ("names", "component"),
    [(["live-bad-deploy"], "index"), (["born-5xx.json", "deploys.csv"], "cart")],
)
def test_a_deploy_is_evidence(diagnosis_of, names, component):
    diagnosis = diagnosis_of(*names)
    assert blamed(diagnosis) == [(component, ERRORS)]
    (deploy,) = (event for event in diagnosis.suspects[0].events if event.kind == "deploy")
    assert "2.0.0" in deploy.text
    assert deploy in diagnosis.events


def test_a_slower_tail(diagnosis_of):
    first = diagnosis_of("tail-latency.json").suspects[0]
    (p99,) = (finding for finding in first.findings if "p99" in finding.series.name)
    assert (first.component, first.reason) == ("cart", "slow responses")
    assert p99.usual < 0.5 < 1 < p99.during


def test_the_real_hour_is_neither_outrun_nor_given_a_change_where_it_begins(reference):
    def bank(start, end):
        return diagnose_in_full(reference / "dataset", f"2021-03-04 {start}", end, "Bank")

    with pytest.raises(OpenRCAError, match="data is from 2021-03-04 13:00 to 2021-03-04 13:59"):
        bank("14:45", "15:15")
    assert not bank("13:00", "13:15").is_broken
    assert blamed(bank("13:30", "14:00")) == [("MG02", "high JVM CPU load")]
