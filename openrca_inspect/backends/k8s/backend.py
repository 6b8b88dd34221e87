"""A sample in a Kubernetes pod."""

import shlex
import sys
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

from inspect_ai.util import ExecResult, SandboxEnvironment, SandboxEnvironmentSpec
from pydantic import BaseModel

from openrca_inspect.backends.channel import Channel
from openrca_inspect.backends.containers import ContainerBackend
from openrca_inspect.backends.interface import Files, Kernel, Launched, RanOutOfMemory, SandboxFault
from openrca_inspect.backends.k8s import releases
from openrca_inspect.backends.k8s.helm import check_helm, helm_values, k8s_extra
from openrca_inspect.backends.k8s.pod_checks import parquet_sizes, pod_problem, volume_problem
from openrca_inspect.backends.settings import SandboxSettings
from openrca_inspect.backends.templates import save_for_inspect
from openrca_inspect.data.source import Source
from openrca_inspect.runtime.protocol import INVENTORY, STREAMS, Call, Inventory
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.runtime.tables.copies import Copy

_INVENTORY_SECONDS = 120


class Kubernetes(ContainerBackend):
    needs_cluster = True
    uses_host_data = False
    shares_memory = False
    # Kubernetes waits up to five minutes before it starts a container again.
    restart_seconds = 360

    def __init__(self, settings: SandboxSettings) -> None:
        super().__init__(settings)
        assert settings.cluster is not None
        self.cluster = settings.cluster

    @property
    def image_name(self) -> str:
        return self.image.name_in(self.cluster.image)

    def check_machine(self, source: Source) -> None:
        check_helm()

    def sandboxes(
        self, source: Source, scopes: Iterable[Scope | None]
    ) -> dict[Scope | None, SandboxEnvironmentSpec]:
        return {
            scope: SandboxEnvironmentSpec("k8s", self._config(source, scope, {}))
            for scope in scopes
        }

    def _config(
        self, source: Source, scope: Scope | None, more_values: dict[str, Any]
    ) -> BaseModel:
        values = helm_values(self.settings, self.cluster, self.image_name, scope, source.on_volume)
        # By default a restart is only logged, and the model would go on without its variables.
        config: BaseModel = k8s_extra().K8sSandboxEnvironmentConfig(
            values=save_for_inspect("helm-values.yaml", values | more_values),
            restarted_container_behavior="raise",
        )
        return config

    def begin_episodes(self, say: Callable[[str], object]) -> None:
        k8s_extra()
        if removed := releases.remove_orphans():
            say(f"Removed {removed} pod(s) left by a run that was killed.")

    def starts_at_once(self) -> int:
        # The cluster does the work, and the provider limits the runs of Helm itself.
        return sys.maxsize

    @asynccontextmanager
    async def launch(self, source: Source, files: Files) -> AsyncIterator[Launched]:
        config = self._config(source, files.scope, {"labels": releases.owner_labels()})
        async with releases.installed(config) as sandbox:
            kernel = await self.connect(sandbox, source, files.sizes, files.copies)
            login = shlex.split((await sandbox.connection()).command)
            enter = ["-i" if word == "-it" else word for word in login[: login.index("--") + 1]]
            open_channel = partial(Channel.open, [*enter, *kernel.client, STREAMS])
            channel = await open_channel()

            async def send(call: Call) -> ExecResult[str]:
                nonlocal channel
                with suppress(SandboxFault):
                    return await channel.send(call)
                # Clusters drop idle streams. An evaluated sample's way tells that from a restart.
                result = await self.run_client(sandbox, kernel.client, call)
                await channel.close()
                channel = await open_channel()
                return result

            try:
                yield Launched(send, kernel.sizes)
            finally:
                await channel.close()

    async def connect(
        self, sandbox: SandboxEnvironment, source: Source, sizes: dict[str, int], copies: list[Copy]
    ) -> Kernel:
        await self.explain_silence(sandbox)
        listed = await sandbox.exec(list(INVENTORY), timeout=_INVENTORY_SECONDS)
        if not listed.success:
            raise SandboxFault(
                f"The pod cannot list what it has. If {self.image_name} was built for another "
                "version, build it with `openrca k8s image REPOSITORY`, and push it. The pod said: "
                f"{listed.stderr.strip()[-500:]}"
            )
        found, toolkit = Inventory.decode(listed.stdout), self.settings.toolkit
        # The host does not know the size of a disguised file that only the Job has written.
        sizes = {path: size or found.sizes.get(path, 0) for path, size in sizes.items()}
        if problem := (
            pod_problem(found, self.image_name, self.image.code_id, toolkit)
            or volume_problem(found, self.cluster.claim, sizes, copies, source.job_flags)
        ):
            raise SandboxFault(problem)
        return self.kernel(sizes, parquet_sizes(found, copies))

    def how_to_make_readable(self, source: Source) -> str:
        return "The volume's files must be whole, and readable by everyone (chmod -R a+rX)."

    @staticmethod
    def is_restarting(error: Exception) -> bool:
        # The errors' package is an extra, so they are known by its name.
        if getattr(error.__cause__, "last_reason", None) == "OOMKilled":
            # Most clusters kill a whole container at its limit, where Docker kills one process.
            raise RanOutOfMemory from error
        is_lost = type(error.__cause__).__name__ in {"ContainerRestartedError", "PodReplacedError"}
        return type(error).__module__.startswith("k8s_sandbox.") and not is_lost
