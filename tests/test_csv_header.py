"""Telemetry, an export and a list of labels have their header found, and rows read, alike."""

import csv
import gzip
import io
from pathlib import Path

import pytest

from openrca_inspect.cases.sheets import read_rows
from openrca_inspect.runtime.tables import csv_blocks
from openrca_inspect.runtime.tables.csv_header import SEPARATORS
from openrca_inspect.runtime.tables.csv_reader import CsvReader
from tests.import_support import T, imported, rows

TEXTS = ["a,b", "c;d|e\tf", 'say "hi"', "two\nlines", "unit\x1fseparator", "数"]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(first_name="note", separator=",", ending="\n", texts=TEXTS):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=csv.QUOTE_ALL)
    writer.writerow([first_name, "timestamp", "host", "message"])
    writer.writerows(["x", T + second, "a", line] for second, line in enumerate(texts))
    return text.getvalue()


def as_telemetry(path):
    return [text for batch in CsvReader(path).texts(["message"]) for text in batch[0].to_pylist()]


def as_export(path):
    imported(path)
    return [text for (text,) in rows("logs", "text")]


def as_labels(path):
    return [row["message"] for row in read_rows(path, ["timestamp", "message"])]


@pytest.mark.parametrize("read", [as_telemetry, as_export, as_labels])
@pytest.mark.parametrize(
    "text",
    [
        table("note, if any"),
        table("note\n(if any)"),
        "\ufeff" + table("备注", ending="\r\n"),
        "\n" * 60 + table(),
        "  \r" + table(ending="\r"),
    ],
    ids=["comma in a name", "name of two lines", "BOM", "blank lines", "line of spaces"],
)
def test_each_reader_finds_the_same_header(read, text):
    Path("t.csv").write_bytes(text.encode())
    assert read(Path("t.csv")) == TEXTS


@pytest.mark.parametrize("read", [as_export, as_labels])
@pytest.mark.parametrize("separator", SEPARATORS)
def test_a_title_and_another_separator_change_no_cell(read, separator):
    Path("t.csv").write_bytes(f'"Saved today\n\n{table("a;b,c", separator)}'.encode())
    assert read(Path("t.csv")) == TEXTS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_export_is_read_in_blocks_and_a_bad_line_is_quoted_as_written(monkeypatch, encoding):
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", 128)
    texts = [f"{text} {number}" for number in range(20) for text in TEXTS]
    content = f'Title\n{table(separator=";", texts=texts)}x;{T};a;"cut, short\n'
    Path("t.gz").write_bytes(gzip.compress(content.encode(encoding)))
    printed = imported("t.gz")
    assert [text for (text,) in rows("logs", "text")] == texts
    last_line = content.count("\n")
    assert f"""line {last_line}: 'x;{T};a;"cut, short'""" in printed
