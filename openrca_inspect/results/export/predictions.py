"""A log's answers as the leaderboard's prediction files."""

import re
from pathlib import Path

from openrca_inspect.plurals_and_lists import listed
from openrca_inspect.results.export.answered_samples import Answered
from openrca_inspect.results.output_files import csv_text, save
from openrca_inspect.results.reading.log_files import is_generated, provenance, read_ending
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.scoring.scorer import final_answer

_MAX_NAME_LENGTH = 120
_COLUMNS = ("row_id", "task_index", "instruction", "prediction")


def write_predictions(log: Answered, folder: Path, force: bool) -> list[Path]:
    """Write a file for each system, in a folder for each run and epoch if there are several."""
    if folder.exists() and not folder.is_dir():
        raise OpenRCAError(f"Predictions go in a folder, and {folder} is none. Name one with -o.")
    if disguised := [one.run for one in log.answers if provenance(one.header).get("disguises")]:
        raise OpenRCAError(
            f"{disguised[0]} answered disguised cases, so its predictions fit no query.csv. Name "
            "logs without disguise, or use openrca report or --format chat."
        )
    folders = _run_folders(log, folder)
    repeated = {
        one.run for one in log.answers if max(one.epoch, one.header.eval.config.epochs or 1) > 1
    }
    sheets: dict[Path, list[tuple[object, ...]]] = {}
    blank = []
    for header, summary, redactor, run, epoch in log.answers:
        sample = read_ending(header, summary.id, summary.epoch)
        facts, answer = sample.metadata, redactor.transcript(final_answer(sample.output))
        place = folders[run] / f"epoch-{epoch}" if run in repeated else folders[run]
        sheet = sheets.setdefault(place / f"{facts['system'].replace('/', '-')}.csv", [_COLUMNS])
        sheet.append((facts["row"], facts["task_index"], sample.input, answer))
        if not answer:
            blank.append(str(sample.id))
    for path, rows in sheets.items():
        if not force and path.is_file() and path.read_bytes() != csv_text(rows).encode():
            raise OpenRCAError(
                f"{path} holds something else. Name another folder with -o, or pass --force."
            )
    for path, rows in sheets.items():
        save(path, csv_text(rows))
    if any(is_generated(answer.header) for answer in log.answers):
        log.notes.append("The run used generated data. Do not submit it to the leaderboard.")
    if blank:
        log.notes.append(
            f"The prediction is empty for {listed(dict.fromkeys(blank))}. The authors' script "
            "leaves a file with one out of its total, so check that total, or use openrca score."
        )
    return list(sheets)


def _run_folders(log: Answered, folder: Path) -> dict[str, Path]:
    runs = dict.fromkeys(answer.run for answer in log.answers)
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
