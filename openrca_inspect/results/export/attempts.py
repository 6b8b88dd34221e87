"""`openrca export --format attempts`: a row for each attempt. Add columns, and never rename."""

import json
from collections.abc import Sequence

from openrca_inspect.agents.guessing import STRATEGIES
from openrca_inspect.cases.criteria import ELEMENTS
from openrca_inspect.data.source import DATASET, REVISION, find_data_dir
from openrca_inspect.results.reading.redaction import shown_path
from openrca_inspect.results.reading.run_names import differing_keys
from openrca_inspect.results.reading.runs import Attempt, Run
from openrca_inspect.results.statistics.findings import explain_runs
from openrca_inspect.results.statistics.floor import Guesser
from openrca_inspect.results.statistics.losses import cause_of_loss
from openrca_inspect.results.why.rules import RULES
from openrca_inspect.scoring.verdict import SCORE_KEYS

Row = dict[str, object]
Columns = dict[str, type]
"""Each column's type, which a Parquet file needs even where a column is empty."""

_OF_RUN: Columns = dict.fromkeys(("run", "model", "solver", "data"), str)
_OF_ATTEMPT: Columns = {
    **dict.fromkeys(("case", "system", "difficulty", "task_index", "window"), str),
    "attempt": int,
    "outcome": str,
    "cause": str,
    **dict.fromkeys(SCORE_KEYS, float),
    **{f"{element}_{count}": int for element in ELEMENTS for count in ("criteria", "met")},
    **{f"{element}_{side}": str for element in ELEMENTS for side in ("label", "given")},
    "time_errors": str,
    "findings": str,
    **{f"finding_{rule}": int for rule in RULES},
    **dict.fromkeys(("calls", "failed_calls", "repeated_calls"), int),
    **dict.fromkeys(("input_tokens", "output_tokens", "turns", "forced_answer"), int),
    "cost_usd": float,
    "seconds": float,
    "replayed": int,
    **{f"floor_{strategy}": float for strategy in STRATEGIES},
    "answer": str,
    "error": str,
    "log": str,
    "epoch": int,
}


def attempts_table(
    runs: Sequence[Run], data_dir: str | None, notes: list[str]
) -> tuple[Columns, list[Row]]:
    """A sample that was planned and did not finish has a row too, with only its run and case."""
    explain_runs(runs, with_transcripts=True, against=None, notes=notes)
    guesser = Guesser(find_data_dir(data_dir, DATASET, REVISION))
    label_columns = _label_columns(runs)
    rows: list[Row] = []
    for run in runs:
        of_run = _run_cells(run, label_columns)
        floors = guesser.by_case(run, run.attempts)
        for key, attempts in run.attempts.items():
            of_case = {f"floor_{strategy}": by_case[key] for strategy, by_case in floors.items()}
            for number, attempt in enumerate(attempts, start=1):
                rows.append(of_run | of_case | {"attempt": number} | _attempt_cells(attempt))
        for case_id in run.unfinished.elements():
            rows.append(of_run | {"case": case_id, "outcome": "unfinished"})
    return _OF_RUN | label_columns | _OF_ATTEMPT, rows


def _label_columns(runs: Sequence[Run]) -> Columns:
    """Every label, and whatever else differs between the runs."""
    traits = [run.setup.traits for run in runs]
    keys = dict.fromkeys(key for run in runs for key in run.setup.labels)
    keys |= dict.fromkeys(key for key in differing_keys(traits) if key not in _OF_RUN)
    return {key: _common_type([own[key] for own in traits if key in own]) for key in keys}


def _common_type(values: list[object]) -> type:
    if all(type(value) is int and abs(value) < 2**63 for value in values):
        return int
    is_small = all(not isinstance(value, int) or abs(value) < 2**53 for value in values)
    return float if is_small and {type(value) for value in values} <= {int, float} else str


def _run_cells(run: Run, label_columns: Columns) -> Row:
    setup = run.setup
    cells: Row = {"run": run.name, "model": setup.model, "solver": setup.solver, "data": setup.data}
    for key, value in setup.traits.items():
        if key in label_columns:
            needs_json = label_columns[key] is str and not isinstance(value, str)
            cells[key] = json.dumps(value, default=str) if needs_json else value
    return cells


def _attempt_cells(attempt: Attempt) -> Row:
    case = attempt.case
    usage = attempt.usage
    cells: Row = {
        "case": case.id,
        "system": case.system.name,
        "difficulty": case.question.difficulty,
        "task_index": case.question.task_index,
        "window": case.plain.window,
        "outcome": attempt.outcome,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "turns": usage.turns,
        "forced_answer": None if usage.forced_answer is None else int(usage.forced_answer),
        "cost_usd": usage.cost,
        "seconds": usage.seconds,
        "replayed": int(attempt.is_copy),
    }
    if attempt.transcript:
        cells |= {"log": shown_path(attempt.transcript.log), "epoch": attempt.epoch}
    elif attempt.trial:
        cells |= {"log": shown_path(attempt.trial), "epoch": attempt.epoch}
    if not attempt.is_scored:
        return cells | {"error": attempt.text}
    cells |= attempt.values | _element_cells(attempt)
    cells |= {f"finding_{rule}": int(rule in attempt.findings) for rule in attempt.judged_by}
    if attempt.calls:
        cells |= zip(("calls", "failed_calls", "repeated_calls"), attempt.calls, strict=True)
    return cells | {
        "cause": cause_of_loss(attempt),
        "time_errors": json.dumps(attempt.details["time_errors"]),
        "findings": " ".join(attempt.findings),
        "answer": attempt.text,
    }


def _element_cells(attempt: Attempt) -> Row:
    """A case can hold several failures, so labels and answers are JSON lists."""
    criteria = attempt.case.question.criteria
    cells: Row = {}
    for element in ELEMENTS:
        places = [at for at, criterion in enumerate(criteria) if criterion.element == element]
        cells[f"{element}_criteria"] = len(places)
        cells[f"{element}_met"] = sum(attempt.details["met"][at] for at in places)
        labels = [criteria[at].label for at in places]
        given = [attempt.details["given"][at] for at in places]
        cells[f"{element}_label"] = json.dumps(labels, ensure_ascii=False)
        cells[f"{element}_given"] = json.dumps(given, ensure_ascii=False)
    return cells
