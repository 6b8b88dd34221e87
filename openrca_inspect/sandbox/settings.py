"""A run's sandbox arguments, checked once."""

import math
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from openrca_inspect.errors import OpenRCAError

BASE_IMAGE = "python:3.11-slim"
SANDBOX_DATA_DIR = "/data/openrca"
COLUMNAR_DIR = "/opt/openrca/columnar"
MEMORY = "8g"
CPUS = 2
CELL_TIMEOUT = 300

_SIZE = re.compile(r"(\d+(?:\.\d+)?) ?([kmgt]?)i?b?", re.IGNORECASE)
# Python with pandas needs about half of this before it has read anything.
_MIN_MEMORY = 256 * 2**20
_SYSTEM_FOLDERS = {"bin", "dev", "etc", "lib", "lib64", "proc", "sbin", "sys", "tmp", "usr"}


@dataclass(frozen=True)
class SandboxSettings:
    kind: str
    base_image: str
    data_dir: str
    memory_bytes: int
    cpus: float
    cell_timeout: float
    toolkit: bool


def toolkit_variables(columnar_dir: object, memory_bytes: int) -> dict[str, str]:
    """The environment that turns the kernel's toolkit on."""
    return {"COLUMNAR_DIR": str(columnar_dir), "MEMORY_BYTES": str(memory_bytes)}


def parse_memory(memory: object) -> int:
    found = _SIZE.fullmatch(str(memory).strip())
    size = int(float(found[1]) * 1024 ** " kmgt".index(found[2].lower() or " ")) if found else 0
    if size < _MIN_MEMORY:
        raise OpenRCAError(
            f"memory must be at least 256m, written like 8g or 512m, not {memory!r}."
        )
    return size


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
