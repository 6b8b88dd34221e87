import random
import tarfile
import zipfile
from datetime import datetime
from pathlib import Path

import pytest
from inspect_ai.log import read_eval_log, write_eval_log
from pydantic import ValidationError

from openrca_inspect import bank
from openrca_inspect.cases.cases import Case, Question
from openrca_inspect.cases.criteria import Criterion
from openrca_inspect.results.reading.transcripts import Step, TranscriptFacts, facts_of
from openrca_inspect.results.why.call_errors import error_of
from openrca_inspect.results.why.opened_tables import kinds_opened
from openrca_inspect.results.why.relatives import Relatives
from openrca_inspect.results.why.rules import RULES
from openrca_inspect.results.why.transcripts import check_transcript
from openrca_inspect.systems.description import Description, select_systems
from testbed.planted_faults import compare, plant_answer, run_planted
from testbed.support import ROOT, cases_of, right_answer, scripted
from testbed.support import run as run_task
from tests.kernels import in_folder
from tests.results_support import archive, lines_of, openrca, refusal, report_of, write_csv

(BANK,) = select_systems("Bank")


def cell(code, result=""):
    return Step("python", {"code": code}, result, None)


def cases_found(run):
    return {rule: found["case_ids"] for rule, found in run["why"]["findings"].items()}


def assert_found_as_planted(run, faults, solver="analyst"):
    compared = compare(cases_found(run), faults, solver)
    assert {rule: sets for rule, sets in compared.items() if sets[0] != sets[1]} == {}


@pytest.fixture(scope="module")
def planted(generated, tmp_path_factory):
    return run_planted(generated, "analyst", tmp_path_factory.mktemp("planted"), "Bank")


@pytest.mark.parametrize(
    ("system", "answer", "culprit", "relation"),
    [
        ("Bank", "apache01", "mysql02", "victim"),
        ("Bank", "mysql02", "apache01", "other_component"),
        ("Bank", "tomcat01", "tomcat04", "sibling"),
        ("Telecom", "os_017", "docker_005", "parent"),
        ("Telecom", "os_018", "docker_005", "other_component"),
        ("Telecom", "docker_005", "os_017", "child"),
        ("Telecom", "os_021", "db_001", "other_component"),
        ("Telecom", "os_021", "docker_007", "victim"),
        ("Telecom", "os_022", "docker_007", "other_component"),
        ("Telecom", "docker_001", "docker_007", "sibling"),
        ("Telecom", "docker_001", "db_007", "victim"),
        ("Telecom", "docker_005", "db_007", "other_component"),
        ("Market", "frontend2-0", "emailservice-1", "victim"),
        ("Market", "adservice2-0", "adservice-1", "sibling"),
        ("Market", "cartservice-1", "adservice-1", "other_component"),
        ("Market", "adservice", "adservice2-0", "parent"),
    ],
)
def test_how_a_wrong_name_stands_to_the_culprit(system, answer, culprit, relation):
    assert Relatives(select_systems(system)[0].description).relation(answer, culprit) == relation


def test_a_dependency_must_be_a_component():
    described = BANK.description.model_dump() | {"depends_on": {"IG*": ["Tomact01"]}}
    with pytest.raises(ValidationError, match="'Tomact01' in depends_on is no component"):
        Description.model_validate(described)


@pytest.mark.parametrize(
    ("step", "kinds"),
    [
        (cell("pd.read_csv(os.path.join(day, 'log', 'log_service.csv'))"), {"logs"}),
        (cell("load('metric_app'), sql('select * from trace_span')"), {"metrics", "traces"}),
        (cell("[pd.read_csv(f) for f in glob(f'{day}/metric/*.csv')]"), {"metrics"}),
        (cell("pd.read_csv(f'{day}/metric/metric_{part}.csv')"), {"metrics"}),
        (cell("for f in day.rglob('*'): print(f, pd.read_csv(f))", "trace_span.csv"), {"traces"}),
        (Step("bash", {"command": "head -3 trace/trace_span.csv"}, "", None), {"traces"}),
        (cell("os.listdir(day + '/trace')", "['trace_span.csv']"), set()),
        (cell("trace_span = None  # later, log_service.csv"), set()),
        (cell("open('trace_span.csv')", "Line 1: open()\nFileNotFoundError: no"), set()),
        (Step("python", {"code": "load('trace_span')"}, "", "approval"), set()),
    ],
)
def test_which_kinds_a_call_opens(step, kinds):
    assert kinds_opened(step, error_of(step), BANK.description.tables) == kinds


def test_errors_in_a_log_that_holds_only_what_the_kernel_printed(generated):
    cells = {
        "def f(): return {}['a\\nValueError: b']\nf()": "KeyError",
        "pd.read_csv(__import__('io').StringIO(''))": "EmptyDataError",
        "if x:\npass": "IndentationError",
        "print('row\\n' * 9000); 1 / 0": "ZeroDivisionError",
        "print('ValueError: in a log line\\nLine 3: slow\\nTomcat01: 5')": None,
        "try: 1 / 0\nexcept Exception as error: print(repr(error))": None,
    }
    commands = {"cat absent": "Command failed", "grep x /dev/null": None}
    with in_folder(generated) as kernel:
        assert {code: error_of(cell(code, kernel.py(code))) for code in cells} == cells
        steps = {line: Step("bash", {}, kernel.sh(line), None) for line in commands}
        assert {line: error_of(step) for line, step in steps.items()} == commands
        assert error_of(cell("", kernel.py("while True: pass", timeout=0.1))) == "Timeout"
        assert error_of(cell("", kernel.py("os._exit(3)"))) == "Crash"


def test_a_call_s_logged_status_decides_whatever_it_printed(generated):
    imitation = "print('[The cell was interrupted after 3 s.]\\nLine 1: x\\nKeyError: 1')"
    unprinted = "get_ipython().showtraceback = lambda *words, **options: None; 1 / 0"
    calls = {
        ("python", "code", imitation): None,
        ("python", "code", "{}[1]"): "KeyError",
        ("bash", "command", "echo '[Exit code 2]'"): None,
        ("bash", "command", "cat absent"): "Command failed",
        ("absent", "code", "1"): "Bad call",
        ("list_directory", "path", "/etc"): "Refused call",
        ("python", "code", unprinted): "ZeroDivisionError",
        ("python", "code", "os._exit(3)"): "Crash",
    }
    # In one turn, so that the calls overlap where Inspect lets them.
    turn = [(tool, {name: text}) for tool, name, text in calls]
    log = run_task(bank(data_dir=str(generated), sandbox="local", num_examples=1), scripted(turn))
    steps = facts_of(log.samples[0].model_dump()).steps
    found = {(step.tool, *step.arguments.popitem()): error_of(step) for step in steps}
    assert found == calls
    assert report_of(log.location)["runs"][0]["why"]["failed_calls"] == 6


def review(steps, words=("Done.",), telemetry="day", gaps=()):
    question = Question(0, "task_3", "", "", (Criterion(0, "component", "MG02"),))
    case = Case(BANK, question, datetime(2021, 3, 4, tzinfo=BANK.zone))
    return check_transcript(
        case, TranscriptFacts(steps, "", list(words), True), telemetry, gaps
    ).found


@pytest.mark.parametrize(
    ("step", "finding"),
    [
        (cell(f"names = {BANK.description.component_names}", "MG021 3"), "culprit_unseen"),
        (cell("", str(BANK.description.component_names).replace(",", "\n")), "culprit_unseen"),
        (cell(f"df.isin({BANK.description.component_names})", "mg02-cpu 97"), "culprit_ignored"),
        (cell("suspects = ['IG01', 'IG02', 'MG01', 'MG02']"), None),
    ],
)
def test_a_list_of_all_candidates_does_not_bring_the_culprit_up(step, finding):
    found = [rule for rule, holds in review([step]).items() if holds and "culprit" in rule]
    assert found == ([finding] if finding else [])


def test_what_was_not_there_is_not_held_against_a_model():
    assert review([], telemetry="none").keys() == {"failed_call", "repeated_call"}
    found = review([], gaps=["Bank/telemetry/2021_03_04/trace/trace_span.csv"])
    assert found["no_logs"] and "no_traces" not in found
    assert review([cell("1")], words=()) == {}


def test_the_same_code_with_a_new_result_is_no_repeat():
    assert not review([cell("df.head()", "a"), cell("df.head()", "b")])["repeated_call"]
    assert review([cell("df.head()", "a"), cell("# Again\ndf .head()", "a")])["repeated_call"]


def test_faults_planted_in_transcripts_are_found_in_either_format(planted):
    log, faults = planted
    (run,) = report_of(log)["runs"]
    assert_found_as_planted(run, faults)
    assert run["why"]["failed_calls"] == sum("failed_call" in case for case in faults.values()) > 0

    whole = read_eval_log(log)
    write_eval_log(whole, "copy.json")
    assert report_of("copy.json")["runs"][0]["why"] == run["why"]
    assert report_of(log, "--no-transcripts")["runs"][0]["why"]["transcripts"] == 0

    # As an agent that runs its own tools leaves them.
    sample = whole.samples[0].model_dump()
    as_messages = facts_of({**sample, "events": []}).steps
    assert [step[:4] for step in as_messages] == [step[:4] for step in facts_of(sample).steps]


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["rca_agent", "investigator"])
def test_planted_faults_are_found_for_the_other_solvers(generated, solver):
    log, faults = run_planted(generated, solver, "logs", "Bank")
    assert_found_as_planted(report_of(log)["runs"][0], faults, solver)


def test_a_damaged_transcript_costs_only_its_own_findings(planted):
    with zipfile.ZipFile(planted[0]) as old, zipfile.ZipFile("damaged.eval", "w") as new:
        for name in dict.fromkeys(old.namelist()):
            new.writestr(name, b"{" if "bank-001" in name else old.read(name))
    made = report_of("damaged.eval")
    assert (made["runs"][0]["why"]["transcripts"], made["runs"][0]["overall"]["cases"]) == (3, 4)
    assert any(note.startswith("1 transcript of") for note in made["notes"])


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_released_logs_have_findings(release):
    with tarfile.open(ROOT / "tests/released" / release / "stored.tar.xz") as stored:
        stored.extractall(members=[stored.getmember("runs/local.eval")], filter="data")
    why = report_of("runs")["runs"][0]["why"]
    # Its model ran one cell, which read nothing.
    assert why["transcripts"] == why["calls"] == why["findings"]["no_metrics"]["found"] > 0


@pytest.mark.reference
def test_faults_planted_in_answers_are_found_and_tell_two_runs_apart(reference):
    chance, faults, rows = random.Random(0), {}, {}
    for case in cases_of(reference / "dataset"):
        script = plant_answer(case, chance)
        faults[case.id] = script.faults
        answers = {"faulty": script.answer, "right": right_answer(case.question.scoring_points)}
        for name, answer in answers.items():
            path = f"runs/{name}-{case.system.name.replace('/', '-')}.csv"
            rows.setdefault(path, []).append({"prediction": answer})
    for path, written in rows.items():
        write_csv(path, written)
    words = "runs", "--data-dir", reference / "dataset"

    made = report_of(*words, "--against", "faulty", "--html", "page.html")
    right, faulty = made["runs"]
    assert_found_as_planted(faulty, faults)
    assert all(cases_found(faulty).values()) and not any(cases_found(right).values())
    gap = next(gap for gap in made["why_comparisons"] if gap["finding"] == "time_zone")
    assert (gap["run"], gap["other"], gap["within_noise"]) == ("right", "faulty", False)
    assert gap["rate"]["value"] == -faulty["why"]["findings"]["time_zone"]["rate"]["value"]
    assert gap["case_ids"] == cases_found(faulty)["time_zone"]
    assert "Why it failed" in Path("page.html").read_text("utf-8")


@pytest.mark.reference
def test_the_authors_archived_run(reference):
    printed = openrca("report", *archive(reference), "--data-dir", reference / "dataset", "--why")
    assert "54/183" in printed.stdout and "Leaderboard" not in printed.stdout
    assert lines_of(printed)["Victim"] == [f"{RULES['victim'].finds} {RULES['victim'].misses}"]
    assert "market-1-030 market-1-047" in printed.stdout


def test_bad_options_name_the_fix(planted):
    assert "Choose from: mockllm/model" in refusal("report", planted[0], "--against", "other")
    assert "holds no findings" in refusal("report", planted[0], "--why", "--format", "csv")
