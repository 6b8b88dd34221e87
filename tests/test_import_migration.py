"""A folder that 0.2.0 imported, as the user may have left it."""

import json
import tarfile
from pathlib import Path

import pytest
import tomlkit

from tests.import_support import T, described, fields, imported, request_kpis, rows, saved

RELEASED = Path(__file__).parent / "released/0.2.0/stored.tar.xz"
DESCRIPTION = Path("out/system.toml")
LOGS = Path("out/telemetry/2026_03_02/log/logs.csv")


@pytest.fixture(autouse=True)
def old_folder():
    with tarfile.open(RELEASED) as archive:
        wanted = [one for one in archive if one.name.startswith(("incident", "exports"))]
        archive.extractall(members=wanted, filter="data")
    Path("incident").rename("out")


def with_inline_tables(document):
    tables = tomlkit.array()
    tables.extend(document.pop("tables").unwrap())
    document["tables"] = tables


def without_the_logs_role(document):
    del document["tables"][2]["entries"]


def without_the_spans(document):
    del document["tables"][1]


def with_a_hidden_level_and_own_words(document):
    del document["tables"][2]["columns"]["level"]
    document["tables"][2]["columns"]["text"] = "In French."
    document["tables"][2].add(tomlkit.comment("Ours."))


@pytest.mark.parametrize(
    "edit",
    [
        with_inline_tables,
        without_the_logs_role,
        without_the_spans,
        with_a_hidden_level_and_own_words,
    ],
)
def test_the_users_edits_stay(edit):
    document = tomlkit.parse(DESCRIPTION.read_text("utf-8"))
    edit(document)
    DESCRIPTION.write_text(tomlkit.dumps(document), encoding="utf-8")
    before = described()["tables"]
    for _ in range(2):
        imported(saved("next-day.log", {"ts": T + 86400, "service": "cart", "msg": "a", "n": 1}))
    after = described()["tables"]
    for old, new in zip(before, after, strict=True):
        assert new.keys() == old.keys()
        assert new["columns"].items() >= old["columns"].items()
    assert "fields" in after[-1]["columns"]
    assert ("level" in after[-1]["columns"]) == ("level" in before[-1]["columns"])
    assert fields() == [{}, {"n": 1}]
    assert rows("spans", "code") == [("",)] * 180
    assert "cart span_requests:rate" in request_kpis()


def test_its_files_again_complete_its_lines_and_double_none():
    at = "2026-03-02T14:00:00Z"
    served = {"time": at, "service": "cart", "msg": "served"}
    request = {"time": at, "request": "GET /", "status": 200}
    shipped = json.dumps({"log": "no", "kubernetes": {"pod_name": "pay-0"}})
    files = [
        *(saved(name, served | {"request_id": name}) for name in "ab"),
        saved("plain", served | {"time": T + 1}, "panic: nil map"),
        saved("web.json", request),
        saved("cells.csv", "time,message", f'{at},"{shipped.replace(chr(34), chr(34) * 2)}"'),
    ]
    # As 0.2.0 wrote them.
    texts = [json.dumps(request, separators=",:"), shipped]
    whole, cell = (text.replace('"', '""') for text in texts)
    old_rows = [f"{T}000,cart,,served", f'{T}000,web,,"{whole}"', f'{T}000,cells,,"{cell}"']
    saved(LOGS, "timestamp,component,level,text", *old_rows, f"{T + 1}000,cart,,served")
    imported(*files, into="fresh")
    columns = "timestamp", "component", "text", "fields"
    for _ in range(2):
        imported(*files)
        assert sorted(rows("logs", *columns)) == sorted(rows("logs", *columns, folder="fresh"))


def test_dockers_file_again_joins_its_stacks_and_doubles_none():
    stack = ["Traceback (most recent call last):", "  File a.py", "OSError: refused"]
    lines = ["2026-03-02 14:00:00 ERROR no", *stack, "2026-03-02 14:00:00 INFO up", *stack]
    records = [
        {"log": f"{line}\n", "stream": "stderr", "time": f"2026-03-02T14:00:00.00{at}Z"}
        for at, line in enumerate(lines)
    ]
    old_rows = [f"{T}00{at},cart,,{line}" for at, line in enumerate(lines)]
    of_another_file = f"{T + 9}000,cart,,{stack[1]}"
    saved(LOGS, "timestamp,component,level,text", *old_rows, of_another_file)
    imported(saved("cart.log", *records), into="fresh")
    for _ in range(2):
        imported("cart.log")
        assert rows("logs", "text") == [*rows("logs", "text", folder="fresh"), (stack[1],)]
