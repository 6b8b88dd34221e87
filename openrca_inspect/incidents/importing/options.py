"""What a user can say about exports, and the two ways in which a file is turned down."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, field

from openrca_inspect.runtime.errors import OpenRCAError


@dataclass(frozen=True)
class Options:
    """Each is the flag of that name."""

    timezone: str | None = None
    kpi: str | None = None
    component: str | None = None
    name: str | None = None
    cluster: str | None = None
    namespace: str | None = None
    split: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    duration_unit: str | None = None
    date_order: str | None = None
    date: datetime.date | None = None
    decimal: str | None = None
    counters: tuple[str, ...] = ()
    gauges: tuple[str, ...] = ()
    keep_first: bool = False
    replace: bool = False


class Unreadable(OpenRCAError):
    """Telemetry that is ambiguous, damaged or past a limit. It stops the import."""


class NotTelemetry(OpenRCAError):
    """A file of another kind. It is listed and passed over."""
