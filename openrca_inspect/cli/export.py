from collections.abc import Sequence
from pathlib import Path

import click

from openrca_inspect.cli import options
from openrca_inspect.runtime.errors import OpenRCAError

_CHAT_FILE = Path("chat.jsonl")
_ATTEMPTS_FILE = Path("attempts.csv")


@click.command()
@click.argument("logs", nargs=-1, required=True)
@click.option(
    "--format",
    "form",
    type=click.Choice(["predictions", "chat", "attempts"], case_sensitive=False),
    default="predictions",
    show_default=True,
    help="The official CSV file of each system, trajectories as JSONL for training, or a table "
    "with a row for each attempt.",
)
@click.option(
    "-o",
    "--output",
    type=options.OutputPath(allow_dash=True, path_type=Path),
    help="The folder for predictions, or else the file, where - is standard output. For attempts "
    f"it can end in .parquet.  [default: predictions, {_CHAT_FILE} or {_ATTEMPTS_FILE}]",
)
@click.option(
    "--min-score",
    type=click.FloatRange(0, 1),
    help="For chat: leave out samples that score less.  [default: 0]",
)
@click.option("--force", is_flag=True, help="Replace files that hold something else.")
@options.group_by
@options.price
@options.model_cost_config
@options.data_dir
def export(
    logs: tuple[str, ...],
    form: str,
    output: Path | None,
    min_score: float | None,
    force: bool,
    group_by: list[str],
    price: str | None,
    model_cost_config: Path | None,
    data_dir: str | None,
) -> None:
    """Write answers for a leaderboard, trajectories for training, or a table of attempts.

    LOGS are logs or folders of logs, here or at a URL such as s3://bucket/logs, or Harbor's jobs.
    The options from --group-by on are for attempts, and work as in openrca report.
    """
    if form != "chat" and min_score is not None:
        raise OpenRCAError("--min-score needs --format chat. The others hold every answer.")
    if form != "attempts" and (group_by or price or model_cost_config or data_dir):
        raise OpenRCAError("--group-by, --data-dir and prices need --format attempts.")
    if form == "attempts":
        notes = _export_attempts(logs, output, force, group_by, price, model_cost_config, data_dir)
    elif form == "chat":
        notes = _export_chat(logs, output, force, min_score or 0)
    else:
        notes = _export_predictions(logs, output or Path(form), force)
    for note in notes:
        click.echo(note, err=True)


def _export_predictions(logs: Sequence[str], folder: Path, force: bool) -> list[str]:
    from openrca_inspect.results.export.predictions import read_predictions, write_predictions

    notes: list[str] = []
    for path in write_predictions(read_predictions(logs, notes), folder, force, notes):
        click.echo(path)
    return notes


def _export_chat(
    logs: Sequence[str], output: Path | None, force: bool, min_score: float
) -> list[str]:
    from openrca_inspect.results.export.answered_samples import read_answered
    from openrca_inspect.results.export.trajectories import chat_lines, choose_trajectories
    from openrca_inspect.results.output_files import save

    answered = read_answered(logs)
    chosen = choose_trajectories(answered, min_score)
    lines = chat_lines(chosen)
    if str(output) == "-":
        for line in lines:
            click.echo(line, nl=False)
    else:
        path = _free_file(output, _CHAT_FILE, force)
        save(path, lines, inputs={Path(answer.header.location) for answer in answered.answers})
        wrote = f"Wrote {len(chosen)} of {len(answered.answers)} trajectories to {path}"
        click.echo(wrote, err=path.is_relative_to("/dev"))
    return answered.notes


def _export_attempts(
    logs: Sequence[str],
    output: Path | None,
    force: bool,
    group_by: Sequence[str],
    price: str | None,
    model_cost_config: Path | None,
    data_dir: str | None,
) -> list[str]:
    from openrca_inspect.plurals_and_lists import counted
    from openrca_inspect.results.estimate.prices import read_prices
    from openrca_inspect.results.export.attempts import attempts_table
    from openrca_inspect.results.export.table_files import as_csv, check_table_name, save_table
    from openrca_inspect.results.reading.inputs import read_runs
    from openrca_inspect.results.reading.prediction_files import Leniency

    path = None if str(output) == "-" else _free_file(output, _ATTEMPTS_FILE, force)
    if path:
        check_table_name(path)
    notes: list[str] = []
    prices = read_prices(model_cost_config, price)
    runs = read_runs(logs, data_dir, Leniency(), notes, group_by, prices.cost)
    columns, rows = attempts_table(runs, data_dir, notes)
    if path:
        save_table(path, columns, rows, [Path(source) for run in runs for source in run.sources])
        wrote = f"Wrote {counted(len(rows), 'attempt')} of {counted(len(runs), 'run')} to {path}"
        click.echo(wrote, err=path.is_relative_to("/dev"))
    else:
        click.echo(as_csv(columns, rows), nl=False)
    return notes


def _free_file(output: Path | None, default: Path, force: bool) -> Path:
    path = output / default if output and output.is_dir() else output or default
    if path.is_file() and path.stat().st_size and not force:
        raise OpenRCAError(f"{path} exists. Name another file with -o, or pass --force.")
    return path
