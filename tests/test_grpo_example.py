"""How examples/grpo_step.py ends. Its libraries take gigabytes, so the training is made up."""

import importlib.util
import math
import sys
from unittest.mock import MagicMock

import pytest

from testbed.support import ROOT

LIBRARIES = ("datasets", "transformers", "transformers.utils", "trl", "trl.chat_template_utils")


class Weights:
    def __init__(self, value):
        self.value = value

    def detach(self):
        return self

    def clone(self):
        return Weights(self.value)

    def equal(self, other):
        return self.value == other.value


@pytest.fixture
def take_step(monkeypatch):
    """Runs the example, whose last step has this gradient and moves a weight by this much."""
    for name in LIBRARIES:
        monkeypatch.setitem(sys.modules, name, MagicMock(TrainerCallback=object))
    monkeypatch.setattr(sys, "argv", ["grpo_step.py", "data"])
    spec = importlib.util.spec_from_file_location("grpo_step", ROOT / "examples/grpo_step.py")
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)
    weights = [Weights(0), Weights(0)]
    example.AutoModelForCausalLM.from_pretrained().parameters = lambda: weights
    example.EnvironmentFactory = MagicMock()

    def teach_the_forms(*_):
        weights[0].value += 1

    def run(gradient, change):
        def reinforce(*_):
            weights[1].value += change
            tools = {"tools/call_frequency": 1, "tools/failure_frequency": 0}
            return {"step": 8, "reward": 0, "grad_norm": gradient, **tools}

        example.teach_the_forms = teach_the_forms
        example.reinforce = reinforce
        example.main()

    return run


def test_a_step_that_trains_succeeds(take_step, capsys):
    take_step(gradient=0.5, change=1)
    assert "The step changed 1 of 2 weight tensors." in capsys.readouterr().out


@pytest.mark.parametrize(("gradient", "change"), [(0, 0), (0, 1), (0.5, 0), (math.nan, math.nan)])
def test_a_step_that_trains_nothing_fails(take_step, gradient, change):
    with pytest.raises(SystemExit, match="Nothing was trained"):
        take_step(gradient, change)
