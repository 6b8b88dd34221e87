"""The process that runs the model's Python. The server restarts it when it dies."""

import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from openrca_inspect.runtime.csv_cache.entries import FOLDER_VARIABLE, SANDBOX_FOLDER
from openrca_inspect.runtime.csv_cache.serving import ReadServer
from openrca_inspect.runtime.kernel.drafts import Report
from openrca_inspect.runtime.kernel.engine_entry import call_engine
from openrca_inspect.runtime.kernel.shell import start_shell
from openrca_inspect.runtime.protocol import Call, EngineCall

_MAX_NAMES = 30
_MAX_NAME_LENGTH = 40
_MAX_CLASS_NAME_LENGTH = 60


class _Outcome(NamedTuple):
    succeeded: bool = False
    error: BaseException | None = None
    answer: str = ""


class _Worker:
    def __init__(self, work_dir: Path) -> None:
        self._work_dir = self._folder = work_dir
        self._shell = start_shell()
        frames = Path(os.environ.get(FOLDER_VARIABLE, SANDBOX_FOLDER))
        self._reads = ReadServer(Path(os.environ["DATA_DIR"]), frames)
        if frames.is_dir():
            self._reads.install()
        self._take_images: Callable[[], list[str]] = list
        if os.environ.get("COLUMNAR_DIR"):
            from openrca_inspect.runtime.toolkit.shell_setup import install

            self._take_images = install(self._shell)
        self._preloaded = set(self._shell.user_ns)
        # Only now, so that none of our own imports can find a file of the model's.
        sys.path.append("")

    def run(self, call: Call) -> Report:
        folder_lost = self._enter_folder()
        outcome = _Outcome()
        self._reads.served = 0
        # IPython lets an interrupt between two statements through, and its own failure to print.
        with suppress(KeyboardInterrupt, Exception):
            try:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                carry_out = self._call_engine if call.tool == "engine" else self._run_cell
                outcome = carry_out(call.text)
            finally:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
        with suppress(OSError):
            self._folder = Path.cwd()
        # First, because taking the images may print.
        output_restored = self._shell.streams.restore()
        exception = "" if outcome.error is None else type(outcome.error).__name__
        return Report(
            names=self._names(),
            images=self._take_images(),
            succeeded=outcome.succeeded,
            exiting=isinstance(outcome.error, SystemExit),
            output_restored=output_restored,
            folder_lost=folder_lost,
            exception=exception[:_MAX_CLASS_NAME_LENGTH],
            answer=outcome.answer,
            served_reads=self._reads.served,
        )

    def _run_cell(self, code: str) -> _Outcome:
        result = self._shell.run_cell(code, store_history=False)
        if result.error_before_exec is not None:
            return _Outcome(error=result.error_before_exec)
        return _Outcome(result.success, result.error_in_exec)

    def _call_engine(self, encoded: str) -> _Outcome:
        # The toolkit sets the figures' time zone and gathers them at these two events.
        self._shell.events.trigger("pre_execute")
        try:
            return _Outcome(succeeded=True, answer=call_engine(EngineCall.decode(encoded)))
        except Exception as error:
            self._shell.streams.say(traceback.format_exc())
            return _Outcome(error=error)
        finally:
            self._shell.events.trigger("post_execute")

    def _enter_folder(self) -> str:
        """Enter the last cell's folder by name, as it may have been made anew. Name it if lost."""
        try:
            os.chdir(self._folder)
        except OSError:
            with suppress(OSError):
                os.chdir(self._work_dir)
            return "" if self._folder == self._work_dir else str(self._folder)
        return ""

    def _names(self) -> list[str]:
        names = [
            name[:_MAX_NAME_LENGTH]
            for name in list(self._shell.user_ns)
            if isinstance(name, str) and not name.startswith("_") and name not in self._preloaded
        ]
        return names if len(names) <= _MAX_NAMES else [*names[:_MAX_NAMES], "and more"]


def main() -> None:
    """Arguments: the file descriptors for cells and for reports, and the working folder."""
    cells_fd, reports_fd = map(int, sys.argv[1:3])
    for fd in (cells_fd, reports_fd):
        os.set_inheritable(fd, False)
    worker, pid = _Worker(Path(sys.argv[3])), os.getpid()
    with os.fdopen(cells_fd, "rb") as cells, os.fdopen(reports_fd, "w", encoding="ascii") as out:
        print(Report(names=[]).encode(), file=out, flush=True)
        for line in cells:
            try:
                report = worker.run(Call.decode(line))
                if os.getpid() != pid:
                    # A child that the cell forked must not take the next cell too.
                    os._exit(0)
                out.write(f"{report.encode()}\n")
                out.flush()
            except OSError:
                with suppress(OSError):
                    os.write(2, b"The cell closed file descriptors that the kernel needs.\n")
                os._exit(1)


if __name__ == "__main__":
    main()
