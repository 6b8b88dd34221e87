"""A site as Prometheus and its logs would record it. Times are minutes after 14:00 UTC."""

import json
from datetime import UTC, datetime

import numpy as np

from openrca_inspect.incidents.diagnose import diagnose_in_full
from tests.import_support import imported

START = datetime(2026, 3, 2, 14, tzinfo=UTC).timestamp()
ONSET = 12


def always(at):
    return np.ones(len(at), bool)


def after(at):
    return at >= ONSET


def before(at):
    return at < ONSET


def between(first, last):
    return lambda at: (at >= first) & (at < last)


class Site:
    def __init__(self, folder, seconds=60, first=-40, last=30):
        self.folder, self.chance = folder, np.random.default_rng(0)
        self.seconds = seconds
        self.at = np.arange(first * 60, last * 60 + 1, seconds) / 60
        self.series, self.lines, self.deploys = [], [], []

    def gauge(self, job, name, values, when=always, **labels):
        values = np.broadcast_to(values, len(self.at))
        pairs = zip(self.at[when(self.at)], values[when(self.at)], strict=True)
        points = [[round(START + 60 * at), str(value)] for at, value in pairs]
        if points:
            metric = {"__name__": name, "job": job, **labels}
            self.series.append({"metric": metric, "values": points})

    def counter(self, job, name, a_second, when=always, **labels):
        """As in Prometheus, it exists only from its first count on."""
        counts = np.cumsum(self.chance.poisson(a_second * self.seconds * always(self.at)))
        self.gauge(job, name, counts, lambda at: when(at) & (counts > 0), **labels)

    def noisy(self, level, spread=0.03):
        return level * self.chance.lognormal(0, spread, len(self.at))

    def service(self, job, fails=0, code=500, alive=always, scraped=always, seconds=0.04, **labels):
        """`fails` is the share of its requests that fail."""
        self.gauge(job, "up", alive(self.at) * 1, scraped, **labels)

        def reports(at):
            return alive(at) & scraped(at)

        self.counter(job, "http_requests_total", 10 * (1 - fails), reports, code="200", **labels)
        self.counter(job, "http_requests_total", 10 * fails, reports, code=str(code), **labels)
        self.gauge(job, "process_resident_memory_bytes", self.noisy(2e8, 0.005), reports, **labels)
        self.gauge(job, "request_latency_seconds", self.noisy(seconds), reports, **labels)

    def restart(self, job, *minutes):
        started = np.full(len(self.at), START - 86_400)
        for minute in minutes:
            started[self.at >= minute] = START + 60 * minute
        self.gauge(job, "process_start_time_seconds", started)

    def log(self, service, message, when=always, level="info", **fields):
        minutes = np.arange(self.at[0], self.at[-1], 0.05)
        self.lines += [
            {"time": _clock(at), "service": service, "level": level, "msg": message, **fields}
            for at in minutes[when(minutes)]
        ]

    def deploy(self, service, minute):
        self.deploys.append(f"{_clock(minute)},{service},2.0.0,deployed {service} 2.0.0\n")

    def diagnosis(self, start="14:00", end="14:30", depends_on=""):
        exports = self.folder / "exports"
        if not exports.exists():
            exports.mkdir()
            matrix = {"status": "success", "data": {"resultType": "matrix", "result": self.series}}
            for name, rows, text in (
                ("metrics.json", self.series, json.dumps(matrix)),
                ("logs.jsonl", self.lines, "\n".join(map(json.dumps, self.lines))),
                (
                    "deploys.csv",
                    self.deploys,
                    "time,service,version,message\n" + "".join(self.deploys),
                ),
            ):
                if rows:
                    (exports / name).write_text(text, encoding="utf-8")
            imported(exports, into=str(self.folder / "site"))
            with (self.folder / "site" / "system.toml").open("a", encoding="utf-8") as file:
                file.write(depends_on and f"\n[depends_on]\n{depends_on}\n")
        return diagnose_in_full(self.folder / "site", f"2026-03-02 {start}", end)


def _clock(minute):
    return datetime.fromtimestamp(round(START + 60 * minute), UTC).isoformat()


def blamed(diagnosis):
    """The component and reason of each suspect that stands out."""
    return [(one.component, one.reason) for one in diagnosis.suspects if one.confidence >= 0.5]


def onset_of(diagnosis):
    return (diagnosis.suspects[0].time.timestamp() - START) / 60
