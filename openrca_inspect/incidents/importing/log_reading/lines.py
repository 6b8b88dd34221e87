"""A log of lines, each of text or of JSON. A line with no time belongs to the entry before it."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import IO

from openrca_inspect.incidents.importing.documents import MOST_BYTES, too_large
from openrca_inspect.incidents.importing.fields import level_of, with_role
from openrca_inspect.incidents.importing.intake import LONGEST_TEXT, Intake
from openrca_inspect.incidents.importing.log_reading import layouts, stacks
from openrca_inspect.incidents.importing.log_reading.dates import Calendar
from openrca_inspect.incidents.importing.log_reading.entries import Entry, EntryWriter, Labels
from openrca_inspect.incidents.importing.log_reading.prefixes import (
    Prefixes,
    labels_of_container,
    labels_of_file,
    program_of,
)
from openrca_inspect.incidents.importing.log_reading.records import SAMPLED, Records
from openrca_inspect.incidents.importing.log_reading.text_fields import (
    fields_in,
    is_all_pairs,
    json_object,
    pairs_in,
)
from openrca_inspect.incidents.importing.options import NotTelemetry
from openrca_inspect.runtime.tables.csv_header import SEPARATORS, possible_headers

_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_NAMES_ZONE = re.compile(r":\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d| (?:UTC|GMT))|^[\d.]+$")
_ANSWER = re.compile(r"(?i)\b(?:root[ _-]?cause\s*(?::|=|is\b|was\b)|ground[ _-]?truth)")
_LETTER = re.compile(r"[^\W\d_]")
_HEAD_CHARACTERS = 2**22
_LEAST_TIMED = 0.05
"""The share of its first lines, stacks aside, that must have a time for a file to be a log."""
_FEW_LINES = 50
_NO_TIME = "lines with no time near them, which `kubectl logs` and Docker add with --timestamps"


@dataclass
class _Stream:
    """One container's lines, or else the whole file's."""

    labels: Labels
    is_named_outside: bool
    last: Entry | None = None
    """It is not written yet, since more lines may belong to it."""
    last_is_record: bool = False
    more_lines: list[str] = field(default_factory=list)
    size: int = 0
    waiting: list[Entry] = field(default_factory=list)
    """Entries that came before the first time."""
    unfinished: str = ""


class LogLines:
    def __init__(self, file: IO[bytes], path: Path, intake: Intake) -> None:
        self._intake = intake
        self._path = path
        # PowerShell saves a program's output as UTF-16.
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        self._text = io.TextIOWrapper(file, encoding, errors="backslashreplace")
        self._is_cut_off = False
        self._lines = self._read_lines()
        self._head = _first_lines(self._lines)
        self._prefixes = Prefixes(self._head)
        self._bodies = [self._prefixes.split(line)[2] for line in self._head]
        records = [record for record in map(json_object, self._bodies) if record is not None]
        self._records = Records(intake, records)
        texts = [body for body in self._bodies if stacks.may_begin_entry(body)]
        self._layouts = _fitting_layouts(texts) if 2 * len(records) < len(texts) else layouts.USUAL
        self._is_json = 2 * len(records) >= len(texts) and bool(records)
        self._streams: dict[str, _Stream] = {}
        self._ended: list[Entry] = []
        self._latest_time = ""

    def release(self) -> None:
        """Leave the file open for another reader."""
        self._text.detach()

    def is_text_log(self) -> bool:
        texts = [line for line in self._head if stacks.may_begin_entry(line)]
        if not texts or texts[0].startswith("# ") or "\0" in texts[0]:
            return False
        if self._prefixes.are_present:
            return not self._names_time(texts[:1])
        timed = {line: entry for line in texts if (entry := self._timed(line))}
        has_words = any(_LETTER.search(entry.text) for entry in timed.values())
        if not has_words or sum(line in timed for line in texts) < _LEAST_TIMED * len(texts):
            return False
        # A table's rows begin with times too.
        above = texts[: texts.index(next(iter(timed)))][:_FEW_LINES]
        rows = [line.replace(entry.time, "time") for line, entry in timed.items()][:_FEW_LINES]
        return not (self._names_time(above) or (above and _are_a_table([above[-1], *rows])))

    def read(self) -> None:
        self._intake.account.format = "JSON logs" if self._is_json else "Text logs"
        if len(self._head) < _FEW_LINES and not self._is_json:
            _refuse_notes(self._head)
        saved_on = datetime.fromtimestamp(self._path.stat().st_mtime, UTC).date()
        first = [] if self._is_json else [*filter(None, map(self._timed, self._bodies))]
        if first and not self._prefixes.is_docker_json:
            self._intake.title = program_of(self._intake.title, self._path, first)
        self._calendar = Calendar(self._intake, saved_on, [entry.time for entry in first])
        EntryWriter(self._intake).write_all(self._entries())
        self._calendar.check()

    def _read_lines(self) -> Iterator[str]:
        while line := self._text.readline(MOST_BYTES + 1):
            if len(line) > MOST_BYTES:
                raise too_large()
            self._is_cut_off = line[-1] != "\n"
            line = line.rstrip("\n").lstrip("\0")
            yield _COLOUR.sub("", line) if "\x1b" in line else line

    def _names_time(self, lines: list[str]) -> bool:
        """Whether one of them is a table's header with a column of times."""
        rows = possible_headers("\n".join(lines))
        return any(len(row.names) > 1 and self._has_time(row.names) for row in rows)

    def _entries(self) -> Iterator[Entry]:
        for line in chain(self._head, self._lines):
            name, stamp, body, goes_on = self._prefixes.split(line)
            stream = self._streams.get(name) or self._new_stream(name)
            if goes_on and len(stream.unfinished) < LONGEST_TEXT * 16:
                stream.unfinished += body
                continue
            if stream.unfinished:
                body = stream.unfinished + body
                stream.unfinished = ""
            self._take(stream, stamp, body)
            yield from self._ended
            self._ended.clear()
        for stream in self._streams.values():
            if stream.unfinished:
                self._take(stream, self._latest_time, stream.unfinished)
        yield from self._ended
        for stream in self._streams.values():
            if stream.last and stream.last.time:
                stream.last.is_fragment |= self._is_cut_off
                yield _closed(stream, stream.last)
            elif stream.last:
                stream.waiting.append(_closed(stream, stream.last))
            if not self._latest_time and self._is_json:
                # The writer says what such a file lacks.
                yield from stream.waiting
            self._give_up_waiting(stream)

    def _new_stream(self, name: str) -> _Stream:
        labels = labels_of_container(name) if name else labels_of_file(self._path)
        self._streams[name] = _Stream(labels, is_named_outside=bool(labels))
        return self._streams[name]

    def _take(self, stream: _Stream, stamp: str, body: str) -> None:
        record = json_object(body)
        if record is not None and (stamp or stream.is_named_outside):
            outer = Entry(stamp, "", body, {}, stream.labels if stream.is_named_outside else ())
            entry = self._records.opened_json(outer, record)
            self._begin(stream, entry, is_record=True)
            return
        # Among text, JSON with no time of its own is something that the entry before prints.
        may_be_printed = not self._is_json and stream.last and stream.last.time
        if record is not None and (not may_be_printed or self._has_time(record)):
            for entry in self._records.entries(record):
                self._begin(stream, entry, is_record=True)
            return
        if self._is_json and body.startswith('{"'):
            self._intake.skip("lines of JSON that are cut short or damaged", example=body[:60])
            return
        timed = self._timed(body)
        if timed:
            self._begin(stream, self._completed(timed, stamp, body))
        elif self._goes_with_last(stream, stamp, body):
            stream.more_lines.append(body)
            stream.size += len(body) + 1
        elif body.strip():
            entry = Entry(stamp, level_of("", body), body, fields_in(body))
            entry.is_fragment = not stream.last and not stamp
            entry.unparsed = body if self._prefixes.is_docker_json else None
            self._begin(stream, entry)

    def _has_time(self, names: Iterable[str]) -> bool:
        return bool(with_role("time", names, self._intake.options.columns.get("time")))

    def _timed(self, line: str) -> Entry | None:
        if line[:1] in " \t":
            return None
        if "=" in line[:16] and is_all_pairs(line):
            pairs = pairs_in(line)
            if self._has_time(pairs):
                entry = next(self._records.entries(pairs))
                return entry if len(entry.time) >= len("1772460000") else None
        return layouts.timed_line(line, self._layouts)

    def _completed(self, entry: Entry, stamp: str, line: str) -> Entry:
        if self._prefixes.is_docker_json:
            entry.unparsed = line
        if stamp:
            entry.time = stamp
        elif self._is_json and not self._stands_alone(entry.time):
            # A stray line is no reason to ask for a flag. Those around it say when it was.
            return Entry("", entry.level, line, entry.fields)
        else:
            entry.time = self._calendar.completed(entry.time)
        record = json_object(entry.text)
        if record is not None:
            return self._records.opened_json(entry, record)
        if "status" not in entry.fields:
            entry.fields = fields_in(entry.text) | entry.fields
        return entry

    def _stands_alone(self, time: str) -> bool:
        has_zone = self._intake.options.timezone or _NAMES_ZONE.search(time)
        return bool(has_zone) and time[0] not in "-T"

    def _goes_with_last(self, stream: _Stream, stamp: str, line: str) -> bool:
        last = stream.last
        if not last or stream.last_is_record or stream.size + len(line) >= LONGEST_TEXT:
            return False
        if stacks.begins_apart(line, last.level):
            return False
        previous = stream.more_lines[-1] if stream.more_lines else last.text
        return not stamp or stacks.goes_on(previous, last.time, line, stamp)

    def _begin(self, stream: _Stream, entry: Entry, is_record: bool = False) -> None:
        last = stream.last
        if stream.is_named_outside or not (entry.labels or is_record):
            entry.labels = stream.labels
        else:
            stream.labels = entry.labels
        if last and last.time:
            self._ended.append(_closed(stream, last))
        elif last:
            stream.waiting.append(_closed(stream, last))
            if len(stream.waiting) > SAMPLED:
                self._give_up_waiting(stream)
        if entry.time:
            self._latest_time = entry.time
            for early in stream.waiting:
                early.time = entry.time
                early.labels = early.labels or entry.labels
                self._ended.append(early)
            if stream.waiting:
                self._intake.note("Lines before its first time are kept, at that time.")
                stream.waiting.clear()
        elif last and last.time:
            entry.time = self._latest_time if stacks.is_exit(entry.text) else last.time
            if is_record:
                self._intake.warn("Some entries have no time, and take that of the one before.")
        stream.last = entry
        stream.last_is_record = is_record
        stream.size = len(entry.text)

    def _give_up_waiting(self, stream: _Stream) -> None:
        for entry in stream.waiting:
            self._intake.skip(_NO_TIME, entry.text.count("\n") + 1, entry.text.partition("\n")[0])
        stream.waiting.clear()


def _closed(stream: _Stream, entry: Entry) -> Entry:
    if stream.more_lines:
        entry.text = "\n".join([entry.text, *stream.more_lines]).rstrip()
        stream.more_lines.clear()
    if not entry.level:
        entry.level = stacks.level_in(entry.text)
    return entry


def _first_lines(lines: Iterator[str]) -> list[str]:
    head = []
    size = 0
    for line in islice(lines, SAMPLED):
        head.append(line)
        size += len(line)
        if size > _HEAD_CHARACTERS:
            break
    return head


def _are_a_table(lines: list[str]) -> bool:
    for separator in SEPARATORS:
        widths = {len(row.names) for row in possible_headers("\n".join(lines), separator)}
        if len(widths) == 1 and widths != {1}:
            return True
    return False


def _fitting_layouts(lines: list[str]) -> list[layouts.Layout]:
    def timed_by(chosen: list[layouts.Layout]) -> list[Entry]:
        return [entry for line in lines if (entry := layouts.timed_line(line, chosen))]

    usual = len(timed_by(layouts.USUAL))
    tagged = timed_by(layouts.SYSLOG)
    if any("pid" in entry.fields for entry in tagged) and len(tagged) > 0.8 * usual:
        return layouts.SYSLOG + layouts.USUAL
    for loose in layouts.LOOSE:
        if len(timed_by([*layouts.USUAL, loose])) > max(2 * usual, len(lines) // 4):
            return [*layouts.USUAL, loose]
    return layouts.USUAL


def _refuse_notes(lines: list[str]) -> None:
    """An incident's timeline has times too, and often lies among the exports."""
    if any(_ANSWER.search(line) for line in lines) and not any(map(stacks.is_frame, lines)):
        raise NotTelemetry(
            "It names a root cause, which a model must not see among the telemetry. If it is a "
            "log, remove those lines."
        )
