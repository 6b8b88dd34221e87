"""Samples on a cluster with a node. It is not part of the suite: see tests/live_cluster.py."""

import json
import os
import subprocess
import threading
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from openrca_inspect import bank
from testbed.support import answer_key, command, logs, py, results, run, score_of, scripted, sh
from tests import live_cluster
from tests.cluster import kubectl, with_readable_helm
from tests.test_isolation import LOOK_AROUND, tables_in

REPOSITORY = "localhost/openrca"
HUB_ADDRESS = "10.96.0.2"
ARGUMENTS = {"sandbox": "k8s", "k8s_image": REPOSITORY, "memory": "512m", "cpus": 0.5}


def create_volume(folder):
    folder.mkdir()
    folder.chmod(0o777)
    shared = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    size = {"storage": "1Gi"}
    specs = {
        "PersistentVolume": {"capacity": size, "hostPath": {"path": str(folder)}},
        "PersistentVolumeClaim": {"resources": {"requests": size}},
    }
    named = {"apiVersion": "v1", "metadata": {"name": "openrca-telemetry"}}
    kubectl("create", documents=[named | {"kind": k, "spec": shared | v} for k, v in specs.items()])


def enforce_policies():
    """A stand-in for a network plugin: no pod can open a connection."""
    rule = "ip saddr 10.97.0.0/24 tcp flags syn / syn,ack drop"
    live_cluster.sh(f"nft add rule ip cluster plugin {rule}")


def fill_volume(hub):
    live_cluster.sh("nft flush chain ip cluster plugin")
    forward = f"ip daddr {HUB_ADDRESS} tcp dport 80 dnat to {urlsplit(hub.url).netloc}"
    live_cluster.sh(f"nft add rule ip cluster services {forward}")
    endpoint = f"--from-literal=HF_ENDPOINT=http://{HUB_ADDRESS}"
    kubectl("create", "secret", "generic", "openrca-hub", endpoint)
    job = command("openrca", "k8s", "job", REPOSITORY, "--systems", "bank", "--toolkit").stdout
    kubectl("create", documents=[yaml.safe_load(job)])
    command("openrca", "k8s", "wait")
    enforce_policies()


def kill_agent_container(*_):
    listing = kubectl("get", "pods", "--selector=inspect/service", "--output=json").stdout
    (pod,) = json.loads(listing)["items"]
    (status,) = (
        status for status in pod["status"]["containerStatuses"] if status["name"] == "default"
    )
    container = status["containerID"].rpartition("/")[2]
    subprocess.run(["ctr", "-n", "k8s.io", "tasks", "kill", "-s", "KILL", container], check=True)


def test_from_an_empty_volume_to_a_score(hub, model_server, generated, tmp_path, monkeypatch):
    assert os.environ.get("OPENRCA_LIVE_CLUSTER"), "run it through tests/live_cluster.py"
    monkeypatch.setenv("PATH", with_readable_helm(tmp_path))
    kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
    create_volume(tmp_path / "volume")
    for flags in ([], ["--toolkit"]):
        image = command("openrca", "k8s", "image", REPOSITORY, *flags).stdout.splitlines()[-1]
        live_cluster.load_image(image)

    def first_case(*steps, **arguments):
        task = bank(data_dir=str(generated), num_examples=1, **ARGUMENTS, **arguments)
        return run(task, scripted(*steps), log_dir="other").samples[0]

    assert "can reach the network" in first_case().error.message
    enforce_policies()
    empty = first_case()
    assert "lacks Bank/telemetry/" in empty.error.message
    assert not empty.scores
    fill_volume(hub)

    key = answer_key(generated, "Bank")
    steps = [py(LOOK_AROUND), py("len(load('trace_span'))"), sh("exit 3")]

    def script(request):
        done = sum(message["role"] == "tool" for message in request["messages"])
        return steps[done] if done < len(steps) else key[request["messages"][1]["content"]]

    model_server.script = script
    arguments = ARGUMENTS | {"telemetry": "day", "toolkit": True, "num_examples": 3}
    command(
        *("inspect", "eval-set", "openrca_inspect/bank", "--model", "openai/gpt-4.1-mini"),
        *("--log-dir", "logs", "--max-samples", 2, "--retry-attempts", 1),
        *(word for name, value in arguments.items() for word in ("-T", f"{name}={value}")),
    )
    (log,) = logs()
    assert [score_of(sample).value["strict"] for sample in log.samples] == [1, 1, 1]
    for sample in log.samples:
        looked, rows, shell = results(sample)
        seen = json.loads(looked)
        assert seen["tables"] == tables_in(generated, f"Bank/telemetry/{sample.metadata['day']}")
        assert (seen["labels"], seen["writable"], seen["is_root"]) == ([], [], False)
        assert (seen["capabilities"], seen["no_new_privileges"]) == (0, 1)
        assert int(rows) > 0
        assert "Exit code 3" in shell
    assert not list(Path("cache").glob("Bank/telemetry"))

    def kill_soon(_):
        threading.Timer(3, kill_agent_container).start()
        return py("import time; open('/tmp/runs', 'a').write('x'); time.sleep(20)")

    # This node kills one process at the limit. Killing the rest by hand is what most nodes do.
    hoard = py("hoard = [np.ones(10**7) for _ in range(100)]")
    marker = "<completed-sentinel-value-0>"
    steps = (hoard, kill_soon, hoard, kill_soon, sh(f"cat /tmp/runs; echo '{marker}'"))
    sample = first_case(*steps)
    assert score_of(sample).metadata["kernel_events"] == {"out_of_memory": 4, "restart": 4}
    assert "All variables were lost" in results(sample)[1]
    assert results(sample)[-1].strip() == f"xx{marker}"

    killed = first_case(kill_soon)
    assert "has restarted" in killed.error.message
    assert not killed.scores
    assert kubectl("get", "statefulsets,networkpolicies", "--output=name").stdout == ""
