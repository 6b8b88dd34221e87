"""`openrca diagnose`."""

import io
import re
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

_REST_OF_A_TIME = re.compile(r"\d{1,2}(:\d\d){1,2}\S*|\d{0,2}[ap]m|utc\S*", re.IGNORECASE)


class UnquotedTimes(click.Command):
    """Takes `--start 2021-03-04 13:30`, which the shell has split at the space."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            if words[-2:-1] in (["--start"], ["--end"]) and _REST_OF_A_TIME.fullmatch(word):
                words[-1] += f" {word}"
            else:
                words.append(word)
        return super().parse_args(ctx, words)


def _read_model_args(
    context: click.Context, option: click.Parameter, given: tuple[str, ...]
) -> dict[str, Any]:
    """Each value is YAML, and plain text with commas is a list, as Inspect has it."""
    import yaml

    arguments = {}
    for argument in given:
        name, equals, text = argument.partition("=")
        # Neither message repeats the value, which may be a key.
        if not name or not equals:
            raise click.BadParameter("Write it as NAME=VALUE.")
        try:
            value = yaml.safe_load(text)
        except (yaml.YAMLError, ValueError):
            raise click.BadParameter(
                f"The value of {name} is not YAML. Put it in quotes."
            ) from None
        if isinstance(value, str) and "," in value:
            value = value.split(",")
        arguments[name.replace("-", "_")] = value
    return arguments


@click.command(cls=UnquotedTimes)
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option(
    "--start",
    required=True,
    metavar="TIME",
    help="Such as '2021-03-04 13:30'. It is in the system's zone unless it names another.",
)
@click.option("--end", required=True, metavar="TIME", help="The same, or only a time: 14:00.")
@click.option("--system", metavar="NAME", help="Which system, if DIR holds several.")
@click.option("--top", default=5, show_default=True, metavar="N", help="The most suspects to show.")
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    show_default=True,
)
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a page with plots and the call graph, which works offline.",
)
@click.option(
    "--model",
    metavar="NAME",
    help="Also ask this model, such as openai/gpt-4.1. It is sent parts of the telemetry.",
)
@click.option("--model-base-url", metavar="URL", help="The model's server, as for inspect eval.")
@click.option(
    "-M",
    "model_args",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_read_model_args,
    help="An argument for the model's client, as for inspect eval.",
)
def diagnose(
    folder: Path,
    start: str,
    end: str,
    system: str | None,
    top: int,
    form: str,
    html: Path | None,
    model: str | None,
    model_base_url: str | None,
    model_args: dict[str, Any],
) -> None:
    """Rank the suspects for an incident. It needs no model.

    DIR holds a system.toml and its telemetry, or is in the benchmark's layout. The suspects are
    failures that began between --start and --end.
    """
    from openrca_inspect.evidence.engine import MOST_SUSPECTS
    from openrca_inspect.incidents.diagnose import diagnose_in_full
    from openrca_inspect.incidents.rendering.json_text import as_json
    from openrca_inspect.incidents.rendering.opinion import opinion_as_text
    from openrca_inspect.incidents.rendering.overview import Overview
    from openrca_inspect.incidents.rendering.text import as_text
    from openrca_inspect.runtime.errors import OpenRCAError

    if not 1 <= top <= MOST_SUSPECTS:
        raise OpenRCAError(f"--top must be from 1 to {MOST_SUSPECTS}, not {top}.")
    if not model and (model_base_url or model_args):
        raise OpenRCAError("--model-base-url and -M are for a model. Name one with --model.")
    whole = diagnose_in_full(folder, start, end, system)
    overview = Overview(whole, top)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Logs can hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="replace")
    if form == "text":
        # At once, since a model may take minutes.
        click.echo(as_text(overview))
    opinion = None
    if model:
        from openrca_inspect.evaluation.consultation import consult

        # Inspect's providers and hooks may print, which would spoil the JSON.
        with redirect_stdout(sys.stderr):
            opinion = consult(whole, model, model_base_url, model_args, _say)
    if form == "json":
        click.echo(as_json(overview, opinion))
    elif opinion and not opinion.error:
        click.echo(f"\n{opinion_as_text(opinion)}")
    if html:
        from openrca_inspect.incidents.rendering.page import as_html
        from openrca_inspect.results.output_files import save

        files = folder.expanduser().rglob("*")
        inputs = (path for path in files if path.suffix in {".csv", ".toml"} and path.exists())
        save(html, as_html(overview, system or folder.resolve().name, opinion), inputs)
        click.echo(f"Wrote {html}", err=True)
    if opinion and opinion.error:
        raise OpenRCAError(f"The model {model} gave no opinion. {opinion.error}")


def _say(notice: str) -> None:
    click.echo(f"\n{notice}", err=True)
