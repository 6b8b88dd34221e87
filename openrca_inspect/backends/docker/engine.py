"""Talking to the Docker engine, and what it is like."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import docker
from docker.errors import APIError, DockerException, ImageNotFound
from docker.types import Mount

from openrca_inspect.backends.image import Image
from openrca_inspect.runtime.errors import OpenRCAError

NOBODY = "65534:65534"
_CONTROLLERS = {"memory": "MemoryLimit", "cpus": "CpuCfsQuota", "processes": "PidsLimit"}
_TIMEOUT_SECONDS = 15
_EMPTY_IMAGE = "openrca-inspect-empty"
_EMPTY_ARCHIVE = bytes(1024)
_OUTPUT_SHOWN = 2000
# Inspect compares the server's version, which is Podman's own, with those of Docker Engine.
PODMAN = (
    "The `docker` command leads to Podman, and Inspect's sandboxes accept only Docker Engine. "
    "Upgrading Podman will not help. Install Docker Engine 25 or later, and choose it with "
    "`docker context use` or DOCKER_HOST, or run without isolation with -T sandbox=local."
)


@dataclass(frozen=True)
class Engine:
    address: str
    version: str
    compose_version: str
    kernel_version: str
    cpus: int
    memory_bytes: int
    security_options: tuple[str, ...] = ()
    unenforced: tuple[str, ...] = ()
    """The limits for which it has no cgroup controller."""
    is_podman: bool = False

    @property
    def agent_user(self) -> str:
        """The id in a container that can read the user's own files, unless none safely can."""
        if "name=rootless" in self.security_options:
            # This is the user on the host. Their own id would be a stranger, or out of range.
            return "0:0"
        if "name=userns" in self.security_options or os.getuid() == 0:
            return NOBODY
        return f"{os.getuid()}:{os.getgid() or 65534}"


@contextmanager
def connect() -> Iterator[docker.DockerClient]:
    """A client of the engine that the `docker` command uses."""
    if shutil.which("docker") is None:
        raise OpenRCAError(
            "Docker is not installed, or not on PATH. Install Docker Engine 25 or later with its "
            "Compose plugin (Inspect does not accept Podman), or run without isolation with "
            "-T sandbox=local."
        )
    try:
        with closing(docker.from_env(timeout=_TIMEOUT_SECONDS, use_ssh_client=True)) as client:
            yield client
    except (DockerException, OSError) as error:
        if _leads_to_podman():
            raise OpenRCAError(PODMAN) from None
        fix = (
            "Add yourself to the docker group and log in again"
            if "Permission denied" in str(error)
            else "Start Docker, and check that `docker info` works"
        )
        raise OpenRCAError(f"The Docker engine does not answer. {fix}.") from None


def inspect_engine() -> Engine:
    with connect() as client:
        info, address = client.info(), client.api.base_url
    compose = subprocess.run(
        ["docker", "compose", "version", "--short"], capture_output=True, text=True, check=False
    )
    return Engine(
        address,
        info["ServerVersion"],
        compose.stdout.strip(),
        info["KernelVersion"],
        info["NCPU"],
        info["MemTotal"],
        tuple(info.get("SecurityOptions") or ()),
        tuple(limit for limit, key in _CONTROLLERS.items() if not info.get(key)),
        _leads_to_podman(),
    )


def _leads_to_podman() -> bool:
    """Whether `docker` is another name for Podman's command, or a client of Podman's socket."""
    command = ["docker", "version"]
    try:
        said = subprocess.run(command, capture_output=True, timeout=_TIMEOUT_SECONDS, check=False)
    except (subprocess.TimeoutExpired, OSError):
        return False
    return b"Podman" in said.stdout + said.stderr


def has_image(name: str) -> bool:
    with connect() as client:
        try:
            client.images.get(name)
        except ImageNotFound:
            return False
    return True


def mount_error(folder: Path, image: str) -> str | None:
    """What the engine says if it cannot see the folder."""
    mount = Mount("/probe", str(folder), type="bind", read_only=True)
    with connect() as client:
        try:
            # The engine checks a mount's source on creation, so nothing has to run.
            client.containers.create(image, ["true"], mounts=[mount], network_mode="none").remove()
        except APIError as error:
            return str(error.explanation)
    return None


def can_mount(folder: Path) -> bool:
    """Tried with an empty image, since the engine may have no other yet."""
    with suppress(OpenRCAError, OSError):
        folder.mkdir(parents=True, exist_ok=True)
        if not has_image(_EMPTY_IMAGE):
            with connect() as client:
                client.api.import_image_from_data(_EMPTY_ARCHIVE, _EMPTY_IMAGE)
        return mount_error(folder, _EMPTY_IMAGE) is None
    return False


def remove_container(name: str) -> None:
    """It may be gone, or going. If the engine is, the next start sweeps up."""
    with suppress(OpenRCAError), connect() as client, suppress(APIError):
        client.api.remove_container(name, force=True)


def remove_containers_named(prefix: str) -> None:
    with suppress(OpenRCAError), connect() as client:
        for container in client.api.containers(all=True, filters={"name": prefix}):
            remove_container(container["Id"])


def build_image(image: Image, name: str, shows_progress: bool = True) -> None:
    """Build with the `docker` command, which shows its progress and knows the user's builders."""
    inspect_engine()
    options = [f"--tag={name}", f"--build-arg=BASE_IMAGE={image.base}"]
    if network := os.environ.get("OPENRCA_BUILD_NETWORK"):
        options.append(f"--network={network}")
    command = ["docker", "build", *options, str(image.save_context())]
    if shows_progress:
        built = subprocess.run(command, stdout=sys.stderr, text=True, check=False)
        cause = "Docker's output above has the cause."
    else:
        built = subprocess.run(command, capture_output=True, text=True, check=False)
        cause = f"Docker said:\n{(built.stdout + built.stderr)[-_OUTPUT_SHOWN:]}"
    if built.returncode:
        raise OpenRCAError(f"{name} was not built. {cause}")
