"""The report on some runs. The names of these fields are the keys of `--format json`."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, get_args

from openrca_inspect.data.source import DATASET, REVISION, find_data_dir
from openrca_inspect.plurals_and_lists import listed
from openrca_inspect.results.reading.redaction import shown_path
from openrca_inspect.results.reading.runs import Data, Run
from openrca_inspect.results.statistics import comparisons, run_scores
from openrca_inspect.results.statistics.curves import Curve, curves
from openrca_inspect.results.statistics.findings import FindingGap, Why, explain_runs
from openrca_inspect.results.statistics.floor import Floor, Guesser
from openrca_inspect.results.statistics.losses import Loss, losses
from openrca_inspect.results.statistics.marks import Mark, mark_runs
from openrca_inspect.results.statistics.memorisation import Memorisation, check_memorisation
from openrca_inspect.results.statistics.published import (
    Published,
    is_whole_benchmark,
    published_beside,
)
from openrca_inspect.results.why.rules import RULES, Rule
from openrca_inspect.runtime.errors import OpenRCAError

# Raise it when a key is removed or changes its meaning.
SCHEMA_VERSION = 2


@dataclass(frozen=True)
class RunReport:
    name: str
    model: str
    solver: str | None
    settings: dict[str, Any]
    protocol: dict[str, Any] | None
    labels: dict[str, Any]
    data: Data
    whole_benchmark: bool
    marks: list[Mark]
    sources: list[str]
    overall: run_scores.Scores
    possible_strict: run_scores.Range
    strict_of_scored: float
    floor: Floor
    floor_of_scored: Floor
    over_floor: comparisons.Difference
    by_system: dict[str, run_scores.Scores]
    by_difficulty: dict[str, run_scores.Scores]
    by_element: dict[str, run_scores.ElementScore]
    time_error: run_scores.TimeError
    outcomes: dict[str, int]
    losses: list[Loss]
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
    curves: list[Curve]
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
    group_by: Sequence[str] = (),
) -> Report:
    """The runs' figures. `data_dir` has the floor's labels, if a run's own folder has moved."""
    notes = list(notes)
    ranked = sorted(_with_scores(runs, notes), key=_rank)
    guesser, marks = Guesser(find_data_dir(data_dir, DATASET, REVISION)), mark_runs(ranked)
    why, why_comparisons = explain_runs(ranked, with_transcripts, against, notes)
    rows = [_run_report(run, marks[run.name], guesser, why[run.name]) for run in ranked]
    _note_other_systems(ranked, notes)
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
        curves=curves(ranked, group_by),
        memorisation=check_memorisation(ranked, guesser, notes),
        why_comparisons=why_comparisons,
        why_rules=RULES,
        published=published_beside(ranked, notes),
        notes=notes,
    )


def _with_scores(runs: Sequence[Run], notes: list[str]) -> list[Run]:
    for run in runs:
        if not run.scored_attempts:
            first = run.all_attempts[0]
            error = first.text
            retry = "harbor run" if first.trial else "inspect eval-retry"
            advice = f" Run it again with {retry}. Its first error: {error}"
            notes.append(
                f"Left out, as no attempt has a score: {run.name}.{advice if error else ''}"
            )
    if scored := [run for run in runs if run.scored_attempts]:
        return scored
    raise OpenRCAError(" ".join(["There is nothing to report.", *notes]))


def _note_other_systems(runs: Sequence[Run], notes: list[str]) -> None:
    covered = {(run.setup.data, frozenset(run.origins)) for run in runs}
    kinds = {data for data, _ in covered}
    if len(covered) > len(kinds):
        notes.append("The runs cover different systems, so only paired differences compare them.")


def _rank(run: Run) -> tuple[int, int, bool, float, str]:
    """Fuller runs come first, so that a lucky trial of three cases does not head the table.

    For the same reason, a run that lacks scores is placed by the least that it could have.
    """
    kind = get_args(Data).index(run.setup.data)
    least = round(run_scores.possible_strict(run).low, 9)
    return kind, -len(run.attempts), not is_whole_benchmark(run), -least, run.name


def _run_report(run: Run, marks: list[Mark], guesser: Guesser, why: Why) -> RunReport:
    overall = run_scores.scores(run.scored_attempts.values())
    floor, floor_by_case = guesser.floor(run, run.scored_attempts)
    return RunReport(
        name=run.name,
        model=run.setup.model,
        solver=run.setup.solver,
        settings=run.setup.settings,
        protocol=run.setup.protocol,
        labels=run.setup.labels,
        data=run.setup.data,
        whole_benchmark=is_whole_benchmark(run),
        marks=marks,
        sources=list(map(shown_path, run.sources)),
        overall=overall,
        possible_strict=run_scores.possible_strict(run),
        strict_of_scored=overall.strict.value,
        floor=floor,
        floor_of_scored=floor,
        over_floor=comparisons.compare_with_floor(run, floor_by_case),
        by_system=run_scores.by_system(run),
        by_difficulty=run_scores.by_difficulty(run),
        by_element=run_scores.by_element(run),
        time_error=run_scores.time_error(run),
        outcomes=run_scores.outcomes(run),
        losses=losses(run),
        unfinished=run.unfinished.total(),
        usage=run_scores.usage(run),
        epochs=run_scores.epochs(run),
        reason_confusion=run_scores.reason_confusion(run),
        why=why,
    )
