"""All that the engine is told: a system's description, where its files are, and a window."""

from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

MINUTE = 60
# What is read before and after the window. Spans and logs are far larger than metrics, and are
# compared with each other minute by minute.
_MARGINS = {"series": (120, 60), "spans": (25, 10), "entries": (25, 10), "events": (120, 10)}
ROLES = tuple(_MARGINS)
# Changes just outside the window are found too, since they explain some within it.
_SEARCHED = 8, 3

Section = dict[str, Any]
"""A part of a description, as JSON. `systems.description` explains the keys."""


@dataclass(frozen=True)
class Plan:
    """Every field is plain JSON. Times are Unix seconds."""

    description: Section
    telemetry: str
    """The folder that holds a folder for each day."""
    columnar: str | None
    """The same within the columnar copy. A file with no up-to-date copy is read as CSV."""
    start: int
    end: int
    is_strict: bool = False
    """Whether a file that cannot be read is an error. In an eval it must not lower a score."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.description["timezone"])

    @property
    def searched(self) -> tuple[int, int]:
        """The whole minutes in which changes are sought."""
        before, after = _SEARCHED
        return (self.start // MINUTE - before) * MINUTE, (self.end // MINUTE + after) * MINUTE

    def reach(self, role: str) -> tuple[int, int]:
        """The whole minutes that are read of a table with this role."""
        before, after = _MARGINS[role]
        return (self.start // MINUTE - before) * MINUTE, (-(-self.end // MINUTE) + after) * MINUTE
