"""Reading from a log's header what was run, and on which data."""

import hashlib
import json
from datetime import datetime
from pathlib import Path
from typing import Any

from inspect_ai.log import EvalLog, EvalPlanStep
from inspect_ai.model import GenerateConfig, ModelConfig

from openrca_inspect.agents.compaction import DEFAULT_SHARE, read_threshold
from openrca_inspect.cases.cases import Case, Question
from openrca_inspect.data.disguise.cases import Disguise
from openrca_inspect.data.source import DATASET, REVISION
from openrca_inspect.results.reading.log_files import provenance, records_generated_data
from openrca_inspect.results.reading.log_labels import read_labels
from openrca_inspect.results.reading.redaction import Redactor
from openrca_inspect.results.reading.runs import Data, Origin, Setup
from openrca_inspect.switches import parse_switch
from openrca_inspect.systems.description import Description, System, all_systems

_SET_UP = "prepare_case"
_LIMITS = {
    *("message_limit", "token_limit", "token_limit_type", "turn_limit"),
    *("time_limit", "working_limit", "cost_limit"),
}
# These change how a request travels and not what it asks. Headers can also hold secrets.
_TRANSPORT = {
    *("max_retries", "timeout", "attempt_timeout", "stream_idle_timeout", "max_connections"),
    *("adaptive_connections", "batch", "cache", "cache_prompt", "extra_headers"),
}
_CHOICES = {"strategy", "sampling", "reasoning"}


def read_setup(header: EvalLog) -> Setup:
    spec, redactor = header.eval, Redactor(header)
    steps = [step for step in header.plan.steps if not step.solver.endswith(_SET_UP)]
    generation = _generation(spec.model_generate_config.merge(header.plan.config))
    settings = {
        **prefixed("solver", redactor.setting(_solver_arguments(header, steps))),
        **prefixed("model", redactor.setting(spec.model_args | generation)),
    }
    for role, given in (spec.model_roles or {}).items():
        models = given if isinstance(given, list) else [given]
        settings[f"role.{role}"] = " ".join(_describe(model, redactor) for model in models)
    protocol = {
        **provenance(header).get("protocol", {}),
        **spec.config.model_dump(include=_LIMITS, exclude_none=True),
        "task_version": spec.task_version,
        # The model can use the base's packages.
        "base_image": provenance(header).get("base_image"),
    }
    if unenforced := provenance(header).get("unenforced_limits"):
        protocol["unenforced_limits"] = unenforced
    # eval-retry keeps the first try's metadata and finished samples. Version 1 recorded no version.
    if (first := provenance(header).get("task_version", 1)) != spec.task_version:
        protocol["first_task_version"] = first
    solver = spec.solver or "+".join(step.solver for step in steps)
    return Setup(
        kind_of_data(provenance(header)),
        redactor.model(spec.model),
        redactor.setting(solver),
        settings,
        redactor.setting(protocol),
        read_labels(header, redactor),
    )


def kind_of_data(recorded: dict[str, Any]) -> Data:
    if records_generated_data(recorded):
        return "generated"
    return "custom" if recorded.get("description") else "openrca"


def _solver_arguments(header: EvalLog, steps: list[EvalPlanStep]) -> dict[str, Any]:
    """With their defaults, which the plan holds, so that typing one out changes nothing."""
    arguments: dict[str, Any] = {}
    for number, step in enumerate(steps, start=1):
        for name, value in step.params.items():
            arguments[f"{number}.{name}" if name in arguments else name] = value
    # A solver that returns a chain has arguments that none of its steps records.
    arguments |= header.eval.solver_args or {}
    if all(step.solver.startswith("openrca_inspect/") for step in steps):
        return {name: _as_read(name, value) for name, value in arguments.items()}
    return arguments


def _as_read(name: str, value: Any) -> Any:
    """Our solvers take several spellings of one value."""
    text = str(value).strip().casefold()
    if name == "submit":
        return parse_switch(name, value)
    if name == "compaction":
        threshold = read_threshold(value)
        return True if threshold == DEFAULT_SHARE else threshold or False
    if name in _CHOICES:
        return text
    return int(text) if isinstance(value, str) and text.isdecimal() else value


class LoggedSystems:
    """The systems that a log's cases can belong to, as its model saw them."""

    def __init__(self, log_provenance: dict[str, Any]) -> None:
        systems = all_systems()
        if recorded := log_provenance.get("description"):
            own = Description.model_validate(recorded)
            systems = tuple(System(own, deployment) for deployment in own.deployments)
        self._plain = {system.name: system for system in systems}
        families = {system.description.name: system.description for system in systems}
        self._disguises = {
            family: Disguise(families[family], record["names"], record["weeks"])
            for family, record in log_provenance.get("disguises", {}).items()
        }

    def case(self, system_name: str, question: Question, start: datetime) -> Case:
        system = self._plain[system_name]
        # Only the zone knows whether the clock shows this half hour for the second time.
        start = start.astimezone(system.zone)
        if disguise := self._disguises.get(system.description.name):
            return disguise.with_original(Case(disguise.system(system), question, start))
        return Case(system, question, start)


def read_origin(recorded: dict[str, Any], system: str) -> Origin:
    data = recorded.get("data", {})
    folder = str(data.get("data_dir", ""))
    # The same questions can be generated with other telemetry. In older logs only the folder tells.
    is_generated = records_generated_data(recorded)
    made_from = data.get("generated_sha256", {}).get(system, folder) if is_generated else None
    is_pinned = (data.get("dataset", DATASET), data.get("commit", REVISION)) == (DATASET, REVISION)
    traits = [recorded.get("description"), made_from, None if is_pinned else data.get("commit")]
    digest = hashlib.sha256(json.dumps(traits, sort_keys=True).encode()).hexdigest()
    return Origin(
        folder=Path(folder),
        questions_sha256=data.get("questions_sha256", {}).get(system),
        gaps=tuple(gap for gap in data.get("gaps", ()) if gap.startswith(f"{system}/")),
        version=digest if any(traits) else None,
    )


def _generation(config: GenerateConfig) -> dict[str, Any]:
    return config.model_dump(mode="json", exclude=_TRANSPORT, exclude_none=True)


def _describe(role: ModelConfig, redactor: Redactor) -> str:
    settings = redactor.setting(role.args | _generation(role.config))
    return redactor.model(role.model) + (json.dumps(settings, sort_keys=True) if settings else "")


def prefixed(prefix: str, values: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}.{name}": value for name, value in values.items() if value is not None}
