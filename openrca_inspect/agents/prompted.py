"""The paper's prompting baselines: one model call on a sample of the half hour."""

import re
from contextlib import nullcontext
from datetime import datetime

from inspect_ai.log import transcript
from inspect_ai.model import ChatMessageSystem, get_model
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import suspend_turn_limit

from openrca_inspect.agents import excerpt_text
from openrca_inspect.agents.briefing import current_prompt_parts, current_system
from openrca_inspect.agents.compaction import DEFAULT_SHARE, context_window
from openrca_inspect.agents.engine_calls import take_excerpts
from openrca_inspect.agents.prompting import fill, read_prompt, with_notes
from openrca_inspect.agents.served.histories import reported_tokens
from openrca_inspect.agents.served.model import ServedModel, Warned, overflowed
from openrca_inspect.attempts import Reach, reaching
from openrca_inspect.evidence.excerpts import Excerpt
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.sample_store import OpenRCA
from openrca_inspect.switches import parse_choice, parse_whole_number
from openrca_inspect.systems.description import Description

# Half of what prose takes, since most of a sample is digits and ids.
BYTES_PER_TOKEN = 2
# Tokenizers part text at least this often, so a server that counts far fewer has not read it all.
_PIECE = re.compile(r"\d{1,3}|[\W_]?[^\W\d_]+|[\W_]+")
_FEWEST_TOKENS_PER_PIECE = 0.7


@solver
def prompted(
    sampling: str = "balanced", reasoning: str = "direct", budget: int | None = None
) -> Solver:
    """Ask once, with a sample of the half hour's telemetry and no tools.

    Args:
        sampling: `oracle` shows the KPIs that the system's description ties to any reason.
            `balanced` shows as many, drawn at random from each metric table in turn.
        reasoning: `direct` asks for the answer alone, and `cot` for the steps to it first.
        budget: The prompt's size in tokens of two bytes, to which the sample is cut evenly.
            The default is 0.8 of the model's context window.
    """
    sampling = parse_choice("sampling", sampling, ("oracle", "balanced"))
    request = read_prompt(f"prompted/{parse_choice('reasoning', reasoning, ('direct', 'cot'))}")
    stated = None if budget is None else parse_whole_number("budget", budget, lowest=1)
    warned: Warned = set()

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        description = current_system().description
        sample = state.store_as(OpenRCA)
        start = datetime.fromisoformat(state.metadata["window_start"])
        *earlier, question = (message for message in state.messages if message.role != "system")
        opening = [ChatMessageSystem(content=_system_prompt(sample)), *earlier]
        whole: list[Excerpt] = []
        if sample.telemetry != "none":
            _check_oracle(sampling, description)
            whole = await take_excerpts(state, sampling, seed=sample.case_id)

        texts = [*(message.text for message in opening), question.text, request]
        fixed = sum(len(f"{text}\n\n".encode()) for text in texts)
        tokens = stated or int(DEFAULT_SHARE * context_window())
        if stated and stated * BYTES_PER_TOKEN <= fixed:
            no_room = OpenRCAError(
                f"budget={stated} leaves no room for telemetry, since the prompt and the question "
                f"take {fixed // BYTES_PER_TOKEN}. Raise it."
            )
            raise reaching(Reach.RUN, no_room)
        state.tools = []
        model = ServedModel(get_model(), warned, shortens_opening=True)
        room = tokens * BYTES_PER_TOKEN - fixed
        refusals = 0
        while True:
            shown = excerpt_text.fit(whole, description, start, room)
            text = excerpt_text.write(shown, description, start)
            content = "\n\n".join(filter(None, (question.text, text, request)))
            state.messages = [*opening, question.model_copy(update={"content": content})]
            size = len(text.encode())
            state.metadata["excerpt"] = {
                "budget": (fixed + room) // BYTES_PER_TOKEN,
                "refusals": refusals,
                "bytes_shown": size,
                "bytes_sampled": len(excerpt_text.write(whole, description, start).encode()),
                "tables": {
                    full["path"]: {"shown": len(part["items"]), "sampled": len(full["items"])}
                    for part, full in zip(shown, whole, strict=True)
                },
            }
            # Inspect counts a refused request as a turn, though the model never saw it.
            with suspend_turn_limit() if refusals else nullcontext():
                state.output = await model.reply(state.messages)
            if not (overflowed(state.output) and text):
                break
            room = size // 2
            refusals += 1

        if shown != whole:
            model.note("sample_cut")
            transcript().info({"Cut to fit": state.metadata["excerpt"]}, source="openrca")
        if overflowed(state.output):
            model.note("prompt_overflow")
        elif 0 < reported_tokens(state.output) < _fewest_tokens(text):
            model.note("prompt_truncated")
        state.messages.append(state.output.message)
        return state

    return solve


def _fewest_tokens(text: str) -> float:
    return _FEWEST_TOKENS_PER_PIECE * len(_PIECE.findall(text))


def _system_prompt(sample: OpenRCA) -> str:
    parts = current_prompt_parts()
    setting = "no_telemetry" if sample.telemetry == "none" else "telemetry"
    evidence = fill(read_prompt(f"prompted/{setting}"), parts)
    # Among them is when to name a pod, and when its service.
    parts["telemetry"] = with_notes(evidence, current_system().description)
    return fill(sample.own_prompt or read_prompt("prompted/system"), parts)


def _check_oracle(sampling: str, description: Description) -> None:
    if sampling == "oracle" and not any(
        reason.rises or reason.falls for reason in description.reasons
    ):
        no_kpis = OpenRCAError(
            "sampling=oracle shows the KPIs in the reasons' `rises` and `falls`, and system.toml "
            "has none. Add them, or use -S sampling=balanced."
        )
        raise reaching(Reach.RUN, no_kpis)
