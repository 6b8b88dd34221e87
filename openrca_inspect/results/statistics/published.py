"""The authors' results, and which runs may stand beside them."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from openrca_inspect.cases.cases import Case
from openrca_inspect.plurals_and_lists import listed
from openrca_inspect.results.reading.runs import Run

CASES_BY_SYSTEM = {"Bank": 136, "Telecom": 51, "Market/cloudbed-1": 70, "Market/cloudbed-2": 78}
BENCHMARK_CASES = sum(CASES_BY_SYSTEM.values())
_LABELS_SHA256 = {
    "Bank": "a1fc69943f9644165563a27129595c3f4ab445ee0e873424038833e28bd416c1",
    "Telecom": "a9c6b1863e7e1a18f3d6d5f1c096a1cf7f4a26d73c86a1136225f244620f0c94",
    "Market/cloudbed-1": "f2c8d0a4e77bae0ec769b231201befc2478fbd3d22905996ab3a8b788564f6f4",
    "Market/cloudbed-2": "34c24a4ce4ca6b5211a549c7162f09662cf2345597e5687fa6b7a16e7352b9eb",
}
_LEADERBOARD, _PAPER = "OpenRCA leaderboard, February 2026", "Xu et al., ICLR 2025"


@dataclass(frozen=True)
class Published:
    """Strict accuracy on all cases."""

    model: str
    strict: float
    source: str
    agent: str = "RCA-agent"


_RCA_AGENT = (
    Published("Claude Opus 4.6", 0.3642, _LEADERBOARD),
    Published("Claude Opus 4.5", 0.2836, _LEADERBOARD),
    Published("GPT-5.2", 0.1940, _LEADERBOARD),
    Published("Gemini 3 Pro", 0.1254, _LEADERBOARD),
    Published("Claude 3.5 Sonnet", 0.1134, _PAPER),
    Published("GPT-4o", 0.0896, _PAPER),
    Published("Gemini 1.5 Pro", 0.0269, _PAPER),
)
_PROMPTED = {
    "oracle": {"Gemini 1.5 Pro": 0.0716, "GPT-4o": 0.0627, "Claude 3.5 Sonnet": 0.0537},
    "balanced": {"Gemini 1.5 Pro": 0.0627, "Claude 3.5 Sonnet": 0.0388, "GPT-4o": 0.0328},
}


def published_beside(runs: Sequence[Run], notes: list[str]) -> list[Published]:
    """A prompted run of fewer cases gets the paper's figures in a note, off the chart."""
    whole = list(filter(is_whole_benchmark, runs))
    results = list(_RCA_AGENT) if whole else []
    if gapped := [run.name for run in runs if run.lacks_scores and has_benchmark_cases(run)]:
        notes.append(
            f"Not ranked beside published results, as lacking scores: {listed(gapped)}. Finish "
            "a log with inspect eval-retry."
        )
    for sampling, scores in _PROMPTED.items():
        agent = f"prompting with {sampling} sampling"
        if sampling in map(_sampling, whole):
            results += [Published(*score, _PAPER, agent) for score in scores.items()]
        elif sampling in map(_sampling, runs):
            figures = listed([f"{strict:.2%} for {model}" for model, strict in scores.items()])
            notes.append(
                f"For {agent}, the paper gives {figures}. Those are on all {BENCHMARK_CASES} "
                "cases, so a run of other cases does not compare with them."
            )
    return results


def _sampling(run: Run) -> str | None:
    is_prompted = (run.setup.solver or "").rpartition("/")[2] == "prompted"
    on_real_data = run.setup.data == "openrca"
    return run.setup.settings.get("solver.sampling") if is_prompted and on_real_data else None


def is_whole_benchmark(run: Run) -> bool:
    return has_benchmark_cases(run) and not run.lacks_scores


def has_benchmark_cases(run: Run) -> bool:
    """Whether the run has all of the benchmark's cases, with their own labels and real data."""
    return run.origins.keys() == CASES_BY_SYSTEM.keys() and has_whole_systems(run)


def has_whole_systems(run: Run) -> bool:
    """Whether it has all the real cases of each of its systems, with their own labels."""
    return run.setup.data == "openrca" and all(
        labels_digest(case for case in run.cases if case.system.name == system)
        == _LABELS_SHA256.get(system)
        for system in run.origins
    )


def labels_digest(cases: Iterable[Case]) -> str:
    lines = sorted(f"{case.id}\n{case.plain.question.scoring_points}" for case in cases)
    return hashlib.sha256("".join(lines).encode()).hexdigest()
