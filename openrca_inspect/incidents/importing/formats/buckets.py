"""The buckets within a histogram's point, as bounds and the count of the values up to each."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from openrca_inspect.incidents.importing.formats.otlp_messages import Buckets, Point

_Range = tuple[float, float, float]
"""A bucket's lower and upper bound, and its own count."""
_SCALES = range(-10, 21)
_LARGEST_EXPONENT = 1023


class Cumulative(NamedTuple):
    bounds: Sequence[float]
    counts: Sequence[float]


def columns(points: list[Cumulative | None]) -> dict[str, list[Sequence[float] | None]]:
    """Those that `Intake.add_columns` takes."""
    if not any(points):
        return {}
    return {
        "bounds": [point.bounds if point else None for point in points],
        "counts": [point.counts if point else None for point in points],
    }


def of_otlp(point: Point) -> Cumulative | None:
    if point.explicit_bounds and len(point.bucket_counts) == len(point.explicit_bounds) + 1:
        return Cumulative((*point.explicit_bounds, math.inf), [*accumulate(point.bucket_counts)])
    if not (point.positive or point.negative or point.zero_count) or point.scale not in _SCALES:
        return None
    below = [(-high, -low, count) for low, high, count in _ranges(point.negative, point.scale)]
    return of_ranges([*below, (0, 0, point.zero_count), *_ranges(point.positive, point.scale)])


def of_ranges(ranges: Iterable[_Range]) -> Cumulative | None:
    """Buckets that may have gaps between them."""
    bounds: list[float] = []
    counts: list[float] = []
    total = 0.0
    for low, high, count in sorted(bucket for bucket in ranges if bucket[2]):
        if low > (bounds[-1] if bounds else -math.inf) and low < high:
            bounds.append(low)
            counts.append(total)
        total += count
        bounds.append(high)
        counts.append(total)
    return Cumulative([*bounds, math.inf], [*counts, total]) if bounds else None


def _ranges(buckets: Buckets | None, scale: int) -> Iterator[_Range]:
    def bound(index: int) -> float:
        return math.pow(2, min(index * 2.0**-scale, _LARGEST_EXPONENT))

    if buckets:
        for index, count in enumerate(buckets.bucket_counts, buckets.offset):
            if count:
                yield bound(index), bound(index + 1), count
