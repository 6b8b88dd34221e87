"""Telling from a KPI's or a column's name whether its readings are Unix times."""

import re
from collections.abc import Callable, Collection
from functools import lru_cache

# These match a name's words, in lower case and parted by single spaces.
_TIME = re.compile(
    r"\b(?:(?:(?:re)?start(?:ed)?|(?<!to )end|boot|completion|creat(?:e|ed|ion)) ?(?:time|at)"
    r"|last (?:\w+ )?(?:save|login|gc) time|last ?seen|time ?stamp)\b"
    r"|^(?:node time seconds|created|kube .* created)$"
)
_QUANTITY = re.compile(
    r"\b(?:total|sum|count|avg|mean|rate|duration|elapsed|latency|lag|age|diff|delta|offset|skew)\b"
)
_UNITS_PER_SECOND = {
    r"\b(?:ns|nanos?|nanoseconds)\b": 10**9,
    r"\b(?:us|micros?|microseconds)\b": 10**6,
    r"\b(?:ms|millis?|milliseconds)\b": 10**3,
    r"\b(?:secs?|seconds)\b": 1,
}
_WORD_BORDER = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
# Labels follow a KPI's own name.
_LABELS = re.compile(r"\{.*", re.DOTALL)


def words_of(name: str) -> str:
    return _WORD_BORDER.sub(" ", name).casefold().strip()


def holds_times(name: str, all_names: Callable[[], Collection[str]]) -> bool:
    """`all_names` gives those of the file's KPIs, and is called only if they decide."""
    own_name = _LABELS.sub("", name)
    words = words_of(own_name)
    if _TIME.search(words):
        return not _QUANTITY.search(words)
    if not own_name.endswith("_created"):
        return False
    # OpenMetrics gives each counter's start in this way. MySQL's threads_created is a count.
    counters = {f"{own_name.removesuffix('_created')}_{end}" for end in ("total", "count")}
    return any(_LABELS.sub("", other) in counters for other in all_names())


@lru_cache(maxsize=4096)
def stated_unit(name: str) -> int | None:
    """How many of the unit that the name states make a second."""
    words = words_of(_LABELS.sub("", name))
    for pattern, per_second in _UNITS_PER_SECOND.items():
        if re.search(pattern, words):
            return per_second
    return None
