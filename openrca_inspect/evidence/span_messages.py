"""What failed spans say: for each component, the first message of each minute."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from openrca_inspect.evidence.diagnosis import LogLine
from openrca_inspect.evidence.log_examples import earliest_of_each_minute
from openrca_inspect.evidence.panel import Flags
from openrca_inspect.evidence.plan import MINUTE
from openrca_inspect.evidence.reading import numbered

# A message from later than this is of another failure.
_NEAR = 4 * MINUTE


class SpanMessages:
    def __init__(self, since: int) -> None:
        self._since = since
        self._kept: dict[str, list[tuple[int, str]]] = defaultdict(list)

    def add(self, batch: pa.Table, failed: Flags) -> None:
        """The failure of a call belongs to its callee."""
        spans = batch.filter(failed & (pc.utf8_length(batch["message"]).to_numpy() > 0))
        if not len(spans):
            return
        owners = spans["component"]
        if "callee" in spans.column_names:
            owners = pc.if_else(pc.equal(spans["callee"], ""), owners, spans["callee"])
        kept = earliest_of_each_minute(numbered(owners, {}), spans["second"].to_numpy())
        columns = (owners, spans["second"], spans["message"])
        cells = (column.take(np.asarray(kept)).to_pylist() for column in columns)
        for owner, second, message in zip(*cells, strict=True):
            self._kept[owner].append((self._since + second, message))

    def line_from(self, component: str, time: float, within: float = _NEAR) -> LogLine | None:
        """The component's first message from this minute on."""
        start = time // MINUTE * MINUTE
        near = [one for one in self._kept.get(component, ()) if start <= one[0] < start + within]
        return LogLine(*min(near)) if near else None
