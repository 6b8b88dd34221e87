"""One log entry as a reader wants it: whole, or as the few words that say what happened."""

import json
import re

from openrca_inspect.evidence.plain_text import one_line

TELLING_FIELD = (
    r"(?i:(?:[\w.]*[._])?(?:err|error|exception|exc|cause|reason|peer|upstream)"
    r"(?:[._]?(?:type|kind|class|name|message|msg|service|host|addr|address))?)"
)
"""The name of a field that says what went wrong, or with whom."""
EXCEPTION = re.compile(r"\b(?:[A-Z]\w{0,80}(?:Exception|Error)\b|panic:|Exception:|Error:)")
ESCAPE_CODE = r"\x1b\[[0-9;]*m"
_MESSAGE_KEYS = ("log", "message", "msg")
_LONGEST, _LONGEST_GIST = 8_000, 150
_LEVEL = "trace|debug|info|notice|warn|warning|error|fatal"
# What loggers put before the message.
_PREAMBLE = re.compile(
    rf"""(?:(?:
        \[[^\]]*\d[^\]]*\] | \S*\d\d:\d\d:\d\d\S* | \d{{4}}[-/]\d\d[-/]\d\d  # A thread, or a time
        | [\d.]+(?=\ -) | [^\w\s]+ | \S*\#\d+:?  # A client, a separator, or a place in the code
        | ^(?:{_LEVEL}) | \[(?:{_LEVEL})\] | \[?(?:{_LEVEL.upper()})[\]:]?
        | (?i:(?:trace|span)_?id)[:=]\ ?[0-9a-f]+
    )\ )+""",
    re.VERBOSE,
)


def whole_line(level: str, text: str, fields: str) -> str:
    """The level, the message, the fields as `key=value`, and then any stack on its own lines."""
    others = _as_object(fields)
    wrapped = _as_object(text)
    key = next((key for key in _MESSAGE_KEYS if isinstance(wrapped.get(key), str)), None)
    if key:
        text = str(wrapped.pop(key))
        # Docker adds only the stream and the time.
        others |= {} if key == "log" and "stream" in wrapped else wrapped
    first, *stack = re.sub(ESCAPE_CODE, "", text).strip().splitlines() or [""]
    names = sorted(others, key=lambda name: not re.fullmatch(TELLING_FIELD, name))
    pairs = [f"{name}={_as_value(others[name])}" for name in names]
    said = set(re.split(r"[\s,]+", first))
    words = [first, *(pair for pair in pairs if pair not in said)]
    spellings = level.upper(), f"[{level}]", f"level={level}"
    if not any(spelling in first[:_LONGEST_GIST] for spelling in spellings):
        words.insert(0, level)
    if not others and fields != "{}":
        words.append(fields)
    line = "\n".join([" ".join(filter(None, words)), *stack])
    # JSON can hold half of a character, which no table can.
    line = line.encode(errors="replace").decode()
    if len(line) <= _LONGEST:
        return line
    # Python names the exception last.
    half = _LONGEST // 2
    return f"{line[:half]} [{len(line) - _LONGEST:,} characters are left out] {line[-half:]}"


def gist(line: str) -> str:
    """The message without its preamble. If it is long or has a stack, from the exception on."""
    first, *stack = line.splitlines() or [""]
    message = one_line(first)
    preamble = _PREAMBLE.match(message[: 3 * _LONGEST_GIST])
    message = message[preamble.end() :] if preamble else message
    thrown = [one_line(text) for text in stack if EXCEPTION.search(text) and not text[0].isspace()]
    if thrown:
        message = _from_exception(thrown[-1])
    elif len(message) > _LONGEST_GIST:
        message = _from_exception(message)
    if len(message) <= _LONGEST_GIST:
        return message
    start = message[:_LONGEST_GIST]
    return f"{start.rpartition(' ')[0] if ' ' in start[-30:] else start} ..."


def _from_exception(text: str) -> str:
    found = EXCEPTION.search(text)
    return text[found.start() :] if found else text


def _as_object(text: str) -> dict[str, object]:
    if not text.startswith("{"):
        return {}
    try:
        return dict(json.loads(text))
    except (ValueError, RecursionError):
        return {}


def _as_value(value: object) -> str:
    is_word = isinstance(value, str) and re.fullmatch(r'[^\s"]+', value)
    return str(value) if is_word else json.dumps(value, ensure_ascii=False)
