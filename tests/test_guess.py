from dataclasses import replace
from datetime import datetime, timedelta

import pytest
from inspect_ai import task_with

from openrca_inspect import OpenRCAError, bank, telecom
from openrca_inspect.agents.guess import guess
from openrca_inspect.agents.guessing import STRATEGIES, Blind, History, make_guess
from openrca_inspect.cases.records import Failure
from openrca_inspect.results.statistics import floor
from openrca_inspect.scoring.answers import write_answer
from openrca_inspect.systems.description import all_systems
from testbed.support import cases_of, run
from tests.results_support import report_of, without_sandbox

SYSTEM = all_systems()[0]
START = datetime(2021, 3, 4, 23, 30, tzinfo=SYSTEM.zone)
ASKED = Blind("bank-000", SYSTEM.description, START, 1)


def failure(component, reason, **shift):
    return Failure("pod", component, reason, START + timedelta(**shift))


def test_prior_never_uses_the_day_of_the_question():
    today = [failure("MG02", "leak", minutes=5), failure("MG02", "leak", hours=-23)] * 9
    others = [failure("IG01", "slow", days=1, minutes=7)] * 2 + [failure("IG02", "full", hours=1)]
    assert make_guess("prior", ASKED, history=History(today + others)) == [
        {"time": "2021-03-04 23:37:00", "component": "IG01", "reason": "slow"}
    ]
    assert make_guess("prior", ASKED, history=History(today)) == make_guess("first", ASKED)


def test_of_labels_that_tie_prior_takes_the_first_seen_on_another_day():
    seen = [failure("a", "x"), failure("b", "x", days=1), failure("a", "x", days=1)]
    guessed = make_guess("prior", replace(ASKED, failures=3), history=History(seen))
    assert [prediction["component"] for prediction in guessed] == ["b", "a", "b"]


def test_random_depends_on_the_seed_and_the_case_and_stays_among_the_candidates():
    guesses = [make_guess("random", ASKED, seed=seed)[0] for seed in range(400)]
    assert make_guess("random", ASKED, seed=7)[0] == guesses[7]
    assert make_guess("random", replace(ASKED, case_id="bank-001"), seed=7)[0] != guesses[7]
    assert {guessed["component"] for guessed in guesses} == set(
        SYSTEM.description.components["pod"]
    )
    assert {guessed["reason"] for guessed in guesses} == {
        r.name for r in SYSTEM.description.reasons
    }
    assert {guessed["time"] for guessed in guesses} == {
        f"2021-03-04 23:{m}:00" for m in range(30, 60)
    }


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_there_is_a_prediction_for_each_failure(strategy):
    history = [failure("IG01", "slow", days=1)]
    assert len(make_guess(strategy, replace(ASKED, failures=3), history=History(history))) == 3


@pytest.mark.parametrize("arguments", [{"strategy": "best"}, {"seed": "x"}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(OpenRCAError):
        guess(**arguments)


@pytest.mark.usefixtures("instant_kernel")
def test_each_epoch_draws_again(generated):
    task = bank(data_dir=str(generated), sandbox="local", telemetry="none", num_examples=1)
    log = run(task, "none", solver=guess(seed=5), epochs=2)
    case = cases_of(generated, "Bank")[0]
    asked = Blind(case.id, SYSTEM.description, case.window_start, case.question.failures)
    for sample, seed in zip(log.samples, (5, 6), strict=True):
        assert write_answer(make_guess("random", asked, seed=seed)) in sample.output.completion


@pytest.mark.reference
def test_the_solver_scores_the_floor_that_the_report_gives(reference, monkeypatch):
    monkeypatch.setattr(floor, "RANDOM_SEEDS", 1)
    data_dir = reference / "dataset"
    for strategy in STRATEGIES:
        task = telecom(data_dir=str(data_dir), sandbox="local", telemetry="none")
        run(task_with(task, setup=without_sandbox(str(data_dir))), "none", solver=guess(strategy))
    runs = report_of("logs")["runs"]
    assert len(runs) == 3
    assert runs[0]["overall"]["strict"]["value"] > 0
    for reported in runs:
        expected = reported["floor"]["by_strategy"][reported["settings"]["solver.strategy"]]
        assert reported["overall"]["strict"]["value"] == pytest.approx(expected)
