"""The tasks' arguments: their names, defaults and checks. `-T` values arrive as any YAML type."""

from collections.abc import Callable, Collection, Mapping
from functools import wraps
from inspect import Signature, signature
from typing import Annotated, Any, ParamSpec, Self

from inspect_ai import Task
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from openrca_inspect.backends import settings
from openrca_inspect.backends.registry import BACKENDS
from openrca_inspect.cases.cases import DIFFICULTIES
from openrca_inspect.cases.splits import SPLITS
from openrca_inspect.data.source import DATASET, REVISION
from openrca_inspect.runtime.errors import OpenRCAError, suggestion
from openrca_inspect.switches import parse_choice, parse_switch, parse_whole_number
from openrca_inspect.systems.description import as_list

_P = ParamSpec("_P")


def _read_by(parse: Callable[..., object], **options: object) -> BeforeValidator:
    """A check by `parse(name, value, **options)`, whose error names the argument and the fix."""

    def read(value: object, info: ValidationInfo) -> object:
        return parse(info.field_name, value, **options)

    return BeforeValidator(read)


def _as_text(value: object) -> str:
    """Inspect turns a value that holds a comma, such as a path, into a list."""
    if isinstance(value, list):
        return ",".join(map(str, value))
    return str(value)


Text = Annotated[str, BeforeValidator(_as_text)]
Switch = Annotated[bool, _read_by(parse_switch)]
Count = Annotated[int, _read_by(parse_whole_number, lowest=0)]
Names = str | list[str] | None


class Arguments(BaseModel):
    """Every argument of any task. The docstring of the task `openrca` describes them.

    Keep their order: an eval-set identifies a task by its arguments in this order.
    """

    model_config = ConfigDict(frozen=True, validate_default=True)

    cloudbed: int | Names = None
    data_dir: str | None = None
    systems: Names = None
    max_turns: Count = 30
    num_examples: Annotated[int, _read_by(parse_whole_number, lowest=-1)] = -1
    difficulty: Names = None
    split: str = "all"
    telemetry: str | None = None
    sandbox: str = "docker"
    docker_image: Text = settings.BASE_IMAGE
    sandbox_data_dir: str = settings.SANDBOX_DATA_DIR
    memory: str = settings.MEMORY
    cpus: Annotated[float, _read_by(settings.parse_positive)] = settings.CPUS
    cell_timeout: Annotated[float, _read_by(settings.parse_positive, unit="s")] = (
        settings.CELL_TIMEOUT
    )
    toolkit: Switch = False
    plots: Switch = True
    dataset: Text = DATASET
    revision: Text = REVISION
    system_prompt: str | None = None
    k8s_image: str | None = None
    k8s_claim: Text = settings.CLAIM
    k8s_runtime_class: str | None = None
    pilot: int | None = None
    disguise: int | None = None
    csv_cache: str | bool = settings.CSV_CACHE

    @field_validator("data_dir", "k8s_image", "k8s_runtime_class", mode="before")
    @classmethod
    def _read_optional_text(cls, value: object) -> str | None:
        return _as_text(value) if value else None

    @field_validator("system_prompt", mode="before")
    @classmethod
    def _read_file_name(cls, value: object) -> str | None:
        return None if value is None else _as_text(value)

    @field_validator("cloudbed", "systems", mode="before")
    @classmethod
    def _read_names(cls, value: object) -> list[str] | None:
        """Which names exist depends on the task and its data, so options.py looks them up."""
        return None if value is None else as_list(value)

    @field_validator("difficulty", mode="before")
    @classmethod
    def _read_difficulties(cls, value: object) -> list[str]:
        wanted: set[str] = set()
        for name in as_list(value or "all"):
            if name.casefold() == "all":
                wanted.update(DIFFICULTIES)
            elif name.casefold() == "middle":
                wanted.add("medium")
            else:
                wanted.add(parse_choice("difficulty", name, DIFFICULTIES))
        return [name for name in DIFFICULTIES if name in wanted]

    @field_validator("split", mode="before")
    @classmethod
    def _read_split(cls, value: object) -> str:
        return parse_choice("split", value or "all", SPLITS)

    @field_validator("telemetry", mode="before")
    @classmethod
    def _read_telemetry(cls, value: object) -> str | None:
        if value is None:
            return None
        return parse_choice("telemetry", value, ("system", "day", "none"))

    @field_validator("sandbox", mode="before")
    @classmethod
    def _read_sandbox(cls, value: object) -> str:
        return parse_choice("sandbox", value, list(BACKENDS))

    @field_validator("sandbox_data_dir", mode="before")
    @classmethod
    def _read_sandbox_data_dir(cls, value: object) -> str:
        return settings.parse_data_dir(value)

    @field_validator("memory", mode="before")
    @classmethod
    def _check_memory(cls, value: object) -> str:
        settings.parse_memory(value)
        return str(value)

    @field_validator("csv_cache", mode="before")
    @classmethod
    def _check_csv_cache(cls, value: object) -> str:
        settings.parse_csv_cache(value)
        return str(value)

    @field_validator("pilot", mode="before")
    @classmethod
    def _read_pilot(cls, value: object) -> int | None:
        return None if value is None else parse_whole_number("pilot", value, lowest=1)

    @field_validator("disguise", mode="before")
    @classmethod
    def _read_seed(cls, value: object) -> int | None:
        return None if value is None else parse_whole_number("disguise", value, lowest=0)

    @model_validator(mode="after")
    def _check_cluster(self) -> Self:
        if self.cluster() is None and (self.k8s_image or self.k8s_runtime_class):
            raise OpenRCAError("The k8s arguments have no effect without -T sandbox=k8s. Add it.")
        return self

    def cluster(self) -> settings.Cluster | None:
        if not BACKENDS[self.sandbox].needs_cluster:
            return None
        return settings.parse_cluster(self.k8s_image, self.k8s_claim, self.k8s_runtime_class)

    def sandbox_settings(self) -> settings.SandboxSettings:
        return settings.SandboxSettings(
            kind=self.sandbox,
            base_image=self.docker_image,
            data_dir=self.sandbox_data_dir,
            memory_bytes=settings.parse_memory(self.memory),
            cpus=self.cpus,
            cell_timeout=self.cell_timeout,
            toolkit=self.toolkit,
            csv_cache_bytes=settings.parse_csv_cache(self.csv_cache),
            cluster=self.cluster(),
        )


def read_arguments(caller: str, offered: Collection[str], given: Mapping[str, Any]) -> Arguments:
    """Check what was given to `caller`, which takes only the `offered` names.

    Raises:
        TypeError: For any other name, as from a function.
        OpenRCAError: For the first bad value.
    """
    for name in given:
        if name not in offered:
            raise TypeError(
                f"{caller}() got an unexpected keyword argument {name!r}."
                f"{suggestion(name, offered)}"
            )
    try:
        return Arguments(**given)
    except ValidationError as error:
        # Each field has a check of ours, and Pydantic keeps the error that it raised.
        raise error.errors()[0]["ctx"]["error"] from None


def takes(
    model: Callable[_P, Arguments], without: Collection[str] = ()
) -> Callable[[Callable[[Arguments], Task]], Callable[_P, Task]]:
    """Let a task's function be called with the model's fields, and hand it the checked model.

    Inspect reads a task's signature to log its defaults, to identify it in an eval-set and to warn
    of a misspelt name. So the task gets the model's own signature.
    """
    parameters = {
        name: parameter.replace(annotation=Arguments.model_fields[name].annotation)
        for name, parameter in signature(model).parameters.items()
        if name not in without
    }

    def decorate(function: Callable[[Arguments], Task]) -> Callable[_P, Task]:
        @wraps(function)
        def build(**given: Any) -> Task:
            return function(read_arguments(function.__name__, parameters, given))

        build.__signature__ = Signature(list(parameters.values()), return_annotation=Task)  # type: ignore[attr-defined]
        build.__annotations__ = {name: one.annotation for name, one in parameters.items()}
        build.__annotations__["return"] = Task
        return build  # type: ignore[return-value]

    return decorate
