"""Checking the form of an answer. Nothing here can see a label."""

from difflib import get_close_matches

from inspect_ai.tool import Tool, ToolError, tool
from inspect_ai.util import store_as

from openrca_inspect.agents.briefing import current_system
from openrca_inspect.cases.criteria import Element, parse_time
from openrca_inspect.sample_store import OpenRCA
from openrca_inspect.scoring.answers import KEYS, write_answer
from openrca_inspect.scoring.official import read_official
from openrca_inspect.systems.description import Description

_SHOWN_CHARACTERS = 100
_BLANKS: dict[Element, str] = {
    "time": "YYYY-MM-DD HH:MM:SS",
    "component": "COMPONENT",
    "reason": "REASON",
}


def find_problems(
    answer: str, description: Description, failures: int, asked: list[Element]
) -> list[str]:
    """What would cost points whatever the labels are, under the official reading."""
    predictions = read_official(answer, failures + 1)
    if len(predictions) != failures:
        found = f"more than {failures}" if len(predictions) > failures else len(predictions)
        shape = write_answer([{element: _BLANKS[element] for element in asked}] * failures)
        stated = "1 failure" if failures == 1 else f"{failures} failures"
        return [
            f"The question states {stated}, and {found} could be "
            "read. Write the JSON once, with no other curly brackets, and with these keys in "
            f"this order and no others, each with a string and never null:\n{shape}"
        ]
    problems = []
    for number, prediction in enumerate(predictions, start=1):
        for element in asked:
            problem = _problem(element, prediction.get(element), description)
            if problem:
                problems.append(f'Failure {number}: "{KEYS[element]}" {problem}')
    return problems


def _problem(element: Element, given: str | None, description: Description) -> str | None:
    if given is None:
        return "is missing, and the question asks for it."
    shown = given[:_SHOWN_CHARACTERS]
    if '",' in given:
        # The official reading lets a value run on to the last quote of its line.
        return f"was read as {shown!r}. Put each key on its own line, in order, and add no others."
    if element == "time":
        return None if parse_time(given) else f"is {shown!r}. Write it as {_BLANKS['time']}."
    candidates = description.reason_names if element == "reason" else description.component_names
    if given in candidates:
        return None
    by_folded = {name.casefold(): name for name in candidates}
    nearest = get_close_matches(shown.casefold(), by_folded, n=3, cutoff=0.8)
    hint = f" Spelt alike: {', '.join(by_folded[name] for name in nearest)}." if nearest else ""
    return f"is {shown!r}, which is not a candidate. Copy one letter for letter.{hint}"


def objection_to(answer: str) -> str:
    """Why the current sample cannot take this answer, or nothing if it can."""
    sample = store_as(OpenRCA)
    problems = find_problems(answer, current_system().description, sample.failures, sample.asked)
    if not problems:
        return ""
    listed = "\n".join(f"- {problem}" for problem in problems)
    return f"The answer was not taken. Correct its form and submit it again.\n\n{listed}"


@tool(name="submit")
def checked_submit() -> Tool:
    """A `submit` tool for Inspect's `react`, to be used with `answer_only=True`."""

    async def execute(answer: str) -> str:
        """Hand in the final answer. Only its form is checked. If that passes, your work ends.

        Args:
            answer: The answer's JSON, as text.
        """
        objection = objection_to(answer)
        if objection:
            raise ToolError(objection)
        return answer

    return execute
