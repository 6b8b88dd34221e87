"""Pilots, as their logs record them."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import accumulate
from pathlib import Path

from inspect_ai.log import EvalLog, EvalSampleSummary
from inspect_ai.model import ModelUsage

from openrca_inspect.plurals_and_lists import counted
from openrca_inspect.results.reading import log_files
from openrca_inspect.results.reading.grouping import pool
from openrca_inspect.results.reading.inputs import distinct
from openrca_inspect.results.reading.log_locations import find_logs
from openrca_inspect.results.reading.log_runs import read_logs
from openrca_inspect.results.reading.replays import read_replay
from openrca_inspect.results.reading.run_names import name_runs
from openrca_inspect.results.reading.runs import Attempt, CaseKey, Run, Transcript
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import Cache, Scope
from openrca_inspect.systems.description import all_systems

_FIX = "Run the task with -T pilot=30, and name its log or its folder."


@dataclass(frozen=True)
class WholeTask:
    by_system: dict[str, int]
    cases_per_window: float = 1
    """How many cases a case's window holds, on average."""
    downloads: dict[Scope, int] | None = None

    @property
    def cases(self) -> int:
        return sum(self.by_system.values())


@dataclass(frozen=True)
class PilotAttempt:
    """What a scored sample would have used if Inspect's cache had replayed none of its calls."""

    system: str
    strict: float
    usage: dict[str, ModelUsage]
    seconds: float
    replayed_calls: int


@dataclass(frozen=True)
class Pilot:
    """The logs of one set-up on one task."""

    name: str
    model: str
    header: EvalLog
    """Of the log that planned the most cases."""
    whole: WholeTask
    cases: dict[CaseKey, list[PilotAttempt]]
    left_out: int
    """Planned samples that ended in an error or did not finish."""
    most_at_once: int

    @property
    def attempts(self) -> list[PilotAttempt]:
        return [attempt for case in self.cases.values() for attempt in case]

    def bytes_to_pull(self) -> int | None:
        """What this machine's cache still lacks, if the run fills that cache and it is here."""
        recorded, downloads = log_files.provenance(self.header), self.whole.downloads
        if not downloads:
            return None if downloads is None else 0
        cache = Cache(Path(recorded["data"]["data_dir"]))
        if recorded["protocol"]["sandbox"] == "k8s" or cache.origin() is None:
            return None
        return sum(size - cache.bytes_present(scope) for scope, size in downloads.items())


def read_pilots(locations: Sequence[str], notes: list[str]) -> list[Pilot]:
    """A pilot for each set-up and task, in the order of their logs' names."""
    logs = distinct(log for location in locations for log in find_logs(location))
    # The report pools a model's runs of different tasks, but each has a bill of its own.
    by_task: dict[str, list[Run]] = {}
    for run in read_logs(logs, notes):
        by_task.setdefault(_task_name(run), []).append(run)
    pilots = []
    for task, tasks_runs in by_task.items():
        runs = pool(tasks_runs, (), notes)
        name_runs(runs)
        for run in runs:
            name = f"{run.name} [{task}]" if len(by_task) > 1 else run.name
            if len(run.scored_attempts) >= 2:
                pilots.append(_read_pilot(run, name))
            else:
                finished = counted(len(run.scored_attempts), "finished case")
                notes.append(f"Left out: {name} has {finished}, and an interval takes 2.")
    if not pilots:
        raise OpenRCAError(" ".join(["There is no pilot to project.", *notes, _FIX]))
    return pilots


def _task_name(run: Run) -> str:
    header = log_files.read_header(run.sources[-1])
    with log_files.reading(header.location):
        whole = _whole_task(header, len(run.attempts))
    systems = "+".join(whole.by_system) or header.eval.task
    if len(whole.by_system) == len(all_systems()):
        systems = "all systems"
    return f"{systems}, {counted(whole.cases, 'case')}"


def _read_pilot(run: Run, name: str) -> Pilot:
    headers = [log_files.read_header(log) for log in reversed(run.sources)]
    samples: dict[Transcript | None, tuple[EvalLog, EvalSampleSummary]] = {}
    most_at_once = 1
    for header in headers:
        finished = log_files.finished_samples(header)
        most_at_once = max(most_at_once, _most_at_once(finished))
        for sample in finished:
            samples[Transcript(header.location, sample.id, sample.epoch)] = header, sample
    cases = {}
    for key, attempts in run.scored_attempts.items():
        cases[key] = [_attempt(attempt, *samples[attempt.transcript]) for attempt in attempts]
    errors = sum(not attempt.is_scored for attempt in run.all_attempts)
    fullest = max(headers, key=lambda header: len(header.eval.dataset.sample_ids or ()))
    return Pilot(
        name=name,
        model=run.setup.model,
        header=fullest,
        whole=_whole_task(fullest, len(cases)),
        cases=cases,
        left_out=run.unfinished.total() + errors,
        most_at_once=most_at_once,
    )


def _attempt(attempt: Attempt, header: EvalLog, sample: EvalSampleSummary) -> PilotAttempt:
    replay = read_replay(header, sample)
    return PilotAttempt(
        system=attempt.case.system.name,
        strict=attempt.values["strict"],
        usage=replay.usage,
        seconds=(sample.total_time or 0) + replay.seconds,
        replayed_calls=replay.calls,
    )


def _most_at_once(samples: Sequence[EvalSampleSummary]) -> int:
    changes = []
    for sample in samples:
        if sample.started_at and sample.completed_at:
            changes.append((datetime.fromisoformat(sample.started_at), 1))
            changes.append((datetime.fromisoformat(sample.completed_at), -1))
    return max([1, *accumulate(change for _, change in sorted(changes))])


def _whole_task(header: EvalLog, finished: int) -> WholeTask:
    outline = log_files.provenance(header).get("whole_task")
    if outline is None:
        # Version 0.1 recorded only how many cases there were before any --limit.
        return WholeTask({"": header.eval.dataset.samples or finished})
    downloads = {
        Scope(part["system"], part.get("day")): part["bytes"] for part in outline["downloads"]
    }
    return WholeTask(outline["by_system"], outline["cases_per_window"], downloads)
