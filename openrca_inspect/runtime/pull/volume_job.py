"""The Kubernetes Job. Arguments: the volume, and a plan that `backends/k8s/job.py` wrote."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from openrca_inspect.runtime.disguise.files import Recipe, move_day, write_twins
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import Cache, Scope
from openrca_inspect.runtime.pull.download import check_disk, pull_questions, pull_telemetry
from openrca_inspect.runtime.sizes import format_size


def fill(root: Path, plan: dict[str, Any]) -> None:
    scopes = [Scope(*names) for names in plan["scopes"]]
    if plan["origin"]:
        _pull(Cache(root), scopes, *plan["origin"])
    if disguise := plan.get("disguise"):
        folder = root / disguise["folder"]
        recipes = {name: Recipe(**fields) for name, fields in disguise["recipes"].items()}
        root, scopes = folder, [_disguise(root, folder, one, recipes[one.system]) for one in scopes]
    for scope in scopes if plan["readings"] else ():
        _convert(root, scope, plan["readings"][scope.system])
    print("The volume is ready.")


def _pull(cache: Cache, scopes: list[Scope], dataset: str, revision: str) -> None:
    for scope in scopes:
        pull_questions(cache, scope.system, dataset, revision)
    check_disk(cache, scopes)
    for day in (day for scope in scopes for day in cache.days(scope)):
        print(f"Pulling {day} ({format_size(cache.size(day))})")
        pull_telemetry(cache, day, print)


def _disguise(root: Path, folder: Path, scope: Scope, recipe: Recipe) -> Scope:
    files = [path for path in sorted((root / scope.folder).rglob("*.csv")) if path.stat().st_size]
    found = (recipe.twin(path, folder, path.relative_to(root).as_posix()) for path in files)
    if not (twins := list(filter(None, found))):
        raise _lacking(scope)
    write_twins(twins, print)
    return Scope(scope.system, scope.day and move_day(scope.day, recipe.weeks))


def _lacking(scope: Scope) -> OpenRCAError:
    return OpenRCAError(f"The volume has no telemetry in {scope.folder}. Copy it there first.")


def _convert(root: Path, scope: Scope, readings: dict[str, Any]) -> None:
    # Only the toolkit's image holds these.
    from openrca_inspect.runtime.tables.conversion import build_copies
    from openrca_inspect.runtime.tables.copies import WITHIN_CACHE, Copy

    folder, days = str(root / WITHIN_CACHE), root / Scope(scope.system).folder
    copies = [
        Copy(str(path), folder, path.relative_to(root).as_posix(), day.name, *reading)
        for day in sorted(days.glob(scope.day or "*"))
        for name, reading in readings.items()
        if (path := day / name).is_file() and path.stat().st_size
    ]
    if not copies:
        raise _lacking(scope)
    build_copies(copies, print)


def _exit_unless_writable(root: Path) -> None:
    # By trying, because a share's server decides, whatever the modes say.
    try:
        Cache(root).state.mkdir(exist_ok=True)
        Path(tempfile.mkdtemp(dir=Cache(root).state)).rmdir()
    except OSError as error:
        owner = root.stat()
        print(
            f"The Job, as {os.getuid()}:{os.getgid()}, cannot write to the volume, which belongs "
            f"to {owner.st_uid}:{owner.st_gid}: {error.strerror}. NFS and SMB may ignore fsGroup. "
            "Give `openrca k8s job --user UID:GID` ids that the share lets write, or open the "
            "share to these (mode 0777, or SMB's mount options dir_mode=0777,file_mode=0777).",
            file=sys.stderr,
        )
        sys.exit(os.EX_NOPERM)


def main() -> None:
    root = Path(sys.argv[1])
    _exit_unless_writable(root)
    try:
        fill(root, json.loads(sys.argv[2]))
    except OpenRCAError as error:
        sys.exit(error.message)


if __name__ == "__main__":
    main()
