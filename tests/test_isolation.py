"""What the model can see and do, tried from inside its container."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from openrca_inspect import bank
from testbed.model_server import results_of
from testbed.support import cases_of, command, containers_of, logs, py, results, run, scripted, sh

pytestmark = pytest.mark.docker

LOOK_AROUND = """
import socket
from pathlib import Path

def files():
    for folder, subfolders, names in os.walk("/"):
        if folder == "/":
            subfolders[:] = set(subfolders) - {"proc", "sys", "dev"}
        yield from (Path(folder, name) for name in names)

def holds_labels(path):
    if path.name in ("query.csv", "record.csv"):
        return True
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return bool(re.match(rb"task_index,|(timestamp,)?level,(component|reason)", file.read(99)))

def can_write(path):
    try:
        open(path, "a").close()
    except OSError:
        return False
    return True

tables = [path for path in Path(DATA_DIR).rglob("*") if path.is_file()]
targets = [*tables, *(path.with_name("new") for path in tables), DATA_DIR + "/new", "/usr/new"]
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print(json.dumps({
    "tables": sorted(str(path.relative_to(DATA_DIR)) for path in tables if path.read_bytes()),
    "labels": [str(path) for path in files() if holds_labels(path)],
    "writable": [str(path) for path in targets if can_write(path)],
    "interfaces": [name for _, name in socket.if_nameindex()],
    "is_root": 0 in (os.getuid(), os.getgid(), *os.getgroups()),
    "capabilities": int(status["CapBnd"], 16),
    "no_new_privileges": int(status["NoNewPrivs"]),
    "environment": " ".join(os.environ.values()),
}))
"""


def assert_isolated(reply, tables, data):
    seen = json.loads(reply)
    environment = seen.pop("environment")
    assert seen == {
        "tables": tables,
        "labels": [],
        "writable": [],
        "interfaces": ["lo"],
        "is_root": False,
        "capabilities": 0,
        "no_new_privileges": 1,
    }
    criteria = [point for case in cases_of(data, "bank") for point in case.question.criteria]
    labels = [criterion.label for criterion in criteria]
    assert [label for label in labels if label in environment] == []


def tables_in(data, folder):
    return sorted(str(path.relative_to(data)) for path in (data / folder).rglob("*.csv"))


@pytest.mark.parametrize("telemetry", ["system", "day", "none"])
def test_beside_a_pull_the_agent_sees_only_its_scope(hub, model_server, generated, telemetry):
    day = cases_of(generated, "bank")[0].day
    other_day = next(case.day for case in cases_of(generated, "bank") if case.day != day)
    command("openrca", "pull", "--systems", "bank,telecom", "--days", f"{other_day},2020_04_11")
    model_server.script = lambda request: "Done." if results_of(request) else py(LOOK_AROUND)
    command(
        *("inspect", "eval", "openrca_inspect/bank", "--model", "openai/gpt-4.1-mini"),
        *("--limit", "1", "-T", f"telemetry={telemetry}"),
    )
    folder = {"system": "Bank/telemetry", "day": f"Bank/telemetry/{day}", "none": "none"}[telemetry]
    assert_isolated(results(logs()[0].samples[0])[0], tables_in(generated, folder), generated)


def test_a_snapshot_made_of_links_shows_its_telemetry_and_not_its_blobs(generated):
    snapshot, blobs = Path("repo/snapshots/main").absolute(), Path("repo/blobs").absolute()
    blobs.mkdir(parents=True)
    for number, path in enumerate((generated / "Bank").rglob("*.csv")):
        link = snapshot / path.relative_to(generated)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(shutil.copy(path, blobs / str(number)), link.parent))
    log = run(bank(data_dir=str(snapshot), num_examples=1), scripted(py(LOOK_AROUND)))
    assert_isolated(results(log.samples[0])[0], tables_in(generated, "Bank/telemetry"), generated)


def test_odd_paths_and_the_limits(data):
    odd = data.rename(data.with_name("données, $HOME ${X} 'a' b:c"))
    (odd / "Bank" / "telemetry" / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
    for path in (odd, *odd.rglob("*")):
        path.chmod(0o555)
    limits = {}

    def read_limits(messages):
        (container,) = containers_of(os.getpid())
        limits.update(json.loads(subprocess.check_output(["docker", "inspect", container]))[0])
        return sh('echo "$DATA_DIR"; ls "$DATA_DIR"/Bank/telemetry')

    # Inspect hands over a value with a comma as a list.
    task = bank(
        data_dir=str(odd).split(","),
        sandbox_data_dir="/mnt/a $b",
        memory="1.5GB",
        cpus=0.5,
        num_examples=1,
    )
    (sample,) = run(task, scripted(read_limits)).samples
    assert results(sample)[0].startswith("/mnt/a $b\n2021_03_04\n")
    expected = {"Memory": 3 * 2**29, "NanoCpus": 5 * 10**8, "PidsLimit": 512, "Privileged": False}
    assert limits["HostConfig"].items() >= expected.items()
    assert [(mount["Source"], mount["RW"]) for mount in limits["Mounts"]] == [
        (str(odd / "Bank" / "telemetry"), False)
    ]


def test_telemetry_that_the_sandbox_cannot_see_is_a_sample_error(data):
    task = bank(data_dir=str(data), num_examples=1)
    next(data.glob("Bank/telemetry/*/trace/*.csv")).unlink()
    (sample,) = run(task).samples
    assert "cannot read its telemetry" in sample.error.message
    assert not sample.scores


def test_inspects_own_sandbox_flag_is_refused(generated):
    (sample,) = run(bank(data_dir=str(generated), num_examples=1), sandbox="local").samples
    assert "Use -T sandbox=local" in sample.error.message
