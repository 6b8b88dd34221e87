"""CloudWatch's metrics, as get-metric-data and get-metric-statistics answer."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from msgspec import Struct

from openrca_inspect.incidents.importing.documents import Document, decoded
from openrca_inspect.incidents.importing.formats.headings import series_of_heading
from openrca_inspect.incidents.importing.formats.readings import add_readings
from openrca_inspect.incidents.importing.intake import Intake
from openrca_inspect.incidents.importing.labels import EXACT

_STATISTICS = ("Average", "Sum", "Minimum", "Maximum", "SampleCount")
# Unless the query gives one, a label is what differs among the results: AWS/EC2 i-0a1 NetworkIn.
_USUAL_LABEL = re.compile(
    r"(?:AWS/\w+ )?(?P<dimensions>(?:[a-z0-9][\w./:-]* )+)"
    r"(?P<metric>(?:[A-Z]|\dXX)\w*(?: (?:Average|Sum|Minimum|Maximum|SampleCount|p[\d.]+))?)"
)


class _Result(Struct, rename="pascal"):
    id: str = ""
    label: str | None = None
    timestamps: list[str | int | float] = []
    values: list[float | None] = []
    status_code: str = "Complete"


class _Answer(Struct, rename="pascal"):
    metric_data_results: list[_Result] = []
    messages: list[dict[str, Any]] = []
    label: str = ""
    datapoints: list[dict[str, Any]] = []


def is_answer(keys: Collection[str]) -> bool:
    return "MetricDataResults" in keys or "Datapoints" in keys


def read(documents: Iterable[Document], intake: Intake) -> None:
    statuses = {}
    for answer in decoded(documents, _Answer, intake):
        for message in answer.messages:
            intake.note(f"CloudWatch warned: {str(message.get('Value', message))[:200]}")
        # The pages of one result repeat its id.
        ids = Counter(
            label for label, _ in {(at.label, at.id) for at in answer.metric_data_results}
        )
        for result in answer.metric_data_results:
            statuses[result.id, result.label] = result.status_code
            labels = {"query": result.id} if ids[result.label] > 1 else {}
            series = _series(result.label or result.id, labels, intake)
            add_readings(intake, series, result.timestamps, result.values)
        _add_statistics(answer, intake)
    for (_, label), status in statuses.items():
        if status != "Complete":
            intake.skip(f"the rest of results that CloudWatch marks {status[:40]}", example=label)
    if not intake.account.read["metrics"]:
        intake.note("The query matched nothing in its range.")


def _series(label: str, labels: dict[str, str], intake: Intake) -> int:
    if not (intake.options.name or intake.options.kpi) and (usual := _USUAL_LABEL.fullmatch(label)):
        label, labels = usual["metric"], labels | {EXACT: "/".join(usual["dimensions"].split())}
    return series_of_heading(intake, label, labels, "gauge")


def _add_statistics(answer: _Answer, intake: Intake) -> None:
    readings = defaultdict(list)
    for point in answer.datapoints:
        found = {name: point[name] for name in _STATISTICS if name in point}
        if isinstance(extended := point.get("ExtendedStatistics"), dict):
            found |= extended
        for statistic, value in found.items():
            readings[statistic].append((point.get("Timestamp"), value))
    for statistic, pairs in readings.items():
        name = intake.options.kpi or answer.label or intake.unnamed_kpi()
        series = intake.series(intake.origin({}), name, "gauge", {"statistic": statistic})
        add_readings(intake, series, *zip(*pairs, strict=True))
