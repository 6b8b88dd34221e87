"""Visitors, who arrive at random and do not wait for each other."""

import random
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException

from benchmarks.fault_lab.topologies import Topology


class Traffic:
    def __init__(self, topology: Topology, port: int) -> None:
        self.entries = topology.entries
        self.requests_a_second = topology.requests_a_second
        self.port = port
        self.is_over = threading.Event()

    def __enter__(self) -> "Traffic":
        threading.Thread(target=self.send_visitors, daemon=True).start()
        return self

    def __exit__(self, *_) -> None:
        self.is_over.set()

    def send_visitors(self) -> None:
        while not self.is_over.wait(random.expovariate(self.requests_a_second)):
            threading.Thread(target=self.visit, daemon=True).start()

    def visit(self) -> None:
        path = f"/{random.choice(self.entries)}/items/{random.randint(1, 300)}"
        connection = HTTPConnection("127.0.0.1", self.port, timeout=10)
        with suppress(OSError, HTTPException), closing(connection):
            connection.request("GET", path, headers={"User-Agent": "Mozilla/5.0"})
            connection.getresponse().read()
