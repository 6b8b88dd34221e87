"""A report's figures as tables for people to read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from math import isclose

from openrca_inspect.cases.cases import DIFFICULTIES
from openrca_inspect.cases.criteria import ELEMENTS
from openrca_inspect.plurals_and_lists import counted
from openrca_inspect.results.reading.runs import OUTCOMES
from openrca_inspect.results.rendering import curve_tables, difference_tables
from openrca_inspect.results.rendering.finding_tables import finding_tables
from openrca_inspect.results.rendering.tables import (
    ABSENT,
    SCORE_HEADINGS,
    Selection,
    Table,
    interval,
    percent,
)
from openrca_inspect.results.statistics.comparisons import Difference
from openrca_inspect.results.statistics.losses import Loss
from openrca_inspect.results.statistics.report import Report, RunReport
from openrca_inspect.results.statistics.run_scores import ElementScore, Scores
from openrca_inspect.results.why.rules import RULES

_CAUSE_HEADINGS = ("Largest cause", "Second", "Third")
_ALWAYS_SHOWN = {"correct", "wrong", "format", "count", "limit", "error"}
_OUTCOME_NAMES = {"error": "Sample error", "missing": "Missing row"}


def report_tables(report: Report) -> dict[str, Table]:
    """The tables that have something to say."""
    runs = report.runs
    systems = list(dict.fromkeys(name for run in runs for name in run.by_system))
    by_system = {run.name: run.by_system for run in runs}
    by_difficulty = {run.name: run.by_difficulty for run in runs}
    by_element = {run.name: run.by_element for run in runs}
    tables = {
        "leaderboard": _leaderboard(runs),
        "notes": _notes(report),
        "curve": curve_tables.curve(report),
        "causes_of_loss": _causes(runs),
        "differences": difference_tables.overall(report),
        "score_differences": difference_tables.in_mean_score(report),
        "part_differences": difference_tables.by_part(report),
        "floor": _floor(runs),
        "memorisation": _memorisation(report),
        "systems": _breakdown("Strict accuracy by system", systems, by_system, "system"),
        "difficulties": _breakdown(
            "Strict accuracy by difficulty", DIFFICULTIES, by_difficulty, "difficulty"
        ),
        "elements": _breakdown("Criteria met officially, by element", ELEMENTS, by_element),
        "times": _times(runs),
        "outcomes": _outcomes(runs),
        **finding_tables(report),
        "usage": _usage(runs),
        "epochs": _epochs(runs),
        "published": _published(report),
    }
    brief = brief_names(runs)
    return {
        name: _marked(table if name == "leaderboard" else _renamed(table, brief), runs)
        for name, table in tables.items()
        if table.rows
    }


def short_tables(report: Report) -> list[Table]:
    """The result, and what is needed to read it rightly."""
    tables = report_tables(report)
    tables["leaderboard"] = _marked(_result(report.runs), report.runs)
    shown = ("leaderboard", "causes_of_loss", "curve", "differences", "memorisation", "published")
    return [tables[name] for name in (*shown, "notes") if name in tables]


def shown_names(runs: Sequence[RunReport]) -> dict[str, str]:
    """Each run's name, with a mark if it ran on generated data and others here did not."""
    is_mixed = any(run.data != "generated" for run in runs)
    return {
        run.name: f"{run.name} [generated]" if is_mixed and run.data == "generated" else run.name
        for run in runs
    }


def title_mark(runs: Sequence[RunReport]) -> str:
    return " (generated data)" if all(run.data == "generated" for run in runs) else ""


def brief_names(runs: Sequence[RunReport]) -> dict[str, str]:
    """Checkpoints of one model are named in full once, and then by what differs."""
    start = runs[0].name.partition(" (")[0] + " ("
    are_namesakes = all(run.name.startswith(start) and run.name.endswith(")") for run in runs)
    if len(runs) == 1 or not are_namesakes or len({run.data for run in runs}) > 1:
        return {}
    return {run.name: run.name[len(start) : -1] for run in runs}


def _marked(table: Table, runs: Sequence[RunReport]) -> Table:
    """A table must say that its data is generated even when it is copied out alone."""
    return replace(_renamed(table, shown_names(runs)), title=table.title + title_mark(runs))


def _renamed(table: Table, names: Mapping[str, str]) -> Table:
    rows = [
        [names.get(cell, cell) if at in table.words else cell for at, cell in enumerate(row)]
        for row in table.rows
    ]
    header = [names.get(cell, cell) for cell in table.header]
    return replace(table, header=header, rows=rows)


def outcome_name(outcome: str) -> str:
    return _OUTCOME_NAMES.get(outcome) or outcome.replace("_", " ").capitalize()


def _cases(run: RunReport) -> str:
    fewest = run.epochs.fewest_scored
    most = run.epochs.most_scored
    if most == 1:
        return str(run.overall.cases)
    return f"{run.overall.cases} x{most if fewest == most else f'{fewest}-{most}'}"


def _possible(run: RunReport) -> str:
    possible = run.possible_strict
    return interval(possible) if possible.unscored else ABSENT


def _range_notes(runs: Sequence[RunReport]) -> list[str]:
    if not any(run.possible_strict.unscored for run in runs):
        return []
    return [
        "Attempts without a score are left out. The possible range counts them all as wrong, and "
        "all as right. A run is placed by its lower end."
    ]


def _result(runs: Sequence[RunReport]) -> Table:
    """A column with nothing to say is left out, and a mark that all have is only in the notes."""
    shared = set.intersection(*({mark.code for mark in run.marks} for run in runs))
    columns = {
        "Run": [run.name for run in runs],
        "Cases": list(map(_cases, runs)),
        "Strict accuracy": [percent(run.overall.strict.value) for run in runs],
        "95% interval": [interval(run.overall.strict) for run in runs],
        "Possible range": list(map(_possible, runs)),
        "Mean score": [percent(run.overall.mean_score.value) for run in runs],
        "Floor": [percent(run.floor.strict) for run in runs],
        "Total cost": [_number(run.usage.total_cost_usd, "${:,.2f}") for run in runs],
        "Marks": [_marks(run, shared) for run in runs],
    }
    shown = {name: cells for name, cells in columns.items() if set(cells) - {ABSENT, ""}}
    note = (
        "Strict accuracy is the share of cases that are wholly right. The floor is what guessing "
        "without telemetry scores. --full prints every table."
    )
    words = [at for at, name in enumerate(shown) if name in {"Run", "Marks"}]
    rows = list(zip(*shown.values(), strict=True))
    return Table("Leaderboard", list(shown), rows, [note, *_range_notes(runs)], words)


def _marks(run: RunReport, left_out: Collection[str] = ()) -> str:
    return ", ".join(mark.code.replace("_", " ") for mark in run.marks if mark.code not in left_out)


def _causes(runs: Sequence[RunReport]) -> Table:
    def cell(loss: Loss) -> str:
        detail = f" (mostly {RULES[loss.finding].title.lower()})" if loss.finding else ""
        return f"{100 * loss.share:.1f} {outcome_name(loss.cause).lower()}{detail}"

    count = min(len(_CAUSE_HEADINGS), max(len(run.losses) for run in runs))
    rows = []
    for run in runs:
        cells = [cell(loss) for loss in run.losses[:count]]
        if count:
            rows.append([run.name, *cells, *[ABSENT] * (count - len(cells))])
    note = (
        "In points of strict accuracy. A wrong answer counts once, under the first of component, "
        "reason and time that it has wrong. Format: only the answer's form was wrong."
    )
    header = ["Run", *_CAUSE_HEADINGS[:count]]
    return Table("Largest causes of loss", header, rows, [note], range(len(header)))


def _leaderboard(runs: Sequence[RunReport]) -> Table:
    header = ["Run", "Cases", "Strict accuracy", "95% interval", *SCORE_HEADINGS, "Floor", "Marks"]
    rows = [
        [
            run.name,
            _cases(run),
            percent(run.overall.strict.value),
            interval(run.overall.strict),
            percent(run.overall.mean_score.value),
            percent(run.overall.partial_share),
            percent(run.overall.tolerant_strict.value),
            percent(run.overall.tolerant_mean_score.value),
            percent(run.floor.strict),
            _marks(run),
        ]
        for run in runs
    ]
    note = (
        "Strict accuracy is the share of cases that score 1, and the partial share is of those "
        "between 0 and 1. The floor is the strict accuracy of the best guess without telemetry. "
        "Intervals are clustered by window."
    )
    shown = None if any(run.marks for run in runs) else -1
    lost = {
        (at, 0): Selection(run.name, title="Lost cases", filters={"show": "lost"})
        for at, run in enumerate(runs)
    }
    header = header[:shown]
    rows = [row[:shown] for row in rows]
    words = (0, 9)
    range_notes = _range_notes(runs)
    if range_notes:
        words = (0, 10)
        header.insert(4, "Possible range")
        for row, run in zip(rows, runs, strict=True):
            row.insert(4, _possible(run))
    return Table("Leaderboard", header, rows, [note, *range_notes], words, lost)


def _notes(report: Report) -> Table:
    marked: dict[str, list[str]] = {}
    for run in report.runs:
        for mark in run.marks:
            marked.setdefault(mark.text, []).append(run.name)
    rows = [
        ["Each run" if len(names) == len(report.runs) > 1 else ", ".join(names), text]
        for text, names in marked.items()
    ]
    rows += [["The report", note] for note in report.notes]
    return Table("Notes", ["On", "Note"], rows, words=(0, 1))


def _verdict(difference: Difference, above: str, below: str) -> str:
    if difference.within_noise:
        return "within noise"
    return above if difference.strict.value > 0 else below


def _difference(difference: Difference) -> list[str]:
    strict = difference.strict
    return [str(difference.cases), f"{100 * strict.value:+z.1f}", interval(strict, "+z")]


def _floor(runs: Sequence[RunReport]) -> Table:
    header = ["Run", "Cases", "Strict accuracy", "Random", "First", "Prior", "Over floor"]
    rows = [
        [
            run.name,
            str(run.over_floor.cases),
            percent(run.strict_of_scored),
            *map(percent, run.floor.by_strategy.values()),
            *_difference(run.over_floor)[1:],
            _verdict(run.over_floor, "above the floor", "below the floor"),
        ]
        for run in runs
    ]
    note = (
        "The guesses are a random candidate and minute, the first candidate and the window's "
        "middle, and the commonest labels of other days."
    )
    return Table("Against guessing", [*header, "95% interval", "Verdict"], rows, [note], (0, 8))


def _memorisation(report: Report) -> Table:
    header = ["Run", "Against", "Telemetry", "Plain", "Disguised", "Floor", "Cases", "Drop"]
    rows = [
        [
            pair.run,
            pair.disguised_run,
            pair.telemetry,
            *(percent(share, 1) for share in (pair.plain, pair.disguised, pair.floor)),
            *_difference(pair.drop),
        ]
        for check in report.memorisation
        for pair in check.twins
    ]
    notes = [f"{check.run}: {check.verdict}" for check in report.memorisation]
    return Table("Memorisation", [*header, "95% interval"], rows, notes, (0, 1, 2))


def _breakdown(
    title: str,
    names: Sequence[str],
    runs: Mapping[str, Mapping[str, Scores | ElementScore]],
    grid_filter: str | None = None,
) -> Table:
    def cell(group: Scores | ElementScore | None) -> str:
        if isinstance(group, Scores):
            return _share(group.strict.value, group.correct, group.attempts, group.cases)
        return _share(group.accuracy, group.met, group.criteria, group.cases) if group else ABSENT

    rows = [[run, *(cell(groups.get(name)) for name in names)] for run, groups in runs.items()]
    links = {
        (row, column): Selection(run, filters={grid_filter: name})
        for row, (run, groups) in enumerate(runs.items())
        for column, name in enumerate(names, start=1)
        if grid_filter and name in groups
    }
    return Table(title, ["Run", *names], rows, links=links)


def _share(value: float, part: int, whole: int, cases: int) -> str:
    """Where cases have uneven attempts, the fraction of attempts would contradict the share."""
    basis = f"{part}/{whole}" if isclose(value, part / whole) else counted(cases, "case")
    return f"{value:.1%} ({basis})"


def _times(runs: Sequence[RunReport]) -> Table:
    header = ["Run", "Times given", "Median error", "90th percentile", "Median lateness"]
    rows = [
        [
            run.name,
            f"{error.answered}/{error.asked}",
            _number(error.median_absolute_seconds, "{:,.0f} s"),
            _number(error.p90_absolute_seconds, "{:,.0f} s"),
            _number(error.median_seconds, "{:+z,.0f} s"),
            percent(error.within_1_minute, 1),
            percent(error.within_5_minutes, 1),
        ]
        for run in runs
        if (error := run.time_error).asked
    ]
    note = "By the tolerant reading, so a time can be within 60 s and still fail officially."
    return Table("Error in predicted times", [*header, "Within 60s", "Within 5min"], rows, [note])


def _outcomes(runs: Sequence[RunReport]) -> Table:
    shown = [
        outcome
        for outcome in OUTCOMES
        if outcome in _ALWAYS_SHOWN or any(run.outcomes[outcome] for run in runs)
    ]
    rows = [[run.name, *(str(run.outcomes[outcome]) for outcome in shown)] for run in runs]
    note = (
        "Format: the tolerant reading is wholly right. Count: too many or too few failures. A "
        "sample error is a fault of the harness or the provider, and is in no score."
    )
    if "cut_off" in shown:
        note += " Cut off: the length limit ended the reply that should have held the answer."
    links = {
        (row, column): Selection(run.name, filters={"outcome": outcome})
        for row, run in enumerate(runs)
        for column, outcome in enumerate(shown, start=1)
        if run.outcomes[outcome]
    }
    header = ["Run", *map(outcome_name, shown)]
    return Table("Why cases were lost", header, rows, [note], links=links)


def _usage(runs: Sequence[RunReport]) -> Table:
    header = ["Run", "Input tokens", "Output tokens", "Turns", "Forced answers", "Time", "Cost"]
    rows = [
        [
            run.name,
            _number(usage.mean_input_tokens, "{:,.0f}"),
            _number(usage.mean_output_tokens, "{:,.0f}"),
            _number(usage.mean_turns, "{:.1f}"),
            percent(usage.forced_answer_share, 1),
            _number(usage.mean_seconds, "{:,.1f} s"),
            _number(usage.mean_cost_usd, "${:,.3f}"),
            _number(usage.total_cost_usd, "${:,.2f}"),
        ]
        for run in runs
        if (usage := run.usage).mean_input_tokens is not None
    ]
    return Table("Use per attempt", [*header, "Total cost"], rows)


def _epochs(runs: Sequence[RunReport]) -> Table:
    repeated = [run for run in runs if len(run.epochs.strict) > 1]
    counts = {run.epochs.count for run in repeated}
    ks = sorted(counts | {k for k in (1, 2, 3, 5, 10) if k <= max(counts, default=0)})
    header = ["Run", "Epochs", "Lowest", "Highest", "Standard deviation"]
    rows = [
        [
            run.name,
            str(run.epochs.count),
            *map(percent, (min(run.epochs.strict), max(run.epochs.strict), run.epochs.strict_sd)),
            *(percent(run.epochs.pass_at_k.get(str(k))) for k in ks),
        ]
        for run in repeated
    ]
    return Table("Strict accuracy over epochs", [*header, *(f"pass@{k}" for k in ks)], rows)


def _published(report: Report) -> Table:
    rows = [
        [result.model, percent(result.strict), result.source, result.agent]
        for result in report.published
    ]
    note = (
        "These used the authors' agents and prompts on all 335 cases. Only a run with all 335 "
        "can stand beside them, and another agent's score is not the same measurement."
    )
    header = ["Model", "Strict accuracy", "Source", "Agent"]
    return Table("Published results", header, rows, [note], (0, 2, 3))


def _number(value: float | None, form: str) -> str:
    return ABSENT if value is None else form.format(value)
