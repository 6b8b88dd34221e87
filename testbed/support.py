"""Ways of running the product that tests and benchmarks use."""

import subprocess
import sys
import time
from pathlib import Path

from inspect_ai import eval as inspect_eval
from inspect_ai.log import list_eval_logs, read_eval_log
from inspect_ai.model import ChatMessageAssistant, ModelOutput, ModelUsage, get_model
from inspect_ai.tool import ToolCall

from openrca_inspect.cases.cases import read_cases
from openrca_inspect.scoring.answers import right_answer
from openrca_inspect.systems.description import select_systems
from testbed.forking import Forked

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent


def command(*words, check=True, **options):
    """Run `inspect` or `openrca` in a fork, or a program given by its path in a new process.

    Both streams are in `stdout`.
    """
    if words[0] in {"inspect", "openrca"}:
        running = start(*words)
    else:
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        running = subprocess.Popen(list(map(str, words)), **streams, **options)
    printed, _ = running.communicate(timeout=600)
    assert not check or running.returncode == 0, printed
    return subprocess.CompletedProcess(words, running.returncode, printed)


def start(*words):
    return Forked(list(map(str, words)))


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return result


def logs(folder="logs"):
    """The folder's logs, oldest first."""
    return [read_eval_log(info) for info in list_eval_logs(str(folder), descending=False)]


def cases_of(data_dir, systems=None):
    return [case for system in select_systems(systems) for case in read_cases(data_dir, system)]


def answer_key(data_dir, systems=None):
    questions = [case.question for case in cases_of(data_dir, systems)]
    return {question.instruction: right_answer(question.scoring_points) for question in questions}


def py(code):
    return "python", {"code": code}


def sh(line):
    return "bash", {"command": line}


def ls(path):
    return "list_directory", {"path": path}


def scripted(*steps):
    """A mock model. A step is a message, a call, a list of calls, an output or a function."""

    def reply(messages, tools, tool_choice, config):
        turn = sum(message.role == "assistant" for message in messages)
        step = steps[turn] if turn < len(steps) else "I have no answer."
        step = step(messages) if callable(step) else step
        if isinstance(step, str):
            step = ModelOutput.from_content("mock", step)
        elif not isinstance(step, ModelOutput):
            calls = step if isinstance(step, list) else [step]
            made = [ToolCall(f"{turn}-{n}", *call) for n, call in enumerate(calls)]
            step = ModelOutput.from_message(ChatMessageAssistant(content="", tool_calls=made))
        # Without usage, the mock downloads a tokenizer.
        step.usage = ModelUsage(input_tokens=100, output_tokens=10, total_tokens=110)
        return step

    return get_model("mockllm/model", custom_outputs=reply, memoize=False)


def run(task, model=None, **options):
    (log,) = inspect_eval(task, model=model or scripted(), display="none", **options)
    return read_eval_log(log.location)


def results(sample):
    """What each tool call returned to the model."""
    replies = (message for message in sample.messages if message.role == "tool")
    return [f"refused: {reply.error.message}" if reply.error else reply.text for reply in replies]


def score_of(sample):
    return sample.scores["openrca_score"]


def metrics_of(log):
    return {
        score.name: {metric.name: metric.value for metric in score.metrics.values()}
        for score in log.results.scores
    }


def containers_of(pid, service=""):
    """The containers, running or not, that an Inspect process started."""
    columns = '{{.ID}} {{.Label "com.docker.compose.service"}} {{.Label "openrca-inspect.owner"}}'
    listing = subprocess.check_output(["docker", "ps", "--all", "--format", columns], text=True)
    rows = (line.split() for line in listing.splitlines())
    return [row[0] for row in rows if row[-1] == str(pid) and row[1].startswith(service)]
