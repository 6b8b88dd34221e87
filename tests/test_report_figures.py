"""Figures and verdicts, on answers whose right figures are plain to see."""

from datetime import datetime, timedelta
from pathlib import Path

import pytest

from openrca_inspect.cases.cases import Case, Question
from openrca_inspect.cases.criteria import parse_criteria
from openrca_inspect.results.reading.prediction_runs import judged
from openrca_inspect.results.reading.runs import Origin, Run, Setup, unscored
from openrca_inspect.results.rendering.report_tables import report_tables
from openrca_inspect.results.statistics.report import build_report
from openrca_inspect.scoring.answers import write_answer
from openrca_inspect.systems.description import all_systems

SYSTEM = all_systems()[0]
FIRST, LABEL, OTHER = (reason.name for reason in SYSTEM.description.reasons[:3])
REASON = f"The only predicted root cause reason is {LABEL}\n"


@pytest.fixture(autouse=True)
def _one_random_guess(monkeypatch):
    monkeypatch.setattr("openrca_inspect.results.statistics.floor.RANDOM_SEEDS", 1)


def make_run(name, answers, points=REASON, task_index="task_2"):
    """Each answer is to a case in a window of its own."""
    run = Run(Setup("generated", name), {SYSTEM.name: Origin(Path("absent"))}, [], name=name)
    for row, answer in enumerate(answers):
        start = datetime(2021, 3, 4, tzinfo=SYSTEM.zone) + timedelta(hours=row)
        case = Case(
            SYSTEM, Question(row, task_index, "Why?", points, parse_criteria(points)), start
        )
        run.add(judged(case, write_answer([answer]) if answer else ""))
    return run


def solving(name, solved, cases=40):
    return make_run(name, [{"reason": LABEL if row < solved else OTHER} for row in range(cases)])


def table_of(name, *runs):
    return report_tables(build_report(runs, "absent", []))[name]


def test_a_difference_is_the_first_run_less_the_second():
    runs = solving("weak", 0), solving("strong", 30), solving("close", 24)
    verdicts = {(row[0], row[1]): (row[3], row[5]) for row in table_of("differences", *runs).rows}
    assert verdicts["strong", "weak"] == ("+75.0", "better")
    assert verdicts["strong", "close"] == ("+15.0", "better")
    # Among more pairs, the same small difference could be luck.
    rows = table_of("differences", *runs, solving("twin", 24), solving("third", 24)).rows
    verdicts = {(row[0], row[1]): row[5] for row in rows}
    assert verdicts["strong", "close"] == "better, but not after Holm's correction"
    assert (verdicts["strong", "weak"], verdicts["close", "twin"]) == ("better", "within noise")


def test_a_fuller_run_comes_first_even_if_it_is_worse():
    (row,) = table_of("differences", solving("trial", 20, cases=20), solving("full", 0)).rows
    assert [*row[:4], row[5]] == ["full", "trial", "20", "-100.0", "worse"]


def test_of_many_runs_only_neighbours_are_compared():
    rows = table_of("differences", *(solving(str(count), count, 7) for count in range(7))).rows
    assert [row[0] + row[1] for row in rows] == ["65", "54", "43", "32", "21", "10"]


def test_a_run_is_placed_against_the_floor():
    points = REASON.replace(LABEL, FIRST)
    (row,) = table_of("floor", make_run("wrong", [{"reason": OTHER}] * 20, points)).rows
    assert (row[2], row[4], row[6], row[8]) == ("0.00%", "100.00%", "-100.0", "below the floor")
    assert table_of("floor", solving("right", 40)).rows[0][8] == "above the floor"


def test_guessing_is_compared_on_the_cases_that_were_scored():
    """The first candidate is right only where the run had a sample error."""
    run = solving("run", 2, cases=4)
    others = make_run("run", [None] * 8, REASON.replace(LABEL, FIRST))
    for case in others.cases[4:]:
        run.add(unscored(case, "error", "The provider is down."))
    (board,), (row,) = (table_of(name, run).rows for name in ("leaderboard", "floor"))
    assert (board[1], board[2], board[4], board[9]) == ("4", "50.00%", "25.0 to 75.0", row[3])
    assert (row[1], row[2], row[4]) == ("4", "50.00%", "0.00%")
    assert float(row[6]) == 50 - float(row[3].rstrip("%"))


def test_a_run_that_lacks_scores_is_placed_by_the_least_that_it_could_have():
    lucky = solving("lucky", 2, cases=2)
    for case in solving("other", 0, cases=8).cases[2:]:
        lucky.add(unscored(case, "error", "The provider is down."))
    rows = table_of("leaderboard", lucky, solving("whole", 4, cases=8)).rows
    assert [(row[0], row[2]) for row in rows] == [("whole", "50.00%"), ("lucky", "100.00%")]


def test_a_cell_gives_no_fraction_that_contradicts_its_share():
    run = solving("run", 1, cases=2)
    assert table_of("systems", run).rows[0][1] == "50.0% (1/2)"
    run.add(run.all_attempts[1])
    for name, column in (("systems", 1), ("difficulties", 1), ("elements", 3)):
        assert table_of(name, run).rows[0][column] == "50.0% (2 cases)"


def test_the_causes_of_loss_are_the_three_largest_and_an_attempt_has_one():
    culprit, other = SYSTEM.description.component_names[:2]
    points = f"The only predicted root cause component is {culprit}\n{REASON}"
    answers = [
        *[{"component": other, "reason": OTHER}] * 4,
        *[{"component": culprit.swapcase(), "reason": OTHER}] * 3,
        *[{"component": culprit, "reason": LABEL.swapcase()}] * 2,
        None,
    ]
    run = make_run("run", answers, points, "task_6")
    (row,) = table_of("causes_of_loss", run).rows
    assert row[1].startswith("40.0 wrong component")
    assert row[2:] == ["30.0 wrong reason", "20.0 format"]


def test_every_table_says_which_data_is_generated():
    made, real = solving("made", 3, cases=4), solving("real", 2, cases=4)
    tables = report_tables(build_report([made], "absent", []))
    assert all(table.title.endswith("(generated data)") for table in tables.values())
    real.setup = Setup("custom", "real")
    tables = report_tables(build_report([made, real], "absent", []))
    cells = {cell for table in tables.values() for row in table.rows for cell in row}
    assert ("made [generated]" in cells, "made" in cells, "real" in cells) == (True, False, True)


def test_time_errors_are_answer_less_label():
    label = datetime(2021, 3, 4, 12)
    points = (
        "The only root cause occurrence time is within 1 minutes (i.e., <=1min) of "
        f"{label:%Y-%m-%d %H:%M:%S}\n"
    )
    slips = [-1000, -301, -300, -61, -60, -10, 0, 20, 100, 400, 2000]
    answers = [{"time": str(label + timedelta(seconds=slip))} for slip in slips]
    (row,) = table_of("times", make_run("run", [*answers, None], points, "task_1")).rows
    assert row[1:] == ["11/12", "100 s", "1,000 s", "-10 s", "36.4%", "63.6%"]


def test_the_confusion_of_reasons_holds_none_of_the_model_s_words():
    given = [LABEL, OTHER, OTHER.upper(), "a secret"]
    run = make_run("run", [*({"reason": reason} for reason in given), None])
    (row,) = build_report([run], "absent", []).runs
    counts = {cell.answered: cell.count for cell in row.reason_confusion}
    assert counts == {LABEL: 1, OTHER: 2, "(not a candidate)": 1, "(none)": 1}


def test_the_confusion_of_reasons_counts_the_official_verdicts_apart():
    run = make_run("run", [{"reason": LABEL}, {"reason": LABEL.upper()}])
    (cell,) = build_report([run], "absent", []).runs[0].reason_confusion
    assert (cell.answered, cell.count, cell.met_officially) == (LABEL, 2, 1)
