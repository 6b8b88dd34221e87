"""Cases: each question of query.csv with its window from record.csv."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from openrca_inspect.cases.criteria import (
    TASK_ELEMENTS,
    Criterion,
    count_failures,
    parse_criteria,
    parse_time,
)
from openrca_inspect.cases.records import Failure, read_failures
from openrca_inspect.cases.sheets import Row, read_rows
from openrca_inspect.runtime.errors import OpenRCAError, unknown_choice
from openrca_inspect.systems.description import DAY_FORMAT, System
from openrca_inspect.systems.folders import RECORD_FILE, SYSTEM_FILE, system_folder

QUERY_FILE = "query.csv"
QUERY_COLUMNS = ("task_index", "instruction", "scoring_points")
LABEL_FILES = (QUERY_FILE, RECORD_FILE)
# An optional column of query.csv, for when its rows are not those of record.csv.
RECORD_ROW = "record_row"
DIFFICULTIES = ("easy", "medium", "hard")
Side = Literal["train", "test"]


@dataclass(frozen=True)
class Question:
    """A row of query.csv."""

    row: int
    task_index: str
    instruction: str
    scoring_points: str
    criteria: tuple[Criterion, ...]

    @property
    def failures(self) -> int:
        return count_failures(self.criteria)

    @property
    def difficulty_level(self) -> int:
        return len(TASK_ELEMENTS[self.task_index]) - 1

    @property
    def difficulty(self) -> str:
        return DIFFICULTIES[self.difficulty_level]


@dataclass(frozen=True)
class Case:
    """A question about one half hour of one system."""

    system: System
    question: Question
    window_start: datetime
    hardness: int | None = field(default=None, compare=False)
    """That of the hardest failure in the half hour, if record.csv gives any."""
    original: "Case | None" = field(default=None, compare=False)
    """The case that this one is a disguise of."""
    side: Side | None = field(default=None, compare=False)
    """Its side of the split, if that is not for the system's description to say."""

    @property
    def plain(self) -> "Case":
        return self.original or self

    @property
    def id(self) -> str:
        return f"{self.system.deployment.id_prefix}-{self.question.row:03}"

    @property
    def day(self) -> str:
        return self.window_start.strftime(DAY_FORMAT)

    @property
    def window(self) -> str:
        # When clocks go back, a half hour comes twice.
        again = " (repeated)" if self.window_start.fold else ""
        return f"{self.system.name} {self.window_start:%Y-%m-%d %H:%M}{again}"


def recorded_failures(data_dir: Path, system: System) -> list[Failure]:
    path = system_folder(data_dir, system) / RECORD_FILE
    if not path.is_file():
        raise OpenRCAError(
            f"{path} is missing. List the failures in a {RECORD_FILE} beside {SYSTEM_FILE} or, for "
            "several deployments, in each one's folder."
        )
    return read_failures(path, system.zone)


def read_questions(path: Path) -> list[tuple[Row, Question]]:
    """Each row of a query.csv with its question."""
    return [(row, _question(row)) for row in read_rows(path, QUERY_COLUMNS)]


def read_cases(data_dir: Path, system: System) -> list[Case]:
    """A system's cases, after checking that its two files agree row by row."""
    query_path, record_path = (system_folder(data_dir, system) / name for name in LABEL_FILES)
    for path in (query_path, record_path):
        if not path.is_file():
            raise OpenRCAError(
                f"{path} is missing. data_dir must be the folder that holds {system.name}/"
                f"{path.name}. Correct it, choose other systems, or name an empty folder to "
                "download into."
            )
    questions = read_questions(query_path)
    failures = read_failures(record_path, system.zone)
    hardest = _hardness_by_window(failures)
    if RECORD_ROW in questions[0][0].cells:
        failures = [failures[_record_row(row, len(failures))] for row, _ in questions]
    if len(questions) != len(failures):
        raise OpenRCAError(
            f"{query_path} has {len(questions)} rows and {record_path} has {len(failures)}. "
            "Each question needs its failure in the same row. Restore the missing rows, or "
            "write the questions again with `openrca queries`."
        )
    cases = []
    for (query_row, question), failure in zip(questions, failures, strict=True):
        if not _is_asked_about(failure, question):
            raise query_row.error(
                f"its scoring points do not describe the failure in {failure.place}. Correct "
                "the label, or put both files back in the same order."
            )
        start = failure.window_start
        cases.append(Case(system, question, start, hardest.get(start.timestamp())))
    return cases


def _hardness_by_window(failures: list[Failure]) -> dict[float, int]:
    hardest: dict[float, int] = {}
    for failure in failures:
        if failure.hardness is not None:
            start = failure.window_start.timestamp()
            hardest[start] = max(failure.hardness, hardest.get(start, 0))
    return hardest


def _record_row(row: Row, failures: int) -> int:
    cell = row[RECORD_ROW]
    if not (cell.isdecimal() and len(cell) < 10 and int(cell) < failures):
        raise row.error(f"{RECORD_ROW} must be from 0 to {failures - 1}, not {cell[:40]!r}.")
    return int(cell)


def read_task_index(row: Row) -> str:
    if (task_index := row["task_index"].casefold()) not in TASK_ELEMENTS:
        raise row.error(unknown_choice("task_index", row["task_index"], TASK_ELEMENTS).message)
    return task_index


def _question(row: Row) -> Question:
    task_index = read_task_index(row)
    try:
        criteria = parse_criteria(row["scoring_points"])
    except OpenRCAError as error:
        raise row.error(error.message) from None
    if not any(map(str.isalnum, row["instruction"])):
        raise row.error("the instruction is empty. Write the question.")
    if {criterion.element for criterion in criteria} != set(TASK_ELEMENTS[task_index]):
        asked = " and ".join(TASK_ELEMENTS[task_index])
        raise row.error(f"{task_index} needs scoring points for the {asked}, and no others.")
    lines = filter(None, map(str.strip, row["scoring_points"].splitlines()))
    scoring_points = "".join(f"{line}\n" for line in lines)
    return Question(row.number, task_index, row["instruction"], scoring_points, criteria)


def _is_asked_about(failure: Failure, question: Question) -> bool:
    def agrees(criterion: Criterion) -> bool:
        if criterion.element != "time":
            recorded: str = getattr(failure, criterion.element)
            return criterion.label.casefold() == recorded.casefold()
        time = parse_time(criterion.label)
        local = failure.time.replace(tzinfo=None)
        return time is not None and abs(time - local) < timedelta(minutes=1)

    return any(
        all(agrees(criterion) for criterion in question.criteria if criterion.failure == number)
        for number in range(question.failures)
    )
