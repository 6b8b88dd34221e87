"""Disguised cases: the names, the dates, the files and whole runs. See test_memorisation.py too."""

import asyncio
import csv
import json
import os
import re
import shutil
from datetime import date, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pytest
from inspect_ai.model import ChatMessageUser

from openrca_inspect import OpenRCAError, bank, detector, grade, guess, openrca
from openrca_inspect.data.disguise.cases import Disguise
from openrca_inspect.data.disguise.source import Disguises, disguised_source
from openrca_inspect.data.source import DATASET, REVISION, open_source
from openrca_inspect.runtime.disguise.files import Twin, write_twins
from openrca_inspect.runtime.disguise.text import TextMask
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.systems.description import all_systems, select_systems
from openrca_inspect.training import Environment
from testbed.support import (
    cases_of,
    command,
    logs,
    py,
    results,
    right_answer,
    run,
    score_of,
    scripted,
    sh,
)
from tests import results_support
from tests.results_support import read_csv, refusal

(BANK,), (TELECOM,), (MARKET, _) = map(select_systems, ("Bank", "Telecom", "Market"))
WEEK = 7 * 86400
NAMES = {"Tomcat01": "Tomcat73", "node-1": "node-80", "cart": "bilox", "adservice": "rumexservice"}


def old_marks(system):
    """A pattern for the system's names and days, written without the product's rules."""
    days = [datetime.strptime(day, "%Y_%m_%d") for day in system.deployment.days]
    dates = [f"{day:%Y}[-_/]?{day:%m}[-_/]?{day:%d}|{day:%d/%b/%Y}" for day in days]
    # A random id can hold eight such digits by chance, but hardly at its start.
    return "|".join([*system.description.component_names, rf"\b({'|'.join(dates)})"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Tomcat01 tomcat01 TOMCAT01 x_Tomcat01_y", "Tomcat73 tomcat73 TOMCAT73 x_Tomcat73_y"),
        ("node-1.adservice2-0 node-12 Tomcat012", "node-80.rumexservice2-0 node-12 Tomcat012"),
        ("shop.AdService/Get redis-cart carton", "shop.Rumexservice/Get redis-bilox carton"),
        (r"no\ncart\tcart\nMar 4, 2021 ncart", r"no\nbilox\tbilox\nDec 24, 2020 ncart"),
        ("2021-03-04T13:00:04.927+0800 2021_03_05", "2020-12-24T13:00:04.927+0800 2020_12_25"),
        ("[04/Mar/2021:13:00:04] March 4, 2021", "[24/Dec/2020:13:00:04] December 24, 2020"),
        ("Thu Mar 04 13:00:04 CST 2021", "Thu Dec 24 13:00:04 CST 2020"),
        ("03/04/2021 04.03.2021 2021年3月4日", "12/24/2020 24.12.2020 2020年12月24日"),
        ("I0304 13:00:04 03-04 13:00:04", "I1224 13:00:04 12-24 13:00:04"),
        ("gw0120210304000517 21030400016232062871", "gw0120201224000517 20122400016232062871"),
        ("at=1614834004 at=1614834004927", "at=1608786004 at=1608786004927"),
        ("1514834004 0.1614834004 850218K 2021-13-45 é", None),
        ("logs-2021.03.04.gz app.2021.03.04 x", "logs-2020.12.24.gz app.2020.12.24 x"),
        (
            '{"createdAt": 1614834004} ts_ms=1614834004927',
            '{"createdAt": 1608786004} ts_ms=1608786004927',
        ),
        ("failed: 1614834004, at 1614834004927 ms", "failed: 1608786004, at 1608786004927 ms"),
        ("trace_id=1614834004927 build=20210304", "trace_id=1608786004927 build=20201224"),
        ('bytes=1614834004 heapUsed = 1614834004 "n": "1614834004" \\"rows\\":1614834004', None),
        ("start_time_ns=1614834004 backend_time=1614834004 threads_created=1614834004", None),
        ("read 1614834004927 bytes, size: 1614834004, took 1614834004", None),
        ("1614834004ns", None),
        ("bytes=20210304 size 210304000000 0.5320210304", None),
        ("v2024.1.5 2024.1.5 lib-2019.3.1.jar 1.2.2024 10.2021.3.4 2021.3.4.1", None),
        ("v2021.3.4 version: 2021.03.04 api-version=2021-03-01 v2021-03-04 2021.3/4", None),
    ],
)
def test_names_and_dates_change_in_the_spelling_that_they_had(old, new):
    mask = TextMask(NAMES, -10, date(2021, 3, 4))
    assert mask.text(old) == (new or old)
    cells = mask.column(pa.array(["", old, "Tomcat0", "1", old]))
    assert cells.tolist() == ["", new or old, "Tomcat0", "1", new or old]


@pytest.mark.parametrize("seed", range(5))
def test_new_names_keep_their_kind_their_service_and_their_node(seed):
    banking, telecom, market = (
        Disguise.draw(system.description, seed) for system in (BANK, TELECOM, MARKET)
    )
    for disguise, system in ((banking, BANK), (telecom, TELECOM), (market, MARKET)):
        new = disguise.system(system)
        names = new.description.component_names
        assert len(set(names)) == len(system.description.component_names)
        assert not re.search(old_marks(system), new.description.model_dump_json(), re.IGNORECASE)
        assert new.description.reasons == system.description.reasons
        assert [disguise.names[old] for old in system.description.component_names] != names
    for old, new in (banking.names | telecom.names).items():
        assert old.rstrip("0123456789") == new.rstrip("0123456789")
    hosts = {
        telecom.names[pod]: telecom.names[on] for pod, on in TELECOM.description.runs_on.items()
    }
    assert telecom.system(TELECOM).description.runs_on == hosts
    service = re.compile(MARKET.description.service_pattern).search
    for pod in MARKET.description.components["pod"]:
        assert service(market.names[pod])[1] == market.names[service(pod)[1]]


@pytest.mark.parametrize("pattern", [None, r"^(.+?)(?:-\w{10}-\w{5}|-\d+)$"])
def test_pods_that_kubernetes_named_stay_together(pattern):
    pods = [f"{app}-55fdc5b988-{end}" for app in ("cart", "redis") for end in ("f6xth", "k2wq7")]
    fields = {"components": {"pod": [*pods, "mysql-0"]}, "service_pattern": pattern}
    fields["depends_on"] = {"cart": ["redis", "mysql"]} if pattern else {}
    old = type(BANK.description).model_validate(BANK.description.model_dump() | fields)
    disguise = Disguise.draw(old, 7)
    cart, cart_again, redis, redis_again = (disguise.names[pod][:-17] for pod in pods)
    assert cart == cart_again != "cart"
    assert redis == redis_again != "redis" == redis[:5]
    depends_on = disguise.system(BANK).description.depends_on
    assert depends_on == ({cart: ("mysql", redis)} if pattern else {})


def test_a_seed_always_gives_the_same_disguise():
    disguise = Disguise.draw(BANK.description, 7)
    assert (disguise.names["Tomcat01"], disguise.weeks) == ("Tomcat36", -137)
    assert Disguise.draw(BANK.description, 8).names != disguise.names


def test_times_of_day_survive_in_a_zone_whose_clocks_change():
    description = BANK.description.model_copy(update={"timezone": "America/New_York"})
    noon = datetime.fromisoformat("2021-03-12 12:00-05:00")
    for seed in range(10):
        moved = noon + timedelta(weeks=Disguise.draw(description, seed).weeks)
        assert moved.astimezone(type(BANK.zone)("America/New_York")).hour == 12


def test_a_name_that_cannot_be_found_in_text_is_refused():
    description = BANK.description.model_copy(update={"components": {"pod": ("web", "12")}})
    with pytest.raises(OpenRCAError, match="'12' cannot be told from other text"):
        Disguise.draw(description, 1)


def test_a_pattern_that_the_new_names_escape_is_refused():
    fields = {"components": {"pod": ("mysql-0",)}, "service_pattern": r"^(.+)-\d$"}
    with pytest.raises(OpenRCAError, match="does not find the service 'mysql'"):
        Disguise.draw(BANK.description.model_copy(update=fields), 1).system(BANK)


@pytest.mark.reference
def test_every_real_case_keeps_its_id_and_can_be_traced_back(reference):
    for system in all_systems():
        disguise = Disguise.draw(system.description, 3)
        for case in cases_of(reference / "dataset", system.name):
            twin = disguise.case(case)
            asked = twin.question.instruction + twin.question.scoring_points
            assert not re.search(old_marks(system), asked)
            assert (twin.id, twin.question.failures) == (case.id, case.question.failures)
            assert f"{twin.window_start:%a %H:%M}" == f"{case.window_start:%a %H:%M}"
            back = disguise.with_original(twin).plain
            assert back.window == case.window
            assert back.question.scoring_points == case.question.scoring_points


@pytest.mark.reference
def test_a_public_label_solves_its_twin_only_where_it_is_all_reasons(reference):
    solved = []
    for system in all_systems():
        disguise = Disguise.draw(system.description, 3)
        for case in cases_of(reference / "dataset", system.name):
            recited = right_answer(case.question.scoring_points)
            if grade(recited, disguise.case(case).question.scoring_points).score == 1:
                solved.append(case.question.task_index)
    assert solved == ["task_2"] * 57


@pytest.mark.parametrize("system", [BANK, TELECOM, MARKET], ids=lambda system: system.name)
def test_only_names_and_dates_change_in_the_files(generated, system):
    plain = open_source(generated, [system], DATASET, REVISION)
    source = disguised_source(plain, [system], 2)
    twins, disguise = source.twins(Scope(system.name)), source.disguises.of(system)
    write_twins(twins, print)
    assert len(twins) == len(plain.sizes(Scope(system.name)))
    for twin in twins:
        assert not re.search(old_marks(system), twin.path + twin.file.read_text("utf-8"))
        for old, new in zip(read_csv(twin.source), read_csv(twin.file), strict=True):
            unit = 1000 if len(old[twin.time_column]) > 10 else 1
            moved = int(new[twin.time_column]) - int(old[twin.time_column])
            assert moved == disguise.weeks * WEEK * unit
            if old.get("kpi_name") not in {"container_start_time_seconds", "container_last_seen"}:
                assert [old[name] for name in twin.numbers] == [new[name] for name in twin.numbers]
            if old.get("cmdb_id") in disguise.names:
                assert new["cmdb_id"] == disguise.names[old["cmdb_id"]]


def test_an_untidy_file_keeps_its_values_and_is_written_once(tmp_path):
    source, said = tmp_path / "in.csv", []
    source.write_bytes(
        b"\xef\xbb\xbftime,kpi,value,note\r\n"
        b'1614834004.50,cpu,1614834004,"Tomcat01, ""hot""\nagain"\r\n'
        b"1614834004000,start_time_seconds,1614000000.0,\r\n"
        b"1614834004,go_memstats_last_gc_time_seconds,1614834000,\r\n"
        b"too,few\r\n"
        b",cpu,n/a,Tomcat01\r\n"
    )
    columns = ("time", ["value"], ["kpi", "value"])
    twin = Twin(str(source), str(tmp_path / "out"), "a.csv", "2021_03_04", NAMES, -10, *columns)
    write_twins([twin, twin], said.append)
    with twin.file.open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file)) == [
            ["time", "kpi", "value", "note"],
            ["1608786004.50", "cpu", "1614834004", 'Tomcat73, "hot"\nagain'],
            ["1608786004000", "start_time_seconds", "1607952000.0", ""],
            ["1608786004", "go_memstats_last_gc_time_seconds", "1608786000", ""],
            ["", "cpu", "n/a", "Tomcat73"],
        ]
    assert len(said) == 2
    assert "1 row(s) do not have 4 fields" in said[1]
    source.write_text("time,kpi,value,note\n", encoding="utf-8")
    write_twins([twin], said.append)
    assert twin.file.read_text("utf-8") == "time,kpi,value,note\n"
    source.write_text("time;kpi;value;note\n", encoding="utf-8")
    with pytest.raises(OpenRCAError, match="separated by commas"):
        write_twins([twin], said.append)


def disguised_text(folder, text, numbers, kpi_and_value=()):
    (folder / "in.csv").write_text(text, encoding="utf-8")
    rules = ("2021_03_04", NAMES, -10, "time", numbers, list(kpi_and_value))
    twin = Twin(str(folder / "in.csv"), str(folder / "out"), "a.csv", *rules)
    write_twins([twin], print)
    return read_csv(twin.file)


def test_a_reading_moves_only_if_its_name_and_its_unit_make_it_a_time(tmp_path):
    times = [
        *("container_start_time_seconds", "container_last_seen", "node_boot_time_seconds"),
        *("node_time_seconds", "java_lang_Runtime_StartTime", "Redis (rdb_last_save_time)"),
        *("kube_pod_created", "created_at", "requests_created", "cert_expiry_timestamp_seconds"),
    ]
    quantities = [
        *("backend_time_ns", "backend_time", "send_time", "end_to_end_time", "boot_time_ms"),
        *("threads_created", "Mysql_3306_Threads Created", "Innodb pages created", "login_time"),
        *("cpu_time_seconds", "container_fs_io_time_seconds./dev/vda1", "start_time_seconds_sum"),
        *("requests_total", "size{kind=start_time}"),
    ]
    expected = dict.fromkeys(times, "1608786004") | dict.fromkeys(quantities, "1614834004")
    rows = "".join(f"1614834004,{name},1614834004\n" for name in expected)
    long = disguised_text(tmp_path, f"time,kpi,value\n{rows}", ["value"], ["kpi", "value"])
    assert {row["kpi"]: row["value"] for row in long} == expected
    lines = [",".join(["time", *expected]), ",".join(["1614834004"] * (len(expected) + 1)), ""]
    (wide,) = disguised_text(tmp_path, "\n".join(lines), list(expected))
    assert wide == {"time": "1608786004"} | expected


def older_copy(data):
    """Two twins as the first rules left them: a right one, and one with a wrong number."""
    source = disguised_source(open_source(data, [BANK], DATASET, REVISION), [BANK], 2)
    right, wrong = source.twins(Scope("Bank"))[:2]
    write_twins([right, wrong], print)
    contents = wrong.file.read_bytes()
    wrong.file.write_bytes(contents.replace(b"1", b"2"))
    for twin in (right, wrong):
        size, made_from = json.loads(twin.stamp.read_bytes())
        stamp = {key: made_from[key] for key in ("bytes", "modified_ns", "rules")}
        twin.stamp.write_text(json.dumps([size, stamp]), encoding="utf-8")
    return right, wrong, contents


def test_a_copy_that_older_rules_wrote_is_corrected_where_it_is_wrong(data):
    right, wrong, contents = older_copy(data)
    modified = right.file.stat().st_mtime_ns
    assert right.size() is wrong.size() is None
    results_support.openrca("pull", "--data-dir", data, "--systems", "Bank", "--disguise", 2)
    assert (right.file.stat().st_mtime_ns, wrong.file.read_bytes()) == (modified, contents)
    assert (right.size(), wrong.size()) == (right.file.stat().st_size, len(contents))


def test_a_pod_never_mounts_the_folder_that_an_older_job_filled():
    disguises = Disguises.draw([BANK], 2)
    assert disguises.on_volume == f".openrca/disguised/v2/{disguises.folder_name}"


def test_a_read_only_cache_s_older_copy_gives_way_to_one_outside_it(hub, waits, monkeypatch):
    cache = Path("cache").absolute()
    results_support.openrca("pull", "--systems", "Bank")
    _, wrong, contents = older_copy(cache)
    assert wrong.file.is_relative_to(cache)
    # Root may write anywhere, whatever the modes.
    monkeypatch.setattr(os, "access", lambda path, mode: not mode & os.W_OK)
    source = disguised_source(open_source(cache, [BANK], DATASET, REVISION), [BANK], 2)
    (again,) = (twin for twin in source.twins(Scope("Bank")) if twin.path == wrong.path)
    write_twins([again], print)
    assert not again.file.is_relative_to(cache)
    assert again.file.read_bytes() == contents != wrong.file.read_bytes()


@pytest.mark.slow
def test_the_detector_scores_the_same_in_disguise(generated):
    def scores(**arguments):
        task = openrca(data_dir=str(generated), sandbox="local", telemetry="day", **arguments)
        log = run(task, solver=detector(), sample_id=["telecom-001", "market-1-002"])
        return {sample.id: score_of(sample).value["score"] for sample in log.samples}

    assert scores(disguise=2) == {"telecom-001": 1, "market-1-002": 1}


@pytest.mark.usefixtures("instant_kernel")
def test_a_run_records_its_disguise_and_a_plain_one_nothing_of_it(generated):
    def guessed(**arguments):
        task = bank(data_dir=str(generated), sandbox="local", telemetry="none", **arguments)
        return run(task, solver=guess("prior"))

    plain, disguised = guessed(), guessed(disguise=0)
    assert "disguise" not in str([plain.eval.metadata, plain.eval.task_args_passed, plain.plan])
    assert disguised.eval.metadata["openrca"]["protocol"]["disguise"] == 0
    assert "disguised" in disguised.eval.tags
    for old, new in zip(plain.samples, disguised.samples, strict=True):
        assert (old.id, old.metadata["split"]) == (new.id, new.metadata["split"])
        assert not re.search(old_marks(BANK), str([message.text for message in new.messages]))
    assert "answered disguised cases" in refusal("export", disguised.location, "-o", "out")
    with pytest.raises(OpenRCAError, match="disguise must be a whole number"):
        guessed(disguise="yes")


@pytest.mark.slow
def test_an_episode_is_disguised_and_sees_no_twin_of_a_deleted_file(data):
    results_support.openrca("pull", "--data-dir", data, "--systems", "Bank", "--disguise", 5)
    first, last = sorted(data.glob("Bank/telemetry/*"))
    shutil.rmtree(last)
    case = next(case for case in cases_of(data, "Bank") if case.day == first.name)
    twin = Disguise.draw(BANK.description, 5).case(case)

    async def play():
        arguments = {"systems": "Bank", "split": "all", "sandbox": "local", "disguise": 5}
        opened = Environment(data_dir=data, warm=0, **arguments)
        async with opened, opened.episode(case.id) as episode:
            listing = await episode.call("bash", command="readlink $DATA_DIR/*/*/*/*/*")
            return listing, episode.grade(right_answer(twin.question.scoring_points)).score

    listing, score = asyncio.run(play())
    mounted = Path(listing.splitlines()[0]).parents[2]
    assert ([day.name for day in mounted.iterdir()], score) == ([twin.day], 1)


@pytest.mark.docker
def test_an_empty_cache_is_pulled_and_disguised_before_the_sandbox_starts(hub):
    printed = command(
        *("inspect", "eval", "openrca_inspect/bank", "--model", "none", "--limit", 1),
        *("--solver", "openrca_inspect/detector", "-T", "disguise=4", "-T", "telemetry=day"),
    ).stdout
    ((sample,),) = (log.samples for log in logs())
    assert score_of(sample).value["score"] == 1
    assert f"Disguising Bank/telemetry/{sample.metadata['day']}/" in printed
    assert len(list(Path("cache").glob("Bank/telemetry/*"))) == 1


@pytest.mark.docker
@pytest.mark.reference
def test_nothing_of_the_real_case_is_left_for_a_model_to_recite(reference):
    data = reference / "dataset"
    (case,) = (case for case in cases_of(data, "Bank") if case.id == "bank-046")
    task = bank(data_dir=str(data), disguise=7, toolkit=True)
    # The last is a Unix time within two days of the case.
    marks = rf"{old_marks(BANK)}|\b161(4[6-9]|50)[0-9]{{5}}(000)?,"
    public_label = right_answer(case.question.scoring_points)

    def recite(messages):
        """This case asks only for the reason, which keeps its name. So it must not be known."""
        told = "".join(message.text for message in messages if message.role != "assistant")
        return public_label if re.search("March 4, 2021|2021.03.04|MG02", told) else "No idea."

    readable = "$DATA_DIR /opt/openrca /proc/self/mountinfo /proc/self/environ"
    steps = [
        sh(f"grep -rilsE '{marks}' {readable}; find $DATA_DIR -type f | wc -l"),
        sh("cat /proc/self/mountinfo; find $DATA_DIR /opt/openrca/columnar"),
        py("for t in tables().table: sql(f'FROM {t}').to_csv(f'/tmp/{t}.csv')\ntables()"),
        sh(f"grep -ilE '{marks}' /tmp/*.csv; cat /tmp/*.csv | wc -l"),
        recite,
    ]
    assert recite([ChatMessageUser(content=case.question.instruction)]) == public_label
    (sample,) = run(task, scripted(*steps), sample_id=case.id).samples
    found, mounts, _, loaded = results(sample)
    assert found.strip() == "3"
    assert int(loaded) > 50_000
    assert str(data) not in mounts
    told = [message.text for message in sample.messages if message.role != "assistant"]
    assert not re.search(old_marks(BANK), "".join(told), re.IGNORECASE)
    assert score_of(sample).value["score"] == 0

    (sample,) = run(task, solver=detector(), sample_id=case.id).samples
    assert score_of(sample).value["score"] == 1
