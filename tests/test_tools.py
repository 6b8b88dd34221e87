"""The three tools and the kernel behind them. Each test is one scripted conversation."""

import json
import re

import psutil
import pytest
from inspect_ai.solver import solver
from inspect_ai.util import sandbox

from openrca_inspect import bank
from openrca_inspect.sample_store import OpenRCA
from tests.support import ls, py, results, run, score_of, scripted, sh, wait_for

everywhere = pytest.mark.parametrize(
    "where", ["local", pytest.param("docker", marks=pytest.mark.docker)]
)


@pytest.fixture
def talk(generated):
    def converse(where, *steps, **arguments):
        task = bank(data_dir=str(generated), sandbox=where, num_examples=1, cpus=1, **arguments)
        log = run(task, scripted(*steps))
        assert log.status == "success", log.error
        return results(log.samples[0]), score_of(log.samples[0]).metadata["kernel_events"]

    return converse


@everywhere
def test_python_is_a_persistent_repl(talk, where):
    replies, events = talk(
        where,
        py("x = np.arange(3).sum()"),
        py("print('é', end=' ')\nint(x)"),
        py(
            "pytz.utc.localize(datetime(2021, 1, 1) + timedelta(1)).day, json.dumps(re.escape('.'))"
        ),
        py("os.listdir(DATA_DIR)"),
        py("pd.DataFrame([['v' * 90] * 40], columns=[f'c{n}' for n in range(40)])"),
        py("import sys; print('warned', file=sys.stderr); _ = os.system('echo child')"),
        py("def load():\n    return pd.DataFrame()['nope']\nload()"),
        py("def ("),
        py("input('?')"),
        [py("import time; time.sleep(0.5); order = 'a'"), py("order += 'b'"), py("order")],
    )
    assert replies[:4] == ["(no output)", "é 3", """(2, '"\\\\\\\\."')""", "['Bank']"]
    assert (replies[4].count("\n"), replies[4].count("v" * 90)) == (1, 40)
    assert replies[5] == "warned\nchild"
    assert replies[6].splitlines() == [
        "Line 3: load()",
        "Line 2 in load: return pd.DataFrame()['nope']",
        "KeyError: 'nope'",
    ]
    assert "SyntaxError" in replies[7]
    assert "Nobody can type here" in replies[8]
    assert (replies[-1], events) == ("'ab'", {})


@everywhere
def test_bash_and_list_directory(talk, where, generated):
    replies, _ = talk(
        where,
        sh("echo out; echo err >&2; exit 3"),
        sh("ls $DATA_DIR; cat"),
        sh("echo a\0b"),
        ls("DATA_DIR/Bank/telemetry"),
        ls("Bank/telemetry/2021_03_04/trace"),
        ls("Bank/nothing"),
        *map(ls, ["..", "/etc", "Bank/../../..", "/"]),
    )
    assert replies[:2] == ["out\nerr\n[Exit code 3]", "Bank"]
    assert replies[2].startswith("refused")
    assert re.search(r"\n2021_03_04/  [\d.]+ [kM]B\n", replies[3])
    size = (generated / "Bank/telemetry/2021_03_04/trace/trace_span.csv").stat().st_size
    assert replies[4].endswith(f"\ntrace_span.csv  {size / 1000:.1f} kB")
    assert replies[5].startswith("refused: No such file")
    assert all("outside the data folder" in reply for reply in replies[6:])


@everywhere
def test_endless_loops(talk, where):
    replies, events = talk(
        where,
        py("kept = 1\nprint('begun')\nwhile True: pass"),
        py("kept"),
        sh("echo begun; sleep 600"),
        py("import signal; signal.signal(2, signal.SIG_IGN)\nwhile True: pass"),
        py("pd.__name__, 'kept' in dir()"),
        cell_timeout=2,
    )
    assert replies[0].startswith("begun\n")
    assert replies[0].endswith("[The cell was interrupted after 2 s. Variables are kept.]")
    assert replies[1:3] == ["1", "begun\n[The command was stopped after 2 s.]"]
    assert re.search("would not stop.*restarted.*lost: kept", replies[3])
    assert replies[4] == "('pandas', False)"
    assert events == {"timeout": 3, "restart": 1}


@everywhere
def test_the_kernel_restarts_after_an_exit_or_a_crash(talk, where):
    endings = ["exit()", "raise SystemExit(2)", "os._exit(0)", "os.abort()"]
    replies, events = talk(
        where, *(py(code) for ending in endings for code in ("lost = np.pi", ending)), py("1")
    )
    for reply, cause in zip(replies[1::2], ["exit()", "exit()", "code 0", "crashed"], strict=True):
        assert cause in reply
        assert "These variables were lost: lost." in reply
    assert (replies[-1], events) == ("1", {"exit": 3, "crash": 1, "restart": 4})


@everywhere
def test_output_is_bounded(talk, where):
    replies, events = talk(
        where,
        py("print('head')\nfor _ in range(1000): print('x' * 10**6)\nprint('tail')"),
        sh("echo head; head -c 1000000000 /dev/zero; echo tail"),
        py("import sys; sys.stdout.buffer.write(bytes(range(256)) * 40)"),
        py("print('\\ud800')"),
        py("import subprocess; child = subprocess.Popen(['sleep', '20']); 'started'"),
        sh("sleep 20 & echo started"),
        py("os.fork() and 'parent' or None"),
        py("child.poll()"),
        memory="512m",
    )
    for reply in replies[:2]:
        assert re.fullmatch(r"head\n.*\[The output was 1,000,0.*tail", reply, re.DOTALL)
    assert all(len(reply.encode()) < 15_000 and "\0" not in reply for reply in replies)
    assert "ABCDEFG" in replies[2]
    assert (replies[4:], events) == (["'started'", "started", "'parent'", "(no output)"], {})


@pytest.mark.docker
def test_running_out_of_memory_or_scratch_space(talk):
    replies, events = talk(
        "docker",
        py("table = 1"),
        sh("tail /dev/zero"),
        py("hoard = [np.ones(10**7) for _ in range(100)]"),
        sh("cat /dev/zero > /tmp/full"),
        py("exit()"),
        py("os.remove('/tmp/full'); pd.Series([1]).sum().item()"),
        memory="512m",
    )
    assert "ran out of memory, and a process was killed" in replies[1]
    assert re.search("out of memory during this cell.*restarted.*lost: table", replies[2])
    assert "/tmp is full" in replies[3]
    assert replies[5] == "1"
    assert events == {"out_of_memory": 2, "exit": 1, "restart": 2, "disk_full": 2}


@pytest.mark.docker
def test_the_sample_goes_on_whatever_its_processes_do(talk):
    spawn = "import subprocess\nkept = 1\nwhile True: subprocess.Popen(['sleep', '600'])"
    replies, events = talk(
        "docker",
        py(spawn),
        sh("for n in $(seq 450); do sleep 600 & done"),
        py("from threading import *\nwhile True: Thread(target=Event().wait).start()"),
        py("kept = 2"),
        sh("rm -rf /tmp/*; kill -9 1; kill -9 -1"),
        py("6 * 7"),
    )
    assert all("Too many processes" in reply for reply in replies[:3])
    assert re.search("42\n.*restarted.*lost: kept", replies[-1])
    assert events["too_many_processes"] >= 3


@everywhere
def test_a_call_that_is_sent_again_is_not_run_again(generated, where):
    @solver
    def send_twice():
        async def solve(state, generate):
            code = "count = globals().get('count', 0) + 1; count"
            for name in "aab":
                call = json.dumps({"id": name, "tool": "python", "text": code, "timeout": 9})
                sent = await sandbox().exec(state.store_as(OpenRCA).client, input=call)
                state.metadata.setdefault("counts", []).append(json.loads(sent.stdout)["text"])
            return state

        return solve

    log = run(bank(data_dir=str(generated), sandbox=where, num_examples=2), solver=send_twice())
    # The second sample starts from 1 too, because samples share no state.
    assert [sample.metadata["counts"] for sample in log.samples] == [["1", "1", "2"]] * 2


def test_a_local_kernel_gets_no_api_key_and_ends_with_its_sample(talk, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    (environment, pids), _ = talk("local", sh("env"), py("print(os.getpid(), os.getppid())"))
    assert "sk-secret" not in environment

    def has_ended(pid):
        try:
            return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_for(lambda: all(map(has_ended, pids.split())))


def test_code_shows_as_code_in_the_viewer(generated):
    task = bank(data_dir=str(generated), sandbox="local", num_examples=1)
    (sample,) = run(task, scripted(py("'```'"), sh("ls"))).samples
    assert [event.view.content for event in sample.events if event.event == "tool"] == [
        "````python\n{{code}}\n````\n",
        "```bash\n{{command}}\n```\n",
    ]
