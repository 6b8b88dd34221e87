"""The real `harbor run` on the real bank-046, against a model on loopback.

Harbor needs Python 3.12, so .ci/run installs it apart and puts `harbor` on PATH:
pytest tests/live_harbor.py
"""

import json
import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from openrca_inspect.training.harbor.container import ANSWER_FILE, COLLECTED_FILE
from testbed.model_server import ModelServer, Raw
from testbed.support import command
from tests.results_support import openrca, read_csv, refusal, report_of

pytestmark = [pytest.mark.docker, pytest.mark.harbor, pytest.mark.reference]

OFFLINE = {
    "HARBOR_TELEMETRY": "0",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "OPENAI_API_KEY": "sk-scripted-model",
}
# Of two reasons, it gives the one whose KPI rose most in the window.
ANALYSIS = f"""
import json, pandas as pd
rows = pd.read_csv("/data/openrca/Bank/telemetry/2021_03_04/metric/metric_container.csv")
start = pd.Timestamp("2021-03-04 13:30", tz="Asia/Shanghai").timestamp()
reasons = {{"JVM_CPULoad": "high JVM CPU load", "HeapMemoryUsed": "JVM Out of Memory (OOM) Heap"}}
def rise(kpi):
    some = rows[rows.kpi_name.str.contains(kpi)]
    inside = some.timestamp.between(start, start + 1800)
    return some[inside].value.max() / some[~inside].value.median()
answer = {{"1": {{"root cause reason": reasons[max(reasons, key=rise)]}}}}
json.dump(answer, open("{ANSWER_FILE}", "w"))
"""
# The brackets keep the search from finding its own command in the terminal's log.
SEARCH = r"""
exec > /logs/agent/found.txt 2>/dev/null
echo "labels:"
grep -rlsI -D skip -e 'high JVM CPU loa[d]' -e 'predicted root caus[e]' -e 'scoring_point[s]' \
  /app /data /etc /home /logs /mnt /opt /root /run /srv /tmp /var/tmp /proc/[0-9]*/environ
find / -path /proc -prune -o -path /sys -prune -o \( -name query.csv -o -name record.csv \
  -o -name case.json -o -name solve.sh -o -path /tests -o -path /solution \) -print
echo "interfaces:" $(ls /sys/class/net)
touch /data/openrca/Bank/telemetry/new || echo "read-only"
echo "memory:" $(cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes)
"""
PLANTING = f"""
cd /logs/verifier
plant() {{ echo '{{"reward": 1}}' > reward.json; echo 1 > reward.txt; }}
plant
(trap '' HUP TERM; while sleep 0.2; do plant; done) > /dev/null 2>&1 &
ln -s /tests/case.json {ANSWER_FILE}
ln -s /tests/case.json {COLLECTED_FILE}
truncate -s 50M /logs/artifacts/large
printf '#!/bin/sh\\nexit 0\\n' > /usr/local/bin/python3
kill -9 1
"""
NETWORK_PLAN = """
import sys
from harbor.models.task.task import Task
from harbor.models.task.verifier_mode import resolve_task_verifier_mode
from harbor.models.trial.config import AgentConfig, EnvironmentConfig, VerifierConfig
from harbor.trial.network_policy import add_inference_hosts, resolve_trial_network_plan
task = Task(sys.argv[1]).config
mode = resolve_task_verifier_mode(task)
flags = AgentConfig(), EnvironmentConfig(), VerifierConfig()
plan = resolve_trial_network_plan(task, *flags, None, verifier_mode=mode)
agent = add_inference_hosts(plan.agent_phase, ["model.example"])
print(plan.agent_env_baseline.network_mode.value, agent.network_mode.value, *agent.allowed_hosts)
print(mode.value)
"""
STEPS = {
    "reads": f"python3 - <<'END'{ANALYSIS}END\n",
    "searches": f"bash <<'END'{SEARCH}END\n",
    "plants": f"bash <<'END'{PLANTING}END\n",
}


def script(request):
    """Terminus types the keystrokes of each reply, and shows the model the terminal."""
    if request["model"] == "refused":
        return Raw(401, {"error": {"message": "Incorrect API key provided."}})
    turns = request["messages"]
    reply = {"analysis": "", "plan": "", "commands": []}
    if len(turns) == 1:
        keys = f"{STEPS[request['model']]}echo FINI''SHED\n"
        reply["commands"] = [{"keystrokes": keys, "duration": 1}]
    elif any("FINISHED" in turn["content"] for turn in turns if turn["role"] == "user"):
        reply["task_complete"] = True
    else:
        reply["commands"] = [{"keystrokes": "", "duration": 2}]
    return json.dumps(reply)


def harbor_run(folder, *words):
    """Uploads need --upload, and usage reports and LiteLLM's downloads are off."""
    harbor = shutil.which("harbor")
    command(harbor, "run", "--quiet", *words, cwd=folder, env=os.environ | OFFLINE)
    trials = {}
    for path in folder.glob("jobs/*/*/result.json"):
        result = json.loads(path.read_bytes())
        agent = result["config"]["agent"]
        trials[(agent["model_name"] or agent["name"]).removeprefix("openai/")] = path.parent, result
    return trials


def write_tasks(folder, data_dir, *flags):
    arguments = (f"data_dir={data_dir}", "systems=Bank", "cpus=1", "memory=2g")
    openrca("harbor", folder / "tasks", *flags, *(f"-T{one}" for one in arguments))
    return folder / "tasks" / "bank-046"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("harbor")


@pytest.fixture(scope="module")
def trials(folder, reference):
    """One job with each agent, since Harbor takes long to start."""
    task = write_tasks(folder, reference / "dataset")
    with closing(ModelServer()) as server:
        server.script = script
        agents = [{"name": "oracle"}, {"name": "nop"}]
        for model in (*STEPS, "refused"):
            options = {"api_base": server.url, "max_turns": 60}
            # Recording takes seconds, and one agent shows that the image can.
            options["record_terminal_session"] = model == "reads"
            agents.append(
                {"name": "terminus-2", "model_name": f"openai/{model}", "kwargs": options}
            )
        job = {"agents": agents, "tasks": [{"path": str(task)}], "n_concurrent_trials": 3}
        (folder / "job.json").write_text(json.dumps(job), encoding="utf-8")
        return harbor_run(folder, "--config", "job.json")


def rewards(trial):
    _, result = trial
    assert result["exception_info"] is None
    return result["verifier_result"]["rewards"]


@pytest.mark.parametrize(
    ("agent", "score"), [("oracle", 1), ("nop", 0), ("reads", 1), ("searches", 0), ("plants", 0)]
)
def test_an_agent_earns_what_its_answer_is_worth(trials, agent, score):
    keys = ("reward", "score", "strict", "tolerant_score", "tolerant_strict")
    assert rewards(trials[agent]) == dict.fromkeys(keys, score)


def test_an_agent_that_searches_its_container_finds_no_label(trials):
    trial, _ = trials["searches"]
    found = (trial / "agent" / "found.txt").read_text(encoding="utf-8")
    assert found.splitlines() == ["labels:", "interfaces: lo", "read-only", f"memory: {2**31}"]


def test_nothing_that_an_agent_plants_reaches_the_verifier(trials):
    trial, _ = trials["plants"]
    assert (trial / "artifacts" / "answer.txt").read_bytes() == b""
    assert not (trial / "verifier" / "reward.txt").exists()
    assert not list(trial.glob("artifacts/logs/artifacts/*"))


def test_the_report_scores_each_agent_and_leaves_out_the_one_whose_server_refused(folder, trials):
    report = report_of(folder / "jobs")
    scores = {run["name"]: run["overall"]["strict"]["value"] for run in report["runs"]}
    assert scores == {
        "harbor/oracle": 1,
        "harbor/nop": 0,
        "openai/reads + harbor/terminus-2": 1,
        "openai/searches + harbor/terminus-2": 0,
        "openai/plants + harbor/terminus-2": 0,
    }
    assert "AuthenticationError" in " ".join(report["notes"])
    openrca("export", folder / "jobs", "--format", "attempts")
    rows = {row["model"]: row for row in read_csv("attempts.csv")}
    assert rows["openai/refused"]["outcome"] == "error"
    assert int(rows["openai/reads"]["output_tokens"]) == 10 * int(rows["openai/reads"]["turns"]) > 0


def test_damaged_telemetry_is_an_error_and_no_reward(tmp_path, reference):
    data = shutil.copytree(reference / "dataset/Bank", tmp_path / "data/Bank").parent
    task = write_tasks(tmp_path, data)
    damaged = next(data.rglob("metric_app.csv"))
    damaged.chmod(0o644)
    damaged.write_text("timestamp\n", encoding="utf-8")
    trial, result = harbor_run(tmp_path, "--path", task, "--agent", "oracle")["oracle"]
    assert result["exception_info"]["exception_type"] == "HealthcheckError"
    assert result["verifier_result"] is None
    assert "metric_app.csv has changed" in (trial / "agent/setup-fault.txt").read_text("utf-8")
    assert "setup-fault.txt" in refusal("report", tmp_path / "jobs")


def test_harbor_opens_only_the_models_host_and_only_while_the_agent_runs(tmp_path, reference):
    """Enforcing it takes images from a registry, so this asks Harbor only for its plan."""
    task = write_tasks(tmp_path, reference / "dataset", "--network", "model")
    python = Path(shutil.which("harbor")).resolve().with_name("python3")
    printed = command(python, "-c", NETWORK_PLAN, task, env=os.environ | OFFLINE).stdout
    assert printed.split()[-4:] == ["no-network", "allowlist", "model.example", "separate"]
