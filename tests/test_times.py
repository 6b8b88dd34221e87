"""Every place that takes a time reads it alike, and none guesses a zone."""

from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from openrca_inspect.cases.records import read_failures
from openrca_inspect.incidents.importing.options import Options, Unreadable
from openrca_inspect.incidents.importing.times import Clock
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.tables.instants import read_window
from openrca_inspect.scoring.tolerant import local_times
from tests.import_support import NANO, T, imported, rows, saved

UTC = ZoneInfo("UTC")
HOUR = 3600


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_start(text, zone):
    try:
        return read_window(text, None, zone)[0] / 1e6
    except ValueError:
        return None


def as_cell(text, zone):
    try:
        return Clock(Options(timezone=zone.key)).read(pa.array([text]))[0] / NANO or None
    except Unreadable:
        return None


def as_label(text, zone):
    path = Path(saved("record.csv", "component,reason,datetime", f'a,b,"{text}"'))
    try:
        return read_failures(path, zone)[0].time.timestamp()
    except OpenRCAError:
        return None


def as_answer(text, zone):
    times = local_times(text, zone)
    return times[0].replace(tzinfo=zone).timestamp() if times else None


def readings(text, zone):
    return [read(text, zone) for read in (as_start, as_cell, as_label, as_answer)]


@pytest.mark.parametrize(
    "text",
    [
        *("20260302140000", "202603021400", "20260302T1400Z", "20260302-140000", "2026-03-02 1400"),
        *("2026-03-02 14h00", "2026年3月2日 14时00分", "2026-03-02 14:00:00:000"),
        *("02/Mar/2026:15:00:00 +0100", "Mar 2, 2026 @ 14:00:00.000", "2026-03-02 14:00 local"),
        *("2026-03-02 17:00:00 +0300 MSK m=+0.27", "2026-03-02 17:00 Europe/Moscow"),
        *("2026-03-02 09:00 Etc/GMT+5", "2026-03-02 09:00 America/Port-au-Prince"),
        *(f"{T}", f"{T}000", f"{T}000000", f"{T}000000000", f"{T}.0", f"{T:,}"),
    ],
)
def test_a_spelling_means_the_same_everywhere(text):
    assert readings(text, UTC) == [T] * 4


@pytest.mark.parametrize(
    "text",
    [
        *(f"2026-03-02 14:00 {zone}" for zone in ("MSK", "WIB", "WITA", "ET", "(PT)", "CET", "B")),
        *(f"2026-03-02 14:00 {zone}" for zone in ("Beijing time", "Moscow time", "msk", "+0520")),
        *(f"2026-03-02 14:00 {zone}" for zone in ("MSK+1", "EST+5", "CET-1")),
        *("北京时间2026年3月2日 14:00", "Mon Mar 2 14:00:00 MSK 2026", "2026-03-02 1400 MSK"),
        *("20261302140000", "20260302140000123", "March 2 2026 1400", "1400"),
    ],
)
def test_what_is_not_known_is_refused_everywhere(text):
    assert readings(text, UTC) == [None] * 4


@pytest.mark.parametrize(
    ("words", "zone", "hours"),
    [("MSK", "Europe/Moscow", 3), ("WIB", "Asia/Jakarta", 7), ("Beijing time", "Asia/Shanghai", 8)],
)
def test_a_zone_knows_its_own_name(words, zone, hours):
    text = f"2026-03-02 14:00 {words}"
    assert readings(text, ZoneInfo(zone)) == [T - hours * HOUR] * 4
    file = saved("a.csv", "time,date,host,cpu", f"{text},2026-03-02,a,1")
    for flags in ([], ["--timezone=UTC"]):
        assert f"are in {words}, which" in imported(file, *flags, code=1)
    imported(file, f"--timezone={zone}")
    assert rows("metrics", "timestamp") == [(f"{T - hours * HOUR}000",)]
    with pytest.raises(ValueError, match=f"{words} is not what UTC calls its time"):
        read_window("2026-03-02 13:00", f"14:00 {words}", UTC)


@pytest.mark.parametrize(
    ("text", "hour"),
    [
        *((day, 0) for day in ("2026-03-02", "2026_03_02", "20260302", "March 2, 2026")),
        *(("2026年3月2日", 0), ("2026-03-02 2pm", 14), ("2026-03-02T14", 14)),
    ],
)
def test_a_day_or_an_hour_is_a_bound_but_no_failures_time(text, hour):
    start = T + (hour - 14) * HOUR
    assert readings(text, UTC) == [start, start, None, None]


@pytest.mark.parametrize("zone", ["Europe/Moscow", "+03:00", "UTC+3"])
def test_an_end_is_on_the_clock_of_its_start(zone):
    assert read_window(f"2026-03-02 17:00 {zone}", "18:00", UTC) == (T * 1e6, (T + HOUR) * 1e6)


def test_a_number_can_be_a_date_or_a_unix_time():
    assert read_window(20260302140000, T + 0.5, UTC) == (T * 1e6, (T + 0.5) * 1e6)
    assert read_window(0, datetime(2026, 3, 2, 14), UTC) == (0, T * 1e6)


def test_a_date_in_digits_is_joined_with_its_clock():
    imported(saved("a.csv", "date,time,host,cpu", "20260302,14:00:00,a,1"), "--timezone=UTC")
    assert rows("metrics", "timestamp") == [(f"{T}000",)]
