"""Inspect's own loop over tools, with the task's turns and a last request for the answer."""

from inspect_ai.agent import AgentState, AgentSubmit, react
from inspect_ai.log import transcript
from inspect_ai.model import ChatMessage, ChatMessageUser, get_model
from inspect_ai.tool import Tool
from inspect_ai.util import store_as

from openrca_inspect.agents.compaction import Compactor
from openrca_inspect.agents.prompting import read_prompt
from openrca_inspect.agents.served.model import ServedModel, Warned
from openrca_inspect.agents.served.stalls import Stall, stall_in
from openrca_inspect.agents.submission import checked_submit, objection_to
from openrca_inspect.sample_store import OpenRCA

GO_ON: dict[Stall, str] = {
    "empty_reply": "Your reply held no text and no tool call. Call a tool, or give your answer.",
    "tool_call_as_text": (
        "Your tool call arrived as plain text, so nothing was run. Make it again as a real tool "
        "call, or give your answer."
    ),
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
    """Go on until a message is an answer. After `max_turns` turns, ask for one.

    Args:
        state: The opening of the conversation.
        tools: What the model may call.
        warned: The solver's own set, which all its samples share.
        compaction: The share of the window, or the tokens, at which notes replace old turns.
        submit: Whether the answer's form is checked, and there is a tool to hand it in.
    """
    sample = store_as(OpenRCA)
    served = ServedModel(get_model(), warned)
    model = Compactor(served, compaction, state.messages) if compaction else served
    submit_tools = [checked_submit()] if submit else []
    # By the replies that are kept, so that notes and calls refused as too long cost no turn.
    last_turn = _turns(state.messages) + sample.max_turns
    cut_off = 0

    async def take_turn(state: AgentState, tools: list[Tool]) -> AgentState:
        state.output = await model.reply(state.messages, tools)
        state.messages.append(state.output.message)
        return state

    async def go_on(state: AgentState) -> bool | str:
        nonlocal cut_off
        cut_off = cut_off + 1 if state.output.stop_reason == "max_tokens" else 0
        if state.output.message.tool_calls:
            request: bool | str = True
        elif stall := stall_in(state.output):
            request = cut_off < CUT_OFF_IN_A_ROW and GO_ON[stall]
        elif submit and state.output.stop_reason != "content_filter":
            request = objection_to(state.output.completion)
        else:
            request = False
        sample.forced_answer = bool(request) and _turns(state.messages) >= last_turn
        return not sample.forced_answer and (request or False)

    sample.forced_answer = not sample.max_turns
    if sample.max_turns:
        state = await react(
            prompt=None,
            tools=tools,
            model=take_turn,
            submit=submit
            and AgentSubmit(tool=submit_tools[0], answer_only=True, keep_in_messages=True),
            on_continue=go_on,
        )(state)
    if sample.forced_answer:
        log_forced_answer(sample)
        state.messages.append(ChatMessageUser(content=read_prompt("out_of_turns")))
        state.output = await model.reply_in_words(state.messages, tools + submit_tools)
        state.messages.append(state.output.message)
    return state


def log_forced_answer(sample: OpenRCA) -> None:
    transcript().info(
        f"All {sample.max_turns} turns are used, so the model is asked for its answer.",
        source="openrca",
    )


def _turns(messages: list[ChatMessage]) -> int:
    return sum(message.role == "assistant" for message in messages)
