"""One small service. Its argument is its settings as JSON.

A line on its standard input switches a defect on, and the end of that input shuts it down.
"""

import json
import random
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import generate_latest

from benchmarks.fault_lab.clients import CLIENTS
from benchmarks.fault_lab.instruments import STYLES
from benchmarks.fault_lab.topologies import TOPOLOGIES

# A healthy service has a few of each.
USUAL_ERROR_SHARE = 0.002
NOT_FOUND_SHARE = 0.02
WARNING_SHARE = 0.01


class Service:
    def __init__(self, settings: dict) -> None:
        self.name = settings["name"]
        self.topology = TOPOLOGIES[settings["topology"]]
        self.style = STYLES[self.topology.style](self.name, settings["version"])
        self.defect = settings["defect"]
        self.usual_seconds = random.Random(self.name).uniform(0.004, 0.02)
        kinds = {self.topology.redis: "redis", self.topology.postgres: "postgres"}
        self.clients = {}
        for callee in self.topology.calls[self.name]:
            client = CLIENTS[kinds.get(callee, "http")]
            timeout = self.topology.timeouts[self.name]
            self.clients[callee] = client(settings["ports"][callee], timeout)

    def answer(self, path: str) -> int:
        began = time.monotonic()
        with self.style.running.track_inprogress():
            try:
                status = self.work(path)
            except Exception:
                self.style.log.exception("Unhandled exception while serving %s", path)
                status = 500
        self.style.answered(path, status, time.monotonic() - began)
        return status

    def work(self, path: str) -> int:
        time.sleep(self.usual_seconds * random.lognormvariate(0, 0.4))
        if random.random() < NOT_FOUND_SHARE:
            return 404
        if random.random() < WARNING_SHARE:
            self.style.log.warning("Client sent the deprecated header X-Api-Version")
        if random.random() < USUAL_ERROR_SHARE:
            raise ValueError(f"invalid cursor {random.getrandbits(32):x}")
        if random.random() < self.defect.get("failing_share", 0):
            raise KeyError("region")
        if random.random() < self.defect.get("slow_share", 0):
            time.sleep(self.defect["delay_seconds"] * random.uniform(0.8, 1.2))
        return self.call_others(path)

    def call_others(self, path: str) -> int:
        for callee, client in self.clients.items():
            if random.random() > self.topology.call_share:
                continue
            try:
                client.call(path)
            except Exception as error:
                if (self.name, callee) not in self.topology.optional_calls:
                    return self.style.call_failed(callee, path)
                self.style.log.warning("Carrying on without the cache: %s", error)
            else:
                self.style.called(callee)
        return 200

    def run_background_jobs(self) -> None:
        kept = []
        while True:
            busy_seconds = self.defect.get("busy_share", 0)
            busy_until = time.monotonic() + busy_seconds
            while time.monotonic() < busy_until:
                pass
            if "leaked_bytes_a_second" in self.defect:
                kept.append(b"x" * self.defect["leaked_bytes_a_second"])
            time.sleep(1 - busy_seconds)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/metrics":
            status = 200
            body = generate_latest()
        else:
            status = self.server.service.answer(self.path)
            body = b"x" * random.randint(200, 900)
        # The caller may have given up.
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_) -> None:
        pass


class Server(ThreadingHTTPServer):
    # A new version listens before the old one stops, which then finishes its requests.
    allow_reuse_port = True
    daemon_threads = False
    request_queue_size = 128


def main() -> None:
    settings = json.loads(sys.argv[1])
    service = Service(settings)
    port = settings["ports"][service.name]
    with Server(("127.0.0.1", port), Handler) as server:
        server.service = service
        threading.Thread(target=server.serve_forever, daemon=True).start()
        threading.Thread(target=service.run_background_jobs, daemon=True).start()
        service.style.log.info("Version %s is listening on port %d", settings["version"], port)
        print("ready", flush=True)
        try:
            for line in sys.stdin:
                service.defect = json.loads(line)
                if service.defect.get("crashes"):
                    raise RuntimeError("checksum mismatch in state file")
            service.style.log.info("Shutting down")
        finally:
            server.shutdown()


if __name__ == "__main__":
    main()
