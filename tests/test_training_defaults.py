"""Which cases a trainer gets, what an answer earns, and what it is told of both."""

import shutil
from datetime import timedelta
from statistics import fmean

import pytest
from inspect_ai import task_with

from openrca_inspect import OpenRCAError, bank, guess
from openrca_inspect.scoring.answers import write_answer
from openrca_inspect.training import Environment, openrca_reward
from testbed.support import ROOT, cases_of, right_answer, run, scripted

SYSTEMS = ROOT / "openrca_inspect" / "systems"


def splits_of(environment):
    rows = map(environment.metadata, environment.case_ids)
    return {(row["system"], row["split"]) for row in rows}


def describe_as_bank(folder, deployments):
    head, tables = (SYSTEMS / "bank.toml").read_text("utf-8").split("[[deployments]]")
    tables = tables[tables.index("\n[") :]
    (folder / "system.toml").write_text(head + deployments + tables, encoding="utf-8")


def test_training_gets_the_train_split_of_every_system_and_is_told_so(generated, caplog):
    systems = {case.system.name for case in cases_of(generated)}
    assert splits_of(Environment(data_dir=generated)) == {(name, "train") for name in systems}
    assert "Serving 8 cases of the train split" in caplog.text
    held_out = Environment(data_dir=generated, split="test")
    assert splits_of(held_out) == {(name, "test") for name in systems}
    assert len(Environment(data_dir=generated, split="all").case_ids) == 16
    assert "Serving 16 cases, 8 of them from the test split" in caplog.text
    with pytest.raises(OpenRCAError, match="split, which is 'train'"):
        Environment(data_dir=generated, split=None).question(held_out.case_ids[0])


@pytest.mark.reference
def test_the_benchmarks_test_cases_are_held_out(reference):
    environment = Environment(data_dir=reference / "dataset", telemetry="none")
    assert len(environment.case_ids) == 219
    assert {split for _, split in splits_of(environment)} == {"train"}


def test_ones_own_incidents_are_all_served_until_they_name_test_days(generated, tmp_path, caplog):
    own = shutil.copytree(generated / "Bank", tmp_path / "own")

    def served(deployment):
        describe_as_bank(own, deployment)
        environment = Environment(data_dir=own)
        return [environment.metadata(case_id)["day"] for case_id in environment.case_ids]

    assert served("") == ["2021_03_04"] * 2 + ["2021_03_05"] * 2
    assert "None is held out, as system.toml names no test_days" in caplog.text
    deployment = '[[deployments]]\nfolder = "Bank"\ntest_days = ["2021_03_04"]\n'
    assert served(deployment) == ["2021_03_05"] * 2


def test_a_deployment_that_names_no_test_day_is_trained_on_whole(generated, tmp_path):
    own = tmp_path / "own"
    for folder in ("east", "west"):
        shutil.copytree(generated / "Bank", own / folder)
    east = '[[deployments]]\nfolder = "east"\ntest_days = ["2021_03_04"]\n'
    describe_as_bank(own, f'{east}[[deployments]]\nfolder = "west"\n')
    trained_on = Environment(data_dir=own).case_ids
    assert trained_on == ["east-002", "east-003", *(f"west-00{row}" for row in range(4))]
    assert Environment(data_dir=own, split="test").case_ids == ["east-000", "east-001"]


@pytest.mark.usefixtures("instant_kernel")
def test_the_strict_reward_gives_nothing_for_a_part(generated):
    case = next(case for case in cases_of(generated, "Bank") if case.question.difficulty != "easy")
    first = case.question.criteria[0]
    part = write_answer([{first.element: first.label}] * case.question.failures)
    answers = (part, right_answer(case.question.scoring_points), None)

    def rewards(**arguments):
        environment = Environment(data_dir=generated, systems="Bank", split="all", **arguments)
        return [environment.reward(case.id, answer) for answer in answers]

    partial, *others = rewards()
    assert 0 < partial < 1
    assert others == [1, 0]
    assert rewards(reward="strict") == [0, 1, 0]
    with pytest.raises(OpenRCAError, match="official"):
        rewards(reward="tolerant")

    task = bank(data_dir=str(generated), sandbox="local")
    task = task_with(task, scorer=[openrca_reward(), openrca_reward("strict")])
    (sample,) = run(task, scripted(part), sample_id=case.id).samples
    assert [score.value for score in sample.scores.values()] == [partial, 0]


@pytest.mark.reference
@pytest.mark.usefixtures("instant_kernel")
def test_what_guessing_earns_is_what_the_guesses_are_scored(reference, caplog):
    arguments = {"data_dir": str(reference / "dataset"), "telemetry": "none", "sandbox": "local"}
    arguments |= {"systems": "Bank", "split": "train", "num_examples": 12}
    environment = Environment(**arguments)
    means = environment.blind_rewards
    samples = run(bank(**arguments), solver=guess("prior")).samples
    for reward, name in (("official", "score"), ("strict", "strict")):
        scored = fmean(sample.scores["openrca_score"].value[name] for sample in samples)
        assert means[reward]["prior"] == pytest.approx(scored)
        assert f'reward="{reward}": random {means[reward]["random"]:.2f}, ' in caplog.text
    assert means["official"]["constant"] > means["strict"]["constant"]


@pytest.mark.reference
def test_no_constant_answer_earns_more_than_is_said(reference):
    folder = reference / "dataset"
    environment = Environment(data_dir=folder, systems="Telecom", telemetry="none")
    cases = [case for case in cases_of(folder, "Telecom") if case.id in environment.case_ids]
    description = cases[0].system.description

    def earned(element, value):
        rewards = []
        for case in cases:
            said = value
            if element == "time":
                said = f"{case.window_start + timedelta(minutes=value):%Y-%m-%d %H:%M:%S}"
            answer = write_answer([{element: said}] * case.question.failures)
            rewards.append(environment.reward(case.id, answer))
        return fmean(rewards)

    choices = {
        "time": range(30),
        "component": description.component_names,
        "reason": description.reason_names,
    }
    # Each element earns its points by itself, but for rounding.
    best = sum(max(earned(name, value) for value in values) for name, values in choices.items())
    assert environment.blind_rewards["official"]["constant"] == pytest.approx(best, abs=0.005)
