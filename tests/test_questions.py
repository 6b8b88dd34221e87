import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from openrca_inspect.cases.cases import Case, read_cases
from openrca_inspect.cases.criteria import TASK_ELEMENTS
from openrca_inspect.cases.questions import query_text, record_text
from openrca_inspect.cases.records import Failure, read_failures
from openrca_inspect.runtime.errors import OpenRCAError
from openrca_inspect.scoring.grading import grade
from openrca_inspect.systems.description import select_systems

(BANK,) = select_systems("Bank")
MIDNIGHT = datetime(2021, 3, 4, tzinfo=BANK.zone)


def failure(minute: float, component: str = "MG01", reason: str = "network latency") -> Failure:
    return Failure("pod", component, reason, MIDNIGHT + timedelta(minutes=minute))


def written(folder: Path, failures: list[Failure], seed: int = 0) -> list[Case]:
    (folder / "Bank").mkdir(exist_ok=True)
    (folder / "Bank/query.csv").write_text(query_text(failures, seed), encoding="utf-8")
    (folder / "Bank/record.csv").write_text(record_text(failures), encoding="utf-8")
    return read_cases(folder, BANK)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.lists(
        st.builds(
            failure,
            st.integers(-120, 120).map(lambda half_minutes: half_minutes / 2),
            st.sampled_from(["MG01", "Redis02", "db, west"]),
            st.sampled_from([reason.name for reason in BANK.description.reasons]),
        ),
        min_size=1,
        max_size=6,
    ),
    st.integers(),
)
def test_the_true_answer_scores_one_and_no_question_shows_a_label(tmp_path_factory, failures, seed):
    folder = tmp_path_factory.mktemp("questions")
    cases = written(folder, failures, seed)
    assert read_failures(folder / "Bank/record.csv", BANK.zone) == failures
    for case, own in zip(cases, failures, strict=True):
        together = [fault for fault in failures if fault.window_start == own.window_start]
        answer = {
            number: {
                "root cause occurrence datetime": f"{fault.time:%Y-%m-%d %H:%M:%S}",
                "root cause component": fault.component,
                "root cause reason": fault.reason,
            }
            for number, fault in enumerate(together, start=1)
        }
        assert grade(json.dumps(answer), case.question.scoring_points).score == 1
        instruction = case.question.instruction
        assert f"{len(together)} failure" in instruction
        assert f"{own.window_start:%Y-%m-%d}" in instruction
        assert f"{own.window_start:%H:%M}" in instruction
        assert own.component not in instruction
        assert own.reason not in instruction


def test_seven_rows_use_each_task_type_and_ask_for_its_elements_only(tmp_path):
    questions = [case.question for case in written(tmp_path, [failure(31 * n) for n in range(7)])]
    assert {question.task_index for question in questions} == set(TASK_ELEMENTS)
    for question in questions:
        words = {"time": "datetime", "component": "component", "reason": "reason"}
        asked = tuple(element for element, word in words.items() if word in question.instruction)
        assert asked == TASK_ELEMENTS[question.task_index]


def test_a_shared_window_is_asked_once_per_failure_with_points_in_record_order(tmp_path):
    cases = written(tmp_path, [failure(25, "IG02"), failure(40), failure(5, "IG01")])
    assert [case.question.failures for case in cases] == [2, 1, 2]
    texts = "".join(query_text([failure(25, "IG02"), failure(5, "IG01")], n) for n in range(9))
    assert "The 1-th predicted root cause component is IG02" in texts
    assert "The 1-th predicted root cause component is IG01" not in texts


def test_the_last_window_of_a_day_ends_at_midnight():
    text = query_text([failure(23 * 60 + 45)])
    assert all(part in text for part in ("2021-03-04", "23:30", "midnight", "UTC+08:00"))


def test_the_seed_decides_the_questions():
    failures = [failure(31 * number) for number in range(7)]
    assert query_text(failures, 1) == query_text(failures, 1) != query_text(failures, 2)


def test_an_overfull_window_is_refused(tmp_path):
    with pytest.raises(OpenRCAError, match="2021-03-04 00:00 holds more than 12 failures"):
        written(tmp_path, [failure(minute) for minute in range(13)])
