"""What a log says of where its model was served, and what its user wrote on it.

Checkpoints are often served under one name, and then only these tell them apart.
"""

import re
from collections.abc import Mapping
from typing import Any

from inspect_ai.log import EvalLog

from openrca_inspect.addresses import digest, safe_address
from openrca_inspect.results.reading.log_files import provenance
from openrca_inspect.results.reading.redaction import Redactor, SettingsRedactor, is_secret

# Our task adds these, and what they say is recorded elsewhere.
_OUR_TAGS = {"generated-data", "partial-data", "pilot", "disguised"}
_SHOWN_ADDRESS = re.compile(r"[\w.:-]++(?:/…[\da-f]{6})?|…[\da-f]{6}")
_CREDENTIAL_HEADER = re.compile(r"key|token|auth", re.IGNORECASE)


def read_labels(header: EvalLog, redactor: Redactor) -> dict[str, Any]:
    """Tags and metadata are as they stand after any `edit_eval_log`."""
    spec = header.eval
    metadata = {name: value for name, value in header.metadata.items() if name != "openrca"}
    labels = _flattened("metadata", redactor.setting(metadata))
    if tags := sorted(set(header.tags) - _OUR_TAGS):
        labels["tags"] = ",".join(redactor.setting(tags))
    if address := spec.model_base_url or provenance(header).get("server"):
        labels["base_url"] = shown_address(address, redactor)
    for role, given in (spec.model_roles or {}).items():
        models = given if isinstance(given, list) else [given]
        addresses = [shown_address(model.base_url, redactor) for model in models if model.base_url]
        if addresses:
            labels[f"role.{role}_base_url"] = " ".join(addresses)
    if headers := shown_headers(header):
        labels["headers"] = headers
    return labels


def shown_headers(header: EvalLog) -> str:
    """A digest of those that can choose the model, if any. A bundle's log holds only this."""
    if recorded := provenance(header).get("headers"):
        return str(recorded)
    headers = _routing_headers(header)
    return digest(headers) if headers else ""


def _flattened(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        return {} if value is None else {name: value}
    flat: dict[str, Any] = {}
    for key, inner in value.items():
        flat |= _flattened(f"{name}.{key}", inner)
    return flat


def shown_address(url: str, redactor: SettingsRedactor) -> str:
    """The host and port. A path or a query can hold a key, so it leaves only a digest."""
    if _SHOWN_ADDRESS.fullmatch(url):
        # It is from a bundle's log.
        return str(redactor.setting(url))
    query = url.partition("#")[0].partition("?")[2]
    # A key that was changed between two runs must not part them.
    return safe_address(url, str(redactor.setting(f"https://host?{query}")) if query else "")


def _routing_headers(header: EvalLog) -> list[tuple[str, str]]:
    """A gateway can choose the model by a request's header."""
    config = header.eval.model_generate_config.merge(header.plan.config)
    headers = dict(config.extra_headers or {})
    of_client = header.eval.model_args.get("default_headers")
    if isinstance(of_client, Mapping):
        headers |= of_client
    return sorted(
        (str(name).casefold(), str(value))
        for name, value in headers.items()
        if not is_secret(name) and not _CREDENTIAL_HEADER.search(str(name))
    )
