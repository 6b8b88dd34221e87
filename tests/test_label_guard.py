"""Labels among the telemetry stop a run however they were saved, and real telemetry does not."""

import csv
import gzip
import io
import json
import shutil
import tarfile
import zipfile

import pytest

from openrca_inspect import OpenRCAError
from openrca_inspect.cases.records import read_failures
from openrca_inspect.data.label_guard import sign_of_labels
from openrca_inspect.data.survey import survey
from openrca_inspect.systems.description import select_systems
from openrca_inspect.systems.folders import system_folder
from openrca_inspect.systems.own_system import systems_in

(BANK,) = select_systems("bank")
DAY = "telemetry/2021_03_04"


def zipped(name, text):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, text)
    return packed.getvalue()


def as_workbook(text):
    cells = (cell for row in csv.reader(io.StringIO(text)) for cell in row)
    return zipped("xl/sharedStrings.xml", "".join(f"<si><t>{cell}</t></si>" for cell in cells))


def without_header(text):
    return text.partition("\n")[2]


SAVED = {
    "as it is": str.encode,
    "title": lambda text: f"Failures of March\n\n{text}".encode(),
    "blank lines": lambda text: ("\r\n" * 5000 + text).encode(),
    "semicolons": lambda text: f"sep=;\n{text.replace(',', ';').upper()}".encode(),
    "Excel's Unicode text": lambda text: f"故障\n{text}".replace(",", "\t").encode("utf-16"),
    "UTF-32": lambda text: text.encode("utf-32-be"),
    "GBK": lambda text: f"故障记录\r{text}".replace("\n", "\r").encode("gbk"),
    "Markdown": lambda text: f"# Notes\n{text.replace(',', ' | ')}".encode(),
    "no header": lambda text: without_header(text).encode(),
    "other columns": lambda text: f"a,host,when,at,cause\n{without_header(text)}".encode(),
    "JSON": lambda text: json.dumps([*csv.DictReader(io.StringIO(text))], indent=2).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "zip": lambda text: zipped("a.csv", text),
    "workbook": as_workbook,
}


@pytest.fixture
def bank(generated, tmp_path):
    return shutil.copytree(generated / "Bank", tmp_path / "Bank")


@pytest.mark.parametrize("labels", ["record.csv", "query.csv"])
def test_labels_are_found_however_they_were_saved(bank, labels):
    text = (bank / labels).read_text("utf-8")
    for how, save in SAVED.items():
        for name in ("notes.dat", "log_service.csv"):
            (stray := bank / DAY / name).write_bytes(save(text))
            with pytest.raises(OpenRCAError, match=f"{name} looks like a label file"):
                survey(bank, BANK)
                pytest.fail(f"missed: {how}")
            stray.unlink()


@pytest.mark.parametrize("name", ["record.csv", "Query (1).csv", "Copy of record.xls"])
def test_a_name_is_enough(bank, name):
    (bank / DAY / name).write_bytes(b"\xd0\xcf")
    with pytest.raises(OpenRCAError, match="going by its name"):
        survey(bank, BANK)


def test_telemetry_that_speaks_of_a_failure_is_not_taken_for_labels(bank):
    failure = read_failures(bank / "record.csv", BANK.zone)[0]
    at, said = int(failure.time.timestamp()), f"{failure.component},{failure.reason}"
    files = {
        "events.csv": "timestamp,component,reason\n" + f"{at},kubelet,Pulled\n" * 3,
        "alerts.csv": "time,host,name\n" + "".join(f"{at + n},{said}\n" for n in range(-9, 9)),
        "app.log": "start\nunknown component, reason: bad datetime\n",
        "log_service.csv": f'log_id,timestamp,value\n1,{at},"a,component,reason,datetime,b"\n',
        "recorder.csv": "a,b\n",
        "broken.zip": "PK\x03\x04",
    }
    for name, text in files.items():
        (bank / DAY / name).write_text(text, encoding="utf-8")
    assert {path.rpartition("/")[2] for path in survey(bank, BANK).sizes} >= files.keys()


@pytest.mark.reference
@pytest.mark.slow
def test_no_real_telemetry_is_taken_for_labels(reference, tmp_path):
    failures = read_failures(reference / "dataset/Bank/record.csv", BANK.zone)
    for archive in reference.glob("incidents/*.tar.xz"):
        with tarfile.open(archive) as packed:
            packed.extractall(tmp_path / archive.stem, filter="data")
    found = [*reference.glob("exports/*/*"), *reference.glob("dataset/*/telemetry/*/*/*")]
    assert [path for path in found if sign_of_labels(path, None, failures)] == []
    checked = 0
    for root in tmp_path.glob("*/*"):
        for system in systems_in(root, None)[1]:
            if (record := system_folder(root, system) / "record.csv").exists():
                checked += len(survey(record.parent, system).sizes)
                failures = read_failures(record, system.zone)
                # Also as a file that no description lists.
                for path in record.parent.glob("telemetry/*/*/*"):
                    assert sign_of_labels(path, None, failures) is None, path
    assert checked > 60
