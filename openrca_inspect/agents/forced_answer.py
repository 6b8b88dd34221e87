"""The one request for the answer, when the turns, a limit or the context allow no more work."""

from collections.abc import Sequence

from inspect_ai.log import transcript
from inspect_ai.model import ChatMessage, ChatMessageUser, ModelOutput
from inspect_ai.tool import Tool, ToolInfo
from inspect_ai.util import suspend_turn_limit

from openrca_inspect.agents.allowance import Allowance
from openrca_inspect.agents.conversation import shorten
from openrca_inspect.agents.prompting import read_prompt
from openrca_inspect.agents.served.histories import estimated_tokens
from openrca_inspect.agents.served.model import ServedModel, overflowed
from openrca_inspect.sample_store import FORCED_BECAUSE, ForcedBy, OpenRCA

# Of a history that was too long. The first also leaves room for the answer itself.
_SHARES_TRIED = (0.75, 0.5, 0.25, 0.0)
_PROMPTS = {"turns": "out_of_turns", "empty_replies": "empty_replies"}


def note_forced_answer(sample: OpenRCA, cause: ForcedBy) -> None:
    if not sample.forced_answer:
        sample.forced_answer = True
        sample.forced_by = cause
        transcript().info(
            f"{FORCED_BECAUSE[cause]}, so the model is asked for its answer.", source="openrca"
        )


def request_for_answer(cause: ForcedBy) -> ChatMessageUser:
    return ChatMessageUser(content=read_prompt(_PROMPTS.get(cause, "out_of_room")))


async def ask_for_answer(
    model: ServedModel,
    messages: Sequence[ChatMessage],
    tools: Sequence[Tool | ToolInfo],
    allowance: Allowance,
    is_too_long: bool = False,
) -> ModelOutput:
    """The reply to `messages`, which end with the request. What is sent is cut to fit."""
    size = allowance.affordable_size(estimated_tokens(messages))
    shares = _SHARES_TRIED if is_too_long else (1.0, *_SHARES_TRIED)
    sent = cut_to(messages, int(shares[0] * size))
    output = await _send(model, sent, messages, tools)
    for share in shares[1:]:
        if not overflowed(output):
            break
        shorter = cut_to(messages, int(share * size))
        if estimated_tokens(shorter) < estimated_tokens(sent):
            sent = shorter
            # The model never saw the request that was refused.
            with suspend_turn_limit():
                output = await _send(model, sent, messages, tools)
    return output


async def _send(
    model: ServedModel,
    sent: list[ChatMessage],
    whole: Sequence[ChatMessage],
    tools: Sequence[Tool | ToolInfo],
) -> ModelOutput:
    before = estimated_tokens(whole)
    after = estimated_tokens(sent)
    if after < before:
        note = f"To fit, the history is cut from about {before:,} tokens to about {after:,}."
        transcript().info(note, source="openrca")
    return await model.reply_in_words(sent, tools)


def cut_to(messages: Sequence[ChatMessage], tokens: int) -> list[ChatMessage]:
    """Shorten tool results, and then drop turns, oldest first. The opening and last turn stay."""
    kept = list(messages)
    excess = estimated_tokens(kept) - tokens
    for at, message in enumerate(messages):
        if excess > 0 and message.role == "tool":
            kept[at] = message.model_copy(update={"content": shorten(message.text)})
            excess -= estimated_tokens([message]) - estimated_tokens([kept[at]])

    turn_starts = [at for at, message in enumerate(kept) if message.role == "assistant"]
    if not turn_starts:
        return kept
    first = resume_at = turn_starts[0]
    for next_start in turn_starts[1:]:
        if excess > 0:
            excess -= estimated_tokens(kept[resume_at:next_start])
            resume_at = next_start
    return kept[:first] + kept[resume_at:]
