"""The Inspect scorer. It needs no sandbox, so `inspect score` can run it on a log."""

from typing import cast

from inspect_ai.event import SampleLimitEvent
from inspect_ai.log import transcript
from inspect_ai.model import ContentText, ModelOutput
from inspect_ai.scorer import (
    Metric,
    Score,
    Scorer,
    Target,
    accuracy,
    frequency,
    grouped,
    mean,
    scorer,
    stderr,
)
from inspect_ai.solver import TaskState

from openrca_inspect.cases.criteria import parse_criteria
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.sample_store import FORCED_BECAUSE, OpenRCA
from openrca_inspect.scoring.explain import explain, label_columns, summarise
from openrca_inspect.scoring.grading import BENCHMARK_TIMEZONE, outcome
from openrca_inspect.scoring.reasoning import split_reasoning
from openrca_inspect.scoring.rewards import parse_reward, reward_for
from openrca_inspect.scoring.verdict import Verdict, judge

_STOP_CAUSES = {"model_length": "context_overflow", "content_filter": "refusal"}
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
        verdict = _judge(state, target)
        why = _why(verdict, state)
        return Score(
            value=verdict.values,
            answer=summarise(verdict.reading),
            explanation=explain(why, verdict.official, verdict.tolerant, _remarks(state)),
            reason=_INSPECT_REASONS.get(why),
            metadata={
                "outcome": why,
                "passed": list(verdict.official.passed),
                "failed": list(verdict.official.failed),
                # With these a report needs only the log's summaries, and no transcript.
                **verdict.details,
                "readings": verdict.readings,
                "forced_answer": sample.forced_answer,
                "forced_by": sample.forced_by if sample.forced_answer else None,
                "model_events": sample.model_events,
                "kernel_events": sample.kernel_events,
            },
        )

    return score


@scorer(metrics=[mean()])
def openrca_reward(reward: str = "official") -> Scorer:
    """The `official` or `strict` score alone, for a trainer that takes any other value for 0."""
    reward = parse_reward(reward)
    every_score = openrca_score()

    async def score(state: TaskState, target: Target) -> Score:
        scored = await every_score(state, target)
        assert scored
        official_score = cast(float, scored.as_dict()["score"])
        return scored.model_copy(update={"value": reward_for(official_score, reward)})

    return score


@scorer(metrics={"outcome": [frequency()]})
def openrca_case() -> Scorer:
    """Label a sample with its `system`, `difficulty`, `outcome` and labels. It grades nothing.

    `inspect view` makes columns of scores' values only, and not of metadata.
    """

    async def score(state: TaskState, target: Target) -> Score:
        # The target's sentences are cut off before they reach the label.
        labels = label_columns(parse_criteria(target.text))
        labels |= {key: state.metadata[key] for key in ("system", "difficulty")}
        # `inspect score --action overwrite` can run this one alone.
        graded = (state.scores or {}).get("openrca_score")
        why = graded and (graded.metadata or {}).get("outcome")
        # A sample's header shows them in this order, as far as it has room.
        return Score(value={"outcome": why or _why(_judge(state, target), state), **labels})

    return score


def final_answer(output: ModelOutput) -> str:
    """The text that is scored. Reasoning and commentary are no part of it."""
    if is_server_error(output):
        return ""
    return split_reasoning(without_commentary(output))[1]


def without_commentary(output: ModelOutput) -> str:
    """The completion, less what OpenAI's Responses API marks as said along the way."""
    # A solver may have set a completion of its own.
    if not output.choices or output.completion != output.message.text:
        return output.completion
    texts = [part for part in output.message.content_list if part.type == "text"]
    return "\n".join(part.text for part in texts if not _is_commentary(part))


def _is_commentary(part: ContentText) -> bool:
    return isinstance(part.internal, dict) and part.internal.get("message_phase") == "commentary"


def is_server_error(output: ModelOutput) -> bool:
    """Whether the message is a refused request's error, which Inspect puts in a reply's place."""
    # Where a filter stops a reply that the model has begun, tokens were used.
    is_filtered = _stop_reason(output) == "content_filter" and output.usage is None
    return is_filtered or _stop_reason(output) == "model_length"


def _stop_reason(output: ModelOutput) -> str:
    return output.stop_reason if output.choices else "stop"


def _judge(state: TaskState, target: Target) -> Verdict:
    timezone = state.metadata.get("timezone", BENCHMARK_TIMEZONE)
    return judge(final_answer(state.output), target.text, timezone)


def _why(verdict: Verdict, state: TaskState) -> str:
    why = outcome(verdict.official, verdict.tolerant)
    is_whole = sum(map(bool, verdict.official.predictions)) >= verdict.official.failures
    if why != "correct" and not is_whole and _stop_reason(state.output) == "max_tokens":
        return "cut_off"
    if why != "no_answer":
        return why
    if cause := _STOP_CAUSES.get(_stop_reason(state.output)):
        return cause
    sample = state.store_as(OpenRCA)
    if sample.forced_by == "context":
        return "context_overflow"
    return "limit" if _hit_a_limit(sample) else why


def _remarks(state: TaskState) -> list[str]:
    sample, output = state.store_as(OpenRCA), state.output
    parts = output.message.content_list if output.choices else []
    reasoned = (
        any(part.type == "reasoning" for part in parts) or split_reasoning(output.completion)[0]
    )
    ran_out = FORCED_BECAUSE[sample.forced_by]
    remarks = {
        f"{ran_out}, and it was asked for its answer.": sample.forced_answer,
        "No answer was given: the last reply holds only reasoning, which is never scored.": (
            reasoned and not final_answer(output).strip()
        ),
        "The last reply stops at the length limit.": _stop_reason(output) == "max_tokens",
        "Some of its tool calls arrived as text, and were not run.": (
            "tool_call_as_text" in sample.model_events
        ),
        "The server seems to have cut the prompt.": "prompt_truncated" in sample.model_events,
        "The prompt and the question alone did not fit.": "prompt_overflow" in sample.model_events,
    }
    return [remark for remark, holds in remarks.items() if holds]


def _hit_a_limit(sample: OpenRCA) -> bool:
    events = transcript().events
    return sample.forced_answer or any(isinstance(event, SampleLimitEvent) for event in events)
