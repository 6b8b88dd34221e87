"""Each coding agent's program, set up so that it cannot look the labels up on the web."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

from inspect_ai.agent import Agent
from inspect_ai.model import GenerateFilter, ModelName, get_model

from openrca_inspect.runtime.errors import OpenRCAError

# The kernel makes it, and it is the only place besides /var/tmp that can be written.
_WORK_DIR = "/tmp/work"


class Program(NamedTuple):
    command: str
    build: Callable[[GenerateFilter, float], Agent]
    """From what answers its model requests, and the seconds that it waits for a command."""


def require_inspect_swe() -> None:
    if not find_spec("inspect_swe"):
        raise OpenRCAError(
            "coding_agent needs inspect-swe. Run: pip install 'openrca-inspect[coding-agents]'"
        )


def _claude_code(answer: GenerateFilter, seconds: float) -> Agent:
    from inspect_swe import claude_code

    milliseconds = str(round(seconds * 1000))
    return claude_code(
        version="sandbox",
        cwd=_WORK_DIR,
        filter=answer,
        disallowed_tools=["WebSearch", "WebFetch"],
        env={"BASH_DEFAULT_TIMEOUT_MS": milliseconds, "BASH_MAX_TIMEOUT_MS": milliseconds},
    )


def _codex_cli(answer: GenerateFilter, seconds: float) -> Agent:
    """The model itself says how long to wait."""
    from inspect_swe import codex_cli

    # For a name that it knows, Codex may offer only a tool that the bridge gives OpenAI alone.
    is_openai = ModelName(get_model()).api == "openai"
    return codex_cli(
        version="sandbox",
        cwd=_WORK_DIR,
        filter=answer,
        web_search="disabled",
        model_config=None if is_openai else "inspect-generic",
    )


PROGRAMS = {
    "claude_code": Program("claude", _claude_code),
    "codex_cli": Program("codex", _codex_cli),
}
