"""Drawing the failures to inject."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np

from openrca_inspect.cases.records import MAX_HARDNESS, WINDOW, Failure
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.synth.site import Site
from openrca_inspect.systems.description import DAY_FORMAT, Reason

_CASES_PER_SHARED_WINDOW = 8
# Longer than any fault, so that one is over before the next begins.
_APART = timedelta(minutes=10)
# A component that failed more often would look like one with a recurring job.
_SPARED_FOR = timedelta(hours=1)


def draw_failures(
    site: Site, days: Sequence[str], cases: int, rng: np.random.Generator
) -> list[Failure]:
    """Failures spread evenly over the days, in time order.

    Each has any reason, on any able component, at any time, so that nothing can be guessed.
    """
    reasons = _endless_reasons(site, rng)
    failures: list[Failure] = []
    for window, count in sorted(_draw_windows(site, days, cases, rng)):
        earliest = failures[-1].time + _APART if failures else window
        for time in _draw_times(site, window, count, earliest, rng):
            recent = (past for past in failures[-8:] if time - past.time < _SPARED_FOR)
            spared = {site.pool_of(past.component) for past in recent}
            suspects: list[str] = []
            while not suspects:
                reason = next(reasons)
                level, suspects = _draw_suspects(site, reason, spared, rng)
            component = suspects[rng.integers(len(suspects))]
            failures.append(Failure(level, component, reason.name, time))
    return failures


def usable_slots(site: Site) -> range:
    """The half hours of a day that can hold a failure.

    Its hour of history and its aftermath then lie in its own day, and so on its side of the split.
    """
    return range(2, site.profile.hours * 2 - 1)


def with_hardness(failures: Sequence[Failure], rng: np.random.Generator) -> list[Failure]:
    """The failures, each with the hardness that its record gave it or else a random one."""
    drawn = rng.integers(MAX_HARDNESS + 1, size=len(failures)).tolist()
    return [
        replace(failure, hardness=hardness) if failure.hardness is None else failure
        for failure, hardness in zip(failures, drawn, strict=True)
    ]


def _draw_windows(
    site: Site, days: Sequence[str], cases: int, rng: np.random.Generator
) -> list[tuple[datetime, int]]:
    """Half hours of these days, with the number of failures in each."""
    slots = usable_slots(site)
    orders = [slots.start + rng.permutation(len(slots)) for _ in days]
    windows = [
        datetime.strptime(day, DAY_FORMAT).replace(tzinfo=site.system.zone) + int(slot) * WINDOW
        for round_of_slots in zip(*orders, strict=True)
        for day, slot in zip(days, round_of_slots, strict=True)
    ]
    if cases > 2 * len(windows):
        raise OpenRCAError(
            f"{site.system.name} has room for {2 * len(slots)} cases a day, so {cases} cases "
            f"need {-(-cases // (2 * len(slots)))} days. Ask for more days or fewer cases."
        )
    shared = max(round(cases / _CASES_PER_SHARED_WINDOW), cases - len(windows))
    return [
        (window, 2 if index < shared else 1)
        for index, window in enumerate(windows[: cases - shared])
    ]


def _endless_reasons(site: Site, rng: np.random.Generator) -> Iterator[Reason]:
    """If they are dealt, none repeats until all are used."""
    reasons = site.system.description.reasons
    while True:
        for index in rng.choice(len(reasons), len(reasons), replace=not site.realism.deals_reasons):
            yield reasons[index]


def _draw_suspects(
    site: Site, reason: Reason, spared: set[str], rng: np.random.Generator
) -> tuple[str, list[str]]:
    """One of the reason's levels, and the components there that can show the reason."""
    level = reason.levels[rng.integers(len(reason.levels))]
    suspects = [
        name
        for name in site.system.description.components[level]
        if site.pool_of(name) not in spared and site.can_show(reason.name, name)
    ]
    return level, suspects


def _draw_times(
    site: Site, window: datetime, count: int, earliest: datetime, rng: np.random.Generator
) -> list[datetime]:
    step = timedelta(seconds=1 if site.profile.labels_have_seconds else 60)
    steps = WINDOW // step
    apart = _APART // step
    while True:
        # Around a circle, or the question's count would tell that two lie near the edges.
        first = int(rng.integers(steps))
        gap = int(rng.integers(apart, steps - apart + 1))
        times = sorted(window + step * ((first + gap * nth) % steps) for nth in range(count))
        if times[0] >= earliest:
            return times
