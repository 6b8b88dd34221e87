"""A task's cases as episodes that a trainer runs many of at once, outside any eval."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Self

from inspect_ai.util import Store

from openrca_inspect.agents.prompting import read_prompt
from openrca_inspect.backends.calls import Link
from openrca_inspect.cases.cases import Case
from openrca_inspect.cases.splits import has_split
from openrca_inspect.evaluation.builder import case_sample, find_gaps, new_csv_cache, plan_run
from openrca_inspect.evaluation.options import read_options
from openrca_inspect.evaluation.preparation import describe_case, system_prompt
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.sample_store import OpenRCA
from openrca_inspect.scoring.grading import Grade
from openrca_inspect.scoring.rewards import parse_reward, reward_for
from openrca_inspect.switches import parse_whole_number
from openrca_inspect.training.announcement import announcement
from openrca_inspect.training.blind_rewards import blind_rewards
from openrca_inspect.training.chat import Json
from openrca_inspect.training.choice_of_task import family_and_arguments
from openrca_inspect.training.episode import Episode, grade_reply
from openrca_inspect.training.pool import Pool

logger = logging.getLogger(__name__)

WARM = 8


class Environment:
    """Use it in `async with`, on one event loop. Leaving the block removes its sandboxes.

    Args:
        warm: At most this many spare sandboxes are kept started.
        reward: The `official` score, or the `strict` one, which is 1 only if all is right.
        arguments: Those of the task `openrca`, or of `custom` if `data_dir` has a system.toml.
            But `split` defaults to `train`, unless a system.toml names no test days.

    Attributes:
        blind_rewards: For each kind of reward, the mean that each way of guessing earns.
    """

    def __init__(self, *, warm: int = WARM, reward: str = "official", **arguments: Any) -> None:
        self._warm = parse_whole_number("warm", warm, lowest=0)
        self._reward = parse_reward(reward)
        family, checked = family_and_arguments("Environment", arguments, ["warm", "reward"])
        if not arguments.get("split") and has_split(read_options(family, checked).systems):
            checked = checked.model_copy(update={"split": "train"})
        run, _ = plan_run(family, checked)
        self._run = run
        find_gaps(run.options, run.source, list(run.cases.values()))
        self._csv_cache = new_csv_cache(run)
        self._days_in_use: set[Scope] = set()
        self.blind_rewards = blind_rewards(run.options.data_dir, run.cases.values())
        logger.warning(announcement(run, self._reward, self.blind_rewards))
        self._pool: Pool | None = None
        self._libraries: dict[str, str] = {}

    @property
    def case_ids(self) -> list[str]:
        return list(self._run.cases)

    @property
    def max_turns(self) -> int:
        return self._run.options.max_turns

    def question(self, case_id: str) -> str:
        return self._case(case_id).question.instruction

    def metadata(self, case_id: str) -> dict[str, Any]:
        """That of the evaluated sample: `system`, `difficulty`, `day` and so on, and no label."""
        return case_sample(self._case(case_id), None).metadata or {}

    def grade(self, case_id: str, answer: str | None) -> Grade:
        """For an answer that is graded apart from its episode."""
        return grade_reply(self._case(case_id), answer)

    def reward(self, case_id: str, answer: str | None) -> float:
        return reward_for(self.grade(case_id, answer).score, self._reward)

    def opening(self, case_id: str) -> list[Json]:
        """An episode's first messages, without starting one. They name the sandbox's libraries."""
        self._open_pool()
        _, opening = self._begin(self._case(case_id))
        return opening

    def warm_up(self, case_ids: Iterable[str]) -> None:
        """Start a sandbox in the background for each episode to come, even beyond `warm`."""
        names = [case_ids] if isinstance(case_ids, str) else case_ids
        pool = self._open_pool()
        cases = [self._case(name) for name in names]
        pool.warm_up(self._run.options.scope(case) for case in cases)

    @asynccontextmanager
    async def episode(self, case_id: str) -> AsyncIterator[Episode]:
        """An attempt at the case, in a sandbox that no other episode has used or will.

        Raises:
            MissingTelemetry: If the case's telemetry is absent or cannot be read.
            SandboxFault: If its sandbox does not start.
        """
        pool = self._open_pool()
        case = self._case(case_id)
        sample, opening = self._begin(case)
        sandbox, launched = await pool.take(self._run.options.scope(case))
        # Python goes on starting while the model writes its first turn.
        wait_for_python = partial(pool.check, launched, waits=True)
        episode = Episode(case, opening, self._reward, Link(sample, launched.send), wait_for_python)
        try:
            await self._share_reads(case)
            yield episode
        finally:
            episode.end()
            pool.release(sandbox)

    async def __aenter__(self) -> Self:
        if self._pool:
            raise OpenRCAError("This environment is open already. Share it, or make another.")
        options = self._run.options
        source = self._run.source
        pool = Pool(options.backend, source, self._run.systems, self._warm)
        self._pool = pool
        try:
            await asyncio.to_thread(options.backend.check_machine, source)
            await asyncio.to_thread(options.backend.begin_episodes, logger.warning)
            cases = self._run.cases.values()
            first = next((case for case in cases if source.has_day(case.system, case.day)), None)
            self._libraries = await pool.prove(options.scope(first) if first else None)
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *error: object) -> None:
        pool = self._pool
        self._pool = None
        while self._days_in_use:
            self._csv_cache.release((self, self._days_in_use.pop()))
        if pool:
            await pool.close()

    async def _share_reads(self, case: Case) -> None:
        """Episodes come in any order, so a day is kept to the end, and none is stored twice."""
        if self._run.options.scope(case):
            day = Scope(case.system.name, case.day)
            self._days_in_use.add(day)
            await self._csv_cache.prepare(day, (self, day), logger.warning)

    def _begin(self, case: Case) -> tuple[OpenRCA, list[Json]]:
        sample = OpenRCA(store=Store(), libraries=self._libraries)
        describe_case(self._run, case, sample)
        opening = [
            {"role": "system", "content": system_prompt(self._run, case, sample)},
            {"role": "user", "content": case.question.instruction},
        ]
        if not self.max_turns:
            opening.append({"role": "user", "content": read_prompt("out_of_turns")})
        return sample, opening

    def _case(self, case_id: str) -> Case:
        cases = self._run.cases
        if not isinstance(case_id, str) or case_id not in cases:
            raise OpenRCAError(
                f"{case_id!r:.200} is none of this environment's {len(cases)} case_ids, such as "
                f"{next(iter(cases))!r}. Check its systems, difficulty, num_examples and split, "
                f"which is {self._run.options.split!r}."
            )
        return cases[case_id]

    def _open_pool(self) -> Pool:
        if not (self._pool and self._libraries):
            raise OpenRCAError("Open it first: async with Environment(...) as environment")
        return self._pool
