"""Where the page finds each attempt's transcript in Inspect's viewer."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from openrca_inspect.results.reading.log_locations import is_remote, local_path
from openrca_inspect.results.reading.redaction import shown_path
from openrca_inspect.results.reading.runs import Run
from openrca_inspect.runtime.errors import OpenRCAError

LOCAL_VIEWER = "http://127.0.0.1:7575/"


@dataclass(frozen=True)
class Links:
    files: Mapping[str, str]
    """Each log's path within the folder that the viewer shows."""
    commands: Mapping[str, str]
    """For each log, what starts a viewer on the reader's machine."""
    hosted: str | None = None
    """The address of a viewer that needs no command."""


def linked_logs(runs: Iterable[Run]) -> list[str]:
    places = (attempt.transcript for run in runs for attempt in run.all_attempts)
    return list(dict.fromkeys(place.log for place in places if place))


def links_in_place(logs: Sequence[str], inputs: Sequence[str], hosted: str | None) -> Links:
    """To a viewer of the folder that the user named, or that holds all that they named."""
    here = _local_links(
        [log for log in logs if not is_remote(log)],
        [local_path(given) for given in inputs if not is_remote(given)],
    )
    files = {}
    commands = {}
    for log in logs:
        if is_remote(log):
            folders = (given.rstrip("/") for given in inputs)
            holders = [folder for folder in folders if log.startswith(f"{folder}/")]
            root = holders[0] if holders else log.rpartition("/")[0]
            files[log] = log.removeprefix(f"{root}/")
            commands[log] = _command(shown_path(root))
        else:
            files[log] = here.files[log]
            commands[log] = here.commands[log]
    return Links(files, commands, hosted)


def _local_links(logs: Sequence[str], inputs: Sequence[Path]) -> Links:
    folders = [_whole(path) if path.is_dir() else _whole(path).parent for path in inputs]
    roots = {
        log: next(filter(_whole(log).is_relative_to, folders), _whole(log).parent) for log in logs
    }
    # From further up, the way down to a log would be a path of this machine.
    if roots and all(Path(shown_path(root)).absolute() == root for root in roots.values()):
        roots = dict.fromkeys(roots, Path(os.path.commonpath(list(roots.values()))))
    return Links(
        {log: _whole(log).relative_to(root).as_posix() for log, root in roots.items()},
        {log: _command(shown_path(root)) for log, root in roots.items()},
    )


def links_in_bundle(names: Mapping[str, str], viewer: str) -> Links:
    return Links(names, dict.fromkeys(names, _command(f"{viewer}/logs")), f"{viewer}/")


def check_viewer(address: str) -> str:
    """The address without any route, which a user may have copied along."""
    address = address.strip().partition("#")[0]
    try:
        parts = urlsplit(address)
    except ValueError:
        parts = None
    if not parts or parts.scheme not in {"http", "https"} or not parts.hostname or parts.username:
        raise OpenRCAError(
            "--viewer must be an http or https address with no password, such as "
            "http://localhost:7576/."
        )
    return address


def _whole(path: str | Path) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))


def _command(folder: str) -> str:
    return f"inspect view --log-dir {shlex.quote(folder)}"
