"""`openrca queries`."""

from pathlib import Path

import click

from openrca_inspect.runtime.errors import OpenRCAError


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(True, file_okay=False, path_type=Path))
@click.option("--seed", default=0, show_default=True, help="Decides each failure's task type.")
@click.option("--all", "every", is_flag=True, help="Ask all seven task types of each half hour.")
@click.option(
    "--tasks-from",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Take the task types from this CSV file's task_index column, row by row.",
)
@click.option("--draft", is_flag=True, help="First draft DIR/system.toml from the files.")
@click.option("--timezone", metavar="ZONE", help="For --draft, such as America/New_York.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="[default: DIR/query.csv]",
)
@click.option("--force", is_flag=True, help="Replace the files if they exist.")
def queries(
    folder: Path,
    seed: int,
    every: bool,
    tasks_from: Path | None,
    draft: bool,
    timezone: str | None,
    output: Path | None,
    force: bool,
) -> None:
    """Write DIR/query.csv from DIR/record.csv, with no model."""
    from openrca_inspect.data.question_files import candidates_to_draft, write_queries
    from openrca_inspect.incidents.drafting.from_tables import write_draft

    if every and tasks_from:
        raise OpenRCAError("--all and --tasks-from both choose the task types. Give only one.")
    if draft != bool(timezone):
        raise OpenRCAError("--draft and --timezone go together: --draft --timezone Europe/Paris.")
    if timezone:
        path = write_draft(folder, candidates_to_draft(folder, timezone), timezone, force)
        click.echo(f"Drafted {path}. Read its comments, and edit it.")
    for file in write_queries(
        folder, seed=seed, every=every, tasks_from=tasks_from, output=output, force=force
    ):
        for warning in file.warnings:
            click.echo(f"Warning: {warning}", err=True)
        click.echo(f"Wrote {file.questions} questions on {file.failures} failures to {file.path}")
