"""The fault lab's commands, with the real programs."""

import json
import signal
import subprocess
import sys

import pandas as pd
import psutil
import pytest

from testbed.support import ROOT, command, wait_for

pytestmark = pytest.mark.lab


def lab(step, *words):
    return [sys.executable, "-m", f"benchmarks.fault_lab.{step}", *map(str, words)]


def test_a_run_is_recorded_imported_and_scored(tmp_path):
    runs = tmp_path / "runs"
    imported = tmp_path / "imported"
    fault = "--topology", "shop", "--count", 1, "--kind", "killed-redis"
    seconds = "--healthy-seconds", 15, "--faulty-seconds", 20
    command(*lab("record", runs, *fault, *seconds), cwd=ROOT)
    command(*lab("import_runs", runs, imported), cwd=ROOT)
    printed = command(*lab("score", imported), cwd=ROOT).stdout

    assert json.loads((runs / "shop-01/label.json").read_bytes())["cause"] == "redis"
    assert "Connection refused" in (runs / "shop-01/exports/cart.log").read_text(encoding="utf-8")
    metrics = pd.concat(map(pd.read_csv, sorted(imported.glob("*/telemetry/*/metric/*.csv"))))
    assert {"nginx", "storefront", "cart", "redis", "postgres"} <= set(metrics["component"])
    assert metrics[metrics["kpi"] == "redis_up"].sort_values("timestamp")["value"].iloc[-1] == 0
    assert "killed-redis" in printed and "Cause first" in printed


def test_ctrl_c_ends_every_process_and_leaves_no_half_run(tmp_path):
    words = lab("record", tmp_path / "runs", "--topology", "newsroom", "--count", 1)
    with subprocess.Popen(words, cwd=ROOT, stderr=subprocess.PIPE, text=True) as recorder:
        parent = psutil.Process(recorder.pid)
        try:
            # Redis, PostgreSQL, six services, nginx, three exporters and Prometheus.
            wait_for(lambda: recorder.poll() or len(parent.children()) == 13, seconds=300)
            started = parent.children(recursive=True)
        finally:
            recorder.send_signal(signal.SIGINT)
        assert "Stopped." in recorder.stderr.read()
    assert recorder.returncode == 1 and not (tmp_path / "runs").exists()
    wait_for(lambda: not any(map(is_alive, started)))


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
