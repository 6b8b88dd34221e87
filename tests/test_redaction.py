"""No secret and no path of this machine reaches what is made to be shared."""

# ruff: noqa: F811
import json
import sys
import zipfile
from pathlib import Path

import pytest
from inspect_ai.log import read_eval_log
from inspect_ai.model import GenerateConfig, ModelConfig

from openrca_inspect import bank
from openrca_inspect.results.reading.redaction import Redactor
from testbed.support import ROOT, py, run, scripted
from tests.report_logs import log, original, save  # noqa: F401
from tests.results_support import openrca, report_of, write_csv

SECRET = "hunter2-hunter2"
KEY = "sk-proj-" + "a1" * 16


def everything_from(*inputs):
    forms = ("text", "markdown", "csv", "json")
    texts = [openrca("report", *inputs, "--format", form).output for form in forms]
    openrca("report", *inputs, "--html", "page.html")
    return "".join([*texts, Path("page.html").read_text("utf-8")])


def text_of_bundle(folder):
    files = [path for path in Path(folder).rglob("*.*") if path.parent.name != "assets"]
    texts = [path.read_text("utf-8") for path in files if path.suffix != ".eval"]
    for path in Path(folder).rglob("*.eval"):
        with zipfile.ZipFile(path) as archive:
            texts += [archive.read(name).decode() for name in archive.namelist()]
    return "".join(texts)


def test_reports_and_exports_hold_no_secret_and_no_path(log, generated, tmp_path):
    save(log, "plain")
    log.eval.model, log.eval.solver = "vllm//home/alice/runs/final", "/home/alice/agents.py@mine"
    log.eval.solver_args = {
        "api_key": SECRET,
        "tools": [{"accessToken": SECRET, "url": f"https://alice:{SECRET}@host/v1"}],
        "notes": "/mnt/alice smith/notes.md",
        "judge": KEY,
    }
    log.eval.model_generate_config.extra_body = {"auth": {"user": "alice", "pass": SECRET}}
    config = GenerateConfig(extra_headers={"X-Api-Key": SECRET})
    log.eval.model_roles = {"executor": ModelConfig(model="hf//home/alice/m", config=config)}
    log.samples[-1].error.message = f"401 for {SECRET} and {KEY} in '/srv/alice/run.py'"
    log.samples[0].output.completion += f" I read {generated}/Bank with {SECRET}."
    save(log, "odd")
    sheet = write_csv(tmp_path.parent / "elsewhere/Bank.csv", [{"prediction": " "}] * 4)

    text = everything_from(tmp_path / "logs", sheet, "--data-dir", generated)
    text += openrca("export", "logs", "--format", "chat", "-o", "-").stdout
    paths = openrca("export", "logs").stdout.split()
    text += "".join([*paths, *(Path(path).read_text("utf-8") for path in paths)])
    openrca("report", "logs", "--bundle", "site")
    text += text_of_bundle("site")
    for private in (SECRET, KEY, "alice", str(tmp_path.parent)):
        assert private not in text
    assert "401 for" not in text
    assert "/final + mine" in text


def test_a_bundle_s_logs_give_the_rows_that_the_originals_gave(log):
    for number, query in enumerate(["key=alice", "key=alice&step=1", "key=alice&step=2"]):
        log.eval.model_base_url = f"https://alice:pw@host/v1?{query}"
        save(log, str(number))
    log.eval.model_base_url = "https://host/alice/v1"
    for step in "12":
        log.eval.model_args = {"default_headers": {"X-Step": f"alice-{step}"}}
        save(log, f"header-{step}")
        log.eval.model_args = {"default_query": {"code": f"alice-{step}"}}
        save(log, f"query-{step}")
    openrca("report", "logs", "--bundle", "site")
    assert "alice" not in text_of_bundle("site")
    original, shared = (report_of(folder)["runs"] for folder in ("logs", "site/viewer/logs"))
    assert len(original) == 7
    assert [run["name"] for run in shared] == [run["name"] for run in original]


def test_a_bundle_keeps_a_component_whose_name_sounds_like_a_secret(log):
    names = {"auth": "bilox", "token-service": "rumex-service"}
    log.eval.metadata["openrca"]["disguises"] = {"Market": {"names": names, "weeks": -70}}
    save(log, "disguised")
    openrca("report", "logs", "--bundle", "site")
    shared = read_eval_log("site/viewer/logs/disguised.eval", header_only=True)
    assert shared.eval.metadata["openrca"]["disguises"]["Market"]["names"] == names


@pytest.mark.parametrize(
    ("name", "values", "rows"),
    [
        ("api_key", ["one", "two"], 1),
        ("sort_key", ["time", "size"], 2),
        ("keyword", ["time", "size"], 2),
        ("max_token", [1, 2], 2),
        ("judge", ["http://host/v1?key=one", "http://host/v1?key=two"], 1),
        ("judge", ["http://host/v1?step=1", "http://host/v1?step=2"], 2),
        ("checkpoint", ["/runs/a/final", "/runs/b/final"], 2),
    ],
)
def test_only_a_secret_makes_no_other_row(log, name, values, rows):
    for number, value in enumerate(values):
        log.eval.solver_args = {name: value}
        save(log, str(number))
    assert len(report_of("logs")["runs"]) == rows


@pytest.mark.parametrize(
    "value",
    [
        "https://host/v1?version=2&api-key=alice",
        "https://host/v1?code=alice",
        "https://host/v1#alice",
        {"default_query": {"code": "alice"}},
        "postgres://alice:pw@host/db",
        "--password=alice",
        '{"client_secret": "alice"}',
        "Bearer alice-123456",
        "sk-alice",
        "~/alice/x.md",
        "../alice/x.md",
        "/home/alice",
        "C:\\Users\\alice\\x.md",
        "file:///srv/alice/x.md",
        "Read /srv/alice/x.md first.",
        {"OPENAI_API_KEY": "alice"},
        {"judge_token": "alice"},
        {"/srv/alice/x.md": 1},
    ],
)
def test_what_a_setting_can_hide(original, value):
    assert "alice" not in json.dumps(Redactor(original).setting(value))


@pytest.mark.parametrize(
    "text", ["openai/gpt-4.1", "prompts/a.md", "https://host/v1/chat", "disk I/O and/or 1/2"]
)
def test_an_ordinary_setting_is_kept(original, text):
    assert Redactor(original).setting(text) == text


@pytest.mark.parametrize("before", ["\n", "\\n", "\\t", "\x1b[0m", "\x1b[1;32m"])
def test_an_escape_shields_no_secret_and_no_path(original, generated, before):
    cleaned = Redactor(original).transcript(f"a{before}{generated}/Bank{before}{KEY}")
    assert cleaned == f"a{before}…/Bank{before}[hidden]"


def test_a_container_s_transcript_is_kept(log):
    log.eval.metadata["openrca"]["protocol"]["sandbox"] = "docker"
    text = (
        "pd.read_csv(DATA_DIR + '/Bank/telemetry/a.csv'); key='sk-service-01' /data/openrca/Bank "
        "/usr/local/lib/python3.11/site-packages/pandas GET /home/index.html"
    )
    assert Redactor(log).transcript(text) == text


@pytest.mark.slow
def test_a_local_sandbox_s_folders_stay_out_of_a_trajectory(generated):
    code = "import sys; print(DATA_DIR, os.getcwd(), sys.executable, pd.__file__)"
    code += "; print(os.path.realpath(next(__import__('pathlib').Path(DATA_DIR).rglob('*.csv'))))"
    task = bank(data_dir=str(generated), sandbox="local", num_examples=1)
    sample = run(task, scripted(py(code), "Done.")).samples[0]
    text = openrca("export", "logs", "--format", "chat", "-o", "-").stdout
    openrca("report", "logs", "--bundle", "site")
    text += text_of_bundle("site")
    for folder in (Path(sample.store["OpenRCA:data_dir"]).parent, generated, sys.prefix, ROOT):
        assert str(folder) not in text
    assert "/data/openrca " in text
