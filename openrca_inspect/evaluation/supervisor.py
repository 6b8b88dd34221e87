"""When each sample starts, and what an error does to the run.

Inspect asks a task's `early_stopping` before every try at a sample, and before that sample's
sandbox and limits exist. So that is where a sample waits for memory, and where a run is stopped.
"""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from inspect_ai.dataset import Sample
from inspect_ai.event import LoggerEvent, SpanEndEvent
from inspect_ai.log import EvalError, EvalPlan, EvalSpec, Transcript, transcript
from inspect_ai.scorer import SampleScore
from inspect_ai.util import EarlyStop
from pydantic import JsonValue

from openrca_inspect.attempts import ATTEMPT, Attempt, Reach
from openrca_inspect.backends.admission import PLACE, Gate, Habits, Place, whole_read_bytes
from openrca_inspect.backends.csv_cache import CsvCache
from openrca_inspect.backends.interface import Backend
from openrca_inspect.evaluation.shared_reads import SharedReads, may_call_python
from openrca_inspect.evaluation.solver_image import SolverImage
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import Scope

RETRIES = 2
# So many samples in a row with an error have a common cause, such as a fault in a solver.
ERRORS_IN_A_ROW = 8
_FIRST_TRIES_KEPT = 256
# Between the end of a sandbox's start and the hook that says that it worked.
_START_GRACE = timedelta(seconds=2)

_SampleKey = tuple[str | int, int]


class Day(NamedTuple):
    scope: Scope
    largest_file_bytes: int


@dataclass
class _Try:
    key: _SampleKey
    attempt: Attempt
    starting: Transcript | None
    """Its transcript, until its sandbox is up or has failed."""
    place: Place | None = None
    began_at: float = 0
    ended_at: float = 0
    has_ended: bool = False
    error: str = ""
    is_suspect: bool = False
    """Whether its error may hit every other sample too."""

    def check_ended(self) -> bool:
        """Inspect tells no hook of a sandbox that failed to start, if it will try again."""
        events = self.starting.events if self.starting else ()
        last = events[-1] if events else None
        if isinstance(last, SpanEndEvent) and datetime.now(UTC) - last.timestamp > _START_GRACE:
            self.end_if_starting()
        return self.has_ended

    def end_if_starting(self) -> None:
        if self.starting:
            said = [event for event in self.starting.events if isinstance(event, LoggerEvent)]
            error = said[-1].message.message if said else "The sandbox did not start."
            self.end(error, is_suspect=True)

    def end(self, error: str = "", is_suspect: bool = False) -> None:
        self.error = error
        self.is_suspect = is_suspect
        self.starting = None
        self.ended_at = time.monotonic()
        self.has_ended = True


@dataclass
class _Evaluation:
    """One model on one task."""

    spec: EvalSpec
    backend: Backend
    gate: Gate
    habits: Mapping[bool, Habits]
    """By whether the CSV cache serves the samples' reads, which makes them far lighter."""
    largest_files: Mapping[str | int, int]
    shared_reads: SharedReads
    unscored: dict[_SampleKey, _Try] = field(default_factory=dict)
    """The latest try at each sample that has begun and has no score yet."""
    first_tries: deque[_Try] = field(default_factory=lambda: deque(maxlen=_FIRST_TRIES_KEPT))
    kills: Counter[_SampleKey] = field(default_factory=Counter)
    has_scores: bool = False
    stop_reason: str = ""

    def stop(self, reason: str) -> None:
        if self.spec.config.fail_on_error is not False:
            self.stop_reason = self.stop_reason or reason

    def check_stopped(self) -> bool:
        in_a_row: list[_Try] = []
        for first_try in self.first_tries:
            if not (first_try.check_ended() and first_try.is_suspect):
                in_a_row = []
            # Samples that ran at the same time can all have met one short outage.
            elif not in_a_row or first_try.began_at >= in_a_row[0].ended_at:
                in_a_row.append(first_try)
            if len(in_a_row) == ERRORS_IN_A_ROW:
                self.stop(
                    f"{ERRORS_IN_A_ROW} samples in a row had an error. To go on regardless, pass "
                    f"--no-fail-on-error. The last error was: {first_try.error}"
                )
        return bool(self.stop_reason)


_GATES: dict[tuple[str, str], Gate] = {}
_FATAL_ERRORS: dict[str, str] = {}
"""By task id, since an eval-set starts a failed task again at once."""
_SOLVERS: dict[str, list[str]] = {}
"""By eval id, until its task starts."""
_EVALUATION: ContextVar[_Evaluation] = ContextVar("openrca_evaluation")
_TRY: ContextVar[_Try | None] = ContextVar("openrca_try", default=None)


class Supervisor:
    """An `EarlyStopping`. It keeps no state of its own, since several models can share a task."""

    def __init__(
        self,
        backend: Backend,
        days: Mapping[tuple[str, int], Day],
        image: SolverImage,
        new_csv_cache: Callable[[], CsvCache],
    ) -> None:
        """`days` has the day of each case that has telemetry, by its system and row."""
        self._backend = backend
        self._days = days
        self._image = image
        self._new_csv_cache = new_csv_cache

    async def start_task(self, task: EvalSpec, samples: list[Sample], epochs: int) -> str:
        if task.config.retry_on_error is None and task.config.log_samples is not False:
            # A task has no argument for this. The log records it, as it would the flag.
            task.config.retry_on_error = RETRIES
        solvers = _SOLVERS.pop(task.eval_id, [])
        await self._image.choose(task, solvers)
        settings = self._backend.settings
        gate = _GATES.setdefault((task.run_id, settings.kind), Gate())
        habits = {is_served: Habits(settings.memory_bytes) for is_served in (False, True)}
        days = self._days_of(samples)
        largest_files = {sample_id: day.largest_file_bytes for sample_id, day in days.items()}
        scopes = {sample_id: day.scope for sample_id, day in days.items()}
        reads = SharedReads(self._new_csv_cache(), scopes if may_call_python(solvers) else {})
        evaluation = _Evaluation(task, self._backend, gate, habits, largest_files, reads)
        evaluation.stop(_FATAL_ERRORS.get(task.task_id, ""))
        _EVALUATION.set(evaluation)
        return "openrca_supervisor"

    async def schedule_sample(self, id: str | int, epoch: int) -> EarlyStop | None:
        evaluation = _EVALUATION.get()
        if await _begin_try(evaluation, (id, epoch)):
            return None
        return EarlyStop(id=id, epoch=epoch, reason=evaluation.stop_reason)

    async def complete_sample(
        self, id: str | int, epoch: int, scores: dict[str, SampleScore]
    ) -> None:
        evaluation = _EVALUATION.get()
        evaluation.has_scores = True
        evaluation.unscored.pop((id, epoch), None)

    async def complete_task(self) -> dict[str, JsonValue]:
        evaluation = _EVALUATION.get()
        # Only now, so that the samples that met the error are in the log.
        if evaluation.stop_reason:
            raise OpenRCAError(evaluation.stop_reason)
        return {"killed_by_machine": evaluation.kills.total()}

    def _days_of(self, samples: list[Sample]) -> dict[str | int, Day]:
        days = {}
        for sample in samples:
            metadata = sample.metadata or {}
            case = (metadata.get("system", ""), metadata.get("row", -1))
            if sample.id is not None and case in self._days:
                days[sample.id] = self._days[case]
        return days


def note_plan(eval_id: str, plan: EvalPlan) -> None:
    """A task is built before its solver is known, and only a hook is told that."""
    _SOLVERS[eval_id] = [step.solver for step in plan.steps]


async def schedule_unlogged_sample(id: str | int, epoch: int) -> None:
    """With --no-log-samples Inspect asks no `early_stopping`, and a hook cannot skip a sample."""
    evaluation = _EVALUATION.get(None)
    if evaluation is None or evaluation.spec.config.log_samples is not False:
        return
    if not await _begin_try(evaluation, (id, epoch)):
        ATTEMPT.set(Attempt(error=OpenRCAError(evaluation.stop_reason)))


async def _begin_try(evaluation: _Evaluation, key: _SampleKey) -> bool:
    """Wait for room. Returns False if the run has stopped, and the sample should be skipped."""
    this = _Try(key, Attempt(), transcript())
    earlier = evaluation.unscored.get(key)
    if earlier:
        earlier.end_if_starting()
    evaluation.unscored[key] = this

    if evaluation.backend.shares_memory and not evaluation.check_stopped():
        this.place = _place(evaluation, this)
        await evaluation.gate.enter(this.place)
    this.began_at = time.monotonic()

    is_stopped = evaluation.check_stopped()
    if earlier is None and is_stopped:
        this.end()
        evaluation.gate.admit_waiting()
        return False
    if earlier is None:
        evaluation.first_tries.append(this)
    elif earlier.error and (is_stopped or earlier.attempt.reach is Reach.CASE):
        # Inspect logs a sample only after its last retry, so those are ended at once.
        this.attempt.reach = earlier.attempt.reach
        this.attempt.error = earlier.attempt.error or OpenRCAError(earlier.error)

    _TRY.set(this)
    ATTEMPT.set(this.attempt)
    PLACE.set(this.place)
    return True


def _place(evaluation: _Evaluation, this: _Try) -> Place:
    # Inspect applies this ceiling later. A sample that waited there would start unchecked.
    ceiling = evaluation.spec.config.max_sandboxes or evaluation.backend.default_at_once()
    place = Place(
        evaluation.gate,
        evaluation.habits[False],
        whole_read_bytes(0),
        most_at_once=ceiling or math.inf,
        earlier_kills=evaluation.kills[this.key],
        has_ended=this.check_ended,
    )
    place.weigh = partial(_weigh, evaluation, place, this.key[0])
    return place


def _weigh(evaluation: _Evaluation, place: Place, sample_id: str | int) -> None:
    is_served = evaluation.shared_reads.is_served(sample_id)
    place.habits = evaluation.habits[is_served]
    place.whole_read_bytes = whole_read_bytes(evaluation.largest_files.get(sample_id, 0), is_served)
    place.least_share = 1 if evaluation.shared_reads.has_work(sample_id) else 0


def has_reads_to_share(sample_id: str | int) -> bool:
    evaluation = _EVALUATION.get(None)
    return evaluation is not None and evaluation.shared_reads.has_work(sample_id)


async def share_reads(sample_id: str | int, epoch: int) -> None:
    """Have the sample's large files stored, in the memory that was set aside for the sample."""
    evaluation = _EVALUATION.get(None)
    if evaluation is None:
        return
    await evaluation.shared_reads.prepare(sample_id, epoch)
    for place in evaluation.gate.running:
        if place.least_share:
            place.weigh()
    evaluation.gate.admit_waiting()


def start_try() -> None:
    """The current sample's sandbox is up."""
    this = _TRY.get()
    if this:
        this.starting = None


def finish_solving() -> None:
    """The current sample's sandbox is about to be removed."""
    place = PLACE.get()
    if place:
        place.held_bytes = 0


def end_try(error: EvalError | None) -> None:
    """The current sample's sandbox is gone."""
    this = _TRY.get()
    if this is None or this.has_ended:
        return
    evaluation = _EVALUATION.get()
    reach = this.attempt.reach if error else None
    if reach is Reach.RUN:
        evaluation.stop(str(this.attempt.error))
        _FATAL_ERRORS[evaluation.spec.task_id] = evaluation.stop_reason
    if reach is Reach.MACHINE:
        evaluation.kills[this.key] += 1
    was_crowded_out = reach is Reach.MACHINE and len(evaluation.gate.running) > 1
    if error is None:
        evaluation.gate.note_quiet_end()
    # Any other error cut the sample short, so its peak says little.
    if this.place and (error is None or reach is Reach.MACHINE):
        this.place.habits.learn(this.place)
    if error:
        is_its_own = reach is Reach.DAY or (reach is Reach.CASE and evaluation.has_scores)
        this.end(error.message, is_suspect=not (is_its_own or was_crowded_out))
    else:
        this.end()
    # With --no-log-samples, no new try is set before a retry.
    ATTEMPT.set(None)
    PLACE.set(None)
    evaluation.gate.admit_waiting()


def end_sample(sample_id: str | int, epoch: int) -> None:
    """It will not be tried again."""
    evaluation = _EVALUATION.get(None)
    if evaluation:
        evaluation.shared_reads.end_sample(sample_id, epoch)


def end_evaluation(eval_id: str) -> None:
    """Free the places of samples that were cancelled, since other tasks may go on."""
    evaluation = _EVALUATION.get(None)
    if evaluation and evaluation.spec.eval_id == eval_id:
        for unfinished in evaluation.unscored.values():
            unfinished.end()
        evaluation.shared_reads.end()


def end_run() -> None:
    _GATES.clear()
    _FATAL_ERRORS.clear()
