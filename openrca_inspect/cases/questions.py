"""Writing query.csv and record.csv from a list of failures."""

import csv
import io
import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from openrca_inspect.cases.cases import QUERY_COLUMNS, RECORD_ROW, Question
from openrca_inspect.cases.criteria import (
    MAX_FAILURES,
    TASK_ELEMENTS,
    TIME_FORMAT,
    WORDING,
    Criterion,
    Element,
    count_failures,
    parse_criteria,
)
from openrca_inspect.cases.records import HARDNESS, RECORD_COLUMNS, WINDOW, Failure
from openrca_inspect.runtime.errors import OpenRCAError

_OPENINGS = (
    "On {date}, between {start} and {end} ({zone}), the system had {failures}.",
    "Look at the half hour from {start} on {date} until {end} ({zone}). It holds {failures}.",
    "Operators counted {failures} on {date}, from {start} to {end} ({zone}).",
)
_ASKED: dict[Element, str] = {
    "time": "occurrence datetime",
    "component": "component",
    "reason": "reason",
}


@dataclass(frozen=True)
class RecordStyle:
    """How a record.csv is laid out. The benchmark's systems all differ."""

    columns: tuple[str, ...] = RECORD_COLUMNS
    float_timestamps: bool = False
    newline: str = "\n"
    blank_last_line: bool = False


def seeded_tasks(count: int, seed: int | str) -> list[str]:
    """Task types for that many failures. Every seven use each type once, in a seeded order."""
    chance = random.Random(seed)
    rounds = range(math.ceil(count / len(TASK_ELEMENTS)))
    tasks = [task for _ in rounds for task in chance.sample([*TASK_ELEMENTS], len(TASK_ELEMENTS))]
    return tasks[:count]


def every_task(failures: Sequence[Failure]) -> list[tuple[int, str]]:
    """Each task type for the first failure of each half hour, whose questions cover the others."""
    firsts: dict[float, int] = {}
    for row, failure in enumerate(failures):
        firsts.setdefault(failure.window_start.timestamp(), row)
    return [(row, task) for row in firsts.values() for task in TASK_ELEMENTS]


def make_questions(failures: Sequence[Failure], asked: Iterable[tuple[int, str]]) -> list[Question]:
    """For each failure's row and task type, a question about that failure's whole half hour.

    Raises:
        OpenRCAError: If a half hour holds more failures than one question can.
    """
    # By timestamp, because a half hour on the clock comes twice when clocks go back.
    windows: dict[float, list[Failure]] = {}
    for failure in failures:
        together = windows.setdefault(failure.window_start.timestamp(), [])
        together.append(failure)
        if len(together) > MAX_FAILURES:
            raise OpenRCAError(
                f"The half hour from {failure.window_start:%Y-%m-%d %H:%M} holds more than "
                f"{MAX_FAILURES} failures, which is the most for one question. Remove some."
            )
    questions = []
    for number, (row, task) in enumerate(asked):
        start = failures[row].window_start
        criteria = tuple(
            Criterion(at, element, _label(failure, element))
            for at, failure in enumerate(windows[start.timestamp()])
            for element in TASK_ELEMENTS[task]
        )
        questions.append(word_question(number, task, start, criteria))
    return questions


def word_question(
    row: int, task_index: str, start: datetime, criteria: tuple[Criterion, ...]
) -> Question:
    """The question about the half hour from `start` that has those labels."""
    count, opening = count_failures(criteria), _OPENINGS[row % len(_OPENINGS)]
    instruction = _instruction(opening, start, count, TASK_ELEMENTS[task_index])
    points = "".join(
        f"The {'only' if count == 1 else f'{point.failure + 1}-th'} "
        f"{WORDING[point.element]} {point.label}\n"
        for point in criteria
    )
    return Question(row, task_index, instruction, points, parse_criteria(points))


def query_text(
    failures: Sequence[Failure],
    seed: int | str = 0,
    asked: Sequence[tuple[int, str]] | None = None,
) -> str:
    """A query.csv. Unless `asked` says otherwise, row N has a seeded task about failure N."""
    asked = asked or list(enumerate(seeded_tasks(len(failures), seed)))
    rows: list[Sequence[str]] = [(*QUERY_COLUMNS, RECORD_ROW)]
    for (row, _), question in zip(asked, make_questions(failures, asked), strict=True):
        rows.append((question.task_index, question.instruction, question.scoring_points, str(row)))
    is_row_by_row = [row for row, _ in asked] == list(range(len(failures)))
    return _csv_text((row[:-1] for row in rows) if is_row_by_row else rows, "\n")


def record_text(failures: Iterable[Failure], style: RecordStyle | None = None) -> str:
    """A record.csv of the failures, in the order given."""
    style = style or RecordStyle()
    rows: list[Sequence[str]] = [style.columns]
    for failure in failures:
        cells = {
            "level": failure.level,
            "component": failure.component,
            "reason": failure.reason,
            "timestamp": f"{failure.time.timestamp():.{int(style.float_timestamps)}f}",
            "datetime": failure.time.strftime(TIME_FORMAT),
            HARDNESS: str(failure.hardness),
        }
        rows.append([cells[column] for column in style.columns])
    return _csv_text([*rows, ()] if style.blank_last_line else rows, style.newline)


def _instruction(opening: str, start: datetime, count: int, elements: Sequence[Element]) -> str:
    end, offset = start + WINDOW, f"{start:%z}"
    setting = opening.format(
        date=f"{start:%Y-%m-%d}",
        start=f"{start:%H:%M}",
        end=f"{end:%H:%M}" if end.day == start.day else "midnight",
        zone=f"UTC{offset[:3]}:{offset[3:5]}",
        failures="1 failure" if count == 1 else f"{count} failures",
    )
    *others, last = (f"the root cause {_ASKED[element]}" for element in elements)
    asked = f"{', '.join(others)} and {last}" if others else last
    return f"{setting} Find {asked} of {'this' if count == 1 else 'each'} failure."


def _label(failure: Failure, element: Element) -> str:
    return f"{failure.time:{TIME_FORMAT}}" if element == "time" else getattr(failure, element)


def _csv_text(rows: Iterable[Sequence[str]], newline: str) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator=newline).writerows(rows)
    return text.getvalue()
