"""Where a description tells a model the answer, and questions that avoid it."""

import re
from collections.abc import Iterable, Iterator, Sequence

from openrca_inspect.cases.cases import QUERY_FILE, Question
from openrca_inspect.cases.criteria import ELEMENTS, TASK_ELEMENTS, Element
from openrca_inspect.cases.questions import every_task, seeded_tasks
from openrca_inspect.cases.records import Failure
from openrca_inspect.systems.description import Description, System
from openrca_inspect.systems.folders import SYSTEM_FILE

_TASK_OF = {elements: task for task, elements in TASK_ELEMENTS.items()}


def fair_tasks(
    description: Description, failures: Sequence[Failure], seed: int
) -> list[tuple[int, str]]:
    """Each failure's row with a seeded task type, less what the candidates would give away."""
    given_away = _given_away_by_row(description, failures)
    asked = []
    for row, task in enumerate(seeded_tasks(len(failures), seed)):
        # The time has no candidates, so something is always left to ask.
        fair = tuple(element for element in ELEMENTS if element not in given_away[row])
        left = tuple(element for element in TASK_ELEMENTS[task] if element in fair)
        asked.append((row, _TASK_OF[left or fair]))
    return asked


def every_fair_task(description: Description, failures: Sequence[Failure]) -> list[tuple[int, str]]:
    given_away = _given_away_by_row(description, failures)
    return [
        (row, task)
        for row, task in every_task(failures)
        if given_away[row].isdisjoint(TASK_ELEMENTS[task])
    ]


def weak_candidates(description: Description, failures: Sequence[Failure]) -> Iterator[str]:
    """A warning for each list of candidates that holds nothing but answers."""
    by_row = _given_away_by_row(description, failures)
    for element in sorted(_given_away(description, failures)):
        others = "the healthy ones too" if element == "component" else "others that could happen"
        warning = f"every {element} in {SYSTEM_FILE} is an answer. List {others}"
        if any(element in given_away for given_away in by_row):
            yield (
                f"{warning}, and run `openrca queries --force`. Until then, the {element} is not "
                "asked by default where the candidates give it away."
            )
        else:
            yield f"{warning}, or a guess will score well."


def free_points(description: Description, questions: Iterable[Question]) -> Iterator[str]:
    """A warning if questions that were chosen by hand ask for what the candidates give away."""
    offered, rows = _candidates(description), []
    for question in questions:
        for element, candidates in offered.items():
            labels = {point.label for point in question.criteria if point.element == element}
            if candidates <= labels:
                rows.append(question.row)
                break
    if rows:
        yield (
            f"{len(rows)} question(s) of {QUERY_FILE}, first in row {rows[0]}, ask for what the "
            f"candidates give away. Add candidates to {SYSTEM_FILE}, or write the questions again "
            "with `openrca queries --force`."
        )


def telling_names(system: System, failures: Sequence[Failure]) -> Iterator[str]:
    """A warning for each path that the model reads, and that names only what failed."""
    tables = " ".join(table.path for table in system.description.tables)
    set_folder = f'Write folder = "system" under [[deployments]] in {SYSTEM_FILE}'
    paths = [
        (f"The system's name {system.name!r}", system.name, set_folder),
        ("A table's path", tables, f"Rename the file, and its `path` in {SYSTEM_FILE}"),
    ]
    for what, text, fix in paths:
        words = _words(text)
        for element, candidates in _candidates(system.description).items():
            named = {name for name in candidates if _words(name) in words}
            if named and named <= {getattr(failure, element) for failure in failures}:
                yield (
                    f"{what} names the {element} {min(named)!r}, which is an answer, and the "
                    f"model reads it. {fix}."
                )


def _candidates(description: Description) -> dict[Element, set[str]]:
    return {"component": set(description.component_names), "reason": set(description.reason_names)}


def _given_away(description: Description, failures: Sequence[Failure]) -> set[Element]:
    """The elements of which every candidate is the label of one of these failures."""
    return {
        element
        for element, candidates in _candidates(description).items()
        if candidates <= {getattr(failure, element) for failure in failures}
    }


def _given_away_by_row(description: Description, failures: Sequence[Failure]) -> list[set[Element]]:
    """For the question about each failure, which covers its whole half hour."""
    windows: dict[float, list[Failure]] = {}
    for failure in failures:
        windows.setdefault(failure.window_start.timestamp(), []).append(failure)
    by_window = {start: _given_away(description, together) for start, together in windows.items()}
    return [by_window[failure.window_start.timestamp()] for failure in failures]


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", " ", f" {text} ").casefold()
