"""The files of one Harbor task. Only tests/ and solution/ hold its label."""

import hashlib
import json
import re
import shlex
from dataclasses import dataclass
from functools import cache
from typing import Any

import tomlkit
import yaml

from openrca_inspect.agents.prompting import (
    answer_format,
    coding_agent_parts,
    fill,
    prompt_parts,
    read_prompt,
)
from openrca_inspect.backends.docker.compose import agent_service
from openrca_inspect.backends.docker.engine import Engine
from openrca_inspect.backends.image import PACKAGE, Image
from openrca_inspect.backends.templates import literal, load_template, shared_values
from openrca_inspect.cases.cases import LABEL_FILES, Case
from openrca_inspect.evaluation.builder import case_sample
from openrca_inspect.evaluation.preparation import Run
from openrca_inspect.scoring.answers import right_answer
from openrca_inspect.training.harbor import container
from openrca_inspect.training.harbor.image import pinned_libraries
from openrca_inspect.training.harbor.verifier import CASE_FILE

Files = dict[str, str]
"""Each file's text, by its path within the task's folder."""

CASE_PATH = f"tests/{CASE_FILE}"
VERSION_PREFIX = "openrca-"
_BUILD_SECONDS = 1800
_CHECK_SECONDS = 300
_GRADER_MODULES = (
    *("training/harbor/verifier", "cases/criteria", "runtime/errors", "runtime/times"),
    *("scoring/answers", "scoring/explain", "scoring/grading", "scoring/loose_json"),
    *("scoring/official", "scoring/pairing", "scoring/readings", "scoring/tolerant"),
    "scoring/verdict",
)
_TEST_SCRIPT = f"""#!/bin/sh
cd /tests && exec python3 -B -m openrca_inspect.training.harbor.verifier \\
    {CASE_FILE} {container.COLLECTED_FILE} /logs/verifier
"""


@dataclass(frozen=True)
class Plan:
    """What the tasks of one folder share."""

    run: Run
    image: Image
    build_context: str
    engine: Engine | None
    reaches_model: bool
    """Whether the agent's container may reach its model. Otherwise it has no network."""
    record: dict[str, Any]
    """The data and the protocol, as a log's metadata has them."""


def task_files(plan: Plan, case: Case) -> Files:
    options = plan.run.options
    settings = options.backend.settings
    sandbox = agent_service(settings, plan.image, plan.engine, plan.run.source, options.scope(case))
    sample = case_sample(case, None).model_dump(include={"id", "input", "target", "metadata"})
    labelled = sample | {"openrca": plan.record}
    solution = shlex.quote(right_answer(case.question.scoring_points))
    return {
        "instruction.md": _instruction(plan, case),
        "task.toml": tomlkit.dumps(_configuration(plan, case, sandbox, task_version(labelled))),
        "environment/docker-compose.yaml": _compose_file(_agent_service(plan, case, sandbox)),
        "solution/solve.sh": f"#!/bin/sh\nprintf '%s\\n' {solution} > {container.ANSWER_FILE}\n",
        "tests/docker-compose.yaml": _compose_file(_services(plan)["verifier"]),
        "tests/test.sh": _TEST_SCRIPT,
        CASE_PATH: json.dumps(labelled, indent=2),
        **_grader(),
    }


def task_version(labelled: dict[str, Any]) -> str:
    """Harbor records it, so a report can find the case of a trial that failed before grading."""
    digest = hashlib.sha256(json.dumps(labelled, sort_keys=True).encode()).hexdigest()
    return f"{VERSION_PREFIX}{digest[:16]}"


def _instruction(plan: Plan, case: Case) -> str:
    """Harbor has one text for the system prompt and the question."""
    options = plan.run.options
    absent = plan.run.source.absent_tables(case.system, case.day) if options.scope(case) else []
    parts = prompt_parts(case.system, options.workspace(case), {}, absent)
    parts |= {"libraries": pinned_libraries(plan.image), "answer_file": container.ANSWER_FILE}
    parts = coding_agent_parts(parts, options.telemetry)
    parts["answer_format"] = answer_format("harbor/answer_format", parts)
    question = fill(read_prompt("harbor/question"), parts | {"question": case.question.instruction})
    return f"{fill(options.prompt_template, parts)}\n\n{question}\n"


def _configuration(plan: Plan, case: Case, sandbox: dict[str, Any], version: str) -> dict[str, Any]:
    image = {"docker_image": plan.image.name, "build_timeout_sec": _BUILD_SECONDS}
    # Harbor adds the model's host to this policy. It holds before and after the agent's run too, or
    # a process that the agent left could fetch the labels. Without a policy the compose file
    # decides, which asks nothing of the engine's kernel and needs no image from a registry.
    network = {"network_mode": "no-network"} if plan.reaches_model else {}
    settings = plan.run.options.backend.settings
    limits: dict[str, float] = {"memory_mb": settings.memory_bytes >> 20}
    if "cpus" in sandbox:
        limits["cpus"] = settings.cpus
    check = {"command": shlex.join(container.command("check")), "timeout_sec": _CHECK_SECONDS}
    collect = {"command": shlex.join(container.command("collect")), "timeout_sec": _CHECK_SECONDS}
    return {
        "schema_version": "1.4",
        "artifacts": [{"source": container.COLLECTED_FILE, "destination": "answer.txt"}],
        "task": {
            "name": f"openrca/{_ascii_name(case.id)}",
            "version": version,
            "description": f"Find the root cause of a failure in {case.system.name}.",
        },
        "metadata": case_sample(case, None).metadata,
        "agent": {
            "user": sandbox["user"],
            "timeout_sec": plan.record["protocol"]["time_limit"],
            **network,
        },
        "environment": {
            **image,
            **network,
            **limits,
            "workdir": container.WORKING_FOLDER,
            "healthcheck": check | {"retries": 1},
        },
        "verifier": {"environment_mode": "separate", "environment": image, "collect": [collect]},
    }


def _ascii_name(case_id: str) -> str:
    """Harbor passes over a task whose name has other characters, without a word."""
    return re.sub(r"[^A-Za-z0-9]+", "-", case_id).strip("-")


def _agent_service(plan: Plan, case: Case, sandbox: dict[str, Any]) -> dict[str, Any]:
    """That of an evaluated sample, but for what Harbor's agents need."""
    scope = plan.run.options.scope(case)
    expected: container.Expected = {
        "user": sandbox["user"],
        "data_dir": plan.run.options.backend.settings.data_dir,
        "sizes": plan.run.source.sizes(scope) if scope else {},
        "label_files": list(LABEL_FILES),
        "has_network": plan.reaches_model,
    }
    kept = ("stop_signal", "cap_drop", "security_opt", "pids_limit", "ulimits", "environment")
    service = {key: sandbox[key] for key in kept}
    service |= _services(plan)["agent"]
    service["environment"][container.EXPECTED_VARIABLE] = literal(json.dumps(expected))
    service["volumes"] = [_without_creation(mount) for mount in sandbox["volumes"]]
    if not plan.reaches_model:
        service["network_mode"] = sandbox["network_mode"]
    return service


def _without_creation(mount: dict[str, Any]) -> dict[str, Any]:
    """Docker must not make an empty folder in the place of telemetry that has gone."""
    return mount | {"bind": {"create_host_path": False}} if mount["type"] == "bind" else mount


def _services(plan: Plan) -> dict[str, Any]:
    values = shared_values(plan.run.options.backend.settings) | {
        "BUILD_CONTEXT": plan.build_context,
        "BASE_IMAGE": plan.image.base,
        "SCRIPT": container.SCRIPT,
        "WORKING_FOLDER": container.WORKING_FOLDER,
    }
    return load_template("harbor.yaml", values)


def _compose_file(service: dict[str, Any]) -> str:
    return yaml.safe_dump({"services": {"main": service}}, sort_keys=False, allow_unicode=True)


@cache
def _grader() -> Files:
    """The package's own scoring code. It stays out of the image, which the agent can read."""
    files = {}
    for module in _GRADER_MODULES:
        path = PACKAGE / f"{module}.py"
        within = path.relative_to(PACKAGE.parent)
        files[f"tests/{within.as_posix()}"] = path.read_text(encoding="utf-8")
        for package in within.parents[:-1]:
            files[f"tests/{package.as_posix()}/__init__.py"] = ""
    return files
