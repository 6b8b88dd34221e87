"""The two styles in which the lab's services write their metrics and logs."""

import json
import logging
import sys
import uuid
from datetime import UTC, datetime

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "ts": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": record.name,
            "msg": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["error"] = f"{record.exc_info[0].__name__}: {record.exc_info[1]}"
            line["stack"] = self.formatException(record.exc_info)
        return json.dumps(line)


def new_logger(name: str, formatter: logging.Formatter) -> logging.Logger:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(formatter)
    logger = logging.getLogger(name)
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    return logger


class JsonStyle:
    """A JSON line for each request. Errors and client metrics name the callee."""

    def __init__(self, name: str, version: str) -> None:
        self.log = new_logger(name, JsonFormatter())
        self.requests = Counter("http_requests", "Requests answered.", ["code"])
        self.durations = Histogram("http_request_duration_seconds", "Time to answer.")
        self.calls = Counter("upstream_requests", "Calls made.", ["upstream", "result"])
        self.running = Gauge("http_requests_in_flight", "Requests being answered.")
        Gauge("app_build_info", "The running build.", ["version"]).labels(version).set(1)

    def answered(self, path: str, status: int, seconds: float) -> None:
        self.requests.labels(status).inc()
        self.durations.observe(seconds)
        fields = {
            "path": path,
            "status": status,
            "duration_ms": round(seconds * 1000, 1),
            "request_id": uuid.uuid4().hex[:16],
        }
        self.log.info("request completed", extra={"fields": fields})

    def called(self, callee: str) -> None:
        self.calls.labels(callee, "ok").inc()

    def call_failed(self, callee: str, path: str) -> int:
        """Reports the exception that is being handled, and returns the status to answer with."""
        self.calls.labels(callee, "error").inc()
        self.log.exception("upstream call failed", extra={"fields": {"upstream": callee}})
        return 502


class PlainStyle:
    """Micrometer's metrics, and plain lines that are mostly warnings and errors.

    Nothing names a callee, but for the address in a client library's own message.
    """

    def __init__(self, name: str, version: str) -> None:
        layout = "%(asctime)s %(levelname)s [%(threadName)s] %(message)s"
        self.log = new_logger(name, logging.Formatter(layout))
        labels = ["method", "status", "outcome"]
        buckets = (0.01, 0.03, 0.1, 0.3, 1, 3, 10)
        self.durations = Histogram("http_server_requests_seconds", "", labels, buckets=buckets)
        self.running = Gauge("executor_active_threads", "Busy threads.")

    def answered(self, path: str, status: int, seconds: float) -> None:
        outcome = {2: "SUCCESS", 4: "CLIENT_ERROR", 5: "SERVER_ERROR"}[status // 100]
        self.durations.labels("GET", status, outcome).observe(seconds)
        if status == 404:
            self.log.info("No story at %s", path)

    def called(self, callee: str) -> None:
        pass

    def call_failed(self, callee: str, path: str) -> int:
        self.log.exception("Exception on %s [GET]", path)
        return 500


STYLES = {"json": JsonStyle, "plain": PlainStyle}
