"""Writing query.csv and record.csv from a list of failures."""

import csv
import io
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from openrca_inspect.benchmark.cases import QUERY_COLUMNS, QUERY_FILE
from openrca_inspect.benchmark.criteria import (
    MAX_FAILURES,
    TASK_ELEMENTS,
    TIME_FORMAT,
    WORDING,
    Element,
)
from openrca_inspect.benchmark.records import RECORD_COLUMNS, RECORD_FILE, WINDOW, Failure
from openrca_inspect.errors import OpenRCAError

_OPENINGS = (
    "On {date}, between {start} and {end} ({zone}), the system had {failures}.",
    "Look at the half hour from {start} on {date} until {end} ({zone}). It holds {failures}.",
    "Operators counted {failures} on {date}, from {start} to {end} ({zone}).",
)
_ASKED: dict[Element, str] = {
    "time": "occurrence datetime",
    "component": "component",
    "reason": "reason",
}


@dataclass(frozen=True)
class RecordStyle:
    """How a record.csv is laid out. The benchmark's systems all differ."""

    columns: tuple[str, ...] = RECORD_COLUMNS
    float_timestamps: bool = False
    newline: str = "\n"
    blank_last_line: bool = False


def write_questions(folder: Path, failures: Sequence[Failure], *, seed: int = 0) -> None:
    """Write `folder`/query.csv and `folder`/record.csv, with one row in each per failure."""
    texts = {QUERY_FILE: query_text(failures, seed), RECORD_FILE: record_text(failures)}
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8", newline="")


def query_text(failures: Sequence[Failure], seed: int | str = 0) -> str:
    """A query.csv whose row N asks about the whole half hour of failure N.

    Every seven rows use each task type once, in an order that the seed decides.

    Raises:
        OpenRCAError: If a half hour holds more failures than one question can.
    """
    windows: dict[datetime, list[Failure]] = {}
    for failure in failures:
        windows.setdefault(failure.window_start, []).append(failure)
    for start, together in windows.items():
        if len(together) > MAX_FAILURES:
            raise OpenRCAError(
                f"The half hour from {start:%Y-%m-%d %H:%M} holds {len(together)} failures, and a "
                f"question can hold at most {MAX_FAILURES}. Remove some."
            )

    chance = random.Random(seed)
    unused: list[str] = []
    rows: list[Sequence[str]] = [QUERY_COLUMNS]
    for failure in failures:
        unused = unused or chance.sample(list(TASK_ELEMENTS), len(TASK_ELEMENTS))
        task_index = unused.pop()
        together, elements = windows[failure.window_start], TASK_ELEMENTS[task_index]
        instruction = _instruction(chance.choice(_OPENINGS), together, elements)
        rows.append((task_index, instruction, _scoring_points(together, elements)))
    return _csv_text(rows, "\n")


def record_text(failures: Iterable[Failure], style: RecordStyle | None = None) -> str:
    """A record.csv of the failures, in the order given."""
    style = style or RecordStyle()
    rows: list[Sequence[str]] = [style.columns]
    for failure in failures:
        cells = {
            "level": failure.level,
            "component": failure.component,
            "reason": failure.reason,
            "timestamp": f"{failure.time.timestamp():.{int(style.float_timestamps)}f}",
            "datetime": failure.time.strftime(TIME_FORMAT),
        }
        rows.append([cells[column] for column in style.columns])
    return _csv_text(rows, style.newline) + style.newline * style.blank_last_line


def _instruction(opening: str, together: list[Failure], elements: Sequence[Element]) -> str:
    start, count = together[0].window_start, len(together)
    end, offset = start + WINDOW, f"{start:%z}"
    setting = opening.format(
        date=f"{start:%Y-%m-%d}",
        start=f"{start:%H:%M}",
        end=f"{end:%H:%M}" if end.day == start.day else "midnight",
        zone=f"UTC{offset[:3]}:{offset[3:5]}",
        failures="1 failure" if count == 1 else f"{count} failures",
    )
    *others, last = (f"the root cause {_ASKED[element]}" for element in elements)
    asked = f"{', '.join(others)} and {last}" if others else last
    return f"{setting} Find {asked} of {'this' if count == 1 else 'each'} failure."


def _scoring_points(together: list[Failure], elements: Sequence[Element]) -> str:
    lines = []
    for number, failure in enumerate(together, start=1):
        which = "only" if len(together) == 1 else f"{number}-th"
        for element in elements:
            label = (
                f"{failure.time:{TIME_FORMAT}}" if element == "time" else getattr(failure, element)
            )
            lines.append(f"The {which} {WORDING[element]} {label}\n")
    return "".join(lines)


def _csv_text(rows: Iterable[Sequence[str]], newline: str) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator=newline).writerows(rows)
    return text.getvalue()
