"""The gate's arithmetic, and the counters that it reads."""

import anyio
import pytest

from openrca_inspect.backends.admission import Gate, Habits, Place, whole_read_bytes
from openrca_inspect.backends.docker.enclosing_limits import limited_cgroups_around
from openrca_inspect.runtime.kernel import gauge, outside_kills
from openrca_inspect.runtime.kernel.memory import MachineOutOfMemory
from openrca_inspect.runtime.memory_counters import held_bytes, limit_bytes
from openrca_inspect.runtime.protocol import Reply

GIB = 2**30
TRACE = 2_200_000_000
WHOLE_READ = whole_read_bytes(TRACE)
HEAVY, LIGHT = 4.8 * GIB, 0.3 * GIB


def admitted(free_gib, ended_peaks=(), kills=0, **options):
    """How many of twelve samples run at once, after some have ended with these peaks."""

    async def count():
        gate, habits = Gate(), Habits(8 * GIB)
        for peak in ended_peaks:
            habits.learn(Place(gate, habits, WHOLE_READ, peak_bytes=peak))
        gate.waiting += [Place(gate, habits, WHOLE_READ, **options) for _ in range(12)]
        gate.waiting[0].earlier_kills = kills
        gate.admit_waiting()
        gate.running[0].report(Reply("", free_bytes=int(free_gib * GIB)))
        return len(gate.running)

    return anyio.run(count)


@pytest.mark.parametrize(
    ("free_gib", "ended_peaks", "count"),
    [
        (3, [], 1),
        (7.5, [], 1),
        (12, [], 2),
        (32, [], 5),
        (12, [HEAVY] * 20, 2),
        # One light sample is weak evidence, and a few are strong.
        (12, [LIGHT], 4),
        (12, [LIGHT] * 4, 12),
        (12, [HEAVY, LIGHT, HEAVY, LIGHT, HEAVY], 2),
        (12, [HEAVY, *[LIGHT] * 19], 12),
        (12, [*[HEAVY] * 20, *[LIGHT] * 20], 12),
        # No sample can pass its limit.
        (17, [20 * GIB], 2),
    ],
)
def test_as_many_start_as_fit(free_gib, ended_peaks, count):
    assert admitted(free_gib, ended_peaks) == count


def test_a_ceiling_holds_however_much_is_free():
    assert admitted(500, most_at_once=3) == 3


def test_a_killed_sample_gets_its_whole_limit_and_then_the_whole_machine():
    assert [admitted(26, [LIGHT] * 9, kills=kills) for kills in range(3)] == [12, 3, 1]


def test_after_a_kill_fewer_run_until_ten_have_ended_well():
    async def counts():
        gate, habits = Gate(), Habits(GIB)
        gate.waiting += [Place(gate, habits, GIB // 4) for _ in range(9)]
        gate.admit_waiting()
        yield len(gate.running)
        gate.running[0].note_kill(GIB)
        gate.running[0].has_ended = lambda: True
        gate.note_free(100 * GIB)
        yield len(gate.running)
        for _ in range(10):
            gate.note_quiet_end()
        gate.admit_waiting()
        yield len(gate.running)

    async def collect():
        return [count async for count in counts()]

    assert anyio.run(collect) == [3, 2, 3]


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / f"memory.{name}").write_text(f"{text}\n", encoding="ascii")


def test_version_2_limits_around_a_container_are_found(tmp_path):
    limited = tmp_path / "limited.slice"
    write(limited, max=1000, stat="anon 300\nfile 650\nshmem 50\nanon_thp 7")
    write(limited / "inner.slice", max="max")
    write(limited / "inner.slice" / f"docker-{'ab12' * 16}.scope", max=500)
    assert limited_cgroups_around("ab12" * 3, tmp_path) == [limited]
    assert (limit_bytes(limited), held_bytes(limited)) == (1000, 350)
    assert limited_cgroups_around("cd34" * 3, tmp_path) == []
    assert limited_cgroups_around("*", tmp_path) == []


@pytest.fixture
def gauge_at(tmp_path):
    """A new kernel's gauge, once it has measured a machine with this percentage free."""
    write(tmp_path, stat="anon 300")

    def gauge_at(percent):
        meminfo = tmp_path / "meminfo"
        meminfo.write_text(f"MemTotal:  100 kB\nMemAvailable:  {percent} kB\n", encoding="ascii")
        made = gauge.Gauge(tmp_path, meminfo, tmp_path / "note")
        made.measure()
        return made

    return gauge_at


def test_a_pod_knows_whether_its_node_was_short_when_it_was_killed(gauge_at):
    assert not gauge_at(60).restarted_in_shortage
    assert not gauge_at(3).restarted_in_shortage
    assert gauge_at(60).restarted_in_shortage


@pytest.mark.parametrize(
    ("code", "percent_free", "is_the_machines"),
    [
        ("df = pd.read_csv(path)", 60, True),
        ("logs.value.str.contains('killed|kill')", 60, True),
        ("os.kill(os.getpid(), 9)", 60, False),
        ("subprocess.run(['pkill', 'python'])", 60, False),
        ("timeout -s KILL 5 sleep 9", 60, False),
        ("exit 137", 60, False),
        ("pidof python3 | xargs kill", 60, False),
        ("pidof python3 | xargs kill; echo done", 60, False),
        ("os.kill(child, 9)", 8, True),
    ],
)
def test_a_signal_is_the_models_only_if_it_could_have_sent_it(
    gauge_at, monkeypatch, code, percent_free, is_the_machines
):
    monkeypatch.setattr(outside_kills, "GAUGE", gauge_at(percent_free))
    kills = outside_kills.OutsideKills()
    kills.read_call(code)
    kills.blame_machine_for(11)
    try:
        kills.blame_machine_for(9)
    except MachineOutOfMemory:
        assert is_the_machines
    else:
        assert not is_the_machines
