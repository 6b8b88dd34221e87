"""Sandboxes that start before they are needed. Each serves one episode, so none leaves a trace."""

import asyncio
import contextvars
import json
import logging
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import AsyncExitStack

import anyio

from openrca_inspect.backends.interface import Backend, Files, Launched, SandboxFault
from openrca_inspect.backends.startup import accept_check, gather_files
from openrca_inspect.data.source import Source
from openrca_inspect.runtime.protocol import Call, Reply
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.runtime.sizes import format_size
from openrca_inspect.systems.description import System

logger = logging.getLogger(__name__)

# An unused spare is replaced once this many times `warm` sandboxes have been taken since it was
# started. So at most a quarter more sandboxes are started than are used.
_TAKES_PER_SPARE = 4


class Sandbox:
    def __init__(self, scope: Scope | None, takes_at_start: int) -> None:
        self.scope = scope
        self.takes_at_start = takes_at_start
        self.launched: Launched | None = None
        self.error: Exception | None = None
        self.settled = asyncio.Event()
        """Set once it is up, or has failed to start."""
        self.released = asyncio.Event()
        """Set once nobody needs it."""


class Pool:
    def __init__(self, backend: Backend, source: Source, systems: list[System], warm: int) -> None:
        self._backend = backend
        self._source = source
        self._warm = warm
        self._systems = {system.name: system for system in systems}
        self._files: dict[Scope | None, Files] = {}
        self._gathering: dict[Scope | None, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._starting = asyncio.Semaphore(backend.starts_at_once())
        self._keepers: dict[Sandbox, asyncio.Task[None]] = {}
        """For each sandbox, the task that starts it, holds it and then removes it."""
        self._spares: list[Sandbox] = []
        self._takes = 0
        self._is_closed = False

    async def prove(self, scope: Scope | None) -> dict[str, str]:
        """Start a first sandbox all the way, and give the versions of its libraries."""
        sandbox = self._start(scope)
        self._spares.append(sandbox)
        launched = await self._once_up(sandbox)
        reply = await self.check(launched, waits=True)
        return reply.libraries

    async def take(self, scope: Scope | None) -> tuple[Sandbox, Launched]:
        """A sandbox that reads its telemetry. Its Python may still be starting."""
        self._takes += 1
        while True:
            sandbox = self._take_spare(scope) or self._start(scope)
            has_waited = sandbox.settled.is_set()
            try:
                launched = await self._once_up(sandbox)
                if has_waited:
                    await self.check(launched, waits=False)
            except BaseException as error:
                self.release(sandbox)
                # A spare may have been stopped while it waited, which is no fault of this episode.
                if not (has_waited and isinstance(error, Exception)):
                    raise
            else:
                self._replace(scope)
                return sandbox, launched

    def warm_up(self, scopes: Iterable[Scope | None]) -> None:
        """Have a spare for each of these. Other spares go, oldest first, if there are too many."""
        missing = Counter(scopes)
        unwanted = []
        for spare in self._spares:
            if missing[spare.scope] > 0:
                missing[spare.scope] -= 1
            else:
                unwanted.append(spare)
        for scope in missing.elements():
            self._spares.append(self._start(scope))
        surplus = max(0, len(self._spares) - self._warm)
        for spare in unwanted[:surplus]:
            self._spares.remove(spare)
            self.release(spare)

    async def check(self, launched: Launched, waits: bool) -> Reply:
        """Raise unless it can read its files and, if it `waits` for that, run Python."""
        timeout = self._backend.settings.cell_timeout
        call = Call(uuid.uuid4().hex, "check", json.dumps(launched.sizes), timeout, waits)
        result = await launched.send(call)
        try:
            reply = Reply.decode(result.stdout)
        except ValueError:
            said = result.stderr.strip() or result.stdout[:200]
            raise SandboxFault(f"The sandbox did not answer its check: {said}") from None
        if reply.fault:
            raise SandboxFault(reply.fault)
        accept_check(reply, self._backend, self._source)
        return reply

    def release(self, sandbox: Sandbox) -> None:
        """Have it removed in the background."""
        is_starting = not (sandbox.settled.is_set() or sandbox.released.is_set())
        keeper = self._keepers.get(sandbox)
        if keeper and is_starting:
            keeper.cancel()
        sandbox.released.set()

    async def close(self) -> None:
        """Remove every sandbox, in use or not, and wait for that."""
        self._is_closed = True
        self._spares.clear()
        for sandbox in self._keepers:
            self.release(sandbox)
        with anyio.CancelScope(shield=True):
            if self._keepers:
                await asyncio.wait(self._keepers.values())
            await asyncio.to_thread(self._backend.end_episodes)

    def _take_spare(self, scope: Scope | None) -> Sandbox | None:
        for spare in self._spares:
            if spare.scope == scope:
                self._spares.remove(spare)
                return spare
        return None

    def _replace(self, scope: Scope | None) -> None:
        """Guess that a later episode will want the same telemetry."""
        if self._warm and len(self._spares) >= self._warm:
            takes_since_oldest = self._takes - self._spares[0].takes_at_start
            if takes_since_oldest > _TAKES_PER_SPARE * self._warm:
                self.release(self._spares.pop(0))
        if len(self._spares) < self._warm and not self._is_closed:
            self._spares.append(self._start(scope))

    def _start(self, scope: Scope | None) -> Sandbox:
        if self._is_closed:
            raise _closed()
        sandbox = Sandbox(scope, self._takes)
        keeper = asyncio.create_task(self._keep(sandbox), context=contextvars.Context())
        self._keepers[sandbox] = keeper

        def forget(_: object) -> None:
            del self._keepers[sandbox]
            sandbox.settled.set()

        keeper.add_done_callback(forget)
        return sandbox

    async def _keep(self, sandbox: Sandbox) -> None:
        try:
            files = await self._files_of(sandbox.scope)
            async with AsyncExitStack() as stack:
                async with self._starting:
                    launched = await stack.enter_async_context(
                        self._backend.launch(self._source, files)
                    )
                    try:
                        await self.check(launched, waits=False)
                        sandbox.launched = launched
                    except Exception as error:
                        sandbox.error = error
                sandbox.settled.set()
                if sandbox.launched:
                    await sandbox.released.wait()
        except Exception as error:
            if sandbox.settled.is_set() or sandbox.released.is_set():
                logger.warning(f"A sandbox is left for the next start to remove: {error}")
            sandbox.error = sandbox.error or error

    async def _once_up(self, sandbox: Sandbox) -> Launched:
        await sandbox.settled.wait()
        if sandbox.launched is None or sandbox.released.is_set():
            raise sandbox.error or _closed()
        return sandbox.launched

    async def _files_of(self, scope: Scope | None) -> Files:
        if scope is None:
            return Files(None, {}, [])
        async with self._gathering[scope]:
            if scope not in self._files:
                self._announce_any_pull(scope)
                system = self._systems[scope.system]
                files = await gather_files(self._backend, self._source, system, scope, True)
                self._files[scope] = files
        return self._files[scope]

    def _announce_any_pull(self, scope: Scope) -> None:
        plain = self._source.plain
        pulled = self._source.plain_scope(scope)
        if plain.cache and self._backend.uses_host_data and plain.needs_pull(pulled):
            size = format_size(plain.cache.size(pulled))
            logger.warning(f"Pulling {pulled} ({size}) into {plain.root}")


def _closed() -> SandboxFault:
    return SandboxFault("The environment was closed while this episode was starting.")
