"""A heading or legend, which may name a KPI, a component or both, and may have labels."""

import re

from openrca_inspect.incidents.importing.formats.sheet import labels_in
from openrca_inspect.incidents.importing.intake import Intake, Kind
from openrca_inspect.incidents.importing.labels import EXACT, origin_of

LEGEND = "series"
"""The label whose value is a legend."""
_BRACES = re.compile(r"([^{]*)(\{.*\})(.*)", re.DOTALL)


def series_of_heading(intake: Intake, heading: str, labels: dict[str, str], kind: Kind) -> int:
    """Values with no name are a gauge, whatever the `kind`."""
    name, legend = "", ""
    for part, is_legend in (
        (labels.pop("__name__", ""), False),
        (labels.pop(LEGEND, ""), True),
        (heading, True),
    ):
        words = part
        if braces := _BRACES.fullmatch(part):
            labels = labels | labels_in(braces[2])
            words = f"{labels.pop('__name__', braces[1])}{braces[3]}".strip()
        elif is_legend and not name:
            legend = part
        # Grafana's "Labels to fields" gives the name both as a heading and in a column.
        name = name if words == name else f"{name} {words}".strip()
    is_placed, split = any(origin_of(labels, intake.options.component)), intake.options.split
    if split and not is_placed and all(parts := legend.partition(split)):
        name, labels = parts[2].strip(), labels | {EXACT: parts[0]}
    elif legend and intake.options.kpi and not is_placed:
        intake.note("With --kpi, each heading is read as a component.")
        name, labels = "", labels | {EXACT: legend}
    origin = intake.origin(labels, legend if name == legend else "")
    labels.pop(EXACT, None)
    return intake.series(origin, name or intake.unnamed_kpi(), kind if name else "gauge", labels)
