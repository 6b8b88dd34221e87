"""Runs from prediction files, with the questions of a data folder."""

from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from openrca_inspect.cases.cases import QUERY_FILE, Case, read_cases
from openrca_inspect.cases.records import WINDOW
from openrca_inspect.data.own_data import own_cases
from openrca_inspect.data.source import DATASET, REVISION, find_data_dir, open_source
from openrca_inspect.results.reading.prediction_files import Leniency, PredictionFile, read_place
from openrca_inspect.results.reading.redaction import shown_path
from openrca_inspect.results.reading.runs import Attempt, Data, Origin, Run, Setup, unscored
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.scoring.explain import summarise
from openrca_inspect.scoring.grading import outcome
from openrca_inspect.scoring.tolerant import local_times, read_tolerant
from openrca_inspect.scoring.verdict import judge
from openrca_inspect.systems.description import all_systems
from openrca_inspect.systems.folders import SYSTEM_FILE, system_folder
from openrca_inspect.systems.own_system import systems_in


def read_prediction_runs(
    paths: Sequence[Path], data_dir: str | None, leniency: Leniency, notes: list[str]
) -> list[Run]:
    """Files whose paths differ only in the system make one run."""
    files = [PredictionFile(path) for path in paths]
    root, systems = systems_in(find_data_dir(data_dir, DATASET, REVISION), None)
    try:
        source = open_source(root, systems, DATASET, REVISION)
    except OpenRCAError as error:
        raise OpenRCAError(
            f"Prediction files need the questions, and {root} lacks them. Name a folder that has "
            f"them with --data-dir. Downloading them failed: {error.message}"
        ) from None
    data: Data
    if (root / SYSTEM_FILE).exists():
        data, cases = "custom", {system.name: own_cases(root, system) for system in systems}
    else:
        present = [system for system in systems if (root / system.name / QUERY_FILE).exists()]
        cases = {system.name: read_cases(root, system) for system in present}
        data = "generated" if source.is_generated else "openrca"

    runs: dict[tuple[Path, str], Run] = {}
    for file in files:
        asked = _cases_of(file, cases, root, notes)
        system = asked[0].system
        questions = [case.question for case in asked]
        answers, remarks = file.join(
            questions, system_folder(root, system) / QUERY_FILE, system, leniency
        )
        notes += remarks

        _, folder, label = read_place(file.path, [system])
        run = runs.setdefault((folder, label), Run(Setup(data, label or folder.name), {}, []))
        run.folder_name = folder.name
        run.sources.append(str(file.path))
        run.origins[system.name] = Origin(root)
        for case, answer in zip(asked, answers, strict=True):
            run.add(unscored(case, "missing", "") if answer is None else judged(case, answer))
    return list(runs.values())


def judged(case: Case, answer: str) -> Attempt:
    verdict = judge(answer, case.question.scoring_points, case.system.description.timezone)
    why = outcome(verdict.official, verdict.tolerant)
    text = summarise(verdict.reading)
    return Attempt(case, why, verdict.values, verdict.details, text, readings=verdict.readings)


def _cases_of(
    file: PredictionFile, cases: dict[str, list[Case]], root: Path, notes: list[str]
) -> list[Case]:
    """The cases of the system whose questions the file quotes, that its path names, or it fits."""
    quoted = {
        name: file.shared_instructions([case.question for case in asked])
        for name, asked in cases.items()
    }
    most = max(quoted.values(), default=0)
    likeliest = [name for name, count in quoted.items() if count == most > 0]
    if len(likeliest) == 1:
        return cases[likeliest[0]]
    offered = [asked[0].system for asked in cases.values()]
    if named := read_place(file.path, [*offered, *all_systems()]).system:
        return cases.get(named.name) or read_cases(root, named)
    if len(cases) == 1:
        return next(iter(cases.values()))
    fits = {name: fit for name, asked in cases.items() if (fit := _fit(file, asked, root))}
    best = [name for name, fit in fits.items() if fit == max(fits.values())]
    if len(best) != 1:
        could = f" It fits {' and '.join(best)} alike." if best else ""
        raise OpenRCAError(
            f"Nothing says which system {file.path} answers.{could} Put the system in its name or "
            "its folder's, as in run-Bank.csv or Market/cloudbed-1/run.csv, or check that "
            f"{root} has its questions."
        )
    notes.append(f"{shown_path(file.path)} is read as {best[0]}, which its rows fit.")
    return cases[best[0]]


def _fit(file: PredictionFile, cases: list[Case], root: Path) -> tuple[bool, bool] | None:
    """Whether most of its times are in their cases' windows, and whether it has every row.

    `None` if it cannot answer these cases.
    """
    system = cases[0].system
    questions = [case.question for case in cases]
    try:
        answers, _ = file.join(questions, root, system, Leniency(allow_missing=True, keep="last"))
    except OpenRCAError:
        return None
    is_within = [
        any(
            timedelta(0) <= time - case.window_start.replace(tzinfo=None) <= WINDOW
            for time in local_times(prediction["time"], system.zone)
        )
        for case, answer in zip(cases, answers, strict=True)
        for prediction in read_tolerant(answer or "", case.question.failures)
        if "time" in prediction
    ]
    return 2 * sum(is_within) > len(is_within), None not in answers
