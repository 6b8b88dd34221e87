"""A server on loopback that follows a script, in OpenAI's, Anthropic's and Bedrock's protocols.

It refuses the histories that those services' documents say they refuse.
"""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from inspect_ai.model import get_model


@dataclass
class Said:
    text: str | None = None
    reasoning: str = ""
    calls: tuple = ()
    cut_off: bool = False
    input_tokens: int = 0


@dataclass
class Raw:
    status: int
    body: dict


def refusal(message, **fields):
    error = {"type": "invalid_request_error", "message": message} | fields
    return Raw(400, {"error": error, "message": message})


OVERFLOW = refusal("The input is too long.", code="context_length_exceeded")
NO_CHOICES = Raw(200, {"id": "none", "object": "chat.completion", "model": "m", "choices": []})


class ModelServer(ThreadingHTTPServer):
    """`script(request)` returns text, `None`, a tool's name with its arguments, `Said` or `Raw`."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = None
        self.requests = []
        self.invalid = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


def served():
    """A client of the `model_server` fixture. A remembered one would call an earlier test's."""
    return get_model("openai-api/openai/scripted", strict_tools=False, memoize=False)


def question_of(request):
    content = next(turn["content"] for turn in request["messages"] if turn["role"] == "user")
    return content if isinstance(content, str) else content[0]["text"]


def results_of(request):
    return [turn["content"] for turn in request["messages"] if turn["role"] == "tool"]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        if problem := _problem_with(request):
            self.server.invalid.append(problem)
        step = refusal(problem) if problem else self.server.script(request)
        if isinstance(step, tuple):
            step = Said(calls=[step])
        elif not isinstance(step, Said | Raw):
            step = Said(step)
        if isinstance(step, Said):
            write = {"completions": _openai, "messages": _anthropic, "converse": _bedrock}
            ids = (f"call_{len(request['messages'])}_{n}" for n in range(len(step.calls)))
            calls = dict(zip(ids, step.calls, strict=True))
            tokens = step.input_tokens or len(json.dumps(request)) // 4
            endpoint = self.path.partition("?")[0].rpartition("/")[2]
            step = Raw(200, write[endpoint](request, step, calls, tokens))
        body = json.dumps(step.body).encode()
        self.send_response(step.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        if step.status == 400:
            self.send_header("x-amzn-ErrorType", "ValidationException")
        self.end_headers()
        self.wfile.write(body)


def _problem_with(request):
    unanswered = 0
    for turn in request.get("messages", ()):
        if unanswered and turn["role"] != "tool":
            return "A message with tool_calls must be followed by a tool message for each."
        unanswered += len(turn.get("tool_calls") or []) - (turn["role"] == "tool")
        blocks = turn.get("content") or []
        blocks = [{"text": blocks}] if isinstance(blocks, str) else blocks
        is_empty = not any(block.get("text", "!").strip() for block in blocks)
        if is_empty and not turn.get("tool_calls") and turn["role"] != "tool":
            return "A message must not be empty."
        if any("toolUse" in block for block in blocks) and "toolConfig" not in request:
            return "toolConfig must be defined when the history holds toolUse."
        if any(block.get("type") == "tool_use" for block in blocks) and not request.get("tools"):
            return "tools must be defined when the history holds tool_use."
    return None


def _openai(request, said, calls, tokens):
    message = {"role": "assistant", "content": said.text}
    if said.reasoning:
        message["reasoning_content"] = said.reasoning
    if calls:
        message["tool_calls"] = [
            {"id": id_, "type": "function", "function": {"name": name, "arguments": json.dumps(of)}}
            for id_, (name, of) in calls.items()
        ]
    finish = "length" if said.cut_off else "tool_calls" if calls else "stop"
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request["model"],
        "choices": [{"index": 0, "finish_reason": finish, "message": message}],
        "usage": {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10},
    }


def _stop_reason(said):
    return "max_tokens" if said.cut_off else "tool_use" if said.calls else "end_turn"


def _anthropic(request, said, calls, tokens):
    thinking = {"type": "thinking", "thinking": said.reasoning, "signature": "signed"}
    content = [thinking] if said.reasoning else []
    content += [{"type": "text", "text": said.text}] if said.text else []
    content += [
        {"type": "tool_use", "id": id_, "name": name, "input": of}
        for id_, (name, of) in calls.items()
    ]
    return {
        "id": "scripted",
        "type": "message",
        "role": "assistant",
        "model": request["model"],
        "content": content,
        "stop_reason": _stop_reason(said),
        "usage": {"input_tokens": tokens, "output_tokens": 10},
    }


def _bedrock(request, said, calls, tokens):
    thinking = {"reasoningText": {"text": said.reasoning, "signature": "signed"}}
    content = [{"reasoningContent": thinking}] if said.reasoning else []
    content += [{"text": said.text}] if said.text else []
    content += [
        {"toolUse": {"toolUseId": id_, "name": name, "input": of}}
        for id_, (name, of) in calls.items()
    ]
    return {
        "output": {"message": {"role": "assistant", "content": content}},
        "stopReason": _stop_reason(said),
        "usage": {"inputTokens": tokens, "outputTokens": 10, "totalTokens": tokens + 10},
        "metrics": {"latencyMs": 1},
    }
