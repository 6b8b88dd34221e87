"""Runs every question of a data set through Docker from an empty cache, under injected faults.

    python -m benchmarks.soak DATASET

DATASET holds the query.csv and record.csv files. Telemetry is generated for their failures and
served by the tests' stand-in for the Hub. A scripted model ends with the right answer unless its
server keeps it from that, so any other outcome than the expected one is a fault of ours.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
from inspect_ai.log import list_eval_logs, read_eval_log, read_eval_log_sample_summaries

from openrca_inspect.synth import synthesize
from openrca_inspect.systems.description import select_systems
from testbed.hub_server import Hub
from testbed.model_server import NO_CHOICES, ModelServer, Said, question_of, refusal
from testbed.support import BIN, answer_key, containers_of, py, sh

HUB_FAULTS = ["drop", "stall", "corrupt", 429, 500, 503]
MISHAPS = [
    py("while True: pass"),
    py("hoard = [np.ones(10**7) for _ in range(200)]"),
    py("os.abort()"),
    py("exit()"),
    py("print('x' * 10**7)"),
    sh("for n in $(seq 450); do sleep 600 & done"),
    sh("cat /dev/zero > /tmp/full"),
]
LOOK = py("len(tables())")
PLOT = py("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()")
TOO_LONG = "This model's maximum context length is 8192 tokens. However, you requested 9000."
MAX_TURNS = 5
SECONDS_BETWEEN_KILLS = 45


def server_faults(answer: str) -> dict[str, tuple[list, str]]:
    """The replies with which a case ends, and the outcome that they should have."""
    draft = '{"root cause component": "a draft"}'
    return {
        "none": ([answer], "correct"),
        "overflow": ([refusal(TOO_LONG, code=400)], "context_overflow"),
        "empty": ([None, answer], "correct"),
        "only reasoning": ([Said(reasoning=draft), answer], "correct"),
        "call as text": (['<tool_call>{"name": "python"}</tool_call>', answer], "correct"),
        "draft": ([f"{draft}</think>{answer}"], "correct"),
        "cut-off reasoning": ([Said(f"<think>{answer}", cut_off=True)], "cut_off"),
        "cut-off answer": ([Said(answer[:30], cut_off=True)], "cut_off"),
        "no choices": ([answer], "correct"),
        "figure first": ([Said(calls=[PLOT, py("1")]), answer], "correct"),
        "calls when forced": ([py("1")] * (MAX_TURNS - 1) + [answer], "correct"),
    }


class Script:
    """It follows from the request, so a sample that is retried meets the same server."""

    def __init__(self, data: Path, random_source: random.Random) -> None:
        self._random, self._key = random_source, answer_key(data)
        faults = list(server_faults(""))
        self.fault = {
            question: random_source.choice(faults) if random_source.random() < 0.5 else "none"
            for question in self._key
        }
        self._sent_nothing = set()

    def expected(self, question: str) -> str:
        return server_faults("")[self.fault[question]][1]

    def __call__(self, request):
        question = question_of(request)
        turn = sum(message["role"] == "assistant" for message in request["messages"])
        if turn == 0:
            return self._random.choice(MISHAPS) if self._random.random() < 0.25 else py("1")
        if turn == 1:
            return LOOK
        if self.fault[question] == "no choices" and question not in self._sent_nothing:
            self._sent_nothing.add(question)
            return NO_CHOICES
        replies, _ = server_faults(self._key[question])[self.fault[question]]
        if "You used `python`" in str(request["messages"]):
            return replies[-1]
        return replies[min(turn - 2, len(replies) - 1)]


def watch(run: subprocess.Popen, random_source: random.Random) -> tuple[list[int], int]:
    """Kill a container now and then. Returns Inspect's memory by the second, and the kills."""
    memory, kills, process = [], 0, psutil.Process(run.pid)
    while run.poll() is None:
        memory.append(process.memory_info().rss)
        if len(memory) % SECONDS_BETWEEN_KILLS == 0 and (running := containers_of(run.pid)):
            kill = ["docker", "kill", random_source.choice(running)]
            kills += subprocess.run(kill, capture_output=True, check=False).returncode == 0
        time.sleep(1)
    return memory, kills


def main(dataset: Path, work: Path) -> None:
    random_source = random.Random(0)
    for system in select_systems():
        synthesize(
            work / "hub",
            system.name,
            record=dataset / system.name / "record.csv",
            size="tiny",
            realism="clean",
        )
    hub, model = Hub(work / "hub"), ModelServer()
    hub.page_size = 20
    for path in hub.tables():
        if random_source.random() < 0.25:
            hub.faults[path] = [random_source.choice(HUB_FAULTS)]
    model.script = Script(work / "hub", random_source)

    environment = os.environ | {
        "HF_ENDPOINT": hub.url,
        "HF_HUB_DOWNLOAD_TIMEOUT": "5",
        "OPENRCA_DATA_DIR": str(work / "cache"),
        "OWN_BASE_URL": model.url,
        "OWN_API_KEY": "scripted",
    }
    started = time.monotonic()
    with (work / "output.txt").open("wb") as output:
        run = subprocess.Popen(
            [
                *(BIN / "inspect", "eval-set", "openrca_inspect/openrca", "--display", "plain"),
                *("--model", "openai-api/own/scripted", "--log-dir", work / "logs"),
                *("--max-sandboxes", "8", "--retry-on-error=3"),
                *("-T", "telemetry=day", "-T", "memory=1g", "-T", "cell_timeout=20"),
                *("-T", "toolkit=true", "-T", f"max_turns={MAX_TURNS}"),
            ],
            env=environment,
            stdout=output,
            stderr=output,
        )
        memory, kills = watch(run, random_source)

    newest = list_eval_logs(str(work / "logs"))[0]
    samples = read_eval_log_sample_summaries(newest)
    scores = [sample.scores["openrca_score"] for sample in samples if sample.scores]
    fifth = len(memory) // 5
    report = {
        "status": read_eval_log(newest, header_only=True).status,
        "minutes": round((time.monotonic() - started) / 60, 1),
        "cases": len({sample.id for sample in samples}),
        "scored": len(scores),
        "not as expected": {
            sample.id: model.script.fault[sample.input]
            for sample in samples
            if not sample.scores
            or sample.scores["openrca_score"].metadata["outcome"]
            != model.script.expected(sample.input)
        },
        "outcomes": Counter(score.metadata["outcome"] for score in scores),
        "server faults": Counter(model.script.fault[sample.input] for sample in samples),
        "requests that a provider would refuse": len(model.invalid),
        "model events": sum((Counter(s.metadata["model_events"]) for s in scores), Counter()),
        "containers killed": kills,
        "sample retries": sum(sample.retries or 0 for sample in samples),
        "kernel events": sum((Counter(s.metadata["kernel_events"]) for s in scores), Counter()),
        "files": len(hub.downloads),
        "Hub faults": hub.injected.total(),
        "downloads beyond one per file and fault": sum(
            count - 1 - hub.injected[path] for path, count in hub.downloads.items()
        ),
        "containers left": len(containers_of(run.pid)),
        "Inspect's peak MB in each fifth of the run": [
            max(memory[n * fifth : (n + 1) * fifth]) // 10**6 for n in range(5)
        ],
        "MB of log, uncompressed": len(read_eval_log(newest).model_dump_json()) // 10**6,
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
