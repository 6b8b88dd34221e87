"""One folder with the report's page, Inspect's viewer and the logs, to send or to host."""

import io
import json
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import redirect_stdout
from pathlib import Path

from inspect_ai.log import bundle_log_dir

from openrca_inspect.results.export.shared_logs import copy_redacted
from openrca_inspect.results.reading.log_locations import local_copy
from openrca_inspect.runtime.errors import OpenRCAError

PAGE, VIEWER = "index.html", "viewer"
_SIGNATURE = b'<meta name="generator" content="openrca-inspect'


def bundled_names(logs: Iterable[str]) -> dict[str, str]:
    """Each log's name in the bundle, which needs no escaping on any server."""
    names: dict[str, str] = {}
    for log in logs:
        stem = re.sub(r"[^\w-]+", "-", Path(log).stem, flags=re.ASCII)
        while f"{stem}.eval".casefold() in map(str.casefold, names.values()):
            stem += "_"
        names[log] = f"{stem}.eval"
    return names


def check_bundle_folder(folder: Path, inputs: Iterable[Path]) -> None:
    """Only an earlier bundle is ever replaced."""
    place = folder.resolve()
    for path in (given.resolve() for given in inputs):
        if place.is_relative_to(path) or path.is_relative_to(place):
            raise OpenRCAError(
                f"{folder} overlaps with {path}, which the report reads. Name a folder beside it."
            )
    if place.exists() and not _is_free(place):
        raise OpenRCAError(f"{folder} holds other files. Name a new or empty folder.")


def write_bundle(folder: Path, page: str, names: Mapping[str, str]) -> None:
    try:
        folder.resolve().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.resolve(), prefix=".") as scratch:
            viewer = _make_viewer(Path(scratch), names) if names else None
            if (folder / VIEWER).exists():
                shutil.rmtree(folder / VIEWER)
            (folder / PAGE).write_text(page, "utf-8")
            if viewer:
                viewer.rename(folder / VIEWER)
    except OSError as error:
        raise OpenRCAError(f"Cannot write {folder}: {error.strerror}. Name another.") from None


def _is_free(folder: Path) -> bool:
    page = folder / PAGE
    if page.is_file():
        with page.open("rb") as file:
            return _SIGNATURE in file.read(1024) and _is_ours(folder / VIEWER)
    return folder.is_dir() and all(path.name.startswith(".") for path in folder.iterdir())


def _is_ours(viewer: Path) -> bool:
    return not viewer.exists() or (viewer / "logs" / "listing.json").is_file()


def _make_viewer(scratch: Path, names: Mapping[str, str]) -> Path:
    logs, viewer = scratch / "logs", scratch / VIEWER
    logs.mkdir()
    for log, name in names.items():
        with local_copy(log) as file:
            copy_redacted(file, logs / name)
    # The paths are absolute, since Inspect uploads to one that starts with hf/.
    with redirect_stdout(io.StringIO()):
        bundle_log_dir(str(logs), str(viewer))
    # Inspect notes there where the logs came from.
    index = viewer / PAGE
    index.write_bytes(index.read_bytes().replace(json.dumps(str(logs)).encode(), b'"logs"'))
    return viewer
