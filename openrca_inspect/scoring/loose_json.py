"""Finding predictions in JSON as models write it: misquoted, commented, cut short, amid prose.

One pass with no backtracking. A repair library is no use here: it needs to be told where the
JSON is, drops repeated keys, which are hedges, and does not promise linear time.
"""

import json
import re
from dataclasses import dataclass, field

from openrca_inspect.cases.criteria import ELEMENTS, Element

# A missing closing quote ends a string at the line's end, so no text is scanned twice.
_STRING = r""""(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|[“”][^“”"\n]*+[“”"]?|[‘’][^‘’\n]*+[‘’]?"""
_OPENING = re.compile(r"""\{(?=\s*+(?:["'“”‘/#]|[\w *-]{1,60}+:))|\[(?=\s*+\{)""")
# A quote that follows a word or precedes punctuation is a stray one, and opens no string.
_TOKEN = re.compile(
    rf"(?P<text>(?<!\w)(?!.[,:}}\]])(?:{_STRING})|\w[\w -]*+)(?P<colon>[*\"]?[*\s]*+[:：])?"
    r"|(?://|#)[^\n]*+|/\*[^\n]*?(?:\*/|$)"
    r"|(?P<open>[{\[])|(?P<close>[}\]])|(?P<fence>```)",
    re.MULTILINE,
)
_VALUE = re.compile(
    rf"\s*+(?:\[\s*+(?P<only>{_STRING})[\s,]*+\]"
    rf"|(?P<string>(?:{_STRING})(?:[ \t]*+(?:or|/)[ \t]*+(?:{_STRING}))*+)"
    r"|(?P<bare>\[[^\[\]{}]*+\]|(?:[^,{}\[\n#/]|/(?![/*]))++))"
)
_LINE = re.compile(r"(root[ _-]?cause[\w -]{1,30}+)[*`\"']*+ ?[:：]([^\n]*+)", re.IGNORECASE)
_KEY = re.compile(
    r"(?:predicted)?(?P<full>rootcause)?(?:failure|fault|faulty)?(?:(?P<component>component(?:name)?)"
    r"|(?P<reason>reason)|(?P<time>(?:occur+[ae]nce)?(?:datetime|timestamp|time|date)))"
)
_QUOTES = "\"'“”‘’"
_EMPTY = {"", "null", "none", "n/a", "na", "nan", "-", "[]"}


@dataclass
class Entry:
    """The fields of one object. Those whose key says "root cause" outrank the short ones."""

    start: int
    full: dict[Element, str] = field(default_factory=dict)
    short: dict[Element, str] = field(default_factory=dict)

    @property
    def prediction(self) -> dict[Element, str]:
        return self.short | self.full


@dataclass
class Block:
    """An outermost object or list, with the entries in it that predict something."""

    start: int
    end: int
    entries: list[Entry]


def find_blocks(text: str) -> list[Block]:
    blocks = []
    position = 0
    while opening := _OPENING.search(text, position):
        block = _read_block(text, opening.start())
        position = block.end
        if block.entries:
            blocks.append(block)
    return blocks


def find_lines(text: str) -> list[dict[Element, str]]:
    """Predictions written as `root cause component: ...` lines, with no object around them."""
    predictions: list[dict[Element, str]] = []
    for line in _LINE.finditer(text):
        if (key := _read_key(line[1])) and (value := _unquote(line[2].strip(" *,\r"))):
            if not predictions or key[0] in predictions[-1]:
                predictions.append({})
            predictions[-1][key[0]] = value
    return predictions


def _read_block(text: str, start: int) -> Block:
    entries: list[Entry] = []
    enclosing: list[Entry] = []
    position = start
    while token := _TOKEN.search(text, position):
        position = token.end()
        if token["open"]:
            enclosing.append(Entry(token.start()))
            entries.append(enclosing[-1])
        elif token["close"]:
            enclosing.pop()
        elif token["colon"] and (key := _read_key(token["text"])):
            position = _read_value(text, position, enclosing[-1], *key)
        if token["fence"] or not enclosing:
            break
    else:
        position = len(text)
    named = [entry for entry in entries if entry.full]
    return Block(start, position, named or [entry for entry in entries if entry.short])


def _read_key(text: str) -> tuple[Element, bool] | None:
    """The element that a key names, and whether it names it in full."""
    key = _KEY.fullmatch(re.sub(r"[\W_]+", "", text.casefold()))
    if key is None:
        return None
    return next(element for element in ELEMENTS if key[element]), bool(key["full"])


def _read_value(text: str, position: int, entry: Entry, element: Element, full: bool) -> int:
    """Put the value at `position` into the entry, and return where it ends."""
    found = _VALUE.match(text, position)
    if found is None:
        return position
    if value := _unquote((found["only"] or found["string"] or found["bare"]).strip()):
        fields = entry.full if full else entry.short
        earlier = fields.setdefault(element, value)
        if earlier != value:
            # Two values for one key are a hedge, which must match no label.
            fields[element] = f"{earlier[:100]} | {value}"
    return found.end()


def _unquote(raw: str) -> str:
    try:
        value: str = json.loads(raw, strict=False) if raw.startswith('"') else raw.strip(_QUOTES)
    except ValueError:
        value = raw.strip(_QUOTES)
    value = value.encode(errors="replace").decode().strip()
    return "" if value.casefold() in _EMPTY else value
