"""Holding what a pod has against what the run expects, before the model sees it."""

from pathlib import PurePosixPath
from typing import Any

from openrca_inspect.runtime.protocol import Inventory
from openrca_inspect.runtime.tables.copies import Copy, is_up_to_date


def pod_problem(found: Inventory, image: str, code_id: str, toolkit: bool) -> str | None:
    if found.code != code_id:
        return (
            f"{image} was built for another version or toolkit setting. Build it with "
            f"`openrca k8s image REPOSITORY{' --toolkit' if toolkit else ''}`, and push it."
        )
    if found.has_network:
        return (
            "The pod can reach the network, where the labels are public. Use a network plugin "
            "that enforces NetworkPolicy, in a namespace where no other policy allows egress."
        )
    if found.has_token:
        return "The pod has a service-account token. Remove the setting that mounts it."
    return None


def volume_problem(
    found: Inventory, claim: str, sizes: dict[str, int], copies: list[Copy], flags: str = ""
) -> str | None:
    volume = f"The volume {claim}"
    fill = f"Fill it with the Job from `openrca k8s job{flags}{' --toolkit' if copies else ''}`"
    for path, size in sizes.items():
        if (there := found.sizes.get(path)) is None:
            return f"{volume} lacks {path}. {fill}, or copy your own telemetry to it."
        if there != size:
            return f"{volume} has {there:,} bytes in {path}, not {size:,}. It holds other data."
    for path, size in found.sizes.items():
        # The host has checked its own files for labels, and can vouch for no others.
        if path not in sizes and size and not PurePosixPath(path).name.startswith("."):
            return f"{volume} holds {path}, which is not in the run's data. Remove it."
    for copy in copies:
        expected = {"bytes": sizes[copy.path], **copy.reading()}
        if not is_up_to_date(_summary(found, copy), expected):
            return f"{volume} lacks an up-to-date columnar copy of {copy.path}. {fill}."
    return None


def parquet_sizes(found: Inventory, copies: list[Copy]) -> dict[str, int]:
    """The size that each Parquet file should have, by its path within the copy's folder."""
    return {_twin(copy, ".parquet"): _summary(found, copy)["bytes"] for copy in copies}


def _summary(found: Inventory, copy: Copy) -> dict[str, Any]:
    return found.summaries.get(_twin(copy, ".json"), {})


def _twin(copy: Copy, suffix: str) -> str:
    return str(PurePosixPath(copy.path).with_suffix(suffix))
