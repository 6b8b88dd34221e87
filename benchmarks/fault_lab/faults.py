"""What can happen in a run. Each function starts it, and may keep it up until `run.ends`."""

import random
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psycopg
import redis

from benchmarks.fault_lab.clients import TABLE
from benchmarks.fault_lab.programs import REDIS_MEGABYTES
from benchmarks.fault_lab.stack import Stack, signal_with_children
from benchmarks.fault_lab.traffic import Traffic


@dataclass(frozen=True)
class Run:
    stack: Stack
    traffic: Traffic
    target: str
    rng: random.Random
    ends: float


def kill(run: Run) -> None:
    signal_with_children(run.stack.processes[run.target], signal.SIGKILL)


def hang(run: Run) -> None:
    signal_with_children(run.stack.processes[run.target], signal.SIGSTOP)


def shut_down(run: Run) -> None:
    run.stack.processes[run.target].send_signal(signal.SIGINT)


def crash_loop(run: Run) -> None:
    while time.time() < run.ends - 30:
        run.stack.switch_on(run.target, {"crashes": True})
        run.stack.wait(run.rng.uniform(8, 16))
        run.stack.start_service(run.target)
        run.stack.wait(run.rng.uniform(5, 12))
    run.stack.switch_on(run.target, {"crashes": True})


def bad_deploy(run: Run) -> None:
    run.stack.deploy(run.target, {"failing_share": run.rng.uniform(0.2, 0.6)})


def slow_deploy(run: Run) -> None:
    run.stack.deploy(run.target, {"slow_share": 1, "delay_seconds": run.rng.uniform(0.2, 0.8)})


def errors(run: Run) -> None:
    run.stack.switch_on(run.target, {"failing_share": run.rng.uniform(0.2, 0.6)})


def slowness(run: Run) -> None:
    run.stack.switch_on(run.target, {"slow_share": 1, "delay_seconds": run.rng.uniform(0.2, 0.8)})


def tail_latency(run: Run) -> None:
    run.stack.switch_on(run.target, {"slow_share": 0.08, "delay_seconds": 1.3})


def cpu_burn(run: Run) -> None:
    run.stack.switch_on(run.target, {"busy_share": run.rng.uniform(0.4, 0.6)})


def memory_leak(run: Run) -> None:
    run.stack.switch_on(run.target, {"leaked_bytes_a_second": 2_000_000})


def lock_table(run: Run) -> None:
    with run.stack.connect_to_postgres("app") as connection:
        connection.execute(f"BEGIN; LOCK TABLE {TABLE} IN EXCLUSIVE MODE")
        run.stack.wait(run.ends - time.time())


def take_all_connections(run: Run) -> None:
    while time.time() < run.ends:
        with suppress(psycopg.OperationalError):
            while True:
                run.stack.enter_context(run.stack.connect_to_postgres("app"))
        run.stack.wait(0.4)


def fill_redis(run: Run) -> None:
    with redis.Redis("127.0.0.1", run.stack.ports[run.target]) as client:
        client.setrange("export", (REDIS_MEGABYTES + 1) * 2**20, "x")


def do_nothing(run: Run) -> None:
    pass


def harmless_deploy(run: Run) -> None:
    run.stack.deploy(run.target)


def more_visitors(run: Run) -> None:
    run.traffic.requests_a_second *= 1.6


@dataclass(frozen=True)
class Kind:
    happen: Callable[[Run], None]
    # `service` for any service, or the topology's `nginx`, `redis` or `postgres`.
    place: str = "service"
    is_outage: bool = True


KINDS = {
    "killed-service": Kind(kill),
    "bad-deploy": Kind(bad_deploy),
    "killed-redis": Kind(kill, "redis"),
    "quiet": Kind(do_nothing, is_outage=False),
    "hung-service": Kind(hang),
    "stopped-postgres": Kind(shut_down, "postgres"),
    "slow-deploy": Kind(slow_deploy),
    "harmless-deploy": Kind(harmless_deploy, is_outage=False),
    "crash-loop": Kind(crash_loop),
    "table-lock": Kind(lock_table, "postgres"),
    "tail-latency": Kind(tail_latency),
    "cpu-burn": Kind(cpu_burn),
    "redis-maxmemory": Kind(fill_redis, "redis"),
    "memory-leak": Kind(memory_leak),
    "connections-exhausted": Kind(take_all_connections, "postgres"),
    "errors": Kind(errors),
    "more-visitors": Kind(more_visitors, is_outage=False),
    "slowness": Kind(slowness),
    "hung-redis": Kind(hang, "redis"),
    "killed-nginx": Kind(kill, "nginx"),
}
