from pathlib import Path

import click

from openrca_inspect.cli.score import FILE
from openrca_inspect.errors import OpenRCAError


@click.command()
@click.argument("log", type=FILE)
@click.option(
    "--format",
    "form",
    type=click.Choice(["predictions"], case_sensitive=False),
    default="predictions",
    show_default=True,
    help="predictions: the official CSV file of each system.",
)
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder to write into.  [default: the format's name]",
)
@click.option("--force", is_flag=True, help="Replace files that hold something else.")
def export(log: Path, form: str, folder: Path | None, force: bool) -> None:
    """Write a log's answers as files, such as for a leaderboard submission."""
    from openrca_inspect.results.export import export_log
    from openrca_inspect.results.saving import save

    made = export_log(log, form)
    files = {(folder or Path(form)) / name: text for name, text in made.files.items()}
    for path, text in files.items():
        if not force and path.is_file() and path.read_bytes() != text.encode():
            raise OpenRCAError(
                f"{path} holds something else. Name another folder with -o, or pass --force."
            )
    for path, text in files.items():
        save(path, text)
        click.echo(path)
    for note in made.notes:
        click.echo(note, err=True)
