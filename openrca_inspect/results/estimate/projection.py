"""A pilot projected to its whole task. The names of these fields are the keys of the JSON."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from inspect_ai.model import ModelUsage

from openrca_inspect.plurals_and_lists import counted, listed
from openrca_inspect.results.estimate.pilot_log import Pilot, PilotAttempt
from openrca_inspect.results.estimate.power import Power, plan_comparison
from openrca_inspect.results.estimate.prices import Prices
from openrca_inspect.results.estimate.totals import project_total
from openrca_inspect.results.reading import log_files
from openrca_inspect.results.reading.redaction import Redactor
from openrca_inspect.results.statistics.intervals import Estimate

SCHEMA_VERSION = 1
_FEW_CASES = 20


@dataclass(frozen=True)
class Projection:
    schema_version: int
    name: str
    task: str
    model: str
    pilot_cases: int
    pilot_attempts: int
    cases: int
    epochs: int
    parallel: int
    input_tokens: Estimate
    """The cached ones included."""
    cache_read_tokens: Estimate
    cache_write_tokens: Estimate
    output_tokens: Estimate
    total_tokens: Estimate
    cost_usd: Estimate | None
    sample_seconds: Estimate
    """Of all samples, one after another."""
    wall_seconds: Estimate
    download_bytes: Estimate | None
    download_left_bytes: Estimate | None
    comparison: Power
    notes: list[str]


def project(
    pilot: Pilot,
    prices: Prices,
    differences: Sequence[float],
    epochs: int | None = None,
    parallel: int | None = None,
) -> Projection:
    """For a new run of the whole task. `epochs` and `parallel` default to the pilot's."""
    spec, whole = pilot.header.eval, pilot.whole
    epochs = epochs or spec.config.epochs or 1
    parallel = min(parallel or pilot.most_at_once, whole.cases * epochs)
    total = partial(_total, pilot, epochs)

    def tokens(count: Callable[[ModelUsage], int | None]) -> Estimate:
        return total(lambda attempt: sum(count(used) or 0 for used in attempt.usage.values()))

    def cost(attempt: PilotAttempt) -> float:
        return sum(prices.cost(*used) or 0 for used in attempt.usage.items())

    all_tokens = tokens(lambda used: _input_tokens(used) + used.output_tokens)
    seconds = total(lambda attempt: attempt.seconds)
    # However many run at once, a run lasts as long as its slowest sample.
    slowest = max(attempt.seconds for attempt in pilot.attempts)
    wall = (max(slowest, time / parallel) for time in (seconds.value, seconds.low, seconds.high))
    solved = [[attempt.strict for attempt in case] for case in pilot.cases.values()]
    return Projection(
        schema_version=SCHEMA_VERSION,
        name=pilot.name,
        task=spec.task,
        model=pilot.model,
        pilot_cases=len(pilot.cases),
        pilot_attempts=len(pilot.attempts),
        cases=whole.cases,
        epochs=epochs,
        parallel=parallel,
        input_tokens=tokens(_input_tokens),
        cache_read_tokens=tokens(lambda used: used.input_tokens_cache_read),
        cache_write_tokens=tokens(lambda used: used.input_tokens_cache_write),
        output_tokens=tokens(lambda used: used.output_tokens),
        total_tokens=all_tokens,
        cost_usd=total(cost) if all_tokens.value and not _unpriced(pilot, prices) else None,
        sample_seconds=seconds,
        wall_seconds=Estimate(*wall),
        download_bytes=_exact(None if whole.downloads is None else sum(whole.downloads.values())),
        download_left_bytes=_exact(pilot.bytes_to_pull()),
        comparison=plan_comparison(solved, differences, whole.cases, whole.cases_per_window),
        notes=[*_sampling_notes(pilot), *_price_notes(pilot, prices, bool(all_tokens.value))],
    )


def _total(pilot: Pilot, epochs: int, use: Callable[[PilotAttempt], float]) -> Estimate:
    measured: dict[str, list[list[float]]] = {}
    for case in pilot.cases.values():
        measured.setdefault(case[0].system, []).append(list(map(use, case)))
    return project_total(measured, pilot.whole.by_system, epochs)


def _input_tokens(used: ModelUsage) -> int:
    """Inspect's own count leaves out what was read from a cache or written to it."""
    cached = (used.input_tokens_cache_read or 0) + (used.input_tokens_cache_write or 0)
    return used.input_tokens + cached


def _exact(size: int | None) -> Estimate | None:
    return None if size is None else Estimate(size, size, size)


def _usages(pilot: Pilot) -> list[tuple[str, ModelUsage]]:
    return [used for attempt in pilot.attempts for used in attempt.usage.items()]


def _unpriced(pilot: Pilot, prices: Prices) -> list[str]:
    return sorted({model for model, used in _usages(pilot) if prices.cost(model, used) is None})


def _sampling_notes(pilot: Pilot) -> Iterator[str]:
    recorded, whole, ran = log_files.provenance(pilot.header), pilot.whole, len(pilot.cases)
    if log_files.is_generated(pilot.header):
        yield "It ran on generated data, which says little of what the real data will cost."
    if len(pilot.header.eval.dataset.sample_ids or ()) < recorded.get("pilot", whole.cases):
        yield (
            "Its cases were picked with --limit or --sample-id, so they may not stand for the "
            "task, and the intervals may not hold. Use -T pilot=N alone."
        )
    seen = {attempt.system for attempt in pilot.attempts}
    if unseen := [name for name in whole.by_system if name and name not in seen]:
        yield f"It has no case of {listed(unseen)}, whose cases are taken to cost as the others do."
    if pilot.left_out:
        yield (
            f"Left out: {counted(pilot.left_out, 'sample')} with an error or unfinished. The "
            "figures are too low if those were the long ones, and they allow for no retries."
        )
    if any(attempt.replayed_calls for attempt in pilot.attempts):
        yield "Calls that --cache replayed count with the tokens and the time that they first took."
    if ran < min(_FEW_CASES, whole.cases):
        yield f"{ran} cases can miss the rare dear ones. Use {_FEW_CASES} or more."
    if whole.downloads is None:
        yield "A log of version 0.1 does not record the download, or the cases of each system."


def _price_notes(pilot: Pilot, prices: Prices, has_tokens: bool) -> Iterator[str]:
    shown = Redactor(pilot.header).model
    if not has_tokens:
        yield "It records no tokens: it called no model, or the server does not count them."
    elif unpriced := _unpriced(pilot, prices):
        yield (
            f"There is no price for {listed(map(shown, unpriced))}. Give dollars per million "
            "tokens, as in --price input=2,output=8,input_cache_read=0.5, or use "
            "--model-cost-config FILE."
        )
    elif any(prices.lacks_a_cache_rate(*used) for used in _usages(pilot)):
        yield (
            "Cached tokens without a price of their own are charged as input. Add "
            "input_cache_read and input_cache_write."
        )
    used = {model for model, _ in _usages(pilot)}
    if prices.by_model and used and not used & prices.by_model.keys():
        names = listed(map(shown, sorted(used)))
        yield f"The file of prices is not used, as it does not name {names}."
