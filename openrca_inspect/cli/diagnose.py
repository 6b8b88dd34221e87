"""`openrca diagnose`."""

import io
import re
import sys
from pathlib import Path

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
def diagnose(
    folder: Path, start: str, end: str, system: str | None, top: int, form: str, html: Path | None
) -> None:
    """Rank the suspects for an incident, with no model.

    DIR holds a system.toml and its telemetry, or is in the benchmark's layout. The suspects are
    failures that began between --start and --end.
    """
    from openrca_inspect.evidence.engine import MOST_SUSPECTS
    from openrca_inspect.incidents.diagnose import diagnose_in_full
    from openrca_inspect.incidents.rendering.json_text import as_json
    from openrca_inspect.incidents.rendering.overview import Overview
    from openrca_inspect.incidents.rendering.text import as_text
    from openrca_inspect.runtime.errors import OpenRCAError

    if not 1 <= top <= MOST_SUSPECTS:
        raise OpenRCAError(f"--top must be from 1 to {MOST_SUSPECTS}, not {top}.")
    whole = diagnose_in_full(folder, start, end, system)
    overview = Overview(whole, top)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Logs can hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="replace")
    click.echo(as_json(overview) if form == "json" else as_text(overview))
    if html:
        from openrca_inspect.incidents.rendering.page import as_html
        from openrca_inspect.results.output_files import save

        files = folder.expanduser().rglob("*")
        inputs = (path for path in files if path.suffix in {".csv", ".toml"} and path.exists())
        save(html, as_html(overview, system or folder.resolve().name), inputs)
        click.echo(f"Wrote {html}", err=True)
