"""Span tables as numbers: each span's own time, and the calls between components."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from openrca_inspect.evidence.lapses import MOST_STEPS, Steps, lapses, steps_by_component
from openrca_inspect.evidence.panel import Floats, Ints, Panel, ratio, tally
from openrca_inspect.evidence.plan import MINUTE, Section
from openrca_inspect.evidence.reading import Reader, numbered
from openrca_inspect.evidence.silences import activity
from openrca_inspect.evidence.span_messages import SpanMessages

_UNITS_PER_MS = {"s": 1e-3, "ms": 1, "us": 1e3, "ns": 1e6}
_OPERATION_COLUMNS = ("operation", "operation_name")
_NOBODY = 0
_ID_BYTES = 128
_MULTIPLIERS = np.random.default_rng(0).integers(0, 2**63, _ID_BYTES // 8, np.uint64) * 2 + 1
# Spans of one minute share its load, so more of them than this say little more.
_ENOUGH_SPANS = 10
_LEAST_NOISE = 0.15


@dataclass(frozen=True)
class Traces:
    hosts: list[str]
    panels: list[Panel]
    steps: dict[str, Steps]
    calls: pd.DataFrame
    """Each call's `minute`, `caller`, `callee`, whether it `failed`, and its `wait` in ms."""


def read_spans(reader: Reader) -> Traces | None:
    hosts, operations = {"": _NOBODY}, {"": _NOBODY}
    since, until = reader.plan.reach("spans")
    messages = SpanMessages(since)
    parts = []
    for table in reader.tables("spans"):
        roles = table["spans"]
        keys = ("component", "id", "parent", "duration", "trace", "callee", "status", "message")
        operation = next((name for name in table["columns"] if name in _OPERATION_COLUMNS), None)
        columns = {key: roles[key] for key in keys} | {"operation": operation}
        batches = reader.batches(table, "spans", **columns)
        parts += [_compact(batch, roles, hosts, operations, messages) for batch in batches]
    if not parts:
        return None
    spans = _joined(parts)
    names = _renumber(spans, ("host", "callee"), hosts)
    operation_names = _renumber(spans, ("operation",), operations)
    _sort_and_drop_repeats(spans)
    host, callee = spans["host"], spans["callee"]
    minute, ms, failed, count = spans["minute"], spans["ms"], spans["failed"], len(host)

    parents = pd.Index(spans["id"]).get_indexer(pd.Index(spans["parent"]))
    # Some tracers make a root span its own parent.
    child = np.flatnonzero((parents >= 0) & (parents != np.arange(count)))
    parent = parents[child]
    children = np.bincount(parent, minlength=count)
    own = (ms - np.bincount(parent, ms[child], count)).clip(0)
    # A failure spreads to every span above it. Only the lowest says where it began.
    failed_first = failed & (np.bincount(parent, failed[child], count) == 0)
    is_remote = host[child] != host[parent]
    child, parent = child[is_remote], parent[is_remote]
    # A database records no span, so all that is known of the call is the caller's.
    leaf = np.flatnonzero((children == 0) & (callee != _NOBODY) & (callee != host))
    calling = np.r_[parent, leaf]
    shares = np.bincount(calling, minlength=count)
    calls = pd.DataFrame(
        {
            "minute": minute[calling],
            "caller": host[calling],
            "callee": np.r_[host[child], callee[leaf]],
            "failed": failed[np.r_[child, leaf]],
            "wait": own[calling] / shares[calling],
        }
    )

    shape = len(names), (until - since) // MINUTE

    def panel(name: str, topic: str, at: tuple[Ints, Ints], of: Floats) -> Panel:
        rows = pd.DataFrame({"component": names, "name": name, "topic": topic, "source": ""})
        counts = tally(*at, shape)
        means, weights = ratio(tally(*at, shape, of), counts), counts.clip(0, _ENOUGH_SPANS)
        return Panel("trace", rows, since, means, None, weights, _LEAST_NOISE, direction=1)

    works = shares == 0
    # The geometric mean, which one very slow span does not move far.
    logs = panel(
        "own time of a span (ms)", "own time", (host[works], minute[works]), np.log1p(own[works])
    )
    steps = _steps(names, operation_names, host, spans["operation"], minute, shape[1])
    panels = [replace(logs, values=np.expm1(logs.values), is_duration=True)]
    panels += lapses("trace", since, steps, {})
    panels.append(activity("trace", since, names, tally(host, minute, shape)))
    host[leaf] = callee[leaf]
    failures = panel("share of spans that fail", "failed calls", (host, minute), failed_first)
    failures.rows["line_from"] = pd.Series([partial(messages.line_from, name) for name in names])
    examples = (messages.line_from(name, reader.plan.start, np.inf) for name in names)
    failures.rows["source"] = [line.text if line else "" for line in examples]
    return Traces(names, [*panels, failures], steps, calls)


def _steps(
    hosts: list[str], operations: list[str], host: Ints, operation: Ints, minute: Ints, minutes: int
) -> dict[str, Steps]:
    row, keys = pd.factorize(host.astype(np.int64) * len(operations) + operation)
    names = np.array([f"spans of {name}" if name else "spans" for name in operations], object)
    rows = pd.DataFrame(
        {
            "component": np.array(hosts, object)[keys // len(operations)],
            "name": names[keys % len(operations)],
            "count": np.bincount(row),
        }
    )
    rows = rows.sort_values(["count", "name"], ascending=False)
    kept = rows.groupby("component").head(MOST_STEPS)
    place = kept.index.get_indexer(pd.RangeIndex(len(keys)))[row]
    counts = tally(place[place >= 0], minute[place >= 0], (len(kept), minutes))
    return steps_by_component(kept.reset_index(), counts)


def _compact(
    batch: pa.Table,
    roles: Section,
    hosts: dict[str, int],
    operations: dict[str, int],
    messages: SpanMessages,
) -> dict[str, np.ndarray]:
    """Spans as numbers only, since an hour of them can be millions."""
    nobody, has_operation = np.zeros(len(batch), np.int8), "operation" in batch.column_names
    # Tripled, so that a span whose id is that of its trace does not cancel out.
    trace = _hashed(batch["trace"]) * np.uint64(3) if roles["trace"] else np.uint64(0)
    failed = nobody.astype(bool)
    if roles["status"]:
        fine = pa.array(["", *map(str.lower, roles["succeeded"])])
        failed = ~pc.is_in(pc.utf8_lower(batch["status"]), fine).to_numpy()
    if roles["message"]:
        messages.add(batch, failed)
    ms = batch["duration"].to_numpy() / _UNITS_PER_MS[roles["duration_unit"]]
    spans = {
        "id": _hashed(batch["id"]) ^ trace,
        "parent": _hashed(batch["parent"]) ^ trace,
        "minute": (batch["second"].to_numpy() // MINUTE).astype(np.int16),
        "ms": ms.clip(0, 1e12).astype(np.float32),
        "host": numbered(batch["component"], hosts),
        "callee": numbered(batch["callee"], hosts) if roles["callee"] else nobody,
        "operation": numbered(batch["operation"], operations) if has_operation else nobody,
        "failed": failed,
    }
    is_whole = np.isfinite(ms) & (spans["host"] != _NOBODY)
    return {name: column[is_whole] for name, column in spans.items()}


def _hashed(ids: pa.ChunkedArray) -> NDArray[np.uint64]:
    """pandas would first make a Python string of each id, which takes ten times as long."""
    raw = pc.binary_slice(ids.combine_chunks().cast(pa.binary()), -_ID_BYTES)
    words = pc.max(pc.binary_length(raw)).as_py() // 8 + 1
    padded = pc.ascii_rpad(raw.view(pa.string()), 8 * words, "\0")
    cells = np.frombuffer(padded.buffers()[2], np.uint64, words * len(raw)).reshape(-1, words)
    mixed = cells[:, : len(_MULTIPLIERS)] * _MULTIPLIERS[:words]
    return np.asarray((mixed ^ (mixed >> np.uint64(32))) @ _MULTIPLIERS[:words])


def _joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Empties the parts, to save memory."""
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in [*parts[0]]}


def _renumber(
    spans: dict[str, np.ndarray], columns: tuple[str, ...], numbers: dict[str, int]
) -> list[str]:
    """Number the columns' texts by the alphabet, not in the order met. Returns the texts."""
    texts = sorted(numbers)
    place = np.argsort([numbers[text] for text in texts]).astype(np.int32)
    for column in columns:
        spans[column] = place[spans[column]]
    return texts


def _sort_and_drop_repeats(spans: dict[str, np.ndarray]) -> None:
    """Leave one span of each id, in the order of the ids, whatever order the rows came in.

    Of those that share an id, the one of the earliest minute stays, and then the longest.
    """
    order = np.argsort(spans["id"])
    is_repeat = np.r_[False, np.diff(spans["id"][order]) == 0][: len(order)]
    is_shared = is_repeat | np.roll(is_repeat, -1)
    shared = order[is_shared]
    keys = [spans["id"][shared], spans["minute"][shared], -spans["ms"][shared]]
    keys += [spans[name][shared] for name in ("parent", "host", "callee", "operation", "failed")]
    # `lexsort` sorts by its last key first.
    order[is_shared] = shared[np.lexsort(keys[::-1])]
    kept = order[~is_repeat]
    for name in spans:
        spans[name] = spans[name][kept]
