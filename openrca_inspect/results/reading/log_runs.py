"""Runs from Inspect logs. Transcripts are opened only if `--cache` may have replayed them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

from inspect_ai.log import EvalLog, EvalSampleSummary
from inspect_ai.model import ModelUsage

from openrca_inspect.cases.cases import Case, Question
from openrca_inspect.cases.criteria import parse_criteria
from openrca_inspect.plurals_and_lists import counted, listed
from openrca_inspect.results.reading import log_files
from openrca_inspect.results.reading.error_summaries import summarise_error
from openrca_inspect.results.reading.log_locations import modified_at
from openrca_inspect.results.reading.log_setups import LoggedSystems, read_origin, read_setup
from openrca_inspect.results.reading.redaction import Redactor
from openrca_inspect.results.reading.replays import Replay, read_replay
from openrca_inspect.results.reading.runs import Attempt, Run, Transcript, Usage, unscored
from openrca_inspect.scoring.readings import recall_readings
from openrca_inspect.scoring.scorer import final_answer
from openrca_inspect.scoring.verdict import SCORE_KEYS, Details, judge

Samples = list[tuple[EvalLog, EvalSampleSummary]]
Pricing = Callable[[str, ModelUsage], float | None]
"""The dollars that a model's usage costs, if that is known."""


def recorded_cost(model: str, usage: ModelUsage) -> float | None:
    return usage.total_cost


def read_logs(
    paths: Iterable[str | Path], notes: list[str], pricing: Pricing = recorded_cost
) -> list[Run]:
    """A run for each task that was started, however often it was retried."""
    runs = []
    for run, samples in read_tasks(paths, notes):
        with log_files.reading(run.sources[-1]):
            systems = LoggedSystems(log_files.provenance(samples[-1][0]))
        logs = {header.location: header for header, _ in samples}
        redactors = {location: Redactor(header) for location, header in logs.items()}
        for header, sample in samples:
            with log_files.reading(header.location):
                case = read_case(sample.metadata, str(sample.input), str(sample.target), systems)
                attempt = _attempt(header, sample, case, pricing)
                run.add(_shareable(attempt, redactors[header.location]))
        run.drop_copies()
        runs.append(run)
    return runs


def read_tasks(paths: Iterable[str | Path], notes: list[str]) -> Iterator[tuple[Run, Samples]]:
    """Each task's run, as yet without attempts, and the samples that count."""
    tries: dict[str, list[EvalLog]] = {}
    foreign = []
    for path in paths:
        header = log_files.read_header(path)
        # A mean and an explanation for each case, which would be kept for nothing.
        header.reductions = None
        if log_files.provenance(header):
            tries.setdefault(header.eval.task_id, []).append(header)
        else:
            foreign.append(Path(path).name)
    if foreign:
        notes.append(f"Left out, as not from an OpenRCA task: {listed(foreign)}.")
    if earlier := sum(len(headers) - 1 for headers in tries.values()):
        notes.append(
            f"{counted(earlier, 'log')} held an earlier try or a copy of another. "
            "Each sample counts once."
        )

    seen: set[str] = set()
    empty = []
    for headers in tries.values():
        run, samples = _read_task(sorted(headers, key=_age), seen)
        if samples:
            yield run, samples
        else:
            empty.append(Path(run.sources[-1]).name)
    if empty:
        notes.append(f"Left out, as holding no finished sample of its own: {listed(empty)}.")


def _age(header: EvalLog) -> tuple[datetime, float]:
    return datetime.fromisoformat(header.eval.created), modified_at(header.location)


def _read_task(headers: list[EvalLog], seen: set[str]) -> tuple[Run, Samples]:
    """One task's logs, oldest first. `seen` holds the samples that other tasks' logs have given."""
    latest: dict[tuple[str, int], tuple[EvalLog, EvalSampleSummary]] = {}
    for header in headers:
        for sample in log_files.finished_samples(header):
            place = (str(sample.id), sample.epoch)
            # A retry that was itself cut short does not undo a sample that had finished.
            if not sample.error or place not in latest or latest[place][1].error:
                latest[place] = header, sample

    newest = headers[-1]
    spec = newest.eval
    planned = Counter([*map(str, spec.dataset.sample_ids or ())] * (spec.config.epochs or 1))
    with log_files.reading(newest.location):
        run = Run(read_setup(newest), {}, [header.location for header in headers])
    run.unfinished = planned - Counter(name for name, _ in latest)
    run.is_invalidated = any(header.invalidated for header, _ in latest.values())
    whole_task = log_files.provenance(newest).get("whole_task", {})
    run.offered = whole_task.get("cases") or spec.dataset.samples or 0
    run.is_split = str(spec.task_args.get("split")).strip().casefold() in {"train", "test"}
    samples = [latest[place] for place in sorted(latest) if latest[place][1].uuid not in seen]
    seen.update(sample.uuid for _, sample in samples if sample.uuid)
    with log_files.reading(newest.location):
        used = {sample.metadata["system"] for _, sample in samples}
        run.origins = {name: read_origin(log_files.provenance(newest), name) for name in used}
    return run, samples


def read_case(facts: dict[str, Any], asked: str, target: str, systems: LoggedSystems) -> Case:
    question = _question(facts["row"], facts["task_index"], asked, target)
    return systems.case(facts["system"], question, datetime.fromisoformat(facts["window_start"]))


@lru_cache(maxsize=4096)
def _question(row: int, task_index: str, instruction: str, scoring_points: str) -> Question:
    return Question(row, task_index, instruction, scoring_points, parse_criteria(scoring_points))


def _attempt(header: EvalLog, sample: EvalSampleSummary, case: Case, pricing: Pricing) -> Attempt:
    replay = read_replay(header, sample)
    if sample.error:
        attempt = unscored(case, "error", sample.error)
        facts: dict[str, Any] = {}
    else:
        attempt = _scored(header, sample, case)
        facts = log_files.our_score(header, sample).metadata or {}
    return replace(
        attempt,
        epoch=sample.epoch,
        usage=_usage(sample, facts, replay, pricing),
        transcript=Transcript(header.location, sample.id, sample.epoch),
        in_pilot=bool(log_files.provenance(header).get("pilot")),
        task_id=header.eval.task_id,
        is_copy=replay.is_copy and not sample.error,
        reply_id=replay.reply_id,
    )


def _scored(header: EvalLog, sample: EvalSampleSummary, case: Case) -> Attempt:
    score = log_files.our_score(header, sample)
    facts = score.metadata or {}
    is_whole = all(isinstance(facts.get(key), list) for key in Details.__annotations__)
    if is_whole and not isinstance(facts.get("readings"), str):
        details = cast(Details, {key: facts[key] for key in Details.__annotations__})
        readings = facts.get("readings")
        if "readings" not in facts:
            criteria, zone = case.question.criteria, case.system.zone
            readings = recall_readings(criteria, details["met"], details["given"], zone)
    else:
        # Inspect leaves a long value out of the summary.
        answer = final_answer(log_files.read_ending(header, sample.id, sample.epoch).output)
        verdict = judge(answer, case.question.scoring_points, case.system.description.timezone)
        details, readings = verdict.details, verdict.readings
    values = {key: float(score.as_dict()[key] or 0) for key in SCORE_KEYS}
    why = log_files.outcome_of(score)
    return Attempt(case, why, values, details, score.answer or "", readings=readings)


def _shareable(attempt: Attempt, redactor: Redactor) -> Attempt:
    if not attempt.is_scored:
        return replace(attempt, text=summarise_error(attempt.text))
    details, readings = attempt.details.copy(), attempt.readings and attempt.readings.copy()

    def clean(values: list[str | None]) -> list[str | None]:
        return [value and redactor.transcript(value) for value in values]

    details["given"] = clean(details["given"])
    if readings:
        readings["official"] = clean(readings["official"])
        readings["tolerant"] = clean(readings["tolerant"])
    text = redactor.transcript(attempt.text)
    return replace(attempt, details=details, readings=readings, text=text)


def _usage(
    sample: EvalSampleSummary, facts: dict[str, Any], replay: Replay, pricing: Pricing
) -> Usage:
    models = replay.usage.values()
    priced = (pricing(name, used) for name, used in replay.usage.items())
    costs = [cost for cost in priced if cost is not None]
    cached = [model.input_tokens_cache_read for model in models]
    cached += [model.input_tokens_cache_write for model in models]
    return Usage(
        input_tokens=sum(model.input_tokens for model in models) + sum(filter(None, cached)),
        output_tokens=sum(model.output_tokens for model in models),
        turns=sample.turn_count,
        # A replayed call takes no time.
        seconds=None if replay.calls else sample.total_time,
        # A sum over only some of the models would pass for the whole.
        cost=sum(costs) if len(costs) == len(models) else None,
        forced_answer=facts.get("forced_answer"),
        model_events=tuple(facts.get("model_events", ())),
    )
