"""A file's numbers as Grafana and spreadsheets format them: with units, groups and commas."""

import math
import re
from collections.abc import Collection, Iterable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from openrca_inspect.incidents.importing.options import Unreadable

SECONDS = {"ns": 1e-9, "us": 1e-6, "μs": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
_TIMES = (
    SECONDS
    | {"nanosecond": 1e-9, "microsecond": 1e-6, "millisecond": 1e-3, "sec": 1, "second": 1}
    | {"min": 60, "minute": 60, "h": 3600, "hour": 3600, "day": 86400, "week": 604800}
    | {"hr": 3600, "d": 86400, "w": 604800, "y": 31536000}
    | {"month": 2629800, "year": 31536000}
)
_LARGE = {"Mil": 1e6, "Bil": 1e9, "Tri": 1e12, "Quadr": 1e15, "Quint": 1e18}
_LARGE_MONEY = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}
_TRUTHS = {"true": 1.0, "false": 0.0}
_POWERS = dict(zip("nµμmkKMGTPE", (-3, -2, -2, -1, 1, 1, 2, 3, 4, 5, 6), strict=True))
# Grafana chooses a prefix for each value, so a column can hold both 900 KiB and 1.1 MiB.
_PREFIXED = re.compile(r"([nµμmkKMGTPE])(i?)(.*)")
# Any other unit may be a multiple of something, or the end of a number in another base.
_KNOWN = re.compile(
    r"|%|‰|°[CF]?|dBm?|Hz|Wh?|VA|[VAJ]|Ω|ppm|/s|(?:[bcefmopqrtw]|io)p[sm]|"
    r"(?:[Bbcp]|rd|wr|queries|processes|(?:bit|byte|core|cpu|req|request|op|msg|message|event|"
    r"error|packet|connection|conn|thread|item|job|task|row|record|file|user|session|pod|call|"
    r"read|write|count|percent)s?)(?:/(?:s|sec|m|min|h))?"
)
_CURRENCY = r"(?:R\$|[$¢-¥฿\u20a0-\u20c0]|CHF|PLN|USD|EUR|GBP|CFP|[mμ]?BTC|Rp|RM|kr|zł|czk|лв|đ)"
_MONEY = re.compile(rf"([kKMBT]?)\s*({_CURRENCY})")
_NUMBER = re.compile(
    rf"(?P<sign>[-+\u2212(]?)(?P<currency>{_CURRENCY}?)\s*(?P<minus>(?<![-+\u2212(])-)?"
    r"(?P<digits>\d+(?:[.,'\s]\d+)*\.?|[.,]\d+)(?P<power>[eE][+-]?\d+)?"
    r"\s*(?P<unit>[^\d\s.,:;()+-][^\d]{0,15})?\)?"
)
_CLOCK = re.compile(r"(-?)(?:(\d{1,6})\sd(?:ays?)?,?\s)?(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
# Grafana's 01h:02m:03s and 1 hour, 2 minutes, and Go's 1h2m3s.
_PART = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([a-zµμ]{1,12})")
_PARTS = re.compile(rf"-?{_PART.pattern}(?:(?:,? |:|){_PART.pattern}){{1,7}}")
_TIMES_IN_PARTS = _TIMES | {"m": 60}
_HEXADECIMAL = re.compile(r"[0-9A-F]{1,16}")
_MARKED_HEXADECIMAL = re.compile(r"-?0[xX][0-9a-fA-F]{1,16}")
_BEGINS_AS_NUMBER = re.compile(r"[-+<>~≈]?\s?\d")
_PLAIN_NUMBERS = "Export plain numbers: in Grafana, turn off 'Formatted data'."
_GROUPED = {
    mark: re.compile(rf"[1-9]\d{{0,2}}(?:[{other}'\s]\d{{3}})+(?:[{mark}]\d*)?|\d*(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
GAPS = frozenset(
    ("", "-", "null", "nan", "none", "undefined", "n/a", "na", "#n/a", "no data", "∞", "-∞")
) | {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")}


def is_number(cell: str) -> bool:
    if cell.casefold() in _TRUTHS or _MARKED_HEXADECIMAL.fullmatch(cell):
        return True
    if _seconds(cell) is not None:
        return True
    found = _NUMBER.fullmatch(cell)
    return bool(found and any(form.fullmatch(found["digits"]) for form in _GROUPED.values()))


def decimal_mark(cells: Iterable[str], separator: str) -> str:
    """Whichever of a point and a comma all of a file's numbers allow."""
    doubtful = None
    for found in filter(None, map(_NUMBER.fullmatch, cells)):
        marks = [mark for mark, form in _GROUPED.items() if form.fullmatch(found["digits"])]
        if len(marks) == 1:
            return marks[0]
        if marks and ("," in found["digits"] or (separator == ";" and "." in found["digits"])):
            doubtful = found[0]
    if doubtful:
        raise Unreadable(
            f"The number {doubtful!r} could have decimals or thousands. Say which mark is the "
            "decimal one with --decimal . or --decimal ,"
        )
    return "."


def has_unit(cell: str) -> bool:
    return bool(_unit_of(cell))


def has_known_unit(cell: str) -> bool:
    """Or none."""
    unit = _unit_of(cell)
    return _is_known(_scale(unit, {unit})[1])


def is_hexadecimal(cells: Collection[str]) -> bool:
    """Whether only that base explains a column. No program writes 100000 as 1E5."""
    odd = [cell for cell in cells if _HEXADECIMAL.fullmatch(cell) and not cell.isdigit()]
    if all(re.fullmatch(r"\d+B", cell) for cell in odd):
        # They are bytes, unless the others are bare.
        return bool(odd) and any(cell.isdigit() and cell != "0" for cell in cells)
    return any(cell[0].isdigit() for cell in cells)


def read_numbers(cells: pa.Array, mark: str) -> NDArray[np.float64]:
    """NaN for what is no number. Units of time become seconds, and prefixes are multiplied out."""
    if mark == "." and not pc.match_substring_regex(cells, r"^\d+E\d+$").true_count:
        with suppress(pa.ArrowInvalid):
            filled = pc.if_else(pc.equal(cells, ""), None, cells)
            return np.asarray(filled.cast(pa.float64()).to_numpy(zero_copy_only=False))
    distinct = cells.dictionary_encode()
    written = distinct.dictionary.to_pylist()
    if is_hexadecimal(written):
        odd = next(cell for cell in written if _HEXADECIMAL.fullmatch(cell) and not cell.isdigit())
        raise Unreadable(f"Values such as {odd!r} look hexadecimal. {_PLAIN_NUMBERS}")
    amounts = [_amount(cell, mark) for cell in written]
    scales = _scales({unit for amount, unit in amounts if unit or abs(amount) > 0})
    # Rounded, since 120 * 0.001 is not quite 0.12.
    numbers = [float(f"{n * scales[unit]:.15g}") if unit else n for n, unit in amounts]
    return np.asarray(np.array(numbers)[distinct.indices.to_numpy()])


def _unit_of(cell: str) -> str:
    if _seconds(cell) is not None:
        return "s"
    found = _NUMBER.fullmatch(cell)
    return (found["unit"] or "").rstrip(")") + found["currency"] if found else ""


def _seconds(cell: str) -> float | None:
    """Those of a duration in several parts."""
    sign = -1 if cell.startswith("-") else 1
    if clock := _CLOCK.fullmatch(cell):
        days, hours, minutes, seconds = map(float, clock.groups("0")[1:])
        return sign * (((days * 24 + hours) * 60 + minutes) * 60 + seconds)
    if not _PARTS.fullmatch(cell):
        return None
    total = 0.0
    for amount, unit in _PART.findall(cell):
        if not (factor := _TIMES_IN_PARTS.get(unit) or _TIMES.get(unit.removesuffix("s"))):
            return None
        total += float(amount) * factor
    return sign * total


def _amount(cell: str, mark: str) -> tuple[float, str]:
    if (seconds := _seconds(cell)) is not None:
        return seconds, "s"
    if _MARKED_HEXADECIMAL.fullmatch(cell):
        return int(cell, 16), ""
    found = _NUMBER.fullmatch(cell)
    if not found and _BEGINS_AS_NUMBER.match(cell):
        raise Unreadable(f"The value {cell[:60]!r} is in no known form. {_PLAIN_NUMBERS}")
    if not found or not _GROUPED[mark].fullmatch(found["digits"]):
        return _TRUTHS.get(cell.casefold(), math.nan), ""
    digits = re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(mark, ".")
    sign = 1 if found["sign"] in "+" and not found["minus"] else -1
    return sign * float(digits + (found["power"] or "")), _unit_of(cell)


def _scales(units: set[str]) -> dict[str, float]:
    """What brings each of a column's units to the same one. A bare number has the unit ''."""
    found = {unit: _scale(unit, units) for unit in sorted(units - {""})}
    bases = {base: unit for unit, (_, base) in found.items()}
    for base, unit in bases.items():
        if not _is_known(base):
            raise Unreadable(f"Some values have the unknown unit {unit!r}. {_PLAIN_NUMBERS}")
    if "s" in bases and "" in units:
        # Beside 5 ms, 7 may be either.
        bases.setdefault("", "")
    if len(bases) > 1:
        first, second, *_ = bases.values()
        raise Unreadable(f"A series mixes the units {first!r} and {second!r}. {_PLAIN_NUMBERS}")
    return {unit: scale for unit, (scale, _) in found.items()}


def _is_known(base: str) -> bool:
    return base == "s" or bool(_KNOWN.fullmatch(base) or _MONEY.fullmatch(base))


def _scale(unit: str, beside: set[str]) -> tuple[float, str]:
    """Its factor, and the unit that is left."""
    if seconds := _TIMES.get(unit) or _TIMES.get(unit.removesuffix("s")):
        return seconds, "s"
    if money := _MONEY.fullmatch(unit):
        return _LARGE_MONEY[money[1]], money[2]
    large, _, rest = unit.partition(" ")
    if large in _LARGE:
        return _LARGE[large], rest
    if unit.startswith("B ") or (unit == "B" and beside & {"K", "M"}):
        # Billions, as in 1.5B req/s, and not bytes.
        return 1e9, unit[1:].strip()
    if not _KNOWN.fullmatch(unit) and (prefixed := _PREFIXED.fullmatch(unit)):
        prefix, is_binary, rest = prefixed.groups()
        if _KNOWN.fullmatch(rest.strip()):
            return (1024.0 if is_binary else 1000.0) ** _POWERS[prefix], rest.strip()
    return 1, unit
