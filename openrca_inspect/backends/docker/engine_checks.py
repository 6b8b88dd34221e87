"""What about a Docker engine would spoil a run. Each message names the fix."""

import re
import shlex
import stat
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from openrca_inspect.backends.docker.engine import (
    NOBODY,
    PODMAN,
    Engine,
    has_image,
    mount_error,
)
from openrca_inspect.data.source import Source
from openrca_inspect.runtime.pull.cache import Scope

# Inspect needs these before it allows a read-only mount.
_MINIMUM = {"Docker Engine": (25, 0), "Docker Compose": (2, 24), "The engine's Linux": (5, 12)}


def engine_problems(engine: Engine, cpus: float) -> list[str]:
    """What would keep a sandbox from starting."""
    if engine.is_podman:
        return [PODMAN]
    problems = []
    versions = (engine.version, engine.compose_version, engine.kernel_version)
    for (name, minimum), version in zip(_MINIMUM.items(), versions, strict=True):
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < minimum:
            problems.append(
                f"{name} is {version or 'not installed'}, and read-only mounts need "
                f"{minimum[0]}.{minimum[1]} or later. Install a newer one."
            )
    if cpus > engine.cpus:
        problems.append(f"The Docker engine has {engine.cpus} CPU(s). Pass -T cpus={engine.cpus}.")
    return problems


def limits_problem(engine: Engine) -> str | None:
    if not engine.unenforced:
        return None
    return (
        f"The Docker engine cannot limit a sandbox's {', '.join(engine.unenforced)}, so the "
        "model's code can take the whole machine's. Rootless Docker needs cgroup v2, and "
        "`Delegate=cpu memory pids` for systemd's user@.service. Any other needs those "
        "controllers turned on in its kernel."
    )


def private_file_problem(engine: Engine, source: Source) -> str | None:
    """Why the agent may be unable to read its telemetry."""
    for system, survey in source.surveys.items() if engine.agent_user == NOBODY else ():
        top = source.locate(Scope(system).folder)
        needed = dict.fromkeys(map(source.locate, survey.sizes), stat.S_IROTH)
        if not survey.has_links:
            folders = (up for file in needed for up in file.parents if up.is_relative_to(top))
            needed |= dict.fromkeys(folders, stat.S_IROTH | stat.S_IXOTH)
        for path, mode in needed.items():
            if path.stat().st_mode & mode != mode:
                return (
                    "For root, and on an engine with userns-remap, a sandbox runs as nobody, who "
                    f"cannot read {path}. Run: find -L {shlex.quote(str(top))} "
                    "-exec chmod a+rX {} +"
                )
    return None


def folder_problem(engine: Engine, folder: Path, images: Iterable[str]) -> str | None:
    """Why the engine may be unable to mount the folder, tried with an image that it has."""
    fix = (
        "Run Inspect on the engine's machine, or pass a -T data_dir that both see under the same "
        "path. For `custom` and disguised data, both must see $XDG_CACHE_HOME too."
    )
    image = next(filter(has_image, images), None)
    if image is None or not folder.exists():
        is_local = urlsplit(engine.address).hostname in {"localhost", "127.0.0.1", "::1"}
        return None if is_local else f"The Docker engine is remote, and may not see {folder}. {fix}"
    error = mount_error(folder, image)
    return error and f"The Docker engine cannot see {folder} ({error}). {fix}"
