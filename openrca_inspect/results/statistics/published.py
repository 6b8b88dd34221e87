"""The authors' results, and which runs may stand beside them."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from openrca_inspect.benchmark.cases import Case
from openrca_inspect.results.plurals_and_lists import listed
from openrca_inspect.results.reading.runs import Run

BENCHMARK_CASES = 335
_BENCHMARK_LABELS_SHA256 = "1fa1e7d076e729862acba2c455250a2907f0f7fe64c87baaef44d3e913ba0be4"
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
    """Whether the run has all of the benchmark's cases, with their own labels and real data."""
    return run.setup.data == "openrca" and labels_digest(run.cases) == _BENCHMARK_LABELS_SHA256


def labels_digest(cases: Iterable[Case]) -> str:
    lines = sorted(f"{case.id}\n{case.plain.question.scoring_points}" for case in cases)
    return hashlib.sha256("".join(lines).encode()).hexdigest()
