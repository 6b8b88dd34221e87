"""The benchmark's answer format."""

import json
from collections.abc import Iterable, Mapping

from openrca_inspect.cases.criteria import ELEMENTS, Element, count_failures, parse_criteria

Prediction = Mapping[Element, str]
"""What an answer says of one failure. Elements that it leaves out are absent."""

KEYS: dict[Element, str] = {
    "time": "root cause occurrence datetime",
    "component": "root cause component",
    "reason": "root cause reason",
}


def write_answer(predictions: Iterable[Prediction]) -> str:
    """The predictions as the official scorer wants them."""
    numbered = {
        str(number): {KEYS[element]: said[element] for element in ELEMENTS if element in said}
        for number, said in enumerate(predictions, start=1)
    }
    return json.dumps(numbered, indent=2, ensure_ascii=False)


def right_answer(scoring_points: str) -> str:
    """The answer that meets every scoring point."""
    criteria = parse_criteria(scoring_points)
    predictions: list[dict[Element, str]] = [{} for _ in range(count_failures(criteria))]
    for criterion in criteria:
        predictions[criterion.failure][criterion.element] = criterion.label
    return write_answer(predictions)
