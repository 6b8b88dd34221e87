"""Episodes for TRL's `GRPOTrainer`. examples/grpo_step.py shows them in use."""

import asyncio
import concurrent.futures
from collections.abc import Callable
from contextlib import AsyncExitStack, ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.switches import parse_switch
from openrca_inspect.training.chat import Json
from openrca_inspect.training.environment import Environment
from openrca_inspect.training.episode import Episode, tool_definitions

if TYPE_CHECKING:
    from datasets import Dataset

_Method = TypeVar("_Method", bound=Callable[..., Any])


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

    def __init__(self, environment: Environment, portal: BlockingPortal) -> None:
        self._environment = environment
        self._portal = portal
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
        episode = await asyncio.wrap_future(self._started())
        call = self._portal.start_task_soon(partial(episode.call, tool, **arguments))
        return await asyncio.wrap_future(call)

    def _score(self, completion: list[Json]) -> float:
        self._end()
        replies = [message for message in completion if message["role"] == "assistant"]
        answer = replies[-1].get("content") if replies else None
        episode = self._started().result()
        return episode.grade(answer).score

    def _started(self) -> concurrent.futures.Future[Episode]:
        if self._episode is None:
            raise OpenRCAError("Call reset(case_id) first.")
        return self._episode

    def _end(self) -> None:
        if self._episode:
            concurrent.futures.wait([self._episode])
            self._portal.call(self._held.aclose)


def openrca_score(
    completions: list[list[Json]], environments: list[object], **columns: object
) -> list[float | None]:
    """The reward function: each last message's official score. It also ends the episodes.

    TRL hands a tool's exception to the model as text, so a broken sandbox raises here.
    """
    return [
        rollout._score(completion) if isinstance(rollout, Rollout) else None
        for completion, rollout in zip(completions, environments, strict=True)
    ]


class EnvironmentFactory:
    """The `environment_factory`, for use in `with`. Its arguments are those of `Environment`."""

    def __init__(self, *, warm: int = 0, plots: bool = False, **arguments: Any) -> None:
        if parse_switch("plots", plots):
            raise OpenRCAError("The tools give TRL only text. Leave plots off.")
        self.environment = Environment(warm=warm, plots=False, **arguments)
        self._portal: BlockingPortal | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            portal = stack.enter_context(start_blocking_portal())
            stack.enter_context(portal.wrap_async_context_manager(self.environment))
            self._portal = portal
            self._opened = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._portal = None
        self._opened.close()

    def __call__(self) -> Rollout:
        return Rollout(self.environment, self._open_portal())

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
            rows.append(row | self.environment.metadata(case_id))
        return Dataset.from_list(rows)

    def _open_portal(self) -> BlockingPortal:
        if self._portal is None:
            raise OpenRCAError("Open it first: with EnvironmentFactory(...) as factory")
        return self._portal
