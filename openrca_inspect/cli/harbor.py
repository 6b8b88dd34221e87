import shlex
from pathlib import Path

import click

from openrca_inspect.cli import options
from openrca_inspect.plurals_and_lists import counted

_NETWORK_NOTES = {
    "none": (
        "The agent's container has no network, which suits agents that call their model from "
        "outside it, such as terminus-2. For claude-code or codex, write them with --network model."
    ),
    "model": (
        "The agent's container reaches only its model. Harbor refuses to run the tasks on an "
        "engine where it cannot enforce that."
    ),
}


@click.command()
@click.argument("folder", metavar="DIR", type=options.OutputPath(file_okay=False, path_type=Path))
@click.option(
    "-T",
    "task_arguments",
    multiple=True,
    metavar="NAME=VALUE",
    help="A task argument, such as systems=Bank, split=test, pilot=20 or disguise=1.",
)
@click.option(
    "--network",
    type=click.Choice(list(_NETWORK_NOTES), case_sensitive=False),
    default="none",
    show_default=True,
    help="What the agent's container can reach. Agents that run inside it need `model`.",
)
def harbor(folder: Path, task_arguments: tuple[str, ...], network: str) -> None:
    """Write each case as a Harbor task, in DIR/<case id>/.

    Telemetry that the cache lacks is downloaded first. All of it is 68 GB.
    """
    from openrca_inspect.training.harbor.writing import write_tasks

    written = write_tasks(
        folder, task_arguments, network == "model", lambda note: click.echo(note, err=True)
    )
    removed = f", and removed {counted(written.removed, 'earlier task')}" if written.removed else ""
    agent = "claude-code" if network == "model" else "terminus-2"
    click.echo(f"Wrote {counted(written.tasks, 'task')} to {folder}{removed}.")
    click.echo(_NETWORK_NOTES[network])
    click.echo(
        f"The prompt allows {counted(written.max_turns, 'turn')}, and only the agent can count "
        f"them:\n  harbor run -p {shlex.quote(str(folder))} -a {agent} -m MODEL "
        f"--ak max_turns={written.max_turns}\n  openrca report jobs"
    )
