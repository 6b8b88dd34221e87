"""A report's figures as tables for people to read."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from openrca_inspect.benchmark.cases import DIFFICULTIES
from openrca_inspect.benchmark.criteria import ELEMENTS
from openrca_inspect.results.attempts import OUTCOMES
from openrca_inspect.results.comparisons import Comparison, Difference
from openrca_inspect.results.figures import Scores
from openrca_inspect.results.report import Report, RunReport
from openrca_inspect.results.statistics import CONFIDENCE, Estimate
from openrca_inspect.results.tables import Table
from openrca_inspect.results.wording import counted

ABSENT = "-"
_MAX_PAIRS_SHOWN = 15
_ALWAYS_SHOWN = {"correct", "wrong", "format", "count", "limit", "error"}
_OUTCOME_NAMES = {"error": "Sample error", "missing": "Missing row"}


def sections(report: Report) -> dict[str, Table]:
    """The tables that have something to say."""
    runs = report.runs
    systems = list(dict.fromkeys(name for run in runs for name in run.by_system))
    tables = {
        "leaderboard": _leaderboard(runs),
        "notes": _notes(report),
        "differences": _differences(report),
        "floor": _floor(runs),
        "systems": _breakdown("system", systems, runs, lambda run: run.by_system),
        "difficulties": _breakdown("difficulty", DIFFICULTIES, runs, lambda r: r.by_difficulty),
        "elements": _elements(runs),
        "times": _times(runs),
        "outcomes": _outcomes(runs),
        "usage": _usage(runs),
        "epochs": _epochs(runs),
        "published": _published(report),
    }
    return {name: table for name, table in tables.items() if table.rows}


def percent(value: float | None, places: int = 2) -> str:
    return ABSENT if value is None else f"{value:.{places}%}"


def interval(estimate: Estimate, sign: str = "") -> str:
    return f"{100 * estimate.low:{sign}.1f} to {100 * estimate.high:{sign}.1f}"


def outcome_name(outcome: str) -> str:
    return _OUTCOME_NAMES.get(outcome) or outcome.replace("_", " ").capitalize()


def _leaderboard(runs: Sequence[RunReport]) -> Table:
    header = ["Run", "Cases", "Strict accuracy", "95% interval", "Mean score", "Partial share"]
    header += ["Tolerant strict", "Tolerant mean", "Floor", "Marks"]
    rows = [
        [
            run.name,
            f"{run.overall.cases}" + (f" x{run.epochs.count}" if run.epochs.count > 1 else ""),
            percent(run.overall.strict.value),
            interval(run.overall.strict),
            percent(run.overall.mean_score.value),
            percent(run.overall.partial_share),
            percent(run.overall.tolerant_strict.value),
            percent(run.overall.tolerant_mean_score.value),
            percent(run.floor.strict),
            ", ".join(mark.code.replace("_", " ") for mark in run.marks),
        ]
        for run in runs
    ]
    note = (
        "Strict accuracy is the share of cases that score 1, and the partial share is of those "
        "between 0 and 1. The floor is the strict accuracy of the best guess without telemetry. "
        "Intervals are clustered by window."
    )
    shown = len(header) - (not any(run.marks for run in runs))
    return Table("Leaderboard", header[:shown], [row[:shown] for row in rows], [note], (0, 9))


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


def _differences(report: Report) -> Table:
    pairs = report.comparisons
    notes = ["In points of strict accuracy, on the cases that both runs scored."]
    if len(pairs) > _MAX_PAIRS_SHOWN:
        neighbours = set(pairwise(run.name for run in report.runs))
        pairs = [each for each in pairs if (each.run, each.other) in neighbours]
        notes.append("Only neighbours in the leaderboard are shown. --format json has every pair.")
    within = sum(each.difference.within_noise for each in report.comparisons)
    total = counted(len(report.comparisons), "difference")
    notes.append(f"{within} of {total} {'is' if within == 1 else 'are'} within noise.")
    header = ["Run", "Against", "Cases", "Difference", "95% interval", "Verdict"]
    rows = [
        [each.run, each.other, *_difference(each.difference), _pair_verdict(each)] for each in pairs
    ]
    return Table("Paired differences", header, rows, notes, (0, 1, 5))


def _pair_verdict(pair: Comparison) -> str:
    verdict = _verdict(pair.difference, "better", "worse")
    is_frail = not pair.difference.within_noise and pair.p_value_holm >= 1 - CONFIDENCE
    return f"{verdict}, but not after Holm's correction" if is_frail else verdict


def _verdict(difference: Difference, above: str, below: str) -> str:
    if difference.within_noise:
        return "within noise"
    return above if difference.strict.value > 0 else below


def _difference(difference: Difference) -> list[str]:
    strict = difference.strict
    return [str(difference.cases), f"{100 * strict.value:+z.1f}", interval(strict, "+z")]


def _floor(runs: Sequence[RunReport]) -> Table:
    header = ["Run", "Random", "First", "Prior", "Cases", "Over floor", "95% interval", "Verdict"]
    rows = [
        [
            run.name,
            *map(percent, run.floor.by_strategy.values()),
            *_difference(run.over_floor),
            _verdict(run.over_floor, "above the floor", "below the floor"),
        ]
        for run in runs
        if run.over_floor
    ]
    note = (
        "Strict accuracy on each run's cases of a random candidate and minute, the first candidate "
        "and the window's middle, and the commonest labels of other days."
    )
    return Table("Against guessing", header, rows, [note], (0, 7))


def _breakdown(
    what: str,
    names: Sequence[str],
    runs: Sequence[RunReport],
    groups_of: Callable[[RunReport], dict[str, Scores]],
) -> Table:
    def cell(group: Scores | None) -> str:
        if group is None:
            return ABSENT
        return f"{group.strict.value:.1%} ({group.correct}/{group.attempts})"

    rows = [[run.name, *(cell(groups_of(run).get(name)) for name in names)] for run in runs]
    return Table(f"Strict accuracy by {what}", ["Run", *names], rows)


def _elements(runs: Sequence[RunReport]) -> Table:
    def cell(run: RunReport, element: str) -> str:
        found = run.by_element.get(element)
        return f"{found.accuracy:.1%} ({found.met}/{found.criteria})" if found else ABSENT

    rows = [[run.name, *(cell(run, element) for element in ELEMENTS)] for run in runs]
    return Table("Criteria met by element", ["Run", *ELEMENTS], rows)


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
    return Table("Error in predicted times", [*header, "Within 60s", "Within 5min"], rows)


def _outcomes(runs: Sequence[RunReport]) -> Table:
    shown = [
        outcome
        for outcome in OUTCOMES
        if outcome in _ALWAYS_SHOWN or any(run.outcomes[outcome] for run in runs)
    ]
    rows = [[run.name, *(str(run.outcomes[each]) for each in shown)] for run in runs]
    note = (
        "Format: a tolerant reading scores higher. Count: too many or too few failures. A sample "
        "error is a fault of the harness or the provider, and counts as 0 in the leaderboard."
    )
    return Table("Why cases were lost", ["Run", *map(outcome_name, shown)], rows, [note])


def _usage(runs: Sequence[RunReport]) -> Table:
    header = ["Run", "Input tokens", "Output tokens", "Turns", "Out of turns", "Time", "Cost"]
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
    repeated = [run for run in runs if run.epochs.count > 1]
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
    rows = [[each.model, percent(each.strict), each.source] for each in report.published]
    note = (
        "These used the authors' RCA-agent and prompts on all 335 cases. Only a run with all 335 "
        "can stand beside them, and another agent's score is not the same measurement."
    )
    return Table("Published results", ["Model", "Strict accuracy", "Source"], rows, [note], (0, 2))


def _number(value: float | None, form: str) -> str:
    return ABSENT if value is None else form.format(value)
