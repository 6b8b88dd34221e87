"""A model's opinion of an incident: reading its reply, and checking the evidence that it cites."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from openrca_inspect.evidence.diagnosis import Diagnosis
from openrca_inspect.evidence.lookups import all_components
from openrca_inspect.evidence.plain_text import clipped, one_line

# A shorter piece, such as a name or "0 failed", is in too many lines to point to one.
_SHORTEST_QUOTE = 16
# A model that is stuck repeats itself until its tokens run out.
_MOST_ITEMS = 10
_ITEM_ROOM = 1_000
_CONCLUSION_ROOM = 3_000
# Models like to dress a heading in Markdown, as `## Evidence` or `1. **Evidence:**`.
_HEADING = re.compile(
    r"[\s#*_\d.-]*+(?:root |what to )?(cause|conclusion|evidence|check next)[\s*_]*+(?::[*_]*+|$)",
    re.IGNORECASE,
)
_BULLET = re.compile(r"\A(?:(?:[-*•>]|\d+[.)]) )+")
_QUOTED = re.compile(r'`([^`]+)`|["“](.+)["”]')
_FRAME = " \"'`*“”."


class Source(NamedTuple):
    """Text that the model was given, and where it came from, such as `show_logs(cart)`."""

    name: str
    text: str


@dataclass(frozen=True)
class Citation:
    quote: str
    """In the model's words."""
    line: str | None = None
    """The whole line that it quotes, or None if the model was given no such line."""
    source: str | None = None


@dataclass(frozen=True)
class Opinion:
    name: str
    """The model's."""
    error: str | None = None
    """Why the model gave none. The other fields are then empty."""
    component: str | None = None
    """The cause that it names, if the system has a component of that name."""
    engine_rank: int | None = None
    """That component's place among the engine's suspects, from 1."""
    conclusion: str = ""
    evidence: tuple[Citation, ...] = ()
    check_next: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """Ours, on what went amiss while it worked."""
    look_ups: int = 0
    tokens: int = 0


def read_opinion(
    model: str, reply: str, sources: Sequence[Source], diagnosis: Diagnosis
) -> Opinion:
    """A reply that ignores the form is all conclusion."""
    sections = _sections(reply)
    cause = " ".join(sections["cause"])
    component = _component_named(cause, all_components(diagnosis))
    ranked = [suspect.component for suspect in diagnosis.suspects]
    conclusion = sections["conclusion"]
    if _folded(cause) != _folded(component or ""):
        # It says "unknown", more than a name, or something else, such as a provider's network.
        conclusion = [f"Cause: {cause.rstrip('.')}.", *conclusion]
    return Opinion(
        model,
        component=component,
        engine_rank=ranked.index(component) + 1 if component in ranked else None,
        conclusion=clipped(" ".join(conclusion), _CONCLUSION_ROOM),
        evidence=tuple(_check(quote, sources) for quote in _items(sections["evidence"])),
        check_next=tuple(_items(sections["check next"])),
    )


def _sections(reply: str) -> dict[str, list[str]]:
    sections: dict[str, list[str]] = {
        "cause": [],
        "conclusion": [],
        "evidence": [],
        "check next": [],
    }
    current = "conclusion"
    for line in reply.splitlines():
        text = line
        heading = _HEADING.match(line)
        if heading:
            # A draft before the answer gives way to it.
            current = heading[1].lower()
            sections[current] = []
            text = line[heading.end() :]
        text = one_line(text)
        if not text or re.fullmatch(r"```\w*|---+", text):
            continue
        sections[current].append(text)
        if current == "cause":
            current = "conclusion"
    return sections


def _items(lines: list[str]) -> list[str]:
    items = (clipped(_BULLET.sub("", line), _ITEM_ROOM) for line in lines)
    return list(dict.fromkeys(items))[:_MOST_ITEMS]


def _component_named(cause: str, components: Collection[str]) -> str | None:
    """Only a name, perhaps with its level. In a sentence, it could be the one that is cleared."""
    if cause in components:
        return cause
    names = {_folded(name): name for name in components}
    return names.get(_folded(cause)) or names.get(_folded(cause.partition(" (")[0]))


def _check(quote: str, sources: Sequence[Source]) -> Citation:
    """The quote may be part of a line, or have a remark around it. Only the line is vouched for."""
    lines = [
        (line.removeprefix("- "), source.name)
        for source in sources
        for line in source.text.splitlines()
    ]
    pieces = [quote, *("".join(groups) for groups in _QUOTED.findall(quote))]
    for piece in pieces:
        for line, source in lines:
            if _holds(line, piece):
                return Citation(quote, line, source)
    for line, source in lines:
        if _holds(quote, line):
            return Citation(quote, line, source)
    return Citation(quote)


def _holds(text: str, piece: str) -> bool:
    text = _folded(text)
    piece = _folded(piece)
    if len(piece) < _SHORTEST_QUOTE:
        return bool(piece) and piece == text
    # "rises to 9" is no piece of "rises to 95" or of "rises to 9.5".
    return bool(re.search(rf"(?<!\d)(?<!\d\.){re.escape(piece)}(?![.,]?\d)", text))


def _folded(text: str) -> str:
    return one_line(text).casefold().strip(_FRAME)
