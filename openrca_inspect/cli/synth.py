"""`openrca synth`."""

from pathlib import Path

import click

from openrca_inspect.runtime.errors import OpenRCAError


@click.command()
@click.argument("out_dir", type=click.Path(path_type=Path))
@click.option("--systems", help="Systems, separated by commas.  [default: all]")
@click.option("--seed", default=0, show_default=True, help="The same seed gives the same bytes.")
@click.option("--cases", default=8, show_default=True, help="Failures per system.")
@click.option("--days", type=int, help="Days per system.  [default: 2, or what the cases need]")
@click.option("--day", multiple=True, metavar="YYYY_MM_DD", help="A day to write. Can be repeated.")
@click.option(
    "--size",
    default="small",
    show_default=True,
    help="One day of one system: tiny, small, real, or bytes such as 200kb, 50mb or 2gb. "
    "tiny is the least in which every fault shows, and small the least with every KPI.",
)
@click.option(
    "--realism",
    type=click.Choice(["clean", "real"], case_sensitive=False),
    default="real",
    show_default=True,
    help="real: about as hard as real incidents. clean: plain faults in calm telemetry.",
)
@click.option(
    "--record",
    type=click.Path(path_type=Path),
    help="Inject the failures of this record.csv. A query.csv beside it is kept.",
)
def synth(
    out_dir: Path,
    systems: str | None,
    seed: int,
    cases: int,
    days: int | None,
    day: tuple[str, ...],
    size: str,
    realism: str,
    record: Path | None,
) -> None:
    """Write a generated data set in OpenRCA's layout to OUT_DIR."""
    from openrca_inspect.synth import synthesize

    if day and days is not None:
        raise OpenRCAError("--days counts the days and --day names them. Give only one of the two.")
    click.echo(
        synthesize(
            out_dir,
            systems,
            seed=seed,
            cases=cases,
            days=day or days,
            size=size,
            record=record,
            realism=realism,
        )
    )
