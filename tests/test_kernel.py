"""What a call does, whatever the model writes. The tests share a kernel, as calls do."""

import json
import re

import pytest

from openrca_inspect.runtime.kernel.commands import list_directory
from openrca_inspect.runtime.kernel.drafts import Draft
from openrca_inspect.runtime.protocol import EngineCall
from tests.kernels import InstantKernel, in_container, in_folder

RESTORED = (
    "[The cell closed or replaced stdout or stderr, so output may be missing. Both are restored.]"
)


@pytest.fixture(
    scope="module", params=[in_folder, pytest.param(in_container, marks=pytest.mark.docker)]
)
def shared_kernel(request, generated):
    with request.param(generated) as started:
        yield started


@pytest.fixture
def kernel(shared_kernel):
    shared_kernel.events.clear()
    return shared_kernel


@pytest.mark.parametrize(
    ("tool", "text", "status", "exception"),
    [
        ("python", "print('[Exit code 2]\\nLine 1: x\\nKeyError: 1')", "ok", ""),
        ("python", "{}[1]", "exception", "KeyError"),
        ("python", "if x:\npass", "exception", "IndentationError"),
        ("python", "%absent", "exception", "UsageError"),
        ("bash", "echo '[The command was stopped after 1 s.]'", "ok", ""),
        ("bash", "cat absent", "failed", ""),
        ("bash", "grep x /dev/null", "found_nothing", ""),
        ("list_directory", "/etc", "refused", ""),
    ],
)
def test_a_reply_says_how_the_call_ended_whatever_it_printed(kernel, tool, text, status, exception):
    reply = kernel.call(tool, text)
    assert (reply.status, reply.exception) == (status, exception)


def test_an_engine_call_is_answered_apart_from_what_is_printed(kernel):
    module = "def echo(plan, word):\n    print('[1]')\n    return '\"%s\"' % (word * 20_000)"
    kernel.py(f"os.makedirs('given'); open('given/stand_in.py', 'w').write({module!r})")
    folder = kernel.py("print(os.path.abspath('given'))")

    def ask(function):
        call = EngineCall(folder, function, "Bank", {}, {"word": "é"})
        return kernel.call("engine", call.encode())

    assert json.loads(ask("openrca_inspect.stand_in:echo").answer) == "é" * 20_000
    failed = ask("openrca_inspect.stand_in:absent")
    assert (failed.succeeded, failed.exception, failed.answer) == (False, "AttributeError", "")


def test_python_is_a_persistent_repl(kernel):
    assert kernel.py("x = np.arange(3).sum()") == ""
    assert kernel.py("print('é', end=' ')\nint(x)") == "é 3"
    assert kernel.py("pytz.utc.localize(datetime(2021, 1, 1) + timedelta(1)).day") == "2"
    assert (
        kernel.py("json.dumps(re.escape('a')), 'Bank' in os.listdir(DATA_DIR)")
        == """('"a"', True)"""
    )
    wide = kernel.py("pd.DataFrame([['v' * 90] * 40], columns=[f'c{n}' for n in range(40)])")
    assert (wide.count("\n"), wide.count("v" * 90)) == (1, 40)
    both = "import sys; print('warned', file=sys.stderr); _ = os.system('echo child')"
    assert kernel.py(both) == "warned\nchild"
    assert kernel.py("import time; time.localtime().tm_gmtoff") == "0"
    assert kernel.py("open('mine.py', 'w').write('n = 7'); import mine; mine.n") == "7"
    assert kernel.events == {}


def test_errors_show_only_the_cells_lines(kernel):
    assert kernel.py("def load():\n    return pd.DataFrame()['nope']\nload()").splitlines() == [
        "Line 3: load()",
        "Line 2 in load: return pd.DataFrame()['nope']",
        "KeyError: 'nope'",
    ]
    assert "NameError" in kernel.py("pwd")
    assert "SyntaxError" in kernel.py("def (")
    assert "Nobody can type here" in kernel.py("input('?')")
    cells = ["print('ValueError: in a log')", "1 / 0", "def ("]
    assert [kernel.call("python", code).succeeded for code in cells] == [True, False, False]


def test_the_libraries_are_reported_as_python_finds_them(kernel):
    modules = "[__import__('platform').python_version(), pd.__version__, np.__version__]"
    stated = [kernel.libraries[name] for name in ("Python", "pandas", "numpy")]
    assert kernel.py(modules) == str(stated)
    has_scipy = kernel.py("from importlib.util import find_spec; bool(find_spec('scipy'))")
    assert has_scipy == str("scipy" in kernel.libraries)


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("pd.Series([1614836061, 1614836123]).describe()", "1614836092.0"),
        ("pd.DataFrame({'time': [1614836061], 'value': [0.5]}).iloc[0]", "1614836061.0"),
        ("pd.Series([1614836061123, None])", "1614836061123.0"),
        ("pd.Series([1614836061.25, 'text'])", "1614836061.25"),
        ("np.array([1614836061123.0, 0.001])", "[1614836061123.0, 0.001]"),
        ("display(pd.Series([1614836061.0]))", "1614836061.0"),
        (
            "pd.Series([1 / 3, 2e-9, np.inf, np.nan]).to_string(index=False).split()",
            "['0.3333333', '2e-09', 'inf', 'NaN']",
        ),
        ("pd.Series([1 + 2j])", "(1+2j)"),
        ("pd.Series([f'kpi{n}' for n in range(400)]).unique()", "'kpi200'"),
    ],
)
def test_times_and_names_are_printed_whole(kernel, code, shown):
    assert shown in kernel.py(code)


@pytest.mark.parametrize(
    "damage",
    [
        "sys.stdout.close()",
        "sys.stderr.close()",
        "sys.stdout = io.StringIO()",
        "sys.stdout = sys.stderr = None",
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer)",
        "sys.stdout.detach()",
        "os.close(1); os.close(2)",
        "os.dup2(os.open(os.devnull, os.O_WRONLY), 1)",
    ],
)
def test_output_comes_back_after_a_cell_takes_it_away(kernel, damage):
    assert kernel.py(f"import io, sys\n{damage}\n'result'") == f"'result'\n{RESTORED}"
    assert kernel.py(f"{damage}\n1 / 0").endswith(
        f"ZeroDivisionError: division by zero\n{RESTORED}"
    )
    speak = "print('a'); print('b', file=sys.stderr); os.system('echo c; echo d >&2')"
    assert kernel.py(speak) == "a\nb\nc\nd\n0"
    assert kernel.events == {"output_restored": 2}


def test_output_that_a_cell_redirects_for_a_while_is_left_alone(kernel):
    assert kernel.py("%%capture caught\nprint('quiet')") == ""
    assert kernel.py("caught.stdout") == "'quiet\\n'"


@pytest.mark.parametrize(
    "damage", ['rm -rf "$PWD"', 'mv "$PWD" "$PWD.old"', 'rm -rf "$PWD"; touch "$PWD"']
)
def test_the_working_folder_comes_back(kernel, damage):
    assert "was deleted or locked. It can be used again." in kernel.sh(damage)
    assert kernel.py("open('note', 'w').write('kept')") == "4"
    assert kernel.sh("cat note") == "kept"
    assert kernel.events == {"folder_restored": 1}


def test_python_stays_in_the_folder_it_chose_while_that_exists(kernel):
    home = kernel.sh("mkdir inner; pwd -P")
    kernel.py("os.chdir('inner')")
    assert kernel.py("print(os.getcwd())") == f"{home}/inner"
    assert kernel.sh("rmdir inner") == ""
    note = f"[{home}/inner is gone, so this cell ran in the working folder.]"
    assert kernel.py("print(os.getcwd())") == f"{home}\n{note}"
    assert kernel.py("print(os.getcwd())") == home


def test_bash(kernel):
    assert kernel.sh("echo out; echo err >&2; exit 3") == "out\nerr\n[Exit code 3]"
    assert kernel.sh("ls -d $DATA_DIR/Bank | wc -l; cat").strip() == "1"
    assert kernel.sh("kill -9 $$") == "[The command was ended by signal 9.]"
    assert "no NUL" in kernel.call("bash", "echo a\0b").refusal
    assert "at most 120,000 bytes" in kernel.call("bash", "#" * 200_000).refusal


def test_list_directory(kernel, generated):
    def listing(path):
        reply = kernel.call("list_directory", path)
        return reply.refusal or reply.text

    assert re.search(r"\n2021_03_04/  [\d.]+ [kM]B\n", listing("Bank/telemetry"))
    size = (generated / "Bank/telemetry/2021_03_04/trace/trace_span.csv").stat().st_size
    traces = listing("Bank/telemetry/2021_03_04/trace")
    assert traces.endswith(f"\ntrace_span.csv  {size / 1000:.1f} kB")
    assert listing("Bank/nothing").startswith("No such file")
    for path in ["..", "/etc", "Bank/../../..", "/"]:
        assert "outside the data folder" in listing(path)


def test_a_listing_follows_no_link_to_a_folder_outside(tmp_path):
    (tmp_path / "out").symlink_to(tmp_path.parent)
    list_directory("out", tmp_path, draft := Draft())
    assert "outside the data folder" in draft.refusal


def test_a_kernel_that_has_not_been_checked_runs_nothing(kernel):
    assert kernel.said_before_check == b"it was restarted, and has lost its state."


def test_the_check_refuses_a_file_of_another_size(kernel, generated):
    name = "Bank/telemetry/2021_03_04/trace/trace_span.csv"
    size = (generated / name).stat().st_size
    assert kernel.call("check", json.dumps({name: size})).refusal == ""
    assert kernel.call("check", json.dumps({name: 1})).refusal.endswith("bytes instead of 1")


def test_a_call_as_version_0_1_sent_it_is_run_once_however_often_it_comes(kernel):
    code = "count = globals().get('count', 0) + 1; print('<', count)"
    calls = [{"id": name, "tool": "python", "text": code, "timeout": 60} for name in "aab"]
    sent = [kernel.send(json.dumps(call)) for call in calls]
    assert [json.loads(reply)["text"] for reply in sent] == ["< 1", "< 1", "< 2"]
    assert json.loads(sent[0]).keys() >= {"text", "images", "events", "refusal", "fault"}
    assert b"<" not in sent[0]


def test_a_slow_call_is_interrupted(kernel):
    kernel.py("kept = 1")
    stopped = kernel.py("print('begun')\nwhile True: pass", timeout=1)
    assert stopped.startswith("begun\n")
    assert stopped.endswith("[The cell was interrupted after 1 s. Variables are kept.]")
    assert kernel.py("kept") == "1"
    assert (
        kernel.sh("echo begun; sleep 600", timeout=1)
        == "begun\n[The command was stopped after 1 s.]"
    )
    assert kernel.events == {"timeout": 2}


def test_a_stopped_command_takes_its_children_along(kernel):
    # The child is the only reader of the pipe, so writing to it shows whether the child lives.
    kernel.sh("mkfifo fifo; sleep 30 3<>fifo & wait", timeout=0.5)
    assert "No such device" in kernel.py(
        "import time; time.sleep(0.2); os.open('fifo', os.O_WRONLY | os.O_NONBLOCK)"
    )


def test_children_hold_up_no_call(kernel):
    assert kernel.py("import subprocess; child = subprocess.Popen(['sleep', '60']); 1") == "1"
    assert kernel.sh("sleep 20 & echo started", timeout=15) == "started"
    assert kernel.py("os.fork() and 'parent' or None") == "'parent'"
    assert kernel.py("print(child.poll()); child.kill()") == "None"
    assert kernel.events == {}


@pytest.mark.parametrize("megabytes", [1, pytest.param(1000, marks=pytest.mark.slow)])
def test_output_is_bounded(kernel, megabytes):
    replies = [
        kernel.py(f"print('head')\nfor _ in range({megabytes}): print('x' * 10**6)\nprint('tail')"),
        kernel.sh(f"echo head; head -c {megabytes}000000 /dev/zero; echo tail"),
        kernel.py("import sys; sys.stdout.buffer.write(bytes(range(256)) * 40)"),
    ]
    for reply in replies[:2]:
        assert re.fullmatch(r"head\n.*\[The output was 1,000,0.*tail", reply, re.DOTALL)
    assert all(len(reply.encode()) < 15_000 and "\0" not in reply for reply in replies)
    assert "ABCDEFG" in replies[2]
    assert kernel.py("print('\\ud800 \\x1b[31mred')") == "\\ud800 red"
    assert kernel.events == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "cause", "event"),
    [
        ("exit()", "The cell called exit()", "exit"),
        ("raise SystemExit(2)", "The cell called exit()", "exit"),
        ("os._exit(0)", "exited with code 0", "exit"),
        ("os.closerange(0, 1024)", "exited with code 1", "exit"),
        ("os.abort()", "crashed during this cell (Abort", "crash"),
        ("os.kill(os.getpid(), 9)", "crashed during this cell (Killed", "crash"),
        (
            "import signal; signal.signal(2, signal.SIG_IGN); signal.pause()",
            "would not stop",
            "timeout",
        ),
    ],
)
def test_a_lost_python_is_restarted(kernel, ending, cause, event):
    kernel.py("%reset_selective -f ^(?!pd|np|os|re|json|datetime|timedelta|pytz|DATA_DIR)[a-z]")
    kernel.py("lost = np.pi; open('pandas.py', 'w').write('1 / 0')")
    reply = kernel.call("python", ending, timeout=1 if event == "timeout" else 60)
    assert cause in reply.text
    assert reply.text.endswith(
        "restarted with its usual imports. These variables were lost: lost.]"
    )
    assert not reply.succeeded
    assert kernel.py("pd.__name__, 'lost' in dir()") == "('pandas', False)"
    assert kernel.events == {event: 1, "restart": 1}


@pytest.mark.parametrize(
    "code",
    [
        "1; print('a'); 'b'",
        "print('before')\n{}['absent']\nprint('after')",
        "never_defined",
        "json.loads('{')",
        "for x in",
        "",
    ],
)
def test_the_tests_instant_kernel_replies_as_this_one_does(kernel, code):
    real = kernel.call("python", code)
    instant = InstantKernel().call("python", code)
    for fact in ("text", "succeeded", "status", "exception"):
        assert getattr(instant, fact) == getattr(real, fact)
