"""The leaderboard's protocol: a controller that plans, and an executor that writes the code."""

import logging
from dataclasses import dataclass
from functools import cache
from itertools import count

from inspect_ai.agent import Agent, AgentState, agent
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ModelOutput, get_model
from inspect_ai.util import span, store_as

from openrca_inspect.agents.allowance import Allowance
from openrca_inspect.agents.briefing import current_prompt_parts
from openrca_inspect.agents.conversation import Conversation
from openrca_inspect.agents.executor import Executor
from openrca_inspect.agents.forced_answer import ask_for_answer, note_forced_answer
from openrca_inspect.agents.prompting import fill, read_prompt
from openrca_inspect.agents.replies import MalformedStep, read_final_answer, read_step
from openrca_inspect.agents.served.model import ServedModel, Warned, overflowed
from openrca_inspect.agents.served.stalls import stall_in
from openrca_inspect.sample_store import ForcedBy, OpenRCA
from openrca_inspect.scoring.official import read_official
from openrca_inspect.scoring.tolerant import read_tolerant
from openrca_inspect.switches import parse_whole_number

logger = logging.getLogger(__name__)

PUBLISHED_STEPS = 25
DEFAULT_MAX_TURNS = 30


@agent
def rca_agent(max_steps: int = PUBLISHED_STEPS) -> Agent:
    """A controller gives one instruction a step to an executor, which writes and runs a cell.

    The executor is the model in the role `executor`, or else the same model.

    Args:
        max_steps: The most steps before the answer. The task's `max_turns` limits them too.
    """
    max_steps = parse_whole_number("max_steps", max_steps, lowest=0)

    warned: Warned = set()

    @cache
    def steps_within(max_turns: int) -> int:
        return _step_limit(max_steps, max_turns)

    async def execute(state: AgentState) -> AgentState:
        """Diagnose the failure.

        Args:
            state: The conversation so far.
        """
        # Otherwise Inspect would score the latest step if a limit ended the sample.
        state.output = ModelOutput()
        sample = store_as(OpenRCA)
        sample.plots = False
        sample.max_turns = steps_within(sample.max_turns)
        parts = current_prompt_parts()
        if state.messages[0].role == "system":
            del state.messages[0]
        prompt = _controller_prompt(sample.own_prompt, parts)
        state.messages.insert(0, ChatMessageSystem(content=prompt))
        served = ServedModel(get_model(), warned)
        controller = Conversation(served, state.messages)
        executor = Executor(fill(read_prompt("rca_executor"), parts), warned)
        allowance = Allowance(state.messages)

        work = _Work()
        with allowance.until_time_to_answer() as deadline:
            await _take_steps(work, controller, executor, allowance, sample.max_turns)
        if deadline.cancelled_caught:
            work.forced_by = "time"
        if work.overflow and work.steps == 1:
            state.output = work.overflow
            return state
        if work.forced_by:
            note_forced_answer(sample, work.forced_by)

        async with span("answer", type="controller"):
            request = fill(read_prompt("rca_answer"), parts | {"question": _question(state)})
            controller.say(request, work.report)
            if work.forced_by in {None, "turns"}:
                steps_left = sample.max_turns - work.steps
                await _take_answer(controller, state, sample.failures, steps_left)
                if not overflowed(state.output):
                    return state
            is_too_long = work.forced_by in {None, "turns", "context"}
            output = await ask_for_answer(served, controller.view(), [], allowance, is_too_long)
            _record_answer(controller, state, output)
        return state

    return execute


@dataclass
class _Work:
    """How far the steps have come. The time limit can end them at any point."""

    steps: int = 0
    report: str = ""
    """What the controller has yet to hear."""
    forced_by: ForcedBy | None = None
    overflow: ModelOutput | None = None


async def _take_steps(
    work: _Work, controller: Conversation, executor: Executor, allowance: Allowance, most: int
) -> None:
    while work.steps < most:
        work.steps += 1
        if work.report:
            controller.say(f"Give step {work.steps} of at most {most}, as JSON.", work.report)
            work.report = ""
        async with span(f"step {work.steps}", type="controller"):
            output = await controller.generate()
            if overflowed(output):
                work.overflow = output
                work.forced_by = "context"
                return
            allowance.note_reply(output)
            controller.record(output)
            work.report = await _take_step(work.steps, output.completion, executor)
        if not work.report:
            return
        next_request = [*controller.view(), ChatMessageUser(content=work.report)]
        work.forced_by = allowance.end_step(next_request, len(controller.messages) + 1)
        if work.forced_by:
            return
    work.forced_by = "turns"


def _step_limit(max_steps: int, max_turns: int) -> int:
    """The lower of the two. Raising only one of them has no effect, which deserves a warning."""
    only_turns_were_set = max_turns != DEFAULT_MAX_TURNS and max_steps == PUBLISHED_STEPS
    steps_were_set = max_steps != PUBLISHED_STEPS
    if only_turns_were_set and max_turns > max_steps:
        logger.warning(f"rca_agent stops after {max_steps} steps. Add -S max_steps={max_turns}.")
    if steps_were_set and max_steps > max_turns:
        logger.warning(f"rca_agent stops after {max_turns} steps. Add -T max_turns={max_steps}.")
    return min(max_steps, max_turns)


def _controller_prompt(own_prompt: str, parts: dict[str, str]) -> str:
    """The briefing, which the user can replace, and the rules that the loop depends on."""
    # The answer's format would contradict that of a step, so it waits for the last request.
    briefing = fill(own_prompt or read_prompt("rca_controller"), parts | {"answer_format": ""})
    return f"{briefing.strip()}\n\n{fill(read_prompt('rca_steps'), parts)}"


def _question(state: AgentState) -> str:
    return next(message.text for message in state.messages if message.role == "user")


async def _take_step(number: int, reply: str, executor: Executor) -> str:
    """What the controller hears next, or nothing if it has finished."""
    try:
        step = read_step(reply)
    except MalformedStep as problem:
        return (
            f"Nothing was run, because your reply is not a step: {problem}. A step is one JSON "
            'object with the keys "analysis", "completed" and "instruction".'
        )
    if step.completed:
        return ""
    async with span(f"executor, step {number}", type="agent"):
        return await executor.carry_out(step.instruction)


def _record_answer(controller: Conversation, state: AgentState, output: ModelOutput) -> None:
    state.output = output.model_copy(update={"completion": read_final_answer(output.completion)})
    if not overflowed(output):
        controller.record(output)


async def _take_answer(
    controller: Conversation, state: AgentState, failures: int, steps_left: int
) -> None:
    """A misspelt answer stands. No answer is asked for again: once, or while steps are left if
    the reply was empty or a tool call."""
    for asked_again in count():
        output = await controller.generate()
        _record_answer(controller, state, output)
        if overflowed(output):
            return
        stalled = stall_in(output)
        text = output.completion
        holds_answer = any(read_official(text, failures)) or read_tolerant(text, failures)
        if holds_answer and not stalled:
            return
        # A reply that is cut off costs too many tokens to be tried again and again.
        may_use_steps = stalled and output.stop_reason != "max_tokens"
        further_requests = 1 + steps_left if may_use_steps else 1
        if asked_again >= further_requests:
            return
        controller.say("That holds no answer. Give it now, as the JSON that was just described.")
