"""Small exports in each format, and running `openrca import` on them."""

import csv
import json
import re
import tomllib
from pathlib import Path

from click.testing import CliRunner

from openrca_inspect.cli.importing import import_

T = 1_772_460_000
"""2026-03-02 14:00 UTC."""
NANO = 10**9
_DERIVED = re.compile(" (log|span)_request")


def imported(*words, code=0, into="out"):
    done = CliRunner().invoke(import_, [into, *map(str, words)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output


def saved(name, *documents):
    lines = (one if isinstance(one, str) else json.dumps(one) for one in documents)
    Path(name).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return name


def rows(table, *columns, folder="out"):
    found = []
    for path in sorted(Path(folder).glob(f"telemetry/*/*/{table}.csv")):
        with path.open(encoding="utf-8", newline="") as file:
            found += [tuple(row[name] for name in columns) for row in csv.DictReader(file)]
    return found


def fields(folder="out"):
    return [json.loads(cell or "{}") for (cell,) in rows("logs", "fields", folder=folder)]


def metrics(folder="out"):
    """By component and KPI, each value by its second after `T`. Only those that were exported."""
    return {key: series for key, series in _series(folder).items() if not _DERIVED.search(key)}


def request_kpis(folder="out"):
    """The same for those that logs and spans gave."""
    return {key: series for key, series in _series(folder).items() if _DERIVED.search(key)}


def _series(folder):
    found = {}
    for *key, time, value in rows(
        "metrics", "component", "kpi", "timestamp", "value", folder=folder
    ):
        series = found.setdefault(" ".join(key), {})
        assert int(time) / 1000 - T not in series
        series[int(time) / 1000 - T] = round(float(value), 9)
    return found


def described(folder="out"):
    return tomllib.loads(Path(folder, "system.toml").read_text("utf-8"))


def snapshot(folder="out"):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def matrix(*series, start=0):
    """Each series is its labels and its values, 10 s apart."""
    result = [
        {"metric": labels, "values": [[T + start + 10 * n, str(v)] for n, v in enumerate(values)]}
        for labels, values in series
    ]
    return {"status": "success", "data": {"resultType": "matrix", "result": result}}


def events(folder="out"):
    """Each with its second after `T`."""
    found = rows("events", "timestamp", "component", "kind", "text", folder=folder)
    return [(int(time) / 1000 - T, *rest) for time, *rest in found]


def attributes(**values):
    return [
        {"key": key.replace("__", "."), "value": {"stringValue": str(value)}}
        for key, value in values.items()
    ]


def otlp(signal, items, **resource):
    labels = {key.replace("_", "."): text for key, text in resource.items()}
    attributes = [{"key": key, "value": {"stringValue": text}} for key, text in labels.items()]
    scope = {"logRecords" if signal == "Logs" else signal.lower(): items}
    group = {"resource": {"attributes": attributes}, f"scope{signal}": [scope]}
    return {f"resource{signal}": [group]}


def span(span_id, parent="", second=0, **more):
    start = (T + second) * NANO
    times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(start + 2_500_000)}
    return {"traceId": "AB" * 16, "spanId": span_id, "parentSpanId": parent, **times, **more}
