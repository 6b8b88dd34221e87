"""The default agent: Inspect's own loop over our three tools."""

from inspect_ai.agent import Agent, AgentState, agent

from openrca_inspect.agents.compaction import read_threshold
from openrca_inspect.agents.prompting import read_prompt
from openrca_inspect.agents.served.model import Warned
from openrca_inspect.agents.tool_loop import run_tool_loop
from openrca_inspect.backends.tools import telemetry_tools
from openrca_inspect.switches import parse_switch


@agent
def analyst(compaction: bool | float = False, submit: bool = False) -> Agent:
    """Investigate with the tools until a message holds no tool call. That message is the answer.

    The model is asked for its answer after the task's `max_turns` turns, when one of Inspect's
    limits is near, and when its context is full.

    Args:
        compaction: Replace old turns with the model's notes when its context reaches this share
            of the window, or this number of tokens. `True` is 0.8.
        submit: Add a `submit` tool that checks the answer's form and lets the model correct it.
    """
    threshold = read_threshold(compaction)
    checks_answers = parse_switch("submit", submit)
    warned: Warned = set()

    async def execute(state: AgentState) -> AgentState:
        """Diagnose the failure.

        Args:
            state: The conversation so far.
        """
        if checks_answers:
            prompt = f"{state.messages[0].text}\n\n{read_prompt('submit')}"
            state.messages[0] = state.messages[0].model_copy(update={"content": prompt})
        return await run_tool_loop(state, telemetry_tools(), warned, threshold, checks_answers)

    return execute
