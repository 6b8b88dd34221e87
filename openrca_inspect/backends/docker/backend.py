"""A sample in a Docker Compose project."""

import asyncio
import logging
import uuid
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from inspect_ai.util import SandboxEnvironment, SandboxEnvironmentSpec

from openrca_inspect.backends.channel import Channel
from openrca_inspect.backends.containers import ContainerBackend
from openrca_inspect.backends.docker import engine_checks
from openrca_inspect.backends.docker.compose import agent_service, compose_file, frame_mounts
from openrca_inspect.backends.docker.enclosing_limits import limited_cgroups_around
from openrca_inspect.backends.docker.engine import (
    Engine,
    build_image,
    can_mount,
    has_image,
    inspect_engine,
    remove_container,
    remove_containers_named,
)
from openrca_inspect.backends.docker.orphans import claim_new_containers, remove_orphans
from openrca_inspect.backends.docker.run_command import run_command
from openrca_inspect.backends.interface import (
    MAKING_MODULE,
    Files,
    Kernel,
    Launched,
    Making,
    copy_sizes,
)
from openrca_inspect.backends.settings import default_sandboxes
from openrca_inspect.backends.templates import read_only_mount
from openrca_inspect.data.csv_cache import folder_for
from openrca_inspect.data.source import Source
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.runtime.pull.network import has_loopback_proxy
from openrca_inspect.runtime.tables.copies import Copy

logger = logging.getLogger(__name__)


class Docker(ContainerBackend):
    client_user = "65533:65533"

    @staticmethod
    def pulls_for_itself() -> bool:
        # Under Docker Desktop and rootless Docker, a container's loopback is not the host's.
        return not has_loopback_proxy()

    @cached_property
    def _engine(self) -> Engine | None:
        """`check_machine` says why there is none."""
        with suppress(OpenRCAError):
            return inspect_engine()
        return None

    def provenance(self) -> dict[str, object]:
        unenforced = self._engine.unenforced if self._engine else ()
        return super().provenance() | {"unenforced_limits": list(unenforced)}

    def check_machine(self, source: Source) -> None:
        engine = self._engine or inspect_engine()
        if problems := engine_checks.engine_problems(engine, self.settings.cpus):
            raise OpenRCAError(" ".join(problems))
        doubts = (
            engine_checks.limits_problem(engine),
            engine_checks.folder_problem(
                engine, source.mounted_root, [self.image.name, self.image.base]
            ),
            engine_checks.private_file_problem(engine, source),
        )
        for problem in filter(None, doubts):
            logger.warning(problem)

    def sandboxes(
        self, source: Source, scopes: Iterable[Scope | None]
    ) -> dict[Scope | None, SandboxEnvironmentSpec]:
        must_build = not (self._engine and has_image(self.image.name))
        save = partial(compose_file, self.settings, self.image, self._engine, must_build, source)
        files = {scope: save(scope, self._frames(source, scope)) for scope in scopes}
        return {scope: SandboxEnvironmentSpec("docker", str(file)) for scope, file in files.items()}

    def _frames(self, source: Source, scope: Scope | None) -> Path | None:
        return self.csv_cache_folder(source, source.expected_sizes(scope) if scope else {})

    @cached_property
    def csv_reader(self) -> str:
        # Within the private top folder, which an engine cannot enter on NFS that squashes root.
        trial = folder_for(Path(), "trial") if self._engine else None
        if not (self._engine and trial and can_mount(trial)):
            return ""
        # pandas splits a file by the number of CPUs. And where a read does not fit in the memory
        # limit, no frame may stand in for it.
        limits = (self.settings.cpus, self._engine.cpus, self.settings.memory_bytes)
        return repr((self.image.name, limits))

    def making_command(self, source: Source, making: Making) -> list[str]:
        engine = self._engine or inspect_engine()
        csv, draft = "/mnt/table.csv", "/mnt/draft"
        writable = read_only_mount(making.draft, draft) | {"read_only": False}
        arguments = [csv, making.version, draft, str(making.most_bytes)]
        service = agent_service(self.settings, self.image, engine, source, None) | {
            "command": ["python3", "-Pm", MAKING_MODULE, *arguments],
            "volumes": [read_only_mount(making.csv.resolve(), csv), writable],
        }
        return run_command(service, f"openrca-csv-{uuid.uuid4().hex[:12]}")

    @classmethod
    def begin_run(cls, cleans_up: bool, say: Callable[[str], object]) -> None:
        claim_new_containers(cleans_up)
        with suppress(OpenRCAError):
            if removed := remove_orphans():
                say(f"Removed {removed} container(s) left by a run that was killed.")

    def with_coding_agents(self, say: Callable[[str], object]) -> "Docker":
        backend = Docker(replace(self.settings, coding_agents=True))
        if not has_image(backend.image.name):
            say("Adding the coding agents to the sandbox image. This is done once.")
            build_image(backend.image, backend.image.name, shows_progress=False)
        return backend

    def default_at_once(self) -> int:
        return default_sandboxes()

    def enclosing_cgroups(self, hostname: str) -> list[Path]:
        # Docker names a container's host by the container's id.
        return limited_cgroups_around(hostname)

    async def connect(
        self, sandbox: SandboxEnvironment, source: Source, sizes: dict[str, int], copies: list[Copy]
    ) -> Kernel:
        return self.kernel(sizes, copy_sizes(copies))

    def begin_episodes(self, say: Callable[[str], object]) -> None:
        if removed := remove_orphans():
            say(f"Removed {removed} container(s) left by a run that was killed.")
        if not has_image(self.image.name):
            build_image(self.image, self.image.name)

    @asynccontextmanager
    async def launch(self, source: Source, files: Files) -> AsyncIterator[Launched]:
        engine = self._engine or inspect_engine()
        name = f"{self._episode_prefix}{uuid.uuid4().hex[:8]}"
        service = agent_service(self.settings, self.image, engine, source, files.scope)
        service["volumes"] += frame_mounts(self._frames(source, files.scope), files.scope)
        # Cancelling this would kill `docker run`, which leaves a container that never starts.
        opening = asyncio.create_task(Channel.open(run_command(service, name)))
        try:
            channel = await asyncio.shield(opening)
            yield Launched(channel.send, self.kernel(files.sizes, copy_sizes(files.copies)).sizes)
        finally:
            channel = await opening
            await channel.close(force=partial(remove_container, name))

    def end_episodes(self) -> None:
        # An engine that is slow enough finishes a container after its `docker run` was given up.
        remove_containers_named(self._episode_prefix)

    @cached_property
    def _episode_prefix(self) -> str:
        return f"openrca-episode-{uuid.uuid4().hex[:8]}-"

    def how_to_make_readable(self, source: Source) -> str:
        return (
            f"The Docker engine must see {source.root} under that path, and the files must be "
            "readable by you or, for root and with userns-remap, by everyone (chmod -R a+rX)."
        )
