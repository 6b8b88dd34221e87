"""What `openrca harbor` writes. tests/live_harbor.py runs it under the real Harbor."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from openrca_inspect import openrca as openrca_task
from openrca_inspect.backends.image import COMPOSE_FOLDER
from openrca_inspect.backends.settings import BASE_IMAGE
from openrca_inspect.cases.criteria import WORDING, parse_criteria
from openrca_inspect.scoring.verdict import judge
from openrca_inspect.training.harbor import container
from openrca_inspect.training.harbor.verifier import verify
from testbed.support import command, right_answer
from tests.harbor_support import case_of, config_of, service_of, write_tasks
from tests.results_support import openrca, refusal
from tests.test_custom import example, shop  # noqa: F401


@pytest.fixture(autouse=True)
def _no_engine(monkeypatch):
    monkeypatch.setattr("openrca_inspect.training.harbor.writing._engine", lambda: None)


def expected_by(task):
    return json.loads(service_of(task)["environment"][container.EXPECTED_VARIABLE])


def mounted_files(task):
    """Each file that the agent sees, by its path in the container."""
    files = {}
    for mount in service_of(task)["volumes"]:
        assert mount["read_only"]
        source = Path(mount["source"])
        for path in filter(Path.is_file, [source, *source.rglob("*")]):
            files[Path(mount["target"], path.relative_to(source))] = path
    return files


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [{}, {"split": "train"}, {"pilot": 5}, {"disguise": 3, "systems": "Bank"}],
    ids=str,
)
def test_the_tasks_are_the_evaluated_samples_on_shared_telemetry(generated, arguments):
    tasks = write_tasks(generated, *(f"{name}={value}" for name, value in arguments.items()))
    samples = openrca_task(data_dir=str(generated), sandbox="local", **arguments).dataset
    assert [task.name for task in tasks] == sorted(sample.id for sample in samples)
    for sample in samples:
        task = Path("tasks", sample.id)
        assert case_of(task)["target"] == sample.target
        assert sample.input in (task / "instruction.md").read_text("utf-8")
        seen = {str(name): path.stat().st_size for name, path in mounted_files(task).items()}
        sizes = expected_by(task)["sizes"]
        assert seen == {f"/data/openrca/{name}": size for name, size in sizes.items()}
        days = {name.partition("/telemetry/")[2][:10] for name in seen}
        assert sample.metadata["day"] in days
        assert len(days) == (1 if arguments.get("split") else 2)
    assert not list(Path("tasks").rglob("*.csv"))


def test_nothing_that_the_agent_gets_depends_on_the_label(data):
    def what_the_agent_gets(task):
        service = service_of(task)
        context = contents(service["build"]["context"])
        return (task / "instruction.md").read_bytes(), contents(task / "environment"), context

    tasks = write_tasks(data, "systems=Bank")
    points = [parse_criteria(case_of(task)["target"]) for task in tasks]
    label = next(point.label for asked in points for point in asked if point.element != "time")
    before = [what_the_agent_gets(task) for task in tasks]
    labels = [case_of(task)["target"] for task in tasks]
    for name in ("query.csv", "record.csv"):
        path = data / "Bank" / name
        path.write_text(path.read_text("utf-8").replace(label, "another"), encoding="utf-8")
    write_tasks(data, "systems=Bank")
    assert [case_of(task)["target"] for task in tasks] != labels
    assert [what_the_agent_gets(task) for task in tasks] == before
    image = b"".join(before[0][2].values()).decode()
    assert not any(wording in image for wording in WORDING.values())


def test_the_limits_and_the_prompt_follow_the_arguments(generated):
    Path("mine.md").write_text("Look in {{data_dir}} with {{memory}}, for {{max_turns}}.", "utf-8")
    limits = ("memory=512m", "cpus=0.5", "max-turns=4", "sandbox_data_dir=/mnt/$d")
    (task,) = write_tasks(generated, "num_examples=1", "system_prompt=mine.md", *limits)
    config = config_of(task)
    assert (config["environment"]["memory_mb"], config["environment"]["cpus"]) == (512, 0.5)
    assert config["agent"]["timeout_sec"] == 4 * 300
    instruction = (task / "instruction.md").read_text("utf-8")
    assert instruction.startswith("Look in /mnt/$d with 0.5 GiB, for 4.")
    assert container.ANSWER_FILE in instruction
    assert service_of(task)["volumes"][0]["target"].startswith("/mnt/$$d/")


@pytest.mark.parametrize(
    ("base", "python", "numpy_pin"),
    [
        (BASE_IMAGE, "Python 3.11", 0),
        ("mirror.example/library/python:3.12.4-slim", "Python 3.12.4", 1),
        ("my-python:3.12", "Python", None),
    ],
)
def test_the_prompt_names_the_versions_that_the_image_will_have(generated, base, python, numpy_pin):
    (task,) = write_tasks(generated, "num_examples=1", f"docker_image={base}")
    instruction = (task / "instruction.md").read_text("utf-8")
    listed = re.search(r"you have (.*)\. Install nothing", instruction)[1].split(", ")
    pins = (COMPOSE_FOLDER / "requirements.txt").read_text("utf-8")
    (pandas,) = re.findall(r"(?m)^pandas==(\S+)", pins)
    numpy_versions = re.findall(r"(?m)^numpy==(\S+)", pins)
    numpy = "numpy" if numpy_pin is None else f"numpy {numpy_versions[numpy_pin]}"
    assert listed[:3] == [python, f"pandas {pandas}", numpy]
    assert [entry.split()[0] for entry in listed[3:]] == ["pyarrow", "scipy", "scikit-learn"]
    assert all(" " in entry for entry in listed) == (numpy_pin is not None)


def test_the_agent_has_no_network_unless_harbor_holds_it_to_its_model(generated):
    (closed,) = write_tasks(generated, "num_examples=1")
    assert service_of(closed)["network_mode"] == "none"
    assert not expected_by(closed)["has_network"]
    (task,) = write_tasks(generated, "num_examples=1", flags=["--network", "model"])
    config = config_of(task)
    assert config["agent"]["network_mode"] == config["environment"]["network_mode"] == "no-network"
    # Harbor leaves a service that names a network out of its control.
    assert not {"network_mode", "networks"} & service_of(task).keys()
    assert service_of(task, "tests")["network_mode"] == "none"
    agents = Path(service_of(task)["build"]["context"], "requirements-agents.txt")
    assert "claude" in agents.read_text("utf-8")


def test_a_control_mounts_nothing(generated):
    (task,) = write_tasks(generated, "num_examples=1", "telemetry=none")
    assert [mount["type"] for mount in service_of(task)["volumes"]] == ["tmpfs"]
    assert "No telemetry is available" in (task / "instruction.md").read_text("utf-8")


def test_ones_own_incidents_are_mounted_from_a_path_that_says_nothing(shop):  # noqa: F811
    named = shop.rename("db-ran-out-of-disk")
    tasks = write_tasks(named)
    assert mounted_files(tasks[0])
    assert "out-of-disk" not in json.dumps([service_of(task) for task in tasks])


def test_what_the_cache_lacks_is_pulled_for_the_cases_alone(hub):
    arguments = ("systems=Bank", "num_examples=1", "telemetry=day", "disguise=1")
    command("openrca", "harbor", "tasks", *(f"-T{pair}" for pair in arguments))
    task = Path("tasks/bank-000")
    assert len(mounted_files(task)) == len(expected_by(task)["sizes"]) > 0
    assert all(expected_by(task)["sizes"].values())
    assert len(list(Path("cache/Bank/telemetry").glob("2*"))) == 1


def test_a_case_without_telemetry_is_named_and_left_out(data):
    first, second = sorted((data / "Bank/telemetry").iterdir())
    shutil.rmtree(first)
    done = openrca("harbor", "tasks", f"-Tdata_dir={data}", "-Tsystems=Bank")
    assert "Left out 2 cases" in done.stderr
    assert {case_of(task)["metadata"]["day"] for task in Path("tasks").iterdir()} == {second.name}
    shutil.rmtree(second)
    assert "no telemetry" in refusal("harbor", "none", f"-Tdata_dir={data}", "-Tsystems=Bank")


@pytest.mark.parametrize(
    ("pair", "said"),
    [
        ("sandbox=k8s", "Leave out -T sandbox"),
        ("sandbox=local", "Leave out -T sandbox"),
        ("toolkit=true", "Leave out -T toolkit"),
        ("plots=true", "Leave out -T plots"),
        ("csv_cache=20g", "Leave out -T csv_cache"),
        ("cell_timeout=300", "--agent-timeout-multiplier"),
        ("k8s_claim=mine", "Leave out -T k8s_claim"),
        ("max_turns=0", "1 or more"),
        ("system=Bank", "Did you mean systems?"),
        ("Bank", "name=value"),
        ("pilot=1.5", "whole number"),
        ("systems=[Bank", "Unknown system"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_refused(generated, pair, said):
    assert said in refusal("harbor", "tasks", f"-Tdata_dir={generated}", f"-T{pair}")
    assert not Path("tasks").exists()


def test_arguments_are_read_as_inspect_reads_them_but_a_name_stays_text(data):
    data.rename("2021_03_04")
    off = ("toolkit=false", "csv_cache=false", "sandbox=docker", "disguise=null")
    assert len(write_tasks("2021_03_04", "systems=[Bank, Telecom]", *off)) == 8
    assert len(write_tasks("2021_03_04", "cloudbed=1,2")) == 8


def test_writing_again_removes_stale_tasks_and_keeps_what_is_the_users(generated):
    write_tasks(generated, "systems=Bank,Telecom")
    shutil.copytree("tasks/telecom-000", "tasks/my-variant")
    Path("tasks/notes.md").write_text("mine", encoding="utf-8")
    Path("tasks/telecom-001/.DS_Store").write_bytes(b"\0")
    done = openrca("harbor", "tasks", f"-Tdata_dir={generated}", "-Tsystems=Bank")
    assert "Wrote 4 tasks to tasks, and removed 4 earlier tasks." in done.stdout
    names = sorted(path.name for path in Path("tasks").iterdir())
    assert names == ["bank-000", "bank-001", "bank-002", "bank-003", "my-variant", "notes.md"]


def test_writing_the_same_again_mends_a_task_and_leaves_one_that_may_be_running(generated):
    write_tasks(generated, "num_examples=2")
    Path("tasks/bank-001/tests/test.sh").unlink()
    mounted = Path("tasks/bank-000/tests").stat().st_ino
    write_tasks(generated, "num_examples=2")
    assert Path("tasks/bank-000/tests").stat().st_ino == mounted
    assert Path("tasks/bank-001/tests/test.sh").exists()


@pytest.mark.parametrize("path", ["bank-000/task.toml", "bank-001/tests/mine.py", "bank-002/a"])
def test_a_file_of_the_users_in_a_tasks_place_stops_everything(generated, path):
    write_tasks(generated, "systems=Bank", "num_examples=2")
    Path("tasks", path).parent.mkdir(exist_ok=True)
    Path("tasks", path).write_text("mine", encoding="utf-8")
    before = contents("tasks")
    said = refusal("harbor", "tasks", f"-Tdata_dir={generated}", "-Tsystems=Bank", "-Tcpus=1")
    assert f"tasks/{path.partition('/')[0]}" in said
    assert contents("tasks") == before


def test_tasks_cannot_lie_where_an_agent_would_read_them(data):
    Path("link").symlink_to(data / "Bank/telemetry")
    assert "hold labels" in refusal("harbor", "link/tasks", f"-Tdata_dir={data}")
    shutil.copy(data / "Bank/record.csv", "link")
    assert "label file" in refusal("harbor", "tasks", f"-Tdata_dir={data}")


def test_the_grader_runs_from_the_tasks_own_files_and_the_oracle_earns_1(generated, tmp_path):
    (task,) = write_tasks(generated, "num_examples=1", "disguise=2")
    answer = tmp_path / "answer"
    solve = (task / "solution/solve.sh").read_text("utf-8")
    subprocess.run(["sh", "-c", solve.replace(container.ANSWER_FILE, str(answer))], check=True)
    module = "openrca_inspect.training.harbor.verifier"
    command(sys.executable, "-Bm", module, "case.json", answer, tmp_path, cwd=task / "tests")
    assert set(json.loads(Path("reward.json").read_bytes()).values()) == {1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_verifier_gives_each_of_our_scores(generated, encoding):
    (task,) = write_tasks(generated, "num_examples=1")
    target = case_of(task)["target"]
    loose = right_answer(target).replace('"', "'")
    Path("answer").write_text(loose, encoding=encoding)
    verify(task / "tests/case.json", Path("answer"), Path())
    rewards = json.loads(Path("reward.json").read_bytes())
    assert rewards == {"reward": 0, **judge(loose, target).values}
    assert (rewards["strict"], rewards["tolerant_strict"]) == (0, 1)


def test_an_empty_or_binary_answer_earns_0_and_one_that_was_not_collected_nothing(generated):
    (task,) = write_tasks(generated, "num_examples=1")
    Path("link").symlink_to(task / "tests/case.json")
    for name in ("answer", "link"):
        with pytest.raises(SystemExit, match="not collected"):
            verify(task / "tests/case.json", Path(name), Path())
    assert not Path("reward.json").exists()
    for content in (b"", bytes(range(256)) * 4096, b"\xff\xfe\x00\xd8", b"{" * 2**16):
        Path("answer").write_bytes(content)
        verify(task / "tests/case.json", Path("answer"), Path())
        assert set(json.loads(Path("reward.json").read_bytes()).values()) == {0}


def test_only_a_regular_file_of_a_plausible_size_is_collected():
    Path("fine").write_bytes(b"x" * container.MAX_ANSWER_BYTES)
    Path("link").symlink_to("fine")
    assert container.read_answer(Path("link")) == Path("fine").read_bytes()
    os.mkfifo("pipe")
    Path("folder").mkdir()
    Path("loop").symlink_to("loop")
    Path("endless").symlink_to("/dev/zero")
    with Path("huge").open("wb") as file:
        file.truncate(2**34)
    for name in ("absent", "pipe", "folder", "loop", "endless", "huge"):
        assert container.read_answer(Path(name)) == b""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_check_refuses_a_container_that_is_not_from_the_compose_file():
    with pytest.raises(container.SetupFault, match="--env docker"):
        container.check({})


def test_the_check_refuses_absent_changed_or_labelled_telemetry(data):
    (task,) = write_tasks(data, "num_examples=1")
    shutil.copytree(data / "Bank/telemetry", "mount/Bank/telemetry")
    expected = expected_by(task) | {"data_dir": "mount"}
    container.check_telemetry(expected)
    file = Path("mount", next(iter(expected["sizes"])))
    for damage, said in [
        (lambda: file.with_name("Record.csv").touch(), "holds labels"),
        (lambda: file.write_bytes(b""), "has changed"),
        (file.unlink, "cannot read"),
    ]:
        damage()
        with pytest.raises(container.SetupFault, match=said):
            container.check_telemetry(expected)
