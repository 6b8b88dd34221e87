"""One incident of a user's own, in a folder that is named after its answer."""

import shutil
import tomllib
from pathlib import Path

import pytest
import tomlkit

from openrca_inspect import custom, detector
from openrca_inspect.data.source import DATASET, REVISION, open_source
from testbed.support import py, results, run, score_of, scripted, sh
from tests.results_support import openrca, read_csv

FOLDER = Path("cart-slow-responses-1412")
DAY = FOLDER / "telemetry/2024_11_02"
MIDNIGHT, ONSET = 1730505600, 14 * 60 + 12
RECORD = "component,reason,datetime\ncart,slow responses,2024-11-02 14:12:00\n"


def metrics():
    rows = ["timestamp,service,kpi,value"]
    for minute in range(12 * 60, 15 * 60):
        for service in ("cart", "pay", "web"):
            is_slow = service == "cart" and ONSET <= minute < ONSET + 6
            latency = 20 + minute % 3 + 900 * is_slow
            rows.append(f"{MIDNIGHT + 60 * minute},{service},latency,{latency}")
    return "\n".join(rows) + "\n"


def draft(record=RECORD):
    (DAY / "metric").mkdir(parents=True)
    (DAY / "metric/kpis.csv").write_text(metrics(), encoding="utf-8")
    (FOLDER / "record.csv").write_text(record, encoding="utf-8")
    return openrca("queries", FOLDER, "--draft", "--timezone", "UTC").output


def imported(record=RECORD):
    FOLDER.mkdir()
    (FOLDER / "record.csv").write_text(record, encoding="utf-8")
    Path("kpis.csv").write_text(metrics(), encoding="utf-8")
    openrca("import", FOLDER, "kpis.csv", "--timezone", "UTC")


def edit_description(old, new):
    path = FOLDER / "system.toml"
    assert old in path.read_text("utf-8")
    path.write_text(path.read_text("utf-8").replace(old, new, 1), encoding="utf-8")


def keep_only_reasons(*names):
    path = FOLDER / "system.toml"
    document = tomlkit.parse(path.read_text("utf-8"))
    for place, reason in reversed(list(enumerate(document["reasons"]))):
        if reason["name"] not in names:
            del document["reasons"][place]
    path.write_text(tomlkit.dumps(document), encoding="utf-8")


def asked(*words):
    openrca("queries", FOLDER, "--force", *words)
    return [row["task_index"] for row in read_csv(FOLDER / "query.csv")]


def everything_seen(**arguments):
    """The model's requests in full, after it has looked at all that a sandbox shows."""
    steps = [
        sh("env; hostname; pwd; ls -lR $DATA_DIR; cat /proc/self/mountinfo /proc/1/cmdline"),
        sh("grep -Raoh 'slow-responses' $DATA_DIR $COLUMNAR_DIR"),
        py("import glob; print(len(glob.glob(f'{DATA_DIR}/*/telemetry/*/metric/*.csv')))"),
    ]
    (sample,) = run(custom(data_dir=str(FOLDER), **arguments), scripted(*steps)).samples
    assert results(sample)[-1] == "1"
    tools = [event.tools for event in sample.events if event.event == "model"]
    said = [message.text for message in sample.messages if message.role != "assistant"]
    return "\n".join([*said, str(tools)])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "arguments"),
    [
        (draft, {"sandbox": "local"}),
        (imported, {"sandbox": "local", "disguise": 1}),
        pytest.param(imported, {}, marks=pytest.mark.docker),
        pytest.param(draft, {"toolkit": True}, marks=pytest.mark.docker),
    ],
)
def test_the_model_sees_no_name_that_the_description_does_not_give(make, arguments):
    make()
    (DAY / "postmortem.txt").write_text("See the wiki.", encoding="utf-8")
    (FOLDER / "telemetry/postmortem").mkdir()
    seen = everything_seen(**arguments)
    assert "/system/telemetry/" in seen
    for name in ("slow-responses", "postmortem"):
        assert name not in seen


@pytest.mark.slow
def test_a_disguise_and_the_toolkit_cover_fields_stacks_and_events():
    imported()
    line = '{"time": "2024-11-02T14:12:05Z", "service": "web", "msg": "no", "peer": "cart"}'
    Path("web.log").write_text(f"{line}\npanic: no\n\tcart.go:1\n", encoding="utf-8")
    deploy = "time,service,version,message\n2024-11-02T14:11:20Z,cart,2.0,deployed cart 2.0\n"
    Path("deploys.csv").write_text(deploy, encoding="utf-8")
    openrca("import", FOLDER, "web.log", "deploys.csv")
    code = "print(load('logs').to_csv(), load('events').to_csv())"
    task = custom(data_dir=str(FOLDER), sandbox="local", disguise=1, toolkit=True)
    (sample,) = run(task, scripted(py(code))).samples
    (seen,) = results(sample)
    for words in ('""peer""', "panic: no", ".go:1", "deployed"):
        assert words in seen
    assert "cart" not in seen
    assert "2024-11-02" not in seen
    assert "event/events.csv" in sample.messages[0].text


def linked_files():
    task = custom(data_dir=str(FOLDER), sandbox="local")
    assert task.dataset[0].id == "system-000"
    links = open_source(FOLDER.resolve(), [], DATASET, REVISION).derived_folder("linked")
    assert links.stat().st_mode & 0o077 == 0
    return {path.name: path for path in links.rglob("*") if path.is_file()}


@pytest.mark.parametrize("can_link", [True, False])
def test_the_sandbox_s_files_follow_the_user_s(monkeypatch, caplog, can_link):
    def refuse(*arguments):
        raise OSError(18, "Invalid cross-device link")

    draft()
    if not can_link:
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    table, runbook = DAY / "metric/kpis.csv", FOLDER / "telemetry/runbook.md"
    runbook.write_text("Restart it.", encoding="utf-8")
    (link,) = linked_files().values()
    assert link.samefile(table) == can_link
    assert "will not see telemetry/runbook.md" in caplog.text

    edit_description("timezone =", 'notes = ["Read runbook.md."]\ntimezone =')
    table.unlink()
    table.write_text(metrics().replace("latency", "wait"), encoding="utf-8")
    assert linked_files().keys() == {"kpis.csv", "runbook.md"}
    assert link.read_bytes() == table.read_bytes()
    runbook.unlink()
    assert linked_files().keys() == {"kpis.csv"}


@pytest.mark.slow
def test_the_detector_reads_the_linked_files():
    imported()
    log = run(custom(data_dir=str(FOLDER), sandbox="local"), solver=detector())
    assert score_of(log.samples[0]).value["strict"] == 1


def test_an_older_draft_that_is_named_after_the_answer_is_pointed_out(caplog):
    assert "is an answer, and the model reads it" not in draft()
    edit_description('folder = "system"', "")
    custom(data_dir=str(FOLDER), sandbox="local")
    assert "names the component 'cart', which is an answer" in caplog.text
    assert "names the reason 'slow responses', which is an answer" in caplog.text


def test_the_only_reason_is_not_asked_until_there_are_others():
    draft()
    assert len(asked("--all")) == 7
    keep_only_reasons("slow responses")
    assert "the reason is not asked" in openrca("queries", FOLDER, "--force").output
    without_reason = {"task_1", "task_3", "task_5"}
    assert {asked("--seed", seed)[0] for seed in range(12)} == without_reason
    assert set(asked("--all")) == without_reason
    (FOLDER / "query.csv").unlink()
    assert "reason" not in custom(data_dir=str(FOLDER), sandbox="local").dataset[0].target

    edit_description(
        "[[reasons]]", '[[reasons]]\nname = "crash"\nlevels = ["component"]\n[[reasons]]'
    )
    assert len(asked("--all")) == 7


def test_candidates_that_are_all_one_half_hour_s_answers_are_not_asked():
    draft()
    more = "pay,crash,2024-11-02 14:20:00\nweb,crash,2024-11-02 14:25:00\n"
    (FOLDER / "record.csv").write_text(RECORD + more, encoding="utf-8")
    asked("--draft", "--timezone=UTC")
    keep_only_reasons("slow responses", "crash")
    assert asked() == ["task_1"] * 3


def test_a_question_that_the_user_chose_is_asked_with_a_warning(caplog):
    draft()
    keep_only_reasons("slow responses")
    Path("tasks.csv").write_text("task_index\ntask_2\n", encoding="utf-8")
    assert asked("--tasks-from", "tasks.csv") == ["task_2"]
    assert len(custom(data_dir=str(FOLDER), sandbox="local").dataset) == 1
    assert "ask for what the candidates give away" in caplog.text


@pytest.mark.parametrize(
    ("recorded", "left_out"),
    [
        ("slow responses", set()),
        ("certificate expired", set()),
        ("High CPU Usage", {"high CPU usage"}),
        ("memory leak", {"high memory usage"}),
        ("disk read stress", {"high disk I/O"}),
    ],
)
def test_both_drafts_hide_a_recorded_reason_among_the_same_others(recorded, left_out):
    def reasons_of(make, reason):
        make(RECORD.replace("slow responses", reason))
        assert len(asked("--all")) == 7
        description = tomllib.loads((FOLDER / "system.toml").read_text("utf-8"))
        shutil.rmtree(FOLDER)
        for offered in description["reasons"]:
            assert offered.pop("levels") == list(description["components"])
        return description["reasons"]

    common = {reason["name"] for reason in reasons_of(draft, "disk full")}
    reasons = reasons_of(draft, recorded)
    assert reasons == reasons_of(imported, recorded)
    names = [reason["name"] for reason in reasons]
    assert names == sorted(common - left_out | {recorded}, key=str.casefold)
    assert len(names) >= 10
