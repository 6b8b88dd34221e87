"""Episodes for Verifiers 0.4: a taskset, the harness that plays it, and their environment."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack
from contextvars import ContextVar
from functools import cached_property
from inspect import signature
from typing import Any

from openai import APIStatusError, AsyncOpenAI, omit
from pydantic import create_model

from openrca_inspect import tasks
from openrca_inspect.agents.served.refusals import is_overflow, refusal_in
from openrca_inspect.backends.settings import BASE_IMAGE, SANDBOX_DATA_DIR
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.training.environment import WARM, Environment
from openrca_inspect.training.episode import Episode

try:
    import verifiers.v1 as vf
except ImportError:
    raise OpenRCAError(
        'Verifiers needs an extra. Install it with: pip install "openrca-inspect[verifiers]"'
    ) from None

__all__ = ["OpenRCAEnv", "OpenRCAHarness", "OpenRCATaskset", "load_environment"]

TASKSET_ID = "openrca-verifiers"
_SCORE = "openrca_score"
_REWARD = "openrca_reward"
_ENV: ContextVar["OpenRCAEnv"] = ContextVar("openrca_env")

# Verifiers has its own `system_prompt`, which is a file too.
_FIELDS: dict[str, Any] = {
    name: (parameter.annotation, parameter.default)
    for name, parameter in signature(tasks.openrca).parameters.items()
    if name != "system_prompt"
} | {"warm": (int, WARM), "reward": (str, "official"), "split": (str | None, None)}
OpenRCAConfig: Any = create_model("OpenRCAConfig", __base__=vf.TasksetConfig, **_FIELDS)


class OpenRCAData(vf.TaskData):
    """It is saved with every trace, so it holds no label."""

    metadata: dict[str, Any]


class OpenRCATask(vf.Task[OpenRCAData]):
    @property
    def key(self) -> str:
        return str(self.data.id)

    @vf.reward(weight=1.0)
    async def openrca_score(self, trace: vf.Trace) -> float:
        if _SCORE not in trace.info:
            raise OpenRCAError(
                "No episode ran, so there is no reward. Keep the taskset's own harness, and give "
                "its sandbox time to start."
            )
        trace.record_metric(_SCORE, trace.info[_SCORE])
        return float(trace.info[_REWARD])

    @vf.metric
    async def difficulty_metric(self) -> float:
        """0 for easy, 1 for medium and 2 for hard."""
        return float(self.data.metadata["difficulty_level"])


class OpenRCATaskset(vf.Taskset[OpenRCATask, OpenRCAConfig]):
    @cached_property
    def arguments(self) -> dict[str, Any]:
        # `custom` has no `dataset` or `revision`, so only what was changed is passed on.
        fields = {*_FIELDS, "system_prompt"}
        return dict(self.config.model_dump(include=fields, exclude_defaults=True))

    @cached_property
    def environment(self) -> Environment:
        """A taskset is not told whether it is for training, so it lists every case by default."""
        arguments: dict[str, Any] = self.arguments | {"split": self.config.split or "all"}
        return Environment(**arguments)

    def load(self) -> Iterator[OpenRCATask]:
        for case_id in self.environment.case_ids:
            data = OpenRCAData(
                id=case_id,
                name=case_id,
                prompt=self.environment.question(case_id),
                metadata=self.environment.metadata(case_id),
            )
            yield OpenRCATask(data, self.config.task)


class OpenRCAHarness(vf.Harness[vf.HarnessConfig]):
    """The default agent's loop. The model's code runs in our sandbox, never in the runtime."""

    APPENDS_SYSTEM_PROMPT = True
    EXECUTES_CODE = False
    NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: OpenRCAData,
    ) -> vf.ProgramResult:
        env = _ENV.get(None)
        if env is None:
            raise OpenRCAError(f"{TASKSET_ID} runs only in its own environment. Drop --env.id.")
        is_training = isinstance(ctx.client, vf.TrainClientConfig)
        environment = await env.environment_for(data, is_training)
        async with (
            environment.episode(data.id) as episode,
            AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client,
        ):
            if data.system_prompt not in {None, env.taskset.system_prompt}:
                # A prompt optimiser's candidate.
                episode.messages[0]["content"] = data.system_prompt
            try:
                await _converse(episode, client, ctx.model)
            finally:
                # Verifiers also scores a rollout that one of its limits has stopped.
                trace.info[_SCORE] = episode.grade(episode.answer).score
                trace.info[_REWARD] = episode.reward(episode.answer)
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")


async def _converse(episode: Episode, client: AsyncOpenAI, model: str) -> None:
    messages: Any = episode.messages
    tools: Any = episode.tools
    while not episode.done:
        try:
            completion = await client.chat.completions.create(
                model=model,
                messages=messages,
                tools=tools,
                tool_choice="none" if episode.out_of_turns else omit,
            )
        except APIStatusError as error:
            refusal = refusal_in(error)
            if not (refusal and refusal.is_of_the_request and is_overflow(refusal.said)):
                raise
            episode.make_room()
            continue
        choice = completion.choices[0]
        following = await episode.step(choice.message, choice.finish_reason)
        messages += [choice.message.to_dict(), *following]


class OpenRCAEnvConfig(vf.EnvConfig):
    # The default runtime is a hosted sandbox, reached through a tunnel.
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())


class OpenRCAEnv(vf.Env[OpenRCAEnvConfig]):
    async def start(self) -> None:
        self._opened = AsyncExitStack()
        self._opening = asyncio.Lock()
        self._for_training: Environment | None = None
        await self._opened.enter_async_context(self.taskset.environment)

    async def stop(self) -> None:
        await self._opened.aclose()

    async def environment_for(self, data: OpenRCAData, is_training: bool) -> Environment:
        """Unless a split is named, a trainer gets only training cases, and sees no test day."""
        environment: Environment = self.taskset.environment
        if not is_training or self.taskset.config.split:
            return environment
        if data.metadata["split"] == "test":
            raise OpenRCAError(
                f"{data.id} is a test case, so it is not trained on. Set the taskset's split to "
                '"train" to leave these out, or to "all" to train on them too.'
            )
        async with self._opening:
            if self._for_training is None:
                # The listed cases were drawn from both splits, and any of them may be asked for.
                arguments = self.taskset.arguments | {"num_examples": -1, "pilot": None}
                opening = self._opened.enter_async_context(Environment(**arguments))
                self._for_training = await opening
        return self._for_training

    async def run(self, task: OpenRCATask, agents: vf.Agents) -> None:
        token = _ENV.set(self)
        try:
            await agents.agent.run(task)
        finally:
            _ENV.reset(token)


def load_environment(
    data_dir: str | None = None,
    systems: str | list[str] | None = None,
    max_turns: int = 30,
    num_examples: int = -1,
    docker_image: str = BASE_IMAGE,
    sandbox_data_dir: str = SANDBOX_DATA_DIR,
    **arguments: Any,
) -> OpenRCAEnv:
    """The environment that `vf-eval openrca-verifiers` runs. It takes any task argument."""
    taskset = {
        "id": TASKSET_ID,
        "data_dir": data_dir and str(data_dir),
        "systems": systems,
        "max_turns": max_turns,
        "num_examples": num_examples,
        "docker_image": docker_image,
        "sandbox_data_dir": sandbox_data_dir,
    }
    return OpenRCAEnv(OpenRCAEnvConfig(taskset=taskset | arguments))
