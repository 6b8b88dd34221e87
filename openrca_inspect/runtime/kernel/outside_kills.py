"""Kills that no cgroup counts, such as earlyoom's. They look like one that the model sent."""

import re
import signal

from openrca_inspect.runtime.kernel.gauge import GAUGE
from openrca_inspect.runtime.kernel.memory import MachineOutOfMemory

_SENDS_A_SIGNAL = re.compile(
    r"""kill(?:all5?|pg)?(?:[\s();&`]|['"],|$)|_signal\(|terminate\("""
    r"|[ru]limit|timeout -|fuser -|exit.1[34][37]"
)


class OutsideKills:
    def __init__(self) -> None:
        self._model_may_have_sent = False

    def read_call(self, text: str) -> None:
        """Note code that could end the sandbox's processes, now or later."""
        if _SENDS_A_SIGNAL.search(text):
            self._model_may_have_sent = True

    def blame_machine_for(self, number: int) -> None:
        """Raise if a process that ended with this signal was not ended by the model's own code."""
        if number not in {signal.SIGTERM, signal.SIGKILL}:
            return
        if GAUGE.machine_is_short or not self._model_may_have_sent:
            raise MachineOutOfMemory


OUTSIDE_KILLS = OutsideKills()
