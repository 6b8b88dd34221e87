"""The telemetry's names, lines and numbers as short text that a terminal or a model can take."""

import json
from collections.abc import Sequence


def printable(text: str) -> str:
    """With spaces for line breaks, escape codes and the marks that reorder text."""
    return "".join(char if char.isprintable() else " " for char in text)


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def size(text: str) -> int:
    """Its length as JSON. That is at least its bytes, and a token holds at least one byte."""
    return len(json.dumps(text))


def clipped(text: str, room: int) -> str:
    """One line of at most this size. The middle goes, since a finding ends in its figures."""
    line = shown = one_line(text)
    kept = min(len(line), room)
    while size(shown) > room and kept:
        kept -= max(1, (size(shown) - room) // 12)
        shown = f"{line[: kept * 3 // 5]}...{line[len(line) - kept * 2 // 5 :]}"
    return shown


def fitted(lines: Sequence[str], room: int) -> str:
    """As many of the first lines as fit, and a count of the rest."""
    shown: list[str] = []
    left = room - size(f"[{len(lines)} more lines are left out.]")
    for line in lines:
        short = clipped(line, room // 3)
        if (left := left - size(short)) < 0:
            return "\n".join([*shown, f"[{len(lines) - len(shown)} more lines are left out.]"])
        shown.append(short)
    return "\n".join(shown)


def figure(value: float, spread: float = 0) -> str:
    """In three digits, or as many as tell apart values that lie within `spread`."""
    if 999.5 <= abs(value) < 1e15:
        return f"{value:.0f}"
    more = next((extra for extra in range(9) if abs(value) <= 10 * spread * 10**extra), 0)
    return f"{value:.{3 + more}g}" if value else "0"


def chance(confidence: float) -> str:
    """An estimate is never certain, so it is not rounded to 0% or 100%."""
    if confidence < 0.01:
        return "under 1%"
    return "over 99%" if confidence > 0.99 else f"{confidence:.0%}"
