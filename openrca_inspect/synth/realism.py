"""The generator's two presets: `real`, and `clean`, which is the same with the noise turned off."""

from dataclasses import dataclass

from openrca_inspect.runtime.errors import unknown_choice


@dataclass(frozen=True)
class Realism:
    """The settings that decide how hard generated cases are."""

    name: str
    is_restless: bool
    """Whether healthy telemetry misbehaves: KPIs of many kinds, gaps, restarts, surges, recurring
    jobs, stalled and lost spans, untidy span ids and stray symptoms in logs. If not, KPIs are
    steady apart from lone spikes."""
    noise: float
    """Scales how much the durations of healthy spans and the figures of services vary."""
    has_hardness: bool
    """Whether faults differ in hardness and spread to other hosts. If not, each shows at once, at
    full strength, and on its own hosts only."""
    fault_minutes: tuple[int, int]
    """The shortest and the longest fault, unless its reason has a shape."""
    deals_reasons: bool
    """Whether a few cases cover every reason. If not, each reason is drawn by itself."""
    metrics_lead: int
    """The minutes before a half hour asked about in which KPIs are read in full."""
    events_lead: int
    """The same for spans and log entries."""
    tail: int
    """The same for the minutes after that half hour, in every table. No fault is longer."""


CLEAN = Realism(
    name="clean",
    is_restless=False,
    noise=0.4,
    has_hardness=False,
    fault_minutes=(5, 5),
    deals_reasons=True,
    metrics_lead=2,
    events_lead=2,
    tail=6,
)
REAL = Realism(
    name="real",
    is_restless=True,
    noise=1,
    has_hardness=True,
    fault_minutes=(3, 9),
    deals_reasons=False,
    metrics_lead=60,
    events_lead=25,
    tail=10,
)


def realism_named(name: str) -> Realism:
    presets = {preset.name: preset for preset in (CLEAN, REAL)}
    preset = presets.get(str(name).strip().casefold())
    if preset is None:
        raise unknown_choice("realism", str(name), presets)
    return preset
