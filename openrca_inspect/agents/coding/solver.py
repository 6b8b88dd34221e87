"""A coding agent with its own prompt and tools, in the same sandbox as every other solver."""

from inspect_ai.agent import Agent, AgentState
from inspect_ai.model import ChatMessage, ChatMessageSystem, ChatMessageUser
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import sandbox

from openrca_inspect.agents.briefing import current_prompt_parts
from openrca_inspect.agents.coding.programs import PROGRAMS, Program, require_inspect_swe
from openrca_inspect.agents.coding.requests import Requests
from openrca_inspect.agents.prompting import coding_agent_parts, fill, read_prompt
from openrca_inspect.agents.served.model import Warned
from openrca_inspect.attempts import Reach, reaching
from openrca_inspect.backends.calls import call_kernel
from openrca_inspect.backends.image import AGENTS_VARIABLE
from openrca_inspect.backends.registry import UNISOLATED
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.sample_store import OpenRCA
from openrca_inspect.switches import parse_choice

_KILLED_BY = {"out_of_memory": "ran out of memory", "too_many_processes": "had too many processes"}


@solver
def coding_agent(agent: str = "claude_code") -> Solver:
    """Run a coding agent on the eval's model, with web search off. Its last message is the answer.

    It needs the extra `coding-agents`. In Docker, a task that starts with this solver adds the
    programs to its image. After the task's `max_turns` requests to the model, it is asked for its
    answer.

    Args:
        agent: `claude_code` or `codex_cli`.
    """
    program = PROGRAMS[parse_choice("agent", agent, list(PROGRAMS))]
    require_inspect_swe()
    warned: Warned = set()

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        state.metadata["agent_version"] = await _version(program, state.store_as(OpenRCA))
        await run_program(program, state, warned)
        return state

    return solve


async def run_program(program: Program, state: TaskState, warned: Warned) -> None:
    """Start it again after a stall or a kill, until the model has answered or must stop."""
    sample = state.store_as(OpenRCA)
    state.tools = []
    prompt = ChatMessageSystem(content=_system_prompt(sample))
    conversation = AgentState(messages=[prompt, *_without_system(state.messages)])
    requests = Requests(sample, warned)
    run = program.build(requests.answer, sample.cell_timeout)
    try:
        with requests.scope:
            while True:
                reminder = await _run_once(run, conversation, requests, sample)
                if not reminder:
                    break
                # inspect-swe would hand the program its own system prompt as ours.
                said = _without_system(conversation.messages)
                conversation.messages = [prompt, *said, ChatMessageUser(content=reminder)]
    finally:
        # A limit ends the agent with an exception, and the log must still hold the turns.
        state.output = conversation.output
        state.messages = requests.as_sent(conversation.messages)
    if requests.error:
        raise requests.error
    if requests.ending:
        messages, state.output = requests.ending
        state.messages = [*messages, state.output.message]
    await _new_kernel_events(sample)


def _without_system(messages: list[ChatMessage]) -> list[ChatMessage]:
    return [message for message in messages if message.role != "system"]


async def _run_once(
    run: Agent, conversation: AgentState, requests: Requests, sample: OpenRCA
) -> str:
    """Run the program until it ends. Returns what to tell the model, unless that is the end."""
    turns_before = requests.turns
    try:
        ended = await run(conversation)
    except RuntimeError:
        events = await _new_kernel_events(sample)
        causes = [_KILLED_BY[event] for event in events if event in _KILLED_BY]
        if not causes or requests.turns == turns_before:
            raise
        cause = " and ".join(causes)
        return f"The sandbox {cause}, so your commands were killed. Use less, and go on."
    conversation.messages = ended.messages
    conversation.output = ended.output
    return requests.reminder_after(conversation.output)


async def _new_kernel_events(sample: OpenRCA) -> list[str]:
    """The kernel reports kills only after a call, which fails if they were the machine's."""
    before = dict(sample.kernel_events)
    await call_kernel("bash", "true")
    return [event for event, count in sample.kernel_events.items() if count > before.get(event, 0)]


def _system_prompt(sample: OpenRCA) -> str:
    parts = coding_agent_parts(current_prompt_parts(), sample.telemetry)
    return fill(sample.own_prompt or read_prompt("system"), parts)


async def _version(program: Program, sample: OpenRCA) -> str:
    """What the program says of itself, once it is known that it may and can run here."""
    if sample.backend in UNISOLATED:
        unsafe = OpenRCAError(
            f"coding_agent does not run with sandbox={sample.backend}, where it would have your "
            "files, the network and the labels. Use -T sandbox=docker."
        )
        raise reaching(Reach.RUN, unsafe)
    result = await sandbox().exec(["bash", "-c", '"$0" --version', program.command], timeout=120)
    if not result.success:
        missing = OpenRCAError(
            f"The sandbox cannot run `{program.command}` ({result.stderr.strip()[:500]}). Set "
            f"{AGENTS_VARIABLE}=true for the run, and for `openrca k8s image` if you use it. Or "
            "name a docker_image that has the program on PATH."
        )
        raise reaching(Reach.RUN, missing)
    return result.stdout.strip()
