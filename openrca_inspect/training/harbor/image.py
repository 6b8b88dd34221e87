"""The image of a Harbor task: an evaluated sample's, with a terminal and the grader's library."""

import re

from packaging.requirements import Requirement

from openrca_inspect.backends.image import COMPOSE_FOLDER, PACKAGE, Image
from openrca_inspect.runtime.protocol import LIBRARIES

_PYTHON_IMAGE = re.compile(r"(?:^|/)python:(?P<version>3\.\d+(?:\.\d+)?)")


def harbor_image(sandbox: Image) -> Image:
    additions = (COMPOSE_FOLDER / "harbor.Dockerfile").read_text(encoding="utf-8")
    script = (PACKAGE / "training/harbor/container.py").read_text(encoding="utf-8")
    return sandbox.with_files(
        {"Dockerfile": f"{sandbox.files['Dockerfile']}\n{additions}", "harbor_container.py": script}
    )


def pinned_libraries(image: Image) -> str:
    """As a prompt lists them, for an image that may not be built yet.

    Some pins depend on the version of Python, and are left out unless the base's name tells it.
    """
    named = _PYTHON_IMAGE.search(image.base)
    python = named["version"] if named else None
    versions = {"Python": python}
    for line in image.files["requirements.txt"].splitlines():
        name = line.partition("==")[0]
        if name not in LIBRARIES:
            continue
        pin = Requirement(line)
        versions.setdefault(name, None)
        if not pin.marker or (python and pin.marker.evaluate({"python_full_version": python})):
            versions[name] = str(pin.specifier).removeprefix("==")
    names = [name for name in ("Python", *LIBRARIES) if name in versions]
    return ", ".join(f"{name} {versions[name]}" if versions[name] else name for name in names)
