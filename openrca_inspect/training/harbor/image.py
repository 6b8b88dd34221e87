"""The image of a Harbor task: an evaluated sample's, with a terminal and the grader's library."""

import re

from openrca_inspect.backends.image import COMPOSE_FOLDER, PACKAGE, Image
from openrca_inspect.runtime.protocol import LIBRARIES


def harbor_image(sandbox: Image) -> Image:
    additions = (COMPOSE_FOLDER / "harbor.Dockerfile").read_text(encoding="utf-8")
    script = (PACKAGE / "training/harbor/container.py").read_text(encoding="utf-8")
    return sandbox.with_files(
        {"Dockerfile": f"{sandbox.files['Dockerfile']}\n{additions}", "harbor_container.py": script}
    )


def pinned_libraries(image: Image) -> str:
    """As a prompt lists them. A version that depends on the base image's Python is left out."""
    libraries = []
    for name in LIBRARIES:
        versions = re.findall(rf"(?m)^{name}==(\S+)", image.files["requirements.txt"])
        if versions:
            libraries.append(f"{name} {versions[0]}" if len(versions) == 1 else name)
    return ", ".join(libraries)
