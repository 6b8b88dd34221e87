"""Tables of log entries. While a fault lasts, symptoms replace some routine entries."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from openrca_inspect.synth.day import EVENT_SURPLUS, Day
from openrca_inspect.synth.faults import Fault
from openrca_inspect.synth.profile import Line, LogsProfile
from openrca_inspect.synth.rows import Floats, Text, fill, pick, shuffled
from openrca_inspect.systems.description import Table

_LINES_PER_CHUNK = 60_000
_TRIAL_LINES = 400
# That a restless host writes a symptom without a fault.
_STRAY_PROBABILITY = 0.004


class LogTable:
    """One log on one day."""

    def __init__(self, day: Day, table: Table, profile: LogsProfile) -> None:
        self.table = table
        self.profile = profile
        self._day = day
        self._rng = day.rng(table.path)
        self._fault_rng = day.rng(table.path, "symptoms")
        self._routine = [line for line in profile.lines if not line.during]
        self._last_second = 60 * profile.last_minute_on.get(day.name, np.inf)
        self._is_written = day.minutes * 60 < self._last_second
        trial = self._render(np.zeros(_TRIAL_LINES), [])
        self._line_bytes = EVENT_SURPLUS * len(trial) / _TRIAL_LINES

    @property
    def least_bytes(self) -> float:
        rates = self._day.event_rates(self._day.site.volume.lines)
        return float(rates[self._is_written].sum()) * self._line_bytes

    def chunks(self, extra_bytes: float) -> Iterator[tuple[str, memoryview]]:
        """The table's rows. All belong to one group of the file."""
        day = self._day
        # A log that ends early still takes its share of the day.
        extra = extra_bytes / self._line_bytes / self._is_written.mean()
        rates = day.event_rates(day.site.volume.lines, extra)
        for seconds in day.event_times(rates, _LINES_PER_CHUNK, self._rng):
            yield "", self._render(np.floor(seconds[seconds < self._last_second]), day.faults)

    def _render(self, seconds: Floats, faults: list[Fault]) -> memoryview:
        """An entry at each of these times."""
        weights = np.array([line.weight for line in self._routine])
        kinds = self._rng.choice(len(self._routine), len(seconds), p=weights / weights.sum())
        # Even the smallest file has every kind of line, to catch readers that trip on one.
        kinds[: len(self._routine)] = np.arange(len(self._routine))[: len(kinds)]
        parts = [
            self._entries(line, seconds[kinds == kind], faults)
            for kind, line in enumerate(self._routine)
        ]
        return shuffled(parts, self._rng)

    def _entries(self, line: Line, seconds: Floats, faults: list[Fault]) -> Text:
        """Routine entries of one kind. A symptom replaces an entry's text, and no other cell."""
        hosts = self._day.site.select(line.on)
        writers = self._rng.integers(len(hosts), size=len(seconds))
        fields = self._fields(pick(hosts, writers), seconds)
        rows = self._rows(line, fields, self._rng)
        for symptom in self.profile.lines:
            if not symptom.during or symptom.log != line.log:
                continue
            probability = np.full(len(seconds), _STRAY_PROBABILITY * self._day.realism.is_restless)
            for fault in faults:
                if fault.reason.name in symptom.during:
                    is_hit = fault.covers(seconds) & np.isin(hosts, fault.hosts)[writers]
                    probability[is_hit] = 0.2 + 0.7 * fault.strength
            is_symptom = pa.array(self._fault_rng.random(len(seconds)) < probability)
            if is_symptom.true_count:
                of_symptoms = {name: cells.filter(is_symptom) for name, cells in fields.items()}
                symptoms = self._rows(symptom, of_symptoms, self._fault_rng)
                rows = pc.replace_with_mask(rows, is_symptom, symptoms)
        return rows

    def _fields(self, writers: Text, seconds: Floats) -> dict[str, Text]:
        """Each entry's cells but its text, and what that can mention."""
        day = self._day
        local = np.datetime64(day.midnight.replace(tzinfo=None), "s") + seconds.astype(np.int64)
        fields = {
            "time": pa.array(day.stamps(self.table, seconds)).cast(pa.string()),
            "clock": pa.array(local).cast(pa.string()),
            "host": writers,
        }
        for column, template in self.profile.cells.items():
            fields[column] = fill(template, fields, len(seconds), self._rng)
        return fields

    def _rows(self, line: Line, fields: dict[str, Text], rng: np.random.Generator) -> Text:
        template = self._day.row_template(self.table, {"log_name": line.log, "value": line.text})
        return fill(template, fields, len(fields["time"]), rng)
