"""A data folder's disguised twin, which is written day by day as sandboxes need it."""

import hashlib
import json
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from openrca_inspect.cases.cases import recorded_failures
from openrca_inspect.cases.questions import record_text
from openrca_inspect.data.disguise.cases import Disguise
from openrca_inspect.data.source import Source
from openrca_inspect.data.survey import Survey
from openrca_inspect.runtime.disguise.files import (
    FOLDER,
    RULES_VERSION,
    Recipe,
    Twin,
    cannot_write,
    has_older_twins,
    move_day,
)
from openrca_inspect.runtime.files import write_atomically
from openrca_inspect.runtime.pull.cache import STATE_FOLDER, Scope
from openrca_inspect.systems.description import Description, System, all_systems
from openrca_inspect.systems.folders import RECORD_FILE


@dataclass(frozen=True)
class Disguises:
    """Those of one seed."""

    seed: int
    by_family: dict[str, Disguise]

    @classmethod
    def draw(cls, systems: Sequence[System], seed: int) -> "Disguises":
        # Runs on different systems of the benchmark share one folder.
        families: dict[str, Description] = {
            system.description.name: system.description
            for system in (all_systems() if systems[0] in all_systems() else systems)
        }
        return cls(seed, {name: Disguise.draw(family, seed) for name, family in families.items()})

    def of(self, system: System) -> Disguise:
        return self.by_family[system.description.name]

    def record(self) -> dict[str, dict[str, object]]:
        return {
            family: {"names": dict(disguise.names), "weeks": disguise.weeks}
            for family, disguise in self.by_family.items()
        }

    @property
    def folder_name(self) -> str:
        """A sandbox can read its mounts' paths, so this does not tell the seed."""
        return hashlib.sha256(json.dumps(self.record(), sort_keys=True).encode()).hexdigest()[:16]

    @property
    def on_volume(self) -> str:
        """A pod cannot see the stamps, so the folder itself says which rules wrote its files."""
        return f"{STATE_FOLDER}/disguised/v{RULES_VERSION}/{self.folder_name}"


@dataclass(frozen=True)
class DisguisedSource(Source):
    """It speaks of the new names and days. Files that no table describes are left out."""

    original: Source
    disguises: Disguises
    recipes: Mapping[str, Recipe]

    @property
    def plain(self) -> Source:
        return self.original

    @property
    def on_volume(self) -> str:
        return f"{self.disguises.on_volume}/"

    @property
    def job_flags(self) -> str:
        return f" --disguise {self.disguises.seed}"

    def plain_scope(self, scope: Scope) -> Scope:
        return _moved(scope, -self.recipes[scope.system].weeks)

    def disguised_scope(self, plain: Scope) -> Scope:
        return _moved(plain, self.recipes[plain.system].weeks)

    def derived_folder(self, name: str) -> Path:
        return self.root / STATE_FOLDER / name

    def paths(self, scope: Scope) -> Collection[str]:
        return [twin.path for twin in self.twins(scope)]

    def sizes(self, scope: Scope) -> dict[str, int]:
        """0 for a file that is yet to be written."""
        return {twin.path: twin.size() or 0 for twin in self.twins(scope)}

    def expected_sizes(self, scope: Scope) -> dict[str, int]:
        recipe = self.recipes[scope.system]
        sizes = {}
        for path, size in self.plain.sizes(self.plain_scope(scope)).items():
            if twin := recipe.twin(self.plain.locate(path), self.root, path):
                sizes[twin.path] = size
        return sizes

    def twins(self, scope: Scope) -> list[Twin]:
        recipe, paths = self.recipes[scope.system], self.plain.paths(self.plain_scope(scope))
        twins = (recipe.twin(self.plain.locate(path), self.root, path) for path in paths)
        return list(filter(None, twins))


def _moved(scope: Scope, weeks: int) -> Scope:
    return Scope(scope.system, scope.day and move_day(scope.day, weeks))


def disguised_source(original: Source, systems: Sequence[System], seed: int) -> DisguisedSource:
    """Nothing is written yet but each system's record, from which a guess learns the priors."""
    disguises = Disguises.draw(systems, seed)
    top = original.derived_folder(FOLDER)
    if not os.access(top, os.W_OK) and has_older_twins(top / disguises.folder_name):
        # Those of a read-only cache cannot be corrected where they are.
        top = original.outside_folder(FOLDER)
    root = top / disguises.folder_name
    try:
        # The twin of a private data folder must not be open to the machine's other users.
        top.mkdir(0o755 if top.is_relative_to(original.root) else 0o700, True, exist_ok=True)
        for system in systems:
            failures = map(disguises.of(system).failure, recorded_failures(original.root, system))
            _keep(root / system.name / RECORD_FILE, record_text(failures))
    except OSError as error:
        raise cannot_write(top, error.strerror) from None
    surveys = {system.name: Survey(root / system.name, {}, False) for system in systems}
    recipes = {system.name: disguises.of(system).recipe(system) for system in systems}
    return DisguisedSource(root, None, surveys, original, disguises, recipes)


def _keep(path: Path, text: str) -> None:
    """A cache that is read-only now can still serve a disguise that was written before."""
    if not (path.is_file() and path.read_text(encoding="utf-8") == text):
        write_atomically(path, text)
