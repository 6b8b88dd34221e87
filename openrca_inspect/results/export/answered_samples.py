"""The samples of a log, or of a folder of logs, that can be exported."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from inspect_ai.log import EvalLog, EvalSampleSummary

from openrca_inspect.plurals_and_lists import counted, listed
from openrca_inspect.results.reading.inputs import distinct
from openrca_inspect.results.reading.log_files import provenance, read_header
from openrca_inspect.results.reading.log_locations import (
    find_harbor_jobs,
    find_logs,
    is_remote,
    shown_url,
)
from openrca_inspect.results.reading.log_runs import Samples, read_tasks
from openrca_inspect.results.reading.redaction import Redactor
from openrca_inspect.results.reading.replays import read_replay
from openrca_inspect.results.reading.run_names import name_runs
from openrca_inspect.results.reading.runs import Run
from openrca_inspect.runtime.errors import OpenRCAError


class Answer(NamedTuple):
    header: EvalLog
    sample: EvalSampleSummary
    redactor: Redactor
    run: str
    """The name of its row in a report."""
    epoch: int
    """A second run of one set-up carries on the first one's count."""


@dataclass(frozen=True)
class Answered:
    """The samples without those that ended in an error, and notes on what is left out."""

    answers: list[Answer]
    notes: list[str]


def read_answered(locations: Sequence[str]) -> Answered:
    notes: list[str] = []
    setups: list[tuple[Run, Samples]] = []
    logs = distinct(log for location in locations for log in _logs(location))
    for task, samples in read_tasks(logs, notes):
        if same := next((setup for setup in setups if setup[0].can_absorb(task)), None):
            same[0].absorb(task)
            same[1].extend(samples)
        else:
            setups.append((task, samples))
    name_runs([run for run, _ in setups])
    answers = []
    for run, samples in setups:
        prefix = f"{run.name}: " if len(setups) > 1 else ""
        notes += [prefix + note for note in _shortfalls(samples)]
        originals = _without_copies(samples)
        if copies := len(samples) - len(originals):
            notes.append(f"{prefix}Left out {counted(copies, 'sample')} that --cache replayed.")
        answers += _numbered(run, originals)
    if not answers:
        named = listed(map(_shown, locations))
        advice = f"{named} holds no answer. Finish the run with inspect eval-retry."
        raise OpenRCAError(" ".join([advice, *notes]))
    return Answered(answers, notes)


def _logs(location: str) -> list[str]:
    logs = find_logs(location)
    name = _shown(location)
    if not logs and find_harbor_jobs(location):
        raise OpenRCAError(
            f"{name} holds Harbor's jobs, which have no chats of ours. Each trial's "
            "agent/trajectory.json is Harbor's own record."
        )
    if not logs:
        raise OpenRCAError(f"{name} holds no Inspect log. Name a log, or a folder of logs.")
    if len(logs) == 1 and not provenance(read_header(logs[0])):
        raise OpenRCAError(f"{name} is not the log of an OpenRCA task. Name another.")
    return logs


def _shown(location: str) -> str:
    return shown_url(location) if is_remote(location) else location


def _without_copies(samples: Samples) -> Samples:
    """A replayed sample stays only if it is all there is of its original."""
    replays = [read_replay(header, sample) for header, sample in samples]
    seen = {
        replay.reply_id
        for (_, sample), replay in zip(samples, replays, strict=True)
        if not replay.is_copy and not sample.error
    }
    kept = []
    for (header, sample), replay in zip(samples, replays, strict=True):
        if sample.error:
            kept.append((header, sample))
        elif not (replay.is_copy and replay.reply_id in seen):
            kept.append((header, sample))
            seen.add(replay.reply_id)
    return kept


def _shortfalls(samples: Samples) -> list[str]:
    notes = []
    answered = {(sample.id, sample.epoch) for _, sample in samples if not sample.error}
    if failed := [str(one.id) for _, one in samples if (one.id, one.epoch) not in answered]:
        notes.append(
            f"Left out {counted(len(failed), 'sample error')}: {listed(dict.fromkeys(failed))}. "
            "Run them again with inspect eval-retry."
        )
    tasks = {header.eval.task_id: header.eval for header, _ in samples}.values()
    offered = sum((spec.dataset.samples or 0) * (spec.config.epochs or 1) for spec in tasks)
    if len(samples) < offered:
        holder = "The log holds" if len(tasks) == 1 else "The logs hold"
        whose = "its task's" if len(tasks) == 1 else "their tasks'"
        notes.append(f"{holder} only {len(samples)} of {whose} {offered} samples.")
    return notes


def _numbered(run: Run, samples: Samples) -> list[Answer]:
    logs = {header.location: header for header, _ in samples}
    redactors = {location: Redactor(header) for location, header in logs.items()}
    answers: dict[tuple[int, str, int], Answer] = {}
    for header, sample in samples:
        if not sample.error:
            epoch, case = sample.epoch, (sample.metadata["system"], sample.metadata["row"])
            while (epoch, *case) in answers:
                epoch += 1
            answers[epoch, *case] = Answer(
                header, sample, redactors[header.location], run.name, epoch
            )
    return [answers[place] for place in sorted(answers)]
