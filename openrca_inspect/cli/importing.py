"""`openrca import`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from openrca_inspect.cli.diagnose import UnquotedTimes
from openrca_inspect.runtime.errors import OpenRCAError


@click.command("import", cls=UnquotedTimes)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--timezone",
    metavar="ZONE",
    help="That of times that name none, and of a new folder.  [default for a folder: UTC]",
)
@click.option("--kpi", metavar="NAME", help="Names the values of a file that does not name them.")
@click.option(
    "--name",
    metavar="NAME",
    help="Names the component of a file that does not name it. It may be {folder} or {file}.",
)
@click.option(
    "--cluster", metavar="NAME", help="That of all the rows. It may be {folder} or {file}."
)
@click.option(
    "--namespace", metavar="NAME", help="That of all the rows. It may be {folder} or {file}."
)
@click.option("--split", metavar="TEXT", help="What parts component from KPI in a heading.")
@click.option(
    "--component",
    metavar="LABEL",
    help="What names a component: service, pod, node, or any label or column.",
)
@click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="ROLE=NAME",
    help="Which column or JSON field has a role, such as time=when or text=payload.",
)
@click.option(
    "--duration-unit",
    type=click.Choice(["s", "ms", "us", "ns"]),
    help="Of durations in CSV spans and in logs.",
)
@click.option(
    "--date-order",
    type=click.Choice(["dmy", "mdy", "ymd"]),
    help="Of dates like 03/02/2026 and 26/03/02.",
)
@click.option(
    "--date",
    metavar="YYYY-MM-DD",
    type=click.DateTime(["%Y-%m-%d"]),
    callback=lambda _context, _option, midnight: midnight and midnight.date(),
    help="The first day of a text log whose times name no year, or no date.",
)
@click.option("--decimal", type=click.Choice([".", ","]), help="The mark in numbers like 1,234.")
@click.option("--counter", "counters", multiple=True, metavar="REGEX", help="Make these rates.")
@click.option("--gauge", "gauges", multiple=True, metavar="REGEX", help="Leave these as they are.")
@click.option("--keep-first", is_flag=True, help="Of two values for one series and time.")
@click.option("--replace", is_flag=True, help="Discard the rows that were imported before.")
@click.option(
    "--prometheus",
    metavar="URL",
    help="Also ask this server, with any $PROMETHEUS_TOKEN, or $PROMETHEUS_USER and _PASSWORD.",
)
@click.option("--query", "queries", multiple=True, metavar="PROMQL", help="What to ask it.")
@click.option("--start", metavar="TIME", help="From when, such as '2026-03-02 12:00'.")
@click.option("--end", metavar="TIME", help="Until when. A time of day is enough.")
@click.option("--step", default=30, show_default=True, type=click.IntRange(1), metavar="SECONDS")
def import_(
    folder: Path,
    files: tuple[Path, ...],
    columns: tuple[str, ...],
    prometheus: str | None,
    queries: tuple[str, ...],
    start: str | None,
    end: str | None,
    step: int,
    **flags: Any,
) -> None:
    """Turn exports into a folder for diagnose and custom.

    FILES are files or folders of OTLP, Prometheus, Jaeger, Zipkin, Tempo or Loki JSON, logs as text
    or JSON, CloudWatch's or Datadog's metrics, alerts, Kubernetes' events, or CSV such as
    Grafana's. They may be gzipped. DIR is made, or added to.
    """
    from openrca_inspect.cases.records import recorded_candidates
    from openrca_inspect.incidents.importing.formats.prometheus_server import Server
    from openrca_inspect.incidents.importing.options import Options
    from openrca_inspect.incidents.importing.run import import_exports
    from openrca_inspect.incidents.importing.summary import summary
    from openrca_inspect.systems.folders import RECORD_FILE

    server = None
    if prometheus and queries and start and end:
        server = Server(prometheus, queries, start, end, step)
    elif prometheus or queries or start or end:
        raise OpenRCAError("--prometheus, --query, --start and --end go together. Give all four.")
    elif not files:
        raise OpenRCAError("Name a folder to import into, and then the files: DIR FILES...")
    if not all("=" in column for column in columns):
        raise OpenRCAError("--column takes a role and a name, such as --column time=when.")
    options = Options(columns=dict(column.split("=", 1) for column in columns), **flags)
    reasons: frozenset[str] = frozenset()
    # There may be no record yet. Whatever needs one says what is wrong with it.
    with suppress(OpenRCAError):
        reasons = recorded_candidates(folder.expanduser() / RECORD_FILE).reasons
    imported = import_exports(folder.expanduser(), files, options, server, reasons)
    text = summary(imported, folder)
    click.echo(text.encode(sys.stdout.encoding or "utf-8", "replace"))
    if not imported.window:
        raise OpenRCAError("Nothing was imported, since no file or query gave a row.")
