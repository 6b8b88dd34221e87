"""The default agent: Inspect's own loop over our three tools."""

from inspect_ai.agent import Agent, AgentState, agent, react
from inspect_ai.log import transcript
from inspect_ai.model import ChatMessageUser, get_model
from inspect_ai.util import apply_limits, store_as, turn_limit

from openrca_inspect.agents.prompting import read_prompt
from openrca_inspect.sample_store import OpenRCA
from openrca_inspect.sandbox.tools import telemetry_tools


@agent
def analyst() -> Agent:
    """Investigate with the tools until a message holds no tool call. That message is the answer.

    After the task's `max_turns` turns, the model is asked once for its answer.
    """
    tools = telemetry_tools()
    investigate = react(prompt=None, tools=tools, submit=False)

    async def execute(state: AgentState) -> AgentState:
        """Diagnose the failure.

        Args:
            state: The conversation so far.
        """
        sample = store_as(OpenRCA)
        with apply_limits([turn_limit(sample.max_turns)], catch_errors=True) as turns:
            state = await investigate(state)
        if turns.limit_error is not None:
            # The limit was caught, so Inspect records none for the sample.
            sample.forced_answer = True
            transcript().info(
                f"All {sample.max_turns} turns are used, so the model is asked for its answer.",
                source="openrca",
            )
            state.messages.append(ChatMessageUser(content=read_prompt("out_of_turns")))
            # Some providers refuse a history with tool calls unless the tools are declared.
            state.output = await get_model().generate(state.messages, tools, tool_choice="none")
            state.messages.append(state.output.message)
        return state

    return execute
