"""An OpenAI-compatible server on loopback that follows a script."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

OVERFLOW = object()
"""The step that refuses a request as too long for the context window."""


class ModelServer(ThreadingHTTPServer):
    """`script(request)` returns text, `None`, a tool's name with its arguments, or OVERFLOW."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script = None
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


def question_of(request):
    return next(each["content"] for each in request["messages"] if each["role"] == "user")


def results_of(request):
    return [each["content"] for each in request["messages"] if each["role"] == "tool"]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        step = self.server.script(request)
        if step is OVERFLOW:
            error = {"code": "context_length_exceeded", "message": "The input is too long."}
            self._send(400, {"error": error | {"type": "invalid_request_error"}})
            return
        if step is None or isinstance(step, str):
            message, finish = {"content": step}, "stop"
        else:
            function = {"name": step[0], "arguments": json.dumps(step[1])}
            call = {"id": f"call_{len(request['messages'])}", "type": "function"}
            message, finish = {"tool_calls": [call | {"function": function}]}, "tool_calls"
        choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", **message}}
        reply = {
            "id": "scripted",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [choice],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }
        self._send(200, reply)

    def _send(self, status, reply):
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
