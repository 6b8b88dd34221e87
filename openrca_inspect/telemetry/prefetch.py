"""Filling the cache ahead of a run, with progress bars."""

import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import (
    BarColumn,
    DownloadColumn,
    Progress,
    TimeRemainingColumn,
    TransferSpeedColumn,
)

from openrca_inspect.benchmark.systems import System, as_list, select_systems
from openrca_inspect.errors import OpenRCAError, unknown_choice
from openrca_inspect.telemetry.cache import Cache, Scope
from openrca_inspect.telemetry.pulling import (
    check_disk,
    drop_damaged,
    pull_questions,
    pull_telemetry,
)
from openrca_inspect.telemetry.source import DATASET, REVISION, find_data_dir

_REFRESH_SECONDS = 0.25


def pull(
    data_dir: str | os.PathLike[str] | None = None,
    systems: str | Iterable[str] | None = None,
    *,
    days: str | Iterable[str] | None = None,
    dataset: str = DATASET,
    revision: str = REVISION,
    verify: bool = False,
) -> Path:
    """Download what the cache lacks, and return its folder.

    Args:
        data_dir: The cache. The default is `$OPENRCA_DATA_DIR`, else the user's cache folder.
        systems: Which systems, such as `Bank` or `Market/cloudbed-1`. The default is all.
        days: Which days, such as `2021_03_04`. The default is all.
        dataset: The Hugging Face data set.
        revision: Its commit, branch or tag.
        verify: Hash the files that are there already, and replace damaged ones.

    Raises:
        OpenRCAError: If the folder is the user's own, or the pull fails.
    """
    chosen = select_systems(systems)
    root = find_data_dir(data_dir, dataset, revision)
    if not Cache.can_use(root):
        raise OpenRCAError(
            f"{root} holds files that were not pulled by openrca, so it is never written to. "
            "Run on it as it is, or pull into an empty folder."
        )
    cache, console = Cache(root), Console(stderr=True, markup=False, highlight=False)
    for system in chosen:
        pull_questions(cache, system.name, dataset, revision, repair=verify)
    scopes = _scopes(cache, chosen, days)
    if verify:
        for day in (day for scope in scopes for day in cache.days(scope)):
            console.print(f"Checking {day}")
            for path in drop_damaged(cache, day):
                console.print(f"{path} is damaged and will be replaced", soft_wrap=True)
    check_disk(cache, scopes)
    with _progress_bars(cache, scopes, console):
        for scope in scopes:
            pull_telemetry(cache, scope)
    return root


def _scopes(
    cache: Cache, systems: Sequence[System], days: str | Iterable[str] | None
) -> list[Scope]:
    whole = [Scope(system.name) for system in systems]
    if not days:
        return whole
    offered = [day for scope in whole for day in cache.days(scope)]
    scopes: list[Scope] = []
    for name in as_list(days):
        digits = re.sub(r"[-_/.]", "", name)
        matching = [each for each in offered if str(each.day).replace("_", "") == digits]
        if not matching:
            raise unknown_choice("day", name, (str(each.day) for each in offered))
        scopes += matching
    return list(dict.fromkeys(scopes))


@contextmanager
def _progress_bars(cache: Cache, scopes: Sequence[Scope], console: Console) -> Iterator[None]:
    columns = (BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn())
    progress = Progress("{task.description}", *columns, console=console)
    bars = {
        scope: progress.add_task(
            str(scope), total=cache.size(scope), completed=cache.bytes_present(scope)
        )
        for scope in scopes
    }
    stopped = threading.Event()

    def follow() -> None:
        is_last = False
        while not is_last:
            is_last = stopped.wait(_REFRESH_SECONDS)
            for scope, bar in bars.items():
                progress.update(bar, completed=cache.bytes_present(scope))

    follower = threading.Thread(target=follow, daemon=True)
    with progress:
        follower.start()
        try:
            yield
        finally:
            stopped.set()
            follower.join()
