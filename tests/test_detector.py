"""The `detector` solver in a run. test_evidence.py tests the engine."""

import shutil

import pytest
from inspect_ai.log import resolve_sample_attachments

from openrca_inspect import bank, detector, openrca
from openrca_inspect.backends.image import engine_folder
from openrca_inspect.evidence import remote
from openrca_inspect.runtime.protocol import EngineCall
from testbed.support import cases_of, command, logs, metrics_of, run, score_of
from tests.kernels import in_container


def first_case(data, **arguments):
    task = bank(data_dir=str(data), sandbox="local", num_examples=1, **arguments)
    return run(task, solver=detector()).samples[0]


def evidence_of(sample):
    return resolve_sample_attachments(sample, "full").messages[-2].text


def images_of(sample):
    messages = resolve_sample_attachments(sample, "full").messages
    return [part for each in messages for part in each.content_list if part.type == "image"]


@pytest.mark.reference
@pytest.mark.parametrize("toolkit", [False, True], ids=["csv", "toolkit"])
def test_the_real_case_gets_its_time_component_and_reason(reference, toolkit):
    task = bank(data_dir=str(reference / "dataset"), sandbox="local", toolkit=toolkit)
    (sample,) = run(task, solver=detector(), sample_id="bank-046", log_images=True).samples
    assert score_of(sample).answer == "2021-03-04 13:46:00 | MG02 | high JVM CPU load"
    assert score_of(sample).value["strict"] == 1
    assert "JVM_CPULoad" in evidence_of(sample)
    assert "trace/trace_span.csv. It has no file" in evidence_of(sample)
    assert len(images_of(sample)) == toolkit


def test_the_toolkit_changes_neither_the_answer_nor_the_evidence(data):
    for path in data.glob("Bank/telemetry/*/*/*.csv"):
        first_row = path.read_bytes().splitlines()[1]
        with path.open("ab") as file:
            file.write(first_row + b",extra\n" + first_row.rpartition(b",")[0] + b",\xff\n")

    def outcomes(**arguments):
        task = openrca(data_dir=str(data), sandbox="local", **arguments)
        ids = ["bank-000", "telecom-001", "market-1-002"]
        return {
            sample.id: (
                score_of(sample).answer,
                [line for line in evidence_of(sample).splitlines() if "In 202" not in line],
            )
            for sample in run(task, solver=detector(), sample_id=ids).samples
        }

    from_csv = outcomes()
    assert all(any(" 1. " in line for line in lines) for _, lines in from_csv.values())
    assert outcomes(toolkit=True, plots=False) == from_csv


@pytest.mark.parametrize("arguments", [{"telemetry": "none"}, {"toolkit": True}], ids=str)
def test_without_tables_it_guesses_and_says_so(data, arguments):
    for folder in data.glob("Bank/telemetry/*/*"):
        if folder.name != "log":
            shutil.rmtree(folder)
    for path in data.glob("Bank/telemetry/*/log/*.csv"):
        path.write_bytes(path.read_bytes().splitlines(keepends=True)[0])
    sample, failures = first_case(data, **arguments), cases_of(data, "bank")[0].question.failures
    assert score_of(sample).metadata["outcome"] == "wrong"
    assert f"Guessed for lack of evidence: {failures} of {failures}." in sample.output.completion


def test_a_failure_of_the_analysis_is_an_error_and_no_guess(data):
    for path in data.glob("Bank/telemetry/*/metric/metric_container.csv"):
        path.write_bytes(path.read_bytes().replace(b"kpi_name", b"kpi", 1))
    sample = first_case(data)
    assert "The evidence engine failed" in sample.error.message
    assert "metric_container.csv" in sample.error.message
    assert "kpi_name" in sample.error.message
    assert not sample.scores


@pytest.mark.slow
def test_the_demo_prints_marked_scores_and_how_to_view_them():
    printed = command("openrca", "demo").stdout
    (log,) = logs("openrca-demo/logs")
    accuracy = metrics_of(log)["strict"]["accuracy"]
    assert accuracy >= 0.8
    assert f"{accuracy:.1%}" in printed
    assert "GENERATED DATA" in printed
    assert "view --log-dir openrca-demo/logs" in printed
    assert all(" 1. " in evidence_of(sample) for sample in log.samples)


LOOK_FOR_THE_ENGINE = """
import importlib.util, subprocess
print(importlib.util.find_spec("openrca_inspect.evidence"))
print(subprocess.run(
    "ls /opt/openrca/unlisted; chmod a+r /opt/openrca/unlisted;"
    "find / -path /proc -prune -o -name weights.json -print -o -name 'lapses*' -print 2>/dev/null;"
    "env; cat /proc/mounts /opt/openrca/openrca_inspect/code-id;"
    "grep -rhsE '[0-9a-f]{16}' /opt/openrca --include '*.py'",
    shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
).stdout)
"""


@pytest.mark.docker
def test_the_image_runs_the_engine_and_hides_it_from_a_models_code(generated):
    task = bank(data_dir=str(generated), num_examples=1, memory="1g")
    assert score_of(run(task, solver=detector()).samples[0]).value["strict"] == 1
    with in_container(generated) as kernel:
        seen = kernel.py(LOOK_FOR_THE_ENGINE)
        assert "weights.json" in kernel.sh(f"ls {engine_folder()}/evidence")
        # The model's code can reach the kernel's socket, but cannot name the engine's folder.
        guess = EngineCall("/opt/openrca/unlisted", f"{remote.__name__}:answer", "Bank", {}, {})
        assert kernel.call("engine", guess.encode()).exception == "ModuleNotFoundError"
    assert seen.startswith("None\n")
    assert "cannot open directory '/opt/openrca/unlisted': Permission denied" in seen
    assert "Read-only file system" in seen
    assert "weights.json" not in seen
    assert "lapses" not in seen
    assert engine_folder().rpartition("/")[2] not in seen
