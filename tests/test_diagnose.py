"""`diagnose` on a folder as an engineer has it: no labels, no hints, and untidy telemetry."""

import dataclasses
import json
import subprocess
import sys
import tarfile
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from openrca_inspect import OpenRCAError, diagnose
from openrca_inspect.incidents.diagnose import diagnose_in_full

START, END = "2023-11-15 12:00", "2023-11-15 12:30"
NOON = datetime(2023, 11, 15, 12, tzinfo=UTC).timestamp()
SERVICES = ["web", "cart", "pay", "mail"]
TABLES = {
    "metrics": ("host kpi value", 'series = { component = "host", kpi = "kpi", value = "value" }'),
    "spans": (
        "host id parent operation value status",
        'spans = { component = "host", id = "id", parent = "parent", duration = "value", '
        'status = "status" }',
    ),
    "logs": ("host text", 'entries = { component = "host", text = "text" }'),
}
DESCRIPTION = f"""
name = "Shop"
about = "a shop"
timezone = "UTC"
components = {{ service = {SERVICES} }}
reasons = [
    {{ name = "CPU load", levels = ["service"] }},
    {{ name = "memory leak", levels = ["service"] }},
    {{ name = "network delay", levels = ["service"] }},
    {{ name = "exception", levels = ["service"] }},
]
"""


class Shop:
    """web calls cart, and cart calls pay. Times are minutes after the start of the window."""

    def __init__(self, folder):
        self.folder, self.chance = folder, np.random.default_rng(0)
        self.rows = {name: [] for name in TABLES}
        for service in SERVICES:
            self.kpi(service, "cpu_percent", lambda at: self.chance.normal(20, 1, len(at)))

    def kpi(self, host, name, values, minutes=range(-40, 45)):
        at = np.array(minutes)
        self.rows["metrics"] += zip(at, [host] * len(at), [name] * len(at), values(at), strict=True)

    def serve(self, is_recorded=lambda at: True, fault=None):
        """`fault` names how pay misbehaves from minute 10 to 14."""
        for number, at in enumerate(filter(is_recorded, np.arange(-25, 40, 0.05))):
            now = fault if 10 <= at < 14 else None
            for depth, host in enumerate(SERVICES[:3]):
                parent = f"{number}-{max(depth - 1, 0)}"
                status = "error" if now == "fails" else "ok"
                ms = (3 - depth) * 10 + self.chance.random()
                self.rows["spans"].append(
                    (at, host, f"{number}-{depth}", parent, "GET", ms, status)
                )
                self.rows["logs"].append((at, host, f"got request {number:x}"))
                if (host, now) != ("pay", "stops halfway"):
                    self.rows["logs"].append((at, host, f"sent reply after {ms:.1f} ms"))
            if now != "skips a step":
                self.rows["spans"].append((at, "pay", f"{number}-3", f"{number}-2", "SQL", 1, "ok"))
            if now == "logs errors":
                self.rows["logs"].append((at, "pay", f"ERROR card {number} was refused"))
                self.rows["logs"] += [(at, "cart", "ERROR the call to pay went wrong")] * 2

    def write(self):
        (day := self.folder / "telemetry" / "2023_11_15").mkdir(parents=True, exist_ok=True)
        text = DESCRIPTION
        for name, (columns, roles) in TABLES.items():
            table = pd.DataFrame(self.rows[name], columns=["at", *columns.split()])
            table["at"] = (NOON + 60 * table["at"]).round().astype(int)
            table.to_csv(day / f"{name}.csv", index=False)
            described = ", ".join(f'{column} = ""' for column in table)
            text += f'[[tables]]\npath = "{name}.csv"\nabout = ""\ntime_column = "at"\n'
            text += f'time_unit = "s"\nnumbers = {["value"] if "value" in table else []}\n'
            text += f"columns = {{ {described} }}\n{roles}\n"
        (self.folder / "system.toml").write_text(text, encoding="utf-8")
        return self.folder

    def diagnosis(self):
        return diagnose_in_full(self.write(), START, END)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


def during(at, start=10):
    return (at >= start) & (at < start + 5)


def first_of(diagnosis):
    best = diagnosis.suspects[0]
    return best.component, best.reason, round((best.time.timestamp() - NOON) / 60)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("fails", "share of spans that fail rises from 0% to"),
        (
            "stops halfway",
            "a log line stops at 12:10:00, for 4 min, while other work goes on: sent reply",
        ),
        ("skips a step", "spans of SQL stop at 12:10:00"),
        ("logs errors", "from 0 to 20 a minute at 12:10:00, for 4 min: card 700 was refused"),
    ],
)
def test_a_fault_of_code_is_found_where_it_starts(shop, fault, words):
    shop.serve(fault=fault)
    diagnosis = shop.diagnosis()
    assert first_of(diagnosis) == ("pay", "exception", 10)
    assert words in diagnosis.suspects[0].evidence[0]
    assert [suspect.component for suspect in diagnosis.suspects if suspect.confidence > 0.5] == [
        "pay"
    ]
    calls = {(call.caller, call.callee): call.count for call in diagnosis.telemetry.calls}
    assert calls == {("cart", "pay"): 600, ("web", "cart"): 600}


def test_the_minutes_in_which_spans_and_logs_exist_are_no_evidence(shop):
    shop.serve(is_recorded=lambda at: 3.4 < at % 11 < 6.3)
    assert max((one.confidence for one in shop.diagnosis().suspects), default=0) < 0.05


def test_a_counter_is_read_as_a_rate_and_its_reset_is_no_fault(shop):
    def total(rate, at):
        return np.cumsum(shop.chance.normal(rate, 0.3, len(at)))

    shop.kpi("mail", "cpu_seconds_total", lambda at: 9e6 + total(5 + 50 * during(at), at))
    shop.kpi(
        "web", "cpu_seconds_total", lambda at: total(5, at) + 9e6 * (at < 20) - 300 * (at >= 20)
    )
    diagnosis = shop.diagnosis()
    assert first_of(diagnosis) == ("mail", "CPU load", 10)
    assert diagnosis.suspects[0].findings[0].during == pytest.approx(55, abs=1)
    assert all(one.confidence < 0.05 for one in diagnosis.suspects[1:])


def test_memory_that_only_grows_is_no_counter(shop):
    shop.kpi("cart", "memory_bytes", lambda at: 1e8 + 1e4 * at + 9e8 * during(at))
    assert first_of(shop.diagnosis()) == ("cart", "memory leak", 10)


def test_a_fault_shows_among_many_innocent_series_with_gaps_and_little_history(shop):
    shop.rows["metrics"] = []
    minutes = [*range(-1, 7), *range(9, 19), *range(25, 30)]
    for number in range(120):
        host, blip = SERVICES[number % 4], shop.chance.choice(minutes)
        shop.kpi(
            host,
            f"gauge{number}",
            lambda at: 50 + shop.chance.normal(0, 1, len(at)).cumsum(),
            minutes,
        )
        shop.kpi(host, f"events{number}", lambda at, blip=blip: 3 * (at == blip), minutes)
    shop.kpi("web", "limit", lambda at: 0 * at + 4, minutes)
    shop.kpi("web", "seldom", lambda at: [1, 1e300], [3, 12])
    shop.kpi("pay", "cpu_percent", lambda at: shop.chance.normal(20 + 60 * during(at), 1), minutes)
    assert first_of(shop.diagnosis()) == ("pay", "CPU load", 10)


def test_a_wrong_hint_does_not_change_who_is_first(shop):
    shop.serve(fault="stops halfway")
    shop.kpi("web", "latency_p99", lambda at: shop.chance.normal(1 + 30 * during(at, 20), 0.1))
    path = shop.write() / "system.toml"
    expected = [(one.component, one.confidence) for one in diagnose(shop.folder, START, END)]
    hinted = '"network delay", calls = "steady", rises = ["latency"]'
    path.write_text(path.read_text("utf-8").replace('"network delay"', hinted), "utf-8")
    assert [
        (one.component, one.confidence) for one in diagnose(shop.folder, START, END)
    ] == expected
    assert expected[0][0] == "pay"


def test_suspects_are_frozen_and_no_label_is_read(shop):
    shop.kpi("pay", "cpu_load", lambda at: 1 + 50 * during(at))
    folder = shop.write()
    (suspect,) = diagnose(folder, START, END, top=1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        suspect.component = "web"
    assert suspect.evidence == ("pay: cpu_load rises from 1 to 51 at 12:10:00, for 5 min.",)
    for name in ("record.csv", "query.csv"):
        (folder / name).write_bytes(b'\xff"')
    start = datetime(2023, 11, 15, 12)
    assert diagnose(str(folder), start, "2023-11-15T13:30+01:00", "shop", 1) == [suspect]


def test_each_level_of_a_finding_is_in_the_unit_that_suits_it(shop):
    shop.kpi("pay", "latency_seconds", lambda at: np.where(during(at), 9, 0.012))
    assert "rises from 12 ms to 9 s at" in shop.diagnosis().suspects[0].evidence[0]


def test_tables_that_cannot_be_used_are_named(shop):
    day = shop.write() / "telemetry" / "2023_11_15"
    (day / "spans.csv").unlink()
    (day / "logs.csv").write_text(f"at,host,message\n{NOON:.0f},web,hello\n", encoding="utf-8")
    diagnosis = diagnose_in_full(shop.folder, START, END)
    assert not diagnosis.stands_out
    assert diagnosis.unused.pop("spans.csv") == "It has no file for that day."
    assert "text" in diagnosis.unused.pop("logs.csv")
    assert not diagnosis.unused


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"start": "noonish"}, "Cannot read 'noonish'"),
        ({"end": "2023-11-15 11:00"}, "must be after"),
        ({"end": "2023-11-15 18:01"}, "at most 6 hours"),
        ({"start": "2023-11-20 12:00", "end": "12:30"}, "runs from 2023_11_15 to 2023_11_15"),
        ({"top": 0}, "from 1 to 50"),
        ({"system": "shoe"}, "Did you mean Shop"),
        ({"data_dir": "nowhere"}, "is not a folder"),
        ({"data_dir": "shop/telemetry"}, "neither a system.toml"),
    ],
)
def test_bad_input_is_named(shop, arguments, message):
    with pytest.raises(OpenRCAError, match=message):
        diagnose(**{"data_dir": shop.write(), "start": START, "end": END} | arguments)


def test_one_of_the_benchmarks_systems_is_found_by_name_or_by_folder(generated):
    start = int(pd.read_csv(generated / "Bank" / "record.csv")["timestamp"][0]) // 1800 * 1800
    with pytest.raises(OpenRCAError, match="Name one as the system: Bank, Telecom"):
        diagnose(generated, start, start + 1800)
    by_name = diagnose(generated, start, start + 1800, "bank")
    assert by_name
    assert diagnose(generated / "Bank", start, start + 1800) == by_name


def test_the_engine_needs_none_of_the_hosts_libraries():
    code = "import sys, json, openrca_inspect.evidence.remote; print(json.dumps([*sys.modules]))"
    modules = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"inspect_ai", "pydantic", "scipy", "openrca_inspect.cases"} & set(modules)


@pytest.mark.reference
@pytest.mark.parametrize(
    ("start", "component", "minute"), [("00:30", "docker_001", 18), ("02:00", "docker_005", 18)]
)
def test_the_real_telecom_cases(tmp_path, reference, start, component, minute):
    with tarfile.open(reference / "incidents" / "telecom.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    start = datetime.fromisoformat(f"2020-05-22 {start}+08:00").timestamp()
    best = diagnose(tmp_path / "telecom", start, start + 1800)[0]
    assert (best.component, best.reason) == (component, "CPU fault")
    assert best.time.timestamp() == pytest.approx(start + 60 * minute, abs=60)
