"""An agent that writes no code: it weighs the evidence engine's cards, and can look closer."""

from collections.abc import Awaitable, Callable
from functools import partial

from inspect_ai.agent import AgentState
from inspect_ai.model import ChatMessageSystem
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import Tool, ToolDef

from openrca_inspect.agents.briefing import current_prompt_parts
from openrca_inspect.agents.engine_calls import ask_engine
from openrca_inspect.agents.prompting import fill, read_prompt
from openrca_inspect.agents.served.model import Warned
from openrca_inspect.agents.tool_loop import run_tool_loop
from openrca_inspect.call_status import CallStatus, log_status
from openrca_inspect.evidence.cards import cards
from openrca_inspect.evidence.lookups import LookUp, look_up
from openrca_inspect.sample_store import OpenRCA

_LONGEST_ARGUMENT = 300

Finder = Callable[[str, str, str], Awaitable[LookUp]]
"""Runs `look_up` with a topic, a component and a detail, wherever the telemetry is."""


@solver
def investigator() -> Solver:
    """Start from evidence cards for the top suspects, with four read-only tools and no code.

    A message with no tool call is the answer. After the task's `max_turns` turns, the model is
    asked for it.
    """
    warned: Warned = set()

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        sample = state.store_as(OpenRCA)
        sample.plots, state.tools = False, []
        *earlier, question = (message for message in state.messages if message.role != "system")
        prompt = ChatMessageSystem(content=_system_prompt(sample))
        if sample.telemetry != "none":
            shown = fill(
                read_prompt("investigator/cards"), {"cards": await ask_engine(state, cards)}
            )
            question = question.model_copy(update={"content": f"{question.text}\n\n{shown}"})
            state.tools = look_up_tools(partial(_look_up_in_sandbox, state))
        conversation = AgentState(messages=[prompt, *earlier, question])
        try:
            conversation = await run_tool_loop(conversation, state.tools, warned)
        finally:
            # A limit ends the loop with an exception, and the log must still hold the turns.
            state.output, state.messages = conversation.output, conversation.messages
        return state

    return solve


def _system_prompt(sample: OpenRCA) -> str:
    """The usual sections speak of files and Python, so a user's placeholders get ours too."""
    parts = current_prompt_parts()
    setting = "no_telemetry" if sample.telemetry == "none" else "telemetry"
    parts["telemetry"] = fill(read_prompt(f"investigator/{setting}"), parts)
    parts["method"] = read_prompt("investigator/method")
    return fill(sample.own_prompt or read_prompt("investigator/system"), parts)


async def _look_up_in_sandbox(state: TaskState, topic: str, component: str, detail: str) -> LookUp:
    answer = await ask_engine(state, look_up, topic=topic, component=component, detail=detail)
    return LookUp(*answer)


def look_up_tools(find: Finder) -> list[Tool]:
    async def ask(topic: str, component: str, detail: str | None = None) -> str:
        found = await find(topic, component[:_LONGEST_ARGUMENT], (detail or "")[:_LONGEST_ARGUMENT])
        log_status(CallStatus("unknown_name" if found.is_unclear else "ok"))
        return found.text

    async def show_series(component: str, kpi: str | None = None) -> str:
        """Show one series of a component, minute by minute.

        Args:
            component: A component's name.
            kpi: The series' name. Leave it out to list the component's changes and series.
        """
        return await ask("series", component, kpi)

    async def show_calls(component: str) -> str:
        """Show a component's callers and callees, with failed calls and waits.

        Args:
            component: A component's name.
        """
        return await ask("calls", component)

    async def show_logs(component: str, contains: str | None = None) -> str:
        """Show the kinds of log line that a component wrote, and when.

        Args:
            component: A component's name.
            contains: Show only the kinds that hold this text, each with an example.
        """
        return await ask("logs", component, contains)

    async def compare_peers(component: str, kpi: str | None = None) -> str:
        """Show whether a series changed on similar components at the same time.

        Args:
            component: A component's name.
            kpi: The series' name. Leave it out for the one that changed most.
        """
        return await ask("peers", component, kpi)

    # In a sandbox, one kernel answers them all, a call at a time.
    functions = (show_series, show_calls, show_logs, compare_peers)
    return [ToolDef(function, parallel=False).as_tool() for function in functions]
