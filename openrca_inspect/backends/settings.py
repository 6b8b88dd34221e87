"""A run's sandbox arguments, checked once."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.switches import yes_or_no

BASE_IMAGE = "python:3.11-slim"
SANDBOX_DATA_DIR = "/data/openrca"
COLUMNAR_DIR = "/opt/openrca/columnar"
MEMORY = "8g"
CPUS = 2
CSV_CACHE = "16g"
CELL_TIMEOUT = 300
CLAIM = "openrca-telemetry"

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", re.IGNORECASE)
# Python with pandas needs about half of this before it has read anything.
_MIN_MEMORY = 256 * 2**20
# The chart writes these into YAML without quotes.
_IMAGE = re.compile(r"[a-z0-9]([\w./:@-]*\w)?", re.ASCII)
_OBJECT_NAME = re.compile(r"[a-z0-9]([a-z0-9.-]*[a-z0-9])?")
_SYSTEM_FOLDERS = {"bin", "dev", "etc", "lib", "lib64", "proc", "sbin", "sys", "tmp", "usr"}


@dataclass(frozen=True)
class Cluster:
    image: str
    """A repository, perhaps with a tag or digest."""
    claim: str
    runtime_class: str | None


@dataclass(frozen=True)
class SandboxSettings:
    kind: str
    base_image: str
    data_dir: str
    memory_bytes: int
    cpus: float
    cell_timeout: float
    toolkit: bool
    csv_cache_bytes: int = 0
    """The disk that stored frames may take. 0 turns them off."""
    cluster: Cluster | None = None
    """Only for Kubernetes."""
    coding_agents: bool = False
    """Whether the image holds their programs."""


def default_sandboxes() -> int:
    """How many Docker sandboxes Inspect runs at once unless it is told."""
    usable = getattr(os, "sched_getaffinity", None)
    return 2 * (len(usable(0)) if usable else os.cpu_count() or 1)


def toolkit_variables(columnar_dir: object, memory_bytes: int) -> dict[str, str]:
    """The environment that turns the kernel's toolkit on."""
    return {
        "COLUMNAR_DIR": str(columnar_dir),
        "MEMORY_BYTES": str(memory_bytes),
        # Arrow's default asks for huge pages, which can double the time of a first `load`.
        "ARROW_DEFAULT_MEMORY_POOL": "jemalloc",
    }


def parse_cluster(image: object, claim: object = CLAIM, runtime_class: object = None) -> Cluster:
    if not image:
        raise OpenRCAError(
            "sandbox=k8s needs -T k8s_image=REPOSITORY. Build the image with `openrca k8s image "
            "REPOSITORY`, and push it."
        )
    if not _IMAGE.fullmatch(str(image)) or "//" in str(image):
        raise OpenRCAError(f"{image!r} is not an image's name. Write one like HOST/team/openrca.")
    for what, name in (("claim", claim), ("runtime class", runtime_class or "none")):
        if not _OBJECT_NAME.fullmatch(str(name)):
            raise OpenRCAError(
                f"The {what} {name!r} is not a name in Kubernetes. Use lower-case letters, digits "
                "and hyphens."
            )
    return Cluster(str(image), str(claim), str(runtime_class) if runtime_class else None)


def parse_memory(memory: object) -> int:
    size = _size_in_bytes(memory)
    if size < _MIN_MEMORY:
        raise OpenRCAError(
            f"memory must be at least 256m, written like 8g or 512m, not {memory!r}."
        )
    return size


def parse_csv_cache(value: object) -> int:
    text = str(value).strip().casefold()
    if yes_or_no(text) is False or text in {"0", "none"}:
        return 0
    size = _size_in_bytes(CSV_CACHE if yes_or_no(text) else text)
    # A bare number is bytes, and was surely meant as something else.
    if size < 2**20:
        raise OpenRCAError(f"csv_cache must be a size such as 20g, or false, not {value!r}.")
    return size


def _size_in_bytes(value: object) -> int:
    """0 for anything that is no size."""
    found = _SIZE.fullmatch(str(value).strip())
    return int(float(found[1]) * 1024 ** " kmgt".index(found[2].lower() or " ")) if found else 0


def parse_positive(name: str, value: object, unit: str = "") -> float:
    try:
        number = float(str(value).removesuffix(unit))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise OpenRCAError(f"{name} must be a number above 0, not {value!r}.")
    return number


def parse_data_dir(value: object) -> str:
    path = PurePosixPath(str(value))
    is_usable = path.root == "/" and len(path.parts) > 1 and ".." not in path.parts
    ours = map(PurePosixPath, ("/opt/openrca", "/var/tmp"))
    is_ours = any(used.is_relative_to(path) or path.is_relative_to(used) for used in ours)
    if not is_usable or is_ours or path.parts[1] in _SYSTEM_FOLDERS:
        raise OpenRCAError(
            "sandbox_data_dir must be an absolute path that the image does not use, such as "
            f"/data/openrca, not {value!r}."
        )
    return str(path)
