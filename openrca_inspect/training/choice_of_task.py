"""Which task a caller means who gives only its arguments."""

from collections.abc import Collection, Mapping
from inspect import signature
from typing import Any

from openrca_inspect import tasks
from openrca_inspect.data.source import DATASET, REVISION, find_data_dir
from openrca_inspect.evaluation.arguments import Arguments, read_arguments
from openrca_inspect.evaluation.options import OWN
from openrca_inspect.systems.own_system import find_own_root


def family_and_arguments(
    caller: str, given: Mapping[str, Any], own_names: Collection[str] = ()
) -> tuple[str | None, Arguments]:
    """The task's family of systems, and its checked arguments. `caller` also takes `own_names`."""
    named = given.get("data_dir")
    family: str | None
    task: Any
    if find_own_root(find_data_dir(named and str(named), DATASET, REVISION)):
        family, task = OWN, tasks.custom
    else:
        family, task = ("Market", tasks.market) if "cloudbed" in given else (None, tasks.openrca)
    return family, read_arguments(caller, [*signature(task).parameters, *own_names], given)
