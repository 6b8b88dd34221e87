"""Finding predictions in an answer exactly as the benchmark's authors do."""

from functools import cache
from itertools import islice
from typing import Any

import re2

from openrca_inspect.cases.criteria import ELEMENTS
from openrca_inspect.scoring.answers import KEYS, Prediction

# Looking through all of Unicode would slow every command's start.
LAST_SPACE = 0x3000


def read_official(answer: str, limit: int) -> list[Prediction]:
    """The first `limit` predictions. Each search can cross the whole text, hence the limit."""
    # RE2 refuses lone surrogates.
    text = answer.encode(errors="replace").decode()
    return [
        {element: value for element, value in zip(ELEMENTS, span.groups(), strict=True) if value}
        for span in islice(_span_pattern().finditer(text), limit)
    ]


@cache
def _span_pattern() -> Any:
    # RE2 never backtracks, but its \s is ASCII only, and the rule is Python's white space.
    spaces = (code for code in range(LAST_SPACE + 1) if chr(code).isspace())
    gap = "[" + "".join(rf"\x{{{code:x}}}" for code in spaces) + "]*"
    fields = [f'(?:"{KEYS[element]}":{gap}"(.*?)")?' for element in ELEMENTS]
    return re2.compile(r"\{" + gap + f",?{gap}".join(fields) + gap + r"\}")
