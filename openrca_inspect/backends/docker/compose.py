"""The compose file of one scope, made from those in compose/.

Inspect can fill variables from a sample's metadata, but it then runs `docker compose` once per
sample before the first one starts, and it cannot vary the number of mounts.
"""

import os
from pathlib import Path
from typing import Any

from openrca_inspect.backends.docker.engine import NOBODY, Engine
from openrca_inspect.backends.docker.pull_service import with_pull_service
from openrca_inspect.backends.image import Image
from openrca_inspect.backends.settings import COLUMNAR_DIR, SandboxSettings, toolkit_variables
from openrca_inspect.backends.templates import (
    literal,
    load_template,
    read_only_mount,
    save_for_inspect,
    shared_values,
)
from openrca_inspect.data.columnar import columnar_folder
from openrca_inspect.data.source import Source
from openrca_inspect.runtime.csv_cache.entries import SANDBOX_FOLDER
from openrca_inspect.runtime.files import make_open_folder
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.runtime.tables.copies import make_folder


def compose_file(
    settings: SandboxSettings,
    image: Image,
    engine: Engine | None,
    must_build: bool,
    source: Source,
    scope: Scope | None,
    frames: Path | None,
) -> Path:
    """Save the compose file for a sandbox that sees `scope`, and return its lasting path."""
    values = _values(settings, image, engine, image.save_context() if must_build else "")
    project = _project(values, settings, engine, source, scope)
    agent = project["services"]["default"]
    agent["volumes"] += frame_mounts(frames, scope)
    if not must_build:
        # Even a cached build asks the registry about the base image, which fails offline.
        del agent["build"]
        agent["x-local"] = True
    elif network := os.environ.get("OPENRCA_BUILD_NETWORK"):
        agent["build"]["network"] = literal(network)

    if scope and source.twins(scope):
        make_open_folder(source.locate(scope.folder))
    if scope and source.cache and source.needs_pull(scope):
        project = with_pull_service(project, values, source.cache, scope)
    return save_for_inspect("compose.yaml", project)


def agent_service(
    settings: SandboxSettings,
    image: Image,
    engine: Engine | None,
    source: Source,
    scope: Scope | None,
) -> dict[str, Any]:
    """The service that runs the model's code, as that file has it, for an image that is built."""
    project = _project(_values(settings, image, engine, ""), settings, engine, source, scope)
    return {key: value for key, value in project["services"]["default"].items() if key != "build"}


def frame_mounts(frames: Path | None, scope: Scope | None) -> list[dict[str, Any]]:
    """The scope's part of the CSV cache."""
    if frames is None or scope is None:
        return []
    make_open_folder(frames / scope.folder)
    return [read_only_mount(frames / scope.folder, f"{SANDBOX_FOLDER}/{scope.folder}")]


def _values(
    settings: SandboxSettings, image: Image, engine: Engine | None, context: Path | str
) -> dict[str, Any]:
    return shared_values(settings) | {
        "IMAGE": image.name,
        "BASE_IMAGE": image.base,
        "BUILD_CONTEXT": context,
        "AGENT_USER": engine.agent_user if engine else NOBODY,
    }


def _project(
    values: dict[str, Any],
    settings: SandboxSettings,
    engine: Engine | None,
    source: Source,
    scope: Scope | None,
) -> dict[str, Any]:
    project = load_template("compose.yaml", values)
    agent = project["services"]["default"]
    agent["volumes"] = _telemetry_mounts(source, scope, settings.data_dir)
    if settings.toolkit:
        agent["environment"] |= toolkit_variables(COLUMNAR_DIR, settings.memory_bytes)
        if scope:
            top = columnar_folder(source)
            make_folder(top, top / scope.folder)
            agent["volumes"].append(
                read_only_mount(top / scope.folder, f"{COLUMNAR_DIR}/{scope.folder}")
            )
    if engine and "cpus" in engine.unenforced:
        # The engine ignores other limits that it cannot enforce, but refuses this one.
        del agent["cpus"]
    return project


def _telemetry_mounts(source: Source, scope: Scope | None, data_dir: str) -> list[dict[str, Any]]:
    if scope is None:
        return [{"type": "tmpfs", "target": literal(data_dir), "read_only": True}]
    # The folder that a Hugging Face snapshot's links point into holds the labels too.
    paths = source.sizes(scope) if source.surveys[scope.system].has_links else [scope.folder]
    return [read_only_mount(source.locate(path).resolve(), f"{data_dir}/{path}") for path in paths]
