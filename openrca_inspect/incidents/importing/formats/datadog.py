"""Datadog's metrics, as /api/v1/query and /api/v2/query/timeseries answer."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Raw, Struct

from openrca_inspect.incidents.importing.documents import Document, decoded, fields_of
from openrca_inspect.incidents.importing.formats.readings import add_readings
from openrca_inspect.incidents.importing.intake import Intake
from openrca_inspect.incidents.importing.options import Unreadable

# A scope also has the query's filters, which may negate or match several values.
_TAG = re.compile(r"([\w./-]+):(?!N/A$)([^*\s]+)")


class _Series(Struct):
    metric: str = ""
    aggr: str | None = None
    expression: str | None = None
    scope: str | None = None
    tag_set: list[str] | None = None
    pointlist: list[tuple[float | None, float | None]] | None = None
    group_tags: list[str] | None = None
    query_index: int = 0


class _Table(Struct):
    series: list[_Series] = []
    times: list[int] = []
    values: list[list[float | None]] = []


class _Data(Struct):
    attributes: _Table


class _Answer(Struct):
    series: list[_Series] | None = None
    data: _Data | None = None
    error: Any = None
    errors: Any = None


def is_answer(fields: Mapping[str, Raw]) -> bool:
    if "series" in fields:
        return "res_type" in fields or b'"pointlist"' in bytes(fields["series"])
    attributes = fields_of(fields["data"]).get("attributes") if "data" in fields else None
    return attributes is not None and {"series", "times"} <= fields_of(attributes).keys()


def read(documents: Iterable[Document], intake: Intake) -> None:
    for answer in decoded(documents, _Answer, intake):
        if problem := answer.error or answer.errors:
            raise Unreadable(f"The query failed: {str(problem)[:300]}. Correct it.")
        for series in answer.series or ():
            _add_named(series, intake)
        if answer.data:
            _add_table(answer.data.attributes, intake)
    if not intake.account.read["metrics"]:
        intake.note("The query matched nothing in its range.")


def _add_named(series: _Series, intake: Intake) -> None:
    labels = _labels([*(series.scope or "").split(","), *(series.tag_set or ())])
    query = {"aggr": series.aggr, "expression": series.expression}
    told = [(key, text) for key, text in query.items() if text]
    name, points = series.metric or intake.unnamed_kpi(), series.pointlist or []
    number = intake.series(intake.origin(labels), name, "gauge", labels, told)
    add_readings(intake, number, [time for time, _ in points], [value for _, value in points])


def _add_table(table: _Table, intake: Intake) -> None:
    """Version 2 does not repeat the queries, so the values have no names."""
    if len(table.series) != len(table.values):
        raise Unreadable("It has not one list of values for each series. Export it again.")
    has_several = any(series.query_index for series in table.series)
    for series, values in zip(table.series, table.values, strict=True):
        labels = _labels(series.group_tags or [])
        labels |= {"query": str(series.query_index)} if has_several else {}
        number = intake.series(intake.origin(labels), intake.unnamed_kpi(), "gauge", labels)
        add_readings(intake, number, table.times, values)


def _labels(tags: list[str]) -> dict[str, str]:
    return {tag[1]: tag[2] for tag in map(_TAG.fullmatch, tags) if tag}
