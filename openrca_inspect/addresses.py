"""A model server's address, in a form that tells servers apart and holds no secret."""

import hashlib
import json
from urllib.parse import urlsplit

_USUAL_PATHS = {"", "/v1"}


def safe_address(url: str, harmless_query: str = "") -> str:
    """The host and port. A path can hold a key, so it leaves only a digest. The query is dropped.

    Args:
        url: The base URL.
        harmless_query: What of the query should count in the digest.
    """
    try:
        parts = urlsplit(url)
        port = f":{parts.port}" if parts.port else ""
    except ValueError:
        return digest(url)
    if not parts.hostname:
        return digest(url)
    path = parts.path.rstrip("/")
    if path in _USUAL_PATHS and not harmless_query:
        return f"{parts.hostname}{port}"
    return f"{parts.hostname}{port}/{digest([path, harmless_query])}"


def digest(value: object) -> str:
    return "…" + hashlib.sha256(json.dumps(value).encode()).hexdigest()[:6]
