"""The CSV cache on disk: where it lies, which files it takes, and making room in it."""

import glob
import hashlib
import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from openrca_inspect.data.derived import own_folder
from openrca_inspect.runtime.csv_cache.entries import FRAME_SUFFIX, seal_of
from openrca_inspect.runtime.files import make_open_folder
from openrca_inspect.runtime.pull.cache import Cache, Scope, size_on_disk

# pandas reads a smaller file in a tenth of a second.
LARGE_BYTES = 16 * 2**20
KEPT_FREE_BYTES = 5 * 2**30


def top_folder() -> Path:
    """One for all data folders, so that one limit holds for them all."""
    return own_folder() / "csv-cache"


def folder_for(root: Path, reader: str) -> Path | None:
    """That of a data folder and a pandas, unless none can be made. Its name tells nothing."""
    folder = top_folder() / hashlib.sha256(bytes(root) + reader.encode()).hexdigest()[:16]
    try:
        # The frames of a private data folder must not be open to the machine's other users.
        top_folder().mkdir(0o700, parents=True, exist_ok=True)
        make_open_folder(folder)
    except OSError:
        return None
    return folder


def large_files(sizes: dict[str, int]) -> list[str]:
    """The paths of those that are worth storing, largest first."""
    large = [path for path, size in sizes.items() if size >= LARGE_BYTES and path.endswith(".csv")]
    return sorted(large, key=sizes.__getitem__, reverse=True)


def make_room(wanted_bytes: int, limit_bytes: int, to_pull: int, in_use: Collection[Path]) -> int:
    """Delete the frames that were used longest ago, if that helps. Returns the bytes of room."""
    frames = _frames()
    within_limit = limit_bytes - sum(map(size_on_disk, frames))
    on_disk = shutil.disk_usage(top_folder()).free - KEPT_FREE_BYTES - to_pull
    room = min(within_limit, on_disk)
    unused = [frame for frame in frames if frame not in in_use]
    if room + sum(map(size_on_disk, unused)) < wanted_bytes:
        # It still gives way if it is over its limit.
        wanted_bytes = 0
    return room + _delete(unused, wanted_bytes - room)


def bytes_to_pull(cache: Cache | None, scopes: Iterable[Scope]) -> int:
    """What these scopes have yet to put on the disk that the CSV cache is on."""
    with suppress(OSError):
        if cache and cache.root.stat().st_dev == top_folder().stat().st_dev:
            return sum(cache.size(scope) - cache.bytes_present(scope) for scope in scopes)
    return 0


def give_way_to_pull(cache: Cache, scopes: Iterable[Scope]) -> None:
    needed = bytes_to_pull(cache, scopes)
    if needed:
        _delete(_frames(), needed + KEPT_FREE_BYTES - shutil.disk_usage(cache.root).free)


def remove(frame_file: Path) -> None:
    """A sandbox that has mapped it goes on undisturbed."""
    for file in (seal_of(frame_file), frame_file):
        with suppress(OSError):
            file.unlink()


def note_use(frame_file: Path) -> None:
    with suppress(OSError):
        os.utime(seal_of(frame_file))


def _frames() -> list[Path]:
    """Those that were used longest ago come first, after any that have no seal."""

    def last_use(frame_file: Path) -> float:
        with suppress(OSError):
            return seal_of(frame_file).stat().st_mtime
        return 0

    # Path.rglob would raise if a folder went meanwhile, as that of the lease often does.
    found = glob.glob(f"**/*{FRAME_SUFFIX}", root_dir=top_folder(), recursive=True)  # noqa: PTH207
    return sorted(map(top_folder().joinpath, found), key=last_use)


def _delete(frames: list[Path], wanted_bytes: int) -> int:
    freed = 0
    for frame_file in frames:
        if freed < wanted_bytes:
            freed += size_on_disk(frame_file)
            remove(frame_file)
    return freed
