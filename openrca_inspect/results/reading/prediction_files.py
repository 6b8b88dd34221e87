"""Prediction files, and pairing their rows with questions."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from openrca_inspect.cases.cases import Question
from openrca_inspect.cases.sheets import Row, read_rows
from openrca_inspect.plurals_and_lists import counted, rows_named
from openrca_inspect.results.reading.redaction import shown_path
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.scoring.tolerant import plain_name, read_tolerant
from openrca_inspect.systems.description import Description, System, all_systems

# pandas writes a whole number as 7.0, and a spreadsheet may turn that into 7,0.
_ROW_ID = re.compile(r"(-?\d{1,9})(?:[.,]0*)?")
_FOLDERS_READ = 2
_CHECK_ORDER = "Pair each prediction file with the questions of its own system."


@dataclass(frozen=True)
class Leniency:
    """What to do about rows that are missing or repeated. By default each is an error."""

    allow_missing: bool = False
    keep: str | None = None
    """`first` or `last`."""


class PredictionFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._all_rows = read_rows(path, ["prediction"], verbatim="prediction")
        self.rows = [row for row in self._all_rows if any(map(str.strip, row.cells.values()))]
        self._columns = set(self._all_rows[0].cells)

    def shared_instructions(self, questions: Sequence[Question]) -> int:
        """How many of its rows quote one of these questions."""
        asked = {_letters(question.instruction) for question in questions}
        return sum(_letters(row.cells.get("instruction", "")) in asked for row in self.rows)

    def join(
        self, questions: Sequence[Question], query: Path, system: System | None, leniency: Leniency
    ) -> tuple[list[str | None], list[str]]:
        """The answer to each question, or `None` where the file has no row, and notes.

        Raises:
            OpenRCAError: If the file answers other questions, or a row is missing, repeated or
                unknown and `leniency` does not settle it.
        """
        self._check_system(questions, query, system)
        numbered = self._number(questions, query)
        self._check_rows(numbered, questions, query)

        counts = Counter(number for number, _ in numbered)
        unknown = [number for number in counts if not 0 <= number < len(questions)]
        repeated = [number for number, count in counts.items() if count > 1]
        missing = [number for number in range(len(questions)) if number not in counts]
        problems, notes, name = [], [], shown_path(self.path)
        if unknown:
            problems.append(
                f"It has {rows_named(unknown)}, and {query} has only 0 to {len(questions) - 1}. "
                "Check that the files belong together and that row_id counts from 0."
            )
        if repeated and leniency.keep:
            notes.append(f"{name} repeats {rows_named(repeated)}: the {leniency.keep} counts.")
        elif repeated:
            problems.append(
                f"It repeats {rows_named(repeated)}. Remove the extra ones, or pass --keep first "
                "or --keep last."
            )
        if missing and leniency.allow_missing:
            notes.append(
                f"{name} lacks {len(missing)} of {counted(len(questions), 'row')} "
                f"({rows_named(missing)}). Each scores 0."
            )
        elif missing:
            problems.append(
                f"It lacks {rows_named(missing)}. Finish the run, or pass --allow-missing to "
                "score what is missing as 0."
            )
        if problems:
            raise OpenRCAError("\n  ".join([f"{self.path} cannot be scored.", *problems]))

        ordered = numbered[::-1] if leniency.keep == "first" else numbered
        answers = {number: row["prediction"] for number, row in ordered}
        if blank := [number for number, answer in answers.items() if not answer.strip()]:
            notes.append(f"{name} has a blank prediction in {rows_named(blank)}, scored 0.")
        return [answers.get(number) for number in range(len(questions))], notes

    def _number(self, questions: Sequence[Question], query: Path) -> list[tuple[int, Row]]:
        """Each row with the number of its question: by id, else by text, else by position."""
        if "row_id" in self._columns:
            return [(_row_id(row), row) for row in self.rows]
        by_text = {_letters(question.instruction): question.row for question in questions}
        quoted = [by_text.get(_letters(row.cells.get("instruction", ""))) for row in self.rows]
        if self.rows and len(by_text) == len(questions) and None not in quoted:
            return [(number or 0, row) for number, row in zip(quoted, self.rows, strict=True)]
        if len(self.rows) == len(questions):
            return list(enumerate(self.rows))
        # In a file of one column, a blank prediction is an empty line.
        fits = all(row.number < len(questions) for row in self.rows)
        if fits and len(self._columns) == 1 and len(self._all_rows) >= len(questions):
            return list(enumerate(self._all_rows[: len(questions)]))
        raise OpenRCAError(
            f"{self.path} has {counted(len(self.rows), 'prediction')} and {query} has "
            f"{counted(len(questions), 'question')}, and nothing says which belongs to which. "
            f"{_CHECK_ORDER} If they are paired so, add a row_id column that counts from 0."
        )

    def _check_rows(
        self, numbered: list[tuple[int, Row]], questions: Sequence[Question], query: Path
    ) -> None:
        for column in ("instruction", "task_index"):
            differing = [
                number
                for number, row in numbered
                if 0 <= number < len(questions)
                and row.cells.get(column)
                and _letters(row[column]) != _letters(getattr(questions[number], column))
            ]
            if differing:
                raise OpenRCAError(
                    f"{self.path} does not answer {query}: their {column} differs in "
                    f"{rows_named(differing)}. {_CHECK_ORDER} If they are paired so, check that "
                    f"row_id counts from 0, or remove a {column} column that was reworded."
                )

    def _check_system(
        self, questions: Sequence[Question], query: Path, system: System | None
    ) -> None:
        """Look for signs of another system, unless the file quotes these very questions."""
        if self.shared_instructions(questions):
            return
        named = read_place(self.path, [*filter(None, [system]), *all_systems()]).system
        if named and system and named.name != system.name:
            raise OpenRCAError(
                f"{self.path} is named or filed after {named.name}, and {query} holds the "
                f"questions of {system.name}. {_CHECK_ORDER}"
            )
        labels = {plain_name(point.label) for asked in questions for point in asked.criteria}
        given = {
            plain_name(value)
            for row in self.rows
            for prediction in read_tolerant(row["prediction"], 1)
            for value in prediction.values()
        }
        if not given & (labels | (_candidates(system.description) if system else set())):
            for other in (built_in.description for built_in in all_systems()):
                if given & _candidates(other) and not labels & _candidates(other):
                    raise OpenRCAError(
                        f"{self.path} names components or reasons of {other.name}, and none that "
                        f"belongs to {query}. {_CHECK_ORDER}"
                    )


class Place(NamedTuple):
    """What a file's path says: its system, and its folder and name without that system."""

    system: System | None
    folder: Path
    label: str


def read_place(path: Path, systems: Sequence[System]) -> Place:
    """The file's own name comes first, and then its nearest folders."""
    system, label = _split_name(path.stem, systems)
    parts = Path(os.path.abspath(path)).parent.parts  # noqa: PTH100 (a link's own name counts)
    for end in range(len(parts), max(1, len(parts) - _FOLDERS_READ), -1):
        # Market/cloudbed-1 is two folders.
        for start in range(max(1, end - 2), end):
            named, rest = _split_name("/".join(parts[start:end]), systems)
            # Only the file's own folder may say more, as in out-bank.
            fits = not rest or start == len(parts) - 1
            if named and fits and named.name == (system or named).name:
                return Place(named, Path(*parts[:start], rest, *parts[end:]), label)
    return Place(system, Path(*parts), label)


def _split_name(text: str, systems: Sequence[System]) -> tuple[System | None, str]:
    for system in systems:
        spellings = (system.name, system.deployment.id_prefix, system.name.rpartition("/")[2])
        choices = "|".join(r"[\W_]*".join(re.split(r"\W+", name)) for name in spellings)
        pattern = rf"[\W_]*(?<![a-z])(?:{choices})(?![a-z\d])"
        rest, found = re.subn(pattern, "", text, count=1, flags=re.IGNORECASE)
        if found:
            return system, rest.strip("-_. ")
    return None, text


def _candidates(description: Description) -> set[str]:
    return set(map(plain_name, [*description.component_names, *description.reason_names]))


def _row_id(row: Row) -> int:
    number = _ROW_ID.fullmatch(row["row_id"])
    if number is None:
        raise OpenRCAError(
            f"{row.path}, line {row.line}: the row_id {row['row_id'][:40]!r} is not a whole "
            "number. Give the question's row in query.csv, counting from 0."
        )
    return int(number[1])


def _letters(text: str) -> str:
    """Text without what saving it again can change."""
    return re.sub(r"\W+", "", text).casefold()
