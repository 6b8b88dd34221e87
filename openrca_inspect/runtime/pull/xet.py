"""Downloading through Xet, the Hub's parallel transfer, in a process that can be given up on.

Where its hosts are blocked, the Hub's client goes on trying for over 20 minutes, in silence.
"""

import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download

from openrca_inspect.runtime.pull.cache import Origin, RemoteFile, size_on_disk
from openrca_inspect.runtime.pull.tokens import usable_token

_STALL_SECONDS = 20.0


def fetch(origin: Origin, file: RemoteFile, part: Path) -> bool:
    """Leave as much of the file at `part` as Xet delivers, and say whether that is all of it."""
    scratch, arrived = part.with_suffix(".xet"), 0
    scratch.mkdir()
    command = [sys.executable, "-Pm", __name__, origin.dataset, origin.commit, file.path, scratch]
    quiet = subprocess.DEVNULL
    variables = os.environ | ({} if usable_token() else {"HF_HUB_DISABLE_IMPLICIT_TOKEN": "1"})
    with subprocess.Popen(
        list(map(str, command)), stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env=variables
    ) as process:
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_STALL_SECONDS)
            before, arrived = arrived, _largest(scratch)[0]
            if arrived <= before:
                process.kill()
    salvage(part)
    return size_on_disk(part) == file.size


def salvage(part: Path) -> None:
    """Xet writes from the first byte on, so HTTP can continue whatever it left."""
    scratch = part.with_suffix(".xet")
    size, path = _largest(scratch)
    if size > size_on_disk(part):
        path.replace(part)
    shutil.rmtree(scratch, ignore_errors=True)


def _largest(scratch: Path) -> tuple[int, Path]:
    """The download among the client's own files, whether or not it is finished."""
    paths = [*scratch.rglob("*.incomplete"), *scratch.rglob("*.csv")]
    return max(((size_on_disk(path), path) for path in paths), default=(0, scratch))


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    dataset, commit, name, folder = sys.argv[1:]
    hf_hub_download(
        dataset, name, repo_type="dataset", revision=commit, local_dir=folder, cache_dir=folder
    )
