"""Counts and lists within sentences."""

from collections.abc import Iterable
from itertools import groupby

_MAX_LISTED = 12


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def listed(items: Iterable[str], most: int = _MAX_LISTED) -> str:
    names = list(items)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def rows_named(numbers: Iterable[int]) -> str:
    """Such as "rows 3, 42 to 135"."""
    ordered = sorted(set(numbers))
    spans: list[str] = []
    for _, group in groupby(enumerate(ordered), lambda pair: pair[1] - pair[0]):
        first, *rest = (number for _, number in group)
        spans += [f"{first} to {rest[-1]}"] if len(rest) > 1 else map(str, [first, *rest])
    return f"{'row' if len(ordered) == 1 else 'rows'} {listed(spans)}"
