"""Options that several subcommands share."""

import click

from openrca_inspect.backends.settings import BASE_IMAGE

data_dir = click.option(
    "--data-dir",
    metavar="DIR",
    help="The data folder.  [default: $OPENRCA_DATA_DIR, else the user's cache folder]",
)
systems = click.option(
    "--systems",
    "--system",
    multiple=True,
    metavar="NAMES",
    help="Bank, Telecom, Market, Market/cloudbed-1 or Market/cloudbed-2.  [default: all]",
)
docker_image = click.option(
    "--docker-image", default=BASE_IMAGE, show_default=True, help="As the task argument."
)
days = click.option("--days", "--day", multiple=True, metavar="YYYY_MM_DD", help="[default: all]")
dataset = click.option("--dataset", metavar="OWNER/NAME", help="[default: the pinned mirror]")
revision = click.option("--revision", metavar="COMMIT", help="[default: the pinned revision]")
disguise = click.option(
    "--disguise",
    type=click.IntRange(min=0),
    metavar="SEED",
    help="Also write the telemetry for -T disguise=SEED.",
)
