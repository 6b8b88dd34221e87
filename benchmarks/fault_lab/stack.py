"""One running copy of a topology. Leaving its `with` block ends every process that it started."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil
import psycopg

from benchmarks.fault_lab import programs
from benchmarks.fault_lab.clients import ROWS, TABLE, postgres_address
from benchmarks.fault_lab.topologies import Topology

ROOT = Path(__file__).parents[2]
START_SECONDS = 120
# Below the ports that the kernel hands out, so that nobody gets the port of a killed service.
_PORTS = iter(range(random.randrange(12_000, 22_000), 32_000))


class Interrupted(Exception):
    """The user stopped the lab."""


def free_port() -> int:
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("The lab has used all its ports. Record fewer runs in one command.")


def as_text(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


class Stack(ExitStack):
    def __init__(self, topology: Topology, interrupted: threading.Event) -> None:
        super().__init__()
        self.topology = topology
        self.interrupted = interrupted
        self.processes: dict[str, subprocess.Popen] = {}
        self.versions = dict.fromkeys(topology.services, "1.8.2")
        stores = [topology.nginx, topology.redis, topology.postgres]
        names = [*topology.services, *stores, *map(programs.exporter_of, stores), "prometheus"]
        self.ports = {name: free_port() for name in names}
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="lab-stack-")))
        # PostgreSQL and nginx's workers may run as another user.
        self.scratch.chmod(0o755)
        self.exports = self.scratch / "exports"
        self.exports.mkdir()

    def start(self) -> None:
        topology = self.topology
        redis = programs.redis(self.ports[topology.redis], self.scratch)
        self.start_program(topology.redis, redis, self.exports)
        postgres = programs.postgres(self.ports[topology.postgres], self.scratch)
        self.start_program(topology.postgres, postgres, self.exports, programs.PLAIN_USER)
        self.create_table()
        for name in reversed(topology.services):
            self.start_service(name)
        nginx = programs.nginx(topology, self.ports, self.scratch, self.exports)
        self.start_program(topology.nginx, nginx, self.scratch)
        for name, command in programs.exporters(topology, self.ports).items():
            self.start_program(name, command, self.scratch)
        prometheus = programs.prometheus(topology, self.ports, self.scratch)
        self.start_program("prometheus", prometheus, self.scratch)

    def wait(self, seconds: float) -> None:
        if self.interrupted.wait(max(0, seconds)):
            raise Interrupted

    def start_program(
        self, name: str, command: list[str], log_folder: Path, user: str | None = None
    ) -> None:
        log = log_folder / f"{name}.log"
        process = self.launch(name, command, log, user=user, cwd=self.scratch)
        deadline = time.monotonic() + START_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.ports[name])):
                return
            self.wait(0.2)
        raise RuntimeError(f"{name} did not start:\n{log.read_text(encoding='utf-8')}")

    def start_service(self, name: str, defect: dict | None = None) -> None:
        settings = {
            "name": name,
            "topology": self.topology.name,
            "version": self.versions[name],
            "ports": self.ports,
            "defect": defect or {},
        }
        command = [sys.executable, "-m", "benchmarks.fault_lab.service", json.dumps(settings)]
        log = self.exports / f"{name}.log"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = self.launch(name, command, log, cwd=ROOT, **pipes)
        if not process.stdout.readline():
            raise RuntimeError(f"{name} did not start:\n{log.read_text(encoding='utf-8')}")

    def launch(self, name: str, command: list[str], log: Path, **options) -> subprocess.Popen:
        environment = {**os.environ, "TZ": "UTC", "GOMAXPROCS": "1"}
        with log.open("ab") as file:
            options = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, **options}
            # In a group of its own, so that Ctrl-C reaches only the lab, which then ends it.
            process = subprocess.Popen(command, env=environment, process_group=0, **options)
        self.callback(end, process)
        self.processes[name] = process
        return process

    def connect_to_postgres(self, user: str) -> psycopg.Connection:
        address = postgres_address(self.ports[self.topology.postgres], user)
        return psycopg.connect(address, autocommit=True)

    def create_table(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                connection = self.connect_to_postgres("postgres")
                break
            except psycopg.OperationalError:
                if time.monotonic() > deadline:
                    raise
                self.wait(0.5)
        with connection:
            connection.execute(
                f"CREATE ROLE app LOGIN; CREATE TABLE {TABLE} (id int PRIMARY KEY, views int);"
                f"INSERT INTO {TABLE} SELECT generate_series(1, {ROWS}), 0;"
                f"GRANT ALL ON {TABLE} TO app"
            )

    def switch_on(self, name: str, defect: dict) -> None:
        self.processes[name].stdin.write(json.dumps(defect).encode() + b"\n")
        self.processes[name].stdin.flush()

    def deploy(self, name: str, defect: dict | None = None) -> None:
        """Replaces a service by its next version, with no gap, and notes that in deploys.csv."""
        old = self.processes[name]
        self.versions[name] = "1.9.0"
        record = self.exports / "deploys.csv"
        header = "" if record.exists() else "time,service,event,version\n"
        with record.open("a", encoding="utf-8") as file:
            file.write(f"{header}{as_text(time.time())},{name},deploy,{self.versions[name]}\n")
        self.start_service(name, defect)
        old.stdin.close()


def signal_with_children(process: subprocess.Popen, number: int) -> None:
    if process.poll() is not None:
        return
    parent = psutil.Process(process.pid)
    # Stopped first, so that it starts no child that the list would miss.
    parent.suspend()
    for member in (*parent.children(recursive=True), parent):
        with suppress(psutil.NoSuchProcess):
            member.send_signal(number)


def end(process: subprocess.Popen) -> None:
    if process.args[0] == "postgres":
        # Killed outright, it would leave its shared memory behind.
        process.send_signal(signal.SIGQUIT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
    signal_with_children(process, signal.SIGKILL)
    process.wait()
