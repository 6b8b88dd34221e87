import dataclasses
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from openrca_inspect import bank
from openrca_inspect.backends import doctor
from openrca_inspect.backends.docker import backend, engine_checks
from openrca_inspect.backends.docker.engine import Engine
from openrca_inspect.backends.docker.engine_checks import (
    engine_problems,
    folder_problem,
)
from openrca_inspect.cli import main
from testbed.support import BIN, command

GIB = 2**30
GOOD = Engine("http+docker://localhost", "26.1.5+dfsg1", "2.26.1-4", "6.1.0-18", 4, 20 * GIB)
# As `docker info` has them on real engines of these kinds.
REMAPPED = {"security_options": ("name=seccomp,profile=builtin", "name=userns")}
ROOTLESS = {"security_options": ("name=seccomp,profile=builtin", "name=rootless")}


def ask_the_doctor(*words):
    done = CliRunner().invoke(main, ["doctor", *map(str, words)], catch_exceptions=False)
    assert done.exit_code == ("problem " in done.stdout)
    return done.stdout


@pytest.fixture
def start_on(monkeypatch, data):
    """What the doctor and a run's start make of an engine that describes itself in this way."""

    def start(uid, **change):
        engine, warnings = dataclasses.replace(GOOD, **change), []
        monkeypatch.setattr(os, "getuid", lambda: uid)
        monkeypatch.setattr(os, "getgid", lambda: 100)
        monkeypatch.setattr(backend.logger, "warning", warnings.append)
        for module in (backend, doctor):
            monkeypatch.setattr(module, "inspect_engine", lambda: engine)
        for module in (backend, doctor, engine_checks):
            monkeypatch.setattr(module, "has_image", lambda name: False)
        task = bank(data_dir=str(data))
        printed = ask_the_doctor("--data-dir", data, "--systems", "bank", "--max-sandboxes", 1)
        # Both say the same.
        assert re.findall("(?m)^(?:warning|problem) +(.*)", printed) == warnings
        project = yaml.safe_load(Path(task.sandbox.config).read_bytes())
        return project["services"]["default"], task.metadata["openrca"], printed

    return start


@pytest.mark.parametrize(
    ("uid", "kind", "user"),
    [
        (1_234_567, {}, "1234567:100"),
        (0, {}, "65534:65534"),
        (1_234_567, REMAPPED, "65534:65534"),
        (1_234_567, ROOTLESS, "0:0"),
    ],
)
@pytest.mark.parametrize("private", ["telemetry", "telemetry/*/trace", "telemetry/*/log/*.csv"])
def test_the_agent_can_read_private_files_or_the_fix_is_named(
    start_on, data, uid, kind, user, private
):
    subprocess.run(["chmod", "-R", "a+rX", data], check=True)
    # Nothing above the mount matters.
    (data / "Bank").chmod(0o700)
    path = next(data.glob(f"Bank/{private}"))
    path.chmod(0o700)
    agent, _, printed = start_on(uid, **kind)
    assert (agent["user"], agent["cpus"]) == (user, "2.0")
    assert (f"cannot read {path}. " in printed) == (user == "65534:65534")
    for fix in re.findall("Run: (.*)", printed):
        subprocess.run(fix, shell=True, check=True)
    assert "problem " not in start_on(uid, **kind)[2]


def test_the_folders_of_linked_files_may_be_private(start_on, data):
    subprocess.run(["chmod", "-R", "a+rX", data], check=True)
    table = next(data.glob("Bank/telemetry/*/log/*.csv"))
    table.symlink_to(table.rename(data / "blob"))
    table.parent.chmod(0o700)
    assert "problem " not in start_on(0)[2]


def test_a_missing_system_is_a_problem_only_if_it_was_asked_for(start_on, data):
    start_on(1000)
    shutil.rmtree(data / "Telecom")
    assert "problem " not in ask_the_doctor("--data-dir", data)
    assert "problem " in ask_the_doctor("--data-dir", data, "--systems", "bank,telecom")


def test_an_image_is_built_only_if_the_engine_lacks_it(start_on, data, monkeypatch):
    assert Path(start_on(1000)[0]["build"]["context"], "Dockerfile").is_file()
    monkeypatch.setattr(backend, "has_image", lambda name: True)
    project = yaml.safe_load(Path(bank(data_dir=str(data)).sandbox.config).read_bytes())
    assert {"build", "x-local"} & set(project["services"]["default"]) == {"x-local"}


@pytest.mark.parametrize("unenforced", [("cpus",), ("memory", "processes")])
def test_limits_that_do_not_hold_are_named_and_recorded(start_on, unenforced):
    agent, recorded, printed = start_on(1000, unenforced=unenforced, **ROOTLESS)
    assert ("cpus" in agent) == ("cpus" not in unenforced)
    assert recorded["unenforced_limits"] == list(unenforced)
    assert (
        f"warning  The Docker engine cannot limit a sandbox's {', '.join(unenforced)}," in printed
    )
    assert "Delegate=cpu memory pids" in printed


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": "20.10.24"}, "Docker Engine is 20.10.24, and read-only mounts need 25.0"),
        ({"compose_version": ""}, "Docker Compose is not installed"),
        ({"kernel_version": "5.4.0"}, "need 5.12"),
        ({"version": "4.3.1", "compose_version": "", "is_podman": True}, "leads to Podman"),
        ({"cpus": 1}, "-T cpus=1"),
    ],
)
def test_an_unfit_engine_is_explained(change, message):
    assert engine_problems(GOOD, cpus=2) == []
    (problem,) = engine_problems(dataclasses.replace(GOOD, **change), cpus=2)
    assert message in problem


@pytest.mark.parametrize(
    ("said", "advice"),
    [
        # From `docker version` with Podman 4.3.1 as the command, and then as the server.
        ("Client:       Podman Engine", "leads to Podman"),
        ("Server: linux/amd64/debian-12\n Podman Engine:", "leads to Podman"),
        ("Client: Docker Engine - Community", "Start Docker"),
    ],
)
def test_podman_is_told_from_a_stopped_docker(said, advice, tmp_path, monkeypatch):
    Path("docker").write_text(f"#!/bin/sh\necho '{said}'\n", encoding="utf-8")
    Path("docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    assert advice in ask_the_doctor()


@pytest.mark.parametrize("address", ["https://build.example:2376", "http+docker://ssh"])
def test_a_remote_engine_is_explained(address, tmp_path):
    assert folder_problem(GOOD, tmp_path, images=[]) is None
    remote = dataclasses.replace(GOOD, address=address)
    assert "-T data_dir" in folder_problem(remote, tmp_path, images=[])


@pytest.mark.docker
def test_an_engine_that_cannot_see_the_folder_is_found_out(image, tmp_path):
    images = [image]
    assert folder_problem(GOOD, tmp_path, images) is None
    # A folder that exists for this process alone: /proc/self is another process to the engine.
    private = Path(f"/proc/self/task/{os.getpid()}")
    assert "cannot see" in folder_problem(GOOD, private, images)


def test_a_small_engine_is_never_advised_a_limit_that_the_model_would_pay_for():
    assert doctor._check_memory(GOOD, 8 * GIB, max_sandboxes=8).level == "ok"
    level, text = doctor._check_memory(GOOD, 32 * GIB, max_sandboxes=None)
    assert level == "warning"
    assert "Give the engine more memory" in text
    assert "-T memory" not in text


@pytest.mark.slow
def test_missing_docker_is_explained_by_the_doctor_and_before_a_run(generated, monkeypatch):
    monkeypatch.setenv("PATH", str(BIN))
    monkeypatch.setenv("OPENRCA_DATA_DIR", str(generated))
    for words in (
        ("openrca", "doctor"),
        ("openrca", "demo", "--sandbox", "docker"),
        ("inspect", "eval", "openrca_inspect/bank", "--model", "none"),
    ):
        done = command(*words, check=False)
        assert done.returncode == 1
        assert "-T sandbox=local" in done.stdout
        assert "Traceback" not in done.stdout


@pytest.mark.docker
def test_the_engine_of_the_current_context_is_found(tmp_path, monkeypatch):
    docker = Path(shutil.which("docker"))
    host = command(docker, "context", "inspect", "--format={{.Endpoints.docker.Host}}").stdout
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    command(docker, "context", "create", "desktop", f"--docker=host={host.strip()}")
    command(docker, "context", "use", "desktop")
    assert "ok       openrca-inspect-sandbox" in ask_the_doctor()


@pytest.mark.docker
def test_a_stopped_engine_is_explained(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    assert "Start Docker" in ask_the_doctor()


@pytest.mark.docker
def test_the_doctor_on_a_good_machine_with_some_of_the_data(data):
    shutil.rmtree(data / "Market")
    shutil.rmtree(data / "Bank/telemetry/2021_03_04")
    printed = ask_the_doctor("--data-dir", data, "--cpus", "1")
    assert "problem " not in printed
    assert "cannot limit" not in printed
    assert "ok       Docker Engine" in printed
    assert "Telecom: 4 cases, with all their telemetry" in printed
    assert "such as Bank/telemetry/2021_03_04" in printed
    assert "Market/cloudbed-1 is not in the folder" in printed
