"""The tables that an import writes, as a description has them."""

from typing import Any

_TIME = {"time_column": "timestamp", "time_unit": "ms"}
TABLES: dict[str, dict[str, Any]] = {
    "metrics": {
        "path": "metric/metrics.csv",
        "about": "One reading of a KPI per row.",
        **_TIME,
        "numbers": ["value"],
        "series": {"component": "component", "kpi": "kpi", "value": "value"},
        "columns": {
            "timestamp": "",
            "component": "",
            "kpi": "name{labels}. name:rate is a count per second, name:mean a histogram's mean",
            "value": "",
        },
    },
    "spans": {
        "path": "trace/spans.csv",
        "about": "One span per row.",
        **_TIME,
        "numbers": ["duration"],
        "spans": {
            "component": "component",
            "trace": "trace_id",
            "id": "span_id",
            "parent": "parent_id",
            "duration": "duration",
            "duration_unit": "us",
            "status": "status",
            "code": "code",
            "peer": "peer",
            "version": "version",
            "message": "message",
        },
        "columns": {
            "timestamp": "the span's start",
            "component": "",
            "trace_id": "",
            "span_id": "unique within its trace",
            "parent_id": "empty for a root",
            "operation": "",
            "duration": "microseconds",
            "status": "ok or error",
            "code": "the status code of HTTP or gRPC",
            "peer": "what the span calls",
            "version": "of the component's program",
            "message": "the error's message and exception",
        },
    },
    "logs": {
        "path": "log/logs.csv",
        "about": "One log entry per row.",
        **_TIME,
        "entries": {"component": "component", "text": "text", "level": "level", "fields": "fields"},
        "columns": {
            "timestamp": "",
            "component": "",
            "level": "",
            "text": "may have several lines",
            "fields": "the entry's other fields, as a JSON object",
        },
    },
    "events": {
        "path": "event/events.csv",
        "about": "One deploy, alert or Kubernetes event per row.",
        **_TIME,
        "events": {"component": "component", "kind": "kind", "text": "text"},
        "columns": {
            "timestamp": "",
            "component": "",
            "kind": "deploy, alert or kubernetes",
            "text": "",
        },
    },
}
