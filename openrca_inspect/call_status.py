"""How a tool call ended, as the log records it: in a note within the call's span."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from inspect_ai.log import transcript
from pydantic import JsonValue

from openrca_inspect.runtime.protocol import Status

_SOURCE = "openrca"
_KEY = "call_status"


class CallStatus(NamedTuple):
    status: Status | Literal["unknown_name"]
    """`unknown_name` is a look-up of a component or series that no single name fits."""
    exception: str = ""
    """The name of its class, if the status is `exception`."""


def log_status(ended: CallStatus) -> None:
    note: dict[str, JsonValue] = {_KEY: ended.status}
    if ended.exception:
        note["exception"] = ended.exception
    transcript().info(note, source=_SOURCE)


def status_in(event: Mapping[str, Any]) -> CallStatus | None:
    """The status that an event of a log holds, if it is such a note."""
    if event["event"] != "info" or event.get("source") != _SOURCE:
        return None
    note = event.get("data")
    if not isinstance(note, dict) or _KEY not in note:
        return None
    return CallStatus(note[_KEY], str(note.get("exception", "")))
