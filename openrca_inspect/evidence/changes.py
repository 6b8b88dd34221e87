"""Change points: the stretches in which a series departs from its usual level.

The strongest box of each series (see `boxes`) is widened to the whole stretch in which the series
stays changed. That stretch is measured and ruled out, and the search is repeated beside it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from openrca_inspect.evidence.boxes import Boxes, BoxSearch, SeriesBlock, sums_before
from openrca_inspect.evidence.panel import Flags, Floats, Ints, Panel, previous, quantile, ratio
from openrca_inspect.evidence.plan import MINUTE, Plan
from openrca_inspect.evidence.topics import UNSEARCHED

_LEAST_READINGS = 4
_LEAST_READINGS_IF_USUAL_IS_KNOWN = 2
# A change lasts as long as the series stays beyond this share of its height.
_STILL_CHANGED = 0.35
# Turns the 90th percentile of the steps between neighbours into a standard deviation.
_LARGE_STEP_IN_SIGMAS = 2.3
# A history of fewer readings than this is not held against a change any further.
_SHORT_HISTORY = 7
# Limits memory. Each series is searched by itself, so it changes no result.
_CELLS_AT_ONCE = 400_000


@dataclass(frozen=True)
class _Stretches:
    """The whole change around each of some boxes. Matrices have a column for each minute."""

    scaled: Floats
    """The series in units of the change: 0 is usual, and 1 is the box's height."""
    is_inside: Flags
    """The readings that belong to the change."""
    is_apart: Flags
    """The minutes that are neither within the change nor next to it."""
    first: Ints
    last: Ints


def find_changes(panel: Panel, plan: Plan) -> pd.DataFrame | None:
    """A row for each change, or None if no series changes. The columns are:

    row, component, name, topic, source: The series' place in the panel, and its labels.
    first, last: The change's first and last minute, as columns of the panel.
    onset, end: The same in Unix seconds.
    usual, height: The level before, and the change's distance from it. A fall is negative.
    sigmas: The strength, in units of the series' noise.
    readings, interval: How many the change has, and the usual minutes from one to the next.
    is_from_start: Whether it is there from the series' first reading, so that it has no onset.
    holds: The share of its height that it keeps nearly throughout.
    is_gradual: Whether its second minute is still well short of its height.
    is_ongoing: Whether it lasts to the series' last reading.
    recurrence: The share of the series' other readings that reach half of the height.
    precedent: The share of the height that the series reaches for as long at other times.
    zeros: The share of the series' readings that are zero.
    peers, peer_swing: How many series have this name, and the median swing of those that move.
    peer_level: The level that three in four of them usually keep below.
    of_its_topic: How many series of this topic the component has.
    largest: The series' largest reading.
    """
    if panel.is_duration:
        panel = _in_logarithms(panel)
    centres = quantile(panel.values, 0.5) if panel.usual is None else panel.usual
    swings = _swings_of_moving_series(panel, centres)
    moving = swings.index.to_numpy()
    block_size = max(1, _CELLS_AT_ONCE // panel.values.shape[1])
    found: list[pd.DataFrame] = []
    for first in range(0, len(moving), block_size):
        found += _scan(SeriesBlock(panel, moving[first : first + block_size]), plan)
    if not found:
        return None

    changes = pd.concat(found).sort_values(["row", "first"], ignore_index=True)
    if panel.is_duration:
        during = np.expm1(changes["usual"] + changes["height"])
        changes["usual"] = np.expm1(changes["usual"])
        changes["height"] = during - changes["usual"]
    labels = panel.rows[["component", "name", "topic", "source"]].assign(
        peers=panel.rows.groupby("name")["name"].transform("size"),
        peer_swing=swings.groupby(panel.rows["name"]).transform("quantile", 0.5, "lower"),
        of_its_topic=panel.rows.groupby(["component", "topic"])["name"].transform("size"),
        peer_level=pd.Series(centres).groupby(panel.rows["name"]).transform("quantile", 0.75),
    )
    return changes.join(labels, on="row")


def _in_logarithms(panel: Panel) -> Panel:
    usual = None if panel.usual is None else np.log1p(panel.usual)
    return replace(panel, values=np.log1p(panel.values), usual=usual)


def _swings_of_moving_series(panel: Panel, centre: Floats) -> pd.Series:
    """By row, the farthest that a series gets from its centre. Flat and scant ones are left out."""
    least_readings = _LEAST_READINGS if panel.usual is None else _LEAST_READINGS_IF_USUAL_IS_KNOWN
    swing = np.fmax.reduce(np.abs(panel.values - centre[:, None]), axis=1)
    has_enough = (~np.isnan(panel.values)).sum(axis=1) >= least_readings
    is_searched = ~panel.rows["topic"].isin(UNSEARCHED).to_numpy()
    moving = np.flatnonzero(is_searched & has_enough & (swing > 1e-9 * np.abs(centre)))
    return pd.Series(swing[moving], moving)


def _scan(block: SeriesBlock, plan: Plan) -> Iterator[pd.DataFrame]:
    """Each round gives the strongest change left of every series that has one."""
    search = BoxSearch(block, plan)
    # No change reaches across a gap in its series, or into another change.
    minutes_since_reading = block.minutes - previous(block.is_read)
    is_barrier = ~block.is_read & (minutes_since_reading > 2 * block.interval[:, None] + 1)
    # A longer window has room for more changes: one more for each quarter of an hour.
    most_changes = 2 + len(search.starts) // 15
    for _ in range(most_changes):
        boxes = search.strongest()
        if not len(boxes.series):
            return
        stretches = _widen(block, boxes, is_barrier[boxes.series])
        yield _measure(block, boxes, stretches)
        is_barrier[boxes.series] |= ~stretches.is_apart
        last_taken = np.maximum(stretches.last + 1, boxes.end - 1)
        search.rule_out(boxes.series, stretches.first, last_taken)


def _widen(block: SeriesBlock, boxes: Boxes, is_barrier: Flags) -> _Stretches:
    """Follow each series from its box in both directions, until it is calm or meets a barrier."""
    minutes = block.minutes
    scaled = (block.values[boxes.series] - boxes.usual[:, None]) / boxes.height[:, None]
    is_calm = (scaled < _STILL_CHANGED) | is_barrier
    is_calm_before = is_calm & (minutes < boxes.start[:, None])
    is_calm_after = is_calm & (minutes >= boxes.end[:, None])
    last_calm = np.where(is_calm_before, minutes, -1).max(axis=1)
    next_calm = np.where(is_calm_after, minutes, len(minutes)).min(axis=1)

    is_inside = (minutes > last_calm[:, None]) & (minutes < next_calm[:, None])
    is_inside &= scaled >= _STILL_CHANGED
    first = is_inside.argmax(axis=1)
    last = np.where(is_inside, minutes, 0).max(axis=1)
    is_apart = (minutes < first[:, None] - 1) | (minutes > last[:, None] + 1)
    return _Stretches(scaled, is_inside, is_apart, first, last)


def _measure(block: SeriesBlock, boxes: Boxes, stretches: _Stretches) -> pd.DataFrame:
    """`find_changes` explains the columns."""
    minutes = block.minutes
    each = np.arange(len(boxes.series))
    is_read = block.is_read[boxes.series]
    times = block.panel.times(block.rows[boxes.series])
    is_in_box = (minutes >= boxes.start[:, None]) & (minutes < boxes.end[:, None])
    second_minute = np.minimum(stretches.first + 1, stretches.last)
    elsewhere = np.where(stretches.is_apart, stretches.scaled, np.nan)
    return pd.DataFrame(
        {
            "row": block.rows[boxes.series],
            "first": stretches.first,
            "last": stretches.last,
            "onset": _onsets(block, boxes, stretches.first, times),
            "end": times[each, stretches.last],
            "usual": boxes.usual,
            "height": boxes.height,
            "sigmas": _sigmas(block, boxes, stretches.is_apart),
            "readings": stretches.is_inside.sum(axis=1),
            "interval": block.interval[boxes.series],
            "is_from_start": stretches.first == is_read.argmax(axis=1),
            "largest": np.fmax.reduce(block.values[boxes.series], axis=1),
            "recurrence": _recurrence(elsewhere),
            "is_ongoing": stretches.last == np.where(is_read, minutes, 0).max(axis=1),
            "is_gradual": stretches.scaled[each, second_minute] < 0.75,
            "zeros": (block.values[boxes.series] == 0).sum(axis=1) / is_read.sum(axis=1),
            "precedent": _precedent(elsewhere, boxes.length),
            "holds": quantile(np.where(is_in_box, stretches.scaled, np.nan), 0.1),
        }
    )


def _onsets(block: SeriesBlock, boxes: Boxes, first: Ints, times: Floats) -> Floats:
    """Halfway between the first changed reading and the one before, or when that one was due."""
    first_changed = times[np.arange(len(times)), first]
    earlier_times = np.where(block.minutes < first[:, None], times, np.nan)
    last_calm = np.fmax.reduce(earlier_times, axis=1)
    unseen_seconds = np.fmin(first_changed - last_calm, block.interval[boxes.series] * MINUTE)
    if block.panel.kind == "metric":
        # A reading stamped on the minute mostly sums up the minute that starts there.
        unseen_seconds -= MINUTE * (first_changed % MINUTE == 0)
    return np.asarray(first_changed - unseen_seconds.clip(0) / 2)


def _sigmas(block: SeriesBlock, boxes: Boxes, is_apart: Flags) -> Floats:
    noise = block.noise[boxes.series]
    if block.panel.kind == "metric":
        # The noise of a series that is mostly still but often leaps is that of its leaps.
        other_steps = np.where(is_apart, np.abs(block.steps[boxes.series]), np.nan)
        noise = np.fmax(noise, quantile(other_steps, 0.9) / _LARGE_STEP_IN_SIGMAS)
    # A series with no noise at all gets 1,000 sigmas.
    return np.asarray(boxes.strength / np.maximum(noise, 1e-3 * boxes.strength))


def _recurrence(elsewhere: Floats) -> Floats:
    high_readings = (elsewhere > 0.5).sum(axis=1)
    readings = (~np.isnan(elsewhere)).sum(axis=1)
    # Half a high reading is added, so that a short history cannot show that it never happens.
    return np.asarray((high_readings + 0.5) / np.maximum(readings + 1, _SHORT_HISTORY))


def _precedent(elsewhere: Floats, lengths: Ints) -> Floats:
    highest = quantile(_running_mean(elsewhere, lengths), 0.95)
    # With no other readings, it is the value that counts neither for nor against a clue.
    return np.nan_to_num(highest, nan=0.3)


def _running_mean(values: Floats, lengths: Ints) -> Floats:
    """Over each row's own number of minutes, up to each value. NaN where the value is."""
    starts = (np.arange(values.shape[1]) + 1 - lengths[:, None]).clip(0)
    is_read = ~np.isnan(values)

    def running_sum(cells: Floats) -> Floats:
        sums = sums_before(cells)
        return np.asarray(sums[:, 1:] - np.take_along_axis(sums, starts, 1))

    means = ratio(running_sum(np.nan_to_num(values)), running_sum(1.0 * is_read))
    return np.where(is_read, means, np.nan)
