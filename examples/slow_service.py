"""A real outage on loopback, from instrumented services to a diagnosis and a private benchmark.

    apt-get install prometheus
    pip install opentelemetry-exporter-otlp-json-file opentelemetry-exporter-prometheus
    python examples/slow_service.py outage

Four services call each other. The OpenTelemetry SDK writes their spans and logs to files, and
Prometheus scrapes their metrics. After twelve minutes one of them turns slow, for four.

`diagnose` compares minutes. So that this takes under one, the services stamp what they record with
a clock that starts in the past and runs 32 times as fast. `--real-time` leaves the clock alone.
"""

import argparse
import json
import multiprocessing
import random
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from opentelemetry import propagate
from opentelemetry.exporter.otlp.json.file._log_exporter import FileLogExporter
from opentelemetry.exporter.otlp.json.file.trace_exporter import FileSpanExporter
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import SpanKind, use_span
from prometheus_client import generate_latest

CALLS = {"frontend": ["catalog", "cart"], "cart": ["stock"], "catalog": [], "stock": []}
QUERY = '{__name__=~"http_server_.*|process_(cpu_seconds_total|resident_memory_bytes)"}'
HEALTHY, SLOW = 12 * 60, 4 * 60


@dataclass(frozen=True)
class Clock:
    began: float
    showed: float
    speed: int

    def now(self) -> float:
        return self.showed + (time.time() - self.began) * self.speed

    def nanoseconds(self) -> int:
        return int(self.now() * 1e9)

    def __str__(self) -> str:
        return f"{datetime.fromtimestamp(self.now(), UTC):%Y-%m-%d %H:%M:%S}"


def fast_clock() -> Clock:
    """From the start of a half hour, which is what a question covers.

    Prometheus takes samples that are up to an hour old.
    """
    now = time.time()
    return Clock(now, (now - 20 * 60) // 1800 * 1800, 32)


def get(port: int, path: str = "/", headers: dict[str, str] | None = None) -> None:
    request = Request(f"http://127.0.0.1:{port}{path}", headers=headers or {})
    build_opener(ProxyHandler({})).open(request, timeout=30).close()


def serve(name: str, ports: dict[str, int], exports: Path, clock: Clock, is_slow, is_over) -> None:
    """One service, in a process of its own."""
    resource = Resource.create({"service.name": name})
    traces, logs = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    traces.add_span_processor(BatchSpanProcessor(FileSpanExporter(exports / f"{name}-spans.jsonl")))
    logs.add_log_record_processor(
        BatchLogRecordProcessor(FileLogExporter(exports / f"{name}-logs.jsonl"))
    )
    meter = MeterProvider([PrometheusMetricReader()], resource).get_meter(name)
    durations = meter.create_histogram("http.server.request.duration", "s")
    tracer, logger = traces.get_tracer(name), logs.get_logger(name)

    @contextmanager
    def span(operation: str, kind: SpanKind, caller=None) -> Iterator[None]:
        started = tracer.start_span(operation, caller, kind, start_time=clock.nanoseconds())
        with use_span(started):
            yield
        started.end(clock.nanoseconds())

    def work() -> None:
        began = clock.now()
        time.sleep(random.uniform(0.008, 0.012) + (0.2 if is_slow.is_set() else 0))
        for callee in CALLS[name]:
            with span(f"GET {callee}", SpanKind.CLIENT):
                propagate.inject(headers := {})
                get(ports[callee], headers=headers)
        durations.record(took := clock.now() - began)
        text = f"Answered in {took * 1000:.0f} ms"
        logger.emit(timestamp=clock.nanoseconds(), severity_text="INFO", body=text)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path == "/":
                caller = propagate.extract({key.lower(): v for key, v in self.headers.items()})
                with span("GET /", SpanKind.SERVER, caller):
                    work()
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            if self.path == "/metrics":
                stamp = b" %d" % (clock.now() * 1000)
                for line in generate_latest().splitlines():
                    self.wfile.write(line + (b"" if line.startswith(b"#") else stamp) + b"\n")

        def log_message(self, *_) -> None:
            pass

    server = ThreadingHTTPServer(("127.0.0.1", ports[name]), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    is_over.wait()
    traces.shutdown()
    logs.shutdown()


def free_ports(names: list[str]) -> dict[str, int]:
    with ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
        return {name: one.getsockname()[1] for name, one in zip(names, taken, strict=True)}


def start_prometheus(folder: Path, ports: dict[str, int], stack: ExitStack) -> None:
    jobs = [
        {"job_name": name, "static_configs": [{"targets": [f"127.0.0.1:{ports[name]}"]}]}
        for name in CALLS
    ]
    settings = {"global": {"scrape_interval": "500ms"}, "scrape_configs": jobs}
    (folder / "prometheus.yml").write_text(json.dumps(settings), encoding="utf-8")
    command = [
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=prometheus",
        f"--web.listen-address=127.0.0.1:{ports['prometheus']}",
        "--log.level=error",
    ]
    stack.callback(stack.enter_context(subprocess.Popen(command, cwd=folder)).terminate)


def wait_until_ready(ports: dict[str, int]) -> None:
    deadline = time.monotonic() + 120
    for name, port in ports.items():
        while True:
            try:
                get(port, "/-/ready")
                break
            except OSError as error:
                if time.monotonic() > deadline:
                    sys.exit(f"{name} did not start: {error}")
                time.sleep(0.2)


def send_requests(port: int, seconds: float) -> None:
    end = time.monotonic() + seconds
    while (began := time.monotonic()) < end:
        get(port)
        time.sleep(max(0, began + 0.25 - time.monotonic()))


def run(folder: Path, program: str, *words: str) -> None:
    print(f"\n$ {shlex.join([program, *words])}", flush=True)
    subprocess.run([Path(sys.executable).with_name(program), *words], cwd=folder, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="a new folder for all that is recorded")
    parser.add_argument("--slow", choices=CALLS, default="stock", help="the service to slow")
    parser.add_argument("--real-time", action="store_true", help="take 16 minutes")
    given = parser.parse_args()
    if not shutil.which("prometheus"):
        sys.exit("prometheus is not on PATH. Install it, as with apt-get install prometheus.")
    if (folder := given.folder).exists():
        sys.exit(f"{folder} exists. Name a new folder.")
    (folder / "exports").mkdir(parents=True)

    ports, is_over = free_ports([*CALLS, "prometheus"]), multiprocessing.Event()
    is_slow = {name: multiprocessing.Event() for name in CALLS}
    with ExitStack() as stack:
        start_prometheus(folder, ports, stack)
        wait_until_ready({"prometheus": ports["prometheus"]})
        clock = Clock(0, 0, 1) if given.real_time else fast_clock()
        services = [
            multiprocessing.Process(
                target=serve,
                args=(name, ports, folder / "exports", clock, is_slow[name], is_over),
                daemon=True,
            )
            for name in CALLS
        ]
        for service in services:
            service.start()
        wait_until_ready(ports)
        print(f"{(start := str(clock))} UTC: all is well", flush=True)
        send_requests(ports["frontend"], HEALTHY / clock.speed)
        is_slow[given.slow].set()
        print(f"{(onset := str(clock))} UTC: {given.slow} turns slow", flush=True)
        send_requests(ports["frontend"], SLOW / clock.speed)
        window = "--start", start, "--end", str(clock)
        is_over.set()
        for service in services:
            service.join()
        server = "--prometheus", f"http://127.0.0.1:{ports['prometheus']}", "--query", QUERY
        run(folder, "openrca", "import", "incident", "exports", *server, *window, "--step", "30")

    run(folder, "openrca", "diagnose", "incident", *window)
    record = f"component,reason,datetime\n{given.slow},slow responses,{onset}\n"
    (folder / "incident/record.csv").write_text(record, encoding="utf-8")
    # The detector runs no model's code, so it needs no container.
    task = "openrca_inspect/custom", "-T", "data_dir=incident", "-T", "sandbox=local"
    solver = "--solver", "openrca_inspect/detector", "--model", "none"
    run(folder, "inspect", "eval", *task, *solver, "--display", "plain", "--log-dir", "logs")


if __name__ == "__main__":
    main()
