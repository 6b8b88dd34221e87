"""The rules that need only the answer, as it is read tolerantly."""

from collections import Counter
from datetime import timedelta

from openrca_inspect.cases.cases import Case
from openrca_inspect.cases.criteria import Element
from openrca_inspect.cases.records import WINDOW
from openrca_inspect.results.why.relatives import RELATIONS, Relatives
from openrca_inspect.scoring.grading import TOLERANCE
from openrca_inspect.scoring.tolerant import local_times, plain_name
from openrca_inspect.scoring.verdict import Details

_MOST_MINUTES_OFF = timedelta(minutes=10)


def check_answer(case: Case, details: Details, relatives: Relatives) -> dict[str, bool]:
    """Whether each rule holds. One that cannot be judged for this answer is left out."""
    labels: dict[Element, list[str]] = {}
    given: dict[Element, list[str]] = {}
    for criterion, said in zip(case.question.criteria, details["given"], strict=True):
        labels.setdefault(criterion.element, []).append(plain_name(criterion.label))
        value = said if criterion.element == "time" else plain_name(said or "")
        given.setdefault(criterion.element, []).append(value or "")
    names_component = any(given.get("component", ()))
    names_reason = any(given.get("reason", ()))

    found = _check_times(case, details["time_errors"])
    found |= _check_window(case, given.get("time", []))
    if names_component:
        found |= _check_components(given["component"], labels["component"], relatives)
    if names_component and names_reason:
        found["wrong_reason"] = _has_wrong_reason(given, labels)
    return found


def _has_wrong_reason(given: dict[Element, list[str]], labels: dict[Element, list[str]]) -> bool:
    """Whether a culprit is named with a reason that is not its own."""
    right = set(zip(labels["component"], labels["reason"], strict=True))
    for component, reason in zip(given["component"], given["reason"], strict=True):
        if component in labels["component"] and (component, reason) not in right:
            return True
    return False


def _check_components(
    given: list[str], culprits: list[str], relatives: Relatives
) -> dict[str, bool]:
    wrong = Counter(given) - Counter(culprits)
    missed = Counter(culprits) - Counter(given)
    nearest = set()
    # The scorer pairs wrong names with failures arbitrarily, so each gets its nearest culprit.
    for name in filter(None, wrong):
        relations = [relatives.relation(name, culprit) for culprit in missed]
        nearest.add(min(relations, key=RELATIONS.index))
    return {relation: relation in nearest for relation in relatives.knowable}


def _check_times(case: Case, errors_in_seconds: list[int]) -> dict[str, bool]:
    if not errors_in_seconds:
        return {}
    zone_offset = abs(case.window_start.utcoffset() or timedelta())
    found = {"minutes_off": False, "time_zone": False, "other_time": False}
    for seconds in errors_in_seconds:
        error = timedelta(seconds=abs(seconds))
        if error > WINDOW and abs(error - zone_offset) <= WINDOW:
            found["time_zone"] = True
        elif error > _MOST_MINUTES_OFF:
            found["other_time"] = True
        elif error > TOLERANCE:
            found["minutes_off"] = True
    if not zone_offset:
        del found["time_zone"]
    return found


def _check_window(case: Case, given: list[str]) -> dict[str, bool]:
    start = case.window_start.replace(tzinfo=None)
    earliest = start - TOLERANCE
    latest = start + WINDOW + TOLERANCE
    is_inside = []
    for value in given:
        readings = local_times(value, case.system.zone)
        if readings:
            is_inside.append(any(earliest <= time <= latest for time in readings))
    return {"outside_window": not all(is_inside)} if is_inside else {}
