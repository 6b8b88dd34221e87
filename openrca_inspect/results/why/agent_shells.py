"""Reading what the shells of Claude Code and Codex CLI return."""

import re
from typing import NamedTuple

from openrca_inspect.results.reading.transcripts import Step

_TOOLS = {"Bash", "exec_command", "write_stdin"}
_ENDED = re.compile(
    r"(?:Exit code |Chunk ID: \w+\n.*\nProcess exited with code )(\d+)\n?(?:Original.*\nOutput:\n)?"
)
_NOT_RUN = re.compile(
    r"<tool_use_error>(?:Error: No such tool|InputValidationError)"
    r"|unsupported call: |failed to parse function arguments"
)


class Exit(NamedTuple):
    code: int
    printed: str


def exit_of(step: Step) -> Exit | None:
    """Claude Code says nothing of a command that succeeds."""
    ended = _ENDED.match(step.result) if step.tool in _TOOLS else None
    return Exit(int(ended[1]), step.result[ended.end() :]) if ended else None


def is_bad_call(step: Step) -> bool:
    return bool(_NOT_RUN.match(step.result))
