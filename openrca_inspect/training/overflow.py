"""A trainer's history that has outgrown the context, cut as an evaluated sample's is."""

from collections.abc import Iterator

from inspect_ai.model import ChatMessage, ChatMessageTool, ChatMessageUser
from pydantic import BaseModel

from openrca_inspect.agents.served.histories import estimated_tokens
from openrca_inspect.agents.shortening import SHARES_TRIED, cut_to_each
from openrca_inspect.training import chat
from openrca_inspect.training.chat import Json


def shorter_histories(messages: list[Json]) -> Iterator[list[Json]]:
    """What to send in place of these messages, each shorter than the one before."""
    record = [_for_measuring(str(position), message) for position, message in enumerate(messages)]
    size = estimated_tokens(record)
    for history in cut_to_each(record, [int(share * size) for share in SHARES_TRIED]):
        kept = []
        for message in history:
            original = messages[int(str(message.id))]
            is_result = message.role == "tool"
            kept.append(original | {"content": message.text} if is_result else original)
        yield kept


def _for_measuring(message_id: str, message: Json | BaseModel) -> ChatMessage:
    # A trainer may append a completion's message as its client gave it.
    if isinstance(message, BaseModel) or message["role"] == "assistant":
        return chat.read_reply(message, None).message.model_copy(update={"id": message_id})
    if message["role"] == "tool":
        return ChatMessageTool(id=message_id, content=chat.text_in(message))
    return ChatMessageUser(id=message_id, content=chat.text_in(message))
