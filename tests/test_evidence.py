"""The evidence engine, run in this process on hand-made, generated and real telemetry."""

import shutil
import tomllib
from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from openrca_inspect import diagnose
from openrca_inspect.cases.records import read_failures
from openrca_inspect.evidence.observation import observe
from openrca_inspect.evidence.plan import Plan
from openrca_inspect.synth import synthesize
from openrca_inspect.systems.description import Description, all_systems
from testbed.support import ROOT
from tests.scenes import Scene, delay, loss

BANK, TELECOM, MARKET, _ = all_systems()
CPU, JVM_CPU = "OSLinux-CPU_CPU_CPUCpuUtil", "JVM-Operating System_7779_JVM_JVM_CPULoad"
MEMORY = "OSLinux-OSLinux_MEMORY_MEMORY_NoCacheMemPerc"
HEAP = "JVM-Memory_7779_JVM_Memory_HeapMemoryUsage"
DISK_READ = "OSLinux-OSLinux_LOCALDISK_LOCALDISK-sda_DSKRead"
DISK_FULL = "OSLinux-OSLinux_FILESYSTEM_-tomcat_FSCapacity"
BANK_TIERS = [
    ["IG01", "IG02"],
    ["Tomcat01", "Tomcat02", "Tomcat03", "Tomcat04"],
    ["MG01", "MG02"],
    ["dockerA1", "dockerA2"],
]
TELECOM_TIERS = [
    ["os_021", "os_022"],
    ["docker_001", "docker_002", "docker_003", "docker_004"],
    ["docker_005", "docker_006", "docker_007", "docker_008"],
]
DATABASES = ["db_003", "db_007", "db_009"]


def pods(service):
    return [service + suffix for suffix in ("-0", "-1", "-2", "2-0")]


MARKET_TIERS = [pods("frontend"), pods("checkoutservice"), pods("cartservice")]
NODE_OF = {pod: f"node-{1 + at}" for tier in MARKET_TIERS for at, pod in enumerate(tier)}


def sawtooth(minutes):
    return 12 + minutes % 9 * 5.0


def bank_scene(folder, clock="14:00", seed=0):
    """Healthy pods that behave like those of the real hour."""
    scene = Scene(folder, BANK, clock, seed)
    scene.kpi("Mysql02", CPU, lambda minutes: np.where(minutes < 12, 42.0, 13.0), 4)
    scene.kpi("apache01", DISK_READ, 60, 80, (21, 4, 800), every=2)
    scene.kpi("Mysql02", DISK_READ, 0, 0, (8, 1, 4900), every=2)
    scene.kpi("IG01", HEAP, sawtooth, 0.5)
    scene.kpi("IG02", CPU, 26, 0.2, (4, 1, 70))
    scene.kpi("Redis01", MEMORY, 15, 0.02, (17, 100, 0.8))
    scene.kpi("MG01", "OSLinux-OSLinux_NETWORK_NETWORK_TCP-FIN-WAIT", 0, 0, (13, 2, 1))
    return scene


@pytest.fixture
def bank(tmp_path):
    return bank_scene(tmp_path)


@pytest.fixture
def market(tmp_path):
    return Scene(tmp_path, MARKET)


def container(scene, name, usual, noise, changes_of):
    for pod, node in NODE_OF.items():
        scene.kpi(f"{node}.{pod}", f"container_{name}", usual, noise, *changes_of.get(pod, []))


def node(scene, *series):
    scene.kpi(*series, table="metric_node")


@pytest.mark.parametrize("seed", range(3))
def test_a_modest_sustained_change_beats_larger_blips(tmp_path, seed):
    scene = bank_scene(tmp_path, seed=seed)
    scene.kpi("Mysql01", MEMORY, 92, 0.05, (11, 5, 5))
    assert scene.answer() == [(11, "Mysql01", "high memory usage")]


def test_a_periodic_job_and_a_rise_on_many_pods_are_not_the_fault(bank):
    bank.kpi("apache02", CPU, 1, 0.2, *[(start, 6, 80) for start in range(-355, 240, 60)])
    for pod in BANK_TIERS[1]:
        bank.kpi(pod, DISK_READ, 0, 0, (2, 5, 30_000))
    bank.kpi("Redis02", CPU, 1, 0.2, (20, 5, 25))
    assert bank.answer() == [(20, "Redis02", "high CPU usage")]


def test_the_same_fault_at_other_times_of_the_day_does_not_hide_it(bank):
    bank.kpi("Redis02", CPU, 1, 0.2, (-200, 5, 70), (-12, 5, 70), (9, 5, 60), (100, 5, 70))
    assert bank.answer() == [(9, "Redis02", "high CPU usage")]


def test_faults_of_the_neighbouring_half_hours_are_not_named(bank):
    bank.kpi("MG02", JVM_CPU, 1, 0.1, (-3, 7, 90))
    bank.kpi("MG02", CPU, 26, 0.2, (2, 5, 70))
    bank.kpi("Tomcat01", CPU, 26, 0.2, (33, 5, 70))
    bank.kpi("Redis02", CPU, 1, 0.2, (15, 5, 20))
    assert bank.answer() == [(15, "Redis02", "high CPU usage")]


def test_recovery_from_a_dip_and_a_growing_counter_are_not_faults(bank):
    bank.kpi("Tomcat01", CPU, 60, 0.5, (-25, 30, -55))
    bank.kpi("Tomcat02", "OSLinux-OSLinux_NETWORK_ens160_NETInErr", lambda m: 9e3 + 20.0 * m, 1)
    bank.kpi("Redis02", CPU, 1, 0.2, (15, 5, 20))
    assert bank.answer() == [(15, "Redis02", "high CPU usage")]


@pytest.mark.parametrize(
    ("clock", "minute"), [("14:00", 0), ("14:00", 29), ("00:00", 0), ("23:30", 29)]
)
def test_a_fault_at_the_edge_of_the_window_or_the_day(tmp_path, clock, minute):
    scene = bank_scene(tmp_path, clock)
    scene.kpi("Redis02", CPU, 1, 0.2, (minute, 5, 60))
    assert scene.answer() == [(minute, "Redis02", "high CPU usage")]
    for folder in tmp_path.glob("2021_03_0[35]"):
        shutil.rmtree(folder)
    assert scene.answer(write=False) == [(minute, "Redis02", "high CPU usage")]


@pytest.mark.parametrize("start", [11, 12])
def test_the_onset_of_a_sparse_series_is_within_a_minute(bank, start):
    bank.kpi("Tomcat03", DISK_FULL, 23, 0.01, (start, 5, 60), every=2)
    assert bank.answer() == [(11, "Tomcat03", "high disk space usage")]


@pytest.mark.parametrize(
    ("reason", "series"),
    [
        ("high CPU usage", []),
        ("high JVM CPU load", [(JVM_CPU, 1, 0.1, (10, 5, 25))]),
        ("high memory usage", [(MEMORY, 44, 0.05, (10, 5, 12))]),
        ("high disk I/O read usage", [(DISK_READ, 0, 0, (10, 5, 9000))]),
        (
            "JVM Out of Memory (OOM) Heap",
            [(JVM_CPU, 1, 0.1, (10, 5, 70)), (HEAP, sawtooth, 0.5, (10, 5, 50))],
        ),
    ],
)
def test_a_cause_beats_its_larger_side_effect_and_leaves_room_for_another(bank, reason, series):
    bank.kpi("MG02", CPU, 26, 0.2, (10, 5, 72))
    for each in series:
        bank.kpi("MG02", *each)
    bank.kpi("Redis02", CPU, 1, 0.2, (22, 5, 18))
    assert bank.answer(2) == [(10, "MG02", reason), (22, "Redis02", "high CPU usage")]


def test_one_component_can_fail_twice(bank):
    bank.kpi("Redis02", CPU, 1, 0.2, (3, 5, 60), (21, 5, 60))
    assert bank.answer(2) == [(minute, "Redis02", "high CPU usage") for minute in (3, 21)]


def test_logs_show_a_full_heap_whose_kpi_is_read_too_seldom(bank):
    bank.kpi("Tomcat01", CPU, 26, 0.2, (10, 5, 60))
    bank.log("Tomcat01", '9.1: [Full GC (Allocation Failure),\n"CMS"]', np.arange(10, 15, 0.1))
    bank.log("Tomcat02", "[Full GC (System.gc())]", [4])
    assert bank.answer() == [(10, "Tomcat01", "JVM Out of Memory (OOM) Heap")]


@pytest.mark.parametrize("pod", ["IG02", "Tomcat03", "MG01"])
@pytest.mark.parametrize(
    ("waits", "reason"), [(delay, "network latency"), (loss, "network packet loss")]
)
def test_spans_alone_show_a_network_fault_and_its_kind(bank, pod, waits, reason):
    bank.traffic(BANK_TIERS, ([pod], 12, 5, waits), a_minute=60)
    assert bank.answer() == [(12, pod, reason)]


def test_two_network_faults_that_overlap_after_an_earlier_one(bank):
    earlier = (["Tomcat01"], -9, 6, delay)
    faults = (["Tomcat01"], 8, 6, delay), (["MG02"], 12, 6, delay)
    bank.traffic(BANK_TIERS, earlier, *faults, a_minute=60)
    assert bank.answer(2) == [(8, "Tomcat01", "network latency"), (12, "MG02", "network latency")]


def test_healthy_traffic_with_pauses_is_no_fault(bank):
    bank.traffic(BANK_TIERS, a_minute=60)
    bank.write()
    assert not bank.diagnosis().stands_out


def test_slow_calls_during_a_resource_fault_are_its_symptom(bank):
    bank.kpi("Tomcat02", CPU, 26, 0.2, (12, 5, 40))
    bank.traffic(BANK_TIERS, (["Tomcat02"], 12, 5, delay))
    assert bank.answer() == [(12, "Tomcat02", "high CPU usage")]


def test_span_times_in_seconds_and_repeated_spans_change_nothing(bank):
    bank.traffic(BANK_TIERS, (["MG01"], 12, 5, delay))
    bank.write()
    expected = [repr(suspect) for suspect in bank.diagnosis().suspects]
    (path,) = bank.folder.glob("*/trace/trace_span.csv")
    spans = pd.read_csv(path, dtype=str)
    spans["timestamp"] = spans["timestamp"].str[:-3]
    pd.concat([spans[::-1], spans[::3]]).to_csv(path, index=False)
    assert [repr(suspect) for suspect in bank.diagnosis().suspects] == expected
    assert "MG01" in expected[0]


@pytest.mark.parametrize(
    ("faulty", "expected"),
    [(["docker_002", "docker_006"], "os_018"), (["os_021"], "os_021")],
)
@pytest.mark.parametrize(("waits", "reason"), [(delay, "network delay"), (loss, "network loss")])
def test_slow_calls_of_a_nodes_pods_name_the_node(tmp_path, faulty, expected, waits, reason):
    scene = Scene(tmp_path, TELECOM, "03:00")
    scene.traffic(TELECOM_TIERS, (faulty, 7, 5, waits), database=DATABASES, a_minute=60)
    node(scene, expected, "Sent_queue", 0, 0, (8, 5, 9000))
    assert scene.answer() == [(7, expected, reason)]


def test_failed_calls_date_a_database_fault_whose_kpis_are_late(tmp_path):
    scene = Scene(tmp_path, TELECOM, "03:00")
    scene.traffic(TELECOM_TIERS, database=DATABASES)
    spans = scene.rows("trace_span")
    during = (spans["seconds"] - scene.window.timestamp()).between(7 * 60, 12 * 60)
    spans.loc[during & (spans["dsName"] == "db_007"), "success"] = "False"
    scene.kpi("db_007", "On_Off_State", 1, 0, (9, 4, -1), table="metric_service")
    scene.kpi("db_007", "Sess_Connect", 100, 3, (13, 4, 600), table="metric_service")
    assert scene.answer() == [(7, "db_007", "db close")]


@pytest.mark.parametrize(
    ("faulty", "expected"),
    [
        (["cartservice-1"], "cartservice-1"),
        (pods("cartservice"), "cartservice"),
        (pods("cartservice")[:3], "cartservice"),
    ],
)
def test_a_disk_fault_of_pods_is_not_blamed_on_their_cpu_or_nodes(market, faulty, expected):
    container(market, "fs_reads_MB./dev/vda", 0, 0, {pod: [(6, 5, 4000)] for pod in faulty})
    busy = {pod: [(6, 5, 1.5)] for pod in pods("cartservice")}
    container(market, "cpu_usage_seconds", 0.5, 0.05, busy | {pod: [(6, 5, 20)] for pod in faulty})
    for pod in faulty:
        node(market, NODE_OF[pod], "system.io.rkb_s", 20, 10, (6, 5, 300_000))
    assert market.answer() == [(6, expected, "container read I/O load")]


@pytest.mark.parametrize("has_node_kpis", [True, False])
def test_pods_of_several_services_on_one_node_name_the_node(market, has_node_kpis):
    guests = {pod: [(6, 5, 6)] for pod, host in NODE_OF.items() if host == "node-2"}
    container(market, "cpu_usage_seconds", 0.5, 0.05, guests)
    if has_node_kpis:
        node(market, "node-2", "system.cpu.pct_usage", 10, 1, (6, 5, 70))
    assert market.answer() == [(6, "node-2", "node CPU load")]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ((6, 6, 70), "node CPU load"),
        ((6, 3, 85), "node CPU spike"),
        ((6, 8, lambda since: np.minimum(since + 1, 5) * 17.0), "node CPU spike"),
    ],
)
def test_the_shape_tells_reasons_with_the_same_kpi_apart(market, change, reason):
    node(market, "node-3", "system.cpu.pct_usage", 10, 0.5, change)
    assert market.answer() == [(6, "node-3", reason)]


def test_a_restart_shows_in_the_start_time(market):
    container(market, "start_time_seconds", 1.6471e9, 0, {"frontend-2": [(14, 999, 6e5)]})
    container(market, "cpu_usage_seconds", 0.5, 0.05, {"frontend-2": [(15, 3, 12)]})
    assert market.answer() == [(14, "frontend-2", "container process termination")]


@pytest.mark.parametrize(
    ("faulty", "expected"),
    [
        (["checkoutservice-1"], "checkoutservice-1"),
        (pods("checkoutservice"), "checkoutservice"),
        (pods("cartservice"), "cartservice"),
        (pods("frontend"), "frontend"),
    ],
)
def test_slow_calls_name_the_pod_or_the_whole_service(market, faulty, expected):
    market.traffic(MARKET_TIERS, (faulty, 20.5, 5, delay))
    assert market.answer() == [(20, expected, "container network latency")]


@pytest.mark.parametrize(
    ("errors", "reason"),
    [(0, "container packet loss"), (40, "container network packet corruption")],
)
def test_a_counter_of_the_pods_node_tells_corruption_from_loss(market, errors, reason):
    container(market, "threads", 20, 0.1, {})
    node(market, NODE_OF["cartservice-2"], "system.net.udp.in_errors", 0, 0, (20, 5, errors))
    market.traffic(MARKET_TIERS, (["cartservice-2"], 20, 5, loss), a_minute=80)
    assert market.answer() == [(20, "cartservice-2", reason)]


def test_damaged_rows_and_empty_tables_are_passed_over(bank):
    bank.kpi("Redis02", CPU, 1, 0.2, (9, 5, 60))
    bank.write()
    (path,) = bank.folder.glob("*/metric/metric_container.csv")
    at = int(bank.window.timestamp())
    damaged = [f"{at},Redis02,{CPU},{value}" for value in ("", "n/a", "inf", "1,2")]
    damaged += [f"soon,Redis02,{CPU},99", f"{at},Caf\xe9,{CPU},1", "", f"{at},Redis02"]
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes() + "\r\n".join(damaged).encode("latin-1"))
    for name, text in (("trace_span", ""), ("log_service", "timestamp,cmdb_id,value\n")):
        path = path.parents[1] / bank.tables[name].path
        path.parent.mkdir()
        path.write_text(text, encoding="utf-8")
    assert bank.answer(write=False) == [(9, "Redis02", "high CPU usage")]


@pytest.mark.parametrize(("noise", "counts"), [(200, True), (4000, False)])
def test_a_notable_change_counts_only_beyond_the_series_own_swings(tmp_path, noise, counts):
    def confidence(notable_changes):
        description = BANK.description.model_copy(update={"notable_changes": notable_changes})
        scene = Scene(tmp_path, replace(BANK, description=description))
        scene.kpi("Mysql01", DISK_READ, 60_000, noise, (9, 3, 12_000))
        scene.write()
        return scene.diagnosis().suspects[0].confidence

    assert (confidence({"DSKRead$": 3000}) > confidence({})) == counts


@pytest.mark.parametrize("height", [5_000, 50_000])
def test_a_kpi_that_no_notable_change_names_has_no_threshold(bank, height):
    bank.kpi("Mysql01", "queue_length", 60_000, 200, (9, 5, height))
    bank.write()
    start = int(bank.window.timestamp())
    plan = Plan(BANK.description.model_dump(), str(bank.folder), None, start, start + 1800)
    clues = observe(plan).clues.query("name == 'queue_length'")
    assert len(clues)
    assert not (clues["is_notable"] | clues["is_slight"]).any()


def test_a_system_in_another_zone_with_a_bare_description(tmp_path):
    reasons = [{"name": "overload", "levels": ["pod"], "rises": ["^queue$"]}]
    bare = BANK.description.model_dump() | {"notable_changes": {}, "reasons": reasons}
    system = replace(BANK, description=Description(**bare | {"timezone": "America/St_Johns"}))
    scene = Scene(tmp_path, system, "23:30")
    scene.kpi("IG01", "queue", 200, 15)
    scene.kpi("IG02", "queue", 200, 15, (28, 6, 400))
    assert scene.answer() == [(28, "IG02", "overload")]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('["high CPU usage"]', '["high CPU"]', "side effect 'high CPU' of 'high memory usage'"),
        ('"DSKRead$", ', '"DSKRead(", ', "not a regular expression"),
        ('parent = "parent_id"', 'parent = "pid"', "'pid' is none of the columns"),
        ("notes = [", "service_pattern = '-1$'\nnotes = [", "needs a group"),
        ('"DSKRTps$" = 100', '"DSKRTps$" = 0', "greater than 0"),
    ],
)
def test_a_mistake_in_a_description_is_named(old, new, message):
    text = (ROOT / "openrca_inspect/systems/bank.toml").read_text("utf-8")
    with pytest.raises(ValidationError, match=message):
        Description.model_validate(tomllib.loads(text.replace(old, new, 1)))


def named(folder, start, count, system):
    suspects = diagnose(folder, start, start + timedelta(minutes=30), system.name, count)
    return sorted((one.time.timestamp(), one.component, one.reason) for one in suspects)


@pytest.mark.parametrize("system", [BANK, TELECOM, MARKET], ids=lambda system: system.name)
def test_every_generated_reason_is_found(tmp_path, system):
    cases = len(system.description.reasons)
    synthesize(tmp_path, system.name, cases=cases, size="tiny", realism="clean")
    windows = defaultdict(list)
    for failure in read_failures(tmp_path / system.name / "record.csv", system.zone):
        windows[failure.window_start].append(failure)
    for start, failures in windows.items():
        assert named(tmp_path, start, len(failures), system) == [
            (pytest.approx(each.time.timestamp(), abs=60), each.component, each.reason)
            for each in failures
        ]


@pytest.mark.reference
@pytest.mark.parametrize(
    ("pod", "kpi", "height", "reason"),
    [
        ("Mysql01", MEMORY, 5, "high memory usage"),
        ("apache01", CPU, 20, "high CPU usage"),
        ("apache01", DISK_READ, 20_000, "high disk I/O read usage"),
        ("Tomcat04", DISK_FULL, 30, "high disk space usage"),
        ("IG01", HEAP.replace("7779", "7778"), 70, "JVM Out of Memory (OOM) Heap"),
    ],
)
def test_a_fault_added_to_the_real_hour_is_found_beside_the_real_one(
    tmp_path, reference, pod, kpi, height, reason
):
    path = "2021_03_04/metric/metric_container.csv"
    rows = pd.read_csv(reference / "dataset/Bank/telemetry" / path)
    start = datetime(2021, 3, 4, 13, 30, tzinfo=BANK.zone)
    onset = start.timestamp() + 5 * 60
    is_hit = (rows.cmdb_id == pod) & (rows.kpi_name == kpi)
    rows.loc[is_hit & rows.timestamp.between(onset, onset + 299), "value"] += height
    (tmp_path / "telemetry" / path).parent.mkdir(parents=True)
    rows.to_csv(tmp_path / "telemetry" / path, index=False)
    assert named(tmp_path, start, 2, BANK) == [
        (pytest.approx(onset, abs=60), pod, reason),
        (pytest.approx(start.timestamp() + 16 * 60, abs=60), "MG02", "high JVM CPU load"),
    ]
