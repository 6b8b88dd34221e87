"""Answering a coding agent's model requests, with the analyst's turns and handling of servers.

Left to Inspect's bridge, a server's fault would go to the agent, which may report it as its last
message. That would be scored as the model's answer.
"""

from itertools import takewhile
from typing import NoReturn

import anyio
from inspect_ai.model import ChatMessage, GenerateConfig, Model, ModelOutput
from inspect_ai.tool import ToolChoice, ToolInfo

from openrca_inspect.agents.allowance import Allowance
from openrca_inspect.agents.forced_answer import (
    ask_for_answer,
    note_forced_answer,
    request_for_answer,
)
from openrca_inspect.agents.served.model import ServedModel, Warned, overflowed
from openrca_inspect.agents.turn_policy import reminder_after, why_answer_is_due
from openrca_inspect.sample_store import OpenRCA

# The agent and its subagents each get one. The model's own code could ask for any number.
_MOST_FORCED_ANSWERS = 20
# A program may itself ask for the rest of a reply that is cut off, and fails if that goes on.
MOST_CUT_OFF_IN_A_ROW = 3

_Opening = tuple[str, ...]


class Requests:
    """Those of one sample. Each is a turn, whether the agent or a subagent makes it."""

    def __init__(self, sample: OpenRCA, warned: Warned) -> None:
        self.scope = anyio.CancelScope()
        """The agent runs in it, and is stopped by an error, an `ending` or its last turn."""
        self.error: Exception | None = None
        self.ending: tuple[list[ChatMessage], ModelOutput] | None = None
        """A request and its reply that are an outcome, and would make the program fail."""
        self.turns = 0
        self._sample = sample
        self._warned = warned
        self._replies: list[ModelOutput] = []
        self._conversations: dict[tuple[_Opening, int, str], ServedModel] = {}
        self._allowance: Allowance | None = None
        self._forced: set[_Opening] = set()
        self._last_requests: dict[str | None, ChatMessage] = {}

    async def answer(
        self,
        model: Model,
        messages: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice | None,
        config: GenerateConfig,
    ) -> ModelOutput:
        # Sizes can be compared only within a conversation, and a subagent has its own.
        served = self._conversations.setdefault(
            (_opening(messages), len(tools), config.model_dump_json()),
            ServedModel(model, self._warned, config),
        )
        self.turns += 1
        try:
            output = await self._reply(served, messages, tools, tool_choice)
        except Exception as error:
            self.error = self.error or error
            await self._stop_agent()
        self._replies.append(output)
        if self._would_fail_the_program(output):
            if self.reminder_after(output):
                # The model is to go on, so the program is told only that the reply has ended.
                output = output.model_copy(deep=True)
                output.choices[0].stop_reason = "stop"
            else:
                self.ending = messages, output
                await self._stop_agent()
        _mark_free_text_calls(output, tools)
        return output

    def reminder_after(self, output: ModelOutput) -> str:
        """What to start the program again with, if it ends with this reply and has no answer."""
        return "" if self._sample.forced_answer else reminder_after(output)

    def as_sent(self, messages: list[ChatMessage]) -> list[ChatMessage]:
        """The bridge's messages lack the request for the answer, which the agent never saw."""
        request = messages and self._last_requests.get(messages[-1].id)
        return [*messages[:-1], request, messages[-1]] if request else messages

    def _would_fail_the_program(self, output: ModelOutput) -> bool:
        if overflowed(output):
            return True
        if output.message.tool_calls:
            return False
        latest_reasons = [reply.stop_reason for reply in self._replies[-MOST_CUT_OFF_IN_A_ROW:]]
        keeps_being_cut_off = latest_reasons.count("max_tokens") == MOST_CUT_OFF_IN_A_ROW
        return keeps_being_cut_off or output.stop_reason == "content_filter"

    async def _reply(
        self,
        served: ServedModel,
        messages: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice | None,
    ) -> ModelOutput:
        earlier_turns = self.turns - 1
        forced_by = why_answer_is_due(self._replies, self._sample.max_turns - earlier_turns)
        if self._allowance is None:
            self._allowance = Allowance(messages)
        else:
            near_limit = self._allowance.end_step(messages, len(messages))
            forced_by = forced_by or near_limit
        if forced_by:
            note_forced_answer(self._sample, forced_by)
        if self._sample.forced_answer:
            return await self._force_answer(served, messages, tools, self._allowance)

        # `ServedModel` watches for a cut prompt only where the choice is left out.
        output = await served.reply(messages, tools, None if tool_choice == "auto" else tool_choice)
        self._allowance.note_reply(output)
        has_worked = any(message.role == "assistant" for message in messages)
        if not (overflowed(output) and has_worked):
            return output
        note_forced_answer(self._sample, "context")
        return await self._force_answer(served, messages, tools, self._allowance, is_too_long=True)

    async def _force_answer(
        self,
        served: ServedModel,
        messages: list[ChatMessage],
        tools: list[ToolInfo],
        allowance: Allowance,
        is_too_long: bool = False,
    ) -> ModelOutput:
        """A reply with no tool call ends the agent, or the subagent and then the agent."""
        opening = _opening(messages)
        if opening in self._forced or len(self._forced) >= _MOST_FORCED_ANSWERS:
            await self._stop_agent()
        self._forced.add(opening)
        request = request_for_answer(self._sample.forced_by)
        output = await ask_for_answer(served, [*messages, request], tools, allowance, is_too_long)
        self._last_requests[output.message.id] = request
        output.message.tool_calls = None
        if output.stop_reason == "tool_calls":
            output.choices[0].stop_reason = "stop"
        return output

    async def _stop_agent(self) -> NoReturn:
        self.scope.cancel()
        await anyio.sleep_forever()
        raise AssertionError("The bridge ends with the agent.")


def _mark_free_text_calls(output: ModelOutput, tools: list[ToolInfo]) -> None:
    """Only the Responses API marks them itself, and Codex aborts one that is not marked."""
    names = {tool.name for tool in tools if "custom_format" in (tool.options or {})}
    for call in output.message.tool_calls or ():
        if call.function in names and isinstance(call.arguments.get("input"), str):
            call.type = "custom"


def _opening(messages: list[ChatMessage]) -> _Opening:
    before_reply = takewhile(lambda message: message.role != "assistant", messages)
    return tuple(message.text for message in before_reply if message.role == "user")
