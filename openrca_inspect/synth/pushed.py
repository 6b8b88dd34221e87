"""What pushes do to one series. `departures` are its readings less its resting level."""

import numpy as np

from openrca_inspect.synth.faults import RUN, Push
from openrca_inspect.synth.profile import KpiGroup
from openrca_inspect.synth.rows import Flags, Floats, Ints

# A healthy leading KPI never holds more than this share of a fault's least change for a run.
_CALM = 0.5


def push_follower(
    departures: Floats, seconds: Ints, group: KpiGroup, pushes: list[Push], rng: np.random.Generator
) -> None:
    """Add the pushes to a KPI that does not lead. It shows only some of them."""
    for push in pushes:
        if rng.random() < push.share:
            at = push.covers(seconds)
            departures[at] += _changes(group, push, seconds[at], rng) * rng.lognormal(-0.1, 0.4)


def push_leader(
    departures: Floats, seconds: Ints, group: KpiGroup, pushes: list[Push], rng: np.random.Generator
) -> None:
    """Add the pushes, so that only a fault, its echoes and recurring jobs make a run."""
    least = group.moves[0]

    def calm(at: Flags | Ints) -> None:
        departures[at] = least * _CALM * rng.random(len(departures[at])) ** 2

    for push in pushes:
        if not push.is_run:
            at = push.covers(seconds)
            changes = _changes(group, push, seconds[at], rng)
            is_blip = push.minutes < RUN
            departures[at] += changes if is_blip else least * rng.uniform(0.1, 0.4, len(changes))

    is_high = departures / least > _CALM
    places = np.arange(len(departures))
    high_in_a_row = places - np.maximum.accumulate(np.where(is_high, -1, places))
    calm(is_high & (high_in_a_row % RUN == 0))

    for push in pushes:
        if push.is_run:
            run = np.flatnonzero(push.covers(seconds))
            # A blip just before it would make it seem to start earlier.
            before = run[:1][run[:1] > 0] - 1
            calm(before[departures[before] / least > _CALM])
            changes = departures[run] + _changes(group, push, seconds[run], rng)
            departures[run] = least * np.maximum(changes / least, rng.uniform(1, 1.15, len(run)))


def _changes(group: KpiGroup, push: Push, seconds: Ints, rng: np.random.Generator) -> Floats:
    least, most = group.moves
    reached = np.minimum(((seconds - push.start) // 60 + 1) / (push.ramp + 1), 1)
    wobble = rng.lognormal(0, min(group.noise, 0.2), len(seconds))
    changes: Floats = least * (most / least) ** (push.strength * reached) * wobble
    return changes
