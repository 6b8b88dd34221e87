"""Events whose times are still text, from any reader."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from openrca_inspect.incidents.importing.intake import BATCH, LONGEST_TEXT, Intake
from openrca_inspect.incidents.importing.times import Clock


class Event(NamedTuple):
    time: str
    labels: Mapping[str, str]
    kind: str
    text: str


def add_events(intake: Intake, events: Iterable[Event]) -> None:
    clock, rest = Clock(intake.options), iter(events)
    while batch := list(islice(rest, BATCH)):
        intake.add_columns(
            "events",
            time=clock.read(pa.array([event.time for event in batch], pa.string())),
            origin=[intake.origin(event.labels) for event in batch],
            kind=[event.kind for event in batch],
            text=[event.text[:LONGEST_TEXT] for event in batch],
        )
