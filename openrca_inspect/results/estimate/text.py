"""A projection as tables."""

from collections.abc import Callable

from openrca_inspect.results.estimate.projection import Projection
from openrca_inspect.results.plurals_and_lists import counted
from openrca_inspect.results.rendering.tables import ABSENT, Table
from openrca_inspect.results.statistics.intervals import POWER, SIGNIFICANCE, Estimate
from openrca_inspect.runtime.sizes import format_size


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
    rows = [
        [
            f"{100 * need.difference:g} points",
            f"{need.cases:,}" + (" (more than there are)" if need.cases > made.cases else ""),
            "no number is enough" if need.epochs is None else f"{need.epochs:,}",
        ]
        for need in power.needs
    ]
    source = (
        "as measured in this log"
        if power.repeatability_measured
        else "which is assumed: a pilot with --epochs 2 and some right answers measures it"
    )
    note = (
        f"For an {POWER:.0%} chance that the report's paired test finds the difference at "
        f"p < {SIGNIFICANCE}, from a strict accuracy near {power.strict:.0%}. Epochs cannot "
        f"remove the {power.repeatability:.0%} of the variance that lies with the case, {source}."
    )
    header = ["Difference", "Cases at one epoch", f"Or epochs of all {made.cases:,}"]
    return Table("To tell two models apart", header, rows, [note], words=(0, 1, 2))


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
