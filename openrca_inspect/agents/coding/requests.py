"""Answering a coding agent's model requests, with the analyst's turns and handling of servers.

Left to Inspect's bridge, a server's fault would go to the agent, which may report it as its last
message. That would be scored as the model's answer.
"""

import anyio
from inspect_ai.model import ChatMessage, ChatMessageUser, GenerateConfig, Model, ModelOutput
from inspect_ai.tool import ToolChoice, ToolInfo

from openrca_inspect.agents.prompting import read_prompt
from openrca_inspect.agents.served.model import ServedModel, Warned, overflowed
from openrca_inspect.agents.tool_loop import log_forced_answer
from openrca_inspect.sample_store import OpenRCA


class Requests:
    """Those of one sample. Each is a turn, whether the agent or a subagent makes it."""

    def __init__(self, sample: OpenRCA, warned: Warned) -> None:
        self.scope = anyio.CancelScope()
        """The agent runs in it, and is stopped when one of the next two is set."""
        self.error: Exception | None = None
        self.overflow: tuple[list[ChatMessage], ModelOutput] | None = None
        self.turns = 0
        self._sample, self._warned = sample, warned
        self._conversations: dict[tuple[str, int, str], ServedModel] = {}

    async def answer(
        self,
        model: Model,
        messages: list[ChatMessage],
        tools: list[ToolInfo],
        tool_choice: ToolChoice | None,
        config: GenerateConfig,
    ) -> ModelOutput:
        # Sizes can be compared only within a conversation, and a subagent has its own.
        opening = next((message.text for message in messages if message.role == "user"), "")
        served = self._conversations.setdefault(
            (opening, len(tools), config.model_dump_json()),
            ServedModel(model, self._warned, config),
        )
        self.turns += 1
        try:
            if self.turns > self._sample.max_turns:
                output = await self._force_answer(served, messages, tools)
            else:
                output = await served.reply(messages, tools, _unless_auto(tool_choice))
            if not overflowed(output):
                return output
            self.overflow = messages, output
        except Exception as error:
            self.error = self.error or error
        self.scope.cancel()
        await anyio.sleep_forever()
        raise AssertionError("The bridge ends with the agent.")

    async def _force_answer(
        self, served: ServedModel, messages: list[ChatMessage], tools: list[ToolInfo]
    ) -> ModelOutput:
        """A reply with no tool call ends the agent, or the subagent and then the agent."""
        if not self._sample.forced_answer:
            log_forced_answer(self._sample)
        self._sample.forced_answer = True
        request = ChatMessageUser(content=read_prompt("out_of_turns"))
        output = await served.reply_in_words([*messages, request], tools)
        output.message.tool_calls = None
        if output.stop_reason == "tool_calls":
            output.choices[0].stop_reason = "stop"
        return output


def _unless_auto(tool_choice: ToolChoice | None) -> ToolChoice | None:
    """The same request, in the form in which `ServedModel` watches for a cut prompt."""
    return None if tool_choice == "auto" else tool_choice
