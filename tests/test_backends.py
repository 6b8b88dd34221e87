"""The interface is enough for a back end, and nothing outside them asks which one it has."""

import ast

from inspect_ai.solver import chain, system_message
from inspect_ai.util import SandboxEnvironmentSpec

from openrca_inspect import bank, coding_agent, guess
from openrca_inspect.backends.image import PACKAGE, sandbox_image
from openrca_inspect.backends.interface import Backend
from openrca_inspect.backends.local import Local
from openrca_inspect.backends.registry import BACKENDS
from testbed.support import results, run, score_of, scripted, sh


def test_a_fourth_back_end_is_one_class_and_one_line(generated, monkeypatch):
    steps = []

    class Elsewhere(Backend):
        stated_data_dir = "/somewhere/else"
        sandboxes = Local.sandboxes

        def provenance(self):
            return {"image": "elsewhere:1", "base_image": None}

        def check_machine(self, source):
            steps.append("check")

        @classmethod
        def begin_run(cls, cleans_up, say):
            steps.append(("begin", cleans_up))

        async def connect(self, *arguments):
            steps.append("connect")
            return await Local(self.settings).connect(*arguments)

    monkeypatch.setitem(BACKENDS, "elsewhere", Elsewhere)
    task = bank(data_dir=str(generated), sandbox="Elsewhere", memory="1g", num_examples=1)
    log = run(task, scripted(sh("ls $DATA_DIR")))
    (sample,) = log.samples
    assert steps == ["check", ("begin", True), "connect"]
    assert "/somewhere/else" in sample.messages[0].text
    assert (results(sample), score_of(sample).value["strict"]) == (["Bank"], 0)
    recorded = log.eval.metadata["openrca"]
    assert (recorded["protocol"]["sandbox"], recorded["image"]) == ("elsewhere", "elsewhere:1")


def test_the_samples_get_the_coding_agents_only_in_an_eval_that_runs_one(generated, monkeypatch):
    class WithPrograms(Local):
        def sandboxes(self, source, scopes):
            return dict.fromkeys(scopes, SandboxEnvironmentSpec("local", "programs"))

        def provenance(self):
            return {"image": "programs:1", "base_image": None}

    monkeypatch.setattr(Local, "with_coding_agents", lambda local, _: WithPrograms(local.settings))
    task = bank(data_dir=str(generated), sandbox="local", num_examples=1)
    seen = []
    for solver in (chain(system_message("Be brief."), coding_agent()), guess()):
        log = run(task, solver=solver, retry_on_error=0)
        seen.append((log.samples[0].sandbox.config, log.eval.metadata["openrca"]["image"]))
    assert seen == [("programs", "programs:1"), (None, None)]


def test_an_image_is_named_for_its_contents_and_holds_no_hints():
    plain, rebased, full = sandbox_image("a"), sandbox_image("b"), sandbox_image("a", toolkit=True)
    assert len({plain.name, rebased.name, full.name}) == 3
    assert plain.code_id == rebased.code_id != full.code_id
    packages = {name.split("/")[1] for name in full.files if name.startswith("openrca_inspect/")}
    assert packages == {"runtime", "__init__.py", "code-id"}
    assert not any("/toolkit/" in name for name in plain.files)


def test_no_caller_compares_a_back_end_s_name():
    paths = [
        path
        for name in ("backends", "evaluation", "agents")
        for path in (PACKAGE / name).rglob("*.py")
    ]
    comparisons = [
        f"{path.name}: {ast.unparse(node)}"
        for path in paths
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Compare)
        and any(getattr(part, "value", None) in list(BACKENDS) for part in node.comparators)
    ]
    assert paths
    assert comparisons == []


def test_the_image_holds_the_coding_agents_only_when_they_are_asked_for(monkeypatch):
    def programs(**options):
        return sandbox_image("a", **options).files["requirements-agents.txt"]

    # The tests have inspect-swe installed.
    assert programs() == ""
    assert "claude-agent-sdk" in programs(coding_agents=True)
    monkeypatch.setenv("OPENRCA_CODING_AGENTS", "true")
    assert "claude-agent-sdk" in programs()
    monkeypatch.setenv("OPENRCA_CODING_AGENTS", "false")
    assert programs(coding_agents=True) == ""
