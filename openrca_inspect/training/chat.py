"""Between OpenAI's chat format, which trainers use, and Inspect's messages."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from inspect_ai.model import ChatMessageAssistant, ChatMessageTool, ModelOutput, StopReason
from inspect_ai.tool import ToolCall, ToolDef
from pydantic import BaseModel

from openrca_inspect.agents.served.odd_values import mend_call
from openrca_inspect.runtime.errors import OpenRCAError

Json = dict[str, Any]

_STOP_REASONS: dict[str | None, StopReason] = {
    "length": "max_tokens",
    "content_filter": "content_filter",
}


def tool_schema(tool: ToolDef) -> Json:
    parameters = tool.parameters.model_dump(exclude_none=True)
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def read_reply(message: Mapping[str, Any] | BaseModel, finish_reason: str | None) -> ModelOutput:
    """Inspect has a converter too, but it refuses the `openai` that Verifiers needs."""
    given: Any = message.model_dump() if isinstance(message, BaseModel) else message
    with suppress(AttributeError, KeyError, TypeError, ValueError):
        if given["role"] == "assistant":
            written_calls = given.get("tool_calls") or ()
            calls = [_read_call(number, call) for number, call in enumerate(written_calls)]
            reply = ChatMessageAssistant(content=text_in(given), tool_calls=calls)
            return ModelOutput.from_message(reply, _STOP_REASONS.get(finish_reason, "stop"))
    raise OpenRCAError(
        'step takes the model\'s message, as {"role": "assistant", "content": ..., '
        f'"tool_calls": [...]}} or a completion\'s choices[0].message, not {given!r:.200}.'
    )


def text_in(message: Json) -> str:
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content if part["type"] == "text")


def _read_call(number: int, given: object) -> ToolCall:
    """A chat template's parser gives a call no id, and passes on whatever JSON the model wrote."""
    fields = given if isinstance(given, Mapping) else {}
    function = fields.get("function")
    if not isinstance(function, Mapping):
        function = {}
    call_id = str(fields.get("id") or f"call_{number}")
    return tool_call(call_id, function.get("name"), function.get("arguments") or {})


def tool_call(call_id: str, name: object, arguments: object) -> ToolCall:
    """Whatever the model wrote, a call that Inspect either runs or answers with an error."""
    call = ToolCall(call_id, name if isinstance(name, str) else "without a name", {})
    mend_call(call, arguments)
    return call


def text_of(result: ChatMessageTool) -> str:
    return f"Error: {result.error.message}" if result.error else result.text


def figures_of(result: ChatMessageTool) -> list[str]:
    return [part.image for part in result.content_list if part.type == "image"]


def user_message(text: str) -> Json:
    return {"role": "user", "content": text}


def tool_message(call_id: str | None, text: str) -> Json:
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def result_messages(results: list[ChatMessageTool]) -> list[Json]:
    messages = []
    urls = []
    for result in results:
        messages.append(tool_message(result.tool_call_id, text_of(result)))
        urls += figures_of(result)
    # A tool's message cannot hold an image, so figures follow the results as the user's.
    if urls:
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        messages.append({"role": "user", "content": images})
    return messages
