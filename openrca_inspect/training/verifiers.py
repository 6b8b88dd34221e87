"""Episodes for Verifiers 0.4: a taskset, the harness that plays it, and their environment."""

from collections.abc import Iterator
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
_TASKSET: ContextVar["OpenRCATaskset"] = ContextVar("openrca_taskset")

# Verifiers has its own `system_prompt`, which is a file too.
_FIELDS: dict[str, Any] = {
    name: (parameter.annotation, parameter.default)
    for name, parameter in signature(tasks.openrca).parameters.items()
    if name != "system_prompt"
} | {"warm": (int, WARM)}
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
        return float(trace.info[_SCORE])

    @vf.metric
    async def difficulty_metric(self) -> float:
        """0 for easy, 1 for medium and 2 for hard."""
        return float(self.data.metadata["difficulty_level"])


class OpenRCATaskset(vf.Taskset[OpenRCATask, OpenRCAConfig]):
    @cached_property
    def environment(self) -> Environment:
        # `custom` has no `dataset` or `revision`, so only what was changed is passed on.
        given = self.config.model_dump(include={*_FIELDS, "system_prompt"}, exclude_defaults=True)
        return Environment(**given)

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
        taskset = _TASKSET.get(None)
        if taskset is None:
            raise OpenRCAError(f"{TASKSET_ID} runs only in its own environment. Drop --env.id.")
        async with (
            taskset.environment.episode(data.id) as episode,
            AsyncOpenAI(base_url=endpoint, api_key=secret, timeout=None) as client,
        ):
            if data.system_prompt not in {None, taskset.system_prompt}:
                # A prompt optimiser's candidate.
                episode.messages[0]["content"] = data.system_prompt
            try:
                await _converse(episode, client, ctx.model)
            finally:
                # Verifiers also scores a rollout that one of its limits has stopped.
                trace.info[_SCORE] = episode.grade(episode.answer).score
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
            if refusal and refusal.is_of_the_request and is_overflow(refusal.said):
                return
            raise
        choice = completion.choices[0]
        following = await episode.step(choice.message, choice.finish_reason)
        messages += [choice.message.to_dict(), *following]


class OpenRCAEnvConfig(vf.EnvConfig):
    # The default runtime is a hosted sandbox, reached through a tunnel.
    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())


class OpenRCAEnv(vf.Env[OpenRCAEnvConfig]):
    async def start(self) -> None:
        await self.taskset.environment.__aenter__()

    async def stop(self) -> None:
        await self.taskset.environment.__aexit__()

    async def run(self, task: OpenRCATask, agents: vf.Agents) -> None:
        token = _TASKSET.set(self.taskset)
        try:
            await agents.agent.run(task)
        finally:
            _TASKSET.reset(token)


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
