"""The real chart with our values, a real API server, and the pods' programs in Docker.

tests/live_k8s.py runs samples on a cluster that has a node.
"""

import json
import os
import shutil
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from unittest.mock import AsyncMock
from urllib.parse import urlsplit

import anyio
import pytest
import yaml
from inspect_ai.util import ExecResult
from k8s_sandbox import ContainerRestartedError, K8sError, PodReplacedError

from openrca_inspect import OpenRCAError, bank, market
from openrca_inspect.backends.interface import RanOutOfMemory, SandboxFault
from openrca_inspect.backends.k8s import job_status
from openrca_inspect.backends.k8s.backend import Kubernetes
from openrca_inspect.backends.k8s.helm import check_helm
from openrca_inspect.backends.startup import gather_files
from openrca_inspect.data.columnar import copies_of
from openrca_inspect.data.source import DATASET, REVISION, open_source
from openrca_inspect.evaluation.arguments import Arguments
from openrca_inspect.evaluation.builder import plan_run
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.systems.description import select_systems
from testbed.support import cases_of, command, logs, wait_for
from tests.cluster import ControlPlane, with_readable_helm
from tests.results_support import openrca, refusal

REPOSITORY = "localhost:5000/team/openrca"
CHART = files("k8s_sandbox") / "resources" / "helm" / "agent-env"


def on_cluster(data, task=bank, **arguments):
    return task(data_dir=str(data), sandbox="k8s", k8s_image=REPOSITORY, **arguments)


def render(task):
    """The objects of the first sample's release, by kind."""
    values = task.dataset[0].sandbox.config.values
    text = subprocess.check_output(["helm", "template", "case", CHART, "--values", values])
    return {found["kind"]: found for found in yaml.safe_load_all(text) if found}


def pod_of(controller):
    return controller["spec"]["template"]["spec"]


def from_the_volume(pod):
    """Each container's mounts of a claim: the folder in it, the target, and whether read-only."""
    claims = {volume["name"] for volume in pod["volumes"] if "persistentVolumeClaim" in volume}
    return [
        (mount.get("subPath"), mount["mountPath"], mount.get("readOnly"))
        for container in pod["containers"]
        for mount in container["volumeMounts"]
        if mount["name"] in claims
    ]


def environment_of(pod):
    return {entry["name"]: entry["value"] for entry in pod["containers"][0]["env"]}


def job(*words):
    return yaml.safe_load(openrca("k8s", "job", REPOSITORY, *words).stdout)


@pytest.mark.cluster
def test_the_rendered_pod_is_isolated_and_has_the_limits(generated):
    arguments = {"memory": "1g", "cpus": 1.5, "k8s_claim": "shared", "k8s_runtime_class": "gvisor"}
    task = on_cluster(generated, **arguments)
    assert task.sandbox.config.restarted_container_behavior == "raise"
    objects = render(task)
    assert set(objects) == {"StatefulSet", "NetworkPolicy", "ConfigMap"}
    pod, policy = pod_of(objects["StatefulSet"]), objects["NetworkPolicy"]["spec"]

    labels = objects["StatefulSet"]["spec"]["template"]["metadata"]["labels"]
    assert policy.pop("podSelector")["matchLabels"].items() <= labels.items()
    assert policy == {"policyTypes": ["Ingress", "Egress"]}
    assert (pod["automountServiceAccountToken"], pod["enableServiceLinks"]) == (False, False)
    assert not {"hostNetwork", "hostPID", "shareProcessNamespace", "initContainers"} & set(pod)
    for container in pod["containers"]:
        rights = container["securityContext"]
        assert (rights["runAsNonRoot"], rights["readOnlyRootFilesystem"]) == (True, True)
        assert 0 not in {rights["runAsUser"], rights["runAsGroup"]}
        assert rights["allowPrivilegeEscalation"] is False
        assert rights["capabilities"]["drop"] == ["ALL"]
        assert not rights["capabilities"].get("add")
        assert container["image"] == task.metadata["openrca"]["image"]
    limits = {"memory": str(2**30), "cpu": "1.5"}
    assert pod["containers"][0]["resources"] == {"limits": limits, "requests": limits}
    assert pod["runtimeClassName"] == "gvisor"
    assert {"name": "telemetry", "persistentVolumeClaim": {"claimName": "shared"}} in pod["volumes"]
    questions = [case.question for case in cases_of(generated, "bank")]
    asked = [criterion.label for question in questions for criterion in question.criteria]
    assert [label for label in asked if label in json.dumps(objects)] == []


@pytest.mark.cluster
@pytest.mark.parametrize("telemetry", ["system", "day", "none"])
@pytest.mark.parametrize("toolkit", [False, True])
def test_a_pod_mounts_only_its_scope(generated, telemetry, toolkit):
    arguments = {"telemetry": telemetry, "toolkit": toolkit, "sandbox_data_dir": "/mnt/$(a) b: c"}
    pod = pod_of(render(on_cluster(generated, market, cloudbed=2, **arguments))["StatefulSet"])
    folder = f"Market/cloudbed-2/telemetry{'/2022_03_20' if telemetry == 'day' else ''}"
    expected = [
        (folder, f"/mnt/$(a) b: c/{folder}", True),
        (f".openrca/columnar/v1/{folder}", f"/opt/openrca/columnar/{folder}", True),
    ]
    assert from_the_volume(pod) == ([] if telemetry == "none" else expected[: 1 + toolkit])
    variables = environment_of(pod)
    assert (variables["DATA_DIR"], "COLUMNAR_DIR" in variables) == ("/mnt/$$(a) b: c", toolkit)
    assert "runtimeClassName" not in pod


@pytest.mark.cluster
def test_an_api_server_accepts_everything_at_the_restricted_level(generated, tmp_path):
    with ControlPlane(tmp_path) as plane:
        level = "pod-security.kubernetes.io/enforce=restricted"
        plane.kubectl("label", "namespace", "default", level)
        plane.kubectl("create", "serviceaccount", "default")

        def create_pod(name, controller):
            # Only a pod is refused. Its controller would get a warning at most.
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}
            return plane.kubectl(
                "create", documents=[pod | {"spec": pod_of(controller)}], check=False
            )

        objects, filler = render(on_cluster(generated, toolkit=True)), job("--toolkit")
        plane.kubectl("create", "--validate=strict", documents=[*objects.values(), filler])
        blind = render(on_cluster(generated, telemetry="none"))["StatefulSet"]
        for name, controller in (
            ("agent", objects["StatefulSet"]),
            ("blind", blind),
            ("job", filler),
        ):
            assert create_pod(name, controller).stdout == f"pod/{name} created\n"
        del pod_of(blind)["containers"][0]["securityContext"]["seccompProfile"]
        assert "violates PodSecurity" in create_pod("lax", blind).stderr


@pytest.mark.cluster
def test_the_wait_for_a_job_ends_with_what_became_of_it(tmp_path, monkeypatch):
    """The Job controller is real. The test reports on its pods, as a kubelet would."""
    monkeypatch.setattr(job_status, "_POLL_SECONDS", 0.2)

    def end_the_pod(phase, **ending):
        unfinished = ("get", "pods", "--field-selector=status.phase=Pending", "--output=name")
        (pod,) = wait_for(lambda: plane.kubectl(*unfinished).stdout).split()
        container = {"name": "pull", "state": {"terminated": ending}}
        status = json.dumps({"status": {"phase": phase, "containerStatuses": [container]}})
        plane.kubectl("patch", pod, "--subresource=status", "--patch", status)

    def create_again(manifest):
        plane.kubectl("delete", "job", "openrca-pull", "--wait=false")
        plane.kubectl("create", documents=[manifest])

    with ControlPlane(tmp_path) as plane:
        monkeypatch.setenv("KUBECONFIG", str(plane.kubeconfig))
        controller = ("--controllers=job", "--secure-port=0", "--leader-elect=false")
        plane.spawn("kube-controller-manager", f"--kubeconfig={plane.kubeconfig}", *controller)
        assert "has no Job openrca-pull" in refusal("k8s", "wait")

        # With no service account, its pod is refused.
        plane.kubectl("create", documents=[job("--user", "1000")])
        wait_for(lambda: "FailedCreate" in plane.kubectl("get", "events").stdout)
        with monkeypatch.context() as patch:
            patch.setattr(job_status, "_START_SECONDS", 0.3)
            assert 'serviceaccount "default" not found' in refusal("k8s", "wait")

        plane.kubectl("create", "serviceaccount", "default")
        end_the_pod("Failed", exitCode=77, message="Pulling Bank\nIt cannot write.\n")
        assert "The Job failed: It cannot write.\n" in refusal("k8s", "wait")

        create_again(last_try := job() | {"spec": job()["spec"] | {"backoffLimit": 0}})
        end_the_pod("Failed", exitCode=137, reason="OOMKilled", message="Pulling Bank\n")
        assert "it was killed (OOMKilled)" in refusal("k8s", "wait")

        create_again(last_try)
        end_the_pod("Succeeded", exitCode=0)
        assert openrca("k8s", "wait").stdout == "The volume is ready.\n"
    assert "kubectl failed" in refusal("k8s", "wait")


def test_the_job_can_write_as_a_share_s_owner():
    rights = pod_of(job("--user", "1000:100"))["securityContext"]
    assert (rights["runAsUser"], rights["runAsGroup"], "fsGroup" in rights) == (1000, 100, False)
    for user in ("0", "nobody", "1000:", ""):
        assert "--user must be" in refusal("k8s", "job", "a/b", "--user", user)


@pytest.mark.cluster
@pytest.mark.docker
def test_the_job_fills_a_volume_that_passes_a_pod_s_checks(hub, generated, tmp_path):
    image = command("openrca", "k8s", "image", REPOSITORY, "--toolkit").stdout.splitlines()[-1]
    volume, (system,) = tmp_path / "volume", select_systems("bank")
    volume.mkdir()

    def in_docker(*words):
        line = ["docker", "run", "--rm", "--read-only", "--tmpfs=/tmp", "--env=HOME=/tmp", *words]
        return subprocess.run(list(map(str, line)), capture_output=True, text=True, check=False)

    def run_job(*words):
        (container,) = pod_of(job("--toolkit", *words))["containers"]
        assert container["image"] == image
        options = ["--network=host", f"--env=HF_ENDPOINT={hub.url}", f"--volume={volume}:/volume"]
        return in_docker(*options, image, *container["command"])

    refused = run_job("--systems", "bank")
    (hopeless,) = job()["spec"]["podFailurePolicy"]["rules"][0]["onExitCodes"]["values"]
    assert refused.returncode == hopeless
    assert f"belongs to {os.getuid()}:{os.getgid()}: Permission denied" in refused.stderr
    volume.chmod(0o777)
    assert "no telemetry in Bank" in run_job("--system", "bank", "--data-dir", generated).stderr
    for _ in range(2):
        assert run_job("--systems", "bank").stdout.endswith("The volume is ready.\n")
    assert set(hub.downloads.values()) == {1}

    pod = pod_of(render(on_cluster(generated, toolkit=True))["StatefulSet"])
    source = open_source(generated, [system], DATASET, REVISION)
    sizes, copies = source.sizes(Scope("Bank")), copies_of(source, system, Scope("Bank"))

    def connect(*words, toolkit=True):
        """The back end's start of a sample, with Docker in the place of the pod."""
        variables = environment_of(pod)
        variables["KUBERNETES_SERVICE_HOST"] = "127.0.0.1"
        variables["KUBERNETES_SERVICE_PORT"] = urlsplit(hub.url).port

        def execute(program, timeout):
            done = in_docker(
                *(words or ["--network=none"]),
                *(f"--env={name}={value}" for name, value in variables.items()),
                *(f"--volume={volume / path}:{at}:ro" for path, at, _ in from_the_volume(pod)),
                *(image, *program),
            )
            return ExecResult(done.returncode == 0, done.returncode, done.stdout, done.stderr)

        given = Arguments(sandbox="k8s", k8s_image=image, k8s_claim="shared", toolkit=toolkit)
        sandbox = AsyncMock(**{"exec.side_effect": execute})
        return anyio.run(
            Kubernetes(given.sandbox_settings()).connect, sandbox, source, sizes, copies
        )

    def problem(*words, **options):
        with pytest.raises(SandboxFault) as fault:
            connect(*words, **options)
        return str(fault.value)

    columnar = volume / ".openrca/columnar/v1"
    assert connect().sizes == sizes | {
        f"/opt/openrca/columnar/{path.relative_to(columnar)}": path.stat().st_size
        for path in columnar.rglob("*.parquet")
    }
    assert "can reach the network" in problem("--network=host")
    token = f"--volume={__file__}:/var/run/secrets/kubernetes.io/serviceaccount/token:ro"
    assert "service-account token" in problem("--network=none", token)
    assert "another version or toolkit setting" in problem(toolkit=False)
    next(columnar.glob("Bank/telemetry/*/*/*.json")).unlink()
    assert "lacks an up-to-date columnar copy" in problem()
    (volume / "Bank" / "record.csv").rename(volume / "Bank" / "telemetry" / "notes.csv")
    assert "holds Bank/telemetry/notes.csv" in problem()
    table = volume / next(iter(sizes))
    table.write_bytes(b"timestamp\n")
    assert "It holds other data" in problem()
    table.unlink()
    assert f"lacks {next(iter(sizes))}. Fill it with the Job" in problem()


@pytest.mark.cluster
@pytest.mark.docker
def test_the_job_writes_the_disguise_that_a_pod_mounts(generated, tmp_path):
    image = command("openrca", "k8s", "image", REPOSITORY, "--toolkit").stdout.splitlines()[-1]
    volume = tmp_path / "volume"
    shutil.copytree(generated / "Bank/telemetry", volume / "Bank/telemetry")
    volume.chmod(0o777)
    words = ("--systems", "bank", "--data-dir", generated, "--disguise", 11, "--toolkit")
    (container,) = pod_of(job(*words))["containers"]
    docker = ["docker", "run", "--rm", "--read-only", "--tmpfs=/tmp", "--network=none"]
    subprocess.run(
        [*docker, f"--volume={volume}:/volume", image, *container["command"]], check=True
    )

    arguments = {"toolkit": True, "disguise": 11}
    pod = pod_of(render(on_cluster(generated, **arguments))["StatefulSet"])
    assert all(path.startswith(".openrca/disguised/") for path, *_ in from_the_volume(pod))

    def execute(program, timeout):
        # The kubelet sets these two. The container has no network.
        api = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": 443}
        options = [f"--env={name}={value}" for name, value in (environment_of(pod) | api).items()]
        options += [f"--volume={volume / path}:{at}:ro" for path, at, _ in from_the_volume(pod)]
        line = [*docker, *options, image, *program]
        return ExecResult(True, 0, subprocess.check_output(line, text=True), "")

    planned, _ = plan_run("Bank", on_cluster(generated, Arguments, **arguments))
    backend, source = planned.options.backend, planned.source
    sandbox = AsyncMock(**{"exec.side_effect": execute})
    files = anyio.run(gather_files, backend, source, planned.systems[0], Scope("Bank"), False)
    kernel = anyio.run(backend.connect, sandbox, source, files.sizes, files.copies)
    assert len(kernel.sizes) == 2 * len(list(volume.glob("Bank/telemetry/*/*/*.csv")))
    assert all(kernel.sizes.values())
    next(volume.glob(".openrca/disguised/*/*/Bank/telemetry/*/*/*.csv")).unlink()
    with pytest.raises(SandboxFault, match="`openrca k8s job --disguise 11 --toolkit`"):
        anyio.run(backend.connect, sandbox, source, files.sizes, files.copies)


@pytest.mark.cluster
def test_the_host_pulls_only_questions_and_a_missing_cluster_is_no_score(hub, monkeypatch):
    monkeypatch.setenv("PATH", with_readable_helm(Path.cwd()))
    monkeypatch.setenv("KUBECONFIG", str(Path("absent").absolute()))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    command(
        *("inspect", "eval", "openrca_inspect/bank", "--model", "mockllm/model", "--limit", 1),
        *("-T", "sandbox=k8s", "-T", f"k8s_image={REPOSITORY}", "-T", "toolkit=true"),
        check=False,
    )
    ((sample,),) = (log.samples for log in logs())
    assert sample.error
    assert not sample.scores
    assert not list(Path("cache").glob("Bank/telemetry"))


def test_only_a_pod_that_may_yet_answer_is_waited_for():
    def raised_by(cause):
        error = K8sError("Error during: exec.")
        error.__cause__ = cause
        return error

    def restart(reason):
        place = {"pod_name": "a", "container_name": "default", "restart_count": 1}
        return raised_by(ContainerRestartedError(**place, last_reason=reason))

    replaced = PodReplacedError(pod_name="a", old_uid="1", new_uid="2", new_restart_count=0)
    assert Kubernetes.is_restarting(raised_by(ConnectionError()))
    assert not any(
        map(Kubernetes.is_restarting, [restart("Error"), raised_by(replaced), OSError()])
    )
    with pytest.raises(RanOutOfMemory):
        Kubernetes.is_restarting(restart("OOMKilled"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sandbox": "k8s"}, "needs -T k8s_image"),
        ({"k8s_image": "a/b"}, "without -T sandbox=k8s"),
        ({"sandbox": "k8s", "k8s_image": "a\nprivileged: true"}, "not an image's name"),
        ({"sandbox": "k8s", "k8s_image": "https://a/b"}, "not an image's name"),
        ({"sandbox": "k8s", "k8s_image": "a", "k8s_claim": "My Claim"}, "The claim"),
        ({"sandbox": "k8s", "k8s_image": "a", "k8s_runtime_class": "a: b"}, "The runtime class"),
    ],
)
def test_a_mistake_in_the_arguments_is_named(generated, arguments, message):
    with pytest.raises(OpenRCAError, match=message):
        bank(data_dir=str(generated), **arguments)


@pytest.mark.slow
def test_what_is_not_installed_is_named(generated, monkeypatch):
    monkeypatch.setenv("PATH", str(Path.cwd()))
    with pytest.raises(OpenRCAError, match="needs Helm"):
        check_helm()
    Path("helm").write_text("#!/bin/sh\necho v4.2.0+conda-forge+g3e5ed4b", encoding="utf-8")
    Path("helm").chmod(0o755)
    words = ("-T", f"data_dir={generated}", "-T", "sandbox=k8s", "-T", "k8s_image=a")
    printed = command(
        "inspect", "eval", "openrca_inspect/bank", "--model", "none", *words, check=False
    )
    assert "Install Helm's own build" in printed.stdout
    assert "Traceback" not in printed.stdout
    monkeypatch.setitem(sys.modules, "k8s_sandbox", None)
    with pytest.raises(OpenRCAError, match=r'pip install "openrca-inspect\[k8s\]"'):
        on_cluster(generated)


def test_the_job_takes_days_and_keeps_a_given_tag():
    (container,) = pod_of(job("--days", "2022-03-21"))["containers"]
    scopes = [[f"Market/cloudbed-{number}", "2022_03_21"] for number in (1, 2)]
    assert json.loads(container["command"][-1])["scopes"] == scopes
    assert "image: a/b:mine\n" in openrca("k8s", "job", "a/b:mine").stdout
    assert "Unknown day" in refusal("k8s", "job", "a/b", "--days", "2000_01_01")
    assert "only --toolkit needs a Job" in refusal("k8s", "job", "a/b", "--data-dir", ".")
