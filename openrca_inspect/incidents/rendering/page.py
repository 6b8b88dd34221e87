"""A diagnosis as one HTML page, with no script, that needs no other file and no network."""

from itertools import pairwise
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from openrca_inspect.evidence.diagnosis import STANDS_OUT
from openrca_inspect.evidence.log_text import EXCEPTION
from openrca_inspect.evidence.opinion import Opinion
from openrca_inspect.evidence.plain_text import chance, printable
from openrca_inspect.evidence.units import unit_of
from openrca_inspect.incidents.rendering.axes import TimeAxis
from openrca_inspect.incidents.rendering.call_graph import SLOW_FACTOR, SLOW_MS, call_graph
from openrca_inspect.incidents.rendering.opinion import opinion_section
from openrca_inspect.incidents.rendering.overview import Overview
from openrca_inspect.incidents.rendering.plots import plot
from openrca_inspect.incidents.rendering.quotes import all_rows, claim
from openrca_inspect.incidents.rendering.timeline import Timeline, timeline
from openrca_inspect.plurals_and_lists import counted


def as_html(overview: Overview, title: str, opinion: Opinion | None = None) -> str:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_without_controls,
    )
    filters = (all_rows, chance, claim, counted, plot, _around_exceptions, _duration)
    templates.filters |= {function.__name__.lstrip("_"): function for function in filters}
    moments = timeline(overview)
    return templates.get_template("page.html").render(
        title=title,
        opinion=opinion and opinion_section(opinion),
        overview=overview,
        diagnosis=overview.diagnosis,
        timeline=moments,
        axis=_axis_of(moments, overview),
        graph=call_graph(overview),
        stands_out=STANDS_OUT,
        slow_factor=SLOW_FACTOR,
        slow_ms=SLOW_MS,
    )


def _axis_of(moments: Timeline, overview: Overview) -> TimeAxis:
    start, end = overview.diagnosis.start, overview.diagnosis.end
    times = [start.timestamp(), end.timestamp(), *(moment.time for moment in moments.moments)]
    return TimeAxis(min(times), max(times), start.tzinfo)


def _around_exceptions(row: str) -> list[str]:
    """Every second piece is the name of one."""
    cuts = [at for found in EXCEPTION.finditer(row) for at in found.span()]
    return [row[start:end] for start, end in pairwise([0, *cuts, len(row)])]


def _duration(ms: float) -> str:
    return unit_of("(ms)", ms).written(ms, ms)


def _without_controls(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
