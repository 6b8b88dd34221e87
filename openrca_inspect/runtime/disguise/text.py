"""Replacing names and dates in any text, a whole column at a time."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date
from itertools import groupby

import pyarrow as pa
import pyarrow.compute as pc

from openrca_inspect.runtime.disguise.contexts import CONTEXT_BYTES
from openrca_inspect.runtime.disguise.dates import ESCAPED_SPACE, Rule, date_rules

# No UTF-8 holds this byte, so it can part the cells of a column.
_BETWEEN_CELLS = b"\xff"
# A shorter word, such as "api", is a name only where it stands alone.
_SHORTEST_UNMISTAKABLE = 8
_REMEMBERED = 100_000
_SIGNS_OF_CONTEXT = (b" ", b"=", b":", b".", b"ns", b"us", b"ms")


class TextMask:
    """For the files of one day, near which it takes a bare number for a time."""

    def __init__(self, names: Mapping[str, str], weeks: int, day: date) -> None:
        self._rules = list(map(_CompiledRule, [*date_rules(day, weeks), _name_rule(names)]))

    def text(self, text: str) -> str:
        return self._apply(text.encode()).decode()

    def column(self, cells: pa.Array) -> pa.Array:
        as_one_list = pa.ListArray.from_arrays([0, len(cells)], cells.cast(pa.binary()))
        joined = pc.binary_join(as_one_list, _BETWEEN_CELLS)[0].as_py()
        if (masked := self._apply(joined)) is joined:
            return cells
        return pc.split_pattern(pa.array([masked]), _BETWEEN_CELLS).values.view(pa.string())

    def _apply(self, text: bytes) -> bytes:
        for rule in self._rules:
            text = rule.apply(text)
        return text


class _CompiledRule(dict[bytes, bytes]):
    """It remembers its replacements, so that most matches cost no call of Python."""

    def __init__(self, rule: Rule) -> None:
        self._gate = rule.gate.encode()
        self._pattern = re.compile(f"({rule.pattern})".encode(), re.DOTALL)
        self._replace = rule.replace
        self._applies = rule.applies

    def __missing__(self, found: bytes) -> bytes:
        if len(self) > _REMEMBERED:
            self.clear()
        self[found] = replacement = self._replace(found.decode()).encode()
        return replacement

    def apply(self, text: bytes) -> bytes:
        if not pc.match_substring_regex(pa.array([text]), self._gate)[0].as_py():
            return text
        parts = self._pattern.split(text)
        # A column of ids has millions of matches, and no words around them.
        if self._applies and any(sign in text for sign in _SIGNS_OF_CONTEXT):
            parts[1::2] = list(self._in_context(parts, self._applies))
        else:
            parts[1::2] = map(self.__getitem__, parts[1::2])
        return b"".join(parts)

    def _in_context(
        self, parts: list[bytes], applies: Callable[[str, str], bool]
    ) -> Iterator[bytes]:
        """What stands in for each match. `parts` has the matches at its odd places."""
        for at in range(1, len(parts), 2):
            before = parts[at - 1][-CONTEXT_BYTES:].rpartition(_BETWEEN_CELLS)[2]
            after = parts[at + 1][:CONTEXT_BYTES].partition(_BETWEEN_CELLS)[0]
            is_time = applies(before.decode(errors="ignore"), after.decode(errors="ignore"))
            yield self[parts[at]] if is_time else parts[at]


def _name_rule(names: Mapping[str, str]) -> Rule:
    folded = {_fold(old): new for old, new in names.items()}

    def replace(found: str) -> str:
        if found in names:
            return names[found]
        new = folded[_fold(found)]
        return new.upper() if found.isupper() else new.lower() if found.islower() else new.title()

    # With each first letter as a literal, the scan skips all other characters at once.
    starts = [
        re.escape(spelt) + _tree(list(group), 1, _ending)
        for first, members in groupby(sorted(folded), key=lambda name: name[0])
        for group in [list(members)]
        for spelt in dict.fromkeys([first, first.upper() if first.isascii() else first])
    ]
    return Rule(f"(?i){_tree(sorted(folded), 0, lambda _: '')}", "|".join(starts), replace)


def _fold(name: str) -> str:
    return name.encode().lower().decode()


def _tree(names: list[str], start: int, ending: Callable[[str], str]) -> str:
    """A pattern for the sorted names from that place on, which prefers the longest."""
    shared = os.path.commonprefix(names)  # noqa: RUF071
    longer = (name for name in names if name != shared)
    branches = [
        _tree(list(group), len(shared), ending)
        for _, group in groupby(longer, key=lambda name: name[len(shared)])
    ]
    if names[0] == shared:
        branches.append(ending(shared))
    return f"(?i:{_escaped(shared[start:])})(?:{'|'.join(branches)})"


def _escaped(characters: Iterable[str]) -> str:
    return "".join(
        f"\\x{ord(one):02x}" if one.isascii() and not one.isalnum() else one for one in characters
    )


def _ending(name: str) -> str:
    """What must not be next to the name."""
    before = "0-9" if name[0].isdecimal() else ""
    after = "0-9" if name[-1].isdecimal() else ""
    if re.fullmatch("[0-9a-f]+", name):
        before = after = "0-9A-Za-z"
    elif name.isalpha() and len(name) < _SHORTEST_UNMISTAKABLE:
        before, after = "A-Za-z", "a-z"
    itself = f".{{{len(name.encode())}}}"
    behind = f"(?:(?<![{before}]{itself})|(?<={ESCAPED_SPACE}{itself}))" if before else ""
    return behind + (f"(?![{after}])" if after else "")
