"""The same rows give the same diagnosis, to the last bit, in any order, batches or storage."""

import re
import tarfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from openrca_inspect.evidence import excerpts
from openrca_inspect.evidence.engine import examine
from openrca_inspect.evidence.logs import shapes_of
from openrca_inspect.evidence.plan import Plan
from openrca_inspect.runtime.tables.conversion import build_copies
from openrca_inspect.runtime.tables.copies import Copy
from openrca_inspect.runtime.tables.rows import TableReader
from openrca_inspect.systems.description import Description
from openrca_inspect.systems.own_system import systems_in

DAY = "2023_11_15"
NOON = int(datetime(2023, 11, 15, 12, tzinfo=UTC).timestamp())
PODS = ["web-0", "web-1", "cart-0", "pay-0"]
NODES = ["node-1", "node-2"]
ROLES = {
    "metrics": {
        "series": {
            "component": "host",
            "kpi": "kpi",
            "value": "value",
            "component_pattern": r"\.(.*)",
            "node_pattern": r"(.*)\.",
        }
    },
    "spans": {
        "spans": {
            "component": "host",
            "id": "id",
            "parent": "parent",
            "duration": "value",
            "callee": "callee",
            "status": "status",
        }
    },
    "logs": {"entries": {"component": "host", "text": "text"}},
}


def is_faulty(pod, second):
    return pod == "pay-0" and 600 <= second < 900


def metrics(rng):
    """Several readings a minute, whose sum rounds by their order, and pods seen on two nodes."""
    rows = []
    for pod in PODS:
        for second in range(-1800, 2100, 60):
            for node in NODES:
                for _ in range(2):
                    cpu = rng.normal(20, 1) + 60 * is_faulty(pod, second)
                    rows.append((second, f"{node}.{pod}", "cpu_percent", cpu))
    return pd.DataFrame(rows, columns=["time", "host", "kpi", "value"])


def spans(rng):
    """Some spans come twice, and the two differ in one cell."""
    rows = []
    for trace, second in enumerate(range(-1200, 2100, 10)):
        for depth, pod in enumerate([rng.choice(PODS[:2]), *PODS[2:]]):
            span = {
                "time": second,
                "host": pod,
                "id": f"{trace}-{depth}",
                "parent": f"{trace}-{depth - 1}",
                "operation": rng.choice(["get", "put"]),
                "callee": "db" if depth == 2 else "",
                "status": "ok",
                "value": 50 * (3 - depth) + rng.lognormal(1, 1),
            }
            rows.append(span)
            if rng.random() < 0.2:
                column = rng.choice(["host", "operation", "callee", "status"])
                rows.append(span | {column: rng.choice(PODS)})
    return pd.DataFrame(rows)


def logs(rng):
    """Lines that differ only in hexadecimal digits, yet are of different templates."""
    texts = ["Travel{} answered", "trace: {} done", "ERROR {} lost"]
    rows = []
    for pod in PODS:
        for second in range(-1200, 2100, 15):
            text = texts[2] if is_faulty(pod, second) else rng.choice(texts[:2])
            filling = rng.choice(["", "face", "2", f"{rng.integers(2**32):x}"])
            rows.append((second, pod, text.format(filling)))
    return pd.DataFrame(rows, columns=["time", "host", "text"])


def write(folder, tables):
    (folder / DAY).mkdir(parents=True)
    described = []
    for name, rows in tables.items():
        rows.assign(time=rows["time"] + NOON).to_csv(folder / DAY / f"{name}.csv", index=False)
        table = {"path": f"{name}.csv", "about": name, "time_column": "time", "time_unit": "s"}
        table["columns"] = dict.fromkeys(rows.columns, "")
        table["numbers"] = ["value"] if "value" in rows else []
        described.append(table | ROLES[name])
    description = Description(
        name="Shop",
        about="a shop",
        timezone="UTC",
        deployments=[],
        components={"pod": [*PODS, "db"], "node": NODES},
        reasons=[{"name": "CPU load", "levels": ["pod", "node"], "rises": ["cpu"]}],
        tables=described,
    )
    return Plan(description.model_dump(mode="json"), str(folder), None, NOON, NOON + 1800)


def with_columnar_copy(plan, folder):
    for day in Path(plan.telemetry).iterdir():
        for table in plan.description["tables"]:
            path = f"{day.name}/{table['path']}"
            copy = Copy(
                source=str(day / table["path"]),
                folder=str(folder),
                path=path,
                day=day.name,
                timezone=plan.description["timezone"],
                time_column=table["time_column"],
                numbers=table["numbers"],
            )
            build_copies([copy], print)
            assert copy.summary()
    return replace(plan, columnar=str(folder))


def results(plan):
    """All that the engine hands out. Mappings are listed, so that their order counts too."""
    diagnosis = examine(plan)
    telemetry = diagnosis.telemetry
    return {
        "suspects": diagnosis.suspects,
        "nodes": list(telemetry.node_of.items()),
        "calls": telemetry.calls,
        "templates": telemetry.templates,
        "series": [telemetry.series_of(name) for name in telemetry.components],
        "findings": [telemetry.findings_of(name) for name in telemetry.components],
        "excerpts": excerpts.take(plan, "balanced", "seed"),
    }


def differences(found, expected):
    return [name for name in expected if found[name] != expected[name]]


def shuffle_the_rows(plan, tables, rng, monkeypatch):
    shuffled = {name: rows.sample(frac=1, random_state=rng) for name, rows in tables.items()}
    return write(Path("shuffled"), shuffled)


def cut_into_batches(plan, tables, rng, monkeypatch):
    read = TableReader.read

    def read_in_pieces(*arguments):
        for rows in read(*arguments):
            first = 0
            while first < len(rows):
                size = int(rng.choice([1, 7, 200]))
                yield rows.slice(first, size)
                first += size

    monkeypatch.setattr(TableReader, "read", read_in_pieces)
    return plan


def read_the_columnar_copy(plan, tables, rng, monkeypatch):
    return with_columnar_copy(plan, Path("columnar").resolve())


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("change", [shuffle_the_rows, cut_into_batches, read_the_columnar_copy])
def test_no_result_depends_on_how_the_rows_arrive(tmp_path, monkeypatch, change, seed):
    rng = np.random.default_rng(seed)
    tables = {"metrics": metrics(rng), "spans": spans(rng), "logs": logs(rng)}
    # Out of time order, since the columnar copy is in it.
    tables = {name: rows.sample(frac=1, random_state=rng) for name, rows in tables.items()}
    plan = write(tmp_path / "telemetry", tables)
    expected = results(plan)
    assert all(expected.values())
    assert expected["suspects"][0].component == "pay-0"

    assert differences(results(change(plan, tables, rng, monkeypatch)), expected) == []


@given(st.lists(st.text("019afgZ -é", max_size=12), min_size=1, max_size=6))
@example(["a1", "", "b", "1", "é 2f."] * 500)
def test_a_lines_shape_does_not_depend_on_its_neighbours(lines):
    expected = [re.sub("[0-9a-f]*[0-9][0-9a-f]*", "0", line) for line in lines]
    assert shapes_of(pa.array(lines, pa.large_string())).to_pylist() == expected


@pytest.mark.reference
@pytest.mark.slow
def test_real_incidents_are_the_same_from_csv_and_from_the_columnar_copy(tmp_path, reference):
    with tarfile.open(reference / "incidents" / "trainticket.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    root, (system,) = systems_in(tmp_path / "trainticket", None)
    plan = Plan(system.description.model_dump(mode="json"), str(root / "telemetry"), None, 0, 0)
    copied = with_columnar_copy(plan, tmp_path / "columnar")
    onsets = pd.read_csv(root / "record.csv")["timestamp"].astype(int)

    for start in sorted(set(onsets // 1800 * 1800))[:3]:
        window = {"start": start, "end": start + 1800}
        from_csv = results(replace(plan, **window))
        assert from_csv["suspects"]
        assert differences(results(replace(copied, **window)), from_csv) == []
