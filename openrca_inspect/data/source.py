"""The data folder of a run: a cache that we fill, or a folder of the user's that we only read."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from openrca_inspect.data.derived import derived_folder, outside_folder, own_folder
from openrca_inspect.data.survey import Survey, survey
from openrca_inspect.runtime.disguise.files import Twin
from openrca_inspect.runtime.errors import OpenRCAError, unknown_choice
from openrca_inspect.runtime.pull.cache import Cache, Scope
from openrca_inspect.runtime.pull.download import pull_questions
from openrca_inspect.systems.description import System
from openrca_inspect.systems.folders import system_folder

DATASET = "cdreetz/OpenRCA"
REVISION = "7a29a7c3600cc07b7760a6c5097d36ac8573f039"
GENERATED_MARKER = "generated.json"


def find_data_dir(data_dir: str | os.PathLike[str] | None, dataset: str, revision: str) -> Path:
    given = str(data_dir or os.environ.get("OPENRCA_DATA_DIR", ""))
    if not given:
        name = re.sub(r"[^\w.-]", "_", f"{dataset}-{revision[:12]}")
        digest = hashlib.sha256(f"{dataset} {revision}".encode()).hexdigest()[:6]
        return own_folder() / "data" / f"{name}-{digest}"
    root = Path(given).expanduser().resolve()
    if root.exists() and not (root.is_dir() and os.access(root, os.R_OK | os.X_OK)):
        raise OpenRCAError(f"data_dir must be a folder that you can read, and {root} is not.")
    return root


@dataclass(frozen=True)
class Source:
    """A data folder whose questions are in place."""

    root: Path
    cache: Cache | None
    surveys: dict[str, Survey]

    @property
    def is_generated(self) -> bool:
        return (self.root / GENERATED_MARKER).exists()

    @property
    def plain(self) -> "Source":
        """The folder that is pulled into, and that a disguise is made from."""
        return self

    @property
    def mounted_root(self) -> Path:
        """The folder of the host's that holds what sandboxes mount."""
        return self.root

    @property
    def on_volume(self) -> str:
        """What precedes its paths on a cluster's volume."""
        return ""

    @property
    def job_flags(self) -> str:
        """Those with which `openrca k8s job` puts it there."""
        return ""

    def plain_scope(self, scope: Scope) -> Scope:
        return scope

    def twins(self, scope: Scope) -> list[Twin]:
        """The files that must be written from the plain ones before a sandbox can see them."""
        return []

    def derived_folder(self, name: str) -> Path:
        return derived_folder(self.root, self.cache, name)

    def outside_folder(self, name: str) -> Path:
        return outside_folder(self.root, name)

    def paths(self, scope: Scope) -> Collection[str]:
        return self.sizes(scope).keys()

    def locate(self, path: str) -> Path:
        """Where a path within the sandbox's data folder lies on the host."""
        system = next(name for name in self.surveys if path.startswith(f"{name}/telemetry"))
        return self.surveys[system].folder / path.removeprefix(f"{system}/")

    def sizes(self, scope: Scope) -> dict[str, int]:
        """The files that a sandbox with this scope is to see, once any pull is done."""
        if self.cache:
            return {file.path: file.size for file in self.cache.files(scope)}
        found = self.surveys[scope.system].sizes
        return {path: size for path, size in found.items() if path.startswith(f"{scope.folder}/")}

    def expected_sizes(self, scope: Scope) -> dict[str, int]:
        """About the same, also for files that are yet to be written."""
        return self.sizes(scope)

    def days(self, scope: Scope) -> list[Scope]:
        top = f"{Scope(scope.system).folder}/"
        paths = (path.removeprefix(top).split("/") for path in self.paths(scope))
        return [Scope(scope.system, day) for day in sorted({path[0] for path in paths if path[1:]})]

    def needs_pull(self, scope: Scope) -> bool:
        return self.cache is not None and not self.cache.is_complete(scope)

    def absent_tables(self, system: System, day: str) -> list[str]:
        scope = Scope(system.name, day)
        present = self.paths(scope)
        tables = (table.path for table in system.description.tables)
        return [path for path in tables if f"{scope.folder}/{path}" not in present]

    def has_day(self, system: System, day: str) -> bool:
        return len(self.absent_tables(system, day)) < len(system.description.tables)

    def gaps(self, system: System, days: set[str], every_day: bool) -> list[str]:
        """What is missing of these days and, with `every_day`, of the benchmark's others."""
        others = system.deployment.days if every_day and not self.is_generated else ()
        found = []
        for day in sorted(days.union(others)):
            folder = Scope(system.name, day).folder
            if self.has_day(system, day):
                found += [f"{folder}/{path}" for path in self.absent_tables(system, day)]
            else:
                found.append(folder)
        return found

    def provenance(self) -> dict[str, object]:
        origin = self.cache.origin() if self.cache else None
        kind = "hub" if origin else "generated" if self.is_generated else "folder"
        facts = {"source": kind, "data_dir": str(self.root), **(asdict(origin) if origin else {})}
        return facts | ({"generated_sha256": self._fingerprints()} if kind == "generated" else {})

    def _fingerprints(self) -> dict[str, str]:
        """For each system, what tells one generated set from another, wherever it lies."""
        try:
            settings = dict(json.loads((self.root / GENERATED_MARKER).read_bytes())["systems"])
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            settings = {}
        return {
            name: hashlib.sha256(
                json.dumps([settings.get(name), found.sizes], sort_keys=True).encode()
            ).hexdigest()
            for name, found in self.surveys.items()
        }


def select_days(offered: Sequence[Scope], names: Iterable[str]) -> list[Scope]:
    """The offered days with those dates, whatever separates their digits."""
    scopes: list[Scope] = []
    for name in names:
        digits = re.sub(r"[-_/.]", "", name)
        matching = [scope for scope in offered if str(scope.day).replace("_", "") == digits]
        if not matching:
            raise unknown_choice("day", name, (str(scope.day) for scope in offered))
        scopes += matching
    return list(dict.fromkeys(scopes))


def open_source(root: Path, systems: Sequence[System], dataset: str, revision: str) -> Source:
    """Open a data folder, fetching the questions and labels if it is a cache."""
    cache = Cache(root) if Cache.can_use(root) else None
    if cache:
        for system in systems:
            pull_questions(cache, system.name, dataset, revision)
    surveys = {system.name: survey(system_folder(root, system), system) for system in systems}
    return Source(root, cache, surveys)
