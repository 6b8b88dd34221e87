"""Runs from Harbor's jobs. A trial is an attempt, and its answer is graded again."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from inspect_ai.model import ModelUsage

from openrca_inspect.cases.cases import Case
from openrca_inspect.plurals_and_lists import counted, listed
from openrca_inspect.results.reading.error_summaries import summarise_error
from openrca_inspect.results.reading.harbor_jobs import (
    Job,
    Json,
    Trial,
    case_from_task,
    exception_type,
    is_ours,
    read_job,
    reading,
)
from openrca_inspect.results.reading.harbor_setups import read_harbor_setup
from openrca_inspect.results.reading.log_runs import Pricing, read_case
from openrca_inspect.results.reading.log_setups import LoggedSystems, read_origin
from openrca_inspect.results.reading.prediction_runs import judged
from openrca_inspect.results.reading.redaction import shown_path
from openrca_inspect.results.reading.runs import Attempt, Run, Usage, unscored

# Harbor's names for the ends that a model brings about, and the outcome if it left no answer.
_MODELS_DOING = {
    "AgentTimeoutError": "limit",
    "ContextWindowExceededError": "context_overflow",
    "ContextLengthExceededError": "context_overflow",
    "OutputTokenExceededError": "cut_off",
    "OutputLengthExceededError": "cut_off",
    "AgentSafetyRefusalError": "refusal",
    "ContentPolicyViolationError": "refusal",
}
_NOT_GRADED = "VerifierSkippedError"

Cased = list[tuple[Trial, Json]]
"""Trials, each with the case file of its task."""


def read_harbor_runs(folders: Iterable[Path], notes: list[str], pricing: Pricing) -> list[Run]:
    """A run for each agent of each job."""
    jobs = [read_job(folder) for folder in folders]
    known_cases: dict[str, Json] = {}
    for job in jobs:
        with reading(job.folder):
            for trial in job.finished:
                if trial.graded:
                    known_cases[trial.lock["task"]["version"]] = trial.graded["case"]
    runs = []
    seen: set[str] = set()
    for job in jobs:
        with reading(job.folder):
            runs += _read_runs_of(job, known_cases, seen, notes, pricing)
    return runs


def _read_runs_of(
    job: Job, known_cases: dict[str, Json], seen: set[str], notes: list[str], pricing: Pricing
) -> list[Run]:
    """`seen` holds the trials that other jobs have given, such as a copy of this one."""
    unfinished: dict[str, Counter[str]] = defaultdict(Counter)
    for lock in filter(is_ours, job.planned):
        unfinished[_settings_key(lock)][lock["task"]["name"]] += 1
    groups: dict[tuple[str, str], Cased] = defaultdict(list)
    lost = []
    for trial in job.finished:
        if not is_ours(trial.lock):
            continue
        case_file = known_cases.get(trial.lock["task"]["version"]) or case_from_task(trial)
        if case_file is None:
            lost.append(trial.lock["task"]["name"])
            continue
        settings = _settings_key(trial.lock)
        unfinished[settings] -= Counter([trial.lock["task"]["name"]])
        # A trial that was graded again is still one attempt.
        identity = trial.lock.get("source_trial", {}).get("trial_id") or trial.result["id"]
        if identity not in seen:
            seen.add(identity)
            groups[settings, json.dumps(case_file["openrca"])].append((trial, case_file))
    runs = []
    for (settings, _), trials in groups.items():
        run = _run(job, trials, pricing)
        run.unfinished = unfinished.pop(settings, Counter())
        runs.append(run)
    notes += _left_out(job, lost, sum(unfinished.values(), Counter[str]()).total())
    return runs


def _left_out(job: Job, lost: list[str], without_run: int) -> list[str]:
    """`without_run` counts the planned trials of agents that have no row."""
    name = shown_path(job.folder)
    notes = []
    if foreign := sum(not is_ours(lock) for lock in job.planned):
        notes.append(f"Left out, as not of an OpenRCA task: {counted(foreign, 'trial')} of {name}.")
    if lost:
        notes.append(
            f"In {name}, {listed(dict.fromkeys(lost))} failed, and counts as unfinished since its "
            "task has been moved or changed."
        )
    if without_run:
        trials = counted(without_run, "trial")
        notes.append(f"Left out, as their agent has finished none: {trials} of {name}.")
    return notes


def _settings_key(lock: Json) -> str:
    settings = {name: value for name, value in lock.items() if name not in {"task", "source_trial"}}
    return json.dumps(settings, sort_keys=True)


def _run(job: Job, trials: Cased, pricing: Pricing) -> Run:
    first, case_file = trials[0]
    recorded = case_file["openrca"]
    # Harbor learns an installed agent's version only if the set-up gets that far.
    versions = {trial.result["agent_info"]["version"] for trial, _ in trials} - {"unknown"}
    setup = read_harbor_setup(first.lock, recorded, ", ".join(sorted(versions)))
    run = Run(setup, {}, [str(job.folder)])
    run.offered = recorded["whole_task"]["cases"]
    run.is_split = recorded["split"] != "all"
    systems = LoggedSystems(recorded)
    epochs: Counter[str] = Counter()
    for trial, case_file in trials:
        case = read_case(case_file["metadata"], case_file["input"], case_file["target"], systems)
        run.origins[case.system.name] = read_origin(recorded, case.system.name)
        epochs[case.id] += 1
        attempt = replace(
            _attempt(trial, case),
            epoch=epochs[case.id],
            usage=_usage(trial, pricing),
            in_pilot=bool(recorded.get("pilot")),
            task_id=str(job.folder),
            trial=str(trial.folder),
        )
        run.add(attempt)
    return run


def _attempt(trial: Trial, case: Case) -> Attempt:
    if not trial.graded or not _is_the_models_result(trial, trial.graded["answer"]):
        message = (trial.result["exception_info"] or {}).get("exception_message", "")
        error = f"{exception_type(trial) or _NOT_GRADED}: {message}"
        return unscored(case, "error", summarise_error(error))
    attempt = judged(case, trial.graded["answer"])
    if attempt.outcome != "no_answer":
        return attempt
    turns = _turns(trial)
    if turns and turns == trial.lock["agent"]["kwargs"].get("max_turns"):
        return replace(attempt, outcome="limit")
    return replace(attempt, outcome=_MODELS_DOING.get(exception_type(trial) or "", "no_answer"))


def _is_the_models_result(trial: Trial, answer: str) -> bool:
    """Harbor also counts the 0 of an agent that crashed, or whose server never replied."""
    ending = exception_type(trial)
    if not trial.result["reward_valid"]:
        return False
    if ending is None or answer.strip():
        return True
    output_tokens = (trial.result["agent_result"] or {}).get("n_output_tokens")
    if ending == "AgentTimeoutError":
        return output_tokens != 0
    if ending == "NonZeroAgentExitCodeError":
        # Such as Claude Code when it is out of turns.
        return bool(output_tokens)
    return ending in _MODELS_DOING


def _turns(trial: Trial) -> int | None:
    metadata = (trial.result["agent_result"] or {}).get("metadata") or {}
    return metadata.get("n_episodes")


def _usage(trial: Trial, pricing: Pricing) -> Usage:
    used = trial.result["agent_result"] or {}
    input_tokens = used.get("n_input_tokens")
    output_tokens = used.get("n_output_tokens")
    cost = used.get("cost_usd")
    if input_tokens is not None and output_tokens is not None:
        cached = used.get("n_cache_tokens") or 0
        usage = ModelUsage(
            input_tokens=input_tokens - cached,
            input_tokens_cache_read=cached,
            output_tokens=output_tokens,
            total_tokens=input_tokens + output_tokens,
            total_cost=cost,
        )
        cost = pricing(trial.lock["agent"].get("model_name", ""), usage)
    return Usage(input_tokens, output_tokens, _turns(trial), _seconds(trial), cost)


def _seconds(trial: Trial) -> float | None:
    timing = trial.result["agent_execution"] or {}
    if not timing.get("finished_at"):
        return None
    start = datetime.fromisoformat(timing["started_at"])
    return (datetime.fromisoformat(timing["finished_at"]) - start).total_seconds()
