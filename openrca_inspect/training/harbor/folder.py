"""The folder of tasks. Only a task that is still as it was written is ever replaced or removed."""

import hashlib
import json
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.files import make_open_folder
from openrca_inspect.training.harbor.task_files import Files

_RECEIPT = ".openrca-files.json"
_LITTER = {".DS_Store", "__pycache__"}


def earlier_tasks(folder: Path, names: Collection[str]) -> list[Path]:
    """The tasks that were written here before, once it is known that `names` can take their place.

    Raises:
        OpenRCAError: If anything of the user's would be lost.
    """
    for name in names:
        if Path(name).name != name or name.startswith(".") or not name.isprintable():
            raise OpenRCAError(f"{name!r} cannot name a folder. Change id_prefix in system.toml.")
    earlier = []
    for path in sorted(folder.iterdir()) if folder.exists() else []:
        written = _read_receipt(path)
        if written is None:
            if path.name in names:
                raise OpenRCAError(
                    f"{path} was not written by openrca harbor, so it will not be replaced. Move "
                    "it, or name another folder."
                )
        elif changed := _changed_file(path, written):
            raise OpenRCAError(
                f"{changed} was changed or added since the task was written, and would be lost. "
                f"Move or delete {path}, or name another folder."
            )
        else:
            earlier.append(path)
    return earlier


def replace_tasks(folder: Path, tasks: Mapping[str, Files]) -> int:
    """Put the tasks in place of the earlier ones. Returns how many of those have no successor."""
    earlier = earlier_tasks(folder, tasks)
    folder.mkdir(parents=True, exist_ok=True)
    # Each task appears whole, and none appears before all have been written.
    with tempfile.TemporaryDirectory(prefix=".openrca-", dir=folder) as scratch:
        for name, files in tasks.items():
            _write_task(Path(scratch, "new", name), files)
        Path(scratch, "old").mkdir()
        for path in earlier:
            new = Path(scratch, "new", path.name)
            # A trial may be running on a task, so one that is up to date stays where it is.
            if _read_receipt(new) != _read_receipt(path) or not _is_whole(path):
                path.rename(Path(scratch, "old", path.name))
        for name in tasks:
            if not (folder / name).exists():
                Path(scratch, "new", name).rename(folder / name)
    return sum(path.name not in tasks for path in earlier)


def _write_task(task: Path, files: Files) -> None:
    digests = {name: _digest(text.encode()) for name, text in files.items()}
    receipt = json.dumps({"task": task.name, "files": digests}, indent=2)
    for name, text in (files | {_RECEIPT: receipt}).items():
        path = task / name
        make_open_folder(path.parent)
        path.write_bytes(text.encode())
        # The containers' users are not the host's.
        path.chmod(0o755 if path.suffix == ".sh" else 0o644)


def _read_receipt(task: Path) -> dict[str, str] | None:
    """The digests of the files that were written. A link or a renamed copy is the user's."""
    try:
        receipt = json.loads((task / _RECEIPT).read_bytes())
        is_ours = receipt["task"] == task.name and not task.is_symlink()
        return dict(receipt["files"]) if is_ours else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _changed_file(task: Path, written: Mapping[str, str]) -> Path | None:
    for path in sorted(task.rglob("*")):
        within = path.relative_to(task)
        if path.is_symlink():
            return path
        if path.is_dir() or path.name == _RECEIPT or _LITTER.intersection(within.parts):
            continue
        expected = written.get(within.as_posix())
        if expected is None or expected != _digest(path.read_bytes()):
            return path
    return None


def _is_whole(task: Path) -> bool:
    return all((task / name).is_file() for name in _read_receipt(task) or ())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
