"""The back ends, by the name that `-T sandbox=` takes."""

from openrca_inspect.backends.docker.backend import Docker
from openrca_inspect.backends.interface import Backend
from openrca_inspect.backends.k8s.backend import Kubernetes
from openrca_inspect.backends.local import Local

BACKENDS: dict[str, type[Backend]] = {
    "docker": Docker,
    "k8s": Kubernetes,
    "local": Local,
}
UNISOLATED = {name for name, backend in BACKENDS.items() if not backend.isolates}
