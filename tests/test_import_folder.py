"""What `openrca import` makes of a folder: its names, its description, and importing again."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from openrca_inspect import custom, diagnose
from openrca_inspect.evidence.topology import Topology
from openrca_inspect.systems.own_system import read_own_systems
from tests.import_support import (
    T,
    described,
    imported,
    matrix,
    metrics,
    otlp,
    rows,
    saved,
    snapshot,
    span,
)

PODS = [
    f"{service}-5f6585d649-{end}" for service in ("cart", "cart-db") for end in ("bbbbb", "ccccc")
]


def topology():
    (system,) = read_own_systems(Path("out"))
    return Topology(system.description.model_dump(), [], {})


def test_a_component_has_one_name_and_pods_are_tied():
    kubelet = {
        "__name__": "cpu",
        "job": "kubelet",
        "service": "kubelet",
        "instance": "10.0.0.1:10250",
    }
    series = [
        (kubelet | {"pod": pod, "node": f"n{n % 2}", "id": f"/{n}"}, [n])
        for n, pod in enumerate(PODS)
    ]
    series += [
        ({"__name__": "up", "job": "apps", "instance": "web:80"}, [1]),
        ({"__name__": "load", "job": "node", "instance": "n0:9100"}, [1]),
        *(({"__name__": "up", "job": "api", "instance": f"10.0.0.{n}:80"}, [1]) for n in (1, 2)),
    ]
    traces = [
        otlp("Spans", [span("1")], service_name="Web"),
        otlp("Spans", [span("2", "1")], service_name="cart", k8s_pod_name=PODS[0]),
        otlp("Spans", [span("3", "2")], service_name="cart-db"),
    ]
    files = (
        saved("m.json", matrix(*series)),
        saved("t.json", *traces),
        saved("l.json", {"ts": T, "msg": "a", "app": "web"}),
    )
    imported(*files)
    assert {*metrics()} == {
        *(f"{pod} cpu" for pod in PODS[:2]),
        *(f"cart-db cpu{{pod={pod}}}" for pod in PODS[2:]),
        *("Web up", "n0 load", "api@10.0.0.1:80 up", "api@10.0.0.2:80 up"),
    }
    assert rows("spans", "component") + rows("logs", "component") == [
        ("Web",),
        (PODS[0],),
        ("cart-db",),
        ("Web",),
    ]
    assert topology().members == {"cart": PODS[:2], "api": ["api@10.0.0.1:80", "api@10.0.0.2:80"]}
    assert topology().guests == {"n0": PODS[:1], "n1": PODS[1:2]}

    before = snapshot()
    imported(files[0])
    assert "--replace" in imported(*files, "--component=service", code=1)
    assert snapshot() == before
    imported(*files, "--component=service", "--replace")
    assert described()["components"] == {
        "node": ["n0"],
        "service": ["Web", "api", "cart", "cart-db"],
    }
    assert topology().members == {}


def test_overlapping_exports_add_no_duplicates_and_keep_edits():
    def export(name, first, last, *jobs):
        series = [
            ({"__name__": "n_total", "job": job}, [n * n for n in range(first, last)])
            for job in jobs
        ]
        return saved(name, matrix(*series, start=10 * first))

    imported(export("a", 0, 3, "cart", "gone"))
    path = Path("out/system.toml")
    edited = "# mine\n" + path.read_text("utf-8").replace(', "gone"', "").replace("service", "app")
    path.write_text(edited, encoding="utf-8")
    imported(export("b", 1, 4, "cart", "gone"), export("c", 2, 5, "cart"))
    assert metrics()["cart n_total:rate"] == {10: 0.1, 20: 0.3, 30: 0.5, 40: 0.7}
    assert path.read_text("utf-8") == edited

    traces = saved(
        "t", otlp("Spans", [span("1")], service_name="web", k8s_pod_name="web-0", host_name="n")
    )
    path.write_text(edited.replace('"UTC"', '"Pacific/Auckland"'), encoding="utf-8")
    imported(traces, export("d", 0, 2, "new"))
    assert path.read_text("utf-8").startswith("# mine\n")
    assert described()["components"] == {"app": ["cart", "new", "web"], "pod": ["web-0"]}
    assert (topology().service_of, topology().node_of) == ({"web-0": "web"}, {"web-0": "n"})
    assert [table["path"] for table in described()["tables"]] == [
        "metric/metrics.csv",
        "trace/spans.csv",
    ]
    assert [day.name for day in Path("out/telemetry").iterdir()] == ["2026_03_03"]
    assert len(metrics()["cart n_total:rate"]) == 4


def test_a_linked_description_stays_linked():
    imported(saved("a.csv", "time,host,cpu", f"{T},a,1"))
    Path("out/system.toml").rename("mine.toml")
    Path("out/system.toml").symlink_to("../mine.toml")
    imported(saved("b.csv", "time,host,cpu", f"{T},b,1"))
    assert '["a", "b"]' in Path("mine.toml").read_text("utf-8")


def test_a_table_that_is_not_ours_is_not_rewritten():
    imported(saved("a.csv", "time,host,cpu", f"{T},a,1"), into="it's [1]")
    with next(Path("it's [1]").rglob("metrics.csv")).open("a", encoding="utf-8") as table:
        table.write("a note\n")
    assert "--replace to discard it" in imported("a.csv", into="it's [1]", code=1)


def test_the_draft_serves_diagnose_and_custom_unedited():
    lines = [
        f"{T + 60 * minute},{host},{30 + minute % 3 + 60 * (host == 'b' and 10 <= minute < 16)}"
        for minute in range(-30, 30)
        for host in "abc"
    ]
    imported(saved("hosts.csv", "time,host,cpu", *lines))
    best = diagnose("out", "2026-03-02 14:00", "14:30")[0]
    assert (best.component, best.reason) == ("b", "high CPU usage")
    saved("out/record.csv", "component,reason,datetime", "b,high CPU usage,2026-03-02 14:10")
    (sample,) = custom(data_dir="out", sandbox="local").dataset
    assert sample.metadata["day"] == "2026_03_02"
    before = snapshot()
    assert "no telemetry" in imported(".")
    assert snapshot() == before


def test_a_server_is_asked_in_pages_and_its_token_stays_secret(monkeypatch):
    class Prometheus(BaseHTTPRequestHandler):
        def do_GET(self):
            asked = dict(parse_qsl(urlsplit(self.path).query))
            code, body = 200, {"data": {"faults": [{"type": "counter"}]}}
            if self.headers["Authorization"] != "Bearer s3cret":
                code = 401
            elif asked:
                times = range(int(asked["start"]), int(asked["end"]) + 1)
                assert len(times) <= 11_000
                body = matrix(({"__name__": "faults", "job": "a"}, times), start=times[0] - T)
                body["data"]["result"][0]["values"] = [[at, str(2 * at)] for at in times]
            self.send_response(code)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Prometheus) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        words = [
            "--query=faults",
            "--start=2026-03-02 14:00",
            "--end=18:00",
            "--step=1",
            "--prometheus",
        ]
        assert "$PROMETHEUS_TOKEN" in imported(*words, url, code=1)
        assert "s3cret" not in imported(*words, url.replace("//", "//me:s3cret@"), code=1)
        monkeypatch.setenv("PROMETHEUS_TOKEN", "s3cret")
        said = imported(*words, url)
        server.shutdown()
    assert metrics() == {"a faults:rate": dict.fromkeys(range(1, 4 * 3600 + 1), 2)}
    assert "s3cret" not in said + str(snapshot())
