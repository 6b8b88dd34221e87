"""The operating systems that the package runs on."""

import platform

from openrca_inspect.runtime.errors import OpenRCAError


def refuse_native_windows() -> None:
    """Call it at a door, never on import: Inspect imports this package for every other task too."""
    if platform.system() == "Windows":
        raise OpenRCAError(
            "openrca-inspect needs Linux or macOS. On Windows, use WSL 2: run `wsl --install`, "
            "then install and run this package in its Linux shell. For Docker there, turn on "
            "WSL integration in Docker Desktop's settings."
        )
