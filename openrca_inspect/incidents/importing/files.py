"""Finding the files to import, and the reader of each by what it holds."""

import gzip
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO

import msgspec

from openrca_inspect.incidents.importing.documents import Document, fields_of, json_objects
from openrca_inspect.incidents.importing.fields import with_role
from openrca_inspect.incidents.importing.formats import (
    alerts,
    cloudwatch,
    csv_changes,
    csv_metrics,
    csv_spans,
    datadog,
    jaeger,
    kubernetes,
    otlp,
    prometheus,
    zipkin,
)
from openrca_inspect.incidents.importing.formats.otlp_messages import camel_case
from openrca_inspect.incidents.importing.formats.sheet import Sheet
from openrca_inspect.incidents.importing.intake import Intake
from openrca_inspect.incidents.importing.log_reading import records, sheets
from openrca_inspect.incidents.importing.log_reading.lines import LogLines
from openrca_inspect.incidents.importing.options import NotTelemetry, Unreadable
from openrca_inspect.incidents.importing.unpacking import unpacked
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.systems.folders import RECORD_FILE, SYSTEM_FILE

_TRIED = 20
_TIME_KEY = re.compile(rb'(?:[tT]ime(?:stamp)?|[dD]ate|"ts)"\s*:')
_JAEGER_KEY = re.compile(rb'"(?:traceID|spanID|spans|processes)"\s*:')

_Reader = Callable[[Iterable[Document], Intake], None]


def find_files(paths: Iterable[Path], folder: Path) -> list[Path]:
    """Each once. Hidden files within a folder are no exports, and neither are our own tables."""
    found: dict[Path, Path] = {}
    for path in paths:
        if str(path).startswith(("http:", "https:")) and not path.exists():
            # Not shown, since it may hold a password.
            raise OpenRCAError("A URL is no file. Download it, or give a server as --prometheus.")
        if not path.exists():
            raise OpenRCAError(f"{path} does not exist. Name the files or folders to import.")
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            is_hidden = any(part[0] == "." for part in file.relative_to(path).parts)
            is_ours = file.resolve().is_relative_to(folder.resolve() / "telemetry")
            is_walked = file.is_dir() and not file.is_symlink() and os.access(file, os.R_OK)
            if not (is_walked or is_hidden or (is_ours and path.is_dir())):
                found.setdefault(file.resolve(), file)
    return [*found.values()]


def read_file(path: Path, intake: Intake) -> None:
    if path.name.casefold() in {RECORD_FILE, SYSTEM_FILE}:
        raise NotTelemetry("It describes a system or its failures, and is no telemetry.")
    if path.is_dir():
        raise NotTelemetry("It is a linked or unreadable folder. Name it, to import its files.")
    if not path.is_file():
        raise Unreadable("It is a pipe or a broken link. Save its content as a file.")
    try:
        with unpacked(path) as file:
            start = file.read(1024)
            if not start:
                return intake.note("It is empty.")
            file.seek(0)
            _read(file, path, intake)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Unreadable(f"It cannot be unpacked ({error}). Copy it again.") from None
    except UnicodeError:
        if b"\0" in start and not intake.account.read:
            raise NotTelemetry("It is not UTF-8 text. Export OTLP as JSON, not protobuf.") from None
        raise Unreadable("It is not UTF-8 text. Save it as UTF-8, or leave it out.") from None
    except msgspec.DecodeError as error:
        raise Unreadable(f"It is not valid JSON ({error}). Export it again.") from None
    except RecursionError:
        raise Unreadable("It is nested too deeply. Is it the right file?") from None
    except PermissionError as error:
        raise Unreadable(f"It cannot be read: {error.strerror}.") from None


def _read(file: IO[bytes], path: Path, intake: Intake) -> None:
    if (objects := json_objects(file)) is not None:
        head = list(islice(objects, _TRIED))
        known = next(chain.from_iterable(map(_formats, head)), None)
        is_by_line = bool(head) and isinstance(head[0], bytes)
        if known or not is_by_line:
            intake.account.format, read = known or ("JSON logs", records.read)
            return read(chain(head, objects), intake)
    file.seek(0)
    lines = LogLines(file, path, intake)
    if objects is not None or lines.is_text_log():
        return lines.read()
    lines.release()
    file.seek(0)
    sheet = Sheet(file, intake)
    intake.account.format = "CSV"
    if csv_spans.holds_spans(sheet):
        return csv_spans.read_spans(sheet)
    if csv_changes.holds_events(sheet):
        return csv_changes.read(sheet)
    if sheets.holds_logs(sheet):
        return sheets.read(sheet)
    return csv_metrics.read(sheet)


def _formats(document: Document) -> Iterator[tuple[str, _Reader]]:
    fields = fields_of(document)
    keys = {*fields}
    inner = {key for name in keys & {"trace", "result", "data"} for key in fields_of(fields[name])}
    if otlp.KEYS & {*map(camel_case, keys | inner)}:
        yield "OTLP", otlp.read
    if "resultType" in keys | inner or keys == {"streams"} or {"status", "errorType"} <= keys:
        yield "Prometheus", prometheus.read
    if (
        keys & {"metric", "stream"}
        and keys <= {"metric", "stream", "value", "values", "histograms"}
        and len(keys) > 1
    ):
        yield "Prometheus", prometheus.read
    if kubernetes.is_answer(fields):
        yield "Kubernetes", kubernetes.read
    if alerts.is_answer(fields):
        yield "Alerts", alerts.read
    if cloudwatch.is_answer(keys):
        yield "CloudWatch", cloudwatch.read
    if datadog.is_answer(fields):
        yield "Datadog", datadog.read
    is_response = "data" in keys and keys <= {"data", "total", "limit", "offset", "errors"}
    if is_response:
        # Log stores answer with `data` too.
        start = memoryview(fields["data"])[:2000]
        is_response = bool(_JAEGER_KEY.search(start) or not _TIME_KEY.search(start))
    # A log may name the span that it was written in.
    is_log = with_role("text", keys) or with_role("level", keys)
    is_span = {"traceID", "spanID", "operationName"} <= keys and not is_log
    if is_response or is_span or {"spans", "processes"} <= keys or {"spans", "traceID"} <= keys:
        yield "Jaeger", jaeger.read
    if {"traceId", "id"} <= keys and not is_log:
        yield "Zipkin", zipkin.read
    if {"context", "end_time", "kind"} <= keys or {"SpanContext", "EndTime"} <= keys:
        raise NotTelemetry("It holds spans as an SDK prints them. Export them as OTLP JSON.")
