"""The compose service that pulls missing telemetry before the agent's sandbox starts."""

import os
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import constants

from openrca_inspect.backends.templates import load_template, read_only_mount
from openrca_inspect.runtime.files import write_atomically
from openrca_inspect.runtime.pull.cache import STATE_FOLDER, Cache, Scope
from openrca_inspect.runtime.pull.download import make_mount_point
from openrca_inspect.runtime.pull.network import named_certificates
from openrca_inspect.runtime.pull.tokens import usable_token

_TOKEN = "/run/openrca/hf_token_path"


def with_pull_service(
    project: dict[str, Any], values: dict[str, Any], cache: Cache, scope: Scope
) -> dict[str, Any]:
    make_mount_point(cache, scope)
    place = {"CACHE": cache.root, "SYSTEM": scope.system, "DAY": scope.day or ""}
    extra = load_template("pull.compose.yaml", values | place)
    agent = project["services"]["default"] | extra["services"]["default"]
    _lend_token(extra["services"]["telemetry"])
    _lend_certificates(extra["services"]["telemetry"], cache)
    return extra | {"services": extra["services"] | {"default": agent}}


def _lend_token(service: dict[str, Any]) -> None:
    """Mount the token that `hf auth login` saved."""
    saved = Path(constants.HF_TOKEN_PATH)
    if not os.environ.get("HF_TOKEN") and usable_token() and saved.is_file():
        service["volumes"].append(read_only_mount(saved.resolve(), _TOKEN))
        service["environment"]["HF_TOKEN_PATH"] = _TOKEN


def _lend_certificates(service: dict[str, Any], cache: Cache) -> None:
    """Trust what the host does. It goes through the cache, as Docker Desktop shares no /etc."""
    if certificates := named_certificates(ssl.get_default_verify_paths().cafile):
        # A cache that cannot be written is reported by the pull.
        with suppress(OSError):
            write_atomically(cache.state / "certificates.pem", certificates)
            service["environment"]["SSL_CERT_FILE"] = f"/cache/{STATE_FOLDER}/certificates.pem"
