"""What `openrca score` prints and writes."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from openrca_inspect.cases.cases import DIFFICULTIES
from openrca_inspect.plurals_and_lists import counted
from openrca_inspect.results.output_files import csv_text, inert
from openrca_inspect.results.reading.scored_rows import ScoredRow
from openrca_inspect.results.rendering.tables import SCORE_HEADINGS, Table, percent


def score_tables(rows: Sequence[ScoredRow], notes: list[str]) -> list[Table]:
    present = [row for row in rows if row.answer is not None]
    if 0 < len(present) < len(rows):
        _, correct, strict, mean, *_ = _cells(present)
        of_present = f"Of the {counted(len(present), 'row')} present, {correct} are correct"
        notes = [*notes, f"{of_present} ({strict}), and the mean score is {mean}."]
    systems: dict[str, list[ScoredRow]] = {}
    difficulties: dict[str, list[ScoredRow]] = {name: [] for name in DIFFICULTIES}
    for row in rows:
        systems.setdefault(row.system, []).append(row)
        difficulties[row.question.difficulty].append(row)
    by_system = [_table("System", {**systems, "Total": rows}, [])] if len(systems) > 1 else []
    return [*by_system, _table("Difficulty", {**difficulties, "Total": rows}, notes)]


def authors_report(rows: Sequence[ScoredRow]) -> str:
    """The CSV file that the authors' script writes."""
    lines = [inert(["query", "answer", "groundtruth", "passed", "failed", "score", "task_index"])]
    for row in rows:
        question, grade = row.question, row.verdict.official
        texts = (question.instruction, row.answer or "", question.scoring_points)
        marks = (list(grade.passed), list(grade.failed), grade.score)
        lines.append(inert([*texts, *marks, question.task_index]))
    return csv_text(lines)


def _table(what: str, groups: Mapping[str, Sequence[ScoredRow]], notes: list[str]) -> Table:
    header = [what, "Cases", "Correct", "Strict accuracy", *SCORE_HEADINGS]
    lines = [[name, *_cells(rows)] for name, rows in groups.items() if rows]
    return Table(f"By {what.lower()}", header, lines, notes)


def _cells(rows: Sequence[ScoredRow]) -> list[str]:
    official = [row.verdict.official.score for row in rows]
    tolerant = [row.verdict.tolerant.score for row in rows]
    partial = fmean(0 < score < 1 for score in official)
    shares = [official.count(1) / len(rows), fmean(official), partial]
    shares += [tolerant.count(1) / len(rows), fmean(tolerant)]
    return [str(len(rows)), str(official.count(1)), *map(percent, shares)]
