"""Steps that a component stops taking: log lines or spans that go missing while its others go on.

Code that fails halfway, or takes a wrong branch, may report no error at all.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from openrca_inspect.evidence.diagnosis import Kind
from openrca_inspect.evidence.panel import Floats, Panel, quantile, ratio

MOST_STEPS = 40
# A step is the companion of another if it strays from it by this share of what chance would.
_CLOSE = 0.3
# Above the median, since lapses may fill half of what is recorded.
_USUAL = 0.6
# A step, its companion, the counts of the two, and the noise of their ratio.
_Ratio = tuple[str, str, Floats, Floats, float]


@dataclass(frozen=True)
class Steps:
    """What one component does, the commonest first, and how often in each minute."""

    names: list[str]
    counts: Floats


def steps_by_component(rows: pd.DataFrame, counts: Floats) -> dict[str, Steps]:
    """`rows` has a `component` and a `name`, and its index points into `counts`."""
    return {
        str(component): Steps(own["name"].tolist(), counts[own.index])
        for component, own in rows.groupby("component").head(MOST_STEPS).groupby("component")
    }


def lapses(
    kind: Kind, since: int, steps: dict[str, Steps], others: dict[str, Steps]
) -> list[Panel]:
    """`others` are steps of another kind, which serve only as companions.

    Each series has the name of its `step`, and of the `companion` that it is divided by, if any.
    """
    found = [
        (component, *series)
        for component, own in steps.items()
        for series in (*_shares(own), *_beside_companions(own, others.get(component)))
    ]
    if not found:
        return []
    components, own_steps, companions, taken, chances, noises = zip(*found, strict=True)
    names = [
        f"{step} for each of the {companion}" if companion else f"share of {step}"
        for step, companion in zip(own_steps, companions, strict=True)
    ]
    topic = "missing lines" if kind == "log" else "missing spans"
    rows = pd.DataFrame({"component": components, "name": names, "topic": topic, "source": ""})
    rows = rows.assign(step=own_steps, companion=companions)
    values = ratio(np.array(taken), np.array(chances))
    return [Panel(kind, rows, since, values, None, np.array(chances), np.array(noises), -1)]


def _shares(steps: Steps) -> Iterator[_Ratio]:
    total = steps.counts.sum(axis=0)
    usual = quantile(ratio(steps.counts, total), _USUAL)
    for name, counts, share in zip(steps.names, steps.counts, usual, strict=True):
        if 0 < share < 1:
            yield name, "", counts, total, np.sqrt(share * (1 - share))


def _beside_companions(steps: Steps, others: Steps | None) -> Iterator[_Ratio]:
    """Two steps of one path through the code keep their ratio at any load and mix of requests."""
    names = steps.names + (others.names if others else [])
    counts = np.vstack([steps.counts, others.counts]) if others else steps.counts
    usual = quantile(ratio(steps.counts[:, None], counts), _USUAL)
    expected = usual[..., None] * counts
    shortfall = expected - steps.counts[:, None]
    # A step mostly matches its companion, and hardly ever outnumbers it.
    scaled = ratio(shortfall, np.sqrt(np.maximum(expected, steps.counts[:, None])))
    stray = np.maximum(quantile(abs(scaled), 0.45), quantile(-scaled, 0.85))
    stray = np.where(usual > 0, stray, np.inf)
    np.fill_diagonal(stray, np.inf)
    # Of the closest companions, the one that goes on longest without the step.
    is_closest = stray <= np.minimum(stray.min(axis=1, keepdims=True) + _CLOSE / 3, _CLOSE)
    alone = np.where(is_closest, ratio(np.nansum(shortfall.clip(0), axis=2), usual), -1)
    for step, other in enumerate(alone.argmax(axis=1)):
        if is_closest[step, other]:
            noise = _CLOSE * usual[step, other]
            yield names[step], names[other], counts[step], counts[other], noise
