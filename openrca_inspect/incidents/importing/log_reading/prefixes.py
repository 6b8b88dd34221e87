"""What Docker and Kubernetes put around a program's lines, and in the names of its files."""

import re
from functools import lru_cache
from pathlib import Path

from openrca_inspect.incidents.importing.fields import is_level
from openrca_inspect.incidents.importing.log_reading.entries import Entry, Labels
from openrca_inspect.incidents.importing.log_reading.text_fields import json_object

_KUBECTL = re.compile(r"\[pod/([^/\s]+/[^\]\s]+)\] ?")
# stern prints a pod's name and its container's.
_STERN = re.compile(r"([a-z][a-z\d-]*-[a-z\d]+ [a-z][a-z\d-]*) (?=\S{19}\.\d{7,9}[Z+-])")
_COMPOSE = re.compile(r"([A-Za-z][\w.-]*+) ++\|(?: |$)")
_COMPOSE_EXIT = re.compile(r"(?=([A-Za-z][\w.-]*+) exited with code \d)")
_REPLICA_NUMBER = re.compile(r"[-_]\d+$")
_STAMP = re.compile(
    r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(?:Z|[+-]\d\d:\d\d))(?: std(?:out|err) ([FP]))?(?: |$)"
)
_DOCKER_KEYS = {"log", "stream", "time"}
_DOCKER_PART = 16_000
"""Docker cuts a longer line into parts."""
_STREAM = re.compile(r"(?:(?P<program>.+)[-_.])?(?P<stream>access|error|stdout|stderr)(?:_log)?")
_WEB_SERVER = re.compile(r"nginx|apache|httpd")
_POD_FILES = [
    re.compile(pattern)
    for pattern in (
        r".*/(?P<namespace>[^/_]+)_(?P<pod>[^/_]+)_[0-9a-f-]{32,36}/(?P<container>[^/]+)/\d+\.log.*",
        r".*/(?P<pod>[^/_]+)_(?P<namespace>[^/_]+)_(?P<container>[^/]+)-[0-9a-f]{64}\.log.*",
    )
]


class Prefixes:
    """Those that a file has, going by its first lines. One line alone could be a program's own."""

    def __init__(self, head: list[str]) -> None:
        lines = [line for line in head if line.strip()]
        named = (_COMPOSE.match(line) or _COMPOSE_EXIT.match(line) for line in lines)
        names = [found[1] for found in named if found]
        is_compose = 2 * len(names) > len(lines) and not any(map(is_level, names))
        self._names = [_COMPOSE, _COMPOSE_EXIT] if is_compose else []
        if any(map(_KUBECTL.match, lines)):
            self._names = [_KUBECTL]
        elif 2 * sum(1 for line in lines if _STERN.match(line)) > len(lines):
            self._names = [_STERN]
        bodies = [self._named(line)[1] for line in lines]
        stamps = [found for found in map(_STAMP.match, bodies) if found]
        # Programs write microseconds at most, and runtimes nanoseconds.
        is_a_runtimes = any(found[3] or len(found[2] or "") > len(".123456") for found in stamps)
        self._has_stamps = is_a_runtimes and 2 * len(stamps) > len(lines)
        self.is_docker_json = 2 * sum(map(_is_dockers, lines)) > len(lines)
        self.are_present = bool(self._names or self._has_stamps or self.is_docker_json)

    def split(self, line: str) -> tuple[str, str, str, bool]:
        """Its container's name, its time stamp, the program's line, and whether that goes on."""
        if not self.are_present:
            return "", "", line, False
        record = json_object(line) if self.is_docker_json else None
        if record and record.keys() >= _DOCKER_KEYS:
            text = str(record["log"])
            goes_on = len(text.encode()) >= _DOCKER_PART and not text.endswith("\n")
            return "", str(record["time"]), text.rstrip("\r\n"), goes_on
        name, line = self._named(line)
        stamp = _STAMP.match(line) if self._has_stamps else None
        if stamp:
            text = line[stamp.end() :]
            if len(text.encode()) >= _DOCKER_PART:
                # `docker logs` repeats the stamp before each part.
                text = text.replace(stamp[0], "")
            return name, stamp[1], text, stamp[3] == "P"
        return name, "", line, False

    def _named(self, line: str) -> tuple[str, str]:
        for pattern in self._names:
            found = pattern.match(line)
            if found:
                return found[1], line[found.end() :]
        return "", line


@lru_cache(maxsize=1024)
def labels_of_container(name: str) -> Labels:
    pod, _, container = name.replace(" ", "/").partition("/")
    if container:
        return ("pod", pod), ("container", container)
    service = _REPLICA_NUMBER.sub("", name)
    return (("service", name),) if service == name else (("service", service), ("instance", name))


def labels_of_file(path: Path) -> Labels:
    """Those of a node's files under /var/log/pods and /var/log/containers."""
    for pattern in _POD_FILES:
        found = pattern.fullmatch(path.absolute().as_posix())
        if found:
            return tuple(found.groupdict().items())
    return ()


def program_of(title: str, path: Path, entries: list[Entry]) -> str:
    """nginx-access.log and nginx-error.log are both nginx's. A user-access.log is its own."""
    found = _STREAM.fullmatch(title)
    is_of_requests = 2 * sum("client" in entry.fields for entry in entries) > len(entries)
    if not found or (found["stream"] == "access" and not is_of_requests):
        return title
    folder = path.absolute().parent.name
    return found["program"] or (folder if _WEB_SERVER.search(folder) else title)


def _is_dockers(line: str) -> bool:
    record = json_object(line) if '"stream"' in line else None
    return record is not None and record.keys() == _DOCKER_KEYS
