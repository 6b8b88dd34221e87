"""Where a folder's data lies, for someone who asked about a time without any."""

from contextlib import suppress
from datetime import date, datetime
from pathlib import Path

import numpy as np

from openrca_inspect.evidence.coverage import Stretch, stretches_of
from openrca_inspect.evidence.plan import Plan, Section
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.tables.rows import TableReader
from openrca_inspect.systems.folders import days_in

# A refusal should not wait for gigabytes of spans if a smaller table tells the time.
_LARGE_FILE = 200 * 10**6


def where_data_lies(plan: Plan) -> str:
    """The end of a sentence: the folder's days, and the data that is nearest to the window."""
    days = days_in(Path(plan.telemetry).parent)
    if not days:
        return f"{plan.telemetry} has no folder named YYYY_MM_DD."
    held = f"{plan.telemetry} runs from {days[0]} to {days[-1]}."
    wanted = datetime.fromtimestamp(plan.start, plan.zone).date()
    nearest = sorted(days, key=lambda day: abs(_as_date(day) - wanted))[:2]
    stretches = _stretches(plan, nearest)
    if not stretches:
        return held
    stretch = min(stretches, key=lambda ends: max(ends[0] - plan.end, plan.start - ends[1]))
    first, last = (f"{datetime.fromtimestamp(at, plan.zone):%Y-%m-%d %H:%M}" for at in stretch)
    return f"the nearest data is from {first} to {last}. {held}"


def _as_date(day: str) -> date:
    return date.fromisoformat(day.replace("_", "-"))


def _stretches(plan: Plan, days: list[str]) -> list[Stretch]:
    files = [
        (Path(plan.telemetry, day, table["path"]), table)
        for day in days
        for table in plan.description["tables"]
        if _is_measured(table)
    ]
    files = [(path, table) for path, table in files if path.is_file()]
    files.sort(key=lambda file: file[0].stat().st_size)
    seconds = np.array([], np.int64)
    for path, table in files:
        if len(seconds) and path.stat().st_size > _LARGE_FILE:
            break
        # The refusal already says why a table cannot be read.
        with suppress(OpenRCAError):
            for rows in TableReader(path, table["time_column"], table["numbers"]).read({}):
                seconds = np.union1d(seconds, rows["time"].to_numpy() // 10**6)
    return stretches_of(seconds) if len(seconds) else []


def _is_measured(table: Section) -> bool:
    shows_faults = table["series"] and table["series"]["shows_faults"]
    return bool(shows_faults or table["spans"] or table["entries"])
