"""A conversation in the forms that servers accept, and its size. The record is never changed."""

import json
from collections.abc import Sequence
from itertools import groupby, pairwise

from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageUser,
    Content,
    ContentText,
    ModelOutput,
)
from inspect_ai.tool import ToolCall

_BYTES_PER_TOKEN = 4
_IMAGE_TOKENS = 1_600
_NO_TEXT = "(no text)"


def sendable(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """With no empty reply, and no figure between two tool results."""
    sent: list[ChatMessage] = []
    for role, group in groupby(map(_never_empty, messages), lambda message: message.role):
        alike = list(group)
        sent += _with_figures_last(alike) if role == "tool" else alike
    return sent


def _never_empty(message: ChatMessage) -> ChatMessage:
    if message.role == "assistant" and not message.text.strip() and not message.tool_calls:
        return message.model_copy(update={"content": _NO_TEXT})
    return message


def _with_figures_last(results: list[ChatMessage]) -> list[ChatMessage]:
    """For OpenAI, Inspect sends a result's figures as a user's turn, before the next result."""
    if not any(_figures(first) and not _figures(second) for first, second in pairwise(results)):
        return results
    figures = [figure for result in results for figure in _figures(result)]
    caption = ContentText(text="The figures of those calls, in order:")
    return [
        *(result.model_copy(update={"content": result.text}) for result in results),
        ChatMessageUser(id=f"{results[0].id}-figures", content=[caption, *figures]),
    ]


def _figures(message: ChatMessage) -> list[Content]:
    return [part for part in message.content_list if part.type == "image"]


def without_tools(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    """Calls and their results retold in the user's turns, where a model will not copy the form."""
    retold: list[ChatMessage] = []
    calls: dict[str | None, ToolCall] = {}
    for message in messages:
        if message.role == "assistant":
            calls |= {call.id: call for call in message.tool_calls or []}
            retold.append(ChatMessageAssistant(content=message.text.strip() or _NO_TEXT))
            continue
        parts = message.content_list
        if message.role == "tool":
            call = calls[message.tool_call_id]
            given = "\n".join(f"{name}: {value}" for name, value in call.arguments.items())
            result = message.error.message if message.error else message.text
            text = f"You used `{call.function}` with\n{given}\n\nIt returned:\n{result}\n"
            parts = [ContentText(text=text), *_figures(message)]
        if retold and retold[-1].role == "user":
            parts = retold.pop().content_list + parts
        elif message.role != "tool":
            retold.append(message)
            continue
        retold.append(ChatMessageUser(content=parts))
    return retold


def estimated_tokens(messages: Sequence[ChatMessage]) -> int:
    """Without reasoning, which many servers leave out of a history."""
    size = figures = 0
    for message in messages:
        calls = message.tool_calls or [] if message.role == "assistant" else []
        size += len(message.text.encode(errors="replace"))
        size += sum(len(json.dumps(call.arguments)) for call in calls)
        figures += len(_figures(message))
    return size // _BYTES_PER_TOKEN + figures * _IMAGE_TOKENS


def reported_tokens(output: ModelOutput) -> int:
    """The size of the input by the server's count, or 0."""
    usage = output.usage
    if usage is None:
        return 0
    cached = (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
    return output.input_context_tokens or usage.input_tokens + cached


class TruncationWatch:
    """Notices a server whose count of the input stops growing while the conversation grows."""

    _SURE_TOKENS = 1_000
    # Padded tables take far fewer tokens than we estimate, but not this few.
    _LEAST_SHARE = 0.05

    def __init__(self) -> None:
        self._peak = 0
        self._size_at_peak = 0
        self._previous_size = 0

    def is_cut(self, sent: Sequence[ChatMessage], output: ModelOutput) -> bool:
        reported = reported_tokens(output)
        size = estimated_tokens(sent)
        we_shortened = size < self._previous_size
        self._previous_size = size
        growth = size - self._size_at_peak
        count_has_grown = reported > self._peak + growth * self._LEAST_SHARE
        if we_shortened or not self._peak or count_has_grown:
            self._peak = reported
            self._size_at_peak = size
            return False
        parts = (part for message in sent for part in message.content_list)
        reasoning = sum(len(part.reasoning) for part in parts if part.type == "reasoning")
        return bool(reported) and growth > self._SURE_TOKENS + reasoning // _BYTES_PER_TOKEN
