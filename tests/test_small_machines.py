"""Runs in Docker on a machine with too little memory for all of their samples."""

import os
import signal
import subprocess
from contextlib import ExitStack

import psutil
import pytest

from openrca_inspect import bank
from testbed import small_machines
from testbed.small_machines import most_at_once, move_into, spans_of
from testbed.support import containers_of, py, results, run, scripted, sh, wait_for

pytestmark = pytest.mark.docker

HOARD = "hoard = [np.ones(10**7) for _ in range(100)]"
HOLD_700_MB = "held = np.ones(87_500_000); import time; time.sleep(3); 'held'"
WAIT = py("import time; time.sleep(4)")


@pytest.fixture
def machine_of():
    if not small_machines.can_make_cgroups():
        pytest.skip("needs root, and an engine with the cgroupfs driver")
    with ExitStack() as stack:
        yield lambda size: stack.enter_context(small_machines.small_machine(size))


def bank_of(data, **arguments):
    """Each sample must parse its own files, as where the CSV cache has no room."""
    return bank(data_dir=str(data), cpus=1, csv_cache=False, **arguments)


def enlarge_traces(data, size):
    """Sparse, since nothing reads them."""
    for file in data.glob("Bank/telemetry/*/trace/*.csv"):
        os.truncate(file, size)


def assert_all_held(log):
    assert log.status == "success"
    assert [results(sample) for sample in log.samples] == [["'held'"]] * len(log.samples)


def test_samples_that_may_read_a_large_file_wait_for_room_outside_their_limits(data, machine_of):
    enlarge_traces(data, 250 * 10**6)
    task = move_into(bank_of(data), machine_of("1300M"))
    log = run(task, scripted(py(HOLD_700_MB)), max_sandboxes=4, time_limit=120)
    assert_all_held(log)
    assert [sample.error_retries for sample in log.samples] == [[]] * 4
    assert most_at_once(spans_of(log.samples)) == 1
    # Each sample's clock ran only while the others' did not.
    first, last = min(spans_of(log.samples))[0], max(spans_of(log.samples))[1]
    assert max(sample.total_time for sample in log.samples) < (last - first).total_seconds()


def test_light_samples_share_a_machine_that_is_smaller_than_one_limit(data, machine_of):
    enlarge_traces(data, 250 * 10**6)
    task = move_into(bank_of(data), machine_of("1300M"))
    log = run(task, scripted(WAIT), epochs=3, max_sandboxes=3)
    assert (log.status, most_at_once(spans_of(log.samples))) == ("success", 3)


def test_what_another_program_holds_is_counted(data, machine_of, image):
    enlarge_traces(data, 125 * 10**6)
    machine = machine_of("1800M")
    hog = "held = b'x' * 900_000_000; print(flush=True); input()"
    words = ["docker", "run", "--rm", "-i", "--network=none", f"--cgroup-parent=/{machine.name}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*words, "--entrypoint=python3", image, "-c", hog], **pipes) as other:
        other.stdout.readline()
        task = move_into(bank_of(data, num_examples=2), machine)
        log = run(task, scripted(WAIT))
        other.communicate(b"\n")
    assert (other.returncode, log.status, most_at_once(spans_of(log.samples))) == (0, "success", 1)


def test_samples_that_the_machine_kills_are_tried_again_with_more_room(generated, machine_of):
    task = move_into(bank_of(generated, num_examples=3), machine_of("1300M"))
    log = run(task, scripted(WAIT, py(HOLD_700_MB)), max_sandboxes=4)
    assert log.status == "success"
    assert [results(sample)[-1] for sample in log.samples] == ["'held'"] * 3
    retries = [retry.message for sample in log.samples for retry in sample.error_retries]
    assert retries
    assert all("runs out of memory" in one or "ran out of memory" in one for one in retries)
    assert log.results.early_stopping.metadata == {"killed_by_machine": len(retries)}


@pytest.mark.parametrize("step", [py(HOARD), sh("tail /dev/zero; echo went on")])
def test_a_sample_that_the_machine_cannot_hold_has_no_score(generated, machine_of, step):
    task = move_into(bank_of(generated, num_examples=1, memory="2g"), machine_of("400M"))
    log = run(task, scripted(step))
    (sample,) = log.samples
    assert "The machine ran out of memory" in sample.error.message
    assert "-T memory" not in sample.error.message
    assert (log.status, sample.scores, len(sample.error_retries)) == ("error", {}, 2)


def kill_the_container():
    subprocess.run(["docker", "kill", *containers_of(os.getpid())], check=True)


def end_python_as_earlyoom_does():
    (container,) = containers_of(os.getpid())
    pid = subprocess.check_output(["docker", "inspect", "--format", "{{.State.Pid}}", container])
    (worker,) = psutil.Process(int(pid)).children()
    worker.send_signal(signal.SIGTERM)
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.parametrize("kill", [kill_the_container, end_python_as_earlyoom_does])
def test_a_kill_from_outside_is_never_shown_to_the_model(generated, kill):
    kills = [kill]

    def go_on(messages):
        if kills:
            kills.pop()()
        return py("kept")

    (sample,) = run(bank_of(generated, num_examples=1), scripted(py("kept = 7"), go_on)).samples
    assert (results(sample)[-1], len(sample.error_retries)) == ("7", 1)
    assert sample.scores
