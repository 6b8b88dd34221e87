"""Pulling and converting a sample's telemetry before its limits start, and showing that."""

import asyncio
import contextvars
import re
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from inspect_ai.log import EvalSample
from inspect_ai.util import display_counter, display_type

from openrca_inspect.backends.registry import BACKENDS
from openrca_inspect.data.background_pull import convert_on_host, disguise_on_host, pull_on_host
from openrca_inspect.data.source import Source
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import XET_FALLBACK, Cache, Scope
from openrca_inspect.runtime.sizes import format_size
from openrca_inspect.systems.description import System

_COUNTER_SECONDS = 1
_LINE_SECONDS = 30
_PULL_KILLED = re.compile(r'service "telemetry" didn.{1,2}t complete successfully: exit 137')

# A hook is told only what a log records: the data folder, the system's name and the disguise.
_SOURCES: dict[tuple[str, str, int | None], tuple[Source, System]] = {}


def register_source(source: Source, systems: list[System], disguise: int | None) -> None:
    folder = str(source.plain.root)
    _SOURCES.update({(folder, system.name, disguise): (source, system) for system in systems})


class PullProgress:
    def __init__(self) -> None:
        self._followers: dict[tuple[Path, Scope], asyncio.Task[None]] = {}

    async def prepare(self, run: dict[str, Any], case: dict[str, Any], is_read_first: bool) -> None:
        """`run` and `case` are the metadata that the log has of the task and of the sample.

        If the telemetry `is_read_first`, before the sandbox starts, that cannot pull it.
        """
        protocol = run["protocol"]
        if protocol["telemetry"] == "none":
            return
        backend = BACKENDS[protocol["sandbox"]]
        key = run["data"]["data_dir"], case["system"], protocol.get("disguise")
        if not backend.uses_host_data or key not in _SOURCES:
            return
        source, system = _SOURCES[key]
        scope = Scope(system.name, case["day"] if protocol["telemetry"] == "day" else None)
        plain, pulled = source.plain, source.plain_scope(scope)
        if plain.cache and plain.needs_pull(pulled):
            self._follow_once(plain.cache, pulled)
            is_needed_now = is_read_first or protocol["toolkit"] or plain is not source
            if is_needed_now or not backend.pulls_for_itself():
                await pull_on_host(plain.cache, pulled)
        if not plain.needs_pull(pulled):
            # The sample's set-up tries again, and makes a failure the sample's error.
            with suppress(OpenRCAError):
                await disguise_on_host(source, scope, say)
                if protocol["toolkit"]:
                    await convert_on_host(source, system, scope, say)

    def _follow_once(self, cache: Cache, scope: Scope) -> None:
        if (cache.root, scope) not in self._followers:
            # An empty context, because the follower outlives this sample.
            self._followers[cache.root, scope] = asyncio.create_task(
                _follow(cache, scope), context=contextvars.Context()
            )

    def stop(self) -> None:
        while self._followers:
            self._followers.popitem()[1].cancel()


def explain_killed_pull(sample: EvalSample) -> None:
    # A container that is killed whole can leave no note, and Inspect words the error.
    errors = [sample.error, *(sample.error_retries or ())]
    if any(error and _PULL_KILLED.search(error.message) for error in errors):
        say(
            f'{sample.id} met "No services started" because its pull\'s container was '
            "killed. What has arrived is kept, so a retry continues the pull."
        )


async def _follow(cache: Cache, scope: Scope) -> None:
    total = format_size(cache.size(scope))
    say(f"Pulling {scope} ({total}) into {cache.root}")
    said_at, said_fallback = time.monotonic(), False
    while True:
        if not said_fallback and (said_fallback := cache.avoids_xet()):
            say(XET_FALLBACK)
        if cache.is_complete(scope):
            break
        progress = f"{format_size(cache.bytes_present(scope))} of {total}"
        display_counter("Pulling", f"{scope}, {progress}")
        if time.monotonic() - said_at >= _LINE_SECONDS:
            say(f"Pulling {scope}: {progress}")
            said_at = time.monotonic()
        await asyncio.sleep(_COUNTER_SECONDS)
    display_counter("Pulling", "done")
    say(f"Pulled {scope} ({total})")


def say(line: str) -> None:
    if display_type() != "none":
        print(line, file=sys.stderr, flush=True)
