"""Replies that are neither a move nor an answer."""

import re
from typing import Literal

from inspect_ai.model import ModelOutput

from openrca_inspect.scoring.official import read_official
from openrca_inspect.scoring.scorer import without_commentary

Stall = Literal["empty_reply", "tool_call_as_text", "malformed_tool_call", "commentary_only"]

_CALL_AS_TEXT = re.compile(
    # The markers of Hermes and Qwen, Kimi, DeepSeek, Mistral, Llama, gpt-oss, Claude and Gemma.
    r"<[|｜]?(?:\w{1,20}:)?(?:tool|function)[_▁]calls?|\[TOOL_CALLS\]|<\|python_tag\|>|<function="
    r"|\bto=(?:functions\.|python\b)|<invoke name=|```tool_(?:code|call)"
    r'|"name":\s*+"\w++",\s*+"(?:arguments|parameters)":'
    r'|"(?:arguments|parameters)":\s*+\{\s*+"(?:code|command|path)":'
    r"|^\[?(?:python\(code|bash\(command|list_directory\(path)=",
    re.MULTILINE,
)
_SPANS_READ = 20
# What Inspect writes as Gemini's reply, once three tries have ended in MALFORMED_FUNCTION_CALL.
_APOLOGY = "I seem to have had trouble calling a function and replied with "
_MALFORMED = "openrca_malformed_tool_call"


def malformed_call(model_name: str) -> ModelOutput:
    """The reply of a model whose tool call the provider could not read."""
    output = ModelOutput.from_content(model_name, "")
    output.message.metadata = {_MALFORMED: True}
    return output


def drop_apology(output: ModelOutput) -> None:
    """Those words are not the model's, and they quote its broken call, which is no answer."""
    message = output.message
    if message.tool_calls or _APOLOGY not in message.text:
        return
    message.content = [part for part in message.content_list if part.type != "text"]
    message.metadata = (message.metadata or {}) | {_MALFORMED: True}
    output.completion = ""


def stall_in(output: ModelOutput) -> Stall | None:
    if output.message.tool_calls or output.stop_reason in {"content_filter", "model_length"}:
        return None
    if _MALFORMED in (output.message.metadata or {}):
        return "malformed_tool_call"
    if not without_commentary(output).strip():
        return "commentary_only" if output.message.text.strip() else "empty_reply"
    *before_calls, after_last_call = _CALL_AS_TEXT.split(output.completion)
    if before_calls and not any(read_official(after_last_call, _SPANS_READ)):
        return "tool_call_as_text"
    return None
