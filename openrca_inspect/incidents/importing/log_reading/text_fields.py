"""The fields in a line of text: its pairs of key and value, and what it says of a request."""

import re
from contextlib import suppress
from functools import lru_cache

import msgspec

from openrca_inspect.incidents.importing.log_reading.entries import Fields

_SEARCHED = 2000
_PAIR = re.compile(r'(?<![^\s,;(\[{|])([A-Za-z_@][\w.@-]*+)=("(?:[^"\\]|\\.)*+"|[^\s"]*+)')
_METHOD = r"(?P<method>GET|HEAD|POST|PUT|DELETE|PATCH|OPTIONS|CONNECT)"
_STATUS = r"(?P<status>[1-5]\d\d)"
_LENGTH = r"(?P<duration>\d[\dhm.]{0,20} ?[nuµμm]?s)\b"
_REQUEST_LINE = rf'"{_METHOD} (?P<path>\S++) HTTP/[\d.]++"'
# Each with a word that must be in the line, which is far quicker to look for.
_REQUESTS = [
    (word, re.compile(pattern))
    for word, pattern in (
        # Envoy, to which Istio adds three cells.
        (
            " HTTP/",
            rf'^{_REQUEST_LINE} {_STATUS} (?P<response_flags>[A-Z,]+|-) (?:\S+ \S+ )?(?:"[^"]*" )?'
            r"\d+ \d+ (?P<duration_ms>\d+) ",
        ),
        # HAProxy.
        (
            " HTTP/",
            rf" (?P<upstream>\S++) (?:-?\d++/){{4}}\+?(?P<duration_ms>\d+) {_STATUS} "
            rf".*{_REQUEST_LINE}",
        ),
        # AWS's load balancers, whose second duration is the target's.
        (
            " HTTP/",
            rf" [\d.-]++ (?:-1|(?P<request_time>[\d.]++)) [\d.-]++ {_STATUS} [\d-]++ \d++ \d++ "
            rf"{_REQUEST_LINE}",
        ),
        # Gin.
        ("| ", rf'\b{_STATUS} \| +{_LENGTH} \|[^|]*+\| {_METHOD} +"?(?P<path>[^\s"]+)'),
        # Uvicorn, Django, morgan and many a program's own words. A call to a URL is not served.
        (
            " /",
            rf'\b{_METHOD} (?P<path>/[^\s"]*+)(?: HTTP/[\d.]+)?"?'
            rf"(?: -+>?| =>| returned| responded)? {_STATUS}(?![\w.])(?! ?m?s\b)"
            rf"(?:.{{0,40}}?[ (]{_LENGTH})?",
        ),
        # Rails.
        ("Completed ", rf"Completed {_STATUS} [A-Za-z ]*in {_LENGTH}"),
        # PostgreSQL.
        ("duration: ", rf"duration: {_LENGTH}"),
    )
]
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(\.\d{1,9})?")
_LONGEST_NUMBER = 26
_OPENING = {")": "(", "]": "[", "}": "{"}
_DECODE = msgspec.json.Decoder(Fields).decode


def fields_in(text: str) -> Fields:
    """Those of its first line."""
    line = text[:_SEARCHED].partition("\n")[0]
    # Searching is slow, so it starts at the word with the first pair.
    equals = line.find("=")
    fields = pairs_in(line[line.rfind(" ", 0, equals) + 1 :]) if equals > 0 else {}
    if line.endswith("}"):
        fields |= flattened(json_object(line[line.find('{"') :]) or {})
    for word, pattern in _REQUESTS:
        found = pattern.search(line) if word in line else None
        if found:
            said = {name: typed(cell) for name, cell in found.groupdict().items() if cell}
            return said | fields
    return fields


def pairs_in(line: str) -> Fields:
    pairs: Fields = {}
    for key, value in _PAIR.findall(line):
        if value.startswith('"'):
            pairs.setdefault(key, _unquoted(value))
        elif value:
            pairs.setdefault(key, typed(_bare(value) if value[-1] in ",;)]}" else value))
    return pairs


def _bare(value: str) -> str:
    """Without what ends the list that it is in, as in `(status=500, took=9ms)`."""
    value = value.rstrip(",;")
    while value[-1:] in _OPENING and _OPENING[value[-1]] not in value:
        value = value[:-1].rstrip(",;")
    return value


def is_all_pairs(line: str) -> bool:
    """As logfmt is."""
    return bool(_PAIR.match(line)) and not _PAIR.sub("", line).strip()


def typed(cell: str) -> str | int | float:
    """A number, if nothing of its spelling is lost, as it would be of a version or an id."""
    may_be_number = cell[:1] in "-0123456789" and len(cell) <= _LONGEST_NUMBER
    return _number_or_text(cell) if may_be_number else cell


@lru_cache(maxsize=4096)
def _number_or_text(cell: str) -> str | int | float:
    found = _NUMBER.fullmatch(cell)
    if not found:
        return cell
    number = float(cell) if found[1] else int(cell)
    return number if str(number) == cell else cell


def json_object(text: str) -> Fields | None:
    if text.startswith("{"):
        with suppress(msgspec.DecodeError, RecursionError):
            return _DECODE(text)
    return None


def flattened(record: Fields, prefix: str = "", depth: int = 5) -> Fields:
    """Keys are joined by dots. A list, and an object that is a message, become JSON text."""
    flat: Fields = {}
    for key, value in record.items():
        kind = type(value)
        if kind is dict and depth and key not in ("message", "msg", "body"):
            flat |= flattened(value, f"{prefix}{key}.", depth - 1)
        elif kind is dict or kind is list:
            flat[prefix + key] = msgspec.json.encode(value).decode()
        elif value is not None and value != "":
            flat[prefix + key] = value
    return flat


def _unquoted(quoted: str) -> str:
    if "\\" in quoted:
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(quoted, type=str)
    return quoted[1:-1]
