"""A read that the CSV cache serves is the one that pandas would give."""

import itertools
import os
import pickle
import traceback
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from openrca_inspect.runtime.csv_cache import making
from openrca_inspect.runtime.csv_cache.entries import Entry, version_of
from openrca_inspect.runtime.csv_cache.serving import ReadServer
from openrca_inspect.synth import synthesize

PANDAS_OWN = pd.read_csv
# Enough for pandas to read in parallel, and to infer types for several stretches of rows.
MANY = 2**18 + 5
OVERFLOWING = "21030400016232062871"


class Cache:
    def __init__(self, folder):
        self.data, self.frames = folder / "data", folder / "frames"
        self.data.mkdir()
        self.frames.mkdir()
        self.server = ReadServer(self.data, self.frames)
        self.server.install()
        self._names = itertools.count()

    def store(self, content):
        """As the host does. Where pandas raises, nothing is stored."""
        csv = self.data / f"{next(self._names)}.csv"
        csv.write_bytes(content if isinstance(content, bytes) else content.encode())
        entry = self.entry(csv)
        try:
            making.make(csv, entry.frame_file, 2**40)
        except ValueError:
            return csv
        entry.seal(version_of(csv))
        return csv

    def entry(self, csv):
        return Entry.within(self.frames, csv.name, csv)

    def is_served(self, *args, **options):
        """Also checks that the outcome is pandas' own, whoever gave it."""
        before = self.server.served
        ours, our_warnings = outcome(pd.read_csv, args, options)
        theirs, their_warnings = outcome(PANDAS_OWN, args, options)
        assert our_warnings == their_warnings
        if isinstance(theirs, pd.DataFrame):
            assert_same(ours, theirs)
            if "usecols" not in options:
                assert ours.memory_usage().equals(theirs.memory_usage())
        else:
            assert ours == theirs
        return self.server.served > before


def outcome(read, args, options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = read(*args, **options)
        except Exception:
            result = traceback.format_exc()
    return result, [(one.category, str(one.message), one.filename, one.lineno) for one in caught]


def assert_same(ours, theirs):
    assert ours.dtypes.equals(theirs.dtypes)
    for axis, other in zip(ours.axes, theirs.axes, strict=True):
        pd.testing.assert_index_equal(axis, other, exact=True)
    for name in theirs:
        mine, other = ours[name], theirs[name]
        if isinstance(other.dtype, np.dtype) and other.dtype.isbuiltin:
            assert mine.dtype is other.dtype
        if other.dtype == np.dtype(object):
            # Lists tell 1 from "1", and one NaN from another.
            assert mine.tolist() == other.tolist()
            assert list(map(type, mine)) == list(map(type, other))
        elif isinstance(other.dtype, np.dtype):
            assert mine.to_numpy().tobytes() == other.to_numpy().tobytes()
        else:
            assert mine.equals(other)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(pd, "read_csv", PANDAS_OWN)
    return Cache(tmp_path)


def table(**stretches):
    """Each column is given as stretches of a cell and a count. A last one pads the rows."""
    columns = [
        [cell for cell, count in parts for _ in range(count)] for parts in stretches.values()
    ]
    rows = (f"{','.join(cells)},padding-to-megabytes\n" for cells in zip(*columns, strict=True))
    return f"{','.join(stretches)},padding\n{''.join(rows)}"


def check_every_way(cache, csv):
    """Returns whether the plain read was served."""
    names = list(PANDAS_OWN(csv, nrows=0))
    for usecols in (names[:1], names[:0:-1], range(len(names))):
        cache.is_served(csv, usecols=usecols)
    return cache.is_served(str(csv))


@pytest.mark.parametrize("realism", ["clean", "real"])
def test_every_table_of_the_three_systems(cache, tmp_path, realism):
    systems = ["Bank", "Telecom", "Market/cloudbed-1"]
    synthesize(tmp_path / "made", systems, cases=1, days=1, size="tiny", realism=realism)
    files = list((tmp_path / "made").glob("**/telemetry/*/*/*.csv"))
    assert len(files) == 18
    for file in files:
        csv = cache.store(file.read_bytes())
        assert check_every_way(cache, csv), file
        assert cache.is_served(csv, usecols=[1]), file


@pytest.mark.reference
def test_the_real_files(cache, reference):
    folders = [reference / "dataset" / "Bank" / "telemetry", reference / "exports"]
    files = [file for folder in folders for file in folder.rglob("*.csv")]
    assert len(files) >= 6
    for file in files:
        assert check_every_way(cache, cache.store(file.read_bytes())), file


CELLS = st.sampled_from(
    [
        *("", "0", "-0", "7", "007", "-3", "1.5", "1e400", "-0.0", "inf", "NaN", "None", "NA"),
        *("True", "TRUE", "false", "Ok", "200", " 1", "é漢", "\x1b[31mred", "a\0b"),
        *(OVERFLOWING, "9223372036854775808", "9007199254740993", "369-gate@0824"),
        *('"a,b"', '"say ""x"""', '"two\nlines"', 'stray"quote', '"unclosed'),
    ]
)
ROWS = st.lists(CELLS, min_size=3, max_size=3) | st.lists(CELLS, max_size=5)
HEADERS = st.sampled_from(["a,b,c", "a,b,c", "\ufeffa,b,c", "a,a,c", "a,,c", "a,b", "\n1,2,NA"])
SELECTIONS = st.lists(st.sampled_from(["a", "b", "c", "a.1", "x"])) | st.lists(st.integers(-1, 3))


@settings(max_examples=120, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(HEADERS, st.lists(ROWS, max_size=6), st.sampled_from(["\n", "\r\n"]), SELECTIONS)
def test_quirks_and_broken_rows(cache, header, rows, line_end, usecols):
    csv = cache.store(line_end.join([header, *map(",".join, rows)]))
    assert cache.is_served(csv) == cache.entry(csv).is_ready()
    cache.is_served(csv, usecols=usecols)


@pytest.mark.slow
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(CELLS, CELLS, st.integers(1, MANY)), min_size=2, max_size=2))
def test_types_that_change_within_a_large_file(cache, columns):
    stretches = {
        name: [(first, count), (second, 2 * MANY - count)]
        for name, (first, second, count) in zip("ab", columns, strict=True)
    }
    csv = cache.store(table(**stretches))
    for usecols in (["a"], ["b", "padding"]):
        cache.is_served(csv, usecols=usecols)
    assert cache.is_served(csv) == cache.entry(csv).is_ready()
    csv.unlink()


def test_a_mixed_column_keeps_its_values_and_its_warning(cache):
    status = [("0", MANY), ("Ok", 9), ("", 1)]
    csv = cache.store(table(status=status, id=[("", 1), (OVERFLOWING, MANY + 9)]))
    assert cache.is_served(csv)
    with pytest.warns(pd.errors.DtypeWarning, match="mixed types"):
        assert pd.read_csv(csv)["status"].iloc[[0, -2]].tolist() == [0, "Ok"]
    assert cache.is_served(csv, usecols=["padding"])
    assert not cache.is_served(csv, usecols=["status"])
    with warnings.catch_warnings(), pytest.raises(pd.errors.DtypeWarning):
        warnings.simplefilter("error")
        pd.read_csv(csv)


def test_text_with_a_long_gap_keeps_its_warning_in_a_selection(cache):
    csv = cache.store(table(rare=[("", MANY), ("db_003", 9)], value=[("", MANY), ("0.5", 9)]))
    with pytest.warns(pd.errors.DtypeWarning, match="mixed types"):
        pd.read_csv(csv, usecols=["rare"])
    assert check_every_way(cache, csv)
    assert cache.is_served(csv, usecols=["value", "padding"])


def test_text_of_many_chunks_is_the_same_when_rows_are_picked(cache):
    whole = [("é漢", MANY - 7), ("gw01", 7)]
    csv = cache.store(table(whole=whole, with_gaps=[("x", MANY - 1), ("", 1)]))
    assert check_every_way(cache, csv)
    ours, theirs = (read(csv).iloc[[MANY - 1, 0, MANY // 2]] for read in (pd.read_csv, PANDAS_OWN))
    assert_same(ours, theirs)
    assert ours.memory_usage().equals(theirs.memory_usage())


def test_a_column_that_a_selection_reads_otherwise_is_left_to_pandas(cache):
    """Among whole numbers `-0` is 0, and among fractions it is -0.0."""
    csv = cache.store(table(value=[("-0", 2**18 - 1), ("0.5", 9)]))
    is_alike = np.array_equal(
        *(np.signbit(PANDAS_OWN(csv, usecols=one).value) for one in (None, [0]))
    )
    assert cache.is_served(csv, usecols=["value"]) == is_alike
    assert cache.is_served(csv)


def test_which_calls_are_served(cache, monkeypatch):
    csv = cache.store("a,b,c\n1,x,2.5\n2,y,\n")
    monkeypatch.chdir(cache.data)
    for path in (csv, str(csv), csv.name, f"{cache.data}/../data//{csv.name}"):
        assert cache.is_served(path)
    assert cache.is_served(filepath_or_buffer=csv, sep=",", header=0, encoding="utf-8")
    for usecols in (None, ["c", "a"], ("a",), {"c"}, [2, 0], range(1), ["a", "a"]):
        assert cache.is_served(csv, usecols=usecols)
    for usecols in ([], ["z"], [3], [-1], ["a", 1], [True], "a", lambda name: name == "a"):
        assert not cache.is_served(csv, usecols=usecols)
    others = {"nrows": 1, "dtype": str, "low_memory": False, "header": False, "sep": ";", "typo": 1}
    for name, value in others.items():
        assert not cache.is_served(csv, **{name: value})
    for args in ((), (csv, ","), (f"{csv}/",), (f"{cache.data}/none/../{csv.name}",), (None,)):
        assert not cache.is_served(*args)
    with csv.open() as file:
        assert len(pd.read_csv(file)) == 2
    assert pickle.loads(pickle.dumps(pd.read_csv)) is pd.read_csv


@pytest.mark.filterwarnings("ignore:.*infer_string")
def test_an_option_that_changes_a_read_turns_it_off(cache):
    csv = cache.store("a\nx\n")
    with pd.option_context("future.infer_string", not pd.get_option("future.infer_string")):
        assert not cache.is_served(csv)
    with pd.option_context("mode.string_storage", "python"):
        cache.is_served(csv)
    with pd.option_context("display.max_rows", 3):
        assert cache.is_served(csv)


@pytest.mark.parametrize("usecols", [None, ["a", "c"]])
def test_changing_a_frame_changes_no_other(cache, usecols):
    csv = cache.store("a,b,c\n1,x,2.5\n2,y,\n")
    stored = cache.entry(csv).frame_file.read_bytes()
    frames = [read(csv, usecols=usecols) for read in (pd.read_csv, PANDAS_OWN, pd.read_csv)]
    for frame in frames[:2]:
        frame.loc[0, "a"] = 9
        frame.iloc[1, 1] = frame.iloc[0, 1]
        frame.fillna({"c": 0}, inplace=True)
        frame["a"] += 1
    assert_same(frames[0], frames[1])
    assert_same(frames[2], PANDAS_OWN(csv, usecols=usecols))
    assert cache.is_served(csv, usecols=usecols)
    assert cache.entry(csv).frame_file.read_bytes() == stored


def overwrite_in_secret(file: Path, at):
    """With the same size and the same time of last change."""
    before = file.stat()
    # The clock of a file system ticks only every few milliseconds.
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        with file.open("r+b") as opened:
            opened.seek(at)
            opened.write(b"7")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: overwrite_in_secret(entry.csv, at=2),
        lambda entry: overwrite_in_secret(entry.frame_file, at=0),
        lambda entry: os.truncate(entry.frame_file, 100),
        lambda entry: entry.frame_file.unlink(),
        lambda entry: entry.seal_file.write_text("[[1"),
    ],
)
def test_a_changed_file_or_a_damaged_frame_is_left_to_pandas(cache, damage):
    csv = cache.store("a\n1\n")
    assert cache.is_served(csv)
    damage(cache.entry(csv))
    assert not cache.is_served(csv)
