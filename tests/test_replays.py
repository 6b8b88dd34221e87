"""Telling the calls that Inspect's cache answered."""

from inspect_ai import task_with

from openrca_inspect import bank
from openrca_inspect.results.reading.log_files import finished_samples, read_header
from openrca_inspect.results.reading.replays import read_replay
from testbed.support import run, scripted
from tests.results_support import openrca, report_of, without_sandbox


def run_with_cache(generated, model, **options):
    task = bank(data_dir=str(generated), sandbox="local", telemetry="day")
    task = task_with(task, setup=without_sandbox(str(generated)))
    return run(task, model, cache=True, log_dir="logs", **options)


def replays(log):
    header = read_header(log.location)
    return [read_replay(header, sample) for sample in finished_samples(header)]


def test_a_replayed_sample_is_a_copy_that_used_what_the_first_one_did(
    generated, tmp_path, monkeypatch
):
    monkeypatch.setenv("INSPECT_CACHE_DIR", str(tmp_path / "cache"))
    model = scripted("No idea.")
    first = replays(run_with_cache(generated, model, limit=2))
    second = replays(run_with_cache(generated, model, limit=3))
    assert [(one.calls, one.is_copy) for one in first] == [(0, False)] * 2
    assert [one.is_copy for one in second] == [True, True, False]
    assert first[0].usage["mockllm/model"].total_tokens > 0
    assert [one.usage for one in second[:2]] == [one.usage for one in first]


def test_a_replay_is_no_new_attempt(generated, tmp_path, monkeypatch):
    monkeypatch.setenv("INSPECT_CACHE_DIR", str(tmp_path / "cache"))
    model = scripted("No idea.")
    run_with_cache(generated, model, limit=2, epochs=2)
    second = run_with_cache(generated, model, limit=2, epochs=3)
    price = "--price", "input=10000,output=0"

    made = report_of("logs", *price, "--bundle", "site")
    assert report_of("site/viewer/logs", *price)["runs"][0]["usage"] == made["runs"][0]["usage"]
    (row,) = made["runs"]
    assert (row["overall"]["attempts"], row["usage"]["total_cost_usd"]) == (6, 6)
    assert "replayed" not in {mark["code"] for mark in row["marks"]}
    assert made["notes"][0].endswith("cache and counted already: 4 samples.")
    chat = openrca("export", "logs", "--format", "chat", "-o", "-")
    assert len(chat.stdout.splitlines()) == 6

    # Without the first log, the replays are all there is of its attempts.
    (row,) = report_of(second.location, *price)["runs"]
    assert (row["overall"]["attempts"], row["usage"]["total_cost_usd"]) == (6, 6)


def test_a_checkpoint_that_got_another_s_answers_is_marked(generated, tmp_path, monkeypatch):
    monkeypatch.setenv("INSPECT_CACHE_DIR", str(tmp_path / "cache"))
    model = scripted("No idea.")
    for step in (1, 2):
        run_with_cache(generated, model, limit=2, metadata={"step": step})
    _, second = report_of("logs")["runs"]
    (mark,) = (mark for mark in second["marks"] if mark["code"] == "replayed")
    assert "replayed 2 answers of mockllm/model (step=1)" in mark["text"]
