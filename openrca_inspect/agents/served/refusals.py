"""Reading a server's refusal of a request. Inspect knows only some providers' wordings."""

import re
from typing import NamedTuple

from openrca_inspect.attempts import Reach, reaching
from openrca_inspect.runtime.errors import OpenRCAError

# Some servers go on to quote the request, in which a model may have written anything.
_READ_CHARACTERS = 600
_BAD_REQUEST = {400, 413, 422}
_CLIENT_ERRORS = range(400, 500)
_TOO_LONG = re.compile(
    r"maximum context length"  # vLLM, OpenRouter, Mistral, DeepSeek
    r"|(?:longer|larger|greater|more) than (?:the )?(?:model.s |max(?:imum)? )?"
    r"(?:context|model length)"  # vLLM, SGLang, llama.cpp, LM Studio
    r"|exceed(?:s|ed)? (?:the |your )?(?:model.s |available |max(?:imum)? |allowed )*"
    r"(?:context|length \(\d+ tokens|model length|max_model_len)"  # llama.cpp, SGLang, Ollama
    r"|context.(?:length|window|size).(?:has been |is )?exceeded|exceed_context_size"
    r"|context length is only|max_tokens must be at least 1, got -"  # vLLM
    r"|(?:prompt|input) (?:is )?too long|reduce the length of the messages"
    r"|exceeds the maximum number of tokens|but model only supports up to"  # Gemini
    r"|`max_new_tokens` must be <=|`inputs` must have less than",  # TGI
    re.IGNORECASE,
)
_WINDOW = re.compile(r"context length (?:is|of) (?:only )?(\d+)")
_RESERVED = re.compile(
    r"too large: (\d+)|(\d+) (?:output tokens|(?:tokens )?(?:in|for) the (?:completion|output))"
)


class Refusal(NamedTuple):
    status: int
    said: str
    code: str = ""

    @property
    def opening(self) -> str:
        return self.said[:_READ_CHARACTERS]

    @property
    def is_of_the_request(self) -> bool:
        return self.status in _BAD_REQUEST

    @property
    def is_of_a_malformed_call(self) -> bool:
        """Groq checks a model's tool call itself, and reports a bad one as the request's fault."""
        return self.code in {"tool_use_failed", "output_parse_failed"}


def refusal_in(error: Exception) -> Refusal | None:
    """What the server said, if it answered with a status from 400 to 499."""
    # Inspect wraps some of the client's errors, and its own text quotes the whole request.
    for source in (error.__cause__, error):
        status, body = _status_and_body(source)
        if str(status).isdecimal() and int(str(status)) in _CLIENT_ERRORS:
            said = body or getattr(source, "provider_message", None) or status
            return Refusal(int(str(status)), str(said), _error_code(body))
    return None


def _status_and_body(error: BaseException | None) -> tuple[object, object]:
    status = getattr(error, "status_code", None)
    body = getattr(error, "body", None)
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        # Bedrock's error, and OpenRouter's inside an HTTP 200.
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode", response.get("code"))
        return status, response
    if status is None and isinstance(body, dict):
        # An error inside a stream.
        return body.get("status_code", body.get("code")), body
    if status is None:
        # Google's client.
        return getattr(error, "code", None), getattr(error, "message", None)
    return status, body


def _error_code(body: object) -> str:
    error = body.get("error", body) if isinstance(body, dict) else None
    return str(error.get("code")) if isinstance(error, dict) else ""


def is_overflow(refusal: str) -> bool:
    """Whether the conversation was too long.

    Raises:
        OpenRCAError: If no conversation could fit, since the reply is allowed the whole window.
    """
    said = refusal[:_READ_CHARACTERS]
    window = _WINDOW.search(said)
    reserved = _RESERVED.search(said)
    if window and reserved and int(reserved[1] or reserved[2]) >= int(window[1]):
        no_room = OpenRCAError(
            f"--max-tokens leaves no room for a prompt in the server's context of {window[1]} "
            f"tokens. Lower it, or serve a larger context. The server said: {said}"
        )
        raise reaching(Reach.RUN, no_room)
    return bool(_TOO_LONG.search(said))
