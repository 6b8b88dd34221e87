"""A cgroup for sandboxes to run in, so that they run out of memory and this machine does not."""

import os
import subprocess
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import yaml
from inspect_ai.util import SandboxEnvironmentSpec

from openrca_inspect.runtime.memory_counters import CGROUPS, memory_folder


def can_make_cgroups():
    driver = subprocess.check_output(["docker", "info", "--format", "{{.CgroupDriver}}"], text=True)
    return driver.strip() == "cgroupfs" and os.access(memory_folder(CGROUPS), os.W_OK)


def set_limit(folder, size):
    if (folder / "memory.max").exists():
        limits = {"memory.max": size, "memory.swap.max": 0}
    else:
        limits = {"memory.limit_in_bytes": size, "memory.swappiness": 0}
    for file, value in limits.items():
        (folder / file).write_text(str(value), encoding="ascii")


@contextmanager
def small_machine(size):
    """Gives the cgroup's folder."""
    folder = memory_folder(CGROUPS) / f"openrca-test-{uuid.uuid4().hex[:8]}"
    folder.mkdir()
    try:
        set_limit(folder, size)
        yield folder
    finally:
        for made in (folder, *CGROUPS.glob(f"*/{folder.name}")):
            with suppress(FileNotFoundError):
                made.rmdir()


def move_into(task, machine):
    """Have the task's sandboxes start in that cgroup. They must share one compose file."""
    project = yaml.safe_load(Path(task.sandbox.config).read_text(encoding="utf-8"))
    project["services"]["default"]["cgroup_parent"] = f"/{machine.name}"
    file = Path("compose.yaml").absolute()
    file.write_text(yaml.safe_dump(project), encoding="utf-8")
    for sample in task.dataset:
        sample.sandbox = SandboxEnvironmentSpec("docker", str(file))
    return task


def most_at_once(spans):
    """Of (start, end) pairs."""
    return max(sum(start <= moment < end for start, end in spans) for moment, _ in spans)


def spans_of(samples):
    """From each sample's first call to its model until its last."""
    calls = ([event for event in sample.events if event.event == "model"] for sample in samples)
    return [(events[0].timestamp, events[-1].completed) for events in calls]
