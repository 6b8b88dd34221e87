"""The report as one HTML page that needs no other file and no network."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from openrca_inspect.cases.cases import Case
from openrca_inspect.plurals_and_lists import counted
from openrca_inspect.results.reading.run_names import spell_out
from openrca_inspect.results.reading.runs import OUTCOMES, Attempt, Run
from openrca_inspect.results.rendering.curve_plot import curve_plot
from openrca_inspect.results.rendering.page_findings import PageFindings, confusion_title
from openrca_inspect.results.rendering.report_tables import (
    brief_names,
    outcome_name,
    report_tables,
    shown_names,
    title_mark,
)
from openrca_inspect.results.rendering.tables import Selection, interval, percent
from openrca_inspect.results.rendering.transcript_links import LOCAL_VIEWER, Links
from openrca_inspect.results.statistics.report import Report
from openrca_inspect.results.statistics.run_scores import NO_REASON, OTHER_REASON, reason_answers
from openrca_inspect.scoring.explain import WHY

_TICKS = 5
_SCRIPTS = ("elements.js", "tables.js", "case.js", "page.js")


@dataclass(frozen=True)
class MatrixCell:
    count: int
    met_officially: int
    cases: Selection


@dataclass(frozen=True)
class Matrix:
    """The reasons that one run answered for one system: a row for each label."""

    system: str
    columns: list[str]
    rows: dict[str, list[MatrixCell]]


def as_html(report: Report, runs: Sequence[Run], links: Links) -> str:
    folder = Path(__file__).with_name("templates")
    style = (folder / "page.css").read_text("utf-8")
    script = "\n".join((folder / name).read_text("utf-8") for name in _SCRIPTS)
    templates = Environment(
        loader=FileSystemLoader(folder),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (counted, percent, interval, outcome_name, spell_out)
    templates.filters |= {function.__name__: function for function in filters}
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    by_name = {run.name: run for run in runs}
    ranked = [by_name[run.name] for run in report.runs]
    names, tables = shown_names(report.runs), report_tables(report)
    return templates.get_template("page.html").render(
        report=report,
        tables={name: table.without_plot() for name, table in tables.items()},
        why_tables=[name for name in tables if name.startswith(("why", "finding"))],
        ticks=_ticks(report),
        plot=curve_plot(report),
        outcomes=[name for name in OUTCOMES if any(run.outcomes[name] for run in report.runs)],
        names=names,
        positions={name: at for at, name in enumerate(names)},
        title_mark=title_mark(report.runs),
        matrices=list(map(_matrices, ranked)),
        grid=_grid(ranked, names, names | brief_names(report.runs), links),
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _ticks(report: Report) -> list[float]:
    """The axis of the chart, from 0 to a round figure above all that it shows."""
    shown = [max(run.overall.strict.high, run.floor.strict) for run in report.runs]
    highest = max(shown + [result.strict for result in report.published])
    step = next(size for size in (2, 5, 10, 20) if size * _TICKS >= 100 * highest)
    return [step * number / 100 for number in range(ceil(100 * highest / step) + 1)]


def _matrices(run: Run) -> list[Matrix]:
    tallies: dict[str, dict[tuple[str, str], list[tuple[Attempt, bool]]]] = {}
    for (system, label, answered), answers in sorted(reason_answers(run).items()):
        tallies.setdefault(system, {})[label, answered] = answers
    matrices = []
    for system, tally in tallies.items():
        labels = sorted({label for label, _ in tally}, key=str.casefold)
        others = {answered for _, answered in tally} - set(labels)
        columns = labels + sorted(
            others, key=lambda name: (name in {NO_REASON, OTHER_REASON}, name)
        )
        rows = {
            label: [
                _matrix_cell(
                    run, confusion_title(system, label, answered), tally.get((label, answered), [])
                )
                for answered in columns
            ]
            for label in labels
        }
        matrices.append(Matrix(system, columns, rows))
    return matrices


def _matrix_cell(run: Run, title: str, answers: list[tuple[Attempt, bool]]) -> MatrixCell:
    cases = Selection(run.name, title=title, filters={"finding": title})
    return MatrixCell(len(answers), sum(is_met for _, is_met in answers), cases)


def _grid(
    runs: Sequence[Run], names: Mapping[str, str], headings: Mapping[str, str], links: Links
) -> dict[str, Any]:
    """What the script draws the cases from."""
    logs = {log: number for number, log in enumerate(links.files)}
    findings = PageFindings(runs)
    asked = [(key, tries[0].case) for run in runs for key, tries in run.attempts.items()]
    cases = dict(asked) | {key: case for key, case in asked if not case.original}
    return {
        "runs": [names[run.name] for run in runs],
        "headings": [headings[run.name] for run in runs],
        "logs": [{"file": links.files[log], "command": links.commands[log]} for log in logs],
        "hosted": links.hosted,
        "local": LOCAL_VIEWER,
        "explanations": WHY,
        "findings": findings.described,
        "outcomes": {outcome: outcome_name(outcome) for outcome in OUTCOMES},
        "cases": [
            {
                "id": case.id,
                "system": case.system.name,
                "generated": key[0] == "generated",
                "difficulty": case.question.difficulty,
                **_as_asked(case),
                "attempts": [
                    [_cell(attempt, logs, findings) for attempt in run.attempts.get(key, ())]
                    for run in runs
                ],
            }
            for key, case in cases.items()
        ],
    }


def _as_asked(case: Case) -> dict[str, Any]:
    labels = [(point.element, point.label) for point in case.question.criteria]
    return {"question": case.question.instruction, "labels": labels}


def _cell(attempt: Attempt, logs: Mapping[str, int], findings: PageFindings) -> dict[str, Any]:
    place = attempt.transcript
    return {
        "outcome": attempt.outcome,
        "score": attempt.values["score"],
        "met": list(map(int, attempt.details["met"])),
        "given": attempt.details["given"],
        "text": attempt.text,
        "tolerant_score": attempt.values["tolerant_score"],
        "readings": attempt.readings,
        "findings": findings.of(attempt),
        "transcript": place and (logs[place.log], place.sample_id, place.epoch),
        **({"disguised": _as_asked(attempt.case)} if attempt.case.original else {}),
    }
