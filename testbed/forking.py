"""Running `inspect` and `openrca` in forks of a process that has already imported Inspect.

Importing it takes several seconds, which would otherwise be most of the suite's time. This package
and the Hub's client are not imported ahead, so each command loads them under its own environment.
"""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
from importlib.metadata import entry_points
from pathlib import Path
from tempfile import NamedTemporaryFile

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("inspect_ai._cli.main", "inspect_ai.agent._acp.server"),
        # A sample's start imports every provider that is installed.
        *("inspect_ai.model._providers.anthropic", "inspect_ai.model._providers.openai"),
        *("fastapi", "inspect_swe", "k8s_sandbox", "openai.resources", "pandas", "pytest"),
    ]
)


class Forked:
    """The part of `subprocess.Popen` that the tests use. Both streams go to one."""

    def __init__(self, words):
        self._words = words
        self._output = NamedTemporaryFile()  # noqa: SIM115 - it is closed in communicate
        arguments = (words, dict(os.environ), Path.cwd(), self._output.name)
        self._process = _CONTEXT.Process(target=_run, args=arguments)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self._process.kill()

    def wait(self, timeout=600):
        self._process.join(timeout)
        if self.returncode is None:
            self.kill()
            raise subprocess.TimeoutExpired(self._words, timeout)
        return self.returncode

    def communicate(self, timeout=600):
        self.wait(timeout)
        with self._output:
            return self._output.read().decode(), None


def heed_ctrl_c():
    """A shell makes its background jobs, and so all their children, ignore Ctrl-C."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _run(words, variables, folder, output):
    # A collection would touch, and so copy, all that was imported ahead.
    gc.freeze()
    os.environ.clear()
    os.environ.update(variables)
    os.chdir(folder)
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    heed_ctrl_c()
    sys.argv = words
    (script,) = entry_points(group="console_scripts", name=words[0])
    sys.exit(script.load()())
