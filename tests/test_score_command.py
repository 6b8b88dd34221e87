import itertools
from pathlib import Path

import pytest

from testbed.support import cases_of, right_answer
from tests.results_support import (
    SYSTEMS,
    archive,
    lines_of,
    openrca,
    read_csv,
    refusal,
    report_of,
    write_csv,
)


def right_rows(data_dir, system="Bank", columns=("row_id", "instruction", "prediction")):
    rows = (
        {
            "row_id": question.row,
            "instruction": question.instruction,
            "task_index": question.task_index,
            "prediction": right_answer(question.scoring_points),
        }
        for question in (case.question for case in cases_of(data_dir, system))
    )
    return [{column: row[column] for column in columns} for row in rows]


@pytest.fixture
def bank(generated):
    """The words that score `p.csv` against Bank's questions."""
    return "score", "-p", "p.csv", "-q", generated / "Bank" / "query.csv"


@pytest.mark.reference
def test_the_archived_run(reference):
    queries = [reference / "dataset" / system / "query.csv" for system in SYSTEMS]
    lines = lines_of(openrca("score", "-p", *archive(reference), "-q", *queries, "-r", "a/r.csv"))
    assert lines["Total"] == ["335", "38", "11.34%", "19.02%", "17.31%", "11.34%", "19.02%"]
    counts = {name: lines[name][:2] for name in ("easy", "medium", "hard")}
    assert counts == {"easy": ["149", "25"], "medium": ["143", "13"], "hard": ["43", "0"]}
    assert [lines[system][1] for system in SYSTEMS] == ["20", "12", "3", "3"]

    rows = read_csv("a/r.csv")
    assert " ".join(rows[0]) == "query answer groundtruth passed failed score task_index"
    theirs = [row for path in archive(reference) for row in read_csv(path)]
    assert [row["answer"] for row in rows] == [row["prediction"] for row in theirs]
    assert [float(row["score"]) for row in rows] == [round(float(r["score"]), 2) for r in theirs]


@pytest.mark.reference
def test_a_real_unfinished_run(reference):
    words = ["score", "-p", reference / "predictions/partial-Bank.csv"]
    words += ["-q", reference / "dataset/Bank/query.csv"]
    message = refusal(*words)
    assert "repeats row 0." in message
    assert "lacks rows 42 to 135." in message
    assert "repeats row 0." in refusal(*words, "--allow-missing")
    assert "lacks rows 42 to 135." in refusal(*words, "--keep", "last")
    done = openrca(*words, "--allow-missing", "--keep", "last")
    assert lines_of(done)["Total"][:3] == ["136", "5", "3.68%"]
    assert "lacks 94 of 136 rows" in " ".join(done.stdout.split())


@pytest.mark.reference
@pytest.mark.parametrize("columns", [["instruction"], ["task_index"], []])
def test_real_predictions_never_score_against_another_system(reference, columns):
    for path, own in zip(archive(reference), SYSTEMS, strict=True):
        kept = ["row_id", "prediction", *columns]
        rows = [{column: row[column] for column in kept} for row in read_csv(path)]
        # With no other column, only a file's name tells Market's two deployments apart.
        copy = write_csv("p.csv" if columns or "Market" not in own else path.name, rows[:40])
        for system in SYSTEMS:
            words = ["score", "-p", copy, "-q", reference / "dataset" / system / "query.csv"]
            if system == own:
                openrca(*words, "--allow-missing")
            else:
                assert "its own system" in refusal(*words, "--allow-missing")


@pytest.mark.parametrize(
    "columns",
    [
        ["row_id", "prediction"],
        ["instruction", "prediction"],
        ["prediction", "task_index"],
        ["prediction"],
    ],
)
@pytest.mark.parametrize("blank", [0, 2, 3])
def test_a_blank_prediction_scores_0_and_stays_in_the_total(generated, bank, columns, blank):
    rows = right_rows(generated, columns=columns)
    rows[blank]["prediction"] = ""
    write_csv("p.csv", rows)
    done = openrca(*bank)
    assert lines_of(done)["Total"][:2] == ["4", "3"]
    assert f"blank prediction in row {blank}" in done.stdout


@pytest.mark.parametrize("key", ["row_id", "instruction"])
def test_rows_can_be_in_any_order(generated, bank, key):
    write_csv("p.csv", right_rows(generated, columns=[key, "prediction"])[::-1])
    assert lines_of(openrca(*bank))["Total"][:2] == ["4", "4"]


@pytest.mark.parametrize(("keep", "correct"), [("first", "4"), ("last", "3")])
def test_keep_settles_a_repeated_row(generated, bank, keep, correct):
    rows = right_rows(generated)
    write_csv("p.csv", [*rows, rows[1] | {"prediction": "No idea."}])
    assert "repeats row 1." in refusal(*bank)
    assert lines_of(openrca(*bank, "--keep", keep))["Total"][:2] == ["4", correct]


@pytest.mark.parametrize(
    ("ids", "problem"),
    [
        ([1, 2, 3, 4], "It has row 4, and"),
        ([0, 1, 2, -1], "It has row -1, and"),
        ([0, 1, 2, 2.5], "the row_id '2.5' is not a whole number"),
        ([0, 1, 2, ""], "the row_id '' is not a whole number"),
    ],
)
def test_an_unknown_row_is_always_an_error(generated, bank, ids, problem):
    rows = right_rows(generated, columns=["prediction"])
    write_csv("p.csv", [row | {"row_id": row_id} for row, row_id in zip(rows, ids, strict=True)])
    assert problem in refusal(*bank, "--allow-missing", "--keep", "first", "-r", "r.csv")
    assert not Path("r.csv").exists()


def test_rows_without_ids_must_be_all_there(generated, bank):
    write_csv("p.csv", right_rows(generated, columns=["prediction"])[1:])
    assert "add a row_id column" in refusal(*bank, "--allow-missing")


@pytest.mark.parametrize("columns", [["instruction", "prediction"], ["prediction"]])
def test_another_system_with_as_many_rows_is_an_error(generated, bank, columns):
    write_csv("p.csv", right_rows(generated, "Telecom", columns))
    assert "its own system" in refusal(*bank)


def test_files_must_pair_up(generated, bank):
    write_csv("p.csv", right_rows(generated))
    query = bank[-1]
    assert "2 prediction files and 1 query file" in refusal(*bank, "-p", "p.csv")
    assert "given twice" in refusal("score", "-p", "p.csv", "p.csv", "-q", query, query)
    assert "one of the inputs" in refusal(*bank, "-r", "p.csv")
    assert "Unknown time zone" in refusal(*bank, "--timezone", "Mars")


def test_a_file_as_a_spreadsheet_saves_it(generated, bank):
    rows = [
        {"Row ID": f"{row['row_id']},0", "Prediction": row["prediction"].replace("\n", "\r\n")}
        for row in right_rows(generated)
    ]
    body = Path(write_csv("p.csv", rows, delimiter=";")).read_bytes()
    Path("p.csv").write_bytes("\ufeffMy run;\r\n\r\n".encode() + body + b";\r\n\r\n")
    assert lines_of(openrca(*bank))["Total"][:2] == ["4", "4"]


def test_the_report_keeps_answers_as_text(generated, bank):
    rows = right_rows(generated)
    rows[0]["prediction"] = "=1+1"
    rows[1]["prediction"] = " So:\r" + "x" * 200_000 + rows[1]["prediction"]
    rows[2]["prediction"] = rows[2]["prediction"].replace('"', "'")
    write_csv("p.csv", rows)
    total = lines_of(openrca(*bank, "-r", "r.csv"))["Total"]
    assert (total[2], total[5]) == ("50.00%", "75.00%")
    answers = [row["answer"] for row in read_csv("r.csv")]
    assert answers == ["'=1+1", *(row["prediction"] for row in rows[1:])]


def test_the_report_groups_prediction_files_by_name_and_folder(generated):
    for path in ("a/x_bank.csv", "a/x_market_1.csv", "a/Telecom-y.csv", "b/Bank.csv"):
        system = next(name for name in SYSTEMS if name[:4].lower() in path.lower())
        write_csv(path, right_rows(generated, system, ["prediction"]))
    write_csv("b/quoted.csv", right_rows(generated, "Market/cloudbed-2"))
    runs = report_of("a", "b", "a/x_bank.csv", "--data-dir", generated)["runs"]
    assert {run["name"]: list(run["by_system"]) for run in runs} == {
        "x": ["Bank", "Market/cloudbed-1"],
        "y": ["Telecom"],
        "b": ["Bank"],
        "quoted": ["Market/cloudbed-2"],
    }
    assert {(run["data"], run["overall"]["strict"]["value"]) for run in runs} == {("generated", 1)}


def test_the_report_reads_the_authors_layout(generated):
    for system, model in itertools.product(SYSTEMS, ("gpt-4o", "claude")):
        rows = right_rows(generated, system, ["row_id", "prediction"])
        write_csv(f"test/result/{system}/agent-{model}.csv", rows)
    write_csv("test/result/report.csv", [{"query": "A prediction?", "score": 1}])
    Path("test/result/Bank/._agent-claude.csv").write_bytes(b"\0\5")
    made = report_of("test", "--data-dir", generated)
    solved = {run["name"]: run["overall"]["correct"] for run in made["runs"]}
    assert solved == {"agent-claude": 16, "agent-gpt-4o": 16}
    assert made["notes"] == ["Left out, as having no prediction column: test/result/report.csv."]
    named = report_of(*Path("test").rglob("agent-*.csv"), "--data-dir", generated)
    assert [run["overall"] for run in named["runs"]] == [run["overall"] for run in made["runs"]]


@pytest.mark.parametrize("folder", ["Market/cloudbed-2", "market-2/gpt", "out_cloudbed_2"])
def test_a_folder_names_the_system(generated, folder):
    path = write_csv(f"{folder}/predictions.csv", [{"prediction": "No idea."}] * 4)
    (run,) = report_of(path, "--data-dir", generated)["runs"]
    assert list(run["by_system"]) == ["Market/cloudbed-2"]


def test_the_report_asks_for_the_system_only_if_nothing_tells_it(generated):
    write_csv("predictions.csv", right_rows(generated, "Telecom", ["prediction"]))
    made = report_of("predictions.csv", "--data-dir", generated)
    assert made["runs"][0]["by_system"]["Telecom"]["correct"] == 4
    assert made["notes"] == ["predictions.csv is read as Telecom, which its rows fit."]
    write_csv("predictions.csv", [{"prediction": "No idea."}] * 4)
    assert "Nothing says which" in refusal("report", "predictions.csv", "--data-dir", generated)


@pytest.mark.reference
@pytest.mark.parametrize("kept", [40, 70, 200])
def test_real_predictions_tell_their_own_system(reference, kept, monkeypatch):
    """70 rows of one of Market's deployments are as many as the other has in all."""
    monkeypatch.setattr("openrca_inspect.results.statistics.floor.RANDOM_SEEDS", 1)
    for number, path in enumerate(archive(reference)):
        rows = [{key: row[key] for key in ("row_id", "prediction")} for row in read_csv(path)]
        write_csv(f"runs/{number}.csv", rows[:kept])
    runs = report_of("runs", "--data-dir", reference / "dataset", "--allow-missing")["runs"]
    assert {run["name"]: list(run["by_system"]) for run in runs} == {
        str(number): [system] for number, system in enumerate(SYSTEMS)
    }


def test_scores_on_generated_questions_say_so(generated, bank):
    write_csv("p.csv", right_rows(generated))
    assert "not OpenRCA results" in openrca(*bank).output
