"""The tasks' arguments, each written once as `name: Annotated[type, default]`.

Keep their order: an eval-set identifies a task by its arguments in the signature's order.
"""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature
from typing import Annotated, Any, ParamSpec, TypedDict, get_args

from inspect_ai import Task

from openrca_inspect.backends import settings
from openrca_inspect.data.source import DATASET, REVISION
from openrca_inspect.runtime.errors import suggestion

_P = ParamSpec("_P")


class _Protocol(TypedDict, total=False):
    data_dir: Annotated[str | None, None]
    systems: Annotated[str | list[str] | None, None]
    max_turns: Annotated[int, 30]
    num_examples: Annotated[int, -1]
    difficulty: Annotated[str | list[str] | None, None]
    split: Annotated[str, "all"]
    telemetry: Annotated[str | None, None]
    sandbox: Annotated[str, "docker"]
    docker_image: Annotated[str, settings.BASE_IMAGE]
    sandbox_data_dir: Annotated[str, settings.SANDBOX_DATA_DIR]
    memory: Annotated[str, settings.MEMORY]
    cpus: Annotated[float, settings.CPUS]
    cell_timeout: Annotated[float, settings.CELL_TIMEOUT]
    toolkit: Annotated[bool, False]
    plots: Annotated[bool, True]


class _Hub(TypedDict, total=False):
    dataset: Annotated[str, DATASET]
    revision: Annotated[str, REVISION]


class _PromptAndCluster(TypedDict, total=False):
    system_prompt: Annotated[str | None, None]
    k8s_image: Annotated[str | None, None]
    k8s_claim: Annotated[str, settings.CLAIM]
    k8s_runtime_class: Annotated[str | None, None]


class _Cloudbed(TypedDict, total=False):
    cloudbed: Annotated[int | str | None, None]


class _Variants(TypedDict, total=False):
    pilot: Annotated[int | None, None]
    disguise: Annotated[int | None, None]


class CustomArguments(_Protocol, _PromptAndCluster, _Variants):
    pass


class Arguments(_Protocol, _Hub, _PromptAndCluster, _Variants):
    pass


class MarketArguments(_Cloudbed, Arguments):
    pass


def spelt_out(function: Callable[_P, Task]) -> Callable[_P, Task]:
    """Turn `**arguments: Unpack[...]` into named parameters, and pass the defaults too.

    From a bare `**arguments`, Inspect would log no defaults and warn of no misspelt name.
    """
    (arguments,) = get_args(function.__annotations__["arguments"])
    parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind, default=default)
        for name, annotated in arguments.__annotations__.items()
        for kind, default in [get_args(annotated)]
    ]
    defaults = {parameter.name: parameter.default for parameter in parameters}

    @wraps(function)
    def build(*positional: _P.args, **given: _P.kwargs) -> Task:
        if unknown := next((name for name in given if name not in defaults), None):
            raise TypeError(
                f"{function.__name__}() got an unexpected keyword argument {unknown!r}."
                f"{suggestion(unknown, defaults)}"
            )
        complete: Any = defaults | given
        return function(*positional, **complete)

    build.__signature__ = Signature(parameters, return_annotation=Task)  # type: ignore[attr-defined]
    build.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    build.__annotations__["return"] = Task
    return build
