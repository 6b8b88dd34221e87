"""A task that can be built on any machine, and refuses to run on one that cannot hold a sandbox."""

from collections.abc import Callable
from typing import Any, Self

from openrca_inspect.evaluation.renumbered import RenumberableTask
from openrca_inspect.evaluation.shared_reads import DayByDay
from openrca_inspect.runtime.errors import OpenRCAError


class MachineCheckedTask(RenumberableTask):
    """A program may build a task only to look at its samples, which needs no Docker."""

    def __init__(
        self, check_machine: Callable[[], None], runs_day_by_day: bool, **options: Any
    ) -> None:
        """`check_machine` warns of doubts, and raises if no sandbox could start."""
        super().__init__(**options)
        self._runs_day_by_day = runs_day_by_day
        self._failed_check: Callable[[], None] | None = None
        try:
            check_machine()
        except OpenRCAError:
            self._failed_check = check_machine

    def __copy__(self) -> Self:
        """Inspect copies a task as it prepares an eval, an eval-set or a retry.

        An error here reaches the caller as it is. A hook's error would be swallowed, and any later
        one would become a failed log with a traceback.
        """
        if self._failed_check:
            self._failed_check()
        copied = object.__new__(type(self))
        vars(copied).update(vars(self))
        # Only in the copy, so that a program which looks at the samples finds them in order.
        if self._runs_day_by_day and not self.dataset.shuffled:
            copied.dataset = DayByDay(self.dataset)
        return copied
