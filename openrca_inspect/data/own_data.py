"""The cases of a user's own system, after checking that its files are as it describes them."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from openrca_inspect.cases.cases import QUERY_FILE, Case, read_cases, recorded_failures
from openrca_inspect.cases.giveaways import fair_tasks, free_points, telling_names
from openrca_inspect.cases.questions import make_questions, query_text
from openrca_inspect.cases.records import Failure
from openrca_inspect.runtime.errors import OpenRCAError, suggestion
from openrca_inspect.runtime.tables.csv_blocks import read_header
from openrca_inspect.systems.description import System
from openrca_inspect.systems.folders import RECORD_FILE, days_in, system_folder

logger = logging.getLogger(__name__)


def read_own_cases(root: Path, system: System) -> list[Case]:
    """Its cases, after checking its telemetry and labels against the description."""
    failures = recorded_failures(root, system)
    check_headers(system_folder(root, system), system)
    cases = own_cases(root, system)
    for warning in (
        *unknown_labels(failures, system),
        *wide_tables(system),
        *telling_names(system, failures),
        *free_points(system.description, (case.question for case in cases)),
    ):
        logger.warning(warning)
    return cases


def own_cases(root: Path, system: System) -> list[Case]:
    """Those of its query.csv or, without one, those that `openrca queries` would write."""
    folder = system_folder(root, system)
    failures = recorded_failures(root, system)
    if (folder / QUERY_FILE).exists():
        cases = read_cases(root, system)
        _check_counts(cases, failures, folder)
        return cases
    questions = make_questions(failures, fair_tasks(system.description, failures, 0))
    return [Case(system, question, failures[question.row].window_start) for question in questions]


def _check_counts(cases: list[Case], failures: list[Failure], folder: Path) -> None:
    """A failure that was added later would be in the telemetry, and wrong as an answer."""
    recorded = Counter(failure.window_start.timestamp() for failure in failures)
    for case in cases:
        if (count := recorded[case.window_start.timestamp()]) > case.question.failures:
            raise OpenRCAError(
                f"{folder / QUERY_FILE}, row {case.question.row}: it asks about "
                f"{case.question.failures} failure(s), and {RECORD_FILE} has {count} in that half "
                "hour. Write the questions again with `openrca queries --force`."
            )


def query_bytes(root: Path, system: System) -> bytes:
    """The query.csv that the cases come from, whether or not it was ever written."""
    folder = system_folder(root, system)
    if (folder / QUERY_FILE).exists():
        return (folder / QUERY_FILE).read_bytes()
    failures = recorded_failures(root, system)
    return query_text(failures, asked=fair_tasks(system.description, failures, 0)).encode()


def unknown_labels(failures: list[Failure], system: System) -> Iterator[str]:
    """A warning for each label that a model, which copies from the candidates, cannot give."""
    description = system.description
    candidates = {
        "component": dict.fromkeys(description.component_names),
        "reason": dict.fromkeys(description.reason_names),
    }
    for element, offered in candidates.items():
        first_places = {getattr(failure, element): failure.place for failure in failures[::-1]}
        for label, place in reversed(first_places.items()):
            if label not in offered:
                yield (
                    f"{place}: the {element} {label!r} is not among the candidates, so no "
                    f"model will name it.{suggestion(label, offered)} Correct it, or add it to "
                    "the description."
                )


def wide_tables(system: System) -> Iterator[str]:
    """A warning for each table of numbers that only a model will read."""
    for table in system.description.tables:
        if table.numbers and not (table.series or table.spans or table.entries):
            yield (
                f"{table.path} is not described as `series`, `spans` or `entries`, so `diagnose` "
                "and the detector ignore it. If it has a column for each KPI, `openrca import` "
                "turns it into series."
            )


def check_headers(folder: Path, system: System) -> None:
    """The prompt lists the description's columns, so the files must have them."""
    for day in days_in(folder):
        for number, table in enumerate(system.description.tables):
            path = folder / "telemetry" / day / table.path
            header = read_header(path).names if path.is_file() else []
            for column in (name for name in table.columns if header and name not in header):
                raise OpenRCAError(
                    f"The description has tables[{number}].columns.{column}, but the first line "
                    f"of {path} is {','.join(header)[:200]!r}. It must name the columns in the "
                    "same letter case, separated by commas."
                )
