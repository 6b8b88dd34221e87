"""Episodes for TRL's `GRPOTrainer` and `AsyncGRPOTrainer`. examples/grpo_step.py shows one."""

import asyncio
import concurrent.futures
import hashlib
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from multiprocessing.util import Finalize
from typing import TYPE_CHECKING, Any, Self, TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal

from openrca_inspect.backends.interface import SandboxFault
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.switches import parse_switch
from openrca_inspect.training.chat import Json
from openrca_inspect.training.environment import Environment
from openrca_inspect.training.episode import Episode, tool_definitions

if TYPE_CHECKING:
    from datasets import Dataset

_Method = TypeVar("_Method", bound=Callable[..., Any])
# `AsyncGRPOTrainer` tells a reward function only a row's columns, and this one names its factory.
_FACTORY_COLUMN = "openrca_factory"
_OPEN_FACTORIES: list["EnvironmentFactory"] = []


def _described(method: _Method) -> _Method:
    """TRL makes a tool's schema from its docstring and hints, so these are the evaluated tool's."""
    (tool,) = (tool for tool in tool_definitions() if tool.name == method.__name__)
    parameters = tool.parameters.properties.items()
    lines = (f"    {name}: {parameter.description}" for name, parameter in parameters)
    method.__doc__ = "\n".join([tool.description, "", "Args:", *lines])
    del method.__annotations__["return"]
    return method


class Rollout:
    """One of TRL's environments. Each public method but `reset` is a tool for the model."""

    def __init__(
        self, environment: Environment, portal: BlockingPortal, faults: list[Exception]
    ) -> None:
        self._environment = environment
        self._portal = portal
        self._faults = faults
        self._held = AsyncExitStack()
        self._episode: concurrent.futures.Future[Episode] | None = None

    def reset(self, case_id: str | None = None, **row: object) -> None:
        """TRL resets one at a time, so the sandbox starts while the model writes its first turn."""
        if case_id is None:
            raise OpenRCAError("The row has no case_id. Train on the factory's dataset().")
        # An unknown id raises here, and not later in the background.
        self._environment.question(case_id)
        self._end()
        episode = self._environment.episode(case_id)
        self._episode = self._portal.start_task_soon(self._held.enter_async_context, episode)

    @_described
    async def python(self, code: str) -> str:
        return await self._call("python", code=code)

    @_described
    async def bash(self, command: str) -> str:
        return await self._call("bash", command=command)

    @_described
    async def list_directory(self, path: str = ".") -> str:
        return await self._call("list_directory", path=path)

    async def _call(self, tool: str, **arguments: object) -> str:
        starting = self._started()
        try:
            episode = await asyncio.wrap_future(starting)
            call = self._portal.start_task_soon(partial(episode.call, tool, **arguments))
            return await asyncio.wrap_future(call)
        except Exception as error:
            self._faults.append(error)
            raise

    def _score(self, completion: list[Json]) -> float:
        self._end()
        return self._started().result().reward(_answer_in(completion))

    def _started(self) -> concurrent.futures.Future[Episode]:
        if self._episode is None:
            raise OpenRCAError("Call reset(case_id) first.")
        return self._episode

    def _end(self) -> None:
        if self._episode:
            concurrent.futures.wait([self._episode])
            self._portal.call(self._held.aclose)


def openrca_score(
    completions: list[list[Json]], environments: list[object] | None = None, **columns: Any
) -> list[float | None]:
    """The reward function: what each last message earns. It ends the episodes that it is given.

    TRL hands a tool's exception to the model as text, so a broken sandbox raises here.
    """
    if environments is None:
        return _score_by_columns(completions, columns)
    return [
        rollout._score(completion) if isinstance(rollout, Rollout) else None
        for completion, rollout in zip(completions, environments, strict=True)
    ]


def _score_by_columns(completions: list[list[Json]], columns: Json) -> list[float | None]:
    if not {_FACTORY_COLUMN, "case_id"} <= columns.keys():
        raise OpenRCAError(
            f"The rows need the columns case_id and {_FACTORY_COLUMN}. Train on the factory's "
            "dataset(), and pass the factory as environment_factory."
        )
    rewards: list[float | None] = []
    rows = zip(completions, columns[_FACTORY_COLUMN], columns["case_id"], strict=True)
    for completion, factory_id, case_id in rows:
        if factory_id is None:
            # The row is another environment's.
            rewards.append(None)
        else:
            environment = _unbroken_environment(factory_id)
            rewards.append(environment.reward(case_id, _answer_in(completion)))
    return rewards


def _unbroken_environment(factory_id: str) -> Environment:
    """Nothing tells which rollout a completion came from, so any rollout's fault raises."""
    factories = [factory for factory in _OPEN_FACTORIES if factory._id == factory_id]
    if not factories:
        raise OpenRCAError(
            "No open factory made this row. Train on the dataset() of the factory that is passed "
            "as environment_factory, within its `with`."
        )
    for factory in factories:
        for fault in factory._faults:
            raise SandboxFault(
                f"An episode has no reward, as its sandbox broke: {fault}"
            ) from fault
    return factories[0].environment


def _answer_in(completion: list[Json]) -> str | None:
    replies = [message for message in completion if message["role"] == "assistant"]
    return replies[-1].get("content") if replies else None


class EnvironmentFactory:
    """The `environment_factory`, for use in `with`. Its arguments are those of `Environment`.

    A pickled copy opens itself when first called, and stays open until its process ends.
    """

    def __init__(self, *, warm: int = 0, plots: bool = False, **arguments: Any) -> None:
        if parse_switch("plots", plots):
            raise OpenRCAError("The tools give TRL only text. Leave plots off.")
        self.environment = Environment(warm=warm, plots=False, **arguments)
        self._arguments = arguments | {"warm": warm}
        described = repr(sorted((name, str(value)) for name, value in self._arguments.items()))
        self._id = hashlib.sha256(described.encode()).hexdigest()[:12]
        self._faults: list[Exception] = []
        self._opens_itself = False
        self._portal: BlockingPortal | None = None

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return _copy_factory, (self._arguments,)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(portal.wrap_async_context_manager(self.environment))
            self._portal = portal
            self._faults.clear()
            _OPEN_FACTORIES.append(self)
            stack.callback(_OPEN_FACTORIES.remove, self)
            self._opened = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._portal = None
        self._opened.close()

    def __call__(self) -> Rollout:
        return Rollout(self.environment, self._open_portal(), self._faults)

    def dataset(self) -> "Dataset":
        """A row for each case, with its `prompt`, `case_id` and metadata, and no label."""
        self._open_portal()
        try:
            from datasets import Dataset
        except ImportError:
            raise OpenRCAError(
                'TRL needs an extra. Install it with: pip install "openrca-inspect[trl]"'
            ) from None
        rows = []
        for case_id in self.environment.case_ids:
            row = {"prompt": self.environment.opening(case_id), "case_id": case_id}
            row[_FACTORY_COLUMN] = self._id
            rows.append(row | self.environment.metadata(case_id))
        return Dataset.from_list(rows)

    def _open_portal(self) -> BlockingPortal:
        if self._portal is None and self._opens_itself:
            self.__enter__()
            # Unlike `atexit`, this runs while an ending child process can still start threads.
            Finalize(None, self.__exit__, exitpriority=0)
        if self._portal is None:
            raise OpenRCAError("Open it first: with EnvironmentFactory(...) as factory")
        return self._portal


def _copy_factory(arguments: Json) -> EnvironmentFactory:
    factory = EnvironmentFactory(**arguments)
    factory._opens_itself = True
    return factory
