"""What every back end offers. It knows telemetry and sandboxes, and nothing of tasks or labels."""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import ClassVar, NamedTuple

import anyio
from inspect_ai.util import ExecResult, SandboxEnvironment, SandboxEnvironmentSpec

from openrca_inspect.backends.settings import SandboxSettings, default_sandboxes
from openrca_inspect.data import csv_cache
from openrca_inspect.data.source import Source
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.protocol import OVERTIME_SECONDS, Call
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.runtime.tables.copies import Copy

MAKING_MODULE = "openrca_inspect.runtime.csv_cache.making"

Send = Callable[[Call], Awaitable[ExecResult[str]]]
"""Passes a call to a kernel. The result is what its client would print."""


class SandboxFault(RuntimeError):
    """The sandbox broke. Inspect records a sample error, which it can retry, and no score."""


class RanOutOfMemory(Exception):
    """The whole sandbox was killed at its memory limit, and is back."""


class Kernel(NamedTuple):
    client: list[str]
    """The command, run in the sandbox, that passes one call to the kernel."""
    data_dir: str
    sizes: dict[str, int]
    """The files that it must be able to read, by a path that is absolute or within `data_dir`."""


class Files(NamedTuple):
    """What a sandbox is to see."""

    scope: Scope | None
    sizes: dict[str, int]
    copies: list[Copy]


class Making(NamedTuple):
    """The arguments of `MAKING_MODULE`, which stores the frame of a CSV file."""

    csv: Path
    version: str
    draft: Path
    most_bytes: int


class Launched(NamedTuple):
    send: Send
    sizes: dict[str, int]
    """As those of a `Kernel`."""


class Backend(ABC):
    """One kind of place for a sample's kernel. registry.py lists them."""

    needs_cluster: ClassVar[bool] = False
    """Whether its settings must name a `Cluster`."""
    isolates: ClassVar[bool] = True
    """Whether the model's code is kept from the labels."""
    uses_host_data: ClassVar[bool] = True
    """Whether its sandboxes read the host's telemetry and columnar copy."""
    shares_memory: ClassVar[bool] = True
    """Whether its sandboxes draw on one machine's memory, with no scheduler to find them room."""
    client_user: ClassVar[str | None] = None
    """Who runs the kernel's client, if it can be someone whom the model's code cannot disturb."""
    restart_seconds: ClassVar[float] = 0
    """How long a sandbox that `is_restarting` is waited for."""

    def __init__(self, settings: SandboxSettings) -> None:
        self.settings = settings

    @property
    def stated_data_dir(self) -> str:
        """What a prompt says that DATA_DIR is."""
        return self.settings.data_dir

    @staticmethod
    def pulls_for_itself() -> bool:
        """Whether a sandbox fills the cache as it starts. Otherwise the host does."""
        return False

    def provenance(self) -> dict[str, object]:
        return {"image": None, "base_image": None}

    @abstractmethod
    def check_machine(self, source: Source) -> None:
        """Raise an `OpenRCAError` if no sandbox could start, and warn of anything less."""

    @abstractmethod
    def sandboxes(
        self, source: Source, scopes: Iterable[Scope | None]
    ) -> dict[Scope | None, SandboxEnvironmentSpec]:
        """For each scope, a sandbox that sees its telemetry and no other."""

    def csv_cache_folder(self, source: Source, sizes: dict[str, int]) -> Path | None:
        """Where the source's stored frames lie, if any of these files is to have one."""
        if not (self.settings.csv_cache_bytes and csv_cache.large_files(sizes)):
            return None
        return csv_cache.folder_for(source.root, self.csv_reader) if self.csv_reader else None

    @property
    def csv_reader(self) -> str:
        """All that decides what `pd.read_csv` makes of a file. Empty if none can be stored."""
        return ""

    def making_command(self, source: Source, making: Making) -> list[str]:
        """It reads with the same pandas as the model's code, and out of that code's reach."""
        raise NotImplementedError

    @classmethod  # noqa: B027
    def begin_run(cls, cleans_up: bool, say: Callable[[str], object]) -> None:
        """Get ready for sandboxes, which Inspect removes if it `cleans_up`."""

    def with_coding_agents(self, say: Callable[[str], object]) -> "Backend":
        """One whose sandboxes hold the coding agents' programs, if it can make its own image."""
        return self

    def default_at_once(self) -> int | None:
        """How many sandboxes Inspect runs at once without `--max-sandboxes`, if it limits them."""
        return None

    def enclosing_cgroups(self, hostname: str) -> list[Path]:
        """Those that limit the memory of this sandbox and the others together."""
        return []

    @abstractmethod
    async def connect(
        self, sandbox: SandboxEnvironment, source: Source, sizes: dict[str, int], copies: list[Copy]
    ) -> Kernel:
        """The kernel of a sandbox that is up, and should have these files and copies."""

    def begin_episodes(self, say: Callable[[str], object]) -> None:  # noqa: B027
        """Get ready to `launch`, and remove what a process that was killed has left."""

    def end_episodes(self) -> None:  # noqa: B027
        """Remove what `launch` has failed to. The sweep for orphans spares a living process's."""

    def starts_at_once(self) -> int:
        """More would only make each start slower."""
        return 2 * default_sandboxes()

    def launch(self, source: Source, files: Files) -> AbstractAsyncContextManager[Launched]:
        """A new sandbox outside any eval, with an open channel. Leaving the block removes it."""
        raise OpenRCAError(f"sandbox={self.settings.kind} runs only in an eval. Choose another.")

    @classmethod
    async def run_client(
        cls, sandbox: SandboxEnvironment, client: list[str], call: Call
    ) -> ExecResult[str]:
        """Pass on one call with a command of its own."""
        deadline = math.inf
        while True:
            try:
                return await sandbox.exec(
                    client,
                    input=call.encode(),
                    user=cls.client_user,
                    # The kernel keeps the time itself. This only catches one that has hung.
                    timeout=math.ceil(call.timeout + OVERTIME_SECONDS),
                    timeout_retry=False,
                    # Otherwise a few long cells would take all of Inspect's subprocess slots.
                    concurrency=False,
                )
            except Exception as error:
                deadline = min(deadline, anyio.current_time() + cls.restart_seconds)
                if not cls.is_restarting(error) or anyio.current_time() > deadline:
                    raise
            await anyio.sleep(1)

    def how_to_make_readable(self, source: Source) -> str:
        return f"The files in {source.root} must be readable by you."

    async def explain_silence(self, sandbox: SandboxEnvironment) -> None:  # noqa: B027
        """Raise a `SandboxFault` if it is known why the kernel never answered."""

    @staticmethod
    def is_restarting(error: Exception) -> bool:
        """Whether this error of `exec` is that of a sandbox that may yet answer.

        Raises:
            RanOutOfMemory: If the sandbox is back after reaching its memory limit.
        """
        return False


def copy_sizes(copies: Iterable[Copy]) -> dict[str, int]:
    """The size of each file of the host's columnar copy, by its path within the copy's folder."""
    return {
        file.relative_to(copy.folder).as_posix(): file.stat().st_size
        for copy in copies
        for file in (copy.parquet, copy.summary_file)
    }
