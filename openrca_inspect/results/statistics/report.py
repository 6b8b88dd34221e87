"""The report on some runs. The names of these fields are the keys of `--format json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, get_args

from openrca_inspect.data.source import DATASET, REVISION, find_data_dir
from openrca_inspect.results.plurals_and_lists import listed
from openrca_inspect.results.reading.redaction import shown_path
from openrca_inspect.results.reading.runs import Data, Run
from openrca_inspect.results.statistics import comparisons, run_scores
from openrca_inspect.results.statistics.findings import FindingGap, Why, explain_runs
from openrca_inspect.results.statistics.floor import Floor, Guesser
from openrca_inspect.results.statistics.marks import Mark, mark_runs
from openrca_inspect.results.statistics.memorisation import Memorisation, check_memorisation
from openrca_inspect.results.statistics.published import (
    Published,
    is_whole_benchmark,
    published_beside,
)
from openrca_inspect.results.why.rules import RULES, Rule

# Raise it when a key is removed or changes its meaning.
SCHEMA_VERSION = 1


@dataclass(frozen=True)
class RunReport:
    name: str
    model: str
    solver: str | None
    settings: dict[str, Any]
    protocol: dict[str, Any] | None
    data: Data
    whole_benchmark: bool
    marks: list[Mark]
    sources: list[str]
    overall: run_scores.Scores
    strict_of_scored: float | None
    floor: Floor
    floor_of_scored: Floor | None
    over_floor: comparisons.Difference | None
    by_system: dict[str, run_scores.Scores]
    by_difficulty: dict[str, run_scores.Scores]
    by_element: dict[str, run_scores.ElementScore]
    time_error: run_scores.TimeError
    outcomes: dict[str, int]
    unfinished: int
    usage: run_scores.UsageFigures
    epochs: run_scores.Epochs
    reason_confusion: list[run_scores.Confusion]
    why: Why


@dataclass(frozen=True)
class Report:
    schema_version: int
    package_version: str
    runs: list[RunReport]
    comparisons: list[comparisons.Comparison]
    memorisation: list[Memorisation]
    why_comparisons: list[FindingGap]
    why_rules: dict[str, Rule]
    published: list[Published]
    notes: list[str]


def build_report(
    runs: Sequence[Run],
    data_dir: str | None,
    notes: Sequence[str],
    with_transcripts: bool = True,
    against: str | None = None,
) -> Report:
    """The runs' figures. `data_dir` has the floor's labels, if a run's own folder has moved."""
    overall = {run.name: run_scores.scores(run.attempts.values()) for run in runs}
    ranked = sorted(runs, key=lambda run: _rank(run, overall[run.name]))
    guesser, marks = Guesser(find_data_dir(data_dir, DATASET, REVISION)), mark_runs(ranked)
    notes = list(notes)
    why, why_comparisons = explain_runs(ranked, with_transcripts, against, notes)
    rows = [
        _run_report(run, overall[run.name], marks[run.name], guesser, why[run.name])
        for run in ranked
    ]
    if without := [row.name for row in rows if row.floor.by_strategy["prior"] is None]:
        notes.append(
            f"The floor of {listed(without)} leaves out the prior strategy and may be too low. "
            "Name the folder with the run's questions and labels with --data-dir."
        )
    return Report(
        schema_version=SCHEMA_VERSION,
        package_version=version("openrca-inspect"),
        runs=rows,
        comparisons=comparisons.compare_runs(ranked),
        memorisation=check_memorisation(ranked, guesser, notes),
        why_comparisons=why_comparisons,
        why_rules=RULES,
        published=published_beside(ranked, notes),
        notes=notes,
    )


def _rank(run: Run, overall: run_scores.Scores) -> tuple[int, int, float, str]:
    """Fuller runs come first, so that a lucky trial of three cases does not head the table."""
    kind = get_args(Data).index(run.setup.data)
    return kind, -overall.cases, -round(overall.strict.value, 9), run.name


def _run_report(
    run: Run, overall: run_scores.Scores, marks: list[Mark], guesser: Guesser, why: Why
) -> RunReport:
    floor, _ = guesser.floor(run, run.attempts)
    scored = [key for key, tries in run.attempts.items() if any(one.is_scored for one in tries)]
    floor_of_scored, floor_by_case = guesser.floor(run, scored) if scored else (None, {})
    return RunReport(
        name=run.name,
        model=run.setup.model,
        solver=run.setup.solver,
        settings=run.setup.settings,
        protocol=run.setup.protocol,
        data=run.setup.data,
        whole_benchmark=is_whole_benchmark(run),
        marks=marks,
        sources=list(map(shown_path, run.sources)),
        overall=overall,
        strict_of_scored=run_scores.strict_of_scored(run),
        floor=floor,
        floor_of_scored=floor_of_scored,
        over_floor=comparisons.compare_with_floor(run, floor_by_case) if scored else None,
        by_system=run_scores.by_system(run),
        by_difficulty=run_scores.by_difficulty(run),
        by_element=run_scores.by_element(run),
        time_error=run_scores.time_error(run),
        outcomes=run_scores.outcomes(run),
        unfinished=run.unfinished.total(),
        usage=run_scores.usage(run),
        epochs=run_scores.epochs(run),
        reason_confusion=run_scores.reason_confusion(run),
        why=why,
    )
