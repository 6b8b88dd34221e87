from pathlib import Path

import click

from openrca_inspect.backends.settings import CLAIM, parse_cluster
from openrca_inspect.cli import options

_toolkit = click.option("--toolkit", is_flag=True, help="For runs with -T toolkit=true.")


@click.group()
def k8s() -> None:
    """Prepare a cluster for -T sandbox=k8s."""


@k8s.command()
@click.argument("repository")
@_toolkit
@options.docker_image
def image(repository: str, toolkit: bool, docker_image: str) -> None:
    """Build the sandbox image, and print the name to push."""
    from openrca_inspect.backends.docker.engine import build_image
    from openrca_inspect.backends.image import sandbox_image

    built = sandbox_image(docker_image, toolkit)
    name = built.name_in(parse_cluster(repository).image)
    build_image(built, name)
    click.echo(name)


@k8s.command()
@click.argument("repository")
@click.option("--claim", default=CLAIM, show_default=True, help="The shared volume's claim.")
@options.systems
@options.days
@options.disguise
@_toolkit
@options.docker_image
@options.dataset
@options.revision
@click.option(
    "--data-dir",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Pull nothing: you have copied this folder's telemetry to the volume.",
)
@click.option("--user", metavar="UID[:GID]", help="Write as a share's owner, without fsGroup.")
def job(
    repository: str,
    claim: str,
    systems: tuple[str, ...],
    days: tuple[str, ...],
    disguise: int | None,
    toolkit: bool,
    docker_image: str,
    dataset: str | None,
    revision: str | None,
    data_dir: Path | None,
    user: str | None,
) -> None:
    """Print the Job that fills the volume, for `kubectl create -f -`."""
    from openrca_inspect.backends.image import sandbox_image
    from openrca_inspect.backends.k8s.job import job_manifest
    from openrca_inspect.data.source import DATASET, REVISION

    cluster = parse_cluster(repository, claim)
    manifest = job_manifest(
        sandbox_image(docker_image, toolkit).name_in(cluster.image),
        cluster.claim,
        systems=systems or None,
        days=days,
        origin=(dataset or DATASET, revision or REVISION),
        copied_from=data_dir,
        toolkit=toolkit,
        user=user,
        disguise=disguise,
    )
    click.echo(manifest, nl=False)


@k8s.command()
def wait() -> None:
    """Wait for the Job. Fail with the cause if it is absent, fails or cannot start."""
    from openrca_inspect.backends.k8s.job_status import wait_for_job

    wait_for_job()
    click.echo("The volume is ready.")
