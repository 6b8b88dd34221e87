"""Collecting a process's output in bounded memory."""

import os
import re
import select
import time
from collections.abc import Callable

from openrca_inspect.runtime.kernel.memory import KILLS

# Inspect cuts a tool's result at 16 KiB. This leaves room for our notes.
MAX_BYTES = 14_000
_HALF = MAX_BYTES // 2
_LONGEST_DROPPED = 300
_PIPE_BYTES = 2**16
_POLL_SECONDS = 0.01
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")


class Output:
    """The head and tail of a stream of bytes."""

    def __init__(self) -> None:
        self._head = b""
        self._tail = b""
        self._size = 0

    def add(self, chunk: bytes) -> None:
        room = _HALF - len(self._head)
        self._head += chunk[:room]
        self._tail = (self._tail + chunk[room:])[-_HALF:]
        self._size += len(chunk)

    def text(self) -> str:
        whole = _printable(self._head + self._tail)
        if self._size <= MAX_BYTES and len(whole) <= MAX_BYTES:
            return whole.decode()
        # Replacement characters are three bytes long, so binary output is cut a second time.
        head = _printable(self._head)[:_HALF].decode(errors="ignore")
        tail = _printable(self._tail or self._head)[-_HALF:].decode(errors="ignore")
        note = f"[The output was {self._size:,} bytes. Only its start and end are shown.]"
        head = _drop_cut_end(head)
        tail = _drop_cut_end(tail[::-1])[::-1]
        return f"{head}\n\n{note}\n\n{tail}"


def _drop_cut_end(text: str) -> str:
    """Half a name or number would pass for a whole one, so end with a whole line or item."""
    for separator in "\n\t, ":
        end = text.rfind(separator, -_LONGEST_DROPPED)
        if end > 0:
            return text[:end]
    return text


def _printable(raw: bytes) -> bytes:
    return _CONTROL.sub("\ufffd", _COLOUR.sub("", raw.decode(errors="replace"))).encode()


def collect(
    pipe: int, output: Output, seconds: float, done: Callable[[], bool], *wakers: int
) -> bool:
    """Read the pipe until `done()` or the time is up, and say whether it was done.

    The pipe's end is no signal, because a child left running keeps it open. `done` is asked at
    intervals, and as soon as one of the `wakers` can be read.
    """
    # The model's code can open the pipe too, and take what `select` has just seen there.
    os.set_blocking(pipe, False)
    deadline = time.monotonic() + seconds
    while not (finished := done()) and time.monotonic() < deadline:
        KILLS.watch()
        select.select([pipe, *wakers], [], [], _POLL_SECONDS)
        if not _read_some(pipe, output) and not done():
            time.sleep(0.001)
    _read_some(pipe, output)
    return finished


def _read_some(pipe: int, output: Output) -> bool:
    """Take what the pipe holds. One read empties it, however busy its writers are."""
    try:
        chunk = os.read(pipe, _PIPE_BYTES * 16)
    except BlockingIOError:
        return False
    output.add(chunk)
    return bool(chunk)
