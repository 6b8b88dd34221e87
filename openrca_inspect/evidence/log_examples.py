"""Real lines to show for each template of a log: the first one of each minute."""

import numpy as np
import pandas as pd
import pyarrow as pa

from openrca_inspect.evidence.diagnosis import LogLine
from openrca_inspect.evidence.log_text import whole_line
from openrca_inspect.evidence.panel import Ints
from openrca_inspect.evidence.plan import MINUTE

_PARTS = ("level", "text", "fields")


def earliest_of_each_minute(group: Ints, second: Ints) -> Ints:
    """The lines of a batch that are worth keeping. Ties stay, since their order means nothing."""
    minute = second // MINUTE
    cell, cells = pd.factorize(group.astype(np.int64) * (minute.max() + 1) + minute)
    earliest = np.full(len(cells), second.max())
    np.minimum.at(earliest, cell, second)
    return np.flatnonzero(second == earliest[cell])


class Examples:
    def __init__(self, lines: pa.Table, row: Ints, since: int) -> None:
        """`row` is the template of each of the lines, or -1. Each template has at least one."""
        parts = [name for name in _PARTS if name in lines.column_names]
        lines = lines.select(["second", *parts]).append_column("row", pa.array(row))
        order = [(name, "ascending") for name in ("row", "second", *parts)]
        lines = lines.filter(row >= 0).sort_by(order).combine_chunks()
        self._columns = [lines[name] if name in parts else None for name in _PARTS]
        self._times = lines["second"].to_numpy() + since
        rows = lines["row"].to_numpy()
        self._starts = np.searchsorted(rows, np.arange(rows[-1] + 2))

    def line_from(self, row: int, time: float, *, backwards: bool = False) -> LogLine:
        """The template's first line from this minute on, or else a late one.

        `backwards` gives one from the last minute before this that has any, or else the first.
        """
        first, after = self._starts[row : row + 2]
        times = self._times[first:after]
        earlier = np.searchsorted(times, time // MINUTE * MINUTE)
        near = times[min(max(earlier - backwards, 0), len(times) - 1)]
        # Only the first line of a minute is sure to be kept, whatever the batches were.
        at = int(first + np.searchsorted(times, near // MINUTE * MINUTE))
        parts = ("" if column is None else column[at].as_py() for column in self._columns)
        return LogLine(int(self._times[at]), whole_line(*parts))
