"""What a reader must know before taking a run's figures at face value."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from openrca_inspect.results.attempts import Data, Run
from openrca_inspect.results.figures import strict_of_scored
from openrca_inspect.results.naming import differing_keys, spell_out
from openrca_inspect.results.published import BENCHMARK_CASES, is_whole_benchmark
from openrca_inspect.results.wording import counted, listed


@dataclass(frozen=True)
class Mark:
    code: str
    text: str


class Marker:
    """Marks each run, against the others of the report that used the same kind of data."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        self._ids: dict[Data, set[str]] = {}
        for run in runs:
            self._ids.setdefault(run.setup.data, set()).update(case.id for case in run.cases)

    def marks(self, run: Run) -> list[Mark]:
        peers = [each for each in self._runs if each.setup.data == run.setup.data]
        found = (*_data(run, peers), *self._coverage(run), *_unscored(run), *_protocol(run, peers))
        return [Mark(code, text) for code, text in found]

    def _coverage(self, run: Run) -> Iterator[tuple[str, str]]:
        has = len(run.attempts)
        if run.setup.data == "openrca":
            total = BENCHMARK_CASES
        else:
            total = max(len(self._ids[run.setup.data]), run.offered)
        if has < total:
            yield "partial", f"It has {has} of {total} cases."
        elif run.setup.data == "openrca" and not is_whole_benchmark(run):
            yield "other_labels", "Its cases or labels are not those of the benchmark."
        if run.unfinished:
            samples = counted(run.unfinished.total(), "planned sample")
            yield "unfinished", f"Its figures leave out {samples} that did not finish."
        tries = sorted({len(each) for each in run.attempts.values()})
        if len(tries) > 1:
            spread = f"{tries[0]} to {tries[-1]}"
            yield "uneven", f"Its cases have {spread} attempts. Each case weighs the same."


def _data(run: Run, peers: Sequence[Run]) -> Iterator[tuple[str, str]]:
    if run.setup.data == "generated":
        yield "generated", "It ran on generated data, and is not comparable with OpenRCA results."
    if run.setup.data == "custom":
        yield "custom", "It ran on another system, and is not comparable with OpenRCA results."
    if gaps := [gap for _, origin in sorted(run.origins.items()) for gap in origin.gaps]:
        yield "partial_data", f"Its telemetry lacked {listed(gaps)}."
    logged = [each for each in peers if each.setup.protocol is not None]
    differing = [
        system
        for system, origin in sorted(run.origins.items())
        if run.setup.protocol is not None
        and any(not origin.is_copy_of(each.origins.get(system, origin)) for each in logged)
    ]
    if differing:
        yield "other_data", f"Another run here used other data for {listed(differing)}."


def _unscored(run: Run) -> Iterator[tuple[str, str]]:
    tally = Counter(each.outcome for each in run.all_attempts)
    rest = strict_of_scored(run)
    without = "" if rest is None else f" Without them, strict accuracy is {rest:.2%}."
    if tally["error"]:
        yield (
            "errors",
            f"Its figures count {counted(tally['error'], 'sample error')} as 0.{without}",
        )
    if tally["missing"]:
        missing = counted(tally["missing"], "missing row")
        yield "missing", f"Its figures count {missing} as 0.{without}"
    if run.is_invalidated:
        yield "invalidated", "Its figures include samples that were invalidated and not run again."


def _protocol(run: Run, peers: Sequence[Run]) -> Iterator[tuple[str, str]]:
    protocols: list[dict[str, Any]] = [p for each in peers if (p := each.setup.protocol)]
    own = run.setup.protocol
    if own is None:
        if protocols:
            yield "unknown_protocol", "It is from prediction files, which record no protocol."
        return
    usual = max(protocols, key=protocols.count)
    if keys := differing_keys([own, usual]):
        ours, theirs = (spell_out({key: each.get(key) for key in keys}) for each in (own, usual))
        yield "other_protocol", f"It ran with {ours}, where other runs had {theirs}."
    if own.get("telemetry") == "none":
        yield "no_telemetry", "It is a control that saw no telemetry."
    if own.get("sandbox") == "local":
        yield "no_isolation", "It ran with sandbox=local, where a model's code can read the labels."
