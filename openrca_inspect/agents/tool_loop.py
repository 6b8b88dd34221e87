"""Inspect's own loop over tools, with the task's turns and a last request for the answer."""

from inspect_ai.agent import AgentState, AgentSubmit, react
from inspect_ai.model import ChatMessage, ChatMessageTool, ModelOutput, get_model
from inspect_ai.tool import Tool
from inspect_ai.util import store_as

from openrca_inspect.agents.allowance import Allowance
from openrca_inspect.agents.compaction import Compactor
from openrca_inspect.agents.forced_answer import (
    ask_for_answer,
    note_forced_answer,
    request_for_answer,
)
from openrca_inspect.agents.served.model import ServedModel, Warned, overflowed
from openrca_inspect.agents.submission import checked_submit, objection_to
from openrca_inspect.agents.turn_policy import next_move, why_answer_is_due
from openrca_inspect.sample_store import ForcedBy, OpenRCA


async def run_tool_loop(
    state: AgentState,
    tools: list[Tool],
    warned: Warned,
    compaction: float | None = None,
    submit: bool = False,
) -> AgentState:
    """Go on until a message is an answer. Ask for one when there is no room for more work.

    Args:
        state: The opening of the conversation.
        tools: What the model may call.
        warned: The solver's own set, which all its samples share.
        compaction: The share of the window, or the tokens, at which notes replace old turns.
        submit: Whether the answer's form is checked, and there is a tool to hand it in.
    """
    sample = store_as(OpenRCA)
    served = ServedModel(get_model(), warned)
    compactor = Compactor(served, compaction, state.messages) if compaction else None
    allowance = Allowance(state.messages)
    submit_tools = [checked_submit()] if submit else []
    # By the replies that are kept, so that notes and calls refused as too long cost no turn.
    earlier_turns = _turns(state.messages)
    replies: list[ModelOutput] = []
    forced_by: ForcedBy | None = why_answer_is_due(replies, sample.max_turns)

    async def take_turn(state: AgentState, tools: list[Tool]) -> AgentState:
        state.output = await (compactor or served).reply(state.messages, tools)
        state.messages.append(state.output.message)
        allowance.note_reply(state.output)
        return state

    def as_sent(messages: list[ChatMessage]) -> list[ChatMessage]:
        return compactor.view(messages) if compactor else messages

    async def go_on(state: AgentState) -> bool | str:
        """As `react` wants it: False to stop, True to go on, or what to tell the model."""
        nonlocal forced_by
        replies.append(state.output)
        turns_left = sample.max_turns - (_turns(state.messages) - earlier_turns)
        move = next_move(replies, turns_left, objection_to if submit else None)
        if move.is_answer:
            return False
        forced_by = move.forced_by
        if not forced_by:
            forced_by = allowance.end_step(as_sent(state.messages), len(state.messages))
        if forced_by:
            return False
        return move.reminder or True

    if not forced_by:
        submission: AgentSubmit | bool = False
        if submit:
            submission = AgentSubmit(tool=submit_tools[0], answer_only=True, keep_in_messages=True)
        agent = react(
            prompt=None, tools=tools, model=take_turn, submit=submission, on_continue=go_on
        )
        with allowance.until_time_to_answer() as deadline:
            state = await agent(state)
        has_worked = _turns(state.messages) > earlier_turns + 1
        if deadline.cancelled_caught:
            forced_by = "time"
            _close_open_calls(state.messages)
        elif overflowed(state.output) and has_worked:
            forced_by = "context"
            # It holds the server's complaint, and nothing of the model's.
            state.messages.pop()

    if forced_by:
        note_forced_answer(sample, forced_by)
        state.messages.append(request_for_answer(forced_by))
        tools = tools + submit_tools
        # Near a limit, there is nothing left to pay for notes with.
        if compactor and forced_by == "turns":
            await compactor.make_room(state.messages, tools)
        history = as_sent(state.messages)
        is_too_long = forced_by == "context"
        state.output = await ask_for_answer(served, history, tools, allowance, is_too_long)
        state.messages.append(state.output.message)
    return state


def _close_open_calls(messages: list[ChatMessage]) -> None:
    """Providers refuse a history with a tool call that has no result."""
    last = messages[-1]
    calls = last.tool_calls if last.role == "assistant" else None
    for call in calls or ():
        note = "[The call was stopped, as the time is nearly up.]"
        messages.append(ChatMessageTool(content=note, tool_call_id=call.id, function=call.function))


def _turns(messages: list[ChatMessage]) -> int:
    return sum(message.role == "assistant" for message in messages)
