"""Native Windows, imitated: it is pointed to WSL, and other Inspect tasks are left alone."""

import sys
from pathlib import Path

import pytest

from openrca_inspect.cli import main
from testbed.support import command

# The libraries are loaded first, since each has its own code for the real Windows.
WINDOWS = """
import os, platform, signal, sys
import docker, duckdb, huggingface_hub.utils, inspect_ai, pandas, psutil
platform.system = lambda: "Windows"
for name in ("fcntl", "grp", "pwd", "resource", "termios"):
    sys.modules[name] = None
for name in ("getuid", "getgid", "fork", "killpg", "setsid", "statvfs", "sched_getaffinity"):
    vars(os).pop(name, None)
del signal.SIGKILL, signal.SIGHUP

import openrca_inspect._registry
import openrca_inspect.cli
from openrca_inspect import OpenRCAError, bank, custom, market, openrca, pull, telecom
from openrca_inspect.training import Environment

for door in (bank, custom, market, openrca, telecom, pull, Environment):
    try:
        door()
    except OpenRCAError as error:
        print(error.message)
"""


@pytest.mark.slow
def test_the_entry_point_loads_and_the_python_doors_point_to_wsl():
    assert command(Path(sys.executable), "-c", WINDOWS).stdout.count("wsl --install") == 7


@pytest.mark.parametrize("name", main.commands)
def test_every_command_points_to_wsl(name, monkeypatch, capsys):
    monkeypatch.setattr("platform.system", lambda: "Windows")
    with pytest.raises(SystemExit, match="1"):
        main([name])
    assert "wsl --install" in capsys.readouterr().err
