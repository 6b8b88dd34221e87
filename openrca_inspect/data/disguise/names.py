"""A fresh name of the same kind for each component."""

import random
import re
from collections import defaultdict
from itertools import count

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.systems.description import Description

# These say what a component is, and not which one it is.
_KINDS = (
    "service|svc|server|gateway|proxy|api|worker|queue|cache|database|db|node|host|pod|container"
    "|docker|redis|mysql|mongodb|mongo|postgresql|postgres|kafka|rabbitmq|nginx|tomcat|apache"
)
_WORD = re.compile(rf"([^\W\d_]*?)({_KINDS})?(?![^\W\d_])", re.IGNORECASE)
_PIECE = re.compile(r"[^\W\d_]+|\d+|.")
_NUMBERED = re.compile(r"(.*?)([0-9]+)")
# Kubernetes ends a pod's name with a hash or two, from an alphabet that spells no word.
_HASH = "-[bcdfghjklmnpqrstvwxz2456789]"
_GENERATED_POD = re.compile(f"(.{{2,}}?)(?:{_HASH}{{6,10}})?{_HASH}{{5}}")
_TRIES_PER_WIDTH = 50


def fresh_names(description: Description, chance: random.Random) -> dict[str, str]:
    """By old name, for the candidates and for the services that their names hold.

    Tomcat01 keeps its kind and gets another number. The word in cartservice gives way to an
    invented one. Its pods follow it, and trade their numbers.
    """
    names = set(description.component_names)
    if short := sorted(name for name in names if len(name) < 2 or name.isdecimal()):
        raise OpenRCAError(
            f"The component {short[0]!r} cannot be told from other text, so it cannot be "
            "disguised. Give it a longer name with a letter, or leave out disguise."
        )
    names |= {name for name in description.service_names if len(name) > 1 and _has_own_word(name)}
    names |= {match[1] for name in names if (match := _GENERATED_POD.fullmatch(name))}
    names |= {name for name in description.runs_on.values() if len(name) > 1}
    return _Renamer(names, chance).rename()


def _has_own_word(name: str) -> bool:
    return any(match[1] for match in _WORD.finditer(name))


class _Renamer:
    def __init__(self, names: set[str], chance: random.Random) -> None:
        self._old = sorted(names, key=lambda name: (len(name), name))
        self._folded = {name.casefold() for name in names}
        self._taken = set(self._folded)
        self._chance = chance
        self._new: dict[str, str] = {}
        self._words: dict[str, str] = {}

    def rename(self) -> dict[str, str]:
        replicas = defaultdict(list)
        for name in self._old:
            numbered = _NUMBERED.fullmatch(name)
            if followed := self._following(name):
                new = followed
                if numbered and followed.endswith(numbered[2]):
                    replicas[numbered[1]].append(name)
            elif numbered:
                new = self._renumbered(numbered[1], len(numbered[2]))
            elif _has_own_word(name):
                new = _WORD.sub(lambda match: self._word(match[1]) + (match[2] or ""), name)
            else:
                new = self._renumbered(f"{name}-", 2)
            self._new[name] = new
            self._taken.add(new.casefold())
        for group in replicas.values():
            traded = self._chance.sample([self._new[name] for name in group], len(group))
            self._new |= dict(zip(group, traded, strict=True))
        return self._new

    def _following(self, name: str) -> str | None:
        """The name with the longest renamed one within it replaced, if it holds one."""
        edges = [0, *(piece.end() for piece in _PIECE.finditer(name))]
        held = [(start, end) for start in edges for end in edges if name[start:end] in self._new]
        if not held:
            return None
        start, end = max(held, key=lambda span: span[1] - span[0])
        return f"{name[:start]}{self._new[name[start:end]]}{name[end:]}"

    def _renumbered(self, stem: str, digits: int) -> str:
        for tried in count():
            width = max(digits, 2) + tried // _TRIES_PER_WIDTH
            name = f"{stem}{self._chance.randrange(10**width):0{width}}"
            folded = name.casefold()
            # node-17 would still read as node-1. With node-0 to node-9 there is no way round that.
            starts = {folded[:end] for end in range(len(stem) + 1, len(folded))}
            is_distinct = not starts & self._folded or tried > 2 * _TRIES_PER_WIDTH
            if folded not in self._taken and is_distinct:
                break
        return name

    def _word(self, old: str) -> str:
        while old and old not in self._words:
            letters = ("bdfgklmnprstvz", "aeiou") * 2 + ("klmnrx",)
            word = "".join(map(self._chance.choice, letters))
            if word not in self._taken:
                self._taken.add(word)
                self._words[old] = word.title() if old[0].isupper() else word
        return self._words.get(old, "")
