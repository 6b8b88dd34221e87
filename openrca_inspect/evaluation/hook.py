"""What must happen around a run and its samples, outside every sample's limits.

Inspect announces any hook that an entry point registers, in every eval. So this module is
imported only when one of our tasks is built.
"""

from typing import Any

import anyio
from inspect_ai.hooks import (
    Hooks,
    RunEnd,
    SampleAttemptEnd,
    SampleAttemptStart,
    SampleEnd,
    SampleInit,
    SampleScoring,
    TaskEnd,
    TaskStart,
    hooks,
)
from inspect_ai.log import EvalSpec
from inspect_ai.model import get_model

from openrca_inspect.addresses import safe_address
from openrca_inspect.backends.registry import BACKENDS
from openrca_inspect.evaluation import supervisor
from openrca_inspect.evaluation.last_lines import print_last_lines
from openrca_inspect.evaluation.pull_progress import PullProgress, explain_killed_pull, say


@hooks(name="openrca_watch", description="Shows OpenRCA's pulls, and looks after its containers.")
class Watch(Hooks):
    def __init__(self) -> None:
        self._runs: dict[str, dict[str, Any]] = {}
        self._pulls = PullProgress()

    async def on_task_start(self, data: TaskStart) -> None:
        run = (data.spec.metadata or {}).get("openrca")
        if run is None:
            return
        self._runs[data.eval_id] = run
        _record_server(data.spec)
        supervisor.note_plan(data.eval_id, data.plan)
        backend = BACKENDS[run["protocol"]["sandbox"]]
        cleans_up = data.spec.config.sandbox_cleanup is not False
        await anyio.to_thread.run_sync(backend.begin_run, cleans_up, say)

    async def on_sample_init(self, data: SampleInit) -> None:
        run, sample = self._runs.get(data.eval_id), data.summary
        if run is None:
            return
        await supervisor.schedule_unlogged_sample(sample.id, sample.epoch)
        await self._pulls.prepare(run, sample.metadata, supervisor.has_reads_to_share(sample.id))
        await supervisor.share_reads(sample.id, sample.epoch)

    async def on_sample_attempt_start(self, data: SampleAttemptStart) -> None:
        supervisor.start_try()

    async def on_sample_scoring(self, data: SampleScoring) -> None:
        supervisor.finish_solving()

    async def on_sample_attempt_end(self, data: SampleAttemptEnd) -> None:
        supervisor.end_try(data.error)

    async def on_sample_end(self, data: SampleEnd) -> None:
        # A try whose sandbox never started has no end of its own.
        supervisor.end_try(data.sample.error)
        supervisor.end_sample(data.sample.id, data.sample.epoch)
        explain_killed_pull(data.sample)

    async def on_task_end(self, data: TaskEnd) -> None:
        self._runs.pop(data.eval_id, None)
        supervisor.end_evaluation(data.eval_id)

    async def on_run_end(self, data: RunEnd) -> None:
        self._pulls.stop()
        supervisor.end_run()
        # An eval-set can hold several tries at a task, of which the last one counts.
        latest_logs = {log.eval.task_id: log for log in data.logs}
        for log in latest_logs.values():
            if "openrca" in (log.eval.metadata or {}):
                await print_last_lines(log)


def _record_server(spec: EvalSpec) -> None:
    """Inspect leaves out a base URL that came from the environment, and checkpoints would merge."""
    metadata = spec.metadata or {}
    run = metadata["openrca"]
    base_url = get_model().api.base_url
    # A retry keeps the first try's value, or its lack of the key, so that both make one row.
    if base_url and run.get("server", "") is None:
        spec.metadata = metadata | {"openrca": run | {"server": safe_address(base_url)}}
