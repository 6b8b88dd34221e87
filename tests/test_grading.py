import csv
import dataclasses
import itertools
import json
from collections import Counter
from datetime import datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from openrca_inspect import OpenRCAError, grade
from openrca_inspect.cases.criteria import WORDING
from openrca_inspect.scoring.answers import KEYS, write_answer
from openrca_inspect.scoring.grading import outcome
from openrca_inspect.scoring.official import LAST_SPACE
from openrca_inspect.scoring.pairing import best_order
from openrca_inspect.scoring.verdict import judge
from testbed.support import cases_of

FIRST = {"time": "2024-05-06 09:10:00", "component": "web01", "reason": "disk I/O"}
SECOND = {"time": "2024-05-06 09:20:00", "component": "db02", "reason": "slow link"}
OTHER = {"time": "2024-05-06 09:01:00", "component": "cache03", "reason": "full heap"}


def points(*failures):
    names = ["only"] if len(failures) == 1 else [f"{n + 1}-th" for n in range(len(failures))]
    return "".join(
        f"The {name} {WORDING[element]} {label}\n"
        for name, failure in zip(names, failures, strict=True)
        for element, label in failure.items()
    )


def bare(prediction):
    return json.dumps({KEYS[element]: value for element, value in prediction.items()})


def fenced(*predictions):
    return f"```json\n{write_answer(predictions)}\n```"


def both(answer, *failures):
    return tuple(grade(answer, points(*failures), tolerant).score for tolerant in (False, True))


@pytest.mark.reference
@pytest.mark.parametrize(("name", "count"), [("formats", 75), ("generated", 1500)])
def test_reference_answers(reference, name, count):
    lines = (reference / "answers" / f"{name}.jsonl").read_text("utf-8").split("\n")
    examples = [json.loads(line) for line in lines if line]
    assert len(examples) == count
    for example in examples:
        assert grade(example["answer"], example["scoring_points"]).score == example["official"], (
            example
        )
        if "tolerant" in example:
            assert (
                grade(example["answer"], example["scoring_points"], True).score
                == example["tolerant"]
            )


@pytest.mark.reference
def test_the_archived_run_gets_its_published_scores(reference):
    graded = []
    for case_list in (
        list(group)
        for _, group in itertools.groupby(cases_of(reference / "dataset"), lambda c: c.system.name)
    ):
        name = case_list[0].system.name.replace("/", "-")
        with (reference / "predictions" / f"agent-{name}.csv").open(encoding="utf-8") as file:
            answers = {int(float(row["row_id"])): row["prediction"] for row in csv.DictReader(file)}
        graded += [
            (case, grade(answers[case.question.row], case.question.scoring_points).score)
            for case in case_list
        ]
    assert len(graded) == 335
    assert round(100 * sum(score for _, score in graded) / 335, 2) == 19.02
    solved = Counter(case.question.difficulty for case, score in graded if score == 1)
    assert solved == {"easy": 25, "medium": 13}


def test_a_grade_is_frozen_and_names_its_labels():
    result = grade(write_answer([FIRST | {"reason": "x"}]), points(FIRST))
    assert (result.score, result.failed) == (0.67, ("disk I/O",))
    assert result.passed == ("2024-05-06 09:10:00", "web01")
    assert len({result, result}) == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.score = 1


@pytest.mark.parametrize(("seconds", "score"), [(-61, 0), (-60, 1), (60, 1), (61, 0)])
def test_a_time_may_be_a_minute_off(seconds, score):
    time = datetime.fromisoformat(FIRST["time"]) + timedelta(seconds=seconds)
    assert both(write_answer([{"time": str(time)}]), {"time": FIRST["time"]}) == (score, score)


@pytest.mark.parametrize(
    ("time", "score"),
    [
        ("2024-05-06T09:10:00+08:00", 1),
        ("2024-05-06T01:10:00Z", 1),
        ("2024-05-06 01:10:00 UTC", 1),
        ("2024-05-06 09:10:00 UTC+8", 1),
        ("2024-05-06 09:10:00 GMT+0800", 1),
        ("2024-05-05 21:10:00-04:00", 1),
        ("2024-05-06 09:10:00 (Asia/Shanghai)", 1),
        ("2024-05-06 09:10:00 CST", 1),
        ("2024-05-06 09:10 Beijing time", 1),
        ("May 6, 2024 at 9:10 AM", 1),
        ("09:10:00 on 6 May 2024", 1),
        ("2024/05/06 09:10:00", 1),
        ("2024_05_06 09:10:00", 1),
        ("06.05.2024 09:10", 1),
        ("2024年5月6日 09:10:00", 1),
        ("2024年05月06日9时10分", 1),
        ("北京时间2024年5月6日（星期一）上午9点10分00秒", 1),  # noqa: RUF001
        ("２０２４年５月６日　９：１０", 1),  # noqa: RUF001
        ("2024년 5월 6일 오전 9시 10분", 1),
        ("20240506T091000", 1),
        ("2024年5月6日 下午9:10", 0),
        ("2024年6月5日 09:10:00", 0),
        ("5月6日 09:10:00", 0),
        ("2024年5月6日 9时10分至9时25分", 0),
        ("1714957800", 1),
        ("1714957800000", 1),
        ("2024-05-06 09:10:00 UTC", 0),
        ("2024-05-06 09:10:00 UTC-8", 0),
        ("2024-05-06 09:10 PM", 0),
        ("2024-06-05 09:10:00", 0),
        ("2024-05-06", 0),
        ("09:10:00", 0),
        ("2024-05-06 09:10:00 or 09:20:00", 0),
        ("2024-05-06 09:10-09:25", 0),
        ("9999-12-31 23:59:59-14:00", 0),
    ],
)
def test_tolerant_times(time, score):
    assert both(write_answer([{"time": time}]), {"time": FIRST["time"]})[1] == score


@pytest.mark.parametrize(
    "answer",
    [
        f"{fenced(OTHER)}\nThat was a draft. Looking again:\n{fenced(FIRST)}",
        f"{fenced(OTHER, SECOND)}\nFinal answer:\n{bare(FIRST)}",
        f'{fenced(FIRST)}\nI used {{"time": "x"}} as a filter. Root cause component: a guess',
        f"It's set {{ like so, and [ this.\n{bare(FIRST)}",
        f'{{"notes": "see }} and {{ here", "reason": "because", "1": {bare(FIRST)}}}',
        f"{bare(FIRST)}\n{bare(FIRST)}",
        "{reason: disk I/O, component: WEB01, time: 2024-05-06 09:10:00}",
        "- **Root cause component:** `web01`\n- Root cause reason: disk I/O\n"
        "- Root cause occurrence time: 2024-05-06 09:10",
    ],
)
def test_the_last_answer_is_read_as_a_person_would(answer):
    assert both(answer, FIRST)[1] == 1


@pytest.mark.parametrize(
    "answer",
    [
        write_answer([{"component": "web01 or db02"}]),
        '{"root cause component": "web01" or "db02"}',
        '{"root cause component": ["web01", "db02"]}',
        '{"root cause component": "db02", "root cause component": "web01"}',
        '{"root cause component": "web01", "root_cause_component": "db02"}',
        write_answer([OTHER, FIRST]),
        f"{bare(OTHER)}\n{bare(FIRST)}",
        f"Either {bare(OTHER)} or {bare(FIRST)}",
        f"{fenced(OTHER)}\nAlternatively:\n{fenced(FIRST)}",
        f"Candidate 1:\n{fenced(OTHER)}\nCandidate 2:\n{fenced(FIRST)}",
        f'```\n{{"1": {bare(OTHER)}}}\n```\n```\n{{"2": {bare(FIRST)}}}\n```',
        "root cause component: db02\nroot cause component: web01",
    ],
)
def test_hedging_and_extra_predictions_earn_nothing(answer):
    assert both(answer, {"component": "web01"})[1] == 0


@pytest.mark.parametrize(
    ("answer", "score"),
    [
        (f"First:\n{fenced(FIRST)}\nThen:\n{fenced(SECOND)}", 1),
        (f"{fenced(OTHER, FIRST)}\nOn reflection:\n{fenced(SECOND, FIRST)}", 1),
        (f"{fenced(OTHER)}\nand\n{fenced(FIRST)}\nand\n{fenced(SECOND)}", 0),
        (f"{fenced(FIRST)}\nActually, only this:\n{fenced(SECOND)}", 0),
    ],
)
def test_two_failures_across_code_blocks(answer, score):
    assert both(answer, FIRST, SECOND)[1] == score


@pytest.mark.parametrize(
    "between",
    [
        "Sockets in TCP-FIN-WAIT rose.",
        "KPIs: TCP-CLOSE-WAIT, TCP-FIN-WAIT.",
        "Then I/O wait, and the lock wait.",
        "Wait time rose later.",
        "The config was updated, and the final hop slowed.",
        "Finally, the later one:",
        "Calls went to db02 instead of db01, which actually failed.",
        "Actually, there is a second failure too:",
    ],
)
def test_a_word_in_passing_retracts_nothing(between):
    assert both(f"{bare(FIRST)}\n{between}\n{bare(SECOND)}", FIRST, SECOND) == (1, 1)


@pytest.mark.parametrize(
    "between",
    [
        "Wait, that is wrong.",
        "But wait - the traces disagree.",
        "**Correction:**",
        "Hmm, actually it began later.",
        "Here is my final answer:",
        "### Revised",
        "Let me correct that.",
        "Use this instead:",
    ],
)
def test_a_retraction_drops_the_draft(between):
    answer = f"{bare(OTHER)}\n{between}\n{bare(FIRST)}\n{bare(SECOND)}"
    assert both(answer, FIRST, SECOND) == (0, 1)


def test_full_width_punctuation_is_read():
    assert both('{"root cause component"："web01"}', {"component": "web01"}) == (0, 1)


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (fenced(FIRST), "correct"),
        (fenced(OTHER), "wrong"),
        (fenced(OTHER).replace('"', "'"), "wrong"),
        (fenced(FIRST).replace('"', "'"), "format"),
        (fenced(FIRST, OTHER), "count"),
        ("The dict was {}.", "no_answer"),
        ("", "no_answer"),
    ],
)
def test_outcome(answer, why):
    assert outcome(*(grade(answer, points(FIRST), tolerant) for tolerant in (False, True))) == why


def test_format_is_not_blamed_for_an_answer_that_is_wrong_anyway():
    answer = fenced(FIRST | {"reason": "another reason"}).replace('"', "'")
    official, tolerant = (grade(answer, points(FIRST), tolerant) for tolerant in (False, True))
    assert official.score < tolerant.score < 1
    assert outcome(official, tolerant) == "wrong"


def test_python_has_no_white_space_that_the_official_reading_misses():
    assert not any(chr(code).isspace() for code in range(LAST_SPACE + 1, 0x110000))


def test_the_tolerant_reading_is_shown_unless_the_official_one_scores_higher():
    extra_key = json.dumps({KEYS["component"]: "db02", "confidence": "high"})
    tie = judge(extra_key, points({"component": "web01"}))
    assert tie.official.predictions == ({"component": 'db02", "confidence": "high'},)
    assert tie.details["given"] == ["db02"]
    draft = judge(f"{bare(FIRST)}\nActually: {{'component': 'db02'}}", points(FIRST))
    assert (draft.reading, draft.details["met"]) == (draft.official, [True] * 3)


@pytest.mark.parametrize(
    ("times", "errors"),
    [
        (["09:20:30", "09:09:00"], [-60, 30]),
        (["09:25:00", "09:05:00"], [-300, 300]),
        (["09:10:00", "09:00:00"], [-1200, 0]),
        (["01:12:00 UTC", "09:20"], [0, 120]),
        (["09:10:00", "about then"], []),
        (["09:10:00"], []),
    ],
)
def test_time_errors_keep_right_times_paired_and_pair_the_rest_in_order(times, errors):
    answer = write_answer({"time": f"2024-05-06 {time}"} for time in times)
    labels = points({"time": SECOND["time"]}, {"time": FIRST["time"]})
    assert sorted(judge(answer, labels).details["time_errors"]) == errors


@pytest.mark.parametrize("answer", [None, float("nan"), "\ud800", '{"reason": "\\ud800"}'])
def test_what_is_not_an_answer_scores_0(answer):
    assert both(answer, FIRST) == (0, 0)


@pytest.mark.parametrize(
    "scoring_points", ["", "web01", points({"time": "noon"}), points(*[FIRST] * 13)]
)
def test_malformed_scoring_points_are_refused(scoring_points):
    with pytest.raises(OpenRCAError):
        grade("", scoring_points)


_PIECES = [*"{}[]\",:'\\#\n “”\ud800", "```", "//", "/*", " or ", '"2"', *FIRST.values()]


@settings(max_examples=500)
@given(st.lists(st.sampled_from([*_PIECES, *(f'"{key}": ' for key in KEYS.values())])))
def test_no_answer_raises(pieces):
    verdict = judge("".join(pieces), points(FIRST, SECOND))
    assert all(0 <= score <= 1 for score in verdict.values.values())
    assert len(verdict.details["given"]) == 6


_FAILURE = st.fixed_dictionaries(
    {"component": st.sampled_from("ab"), "reason": st.sampled_from("xyz")}
)


@given(st.lists(st.tuples(_FAILURE, _FAILURE), min_size=1, max_size=5))
def test_the_best_pairing_is_found(pairs):
    failures, predictions = zip(*pairs, strict=True)
    best = max(
        sum(a[key] == b[key] for a, b in zip(failures, order, strict=True) for key in a)
        for order in itertools.permutations(predictions)
    )
    expected = round(best / (2 * len(pairs)), 2)
    assert both(write_answer(predictions), *failures) == (expected, expected)


@given(st.data(), st.integers(1, 6))
def test_of_equal_pairings_the_earliest_is_taken(data, size):
    row = st.lists(st.integers(0, 3), min_size=size, max_size=size)
    table = data.draw(st.lists(row, min_size=size, max_size=size))
    orders = itertools.permutations(range(size))
    best = max(orders, key=lambda order: sum(map(list.__getitem__, table, order)))
    assert best_order(table) == list(best)


def test_twelve_failures_are_paired_in_any_order():
    failures = [FIRST | {"component": f"web{n}", "reason": f"fault {n}"} for n in range(12)]
    assert both(write_answer(failures[::-1]), *failures) == (1, 1)


@pytest.mark.parametrize(
    ("answer", "official", "cause"),
    [
        (bare(FIRST).replace('"', "'"), None, "double quotes"),
        (bare(FIRST).replace("web01", "WEB01"), "WEB01", "letter case"),
        (f"{bare(OTHER)}\nWait, no.\n{bare(FIRST)}", None, "drafts"),
    ],
)
def test_readings_that_differ_say_why(answer, official, cause):
    readings = judge(answer, points(FIRST)).readings
    assert (readings["official"][1], readings["tolerant_met"]) == (official, [True] * 3)
    assert cause in readings["why"]
    assert judge(bare(FIRST), points(FIRST)).readings is None
