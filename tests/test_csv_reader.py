"""The one CSV reader: a bad line costs only itself, from the file and from its copy alike."""

import csv
import io
import json
import random

import pyarrow as pa
import pytest

from openrca_inspect.backends.k8s.pod_checks import volume_problem
from openrca_inspect.runtime.protocol import Inventory
from openrca_inspect.runtime.tables import csv_blocks, parquet
from openrca_inspect.runtime.tables.conversion import build_copies
from openrca_inspect.runtime.tables.copies import Copy
from openrca_inspect.runtime.tables.csv_reader import CsvReader
from openrca_inspect.runtime.tables.rows import TableReader

NOON = 1614830400
NAMES = ["timestamp", "name", "value", "text"]
TEXTS = ["", "plain", "a,b", ",", '"', 'say "hi"', "two\nlines", "\r\n", "\nx", "数", "\ufeff"]


def as_line(row, ending="\n", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, quoting=quoting).writerow(row)
    return text.getvalue().removesuffix("\r\n") + ending


def texts_of(path):
    reader = CsvReader(path)
    rows = [[*row.values()] for batch in reader.texts(reader.names) for row in batch.to_pylist()]
    return rows, reader.defects


def copy_of(folder, text):
    (folder / "t.csv").write_text(text, newline="")
    source, top = str(folder / "t.csv"), str(folder / "copy")
    return Copy(source, top, "t.csv", "2021_03_04", "UTC", "timestamp", ["value"])


def builds(copy):
    said = []
    build_copies([copy], said.append)
    return len(said)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_an_unclosed_quote_costs_only_its_line(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", 128)
    for seed in range(60):
        draw = random.Random(seed)
        # A value that starts with a separator could validly close the quote of the bad line.
        texts = draw.sample([text for text in TEXTS if text[:1] not in {"\r", "\n", '"'}], 3)
        rows = [[str(NOON + n), draw.choice(texts), "1", draw.choice(texts)] for n in range(30)]
        quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        lines = [as_line(row, ending, quoting) for row in [NAMES, *rows]]
        at = draw.randint(1, len(lines))
        bad = draw.choice(['"1,a,2,b', '1,"a,2,b', '1,a,2,"b', '1,a,2,"', '1,"a",2,"b""'])
        text = "".join([*lines[:at], bad, ending, *lines[at:]])
        (tmp_path / "t.csv").write_text(text.removesuffix(draw.choice(["", ending])), newline="")
        number = len("".join(lines[:at]).splitlines()) + 1
        said = "1 row(s) have a quote that is never closed and are left out, such as line"
        assert texts_of(tmp_path / "t.csv") == (rows, [f"{said} {number}: {bad!r}"]), seed


def test_valid_files_read_as_written_wherever_a_block_ends(tmp_path, monkeypatch):
    draw = random.Random(0)
    rows = [draw.choices([*TEXTS, f"x\n{NOON},a,1,b\n"], k=4) for _ in range(200)]
    lines = [as_line(row, draw.choice(["\n", "\r\n"])) for row in [NAMES, *rows]]
    (tmp_path / "t.csv").write_text("\ufeff\n\n" + "".join(lines), newline="")
    for size in range(100, 130):
        monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", size)
        assert texts_of(tmp_path / "t.csv") == (rows, [])


def test_stray_quotes_do_not_pair_up_and_those_within_a_value_are_text(tmp_path):
    (tmp_path / "t.csv").write_text('a,b,c\n1,"x,y\n2,5" disk,y\n3,"x,y\n4,x,7"\n5,"x"y,z\n6,7","x')
    rows, (defect,) = texts_of(tmp_path / "t.csv")
    assert rows == [["2", '5" disk', "y"], ["4", "x", '7"'], ["5", "xy", "z"]]
    assert defect.endswith("""line 2: '1,"x,y', line 4: '3,"x,y', line 7: '6,7","x'""")


@pytest.mark.reference
@pytest.mark.parametrize("table", ["log/log_service.csv", "metric/metric_container.csv"])
def test_real_tables_lose_only_the_line_that_was_cut_short(reference, tmp_path, table):
    text = (reference / "dataset/Bank/telemetry/2021_03_04" / table).read_text()
    header, first, rest = text.split("\n", 2)
    (tmp_path / "t.csv").write_text(f'{header}\n{first}\n1,"cut short\n{rest}')
    rows, (defect,) = texts_of(tmp_path / "t.csv")
    assert rows == [*csv.reader(io.StringIO(text))][1:]
    assert "line 3:" in defect


def test_a_window_is_the_same_from_the_file_and_from_its_copy(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "ROWS_PER_GROUP", 2)
    rows = [[(NOON + n * 7 % 40) * 1000 ** (n % 2), "007", n, f"t\n{n}"] for n in range(40)]
    lines = [["timestamp", "Time", "value", "text"], *rows, ["never", "a", 1, "b"]]
    copy = copy_of(tmp_path, "".join(map(as_line, lines)) + f'1,"a\n{NOON + 3},a,slow,b\n')

    def read(*window):
        reader = TableReader(copy.csv, "timestamp", ["value"], copy.parquet)
        columns = {"who": "Time", "level": "value", "again": "value", "raw": "timestamp"}
        table = pa.concat_tables(reader.read(columns, *window))
        return table.sort_by([("time", "ascending"), ("who", "ascending")]), reader.defects

    everything, window = read(), read(NOON + 3, NOON + 30)
    assert (len(everything[0]), len(window[0]), len(window[1])) == (41, 28, 3)
    assert window[0].to_pylist()[1] == {
        **{"who": "a", "level": None, "again": None},
        **{"raw": NOON + 3, "time": (NOON + 3) * 10**6},
    }
    assert builds(copy) == 1
    with monkeypatch.context() as patch:
        patch.delattr(CsvReader, "texts")
        assert (read(), read(NOON + 3, NOON + 30)) == (everything, window)
    with copy.csv.open("a") as file:
        file.write(f"{NOON},late,1,b\n")
    assert len(read()[0]) == 42


def test_a_copy_that_may_have_lost_rows_is_built_again_and_never_served(tmp_path):
    copy = copy_of(tmp_path, f'{as_line(NAMES)}{NOON},a,1,"unclosed\n{NOON},b,2,c\n')
    builds(copy)
    summary = copy.summary()
    sizes = {copy.path: copy.csv.stat().st_size}

    def problem_in_a_pod():
        summaries = {copy.summary_file.name: json.loads(copy.summary_file.read_bytes())}
        return volume_problem(Inventory("", False, False, sizes, summaries), "data", sizes, [copy])

    older = {key: value for key, value in summary.items() if key != "quotes_checked"}
    copy.summary_file.write_text(json.dumps(older))
    assert copy.summary() is None
    assert "lacks an up-to-date columnar copy" in problem_in_a_pod()
    assert (builds(copy), builds(copy)) == (1, 0)
    assert copy.summary() == summary
    assert problem_in_a_pod() is None
