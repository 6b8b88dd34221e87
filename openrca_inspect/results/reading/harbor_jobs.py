"""Finding Harbor's job folders, and opening their trials.

An agent can write anywhere below its trial's folder, so only Harbor's own files are read, and the
verifier's file once Harbor says that the verifier has run.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import read_small_file
from openrca_inspect.training.harbor.task_files import CASE_PATH, VERSION_PREFIX, task_version
from openrca_inspect.training.harbor.verifier import GRADED_FILE

Json = dict[str, Any]

_LOCK = "lock.json"
_RESULT = "result.json"


@dataclass(frozen=True)
class Trial:
    folder: Path
    lock: Json
    """What it was run with. The job's lock lists the same for each trial that was planned."""
    result: Json
    graded: Json | None
    """What our verifier wrote: the `case` and the `answer`."""


@dataclass(frozen=True)
class Job:
    folder: Path
    planned: list[Json]
    finished: list[Trial]


def find_jobs(path: Path) -> list[Path]:
    """The jobs at any depth, and any trial that is not within one of them."""
    if path.name == _RESULT and path.is_file():
        path = path.parent
    return sorted(folder for folder, is_job in _walk(path) if is_job)


def folders_outside_jobs(path: Path) -> list[Path]:
    return [folder for folder, is_job in _walk(path) if not is_job]


def read_job(folder: Path) -> Job:
    with reading(folder):
        lock = _read_json(folder / _LOCK)
        is_one_trial = "trials" not in lock
        places = [folder] if is_one_trial else sorted(folder.iterdir())
        trials = [_read_trial(place) for place in places if (place / _RESULT).is_file()]
        trials.sort(key=lambda trial: trial.result["started_at"] or "")
        finished = [trial for trial in trials if exception_type(trial) != "CancelledError"]
        return Job(folder, [lock] if is_one_trial else lock["trials"], finished)


def read_answer(trial_folder: Path) -> str:
    """Of a trial that was graded."""
    with reading(trial_folder):
        return str(_read_json(trial_folder / "verifier" / GRADED_FILE)["answer"])


def is_ours(lock: Json) -> bool:
    return str(lock["task"].get("version")).startswith(VERSION_PREFIX)


def exception_type(trial: Trial) -> str | None:
    exception = trial.result["exception_info"]
    return str(exception["exception_type"]) if exception else None


def case_from_task(trial: Trial) -> Json | None:
    """For a trial that was not graded. The task may have been moved or written again since."""
    task = trial.lock["task"]
    # A relative path is from where Harbor was started, which is usually above the jobs.
    for start in (Path.cwd(), *trial.folder.resolve().parents):
        with suppress(OpenRCAError, ValueError):
            case = _read_json(start / task.get("path", "") / CASE_PATH)
            if task_version(case) == task["version"]:
                return case
    return None


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except OpenRCAError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise OpenRCAError(
            f"Cannot read {folder} as Harbor's results ({error!r:.200}). Copy it again, or leave "
            "it out."
        ) from None


def _walk(top: Path) -> Iterator[tuple[Path, bool]]:
    """Each folder that is not within a job, and whether it is one."""
    for folder, subfolders, files in os.walk(top):
        is_job = _LOCK in files and "config.json" in files and _is_harbors(Path(folder, _LOCK))
        if is_job:
            subfolders.clear()
        yield Path(folder), is_job


def _is_harbors(lock_file: Path) -> bool:
    try:
        keys = _read_json(lock_file).keys()
    except (OpenRCAError, ValueError, AttributeError):
        # A damaged job must not be passed over, so that its reader says what is wrong.
        return lock_file.with_name(_RESULT).is_file()
    return keys >= {"harbor", "trials"} or keys >= {"task", "agent"}


def _read_trial(folder: Path) -> Trial:
    with reading(folder):
        result = _read_json(folder / _RESULT)
        lock = _read_json(folder / _LOCK)
        is_graded = is_ours(lock) and result["verifier_result"]
        graded = _read_json(folder / "verifier" / GRADED_FILE) if is_graded else None
        return Trial(folder, lock, result, graded)


def _read_json(path: Path) -> Json:
    content: Json = json.loads(read_small_file(path))
    return content
