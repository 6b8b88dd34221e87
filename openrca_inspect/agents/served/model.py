"""One conversation's calls to a model."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

import anyio
from inspect_ai.model import (
    ChatMessage,
    GenerateConfig,
    Model,
    ModelName,
    ModelOutput,
)
from inspect_ai.tool import Tool, ToolChoice, ToolInfo
from inspect_ai.util import store_as, suspend_turn_limit

from openrca_inspect.agents.served.accounts import (
    note_reply,
    raise_for_account,
    stop_futile_retries,
)
from openrca_inspect.agents.served.histories import TruncationWatch, sendable, without_tools
from openrca_inspect.agents.served.odd_values import is_from_parsing_a_call, remove_odd_values
from openrca_inspect.agents.served.reasoning import ReasoningReader
from openrca_inspect.agents.served.refusals import is_overflow, refusal_in
from openrca_inspect.agents.served.stalls import drop_apology, malformed_call, stall_in
from openrca_inspect.agents.turn_policy import should_ask_again
from openrca_inspect.sample_store import OpenRCA
from openrca_inspect.scoring.scorer import without_commentary

logger = logging.getLogger(__name__)

RETRY_SECONDS = (0, 1, 3, 9)
_WARNINGS = {
    "tool_call_as_text": (
        "wrote a tool call as text, so nothing was run and it was asked to go on. The likely "
        "cause is the server's tool parser, which is off or made for another model"
    ),
    "prompt_truncated": (
        "reports too few input tokens for what it is sent, so its server is probably "
        "cutting the prompt in silence, and the scores are not the model's. Serve a larger "
        "context (for Ollama, set OLLAMA_CONTEXT_LENGTH)"
    ),
    "prompt_overflow": (
        "has too small a context for the prompt and the question alone, so it cannot score. "
        "Serve a larger context"
    ),
}

Warned = set[tuple[str, str]]
"""The warnings that a run has given, by model. A solver keeps one for all its samples."""


class ServerFault(RuntimeError):
    """The model's server broke. Inspect records a sample error, and no score."""


class RequestRefused(ServerFault):
    """It refused a request for a reason other than its length."""


def overflowed(output: ModelOutput) -> bool:
    return output.stop_reason == "model_length"


class ServedModel:
    """Each output has a message, whose text holds no reasoning. A full context is an output too."""

    def __init__(
        self,
        model: Model,
        warned: Warned,
        config: GenerateConfig | None = None,
        shortens_opening: bool = False,
    ) -> None:
        """A caller that `shortens_opening` tries again when its first request does not fit."""
        stop_futile_retries(model)
        self._model = model
        self._config = config or GenerateConfig()
        self._shortens_opening = shortens_opening
        self._warned = warned
        self._truncation = TruncationWatch()
        self._as_written: dict[str | None, ChatMessage] = {}
        self._reasoning = ReasoningReader()
        self._has_replied = False

    async def reply(
        self,
        messages: Sequence[ChatMessage],
        tools: Sequence[Tool | ToolInfo] = (),
        tool_choice: ToolChoice | None = None,
    ) -> ModelOutput:
        """Raises `ServerFault` if the server keeps replying with nothing."""
        sent = sendable([self._as_written.get(message.id, message) for message in messages])
        output = await self._generate(sent, tools, tool_choice)
        for seconds in RETRY_SECONDS:
            if not output.empty:
                break
            self.note("no_choices")
            await anyio.sleep(seconds)
            with suspend_turn_limit():
                output = await self._generate(sent, tools, tool_choice)
        if output.empty:
            raise ServerFault(
                f"The server of {self._model} replied {len(RETRY_SECONDS) + 1} times with no "
                'message at all ("choices" was empty). Look at its log, and retry the sample.'
            )
        if overflowed(output):
            if not (self._has_replied or self._shortens_opening):
                self.note("prompt_overflow")
            return output
        self._has_replied = True
        note_reply(self._model)
        remove_odd_values(output)
        drop_apology(output)
        self._set_reasoning_apart(output)
        output.completion = without_commentary(output)
        # A request without the tools' descriptions is smaller for that.
        if tool_choice is None and self._truncation.is_cut(sent, output):
            self.note("prompt_truncated")
        stall = stall_in(output)
        if stall:
            self.note(stall)
        return output

    async def reply_in_words(
        self,
        messages: Sequence[ChatMessage],
        tools: Sequence[Tool | ToolInfo],
        cut_for_retry: Callable[[Sequence[ChatMessage]], list[ChatMessage]] = list,
    ) -> ModelOutput:
        """With tools off. Where that is refused or ignored, the history is sent without them.

        Args:
            messages: They end with the request.
            tools: Those that the history calls.
            cut_for_retry: Fits the history to what the first try has left of the limits.
        """
        output = await self._reply_with_tools_off(messages, tools)
        times_asked = 1
        while should_ask_again(output, times_asked):
            retold = without_tools(cut_for_retry(messages))
            with suspend_turn_limit():
                output = await self.reply(retold, tool_choice="none")
            times_asked += 1
        return output

    async def _reply_with_tools_off(
        self, messages: Sequence[ChatMessage], tools: Sequence[Tool | ToolInfo]
    ) -> ModelOutput:
        if ModelName(self._model).api != "bedrock":
            with suppress(RequestRefused):
                return await self.reply(messages, tools, "none")
        with suspend_turn_limit():
            return await self.reply(without_tools(messages), tool_choice="none")

    async def _generate(
        self,
        sent: list[ChatMessage],
        tools: Sequence[Tool | ToolInfo],
        tool_choice: ToolChoice | None,
    ) -> ModelOutput:
        try:
            return await self._model.generate(sent, list(tools), tool_choice, self._config)
        except Exception as error:
            if isinstance(error, TypeError) and "'NoneType' object is not iterable" in str(error):
                # Some proxies send no "choices" key, which Inspect takes for granted.
                return ModelOutput()
            if is_from_parsing_a_call(error):
                return malformed_call(self._model.name)
            refusal = refusal_in(error)
            if refusal is None:
                raise
            if refusal.is_of_a_malformed_call:
                return malformed_call(self._model.name)
            raise_for_account(self._model, refusal)
            if not refusal.is_of_the_request:
                raise
            if not is_overflow(refusal.said):
                # Inspect's message puts the whole request before the cause.
                raise RequestRefused(
                    f"The server of {self._model} refused a request: {refusal.said[:2000]}"
                ) from error
            return ModelOutput.from_content(self._model.name, refusal.said, "model_length")

    def _set_reasoning_apart(self, output: ModelOutput) -> None:
        as_written = output.message.model_copy()
        had_reasoning = self._reasoning.set_apart(output)
        if had_reasoning and (output.completion or as_written.tool_calls):
            # Providers refuse reasoning that they did not sign, so it goes back as it came.
            self._as_written[as_written.id] = as_written

    def note(self, event: str) -> None:
        """Count the event in the sample's score, and warn of it once in a run."""
        sample = store_as(OpenRCA)
        sample.model_events = sample.model_events | {event: sample.model_events.get(event, 0) + 1}
        key = (str(self._model), event)
        if event in _WARNINGS and key not in self._warned:
            self._warned.add(key)
            logger.warning(f"{self._model} {_WARNINGS[event]}. See docs/open-models.md.")
