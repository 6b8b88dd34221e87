"""The floor: a solver that answers without a model and without looking at the telemetry."""

from datetime import datetime
from pathlib import Path

from inspect_ai.model import ModelOutput
from inspect_ai.solver import Generate, Solver, TaskState, solver

from openrca_inspect.agents.briefing import current_system
from openrca_inspect.agents.guessing import STRATEGIES, Blind, History, make_guess
from openrca_inspect.cases.cases import recorded_failures
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.sample_store import OpenRCA
from openrca_inspect.scoring.answers import write_answer
from openrca_inspect.switches import parse_choice


@solver
def guess(strategy: str = "random", seed: int = 0) -> Solver:
    """Answer from the question and the list of candidates alone.

    Args:
        strategy: `random` draws a candidate and a minute. `first` names the first candidate and
            the middle of the window. `prior` names the commonest labels of the system's other
            days, and is `first` where there is no other day.
        seed: The seed of `random` in the first epoch. Each further epoch adds 1.
    """
    strategy = parse_choice("strategy", strategy, STRATEGIES)
    if not isinstance(seed, int):
        raise OpenRCAError(f"seed must be a whole number, not {seed!r}.")

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        system, sample = current_system(), state.store_as(OpenRCA)
        start = datetime.fromisoformat(state.metadata["window_start"])
        asked = Blind(sample.case_id, system.description, start, state.metadata["failures"])
        data_dir = Path(sample.host_data_dir)
        history = History(recorded_failures(data_dir, system)) if strategy == "prior" else None
        predictions = make_guess(strategy, asked, seed=seed + state.epoch - 1, history=history)
        state.output = ModelOutput.from_content(
            "guess", f"```json\n{write_answer(predictions)}\n```"
        )
        state.messages.append(state.output.message)
        return state

    return solve
