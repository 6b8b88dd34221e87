"""The Inspect scorer. It needs no sandbox, so `inspect score` can run it on a log."""

from inspect_ai.event import SampleLimitEvent
from inspect_ai.log import transcript
from inspect_ai.scorer import Metric, Score, Scorer, Target, accuracy, grouped, mean, scorer, stderr
from inspect_ai.solver import TaskState

from openrca_inspect.errors import OpenRCAError
from openrca_inspect.sample_store import OpenRCA
from openrca_inspect.scoring.explain import explain, summarise
from openrca_inspect.scoring.grading import BENCHMARK_TIMEZONE, grade, outcome

_STOP_CAUSES = {
    "model_length": "context_overflow",
    "content_filter": "refusal",
    "max_tokens": "limit",
}
# Inspect's own names for scores that are low for a reason other than a wrong answer.
_INSPECT_REASONS = {
    "format": "invalid_response_format",
    "no_answer": "no_response",
    "refusal": "refusal",
}


def _accuracy_by(key: str) -> Metric:
    return grouped(accuracy(), key, all=False, name_template="{group_name}")


@scorer(
    metrics={
        # Cases of one window share their failures, so they are not independent draws.
        "strict": [
            accuracy(),
            stderr(cluster="window"),
            _accuracy_by("difficulty"),
            _accuracy_by("system"),
        ],
        "score": [mean(), stderr(cluster="window")],
        "tolerant_strict": [accuracy(), stderr(cluster="window")],
        "tolerant_score": [mean(), stderr(cluster="window")],
    }
)
def openrca_score() -> Scorer:
    """Score the final message as OpenRCA's authors do, and tolerantly beside that.

    The value holds `score` (0 to 1), `strict` (1 where `score` is 1), `tolerant_score` and
    `tolerant_strict`. The metadata's `outcome` says why points were lost.
    """

    async def score(state: TaskState, target: Target) -> Score:
        sample = state.store_as(OpenRCA)
        if sample.setup_pending:
            raise OpenRCAError(
                "A limit ended this sample before its sandbox was ready, so the model never saw "
                "the question. Raise the limit and retry."
            )
        # After an overflow, the completion is the provider's error and not the model's text.
        stop_reason = state.output.stop_reason if state.output.choices else "stop"
        answer = "" if stop_reason == "model_length" else state.output.completion
        timezone = state.metadata.get("timezone", BENCHMARK_TIMEZONE)
        official = grade(answer, target.text)
        tolerant = grade(answer, target.text, tolerant=True, timezone=timezone)

        why: str = outcome(official, tolerant)
        if why == "no_answer":
            why = _STOP_CAUSES.get(stop_reason) or ("limit" if _hit_a_limit(sample) else why)
        return Score(
            value={
                "strict": float(official.score == 1),
                "score": official.score,
                "tolerant_strict": float(tolerant.score == 1),
                "tolerant_score": tolerant.score,
            },
            answer=summarise(tolerant if tolerant.score > official.score else official)
            or summarise(tolerant),
            explanation=explain(why, official, tolerant),
            reason=_INSPECT_REASONS.get(why),
            metadata={
                "outcome": why,
                "passed": list(official.passed),
                "failed": list(official.failed),
                "forced_answer": sample.forced_answer,
                "kernel_events": sample.kernel_events,
            },
        )

    return score


def _hit_a_limit(sample: OpenRCA) -> bool:
    events = transcript().events
    return sample.forced_answer or any(isinstance(each, SampleLimitEvent) for each in events)
