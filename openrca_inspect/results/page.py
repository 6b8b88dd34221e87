"""The report as one HTML page that needs no other file and no network."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from math import ceil
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from openrca_inspect.results.attempts import OUTCOMES, Attempt, Run
from openrca_inspect.results.figures import NO_REASON, OTHER_REASON
from openrca_inspect.results.naming import spell_out
from openrca_inspect.results.report import Report, RunReport
from openrca_inspect.results.sections import interval, outcome_name, percent, sections

_TICKS = 5


@dataclass(frozen=True)
class Matrix:
    """The reasons that one run answered for one system: a row for each label."""

    system: str
    columns: list[str]
    rows: dict[str, list[int]]


def as_html(report: Report, runs: Sequence[Run]) -> str:
    folder = files("openrca_inspect.results") / "templates"
    style, script = ((folder / name).read_text("utf-8") for name in ("page.css", "page.js"))
    templates = Environment(
        loader=PackageLoader("openrca_inspect.results"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "percent": percent,
        "interval": interval,
        "outcome_name": outcome_name,
        "spell_out": spell_out,
    }
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    by_name = {run.name: run for run in runs}
    return templates.get_template("page.html").render(
        report=report,
        tables=sections(report),
        ticks=_ticks(report),
        outcomes=[each for each in OUTCOMES if any(run.outcomes[each] for run in report.runs)],
        matrices=[_matrices(run) for run in report.runs],
        grid=_grid([by_name[run.name] for run in report.runs]),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _ticks(report: Report) -> list[float]:
    """The axis of the chart, from 0 to a round figure above all that it shows."""
    shown = [max(run.overall.strict.high, run.floor.strict) for run in report.runs]
    highest = max(shown + [each.strict for each in report.published])
    step = next(each for each in (2, 5, 10, 20) if each * _TICKS >= 100 * highest)
    return [step * number / 100 for number in range(ceil(100 * highest / step) + 1)]


def _matrices(run: RunReport) -> list[Matrix]:
    tallies: dict[str, Counter[tuple[str, str]]] = {}
    for each in run.reason_confusion:
        tallies.setdefault(each.system, Counter())[each.label, each.answered] = each.count
    matrices = []
    for system, tally in tallies.items():
        labels = sorted({label for label, _ in tally}, key=str.casefold)
        others = {answered for _, answered in tally} - set(labels)
        columns = labels + sorted(
            others, key=lambda name: (name in {NO_REASON, OTHER_REASON}, name)
        )
        rows = {label: [tally[label, answered] for answered in columns] for label in labels}
        matrices.append(Matrix(system, columns, rows))
    return matrices


def _grid(runs: Sequence[Run]) -> dict[str, Any]:
    """What the script draws the cases from."""
    cases = {key: tries[0].case for run in runs for key, tries in run.attempts.items()}
    return {
        "runs": [run.name for run in runs],
        "outcomes": {outcome: outcome_name(outcome) for outcome in OUTCOMES},
        "cases": [
            {
                "id": case.id,
                "system": case.system.name + " (generated)" * (key[0] == "generated"),
                "difficulty": case.question.difficulty,
                "question": case.question.instruction,
                "labels": [(each.element, each.label) for each in case.question.criteria],
                "attempts": [list(map(_cell, run.attempts.get(key, ()))) for run in runs],
            }
            for key, case in cases.items()
        ],
    }


def _cell(attempt: Attempt) -> dict[str, Any]:
    given = attempt.details["given"]
    return {
        "outcome": attempt.outcome,
        "score": attempt.values["score"],
        "met": list(map(int, attempt.details["met"])),
        "given": given,
        "text": attempt.text,
    }
