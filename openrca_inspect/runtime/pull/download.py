"""The one pull, for the compose service and for `openrca pull`. It never imports Inspect."""

import errno
import re
import shutil
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import make_open_folder, open_to_all, write_atomically
from openrca_inspect.runtime.lease import with_lease
from openrca_inspect.runtime.pull.cache import (
    XET_FALLBACK,
    Cache,
    Origin,
    RemoteFile,
    Scope,
    size_on_disk,
)
from openrca_inspect.runtime.sizes import format_size

LABEL_FILES = ("query.csv", "record.csv")
_TABLE = re.compile(r"telemetry/\d{4}_\d\d_\d\d/\w[\w-]*/\w[\w.-]*\.csv")


def pull_questions(
    cache: Cache, system: str, dataset: str, revision: str, repair: bool = False
) -> None:
    """List a system on the Hub and fetch its query.csv and record.csv, unless that is done."""

    def fetch(work: Path) -> None:
        from openrca_inspect.runtime.pull import hub

        origin = _check_origin(cache, dataset, revision) or hub.resolve(dataset, revision)
        if not cache.listing(system):
            files = _wanted(hub.list_files(origin, system), system, origin)
            # Only now, so that a misspelt data set or revision does not claim the folder.
            cache.save_origin(origin)
            cache.save_listing(system, files)
        for file in _absent_labels(cache, system, repair):
            hub.download(origin, file, _part(work, file))
            _publish(cache, file, work)

    _check_origin(cache, dataset, revision)
    if not cache.listing(system) or _absent_labels(cache, system, repair):
        with _writing(cache):
            with_lease(cache.lease("questions"), fetch)
    for file in _absent_labels(cache, system, repair=True):
        raise OpenRCAError(
            f"{cache.root / file.path} differs from the data set's. `openrca pull --verify` "
            "restores it. To run edited questions, put them in a data_dir of your own."
        )


def pull_telemetry(cache: Cache, scope: Scope, say: Callable[[str], object]) -> None:
    """Complete the scope's days. Any number of processes may do so at once."""
    if cache.is_complete(scope):
        return
    with _writing(cache):
        check_disk(cache, [scope])
        # Days that nobody else is pulling come first, so that samples share out the work.
        for wait in (False, True):
            for day in cache.days(scope):
                if not cache.is_complete(day):
                    with_lease(cache.lease(day.folder), partial(_pull_day, cache, day, say), wait)
        cache.failure_note(scope).unlink(missing_ok=True)


def pull_or_leave_note(cache: Cache, scope: Scope) -> None:
    """Pull, and leave the cause of a failure where the sample's set-up will look for it."""
    try:
        # The run follows the pull from the cache, so there is nobody to tell.
        pull_telemetry(cache, scope, say=lambda line: None)
    except OpenRCAError as error:
        leave_note(cache, scope, error.message)
    except Exception:
        leave_note(cache, scope, traceback.format_exc())


def leave_note(cache: Cache, scope: Scope, cause: str) -> None:
    with suppress(OSError):
        write_atomically(cache.failure_note(scope), cause)


def drop_damaged(cache: Cache, day: Scope) -> list[str]:
    """Hash a day's files, and delete and name those that differ from the Hub's."""
    present = [file for file in cache.files(day) if (cache.root / file.path).exists()]
    damaged = [file.path for file in present if not file.matches(cache.root / file.path)]
    with _writing(cache):
        for path in damaged:
            (cache.root / path).unlink(missing_ok=True)
    return damaged


def check_disk(cache: Cache, scopes: Iterable[Scope]) -> None:
    needed = sum(cache.size(scope) - cache.bytes_present(scope) for scope in scopes)
    free = shutil.disk_usage(cache.root).free
    if needed > free:
        raise OpenRCAError(
            f"Too little disk space: the pull needs {format_size(needed)}, and the cache's disk "
            f"has {format_size(free)} free. Free some space, choose another data_dir, or pull "
            "less (fewer systems, or telemetry=day)."
        )


def _pull_day(cache: Cache, day: Scope, say: Callable[[str], object], work: Path) -> None:
    if cache.is_complete(day):
        return
    # Files of an unmarked day were put there by a killed pull or by hand, so are hashed.
    is_good = RemoteFile.has_size_of if cache.mark(day).exists() else RemoteFile.matches
    missing = [file for file in cache.files(day) if not is_good(file, cache.root / file.path)]
    for file in missing:
        _fetch(cache, file, _part(work, file), say)
    # The day's folder itself is never replaced, because a container may have it mounted.
    for file in missing:
        _publish(cache, file, work)
    write_atomically(cache.mark(day), "")


def _fetch(cache: Cache, file: RemoteFile, part: Path, say: Callable[[str], object]) -> None:
    from openrca_inspect.runtime.pull import hub, xet

    origin = cache.origin()
    assert origin is not None
    xet.salvage(part)
    # Only HTTP can continue a file.
    may_try_xet = not (size_on_disk(part) or cache.avoids_xet())
    if may_try_xet and hub.offers_xet(origin, file) and not xet.fetch(origin, file, part):
        cache.avoid_xet()
        say(XET_FALLBACK)
    hub.download(origin, file, part)


def _part(work: Path, file: RemoteFile) -> Path:
    return work / file.path.replace("/", "+")


def _publish(cache: Cache, file: RemoteFile, work: Path) -> None:
    open_to_all(_part(work, file))
    make_open_folder((cache.root / file.path).parent)
    _part(work, file).replace(cache.root / file.path)


def make_mount_point(cache: Cache, scope: Scope) -> None:
    """A container's mount needs its folder to exist before anything is pulled into it."""
    with _writing(cache):
        make_open_folder(cache.root / scope.folder)


def _check_origin(cache: Cache, dataset: str, revision: str) -> Origin | None:
    origin = cache.origin()
    if origin and (origin.dataset != dataset or revision not in {origin.revision, origin.commit}):
        raise OpenRCAError(
            f"{cache.root} holds {origin.dataset} at revision {origin.revision}, not {dataset} at "
            f"{revision}. Give the same dataset and revision, or choose another data_dir."
        )
    return origin


def _wanted(listed: list[RemoteFile], system: str, origin: Origin) -> list[RemoteFile]:
    """The labels and the tables, without strays such as .DS_Store."""
    by_name = {file.path.removeprefix(f"{system}/"): file for file in listed}
    for name in LABEL_FILES:
        if name not in by_name:
            raise OpenRCAError(f"{origin.dataset} has no {system}/{name}. Check `dataset`.")
    for name, file in by_name.items():
        if name.startswith("telemetry/") and name.casefold().endswith(LABEL_FILES):
            raise OpenRCAError(
                f"{origin.dataset} has the label file {file.path} inside its telemetry, where the "
                "model would see it. Use a data set or revision without it."
            )
    return [file for name, file in by_name.items() if name in LABEL_FILES or _TABLE.fullmatch(name)]


def _absent_labels(cache: Cache, system: str, repair: bool) -> list[RemoteFile]:
    paths = {f"{system}/{name}" for name in LABEL_FILES}
    labels = {file: cache.root / file.path for file in cache.listing(system) if file.path in paths}
    return [
        file
        for file, path in labels.items()
        if not (file.matches(path) if repair else path.exists())
    ]


@contextmanager
def _writing(cache: Cache) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in {errno.ENOSPC, errno.EDQUOT}
        cause = "the disk is full" if is_full else error.strerror or error
        fix = "Free some space" if is_full else "Make it writable"
        raise OpenRCAError(
            f"Cannot write to the cache at {cache.root}: {cause}. {fix}, or use another data_dir."
        ) from None
