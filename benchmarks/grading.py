"""Times `grade`, both ways, on answers built to be slow, at 200 kB and at ten times that."""

import time

from openrca_inspect import grade
from openrca_inspect.cases.criteria import WORDING

POINTS = "".join(
    f"The {number}-th {WORDING[element]} {label}\n"
    for number in (1, 2)
    for element, label in (("time", "2024-05-06 09:10:00"), ("component", "a"), ("reason", "b"))
)
TIME = '"root cause occurrence datetime": "'
# What comes first, what is repeated, and what comes last.
ANSWERS = {
    "prose": ("", "The disk filled up. ", ""),
    "line feeds in an object": ("{", "\n", ""),
    "wide spaces in an object": ("{", "\u2003", ""),
    "opening braces": ("", '{"', ""),
    "opening brackets": ("", "[{", ""),
    "empty objects": ("", "{}", ""),
    "unclosed values": ("", "{" + TIME, ""),
    "one long value": ("{" + TIME, "1", '"}'),
    "quotes in a value": ("{" + TIME, '", ', '"}'),
    "escaped quotes": ('{"', '\\"', ""),
    "curly quotes": ("{", "“", ""),
    "open comments": ('{"a": ', "/* ", ""),
    "spaces after a key": ('{"reason":', " ", "{"),
    "unclosed lists": ("{", '"reason": ["a" ', ""),
    "repeated keys": ("{", "time: 1, time: 2, ", "}"),
    "many answers": ("", '{"reason": "a"} {"reason": "b"} ', ""),
    "tiny answers": ("", "{time:1}{time:2}", ""),
    "key-like lines": ("", "root cause reason", ""),
    "bullets": ("", "root cause reason: a\n", ""),
}


def seconds(parts: tuple[str, str, str], size: int) -> float:
    head, middle, tail = parts
    answer = head + middle * (size // len(middle.encode())) + tail
    start = time.perf_counter()
    grade(answer, POINTS)
    grade(answer, POINTS, tolerant=True)
    return time.perf_counter() - start


def main() -> None:
    print(f"{'answer':26}{'200 kB':>9}{'2 MB':>9}{'ratio':>7}")
    grade("", POINTS)
    for name, parts in ANSWERS.items():
        small, large = seconds(parts, 200_000), seconds(parts, 2_000_000)
        print(f"{name:26}{small:8.3f}s{large:8.3f}s{large / small:7.1f}")


if __name__ == "__main__":
    main()
