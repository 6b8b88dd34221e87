from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_Function = TypeVar("_Function", bound=Callable[..., None])


class _ListsCommand(click.Command):
    """Reads `-p a b` as `-p a -p b`, since the authors' script takes lists and click does not."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        lists = {name for param in self.params if param.multiple for name in param.opts}
        spread: list[str] = []
        flag = None
        for word in args:
            if word.startswith("-"):
                flag = word if word in lists else None
            elif flag and spread[-1] != flag:
                spread.append(flag)
            spread.append(word)
        return super().parse_args(ctx, spread)


def leniency_options(command: _Function) -> _Function:
    allow_missing = click.option(
        "--allow-missing",
        is_flag=True,
        help="Accept a prediction file that lacks rows. score counts them as 0, and report "
        "leaves them out.",
    )
    keep = click.option(
        "--keep",
        type=click.Choice(["first", "last"], case_sensitive=False),
        help="Which prediction counts where a row is repeated.",
    )
    return allow_missing(keep(command))


@click.command(cls=_ListsCommand)
@click.option(
    "-p",
    "--predictions",
    type=FILE,
    multiple=True,
    required=True,
    metavar="FILE...",
    help="CSV files with a prediction column.",
)
@click.option(
    "-q",
    "--queries",
    type=FILE,
    multiple=True,
    required=True,
    metavar="FILE...",
    help="The query.csv of each, in the same order.",
)
@click.option(
    "-r",
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write each case's score to this CSV file.",
)
@leniency_options
@click.option(
    "--timezone",
    metavar="ZONE",
    help="The labels' zone, for the tolerant score.  [default: the benchmark's]",
)
def score(
    predictions: tuple[Path, ...],
    queries: tuple[Path, ...],
    report: Path | None,
    allow_missing: bool,
    keep: str | None,
    timezone: str | None,
) -> None:
    """Score prediction files, in place of the authors' script."""
    from openrca_inspect.results.output_files import save
    from openrca_inspect.results.reading.prediction_files import Leniency
    from openrca_inspect.results.reading.scored_rows import score_files
    from openrca_inspect.results.rendering.score_tables import authors_report, score_tables
    from openrca_inspect.results.rendering.tables import print_tables

    rows, notes = score_files(predictions, queries, Leniency(allow_missing, keep), timezone)
    if report:
        save(report, authors_report(rows), inputs=predictions + queries)
    print_tables(score_tables(rows, notes))
