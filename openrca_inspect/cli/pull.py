import click

from openrca_inspect.cli import options


@click.command()
@options.data_dir
@options.systems
@options.days
@click.option("--verify", is_flag=True, help="Hash the cached files, and replace damaged ones.")
@click.option("--toolkit", is_flag=True, help="Also build the columnar copy for -T toolkit=true.")
@options.disguise
@options.dataset
@options.revision
def pull(
    data_dir: str | None,
    systems: tuple[str, ...],
    days: tuple[str, ...],
    verify: bool,
    toolkit: bool,
    disguise: int | None,
    dataset: str | None,
    revision: str | None,
) -> None:
    """Fill the cache ahead of a run. All of it is 68 GB."""
    from openrca_inspect.data import prefetch, source

    root = prefetch.pull(
        data_dir,
        systems or None,
        days=days,
        dataset=dataset or source.DATASET,
        revision=revision or source.REVISION,
        verify=verify,
        toolkit=toolkit,
        disguise=disguise,
    )
    click.echo(f"The telemetry is in {root}")
