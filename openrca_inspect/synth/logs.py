"""Tables of log entries. While a fault lasts, symptoms replace some routine entries."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from openrca_inspect.synth.day import Day
from openrca_inspect.synth.faults import Fault
from openrca_inspect.synth.profile import Line, LogsProfile
from openrca_inspect.synth.rows import Floats, Text, fill, pick, quote, shuffled
from openrca_inspect.systems.description import Table

# Near a question.
_LINES_PER_MINUTE = 40
_LINES_PER_CHUNK = 60_000
_TRIAL_LINES = 400
_LEAST_LINES = 20
# That a restless host writes a symptom without a fault.
_STRAY_PROBABILITY = 0.004


def log_chunks(day: Day, table: Table, profile: LogsProfile, budget: float) -> Iterator[memoryview]:
    log = _Log(day, table, profile)
    bytes_per_line = len(log.render(np.zeros(_TRIAL_LINES), [])) / _TRIAL_LINES
    total = max(_LEAST_LINES, budget / bytes_per_line)
    last_second = 60 * profile.last_minute_on.get(day.name, np.inf)
    if day.realism.shrinks_to_fit:
        # A log that ends early still takes its share of the day.
        rates = day.event_rates(_LINES_PER_MINUTE, total)
        total *= rates.sum() / rates[day.minutes * 60 < last_second].sum()
    for seconds in day.event_times(_LINES_PER_MINUTE, total, _LINES_PER_CHUNK, log.rng):
        yield log.render(np.floor(seconds[seconds < last_second]), day.faults)


class _Log:
    def __init__(self, day: Day, table: Table, profile: LogsProfile) -> None:
        self.rng = day.rng(table.path)
        self._fault_rng = day.rng(table.path, "symptoms")
        self._day = day
        self._table = table
        self._profile = profile
        self._routine = [line for line in profile.lines if not line.during]

    def render(self, seconds: Floats, faults: list[Fault]) -> memoryview:
        """An entry at each of these times."""
        weights = np.array([line.weight for line in self._routine])
        kinds = self.rng.choice(len(self._routine), len(seconds), p=weights / weights.sum())
        if self._day.realism.shrinks_to_fit:
            # Even the smallest file has every kind of line, to catch readers that trip on one.
            kinds[: len(self._routine)] = np.arange(len(self._routine))[: len(kinds)]
        parts = [
            self._entries(line, seconds[kinds == kind], faults)
            for kind, line in enumerate(self._routine)
        ]
        return shuffled(parts, self.rng)

    def _entries(self, line: Line, seconds: Floats, faults: list[Fault]) -> Text:
        """Routine entries of one kind, or the symptoms that take their place."""
        hosts = self._day.site.select(line.on)
        writers = self.rng.integers(len(hosts), size=len(seconds))
        names = pick(hosts, writers)
        rows = self._rows(line, names, seconds, self.rng)
        for symptom in self._profile.lines:
            if not symptom.during or symptom.log != line.log:
                continue
            probability = np.full(len(seconds), _STRAY_PROBABILITY * self._day.realism.is_restless)
            for fault in faults:
                if fault.reason.name in symptom.during:
                    is_hit = fault.covers(seconds) & np.isin(hosts, fault.hosts)[writers]
                    probability[is_hit] = 0.2 + 0.7 * fault.strength
            is_symptom = self._fault_rng.random(len(seconds)) < probability
            if is_symptom.any():
                sufferers = names.filter(is_symptom)
                symptoms = self._rows(symptom, sufferers, seconds[is_symptom], self._fault_rng)
                rows = pc.replace_with_mask(rows, pa.array(is_symptom), symptoms)
        return rows

    def _rows(self, line: Line, writers: Text, seconds: Floats, rng: np.random.Generator) -> Text:
        day = self._day
        local = np.datetime64(day.midnight.replace(tzinfo=None), "s") + seconds.astype(np.int64)
        fields = {
            "time": day.stamps(self._table, seconds),
            "clock": pa.array(local).cast(pa.string()),
            "host": writers,
            "log_name": quote(line.log),
        }
        template = day.row_template(self._table, self._profile.cells | {"value": line.text})
        return fill(template, fields, len(seconds), rng)
