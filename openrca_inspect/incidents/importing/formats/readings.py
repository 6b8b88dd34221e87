"""A series whose times and values come as two lists of JSON."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from openrca_inspect.incidents.importing.intake import Intake
from openrca_inspect.incidents.importing.numbers import read_numbers
from openrca_inspect.incidents.importing.options import Unreadable
from openrca_inspect.incidents.importing.times import Clock


def add_readings(
    intake: Intake, series: int, times: Sequence[object], values: Sequence[object]
) -> None:
    if len(times) != len(values):
        raise Unreadable(
            f"A series has {len(times):,} times and {len(values):,} values. Export it again."
        )
    if times:
        intake.add_columns(
            "metrics",
            time=Clock(intake.options).read(pa.array(map(str, times), pa.string())),
            series=np.full(len(times), series, np.int32),
            value=read_numbers(
                pa.array("" if value is None else str(value) for value in values), "."
            ),
        )
