"""Keeping the analyst's context within bounds, by replacing old turns with the model's notes.

Inspect's own compaction counts tokens, which for most providers downloads a tokenizer, and it
ends the sample with an error when it cannot make enough room. This uses the counts that
providers report, and an overflow stays a score.
"""

from collections.abc import Awaitable, Callable, Sequence

from inspect_ai.log import transcript
from inspect_ai.model import (
    ChatMessage,
    ChatMessageUser,
    ModelOutput,
    get_model,
    get_model_info,
)
from inspect_ai.tool import Tool
from inspect_ai.util import span, suspend_turn_limit

from openrca_inspect.agents.conversation import shorten
from openrca_inspect.agents.prompting import read_prompt
from openrca_inspect.agents.served.histories import estimated_tokens, reported_tokens
from openrca_inspect.agents.served.model import ServedModel, overflowed
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.switches import yes_or_no

DEFAULT_SHARE = 0.8
# Below this, the prompt and one long result would fill the context on every turn.
MIN_TOKENS = 8_000
_UNKNOWN_WINDOW = 128_000


def read_threshold(given: object) -> float | None:
    """The `compaction` argument as a share of the context window, a number of tokens or off."""
    text = str(given).strip().casefold()
    if yes_or_no(text) is False or text == "none":
        return None
    try:
        number = DEFAULT_SHARE if yes_or_no(text) else float(text)
    except ValueError:
        number = 0
    if not (0 < number < 1 or MIN_TOKENS <= number < float("inf")):
        raise OpenRCAError(
            "compaction must be true, false, a share of the context window such as 0.5, or a "
            f"number of tokens from {MIN_TOKENS} up, in digits only, not {given!r}."
        )
    return number


def context_window() -> int:
    """The tokens of input that the eval's model takes."""
    info = get_model_info(get_model())
    return (info and info.input_tokens) or _UNKNOWN_WINDOW


class Compactor:
    """Generates from one sample's conversation, which it only reads: the log keeps all of it."""

    def __init__(
        self, model: ServedModel, threshold: float, opening: Sequence[ChatMessage]
    ) -> None:
        """`opening`, the system prompt and the question, is always kept."""
        self._model = model
        self._threshold = threshold
        self._opening = list(opening)
        self._notes = ""
        self._kept_from = len(opening)
        self._shortened: dict[int, ChatMessage] = {}
        self._counted_tokens = self._counted_until = 0

    async def reply(self, messages: list[ChatMessage], tools: list[Tool]) -> ModelOutput:
        return await self._within_bounds(self._model.reply, messages, tools)

    async def reply_in_words(self, messages: list[ChatMessage], tools: list[Tool]) -> ModelOutput:
        return await self._within_bounds(self._model.reply_in_words, messages, tools)

    async def _within_bounds(
        self,
        ask: Callable[[list[ChatMessage], list[Tool]], Awaitable[ModelOutput]],
        messages: list[ChatMessage],
        tools: list[Tool],
    ) -> ModelOutput:
        if self._size(messages) > self._limit():
            await self._fold(messages, tools)
        output = await ask(self.view(messages), tools)
        # The call that overflowed was this turn, so the tries after it are free.
        with suspend_turn_limit():
            if overflowed(output) and await self._fold(messages, tools):
                output = await ask(self.view(messages), tools)
            if overflowed(output) and self._shorten_results(messages):
                output = await ask(self.view(messages), tools)
        self._counted_tokens, self._counted_until = reported_tokens(output), len(messages)
        return output

    def _limit(self) -> float:
        if self._threshold > 1:
            return self._threshold
        return max(MIN_TOKENS, self._threshold * context_window())

    def _size(self, messages: list[ChatMessage]) -> int:
        """Some servers report no usage, so the estimate of the whole is a floor."""
        counted = self._counted_tokens and self._counted_tokens + estimated_tokens(
            messages[self._counted_until :]
        )
        return max(counted, estimated_tokens(self.view(messages)))

    def view(self, messages: list[ChatMessage]) -> list[ChatMessage]:
        """What the model is sent of the conversation."""
        opening = list(self._opening)
        if self._notes:
            notes = f"# Your notes on the turns that were removed to save room\n\n{self._notes}"
            if opening[-1].role == "user":
                # Some chat templates refuse two user turns in a row.
                notes = f"{opening.pop().text}\n\n{notes}"
            opening.append(ChatMessageUser(content=notes))
        kept = range(self._kept_from, len(messages))
        return [*opening, *(self._shortened.get(at, messages[at]) for at in kept)]

    async def _fold(self, messages: list[ChatMessage], tools: list[Tool]) -> bool:
        """Replace all turns but the latest with notes, and say whether there were any."""
        latest = max(
            (at for at, message in enumerate(messages) if message.role == "assistant"), default=0
        )
        if latest <= self._kept_from:
            return False
        before, earlier = self._size(messages), messages[:latest]
        async with span("compaction", type="analyst"):
            notes = await self._write_notes(earlier, tools)
            self._notes = notes or self._notes or "(You wrote none. Your variables are kept.)"
            self._kept_from, self._counted_tokens = latest, 0
            transcript().info(
                f"The context went from about {before:,} tokens to about {self._size(messages):,}."
                + ("" if notes else " The model wrote no notes, so the turns were just dropped."),
                source="openrca",
            )
        return True

    async def _write_notes(self, earlier: list[ChatMessage], tools: list[Tool]) -> str:
        """`earlier` has fitted once already, so it overflows only when it was near the brim."""
        request = ChatMessageUser(content=read_prompt("compaction"))
        with suspend_turn_limit():
            output = await self._model.reply_in_words([*self.view(earlier), request], tools)
            if overflowed(output) and self._shorten_results(earlier):
                output = await self._model.reply_in_words([*self.view(earlier), request], tools)
        if output.stop_reason in {"model_length", "content_filter"}:
            return ""
        return output.completion.strip()

    def _shorten_results(self, messages: list[ChatMessage]) -> bool:
        """Cut the tool results in view to short text, and say whether any was cut."""
        cut = {
            at: message.model_copy(update={"content": shorten(message.text)})
            for at, message in enumerate(messages)
            if at >= self._kept_from and at not in self._shortened and message.role == "tool"
            if shorten(message.text) != message.content
        }
        self._shortened |= cut
        return bool(cut)
