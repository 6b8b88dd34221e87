"""Giving the samples an image with the coding agents, if the eval's solver runs one.

The programs are large, so no other solver's image holds them. A task is built before its solver is
known. When it starts, Inspect tells a hook the solvers, and then calls the task's supervisor.
"""

from collections.abc import Callable

import anyio
from inspect_ai.dataset import Sample
from inspect_ai.log import EvalSpec
from inspect_ai.util import SandboxEnvironmentSpec

from openrca_inspect.backends.interface import Backend
from openrca_inspect.evaluation.pull_progress import say

Sandboxes = dict[str, SandboxEnvironmentSpec]
"""By the case's id."""

_CODING_AGENT = "openrca_inspect/coding_agent"


class SolverImage:
    def __init__(
        self, backend: Backend, samples: list[Sample], sandboxes_on: Callable[[Backend], Sandboxes]
    ) -> None:
        self._backend = backend
        self._sandboxes_on = sandboxes_on
        self._samples = {str(sample.id): sample for sample in samples}
        self._plain = {case_id: sample.sandbox for case_id, sample in self._samples.items()}
        self._with_agents: Sandboxes = {}

    async def choose(self, spec: EvalSpec, solvers: list[str]) -> None:
        """Call it before any sample starts. The same task may have run with another solver."""
        if _CODING_AGENT in solvers:
            # With no reset first, since another model may be running these samples.
            await self._add_coding_agents(spec)
            return
        for case_id, sample in self._samples.items():
            if self._with_agents and sample.sandbox == self._with_agents[case_id]:
                sample.sandbox = self._plain[case_id]

    async def _add_coding_agents(self, spec: EvalSpec) -> None:
        backend = await anyio.to_thread.run_sync(self._backend.with_coding_agents, say)
        if backend is self._backend:
            return
        self._with_agents = self._with_agents or self._sandboxes_on(backend)
        for case_id, sample in self._samples.items():
            # A sandbox of the user's own stays.
            if sample.sandbox == self._plain[case_id]:
                sample.sandbox = self._with_agents[case_id]
        # New dictionaries, since the task shares the old ones with its other evals.
        metadata = spec.metadata or {}
        spec.metadata = metadata | {"openrca": metadata["openrca"] | backend.provenance()}
