"""The `openrca` command. Each subcommand imports its library late, so that `--help` is quick."""

import gc

import click

from openrca_inspect.cli.demo import demo
from openrca_inspect.cli.diagnose import diagnose
from openrca_inspect.cli.doctor import doctor
from openrca_inspect.cli.estimate import estimate
from openrca_inspect.cli.export import export
from openrca_inspect.cli.harbor import harbor
from openrca_inspect.cli.importing import import_
from openrca_inspect.cli.k8s import k8s
from openrca_inspect.cli.pull import pull
from openrca_inspect.cli.queries import queries
from openrca_inspect.cli.report import report
from openrca_inspect.cli.score import score
from openrca_inspect.cli.synth import synth
from openrca_inspect.runtime.platforms import refuse_native_windows


@click.group(
    commands=[
        demo,
        diagnose,
        doctor,
        estimate,
        export,
        harbor,
        import_,
        k8s,
        pull,
        queries,
        report,
        score,
        synth,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="openrca-inspect")
def main() -> None:
    """The OpenRCA benchmark for Inspect AI.

    To run it: inspect eval openrca_inspect/bank --model openai/gpt-4.1-mini
    """
    refuse_native_windows()
    # Importing Inspect and reading logs make millions of objects that the collector would rescan.
    gc.set_threshold(100_000)
