"""How often each rule holds in a run. The names of these fields are keys of `--format json`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from openrca_inspect.plurals_and_lists import counted
from openrca_inspect.results.reading.runs import Attempt, Calls, CaseKey, Run, Transcript
from openrca_inspect.results.reading.transcripts import read_facts
from openrca_inspect.results.statistics.intervals import SIGNIFICANCE, Estimate, holm, paired, share
from openrca_inspect.results.why.answers import check_answer
from openrca_inspect.results.why.relatives import Relatives
from openrca_inspect.results.why.rules import RULES
from openrca_inspect.results.why.transcripts import Review, check_transcript
from openrca_inspect.runtime.errors import unknown_choice


@dataclass(frozen=True)
class Finding:
    judged: int
    """The scored attempts that the rule can be applied to."""
    found: int
    rate: Estimate
    judged_lost: int
    found_lost: int
    case_ids: list[str]
    lost_case_ids: list[str]


@dataclass(frozen=True)
class CallError:
    error: str
    count: int
    case_ids: list[str]


@dataclass(frozen=True)
class Why:
    findings: dict[str, Finding]
    transcripts: int
    calls: int
    failed_calls: int
    repeated_calls: int
    errors: list[CallError]
    """The commonest first."""


@dataclass(frozen=True)
class FindingGap:
    """A run's rate less the other's, on the cases where the rule applies to both."""

    run: str
    other: str
    finding: str
    cases: int
    rate: Estimate
    p_value_holm: float
    within_noise: bool
    case_ids: list[str]
    """Where the run with the higher rate has it more often."""


_Rates = dict[str, dict[CaseKey, float]]
"""For each rule and case, the share of attempts in which it holds."""


def explain_runs(
    runs: Sequence[Run], with_transcripts: bool, against: str | None, notes: list[str]
) -> tuple[dict[str, Why], list[FindingGap]]:
    """Each run is compared with `against` or, by default, the first on its kind of data."""
    by_name = {run.name: run for run in runs}
    if against is not None and against not in by_name:
        raise unknown_choice("run", against, by_name)
    explained: dict[str, Why] = {}
    gaps: list[FindingGap] = []
    references: dict[str, tuple[Run, _Rates]] = {}
    for run in sorted(runs, key=lambda run: run.name != against):
        reviews = _review(run, notes) if with_transcripts else {}
        findings, rates = _tally(run, reviews)
        explained[run.name] = _why(run, findings, reviews)
        other, others_rates = references.setdefault(run.setup.data, (run, rates))
        if other is not run:
            gaps += _compare(run, rates, other, others_rates)
    return explained, gaps


def _review(run: Run, notes: list[str]) -> dict[Transcript, Review]:
    by_log: dict[str, dict[Transcript, Attempt]] = defaultdict(dict)
    for attempt in run.all_attempts:
        if attempt.transcript and attempt.is_scored:
            by_log[attempt.transcript.log][attempt.transcript] = attempt
    telemetry = (run.setup.protocol or {}).get("telemetry", "")
    gaps = {gap for origin in run.origins.values() for gap in origin.gaps}
    reviews = {}
    for log, attempts in by_log.items():
        for place, facts in read_facts(log, attempts):
            reviews[place] = check_transcript(attempts[place].case, facts, telemetry, gaps)
    if unread := sum(map(len, by_log.values())) - len(reviews):
        notes.append(
            f"{counted(unread, 'transcript')} of {run.name} could not be read. The scores "
            "stand, but the findings from transcripts cover only the rest."
        )
    return reviews


def _tally(run: Run, reviews: Mapping[Transcript, Review]) -> tuple[dict[str, Finding], _Rates]:
    """Apply the rules, and note on each attempt what they found."""
    systems = {case.system.name: case.system for case in run.cases}
    relatives = {name: Relatives(system.description) for name, system in systems.items()}
    verdicts: dict[str, dict[CaseKey, list[tuple[Attempt, bool]]]] = {rule: {} for rule in RULES}
    for key, attempts in run.attempts.items():
        for at, attempt in enumerate(attempts):
            if not attempt.is_scored:
                continue
            found = check_answer(attempt.case, attempt.details, relatives[attempt.case.system.name])
            errors: set[str] = set()
            calls = None
            if attempt.transcript and attempt.transcript in reviews:
                review = reviews[attempt.transcript]
                found |= review.found
                errors.update(review.errors.values())
                calls = Calls(review.calls, len(review.errors), len(review.repeats))
            held = tuple(rule for rule in RULES if found.get(rule))
            attempts[at] = replace(
                attempt,
                findings=held,
                call_errors=tuple(sorted(errors)),
                judged_by=tuple(found),
                calls=calls,
            )
            for rule, holds in found.items():
                verdicts[rule].setdefault(key, []).append((attempt, holds))

    findings, rates = {}, {}
    for rule, cases in verdicts.items():
        if not cases:
            continue
        rates[rule] = {key: fmean([holds for _, holds in tries]) for key, tries in cases.items()}
        judged = [verdict for tries in cases.values() for verdict in tries]
        hits = [attempt for attempt, holds in judged if holds]
        lost = [attempt for attempt in hits if not attempt.values["strict"]]
        findings[rule] = Finding(
            judged=len(judged),
            found=len(hits),
            rate=share(list(rates[rule].values()), [key[1] for key in cases]),
            judged_lost=sum(not attempt.values["strict"] for attempt, _ in judged),
            found_lost=len(lost),
            case_ids=sorted({attempt.case.id for attempt in hits}),
            lost_case_ids=sorted({attempt.case.id for attempt in lost}),
        )
    return findings, rates


def _why(run: Run, findings: dict[str, Finding], reviews: Mapping[Transcript, Review]) -> Why:
    counts: Counter[str] = Counter()
    cases: dict[str, set[str]] = defaultdict(set)
    for attempt in run.all_attempts:
        if attempt.transcript and attempt.transcript in reviews:
            for error in reviews[attempt.transcript].errors.values():
                counts[error] += 1
                cases[error].add(attempt.case.id)
    commonest = sorted(counts, key=lambda error: (-counts[error], error))
    return Why(
        findings=findings,
        transcripts=len(reviews),
        calls=sum(review.calls for review in reviews.values()),
        failed_calls=counts.total(),
        repeated_calls=sum(len(review.repeats) for review in reviews.values()),
        errors=[CallError(error, counts[error], sorted(cases[error])) for error in commonest],
    )


def _compare(run: Run, ours: _Rates, other: Run, theirs: _Rates) -> Iterator[FindingGap]:
    differences = {
        rule: {key: rate - theirs[rule][key] for key, rate in rates.items() if key in theirs[rule]}
        for rule, rates in ours.items()
        if rates.keys() & theirs.get(rule, {}).keys()
    }
    tests = {
        rule: paired(list(cases.values()), [key[1] for key in cases])
        for rule, cases in differences.items()
    }
    adjusted = holm([p_value for _, p_value in tests.values()])
    for (rule, (gap, _)), p_value in zip(tests.items(), adjusted, strict=True):
        cases = differences[rule]
        ids = [run.attempts[key][0].case.id for key, by in cases.items() if by * gap.value > 0]
        is_noise = p_value >= SIGNIFICANCE
        yield FindingGap(
            run.name, other.name, rule, len(cases), gap, p_value, is_noise, sorted(ids)
        )
