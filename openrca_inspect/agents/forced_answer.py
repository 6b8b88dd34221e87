"""The request for the answer, when the turns, a limit or the context allow no more work."""

from collections.abc import Sequence

from inspect_ai.log import transcript
from inspect_ai.model import ChatMessage, ChatMessageUser, ModelOutput
from inspect_ai.tool import Tool, ToolInfo

from openrca_inspect.agents.allowance import Allowance
from openrca_inspect.agents.prompting import read_prompt
from openrca_inspect.agents.served.histories import estimated_tokens
from openrca_inspect.agents.served.model import ServedModel
from openrca_inspect.agents.shortening import (
    SHARES_TRIED,
    Histories,
    ask_until_it_fits,
    cut_to,
    cut_to_each,
)
from openrca_inspect.sample_store import FORCED_BECAUSE, ForcedBy, OpenRCA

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
    shares = SHARES_TRIED if is_too_long else (1.0, *SHARES_TRIED)
    sizes = [int(share * size) for share in shares]

    def cut_for_retry(history: Sequence[ChatMessage]) -> list[ChatMessage]:
        shorter = cut_to(history, allowance.affordable_size(estimated_tokens(history)))
        _note_any_cut(history, shorter)
        return shorter

    async def ask(history: list[ChatMessage]) -> ModelOutput:
        return await model.reply_in_words(history, tools, cut_for_retry)

    return await ask_until_it_fits(ask, _noting_cuts(messages, sizes))


async def _noting_cuts(messages: Sequence[ChatMessage], sizes: list[int]) -> Histories:
    for history in cut_to_each(messages, sizes):
        _note_any_cut(messages, history)
        yield history


def _note_any_cut(whole: Sequence[ChatMessage], sent: Sequence[ChatMessage]) -> None:
    before = estimated_tokens(whole)
    after = estimated_tokens(sent)
    if after < before:
        note = f"To fit, the history is cut from about {before:,} tokens to about {after:,}."
        transcript().info(note, source="openrca")
