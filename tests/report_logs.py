"""A real log for tests of the report, and ways of saving it as other runs."""

import pytest
from inspect_ai import task_with
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import ModelOutput

from openrca_inspect import bank
from testbed.support import answer_key, run, scripted
from tests.results_support import without_sandbox

ODD_TEXT = '=SUM(1)\r, "é"\r\n\0 \u2028'


@pytest.fixture(scope="module")
def original(generated, tmp_path_factory):
    """A real run of four cases. The second epoch holds each way of losing one."""
    key, asked = answer_key(generated, "Bank"), []
    order = list(key)

    def reply(messages):
        question = messages[-1].text
        asked.append(question)
        right, row = key[question], order.index(question)
        if asked.count(question) == 1:
            return f"{ODD_TEXT}{right}\n " if row < 3 else right.replace('": "', '": "x')
        if row == 3:
            raise RuntimeError("The provider is down.")
        overflow = ModelOutput.from_content("mock", right, stop_reason="model_length")
        return [right, right.replace('"', "'"), overflow][row]

    task = bank(data_dir=str(generated), sandbox="local", telemetry="day")
    return run(
        task_with(task, setup=without_sandbox(str(generated))),
        scripted(reply),
        epochs=2,
        max_samples=1,
        fail_on_error=False,
        log_dir=str(tmp_path_factory.mktemp("logs")),
    )


@pytest.fixture
def log(original):
    return read_eval_log(original.location)


def save(log, name, *, anew=True):
    """Write the log, as that of another run unless `anew` is false."""
    if anew:
        log.eval.task_id = name
        for sample in log.samples:
            sample.uuid = f"{name}-{sample.id}-{sample.epoch}"
    write_eval_log(log, f"logs/{name}.eval")


def recorded(log):
    return log.eval.metadata["openrca"]


def marks(run):
    """Without the two that come of the shared log's own set-up."""
    return {mark["code"] for mark in run["marks"]} - {"no_isolation", "prompt_overflow"}
