"""The one builder behind every task."""

import hashlib
import logging
from collections import Counter
from functools import partial
from typing import Any

from inspect_ai import Task
from inspect_ai.dataset import MemoryDataset, Sample
from inspect_ai.log import HeadlineMetric
from inspect_ai.util import SandboxEnvironmentSpec

from openrca_inspect.agents.analyst import analyst
from openrca_inspect.backends.csv_cache import CsvCache
from openrca_inspect.backends.interface import Backend
from openrca_inspect.cases.cases import Case, read_cases
from openrca_inspect.cases.pilots import choose_pilot
from openrca_inspect.cases.splits import check_split, side_of, with_generated_sides
from openrca_inspect.data.csv_cache import give_way_to_pull
from openrca_inspect.data.disguise.source import DisguisedSource, disguised_source
from openrca_inspect.data.linked_telemetry import linked_source
from openrca_inspect.data.own_data import query_bytes, read_own_cases
from openrca_inspect.data.source import Source, open_source
from openrca_inspect.evaluation.arguments import Arguments
from openrca_inspect.evaluation.machine_check import MachineCheckedTask
from openrca_inspect.evaluation.options import Options, read_options
from openrca_inspect.evaluation.preparation import Run, digest_prompts, prepare_case
from openrca_inspect.evaluation.pull_progress import register_source
from openrca_inspect.evaluation.solver_image import SolverImage
from openrca_inspect.evaluation.supervisor import Day, Supervisor
from openrca_inspect.evaluation.viewer import viewer_config
from openrca_inspect.plurals_and_lists import listed
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.runtime.pull.download import check_disk
from openrca_inspect.scoring.scorer import openrca_case, openrca_score

logger = logging.getLogger(__name__)

# Raise it whenever a change to the prompts, tools, data or scorer can change a score.
TASK_VERSION = 3
_GAPS_SHOWN = 5


def build_task(family: str | None, arguments: Arguments) -> Task:
    """The task for one family of systems, such as Market, for all (`None`), or for `OWN`."""
    run, whole = plan_run(family, arguments)
    options, source, cases = run.options, run.source, list(run.cases.values())
    setup = prepare_case(run, digest_prompts(run))
    gaps = find_gaps(options, source, cases)
    _warn_of_disk(options, source, cases)
    sandboxes_on = partial(_sandboxes, options, source, cases)
    sandboxes = sandboxes_on(options.backend)
    samples = [case_sample(case, sandboxes[case.id]) for case in cases]
    days = _days(options, source, cases)
    supervisor = Supervisor(
        options.backend,
        days,
        SolverImage(options.backend, samples, sandboxes_on),
        partial(new_csv_cache, run),
    )
    csv_cache = new_csv_cache(run)
    # Only now, since importing it registers a hook that Inspect announces in every eval.
    from openrca_inspect.evaluation import hook  # noqa: F401

    register_source(source, run.systems, options.disguise)
    name = options.systems[0].description.name if options.is_own else "OpenRCA"
    is_generated = source.plain.is_generated
    tags = {
        "generated-data": is_generated,
        "partial-data": gaps,
        "pilot": options.pilot,
        "disguised": options.disguise is not None,
    }
    return MachineCheckedTask(
        check_machine=partial(options.backend.check_machine, source),
        runs_day_by_day=any(csv_cache.entries(day.scope) for day in set(days.values())),
        dataset=MemoryDataset(samples, name=f"{name} (generated data)" if is_generated else name),
        setup=setup,
        solver=analyst(),
        scorer=[openrca_score(), openrca_case()],
        sandbox=sandboxes[cases[0].id],
        # The other samples finish, and the log's status is still an error.
        continue_on_fail=True,
        early_stopping=supervisor,
        headline_metric=HeadlineMetric(score="strict", metric="accuracy"),
        viewer=viewer_config(),
        version=TASK_VERSION,
        tags=[tag for tag, applies in tags.items() if applies],
        metadata={"openrca": run_record(run, whole, gaps)},
    )


def run_record(run: Run, whole: list[Case], gaps: list[str]) -> dict[str, Any]:
    """What a report needs to know of the data and the protocol."""
    return {
        **_provenance(run.options, run.source.plain, gaps),
        **_disguise_record(run.source),
        **({"pilot": len(run.cases)} if run.options.pilot else {}),
        # The hook fills it in, since a task is not told its model.
        "server": None,
        "whole_task": _outline(run.options, run.source.plain, whole),
    }


def plan_run(family: str | None, arguments: Arguments) -> tuple[Run, list[Case]]:
    """The options, data and cases of that task, and the cases that a pilot is drawn from."""
    options = read_options(family, arguments)
    source = open_source(options.data_dir, options.systems, options.dataset, options.revision)
    whole = _choose_cases(options, source)
    cases = choose_pilot(whole, options.pilot) if options.pilot else whole
    if options.disguise is not None:
        source = disguised = disguised_source(source, options.systems, options.disguise)
        cases = [disguised.disguises.of(case.system).case(case) for case in cases]
    elif options.is_own and options.backend.uses_host_data and options.telemetry != "none":
        source = linked_source(source, options.systems)
    return Run(options, source, cases), whole


def _choose_cases(options: Options, source: Source) -> list[Case]:
    check_split(options.split, options.systems)
    if (options.split, options.telemetry) == ("train", "system"):
        logger.warning(
            "With telemetry=system, a training sandbox holds the test days too. Use telemetry=day."
        )
    read = read_own_cases if options.is_own else read_cases
    offered = []
    for system in options.systems:
        own = read(options.data_dir, system)
        offered += with_generated_sides(system, own, options.split) if source.is_generated else own
    cases = [
        case
        for case in offered
        if case.question.difficulty in options.difficulties
        and options.split in {"all", side_of(case)}
    ]
    chosen = cases if options.num_examples == -1 else cases[: options.num_examples]
    if not chosen:
        raise OpenRCAError(
            "No case is left to run. Widen systems, difficulty or split, or raise num_examples "
            "(-1 is all)."
        )
    return chosen


def case_sample(case: Case, sandbox: SandboxEnvironmentSpec | None) -> Sample:
    question = case.question
    return Sample(
        id=case.id,
        input=question.instruction,
        target=question.scoring_points,
        sandbox=sandbox,
        metadata={
            "system": case.system.name,
            "row": question.row,
            "task_index": question.task_index,
            "difficulty": question.difficulty,
            "difficulty_level": question.difficulty_level,
            "day": case.day,
            "split": side_of(case),
            "window": case.window,
            "window_start": case.window_start.isoformat(),
            "timezone": case.system.description.timezone,
            "failures": question.failures,
            **({} if case.hardness is None else {"hardness": case.hardness}),
        },
    )


def find_gaps(options: Options, source: Source, cases: list[Case]) -> list[str]:
    """What the sandboxes should see and will not. Warns once if there is any."""
    gaps, source = [], source.plain
    for system in options.systems if options.telemetry != "none" else []:
        days = {case.plain.day for case in cases if case.system.name == system.name}
        gaps += source.gaps(system, days, every_day=bool(days) and options.telemetry == "system")
    if gaps:
        logger.warning(
            f"{options.dataset if source.cache else source.root} lacks "
            f"{listed(gaps, _GAPS_SHOWN)}. The log marks this run as partial, and a "
            "case with no telemetry for its own day is a sample error."
        )
    return gaps


def _scopes(options: Options, source: Source, cases: list[Case]) -> dict[str, Scope | None]:
    """What each case's sandbox sees. A case without telemetry sees nothing, and fails in set-up."""
    return {
        case.id: options.scope(case) if source.has_day(case.system, case.day) else None
        for case in cases
    }


def _warn_of_disk(options: Options, source: Source, cases: list[Case]) -> None:
    """Only a warning, since --limit or --sample-id may yet leave a pull that fits."""
    cache = source.plain.cache
    if not cache or not options.backend.uses_host_data:
        return
    distinct = dict.fromkeys(_scopes(options, source, cases).values())
    pulled = [source.plain_scope(scope) for scope in distinct if scope]
    give_way_to_pull(cache, pulled)
    try:
        check_disk(cache, pulled)
    except OpenRCAError as error:
        logger.warning(error.message)


def _sandboxes(
    options: Options, source: Source, cases: list[Case], backend: Backend
) -> dict[str, SandboxEnvironmentSpec]:
    """Each case's sandbox, by the case's id."""
    scopes = _scopes(options, source, cases)
    sandboxes = backend.sandboxes(source, list(dict.fromkeys(scopes.values())))
    return {case_id: sandboxes[scope] for case_id, scope in scopes.items()}


def _days(options: Options, source: Source, cases: list[Case]) -> dict[tuple[str, int], Day]:
    """Each case's day, by the case's system and row."""
    if options.telemetry == "none":
        return {}
    scopes = {case.id: Scope(case.system.name, case.day) for case in cases}
    days = {
        scope: Day(scope, max(source.expected_sizes(scope).values(), default=0))
        for scope in set(scopes.values())
    }
    return {(case.system.name, case.question.row): days[scopes[case.id]] for case in cases}


def new_csv_cache(run: Run) -> CsvCache:
    scopes = map(run.options.scope, run.cases.values())
    csv_cache = CsvCache(run.options.backend, run.source, filter(None, scopes))
    csv_cache.remove_outdated()
    return csv_cache


def _provenance(options: Options, source: Source, gaps: list[str]) -> dict[str, Any]:
    settings = options.backend.settings
    own = options.systems[0].description.model_dump(mode="json") if options.is_own else None
    return ({"description": own} if own else {}) | {
        # eval-retry keeps this, so a report can tell that a run spans two versions.
        "task_version": TASK_VERSION,
        "data": {
            **source.provenance(),
            "partial": bool(gaps),
            "gaps": gaps,
            "questions_sha256": {
                system.name: _sha256(query_bytes(source.root, system)) for system in options.systems
            },
        },
        "protocol": {
            "telemetry": options.telemetry,
            "max_turns": options.max_turns,
            "toolkit": settings.toolkit,
            "plots": options.plots,
            "sandbox": settings.kind,
            "memory_bytes": settings.memory_bytes,
            "cpus": settings.cpus,
            "cell_timeout": settings.cell_timeout,
            "system_prompt_sha256": _sha256(options.prompt_template.encode()),
            **({} if options.disguise is None else {"disguise": options.disguise}),
        },
        # No part of the protocol, since a served read gives what pandas would.
        "csv_cache_bytes": settings.csv_cache_bytes if options.backend.uses_host_data else 0,
        **options.backend.provenance(),
    }


def _disguise_record(source: Source) -> dict[str, Any]:
    return {"disguises": source.disguises.record()} if isinstance(source, DisguisedSource) else {}


def _outline(options: Options, source: Source, cases: list[Case]) -> dict[str, Any]:
    """What `openrca estimate` projects a part of the task to."""
    windows = Counter(case.window for case in cases)
    pulled = dict.fromkeys(filter(None, map(options.scope, cases))) if source.cache else {}
    return {
        "cases": len(cases),
        "by_system": dict(Counter(case.system.name for case in cases)),
        "cases_per_window": sum(size**2 for size in windows.values()) / len(cases),
        "downloads": [
            {"system": scope.system, "day": scope.day, "bytes": sum(source.sizes(scope).values())}
            for scope in pulled
        ],
    }


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
