"""What a reader must know before taking a run's figures at face value."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from openrca_inspect.backends.registry import UNISOLATED
from openrca_inspect.plurals_and_lists import counted, listed
from openrca_inspect.results.reading.run_names import differing_keys, spell_out
from openrca_inspect.results.reading.runs import Run
from openrca_inspect.results.statistics.comparisons import compare_runs
from openrca_inspect.results.statistics.published import (
    CASES_BY_SYSTEM,
    has_whole_systems,
)
from openrca_inspect.results.statistics.run_scores import possible_strict

# Stricter than elsewhere, since this test is made unasked on every row of several logs.
_DISAGREEMENT = 0.01
_UNSCORED = (("errors", "error", "sample error"), ("missing", "missing", "missing row"))
_MODEL_EVENTS = {
    "prompt_truncated": "the server seems to have cut the prompt. Give it a longer context.",
    "prompt_overflow": "the prompt alone did not fit the server's context. Give it a longer one.",
    "tool_call_as_text": "tool calls arrived as text. Check the server's tool-call parser.",
    "sample_cut": "the sample of telemetry was cut to fit. Each log's `excerpt` says by how much.",
}


@dataclass(frozen=True)
class Mark:
    code: str
    text: str


def mark_runs(runs: Sequence[Run]) -> dict[str, list[Mark]]:
    """The marks of runs by name, against the others that used the same kind of data."""
    marks = {}
    for data in {run.setup.data for run in runs}:
        peers = [run for run in runs if run.setup.data == data]
        for run in peers:
            found = [*_data(run, peers), *_coverage(run, peers), *_faults(run)]
            found += [*_pooling(run), *_replays(run, peers)]
            marks[run.name] = [Mark(*mark) for mark in (*found, *_protocol(run, peers))]
    return marks


def _whole_size(run: Run, peers: Sequence[Run]) -> int:
    """How many cases a whole run of its systems, or of its split, has."""
    if run.is_split:
        return run.offered
    if run.setup.data == "openrca":
        return max(run.offered, sum(CASES_BY_SYSTEM.get(system, 0) for system in run.origins))
    known = {case.id for peer in peers for case in peer.cases if case.system.name in run.origins}
    return max(run.offered, len(known))


def _coverage(run: Run, peers: Sequence[Run]) -> Iterator[tuple[str, str]]:
    has = len(run.attempts)
    total = _whole_size(run, peers)
    if piloted := sum(all(one.in_pilot for one in tries) for tries in run.attempts.values()):
        yield "pilot", f"It is a pilot: {counted(piloted, 'case')} picked to stand for the task."
    if has < total:
        yield "partial", f"It has {has} of {total} cases."
    elif run.setup.data == "openrca" and not run.is_split and not has_whole_systems(run):
        yield "other_labels", "Its cases or labels are not those of the benchmark."
    if run.unfinished:
        samples = counted(run.unfinished.total(), "planned sample")
        yield "unfinished", f"Its figures leave out {samples} that did not finish.{_range(run)}"
    tries = sorted(set(map(len, run.attempts.values())))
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
    logged = [peer for peer in peers if peer.setup.protocol is not None]
    differing = [
        system
        for system, origin in sorted(run.origins.items())
        if run.setup.protocol is not None
        and any(not origin.is_copy_of(peer.origins.get(system, origin)) for peer in logged)
    ]
    if differing:
        yield "other_data", f"Another run here used other data for {listed(differing)}."


def _faults(run: Run) -> Iterator[tuple[str, str]]:
    tally = Counter(attempt.outcome for attempt in run.all_attempts)
    for code, outcome, noun in _UNSCORED:
        if tally[outcome]:
            yield code, f"Its figures leave out {counted(tally[outcome], noun)}.{_range(run)}"
    events = Counter(event for attempt in run.all_attempts for event in attempt.usage.model_events)
    for code, text in _MODEL_EVENTS.items():
        if events[code]:
            yield code, f"In {counted(events[code], 'attempt')}, {text}"
    if run.is_invalidated:
        yield "invalidated", "Its figures include samples that were invalidated and not run again."


def _range(run: Run) -> str:
    possible = possible_strict(run)
    return (
        f" With a score for every attempt, strict accuracy would be {possible.low:.1%} to "
        f"{possible.high:.1%}."
    )


def _pooling(run: Run) -> Iterator[tuple[str, str]]:
    if run.pooled_over:
        yield "pooled", f"It pools logs that differ in {listed(run.pooled_over)}."
    tasks: dict[str, Run] = {}
    for attempt in run.all_attempts:
        if attempt.task_id not in tasks:
            tasks[attempt.task_id] = replace(run, attempts={}, name=attempt.task_id)
        tasks[attempt.task_id].add(attempt)
    pairs = compare_runs(list(tasks.values())) if len(tasks) > 1 else []
    if gaps := [pair.difference.strict for pair in pairs if pair.p_value_holm < _DISAGREEMENT]:
        points = 100 * max(abs(gap.value) for gap in gaps)
        yield (
            "logs_disagree",
            f"Its logs record one set-up, yet differ by up to {points:.0f} points on the same "
            "cases. If other weights were served, report them apart, and give each run "
            "--metadata or --tags.",
        )


def _replays(run: Run, peers: Sequence[Run]) -> Iterator[tuple[str, str]]:
    copies = [attempt for attempt in run.all_attempts if attempt.is_copy]
    if not copies:
        return
    replies = {attempt.reply_id for attempt in copies}
    sources = [
        peer.name
        for peer in peers
        if any(not one.is_copy and one.reply_id in replies for one in peer.all_attempts)
    ]
    answers = counted(len(copies), "answer")
    yield (
        "replayed",
        f"Inspect's cache replayed {answers} of {listed(sources) or 'an earlier run'}. If that "
        "was another model under the same name and address, run it again without --cache.",
    )


def _protocol(run: Run, peers: Sequence[Run]) -> Iterator[tuple[str, str]]:
    protocols = [peer.setup.protocol for peer in peers if peer.setup.protocol]
    own = run.setup.protocol
    if own is None:
        if protocols:
            yield "unknown_protocol", "It is from prediction files, which record no protocol."
        return
    usual = max(protocols, key=protocols.count)
    if keys := differing_keys([own, usual]):
        ours, theirs = (spell_out({key: side.get(key) for key in keys}) for side in (own, usual))
        yield "other_protocol", f"It ran with {ours}, where other runs had {theirs}."
    if "first_task_version" in own:
        versions = f"{own['first_task_version']} and retried under {own['task_version']}"
        yield "mixed_versions", f"It was begun under task version {versions}, so it mixes the two."
    if unenforced := own.get("unenforced_limits"):
        yield "unenforced_limits", f"Its Docker engine could not limit {listed(unenforced)}."
    if "disguise" in own:
        yield "disguised", "Its components had other names, and its dates were moved."
    if own.get("telemetry") == "none":
        yield "no_telemetry", "It is a control that saw no telemetry."
    if own.get("sandbox") in UNISOLATED:
        yield "no_isolation", "It ran with sandbox=local, where a model's code can read the labels."
