"""Opening Inspect logs, for the report and the export."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from inspect_ai.log import (
    EvalLog,
    EvalSample,
    EvalSampleSummary,
    read_eval_log,
    read_eval_log_sample,
    read_eval_log_sample_summaries,
)
from inspect_ai.scorer import Score

from openrca_inspect.results.reading.error_summaries import INTERRUPTED
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.scoring.verdict import SCORE_KEYS

_TRANSCRIPT = {"messages", "events", "store", "attachments", "timelines"}


@contextmanager
def reading(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OpenRCAError:
        raise
    except Exception as error:
        # A damaged log can fail in the archive, the decompressor, the JSON or the schema.
        cause = str(error).partition("\n")[0][:200] or type(error).__name__
        raise OpenRCAError(
            f"Cannot read {path} as an Inspect log ({cause}). Copy it again, or leave it out."
        ) from None


def read_header(path: str | Path) -> EvalLog:
    """The header of a log that `find_logs` has found."""
    with reading(path):
        header = read_eval_log(str(path), header_only=True)
    header.location = str(path)
    return header


def provenance(header: EvalLog) -> dict[str, Any]:
    """What our task recorded. It is empty in the log of any other."""
    recorded = (header.eval.metadata or {}).get("openrca")
    return recorded if isinstance(recorded, dict) else {}


def is_generated(header: EvalLog) -> bool:
    return records_generated_data(provenance(header))


def records_generated_data(recorded: dict[str, Any]) -> bool:
    return bool(recorded.get("data", {}).get("source") == "generated")


def read_ending(header: EvalLog, sample_id: str | int, epoch: int) -> EvalSample:
    """A sample with its whole output and scores, and without its transcript."""
    with reading(header.location):
        return read_eval_log_sample(header.location, sample_id, epoch, exclude_fields=_TRANSCRIPT)


def finished_samples(header: EvalLog) -> list[EvalSampleSummary]:
    with reading(header.location):
        samples = read_eval_log_sample_summaries(header.location)
    ended = (sample for sample in samples if sample.completed or sample.error or sample.scores)
    return [sample for sample in ended if not (sample.error or "").startswith(INTERRUPTED)]


def outcome_of(score: Score) -> str:
    """Why points were lost, by today's definitions."""
    values = score.as_dict()
    if values["strict"]:
        return "correct"
    recorded = str((score.metadata or {}).get("outcome", "wrong"))
    # A score that was edited keeps the scorer's outcome. Before task version 3, `format` also
    # stood for an answer that the tolerant reading got partly right.
    is_outdated = recorded == "correct" or (recorded == "format" and not values["tolerant_strict"])
    return "wrong" if is_outdated else recorded


def our_score(header: EvalLog, sample: EvalSampleSummary) -> Score:
    for score in reversed((sample.scores or {}).values()):
        if isinstance(score.value, dict) and score.value.keys() >= set(SCORE_KEYS):
            return score
    raise OpenRCAError(
        f"{sample.id} has no OpenRCA score in {header.location}. Score the log first: inspect "
        "score LOG --scorer openrca_inspect/openrca_score --action overwrite"
    )
