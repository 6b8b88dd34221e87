"""Filling in the YAML files of compose/, and saving the result for Inspect."""

import hashlib
import math
import re
from pathlib import Path
from typing import Any

import yaml

from openrca_inspect.backends.image import COMPOSE_FOLDER
from openrca_inspect.backends.settings import SandboxSettings
from openrca_inspect.data.derived import own_folder
from openrca_inspect.runtime.files import write_atomically


def shared_values(settings: SandboxSettings) -> dict[str, Any]:
    """What a container and a pod have alike."""
    return {
        "MEMORY": settings.memory_bytes,
        "CPUS": settings.cpus,
        "THREADS": math.ceil(settings.cpus),
        # Files in these count as memory, and full ones must leave room for Python.
        "SCRATCH_BYTES": settings.memory_bytes // 4,
        "VAR_TMP_BYTES": settings.memory_bytes // 8,
        "DATA_DIR": settings.data_dir,
    }


def load_template(name: str, values: dict[str, Any]) -> dict[str, Any]:
    """A shipped file with its variables filled in after parsing, so that values stay text."""

    def fill(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: fill(value) for key, value in node.items()}
        if isinstance(node, list):
            return [fill(item) for item in node]
        if isinstance(node, str):
            return re.sub(r"\$\{(\w+)\}", lambda variable: literal(values[variable[1]]), node)
        return node

    document: dict[str, Any] = fill(yaml.safe_load((COMPOSE_FOLDER / name).read_text("utf-8")))
    return document


def literal(value: object) -> str:
    """Text that neither Compose nor Kubernetes will look for variables in."""
    return str(value).replace("$", "$$")


def read_only_mount(source: Path, target: str) -> dict[str, Any]:
    return {
        "type": "bind",
        "source": literal(source),
        "target": literal(target),
        "read_only": True,
    }


def save_for_inspect(name: str, document: dict[str, Any]) -> Path:
    """The path must last, because `eval-retry` replays it from the log."""
    text = yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
    path = own_folder() / "sandboxes" / hashlib.sha256(text.encode()).hexdigest()[:16] / name
    write_atomically(path, text)
    return path
