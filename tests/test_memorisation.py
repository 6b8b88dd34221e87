"""What the report makes of plain runs beside their disguised twins."""

import re
from dataclasses import replace

import numpy as np
import pytest
from inspect_ai import task_with

from openrca_inspect import bank
from openrca_inspect.data.disguise.cases import Disguise
from openrca_inspect.results.reading.inputs import read_runs
from openrca_inspect.results.reading.prediction_files import Leniency
from openrca_inspect.results.statistics.intervals import paired, smallest_effect
from openrca_inspect.results.statistics.report import build_report
from openrca_inspect.synth import synthesize
from testbed.support import answer_key, cases_of, right_answer, run, scripted
from tests.results_support import openrca, report_of, without_sandbox


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Logs of a model that recites the plain labels, and of one that solves two cases in three."""
    top = tmp_path_factory.mktemp("memorisation")
    synthesize(data := top / "data", "Bank", cases=16, days=2, size="tiny", realism="clean")
    cases, recited = cases_of(data, "Bank"), answer_key(data, "Bank")
    twins = list(map(Disguise.draw(cases[0].system.description, 1).case, cases))
    solved = {
        case.question.instruction: right_answer(case.question.scoring_points)
        for case in cases + twins
        if case.question.row % 3
    }
    for name, key in (("reciter", recited), ("honest", solved)):
        for disguise in (None, 1):
            task = bank(data_dir=str(data), sandbox="local", disguise=disguise)
            run(
                task_with(task, setup=without_sandbox(str(data))),
                scripted(lambda messages, key=key: key.get(messages[-1].text, "No idea.")),
                log_dir=str(top / name / ("disguised" if disguise else "plain")),
            )
    return top


def runs_in(folder, *names):
    return [read_runs([folder / name], None, Leniency(), [])[0] for name in names]


def with_protocol(one, name, **protocol):
    return replace(one, name=name, setup=replace(one.setup, protocol=one.setup.protocol | protocol))


def checks_of(*runs):
    return build_report(runs, None, [], with_transcripts=False).memorisation


def test_a_reciter_is_called_out_in_every_format(folder):
    report = report_of(folder / "reciter")
    (check,) = report["memorisation"]
    (pair,) = check["twins"]
    assert (check["sign"], pair["plain"], pair["disguised"]) == (True, 1, 0)
    assert (pair["drop"]["cases"], pair["floor"]) == (16, report["runs"][0]["floor"]["strict"])
    assert check["verdict"].startswith("A sign of memorisation: strict accuracy falls from 100.0%")
    assert "disguised" in [mark["code"] for mark in report["runs"][1]["marks"]]
    printed = openrca("report", folder / "reciter", "--html", folder / "page.html").stdout
    assert check["verdict"] in " ".join(printed.split())
    assert check["verdict"] in (folder / "page.html").read_text("utf-8")


def test_an_honest_model_is_cleared_as_far_as_the_cases_allow(folder):
    (check,) = report_of(folder / "honest")["memorisation"]
    (pair,) = check["twins"]
    assert pair["plain"] == pair["disguised"] > 0.5
    assert not check["sign"]
    assert re.match(r"No sign of memorisation; a drop of [45]\d\.\d points", check["verdict"])


def test_a_control_that_beats_guessing_is_a_sign_though_it_sees_through_the_disguise(folder):
    plain, disguised = runs_in(folder, "honest/plain", "honest/disguised")
    (check,) = checks_of(
        *(with_protocol(plain, "a"), with_protocol(disguised, "b")),
        with_protocol(plain, "c", telemetry="none"),
        with_protocol(disguised, "d", telemetry="none"),
    )
    assert [(pair.run, pair.disguised_run) for pair in check.twins] == [("a", "b"), ("c", "d")]
    assert check.verdict.startswith("A sign of memorisation: without telemetry it scores 62.5%")


def test_one_case_shows_nothing(folder):
    plain, disguised = runs_in(folder, "reciter/plain", "reciter/disguised")
    disguised.attempts = dict([disguised.attempts.popitem()])
    (check,) = checks_of(with_protocol(plain, "a"), with_protocol(disguised, "b"))
    assert (check.sign, check.detectable) == (False, None)
    assert re.match(r"No clear sign .* from 100.0% to 0.0% .* too few", check.verdict)


def test_runs_that_differ_in_more_than_the_disguise_are_no_twins(folder):
    plain, disguised = runs_in(folder, "reciter/plain", "reciter/disguised")
    assert not checks_of(with_protocol(plain, "a", toolkit=True), with_protocol(disguised, "b"))
    lacking = replace(disguised, origins={"Bank": replace(plain.origins["Bank"], gaps=("Bank/x",))})
    assert not checks_of(with_protocol(plain, "a"), with_protocol(lacking, "b"))
    assert "No plain twin" in report_of(folder / "reciter/disguised")["notes"][0]


@pytest.mark.parametrize(("count", "accuracy"), [(51, 0.05), (136, 0.3), (298, 0.1)])
def test_the_smallest_effect_shows_about_four_times_in_five(count, accuracy):
    chance = np.random.default_rng(0)
    windows = np.repeat(np.arange(count), 1 + (np.arange(count) % 8 == 0))

    def differences(drop):
        plain, disguised = (chance.random((2, count)) < accuracy).astype(float)
        return np.where(chance.random(count) < drop, 1, plain - disguised)[windows]

    drop = np.median([smallest_effect(differences(0), windows) for _ in range(21)])
    shown = np.mean([paired(differences(drop), windows)[1] < 0.05 for _ in range(500)])
    print(f"{count} windows at {accuracy:.0%}: a drop of {drop:.1%} showed in {shown:.0%} of runs")
    assert 0.72 < shown < 0.9
