"""A frame in a file, from which it comes back without being copied.

The frame is pickled, so every detail of it is kept. Its arrays are written beside the pickle, and
loading maps them into memory. So they lie in the page cache, which all sandboxes share. The map is
private: a page that is written to is copied first, and no other frame sees the change.

The file holds the arrays, then the pickled `Contents`, and then the place of that.
"""

import io
import mmap
import os
import pickle
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

_ALIGNMENT = 64
_Place = tuple[int, int]
"""A first byte, and the byte after the last."""
_LAST_PLACE = struct.Struct("<QQ")


@dataclass
class Contents:
    settings: list[object]
    """The `reading_settings` of this read."""
    warnings: list[Warning] = field(default_factory=list)
    selectable: set[str] = field(default_factory=set)
    """The columns that a read with `usecols` was seen to give alike."""
    frame: bytes = b""
    buffers: list[_Place] = field(default_factory=list)


def reading_settings(read_csv: Callable[..., pd.DataFrame]) -> list[object]:
    """What pandas' options do to a read. It is tried, since to ask for some of them warns."""
    trial = read_csv(io.StringIO("text,whole,fraction,truth\nx,1,0.5,True\n,2,,False\n"))
    settings: list[object] = list(trial.dtypes)
    with suppress(KeyError):
        settings.append(pd.get_option("mode.max_threads"))
    return settings


class _Objects(NamedTuple):
    place: _Place
    shape: tuple[int, ...]


class _Text(NamedTuple):
    rows: int
    offsets: _Place
    characters: _Place


class FrameWriter:
    def __init__(self, file: BinaryIO, most_bytes: int) -> None:
        self._file = file
        self._most_bytes = most_bytes

    def write_frame(self, frame: pd.DataFrame, contents: Contents) -> None:
        def write_buffer(buffer: pickle.PickleBuffer) -> None:
            contents.buffers.append(self._write([buffer.raw()]))

        pickled = io.BytesIO()
        pickler = _Pickler(pickled, protocol=5, buffer_callback=write_buffer)
        pickler.writer = self
        pickler.dump(frame)
        contents.frame = pickled.getvalue()

    def write_objects(self, values: NDArray[Any]) -> _Place:
        return self._write([pickle.dumps(values, protocol=5)])

    def write_text(self, chunks: list[pa.Array]) -> tuple[_Place, _Place]:
        """As one array's offsets and characters, without joining the chunks in memory."""
        offsets = [
            np.frombuffer(chunk.buffers()[1], np.int64)[chunk.offset :][: len(chunk) + 1]
            for chunk in chunks
        ]

        def joined_offsets() -> Iterator[memoryview]:
            end = np.zeros(1, np.int64)
            yield end.data
            for own in offsets:
                moved = own[1:] - own[0] + end
                end = moved[-1:]
                yield moved.data

        characters = (
            memoryview(chunk.buffers()[2])[own[0] : own[-1]]
            for chunk, own in zip(chunks, offsets, strict=True)
        )
        return self._write(joined_offsets()), self._write(characters)

    def finish(self, contents: Contents) -> None:
        place = self._write([pickle.dumps(contents)])
        self._file.write(_LAST_PLACE.pack(*place))
        self._file.flush()
        os.fsync(self._file.fileno())

    def _write(self, parts: Iterable[bytes | memoryview]) -> _Place:
        self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
        start = self._file.tell()
        for part in parts:
            if self._file.tell() + memoryview(part).nbytes + _LAST_PLACE.size > self._most_bytes:
                raise OSError("There is no room for it.")
            self._file.write(part)
        return start, self._file.tell()


class _Pickler(pickle.Pickler):
    writer: FrameWriter

    def reducer_override(self, value: Any) -> Any:
        # pandas would join the chunks in memory, which takes as much again.
        if type(value) is pd.arrays.ArrowStringArray:
            return _text_array, (cast("Any", value).__arrow_array__(), value.dtype)
        # Otherwise it would come back as a copy, which `is` tells from NumPy's own.
        if isinstance(value, np.dtype) and value.isbuiltin == 1:
            return np.dtype, (value.char,)
        return NotImplemented

    def persistent_id(self, value: Any) -> object:
        # Columns of Python objects cannot be mapped. Set apart, they load only when needed.
        if isinstance(value, np.ndarray) and value.ndim == 2 and value.dtype == object:
            return _Objects(self.writer.write_objects(value), value.shape)
        if isinstance(value, pa.ChunkedArray) and _can_be_joined(value):
            return _Text(len(value), *self.writer.write_text(value.chunks))
        return None


def _text_array(chunks: pa.ChunkedArray, dtype: pd.StringDtype) -> object:
    return pd.arrays.ArrowStringArray(chunks, dtype=dtype)  # type: ignore[call-arg]


def _can_be_joined(column: pa.ChunkedArray) -> bool:
    """To pick rows from chunks, Arrow first copies them all into one. So they are stored as one.

    That would change the `memory_usage()` of chunks that have a map of their missing values.
    """
    is_plain = all(len(chunk) and chunk.buffers()[0] is None for chunk in column.chunks)
    return is_plain and column.num_chunks > 1 and column.type == pa.large_string()


class StoredFrame:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            self._bytes = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        last_place = _LAST_PLACE.unpack(self._bytes[-_LAST_PLACE.size :])
        self.contents: Contents = pickle.loads(self._at(last_place))

    def load(self, with_objects: bool = True) -> pd.DataFrame:
        """Call it once. Without objects, a column of Python objects holds only None."""

        def load_column(column: _Objects | _Text) -> object:
            if isinstance(column, _Text):
                parts = [pa.py_buffer(self._at(at)) for at in (column.offsets, column.characters)]
                array = pa.Array.from_buffers(pa.large_string(), column.rows, [None, *parts])
                return pa.chunked_array([array])
            if not with_objects:
                return np.broadcast_to(np.array(None), column.shape)
            values = pickle.loads(self._at(column.place)).view(np.dtype(object))
            # pandas uses one NaN throughout, and a set or a list can tell it from another.
            values[values != values] = np.nan
            return values

        buffers = map(self._at, self.contents.buffers)
        unpickler = pickle.Unpickler(io.BytesIO(self.contents.frame), buffers=buffers)
        unpickler.persistent_load = load_column  # type: ignore[method-assign]
        frame: pd.DataFrame = unpickler.load()
        return frame

    def _at(self, place: _Place) -> memoryview:
        start, end = place
        return self._bytes[start:end]
