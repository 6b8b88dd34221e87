"""Times `openrca report --html` on a sweep, on ten times the logs and on ten times the cases.

    python -m benchmarks.report

The sweep is 5 models, 3 epochs and 335 generated cases, with 30 turns in each transcript. One
sample is run for real, and its transcript is copied into the rest with simulated answers. The
cases are scaled with one model and one epoch. Ratios leave out the time of a one-sample report,
since starting up would flatter them.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
import zipfile
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

from inspect_ai import eval as run_eval
from inspect_ai.log import EvalLog, read_eval_log, write_eval_log
from inspect_ai.model import ModelOutput, ModelUsage, get_model

from openrca_inspect import openrca
from openrca_inspect.cases.cases import read_cases
from openrca_inspect.cases.questions import query_text, record_text
from openrca_inspect.synth import synthesize
from openrca_inspect.synth.day import seeded
from openrca_inspect.synth.failures import draw_failures
from openrca_inspect.synth.realism import CLEAN
from openrca_inspect.synth.site import Site
from openrca_inspect.systems.description import all_systems
from testbed.simulated_answers import scored, simulated_answer

CASES = {"Bank": 136, "Telecom": 51, "Market/cloudbed-1": 70, "Market/cloudbed-2": 78}
SKILLS = (0.52, 0.42, 0.39, 0.25, 0.12)
EPOCHS, TURNS, SCALE = 3, 30, 10
CELL = "import random; print(*(random.random() for _ in range(100)))"


def investigate(messages, tools, tool_choice, config) -> ModelOutput:
    output = ModelOutput.for_tool_call("mock", "python", {"code": CELL})
    if tool_choice == "none":
        output = ModelOutput.from_content("mock", "{}")
    output.usage = ModelUsage(input_tokens=9000, output_tokens=200, total_tokens=9200)
    return output


def real_log(folder: Path) -> EvalLog:
    (log,) = run_eval(
        "openrca_inspect/openrca",
        task_args={"data_dir": str(folder / "data"), "sandbox": "local", "max_turns": TURNS},
        model=get_model("mockllm/model", custom_outputs=investigate),
        limit=1,
        log_dir=str(folder / "template"),
        display="none",
        log_level="error",
    )
    return read_eval_log(log.location)


def write_cases(data: Path, scale: int) -> None:
    """The telemetry is of other, fewer cases. A report reads none, and it would take gigabytes."""
    days = [f"{date(2021, 1, 1) + timedelta(day):%Y_%m_%d}" for day in range(4 * scale)]
    synthesize(data, cases=len(days), days=days, size="tiny", realism="clean")
    for system in all_systems():
        count = CASES[system.name] * scale
        failures = draw_failures(Site(system, CLEAN), days, count, seeded(system.name))
        (data / system.name / "record.csv").write_text(record_text(failures), encoding="utf-8")
        (data / system.name / "query.csv").write_text(query_text(failures), encoding="utf-8")


def write_sweep(folder: Path, skills: Sequence[float], epochs: int, scale: int = 1) -> None:
    data = folder / "data"
    write_cases(data, scale)
    cases = [case for system in all_systems() for case in read_cases(data, system)]
    dataset = openrca(data_dir=str(data), sandbox="local").dataset
    log = real_log(folder)
    (template,) = log.samples
    log.eval.config.epochs, log.eval.dataset.sample_ids = epochs, [case.id for case in cases]
    for number, skill in enumerate(skills):
        chance = random.Random(number)
        log.eval.model, log.eval.task_id = f"simulated/model-{'abcde'[number]}", f"task{number}"
        log.samples = []
        for case, given in zip(cases, dataset, strict=True):
            for epoch in range(1, epochs + 1):
                own = given.model_dump(include={"id", "input", "target", "metadata"})
                sample = template.model_copy(update={**own, "epoch": epoch, "uuid": None})
                log.samples.append(scored(sample, case, simulated_answer(case, skill, chance)))
        write_eval_log(log, folder / "logs" / f"{number}.eval")


def multiply(folder: Path) -> None:
    """Copies of each log under other models' names."""
    (folder / "more").mkdir()
    for path in sorted((folder / "logs").glob("*.eval")):
        header = read_eval_log(path, header_only=True)
        model = header.eval.model
        for copy in range(SCALE):
            target = folder / "more" / f"{copy}-{path.name}"
            target.write_bytes(path.read_bytes())
            header.eval.model, header.eval.task_id = f"{model}-{copy}", uuid.uuid4().hex
            write_eval_log(header, target, header_only=True)


def measure(title: str, logs: Path, *flags: str, writes: str = "--html") -> float:
    output = logs.with_suffix(f".{writes.strip('-')}")
    command = [Path(sys.executable).with_name("openrca"), "report", logs, *flags, writes, output]
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    assert status == 0
    files = list(logs.glob("*.eval"))
    unpacked = sum(
        member.file_size for path in files for member in zipfile.ZipFile(path).infolist()
    )
    peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    processor = used.ru_utime + used.ru_stime
    print(
        f"{title}, {unpacked / 1e9:.1f} GB unpacked: {seconds:.1f} s "
        f"({processor:.1f} s of CPU), {peak / 1e6:.0f} MB"
    )
    return processor


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dir", type=Path, help="Keep the logs here, and use them next time.")
    parser.add_argument("--write-only", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.dir or Path(scratch)).absolute()
        if arguments.write_only:
            write_sweep(folder / "few", SKILLS[:1], epochs=1)
            write_sweep(folder / "many", SKILLS[:1], epochs=1, scale=SCALE)
            write_sweep(folder, SKILLS, EPOCHS)
            multiply(folder)
            return
        if not (folder / "more").exists():
            # In a process of its own, since a child's peak memory starts at its parent's.
            subprocess.run([sys.executable, __file__, "--dir", folder, "--write-only"], check=True)
        fixed = measure("One sample", folder / "template")
        for what, small, large, *flags in (
            ("cases", "few/logs", "many/logs"),
            ("cases, without transcripts", "few/logs", "many/logs", "--no-transcripts"),
            ("logs, without transcripts", "logs", "more", "--no-transcripts"),
        ):
            few = measure(f"Few {what}", folder / small, *flags) - fixed
            many = measure(f"Many {what}", folder / large, *flags) - fixed
            print(f"{SCALE} times the {what}: {many / few:.1f} times the CPU")
        measure("A bundle of 335 samples", folder / "few" / "logs", writes="--bundle")


if __name__ == "__main__":
    main()
