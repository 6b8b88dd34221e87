"""Limits on all of an engine's containers together, which no container can see from inside.

They are those of a systemd slice, or of a container that the engine itself runs in.
"""

import re
from pathlib import Path

from openrca_inspect.runtime.memory_counters import CGROUPS, limit_bytes, memory_folder

_SHORT_ID = re.compile(r"[0-9a-f]{12}")


def limited_cgroups_around(container_id: str, cgroups: Path = CGROUPS) -> list[Path]:
    """There are none if the engine is on another machine, or in a virtual one."""
    if not _SHORT_ID.fullmatch(container_id):
        return []
    top = memory_folder(cgroups)
    try:
        own = next(top.rglob(f"*{container_id}*"))
    except (StopIteration, OSError):
        return []
    return [parent for parent in own.parents if parent.is_relative_to(top) and limit_bytes(parent)]
