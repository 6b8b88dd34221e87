"""All that the analysis is told: the question, and part of the system's description."""

from dataclasses import dataclass

MINUTE = 60
# A fault in the window's first minute needs a baseline, and one in its last needs time to show.
LEAD, TAIL = 15 * MINUTE, 6 * MINUTE


@dataclass(frozen=True)
class Source:
    """A table. `columns` gives the file's name for each column, by the role that it has here."""

    name: str
    path: str
    columns: dict[str, str]
    component_pattern: str = "(.*)"
    node_pattern: str | None = None
    units_per_ms: float = 1
    succeeded: tuple[str, ...] = ()


@dataclass(frozen=True)
class Cause:
    """A candidate reason. `benchmark.systems.Reason` explains the fields."""

    name: str
    levels: tuple[str, ...]
    rises: tuple[str, ...]
    falls: tuple[str, ...]
    logs: tuple[str, ...]
    calls: str | None
    shape: str | None
    side_effects: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    """Times are Unix seconds."""

    start: int
    end: int
    failures: int
    timezone: str
    days: dict[str, tuple[int, int]]
    """The folders to read, each with the range of time that its KPIs are taken from."""
    components: dict[str, tuple[str, ...]]
    service_pattern: str | None
    runs_on: dict[str, str]
    causes: tuple[Cause, ...]
    notable_changes: dict[str, float]
    kpi_tables: tuple[Source, ...]
    log_tables: tuple[Source, ...]
    span_tables: tuple[Source, ...]

    @property
    def since(self) -> int:
        return self.start - LEAD

    @property
    def until(self) -> int:
        return self.end + TAIL
