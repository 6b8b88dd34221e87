"""A sample in Inspect's local sandbox, which is a temporary folder on the host."""

import logging
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from inspect_ai.util import SandboxEnvironment, SandboxEnvironmentSpec

from openrca_inspect.backends.channel import Channel
from openrca_inspect.backends.image import PACKAGE
from openrca_inspect.backends.interface import (
    MAKING_MODULE,
    Backend,
    Files,
    Kernel,
    Launched,
    Making,
    SandboxFault,
    copy_sizes,
)
from openrca_inspect.backends.settings import default_sandboxes, toolkit_variables
from openrca_inspect.data.columnar import columnar_folder
from openrca_inspect.data.csv_cache import large_files
from openrca_inspect.data.source import Source
from openrca_inspect.runtime.csv_cache.entries import FOLDER_VARIABLE, file_names
from openrca_inspect.runtime.protocol import STREAMS
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.runtime.tables.copies import Copy

logger = logging.getLogger(__name__)

# A relative path, because a socket's path may be only about 100 bytes long.
_SOCKET = "kernel.sock"
_CLIENT = [sys.executable, "-IS", str(PACKAGE / "runtime" / "kernel" / "client.py"), _SOCKET]
_SERVER = [sys.executable, "-Pm", "openrca_inspect.runtime.kernel.server"]
# Leaving out the rest keeps API keys from turning up in a transcript by accident.
_INHERITED = ("PATH", "HOME", "LANG", "PYTHONPATH", "LD_LIBRARY_PATH")


class Local(Backend):
    isolates = False
    stated_data_dir = "a temporary folder"

    def check_machine(self, source: Source) -> None:
        logger.warning(
            "sandbox=local has no isolation: the model's code runs as you, with your files and "
            "network, and can find the labels. Do not publish its scores."
        )

    def sandboxes(
        self, source: Source, scopes: Iterable[Scope | None]
    ) -> dict[Scope | None, SandboxEnvironmentSpec]:
        return dict.fromkeys(scopes, SandboxEnvironmentSpec("local"))

    @cached_property
    def csv_reader(self) -> str:
        versions = [version(name) for name in ("openrca-inspect", "pandas", "numpy", "pyarrow")]
        # pandas splits a file by the number of CPUs.
        return repr((sys.executable, sys.version, versions, default_sandboxes()))

    def making_command(self, source: Source, making: Making) -> list[str]:
        variables = [f"{name}={value}" for name, value in _inherited().items()]
        return ["env", "-i", *variables, sys.executable, "-Pm", MAKING_MODULE, *map(str, making)]

    async def connect(
        self, sandbox: SandboxEnvironment, source: Source, sizes: dict[str, int], copies: list[Copy]
    ) -> Kernel:
        folder = Path((await sandbox.exec(["pwd"])).stdout.rstrip("\n"))
        variables = self._furnish(folder, source, sizes, copies)
        started = await sandbox.exec(
            [
                *("sh", "-c", 'env -i "$@" </dev/null >kernel.log 2>&1 &', "sh"),
                *(f"{name}={value}" for name, value in variables.items()),
                *(*_SERVER, _SOCKET, "work", str(os.getpid())),
            ]
        )
        if not started.success:
            raise SandboxFault(f"The local kernel did not start: {started.stderr}")
        return Kernel(_CLIENT, variables["DATA_DIR"], sizes)

    @asynccontextmanager
    async def launch(self, source: Source, files: Files) -> AsyncIterator[Launched]:
        with TemporaryDirectory(prefix="openrca-", ignore_cleanup_errors=True) as folder:
            variables = self._furnish(Path(folder), source, files.sizes, files.copies)
            channel = await Channel.open([*_SERVER, STREAMS, "work"], folder, variables)
            try:
                yield Launched(channel.send, files.sizes)
            finally:
                _end_descendants(channel.pid)
                await channel.close()

    def _furnish(
        self, folder: Path, source: Source, sizes: dict[str, int], copies: list[Copy]
    ) -> dict[str, str]:
        """Link the files into a data folder with no labels, and give a kernel's environment."""
        data_dir = _link(source.locate, sizes, folder / "data")
        variables = _inherited() | {"DATA_DIR": data_dir, "IPYTHONDIR": str(folder / "ipython")}
        if frames := self.csv_cache_folder(source, sizes):
            # A link may be made before its frame is.
            names = [name for path in large_files(sizes) for name in file_names(path)]
            variables[FOLDER_VARIABLE] = _link(frames.joinpath, names, folder / "csv-cache")
        if self.settings.toolkit:
            locate = columnar_folder(source).joinpath
            columnar_dir = _link(locate, copy_sizes(copies), folder / "columnar")
            variables |= toolkit_variables(columnar_dir, self.settings.memory_bytes)
        return variables


def _inherited() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def _end_descendants(pid: int | None) -> None:
    with suppress(psutil.NoSuchProcess):
        for process in psutil.Process(pid).children(recursive=True) if pid else ():
            with suppress(psutil.Error):
                process.kill()


def _link(locate: Callable[[str], Path], files: Iterable[str], folder: Path) -> str:
    folder.mkdir()
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).symlink_to(locate(name))
    return str(folder)
