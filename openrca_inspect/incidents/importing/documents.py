"""A JSON file as a stream of objects, whether it is one document, an array or one a line."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO, TypeVar

import msgspec
from msgspec import Raw

from openrca_inspect.incidents.importing.intake import Intake
from openrca_inspect.incidents.importing.options import Unreadable

MOST_BYTES = 256 * 2**20
"""Of a document or a line, which is held in memory."""
MOST_ARRAYS = 8
"""Around an object."""
_HEAD_BYTES = 2**16
_BRACE = ord("{")
_OPENING = re.compile(rb'\s*(\{\s*["}]|\[\s*[\[{\]])')
_SPLITTER = msgspec.json.Decoder(Raw)
_ARRAY = msgspec.json.Decoder(list[Raw])
_FAULTS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_Shape = TypeVar("_Shape")

Document = bytes | Raw


def json_objects(file: IO[bytes]) -> Iterator[Document] | None:
    """None if the file is not JSON. The arrays around objects are opened."""
    filled = _filled_lines(file)
    head = [next(filled, b"").removeprefix(codecs.BOM_UTF8)]
    if not _is_whole(head[0]):
        size = len(head[0])
        while size < _HEAD_BYTES and (line := next(filled, b"")):
            head.append(line)
            size += len(line)
        # Lines of JSON may follow a banner, or a line that was cut when the file was rotated.
        is_open = head[0].rstrip()[-1:] in b"[{,:" and _OPENING.match(b"".join(head))
        if is_open or not any(line[:2] == b'{"' and _is_whole(line) for line in head[1:]):
            if not _OPENING.match(start := b"".join(head)):
                return None
            text = start + file.read(MOST_BYTES + 1 - min(len(start), MOST_BYTES))
            if len(text) > MOST_BYTES:
                raise too_large()
            try:
                return _opened(_SPLITTER.decode_lines(text))
            except _FAULTS as error:
                raise Unreadable(f"It {_why(error)}. Export it again, or leave it out.") from None
    return _opened(chain(filter(None, head), filled))


def decoded(documents: Iterable[Document], shape: type[_Shape], intake: Intake) -> Iterator[_Shape]:
    """Those that have the shape. The others go in the account."""
    return each_decoded(documents, msgspec.json.Decoder(shape, strict=False).decode, intake)


def each_decoded(
    documents: Iterable[Document], decode: Callable[[Document], _Shape], intake: Intake
) -> Iterator[_Shape]:
    for document in documents:
        try:
            yield decode(document)
        except _FAULTS as error:
            start = bytes(memoryview(document)[:60]).decode(errors="replace").strip()
            if isinstance(error, msgspec.ValidationError) and start.startswith("{"):
                intake.skip(f"entries that are not valid {intake.account.format}", example=error)
            else:
                intake.skip("lines that cannot be read", example=f"{start!r}, which {_why(error)}")


def fields_of(document: Document) -> dict[str, Raw]:
    """An object's fields, unparsed. Anything else has none."""
    try:
        return msgspec.json.decode(document, type=dict[str, Raw])
    except _FAULTS:
        return {}


def _filled_lines(file: IO[bytes]) -> Iterator[bytes]:
    while line := file.readline(MOST_BYTES + 1):
        if len(line) > MOST_BYTES:
            raise too_large()
        if not line.isspace():
            yield line


def _opened(documents: Iterable[Document], depth: int = 0) -> Iterator[Document]:
    # Each level is read anew, so a deep file would be slow.
    if depth > MOST_ARRAYS:
        raise Unreadable(f"It is nested too deeply, in over {MOST_ARRAYS} arrays. Is it telemetry?")
    for document in documents:
        if (document if type(document) is bytes else memoryview(document))[0] == _BRACE:
            yield document
            continue
        try:
            items = _ARRAY.decode(document)
        except _FAULTS:
            yield document
        else:
            yield from _opened(items, depth + 1)


def _is_whole(line: bytes) -> bool:
    try:
        return bool(_OPENING.match(line) and len(_SPLITTER.decode_lines(line)) == 1)
    except _FAULTS:
        return False


def _why(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "is nested too deeply"
    if isinstance(error, msgspec.ValidationError):
        # A banner that begins with a date looks like a number to the decoder.
        return "is no object"
    return "is not UTF-8" if isinstance(error, UnicodeError) else f"is not valid JSON ({error})"


def too_large() -> Unreadable:
    return Unreadable(
        f"It has a line or a JSON document of over {MOST_BYTES >> 20} MB. Export shorter ranges, "
        "or one document a line."
    )
