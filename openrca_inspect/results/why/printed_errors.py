"""Telling from its text how a call ended, where the log holds no status.

That is so in the logs of task versions 1 and 2, and for an agent that runs its own tools. The
patterns follow what those versions printed, so they need not change when the kernel's words do.
"""

import re
from collections.abc import Iterable

from openrca_inspect.call_status import CallStatus
from openrca_inspect.results.reading.transcripts import Step
from openrca_inspect.results.why.opened_tables import KIND_SHOWN_BY
from openrca_inspect.runtime.protocol import Status

_NOTES: dict[Status, re.Pattern[str]] = {
    "timeout": re.compile(r"\[The (?:cell was interrupted|cell ran for over|command was stopped)"),
    "out_of_memory": re.compile(
        r"\[(?:Python|The sandbox) ran out of memory(?! before)|\[The cell did"
    ),
    "crash": re.compile(r"\[Python (?:crashed|exited).{0,20} during|\[The command was ended"),
}
# An exception's class, after any modules, at the start of a traceback's last line.
_NAME = r"(?:[\w<>]{1,60}\.){0,8}(\w{1,60})(?::|$)"
_CELL_EXCEPTIONS = (
    re.compile(rf'File "<cell>", line \d+\n(?: .*\n){{0,9}}{_NAME}', re.MULTILINE),
    re.compile(rf"Line \d+(?: in \S{{1,200}})?: .{{0,4000}}\n{_NAME}", re.MULTILINE),
    re.compile(r"\A(UsageError): "),
)
_SCRIPT_EXCEPTION = re.compile(rf'^  File ".*", line \d+.*\n(?: .*\n){{0,9}}{_NAME}', re.MULTILINE)
_CLASS = re.compile(r"(?:[A-Z]+[a-z\d]+){2,}[A-Z]*|\w*(?:Error|Exception)|error")
_EXIT_CODE = re.compile(r"^\[Exit code (\d+)\]", re.MULTILINE)
_UNCLEAR = re.compile(r" fits .{1,400}\. Call again with one name")


def status_from_text(step: Step) -> CallStatus:
    if step.tool in KIND_SHOWN_BY:
        return CallStatus("unknown_name" if _UNCLEAR.search(step.result) else "ok")
    for status, note in _NOTES.items():
        if note.search(step.result):
            return CallStatus(status)
    if step.tool == "bash":
        return CallStatus(_command_status(step.result))
    exception = _last_exception(step.result, _CELL_EXCEPTIONS)
    return CallStatus("exception", exception) if exception else CallStatus("ok")


def script_exception(printed: str) -> str | None:
    """The class of the last traceback that Python itself printed."""
    return _last_exception(printed, [_SCRIPT_EXCEPTION])


def is_class_name(name: str) -> bool:
    """Whether it looks like the name of an exception's class."""
    return bool(_CLASS.fullmatch(name))


def _command_status(printed: str) -> Status:
    if printed.startswith("[Exit code 1]"):
        return "found_nothing"
    return "failed" if _EXIT_CODE.search(printed) else "ok"


def _last_exception(printed: str, patterns: Iterable[re.Pattern[str]]) -> str | None:
    for pattern in patterns:
        names: list[str] = [name for name in pattern.findall(printed) if is_class_name(name)]
        if names:
            return names[-1]
    return None
