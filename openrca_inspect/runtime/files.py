"""Reading a small file, and writing files that other processes and other users will read."""

import stat
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from openrca_inspect.runtime.errors import OpenRCAError

SMALL_FILE_BYTES = 64 * 2**20
_DESCRIPTOR_FOLDERS = {Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd")}
Content = str | bytes | Iterable[str]


def read_small_file(path: Path, max_bytes: int = SMALL_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise OpenRCAError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > max_bytes:
        raise OpenRCAError(f"{path} is over {max_bytes >> 20} MB. Is it the right file?")
    return content


def write_atomically(path: Path, text: Content, mode: int | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}")
    try:
        with draft.open("w", encoding="utf-8") as file:
            if mode is not None:
                with suppress(OSError):
                    draft.chmod(mode)
            _write(file, text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_output(path: Path, text: Content) -> None:
    """Write where a user said: through a link, into a pipe, and keeping a file's permissions."""
    # /dev/stdout can stand for a file that the shell holds open, and that must not be replaced.
    is_stream = path.absolute().parent in _DESCRIPTOR_FOLDERS
    if path.exists() and (is_stream or not path.is_file()):
        with path.open("a", encoding="utf-8") as file:
            _write(file, text)
        return
    try:
        mode = stat.S_IMODE(path.stat().st_mode)
    except FileNotFoundError:
        mode = None
    write_atomically(path.resolve(), text, mode)


def _write(file: TextIO, content: Content) -> None:
    if isinstance(content, bytes):
        file.buffer.write(content)
    else:
        file.writelines([content] if isinstance(content, str) else content)


def open_to_all(path: Path) -> None:
    """Let the agent's user read a file or enter a folder, whatever the umask."""
    # SMB and some NFS servers refuse, and set the modes themselves. Each sandbox checks its files.
    with suppress(OSError):
        path.chmod(0o755 if path.is_dir() else 0o644)


def make_open_folder(folder: Path) -> None:
    """Make a folder and its missing parents, all open to the agent's user."""
    if not folder.is_dir():
        make_open_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        open_to_all(folder)


def remove_all_but(folder: Path, files: Iterable[Path]) -> None:
    """Remove all else within the folder, such as what was made from a file that is now deleted."""
    wanted = {path for file in files for path in (file, *file.parents)}
    for path in sorted(set(folder.rglob("*")) - wanted, reverse=True):
        # Another process may be doing the same.
        with suppress(OSError):
            path.rmdir() if path.is_dir() else path.unlink()
