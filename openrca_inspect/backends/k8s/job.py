"""The Job that fills a cluster's volume, made from compose/pull.job.yaml."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from openrca_inspect.backends.templates import load_template
from openrca_inspect.data.columnar import readings_of
from openrca_inspect.data.disguise.source import Disguises
from openrca_inspect.data.source import select_days
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.runtime.pull.cache import Scope
from openrca_inspect.systems.description import System, as_list, select_systems
from openrca_inspect.systems.own_system import systems_in


def job_manifest(
    image: str,
    claim: str,
    *,
    systems: Iterable[str] | None,
    days: Iterable[str],
    origin: tuple[str, str],
    copied_from: Path | None,
    toolkit: bool,
    user: str | None = None,
    disguise: int | None = None,
) -> str:
    """The Job as YAML.

    Args:
        image: The sandbox image's full name.
        claim: The volume's claim.
        systems: Which systems, or `None` for all.
        days: Which days, or none for all.
        origin: The data set and revision to pull.
        copied_from: The folder whose telemetry the user has copied to the volume instead.
        toolkit: Whether to build the columnar copy.
        user: The UID or UID:GID that may write to a share, where `fsGroup` cannot grant that.
        disguise: The seed for which to write the disguised telemetry, if any.
    """
    if copied_from and not toolkit and disguise is None:
        raise OpenRCAError(
            "With --data-dir nothing is pulled, so only --toolkit needs a Job, or --disguise."
        )
    chosen = systems_in(copied_from, systems)[1] if copied_from else select_systems(systems)
    plan: dict[str, Any] = {
        "origin": None if copied_from else origin,
        "scopes": _scopes(chosen, as_list(days)),
    }
    if disguise is not None:
        disguises = Disguises.draw(chosen, disguise)
        recipes = {system.name: asdict(disguises.of(system).recipe(system)) for system in chosen}
        plan["disguise"] = {"folder": disguises.on_volume, "recipes": recipes}
        chosen = [disguises.of(system).system(system) for system in chosen]
    plan["readings"] = {system.name: readings_of(system) for system in chosen if toolkit}
    values = {"IMAGE": image, "CLAIM": claim, "PLAN": json.dumps(plan)}
    job = load_template("pull.job.yaml", values)
    if user is not None:
        _run_as(job["spec"]["template"]["spec"]["securityContext"], user)
    return yaml.safe_dump(job, sort_keys=False)


def _run_as(rights: dict[str, Any], user: str) -> None:
    ids = re.fullmatch(r"([1-9][0-9]{0,8})(?::([0-9]{1,9}))?", user)
    if ids is None:
        raise OpenRCAError(f"--user must be UID or UID:GID in digits, and not root, not {user!r}.")
    rights |= {"runAsUser": int(ids[1]), "runAsGroup": int(ids[2] or ids[1])}
    del rights["fsGroup"], rights["fsGroupChangePolicy"]


def _scopes(systems: list[System], days: list[str]) -> list[tuple[str, str | None]]:
    offered = [Scope(system.name, day) for system in systems for day in system.deployment.days]
    scopes = select_days(offered, days) or [Scope(system.name) for system in systems]
    return [(scope.system, scope.day) for scope in scopes]
