"""`openrca export --format chat`: which samples become training data, and their lines."""

import json
from collections.abc import Iterator
from typing import Any

from inspect_ai.log import EvalLog, EvalSampleSummary, read_eval_log_sample

from openrca_inspect.backends.registry import UNISOLATED
from openrca_inspect.plurals_and_lists import counted, listed
from openrca_inspect.results.export.answered_samples import Answer, Answered
from openrca_inspect.results.export.chat_format import chat_messages, chat_tools
from openrca_inspect.results.reading.log_files import (
    is_generated,
    our_score,
    outcome_of,
    provenance,
    reading,
)
from openrca_inspect.runtime.errors import OpenRCAError

_FACTS = ("system", "task_index", "difficulty", "day", "split")
_TO_REDACT_BY: dict[str, Any] = {
    **dict.fromkeys(("store", "output", "attachments"), True),
    "events": {"__all__": {"event", "output"}},
}


def choose_trajectories(log: Answered, min_score: float) -> list[Answer]:
    """The samples that score enough. Warnings about training on them join the log's notes."""
    chosen = [answer for answer in log.answers if _reward(answer) >= min_score]
    if not chosen:
        best = max(map(_reward, log.answers))
        raise OpenRCAError(
            f"No sample scores {min_score:g} or more. The best scores {best:g}. Lower --min-score."
        )
    by_log: dict[str, list[Answer]] = {}
    for answer in chosen:
        by_log.setdefault(answer.header.location, []).append(answer)
    risks = (
        risk
        for answers in by_log.values()
        for risk in _risks(answers[0].header, [answer.sample for answer in answers])
    )
    log.notes.extend(f"Warning: {risk}" for risk in dict.fromkeys(risks))
    return chosen


def chat_lines(answers: list[Answer]) -> Iterator[str]:
    """A line of JSON for each sample. Only one transcript is in memory at a time."""
    for answer in answers:
        header, summary, redactor, _, epoch = answer
        with reading(header.location):
            sample = read_eval_log_sample(
                header.location, summary.id, summary.epoch, resolve_attachments="core"
            )
        score, tools = our_score(header, summary), chat_tools(sample)
        stored = sample.model_dump(include=_TO_REDACT_BY)
        line = {
            "messages": redactor.sample(chat_messages(sample), stored),
            # The API refuses an empty list.
            **({"tools": tools} if tools else {}),
            "reward": _reward(answer),
            "metadata": {
                "id": sample.id,
                "epoch": epoch,
                "model": redactor.model(header.eval.model),
                **{key: sample.metadata[key] for key in _FACTS},
                "generated": is_generated(header),
                "outcome": outcome_of(score),
                "scores": score.value,
            },
        }
        yield json.dumps(line) + "\n"


def _reward(answer: Answer) -> float:
    return float(our_score(answer.header, answer.sample).as_dict()["score"] or 0)


def _risks(header: EvalLog, samples: list[EvalSampleSummary]) -> Iterator[str]:
    protocol = provenance(header)["protocol"]
    if tested := {str(sample.id): None for sample in samples if sample.metadata["split"] == "test"}:
        harm = (
            "They are generated, which spoils the real test only if a real record.csv was used."
            if is_generated(header)
            else "A model trained on them cannot be tested on that split."
        )
        yield (
            f"this includes {counted(len(tested), 'test case')}: {listed(tested)}. {harm} "
            "Run with -T split=train to leave them out."
        )
    elif protocol["telemetry"] == "system" and not is_generated(header):
        yield (
            "the run had telemetry=system, so its tool results may show the failures of test "
            "days. Run with -T telemetry=day."
        )
    if protocol["sandbox"] in UNISOLATED:
        yield "the run had sandbox=local, so a model could have read the labels."
    if header.invalidated:
        yield "the log has samples that were invalidated. Run them again with inspect eval-retry."
