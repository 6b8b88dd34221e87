"""Reading the tasks that `openrca harbor` writes, and jobs in the shape that Harbor 0.26 leaves."""

import json
import tomllib
import uuid
from pathlib import Path

import yaml

from openrca_inspect.training.harbor.verifier import verify
from tests.results_support import openrca


def write_tasks(data_dir, *arguments, folder="tasks", flags=()):
    pairs = [f"-T{pair}" for pair in (f"data_dir={data_dir}", *arguments)]
    openrca("harbor", folder, *flags, *pairs)
    return sorted(path.parent for path in Path(folder).glob("*/task.toml"))


def config_of(task):
    return tomllib.loads((task / "task.toml").read_text("utf-8"))


def service_of(task, part="environment"):
    compose = yaml.safe_load((task / part / "docker-compose.yaml").read_text("utf-8"))
    return compose["services"]["main"]


def case_of(task):
    return json.loads((task / "tests" / "case.json").read_bytes())


class Job:
    """tests/live_harbor.py reads a real one."""

    def __init__(self, name="job", model="openai/m", **options):
        self.folder = Path("jobs", name)
        self.agent = {"name": "terminus-2", "model_name": model, "extra_allowed_hosts": []}
        self.agent["kwargs"] = options
        self.settings = {"timeout_multiplier": 1.0, "environment": {"extra_allowed_hosts": []}}
        self.planned = []

    def plan(self, task):
        version = config_of(task)["task"]["version"]
        named = {"name": task.name, "version": version, "path": str(task)}
        self.planned.append({"task": named, "agent": self.agent, **self.settings})
        _save(self.folder / "lock.json", {"harbor": {}, "trials": self.planned})
        _save(self.folder / "config.json", {})
        return self.planned[-1]

    def run(self, task, answer, ending=None, is_valid=True, output_tokens=10):
        """With `None` for an answer, the verifier does not run."""
        trial = self.folder / f"{task.name}__{len(self.planned)}"
        _save(trial / "lock.json", self.plan(task))
        _save(trial / "config.json", {})
        (trial / "verifier").mkdir()
        graded = None
        if answer is not None:
            (trial / "answer.txt").write_text(answer, encoding="utf-8")
            verify(task / "tests/case.json", trial / "answer.txt", trial / "verifier")
            graded = {"rewards": json.loads((trial / "verifier/reward.json").read_bytes())}
        used = {"n_input_tokens": 1000, "n_cache_tokens": 400, "n_output_tokens": output_tokens}
        result = {
            "id": str(uuid.uuid4()),
            "started_at": f"2026-01-01T00:{len(self.planned):02}:00Z",
            "agent_info": {"version": "2.0.0"},
            "agent_result": used | {"metadata": {"n_episodes": 3}},
            "agent_execution": None,
            "verifier_result": graded,
            "exception_info": ending and {"exception_type": ending, "exception_message": "a key"},
            "reward_valid": is_valid and graded is not None,
        }
        _save(trial / "result.json", result)
        return trial


def _save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")
