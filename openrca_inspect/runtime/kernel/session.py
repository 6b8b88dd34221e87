"""The server's handle on the Python worker: timeouts, deaths and restarts."""

import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from openrca_inspect.runtime.kernel.drafts import Draft, Report
from openrca_inspect.runtime.kernel.gauge import GAUGE
from openrca_inspect.runtime.kernel.memory import KILLS
from openrca_inspect.runtime.kernel.output import Output, collect
from openrca_inspect.runtime.kernel.outside_kills import OUTSIDE_KILLS
from openrca_inspect.runtime.kernel.processes import end_background, signal_group, start_child
from openrca_inspect.runtime.protocol import INTERRUPT_SECONDS, START_SECONDS, Call, Event

# -P, so that a file of the model's named pandas.py cannot break a restart.
_WORKER = (sys.executable, "-PBu", "-Xutf8", "-m", "openrca_inspect.runtime.kernel.worker")
_MAX_REPORT_BYTES = 2**21
_TRANSFER_SECONDS = 15


class WorkerFailedToStart(Exception):
    """Python did not start in the sandbox."""


class NoMemoryToStart(WorkerFailedToStart):
    """The sandbox's own limit killed Python as it started."""


class BrokenByTheModel(WorkerFailedToStart):
    """Python started earlier, and now ends with an error. Only the model has changed any file."""


class Session:
    """A persistent Python process, which is replaced when it is lost."""

    _last: Report | None
    """None until the worker has started."""

    def __init__(self, work_dir: Path) -> None:
        self._work_dir = work_dir
        self._has_ever_started = False
        self._start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def wait_until_ready(self, draft: Draft) -> None:
        try:
            self._wait_for_start()
        except WorkerFailedToStart:
            if end_background(self.pid):
                draft.tell("The background processes were ended, as Python could not start.")
                # They may have harmed the new one too.
                self.stop()
                self._start()
            self._wait_for_start()

    def run(self, call: Call, draft: Draft) -> None:
        """Run a cell, or an engine call."""
        timeout = call.timeout
        self.wait_until_ready(draft)
        if self._process.poll() is not None:
            self.restart(draft, *self._cause_of_death("before this cell"))
            self.wait_until_ready(draft)
        signal_group(self.pid, signal.SIGCONT)
        try:
            with suppress(ConnectionError):
                self._cells.sendall(call.encode().encode() + b"\n")
        except TimeoutError:
            draft.status = "crash"
            self.restart(draft, "Python did not take the cell", "crash")
            return

        in_time = collect(
            self._output, draft.output, timeout, self._has_news, self._reports.fileno()
        )
        if not in_time:
            draft.events.add("timeout")
            draft.status = "timeout"
            signal_group(self.pid, signal.SIGINT)
            if not collect(self._output, draft.output, INTERRUPT_SECONDS, self._has_news):
                self.restart(draft, f"The cell ran for over {timeout:g} s and would not stop")
                return
        if (report := self._take_report()) is None:
            cause, event = self._cause_of_death("during this cell")
            if in_time:
                draft.status = "out_of_memory" if event == "out_of_memory" else "crash"
            self.restart(draft, cause, event)
            return
        draft.images = report.images
        draft.succeeded = report.succeeded
        draft.answer = report.answer
        draft.served_reads = report.served_reads
        if in_time and not report.succeeded and not report.exiting:
            draft.status = "exception"
            draft.exception = report.exception
        if report.folder_lost:
            note = f"{report.folder_lost} is gone, so this cell ran in the working folder."
            draft.tell(note, "folder_restored")
        if report.output_restored:
            note = "The cell closed or replaced stdout or stderr, so output may be missing."
            draft.tell(f"{note} Both are restored.", "output_restored")
        if report.exiting:
            self.restart(draft, "The cell called exit()", "exit")
        elif not in_time:
            draft.tell(f"The cell was interrupted after {timeout:g} s. Variables are kept.")

    def restart(self, draft: Draft, cause: str, *events: Event) -> None:
        lost = "It held no variables from earlier cells."
        if self._last and self._last.names:
            lost = f"These variables were lost: {', '.join(self._last.names)}."
        note = f"{cause}, so the kernel was restarted with its usual imports. {lost}"
        draft.tell(note, *events, "restart")
        self.stop()
        self._start()

    def stop(self) -> None:
        signal_group(self.pid, signal.SIGKILL)
        self._process.wait()
        self._cells.close()
        self._reports.close()
        os.close(self._output)

    def _start(self) -> None:
        # Unlike a pipe, a socket cannot be opened through /proc by another process.
        self._cells, workers_cells = socket.socketpair()
        self._reports, workers_reports = socket.socketpair()
        self._cells.settimeout(_TRANSFER_SECONDS)
        self._output, output_in = os.pipe()
        self._last = None
        self._kills_before = KILLS.count()
        descriptors = (workers_cells.detach(), workers_reports.detach())
        command = [*_WORKER, *map(str, descriptors), str(self._work_dir)]
        try:
            self._process = start_child(command, output_in, "/", descriptors)
        except BlockingIOError:
            end_background(worker=0, from_any_tool=True)
            self._process = start_child(command, output_in, "/", descriptors)
        for fd in (*descriptors, output_in):
            os.close(fd)
        GAUGE.worker_pid = self.pid

    def _wait_for_start(self) -> None:
        if self._last:
            return
        signal_group(self.pid, signal.SIGCONT)
        output = Output()
        collect(self._output, output, START_SECONDS, self._has_news)
        if self._take_report():
            self._has_ever_started = True
            return
        # Its channels close a moment before its exit code is known.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(INTERRUPT_SECONDS)
        self.stop()
        try:
            if self._ran_out_of_memory():
                raise NoMemoryToStart("It ran out of memory. Raise -T memory.")
            was_killed = self._process.returncode in {-signal.SIGKILL, -signal.SIGTERM}
            if self._has_ever_started and not was_killed:
                raise BrokenByTheModel(output.text())
            raise WorkerFailedToStart(output.text() or "It printed nothing. Is `memory` too low?")
        finally:
            self._start()

    def _has_news(self) -> bool:
        return self._has_report() or self._process.poll() is not None

    def _has_report(self, wait: float = 0) -> bool:
        return bool(select.select([self._reports], [], [], wait)[0])

    def _take_report(self) -> Report | None:
        """A report is one line, which takes several reads if it holds images."""
        line = bytearray()
        deadline = time.monotonic() + _TRANSFER_SECONDS
        while self._has_report(INTERRUPT_SECONDS if line else 0) and time.monotonic() < deadline:
            chunk = self._reports.recv(2**16)
            line += chunk
            if not chunk or chunk.endswith(b"\n") or len(line) > _MAX_REPORT_BYTES:
                break
        try:
            self._last = Report.decode(line)
        except ValueError:
            return None
        self._kills_before = KILLS.count()
        return self._last

    def _ran_out_of_memory(self) -> bool:
        """Whether the sandbox's own limit killed the worker. Raises if the machine did."""
        if self._process.returncode != -signal.SIGKILL:
            return False
        KILLS.blame_machine_since(self._kills_before)
        return KILLS.count().by_limit > self._kills_before.by_limit

    def _cause_of_death(self, when: str) -> tuple[str, Event]:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(INTERRUPT_SECONDS)
        code = self._process.returncode
        if self._ran_out_of_memory():
            advice = "read fewer columns, or read in chunks"
            return f"Python ran out of memory {when} ({advice})", "out_of_memory"
        if code is not None and code >= 0:
            return f"Python exited with code {code} {when}", "exit"
        if code is not None:
            OUTSIDE_KILLS.blame_machine_for(-code)
        return f"Python crashed {when} ({signal.strsignal(-code) if code else 'hung'})", "crash"
