"""A user's own system: finding its system.toml, and reading it with errors that name the key."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from openrca_inspect.runtime.errors import OpenRCAError, unknown_choice
from openrca_inspect.runtime.files import read_small_file
from openrca_inspect.systems.checks import PATH, contradictions
from openrca_inspect.systems.description import (
    Description,
    System,
    as_list,
    select_systems,
)
from openrca_inspect.systems.folders import SYSTEM_FILE, days_in, is_flat

MAX_BYTES = 2**20
# The parser's time and memory grow with the square of a dotted key's length.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){50}""")
_MISTAKES_SHOWN = 10


def find_own_root(data_dir: Path) -> Path | None:
    """The folder of the system.toml: this one, or the only one within it that has such a file."""
    if (data_dir / SYSTEM_FILE).is_file():
        return data_dir
    inner = [path.parent for path in data_dir.glob(f"*/{SYSTEM_FILE}")]
    return inner[0] if len(inner) == 1 else None


def read_own_systems(root: Path) -> list[System]:
    """The deployments that `root`/system.toml describes."""
    path = root / SYSTEM_FILE
    try:
        description = Description.model_validate(_with_defaults(_read_toml(path), root))
        mistakes = (f"{key}: {fix}" for key, fix in contradictions(description, root))
    except ValidationError as error:
        mistakes = (_explain(mistake) for mistake in error.errors())
    except RecursionError:
        raise _too_deep(path) from None
    if lines := "".join(f"\n  {mistake}" for mistake in islice(mistakes, _MISTAKES_SHOWN)):
        raise OpenRCAError(f"Correct {path}:{lines}")
    return [System(description, deployment) for deployment in description.deployments]


def select_own_systems(root: Path, names: object = None) -> list[System]:
    """The deployments with those folders' names, in any letter case. `None` and `all` mean all."""
    offered = {system.name: system for system in read_own_systems(root)}
    whole = {"all", next(iter(offered.values())).description.name.casefold()}
    wanted = {name.casefold().strip("/") for name in as_list(names or "all")}
    for name in sorted(wanted - whole - set(map(str.casefold, offered))):
        raise unknown_choice("system", name, offered)
    return [system for name, system in offered.items() if wanted & {*whole, name.casefold()}]


def systems_in(data_dir: Path, names: str | Iterable[str] | None) -> tuple[Path, list[System]]:
    """The chosen systems and their data folder: the user's own if it has one, else built in."""
    root = find_own_root(data_dir)
    return (root, select_own_systems(root, names)) if root else (data_dir, select_systems(names))


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        text = read_small_file(path, MAX_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise OpenRCAError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if _LONG_KEY.search(text):
        raise _too_deep(path)
    try:
        return tomllib.loads(re.sub(r"\r\n?", "\n", text))
    except ValueError as error:
        raise OpenRCAError(
            f"{path} is not valid TOML: {str(error)[:200]}. Text needs straight quotes, and a "
            "regular expression with a backslash needs single ones."
        ) from None


def _too_deep(path: Path) -> OpenRCAError:
    return OpenRCAError(f"{path} nests its keys or lists too deeply. Is it the right file?")


def _with_defaults(written: dict[str, Any], root: Path) -> dict[str, Any]:
    """What a description of one deployment need not spell out."""
    deployments = written.get("deployments", [{}])
    if not isinstance(deployments, list) or not all(isinstance(d, dict) for d in deployments):
        return written
    name = re.sub(r"[^\w .-]+", "-", str(written.get("name", ""))).strip(" .-") or "system"
    filled = []
    for deployment in deployments:
        folder = str(deployment.get("folder", name))
        is_here = not PATH.fullmatch(folder) or is_flat(root, folder)
        defaults = {
            "folder": folder,
            "id_prefix": re.sub(r"\W+", "-", folder).casefold(),
            "days": days_in(root if is_here else root / folder),
        }
        filled.append(defaults | deployment)
    return written | {"deployments": filled}


def _explain(error: Mapping[str, Any]) -> str:
    *above, last = error["loc"] or ("the file",)
    key = "".join(f"[{at}]" if isinstance(at, int) else f".{at:.60}" for at in (*above, last))
    match error["type"]:
        case "missing":
            fix = "It is missing. Add it."
        case "extra_forbidden":
            fix = unknown_choice("key", last, _section_at(above).model_fields).message
        case "tuple_type":
            fix = f"It must be a list: write {last} = [...], or [[{last}]] above each entry."
        case "value_error":
            fix = f"{error['ctx']['error']}."
        case _:
            fix = f"{error['msg']}, not {str(error['input'])[:60]!r}."
    return f"{key.lstrip('.')}: {fix}"


def _section_at(keys: list[Any]) -> type[BaseModel]:
    section: type[BaseModel] = Description
    for key in (name for name in keys if isinstance(name, str)):
        section, *_ = get_args(kind := section.model_fields[key].annotation) or (kind,)
    return section
