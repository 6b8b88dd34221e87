"""CSV text from templates, a column at a time.

Arrow's own CSV writer quotes every string, and the real files quote only where they must.
"""

from collections.abc import Mapping, Sequence
from string import Formatter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Text = Any
"""An Arrow array of strings. Arrow has no type annotations."""
Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

_ALPHABETS = {"hex": b"0123456789abcdef", "digits": b"0123456789"}


def quote(cell: str) -> str:
    """A cell, or a template whose fields need no quotes, as it stands in a CSV file."""
    return '"' + cell.replace('"', '""') + '"' if any(mark in cell for mark in ',"\r\n') else cell


def pick(words: Sequence[str], indices: NDArray[Any]) -> Text:
    return pa.array(words, pa.string()).take(indices)


def padded(values: Floats, widths: Ints | int) -> Text:
    """Numbers with zeros after the point, so that their length says nothing about their size.

    One that is as long as its width, or longer, stays as it is.
    """
    text = pa.array(values).cast(pa.string())
    lacking = np.maximum(widths - pc.binary_length(text).to_numpy(), 0)
    # From 1e10 up, Arrow writes an exponent.
    lacking[values >= 1e10] = 0
    endings = []
    for length in range(lacking.max(initial=0) + 1):
        endings += ["0" * length, ".".ljust(length, "0") if length else ""]
    is_whole = values == np.floor(values)
    return pc.binary_join_element_wise(text, pick(endings, 2 * lacking + is_whole), "")


def fill(template: str, fields: Mapping[str, object], count: int, rng: np.random.Generator) -> Text:
    """`count` strings made from a template.

    `{name}` is a string or an array from `fields`. `{hex:8}` and `{digits:8}` are eight random
    characters, `{number:5-90}` is a random whole number and `{either:a|b}` a random choice.
    """
    # Joining is the generator's greatest cost, so text between two arrays is made one part.
    parts: list[Text] = []
    text = ""
    for literal, name, spec, _ in Formatter().parse(template):
        text += literal
        if not name:
            continue
        value = _random_field(name, spec, count, rng) if spec else fields[name]
        if isinstance(value, str):
            text += value
            continue
        if text:
            parts.append(text)
            text = ""
        parts.append(pa.array(value).cast(pa.string()) if isinstance(value, np.ndarray) else value)
    if not parts:
        return pa.repeat(text, count)
    if text:
        parts.append(text)
    return parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, "")


def as_bytes(rows: Text) -> memoryview:
    """The rows end to end, without a copy."""
    _, offsets, data = rows.buffers()
    ends = np.frombuffer(offsets, np.int32)
    return memoryview(data or b"")[ends[rows.offset] : ends[rows.offset + len(rows)]]


def shuffled(parts: Sequence[Text], rng: np.random.Generator) -> memoryview:
    rows = pa.concat_arrays(parts)
    return as_bytes(rows.take(rng.permutation(len(rows))))


def _random_field(name: str, spec: str, count: int, rng: np.random.Generator) -> Text:
    if name == "either":
        words = spec.split("|")
        return pick(words, rng.integers(len(words), size=count))
    if name == "number":
        low, high = map(int, spec.split("-"))
        return rng.integers(low, high + 1, size=count)
    width, alphabet = int(spec), _ALPHABETS[name]
    codes = rng.integers(len(alphabet), size=count * width, dtype=np.uint8)
    characters = codes.tobytes().translate(alphabet.ljust(256))
    ends = np.arange(count + 1, dtype=np.int32) * width
    return pa.StringArray.from_buffers(count, pa.py_buffer(ends), pa.py_buffer(characters))
