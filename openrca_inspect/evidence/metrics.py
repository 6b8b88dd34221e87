"""Metric tables as series, with counters turned into rates."""

import re

import numpy as np
import pandas as pd

from openrca_inspect.evidence.error_shares import error_shares, fill_unborn_errors
from openrca_inspect.evidence.panel import Flags, Floats, Ints, Panel, ratio, steps, tally
from openrca_inspect.evidence.plan import MINUTE, Section
from openrca_inspect.evidence.reading import Reader, numbered
from openrca_inspect.evidence.silences import activity
from openrca_inspect.evidence.vocabulary import flow, kpi_topic, may_be_counter, words

_DERIVED = r"(log|span)_request(s|_seconds):"
_LEAST_RISES = 8
# No measurement is larger, and single precision would overflow.
_LARGEST = 1e30


def read_metrics(reader: Reader) -> tuple[list[Panel], dict[str, str]]:
    """The series, and the node that each pod is seen on."""
    panels, seen_on = [], dict[str, str]()
    for table in reader.tables("series"):
        if not table["series"]["shows_faults"]:
            reader.unused[table["path"]] = "Its description says `shows_faults = false`."
        elif found := _read(reader, table):
            panel, nodes = found
            panels += [panel, *_activity(panel), *_balances(panel), *error_shares(panel)]
            fill_unborn_errors(panel)
            seen_on |= nodes
    return panels, seen_on


def _read(reader: Reader, table: Section) -> tuple[Panel, dict[str, str]] | None:
    roles = table["series"]
    cells: dict[str, int] = {}
    kpis: dict[str, int] = {}
    columns = {role: roles[role] for role in ("component", "kpi", "value")}
    parts = [
        (
            numbered(batch["component"], cells),
            numbered(batch["kpi"], kpis),
            batch["second"].to_numpy().astype(np.int32),
            batch["value"].to_numpy(),
        )
        for batch in reader.batches(table, "series", **columns)
    ]
    if not parts:
        return None
    cell, kpi, second, value = map(np.concatenate, zip(*parts, strict=True))
    if not (is_number := np.abs(value) < _LARGEST).any():
        reader.unused[table["path"]] = f"It has no numbers in `{roles['value']}` near the window."
        return None
    cell, kpi, second, value = (column[is_number] for column in (cell, kpi, second, value))

    # Sorted, so that the order of a file's rows cannot decide a tie.
    owner_of, owners = pd.factorize(
        np.array([_named(roles["component_pattern"], text) or text for text in cells]), sort=True
    )
    place_of, names = pd.factorize(np.array(list(kpis), object), sort=True)
    row, keys = pd.factorize(owner_of[cell] * len(names) + place_of[kpi], sort=True)
    since, until = reader.plan.reach("series")
    at = row, second // MINUTE, (len(keys), (until - since) // MINUTE)
    readings = tally(*at)
    may_count = np.array([may_be_counter(name) for name in names])[keys % len(names)]
    is_total = np.array(["total" in words(name).split() for name in names])[keys % len(names)]
    means = _means(row, second // MINUTE, value, readings)
    values, is_counter = _as_rates(means, may_count, is_total)
    rows = pd.DataFrame(
        {"component": owners[keys // len(names)], "source": names[keys % len(names)]}
    )
    rows["name"] = rows["source"].mask(is_counter, rows["source"] + " (rise a minute)")
    rows["topic"] = rows["source"].map(kpi_topic)
    panel = Panel("metric", rows, since, values, ratio(tally(*at, second % MINUTE), readings))

    # A pod can move, so the sighting nearest to the window comes last and counts.
    distances = pd.Series(np.abs(since + second - reader.plan.start)).groupby(cell).min()
    distance_of = dict(zip(distances.index.tolist(), distances.tolist(), strict=True))
    texts = list(cells)
    seen_on = {}
    for number in sorted(distance_of, key=lambda number: (-distance_of[number], texts[number])):
        node = _named(roles["node_pattern"], texts[number])
        if node:
            seen_on[str(owners[owner_of[number]])] = node
    return panel, seen_on


def _means(row: Ints, minute: Ints, value: Floats, readings: Floats) -> Floats:
    """The rounding of a sum of over two terms depends on their order, so those are sorted."""
    shape = (readings.shape[0], readings.shape[1])
    sums = tally(row, minute, shape, value)
    is_crowded = readings > 2
    if is_crowded.any():
        terms = np.flatnonzero(is_crowded[row, minute])
        terms = terms[np.argsort(value[terms])]
        sums[is_crowded] = tally(row[terms], minute[terms], shape, value[terms])[is_crowded]
    return ratio(sums, readings)


def _named(pattern: str | None, cell: str) -> str | None:
    match = re.search(pattern, cell) if pattern else None
    return match[1] if match else None


def _as_rates(values: Floats, may_count: Flags, is_total: Flags) -> tuple[Floats, Flags]:
    """A counter keeps rising, and falls only by starting again from near zero."""
    change, minutes = steps(values)
    rises, falls = (change > 0).sum(axis=1), (change < 0).sum(axis=1)
    resets = ((change < 0) & (values < -change / 2)).sum(axis=1)
    is_counter = (rises >= _LEAST_RISES) & (falls <= 2 * resets) & (falls * _LEAST_RISES <= rises)
    is_counter |= is_total & (falls == 0) & (rises > 1)
    is_counter &= may_count
    rates = np.where(change < 0, np.nan, change / minutes)
    # The difference of two large numbers keeps their rounding errors.
    rates = np.where(is_counter[:, None], rates.astype(np.float32), values)
    return rates, is_counter


def _activity(panel: Panel) -> list[Panel]:
    """KPIs that are derived from logs or spans say nothing of a component's own reports."""
    is_own = ~panel.rows["source"].str.match(_DERIVED).to_numpy()
    components = panel.rows["component"][is_own].tolist()
    is_read = ~np.isnan(panel.values[is_own])
    return [activity("metric", panel.since, components, 1.0 * is_read)] if components else []


def _balances(panel: Panel) -> list[Panel]:
    """Load moves packets in and out alike. Sending packets again moves only one of the two."""
    sides: dict[tuple[str, str], dict[bool, int]] = {}
    for row, (component, name) in enumerate(panel.labels):
        if found := flow(name):
            sides.setdefault((component, found[0]), {})[found[1]] = row
    pairs = [(rows[True], rows[False]) for rows in sides.values() if len(rows) == 2]
    if not pairs:
        return []
    sent, received = np.array(pairs).T
    rows = panel.rows.take(sent).reset_index(drop=True).assign(topic="balance")
    rows["name"] += " for each packet received"
    values = ratio(panel.values[sent], panel.values[received])
    assert panel.seconds is not None
    return [Panel("metric", rows, panel.since, values, panel.seconds[sent])]
