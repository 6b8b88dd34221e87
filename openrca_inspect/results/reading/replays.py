"""Model calls that Inspect's `--cache` answered. A sample's own usage leaves them out."""

from dataclasses import dataclass, field

from inspect_ai.event import ModelEvent
from inspect_ai.log import EvalLog, EvalSampleSummary, read_eval_log_sample
from inspect_ai.model import ModelUsage

from openrca_inspect.results.reading.log_files import reading


@dataclass(frozen=True)
class Replay:
    calls: int = 0
    """How many of the sample's model calls were replayed."""
    is_copy: bool = False
    """Whether the last one was, so that the answer is that of an earlier sample."""
    reply_id: str | None = None
    """That of the last reply, which a copy shares with its original. It is not always read."""
    usage: dict[str, ModelUsage] = field(default_factory=dict)
    """By model, what the sample would have used if no call had been replayed."""
    seconds: float = 0
    """How long the replayed calls took when they were first made."""


def read_replay(header: EvalLog, sample: EvalSampleSummary) -> Replay:
    """Only the transcript tells, so it is opened if the cache may have been used."""
    usage = dict(sample.model_usage)
    if not _may_have_replayed(header, sample):
        return Replay(usage=usage)
    with reading(header.location):
        whole = read_eval_log_sample(
            header.location, sample.id, sample.epoch, exclude_fields={"store", "attachments"}
        )
    calls = [event for event in whole.events if isinstance(event, ModelEvent)]
    replayed = [call for call in calls if call.cache == "read"]
    for call in replayed:
        if call.output.usage:
            earlier = usage.get(call.model)
            usage[call.model] = earlier + call.output.usage if earlier else call.output.usage
    seconds = sum(call.output.time or 0 for call in replayed)
    if not calls or not calls[-1].output.choices:
        return Replay(len(replayed), usage=usage, seconds=seconds)
    last = calls[-1]
    return Replay(len(replayed), last.cache == "read", last.output.message.id, usage, seconds)


def _may_have_replayed(header: EvalLog, sample: EvalSampleSummary) -> bool:
    configs = [header.eval.model_generate_config, header.plan.config]
    for role in (header.eval.model_roles or {}).values():
        configs += [model.config for model in (role if isinstance(role, list) else [role])]
    # A solver can also ask for the cache itself. A replayed call is a turn without usage.
    has_free_turns = bool(sample.turn_count) and not sample.model_usage
    return has_free_turns or any(config.cache for config in configs)
