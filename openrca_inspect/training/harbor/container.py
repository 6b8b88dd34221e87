"""What runs as root in the agent's container. It is one file, with only the standard library.

`idle` is the container's first process, `check` runs before the agent, and `collect` after it.
"""

import json
import os
import signal
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

SCRIPT = "/opt/openrca/harbor_container.py"
EXPECTED_VARIABLE = "OPENRCA_EXPECTED"
WORKING_FOLDER = "/app"
ANSWER_FILE = f"{WORKING_FOLDER}/answer.json"
# Only root can write here.
COLLECTED_FILE = "/opt/openrca/collected-answer.txt"
MAX_ANSWER_BYTES = 2**20
# Harbor shows that a check failed, and not what it printed.
_FAULT_FILE = Path("/logs/agent/setup-fault.txt")


class Expected(TypedDict):
    user: str
    """The agent's, as uid:gid."""
    data_dir: str
    sizes: dict[str, int]
    """The telemetry's files, by their paths within `data_dir`."""
    label_files: list[str]
    has_network: bool


class SetupFault(Exception):
    """The trial must end as an error, with no reward."""


def command(action: str) -> list[str]:
    return ["python3", "-I", SCRIPT, action]


def check(expected: Expected) -> None:
    if not Path("/proc/1/cmdline").read_bytes().endswith(f"{SCRIPT}\0idle\0".encode()):
        raise SetupFault("The task's compose file was not used. Run Harbor with --env docker.")
    if _has_route() and not expected["has_network"]:
        raise SetupFault(
            "The container has a network, and the labels are on the web. For an agent that calls "
            "its model from inside, write the tasks with --network model."
        )
    check_telemetry(expected)


def check_telemetry(expected: Expected) -> None:
    top = Path(expected["data_dir"])
    for name, size in expected["sizes"].items():
        try:
            with (top / name).open("rb") as file:
                found = os.fstat(file.fileno()).st_size
        except OSError as error:
            raise SetupFault(
                f"The agent cannot read {name}: {error.strerror}. Restore it, or let everyone "
                "read it (chmod -R a+rX)."
            ) from None
        if found != size:
            raise SetupFault(f"{name} has changed. Write the tasks again with openrca harbor.")
    for path in top.rglob("*"):
        if path.name.casefold() in expected["label_files"]:
            raise SetupFault(f"{path} holds labels. Move it out of the telemetry folder.")


def read_answer(path: Path) -> bytes:
    """Anything but a regular file of a plausible size is no answer."""
    try:
        # Without this flag, opening a pipe would wait for ever.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return b""
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            return b""
        answer = os.read(descriptor, MAX_ANSWER_BYTES + 1)
    except OSError:
        return b""
    finally:
        os.close(descriptor)
    return answer if len(answer) <= MAX_ANSWER_BYTES else b""


def _has_route() -> bool:
    _, *ipv4 = Path("/proc/net/route").read_text(encoding="ascii").splitlines()
    ipv6 = []
    with suppress(FileNotFoundError):
        ipv6 = Path("/proc/net/ipv6_route").read_text(encoding="ascii").splitlines()
    return bool(ipv4) or any(route.split()[-1] != "lo" for route in ipv6)


def _idle() -> None:
    # As the first process it inherits orphans, and this has Linux reap them.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        signal.pause()


def _check_as_agent(expected: Expected) -> None:
    user, group = map(int, expected["user"].split(":"))
    os.setgroups([])
    os.setgid(group)
    os.setuid(user)
    check(expected)


def _collect(expected: Expected) -> None:
    """The file is written even if there is no answer, so its absence shows a fault of ours."""
    # This also makes sure that the processes in sight are this container's alone.
    check(expected)
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)
    # Harbor would copy all of this folder into the verifier, however large.
    subprocess.run(["find", "/logs/artifacts", "-mindepth", "1", "-delete"], check=False)
    Path(COLLECTED_FILE).write_bytes(read_answer(Path(ANSWER_FILE)))


def main(action: str) -> None:
    if action == "idle":
        _idle()
    act = {"check": _check_as_agent, "collect": _collect}[action]
    try:
        act(json.loads(os.environ[EXPECTED_VARIABLE]))
    except SetupFault as fault:
        with suppress(OSError):
            _FAULT_FILE.write_text(f"{fault}\n", encoding="utf-8")
        sys.exit(str(fault))


if __name__ == "__main__":
    main(sys.argv[1])
