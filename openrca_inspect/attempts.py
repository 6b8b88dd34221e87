"""How far a sample's error reaches, which decides what the run does next.

Inspect passes an error on only as text, so the code that raises it says so here.
"""

from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeVar

Error = TypeVar("Error", bound=Exception)


class Reach(Enum):
    MACHINE = auto()
    """The machine killed the sandbox's processes. A retry needs more room."""
    CASE = auto()
    """A retry of this sample would meet the same error. Other samples may not."""
    DAY = auto()
    """The samples of this day's telemetry will meet it, and no others."""
    RUN = auto()
    """Every sample will meet it."""


@dataclass
class Attempt:
    """One try at a sample."""

    reach: Reach | None = None
    error: Exception | None = None
    """It begins as the earlier try's error, if no retry can cure that."""


ATTEMPT: ContextVar[Attempt | None] = ContextVar("openrca_attempt", default=None)


def reaching(reach: Reach, error: Error) -> Error:
    """Note the reach of an error that is about to be raised."""
    attempt = ATTEMPT.get()
    if attempt:
        attempt.reach = reach
        attempt.error = error
    return error


def raise_inherited_error() -> None:
    """Inspect retries every error or none. This ends a useless retry before it costs tokens."""
    attempt = ATTEMPT.get()
    if attempt and attempt.error:
        raise attempt.error
