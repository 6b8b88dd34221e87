"""Whether a tool call failed, and with which kind of error."""

from openrca_inspect.results.reading.transcripts import Step
from openrca_inspect.results.why.agent_shells import Exit, exit_of, is_bad_call
from openrca_inspect.results.why.printed_errors import (
    is_class_name,
    script_exception,
    status_from_text,
)

_ERROR_OF_STATUS = {
    "failed": "Command failed",
    "timeout": "Timeout",
    "out_of_memory": "Out of memory",
    "crash": "Crash",
    "refused": "Refused call",
    "unknown_name": "Unknown name",
}
_KILLED_EXIT_CODE = 137


def error_of(step: Step) -> str | None:
    """The kind of error. It holds none of the message, which can quote anything."""
    shell_exit = exit_of(step)
    if shell_exit:
        return _error_at_exit(shell_exit)
    if step.refusal == "parsing" or is_bad_call(step):
        return "Bad call"
    if step.refusal:
        return "Refused call"
    ended = step.ended or status_from_text(step)
    if ended.status == "exception":
        # The model's code can give a class any name.
        return ended.exception if is_class_name(ended.exception) else "Exception"
    return _ERROR_OF_STATUS.get(ended.status)


def _error_at_exit(ended: Exit) -> str | None:
    # That is how grep says that it found nothing.
    found_nothing = ended.code == 1 and not ended.printed
    if ended.code == 0 or found_nothing:
        return None
    if ended.code == _KILLED_EXIT_CODE:
        return "Out of memory"
    return script_exception(ended.printed) or "Command failed"
