"""The sandbox image: its build context, and a name that changes when its contents do."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from openrca_inspect.data.derived import own_folder
from openrca_inspect.runtime.files import write_atomically
from openrca_inspect.switches import parse_switch

PACKAGE = Path(__file__).parent.parent
# A wheel holds compose/ inside the package, and a checkout beside it.
COMPOSE_FOLDER = next(
    folder for folder in (PACKAGE / "compose", PACKAGE.parent / "compose") if folder.is_dir()
)
# Only what runs in a container goes in. The descriptions and the generator would give hints.
_PARTS = ("", "csv_cache/", "disguise/", "kernel/", "pull/", "tables/")
_MODULES = tuple(f"runtime/{part}*.py" for part in _PARTS)
_TOOLKIT_MODULES = ("runtime/toolkit/*.py",)
_TOOLKIT_REQUIREMENTS = "requirements-toolkit.txt"
_AGENT_REQUIREMENTS = "requirements-agents.txt"
AGENTS_VARIABLE = "OPENRCA_CODING_AGENTS"
# The Dockerfile lets nobody list this folder, so what is in it is found only by its name.
_UNLISTED = "unlisted"


@dataclass(frozen=True)
class Image:
    name: str
    base: str
    files: dict[str, str]
    code_id: str
    """The same on any base. The image holds it, so a pod can say what it was built from."""

    def name_in(self, repository: str) -> str:
        """Its name in a registry. A repository without a tag or digest gets this image's tag."""
        has_tag = ":" in repository.rpartition("/")[2]
        return repository if has_tag else f"{repository}:{self.name.rpartition(':')[2]}"

    def with_files(self, files: dict[str, str]) -> "Image":
        """Another image, from this one's context with these files added or replaced."""
        return _named_by_contents(self.base, self.files | files)

    def save_context(self) -> Path:
        context = own_folder() / "images" / self.name.rpartition(":")[2]
        for name, text in self.files.items():
            write_atomically(context / name, text)
        return context


def sandbox_image(base: str, toolkit: bool = False, coding_agents: bool = False) -> Image:
    """If the user has set `AGENTS_VARIABLE`, that decides whether it holds the coding agents."""
    wanted = os.environ.get(AGENTS_VARIABLE) or coding_agents
    return _image(base, toolkit, parse_switch(AGENTS_VARIABLE, wanted))


@cache
def _image(base: str, toolkit: bool, coding_agents: bool) -> Image:
    names = ("Dockerfile", "requirements.txt", _TOOLKIT_REQUIREMENTS, _AGENT_REQUIREMENTS)
    paths = {name: COMPOSE_FOLDER / name for name in names}
    for pattern in _MODULES + (_TOOLKIT_MODULES if toolkit else ()):
        for path in sorted(PACKAGE.glob(pattern)):
            paths[path.relative_to(PACKAGE.parent).as_posix()] = path
    files = {name: path.read_text(encoding="utf-8") for name, path in paths.items()}
    files["openrca_inspect/__init__.py"] = ""
    files |= {f"{_UNLISTED}/{_digest(_engine())}/{name}": text for name, text in _engine().items()}
    if not toolkit:
        files[_TOOLKIT_REQUIREMENTS] = ""
    if not coding_agents:
        files[_AGENT_REQUIREMENTS] = ""
    return _named_by_contents(base, files)


def _named_by_contents(base: str, files: dict[str, str]) -> Image:
    files["openrca_inspect/code-id"] = code_id = _digest(files)
    return Image(f"openrca-inspect-sandbox:{_digest((base, code_id))}", base, files, code_id)


def engine_folder() -> str:
    """Where the image holds the evidence engine. The plain protocol must not hand it to a model."""
    return f"/opt/openrca/{_UNLISTED}/{_digest(_engine())}"


@cache
def _engine() -> dict[str, str]:
    paths = sorted(path for kind in ("py", "json") for path in PACKAGE.glob(f"evidence/*.{kind}"))
    return {f"evidence/{path.name}": path.read_text(encoding="utf-8") for path in paths}


def _digest(contents: object) -> str:
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:16]
