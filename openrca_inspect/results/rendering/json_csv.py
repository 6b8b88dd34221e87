"""A report for scripts. Its keys and columns are a public interface: add, and never rename."""

import json
from dataclasses import asdict

from openrca_inspect.cases.cases import DIFFICULTIES
from openrca_inspect.cases.criteria import ELEMENTS
from openrca_inspect.results.output_files import csv_text, inert, plain_cell
from openrca_inspect.results.statistics.report import Report, RunReport


def as_json(report: Report) -> str:
    return json.dumps(asdict(report), indent=2, default=str) + "\n"


def as_csv(report: Report) -> str:
    """A row for each run. The columns that depend on the runs come last."""
    rows = [_columns(run) for run in report.runs]
    header = list(dict.fromkeys(name for row in rows for name in row))
    return csv_text([inert(header), *(inert(map(row.get, header)) for row in rows)])


def _columns(run: RunReport) -> dict[str, object]:
    overall = run.overall
    difficulties = {name: group.strict.value for name, group in run.by_difficulty.items()}
    elements = {name: element.accuracy for name, element in run.by_element.items()}
    return {
        "name": run.name,
        "model": run.model,
        "solver": run.solver,
        "data": run.data,
        "marks": " ".join(mark.code for mark in run.marks),
        "cases": overall.cases,
        "attempts": overall.attempts,
        "epochs": run.epochs.count,
        "strict": overall.strict.value,
        "strict_low": overall.strict.low,
        "strict_high": overall.strict.high,
        "mean_score": overall.mean_score.value,
        "mean_score_low": overall.mean_score.low,
        "mean_score_high": overall.mean_score.high,
        "partial_share": overall.partial_share,
        "tolerant_strict": overall.tolerant_strict.value,
        "tolerant_mean_score": overall.tolerant_mean_score.value,
        "strict_of_scored": run.strict_of_scored,
        "strict_sd": run.epochs.strict_sd,
        "floor": run.floor.strict,
        **{f"strict_{name}": difficulties.get(name) for name in DIFFICULTIES},
        **{f"accuracy_{name}": elements.get(name) for name in ELEMENTS},
        "median_time_error_seconds": run.time_error.median_absolute_seconds,
        **{f"outcome_{name}": count for name, count in run.outcomes.items()},
        "unfinished": run.unfinished,
        **asdict(run.usage),
        "possible_strict_low": run.possible_strict.low,
        "possible_strict_high": run.possible_strict.high,
        **{key: plain_cell(value) for key, value in run.labels.items()},
        **{f"strict_system_{name}": group.strict.value for name, group in run.by_system.items()},
        **{f"pass_at_{k}": value for k, value in run.epochs.pass_at_k.items()},
    }
