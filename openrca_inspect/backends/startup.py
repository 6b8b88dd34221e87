"""From a sandbox that is up to a kernel that is known to read its telemetry."""

import logging
from contextlib import suppress

import anyio
from inspect_ai.util import SandboxUserUnsupportedError, sandbox, store_as, warn_once

from openrca_inspect.backends.admission import PLACE
from openrca_inspect.backends.calls import check_kernel
from openrca_inspect.backends.interface import Backend, Files, SandboxFault
from openrca_inspect.data.background_pull import convert_on_host, disguise_on_host, pull_on_host
from openrca_inspect.data.columnar import copies_of
from openrca_inspect.data.source import Source
from openrca_inspect.runtime.protocol import Reply
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.sample_store import OpenRCA
from openrca_inspect.systems.description import System

logger = logging.getLogger(__name__)


class MissingTelemetry(RuntimeError):
    """The case cannot be answered. Inspect records a sample error, and no score."""


async def start_kernel(
    backend: Backend, source: Source, system: System, scope: Scope | None
) -> None:
    """Make the tools work in the current sample, whose sandbox was made for `scope`."""
    files = await gather_files(backend, source, system, scope, pull=not backend.pulls_for_itself())
    kernel = await backend.connect(sandbox(), source, files.sizes, files.copies)
    sample = store_as(OpenRCA)
    sample.backend = backend.settings.kind
    sample.client, sample.data_dir = kernel.client, kernel.data_dir
    try:
        reply = await check_kernel(kernel.sizes)
    except (SandboxFault, SandboxUserUnsupportedError):
        # Only now, because in Docker this check queues behind other samples' pulls.
        await backend.explain_silence(sandbox())
        raise
    accept_check(reply, backend, source)
    sample.libraries = reply.libraries
    if place := PLACE.get():
        find = backend.enclosing_cgroups
        place.enclosing_cgroups = await anyio.to_thread.run_sync(find, reply.hostname)
        place.report(reply)


async def gather_files(
    backend: Backend, source: Source, system: System, scope: Scope | None, pull: bool
) -> Files:
    """List a scope's files once they are complete, and `pull` them first if need be."""
    if scope is None:
        return Files(None, {}, [])
    if backend.uses_host_data:
        await _finish_on_host(backend, source, system, scope, pull)
    copies = copies_of(source, system, scope) if backend.settings.toolkit else []
    return Files(scope, source.sizes(scope), copies)


def accept_check(reply: Reply, backend: Backend, source: Source) -> None:
    if reply.refusal:
        raise MissingTelemetry(
            f"The sandbox cannot read its telemetry ({reply.refusal}). "
            f"{backend.how_to_make_readable(source)}"
        )


async def _finish_on_host(
    backend: Backend, source: Source, system: System, scope: Scope, pull: bool
) -> None:
    """This is done before the sample's clock starts, unless it failed then or this is a retry."""
    cache, pulled = source.plain.cache, source.plain_scope(scope)
    # A sandbox that pulls for itself does so only for what it mounts.
    if cache and (pull or source.plain is not source):
        await pull_on_host(cache, pulled)
    if cache and not cache.is_complete(pulled):
        cause = f"Run `openrca pull --systems {scope.system}` to finish it, or to see why not."
        with suppress(OSError):
            cause = cache.failure_note(pulled).read_text(encoding="utf-8")
        raise MissingTelemetry(f"The telemetry of {pulled} is incomplete in {cache.root}. {cause}")
    await disguise_on_host(source, scope, logger.info)
    if backend.settings.toolkit:
        for copy in await convert_on_host(source, system, scope, logger.info):
            for defect in (copy.summary() or {}).get("defects", ()):
                warn_once(logger, f"In the columnar copy of {copy.csv}, {defect}.")
