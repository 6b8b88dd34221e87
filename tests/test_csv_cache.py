"""The CSV cache in evals and episodes: who gets which frames, and how much disk they take."""

import asyncio
import os
import shutil
from collections import Counter, namedtuple

import pytest

from openrca_inspect import bank, guess
from openrca_inspect.backends.admission import Gate
from openrca_inspect.backends.csv_cache import CsvCache
from openrca_inspect.backends.local import Local
from openrca_inspect.data import csv_cache
from openrca_inspect.evaluation import builder
from openrca_inspect.runtime.csv_cache.entries import SANDBOX_FOLDER
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.synth import synthesize
from openrca_inspect.training import Environment
from testbed.support import cases_of, py, results, run, scripted, sh

SPANS = "trace/trace_span.csv"
FILLER_BYTES = 2 * 2**20
READ = """
import glob
for path in sorted(glob.glob(DATA_DIR + '/Bank/telemetry/*/trace/trace_span.csv')):
    spans = pd.read_csv(path)
    spans.loc[0, 'duration'] += 1
    spans.info()
    print(spans, pd.read_csv(path, usecols=['duration', 'cmdb_id']))
"""


@pytest.fixture(scope="module")
def three_days(tmp_path_factory):
    """Each day has one large file, and the cases' days are mixed as in the real Bank."""
    folder = tmp_path_factory.mktemp("three-days")
    rows = [
        f"pod,Tomcat01,high CPU usage,2021-03-0{day} {hour}:10:00"
        for hour in (10, 14)
        for day in (4, 6, 7)
    ]
    (folder / "record.csv").write_text("\n".join(["level,component,reason,datetime", *rows]))
    synthesize(folder / "data", "Bank", record=folder / "record.csv", size="tiny")
    for day in (folder / "data" / "Bank" / "telemetry").iterdir():
        for file in day.rglob("*.csv"):
            file.write_text("".join(file.read_text().splitlines(keepends=True)[:1]))
        row = f"1614787200000,Tomcat01,{'p' * 200},{'s' * 200},{day.name},5\n"
        with (day / SPANS).open("a") as spans:
            spans.write(row * (FILLER_BYTES // len(row)))
    return folder / "data"


@pytest.fixture(autouse=True)
def _small_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "own"))
    monkeypatch.setattr(csv_cache, "LARGE_BYTES", 2**20)
    monkeypatch.setattr(csv_cache, "KEPT_FREE_BYTES", 0)


@pytest.fixture
def made(monkeypatch):
    """The day of each file that was stored, in order."""
    days = []
    make = CsvCache._make

    def noting(self, entry, *args):
        make(self, entry, *args)
        days.append(entry.csv.parts[-3][-2:])

    monkeypatch.setattr(CsvCache, "_make", noting)
    return days


def task(data, **arguments):
    return bank(data_dir=str(data), **({"sandbox": "local"} | arguments))


def served(log):
    return [sample.store.get("OpenRCA:served_reads", 0) for sample in log.samples]


@pytest.fixture
def cache_of(monkeypatch):
    """Gives a task's cache, and its days."""
    caches = []
    new = builder.new_csv_cache
    monkeypatch.setattr(builder, "new_csv_cache", lambda run: caches.append(new(run)) or caches[-1])

    def build(data, **arguments):
        samples = task(data, telemetry="day", **arguments).dataset
        return caches[-1], [Scope("Bank", sample.metadata["day"]) for sample in samples]

    yield build
    for cache in caches:
        for user in ("first", "second"):
            cache.release(user)


def frames():
    return sorted(csv_cache.top_folder().rglob("*.frame"))


@pytest.mark.parametrize("sandbox", ["local", pytest.param("docker", marks=pytest.mark.docker)])
def test_the_model_gets_the_same_and_the_log_counts_the_reads(three_days, sandbox):
    def evaluate(**arguments):
        chosen = task(three_days, sandbox=sandbox, num_examples=1, **arguments)
        return run(chosen, scripted(py(READ), py(READ)))

    plain = evaluate(csv_cache=False)
    assert not frames()
    shared = evaluate()
    assert "Tomcat01" in results(plain.samples[0])[0]
    assert results(shared.samples[0]) == results(plain.samples[0])
    assert (served(plain), served(shared)) == ([0], [4])
    recorded = [log.eval.metadata["openrca"] for log in (plain, shared)]
    assert [one["csv_cache_bytes"] for one in recorded] == [0, 16 * 2**30]
    assert recorded[0]["protocol"] == recorded[1]["protocol"]


@pytest.mark.docker
@pytest.mark.parametrize("disguise", [None, 1])
def test_a_sandbox_sees_only_its_own_frames_and_cannot_change_them(three_days, disguise):
    run(task(three_days, sandbox="docker", num_examples=2))
    assert len(frames()) == 2
    chosen = task(three_days, sandbox="docker", num_examples=1, telemetry="day", disguise=disguise)
    look = sh(f"find {SANDBOX_FOLDER} -name '*.frame'")
    spoil = sh(f"find {SANDBOX_FOLDER} -type f | xargs truncate -s 0; grep csv-cache /proc/mounts")
    log = run(chosen, scripted(look, spoil, py(READ)))
    seen, refusal, _ = results(log.samples[0])
    day = log.samples[0].metadata["day"]
    assert seen == f"{SANDBOX_FOLDER}/Bank/telemetry/{day}/{SPANS}.frame"
    assert (day == "2021_03_04") == (disguise is None)
    assert refusal.count("cannot open") == 2
    assert refusal.splitlines()[-1].split()[3].startswith("ro,")
    assert served(log) == [2]


@pytest.mark.slow
def test_with_room_for_one_day_each_is_stored_once(three_days, made):
    chosen = task(three_days, csv_cache="4m", telemetry="day")
    assert [sample.metadata["day"][-1] for sample in chosen.dataset] == list("467467")
    log = run(chosen, scripted(py(READ)), limit=5, max_samples=1)
    assert [sample.id for sample in log.samples] == [sample.id for sample in chosen.dataset[:5]]
    assert made == ["04", "06", "07"]
    assert served(log) == [2] * 5
    assert len(frames()) == 1


@pytest.mark.usefixtures("instant_kernel")
def test_a_day_that_is_still_needed_is_not_deleted(three_days, made):
    chosen = task(three_days, csv_cache="4m")
    chosen.dataset.shuffle(seed=3)
    assert len({sample.metadata["day"] for sample in chosen.dataset[:2]}) == 2
    assert run(chosen, max_samples=1).status == "success"
    assert set(Counter(made).values()) == {1}


@pytest.mark.usefixtures("instant_kernel")
def test_a_later_run_stores_what_has_changed_and_drops_what_is_gone(three_days, tmp_path, made):
    data = shutil.copytree(three_days, tmp_path / "data")
    run(task(data, num_examples=3))
    (data / "Bank/telemetry/2021_03_06" / SPANS).touch()
    frames()[2].write_bytes(b"damaged")
    run(task(data, num_examples=3))
    assert sorted(made) == ["04", "06", "06", "07", "07"]
    (data / "Bank/telemetry/2021_03_07" / SPANS).unlink()
    task(data, num_examples=1)
    assert [frame.parts[-3] for frame in frames()] == ["2021_03_04", "2021_03_06"]


def test_a_day_without_room_is_stored_once_another_is_done(three_days, cache_of, made):
    cache, days = cache_of(three_days, csv_cache="4m")
    said = []
    asyncio.run(cache.prepare(days[0], "first", said.append))
    asyncio.run(cache.prepare(days[1], "second", said.append))
    assert "more of the disk, or of -T csv_cache" in said[-1]
    assert not cache.has_work(days[1])
    cache.release("first")
    asyncio.run(cache.prepare(days[1], "second", said.append))
    assert made == ["04", "06"]


@pytest.mark.usefixtures("instant_kernel")
def test_a_sample_whose_frame_went_while_it_waited_is_not_light(three_days, monkeypatch):
    chosen = task(three_days, csv_cache="4m", num_examples=2)
    run(chosen, sample_id=chosen.dataset[1].id)
    shares = []
    enter = Gate.enter

    async def noting(self, place):
        await enter(self, place)
        shares.append(place.least_share)

    monkeypatch.setattr(Gate, "enter", noting)
    run(chosen, max_samples=2, max_sandboxes=1)
    assert shares == [1, 1]


def test_frames_leave_room_for_what_is_yet_to_be_disguised(three_days, cache_of, monkeypatch, made):
    cache, days = cache_of(three_days, disguise=1)
    (entry,) = cache.entries(days[0])
    entry.csv.parent.mkdir(parents=True, exist_ok=True)
    entry.csv.write_text("a\n1\n")
    usage = namedtuple("usage", "free")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage(FILLER_BYTES))
    asyncio.run(cache.prepare(days[0], "first", print))
    assert not made


def test_the_reading_takes_none_of_the_users_input(three_days, cache_of, monkeypatch):
    monkeypatch.setattr(Local, "making_command", lambda *arguments: ["sh", "-c", "cat; exit 1"])
    cache, days = cache_of(three_days)
    keys, keyboard = os.pipe()
    os.write(keyboard, b"typed")
    os.close(keyboard)
    own_input = os.dup(0)
    os.dup2(keys, 0)
    try:
        asyncio.run(cache.prepare(days[0], "first", print))
        assert os.read(keys, 9) == b"typed"
    finally:
        os.dup2(own_input, 0)
        os.close(own_input)
        os.close(keys)


def test_a_solver_without_the_python_tool_stores_nothing(three_days):
    assert run(task(three_days, num_examples=1), solver=guess()).status == "success"
    assert not frames()


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["limit", "disk", "killed", "unwritable"])
def test_where_nothing_can_be_stored_pandas_reads(three_days, monkeypatch, trouble):
    if trouble == "disk":
        monkeypatch.setattr(csv_cache, "KEPT_FREE_BYTES", 2**60)
    if trouble == "killed":
        command = 'echo half > "$0"; kill -9 $$'
        monkeypatch.setattr(Local, "making_command", lambda *a: ["sh", "-c", command, a[2].draft])
    if trouble == "unwritable":
        csv_cache.top_folder().parent.mkdir(parents=True)
        csv_cache.top_folder().touch()
    chosen = task(three_days, num_examples=1, csv_cache="1m" if trouble == "limit" else True)
    log = run(chosen, scripted(py(READ)))
    assert log.status == "success"
    assert "Tomcat01" in results(log.samples[0])[0]
    assert served(log) == [0]
    assert not frames()


def test_frames_give_way_to_a_pull_and_leave_it_room(tmp_path, monkeypatch):
    folder = csv_cache.folder_for(tmp_path, "pandas")
    for name in "abc":
        (folder / f"{name}.frame").write_bytes(bytes(100))
    usage = namedtuple("usage", "free")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage(500 - 100 * len(frames())))
    assert csv_cache.make_room(250, 10**6, to_pull=300, in_use=set()) < 250
    assert len(frames()) == 2

    class Unpulled:
        root = tmp_path

        def size(self, scope):
            return 400

        def bytes_present(self, scope):
            return 0

    csv_cache.give_way_to_pull(Unpulled(), [Scope("Bank")])
    assert len(frames()) == 1


@pytest.mark.parametrize("sandbox", ["local", pytest.param("docker", marks=pytest.mark.docker)])
def test_episodes_share_reads_and_store_no_day_twice(three_days, made, sandbox):
    arguments = {"systems": "Bank", "split": "all", "telemetry": "day", "csv_cache": "4m"}

    async def play():
        counts = []
        async with Environment(data_dir=three_days, sandbox=sandbox, warm=0, **arguments) as cases:
            for case in cases_of(three_days, "Bank")[:4]:
                async with cases.episode(case.id) as episode:
                    assert "Tomcat01" in await episode.call("python", code=READ)
                    counts.append(episode.served_reads)
        return counts

    assert asyncio.run(play()) == [2, 0, 0, 2]
    assert made == ["04"]


@pytest.mark.parametrize("size", ["20", "lots", "-1g"])
def test_a_size_that_is_none(three_days, size):
    with pytest.raises(OpenRCAError, match="csv_cache must be a size such as 20g, or false"):
        task(three_days, csv_cache=size)
