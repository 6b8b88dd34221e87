"""A diagnosis as one HTML page, with no script, that needs no other file and no network."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from openrca_inspect.evidence.diagnosis import STANDS_OUT, Diagnosis
from openrca_inspect.evidence.plain_text import chance, figure, one_line
from openrca_inspect.incidents.rendering.call_graph import SLOW_FACTOR, SLOW_MS, call_graph
from openrca_inspect.incidents.rendering.plots import plot
from openrca_inspect.incidents.rendering.text import verdict, window
from openrca_inspect.plurals_and_lists import counted


def as_html(diagnosis: Diagnosis, title: str) -> str:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_without_controls,
    )
    filters = (chance, counted, figure, plot, verdict, window)
    templates.filters |= {function.__name__: function for function in filters}
    return templates.get_template("page.html").render(
        title=title,
        diagnosis=diagnosis,
        graph=call_graph(diagnosis),
        stands_out=STANDS_OUT,
        slow_factor=SLOW_FACTOR,
        slow_ms=SLOW_MS,
    )


def _without_controls(value: object) -> object:
    return one_line(value) if isinstance(value, str) and not isinstance(value, Markup) else value
