"""A real kernel without an eval (in a folder or a container), and an eval without a kernel."""

import ast
import io
import os
import subprocess
import sys
import tempfile
import traceback
import uuid
from collections import Counter
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path
from socket import SHUT_WR

from openrca_inspect import bank
from openrca_inspect.backends import interface
from openrca_inspect.runtime.kernel.client import connect
from openrca_inspect.runtime.kernel.engine_entry import call_engine
from openrca_inspect.runtime.protocol import CLIENT, Call, EngineCall, Reply

_CELL = "<cell>"
_IMPORTS = """
import json, os, re, pytz
from datetime import datetime, timedelta
import numpy as np, pandas as pd
"""


class Kernel:
    def __init__(self, send):
        self.send, self.events = send, Counter()
        self.said_before_check = send(Call("early", "bash", "echo ran", 60).encode())
        self.libraries = self.call("check", "{}").libraries

    def call(self, tool, text, timeout=120):
        reply = Reply.decode(self.send(Call(uuid.uuid4().hex, tool, text, timeout).encode()))
        assert not reply.fault
        self.events.update(reply.events)
        return reply

    def py(self, code, **options):
        return self.call("python", code, **options).text

    def sh(self, command, **options):
        return self.call("bash", command, **options).text


@contextmanager
def in_folder(data_dir):
    # Not pytest's folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory() as folder:
        address = f"{folder}/socket"

        def send(call):
            with closing(connect(address)) as connection:
                connection.sendall(call.encode())
                connection.shutdown(SHUT_WR)
                return b"".join(iter(lambda: connection.recv(2**16), b""))

        module = "openrca_inspect.runtime.kernel.server"
        command = [sys.executable, "-Pm", module, address, f"{folder}/work", str(os.getpid())]
        variables = {"DATA_DIR": str(data_dir), "IPYTHONDIR": folder, "TZ": "Asia/Tokyo"}
        with subprocess.Popen(command, env=os.environ | variables):
            try:
                yield Kernel(send)
            finally:
                Path(address).unlink(missing_ok=True)


@contextmanager
def in_container(data_dir, memory="512m"):
    task = bank(data_dir=str(data_dir), num_examples=1, cpus=1, memory=memory)
    name = f"openrca-test-{uuid.uuid4().hex[:8]}"
    compose = ["docker", "compose", "--project-name", name, "--file", task.sandbox.config]

    def send(call):
        command = ["docker", "exec", "--interactive", f"{name}-default-1", *CLIENT]
        # As the host does, since a call can kill its own client.
        for _ in range(3):
            sent = subprocess.run(command, input=call.encode(), capture_output=True, check=False)
            if sent.returncode == 0:
                break
        return sent.stdout

    try:
        subprocess.run([*compose, "up", "--detach"], check=True)
        yield Kernel(send)
    finally:
        subprocess.run([*compose, "down"], check=True)


class InstantKernel:
    """Runs harmless cells in this process, and replies as the real kernel does.

    It has no files, time limit, hints or figures, and shows only the outermost line of an error.
    """

    def __init__(self):
        self._variables = {}
        exec(_IMPORTS, self._variables)

    def call(self, tool, text):
        if tool == "check":
            return Reply("")
        if tool == "engine":
            try:
                return Reply("", succeeded=True, answer=call_engine(EngineCall.decode(text)))
            except Exception as error:
                return _failure(traceback.format_exc(), error)
        assert tool == "python", f"{tool} needs the marker real_kernel"
        with redirect_stdout(io.StringIO()) as printed:
            try:
                self._run(text)
            except Exception as error:
                return _failure(printed.getvalue() + _describe(error, text), error)
        return Reply(printed.getvalue().rstrip("\n"), succeeded=True)

    def _run(self, code):
        """Only the value of the last statement is shown."""
        statements = ast.parse(code, _CELL).body
        last = statements.pop() if statements and isinstance(statements[-1], ast.Expr) else None
        exec(compile(ast.Module(statements, []), _CELL, "exec"), self._variables)
        if last:
            value = eval(compile(ast.Expression(last.value), _CELL, "eval"), self._variables)
            if value is not None:
                print(repr(value))


def _describe(error, code):
    message = "".join(traceback.format_exception_only(error))
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename == _CELL:
            return f"Line {frame.lineno}: {code.splitlines()[frame.lineno - 1].strip()}\n{message}"
    return message


def _failure(text, error):
    return Reply(text.rstrip("\n"), status="exception", exception=type(error).__name__)


def replace_local_kernel(monkeypatch):
    """For tests of what surrounds the kernel."""
    kernel = InstantKernel()

    async def connect(backend, sandbox, source, sizes, copies):
        return interface.Kernel(["unused"], "data", sizes)

    async def deliver(sample, tool, text):
        return kernel.call(tool, text)

    monkeypatch.setattr("openrca_inspect.backends.local.Local.connect", connect)
    monkeypatch.setattr("openrca_inspect.backends.calls._deliver", deliver)
