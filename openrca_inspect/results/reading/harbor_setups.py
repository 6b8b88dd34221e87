"""Reading from a Harbor trial's lock what was run."""

from typing import Any

from openrca_inspect.results.reading.harbor_jobs import Json
from openrca_inspect.results.reading.log_labels import shown_address
from openrca_inspect.results.reading.log_setups import kind_of_data, prefixed
from openrca_inspect.results.reading.redaction import SettingsRedactor
from openrca_inspect.results.reading.run_names import NO_MODEL
from openrca_inspect.results.reading.runs import Setup


def read_harbor_setup(lock: Json, recorded: Json, agent_version: str | None) -> Setup:
    """`recorded` is what the task holds of its data and protocol."""
    agent = lock["agent"]
    redactor = SettingsRedactor(lock)
    options = dict(agent["kwargs"])
    address = options.pop("api_base", None) or agent.get("base_url")
    extras = {
        "version": agent_version,
        "env": agent.get("env"),
        "mcp_servers": agent.get("mcp_servers"),
        "skills": _digests(lock.get("skills")),
        "load_trajectory": agent.get("load_trajectory"),
        "user_agent": lock.get("user_agent"),
    }
    return Setup(
        kind_of_data(recorded),
        redactor.model(agent["model_name"]) if agent.get("model_name") else NO_MODEL,
        f"harbor/{redactor.setting(agent.get('import_path') or agent['name'])}",
        prefixed("solver", redactor.setting(_given(extras) | options)),
        redactor.setting(_protocol(lock, recorded)),
        {"base_url": shown_address(address, redactor)} if address else {},
    )


def _protocol(lock: Json, recorded: Json) -> dict[str, Any]:
    """The task's, with what the flags of `harbor run` have changed."""
    environment = lock["environment"]
    hosts = [*lock["agent"]["extra_allowed_hosts"], *environment["extra_allowed_hosts"]]
    policies = {name: environment.get(f"{name}_enforcement_policy") for name in ("cpu", "memory")}
    changes = {
        "time_limit": _time_limit(lock, recorded["protocol"]["time_limit"]),
        "cpus": environment.get("override_cpus"),
        "memory_bytes": (environment.get("override_memory_mb") or 0) * 2**20,
        "unenforced_limits": [name for name, how in policies.items() if how == "ignore"],
        "allowed_hosts": sorted(hosts),
        "mounts": environment.get("mounts"),
        "extra_compose": _digests(lock.get("extra_docker_compose")),
        "extra_instructions": _digests(lock.get("extra_instructions")),
    }
    versions = {"task_version": recorded["task_version"], "base_image": recorded["base_image"]}
    return {**recorded["protocol"], **versions, **_given(changes)}


def _time_limit(lock: Json, of_task: float) -> float:
    agent = lock["agent"]
    seconds = agent.get("override_timeout_sec") or of_task
    seconds = min(seconds, agent.get("max_timeout_sec") or seconds)
    return float(seconds * (lock.get("agent_timeout_multiplier") or lock["timeout_multiplier"]))


def _digests(files: list[Json] | None) -> list[str]:
    return [file["digest"] for file in files or ()]


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}
