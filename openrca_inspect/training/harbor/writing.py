"""`openrca harbor`: from the task arguments to a folder of Harbor tasks."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from openrca_inspect.backends.docker.engine import Engine, inspect_engine
from openrca_inspect.backends.image import Image, sandbox_image
from openrca_inspect.cases.cases import Case
from openrca_inspect.data.prefetch import complete_telemetry
from openrca_inspect.evaluation.builder import find_gaps, plan_run, run_record
from openrca_inspect.evaluation.preparation import Run
from openrca_inspect.plurals_and_lists import counted, listed
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.training.harbor.arguments import read_task_arguments
from openrca_inspect.training.harbor.folder import earlier_tasks, replace_tasks
from openrca_inspect.training.harbor.image import harbor_image
from openrca_inspect.training.harbor.task_files import Plan, task_files

# The rest of a log's protocol is about our own tools.
_SHARED_PROTOCOL = ("telemetry", "memory_bytes", "cpus", "system_prompt_sha256", "disguise")


class Written(NamedTuple):
    tasks: int
    removed: int
    max_turns: int


def write_tasks(
    folder: Path, task_arguments: Iterable[str], reaches_model: bool, say: Callable[[str], object]
) -> Written:
    run, whole = plan_run(*read_task_arguments(task_arguments))
    options = run.options
    cases = _answerable(run, say)
    _check_not_mounted(folder, run)
    gaps = find_gaps(options, run.source, cases)
    settings = options.backend.settings
    image = harbor_image(sandbox_image(settings.base_image, coding_agents=reaches_model))
    record = _for_harbor(run_record(run, whole, gaps), run, image, reaches_model)
    try:
        # Before a download that can take hours.
        earlier_tasks(folder, [case.id for case in cases])
        complete_telemetry(run.source, filter(None, map(options.scope, cases)))
        plan = Plan(run, image, str(image.save_context()), _engine(), reaches_model, record)
        removed = replace_tasks(folder, {case.id: task_files(plan, case) for case in cases})
    except OSError as error:
        raise OpenRCAError(
            f"Cannot write {error.filename or folder}: {error.strerror}. Name another folder."
        ) from None
    return Written(len(cases), removed, options.max_turns)


def _answerable(run: Run, say: Callable[[str], object]) -> list[Case]:
    """A case without telemetry would be an error in every run."""
    cases = []
    left_out = []
    for case in run.cases.values():
        if run.options.scope(case) is None or run.source.has_day(case.system, case.day):
            cases.append(case)
        else:
            left_out.append(case.id)
    root = run.source.plain.root
    if not cases:
        raise OpenRCAError(
            f"{root} has no telemetry for the day of any of these cases. Add it, choose other "
            "cases, or name an empty data_dir to download into."
        )
    if left_out:
        lacking = counted(len(left_out), "case")
        say(f"Left out {lacking} whose day has no telemetry in {root}: {listed(left_out)}.")
    return cases


def _check_not_mounted(folder: Path, run: Run) -> None:
    for system in run.systems:
        for source in (run.source, run.source.plain):
            telemetry = source.locate(f"{system.name}/telemetry").resolve()
            if folder.resolve().is_relative_to(telemetry):
                raise OpenRCAError(
                    f"The tasks hold labels, and an agent can read all of {telemetry}. Name a "
                    "folder outside it."
                )


def _for_harbor(
    record: dict[str, Any], run: Run, image: Image, reaches_model: bool
) -> dict[str, Any]:
    options = run.options
    protocol = {key: value for key, value in record["protocol"].items() if key in _SHARED_PROTOCOL}
    protocol |= {
        "sandbox": "harbor",
        "network": "model" if reaches_model else "none",
        "advised_turns": options.max_turns,
        # As long as the calls of an evaluated sample may take, with one in each turn.
        "time_limit": options.max_turns * options.backend.settings.cell_timeout,
    }
    return record | {"protocol": protocol, "image": image.name, "split": options.split}


def _engine() -> Engine | None:
    """It decides who can read the telemetry. Without one, the agent runs as nobody."""
    with suppress(OpenRCAError):
        return inspect_engine()
    return None
