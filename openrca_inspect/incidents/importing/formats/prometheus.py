"""What Prometheus's query API returns. Loki's has the same envelope, and its streams go on."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Raw, Struct
from numpy.typing import NDArray

from openrca_inspect.incidents.importing.documents import Document, decoded, fields_of
from openrca_inspect.incidents.importing.formats import buckets, loki
from openrca_inspect.incidents.importing.intake import LATEST, Intake, Kind
from openrca_inspect.incidents.importing.numbers import read_numbers
from openrca_inspect.incidents.importing.options import Unreadable
from openrca_inspect.runtime.times import UNIT_BOUNDS


class _Histogram(Struct, gc=False):
    count: float = 0
    sum: float = 0
    buckets: list[tuple[int, float, float, float]] = []
    """Each is a rule for its ends, its lower and upper bound, and its count."""


class _Series(Struct, gc=False):
    metric: dict[str, str]
    values: list[tuple[float, str | float | None]] = []
    value: tuple[float, str | float | None] | None = None
    histograms: list[tuple[float, _Histogram]] = []
    histogram: tuple[float, _Histogram] | None = None


class _Response(Struct, rename="camel"):
    status: Any = None
    error: Any = None
    warnings: list[str] | None = None
    data: "_Response | None" = None
    result_type: str = ""
    result: list[Raw] | None = None
    streams: list[Raw] | None = None


@dataclass(frozen=True)
class Asked:
    """What is known of a server's answer, and not of a file."""

    unnamed: str
    """The name of values that have none."""
    kinds: Mapping[str, Kind]
    scrape_times: Callable[[str, Mapping[str, str]], Mapping[float, float]]
    """Of a metric's series with those labels, when the value at each time was scraped."""


def read(documents: Iterable[Document], intake: Intake, asked: Asked | None = None) -> None:
    for document in documents:
        for response in decoded([document], _Response, intake):
            if response.status == "error":
                raise Unreadable(f"The query failed: {str(response.error)[:300]}. Correct it.")
            for warning in response.warnings or ():
                intake.note(f"The server warned: {warning[:200]}")
            data = response.data or response
            if data.result_type in ("scalar", "string"):
                intake.skip(f"results that are one {data.result_type} and no series")
                continue
            found = data.streams if data.result is None else data.result
            if found == []:
                intake.note("The query matched nothing in its range.")
            for result in [document] if found is None else found:
                if data.result_type == "streams" or "metric" not in fields_of(result):
                    loki.read([result], intake)
                    continue
                for series in decoded([result], _Series, intake):
                    _add(series, intake, asked)


def _add(series: _Series, intake: Intake, asked: Asked | None) -> None:
    labels = series.metric
    # Functions such as rate() drop the name, so what has none is no counter.
    name, origin = labels.pop("__name__", ""), intake.origin(labels)
    kind = (asked.kinds if asked else {}).get(name, "untyped") if name else "gauge"
    called = name or (asked.unnamed if asked else intake.unnamed_kpi())
    scraped = asked.scrape_times(name, labels) if asked and kind != "gauge" else {}
    if points := [series.value] if series.value else series.values:
        number = intake.series(origin, called, kind, labels)
        intake.add_columns(
            "metrics",
            **_time_columns([time for time, _ in points], scraped),
            series=np.full(len(points), number, np.int32),
            value=read_numbers(pa.array([str(value) for _, value in points]), "."),
        )
    if histograms := [series.histogram] if series.histogram else series.histograms:
        number = intake.series(origin, called, "counter" if name else "gauge", labels)
        intake.add_columns(
            "metrics",
            **_time_columns([time for time, _ in histograms], scraped),
            series=np.full(len(histograms), number, np.int32),
            value=[histogram.count for _, histogram in histograms],
            total=[histogram.sum for _, histogram in histograms],
            **buckets.columns(
                [buckets.of_ranges([at[1:] for at in one.buckets]) for _, one in histograms]
            ),
        )


def _time_columns(times: list[float], scraped: Mapping[float, float]) -> dict[str, object]:
    if not scraped:
        return {"time": _times(times)}
    found = _times([scraped.get(time, 0) for time in times])
    return {"time": _times(times), "scraped": pa.array(found, mask=found == 0)}


def _times(written: list[float]) -> NDArray[np.int64]:
    """Prometheus keeps milliseconds and writes seconds. Servers like it have used other units."""
    times = np.nan_to_num(written)
    seconds = times / 1000.0 ** np.searchsorted(UNIT_BOUNDS, times, "right")
    return np.asarray(np.rint(seconds.clip(0, LATEST / 1e9) * 1000), np.int64) * 10**6
