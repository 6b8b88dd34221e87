"""What an import read, added, skipped and chose."""

import shlex
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from openrca_inspect.incidents.importing.intake import Account
from openrca_inspect.incidents.importing.run import Imported
from openrca_inspect.plurals_and_lists import counted, listed

_READ = {"metrics": "point", "spans": "span", "logs": "log line", "events": "event"}

_NO_LOSS = (
    "duplicates",
    "repeats of the header",
    "first points of counters",
    "points that are NaN",
    "alerts that are not firing",
    "late parts of spans",
)
"""How the reasons begin for skipping what holds nothing new."""


def summary(imported: Imported, folder: Path) -> str:
    lines = [*_warnings(imported.accounts), *_choices(imported, folder), *_table(imported.accounts)]
    # Names and examples come from the files, and must not steer the terminal.
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def _warnings(accounts: list[Account]) -> list[str]:
    """All that the files hold and the folder does not."""
    lines = []
    for account in accounts:
        losses = [_skipped(account, why) for why in account.skipped if not why.startswith(_NO_LOSS)]
        lines += [f"Warning: {account.name}: {loss}" for loss in (*account.warnings, *losses)]
    return [*lines, ""] if lines else []


def _skipped(account: Account, why: str) -> str:
    example = account.examples.get(why)
    return f"Skipped {why}: {account.skipped[why]:,}" + (f", such as {example}" if example else "")


def _choices(imported: Imported, folder: Path) -> Iterator[str]:
    if not imported.window:
        return
    first, last = imported.window
    yield f"From {first:%Y-%m-%d %H:%M:%S} to {last:%Y-%m-%d %H:%M:%S} ({first.tzinfo}):"
    for level, names in imported.components.items():
        yield f"  {counted(len(names), level)}: {listed(names)}"
    if imported.on_nodes:
        yield f"  system.toml gives the node of {counted(imported.on_nodes, 'component')}."
    if "pod" in imported.components:
        yield "A service's rows are named by their pods where all of them say which."
    yield "For other names, add --replace and --component service, pod, node or any label."
    yield from imported.notes
    start = max(first, last - timedelta(minutes=29))
    yield (
        f"Next: openrca diagnose {shlex.quote(str(folder))} "
        f"--start '{start:%Y-%m-%d %H:%M}' --end {last + timedelta(minutes=1):%H:%M}"
    )
    yield ""


def _table(accounts: list[Account]) -> Iterator[str]:
    rows = [("Format", "Read", "Rows added", "From")]
    for account in accounts:
        read = [counted(count, _READ[table]) for table, count in account.read.items() if count]
        added = f"{account.added.total():,}"
        rows.append(
            (account.format or "skipped", ", ".join(read) or "nothing", added, account.name)
        )
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for (form, what, added, name), account in zip(rows, [Account(""), *accounts], strict=True):
        yield f"{form:<{widths[0]}}  {what:>{widths[1]}}  {added:>{widths[2]}}  {name}"
        for why in account.skipped:
            if why.startswith(_NO_LOSS):
                yield f"    {_skipped(account, why)}"
        yield from (f"    {note}" for note in account.notes)
