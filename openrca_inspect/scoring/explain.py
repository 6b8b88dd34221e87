"""Putting a grade into words, as Markdown in which the model's text stays text."""

import re
from collections.abc import Sequence

from openrca_inspect.cases.criteria import ELEMENTS, Criterion
from openrca_inspect.scoring.grading import Check, Grade
from openrca_inspect.scoring.readings import shorten, why_they_differ

_MAX_PREDICTIONS = 13

WHY = {
    "correct": "Every criterion is met.",
    "wrong": "The answer is wrong.",
    "count": "The answer names the wrong number of failures.",
    "format": "Only the answer's format is wrong: a tolerant reading meets every criterion.",
    "no_answer": "The final message holds no answer.",
    "limit": "A limit ended the sample before the model answered.",
    "cut_off": "The reply was cut off before it held a whole answer.",
    "context_overflow": "The conversation outgrew the model's context window before it answered.",
    "refusal": "The model, or its provider's filter, refused to answer.",
}


def summarise(grade: Grade) -> str:
    """The answer as read, on one line."""
    return "; ".join(
        " | ".join(shorten(said[element]) for element in ELEMENTS if element in said) or "{}"
        for said in grade.predictions[:_MAX_PREDICTIONS]
    )


def explain(why: str, official: Grade, tolerant: Grade, remarks: Sequence[str] = ()) -> str:
    sections = [" ".join([f"**{WHY[why]}**", *remarks]), _reading("Official", official)]
    if (tolerant.checks, tolerant.predictions) != (official.checks, official.predictions):
        sections.append(_reading("Tolerant", tolerant))
    if tolerant.checks != official.checks:
        sections.append(why_they_differ(official, tolerant))
    return "\n\n".join(sections)


def _reading(name: str, grade: Grade) -> str:
    heading = f"{name} reading, score {grade.score:g}"
    if len(grade.predictions) != grade.failures:
        found = "more" if len(grade.predictions) > grade.failures else len(grade.predictions)
        heading += f" (the question holds {grade.failures} failure(s), and it found {found})"
        if grade.predictions:
            heading += f", read as {_code(summarise(grade))}"
    return f"{heading}:\n\n" + "\n".join(_line(check, grade.failures) for check in grade.checks)


def _line(check: Check, failures: int) -> str:
    criterion = check.criterion
    what = criterion.element + (f" of failure {criterion.failure + 1}" if failures > 1 else "")
    given = "" if check.given is None else f", answered {_code(shorten(check.given))}"
    return f"- {'passed' if check.passed else 'failed'}: {what} is {_code(criterion.label)}{given}"


def label_columns(criteria: Sequence[Criterion]) -> dict[str, str]:
    """The right answer in pieces, with no dates, since the viewer gives a score 120 pixels."""
    columns = {}
    for element in ELEMENTS:
        points = sorted((p for p in criteria if p.element == element), key=lambda p: p.failure)
        labels = (p.label.split()[-1] if element == "time" else p.label for p in points)
        # An empty value makes the viewer draw the others as one-letter grades.
        columns[f"label_{element}"] = "; ".join(labels) or "-"
    return columns


def _code(text: str) -> str:
    ticks = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"
