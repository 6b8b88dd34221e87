"""One attempt at one case."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Iterator, Mapping
from functools import cache
from typing import Any

from inspect_ai.model import ChatMessageAssistant, ChatMessageTool, ModelOutput, execute_tools
from inspect_ai.tool import ToolDef
from pydantic import BaseModel

from openrca_inspect.agents.forced_answer import request_for_answer
from openrca_inspect.agents.served.reasoning import ReasoningReader
from openrca_inspect.agents.turn_policy import next_move, should_ask_again, why_answer_is_due
from openrca_inspect.backends.calls import EPISODE, Link
from openrca_inspect.backends.interface import SandboxFault
from openrca_inspect.backends.tools import telemetry_tools
from openrca_inspect.cases.cases import Case
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.sample_store import ForcedBy
from openrca_inspect.scoring.grading import Grade, grade
from openrca_inspect.scoring.reasoning import split_reasoning
from openrca_inspect.scoring.rewards import reward_for
from openrca_inspect.training import chat
from openrca_inspect.training.chat import Json
from openrca_inspect.training.overflow import shorter_histories

_NOT_RUN = "[The call was not run, as the answer is due.]"


@cache
def tool_definitions() -> list[ToolDef]:
    return [ToolDef(tool) for tool in telemetry_tools()]


def grade_reply(case: Case, reply: str | None) -> Grade:
    """As an evaluated sample's last message is graded: officially, without its reasoning."""
    answer = split_reasoning(reply)[1] if isinstance(reply, str) else None
    return grade(answer, case.question.scoring_points)


class Episode:
    """What `Environment.episode` gives. Use `step` for whole turns, or `call` in your own loop.

    Attributes:
        case_id: The case's id.
        messages: The opening, in OpenAI's chat format. It is yours to append to.
        tools: The tools' schemas, in that format.
        figures: What the latest call or step drew with the toolkit, as PNG data URLs.
        answer: The text of the message that ended the episode in `step`, else None.
        out_of_turns: Whether `step` has asked for the answer. Turn the tools off from then on.
    """

    def __init__(
        self,
        case: Case,
        opening: list[Json],
        reward: str,
        link: Link,
        start: Callable[[], Awaitable[object]],
    ) -> None:
        self.case_id = case.id
        self.messages = opening
        self.tools = [chat.tool_schema(tool) for tool in tool_definitions()]
        self.figures: list[str] = []
        self.answer: str | None = None
        self.out_of_turns = False
        self._case = case
        self._reward = reward
        self._link = link
        self._start: Callable[[], Awaitable[object]] | None = start
        self._reasoning = ReasoningReader()
        self._replies: list[ModelOutput] = []
        self._forced_by: ForcedBy = "turns"
        self._times_asked = 0
        self._shorter_histories: Iterator[list[Json]] | None = None
        self._one_at_a_time = asyncio.Lock()
        self._fault: Exception | None = None
        self._is_over = False
        if why_answer_is_due(self._replies, link.sample.max_turns):
            # The opening already ends with the request.
            self._ask_for_answer()

    @property
    def done(self) -> bool:
        """Whether `step` has had the answer."""
        return self.answer is not None

    @property
    def events(self) -> dict[str, int]:
        """How often the model's code met a timeout, a restart and so on."""
        return dict(self._link.sample.kernel_events)

    @property
    def served_reads(self) -> int:
        """How many of the model's calls of `pd.read_csv` the CSV cache answered."""
        return self._link.sample.served_reads

    async def call(self, tool: str, /, **arguments: Any) -> str:
        """Call a tool, and give what the model is to read.

        The model's mistakes, such as an unknown tool or failing code, are in that text.

        Raises:
            SandboxFault: If the sandbox broke. The episode then has no reward.
        """
        calls = [chat.tool_call("call_0", tool, arguments)]
        (result,) = await self._execute(ChatMessageAssistant(content="", tool_calls=calls))
        return chat.text_of(result)

    async def step(
        self, message: Mapping[str, Any] | BaseModel, finish_reason: str | None = None
    ) -> list[Json]:
        """Take the model's message as the default agent does, and give the messages that follow.

        Those are its calls' results, a reminder after an empty or garbled reply, and the request
        for the answer when that is due. There are none after the answer.

        Args:
            message: The model's, in OpenAI's chat format.
            finish_reason: That of the completion's choice. Only it shows that a filter stopped
                the reply, or that text with no tags is reasoning that was cut off.
        """
        self._refuse_if_done()
        reply = chat.read_reply(message, finish_reason)
        self._shorter_histories = None
        self._reasoning.set_apart(reply)
        if self._times_asked:
            return self._take_forced_reply(reply)
        return await self._take_turn(reply)

    def make_room(self) -> None:
        """Call this when the server refuses `messages` as too long, and then send them again.

        As in an eval, they are cut, more at each call, and end with the request for the answer.
        If nothing fits, or not even the opening did, the episode is done with an empty answer.
        """
        self._refuse_if_done()
        if self._shorter_histories is None and self._replies:
            if not self.out_of_turns:
                self._forced_by = "context"
                self.messages.append(self._ask_for_answer())
            self._shorter_histories = shorter_histories(list(self.messages))
        shorter = next(self._shorter_histories, None) if self._shorter_histories else None
        if shorter is None:
            self.answer = ""
        else:
            self.messages[:] = shorter

    def reward(self, answer: str | None) -> float:
        """The official or the strict score, as the environment was asked. It raises as `grade`."""
        return reward_for(self.grade(answer).score, self._reward)

    def grade(self, answer: str | None) -> Grade:
        """The official grade. It also works after the block.

        Raises:
            SandboxFault: If the sandbox broke, even where that error was caught.
        """
        self._raise_any_fault()
        return grade_reply(self._case, answer)

    def end(self) -> None:
        """Refuse further calls. Leaving the block does this."""
        self._is_over = True

    def _refuse_if_done(self) -> None:
        if self.done:
            raise OpenRCAError("This episode has its answer. Stop at `episode.done`.")

    async def _take_turn(self, reply: ModelOutput) -> list[Json]:
        following = []
        if reply.message.tool_calls:
            following = chat.result_messages(await self._execute(reply.message))
        self._replies.append(reply)
        move = next_move(self._replies, self._link.sample.max_turns - len(self._replies))
        if move.is_answer:
            self.answer = reply.completion
        elif move.forced_by:
            self._forced_by = move.forced_by
            following.append(self._ask_for_answer())
        elif move.reminder:
            following.append(chat.user_message(move.reminder))
        return following

    def _take_forced_reply(self, reply: ModelOutput) -> list[Json]:
        if not should_ask_again(reply, self._times_asked):
            self.answer = reply.completion
            return []
        # A trainer's history can only grow, and servers refuse a call that has no result.
        calls = reply.message.tool_calls or []
        results = [chat.tool_message(call.id, _NOT_RUN) for call in calls]
        return [*results, self._ask_for_answer()]

    def _ask_for_answer(self) -> Json:
        self.out_of_turns = True
        self._times_asked += 1
        return chat.user_message(request_for_answer(self._forced_by).text)

    async def _execute(self, message: ChatMessageAssistant) -> list[ChatMessageTool]:
        async with self._one_at_a_time:
            if self._is_over:
                raise OpenRCAError("This episode is over. Call its tools within its `async with`.")
            self._raise_any_fault()
            # Inspect keeps a transcript in the context, which in the caller's would grow forever.
            context = contextvars.Context()
            context.run(EPISODE.set, self._link)
            try:
                if self._start:
                    await self._start()
                    self._start = None
                executing = execute_tools([message], tool_definitions())
                executed = await asyncio.create_task(executing, context=context)
            except Exception as error:
                self._fault = error
                raise
        results = [result for result in executed.messages if isinstance(result, ChatMessageTool)]
        self.figures = [url for result in results for url in chat.figures_of(result)]
        return results

    def _raise_any_fault(self) -> None:
        if self._fault:
            raise SandboxFault(
                f"This episode of {self.case_id} has no reward, as its sandbox broke: {self._fault}"
            ) from self._fault
