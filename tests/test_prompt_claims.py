"""What the prompts say of the answer's format, held against the official scorer.

Each rule is quoted, so a change to the prompt fails here until its test is changed too.
"""

import json
import re
from datetime import datetime, timedelta

import pytest

from openrca_inspect import grade
from openrca_inspect.agents.prompting import Workspace, prompt_parts, read_prompt
from openrca_inspect.agents.replies import read_final_answer
from openrca_inspect.agents.submission import find_problems
from openrca_inspect.cases.cases import read_cases
from openrca_inspect.cases.criteria import ELEMENTS, TIME_FORMAT, parse_criteria
from openrca_inspect.scoring.answers import KEYS
from openrca_inspect.synth import synthesize
from openrca_inspect.systems.description import select_systems

WORKSPACE = Workspace("/data", "UTC+8", "system", 30, 600, 2**33, toolkit=False, plots=False)
RULES = {
    "count": "Give exactly as many failures as the question states. "
    'Number further ones "2", "3" and so on, earliest first.',
    "keys": "Keep the three keys as they are and in this order, each on its own line. "
    "Add no other keys, and no comments.",
    "strings": "Every value must be a string in double quotes. A `null`, a number or a list makes "
    "the answer unreadable, even under a key that the question does not ask about. "
    'For such a key, write "unknown".',
    "time": "Write the time in UTC+8, with seconds and with no zone or other suffix. "
    "It must be within a minute of when the fault began.",
    "names": "Copy the component and the reason from the candidates, letter for letter. Commit to "
    "one value for everything that the question asks about, even when you are unsure.",
    "once": "Write the JSON once, and use no other curly brackets in that message.",
}
COUNT_WORDS = {"a": 1, "an": 1, "one": 1, "single": 1, "1": 1, "two": 2, "2": 2}


@pytest.fixture(
    scope="module", params=["generated", pytest.param("real", marks=pytest.mark.reference)]
)
def folder(request, reference, tmp_path_factory):
    if request.param == "real":
        return reference / "dataset"
    folder = tmp_path_factory.mktemp("claims") / "data"
    synthesize(folder, systems=["Telecom"], cases=14, days=2, size="tiny", realism="clean")
    return folder


@pytest.fixture(scope="module")
def cases(folder):
    systems = [system for system in select_systems(None) if (folder / system.name).exists()]
    found = [case for system in systems for case in read_cases(folder, system)]
    assert len({case.question.task_index for case in found}) == 7
    return found


def parts_of(system):
    return prompt_parts(system, WORKSPACE, libraries={}, absent_tables=[])


def asked_in(case):
    return {criterion.element for criterion in parse_criteria(case.question.scoring_points)}


def findings_of(case):
    """For each failure, the prompt's own template, filled in as the prompt says."""
    shown = re.search(r"```json(.*?)```", parts_of(case.system)["answer_format"], re.DOTALL)[1]
    keys = json.loads(shown)["1"]
    findings = [dict.fromkeys(keys, "unknown") for _ in range(case.question.failures)]
    for criterion in parse_criteria(case.question.scoring_points):
        findings[criterion.failure][KEYS[criterion.element]] = criterion.label
    return findings


def message(findings):
    numbered = {str(number): finding for number, finding in enumerate(findings, start=1)}
    return f"Here is what I found.\n\n```json\n{json.dumps(numbered, indent=2)}\n```"


def score(case, answer):
    return grade(answer, case.question.scoring_points).score


def score_with(case, element, change):
    """The score when that element of the first failure is changed."""
    findings = findings_of(case)
    findings[0][KEYS[element]] = change(findings[0][KEYS[element]])
    return score(case, message(findings))


def objections(case, answer):
    description, failures = case.system.description, case.question.failures
    return find_problems(answer, description, failures, sorted(asked_in(case)))


def test_every_rule_is_tested_here():
    text = parts_of(select_systems("Bank")[0])["answer_format"]
    assert re.findall("(?m)^- (.*)", text) == list(RULES.values())


def test_a_right_answer_that_follows_the_rules_scores_1_for_every_agent(cases):
    for case in cases:
        answer = message(findings_of(case))
        assert score(case, answer) == 1, case.id
        assert score(case, read_final_answer(answer)) == 1, case.id
        assert score(case, message(findings_of(case)[::-1])) == 1, case.id
        assert objections(case, answer) == [], case.id


def test_the_question_states_the_count_and_no_other_count_scores(cases):
    for case in cases:
        words = rf"\b({'|'.join(COUNT_WORDS)}) (?:[a-z]+ )?(?:failure|incident)"
        stated = re.findall(words, case.question.instruction.lower())
        assert {COUNT_WORDS[word] for word in stated} == {case.question.failures}, case.id
        findings = findings_of(case)
        assert score(case, message(findings[1:])) == 0
        assert score(case, message([*findings, findings[0]])) == 0


def test_other_keys_and_comments_cost_points(cases):
    for case in cases:
        first, *rest = findings_of(case)
        for spoilt in (dict(reversed(first.items())), first | {"confidence": "high"}):
            assert score(case, message([spoilt, *rest])) == 0, case.id
        assert score(case, message([first, *rest]).replace(",\n", ", // sure\n", 1)) == 0


@pytest.mark.parametrize("value", [None, 0, ["unknown"]])
def test_a_value_that_is_no_string_is_unreadable_under_any_key(cases, value):
    for case in cases:
        for element in ELEMENTS:
            assert score_with(case, element, lambda _: value) == 0, case.id


def test_a_key_that_is_not_asked_about_may_hold_a_guess_instead(cases):
    for case in cases:
        for element in set(ELEMENTS) - asked_in(case):
            assert score_with(case, element, lambda _: "2021-01-01 00:00:00") == 1, case.id


@pytest.mark.parametrize(
    ("seconds", "spelling", "passes"),
    [
        (60, TIME_FORMAT, True),
        (-60, TIME_FORMAT, True),
        (61, TIME_FORMAT, False),
        (-8 * 3600, TIME_FORMAT, False),
        (0, "%Y-%m-%d %H:%M", False),
        (0, f"{TIME_FORMAT}+08:00", False),
    ],
)
def test_a_time_is_within_a_minute_with_seconds_and_no_suffix(cases, seconds, spelling, passes):
    def respell(label):
        time = datetime.strptime(label, TIME_FORMAT) + timedelta(seconds=seconds)
        return time.strftime(spelling)

    for case in cases:
        if "time" in asked_in(case):
            assert (score_with(case, "time", respell) == 1) == passes, case.id


def test_every_label_is_among_the_candidates_letter_for_letter(cases):
    for case in cases:
        listed = re.split(r"\n- |: |, |\n", parts_of(case.system)["candidates"])
        for element in asked_in(case) - {"time"}:
            assert all(finding[KEYS[element]] in listed for finding in findings_of(case)), case.id
            assert score_with(case, element, str.swapcase) < 1
            assert score_with(case, element, lambda name: f"{name} or another") < 1


def test_a_second_json_or_other_curly_brackets_cost_the_case(cases):
    for case in cases:
        answer = message(findings_of(case))
        assert score(case, answer + answer) == 0
        assert score(case, f"The search gave {{}}. {answer}") == 0


def test_submit_checks_what_its_prompt_says(cases):
    assert "the number of failures, the names and the way times are written" in read_prompt(
        "submit"
    )
    for case in cases:
        first, *rest = findings_of(case)
        assert objections(case, message(rest))
        for element in asked_in(case):
            assert objections(case, message([first | {KEYS[element]: "unknown"}, *rest]))
        (objection,) = objections(case, message([first | {KEYS["time"]: None}, *rest]))
        assert "never null" in objection
