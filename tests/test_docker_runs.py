"""Whole runs on the real engine, through the commands that users type."""

import json
import os
import re
import shutil
import signal
import subprocess
import threading
from collections import Counter
from pathlib import Path

import pytest

from openrca_inspect import bank
from openrca_inspect.backends.docker.orphans import remove_orphans
from openrca_inspect.data.source import REVISION
from openrca_inspect.evaluation.supervisor import RETRIES
from testbed.hub_server import EXPIRED_TOKEN, Hub
from testbed.model_server import question_of, results_of
from testbed.support import (
    BIN,
    answer_key,
    cases_of,
    command,
    containers_of,
    logs,
    ls,
    metrics_of,
    py,
    results,
    run,
    score_of,
    scripted,
    sh,
    start,
    wait_for,
)
from tests.results_support import openrca

pytestmark = pytest.mark.docker

EVAL_BANK = ("inspect", "eval", "openrca_inspect/bank", "--model", "openai/gpt-4.1-mini")
TRACE = "Bank/telemetry/2021_03_04/trace/trace_span.csv"


@pytest.fixture
def model(model_server, generated):
    """Makes the calls in its `steps`, then answers correctly."""
    key = answer_key(generated)
    model_server.steps = [py("6 * 7")]

    def script(request):
        remaining = model_server.steps[len(results_of(request)) :]
        return remaining[0] if remaining else key[question_of(request)]

    model_server.script = script
    return model_server


def assert_all_solved(log, count):
    assert (log.status, log.results.completed_samples) == ("success", count)
    assert metrics_of(log)["strict"]["accuracy"] == 1


def run_pull_service(log, **variables):
    words = ["docker", "compose", "--file", log.eval.sandbox.config, "run", "--rm", "telemetry"]
    subprocess.run(words, check=True, env=os.environ | variables)


def test_the_main_command_from_an_empty_cache_and_then_offline(hub, model):
    model.steps[:0] = [ls("."), sh("cat $(find $DATA_DIR -name '*.csv') | wc -c")]
    printed = command(BIN / "inspect", *EVAL_BANK[1:]).stdout
    (log,) = logs()
    assert_all_solved(log, 4)
    size = sum((hub.root / path).stat().st_size for path in hub.tables("Bank"))
    for sample in log.samples:
        listing, counted, product = results(sample)
        assert listing.startswith("/data/openrca:\nBank/")
        assert (counted, product) == (str(size), "42")
    assert hub.table_downloads() == dict.fromkeys(hub.tables("Bank"), 1)
    assert "Pulling Bank (" in printed
    recorded = log.eval.metadata["openrca"]
    assert recorded["data"]["commit"] == REVISION
    assert recorded["image"].startswith("openrca-inspect-sandbox:")
    assert recorded["unenforced_limits"] == []

    hub.requests.clear()
    command(*EVAL_BANK, "--limit", "1")
    assert_all_solved(logs()[1], 1)
    assert hub.requests == []
    assert "unsafe_allow" not in Path(logs()[1].eval.sandbox.config).read_text("utf-8")


def test_pulled_files_belong_to_a_user_who_is_not_root(hub, model, image):
    """Run it on a rootless and a remapped engine too, after a change to compose/."""
    # Directory services give ids beyond a user namespace's range.
    user = os.getuid() or 1_234_567
    # Root plays such a user, and keeps only the right to reach its own Python and Docker.
    become = (
        *(shutil.which("setpriv"), f"--reuid={user}", f"--regid={user}", "--clear-groups"),
        *("--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
    )
    words = (BIN / "inspect", *EVAL_BANK[1:], "--limit", "1")
    command(*(become if os.getuid() == 0 else ()), *words, umask=0o077)
    assert_all_solved(logs()[0], 1)
    assert {path.stat().st_uid for path in Path("cache").rglob("*")} == {user}


def test_an_eval_set_of_two_tasks_and_two_models_runs_once(hub, model):
    eval_set = (
        *("inspect", "eval-set", "openrca_inspect/bank", "openrca_inspect/telecom"),
        *("--model", "openai/gpt-4.1-mini,openai/gpt-4.1", "--log-dir", "logs"),
        *("-T", "num_examples=1", "-T", "telemetry=day"),
    )
    command(*eval_set)
    assert len(logs()) == 4
    for log in logs():
        assert_all_solved(log, 1)
    assert list(hub.table_downloads().values()) == [1] * (4 + 6)

    model.requests.clear()
    command(*eval_set)
    assert (len(logs()), model.requests) == (4, [])


def test_a_killed_eval_set_resumes_and_leaves_no_container(generated, model):
    answer, asked, killed = model.script, [], threading.Event()

    def hang_on_the_second_case(request):
        if not results_of(request):
            asked.append(question_of(request))
            if len(asked) == 2:
                killed.wait(120)
        return answer(request)

    model.script = hang_on_the_second_case
    eval_set = (
        *("inspect", "eval-set", "openrca_inspect/telecom", "--model", "openai/gpt-4.1-mini"),
        *("-T", f"data_dir={generated}", "-T", "num_examples=3"),
        *("--log-dir", "logs", "--max-samples", "1"),
    )
    first = start(*eval_set)
    wait_for(lambda: len(asked) == 2)
    remove_orphans()
    assert len(containers_of(first.pid)) == 1, "a live run's container must be spared"
    first.kill()
    first.communicate()
    killed.set()

    command(*eval_set)
    assert_all_solved(logs()[-1], 3)
    assert Counter(asked) == dict.fromkeys(asked, 1) | {asked[1]: 2}
    assert containers_of(first.pid) == []


def test_a_failed_pull_is_a_sample_error_with_its_cause_and_can_be_retried(hub, model):
    hub.faults[TRACE] = [402] * (1 + RETRIES)
    printed = command(*EVAL_BANK, "--limit", "1", check=False).stdout
    (log,) = logs()
    assert "HTTP 402" in log.samples[0].error.message
    assert "HTTP 402" in printed
    assert (bool(log.samples[0].scores), model.requests) == (False, [])

    command("inspect", "eval-retry", log.location)
    assert_all_solved(logs()[-1], 1)
    assert hub.table_downloads() == dict.fromkeys(hub.tables("Bank"), 1) | {TRACE: 2 + RETRIES}


def test_each_way_of_killing_a_pull_is_named_and_costs_one_retry(hub, model):
    kill_the_puller = ("sh", "-c", "kill -9 $(cat /proc/1/task/1/children)")
    deaths = [(("exec", f"--user={os.getuid()}"), kill_the_puller), (["kill"], ()), (["stop"], ())]
    hub.faults[TRACE] = ["hold"] * len(deaths)
    running = start(*EVAL_BANK, "--limit", "1", f"--retry-on-error={len(deaths)}")
    for before, after in deaths:
        wait_for(hub.holding.is_set)
        hub.holding.clear()
        (pulling,) = containers_of(running.pid, "telemetry")
        subprocess.run(["docker", *before, pulling, *after], check=False)
    printed = running.communicate()[0]
    (log,) = logs()
    assert_all_solved(log, 1)
    out_of_memory, _, stopped = (error.message for error in log.samples[0].error_retries)
    assert "The pull was killed, most likely because" in out_of_memory
    assert printed.count("its pull's container was killed") == 1
    assert "was stopped from outside" in stopped
    assert hub.table_downloads() == dict.fromkeys(hub.tables("Bank"), 1) | {TRACE: 4}


@pytest.mark.proxies
def test_the_pull_service_gets_through_a_socks_proxy_and_a_company_s_certificate(
    company_hub, certificate, proxy, monkeypatch
):
    monkeypatch.setenv("CURL_CA_BUNDLE", str(certificate))
    monkeypatch.setenv("ALL_PROXY", f"socks5h://user:proxy_secret@{proxy('socks5')}")
    monkeypatch.setenv("no_proxy", "")
    command(*EVAL_BANK[:3], "--model", "none", "--solver", "openrca_inspect/guess", "--limit", "1")
    (log,) = logs()
    # The host pulled, as the proxy is on loopback.
    Path("cache", TRACE).unlink()
    wrong = os.environ["ALL_PROXY"].replace("proxy_secret", "wrong")
    run_pull_service(log, ALL_PROXY=wrong)
    assert "user and password" in Path("cache/.openrca/failures/Bank/all.txt").read_text("utf-8")
    run_pull_service(log)
    assert Path("cache", TRACE).read_bytes() == (company_hub.root / TRACE).read_bytes()


def test_ctrl_c_during_a_pull_leaves_no_container_and_no_lock(hub, model):
    hub.faults[TRACE] = ["hold"]
    running = start(*EVAL_BANK, "--limit", "2")
    wait_for(hub.holding.is_set)
    running.send_signal(signal.SIGINT)
    running.communicate()
    assert containers_of(running.pid) == []
    command("openrca", "pull", "--systems", "bank")
    assert hub.table_downloads() == dict.fromkeys(hub.tables("Bank"), 1) | {TRACE: 2}


def test_a_slow_faulty_pull_counts_against_no_limit(hub, model):
    hub.faults[TRACE] = ["corrupt"] * 4  # 15 s of waiting between attempts
    for path, fault in zip(hub.tables("Bank"), ["drop", 429, 503], strict=False):
        hub.faults[path] = [fault]
    command(*EVAL_BANK, "--limit", "1", "--time-limit", "15")
    (log,) = logs()
    assert_all_solved(log, 1)
    assert not any(hub.faults.values())


def test_a_pull_holds_up_no_sample_that_has_begun(hub, model, generated):
    first, *_, last = cases_of(generated, "bank")
    command("openrca", "pull", "--systems", "bank", "--days", first.day)
    held = f"Bank/telemetry/{last.day}/trace/trace_span.csv"
    hub.faults[held] = ["hold"]
    answer = model.script

    def release_the_pull_after_the_first_answer(request):
        if results_of(request):
            hub.release.set()
        return answer(request)

    model.script = release_the_pull_after_the_first_answer
    command(*EVAL_BANK, "-T", "telemetry=day", "--sample-id", f"{first.id},{last.id}")
    assert_all_solved(logs()[0], 2)
    assert hub.downloads[held] == 1


@pytest.mark.parametrize("saved", [False, True], ids=["HF_TOKEN", "hf auth login"])
def test_the_token_and_proxy_reach_the_pull_and_nothing_else(hub, model_server, monkeypatch, saved):
    hub.token = "hf_secret"
    if saved:
        Path("token").write_text(hub.token, encoding="utf-8")
        monkeypatch.setenv("HF_TOKEN_PATH", str(Path("token").absolute()))
    else:
        monkeypatch.setenv("HF_TOKEN", hub.token)
    # The stand-in answers as a proxy too. The endpoint is closed, so only the proxy works.
    closed = Hub(hub.root)
    closed.close()
    monkeypatch.setenv("HF_ENDPOINT", f"http://localhost:{closed.server_port}")
    monkeypatch.setenv("http_proxy", hub.url.replace("//", "//user:proxy_secret@"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    hub.store_url = os.environ["HF_ENDPOINT"]
    # Docker's client has proxies of its own, which it gives to every container.
    config = Path("docker").absolute()
    config.mkdir()
    usual = Path(os.environ.get("DOCKER_CONFIG", Path.home() / ".docker"))
    settings = {}
    for entry in usual.glob("*"):
        if entry.name == "config.json":
            settings = json.loads(entry.read_text("utf-8"))
        else:
            (config / entry.name).symlink_to(entry)
    settings["proxies"] = {"default": {"httpsProxy": os.environ["http_proxy"]}}
    (config / "config.json").write_text(json.dumps(settings), encoding="utf-8")
    monkeypatch.setenv("DOCKER_CONFIG", str(config))
    look = sh("env; cat /proc/*/environ; ls -R /run; grep -r _secret /opt/openrca")
    model_server.script = lambda request: "Done." if results_of(request) else look

    command(*EVAL_BANK, "--limit", "1")
    (log,) = logs()
    assert log.status == "success"
    assert "DATA_DIR=" in results(log.samples[0])[0]
    compose = Path(log.eval.sandbox.config).read_text("utf-8")
    assert not re.search("(hf|proxy)_secret", log.model_dump_json() + compose)

    # The host pulled, as the proxy is on loopback.
    Path("cache", TRACE).unlink()
    run_pull_service(log)
    assert Path("cache", TRACE).exists()


def test_an_expired_token_stops_neither_the_host_nor_the_pull_service(hub, model, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", EXPIRED_TOKEN)
    printed = command(*EVAL_BANK, "--limit", "1", "-T", "telemetry=day").stdout
    assert "The token in HF_TOKEN has expired" in printed
    assert_all_solved(logs()[0], 1)


def test_a_broken_sandbox_is_a_sample_error(generated):
    def kill_the_sandbox(messages):
        subprocess.run(["docker", "kill", *containers_of(os.getpid())], check=True)
        return py("1")

    (sample,) = run(
        bank(data_dir=str(generated), num_examples=1), scripted(kill_the_sandbox)
    ).samples
    assert "The sandbox stopped answering" in sample.error.message
    assert not sample.scores


def test_the_demo_runs_a_model_in_docker(model_server, monkeypatch):
    monkeypatch.setattr("openrca_inspect.evaluation.demo._CASES_PER_SYSTEM", 1)
    model_server.script = lambda request: "Done." if results_of(request) else py("DATA_DIR")
    assert "GENERATED DATA" in openrca("demo", "--model", "openai/gpt-4.1-mini").stdout
    (log,) = logs("openrca-demo/logs")
    assert {results(sample)[0] for sample in log.samples} == {"'/data/openrca'"}


@pytest.mark.reference
def test_a_model_finds_the_real_fault_of_bank_046(reference, model_server):
    steps = [
        py(
            "m = pd.read_csv(f'{DATA_DIR}/Bank/telemetry/2021_03_04/metric/metric_container.csv')\n"
            "m['time'] = pd.to_datetime(m.timestamp, unit='s', utc=True)"
            ".dt.tz_convert('Asia/Shanghai')\nlen(m)"
        ),
        py(
            "cpu = m[m.kpi_name.str.contains('CPULoad')].copy()\n"
            "usual = cpu.groupby(['cmdb_id', 'kpi_name']).value.transform('median')\n"
            "high = cpu[(cpu.value > 10 * usual + 10) & (cpu.time.dt.minute >= 30)]\nhigh"
        ),
        py("print(json.dumps(list(high.groupby(['cmdb_id', 'kpi_name']).size().idxmax())))"),
    ]

    def script(request):
        seen = results_of(request)
        if len(seen) < len(steps):
            return steps[len(seen)]
        component, kpi = json.loads(seen[-1])
        reason = "high JVM CPU load" if "JVM" in kpi else "high CPU usage"
        return json.dumps({"1": {"root cause component": component, "root cause reason": reason}})

    model_server.script = script
    command(*EVAL_BANK, "-T", f"data_dir={reference / 'dataset'}", "--sample-id", "bank-046")
    (log,) = logs()
    assert_all_solved(log, 1)
    assert score_of(log.samples[0]).answer == "MG02 | high JVM CPU load"
    assert log.eval.tags == ["partial-data"]
