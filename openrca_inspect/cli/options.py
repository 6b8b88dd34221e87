"""Options that several subcommands share."""

from pathlib import Path
from typing import Any

import click

from openrca_inspect.backends.settings import BASE_IMAGE


class OutputPath(click.Path):
    """`Path` would take s3://bucket for a folder called s3: on this machine."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if "://" in str(value):
            self.fail("Name a place on this machine, and upload the result.", param, ctx)
        return super().convert(value, param, ctx)


def _split_at_commas(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> list[str]:
    words = (word.strip() for value in given for word in value.split(","))
    return list(dict.fromkeys(filter(None, words)))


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
price = click.option(
    "--price",
    metavar="RATES",
    help="Dollars per million tokens, such as input=2,output=8,input_cache_read=0.5.  "
    "[default: the costs in the log]",
)
model_cost_config = click.option(
    "--model-cost-config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Prices by model, in the YAML or JSON file that inspect eval takes.",
)
group_by = click.option(
    "--group-by",
    multiple=True,
    metavar="KEYS",
    callback=_split_at_commas,
    help="What makes a row, such as metadata.step. Other metadata, tags, addresses and seeds are "
    "then pooled.  [default: all that the logs record]",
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
