"""From the paths that a user names to the runs of a leaderboard."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from openrca_inspect.plurals_and_lists import listed
from openrca_inspect.results.reading.grouping import note_runs_without_keys, pool
from openrca_inspect.results.reading.harbor_runs import read_harbor_runs
from openrca_inspect.results.reading.log_locations import (
    LOG_SUFFIXES,
    find_harbor_jobs,
    find_logs,
    is_remote,
    local_path,
    shown_url,
)
from openrca_inspect.results.reading.log_runs import Pricing, read_logs, recorded_cost
from openrca_inspect.results.reading.prediction_files import Leniency
from openrca_inspect.results.reading.prediction_runs import read_prediction_runs
from openrca_inspect.results.reading.redaction import shown_path
from openrca_inspect.results.reading.run_names import name_runs
from openrca_inspect.results.reading.runs import Run
from openrca_inspect.runtime.errors import OpenRCAError

_PEEKED_BYTES = 2**16
_PREDICTION_COLUMN = re.compile(
    rb'(?:^|[,;\t|\r\xbf])[ "]{0,9}prediction[ "]{0,9}(?:$|[,;\t|\r])', re.IGNORECASE | re.MULTILINE
)


def read_runs(
    locations: Sequence[str | Path],
    data_dir: str | None,
    leniency: Leniency,
    notes: list[str],
    group_by: Sequence[str] = (),
    pricing: Pricing = recorded_cost,
) -> list[Run]:
    """The named runs. What was left out or settled on the way is added to `notes`."""
    jobs = distinct(str(job) for location in locations for job in find_harbor_jobs(location))
    files = distinct(file for location in locations for file in _files(location, notes))
    logs = [file for file in files if file.endswith(LOG_SUFFIXES)]
    tasks = read_logs(logs, notes, pricing) + read_harbor_runs(map(Path, jobs), notes, pricing)
    runs = pool(tasks, group_by, notes)
    if sheets := [Path(file) for file in files if file not in logs]:
        runs += read_prediction_runs(sheets, data_dir, leniency, notes)
    if not runs:
        raise OpenRCAError(" ".join(["There is nothing to report.", *notes]))
    name_runs(runs, group_by)
    note_runs_without_keys(runs, group_by, notes)
    return runs


def distinct(files: Iterable[str]) -> list[str]:
    """Each file once, by whichever path it was named."""
    by_place = {file if is_remote(file) else Path(file).resolve(): file for file in files}
    return list(by_place.values())


def _files(location: str | Path, notes: list[str]) -> list[str]:
    """A folder stands for its logs or, without logs or jobs, its prediction files, at any depth."""
    found = find_logs(location)
    if found or find_harbor_jobs(location):
        return found
    if is_remote(location):
        raise OpenRCAError(
            f"{shown_url(str(location))} holds no Inspect log. Name another. Prediction files "
            "must be on this machine."
        )
    path = local_path(location)
    sheets = {
        file: _may_hold_predictions(file)
        for file in sorted(path.rglob("*.[cC][sS][vV]"))
        # Hidden files are an editor's checkpoints, or what macOS leaves in archives.
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(path).parts)
    }
    if not any(sheets.values()):
        raise OpenRCAError(
            f"{path} holds no Inspect log, and no CSV file with a prediction column. Name another."
        )
    if others := [shown_path(file) for file, is_kept in sheets.items() if not is_kept]:
        notes.append(f"Left out, as having no prediction column: {listed(others)}.")
    return [str(file) for file, is_kept in sheets.items() if is_kept]


def _may_hold_predictions(path: Path) -> bool:
    """One that cannot be read as UTF-8 is kept, so that its reader says what is wrong."""
    try:
        with path.open("rb") as file:
            start = file.read(_PEEKED_BYTES)
    except OSError:
        return True
    return b"\0" in start[:4] or bool(_PREDICTION_COLUMN.search(start))
