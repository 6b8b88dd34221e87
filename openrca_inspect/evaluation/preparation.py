"""The set-up that every solver gets: a working sandbox, the system prompt and the tools."""

import hashlib
from collections.abc import Mapping
from typing import Any

from inspect_ai.model import ChatMessageSystem, get_model
from inspect_ai.solver import Generate, Solver, TaskState, solver

from openrca_inspect.agents.prompting import fill, prompt_parts, read_prompt
from openrca_inspect.agents.served.accounts import stop_futile_retries
from openrca_inspect.attempts import Reach, raise_inherited_error, reaching
from openrca_inspect.backends.startup import MissingTelemetry, start_kernel
from openrca_inspect.backends.tools import telemetry_tools
from openrca_inspect.cases.cases import Case
from openrca_inspect.cases.criteria import TASK_ELEMENTS
from openrca_inspect.data.source import Source
from openrca_inspect.evaluation.options import Options
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.sample_store import OpenRCA


class Run:
    """What set-up needs. Not a dataclass, or Inspect would log it and identify the task by it."""

    def __init__(self, options: Options, source: Source, cases: list[Case]) -> None:
        self.options = options
        self.source = source
        self.cases = {case.id: case for case in cases}
        self.systems = list({case.system.name: case.system for case in cases}.values())
        """As the model sees them."""
        self._by_row = {(case.system.name, case.question.row): case for case in cases}

    def case_of(self, metadata: Mapping[str, Any], sample_id: object) -> Case:
        """The metadata decides, since some trainers give the samples ids of their own."""
        if "system" in metadata and "row" in metadata:
            case = self._by_row.get((metadata["system"], metadata["row"]))
        else:
            case = self.cases.get(str(sample_id))
        if case is None:
            raise OpenRCAError(
                f"Sample {sample_id} is none of this task's cases. A copy of a sample must keep "
                "its metadata, whose system and row name the case."
            )
        return case


def digest_prompts(run: Run) -> str:
    """Of the system prompts, as far as they are known before a sandbox starts."""
    options = run.options
    settings = {(case.system.name, options.workspace(case)): case for case in run.cases.values()}
    prompts = sorted(
        fill(options.prompt_template, prompt_parts(case.system, workspace, {}, ()))
        for (_, workspace), case in settings.items()
    )
    return hashlib.sha256(repr(prompts).encode()).hexdigest()


@solver
def prepare_case(run: Run, prompts_sha256: str) -> Solver:
    """Check the sandbox before the first model call, so that our faults are never scored.

    Args:
        run: The task's options, data and cases.
        prompts_sha256: Part of the task's identity, so an eval-set never mixes two prompts.
    """

    async def solve(state: TaskState, generate: Generate) -> TaskState:
        sample = state.store_as(OpenRCA)
        sample.setup_pending = True
        raise_inherited_error()
        # Here too, for a solver of the user's own.
        stop_futile_retries(get_model())
        case = run.case_of(state.metadata, state.sample_id)
        describe_case(run, case, sample)
        await start_kernel(run.options.backend, run.source, case.system, run.options.scope(case))
        state.messages.insert(0, ChatMessageSystem(content=system_prompt(run, case, sample)))
        state.tools = telemetry_tools()
        sample.setup_pending = False
        return state

    return solve


def describe_case(run: Run, case: Case, sample: OpenRCA) -> None:
    """Fill in what is known of a sample, or of a training episode, before its sandbox starts."""
    has_telemetry = run.options.scope(case) is not None
    if has_telemetry and not run.source.has_day(case.system, case.day):
        plain = run.source.plain
        missing = MissingTelemetry(
            f"{run.options.dataset if plain.cache else plain.root} has no telemetry "
            f"in {Scope(case.system.name, case.plain.day).folder}, the day of {case.id}. Add it, "
            "choose other cases, or name an empty data_dir to download into."
        )
        raise reaching(Reach.DAY, missing)
    sample.case_id = case.id
    sample.system, sample.host_data_dir = case.system.name, str(run.source.root)
    if run.options.is_own or case.original:
        sample.description = case.system.description.model_dump(mode="json")
    sample.failures = case.question.failures
    sample.asked = list(TASK_ELEMENTS[case.question.task_index])
    if run.options.prompt_template != read_prompt("system"):
        sample.own_prompt = run.options.prompt_template
    for name, value in run.options.workspace(case)._asdict().items():
        setattr(sample, name, value)
    if has_telemetry:
        sample.absent_tables = run.source.absent_tables(case.system, case.day)


def system_prompt(run: Run, case: Case, sample: OpenRCA) -> str:
    workspace = run.options.workspace(case)
    parts = prompt_parts(case.system, workspace, sample.libraries, sample.absent_tables)
    return fill(run.options.prompt_template, parts)
