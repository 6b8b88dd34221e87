"""Deploys, alerts and Kubernetes' events, and what a span keeps of its error."""

import json
from pathlib import Path

import pytest

from openrca_inspect import diagnose
from tests.import_support import (
    T,
    attributes,
    described,
    events,
    imported,
    matrix,
    metrics,
    otlp,
    rows,
    saved,
    span,
)

POD = "cart-6d5f7b9c8d-x2k4m"
START, LATER = "2026-03-02T14:00:00Z", "2026-03-02T14:05:00.000000Z"
ALERT = {
    "labels": {"alertname": "Down", "service": "cart", "severity": "page", "mount": "/"},
    "annotations": {"summary": "no answer"},
}


def by_minute(*series):
    """Each is its labels and the minutes in which it is 1."""
    found = matrix()
    found["data"]["result"] = [
        {"metric": labels, "values": [[T + 60 * minute, "1"] for minute in minutes]}
        for labels, minutes in series
    ]
    return found


def test_kubernetes_events_of_both_groups_are_the_same():
    subject = {"kind": "Pod", "name": POD, "namespace": "shop"}
    common = {"type": "Warning", "reason": "BackOff", "metadata": {"name": "x"}}
    core = common | {"involvedObject": subject, "message": "restarting", "eventTime": None}
    core |= {"firstTimestamp": START, "lastTimestamp": LATER, "count": 3}
    new = common | {"regarding": subject, "note": "restarting", "deprecatedFirstTimestamp": None}
    new |= {"eventTime": START, "series": {"count": 3, "lastObservedTime": LATER}}
    files = [
        saved("list", json.dumps({"apiVersion": "v1", "kind": "List", "items": [core]}, indent=4)),
        saved("api", {"apiVersion": "events.k8s.io/v1", "kind": "EventList", "items": [new]}),
        saved("watch", {"type": "ADDED", "object": core}, {"type": "MODIFIED", "object": core}),
        saved("array", [new]),
    ]
    text = f"Warning BackOff on Pod {POD}: restarting"
    for file in files:
        imported(file, "--replace")
        assert events() == [
            (0, POD, "kubernetes", text),
            (300, POD, "kubernetes", f"{text} (3 times since {START})"),
        ]
    pods = saved("pods", {"apiVersion": "v1", "items": [{"kind": "Pod", "metadata": {}}]})
    assert "kubectl get events" in imported(pods, code=1)


@pytest.mark.parametrize(
    ("labels", "of_pod"),
    [
        ({"pod": POD}, POD),
        ({"job": "cart"}, "cart"),
        ({"job": "cart", "instance": "1.1.1.1:80"}, "cart"),
    ],
)
def test_an_event_has_the_component_of_the_metrics(labels, of_pod):
    subjects = {"Pod": POD, "ReplicaSet": POD[:-6], "Deployment": "cart", "Node": "n0"}
    listed = [
        {"involvedObject": {"kind": kind, "name": name}, "lastTimestamp": str(T + n)}
        for n, (kind, name) in enumerate(subjects.items())
    ]
    imported(saved("events", listed), saved("alert", [ALERT | {"startsAt": LATER}]))
    imported(saved("cpu", matrix(({"__name__": "cpu", **labels}, [1]))))
    assert [event[1] for event in events()] == [of_pod, "cart", "cart", "n0", "cart"]
    assert [*metrics()] == [f"{of_pod} cpu"]


def test_an_alert_is_one_event_however_it_was_saved():
    sent = ALERT | {"startsAt": START, "endsAt": "0001-01-01T00:00:00Z", "status": "firing"}
    active = ALERT | {"activeAt": "2026-03-02T15:00:00+01:00", "state": "firing", "value": "1e+00"}
    pending = active | {"state": "pending", "activeAt": LATER}
    answers = [
        [sent | {"status": {"state": "active"}}],
        [{"labels": {}, "receiver": {"name": "ops"}, "alerts": [sent]}],
        {"status": "success", "data": [sent]},
        {"version": "4", "status": "resolved", "commonLabels": {}, "alerts": [sent]},
        {"status": "success", "data": {"alerts": [active, pending]}},
        {"status": "success", "data": {"groups": [{"rules": [{"alerts": [active]}, {}]}]}},
    ]
    said = imported(*(saved(f"answer{n}", answer) for n, answer in enumerate(answers)))
    assert events() == [(0, "cart", "alert", "Down{mount=/} (page): no answer")]
    assert said.count("duplicates: 1") == len(answers) - 1


def test_a_series_of_alerts_gives_an_event_each_time_that_it_fires():
    def export(name, minutes):
        alert = {"__name__": "ALERTS", "alertname": "Down", "job": "cart"}
        series = [(alert | {"alertstate": state}, minutes) for state in ("firing", "pending")]
        return saved(name, by_minute(*series, (alert | {"__name__": "ALERTS_FOR_STATE"}, minutes)))

    imported(export("late", [4, 5, 6, 20, 21]))
    imported(export("early", [2, 3, 4]))
    assert "duplicates: 1" in imported("early")
    assert events() == [(120, "cart", "alert", "Down"), (1200, "cart", "alert", "Down")]
    assert metrics() == {}


@pytest.mark.parametrize(
    ("versions", "changes"),
    [
        ({"1": range(15), "2": range(10, 30)}, {600: "1 changed to 2"}),
        (
            {"1": [*range(10), *range(20, 30)], "2": range(10, 22)},
            {600: "1 changed to 2", 1200: "2 changed to 1"},
        ),
        ({"1": range(30), "2": range(15, 30)}, {900: "1 changed to 2"}),
        ({"1": range(30), "2": [2, 3, 12, 13, 28]}, {}),
        ({"1": [*range(10), *range(20, 30)]}, {}),
    ],
    ids=["deploy", "rollback", "canary", "side by side", "restart"],
)
@pytest.mark.parametrize("source", ["cart_build_info", "spans"])
@pytest.mark.slow
def test_a_new_version_is_a_deploy(versions, changes, source):
    for version, minutes in reversed(versions.items()):
        spans = [span(f"{version}{minute}", second=60 * minute) for minute in minutes]
        series = {"__name__": source, "job": "cart", "version": version}, minutes
        traces = otlp("Spans", spans, service_name="cart", service_version=version)
        imported(saved("export", traces if source == "spans" else by_minute(series)))
    assert events() == [
        (second, "cart", "deploy", f"Version {change}, in {source}")
        for second, change in changes.items()
    ]


def test_a_rollout_over_new_pods_is_one_deploy_of_their_service():
    def container(pod, name, image, minutes):
        labels = {"pod": pod, "container": name, "image": image, "job": "kube-state-metrics"}
        return {"__name__": "kube_pod_container_info", **labels}, minutes

    new = [f"cart-7c9d8b6f5d-b4n5{end}" for end in "mk"]
    series = [
        container(POD, "app", "cart:1", range(12)),
        container(POD, "proxy", "envoy", range(12)),
    ]
    for n, pod in enumerate(new):
        minutes = range(10 + n, 30)
        series += [
            container(pod, "app", "cart:2", minutes),
            container(pod, "proxy", "envoy", minutes),
        ]
    imported(saved("m", by_minute(*series)))
    text = "Version cart:1 changed to cart:2, in kube_pod_container_info"
    assert events() == [(600, "cart", "deploy", text)]


@pytest.mark.parametrize(
    ("header", "cells", "kind", "text"),
    [
        ("service,version,message", "cart,2.0,deployed cart 2.0", "deploy", "deployed cart 2.0"),
        ("service,event,version", "cart,deploy,2.0", "deploy", "version 2.0"),
        ("app,Version,Author", "cart,2.0,al", "deploy", "version 2.0 (Author=al)"),
        ("app,type,description", "cart,rollback,too slow", "deploy", "rollback: too slow"),
        (
            "app,commit,deployed_by,message",
            "cart,c0ffee,al,Fix it",
            "deploy",
            "version c0ffee: Fix it (deployed_by=al)",
        ),
        ("name,version", "cart,2.0", "deploy", "version 2.0"),
        ("service,event", "cart,Deployed 2.0", "deploy", "Deployed 2.0"),
        ("component,kind,text", "cart,alert,Down", "alert", "Down"),
        ("service,alertname,severity,summary", "cart,Down,page,gone", "alert", "Down (page): gone"),
        (
            "reason,object,message",
            "Scaled,deployment/cart,to 2",
            "kubernetes",
            "to 2 (reason=Scaled, object=deployment/cart)",
        ),
    ],
)
def test_a_table_of_events(header, cells, kind, text):
    imported(saved("a.csv", f"time,{header}", f"{START},{cells}"))
    assert events() == [(0, "cart", kind, text)]


@pytest.mark.parametrize(
    ("header", "cells", "table"),
    [
        ("service,version,level,message", "cart,2.0,INFO,deployed", "logs"),
        ("service,version,message", "cart,2.0,served 14", "logs"),
        ("service,type,message", "cart,access,served 14", "logs"),
        ("service,version,cpu", "cart,v2,14", "metrics"),
        ("service,version,cpu,change", "cart,v2,14,0.5", "metrics"),
        ("cart,monitor", "14,15", "metrics"),
        ("service,metric,type,value", "cart,cpu,alert,14", "metrics"),
    ],
)
def test_a_version_or_a_type_makes_no_events_of_other_tables(header, cells, table):
    imported(saved("a.csv", f"time,{header}", f"{START},{cells}"))
    assert [at["path"] for at in described()["tables"]] == [f"{table[:-1]}/{table}.csv"]


def test_a_flag_names_the_column_of_kinds():
    imported(
        saved("a.csv", "time,app,what,message", f"{T},cart,failover,to b"), "--column=kind=what"
    )
    assert events() == [(0, "cart", "deploy", "failover: to b")]


def test_a_folder_may_have_only_events():
    imported(saved("alert", [ALERT | {"startsAt": LATER}]))
    assert [suspect.component for suspect in diagnose("out", START, "14:30")] in ([], ["cart"])


def test_a_span_keeps_the_same_details_in_every_format():
    tags = {"http.status_code": 503, "net.peer.name": "pay"}
    thrown = {"exception.type": "KeyError", "exception.message": "no price"}
    event = {"name": "exception", "attributes": attributes(**thrown)}
    status = {"code": 2, "message": "no price"}
    plain = span("1", kind=3, status=status, attributes=attributes(**tags), events=[event])

    def pairs(fields):
        return [{"key": key, "value": value} for key, value in fields.items()]

    jaeger = {
        "traceID": "a",
        "spanID": "1",
        "operationName": "get",
        "startTime": T * 10**6,
        "tags": pairs(tags | {"error": True, "otel.status_description": "no price"}),
        "logs": [{"fields": pairs({"event": "exception", **thrown})}],
        "process": {"serviceName": "cart", "tags": pairs({"service.version": "2.0"})},
    }
    zipkin = {
        "traceId": "a",
        "id": "1",
        "timestamp": T * 10**6,
        "remoteEndpoint": {"serviceName": "pay"},
        "tags": {"http.status_code": "503", "error": "no price", "service.version": "2.0"},
        "annotations": [{"value": f'"exception":{json.dumps(thrown)}'}],
    }
    header = "time,trace_id,span_id,duration_ms,status,peer.service,version,exception.type,error"
    exports = [
        [otlp("Spans", [plain], service_name="cart", service_version="2.0")],
        [jaeger],
        [[zipkin]],
        [f"{header},exception.message", f"{T},a,1,5,503,pay,2.0,KeyError,true,no price"],
    ]
    for export in exports:
        imported(saved("export", *export), "--replace")
        assert rows("spans", "status", "code", "peer", "version", "message") == [
            ("error", "503", "pay", "2.0", "KeyError: no price")
        ]
    table = next(Path("out").rglob("spans.csv"))
    imported(table, into="again")
    assert next(Path("again").rglob("spans.csv")).read_bytes() == table.read_bytes()


@pytest.mark.parametrize(
    ("kind", "tags", "details"),
    [
        (2, {"server.address": "self", "http.response.status_code": 200}, ("200", "", "")),
        (3, {"url.full": "https://me:secret@pay:8443/a?token=b"}, ("", "pay", "")),
        (3, {"http.status_code": 200, "rpc.grpc.status_code": 14}, ("14", "", "")),
        (3, {"rpc.response.status_code": "UNAVAILABLE"}, ("14", "", "")),
        (3, {"db.system": "redis", "error.type": "timeout"}, ("", "redis", "timeout")),
        (3, {"error.type": "500", "http.response.status_code": 500}, ("500", "", "")),
    ],
)
def test_a_spans_attributes(kind, tags, details):
    imported(saved("a", otlp("Spans", [span("1", kind=kind, attributes=attributes(**tags))])))
    assert rows("spans", "code", "peer", "message") == [details]


def test_a_trace_that_tempo_cut_is_reported():
    answer = {"trace": otlp("Spans", [span("1")]), "status": "PARTIAL", "message": "too large"}
    assert "marks PARTIAL: 1, such as too large" in imported(saved("a", answer))


def test_the_severity_number_decides_the_level():
    levels = [
        (17, "SEVERE"),
        (13, "info"),
        ("SEVERITY_NUMBER_FATAL2", "C"),
        (9, "Info"),
        (0, "warn"),
    ]
    thrown = attributes(exception__message="EOF", exception__stacktrace="at a\nat b\n", peer="db")
    records = [
        {"timeUnixNano": f"{T + n}000000000", "severityNumber": number, "severityText": text}
        | {"body": {"stringValue": "no"}, "attributes": thrown}
        for n, (number, text) in enumerate(levels)
    ]
    imported(saved("a", otlp("Logs", records, service_name="cart")))
    assert [level for (level,) in rows("logs", "level")] == [
        "ERROR",
        "WARN",
        "FATAL",
        "Info",
        "warn",
    ]
    assert set(rows("logs", "text", "fields")) == {("no EOF\nat a\nat b", '{"peer":"db"}')}
