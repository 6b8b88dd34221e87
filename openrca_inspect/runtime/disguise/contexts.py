"""Telling from the text around some digits that they are a quantity or a version, and no time."""

import re
from functools import lru_cache

from openrca_inspect.runtime.disguise.readings import stated_unit, words_of

CONTEXT_BYTES = 40

# As in bytes=5, "size": 5 and, with its quotes doubled or escaped, a JSON text within another.
_KEY = re.compile(r"""([A-Za-z][\w.-]*+)(?: ?= ?|[\\"']++ ?: ?)[\\"']*+$""")
_WORD = re.compile(r"([A-Za-z][\w-]*+):? $")
# These two match a key's words, in lower case and parted by single spaces.
_TIME_KEY = re.compile(
    r"(?:time|stamp|date)(?: [mun]s)?$|\b(?:time ?stamp|ts|at|epoch|unix|start time|end time)\b"
    r"|\b(?:t|on|dt|day|now|since|until|from|to|start|end|begin|before|after|when|exp|iat|nbf"
    r"|expires|expiry|deadline|created|updated|modified|started|finished|seen|seconds|millis|id)$"
)
_QUANTITY_WORD = re.compile(
    r"\b(?:bytes|size|length|len|count|total|sum|rows|records|offset|used|free|limit|max|memory"
    r"|heap|rss|amount|duration|elapsed|took|latency|(?:threads|pages|tables) created"
    r"|(?:cpu|gc|wait|response|request|backend|upstream) time)(?: (?:ns|us|ms|seconds))?$"
)
# Thirteen digits before "ms" are a Unix time. Ten are a duration.
_UNIT = re.compile(r"(?:\d* ?(?:[KMGT]i?B|B|bytes|rows|records)| ?(?:ns|us|µs|ms))(?![\w=:])")
_FRACTION = re.compile(r"(?<![\w.])\d+\.\d*$")
_VERSION = re.compile(r"(?i)(?:(?<![a-z])v|(?:version|release|(?<![a-z])ver)\W{0,4}|==)$")


def is_unix_time(before: str, after: str) -> bool:
    """For ten digits that could be the day's Unix time. Under a key, the key must say so."""
    if _UNIT.match(after):
        return False
    key = _KEY.search(before)
    if key:
        more_digits = len(after) - len(after.lstrip("0123456789"))
        return _is_time_key(key[1], 10**more_digits)
    word = _WORD.search(before)
    return not (word and _is_quantity(word[1]))


def is_packed_date(before: str, after: str) -> bool:
    """For the day's digits within a longer number, which may be an id under any key."""
    label = _KEY.search(before.removesuffix("20")) or _WORD.search(before.removesuffix("20"))
    is_quantity = (label and _is_quantity(label[1])) or _UNIT.match(after)
    return not (is_quantity or _FRACTION.search(before))


def is_date(before: str, after: str) -> bool:
    """For three numbers with dots between, which could be a version."""
    return not _VERSION.search(before)


@lru_cache(maxsize=4096)
def _is_time_key(key: str, per_second: int) -> bool:
    if _is_quantity(key) or stated_unit(key) not in {None, per_second}:
        return False
    return bool(_TIME_KEY.search(words_of(key)))


@lru_cache(maxsize=4096)
def _is_quantity(word: str) -> bool:
    return bool(_QUANTITY_WORD.search(words_of(word)))
