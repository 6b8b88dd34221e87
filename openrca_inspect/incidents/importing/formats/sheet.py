"""A CSV file as people save it: its header, its batches of rows and its times."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from openrca_inspect.incidents.importing.fields import refuse_answers, with_role
from openrca_inspect.incidents.importing.intake import Intake
from openrca_inspect.incidents.importing.labels import EXACT, IDENTIFYING, fold
from openrca_inspect.incidents.importing.numbers import GAPS, decimal_mark, is_number
from openrca_inspect.incidents.importing.options import NotTelemetry, Unreadable
from openrca_inspect.incidents.importing.times import Clock
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.tables.csv_header import Header, possible_headers, read_head
from openrca_inspect.runtime.tables.csv_reader import CsvReader

MOST_COLUMNS = 10_000
_SAMPLED = 200
_CLOCK_ALONE = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[aApP][mM])?")
_STARTS_WITH_TIME = re.compile(r".{0,30}\d:\d\d|\d{9}|\d{1,4}[-/.]\d\d?[-/.]\d\d")
_JSON = re.compile(r'[\s\[]*\{\s*"')
_JSON_BELOW = re.compile(r'([^"\n]*\n)+[\[{]\n')
_NO_TIME = (
    "It is neither JSON nor a table with a column of times, nor a log whose lines have times. Name "
    "a table's column with --column time=NAME, or save a container's log with --timestamps."
)

Batch = list[pa.Array]


class Sheet:
    """Columns are known by their places, since Grafana repeats their names."""

    def __init__(self, file: IO[bytes], intake: Intake) -> None:
        self.intake, self.clock = intake, Clock(intake.options)
        # Grafana's "Download for Excel" is UTF-16.
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        text = io.TextIOWrapper(file, encoding)
        head = read_head(text)
        _refuse_other_formats(head, encoding)
        header = self._header_with_time(head)
        self.names = header.names
        self._separator = header.separator
        if len(self.names) > MOST_COLUMNS:
            raise Unreadable(f"It has over {MOST_COLUMNS:,} columns. Export fewer series.")
        places = [str(place) for place in range(len(self.names))]
        # The import puts the file's name before each message.
        self._reader = CsvReader(Path("it"), replace(header, names=places))
        text.seek(0)
        text.read(header.end)
        self._rest = self._batches(text)
        self._first = next(self._rest, None)
        if self._first is None:
            raise NotTelemetry(" ".join(["It has no rows.", *self._reader.defects]))
        self.samples = [_sample(cells) for cells in self._first]
        self.time_columns = self._time_columns(self._first)
        self._refuse_second_header([cells[:1] for cells in self._first])

    def __iter__(self) -> Iterator[Batch]:
        yield from map(self._without_headers, chain([self._first or []], self._rest))
        for defect in self._reader.defects:
            self.intake.warn(f"{defect}.")

    def find(self, role: str) -> int | None:
        found = with_role(role, self.names, self.intake.options.columns.get(role))
        return self.names.index(found[0]) if found else None

    def holds_numbers(self, column: int) -> bool:
        sample = self.samples[column]
        return sum(map(is_number, sample)) >= 0.6 * len(sample)

    def is_filled(self, column: int) -> bool:
        """In half of the first rows, or more."""
        cells = (self._first or [])[column]
        return bool(2 * pc.not_equal(cells, "").true_count >= len(cells))

    def mark(self, columns: list[int]) -> str:
        cells = (cell for column in columns for cell in self.samples[column])
        return self.intake.options.decimal or decimal_mark(cells, self._separator)

    def times(self, batch: Batch) -> NDArray[np.int64]:
        parts = [batch[column] for column in self.time_columns]
        return self.clock.read(pc.binary_join_element_wise(*parts, " "))

    def naming_columns(self) -> dict[int, str]:
        """Those that say where a row comes from, each with its label."""
        wanted = IDENTIFYING | {"labels", fold(self.intake.options.component or "service")}
        found = {at: name for at, name in enumerate(self.names) if fold(name) in wanted}
        exact = self.find("component")
        return found if exact is None else found | {exact: EXACT}

    def groups(
        self, batch: Batch, columns: dict[int, str]
    ) -> tuple[list[dict[str, str]], NDArray[np.intp]]:
        """Each distinct set of these columns' cells as labels, and which of them each row has."""
        if not columns:
            return [{}], np.zeros(len(batch[0]), np.intp)
        parts = (pc.replace_substring(batch[at], "\0", "") for at in columns)
        keys = pc.binary_join_element_wise(*parts, "\0").dictionary_encode()
        cells = (key.split("\0") for key in keys.dictionary.to_pylist())
        found = [dict(zip(columns.values(), row, strict=True)) for row in cells]
        for labels in found:
            # Grafana writes all the labels of a log line in one cell.
            for name in [name for name in labels if fold(name) == "labels"]:
                labels.update(labels_in(labels.pop(name)) | labels)
        return found, keys.indices.to_numpy()

    def leave_out(self, used: set[int | None]) -> None:
        rest = (at for at in range(len(self.names)) if at not in {*used, *self.time_columns})
        if names := [self.names[at] or "(no name)" for at in rest if self.samples[at]]:
            self.intake.warn(f"Columns left out: {', '.join(names)[:300]}.")

    def _header_with_time(self, head: str) -> Header:
        """The first row that names a time and is as wide as most, or else just that wide."""
        rows = [row for row in possible_headers(head) if _can_be_header(row)]
        if not rows:
            raise NotTelemetry(_NO_TIME)
        chosen_time = self.intake.options.columns.get("time")
        with_time = [row for row in rows if with_role("time", row.names, chosen_time)]
        usual_width = Counter(len(row.names) for row in rows).most_common(1)[0][0]
        fitting = [row for row in with_time or rows if len(row.names) >= usual_width] or with_time
        # A row comes once for each separator that splits it, and the finest split counts.
        same_row = [row for row in fitting if row.first_line == fitting[0].first_line]
        header = max(same_row, key=_filled_names)
        refuse_answers(header.names)
        if not with_time and _STARTS_WITH_TIME.match(header.names[0]):
            raise NotTelemetry(
                "It has no header. If it is a table, add a line that names its columns."
            )
        return header

    def _refuse_second_header(self, row: Batch) -> None:
        """As pandas writes for columns of two levels."""
        repeated = {name for name, count in Counter(self.names).items() if name and count > 1}
        below = [row[at][0].as_py() for at, name in enumerate(self.names) if name in repeated]
        if len({*below}) > 1 and not any(map(is_number, below)) and not self.times(row).any():
            raise Unreadable(
                "It has two rows of headings. Join them into one, such as cart_cpu, and pass "
                "--split _."
            )

    def _batches(self, text: IO[str]) -> Iterator[Batch]:
        def read(size: int) -> bytes:
            return text.read(size).encode()

        try:
            for block in self._reader.texts_from(read, self._reader.names):
                batch = [pc.utf8_trim_whitespace(cells) for cells in block.columns]
                is_filled = reduce(pc.or_, (pc.not_equal(cells, "") for cells in batch))
                if is_filled.true_count:
                    yield [cells.filter(is_filled) for cells in batch]
        except OpenRCAError as error:
            raise Unreadable(error.message) from None

    def _without_headers(self, batch: Batch) -> Batch:
        """Files that were joined repeat their header. Another header starts another table."""
        is_header = pc.equal(batch[at := self.time_columns[0]], self.names[at])
        if not self.names[at] or not is_header.true_count:
            return batch
        for name, cells in zip(self.names, batch, strict=True):
            if others := {*cells.filter(is_header).to_pylist()} - {name}:
                raise Unreadable(
                    f"It holds several tables: {min(others)[:80]!r} heads a second. Save each as "
                    "a file, or in Grafana choose 'Series joined by time'."
                )
        self.intake.skip("repeats of the header", is_header.true_count)
        return [cells.filter(pc.invert(is_header)) for cells in batch]

    def _holds_unix_times(self, column: int) -> bool:
        is_date_alone = any(len(cell) == len("YYYYMMDD") for cell in self.samples[column][:1])
        return self.holds_numbers(column) and not is_date_alone

    def _time_columns(self, batch: Batch) -> list[int]:
        """One that needs no flag is best. A date and a time of day may be in two."""
        names = with_role("time", self.names, self.intake.options.columns.get("time"))
        places = [self.names.index(name) for name in names] or [0]
        clocks = [at for at in places if any(map(_CLOCK_ALONE.fullmatch, self.samples[at][:1]))]
        dates = [at for at in places if at not in clocks]
        if self.find("span_id") is not None and "time" not in self.intake.options.columns:
            # A span's other time is when it was stored.
            dates.sort(key=lambda at: "start" not in fold(self.names[at]))
        if "time" not in self.intake.options.columns:
            dates.sort(key=lambda at: not self._holds_unix_times(at))
        doubt = None
        for date in dates:
            has_clock = self._holds_unix_times(date) or ":" in "".join(self.samples[date])
            if doubt and not has_clock and not clocks:
                # Every row would be put at midnight, though another column has its time.
                continue
            self.time_columns = [date] if has_clock else [date, *clocks[:1]]
            try:
                if self.times(batch).any():
                    return self.time_columns
            except Unreadable as error:
                doubt = doubt or error
        if names and not doubt:
            raise NotTelemetry(
                f"Its column {names[0]!r} holds no dates with times, but "
                f"{''.join(self.samples[places[0]][:1])[:60]!r}. Name another with --column "
                "time=NAME."
            )
        raise doubt or NotTelemetry(_NO_TIME)


def _refuse_other_formats(head: str, encoding: str) -> None:
    first_lines = [f"{line}\n" for line in head.split("\n")[:5]]
    if _JSON.match(head):
        raise Unreadable(f"It is JSON in {encoding.upper()}. Save it as UTF-8.")
    if _JSON_BELOW.match("".join(first_lines)):
        raise NotTelemetry("It has text above its JSON. Remove that, if it is an export.")
    if any(line.startswith("# TYPE ") for line in first_lines[:2]):
        raise NotTelemetry(
            "It is in Prometheus's text format. Export a range query's JSON, or give the "
            "server as --prometheus."
        )


def _can_be_header(row: Header) -> bool:
    return _filled_names(row) > 1 and "\0" not in "".join(row.names)


def _filled_names(row: Header) -> int:
    return sum(map(bool, row.names))


def labels_in(text: str) -> dict[str, str]:
    """Those of {a="b"}, {a=b} or {"a":"b"}."""
    pairs = re.findall(
        r'(?<![\w.])"?([\w.]++)"?\s*+[=:]\s*+(?:"((?:[^"\\]|\\.)*+)"|([^,}]*+))', text
    )
    return {name: quoted or bare.strip() for name, quoted, bare in pairs}


def _sample(cells: pa.Array) -> list[str]:
    distinct = cells.unique()
    spread = distinct[:: max(1, len(distinct) // _SAMPLED)].to_pylist()
    return [cell for cell in spread if cell.casefold() not in GAPS]
