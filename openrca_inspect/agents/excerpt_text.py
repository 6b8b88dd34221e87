"""A sample of the telemetry as a prompt's text, cut evenly to the room that there is."""

from bisect import bisect_right
from datetime import datetime

from openrca_inspect.backends.calls import fence_for
from openrca_inspect.evidence.excerpts import Excerpt
from openrca_inspect.systems.description import Description, Table

# Multiples of the golden ratio spread evenly, and unlike every nth item they fall in step with
# no period of the data, such as the number of a component's KPIs.
_STRIDE = (5**0.5 - 1) / 2
_STEPS = 10_000


def cut(excerpts: list[Excerpt], share: float) -> list[Excerpt]:
    """That share of each table's items. A smaller share keeps some of the same ones."""

    def kept(items: list[str]) -> list[str]:
        order = sorted(range(len(items)), key=lambda at: (at + 1) * _STRIDE % 1)
        return [items[at] for at in sorted(order[: round(share * len(items))])]

    return [
        Excerpt(path=excerpt["path"], kind=excerpt["kind"], items=kept(excerpt["items"]))
        for excerpt in excerpts
    ]


def fit(
    excerpts: list[Excerpt], description: Description, start: datetime, room: int
) -> list[Excerpt]:
    """The largest share whose text takes at most `room` bytes."""

    def size(step: int) -> int:
        return len(write(cut(excerpts, step / _STEPS), description, start).encode())

    return cut(excerpts, bisect_right(range(1, _STEPS + 1), room, key=size) / _STEPS)


def write(excerpts: list[Excerpt], description: Description, start: datetime) -> str:
    tables = {table.path: table for table in description.tables}
    return "\n\n".join(
        _section(excerpt, tables[excerpt["path"]], start)
        for excerpt in excerpts
        if excerpt["items"]
    )


def _section(excerpt: Excerpt, table: Table, start: datetime) -> str:
    meanings = table.columns | {table.time_column: "the time of day"}
    if excerpt["kind"] == "series":
        rule = (
            "Each line is a component, a KPI, and its first reading of each minute from "
            f"{start:%H:%M} on. A minute with no reading is empty."
        )
        named = [] if table.series else [name for name in table.numbers if meanings.get(name)]
    else:
        rule = {
            "traces": "The first trace of a minute, with a blank line before the next.",
            "lines": "The first entry of a stretch of 12 seconds.",
        }[excerpt["kind"]]
        named = list(meanings)
    columns = "; ".join(f"`{name}` ({meanings[name]})".removesuffix(" ()") for name in named)
    legend = f" {'KPIs' if excerpt['kind'] == 'series' else 'Columns'}: {columns}." if named else ""
    rows = ("\n\n" if excerpt["kind"] == "traces" else "\n").join(excerpt["items"])
    fence = fence_for(rows)
    return f"## {table.name}\n\n{table.about} {rule}{legend}\n\n{fence}csv\n{rows}\n{fence}"
