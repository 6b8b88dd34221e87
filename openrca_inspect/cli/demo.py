import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from inspect_ai.log import EvalLog


@click.command()
@click.option("--model", metavar="NAME", help="Run the analyst with this model, not the detector.")
@click.option(
    "--sandbox",
    type=click.Choice(["local", "docker"], case_sensitive=False),
    help="[default: docker with --model, else local]",
)
@click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="openrca-demo",
    show_default=True,
    help="Where the data and the log go.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
def demo(model: str | None, sandbox: str | None, folder: Path, seed: int) -> None:
    """Run a few generated cases. Needs no API key, download or Docker."""
    click.echo(f"Generating a data set in {folder} and running {model or 'the detector'} on it...")
    from openrca_inspect.evaluation.demo import run_demo

    _print_scores(run_demo(folder, model, sandbox, seed))
    click.echo(
        f"\nTo read each case:\n  {_inspect()} view --log-dir {shlex.quote(str(folder / 'logs'))}"
    )


def _print_scores(log: "EvalLog") -> None:
    assert log.results is not None
    metrics = {score.name: score.metrics for score in log.results.scores}
    strict = metrics["strict"]
    rows = [
        ("Strict accuracy", f"{strict['accuracy'].value:6.1%} ± {strict['stderr'].value:.1%}"),
        *((f"  {part.name}", f"{part.value:6.1%}") for part in strict.values() if part.group),
        ("Mean score", f"{metrics['score']['mean'].value:6.1%}"),
        ("Tolerant strict", f"{metrics['tolerant_strict']['accuracy'].value:6.1%}"),
        ("Tolerant mean", f"{metrics['tolerant_score']['mean'].value:6.1%}"),
    ]
    click.secho(
        f"\nScores on {log.results.total_samples} cases of GENERATED DATA "
        "(not comparable with OpenRCA results)\n",
        bold=True,
    )
    for name, value in rows:
        click.echo(f"  {name:22}{value}")


def _inspect() -> str:
    """The command, also for a user who has not activated the virtual environment."""
    beside = Path(sys.executable).with_name("inspect")
    is_on_path = shutil.which("inspect") == str(beside)
    return "inspect" if is_on_path or not beside.exists() else shlex.quote(str(beside))
