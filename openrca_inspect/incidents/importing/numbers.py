"""A file's numbers as Grafana and spreadsheets format them: with units, groups and commas."""

import math
import re
from collections.abc import Iterable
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
    | {"month": 2629800, "year": 31536000}
)
_LARGE = {"Mil": 1e6, "Bil": 1e9, "Tri": 1e12, "Quadr": 1e15, "Quint": 1e18}
_TRUTHS = {"true": 1.0, "false": 0.0}
_POWERS = dict(zip("nµμmkKMGTPE", (-3, -2, -2, -1, 1, 1, 2, 3, 4, 5, 6), strict=True))
# Grafana chooses a prefix for each value, so a column can hold both 900 KiB and 1.1 MiB.
_PREFIXED = re.compile(r"([nµμmkKMGTPE])(i?)(.*)")
_TAKES_PREFIX = re.compile(r"(?:[Bb](?:ps|it)?|Hz|Wh?|[VAJp]|\s.+)?(?:/s)?")
_NUMBER = re.compile(
    r"(?P<sign>[-+\u2212(]?)[$€£]?\s*(?P<digits>\d+(?:[.,'\s]\d+)*\.?|[.,]\d+)(?P<power>[eE][+-]?\d+)?"
    r"\s*(?P<unit>(?:[^\W\d]|[%°€/])[^\d]{0,15})?\)?"
)
_CLOCK = re.compile(r"(?:(\d{1,6})\sd(?:ays?)?,?\s)?(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_GROUPED = {
    mark: re.compile(rf"[1-9]\d{{0,2}}(?:[{other}'\s]\d{{3}})+(?:[{mark}]\d*)?|\d*(?:[{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
GAPS = frozenset(
    ("", "-", "null", "nan", "none", "undefined", "n/a", "na", "#n/a", "no data", "∞", "-∞")
) | {sign + word for sign in ("", "+", "-") for word in ("inf", "infinity")}


def is_number(cell: str) -> bool:
    if cell.casefold() in _TRUTHS or _CLOCK.fullmatch(cell):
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
    return bool(((found := _NUMBER.fullmatch(cell)) and found["unit"]) or _CLOCK.fullmatch(cell))


def read_numbers(cells: pa.Array, mark: str) -> NDArray[np.float64]:
    """NaN for what is no number. Units of time become seconds, and prefixes are multiplied out."""
    if mark == ".":
        with suppress(pa.ArrowInvalid):
            filled = pc.if_else(pc.equal(cells, ""), None, cells)
            return np.asarray(filled.cast(pa.float64()).to_numpy(zero_copy_only=False))
    distinct = cells.dictionary_encode()
    amounts = [_amount(cell, mark) for cell in distinct.dictionary.to_pylist()]
    scales = _scales({unit for _, unit in amounts} - {""})
    # Rounded, since 120 * 0.001 is not quite 0.12.
    numbers = [float(f"{n * scales[unit]:.15g}") if unit else n for n, unit in amounts]
    return np.asarray(np.array(numbers)[distinct.indices.to_numpy()])


def _amount(cell: str, mark: str) -> tuple[float, str]:
    if clock := _CLOCK.fullmatch(cell):
        days, hours, minutes, seconds = map(float, clock.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds, "s"
    found = _NUMBER.fullmatch(cell)
    if not found or not _GROUPED[mark].fullmatch(found["digits"]):
        return _TRUTHS.get(cell.casefold(), math.nan), ""
    digits = re.sub(rf"[^\d{mark}]", "", found["digits"]).replace(mark, ".")
    sign = 1 if found["sign"] in "+" else -1
    return sign * float(digits + (found["power"] or "")), (found["unit"] or "").rstrip(")")


def _scales(units: set[str]) -> dict[str, float]:
    """What brings each of a column's units to the same one."""
    found = {unit: _scale(unit, units) for unit in sorted(units)}
    bases = {base: unit for unit, (_, base) in found.items()}
    if len(bases) > 1:
        first, second, *_ = bases.values()
        raise Unreadable(
            f"A series mixes the units {first!r} and {second!r}. Export plain numbers: in Grafana, "
            "turn off 'Formatted data'."
        )
    return {unit: scale for unit, (scale, _) in found.items()}


def _scale(unit: str, beside: set[str]) -> tuple[float, str]:
    """Its factor, and the unit that is left."""
    if seconds := _TIMES.get(unit) or _TIMES.get(unit.removesuffix("s")):
        return seconds, "s"
    if unit in _LARGE:
        return _LARGE[unit], ""
    if unit.startswith("B ") or (unit == "B" and beside & {"K", "M"}):
        # Billions, as in 1.5B req/s, and not bytes.
        return 1e9, unit[1:].strip()
    if prefixed := _PREFIXED.fullmatch(unit):
        prefix, is_binary, rest = prefixed.groups()
        # The first letter of an unknown unit is a prefix if the column also has it without.
        if _TAKES_PREFIX.fullmatch(rest) or any(rest in (u, u[1:]) for u in beside - {unit}):
            return (1024.0 if is_binary else 1000.0) ** _POWERS[prefix], rest.strip()
    return 1, unit
