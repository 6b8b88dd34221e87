"""Opening a file that may be gzipped."""

import gzip
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from openrca_inspect.incidents.importing.options import NotTelemetry, Unreadable

MOST_GROWTH = 250
"""How many times its size a file may unpack to. Telemetry stays far below it."""
_ALWAYS_ALLOWED, _BUFFER = 2**24, 2**20
# By where in the file each mark is.
_OTHER_PACKING = {
    (0, b"PK\x03\x04"): "a zip file or a workbook",
    (0, b"\x28\xb5\x2f\xfd"): "packed with zstd",
    (0, b"\xfd7zXZ"): "packed with xz",
    (4, b"1AY&SY"): "packed with bzip2",
    (257, b"ustar\0"): "a tar archive",
    (257, b"ustar  \0"): "a tar archive",
}


class _Bounded(gzip.GzipFile):
    def __init__(self, packed: IO[bytes]) -> None:
        super().__init__(fileobj=packed)
        self._packed = packed

    def readinto(self, buffer: Any) -> int:
        if self.tell() > max(_ALWAYS_ALLOWED, MOST_GROWTH * self._packed.tell()):
            raise Unreadable(
                f"It unpacks to over {MOST_GROWTH} times its size. If it is telemetry, unpack it "
                "first."
            )
        return super().readinto(buffer)


@contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    with io.BufferedReader(io.FileIO(path), _BUFFER) as raw:
        is_gzipped = raw.peek(2).startswith(b"\x1f\x8b")
        file = io.BufferedReader(_Bounded(raw), _BUFFER) if is_gzipped else raw
        start = file.peek()
        for (place, mark), packing in _OTHER_PACKING.items():
            if start.startswith(mark, place):
                raise NotTelemetry(f"It is {packing}. Unpack it, or save it as CSV.")
        yield file
