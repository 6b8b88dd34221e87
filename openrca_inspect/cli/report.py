from pathlib import Path

import click

from openrca_inspect.cli import options
from openrca_inspect.cli.score import leniency_options
from openrca_inspect.runtime.errors import OpenRCAError


@click.command()
@click.argument("paths", metavar="LOGS...", nargs=-1, required=True)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "csv", "json"], case_sensitive=False),
    default="text",
    show_default=True,
)
@click.option("--full", is_flag=True, help="Print every table. Markdown always has them all.")
@options.group_by
@click.option(
    "--html",
    type=options.OutputPath(dir_okay=False, path_type=Path),
    help="Also write the report as one page that works offline.",
)
@click.option(
    "--viewer",
    metavar="URL",
    help="For --html: where Inspect's viewer shows these logs.  [default: inspect view's own]",
)
@click.option(
    "--bundle",
    type=options.OutputPath(file_okay=False, path_type=Path),
    help="Also write the page, Inspect's viewer and the logs as one folder to send or host.",
)
@click.option("--why", is_flag=True, help="Print only why runs failed, with the cases and rules.")
@click.option(
    "--against",
    metavar="RUN",
    help="The run whose ways of failing the others' are compared with.  [default: the best]",
)
@click.option(
    "--transcripts/--no-transcripts",
    default=True,
    help="Without them it is faster, and only the answers say why runs failed.",
)
@options.price
@options.model_cost_config
@options.data_dir
@leniency_options
def report(
    paths: tuple[str, ...],
    form: str,
    full: bool,
    group_by: list[str],
    html: Path | None,
    viewer: str | None,
    bundle: Path | None,
    why: bool,
    against: str | None,
    transcripts: bool,
    price: str | None,
    model_cost_config: Path | None,
    data_dir: str | None,
    allow_missing: bool,
    keep: str | None,
) -> None:
    """Compare runs in a leaderboard, with intervals.

    LOGS are Inspect logs, Harbor's jobs, prediction files or folders of these. Logs can be at a URL
    such as s3://bucket/logs. Prediction files are scored against the questions in the data folder.

    With a numeric key, --group-by also draws accuracy against it.
    """
    from openrca_inspect.results.estimate.prices import read_prices
    from openrca_inspect.results.export import bundle as bundles
    from openrca_inspect.results.output_files import save
    from openrca_inspect.results.reading.inputs import read_runs
    from openrca_inspect.results.reading.log_locations import is_remote, local_path
    from openrca_inspect.results.reading.prediction_files import Leniency
    from openrca_inspect.results.rendering import transcript_links
    from openrca_inspect.results.rendering.finding_tables import for_terminal
    from openrca_inspect.results.rendering.json_csv import as_csv, as_json
    from openrca_inspect.results.rendering.page import as_html
    from openrca_inspect.results.rendering.report_tables import report_tables, short_tables
    from openrca_inspect.results.rendering.tables import as_markdown, print_tables
    from openrca_inspect.results.statistics.report import build_report

    if viewer and not html:
        raise OpenRCAError("--viewer is for the links of a page. Add --html FILE.")
    if why and form == "csv":
        raise OpenRCAError("The CSV holds no findings. Use --why with text, markdown or json.")
    hosted = transcript_links.check_viewer(viewer) if viewer else None
    if bundle:
        bundles.check_bundle_folder(
            bundle, [local_path(path) for path in paths if not is_remote(path)]
        )
    notes: list[str] = []
    prices = read_prices(model_cost_config, price)
    runs = read_runs(paths, data_dir, Leniency(allow_missing, keep), notes, group_by, prices.cost)
    is_short = form == "text" and not (full or why or against)
    shows_findings = not (is_short or form == "csv") or bool(html or bundle)
    made = build_report(runs, data_dir, notes, transcripts and shows_findings, against, group_by)
    logs = transcript_links.linked_logs(runs)
    if html:
        sources = [Path(source) for run in runs for source in run.sources]
        links = transcript_links.links_in_place(logs, paths, hosted)
        save(html, as_html(made, runs, links), inputs=sources)
    if bundle:
        names = bundles.bundled_names(logs)
        links = transcript_links.links_in_bundle(names, bundles.VIEWER)
        bundles.write_bundle(bundle, as_html(made, runs, links), names)
    if is_short:
        print_tables(short_tables(made))
    elif form == "text":
        print_tables(for_terminal(report_tables(made), why))
    elif form == "markdown":
        click.echo(as_markdown(for_terminal(report_tables(made), why)), nl=False)
    elif form == "json":
        click.echo(as_json(made), nl=False)
    else:
        click.echo(as_csv(made), nl=False)
        for note in made.notes:
            click.echo(note, err=True)
    if html:
        click.echo(f"Wrote {html}", err=True)
    if bundle:
        click.echo(
            f"Wrote {bundle}, which holds labels and whole transcripts. Put it on a web server "
            f"that answers range requests, or open {bundle / bundles.PAGE}.",
            err=True,
        )
