"""A baseline with no model: the evidence engine's best suspects, given as the answer."""

from datetime import datetime

from inspect_ai.model import ChatMessageAssistant, ContentImage, ContentText, ModelOutput
from inspect_ai.solver import Generate, Solver, TaskState, solver

from openrca_inspect.agents.briefing import current_system
from openrca_inspect.agents.engine_calls import ask_engine, ask_with_figures
from openrca_inspect.cases.criteria import TIME_FORMAT
from openrca_inspect.cases.records import WINDOW
from openrca_inspect.evidence import remote
from openrca_inspect.sample_store import OpenRCA
from openrca_inspect.scoring.answers import Prediction, write_answer
from openrca_inspect.systems.description import System

_SUSPECTS_SHOWN, _SUSPECTS_PLOTTED = 8, 4


@solver
def detector() -> Solver:
    """Name the failures from changes in KPIs, logs and calls between components.

    It uses only the system's description and what the question states: the window and the number
    of failures.
    """

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        system, sample = current_system(), state.store_as(OpenRCA)
        failures, found = sample.failures, []
        if sample.telemetry != "none":
            found = await ask_engine(state, remote.leading, count=failures)
            summary = await ask_engine(state, remote.summary, count=_SUSPECTS_SHOWN)
            figures: list[ContentImage] = []
            if sample.plots:
                count = min(failures, _SUSPECTS_PLOTTED)
                _, figures = await ask_with_figures(state, remote.plot, count=count)
            # Indented, so that a viewer shows the telemetry's names and lines as plain text.
            shown = ContentText(text="\n".join(f"    {line}" for line in summary.splitlines()))
            state.messages.append(ChatMessageAssistant(content=[shown, *figures]))

        start = datetime.fromisoformat(state.metadata["window_start"])
        guesses = [_without_evidence(system, start)] * (failures - len(found))
        answer = write_answer(_prediction(system, *named) for named in sorted(found + guesses))
        remark = f"Guessed for lack of evidence: {len(guesses)} of {failures}.\n\n"
        state.output = ModelOutput.from_content(
            "detector", f"{remark if guesses else ''}```json\n{answer}\n```"
        )
        state.messages.append(state.output.message)
        return state

    return solve


def _without_evidence(system: System, start: datetime) -> list[object]:
    """Where nothing shows, the likeliest reason is the one that shows in the fewest KPIs."""
    description = system.description
    reason = min(description.reasons, key=lambda reason: len(reason.rises + reason.falls))
    middle = (start + WINDOW / 2).timestamp()
    return [middle, description.components[reason.levels[0]][0], reason.name]


def _prediction(system: System, onset: float, component: str, reason: str) -> Prediction:
    time = f"{datetime.fromtimestamp(onset, system.zone):{TIME_FORMAT}}"
    return {"time": time, "component": component, "reason": reason}
