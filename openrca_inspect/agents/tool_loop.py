"""Inspect's own loop over tools, with the task's turns and a last request for the answer."""

from inspect_ai.agent import AgentState, AgentSubmit, react
from inspect_ai.model import ChatMessage, ChatMessageTool, get_model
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
from openrca_inspect.agents.served.stalls import Stall, stall_in
from openrca_inspect.agents.submission import checked_submit, objection_to
from openrca_inspect.sample_store import ForcedBy, OpenRCA

GO_ON: dict[Stall, str] = {
    "empty_reply": "Your reply held no text and no tool call. Call a tool, or give your answer.",
    "tool_call_as_text": (
        "Your tool call arrived as plain text, so nothing was run. Make it again as a real tool "
        "call, or give your answer."
    ),
    "malformed_tool_call": (
        "Your tool call was malformed, so nothing was run. Make it again, with the name of a tool "
        "and valid arguments, or give your answer."
    ),
    "commentary_only": "That was commentary, with no tool call. Call a tool, or give your answer.",
}
# Each costs a whole reply's tokens, and a model that runs into the limit tends to do so again.
CUT_OFF_IN_A_ROW = 3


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
    cut_off = 0
    forced_by: ForcedBy | None = None if sample.max_turns else "turns"

    async def take_turn(state: AgentState, tools: list[Tool]) -> AgentState:
        state.output = await (compactor or served).reply(state.messages, tools)
        state.messages.append(state.output.message)
        allowance.note_reply(state.output)
        return state

    async def go_on(state: AgentState) -> bool | str:
        nonlocal cut_off, forced_by
        cut_off = cut_off + 1 if state.output.stop_reason == "max_tokens" else 0
        if state.output.message.tool_calls:
            request: bool | str = True
        elif stall := stall_in(state.output):
            request = cut_off < CUT_OFF_IN_A_ROW and GO_ON[stall]
        elif submit and state.output.stop_reason != "content_filter":
            request = objection_to(state.output.completion)
        else:
            request = False
        if not request:
            return False
        if _turns(state.messages) - earlier_turns >= sample.max_turns:
            forced_by = "turns"
        else:
            next_request = compactor.view(state.messages) if compactor else state.messages
            forced_by = allowance.end_step(next_request, len(state.messages))
        return False if forced_by else request

    if not forced_by:
        agent = react(
            prompt=None,
            tools=tools,
            model=take_turn,
            submit=submit
            and AgentSubmit(tool=submit_tools[0], answer_only=True, keep_in_messages=True),
            on_continue=go_on,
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
        if compactor and forced_by == "turns":
            state.output = await compactor.reply_in_words(state.messages, tools)
        else:
            history = compactor.view(state.messages) if compactor else state.messages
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
