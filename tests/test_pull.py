"""`openrca pull`, against a Hub that misbehaves and on disks that do."""

import errno
import fcntl
import os
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from huggingface_hub import HfApi, constants

import openrca_inspect
from openrca_inspect.data.derived import own_folder
from openrca_inspect.data.source import DATASET, REVISION
from openrca_inspect.runtime import lease
from openrca_inspect.runtime.pull.cache import Cache, RemoteFile, Scope
from openrca_inspect.runtime.pull.download import pull_or_leave_note, pull_questions, pull_telemetry
from testbed.support import BIN, command, logs, start, wait_for
from tests.pull_support import (
    CACHE,
    DAY,
    ONE_DAY,
    TRACE,
    assert_has_exactly,
    pull,
    refusal,
    size_of,
)

pytestmark = pytest.mark.usefixtures("waits")


def test_building_a_task_fetches_only_its_questions_at_the_pinned_revision(hub):
    assert len(openrca_inspect.bank(sandbox="local").dataset) == 4
    assert hub.downloads == {"Bank/query.csv": 1, "Bank/record.csv": 1}
    assert all(REVISION in path for _, path in hub.requests)


def test_the_listing_is_the_one_that_the_hub_s_client_makes(hub):
    hub.page_size = 5
    pull_questions(cache := Cache(CACHE), "Market/cloudbed-1", DATASET, REVISION)
    ours = [path for _, path in hub.requests if "/tree/" in path]
    hub.requests.clear()
    tree = HfApi().list_repo_tree(
        DATASET, "Market/cloudbed-1", recursive=True, revision=REVISION, repo_type="dataset"
    )
    theirs = [(file.path, file.size, file.lfs and file.lfs.sha256, file.blob_id) for file in tree]
    assert [path.replace("&expand=false", "") for _, path in hub.requests] == ours
    listed = [tuple(vars(file).values()) for file in cache.listing("Market/cloudbed-1")]
    assert listed == [file for file in theirs if not file[0].endswith(".DS_Store")]


def test_pulling_a_day_then_the_system_then_nothing(hub):
    assert "Bank 2021_03_04 ━" in pull("--day", "2021-03-04")
    assert_has_exactly(hub, DAY)
    code = (
        "import sys; from openrca_inspect import pull\n"
        "pull(systems='Bank'); assert 'inspect_ai' not in sys.modules"
    )
    command(sys.executable, "-c", code)
    assert_has_exactly(hub, "Bank")
    assert set(hub.downloads.values()) == {1}

    hub.requests.clear()
    pull()
    assert hub.requests == []


def test_samples_fetch_and_convert_each_file_once_with_no_file_locks(hub, monkeypatch, capsys):
    # Across Docker Desktop's file sharing, everyone is granted the lock.
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: openrca_inspect.pull(systems="bank", toolkit=True), range(6)))
    assert_has_exactly(hub, "Bank")
    assert set(hub.downloads.values()) == {1}
    assert capsys.readouterr().err.count("Converting") == len(hub.tables("Bank"))


@pytest.mark.slow
def test_processes_that_start_together_download_each_file_once(hub):
    pulls = [start("openrca", "pull", "--systems", "bank,telecom") for _ in range(4)]
    assert [running.communicate()[0] for running in pulls if running.wait()] == []
    assert hub.table_downloads() == dict.fromkeys(hub.tables("Bank") + hub.tables("Telecom"), 1)
    assert set(hub.downloads.values()) == {1}


def test_a_day_that_another_is_pulling_comes_last_and_shows_its_progress(hub):
    pull_questions(cache := Cache(CACHE), "Bank", DATASET, REVISION)
    first, second = cache.days(Scope("Bank"))
    hub.faults[TRACE] = ["hold"]
    with ThreadPoolExecutor() as pool:
        try:
            pool.submit(pull_telemetry, cache, first, print)
            wait_for(hub.holding.is_set)
            pool.submit(pull_telemetry, cache, Scope("Bank"), print)
            wait_for(lambda: cache.is_complete(second), 20)
            before_the_trace = cache.size(first) - size_of(hub, TRACE)
            assert before_the_trace < cache.bytes_present(first) < cache.size(first)
        finally:
            hub.release.set()
    assert_has_exactly(hub, "Bank")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_pull_shows_no_part_of_a_day_and_is_continued(hub, monkeypatch, ending):
    hub.faults[TRACE] = ["hold"]
    first = subprocess.Popen(
        [BIN / "openrca", "pull", "--systems", "bank"],
        stderr=subprocess.PIPE,
        # A shell makes its background jobs ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    )
    (part,) = wait_for(lambda: [path for path in CACHE.rglob("*span.csv") if path.stat().st_size])
    first.send_signal(ending)
    assert b"Traceback" not in first.communicate()[1]
    assert list((CACHE / DAY).rglob("*.csv")) == []
    assert part.parent.exists() == (ending == signal.SIGKILL)

    arrived = next(CACHE.rglob("*span.csv")).stat().st_size
    hub.bytes_sent.clear()
    monkeypatch.setattr(lease, "_DEAD_AFTER_SECONDS", 0.1)
    pull()
    assert_has_exactly(hub, "Bank")
    assert hub.table_downloads() == dict.fromkeys(hub.tables("Bank"), 1) | {TRACE: 2}
    assert hub.bytes_sent[TRACE] == size_of(hub, TRACE) - arrived


def test_a_day_that_version_0_1_left_half_done_is_finished(hub):
    pull_questions(Cache(CACHE), "Bank", DATASET, REVISION)
    moved, staged, damaged, _ = hub.tables(DAY)
    staging, lock = CACHE / ".openrca/staging", CACHE / f".openrca/locks/{DAY}.lock"
    for path, content in {
        CACHE / moved: (hub.root / moved).read_bytes(),
        staging / staged: (hub.root / staged).read_bytes(),
        CACHE / damaged: (hub.root / damaged).read_bytes()[::-1],
        staging / DAY / ".incoming/.cache/huggingface/download/a.1234.incomplete": b"timest",
        lock: b"",
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    pull(*ONE_DAY)
    lock.unlink()
    shutil.rmtree(staging)
    assert_has_exactly(hub, DAY)
    assert hub.table_downloads() == {staged: 1, damaged: 1, TRACE: 1}


def test_passing_faults_end_in_a_complete_cache(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.4)
    faults = ["drop", 429, 503, 500, "stall", "corrupt", 408]
    for path, fault in zip(hub.tables("Bank"), faults, strict=False):
        hub.faults[path] = [fault]
    hub.faults["Bank/query.csv"] = ["corrupt"]
    hub.faults["listing"] = ["stall", 429, 502]
    pull()
    assert not any(hub.faults.values())
    assert_has_exactly(hub, "Bank")
    assert (CACHE / "Bank/query.csv").read_bytes() == (hub.root / "Bank/query.csv").read_bytes()
    assert all(count == 1 + hub.injected[path] for path, count in hub.downloads.items())


def test_a_download_that_keeps_getting_further_never_gives_up_or_repeats_a_byte(hub, waits):
    hub.faults[TRACE] = ["drop"] * 8
    pull(*ONE_DAY)
    assert_has_exactly(hub, DAY)
    assert (hub.bytes_sent[TRACE], waits) == (size_of(hub, TRACE), [1] * 8)


def test_an_outage_is_named_and_the_next_pull_continues_the_file(hub, waits):
    hub.faults[TRACE] = ["drop", *[503] * 5]
    assert "kept answering HTTP 503" in refusal()
    assert waits == [1, 0, 0, 0, 0]
    pull()
    assert hub.table_downloads() == dict.fromkeys(hub.tables("Bank"), 1) | {TRACE: 7}
    assert hub.bytes_sent[TRACE] == size_of(hub, TRACE)


@pytest.mark.parametrize("honours_ranges", [True, False])
def test_a_continued_file_is_right_or_is_fetched_again(hub, honours_ranges):
    hub.honours_ranges = honours_ranges
    hub.faults[TRACE] = ["drop", "corrupt"] if honours_ranges else ["drop"]
    pull(*ONE_DAY)
    assert_has_exactly(hub, DAY)
    assert hub.downloads[TRACE] == (3 if honours_ranges else 2)


def test_a_file_that_never_arrives_right_is_never_used(hub, waits):
    hub.faults[TRACE] = ["corrupt"] * 6
    assert "does not match the Hub's size and hash" in refusal()
    assert (waits, list((CACHE / DAY).rglob("*.csv"))) == ([1, 2, 4, 8, 16], [])


def test_a_body_longer_than_the_file_is_cut_off(hub, monkeypatch):
    pull_questions(Cache(CACHE), "Bank", DATASET, REVISION)
    (hub.root / TRACE).write_bytes(bytes(size_of(hub, TRACE) + 2**21))
    sizes = []

    def matches(file, local, real=RemoteFile.matches):
        sizes.extend(path.stat().st_size for path in CACHE.rglob("*span.csv"))
        return real(file, local)

    monkeypatch.setattr(RemoteFile, "matches", matches)
    assert "does not match" in refusal(*ONE_DAY)
    assert max(sizes) < size_of(hub, TRACE) - 2**20


def test_a_listing_that_never_comes_times_out(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.05)
    hub.faults["listing"] = ["stall"] * 4
    assert "ReadTimeout" in refusal()


def test_a_failure_s_note_lasts_until_the_pull_succeeds(hub):
    pull_questions(cache := Cache(CACHE), "Bank", DATASET, REVISION)
    hub.faults[TRACE] = [402]
    pull_or_leave_note(cache, scope := Scope("Bank", "2021_03_04"))
    assert "HTTP 402" in cache.failure_note(scope).read_text("utf-8")
    pull_or_leave_note(cache, scope)
    assert not cache.failure_note(scope).exists()


def test_a_day_that_was_put_there_by_hand_is_hashed(hub):
    pull_questions(Cache(CACHE), "Bank", DATASET, REVISION)
    shutil.copytree(hub.root / DAY, CACHE / DAY)
    (CACHE / TRACE).write_bytes((CACHE / TRACE).read_bytes()[::-1])
    pull(*ONE_DAY)
    assert_has_exactly(hub, DAY)
    assert hub.table_downloads() == {TRACE: 1}


def test_a_refusal_is_not_retried(hub, waits):
    reasons = {400: "HTTP 400", 402: "payment", 407: "proxy wants", 410: "410", 451: "HTTP 451"}
    for status, reason in reasons.items():
        hub.faults["listing"] = [status]
        assert reason in refusal()
    for status, reason in (reasons | {403: "localhost, where the Hub keeps the file"}).items():
        hub.faults[TRACE] = [status]
        assert reason in refusal(*ONE_DAY)
    assert waits == []


def test_the_cause_of_a_failed_pull(hub, monkeypatch, waits):
    assert "no such revision" in refusal("--revision", "v9")
    assert "no such revision" in refusal("--revision", "f" * 40)
    assert "no such data set" in refusal("--dataset", "no/such")
    assert "as owner/name" in refusal("--dataset", "a/b/c")
    shutil.rmtree(hub.root / "Telecom")
    assert "not there at revision" in refusal("--systems", "telecom", "--data-dir", "third")
    hub.token = "hf_secret"
    assert "HF_TOKEN" in refusal()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE is set" in refusal()
    assert waits == []

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("HF_TOKEN", hub.token)
    assert "Choose from: 2021_03_04" in refusal("--day", "2021_01_01")
    pull(*ONE_DAY)
    assert hub.tokens_at_store == []
    hub.close()
    assert "offline" in refusal("--data-dir", "other")


def test_too_little_disk_is_reported_before_the_pull(hub):
    hub.sizes[TRACE] = 9 * 10**15
    assert "the pull needs 9000000.0 GB" in refusal()
    assert hub.table_downloads() == {}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_disk_that_fills_up_during_the_pull_is_named_at_once(hub, monkeypatch):
    def open_full(path, mode="r", *words, real=Path.open, **options):
        return real(Path("/dev/full") if mode == "r+b" else path, mode, *words, **options)

    monkeypatch.setattr(Path, "open", open_full)
    assert "the disk is full" in refusal()
    assert hub.downloads.total() == 1


def test_a_share_that_refuses_chmod_is_filled(hub, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "chmod", refuse)
    assert "The columnar copy" in pull(*ONE_DAY, "--toolkit")
    assert_has_exactly(hub, DAY)


def test_files_are_readable_by_the_agent_whatever_the_umask(hub):
    usual = os.umask(0o077)
    try:
        pull(*ONE_DAY, "--toolkit")
    finally:
        os.umask(usual)
    for top in (CACHE / "Bank/telemetry", CACHE / ".openrca/columnar/v1/Bank/telemetry"):
        modes = {stat.filemode(path.stat().st_mode) for path in [top, *top.rglob("*")]}
        assert modes == {"drwxr-xr-x", "-rw-r--r--"}
    assert stat.filemode(CACHE.stat().st_mode) == "drwx------"


def test_a_cache_keeps_to_its_data_set_and_commit(hub):
    pull("--revision", "main", *ONE_DAY)
    hub.revisions["main"] = "a" * 40
    hub.requests.clear()
    pull("--revision", "main")
    assert {REVISION in path for _, path in hub.requests if "/store/" not in path} == {True}
    assert "holds cdreetz/OpenRCA at revision main" in refusal("--revision", "a" * 40)
    assert "not other/data" in refusal("--dataset", "other/data")

    record = CACHE / ".openrca/cache.json"
    record.write_bytes(record.read_bytes().replace(b'"format": 1', b'"format": 2'))
    assert "filled by a later openrca-inspect" in refusal()
    record.write_bytes(b"{")
    assert "cache.json is damaged" in refusal()


def test_damaged_and_deleted_files_are_replaced(hub):
    pull()
    shutil.rmtree(CACHE / DAY / "metric")
    (CACHE / TRACE).write_bytes(b"cut short")
    pull()
    assert_has_exactly(hub, "Bank")

    hub.downloads.clear()
    for path in (CACHE / TRACE, CACHE / "Bank/query.csv"):
        path.write_bytes(path.read_bytes()[::-1])
    assert "openrca pull --verify" in refusal()
    assert f"{TRACE} is damaged" in pull("--verify")
    assert_has_exactly(hub, "Bank")
    assert hub.downloads == {TRACE: 1, "Bank/query.csv": 1}


def test_a_users_folder_is_never_written_to(hub, data):
    before = {path: path.stat().st_mtime_ns for path in data.rglob("*")}
    assert "never written to" in refusal("--data-dir", data)
    openrca_inspect.bank(data_dir=str(data), sandbox="local")
    assert {path: path.stat().st_mtime_ns for path in data.rglob("*")} == before
    assert hub.requests == []


def test_a_label_file_among_the_hubs_telemetry_stops_the_pull(hub):
    shutil.copy(hub.root / "Bank/record.csv", hub.root / DAY / "log")
    assert "label file" in refusal()
    assert hub.downloads == {}


@pytest.mark.parametrize("chosen", ["", "relative", "/elsewhere"])
def test_the_default_cache_is_where_version_0_1_put_it(monkeypatch, chosen):
    from platformdirs.macos import MacOS
    from platformdirs.unix import Unix

    monkeypatch.setenv("XDG_CACHE_HOME", chosen)
    for platform, folders in (("darwin", MacOS), ("linux", Unix)):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", platform)
            assert own_folder() == folders("openrca-inspect").user_cache_path


@pytest.mark.slow
def test_the_local_sandbox_pulls_outside_the_samples_time(hub):
    hub.faults[TRACE] = ["corrupt"] * 4  # 15 s of waiting between attempts
    printed = command(
        *("inspect", "eval", "openrca_inspect/bank", "--model", "mockllm/model"),
        *("--solver", "openrca_inspect/guess", "--time-limit", "14"),
        *("-T", "sandbox=local", "--limit", "1"),
    ).stdout
    (log,) = logs()
    assert log.status == "success"
    assert log.samples[0].limit is None
    assert "Pulling Bank (" in printed
    assert_has_exactly(hub, "Bank")
