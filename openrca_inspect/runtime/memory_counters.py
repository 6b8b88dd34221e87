"""Reading Linux's counters of memory, for cgroups of version 1 and 2."""

from contextlib import suppress
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")


def read_counter(file: Path, label: str = "") -> int:
    """The number after `label`. It is 0 where there is none, as under gVisor or macOS."""
    with suppress(OSError, ValueError):
        for line in file.read_text(encoding="ascii").splitlines():
            if line.startswith(label):
                return int(line.removeprefix(label).removesuffix("kB"))
    return 0


def memory_folder(cgroups: Path) -> Path:
    """Version 1 has a tree for each controller, and version 2 has one for all."""
    version_1 = cgroups / "memory"
    return version_1 if version_1.is_dir() else cgroups


def held_bytes(cgroup: Path) -> int:
    """What a cgroup holds and cannot give back, which leaves out cached files."""
    stat = cgroup / "memory.stat"
    version_1 = read_counter(stat, "total_rss ") + read_counter(stat, "total_shmem ")
    return version_1 or read_counter(stat, "anon ") + read_counter(stat, "shmem ")


def limit_bytes(cgroup: Path) -> int:
    """0 if there is no limit, or under version 1 a number beyond any machine."""
    version_1 = read_counter(cgroup / "memory.limit_in_bytes")
    return version_1 or read_counter(cgroup / "memory.max")
