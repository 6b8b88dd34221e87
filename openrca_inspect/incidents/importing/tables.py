"""The three tables that an import writes, as a description has them."""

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
        },
    },
    "logs": {
        "path": "log/logs.csv",
        "about": "One log entry per row.",
        **_TIME,
        "entries": {"component": "component", "text": "text"},
        "columns": {"timestamp": "", "component": "", "level": "", "text": ""},
    },
}
