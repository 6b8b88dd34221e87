"""What a model can write, but no request, log or tokenizer can hold."""

import json
import traceback

from inspect_ai.model import ModelOutput
from inspect_ai.tool import ToolCall

# Inspect's own limit, which it checks too late for arguments that it did not parse itself.
_MAX_DEPTH = 100


def remove_odd_values(output: ModelOutput) -> None:
    """Lone surrogates become question marks, and arguments that are not JSON the call's error."""
    message = output.message
    if isinstance(message.content, str):
        message.content = _encodable(message.content)
    else:
        for part in message.content:
            if part.type == "text":
                part.text = _encodable(part.text)
            elif part.type == "reasoning":
                part.reasoning = _encodable(part.reasoning)
    output.completion = _encodable(output.completion)
    for call in message.tool_calls or ():
        mend_call(call, call.arguments)


def mend_call(call: ToolCall, arguments: object) -> None:
    """Give the call these arguments, which may be JSON text, or an error that says why not."""
    call.id = _encodable(call.id)
    call.function = _encodable(call.function)
    call.parse_error = call.parse_error and _encodable(call.parse_error)
    try:
        parsed = json.loads(arguments) if isinstance(arguments, str) else arguments
        if not isinstance(parsed, dict):
            raise ValueError("They must be one JSON object")
        text = json.dumps(parsed, ensure_ascii=False, allow_nan=False)
        plain = json.loads(_encodable(text))
        if _is_deeper_than(_MAX_DEPTH, plain):
            raise ValueError(f"They are nested over {_MAX_DEPTH} deep")
        call.arguments = plain
    except (TypeError, ValueError, RecursionError) as error:
        call.arguments = {}
        call.parse_error = _encodable(f"The call's arguments cannot be read. {error}.")


def is_from_parsing_a_call(error: Exception) -> bool:
    """Inspect lets some errors through, as for a number of 5,000 digits or the date 2021-13-45."""
    frames = traceback.extract_tb(error.__traceback__)
    return any(frame.name == "parse_tool_call" for frame in frames)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _is_deeper_than(depth: int, value: object) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_is_deeper_than(depth - 1, item) for item in items)
