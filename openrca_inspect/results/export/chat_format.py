"""A sample's conversation in OpenAI's chat format.

Inspect's own converter drops the figures in tool results, and writes providers' signatures into
the text, which a model would then be trained to produce.
"""

import json
from itertools import groupby
from typing import Any

from inspect_ai.log import EvalSample
from inspect_ai.model import ChatMessage, ChatMessageAssistant, ChatMessageTool, ContentReasoning
from inspect_ai.tool import ToolCall, ToolDef, ToolInfo

from openrca_inspect.backends.tools import telemetry_tools
from openrca_inspect.scoring.reasoning import split_reasoning
from openrca_inspect.scoring.scorer import is_server_error

Json = dict[str, Any]


def chat_messages(sample: EvalSample) -> list[Json]:
    messages, output = sample.messages, sample.output
    if is_server_error(output):
        messages = [message for message in messages if message.id != output.message.id]
    written: list[Json] = []
    for are_results, group in groupby(messages, lambda message: message.role == "tool"):
        turn = list(group)
        written += map(_message, turn)
        # A tool's message cannot hold an image, so figures follow the results as the user's.
        if are_results and (figures := [image for result in turn for image in _images(result)]):
            written.append({"role": "user", "content": figures})
    return _without_open_calls(written)


def chat_tools(sample: EvalSample) -> list[Json]:
    """The tools that the model was offered, or that a solver without a model called."""
    offered = (event.tools for event in sample.events if event.event == "model" and event.tools)
    called = {message.function for message in sample.messages if message.role == "tool"}
    ours = [tool for tool in map(ToolDef, telemetry_tools()) if tool.name in called]
    return [_tool(tool) for tool in next(offered, None) or ours]


def _tool(tool: ToolDef | ToolInfo) -> Json:
    parameters = tool.parameters.model_dump(exclude_none=True)
    function = {"name": tool.name, "description": tool.description, "parameters": parameters}
    return {"type": "function", "function": function}


def _message(message: ChatMessage) -> Json:
    written: Json = {"role": message.role, "content": message.text}
    if isinstance(message, ChatMessageTool):
        written["tool_call_id"] = message.tool_call_id
        if message.error:
            written["content"] = f"Error: {message.error.message}"
    elif isinstance(message, ChatMessageAssistant):
        inline, written["content"] = split_reasoning(message.text)
        blocks = (part for part in message.content_list if part.type == "reasoning")
        thoughts = [*map(_readable, blocks), inline]
        if reasoning := "\n".join(filter(None, thoughts)):
            written["reasoning_content"] = reasoning
        written["tool_calls"] = list(map(_call, message.tool_calls or ()))
    elif message.role == "user" and (images := _images(message)):
        written["content"] = [{"type": "text", "text": message.text}, *images]
    return written


def _readable(block: ContentReasoning) -> str | None:
    """Where `reasoning` is a signature or encrypted, as Claude's is, the words are in `summary`."""
    return block.summary if block.redacted else block.reasoning or block.summary


def _call(call: ToolCall) -> Json:
    function = {"name": call.function, "arguments": json.dumps(call.arguments, ensure_ascii=False)}
    return {"id": call.id, "type": "function", "function": function}


def _images(message: ChatMessage) -> list[Json]:
    """With --no-log-images, a log holds only a note in an image's place."""
    images = (part.image for part in message.content_list if part.type == "image")
    urls = (image for image in images if image.startswith("data:"))
    return [{"type": "image_url", "image_url": {"url": url}} for url in urls]


def _without_open_calls(messages: list[Json]) -> list[Json]:
    """A limit can end a sample between a call and its result, which the format does not allow."""
    answered = {message["tool_call_id"] for message in messages if message["role"] == "tool"}
    kept = []
    for message in messages:
        made = message.pop("tool_calls", [])
        if calls := [call for call in made if call["id"] in answered]:
            message["tool_calls"] = calls
        if calls or message["content"] or not made:
            kept.append(message)
    return kept
