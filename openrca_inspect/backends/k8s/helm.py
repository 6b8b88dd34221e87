"""The Helm values of one scope's pod, made from compose/helm-values.yaml."""

import os
import shutil
import subprocess
from types import ModuleType
from typing import Any

from openrca_inspect.backends.settings import (
    COLUMNAR_DIR,
    Cluster,
    SandboxSettings,
    toolkit_variables,
)
from openrca_inspect.backends.templates import load_template, shared_values
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.runtime.tables.copies import WITHIN_CACHE


def k8s_extra() -> ModuleType:
    try:
        import k8s_sandbox
    except ImportError:
        raise OpenRCAError(
            'sandbox=k8s needs an extra. Install it with: pip install "openrca-inspect[k8s]"'
        ) from None
    return k8s_sandbox


def check_helm() -> None:
    if shutil.which("helm") is None:
        raise OpenRCAError("sandbox=k8s needs Helm 3.13 or later. Install it, and put it on PATH.")
    asked = subprocess.run(
        ["helm", "version", "--short"], capture_output=True, text=True, check=False
    )
    if (version := asked.stdout.strip()).count("+") > 1:
        raise OpenRCAError(
            f"inspect-k8s-sandbox cannot read the version {version}. Install Helm's own build."
        )


def helm_values(
    settings: SandboxSettings, cluster: Cluster, image: str, scope: Scope | None, top: str = ""
) -> dict[str, Any]:
    """`top` precedes the paths of the telemetry on the volume."""
    own = {"IMAGE": image, "RUNTIME_CLASS": cluster.runtime_class or "CLUSTER_DEFAULT"}
    values = load_template("helm-values.yaml", shared_values(settings) | own)
    if os.environ.get("INSPECT_SANDBOX_COREDNS_IMAGE"):
        # That variable replaces the sidecar's image with a real CoreDNS.
        values = {key: value for key, value in values.items() if not key.startswith("coredns")}
    agent = values["services"]["default"]
    if settings.toolkit:
        variables = toolkit_variables(COLUMNAR_DIR, settings.memory_bytes)
        agent["env"] += [{"name": name, "value": value} for name, value in variables.items()]
    if scope is None:
        agent["volumes"].append({"name": "telemetry", "emptyDir": {}})
        agent["volumeMounts"].append(_read_only(settings.data_dir))
        return values

    # Only the mounts are read-only. Were the claim too, a folder that it lacks could not be made,
    # and the pod would hang until Helm's timeout instead of failing with the cause.
    claim = {"claimName": cluster.claim}
    agent["volumes"].append({"name": "telemetry", "persistentVolumeClaim": claim})
    folders = {f"{settings.data_dir}/{scope.folder}": scope.folder}
    if settings.toolkit:
        folders[f"{COLUMNAR_DIR}/{scope.folder}"] = f"{WITHIN_CACHE}/{scope.folder}"
    agent["volumeMounts"] += [
        _read_only(at) | {"subPath": top + path} for at, path in folders.items()
    ]
    return values


def _read_only(target: str) -> dict[str, Any]:
    return {"name": "telemetry", "mountPath": target, "readOnly": True}
