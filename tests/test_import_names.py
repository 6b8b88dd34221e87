"""Names across namespaces, clusters and imports, and values that conflict."""

import cProfile
import hashlib
import json
import random
import shutil
import tomllib
from pathlib import Path

import pytest
import tomlkit

from openrca_inspect.incidents.importing import description
from openrca_inspect.incidents.importing.ledger import Ledger
from openrca_inspect.incidents.importing.toml_edits import edited_list
from tests.import_support import (
    T,
    described,
    events,
    imported,
    matrix,
    metrics,
    otlp,
    request_kpis,
    rows,
    saved,
    snapshot,
    span,
)

POD, OTHER_POD = "cart-6d5f7b9c8d-x2k4m", "cart-6d5f7b9c8d-q7w2z"


def cpu(values=(1, 2), **labels):
    return {"__name__": "cpu", **labels}, values


def line(message="up", **fields):
    return {"ts": T, "msg": message, **fields}


def components(folder="out"):
    return {level: sorted(names) for level, names in described(folder)["components"].items()}


def test_a_second_namespace_renames_the_first_in_every_signal():
    def exports(namespace):
        subject = {"kind": "Pod", "name": "db-0", "namespace": namespace}
        event = {"involvedObject": subject, "reason": namespace, "eventTime": f"{T}"}
        resource = {"service_name": "db", "k8s_pod_name": "db-0", "k8s_namespace_name": namespace}
        alert = {"__name__": "ALERTS", "alertname": namespace, "pod": "db-0"}
        series = cpu([len(namespace)], pod="db-0", namespace=namespace)
        return [
            saved("m.json", matrix(series, (alert | {"namespace": namespace}, [1]))),
            saved("l.json", line(kubernetes={"pod_name": "db-0", "namespace_name": namespace})),
            saved("s.json", otlp("Spans", [span(str(len(namespace)))], **resource)),
            saved("e.json", event),
        ]

    imported(*exports("prod"))
    assert components() == {"pod": ["db-0"], "service": ["db"]}
    assert "db-0 to prod/db-0" in imported(*exports("staging"))
    both = ["prod/db-0", "staging/db-0"]
    assert components() == {"pod": both, "service": ["prod/db", "staging/db"]}
    assert metrics() == {"prod/db-0 cpu": {0: 4}, "staging/db-0 cpu": {0: 7}}
    for table in ("logs", "spans"):
        assert [name for (name,) in rows(table, "component")] == both
    owners = sorted(
        (component, text.split("{")[0].split()[0]) for _, component, _, text in events()
    )
    assert owners == [(both[0], "prod")] * 2 + [(both[1], "staging")] * 2
    before = snapshot()
    imported(*exports("prod"))
    assert snapshot() == before


@pytest.mark.parametrize(
    ("places", "names"),
    [
        ([{"cluster": "eu"}, {"cluster": "us"}], ["eu/cart", "us/cart"]),
        ([{"env": "prod"}, {"env": "test"}], ["prod/cart", "test/cart"]),
        ([{"job": "a/cart"}, {"job": "b/cart"}], ["a/cart", "b/cart"]),
        (
            [{"cluster": at[0], "namespace": at[1]} for at in ("xa", "xb", "ya")],
            ["x/a/cart", "x/b/cart", "y/a/cart"],
        ),
        (
            [{"cluster": "x", "namespace": "a"}, {"cluster": "y", "namespace": "b"}],
            ["a/cart", "b/cart"],
        ),
        ([{"namespace": "shop"}, {"service_namespace": "demo"}, {"env": "prod"}], ["cart"]),
        ([{"namespace": "shop"}, {"namespace": "watch", "exported_job": "cart"}], ["cart"]),
        ([{"env": "prod"}, {"deployment_environment": "Production"}], ["cart"]),
        # A proxy's upstreams.
        ([{"cluster": "db"}, {"cluster": "pay"}, {}], ["cart"]),
    ],
)
def test_a_name_has_as_much_of_its_scope_as_tells_it_apart(places, names):
    target = {"job": "cart", "instance": "cart:80"}
    imported(saved("m.json", matrix(*(cpu([n], **target | at) for n, at in enumerate(places)))))
    assert components() == {"service": names}
    assert sorted(values[0] for values in metrics().values()) == [*range(len(places))]


def test_nodes_are_told_apart_by_cluster_alone_and_pods_keep_their_ties():
    series = [
        cpu(pod=POD, namespace="a", cluster="eu", node="n0"),
        cpu(pod=OTHER_POD, namespace="a", cluster="us", node="n0"),
        *(cpu(node="n1", namespace=namespace, cluster="eu") for namespace in "ab"),
    ]
    imported(saved("m.json", matrix(*series)), saved("l.json", line(pod=POD)))
    assert components() == {
        "node": ["eu/n0", "n1", "us/n0"],
        "pod": [f"eu/{POD}", f"us/{OTHER_POD}"],
        "service": ["eu/cart", "us/cart"],
    }
    assert described()["runs_on"] == {f"eu/{POD}": "eu/n0", f"us/{OTHER_POD}": "us/n0"}
    assert rows("logs", "component") == [(f"eu/{POD}",)]


def test_rows_that_name_no_namespace_are_given_to_neither():
    files = [saved("m.json", matrix(*(cpu(app="db", namespace=name) for name in "ab")))]
    assert "--namespace" in imported(*files, saved("db.log", line()))
    assert rows("logs", "component") == [("db",)]
    imported(*files, "--replace")
    imported("db.log", "--namespace=b")
    assert rows("logs", "component") == [("b/db",)]


def test_lines_and_their_requests_follow_their_pods_to_the_service():
    lines = [
        {"ts": T + n, "msg": "served", "status": 200, "app": "cart", "pod": f"cart-{n % 2}"}
        for n in range(600)
    ]
    files = saved("a", *lines), saved("b", line(app="cart"))
    imported(*files, into="together")
    for file in (*files, files[0]):
        imported(file)
    assert rows("logs", "fields")[2] == ('{"written_by":"cart-1","status":200}',)
    assert rows("logs", "component", "fields") == rows(
        "logs", "component", "fields", folder="together"
    )
    assert request_kpis() == request_kpis("together")
    assert request_kpis()["cart log_requests:rate"][60] == 1


def test_rows_that_would_have_to_be_split_stop_the_import():
    imported(saved("a", line("a", app="db", namespace="prod")), saved("b", line("b", app="db")))
    before = snapshot()
    assert "--replace" in imported(saved("c", line("c", app="db", namespace="test")), code=1)
    assert snapshot() == before


@pytest.mark.parametrize("name", ["cpu", "hits_total", ""])
def test_a_second_cluster_with_the_same_labels_needs_its_flag(name):
    def export(cluster, factor):
        values = [factor * n for n in range(1, 5)]
        return saved(f"{cluster}.json", matrix(({"__name__": name, "job": "cart"}, values)))

    eu, us, kpi = export("eu", 10), export("us", 20), "--kpi=x"
    assert "--cluster" in imported(eu, us, kpi, code=1)
    imported(eu, us, kpi, "--cluster={file}", into="both")
    assert components("both") == {"service": ["eu/cart", "us/cart"]}
    imported(eu, kpi)
    before, first = snapshot(), metrics()
    assert "4 of its values differ" in imported(us, kpi, code=1)
    assert snapshot() == before
    assert "as --keep-first asks: 4" in imported(us, eu, kpi, "--keep-first")
    assert metrics() == first
    imported(us, kpi, "--cluster=us")
    assert components() == {"service": ["cart", "us/cart"]}
    assert [*metrics().values()] == [*metrics("both").values()]


@pytest.mark.parametrize("name", ["cpu", "hits_total"])
def test_a_second_cluster_on_another_grid_is_noticed(name):
    def export(cluster, start, offset):
        values = [offset + 10 * n + start for n in range(20)]
        return saved(cluster, matrix(({"__name__": name, "job": "cart"}, values), start=start))

    imported(export("eu", 0, 100))
    first = metrics()
    assert "19 of its values differ" in imported(export("us", 3, 900), code=1)
    imported("us", "eu", "--keep-first")
    assert all(metrics()[kpi].items() >= values.items() for kpi, values in first.items())
    assert len(rows("metrics", "value")) <= 21
    imported("eu", export("again", 3, 100), "--replace")


def test_a_folder_of_format_1_keeps_its_names_and_notices_a_second_cluster():
    def export(values):
        return saved("a", matrix(cpu(values, job="cart", env="prod")))

    imported(saved("a", matrix(cpu([1, 2], job="cart", old="x"))))
    table = next(Path("out").rglob("metrics.csv"))
    table.write_text(table.read_text("utf-8").replace("old=x", "env=prod"), encoding="utf-8")
    digest = hashlib.sha256(b"[('job', 'cart')]").hexdigest()[:12]
    series = {"cart\ncpu{env=prod}": {digest: ["{env=prod}", T * 10**9, (T + 10) * 10**9]}}
    drafted = json.loads(Path("out/.import.json").read_bytes())["drafted"]
    old = {"format": 1, "levels": {"cart": "service"}, "series": series, "drafted": drafted}
    saved("out/.import.json", old)
    shutil.rmtree("out/.import-points")
    assert "--cluster" in imported(export([5, 6]), code=1)
    imported("a", "--cluster=us")
    imported(export([1, 2, 3]))
    assert metrics() == {"cart cpu{env=prod}": {0: 1, 10: 2, 20: 3}, "us/cart cpu": {0: 5, 10: 6}}


def test_float_noise_and_another_step_are_no_conflict():
    def export(name, noise, step):
        found = matrix(cpu([], job="a"), ({"__name__": "n_total", "job": "a"}, []))
        gauge, counter = found["data"]["result"]
        gauge["values"] = [[T + at, str(0.3 * noise)] for at in range(0, 61, step)]
        counter["values"] = [[T + at, str(at * at)] for at in range(0, 61, step)]
        return saved(name, found)

    imported(export("a", 1, 30))
    assert "duplicates" in imported(export("b", 1 + 1e-9, 60))
    assert metrics() == {"a cpu": {0: 0.3, 30: 0.3, 60: 0.3}, "a n_total:rate": {30: 30, 60: 90}}


def test_a_histogram_and_a_counter_may_come_in_parts():
    def part(name, values, start=0, **labels):
        return saved("m", matrix(({"__name__": name, "job": "a", **labels}, values), start=start))

    imported(part("wait_seconds_count", [0, 10]))
    imported(part("wait_seconds_sum", [0, 5]))
    imported(part("wait_seconds_bucket", [0, 10], le="1"))
    imported(part("wait_seconds_bucket", [0, 10], le="+Inf"))
    imported(part("n_total", [50, 70], start=20))
    imported(part("n_total", [0, 20]))
    assert metrics() == {
        "a n_total:rate": {10: 2, 20: 3, 30: 2},
        "a wait_seconds:rate": {10: 1},
        **{f"a wait_seconds:{name}": {10: 0.5} for name in ("mean", "p50")},
        "a wait_seconds:p90": {10: 0.9},
        "a wait_seconds:p99": {10: 0.99},
    }
    imported("m", "--gauge=n_total")
    assert metrics()["a n_total"] == {0: 0, 10: 20, 20: 50, 30: 70}
    assert "a n_total:rate" not in metrics()


def exports_of_all_kinds():
    def scraped(name, values, **labels):
        return matrix(({"__name__": name, **labels}, values))

    down = {"kind": "Pod", "name": POD, "namespace": "prod"}
    return [
        matrix(cpu(service="cart", pod=POD, namespace="prod", node="n0")),
        matrix(cpu(service="cart", pod=OTHER_POD, namespace="prod", node="n1")),
        matrix(cpu(pod="cart-7c9d8b6f5d-b4n5m", namespace="test")),
        otlp("Spans", [span("1")], service_name="cart", k8s_namespace_name="prod"),
        line("a", pod=POD),
        {"involvedObject": down, "reason": "Killing", "eventTime": str(T)},
        scraped("wait_count", [1, 5, 9], job="pay", instance="10.0.0.1:80"),
        scraped("wait_sum", [1, 2, 4], job="pay", instance="10.0.0.1:80"),
        scraped("up", [1], job="pay", instance="10.0.0.2:80"),
        scraped("ALERTS", [1], alertname="Slow", job="pay", instance="10.0.0.1:80"),
        otlp("Spans", [span("2")], service_name="Pay"),
        scraped("load", [1], job="node", instance="10.0.1.1:9100"),
        scraped("uname", [1], job="node", instance="10.0.1.1:9100", nodename="n0"),
        f"Time,pay\n{T},5",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_the_order_of_imports_changes_no_name(seed):
    def contents(folder):
        names = {"spans": "span_id", "logs": "fields", "events": "text"}
        tables = [sorted(rows(at, "component", key, folder=folder)) for at, key in names.items()]
        ties = [described(folder).get(key) or None for key in ("runs_on", "service_pattern")]
        return components(folder), metrics(folder), tables, ties

    chance = random.Random(seed)
    files = [saved(f"export{n}", one) for n, one in enumerate(exports_of_all_kinds())]
    files = chance.sample(files, 10)
    imported(*sorted(files), into="together")
    for start in range(0, len(files), 3):
        imported(*files[start : start + 3])
    assert contents("out") == contents("together")


def test_replace_discards_the_kept_points():
    imported(saved("a", matrix(cpu([1], job="a"))))
    imported(saved("b", matrix(cpu([2], job="b"))))
    imported(saved("a", matrix(cpu([3], job="a"))), "--replace")
    assert metrics() == {"a cpu": {0: 3}}
    next(Path("out/.import-points").iterdir()).write_bytes(b"PAR1")
    assert "is missing or damaged" in imported("a", code=1)
    imported(saved("l", line(app="a")), "--replace")
    assert not Path("out/.import-points").exists()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("[]", '["x", "y"]'),
        ('["a", "gone", "b"]', '["a", "b", "x", "y"]'),
        ("['gone','a#,',]", """['a#,', "x", "y"]"""),
        ('[\n  "a" # mine, "gone"\n]', '[\n  "a", # mine, "gone"\n    "x", "y",\n]'),
        ('[\n  "gone" # old\n  , "a"\n]', '[\n  # old\n "a",\n    "x", "y",\n]'),
    ],
)
def test_a_list_of_components_keeps_its_comments(before, after):
    assert edited_list(tomlkit.value(before), ["x", "y"], {"gone"}).as_string() == after


def test_the_work_on_the_description_grows_as_the_pods_do():
    def drafted(first, last):
        pods = {f"app{n}-0": n for n in range(first, last)}
        ledger = Ledger(levels=dict.fromkeys(pods, "pod"))
        ledger.service_of = {pod: f"app{n}" for pod, n in pods.items()}
        ledger.nodes_of = {pod: [f"n{n % 7}"] for pod, n in pods.items()}
        return description.draft(ledger, ["metrics"])

    def work(pods):
        old, new = drafted(0, pods), drafted(pods // 2, 2 * pods)
        text = description.first_text("shop", "UTC", old, ())
        with cProfile.Profile() as profile:
            updated = description.updated_text(text, old, new)
        assert tomllib.loads(updated)["runs_on"] == new["runs_on"]
        assert sorted(tomllib.loads(updated)["components"]["pod"]) == new["components"]["pod"]
        return sum(entry.callcount for entry in profile.getstats())

    assert work(600) < 4.5 * work(150)
