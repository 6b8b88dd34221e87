"""Checking a machine and a data folder without running, downloading or changing anything."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from openrca_inspect.backends.docker import engine_checks
from openrca_inspect.backends.docker.engine import Engine, has_image, inspect_engine
from openrca_inspect.backends.image import Image, sandbox_image
from openrca_inspect.backends.settings import default_sandboxes, parse_memory, parse_positive
from openrca_inspect.cases.cases import read_cases
from openrca_inspect.data.own_data import read_own_cases
from openrca_inspect.data.source import DATASET, REVISION, find_data_dir, open_source
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import Cache, Scope
from openrca_inspect.runtime.pull.download import check_disk
from openrca_inspect.runtime.sizes import format_size
from openrca_inspect.systems.description import System
from openrca_inspect.systems.folders import SYSTEM_FILE, system_folder
from openrca_inspect.systems.own_system import systems_in

_GIB = 2**30


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    text: str


def examine(
    data_dir: str | None,
    systems: Iterable[str] | None,
    memory: str,
    cpus: str,
    base_image: str,
    max_sandboxes: int | None,
) -> list[Finding]:
    memory_bytes, cpu_count = parse_memory(memory), parse_positive("cpus", cpus)
    root, chosen = systems_in(find_data_dir(data_dir, DATASET, REVISION), systems)
    try:
        engine = inspect_engine()
        findings = [
            *_check_engine(engine, root, cpu_count, sandbox_image(base_image)),
            _check_memory(engine, memory_bytes, max_sandboxes),
        ]
    except OpenRCAError as error:
        engine, findings = None, [Finding("problem", error.message)]
    return [*findings, *_check_data(engine, root, chosen, were_asked_for=systems is not None)]


def _check_engine(engine: Engine, root: Path, cpus: float, image: Image) -> Iterator[Finding]:
    problems = engine_checks.engine_problems(engine, cpus)
    problems += filter(None, [engine_checks.folder_problem(engine, root, [image.name, image.base])])
    yield from (Finding("problem", problem) for problem in problems)
    if not problems:
        yield Finding("ok", f"Docker Engine {engine.version}, Compose {engine.compose_version}")
    if problem := engine_checks.limits_problem(engine):
        yield Finding("warning", problem)
    is_built = has_image(image.name)
    yield Finding(
        "ok", f"{image.name} {'is built' if is_built else 'will be built by the first run'}"
    )


def _check_memory(engine: Engine, memory_bytes: int, max_sandboxes: int | None) -> Finding:
    has = f"The Docker engine has {engine.memory_bytes / _GIB:.1f} GiB"
    if engine.memory_bytes < memory_bytes:
        return Finding(
            "warning",
            f"{has}, and one sandbox may use {memory_bytes / _GIB:g} GiB. A sample that needs "
            "more than the engine has will get no score. Give the engine more memory if you can.",
        )
    most = max_sandboxes or default_sandboxes()
    return Finding("ok", f"{has}. Up to {most} sample(s) will run at once, as memory allows")


def _check_data(
    engine: Engine | None, root: Path, chosen: list[System], were_asked_for: bool
) -> Iterator[Finding]:
    is_cache = Cache.can_use(root)
    if is_cache:
        disk = next(folder for folder in (root, *root.parents) if folder.exists())
        yield Finding(
            "ok", f"The cache is {root}, with {format_size(shutil.disk_usage(disk).free)} free"
        )
    else:
        yield Finding("ok", f"{root} is your own folder, and is only read")
    for system in chosen:
        try:
            yield _in_cache(Cache(root), system) if is_cache else _in_folder(engine, root, system)
        except OpenRCAError as error:
            is_optional = not were_asked_for and not system_folder(root, system).exists()
            if is_optional and any((root / other.name).exists() for other in chosen):
                yield Finding("warning", f"{system.name} is not in the folder")
            else:
                yield Finding("problem", error.message)


def _in_cache(cache: Cache, system: System) -> Finding:
    scope = Scope(system.name)
    if not cache.listing(system.name):
        return Finding("ok", f"{system.name} will be pulled when it is first needed")
    check_disk(cache, [scope])
    days = cache.days(scope)
    pulled = sum(map(cache.is_complete, days))
    return Finding("ok", f"{system.name}: {pulled} of {len(days)} days are pulled")


def _in_folder(engine: Engine | None, root: Path, system: System) -> Finding:
    source = open_source(root, [system], DATASET, REVISION)
    if engine and (problem := engine_checks.private_file_problem(engine, source)):
        return Finding("problem", problem)
    is_own = (root / SYSTEM_FILE).exists()
    cases = (read_own_cases if is_own else read_cases)(root, system)
    gaps = source.gaps(system, {case.day for case in cases}, every_day=True)
    if not gaps:
        return Finding("ok", f"{system.name}: {len(cases)} cases, with all their telemetry")
    runnable = sum(source.has_day(system, case.day) for case in cases)
    return Finding(
        "warning",
        f"{system.name}: {runnable} of {len(cases)} cases have telemetry for their day. "
        f"{len(gaps)} day(s) or table(s) are missing, such as {gaps[0]}",
    )
