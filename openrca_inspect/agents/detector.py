"""A baseline with no model: it looks for sustained KPI deviations, through the `python` tool."""

import json
from datetime import datetime
from importlib.resources import files
from pprint import pformat
from typing import Any

from inspect_ai.model import ChatMessageAssistant, ModelOutput, execute_tools
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.tool import ToolCall

from openrca_inspect.benchmark.criteria import TIME_FORMAT
from openrca_inspect.benchmark.records import WINDOW
from openrca_inspect.benchmark.systems import UNITS_PER_SECOND, System, select_systems
from openrca_inspect.sandbox.tools import python
from openrca_inspect.scoring.answers import Prediction, write_answer

_SEARCH = """\
spec = {spec}
deviations = find_deviations(Path(DATA_DIR, {folder!r}), spec)
deviations.head(10)"""
_CONCLUDE = "print(json.dumps(name_failures(deviations, spec)))"


@solver
def detector() -> Solver:
    """Name the strongest sustained deviations among the KPIs in the system's description.

    It uses only what the question states: the system, the window and the number of failures.
    """

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        (system,) = select_systems(state.metadata["system"])
        start = datetime.fromisoformat(state.metadata["window_start"])
        day, failures = state.metadata["day"], state.metadata["failures"]
        search = _SEARCH.format(
            spec=pformat(_spec(system, day, start, failures), width=100, compact=True),
            folder=f"{system.name}/telemetry/{day}",
        )
        analysis = (files("openrca_inspect.agents") / "detection.py").read_text("utf-8")

        await _run_cell(state, "Define the analysis.", analysis)
        await _run_cell(state, "Look for deviations that begin in the window.", search)
        result = await _run_cell(state, "Name the strongest.", _CONCLUDE)
        try:
            found = json.loads(result.splitlines()[0])
        except ValueError:
            raise RuntimeError(f"The detector's analysis failed: {result}") from None

        predictions: list[Prediction] = [
            {
                "time": f"{datetime.fromtimestamp(each['onset'], system.zone):{TIME_FORMAT}}",
                "component": each["component"],
                "reason": each["reason"],
            }
            for each in sorted(found, key=lambda each: each["onset"])
        ]
        predictions += [_guess(system, start)] * (failures - len(predictions))
        answer = f"```json\n{write_answer(predictions)}\n```"
        state.output = ModelOutput.from_content("detector", answer)
        state.messages.append(state.output.message)
        return state

    return solve


async def _run_cell(state: TaskState, purpose: str, code: str) -> str:
    call = ToolCall(f"cell-{len(state.messages)}", "python", {"code": code})
    state.messages.append(ChatMessageAssistant(content=purpose, tool_calls=[call]))
    results = (await execute_tools(state.messages, [python()])).messages
    state.messages.extend(results)
    return results[0].text


def _spec(system: System, day: str, start: datetime, failures: int) -> dict[str, Any]:
    description = system.description
    levels = description.components
    pods_of = {
        service: [pod for pod in levels.get("pod", ()) if pod.startswith(service)]
        for service in levels.get("service", ())
    }
    return {
        "start": start.timestamp(),
        "end": (start + WINDOW).timestamp(),
        "failures": failures,
        "pods_of": {service: pods for service, pods in pods_of.items() if pods},
        "components": {level: list(names) for level, names in levels.items()},
        "tables": [
            {
                "path": table.path,
                "time": table.time_column,
                "per_second": UNITS_PER_SECOND[table.unit_on(day)],
                **table.series.model_dump(),
            }
            for table in description.tables
            if table.series
        ],
        "signs": [
            {"reason": reason.name, "kpi": kpi, "direction": direction, "levels": reason.levels}
            for reason in description.reasons
            for direction, kpis in ((1, reason.rises), (-1, reason.falls))
            for kpi in kpis
        ],
    }


def _guess(system: System, start: datetime) -> Prediction:
    """With nothing in the KPIs, the likeliest reason is the one that shows in fewest of them."""
    reason = min(system.description.reasons, key=lambda each: len(each.rises + each.falls))
    return {
        "time": f"{start + WINDOW / 2:{TIME_FORMAT}}",
        "component": system.description.components[reason.levels[0]][0],
        "reason": reason.name,
    }
