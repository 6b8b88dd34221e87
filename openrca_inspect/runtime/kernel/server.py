"""The kernel: takes calls one at a time, from a Unix socket or from its standard input."""

import json
import os
import select
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from openrca_inspect.runtime.kernel import commands
from openrca_inspect.runtime.kernel.drafts import Draft
from openrca_inspect.runtime.kernel.gauge import GAUGE
from openrca_inspect.runtime.kernel.hints import Hints
from openrca_inspect.runtime.kernel.memory import MachineOutOfMemory
from openrca_inspect.runtime.kernel.outside_kills import OUTSIDE_KILLS
from openrca_inspect.runtime.kernel.privacy import become_private, comes_from_the_model
from openrca_inspect.runtime.kernel.processes import owns_container
from openrca_inspect.runtime.kernel.session import (
    BrokenByTheModel,
    NoMemoryToStart,
    Session,
    WorkerFailedToStart,
)
from openrca_inspect.runtime.kernel.upkeep import ContainerUpkeep, enter_work_dir, note_full_scratch
from openrca_inspect.runtime.protocol import STREAMS, Call, Reply

_IDLE_SECONDS = 0.25
_TRANSFER_SECONDS = 30
_REPLIES_KEPT = 16
_READ_BYTES = 2**16


class Kernel:
    def __init__(self, data_dir: Path, work_dir: Path) -> None:
        self._data_dir, self._work_dir = data_dir, work_dir
        enter_work_dir(work_dir)
        self.session = Session(work_dir)
        self._container = ContainerUpkeep(self.session) if owns_container() else None
        self._hints = Hints()
        self._replies: dict[str, str] = {}
        self._is_checked = False
        self._draft = Draft()

    def answer(self, call: Call) -> str:
        """The encoded reply."""
        # A sample begins with a check. Any other call was meant for a kernel that is gone.
        self._is_checked |= call.tool == "check"
        if not self._is_checked:
            return "it was restarted, and has lost its state."
        if call.id not in self._replies:
            self._replies[call.id] = self._reply_to(call).encode()
            if len(self._replies) > _REPLIES_KEPT:
                del self._replies[next(iter(self._replies))]
        return self._replies[call.id]

    def keep_up(self) -> None:
        GAUGE.measure()
        with self._noting_faults():
            if not enter_work_dir(self._work_dir):
                note = f"The working folder, {self._work_dir}, was deleted or locked."
                self._draft.tell(f"{note} It can be used again.", "folder_restored")
            if self._container:
                self._container.run(self._draft)

    def close(self) -> None:
        self.session.stop()

    def _reply_to(self, call: Call) -> Reply:
        # What happened between two calls is told, but is no failure of this one.
        self._draft.status = "ok"
        with self._noting_faults():
            self._carry_out(call, self._draft)
            note_full_scratch(self._draft)
        self.keep_up()
        draft, self._draft = self._draft, Draft()
        return draft.finish()

    def _carry_out(self, call: Call, draft: Draft) -> None:
        if call.tool in {"python", "bash"}:
            OUTSIDE_KILLS.read_call(call.text)
        match call.tool:
            case "check":
                if GAUGE.restarted_in_shortage:
                    raise MachineOutOfMemory
                commands.check_files(json.loads(call.text), self._data_dir, draft)
                draft.libraries = commands.library_versions()
                if call.waits:
                    self.session.wait_until_ready(draft)
                return
            case "list_directory":
                commands.list_directory(call.text, self._data_dir, draft)
                return
            case "engine":
                self.session.run(call, draft)
                return
            case "bash":
                commands.run_bash(call.text, call.timeout, draft)
            case "python":
                try:
                    self.session.run(call, draft)
                except NoMemoryToStart:
                    # It did start for the check, so what fills the memory is the model's.
                    note = "The cell did not run, as Python has no memory left to start in."
                    draft.tell(f"{note} Delete your files with bash.", "out_of_memory")
                    draft.status = "out_of_memory"
                except BrokenByTheModel as error:
                    draft.output.add(str(error).encode())
                    note = "The cell did not run, as Python no longer starts."
                    draft.tell(f"{note} Delete the files that you made for it with bash.", "crash")
                    draft.status = "crash"
        for hint in self._hints.find(call.text, draft.output.text()):
            draft.tell(f"Hint: {hint}")

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            yield
        except MachineOutOfMemory as error:
            self._draft.fault = str(error)
            self._draft.machine_killed = True
        except WorkerFailedToStart as error:
            self._draft.fault = f"Python did not start in the sandbox. {error}"
        except Exception as error:
            # With no reply, the host would wait for minutes before it gave up.
            self._draft.fault = f"The kernel failed: {error!r}"


def _serve_one(listener: socket.socket, kernel: Kernel) -> None:
    # A client that has gone away or talks nonsense must not stop the kernel.
    with suppress(OSError, ValueError, TypeError), listener.accept()[0] as connection:
        if comes_from_the_model(connection):
            return
        connection.settimeout(_TRANSFER_SECONDS)
        with connection.makefile("rb") as stream:
            call = Call.decode(stream.read())
        connection.sendall(kernel.answer(call).encode())


def _is_needed(socket_file: Path, host_pid: int) -> bool:
    """Whether a local sandbox's folder and the Inspect process that made it are still there."""
    try:
        os.kill(host_pid, 0)
    except ProcessLookupError:
        return False
    return socket_file.exists()


def _serve_socket(address: str, work_dir: Path, host_pid: list[str]) -> None:
    socket_file = Path(address).absolute()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address.replace("@", "\0"))
        listener.listen()
        listener.settimeout(_IDLE_SECONDS)
        with closing(Kernel(Path(os.environ["DATA_DIR"]), work_dir)) as kernel:
            while not host_pid or _is_needed(socket_file, int(host_pid[0])):
                _serve_one(listener, kernel)
                kernel.keep_up()


def _serve_streams(work_dir: Path) -> None:
    """It ends with its input, so it does not outlive a host process that was killed."""
    with closing(Kernel(Path(os.environ["DATA_DIR"]), work_dir)) as kernel:
        for line in takewhile(bool, _lines(idle=kernel.keep_up)):
            tag, _, message = line.partition(b" ")
            with suppress(OSError, ValueError, TypeError):
                reply = kernel.answer(Call.decode(message))
                sys.stdout.buffer.write(b"\n%b %b\n" % (tag, reply.encode()))
                sys.stdout.buffer.flush()


def _lines(idle: Callable[[], None]) -> Iterator[bytes]:
    begun: list[bytes] = []
    while True:
        while not select.select([sys.stdin], [], [], _IDLE_SECONDS)[0]:
            idle()
        if not (chunk := os.read(sys.stdin.fileno(), _READ_BYTES)):
            return
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join([*begun, end])
            begun = []
        begun.append(rest)


def main() -> None:
    """Arguments: the address, the work folder and, for a socket on the host, a process id."""
    address, work_dir, *host_pid = sys.argv[1:]
    # With no handler, a container's first process ignores the signal, whoever sends it.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    become_private()
    # The prompt says so, whatever a base image sets.
    os.environ["TZ"] = "UTC"
    if address == STREAMS:
        _serve_streams(Path(work_dir).absolute())
    else:
        _serve_socket(address, Path(work_dir).absolute(), host_pid)


if __name__ == "__main__":
    main()
