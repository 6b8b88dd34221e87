"""Telling the calls that Inspect's cache answered."""

from inspect_ai import task_with

from openrca_inspect import bank
from openrca_inspect.results.reading.log_files import finished_samples, read_header
from openrca_inspect.results.reading.replays import read_replay
from tests.results_support import without_sandbox
from tests.support import run, scripted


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
