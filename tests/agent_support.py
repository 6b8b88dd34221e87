"""What the tests of rca_agent and of the analyst's options share."""

import json

from inspect_ai.model import ModelOutput

from openrca_inspect import bank
from testbed.support import cases_of, right_answer, run, scripted


def in_turn(*replies):
    """A mock that gives its replies in order, whatever it is sent. Its `heard` is each input."""
    waiting, heard = list(replies), []

    def reply(messages):
        heard.append(list(messages))
        step = waiting.pop(0)
        return step(messages) if callable(step) else step

    model = scripted(*[reply] * 100)
    model.heard = heard
    return model


def stopped(reason, text=""):
    return ModelOutput.from_content("mock", text, reason)


def step(instruction, completed=False):
    return json.dumps({"analysis": "So far.", "completed": completed, "instruction": instruction})


def cell(code):
    return f"```python\n{code}\n```"


def first_answer(data_dir):
    return right_answer(cases_of(data_dir, "bank")[0].question.scoring_points)


def first_sample(data_dir, solver, model, task=None, **options):
    """Bank's first case, in the local sandbox."""
    arguments = {"data_dir": str(data_dir), "sandbox": "local", "num_examples": 1} | (task or {})
    return run(bank(**arguments), model, solver=solver, **options).samples[0]
