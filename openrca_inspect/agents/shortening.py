"""Making a history shorter for the model. The record, which the log keeps, is never changed.

Inspect's own compaction counts tokens, which for most providers downloads a tokenizer, and it
ends the sample with an error when it cannot make enough room. This estimates sizes, and a
history that never fits stays a score.
"""

import math
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing

from inspect_ai.model import ChatMessage, ModelOutput
from inspect_ai.util import suspend_turn_limit

from openrca_inspect.agents.served.histories import estimated_tokens
from openrca_inspect.agents.served.model import overflowed

BRIEF_CHARACTERS = 1_000
# Room for the note, so that no text grows by being shortened, and none is shortened twice.
_NOTE_CHARACTERS = 70
# Of a history that was too long. The first also leaves room for the answer itself.
SHARES_TRIED = (0.75, 0.5, 0.25, 0.0)

Histories = AsyncGenerator[list[ChatMessage], None]
"""What to send, each shorter than the one before. The next is made only if it is needed."""


def shorten(text: str) -> str:
    """The start and end of a long text."""
    if len(text) <= BRIEF_CHARACTERS + _NOTE_CHARACTERS:
        return text
    tail = BRIEF_CHARACTERS // 4
    note = f"[{len(text) - BRIEF_CHARACTERS:,} characters are left out here to save room.]"
    return f"{text[: BRIEF_CHARACTERS - tail]}\n{note}\n{text[-tail:]}"


class Cuts:
    """Which messages of one record are sent in brief, and which are left out, by position."""

    def __init__(self) -> None:
        self.left_out = range(0)
        """Whole turns, since providers refuse a tool call without its result."""
        self._offered: dict[int, ChatMessage] = {}
        self._briefs: dict[int, ChatMessage] = {}

    def apply(self, record: Sequence[ChatMessage]) -> list[ChatMessage]:
        """What the model is sent."""
        return [
            self._briefs.get(position, message)
            for position, message in enumerate(record)
            if position not in self.left_out
        ]

    def offer_brief(self, position: int, brief: ChatMessage) -> None:
        """Let this message be shortened too. Otherwise only tool results are."""
        self._offered[position] = brief

    def shorten(self, record: Sequence[ChatMessage], positions: range) -> int:
        """Send these messages in brief from now on. Returns the tokens that this saves."""
        saved = 0
        for position in positions:
            if position in self._briefs or position in self.left_out:
                continue
            message = record[position]
            brief = self._offered.get(position, message)
            if message.role == "tool":
                brief = message.model_copy(update={"content": shorten(message.text)})
            saving = estimated_tokens([message]) - estimated_tokens([brief])
            if saving > 0:
                self._briefs[position] = brief
                saved += saving
        return saved


def turn_starts(record: Sequence[ChatMessage]) -> list[int]:
    """A turn is a reply of the model's, with all that follows it until the next."""
    return [position for position, message in enumerate(record) if message.role == "assistant"]


def cut_to(record: Sequence[ChatMessage], tokens: int) -> list[ChatMessage]:
    """Shorten tool results, and then drop turns, oldest first. The opening and last turn stay."""
    cuts = Cuts()
    excess = estimated_tokens(record) - tokens
    for position in range(len(record)):
        if excess > 0:
            excess -= cuts.shorten(record, range(position, position + 1))

    starts = turn_starts(record)
    for first_kept in starts[1:]:
        if estimated_tokens(cuts.apply(record)) <= tokens:
            break
        cuts.left_out = range(starts[0], first_kept)
    return cuts.apply(record)


def cut_to_each(record: Sequence[ChatMessage], sizes: list[int]) -> Iterator[list[ChatMessage]]:
    """Leaves out any history that is no shorter than the one before."""
    last_size = math.inf
    for size in sizes:
        history = cut_to(record, size)
        if estimated_tokens(history) < last_size:
            last_size = estimated_tokens(history)
            yield history


async def ask_until_it_fits(
    ask: Callable[[list[ChatMessage]], Awaitable[ModelOutput]], histories: Histories
) -> ModelOutput:
    """The reply to the first history that the server takes, or else its last refusal."""
    async with aclosing(histories):
        output = await ask(await anext(histories))
        # Inspect counts a refused request as a turn, so the tries after it are free.
        with suspend_turn_limit():
            while overflowed(output):
                shorter = await anext(histories, None)
                if shorter is None:
                    break
                output = await ask(shorter)
    return output
