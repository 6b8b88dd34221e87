"""Log tables as templates: lines that appear or surge, and lines that go missing."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from openrca_inspect.evidence.diagnosis import Template
from openrca_inspect.evidence.lapses import Steps, lapses, steps_by_component
from openrca_inspect.evidence.panel import Flags, Floats, Ints, Panel, quantile, ratio, tally
from openrca_inspect.evidence.plan import MINUTE, Section
from openrca_inspect.evidence.reading import Reader, numbered

_LINE_LENGTH, _TEMPLATE_LENGTH = 400, 160
_MASKS = (
    (r"\x1b\[[0-9;]*m", ""),
    (r"[\w.:-]*\d[\w.:-]*|\b[a-f]{8,}\b", "#"),
    (r"=[^\s,;)\]}]+", "=#"),
    (r"#([ ,/]*#)+", "#"),
    (r"\s+", " "),
)
_ERROR = r"(?i:\b(?:error|fatal|panic|critical|severe)\b)|Exception|[a-z]Error"
# So few that their bytes stay in the processor's cache.
_LINES_AT_ONCE = 1024
_MOST_TEMPLATES = 100
_SLOT = 10
# A table in which this many components write every minute is silent only when it is not recorded.
_BUSY_COMPONENTS = 3


def read_logs(reader: Reader, spans: dict[str, Steps]) -> tuple[list[Panel], list[Template]]:
    panels: list[Panel] = []
    templates: list[Template] = []
    for table in reader.tables("entries"):
        if found := _read(reader, table):
            rows, counts, recorded = found
            since = reader.plan.reach("entries")[0]
            routine = rows[~rows["is_error"]].assign(name='log lines like "' + rows["text"] + '"')
            # A minute in which nobody writes a line is no lapse of any one component.
            written = np.where(counts.any(axis=0), counts, np.nan)
            surges = _surges(rows, since, counts, recorded)
            panels += [surges, *lapses("log", since, steps_by_component(routine, written), spans)]
            first, last = ((at - since) / MINUTE for at in (reader.plan.start, reader.plan.end))
            within = counts[:, int(first) : int(np.ceil(last))].sum(axis=1)
            described = rows[["component", "text", "source", "is_error"]].to_numpy().tolist()
            templates += [
                Template(*cells, int(within[row]), surges.series(row))  # type: ignore[call-arg]
                for row, cells in enumerate(described)
            ]
    return panels, templates


def _read(reader: Reader, table: Section) -> tuple[pd.DataFrame, Floats, Floats] | None:
    """The templates, their lines in each minute, and the share of each minute that is recorded."""
    hosts: dict[str, int] = {}
    roles = table["entries"]
    level = roles["level"] or ("level" if "level" in table["columns"] else None)
    columns = {"component": roles["component"], "text": roles["text"], "level": level}
    parts, shapes, examples = [], [], []
    shape_count = 0
    for batch in reader.batches(table, "entries", **columns):
        lines = batch["text"].combine_chunks()
        if level:
            space = pa.scalar(" ", lines.type)
            lines = pc.binary_join_element_wise(batch["level"].combine_chunks(), lines, space)
        lines = pc.utf8_slice_codeunits(lines, 0, _LINE_LENGTH)
        encoded = pc.dictionary_encode(shapes_of(lines))
        shape = encoded.indices.to_numpy().astype(np.int64)
        parts.append((numbered(batch["component"], hosts), shape + shape_count, batch["second"]))
        shapes.append(encoded.dictionary)
        examples.append(_least(lines, shape))
        shape_count += len(encoded.dictionary)
    if not parts:
        return None
    host, shape, second = map(np.concatenate, zip(*parts, strict=True))
    example = pa.chunked_array(examples)
    # A template comes from the shape, never from an example, which depends on the line's batch.
    masked = pa.chunked_array(shapes)
    for pattern, mask in _MASKS:
        masked = pc.replace_substring_regex(masked, pattern, mask)
    text_of, texts = pd.factorize(pc.utf8_slice_codeunits(masked, 0, _TEMPLATE_LENGTH).to_pandas())
    row, keys = pd.factorize(host.astype(np.int64) * len(texts) + text_of[shape])
    rows = pd.DataFrame(
        {
            "component": np.array(list(hosts), object)[keys // len(texts)],
            "text": texts[keys % len(texts)],
            "source": _least(example, text_of).to_pandas().array[keys % len(texts)],
            "lines": np.bincount(row),
        }
    )
    rows["is_error"] = rows["text"].str.contains(_ERROR)
    order = ["component", "is_error", "lines", "text"]
    rows = rows.sort_values(order, ascending=[True, False, False, True])
    kept = rows.groupby(["component", "is_error"]).head(_MOST_TEMPLATES)
    place = pd.Index(kept.index).get_indexer(pd.Index(row))

    since, until = reader.plan.reach("entries")
    minutes = (until - since) // MINUTE
    counts = tally(place[place >= 0], second[place >= 0] // MINUTE, (len(kept), minutes))
    writers = (tally(host, second // MINUTE, (len(hosts), minutes)) > 0).sum(axis=0)
    slots = np.bincount(second // _SLOT, minlength=minutes * MINUTE // _SLOT).reshape(minutes, -1)
    recorded = (slots > 0).mean(axis=1)
    is_busy = np.median(writers[writers > 0]) >= _BUSY_COMPONENTS
    if not is_busy or np.median(recorded[writers > 0]) < 1:
        recorded = np.ones(minutes)
    return kept.reset_index(drop=True), counts, recorded


def shapes_of(lines: pa.Array) -> pa.Array:
    """The lines with a 0 for each number: a run of hexadecimal digits that holds a decimal one.

    Few shapes differ, which leaves little for the regular expressions. They are far slower.
    """
    starts = range(0, len(lines), _LINES_AT_ONCE)
    return pa.concat_arrays([_shapes_of_few(lines.slice(at, _LINES_AT_ONCE)) for at in starts])


def _shapes_of_few(lines: pa.Array) -> pa.Array:
    offsets = np.frombuffer(lines.buffers()[1], np.int64, len(lines) + 1, 8 * lines.offset)
    raw = np.frombuffer(lines.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    offsets = offsets - offsets[0]
    is_digit = (raw >= ord("0")) & (raw <= ord("9"))
    is_hex = is_digit | ((raw >= ord("a")) & (raw <= ord("f")))
    # Whether a byte and the one before it are hexadecimal digits of the same line.
    is_joined = np.zeros(len(raw) + 1, bool)
    is_joined[1:-1] = is_hex[1:] & is_hex[:-1]
    is_joined[offsets] = False
    is_number = _with_joined_letters(is_digit, is_joined)

    # The first byte of each number becomes a 0, and the others are dropped.
    is_dropped = is_number & is_joined[:-1]
    zeroed = raw.copy()
    zeroed[is_number & ~is_dropped] = ord("0")
    new_offsets = offsets - np.searchsorted(np.flatnonzero(is_dropped), offsets)
    buffers = [None, pa.py_buffer(new_offsets), pa.py_buffer(zeroed[~is_dropped])]
    return pa.Array.from_buffers(pa.large_string(), len(lines), buffers)


def _with_joined_letters(is_digit: Flags, is_joined: Flags) -> Flags:
    """Spread the digits' marks over the letters joined to them, to the right and then the left."""
    is_number = is_digit.copy()
    letters = np.flatnonzero(is_joined[1:-1] & is_number[:-1] & ~is_number[1:]) + 1
    while len(letters):
        is_number[letters] = True
        letters = letters[is_joined[letters + 1]] + 1
        letters = letters[~is_number[letters]]
    letters = np.flatnonzero(is_joined[1:-1] & is_number[1:] & ~is_number[:-1])
    while len(letters):
        is_number[letters] = True
        letters = letters[is_joined[letters]] - 1
    return is_number


def _least(lines: pa.Array, group: Ints) -> pa.Array:
    """Each group's first line in the alphabet, which the order of the rows does not change."""
    grouped = pa.table({"group": group, "line": lines}).group_by("group", use_threads=False)
    return grouped.aggregate([("line", "min")]).sort_by("group")["line_min"].combine_chunks()


def _surges(rows: pd.DataFrame, since: int, counts: Floats, recorded: Floats) -> Panel:
    topics = np.where(rows["is_error"], "error lines", "lines")
    rows = rows.assign(name='log lines a minute like "' + rows["text"] + '"', topic=topics)
    weights = np.broadcast_to(recorded, counts.shape)
    rates = ratio(counts, weights)
    noise = np.sqrt(np.maximum(quantile(rates, 0.5), 1))
    return Panel("log", rows, since, rates, None, weights, noise, direction=1)
