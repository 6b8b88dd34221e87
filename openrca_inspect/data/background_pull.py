"""Pulling, disguising and converting a scope's telemetry on the host, without blocking."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict

import anyio
from anyio.streams.text import TextReceiveStream

from openrca_inspect.data.columnar import copies_of, remove_strays
from openrca_inspect.data.csv_cache import give_way_to_pull
from openrca_inspect.data.source import Source
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import remove_all_but
from openrca_inspect.runtime.pull.cache import Cache, Scope
from openrca_inspect.runtime.pull.download import pull_or_leave_note
from openrca_inspect.runtime.tables.copies import Copy
from openrca_inspect.systems.description import System


async def pull_on_host(cache: Cache, scope: Scope) -> None:
    """Do what the compose service would, for a back end without it or ahead of a conversion."""
    give_way_to_pull(cache, [scope])
    # Outside the shared pool of threads, which samples that wait for a pull could fill for hours.
    await anyio.to_thread.run_sync(
        pull_or_leave_note, cache, scope, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
    )


async def disguise_on_host(source: Source, scope: Scope, say: Callable[[str], object]) -> None:
    if twins := source.twins(scope):
        remove_all_but(source.locate(scope.folder), [twin.file for twin in twins])
    if stale := [asdict(twin) for twin in twins if twin.size() is None]:
        killed = f"Disguising {scope} was killed. It needs 1 GB of free memory."
        await _run("disguise.files", stale, say, killed)


async def convert_on_host(
    source: Source, system: System, scope: Scope, say: Callable[[str], object]
) -> list[Copy]:
    """Bring the scope's copies up to date."""
    copies = copies_of(source, system, scope)
    remove_strays(source, scope, copies)
    stale = [asdict(copy) for copy in copies if copy.summary() is None]
    if stale:
        killed = f"The conversion of {scope} was killed. It needs 2 GB of free memory."
        await _run("tables.conversion", stale, say, killed)
    return copies


async def _run(module: str, work: object, say: Callable[[str], object], killed: str) -> None:
    """In a process of its own, which gives its memory back."""
    command = [sys.executable, "-Pm", f"openrca_inspect.runtime.{module}"]
    async with await anyio.open_process(command) as process:
        assert process.stdin and process.stdout and process.stderr
        try:
            async with process.stdin:
                await process.stdin.send(json.dumps(work).encode())
            async for lines in TextReceiveStream(process.stdout):
                for line in lines.splitlines():
                    say(line)
            cause = "".join([text async for text in TextReceiveStream(process.stderr)])
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise OpenRCAError(cause.strip() or killed)
