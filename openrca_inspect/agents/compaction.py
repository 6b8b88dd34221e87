"""Keeping the analyst's context within bounds, by replacing old turns with the model's notes.

It goes by the counts of tokens that providers report, so it needs no tokenizer.
"""

from collections.abc import Sequence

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

from openrca_inspect.agents.prompting import read_prompt
from openrca_inspect.agents.served.histories import estimated_tokens, reported_tokens
from openrca_inspect.agents.served.model import ServedModel
from openrca_inspect.agents.shortening import Cuts, Histories, ask_until_it_fits, turn_starts
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.switches import yes_or_no

DEFAULT_SHARE = 0.8
# Below this, the prompt and one long result would fill the context on every turn.
MIN_TOKENS = 8_000
_UNKNOWN_WINDOW = 128_000
_NO_NOTES = "(You wrote none. Your variables are kept.)"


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
        self._opening_length = len(opening)
        self._notes = ""
        self._cuts = Cuts()
        # The server's count of the latest request, and how long the record was then.
        self._reported_tokens = 0
        self._reported_length = 0

    async def reply(self, messages: list[ChatMessage], tools: list[Tool]) -> ModelOutput:
        await self.make_room(messages, tools)
        output = await ask_until_it_fits(
            lambda history: self._model.reply(history, tools), self._histories(messages, tools)
        )
        self._reported_tokens = reported_tokens(output)
        self._reported_length = len(messages)
        return output

    async def make_room(self, messages: list[ChatMessage], tools: list[Tool]) -> None:
        if self._size(messages) > self._limit():
            await self._replace_with_notes(messages, tools)

    def view(self, messages: list[ChatMessage]) -> list[ChatMessage]:
        """What the model is sent of the conversation."""
        history = self._cuts.apply(messages)
        opening = history[: self._opening_length]
        if self._notes:
            notes = f"# Your notes on the turns that were removed to save room\n\n{self._notes}"
            if opening[-1].role == "user":
                # Some chat templates refuse two user turns in a row.
                notes = f"{opening.pop().text}\n\n{notes}"
            opening.append(ChatMessageUser(content=notes))
        return opening + history[self._opening_length :]

    async def _histories(self, messages: list[ChatMessage], tools: list[Tool]) -> Histories:
        yield self.view(messages)
        if await self._replace_with_notes(messages, tools):
            yield self.view(messages)
        if self._shorten_results(messages):
            yield self.view(messages)

    def _limit(self) -> float:
        if self._threshold > 1:
            return self._threshold
        return max(MIN_TOKENS, self._threshold * context_window())

    def _size(self, messages: list[ChatMessage]) -> int:
        """Some servers report no usage, so the estimate of the whole is a floor."""
        estimate = estimated_tokens(self.view(messages))
        if not self._reported_tokens:
            return estimate
        added_since = estimated_tokens(messages[self._reported_length :])
        return max(estimate, self._reported_tokens + added_since)

    async def _replace_with_notes(self, messages: list[ChatMessage], tools: list[Tool]) -> bool:
        """Replace all turns but the latest, and say whether there were any."""
        latest_turn = max(turn_starts(messages), default=0)
        first_kept = max(self._opening_length, self._cuts.left_out.stop)
        if latest_turn <= first_kept:
            return False
        before = self._size(messages)
        async with span("compaction", type="analyst"):
            notes = await self._write_notes(messages[:latest_turn], tools)
            self._notes = notes or self._notes or _NO_NOTES
            self._cuts.left_out = range(self._opening_length, latest_turn)
            self._reported_tokens = 0
            after = self._size(messages)
            report = f"The context went from about {before:,} tokens to about {after:,}."
            if not notes:
                report += " The model wrote no notes, so the turns were just dropped."
            transcript().info(report, source="openrca")
        return True

    async def _write_notes(self, earlier: list[ChatMessage], tools: list[Tool]) -> str:
        """`earlier` has fitted once already, so it overflows only when it was near the brim."""
        request = ChatMessageUser(content=read_prompt("compaction"))

        async def histories() -> Histories:
            yield [*self.view(earlier), request]
            if self._shorten_results(earlier):
                yield [*self.view(earlier), request]

        with suspend_turn_limit():
            output = await ask_until_it_fits(
                lambda history: self._model.reply_in_words(history, tools), histories()
            )
        if output.stop_reason in {"model_length", "content_filter"}:
            return ""
        return output.completion.strip()

    def _shorten_results(self, messages: list[ChatMessage]) -> bool:
        """Cut the tool results in view to short text, and say whether any was cut."""
        after_opening = range(self._opening_length, len(messages))
        return self._cuts.shorten(messages, after_opening) > 0
