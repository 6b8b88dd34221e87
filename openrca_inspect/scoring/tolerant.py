"""Reading the last answer in a reply as a person would."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from openrca_inspect.runtime.times import UnknownZone, read_times
from openrca_inspect.scoring.answers import Prediction
from openrca_inspect.scoring.loose_json import Block, find_blocks, find_lines

_DECORATION = " \t\r\n*`_[]<>\"'."
_FENCE = re.compile(r"```(?:json\w?)?", re.IGNORECASE)
# These words also name metrics, states and events, so each counts only as a remark on the answer.
_REVISION = re.compile(
    r"(?:^|[.!?:,—…(]|\s-\s|\b(?:but|oh|hmm|no)\b)[\s*_>#]{0,9}+"
    r"(?:(?:wait|correction|corrected|revised|updated|final|instead)"
    r"[*_]{0,3}+[ \t]?(?:[,:.!—…]|-\s|no\b|\s{0,9}+\Z)|actually\b(?![^\n]{0,40}\b"
    r"(?:also|another|second|too)\b))"
    r"|\b(?:final|corrected|revised|updated)[ ](?:json|answer|prediction|response|version)s?\b"
    r"|\b(?:let me|I(?:'ll| will| should| must| need to))[ ](?:correct|revise|retract)\b"
    r"|\b(?:scratch|ignore|disregard)[ ](?:that|the above)\b|\binstead\W{0,9}\Z",
    re.IGNORECASE | re.MULTILINE,
)
_ALTERNATIVE = re.compile(
    r"\W*(?:and\W*)?$|\W*or\b|.*\b(?:alternative(?:ly)?|otherwise|if not|or|also possible)\W*$"
    r"|\W*(?:alternatively|another|other possib)",
    re.IGNORECASE | re.DOTALL,
)
_NUMBER = re.compile(
    r"""(?:["'“#]|^\W*|(?:failure|fault|incident|cause|candidate|option|prediction)[ _]?)"""
    r"(\d\d?)\W*\Z",
    re.IGNORECASE | re.MULTILINE,
)
_LOOK_BACK = 60


def read_tolerant(answer: str, failures: int) -> list[Prediction]:
    """The predictions of the last answer given, however many that is."""
    blocks = find_blocks(answer)
    # A stray {"time": ...} in later prose or code does not displace a properly keyed answer.
    blocks = [block for block in blocks if block.entries[0].full] or blocks
    if not blocks:
        return list({tuple(said.items()): said for said in find_lines(answer)}.values())
    first = len(blocks) - 1
    while first > 0 and _continues(answer, blocks[first - 1], blocks[first], failures):
        first -= 1
    return [entry.prediction for block in blocks[first:] for entry in block.entries]


def _continues(text: str, earlier: Block, later: Block, failures: int) -> bool:
    """Whether two blocks are parts of one answer, rather than a draft and what replaced it."""
    before = [entry.prediction for entry in earlier.entries]
    if before == [entry.prediction for entry in later.entries]:
        return False
    between = _FENCE.sub(" ", text[earlier.end : later.start])
    number = _number(text, earlier.end, later)
    if number > 1:
        return True
    if _REVISION.search(between):
        return False
    if len(earlier.entries) < failures and len(later.entries) < failures:
        return True
    # An answer that starts again from "1", with nothing said in between, is a new answer.
    is_restart = number == 1 and not re.search(r"\w", between)
    return not is_restart and len(between) <= _LOOK_BACK and bool(_ALTERNATIVE.match(between))


def _number(text: str, floor: int, block: Block) -> int:
    """The number that the block's first prediction goes by, as in `"2":` or `Failure 2:`."""
    numbers = [
        int(found[1])
        for end in (block.start, block.entries[0].start)
        if (found := _NUMBER.search(_FENCE.sub(" ", text[max(floor, end - _LOOK_BACK) : end])))
    ]
    return max(numbers, default=0)


def plain_name(value: str) -> str:
    """A component or reason without letter case, Markdown, brackets or extra spaces."""
    return " ".join(value.strip(_DECORATION).casefold().split())


def local_times(value: str, zone: ZoneInfo) -> list[datetime]:
    """What the clock in `zone` showed at the instant that the value names."""
    try:
        instants = read_times(value.strip(_DECORATION), zone)
    except UnknownZone:
        return []
    return [instant.replace(tzinfo=None) for instant in instants]
