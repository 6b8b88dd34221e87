"""Short names that tell runs apart."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from openrca_inspect.results.reading.runs import Run

_DEFAULT_SOLVER = "analyst"
NO_MODEL = "none/none"
_MAX_VALUE_LENGTH = 32
_MAX_SETTINGS_NAMED = 3
# These mostly repeat what the metadata says, at greater length.
_LAST_RESORTS = ("tags", "base_url", "headers")


def name_runs(runs: Sequence[Run], group_by: Sequence[str] = ()) -> None:
    """Name each run by its model and solver, and by whatever parts it from a namesake."""
    namesakes: dict[str, list[Run]] = {}
    for run in runs:
        namesakes.setdefault(_plain_name(run), []).append(run)
    for name, group in namesakes.items():
        traits = [_traits(run) for run in group]
        keys = _telling_keys(traits, group_by)
        for run, own in zip(group, traits, strict=True):
            said = spell_out({key: own[key] for key in keys if key in own}, prefixes=False)
            run.name = f"{name} ({said})" if said else name
    totals, so_far = Counter(run.name for run in runs), Counter[str]()
    for run in runs:
        if totals[run.name] > 1:
            so_far[run.name] += 1
            run.name += f" #{so_far[run.name]}"


def differing_keys(mappings: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for mapping in mappings for key in mapping)
    first, *others = mappings
    return [key for key in keys if any(other.get(key) != first.get(key) for other in others)]


def spell_out(settings: Mapping[str, Any], prefixes: bool = True) -> str:
    return ", ".join(
        f"{key if prefixes else key.rpartition('.')[2]}={_short(value)}"
        for key, value in settings.items()
    )


def _telling_keys(traits: Sequence[Mapping[str, Any]], group_by: Sequence[str]) -> list[str]:
    """The keys of `group_by`, a few that differ, and any more that it takes to part the runs."""
    differing = [key for key in differing_keys(traits) if key not in group_by]
    keys = list(group_by)
    for key in differing:
        is_label = key.startswith("metadata.")
        is_spare = key.endswith(_LAST_RESORTS) or (is_label and bool(group_by))
        if not is_spare and len(keys) < _MAX_SETTINGS_NAMED:
            keys.append(key)

    def distinct(chosen: list[str]) -> int:
        return len({repr([own.get(key) for key in chosen]) for own in traits})

    for key in sorted(differing, key=lambda key: key.endswith("base_url")):
        if distinct([*keys, key]) > distinct(keys):
            keys.append(key)
    return keys


def _plain_name(run: Run) -> str:
    model = run.setup.model
    solver = (run.setup.solver or _DEFAULT_SOLVER).removeprefix("openrca_inspect/")
    solver = solver.rpartition("@")[2]
    if model == NO_MODEL:
        return solver
    return model if solver == _DEFAULT_SOLVER else f"{model} + {solver}"


def _traits(run: Run) -> dict[str, Any]:
    setup = run.setup
    if setup.protocol is None:
        return {"data": setup.data, "folder": run.folder_name}
    return {"data": setup.data, **setup.settings, **setup.protocol, **setup.labels}


def _short(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)
    if len(text) <= _MAX_VALUE_LENGTH:
        return text
    # Two long prompts can begin alike.
    return f"{text[:12]}…{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:4]}"
