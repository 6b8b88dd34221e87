"""`openrca score`: prediction files against query files, as with the authors' script."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import available_timezones

from openrca_inspect.cases.cases import Question, read_questions
from openrca_inspect.data.source import GENERATED_MARKER
from openrca_inspect.plurals_and_lists import counted
from openrca_inspect.results.reading.prediction_files import Leniency, PredictionFile
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.scoring.grading import BENCHMARK_TIMEZONE
from openrca_inspect.scoring.verdict import Verdict, judge
from openrca_inspect.systems.description import System, all_systems

_GENERATED = "These questions are generated, so the scores are not OpenRCA results."


@dataclass(frozen=True)
class ScoredRow:
    system: str
    question: Question
    answer: str | None
    """`None` where the prediction file has no row."""
    verdict: Verdict


def score_files(
    predictions: Sequence[Path],
    queries: Sequence[Path],
    leniency: Leniency,
    timezone: str | None = None,
) -> tuple[list[ScoredRow], list[str]]:
    """A row for each question, and notes on what was blank, missing or repeated."""
    if len(predictions) != len(queries):
        raise OpenRCAError(
            f"There are {counted(len(predictions), 'prediction file')} and "
            f"{counted(len(queries), 'query file')}. Give one of each per system, in one order."
        )
    if len({query.resolve() for query in queries}) < len(queries):
        raise OpenRCAError(
            "A query file is given twice, so its cases would count twice. To compare runs, use "
            "openrca report."
        )
    if timezone and timezone not in available_timezones():
        raise OpenRCAError(f"Unknown time zone {timezone!r}. Give a name such as Europe/Berlin.")
    rows, notes = [], []
    for path, query in zip(predictions, queries, strict=True):
        questions = [question for _, question in read_questions(query)]
        system = _system_at(query)
        answers, remarks = PredictionFile(path).join(questions, query, system, leniency)
        notes += remarks
        if any((folder / GENERATED_MARKER).exists() for folder in query.resolve().parents[:3]):
            notes += [_GENERATED] if _GENERATED not in notes else []
        zone = timezone or (system.description.timezone if system else BENCHMARK_TIMEZONE)
        name = system.name if system else _name_of(query, queries)
        rows += [
            ScoredRow(name, question, answer, judge(answer or "", question.scoring_points, zone))
            for question, answer in zip(questions, answers, strict=True)
        ]
    return rows, notes


def _name_of(query: Path, queries: Sequence[Path]) -> str:
    """The end of its path that tells it from the others."""
    common = os.path.commonpath([other.absolute().parent for other in queries])
    return query.absolute().relative_to(common).as_posix()


def _system_at(query: Path) -> System | None:
    folder = query.absolute().parent.as_posix().casefold()
    named = (system for system in all_systems() if folder.endswith(f"/{system.name.casefold()}"))
    return next(named, None)
