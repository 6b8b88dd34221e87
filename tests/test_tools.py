"""The three tools and the prompt, as a model meets them in a run."""

import re
import shutil
from importlib.metadata import version

import psutil
import pytest

from openrca_inspect import bank
from openrca_inspect.runtime.protocol import Reply
from testbed.support import ls, py, results, run, score_of, scripted, sh, wait_for


@pytest.fixture(scope="module", params=["local", pytest.param("docker", marks=pytest.mark.docker)])
def samples(request, generated, tmp_path_factory):
    """Two samples of one run, of which the first lacks its day's traces."""
    folder = tmp_path_factory.mktemp("tools")
    data = shutil.copytree(generated, folder / "data")
    task = bank(data_dir=str(data), sandbox=request.param, cpus=1)
    first = task.dataset[0]
    other = next(case for case in task.dataset if case.metadata["day"] != first.metadata["day"])
    shutil.rmtree(data / "Bank/telemetry" / first.metadata["day"] / "trace")
    model = scripted(
        py("count = globals().get('count', 0) + 1"),
        py("'```', count"),
        [py("import time; time.sleep(0.3); order = 'a'"), py("order += 'b'"), py("order")],
        [sh("env"), py("print(os.getpid(), os.getppid())")],
        [ls("DATA_DIR/Bank"), ls("${DATA_DIR}"), ls("/etc")],
        [sh('rm -r "$PWD"'), sh('rm -r "$PWD"; exit 3')],
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", "sk-secret")
        task = bank(data_dir=str(data), sandbox=request.param, cpus=1)
        log = run(task, model, sample_id=[first.id, other.id], log_dir=str(folder / "logs"))
    assert log.status == "success", log.error
    return log.samples


def test_calls_run_in_order_and_samples_share_nothing(samples):
    for sample in samples:
        assert results(sample)[:5] == ["(no output)", "('```', 1)", *["(no output)"] * 2, "'ab'"]


def test_listings_refusals_and_events_reach_the_model_and_the_log(samples):
    inner, top, outside, _, failed = results(samples[0])[7:]
    assert re.search(r"/Bank:\ntelemetry/  [\d.]+ [kM]B$", inner)
    assert re.search(r":\nBank/  [\d.]+ [kM]B$", top)
    assert outside.startswith("refused: That path is outside the data folder")
    assert failed.startswith("[Exit code 3]\n[The working folder")
    assert score_of(samples[0]).metadata["kernel_events"] == {"folder_restored": 2}


def test_the_prompt_names_the_samples_own_libraries_and_tables(samples):
    without_traces, whole = (sample.messages[0].text for sample in samples)
    if samples[0].sandbox.type == "local":
        assert f", pandas {version('pandas')}, numpy {version('numpy')}, " in whole
    else:
        assert re.search(r"You have Python 3\.\d+\.\d+, pandas 3.*scipy 1.*scikit-learn 1", whole)
    assert ("trace_span" in whole, "no other tables" in whole) == (True, False)
    assert ("trace_span" in without_traces, "no other tables" in without_traces) == (False, True)
    assert "metric_container" in without_traces


def test_a_kernel_gets_no_api_key_and_ends_with_its_sample(samples):
    environment, pids = results(samples[0])[5:7]
    assert "DATA_DIR=" in environment
    assert "sk-secret" not in environment

    def has_ended(pid):
        try:
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    if samples[0].sandbox.type == "local":
        assert wait_for(lambda: all(map(has_ended, pids.split())))


def test_code_shows_as_code_in_the_viewer(samples):
    views = [event.view for event in samples[0].events if event.event == "tool"]
    assert [views[1].content, views[5].content] == [
        "````python\n{{code}}\n````\n",
        "```bash\n{{command}}\n```\n",
    ]


def test_a_reply_of_another_version_is_read_and_half_of_one_is_not():
    released = '{"text": "1", "images": [], "events": ["exit"], "refusal": "", "fault": ""}'
    assert Reply.decode(released) == Reply("1", events=["exit"])
    assert Reply.decode('{"text": "1", "added_later": 2}') == Reply("1")
    for broken in (released[:-1], "", "{}", "3"):
        with pytest.raises(ValueError, match=r"Expecting|This is no Reply"):
            Reply.decode(broken)
