"""Answers as the leaderboard's prediction files."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from openrca_inspect.plurals_and_lists import counted, listed
from openrca_inspect.results.export.answered_samples import read_answered
from openrca_inspect.results.output_files import csv_text, save
from openrca_inspect.results.reading.harbor_jobs import read_answer
from openrca_inspect.results.reading.inputs import read_runs
from openrca_inspect.results.reading.log_files import is_generated, provenance, read_ending
from openrca_inspect.results.reading.log_locations import find_harbor_jobs, find_logs
from openrca_inspect.results.reading.prediction_files import Leniency
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.scoring.scorer import final_answer

_MAX_NAME_LENGTH = 120
_COLUMNS = ("row_id", "task_index", "instruction", "prediction")


class PredictionRow(NamedTuple):
    run: str
    epoch: int
    is_repeated: bool
    """Whether its run has several epochs, or was meant to."""
    case_id: str
    system: str
    cells: tuple[int, str, str, str]
    """Those of `_COLUMNS`."""
    is_generated: bool


def read_predictions(locations: Sequence[str], notes: list[str]) -> list[PredictionRow]:
    if not any(map(find_harbor_jobs, locations)):
        return _from_logs(locations, notes)
    if any(map(find_logs, locations)):
        raise OpenRCAError("These are Inspect logs and Harbor's jobs. Export each kind apart.")
    return _from_harbor(locations, notes)


def write_predictions(
    rows: Sequence[PredictionRow], folder: Path, force: bool, notes: list[str]
) -> list[Path]:
    """Write a file for each system, in a folder for each run and epoch if there are several."""
    if folder.exists() and not folder.is_dir():
        raise OpenRCAError(f"Predictions go in a folder, and {folder} is none. Name one with -o.")
    folders = _run_folders(rows, folder)
    repeated = {row.run for row in rows if row.is_repeated}
    sheets: dict[Path, list[tuple[object, ...]]] = {}
    for row in rows:
        place = folders[row.run] / f"epoch-{row.epoch}" if row.run in repeated else folders[row.run]
        sheet = sheets.setdefault(place / f"{row.system.replace('/', '-')}.csv", [_COLUMNS])
        sheet.append(row.cells)
    for path, lines in sheets.items():
        if not force and path.is_file() and path.read_bytes() != csv_text(lines).encode():
            raise OpenRCAError(
                f"{path} holds something else. Name another folder with -o, or pass --force."
            )
    for path, lines in sheets.items():
        save(path, csv_text(lines))
    if any(row.is_generated for row in rows):
        notes.append("The run used generated data. Do not submit it to the leaderboard.")
    if blank := [row.case_id for row in rows if not row.cells[-1]]:
        notes.append(
            f"The prediction is empty for {listed(dict.fromkeys(blank))}. The authors' script "
            "leaves a file with one out of its total, so check that total, or use openrca score."
        )
    return list(sheets)


def _from_logs(locations: Sequence[str], notes: list[str]) -> list[PredictionRow]:
    answered = read_answered(locations)
    notes += answered.notes
    rows = []
    for header, summary, redactor, run, epoch in answered.answers:
        if provenance(header).get("disguises"):
            raise _disguised(run)
        sample = read_ending(header, summary.id, summary.epoch)
        facts = sample.metadata
        answer = redactor.transcript(final_answer(sample.output))
        row = PredictionRow(
            run=run,
            epoch=epoch,
            is_repeated=max(epoch, header.eval.config.epochs or 1) > 1,
            case_id=str(sample.id),
            system=facts["system"],
            cells=(facts["row"], facts["task_index"], str(sample.input), answer),
            is_generated=is_generated(header),
        )
        rows.append(row)
    return rows


def _from_harbor(locations: Sequence[str], notes: list[str]) -> list[PredictionRow]:
    rows = []
    for run in read_runs(locations, None, Leniency(), notes):
        if any(case.original for case in run.cases):
            raise _disguised(run.name)
        lacking = run.unfinished.total() + sum(not one.is_scored for one in run.all_attempts)
        if lacking:
            notes.append(f"{run.name}: Left out {counted(lacking, 'trial')} without a score.")
        for attempts in run.scored_attempts.values():
            for epoch, attempt in enumerate(attempts, start=1):
                if attempt.trial is None:
                    raise OpenRCAError(f"{run.name} is in prediction files already. Leave it out.")
                question = attempt.case.question
                answer = read_answer(Path(attempt.trial))
                row = PredictionRow(
                    run=run.name,
                    epoch=epoch,
                    is_repeated=epoch > 1,
                    case_id=attempt.case.id,
                    system=attempt.case.system.name,
                    cells=(question.row, question.task_index, question.instruction, answer),
                    is_generated=run.setup.data == "generated",
                )
                rows.append(row)
    if not rows:
        raise OpenRCAError(" ".join(["No trial has a score. Run the job again.", *notes]))
    return sorted(rows)


def _disguised(run: str) -> OpenRCAError:
    return OpenRCAError(
        f"{run} answered disguised cases, so its predictions fit no query.csv. Name "
        "logs without disguise, or use openrca report or --format chat."
    )


def _run_folders(rows: Sequence[PredictionRow], folder: Path) -> dict[str, Path]:
    runs = dict.fromkeys(row.run for row in rows)
    if len(runs) == 1:
        return dict.fromkeys(runs, folder)
    folders: dict[str, Path] = {}
    for run in runs:
        name = re.sub(r"[^\w.=]+", "-", run, flags=re.ASCII).strip("-.")[:_MAX_NAME_LENGTH] or "run"
        # Some file systems take no notice of letter case.
        while name.casefold() in {taken.name.casefold() for taken in folders.values()}:
            name += "+"
        folders[run] = folder / name
    return folders
