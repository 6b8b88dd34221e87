"""Filling the cache ahead of a run, with progress bars."""

import os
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

from openrca_inspect.data.columnar import columnar_folder, copies_of
from openrca_inspect.data.csv_cache import give_way_to_pull
from openrca_inspect.data.disguise.source import disguised_source
from openrca_inspect.data.source import (
    DATASET,
    REVISION,
    Source,
    find_data_dir,
    open_source,
    select_days,
)
from openrca_inspect.runtime.disguise.files import write_twins
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import remove_all_but
from openrca_inspect.runtime.platforms import refuse_native_windows
from openrca_inspect.runtime.pull.cache import Cache, Scope
from openrca_inspect.runtime.pull.download import (
    check_disk,
    drop_damaged,
    pull_questions,
    pull_telemetry,
)
from openrca_inspect.runtime.sizes import format_size
from openrca_inspect.runtime.tables.conversion import build_copies
from openrca_inspect.runtime.tables.copies import Copy
from openrca_inspect.systems.description import System, as_list
from openrca_inspect.systems.own_system import systems_in

_REFRESH_SECONDS = 0.25


def pull(
    data_dir: str | os.PathLike[str] | None = None,
    systems: str | Iterable[str] | None = None,
    *,
    days: str | Iterable[str] | None = None,
    dataset: str = DATASET,
    revision: str = REVISION,
    verify: bool = False,
    toolkit: bool = False,
    disguise: int | None = None,
) -> Path:
    """Download what the cache lacks, and return its folder.

    Args:
        data_dir: The cache. The default is `$OPENRCA_DATA_DIR`, else the user's cache folder.
        systems: Which systems, such as `Bank` or `Market/cloudbed-1`. The default is all.
        days: Which days, such as `2021_03_04`. The default is all.
        dataset: The Hugging Face data set.
        revision: Its commit, branch or tag.
        verify: Hash the files that are there already, and replace damaged ones.
        toolkit: Also build the columnar copy. For a folder of the user's own, do only that.
        disguise: Also write the disguised telemetry for this seed, and make any copy of that.

    Raises:
        OpenRCAError: If the folder is the user's own, or the pull fails.
    """
    refuse_native_windows()
    root, chosen = systems_in(find_data_dir(data_dir, dataset, revision), systems)
    console = _console()
    if Cache.can_use(root):
        for system in chosen:
            pull_questions(Cache(root), system.name, dataset, revision, repair=verify)
    elif verify or not (toolkit or disguise is not None):
        raise OpenRCAError(
            f"{root} holds files that were not pulled by openrca, so it is never written to. "
            "Run on it as it is, or pull into an empty folder."
        )
    source = open_source(root, chosen, dataset, revision)
    scopes = _scopes(source, chosen, days)
    if source.cache:
        _fill(source.cache, scopes, verify, console)
    if disguise is not None:
        source = disguised = disguised_source(source, chosen, disguise)
        chosen = [disguised.disguises.of(system).system(system) for system in chosen]
        scopes = list(map(disguised.disguised_scope, scopes))
        write_twins((twin for scope in scopes for twin in source.twins(scope)), console.print)
        console.print(f"The disguised telemetry is in {source.root}")
    if toolkit:
        by_name = {system.name: system for system in chosen}
        copies = [
            copy for scope in scopes for copy in copies_of(source, by_name[scope.system], scope)
        ]
        _convert(source, copies, console)
    return root


def complete_telemetry(source: Source, scopes: Iterable[Scope]) -> None:
    """Download and disguise whatever sandboxes with these scopes would lack."""
    console = _console()
    wanted = list(dict.fromkeys(scopes))
    plain = source.plain
    lacking = [scope for scope in map(source.plain_scope, wanted) if plain.needs_pull(scope)]
    if plain.cache and lacking:
        _fill(plain.cache, lacking, verify=False, console=console)
    for scope in wanted:
        if twins := source.twins(scope):
            remove_all_but(source.locate(scope.folder), [twin.file for twin in twins])
            write_twins(twins, console.print)


def _console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def _convert(source: Source, copies: list[Copy], console: Console) -> None:
    if not copies:
        raise OpenRCAError(f"{source.root} has no telemetry of those systems. Check the folder.")
    build_copies(copies, console.print)
    for copy in copies:
        for defect in (copy.summary() or {}).get("defects", ()):
            console.print(f"In {copy.path}, {defect}")
    size = format_size(sum(copy.parquet.stat().st_size for copy in copies))
    console.print(f"The columnar copy ({size}) is in {columnar_folder(source)}")


def _fill(cache: Cache, scopes: list[Scope], verify: bool, console: Console) -> None:
    if verify:
        for day in (day for scope in scopes for day in cache.days(scope)):
            console.print(f"Checking {day}")
            for path in drop_damaged(cache, day):
                console.print(f"{path} is damaged and will be replaced")
    give_way_to_pull(cache, scopes)
    check_disk(cache, scopes)
    with _progress_bars(cache, scopes, console):
        for scope in scopes:
            pull_telemetry(cache, scope, console.print)


def _scopes(
    source: Source, systems: Sequence[System], days: str | Iterable[str] | None
) -> list[Scope]:
    whole = [Scope(system.name) for system in systems]
    if not days:
        return whole
    offered = [day for scope in whole for day in source.days(scope)]
    return select_days(offered, as_list(days))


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
