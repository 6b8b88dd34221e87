"""The calls that keep no state: a shell command, a listing and the check of a new sandbox."""

import os
import platform
import signal
import subprocess
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from openrca_inspect.runtime.kernel.drafts import Draft
from openrca_inspect.runtime.kernel.memory import KILLS
from openrca_inspect.runtime.kernel.output import collect
from openrca_inspect.runtime.kernel.outside_kills import OUTSIDE_KILLS
from openrca_inspect.runtime.kernel.processes import is_crowded, signal_group, start_child
from openrca_inspect.runtime.protocol import LIBRARIES
from openrca_inspect.runtime.sizes import format_size

# Linux refuses a single argument of 128 KiB.
MAX_COMMAND_BYTES = 120_000
# A shell reports a child's signal as this plus its number.
_SIGNAL_EXIT_CODES = 128


def run_bash(command: str, timeout: float, draft: Draft) -> None:
    script = command.encode(errors="replace")
    if b"\0" in script or len(script) > MAX_COMMAND_BYTES:
        draft.refusal = f"A command must be at most {MAX_COMMAND_BYTES:,} bytes, with no NUL."
        return
    kills_before = KILLS.count()
    try:
        process = start_child([b"bash", b"-c", script], subprocess.PIPE)
    except BlockingIOError:
        if not is_crowded():
            raise
        draft.refusal = "The command did not run, as no more processes could be started."
        return
    assert process.stdout is not None
    with process:
        pipe = process.stdout.fileno()
        if not collect(pipe, draft.output, timeout, lambda: process.poll() is not None):
            signal_group(process.pid, signal.SIGKILL)
            draft.tell(f"The command was stopped after {timeout:g} s.", "timeout")
            draft.status = "timeout"
            return
        if process.returncode < 0:
            draft.tell(f"The command was ended by signal {-process.returncode}.")
            draft.status = "crash"
        elif process.returncode:
            draft.tell(f"Exit code {process.returncode}")
            found_nothing = process.returncode == 1 and not draft.output.text().strip()
            draft.status = "found_nothing" if found_nothing else "failed"
    code = process.returncode
    ending_signal = -code if code < 0 else code - _SIGNAL_EXIT_CODES
    if ending_signal == signal.SIGKILL:
        KILLS.blame_machine_since(kills_before)
    if KILLS.count().by_limit == kills_before.by_limit:
        OUTSIDE_KILLS.blame_machine_for(ending_signal)


def list_directory(path: str, data_dir: Path, draft: Draft) -> None:
    try:
        # Links are resolved only for the check, so that a user's linked files list as files.
        target = Path(os.path.normpath(data_dir / path))
        if not (target.is_relative_to(data_dir) and _stays_inside(target, data_dir)):
            draft.refusal = f"That path is outside the data folder, {data_dir}."
            return
        entries = sorted(target.iterdir()) if target.is_dir() else [target]
        lines = [_describe(entry) for entry in entries if not entry.name.startswith(".")]
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "Not a valid path"
        draft.refusal = f"{cause}: {path[:200]!r}. The data folder is {data_dir}."
        return
    draft.output.add("\n".join([f"{target}:", *(lines or ["(empty)"])]).encode(errors="replace"))


def _stays_inside(target: Path, data_dir: Path) -> bool:
    folder = target if target.is_dir() else target.parent
    return folder.resolve().is_relative_to(data_dir.resolve())


def _describe(entry: Path) -> str:
    if not entry.is_dir():
        return f"{entry.name}  {format_size(entry.stat().st_size)}"
    size = sum(file.stat().st_size for file in entry.rglob("*") if file.is_file())
    return f"{entry.name}/  {format_size(size)}"


def check_files(sizes: dict[str, int], data_dir: Path, draft: Draft) -> None:
    """Refuse if a file is not there, readable and of the size that the host sees."""
    for name, size in sizes.items():
        try:
            with (data_dir / name).open("rb") as file:
                found = os.fstat(file.fileno()).st_size
        except OSError as error:
            draft.refusal = f"{name}: {error.strerror}"
            return
        if found != size:
            draft.refusal = f"{name} has {found:,} bytes instead of {size:,}"
            return


@cache
def library_versions() -> dict[str, str]:
    versions = {"Python": platform.python_version()}
    for name in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
