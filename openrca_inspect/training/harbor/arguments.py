"""The task arguments as `openrca harbor` takes them."""

from collections.abc import Iterable
from typing import Any

import yaml

from openrca_inspect.evaluation.arguments import Arguments
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.switches import yes_or_no
from openrca_inspect.training.choice_of_task import family_and_arguments

_HONOURED = {
    *("cloudbed", "data_dir", "systems", "num_examples", "difficulty", "split", "pilot"),
    *("telemetry", "disguise", "dataset", "revision", "system_prompt", "max_turns"),
    *("docker_image", "sandbox_data_dir", "memory", "cpus"),
}
_OUR_TOOL = "it is a setting of our `python` tool, and Harbor's agents bring their own tools"
_REASONS = {
    "sandbox": "the tasks mount their telemetry, which only Harbor's Docker environment does",
    "cell_timeout": (
        "Harbor limits an agent's whole run, and no single call. Its --agent-timeout-multiplier "
        "changes that limit"
    ),
    **dict.fromkeys(("toolkit", "plots", "csv_cache"), _OUR_TOOL),
}


def read_task_arguments(pairs: Iterable[str]) -> tuple[str | None, Arguments]:
    """Which task the `name=value` pairs are for, and its arguments."""
    given = dict(map(_read_pair, pairs))
    for name, value in given.items():
        if name in Arguments.model_fields and not _is_honoured(name, value):
            reason = _REASONS.get(name, "it is a setting of Inspect's sandboxes")
            raise OpenRCAError(f"Leave out -T {name}: {reason}.")
    try:
        family, arguments = family_and_arguments("harbor", given)
    except TypeError as error:
        raise OpenRCAError(f"{error} docs/tasks.md lists the task arguments.") from None
    if not arguments.max_turns:
        raise OpenRCAError("max_turns must be 1 or more, since the answer is written to a file.")
    return family, arguments


def _is_honoured(name: str, value: object) -> bool:
    """What Harbor lacks may still be turned off."""
    if name == "sandbox":
        return str(value).casefold() == "docker"
    return name in _HONOURED or value is None or yes_or_no(value) is False


def _read_pair(pair: str) -> tuple[str, Any]:
    name, equals, text = pair.partition("=")
    if not equals:
        raise OpenRCAError(f"Write a task argument as -T name=value, not {pair!r}.")
    try:
        value = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        value = text
    # Each argument reads its own text, where YAML would make a number of the folder 2021_03_04.
    is_text = value is not None and not isinstance(value, list | str)
    return name.strip().replace("-", "_"), text if is_text else value
