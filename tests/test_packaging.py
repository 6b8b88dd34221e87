"""The package outside the checkout. Dependencies come from this environment, not the network."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from testbed.support import ROOT, command, logs

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def wheel(source):
    """The wheel that pip builds from a folder or a URL."""
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", "dist", source], check=True)
    return next(Path("dist").glob("*.whl"))


def git_url():
    copy = Path("repository").absolute()
    for name in ("openrca_inspect", "compose"):
        shutil.copytree(ROOT / name, copy / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore", "openrca_verifiers.py"):
        shutil.copy(ROOT / name, copy)
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    return f"git+{copy.as_uri()}"


@pytest.mark.parametrize(
    ("source", "sandbox"),
    [(ROOT.as_posix, "local"), pytest.param(git_url, "docker", marks=pytest.mark.docker)],
    ids=["wheel", "git"],
)
def test_the_tasks_run_from_an_installed_copy(generated, source, sandbox):
    venv = Path("venv").absolute()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    python = venv / "bin" / "python"
    install = ["--python", python, "install", *OFFLINE, wheel(source())]
    subprocess.run([*PIP, *install], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"), encoding="utf-8")

    where = "from openrca_inspect.backends.image import COMPOSE_FOLDER; print(COMPOSE_FOLDER)"
    assert command(python, "-c", where).stdout.startswith(str(packages))
    assert "synth" in command(venv / "bin" / "openrca", "--help").stdout
    command(
        *(python, "-m", "inspect_ai", "eval", "openrca_inspect/market", "--model", "none"),
        *("--solver", "openrca_inspect/detector", "--limit", "1"),
        *("-T", f"data_dir={generated}", "-T", f"sandbox={sandbox}"),
    )
    (log,) = logs()
    assert (log.status, log.eval.task) == ("success", "openrca_inspect/market")
