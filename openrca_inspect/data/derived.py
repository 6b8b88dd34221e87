"""Where this package keeps what it makes, such as the columnar copy of a data folder."""

import hashlib
import os
import sys
from pathlib import Path

from openrca_inspect.runtime.pull.cache import Cache


def own_folder() -> Path:
    """Where this package keeps the default cache and its compose files."""
    usual = Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache")
    chosen = Path(os.environ.get("XDG_CACHE_HOME", ""))
    return (chosen if chosen.is_absolute() else usual) / "openrca-inspect"


def derived_folder(root: Path, cache: Cache | None, name: str) -> Path:
    """Inside a cache that can take it. A user's own folder is never written to."""
    if cache:
        inside = cache.state / name
        if inside.exists() or os.access(cache.state, os.W_OK):
            return inside
    return outside_folder(root, name)


def outside_folder(root: Path, name: str) -> Path:
    return own_folder() / name / hashlib.sha256(bytes(root)).hexdigest()[:16]
