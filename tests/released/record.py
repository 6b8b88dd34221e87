"""Writes VERSION/interface.json and VERSION/stored.tar.xz, with the code of a release:

    RELEASE/.venv/bin/python tests/released/record.py EMPTY_FOLDER [--docker]

It fits the newest release. An older one was recorded by this script as it then stood.

All data is generated. What the release wrote is changed in two ways: paths of the recording machine
become stand-ins such as /released, and the logs' zip is not compressed.
"""

import io
import json
import os
import re
import subprocess
import sys
import tarfile
import zipfile
from importlib.metadata import version
from pathlib import Path

import inspect_ai.log  # noqa: F401 - it teaches zipfile the compression of logs
from interface import describe_commands, describe_name

import openrca_inspect
from openrca_inspect.cli import main
from tests.hub_server import Hub
from tests.import_support import matrix, otlp, saved, span
from tests.model_server import ModelServer, question_of, results_of
from tests.support import answer_key

OUTPUT = Path(__file__).resolve().parent / version("openrca-inspect")
WORK = Path(sys.argv[1]).resolve()
RELEASE = Path(openrca_inspect.__file__).parent.parent
PLACES = {os.environ["PATH"]: "/bin", WORK: "/released", RELEASE: "/package"}
PLACES |= {sys.base_prefix: "/python", Path.home(): "/user"}
KEPT = ("generated", "cache", "shop", "exports", "incident", "runs", "written")
KEPT += ("home/openrca-inspect/sandboxes",)
# What the user docs show, beside the package's own `__all__`.
DOCUMENTED = (
    "synth.synthesize",
    "training.Environment.__init__",
    "training.Environment.episode",
    "training.Environment.grade",
    "training.Environment.metadata",
    "training.Environment.opening",
    "training.Environment.warm_up",
    "training.Episode.call",
    "training.Episode.grade",
    "training.Episode.step",
    "training.MissingTelemetry",
    "training.SandboxFault",
    "training.openrca_reward",
    "training.trl.EnvironmentFactory.__init__",
    "training.trl.EnvironmentFactory.dataset",
    "training.trl.openrca_score",
)


def run(line, output=None):
    words = line.split()
    words[0] = str(Path(sys.executable).with_name(words[0]))
    printed = subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout
    if output:
        Path(output).write_text(printed, encoding="utf-8")


def record_interface():
    names = [f"openrca_inspect.{name}" for name in (*openrca_inspect.__all__, *DOCUMENTED)]
    interface = {"names": {name: describe_name(name) for name in names}}
    interface["commands"] = describe_commands(main)
    lines = json.dumps(interface, indent=1)
    one_line_a_parameter = re.sub(r"\n {4,}|\n {3}(?=[}\]])", " ", lines)
    (OUTPUT / "interface.json").write_text(one_line_a_parameter + "\n", encoding="utf-8")


def record_data():
    run("openrca synth generated --systems Telecom --cases 3 --size tiny")
    hub = Hub(WORK / "generated")
    os.environ["HF_ENDPOINT"] = hub.url
    run("openrca pull --data-dir cache --systems Telecom --toolkit")
    run("openrca pull --data-dir cache --systems Telecom --toolkit --disguise 7")
    run("openrca k8s job registry.example/openrca --systems Telecom --toolkit", "written/job.yaml")
    page = (RELEASE / "docs/custom.md").read_text(encoding="utf-8")
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL))
    exec(blocks["python"], {})
    Path("shop/record.csv").write_text(blocks["csv"], encoding="utf-8")
    Path("shop/system.toml").write_text(blocks["toml"], encoding="utf-8")
    run("openrca queries shop")


def record_import():
    """An hour and a half of three services. `cart` burns CPU from 14:12 to 14:18."""
    Path("exports").mkdir()
    seconds = range(-3600, 1800, 10)
    series = []
    spans = []
    for service in ("web", "cart", "pay"):
        labels = {"service": service, "pod": f"{service}-0", "node": "node-1"}
        busy = [service == "cart" and 720 <= second < 1080 for second in seconds]
        cpu = [20 + step % 3 + 70 * is_busy for step, is_busy in enumerate(busy)]
        series.append(({"__name__": "cpu_percent", **labels}, cpu))
        series.append(({"__name__": "requests_total", **labels}, range(0, 5 * len(seconds), 5)))
    for number, second in enumerate(seconds[::6]):
        trace = {"traceId": f"{number + 1:032x}", "name": "GET /cart"}
        outer = span(f"{2 * number + 1:016x}", second=second, **trace)
        inner = span(f"{2 * number + 2:016x}", outer["spanId"], second, **trace)
        spans.append(otlp("Spans", [outer], service_name="web"))
        spans.append(otlp("Spans", [inner], service_name="cart"))
    entry = {"time": "2026-03-02T14:12:30Z", "service": "cart", "level": "warn", "msg": "Busy"}
    saved("exports/metrics.json", matrix(*series, start=seconds[0]))
    saved("exports/spans.jsonl", *spans)
    saved("exports/logs.jsonl", entry)
    run("openrca import incident exports")
    window = "--start 2026-03-02T14:00 --end 14:30"
    run(f"openrca diagnose incident {window} --format json", "written/diagnosis.json")
    with Path("incident/system.toml").open("a", encoding="utf-8") as description:
        description.write("\n# A remark of the user's.\n")
    first = json.loads(Path("written/diagnosis.json").read_bytes())["suspects"][0]
    failure = f"{first['component']},{first['reason']},2026-03-02 14:12:00"
    saved("incident/record.csv", "component,reason,datetime", failure)


def record_runs():
    server, key = ModelServer(), answer_key(WORK / "generated", "Telecom")
    os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="sk-scripted")
    first, second, third = key

    def evaluate(name, arguments, answers):
        def script(request):
            called = results_of(request)
            return answers[question_of(request)] if called else ("python", {"code": "6 * 7"})

        server.script = script
        run(
            f"inspect eval openrca_inspect/{arguments} --log-dir {name} --max-retries 0 "
            "--max-samples 1 --display none"
        )
        next(Path(name).glob("*.eval")).rename(f"runs/{name}.eval")

    telecom = "telecom --model openai/scripted -M responses_api=false -T data_dir="
    answers = {first: key[first], second: key[first], third: "I cannot tell."}
    evaluate("finished", f"{telecom}generated -T sandbox=local", answers)
    # The server hangs up on a question that it has no answer for.
    two_cases = "-T num_examples=2"
    evaluate("local", f"{telecom}generated -T sandbox=local {two_cases}", {first: key[first]})
    if "--docker" in sys.argv:
        evaluate("docker", f"{telecom}pulled {two_cases}", {first: key[first]})
    detector = "--solver openrca_inspect/detector --model none"
    evaluate("custom", f"custom -T data_dir=shop -T sandbox=local {detector}", {})
    evaluate("imported", f"custom -T data_dir=incident -T sandbox=local {detector}", {})
    disguised = "-T data_dir=cache -T sandbox=local -T disguise=7"
    evaluate("disguised", f"telecom {disguised} {detector}", {})

    log = "runs/finished.eval"
    run(f"openrca report {log} runs/custom.eval --format json", "written/report.json")
    run(f"openrca report {log} runs/custom.eval --format csv", "written/report.csv")
    run("openrca report runs/disguised.eval runs/imported.eval --format json", "written/more.json")
    run(f"openrca export {log} -o written")
    run(f"openrca export {log} --format chat -o written")
    run("openrca score -p written/Telecom.csv -q generated/Telecom/query.csv -r written/score.csv")


def without_places(content):
    for place, stand_in in PLACES.items():
        content = content.replace(str(place).encode(), stand_in.encode())
    return content


def log_without_places(path):
    """Uncompressed, so that the archive compresses it and a search of the archive sees it."""
    copy = io.BytesIO()
    with zipfile.ZipFile(path) as log, zipfile.ZipFile(copy, "w") as written:
        for name in dict.fromkeys(log.namelist()):
            written.writestr(name, without_places(log.read(name)))
    return copy.getvalue()


def write_archive():
    paths = sorted(path for top in KEPT for path in Path(top).rglob("*") if path.is_file())
    with tarfile.open(OUTPUT / "stored.tar.xz", "w:xz") as archive:
        for path in paths:
            content = log_without_places(path) if path.suffix == ".eval" else path.read_bytes()
            member, content = tarfile.TarInfo(str(path)), without_places(content)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    for folder in ("runs", "written"):
        (WORK / folder).mkdir(parents=True)
    os.chdir(WORK)
    os.environ.update(XDG_CACHE_HOME=str(WORK / "home"), HF_HOME=str(WORK / "home/hub"))
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

    OUTPUT.mkdir(exist_ok=True)
    record_interface()
    record_data()
    record_import()
    record_runs()
    write_archive()
