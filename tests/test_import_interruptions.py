"""An import that is stopped. This file imports no Inspect, so that its processes start quickly."""

import itertools
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
import pytest

from openrca_inspect.incidents.importing import journal
from openrca_inspect.incidents.importing.merging import Merger
from tests.import_support import T, imported, metrics, saved, snapshot

PROCESSES = multiprocessing.get_context("spawn")


def stop_at_move(count, stop, set_attribute=setattr):
    """Four files go to the work folder, and then into their places."""
    calls, move = itertools.count(1), shutil.move
    set_attribute(shutil, "move", lambda *paths: stop() if next(calls) == count else move(*paths))


def interrupt():
    raise KeyboardInterrupt


def import_and_die(directory, count, with_guard):
    def die():
        for guard in psutil.Process().children() if with_guard else ():
            guard.kill()
        os.kill(os.getpid(), signal.SIGKILL)

    os.chdir(directory)
    tempfile.tempdir = directory / "scratch"
    stop_at_move(count, die)
    imported("b.csv")


def killed_import(count, with_guard=False):
    Path("scratch").mkdir()
    process = PROCESSES.Process(target=import_and_die, args=(Path.cwd(), count, with_guard))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    # The guard removes the scratch files last.
    deadline = time.monotonic() + 120
    while not with_guard and any(Path("scratch").iterdir()):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def before():
    imported(saved("a.csv", "time,host,cpu", f"{T},a,1"))
    saved("b.csv", "time,host,cpu", f"{T},b,1", f"{T + 86400},b,1")
    return snapshot()


@pytest.mark.parametrize("count", [1, 5, 6, 8])
def test_an_interrupted_import_leaves_the_folder_as_it_was(monkeypatch, before, count):
    stop_at_move(count, interrupt, monkeypatch.setattr)
    imported("b.csv", code=1)
    assert snapshot() == before


def test_ctrl_c_within_a_query_gives_no_traceback(monkeypatch, before):
    def write_slowly(merger, *_):
        key = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
        key.start()
        merger._database.execute("SELECT sum(hash(range)) FROM range(200_000_000)")
        key.join()

    monkeypatch.setattr(Merger, "_write", write_slowly)
    # A shell's background job starts with the signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert imported("b.csv", code=1).strip() == "Aborted!"
    finally:
        signal.signal(signal.SIGINT, handler)
    assert snapshot() == before


def test_an_interrupted_replacement_gives_back_the_days_that_it_removed(monkeypatch, before):
    stop_at_move(5, interrupt, monkeypatch.setattr)
    imported(saved("c.csv", "time,host,cpu", f"{T + 86400},c,1"), "--replace", code=1)
    assert snapshot() == before


@pytest.mark.slow
def test_a_killed_import_is_taken_back(before):
    killed_import(8)
    assert snapshot() == before


@pytest.mark.slow
def test_a_killed_first_import_leaves_no_folder(before):
    shutil.rmtree("out")
    killed_import(8)
    assert not Path("out").exists()


@pytest.mark.slow
def test_the_next_import_takes_back_one_that_died_with_its_guard(before):
    killed_import(8, with_guard=True)
    assert "b cpu" in metrics()
    imported("a.csv")
    assert snapshot() == before


def test_the_guard_waits_for_the_lock_of_a_killed_import(before):
    Path("out", journal.WORK).mkdir()
    with journal.locked(Path("out")):
        words = [sys.executable, journal.__file__, "scratch", "out"]
        guard = subprocess.Popen(words, stdin=subprocess.DEVNULL)
        with pytest.raises(subprocess.TimeoutExpired):
            guard.wait(0.5)
    guard.wait(60)
    assert snapshot() == before


def test_a_full_disk_leaves_the_folder_as_it_was(monkeypatch, before):
    def write_table(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("pyarrow.parquet.ParquetWriter.write_table", write_table)
    assert "No space left on device" in imported("b.csv", code=1)
    assert snapshot() == before


def test_one_import_at_a_time(before):
    with journal.locked(Path("out")):
        assert "Another import is writing" in imported("b.csv", code=1)
    assert snapshot() == before
