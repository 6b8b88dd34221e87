"""A container at its limits."""

import re

import pytest

from openrca_inspect import bank
from openrca_inspect.runtime.kernel import memory
from testbed.support import py, results, run, scripted, sh, wait_for
from tests.kernels import in_container

HOARD = "hoard = [np.ones(10**7) for _ in range(100)]"


@pytest.fixture(scope="module")
def shared_kernel(generated):
    with in_container(generated) as started:
        yield started


@pytest.fixture
def kernel(shared_kernel):
    shared_kernel.py("kept = 1")
    shared_kernel.events.clear()
    return shared_kernel


@pytest.mark.docker
def test_the_image_has_what_an_analyst_imports(kernel):
    assert list(kernel.libraries)[1:] == ["pandas", "numpy", "pyarrow", "scipy", "scikit-learn"]
    assert kernel.py("from scipy import stats; stats.zscore([1, 3])") == "array([-1.0, 1.0])"
    assert kernel.py("from sklearn.ensemble import IsolationForest") == ""
    assert "1614836061" in kernel.py("print(pd.Series([1614836061, 0.5]).to_markdown())")


@pytest.mark.docker
def test_running_out_of_memory(kernel):
    assert "ran out of memory, and a process was killed" in kernel.sh("tail /dev/zero")
    assert re.fullmatch(
        r"\[Python ran out of memory during this cell.*lost: .*kept.*", kernel.py(HOARD)
    )
    assert kernel.py("6 * 7") == "42"
    assert kernel.events == {"out_of_memory": 2, "restart": 1}


@pytest.mark.docker
@pytest.mark.parametrize(
    "eater",
    [
        "while true; do tail /dev/zero; done",
        # Each is smaller than Python, which therefore goes first.
        "while true; do (head -c 15m /dev/zero; sleep 600) | tail & sleep 0.02; done",
    ],
)
def test_a_background_process_that_keeps_eating_memory_is_ended(kernel, eater):
    told = [kernel.sh(f"({eater}) >/dev/null 2>&1 &")]

    def was_ended():
        told.append(kernel.py("6 * 7"))
        return "background processes were ended" in "".join(told)

    wait_for(was_ended)
    assert "ran out of memory" in "".join(told)
    assert kernel.py("6 * 7").startswith("42")
    assert kernel.sh("grep -lE '^(tail|sleep)$' /proc/[0-9]*/comm | wc -l") == "0"


@pytest.mark.docker
@pytest.mark.parametrize("folder", ["/tmp", "/var/tmp", "/dev/shm"])
def test_full_scratch_space(kernel, folder):
    assert f"[{folder} is full" in kernel.sh(f"cat /dev/zero > {folder}/full")
    assert f"[{folder} is full" in kernel.py("exit()")
    assert kernel.py(f"os.remove('{folder}/full'); pd.Series([1]).sum().item()") == "1"
    assert kernel.events == {"disk_full": 2, "exit": 1, "restart": 1}


@pytest.mark.docker
def test_too_many_processes_or_threads(kernel):
    ended = "[Too many processes were running, so the background ones were ended.]"
    assert kernel.sh("for n in $(seq 450); do sleep 600 & done") == ended
    assert kernel.py("kept") == "1"
    assert ended in kernel.py("import subprocess\nwhile True: subprocess.Popen(['sleep', '600'])")
    kernel.py("kept = 1")
    threads = "import threading as t\nfor _ in range(600): t.Thread(target=t.Event().wait).start()"
    assert re.search(r"\[Python had over 384 threads.*restarted.*lost: kept", kernel.py(threads))
    assert kernel.py("6 * 7") == "42"
    assert kernel.events.keys() == {"too_many_processes", "restart"}


@pytest.mark.docker
def test_a_locked_or_emptied_tmp(kernel):
    for damage in ("chmod 0 .", "rm -rf /tmp/* /tmp/.[a-z]*"):
        assert "It can be used again" in kernel.sh(damage)
        assert kernel.py("open('note', 'w').write('kept'), os.getcwd()") == "(4, '/tmp/work')"


@pytest.mark.docker
def test_files_that_leave_python_no_memory_are_the_models_to_delete(generated):
    with in_container(generated, memory="256m") as kernel:
        kernel.sh("for folder in /tmp /var/tmp /dev/shm; do cat /dev/zero > $folder/full; done")
        # Files alone leave just enough. A shared segment outlives its process, as they do.
        segment = (
            "import ctypes as c; libc = c.CDLL(None); libc.shmat.restype = c.c_void_p; "
            "c.memset(libc.shmat(libc.shmget(0, 2**26, 0o600), None, 0), 1, 2**26)"
        )
        kernel.sh(f"python3 -c '{segment}'")
        assert "no memory left to start in" in kernel.py("6 * 7")
        kernel.sh("rm /tmp/full /var/tmp/full /dev/shm/full")
        assert kernel.py("6 * 7").startswith("42")


@pytest.mark.docker
def test_the_sample_goes_on_when_a_command_kills_all_that_it_can(generated):
    steps = py("kept = 2"), sh("rm -rf /tmp/*; kill -9 1; kill -9 -1"), py("6 * 7")
    task = bank(data_dir=str(generated), num_examples=1, cpus=1)
    (sample,) = run(task, scripted(*steps)).samples
    assert re.search("42\n.*restarted.*lost: kept", results(sample)[-1])


def write_version_1(folder, reached, killed):
    (folder / "memory").mkdir(exist_ok=True)
    control = f"oom_kill_disable 0\nunder_oom 0\noom_kill {killed}\n"
    (folder / "memory/memory.oom_control").write_text(control, encoding="ascii")
    (folder / "memory/memory.memsw.failcnt").write_text(f"{reached}\n", encoding="ascii")


def write_version_2(folder, reached, killed):
    events = f"low 0\nhigh 0\nmax 77\noom {reached}\noom_kill {killed}\noom_group_kill 0\n"
    (folder / "memory.events").write_text(events, encoding="ascii")


@pytest.mark.parametrize("write", [write_version_1, write_version_2])
def test_a_kill_is_the_limits_only_if_that_was_just_reached(tmp_path, monkeypatch, write):
    write(tmp_path, reached=5, killed=1)
    kills = memory.Kills(tmp_path)

    def at(second, **counters):
        monkeypatch.setattr(memory, "monotonic", lambda: second)
        write(tmp_path, **counters)
        return kills.count()

    assert at(0, reached=6, killed=1) == (0, 0)
    assert at(1, reached=6, killed=2) == (1, 0)
    kills.blame_machine_since(memory.Count())
    assert at(10, reached=7, killed=2) == (1, 0)
    assert at(20, reached=7, killed=3) == (1, 1)
    with pytest.raises(memory.MachineOutOfMemory):
        kills.blame_machine_since(memory.Count())
