"""Deploys, alerts and Kubernetes events."""

from collections.abc import Iterable

from openrca_inspect.evidence.diagnosis import Event
from openrca_inspect.evidence.plan import MINUTE
from openrca_inspect.evidence.reading import Reader
from openrca_inspect.evidence.topology import Topology

# A deploy may be recorded when it starts, or only when its version first shows.
BEFORE_ONSET = 10 * MINUTE
_AFTER_ONSET = 1.5 * MINUTE


def read_events(reader: Reader) -> tuple[Event, ...]:
    """Oldest first."""
    since = reader.plan.reach("events")[0]
    found = {
        Event(since + row["second"], row["component"], row["kind"].lower(), row["text"])
        for table in reader.tables("events")
        for batch in reader.batches(table, "events", **table["events"])
        for row in batch.to_pylist()
    }
    return tuple(sorted(found, key=lambda one: (one.time, one.component, one.kind, one.text)))


def events_of(
    component: str, events: Iterable[Event], topology: Topology, onset: float, end: float
) -> list[Event]:
    """Those of the component, its service or its pods, from shortly before a change to its end."""
    names = {component, topology.service_or_self(component), *topology.members.get(component, ())}
    since, until = onset - BEFORE_ONSET, max(end, onset + _AFTER_ONSET)
    return [event for event in events if event.component in names and since <= event.time <= until]


def deploy_before(
    component: str, events: Iterable[Event], topology: Topology, onset: float
) -> Event | None:
    """The last one that can have caused a change at this time."""
    near = events_of(component, events, topology, onset, onset)
    return next((event for event in reversed(near) if event.kind == "deploy"), None)
