from pathlib import Path

import click

from openrca_inspect.cli import options

_MOST = 1_000_000


@click.command()
@click.argument("logs", nargs=-1, required=True)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    show_default=True,
)
@options.price
@options.model_cost_config
@click.option(
    "--epochs",
    type=click.IntRange(1, _MOST),
    metavar="N",
    help="Of the whole run.  [default: the log's]",
)
@click.option(
    "--parallel",
    type=click.IntRange(1, _MOST),
    metavar="N",
    help="Samples at a time.  [default: the most in the log]",
)
@click.option(
    "--difference",
    "points",
    type=click.IntRange(1, 50),
    multiple=True,
    default=(5, 10, 20),
    show_default=True,
    metavar="POINTS",
    help="A gap in strict accuracy to tell apart, in percentage points. It can be repeated.",
)
def estimate(
    logs: tuple[str, ...],
    form: str,
    price: str | None,
    model_cost_config: Path | None,
    epochs: int | None,
    parallel: int | None,
    points: tuple[int, ...],
) -> None:
    """Project a pilot's tokens, cost and time to the whole task.

    LOGS are logs or folders of them, on this machine or at a URL such as s3://, from runs such as:
    inspect eval openrca_inspect/openrca -T pilot=30

    Pilots of several models also show how large a run must be to tell those models apart.
    """
    import json
    from dataclasses import asdict

    from openrca_inspect.results.estimate.pilot_log import read_pilots
    from openrca_inspect.results.estimate.prices import read_prices
    from openrca_inspect.results.estimate.projection import project
    from openrca_inspect.results.estimate.several_runs import combine
    from openrca_inspect.results.estimate.text import projection_tables, several_runs_tables
    from openrca_inspect.results.rendering.tables import print_tables

    prices = read_prices(model_cost_config, price)
    differences = [gap / 100 for gap in points]
    notes: list[str] = []
    pilots = read_pilots(logs, notes)
    projections = [project(pilot, prices, differences, epochs, parallel) for pilot in pilots]
    if len(projections) == 1:
        projections[0].notes.extend(notes)
        figures = asdict(projections[0])
        tables = projection_tables(projections[0])
    else:
        several = combine(pilots, projections, differences, notes)
        figures = asdict(several)
        tables = several_runs_tables(several)
    if form == "json":
        click.echo(json.dumps(figures, indent=2))
    else:
        print_tables(tables)
