"""Tables of text, and printing them for a terminal or as Markdown."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import rich.box
import rich.table
from rich.cells import cell_len
from rich.console import Console, JustifyMethod
from rich.text import Text

from openrca_inspect.results.statistics.intervals import Estimate
from openrca_inspect.results.statistics.run_scores import Range

ABSENT = "-"
SCORE_HEADINGS = ("Mean score", "Partial share", "Tolerant strict", "Tolerant mean")
_WIDTH, _LONGEST_WORD = 100, 40


@dataclass(frozen=True)
class Selection:
    """The cases behind a figure. On the page, the figure filters the grid to them."""

    run: str
    case_ids: Sequence[str] | None = None
    title: str = ""
    """What the cases have in common. The page's address names a run's list by it."""
    filters: Mapping[str, str] = field(default_factory=dict)
    """Values for the grid's filters: `show`, `outcome`, `finding`, `system` and `difficulty`."""


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()
    words: Sequence[int] = (0,)
    """The columns that hold words. The others hold figures."""
    links: Mapping[tuple[int, int], Selection] = field(default_factory=dict)
    """By row and column."""
    plot_column: int | None = None
    """One that draws with characters, and so is only for a terminal."""

    def without_plot(self) -> "Table":
        plot = self.plot_column
        if plot is None:
            return self
        header, *rows = ([*row[:plot], *row[plot + 1 :]] for row in (self.header, *self.rows))
        words = [at - (at > plot) for at in self.words if at != plot]
        return replace(self, header=header, rows=rows, words=words, plot_column=None)


def percent(value: float | None, places: int = 2) -> str:
    return ABSENT if value is None else f"{value:.{places}%}"


def interval(estimate: Estimate | Range, sign: str = "") -> str:
    return f"{100 * estimate.low:{sign}.1f} to {100 * estimate.high:{sign}.1f}"


def print_tables(tables: Iterable[Table]) -> None:
    """Print as wide as the terminal or `$COLUMNS`, and redirected text 100 columns wide."""
    is_sized = sys.stdout.isatty() or "COLUMNS" in os.environ
    width = shutil.get_terminal_size().columns if is_sized else _WIDTH
    console = Console(width=width)
    with console.capture() as captured:
        for table in tables:
            console.print(Text(table.title, style="bold"))
            for columns in _column_groups(table, width):
                console.print(_drawn(table, columns), crop=False)
            for note in table.notes:
                console.print(Text(_printable(note), style="dim"), width=min(width, _WIDTH))
            console.print()
    text = "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())
    sys.stdout.write(text.encode(console.encoding, "replace").decode(console.encoding))


def _column_groups(table: Table, width: int) -> list[dict[int, int]]:
    """Each column's width. What does not fit goes in another table below, so nothing is cut."""
    needs, wants = {}, {}
    for at in range(len(table.header)):
        lines = [*_heading(table, at).splitlines(), *(_printable(row[at]) for row in table.rows)]
        needs[at] = wants[at] = max(map(cell_len, lines), default=1)
        if at in table.words:
            longest = max((cell_len(word) for line in lines for word in line.split()), default=1)
            needs[at] = min(wants[at], max(longest, 16), _LONGEST_WORD, width // 2)
    groups = [{0: needs[0]}]
    for at in range(1, len(table.header)):
        if len(groups[-1]) > 1 and _span(groups[-1] | {at: needs[at]}) > width:
            groups.append({0: needs[0]})
        groups[-1][at] = needs[at]
    for group in groups:
        for at in sorted(group, key=wants.__getitem__):
            group[at] = min(wants[at], group[at] + max(0, width - _span(group)))
    return groups


def _span(widths: Mapping[int, int]) -> int:
    return sum(widths.values()) + 2 * len(widths) - 1


def _heading(table: Table, at: int) -> str:
    name = _printable(table.header[at])
    return name if at in table.words or "%" in name else "\n".join(name.rsplit(" ", 1))


def _drawn(table: Table, widths: Mapping[int, int]) -> rich.table.Table:
    drawn = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), width=_span(widths)
    )
    for at, width in widths.items():
        side: JustifyMethod = "left" if at in table.words else "right"
        drawn.add_column(Text(_heading(table, at)), justify=side, width=width, overflow="fold")
    for row in table.rows:
        drawn.add_row(*(Text(_printable(row[at])) for at in widths))
    return drawn


def as_markdown(tables: Iterable[Table]) -> str:
    blocks = []
    for table in map(Table.without_plot, tables):
        rule = ["---" if at in table.words else "--:" for at in range(len(table.header))]
        cells = [map(_escape, table.header), rule, *(map(_escape, row) for row in table.rows)]
        grid = "\n".join(f"| {' | '.join(row)} |" for row in cells)
        blocks += [f"## {table.title}", grid, *map(_escape, table.notes)]
    return "\n\n".join(blocks) + "\n"


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text)


def _escape(text: str) -> str:
    special = r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])|^#"
    return re.sub(special, r"\\\g<0>", " ".join(_printable(text).split()))
