"""Projections as tables."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from openrca_inspect.plurals_and_lists import counted
from openrca_inspect.results.estimate.power import FEWEST_COMMON_CASES, Need
from openrca_inspect.results.estimate.projection import Projection
from openrca_inspect.results.estimate.several_runs import PairPlan, SeveralRuns, Total
from openrca_inspect.results.rendering.tables import ABSENT, Table
from openrca_inspect.results.statistics.intervals import POWER, SIGNIFICANCE, Estimate
from openrca_inspect.runtime.sizes import format_size

_MAX_PAIRS_SHOWN = 3
_CHANCE = (
    f"For an {POWER:.0%} chance that the report's paired test finds the difference at "
    f"p < {SIGNIFICANCE}"
)


def projection_tables(made: Projection) -> list[Table]:
    return [_bill(made), _comparison(made)]


def _bill(made: Projection) -> Table:
    rows = [
        _row("Input tokens", made.input_tokens, _tokens),
        _row("  read from a cache", made.cache_read_tokens, _tokens),
        _row("  written to a cache", made.cache_write_tokens, _tokens),
        _row("Output tokens", made.output_tokens, _tokens),
        _row("Cost", made.cost_usd, _dollars),
        _row("Time, one sample at a time", made.sample_seconds, _duration),
    ]
    if made.parallel > 1:
        rows.append(_row(f"Time, {made.parallel} at a time", made.wall_seconds, _duration))
    rows.append(_row("Download", made.download_bytes, format_size))
    if made.download_bytes and made.download_bytes.value:
        rows.append(_row("  not yet in the cache", made.download_left_bytes, format_size))
    title = f"{made.model} on {counted(made.cases, 'case')} for {counted(made.epochs, 'epoch')}"
    basis = (
        f"From {counted(made.pilot_attempts, 'attempt')} at {made.pilot_cases} cases of "
        f"{made.task}. Time leaves out downloading and starting containers."
    )
    return Table(title, ["", "Estimate", "95% interval"], rows, [basis, *made.notes])


def _comparison(made: Projection) -> Table:
    power = made.comparison
    rows = []
    for need in power.needs:
        related = _sizes(need.fewest_cases, need.fewest_epochs, made.cases)
        unrelated = _sizes(need.most_cases, need.most_epochs, made.cases)
        rows += [[_points(need), "related", *related], ["", "unrelated", *unrelated]]
    source = (
        "as measured in this pilot"
        if power.repeatability_measured
        else "which is assumed: a pilot with --epochs 2 and some right answers measures it"
    )
    notes = [
        f"{_CHANCE}, from a strict accuracy near {power.strict:.0%}. "
        f"{power.repeatability:.0%} of the variance lies with the case, {source}.",
        "Related models, such as close checkpoints, find the same cases hard, and unrelated ones "
        "do not. Name a pilot of each model to measure where two lie between these.",
    ]
    header = ["Difference", "Models", "Cases at one epoch", f"Or epochs of all {made.cases:,}"]
    return Table("To tell two models apart", header, rows, notes, words=(0, 1, 2, 3))


def _sizes(cases: int, epochs: int | None, available: int) -> list[str]:
    return [
        f"{cases:,}" + (" (more than there are)" if cases > available else ""),
        "no number is enough" if epochs is None else f"{epochs:,}",
    ]


def _points(need: Need) -> str:
    return f"{100 * need.difference:g} points"


def several_runs_tables(made: SeveralRuns) -> list[Table]:
    tables = [_bills(made), _notes(made)]
    pairs = made.pairs
    notes = []
    if len(pairs) > _MAX_PAIRS_SHOWN:
        neighbours = set(pairwise(run.name for run in made.runs))
        pairs = [pair for pair in pairs if (pair.run, pair.other) in neighbours]
        notes.append("Only neighbours in the first table are shown. --format json has every pair.")
    tables += [_shared_difficulty(pairs, notes), _pair_needs(pairs)]
    return [table for table in tables if table.rows]


def _bills(made: SeveralRuns) -> Table:
    def figures(of: Projection | Total) -> list[str]:
        _, cost, span = _row("", of.cost_usd, _dollars)
        tokens = [_tokens(of.input_tokens.value), _tokens(of.output_tokens.value)]
        return [*tokens, cost, span, _duration(of.wall_seconds.value)]

    rows = []
    for run in made.runs:
        planned = f"{run.cases:,}" + (f" x{run.epochs}" if run.epochs > 1 else "")
        download = _row("", run.download_left_bytes or run.download_bytes, format_size)[1]
        rows.append([run.name, str(run.pilot_cases), planned, *figures(run), download])
    rows.append(["Total", "", "", *figures(made.total), ""])
    header = ["Run", "Pilot cases", "Cases", "Input tokens", "Output tokens", "Cost"]
    note = (
        "Time leaves out downloading and starting containers. Runs of one task share their "
        "download. Name one run's log for its every figure and interval."
    )
    return Table("The whole runs", [*header, "95% interval", "Time", "To download"], rows, [note])


def _notes(made: SeveralRuns) -> Table:
    runs_by_note: dict[str, list[str]] = {}
    for run in made.runs:
        for note in run.notes:
            runs_by_note.setdefault(note, []).append(run.name)
    rows = [["The logs", note] for note in made.notes]
    for note, names in runs_by_note.items():
        rows.append(["Each run" if len(names) == len(made.runs) else ", ".join(names), note])
    return Table("Notes", ["On", "Note"], rows, words=(0, 1))


def _shared_difficulty(pairs: Sequence[PairPlan], notes: Sequence[str]) -> Table:
    rows = []
    for pair in pairs:
        power = pair.comparison
        shared = power.shared_difficulty
        figures = ["not measured", ABSENT]
        if power.shared_difficulty_measured:
            figures = [f"{shared.value:.0%}", f"{shared.low:.0%} to {shared.high:.0%}"]
        rows.append([pair.run, pair.other, str(pair.common_cases), f"{power.strict:.0%}", *figures])
    explained = ["At 100%, two models find the same cases hard, and differ otherwise by luck."]
    if not all(pair.comparison.shared_difficulty_measured for pair in pairs):
        explained.append(
            f"Measuring it takes {FEWEST_COMMON_CASES} cases in common, with right and wrong "
            "answers in each pilot."
        )
    if not all(pair.comparison.repeatability_measured for pair in pairs):
        explained.append(
            "One epoch cannot tell luck from difficulty, so half the variance or more is taken to "
            "lie with the case. Pilots with --epochs 2 measure it, and narrow the ranges below."
        )
    header = ["Run", "Against", "Common cases", "Strict accuracy", "Shared", "95% interval"]
    return Table("Shared difficulty", header, rows, [*explained, *notes], words=(0, 1))


def _pair_needs(pairs: Sequence[PairPlan]) -> Table:
    rows = []
    for pair in pairs:
        names = [pair.run, pair.other]
        for need in pair.comparison.needs:
            likely = _smallest_run(need.cases, need.epochs, pair.cases)
            fewest = _smallest_run(need.fewest_cases, need.fewest_epochs, pair.cases)
            most = _smallest_run(need.most_cases, need.most_epochs, pair.cases)
            is_measured = pair.comparison.shared_difficulty_measured
            rows.append([*names, _points(need), likely if is_measured else ABSENT, fewest, most])
            names = ["", ""]
    note = (
        f"{_CHANCE}. Cases are at one epoch, and epochs are of the whole task. Best and worst are "
        "the ends of what the pilots allow."
    )
    header = ["Run", "Against", "Difference", "Likely", "Best", "Worst"]
    return Table("To tell two models apart", header, rows, [note], words=(0, 1))


def _smallest_run(cases: int, epochs: int | None, available: int) -> str:
    if cases <= available:
        return counted(cases, "case")
    return "out of reach" if epochs is None else counted(epochs, "epoch")


def _row(name: str, figure: Estimate | None, spell: Callable[[float], str]) -> list[str]:
    if figure is None:
        return [name, ABSENT, ABSENT]
    span = ABSENT if figure.low == figure.high else f"{spell(figure.low)} to {spell(figure.high)}"
    return [name, spell(figure.value), span]


def _tokens(count: float) -> str:
    for unit, scale in (("billion", 1e9), ("million", 1e6)):
        if count >= scale:
            return f"{count / scale:,.{2 if count < 10 * scale else 1}f} {unit}"
    return f"{count:,.0f}"


def _dollars(amount: float) -> str:
    if 0 < amount < 0.01:
        return "under $0.01"
    return f"${amount:,.{0 if amount >= 100 else 2}f}"


def _duration(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{seconds:.0f} s"
