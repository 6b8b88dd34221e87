"""The unit that a series' name states, and numbers as a reader would write them in it."""

import re
from dataclasses import dataclass

import numpy as np

# Symbols with their sizes, the smallest first.
_TIMES = ((" ns", 1e-9), (" µs", 1e-6), (" ms", 1e-3), (" s", 1))
_BYTES = ((" B", 1), (" kB", 1e3), (" MB", 1e6), (" GB", 1e9), (" TB", 1e12))
_PLAIN = (("", 1),)
_PERCENT = (("%", 1),)
# The first match counts: a pattern, the symbols, and the size of the series' own unit.
_STATED = (
    (r"^share of |[:_]error_share$", _PERCENT, 100),
    (r" for each |_(count|bucket|created|info)$|(start_time|timestamp)_seconds$", _PLAIN, 1),
    (r"\(%\)$|[_. ](percent|percentage|pct)$", _PERCENT, 1),
    (r"\(ms\)$|[_.](ms|millis|milliseconds)$", _TIMES, 1e-3),
    (r"[_.]microseconds$", _TIMES, 1e-6),
    (r"\(s\)$|[_.]seconds$", _TIMES, 1),
    (r"(?<![KMGkmg])(?<![KMG]i)Bytes$|[_.]bytes$", _BYTES, 1),
)
_BY_THE_MINUTE = " (rise a minute)"


@dataclass(frozen=True)
class Unit:
    symbol: str
    """What follows a number, with its space if it has one."""
    factor: float = 1
    """Turns a value of the series into one of this unit."""

    def written(self, value: float, change: float) -> str:
        """With enough digits to show a change of this size."""
        return _number(value * self.factor, change * self.factor) + self.symbol


def unit_of(name: str, size: float) -> Unit:
    """For values of about this size. A name that states no unit gets none."""
    bare = re.sub(r"\{.*\}", "", name)
    if bare.endswith((":rate", _BY_THE_MINUTE)):
        period = "/s" if bare.endswith(":rate") else "/min"
        # The rate of a histogram of bytes counts requests. Only a counter's is of bytes.
        if re.search(r"_bytes_total\b", bare):
            unit = _fitting(_BYTES, 1, size)
            return Unit(unit.symbol + period, unit.factor)
        return Unit(period)
    bare = re.sub(r":(mean|p\d+)$", "", bare)
    for pattern, symbols, own in _STATED:
        if re.search(pattern, bare):
            return _fitting(symbols, own, size)
    return Unit("")


def _fitting(symbols: tuple[tuple[str, float], ...], own: float, size: float) -> Unit:
    """The largest unit of which the size is at least one."""
    smaller = [unit for unit in symbols if unit[1] <= abs(size) * own]
    symbol, scale = smaller[-1] if smaller else symbols[0]
    return Unit(symbol, own / scale)


def _number(value: float, change: float) -> str:
    change = abs(change) or abs(value) or 1
    digits = 3 + max(0, int(np.log10(max(abs(value / change), 1))) - 1)
    rounded = round(value, max(0, 4 - int(np.log10(change))))
    return f"{rounded:,.0f}" if 999.5 <= abs(value) < 1e15 else f"{rounded + 0:.{digits}g}"
