"""Which tasks share a row of the report."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite
from typing import Any

from openrca_inspect.plurals_and_lists import counted, listed
from openrca_inspect.results.reading.run_names import differing_keys
from openrca_inspect.results.reading.runs import Run, Setup
from openrca_inspect.runtime.errors import unknown_choice

_SEEDS = {"model.seed", "solver.seed"}


def pool(tasks: Sequence[Run], group_by: Sequence[str], notes: list[str]) -> list[Run]:
    """Tasks are pooled if their set-ups are equal or, with `group_by`, equal in those keys.

    Even then a model, solver, setting, protocol or data of its own keeps a task apart.
    """
    _check_keys(tasks, group_by)
    rows: list[tuple[Run, list[Setup]]] = []
    made_good = 0
    for task in tasks:
        whole_setup = task.setup
        if group_by and whole_setup.traits.keys() >= set(group_by):
            task.setup = _narrowed(whole_setup, group_by)
        for run, setups in rows:
            if run.can_absorb(task):
                made_good += run.absorb(task)
                setups.append(whole_setup)
                break
        else:
            rows.append((task, [whole_setup]))
    for run, setups in rows:
        _restore_what_is_shared(run, setups)
    if made_good:
        errors = counted(made_good, "sample error")
        notes.append(f"Left out, as another log of the same set-up scored the case: {errors}.")
    if copies := sum(run.copies for run, _ in rows):
        samples = counted(copies, "sample")
        notes.append(f"Left out, as replayed from Inspect's cache and counted already: {samples}.")
    return [run for run, _ in rows]


def note_runs_without_keys(runs: Sequence[Run], group_by: Sequence[str], notes: list[str]) -> None:
    for key in group_by:
        if lacking := [run.name for run in runs if key not in run.setup.traits]:
            notes.append(f"Not grouped, as having no {key}: {listed(lacking)}.")


def as_number(value: Any) -> float | None:
    """YAML leaves `--metadata rate=1e-5` as text."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if isfinite(number) else None


def _check_keys(tasks: Sequence[Run], group_by: Sequence[str]) -> None:
    known = dict.fromkeys(key for task in tasks for key in task.setup.traits)
    for key in group_by:
        if tasks and key not in known:
            raise unknown_choice("key for --group-by", key, known)


def _narrowed(setup: Setup, keys: Sequence[str]) -> Setup:
    labels = {key: _comparable(setup.labels[key]) for key in keys if key in setup.labels}
    settings = {
        key: value for key, value in setup.settings.items() if key in keys or key not in _SEEDS
    }
    return replace(setup, labels=labels, settings=settings)


def _comparable(value: Any) -> Any:
    """A step is the same whether a script gave it as 100 or as "100"."""
    is_whole_number = isinstance(value, str) and value.isascii() and value.isdecimal()
    return int(value) if is_whole_number and str(int(value[:18])) == value else value


def _restore_what_is_shared(run: Run, setups: Sequence[Setup]) -> None:
    kept = run.setup.traits
    differing = differing_keys([setup.traits for setup in setups])
    run.pooled_over = [key for key in differing if key not in kept]

    def shared(values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key not in run.pooled_over}

    labels = shared(setups[0].labels) | run.setup.labels
    run.setup = replace(run.setup, labels=labels, settings=shared(setups[0].settings))
