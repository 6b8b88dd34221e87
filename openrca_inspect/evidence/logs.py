"""Log tables as templates: lines that appear or surge, and lines that go missing."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from openrca_inspect.evidence.diagnosis import Template
from openrca_inspect.evidence.lapses import Steps, lapses, steps_by_component
from openrca_inspect.evidence.log_examples import Examples, earliest_of_each_minute
from openrca_inspect.evidence.log_text import ESCAPE_CODE, TELLING_FIELD
from openrca_inspect.evidence.panel import (
    Flags,
    Floats,
    Ints,
    Panel,
    quantile,
    ratio,
    tally,
    unless_began_lower,
)
from openrca_inspect.evidence.plan import MINUTE, Section
from openrca_inspect.evidence.reading import Reader, numbered
from openrca_inspect.evidence.silences import activity

_LINE_LENGTH, _TEMPLATE_LENGTH = 400, 160
_MASKS = (
    # Docker's JSON around a line, and colours.
    (rf'\{{"log":"|(\\n)?","stream":.*|{ESCAPE_CODE}', ""),
    (r"""(?i)\berr(or)?"?[:=] ?(null|<?nil>?|none|false|"")""", ""),
    (r"[\w.:-]*\d[\w.:-]*|\b[a-f]{8,}\b", "#"),
    (r"=[^\s,;)\]}]+", "=#"),
    (r"#([ ,/]*#)+", "#"),
    (r"\s+", " "),
)
# The frames and stock phrases of a stack, which would push the exception out of the template.
_FRAMES = r"\n([ \t]|Traceback \(most|During handling of the|The above exception was)[^\n]*"
_IN_QUOTES = r'(?:[^"\\]|\\.)*'
# Any field of a flat JSON object. Only a telling one's name and text are captured.
_FIELD = (
    rf'[{{,] ?(?:"({TELLING_FIELD})": ?"({_IN_QUOTES})"'
    rf'|"{_IN_QUOTES}": ?(?:"{_IN_QUOTES}"|[^,]*))}}?'
)
_GRAVE_LEVEL = r"(?i:err|error|fatal|panic|crit|critical|severe|emerg|alert)"
_MILD_LEVEL = r"(?i:trace|debug|verbose|info|information|notice|warn|warning)"
_ERROR = rf"^{_GRAVE_LEVEL}\b|(?i:\b(?:error|fatal|panic|critical|severe)\b)|Exception|[a-z]Error"
# So few that their bytes stay in the processor's cache.
_LINES_AT_ONCE = 1024
_MOST_TEMPLATES = 100
_SLOT = 10
_FAR_FEWER = 3
# One that writes in so many minutes on end, or up to the end, was exported from its first line on.
_STEADY_MINUTES = 8
# A table in which this many components write every minute is silent only when it is not recorded.
_BUSY_COMPONENTS = 3


def read_logs(reader: Reader, spans: dict[str, Steps]) -> tuple[list[Panel], list[Template]]:
    """Each series has a `line_from`, which gives a real line of its template near a time."""
    panels: list[Panel] = []
    templates: list[Template] = []
    for table in reader.tables("entries"):
        if found := _read(reader, table):
            rows, counts, recorded = found
            since = reader.plan.reach("entries")[0]
            surges = _surges(rows, since, counts, recorded * _exported(rows, counts, reader))
            panels += [surges, *_lapses(rows, since, counts, spans)]
            panels.append(activity("log", since, rows["component"].tolist(), counts))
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
    texts: dict[str, int] = {}
    roles = dict(table["entries"])
    if not roles["level"] and "level" in table["columns"]:
        roles["level"] = "level"
    parts, examples = [], []
    for batch in reader.batches(table, "entries", **roles):
        key = numbered(batch["component"], hosts).astype(np.int64) << 32 | _templates(batch, texts)
        second = batch["second"].to_numpy()
        parts.append((key, second))
        earliest = earliest_of_each_minute(key, second)
        examples.append(batch.take(earliest).append_column("key", pa.array(key[earliest])))
    if not parts:
        return None
    key, second = map(np.concatenate, zip(*parts, strict=True))
    row, keys = pd.factorize(key)
    rows = pd.DataFrame(
        {
            "component": np.array(list(hosts), object)[keys >> 32],
            "text": np.array(list(texts), object)[keys % 2**32],
            "lines": np.bincount(row),
        }
    )
    is_mild = rows["text"].str.match(rf"\W*{_MILD_LEVEL}\b")
    rows["is_error"] = rows["text"].str.contains(_ERROR) & ~is_mild
    order = ["component", "is_error", "lines", "text"]
    rows = rows.sort_values(order, ascending=[True, False, False, True])
    kept = rows.groupby(["component", "is_error"]).head(_MOST_TEMPLATES)
    place = pd.Index(kept.index).get_indexer(pd.Index(row))

    since, until = reader.plan.reach("entries")
    lines = pa.concat_tables(examples)
    place_of_line = pd.Index(keys[kept.index]).get_indexer(pd.Index(lines["key"].to_numpy()))
    line_from = Examples(lines, place_of_line, since).line_from
    kept = kept.reset_index(drop=True)
    kept["line_from"] = np.array([partial(line_from, at) for at in kept.index])
    kept["source"] = [line_from(at, reader.plan.start).text for at in kept.index]

    minutes = (until - since) // MINUTE
    counts = tally(place[place >= 0], second[place >= 0] // MINUTE, (len(kept), minutes))
    writers = (tally(key >> 32, second // MINUTE, (len(hosts), minutes)) > 0).sum(axis=0)
    slots = np.bincount(second // _SLOT, minlength=minutes * MINUTE // _SLOT).reshape(minutes, -1)
    recorded = (slots > 0).mean(axis=1)
    is_busy = np.median(writers[writers > 0]) >= _BUSY_COMPONENTS
    if not is_busy or np.median(recorded[writers > 0]) < 1:
        recorded = np.ones(minutes)
    return kept, counts, recorded


def _templates(batch: pa.Table, texts: dict[str, int]) -> Ints:
    """The number in `texts` of each line's template."""
    lines = batch["text"].combine_chunks()
    raw, _ = _bytes_and_offsets(lines)
    if (raw == ord("\n")).any():
        has_stack = pc.match_substring_regex(lines, r"\n")
        without_frames = pc.replace_substring_regex(lines.filter(has_stack), _FRAMES, " ")
        lines = pc.replace_with_mask(lines, has_stack, without_frames)
    if "level" in batch.column_names:
        level, space = batch["level"].combine_chunks(), pa.scalar(" ", lines.type)
        lines = pc.binary_join_element_wise(level, lines, space)
        if "fields" in batch.column_names:
            lines = _with_telling_fields(lines, level, batch["fields"].combine_chunks())
    encoded = pc.dictionary_encode(shapes_of(pc.utf8_slice_codeunits(lines, 0, _LINE_LENGTH)))
    masked = encoded.dictionary
    for pattern, mask in _MASKS:
        masked = pc.replace_substring_regex(masked, pattern, mask)
    masked = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(masked, 0, _TEMPLATE_LENGTH))
    template_of_shape = numbered(pa.chunked_array([masked]), texts)
    return np.asarray(template_of_shape[encoded.indices.to_numpy()])


def _with_telling_fields(lines: pa.Array, level: pa.Array, fields: pa.Array) -> pa.Array:
    """One message of an error may stand for many, which only its fields tell apart."""
    levels = pc.dictionary_encode(level)
    is_grave = pc.match_substring_regex(levels.dictionary, f"^{_GRAVE_LEVEL}$").take(levels.indices)
    told = pc.replace_substring_regex(fields.filter(is_grave), _FIELD, r" \1 \2")
    joined = pc.binary_join_element_wise(lines.filter(is_grave), told, pa.scalar("", lines.type))
    return pc.replace_with_mask(lines, is_grave, joined)


def shapes_of(lines: pa.Array) -> pa.Array:
    """The lines with a 0 for each number: a run of hexadecimal digits that holds a decimal one.

    Few shapes differ, which leaves little for the regular expressions. They are far slower.
    """
    starts = range(0, len(lines), _LINES_AT_ONCE)
    return pa.concat_arrays([_shapes_of_few(lines.slice(at, _LINES_AT_ONCE)) for at in starts])


def _bytes_and_offsets(lines: pa.Array) -> tuple[Ints, Ints]:
    offsets = np.frombuffer(lines.buffers()[1], np.int64, len(lines) + 1, 8 * lines.offset)
    raw = np.frombuffer(lines.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    return raw, offsets - offsets[0]


def _shapes_of_few(lines: pa.Array) -> pa.Array:
    raw, offsets = _bytes_and_offsets(lines)
    is_digit = (raw >= ord("0")) & (raw <= ord("9"))
    is_hex = is_digit | ((raw >= ord("a")) & (raw <= ord("f")))
    # Whether a byte and the one before it are hexadecimal digits of the same line.
    is_joined = np.zeros(len(raw) + 1, bool)
    is_joined[1:-1] = is_hex[1:] & is_hex[:-1]
    is_joined[offsets] = False
    is_number = _with_joined_letters(is_digit, is_joined)

    # The first byte of each number becomes a 0, and the others are dropped.
    is_dropped = is_number & is_joined[:-1]
    zeroed = raw * ~is_number + np.uint8(ord("0")) * is_number
    kept = np.flatnonzero(~is_dropped)
    buffers = [None, pa.py_buffer(np.searchsorted(kept, offsets)), pa.py_buffer(zeroed.take(kept))]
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


def _lapses(rows: pd.DataFrame, since: int, counts: Floats, spans: dict[str, Steps]) -> list[Panel]:
    routine = rows[~rows["is_error"]].assign(name='log lines like "' + rows["text"] + '"')
    # A minute in which nobody writes a line is no lapse of any one component.
    written = np.where(counts.any(axis=0), counts, np.nan)
    panels = lapses("log", since, steps_by_component(routine, written), spans)
    keys = zip(routine["component"].tolist(), routine["name"].tolist(), strict=True)
    line_from = dict(zip(keys, routine["line_from"].tolist(), strict=True))
    for panel in panels:
        steps = zip(panel.rows["component"].tolist(), panel.rows["step"].tolist(), strict=True)
        earlier_lines = [partial(line_from[step], backwards=True) for step in steps]
        panel.rows["line_from"] = np.array(earlier_lines)
    return panels


def _exported(rows: pd.DataFrame, counts: Floats, reader: Reader) -> Flags:
    """For each template, the minutes that the export reaches. Elsewhere, no line means nothing.

    A log that has only errors, or only now and then a line, is empty while all is well.
    """
    since = reader.plan.reach("entries")[0]
    first = (min(seconds[0] for seconds in reader.measured.values()) - since) // MINUTE
    last = (max(seconds[-1] for seconds in reader.measured.values()) - since) // MINUTE
    is_routine = ~rows["is_error"].to_numpy()
    starts = np.zeros(len(rows), int)
    components = rows.groupby("component").indices
    is_dense = len(components) >= _BUSY_COMPONENTS and bool(is_routine.any())
    for own in components.values():
        written = np.flatnonzero(counts[own[is_routine[own]]].any(axis=0))
        is_unbroken = len(written) > 2 and len(written) > np.ptp(written)
        if is_unbroken and (len(written) >= _STEADY_MINUTES or written[-1] >= last - 1):
            starts[own] = counts[own].any(axis=0).argmax()
            is_dense = True
    if is_dense:
        first, last = np.flatnonzero(counts.any(axis=0))[[0, -1]]
    minutes = np.arange(counts.shape[1])
    return np.asarray((minutes >= np.maximum(starts, first)[:, None]) & (minutes <= last))


def _surges(rows: pd.DataFrame, since: int, counts: Floats, recorded: Floats) -> Panel:
    topics = np.where(rows["is_error"], "error lines", "lines")
    rows = rows.assign(name='log lines a minute like "' + rows["text"] + '"', topic=topics)
    weights = np.broadcast_to(recorded, counts.shape)
    rates = ratio(counts, weights)
    noise = np.sqrt(unless_began_lower(quantile(rates, 0.5), rates, _FAR_FEWER).clip(1))
    return Panel("log", rows, since, rates, None, weights, noise, direction=1)
